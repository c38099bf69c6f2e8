"""Draw a Bayesian trial's values. It needs NumPy, so it runs in the job's Python, just before its command."""

import contextlib
import fcntl
import itertools
import json
import os
import random
import sys
import warnings
from typing import Any, List, Optional

from ..search import history
from ..search.history import Point, Tried
from ..software import environments
from ..state import plan, records, space, trial
from ..state.batch import Batch
from ..state.folder import StateFolder
from ..state.records import Refusal
from ..state.schema import Request, Space, Trial, Values
from . import surroundings

_DRAWS = 100_000


def main(root: str, batch_id: str, number: str, host: str) -> None:
    """Writes the bash that runs the trial to descriptor 3."""
    try:
        batch, job = Batch(StateFolder(root), batch_id), int(number)
        home = batch.job_path(job)
        params = trial.read(home).get("params") or _draw(batch, job)
        batch.refresh()
        changes = batch.ledger.rows[job].get("changes") if job in batch.ledger.rows else None
        command = plan.command(batch.request, job, changes)
        trial.write_values(home, command, params)
        member = next(one for one in batch.members() if one["name"] == host)
        member = environments.equipped(batch.with_changes(changes), member)
        line = surroundings.command_line(member, os.getcwd(), command, params, os.path.join(home, trial.JSON))
        with open(3, "wb") as file:
            file.write(os.fsencode(line))
    except ImportError as error:
        sys.exit(f"ct: `method: bayes` needs NumPy in the job's Python, and before 3.10 also optuna ({error})")
    except (OSError, Refusal) as error:
        sys.exit(f"ct: cannot draw this trial's values: {error}")


def suggest(search: Space, job: int, trials: List[Tried], use_gp: bool) -> Point:
    """A trial that ended with no loss counts as the worst so far."""
    import optuna

    optuna.logging.set_verbosity(optuna.logging.ERROR)
    laws: List[Any] = []
    for parameter in search["parameters"]:
        count = space.choices(parameter)
        if count is None:
            laws.append(optuna.distributions.FloatDistribution(0, 1))
        elif "values" in parameter:
            weights = parameter.get("probabilities") or [1] * count
            laws.append(optuna.distributions.CategoricalDistribution([at for at in range(count) if weights[at]]))
        else:
            laws.append(optuna.distributions.IntDistribution(0, count - 1))
    named = {f"{at:04}": law for at, law in enumerate(laws)}
    seed = int(random.Random(f"{search['seed']}/{job}").random() * 2**31)
    sampler: Any = (
        optuna.samplers.GPSampler(seed=seed, n_startup_trials=1)
        if use_gp
        else optuna.samplers.TPESampler(seed=seed, n_startup_trials=1, multivariate=True, constant_liar=True)
    )
    study = optuna.create_study(sampler=sampler)
    worst = _ceiling(sorted(loss for _, loss, _ in trials if loss is not None))
    for point, loss, is_running in trials:
        state = optuna.trial.TrialState.RUNNING if is_running else optuna.trial.TrialState.COMPLETE
        value = None if is_running else worst if loss is None else min(loss, worst)
        params = dict(zip(named, point))
        study.add_trial(optuna.trial.create_trial(state=state, value=value, params=params, distributions=named))
    drawn = study.ask(named).params
    return [drawn[name] for name in named]


def is_ready(trials: List[Tried], total: int) -> bool:
    """Whether enough is known to do better than chance."""
    return sum(loss is not None for _, loss, _ in trials) >= min(10, max(4, total // 4))


def _ceiling(losses: List[float]) -> float:
    """One diverged trial at 1e30 would make all others look alike."""
    upper = losses[len(losses) * 3 // 4]
    return min(losses[-1], upper + 100 * (upper - losses[0])) if upper > losses[0] else losses[-1]


def _draw(batch: Batch, job: int) -> Values:
    search = batch.request["space"]
    assert search
    batch.refresh()
    use_gp: Optional[bool] = _load(batch.request) if is_ready(history.trials(batch), batch.request["count"]) else None
    os.makedirs(history.path(batch), exist_ok=True)
    with open(history.path(batch, "lock"), "a") as lock, warnings.catch_warnings():
        warnings.simplefilter("ignore")
        # Two trials that drew from the same history would try the same values.
        with contextlib.suppress(OSError):
            fcntl.flock(lock, fcntl.LOCK_EX)
        batch.refresh()
        trials = history.trials(batch)
        is_informed = use_gp is not None and is_ready(trials, batch.request["count"])
        point = suggest(search, job, trials, bool(use_gp)) if is_informed else space.random_point(search, job)
        sampler = ("gp" if use_gp else "tpe") if is_informed else "random"
        if job > plan.first_count(batch.request):
            point = _untried(search, job, point, trials)
        record = Trial(point=point, params=space.at_point(search, point), sampler=sampler)
        records.publish(batch.job_path(job, trial.RECORD), record)
    return trial.read(batch.job_path(job))["params"]


def _untried(search: Space, job: int, point: Point, trials: List[Tried]) -> Point:
    """For an extension, which repeats no trial."""
    tried = {json.dumps(space.at_point(search, one[0])) for one in trials}
    others = (space.random_point(search, job + _DRAWS * number) for number in range(1, _DRAWS))
    for one in itertools.chain([point], others):
        if json.dumps(space.at_point(search, one)) not in tried:
            return one
    raise Refusal("the search has tried every combination that it can find")


def _load(request: Request) -> bool:
    """Import ahead of the lock, since it takes seconds. True if the Gaussian process can run."""
    tool = request["tools"]["optuna"]
    if list(sys.version_info[:2]) >= tool["python"]:
        sys.path.insert(0, os.path.join(os.path.dirname(surroundings.CODE), tool["name"]))
    has_gp = hasattr(__import__("optuna").samplers, "GPSampler")
    try:
        return has_gp and all(map(__import__, ("scipy.optimize", "torch")))
    except Exception:  # Absent, or broken in any way.
        return False
