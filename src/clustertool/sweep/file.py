"""A sweep file in W&B's format, as work to submit."""

import os
import re
from collections.abc import Callable, Iterator
from typing import Final

from ..errors import FileError, UsageError, suggestion
from ..host.job import command
from ..host.state import space
from ..host.state.schema import Command, Metric, Parameter, Space, Values
from ..queue.job import MOST_JOBS, Spec
from ..queue.ranking import GOALS, goal_by_name
from . import document, hydra, parameters, ranked, stopping, trials
from .document import Node

DEFAULT_COMMAND = ["${env}", "${interpreter}", "${program}", "${args}"]

_USED = (
    *("parameters", "program", "method", "command", "metric", "name", "run_cap", "description"),
    *("early_terminate", "entity", "project", "trials"),
)
_NOT_USED = ("metrics", "scheduler", "controller", "job", "image_uri", "apiVersion", "kind")
_METHODS: Final = ("grid", "random", "bayes", "custom")
_METRIC_KEYS = ("name", "goal", "target", "impute", "impute_while_running")


def read(
    path: str,
    count: int | None = None,
    seed: int | None = None,
    notify: Callable[[str], None] = lambda _: None,
    project: str = ".",
    metric_name: str | None = None,
    goal: str | None = None,
) -> Spec:
    """`count` caps the number of trials. `notify` hears of each key that has no effect, and of likely mistakes.

    `metric_name` and `goal` win over the file's.
    """
    keys, spec = _read(path, notify, project, metric_name, goal)
    assert spec.space
    if spec.space["method"] != "grid":
        spec.space["seed"] = int.from_bytes(os.urandom(4), "big") if seed is None else seed
    limits = _limits(spec.space, keys) + ([count] if count else [])
    if not limits:
        method = spec.space["method"]
        raise UsageError(f"{path} is a {method} search, which has no end. Say how many trials with -c N, or `run_cap`")
    if min(limits) > MOST_JOBS:
        size = f"{min(limits):,}" if min(limits) < 10**18 else "over 10^18"
        raise UsageError(
            f"{path} gives {size} trials, and the limit is {MOST_JOBS:,}. Use fewer values, or cap it with -c N"
        )
    metric = keys["metric"].keywords(_METRIC_KEYS, "`metric`") if "metric" in keys else {}
    for key, node in {**keys, **{f"metric.{key}": node for key, node in metric.items()}}.items():
        if key in _NOT_USED or key.startswith("metric.impute"):
            notify(f"{path}, line {node.line}: `{key}` has no effect on `ct sweep`")
    if seed is not None and spec.space["method"] == "grid":
        notify(f"--seed has no effect, since {path} is a grid. To seed the program, make that a parameter")
    return spec._replace(total=min(limits))


def for_server(path: str, notify: Callable[[str], None]) -> Values:
    """The file as W&B's server wants it, however it was typed. Its `size` and `stem` are added."""
    keys, spec = _read(path, notify, by_agent=True)
    assert spec.space
    if "${args_hydra}" in spec.command["template"]:
        keys["command"].fail("W&B's agent does not know ${args_hydra}. Use ${args_no_hyphens}, or run `ct sweep`")
    config = {key: node.plain() for key, node in keys.items()}
    config.update(
        {key: keys[key].text for key in ("name", "description", "program", "entity", "project") if key in keys}
    )
    config.update(method=spec.space["method"], parameters=parameters.for_server(keys["parameters"]))
    config.update({"command": spec.command["template"]} if "command" in keys else {})
    config.update({"run_cap": cap} if (cap := _run_cap(keys)) else {})
    if spec.metric:
        written = keys["metric"].keywords(_METRIC_KEYS, "`metric`")
        config["metric"] = {key: spec.metric.get(key, written[key].plain()) for key in written}
    if "early_terminate" in keys:
        written = keys["early_terminate"].keywords(stopping.KEYS, "`early_terminate`")
        config["early_terminate"] = {key: node.plain() for key, node in written.items()} | {"type": "hyperband"}
    return config | {"size": min(_limits(spec.space, keys), default=None), "stem": spec.name}


def _read(
    path: str,
    notify: Callable[[str], None],
    project: str = ".",
    name: str | None = None,
    goal: str | None = None,
    by_agent: bool = False,
) -> tuple[dict[str, Node], Spec]:
    root = document.load(path, notify)
    if isinstance(root.value, str):
        root.fail("a sweep file must be a mapping with keys such as `parameters:`. A list of commands takes --commands")
    keys = root.keywords(_USED + _NOT_USED, "a sweep file")
    keys = {key: node for key, node in keys.items() if node.value is not None or key in ("parameters", "trials")}
    if "trials" in keys and by_agent:
        keys["trials"].fail("W&B's server does not know `trials`. Run this file with `ct sweep`")
    notes: list[str] = []  # Held back, so that a broken file gets its one message alone.
    search = _space(path, keys, notes.append)
    own = _metric(keys, notes.append if not (name or goal) else lambda _: None) if "metric" in keys else None
    metric = ranked.metric(own, name, goal, notes.append)
    for key in ["method"] * (search["method"] == "bayes") + ["early_terminate"] * ("early_terminate" in keys):
        if not metric:
            what = "`method: bayes`" if key == "method" else "`early_terminate`"
            keys[key].fail(f"{what} needs a metric to go by. Add one, such as `metric: {{name: loss}}`")
    if metric and "early_terminate" in keys:
        metric["hyperband"] = stopping.read(keys["early_terminate"])
    spec = Spec(
        command=_command(path, project, keys),
        name=keys["name"].string("`name`") if "name" in keys else os.path.splitext(os.path.basename(path))[0],
        space=search,
        metric=metric,
        description=keys["description"].text.strip() or None if "description" in keys else None,
        defaults={f"WANDB_{key.upper()}": keys[key].string(f"`{key}`") for key in ("entity", "project") if key in keys},
    )
    named = list(trials.by_name(search["parameters"]))
    notes += [f"{path}: {doubt}" for doubt in _doubts(spec.command["template"], named)]
    notes += [f"{path}: {doubt}" for doubt in hydra.doubts(spec.command, named, project, by_agent)]
    for note in notes:
        notify(note)
    return keys, spec


def _space(path: str, keys: dict[str, Node], notify: Callable[[str], None]) -> Space:
    for key in () if "trials" in keys else ("method", "parameters"):
        if key not in keys:
            problem = f"it has no `{key}`. A sweep needs `method` (grid, random or bayes) and `parameters`, or `trials`"
            raise FileError(path, None, problem)
    method = keys["method"].word(_METHODS, "method") if "method" in keys else "grid"
    if method == "custom":
        keys["method"].fail("`method: custom` needs a controller of your own. Use grid, random or bayes")
    found = parameters.read(keys["parameters"], method == "grid", notify) if "parameters" in keys else []
    if "trials" in keys:
        found.insert(0, trials.read(keys["trials"], found, notify))
    return Space(method="grid" if method == "grid" else "bayes" if method == "bayes" else "random", parameters=found)


def _metric(keys: dict[str, Node], notify: Callable[[str], None]) -> Metric:
    metric = keys["metric"].keywords(_METRIC_KEYS, "`metric`")
    if "name" not in metric:
        keys["metric"].fail("`metric` needs a `name`, the one that the program reports")
    name = metric["name"].string("the metric's `name`")
    if "goal" not in metric and goal_by_name(name) != "minimize":
        notify(
            f'{metric["name"].file}, line {metric["name"].line}: the metric "{name}" has no `goal`, so its lowest '
            "value counts as the best. Add `goal: maximize` if higher is better, or else `goal: minimize`"
        )
    return Metric(
        name=name,
        goal=GOALS[metric["goal"].word(("minimize", "maximize", "min", "max"), "goal")]
        if "goal" in metric
        else "minimize",
        target=parameters.number(metric["target"], "`target`") if "target" in metric else None,
        hyperband=None,
    )


def _doubts(template: list[str], named: list[Parameter]) -> Iterator[str]:
    """What is valid, but seldom meant."""
    if not any(item.startswith("${args") for item in template):
        yield "`command` has no ${args}, so the program gets the parameters only through wandb.config"
    unknown = set(re.findall(r"\$\{([^${}]*)\}", " ".join(item for item in template if item not in command.MACROS)))
    for parameter in named:
        name = ".".join(parameter["path"])
        if name in unknown:
            yield f"${{{name}}} is no macro, and reaches the program as it stands"
        if parameter.get("law") == "log_uniform" and 0 < parameter["min"] < parameter["max"] <= 1:
            yield f'log_uniform takes exponents, so "{name}" will be above 1. Did you mean log_uniform_values?'


def _command(path: str, project: str, keys: dict[str, Node]) -> Command:
    template = DEFAULT_COMMAND
    if "command" in keys:
        items = keys["command"].value
        if not isinstance(items, list) or not items:
            keys["command"].fail("`command` must be a list with one word in each item, such as `- ${program}`")
        template = [_item(item) for item in items]
    program = keys["program"].string("`program`") if "program" in keys else None
    if program is None and "${program}" in template:
        raise FileError(path, None, "it has no `program`. Add one, such as `program: train.py`")
    if program and "${program}" in template and not os.path.exists(os.path.join(project, program)):
        folder = os.path.dirname(path)
        if os.path.exists(os.path.join(folder, program)):
            keys["program"].fail(
                f"{program} is looked for in the current folder, but lies in {folder}/ instead. Run ct there"
            )
    if set(template) & set(command.FOR_HYDRA):
        return Command(template=template, program=program, hydra_grammar=True)
    return Command(template=template, program=program)


def _item(node: Node) -> str:
    text = node.string("each item of `command`")
    text = re.sub(r"(?i)\$\{envvar:", "${envvar:", text)
    if re.fullmatch(r"\$\{\w+\}", text):
        if text.lower() not in command.MACROS:
            node.fail(f"unknown macro {text}. {suggestion(text, command.MACROS)} A variable is ${{envvar:NAME}}")
        return text.lower()
    return text


def _limits(search: Space, keys: dict[str, Node]) -> list[int]:
    limits = [space.grid_size(search)] if search["method"] == "grid" else []
    return [*limits, cap] if (cap := _run_cap(keys)) else limits


def _run_cap(keys: dict[str, Node]) -> int | None:
    node = keys.get("run_cap")
    if node and not (node.text.strip().isdecimal() and int(node.text)):
        node.fail("`run_cap` must be a whole number above 0")
    return int(node.text) if node else None
