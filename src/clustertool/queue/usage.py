"""What jobs have used of what they held, and what follows from that."""

from collections.abc import Iterable
from typing import TYPE_CHECKING, TypedDict

from ..errors import HostError
from ..remote import calls, fanout
from .repair import session_per_folder
from .survey import Survey
from .work import Target

if TYPE_CHECKING:
    from ..host.job.usage import Held, Used

# Advice needs this many seconds of readings of each job, on average. It leaves a fifth of the GPU to spare.
_ENOUGH, _FULL, _MOST_SHARING = 30.0, 0.8, 8


class Figures(TypedDict):
    """None is what was not measured. Load is in per cent, and GPU memory that of the fullest one GPU."""

    gpu_hours: float
    gpu_utilization: float | None
    gpu_memory_peak_mib: int | None
    memory_peak_mib: int | None
    cpu_cores: float | None


class JobUsage(Figures):
    id: str


class Usage(TypedDict):
    jobs: list[JobUsage]
    total: Figures
    advice: list[str]


def of(survey: Survey, target: Target) -> tuple[Usage, list[HostError]]:
    sessions = session_per_folder(target.work, survey.answered()).values()
    replies, errors = fanout.each(sessions, lambda one: one.call(calls.insight.measure, target.work.id))
    held: dict[int, list[Held]] = {number: [] for number in target.numbers or range(1, target.work.count + 1)}
    used: dict[int, list[Used]] = {number: [] for number in held}
    for reply in replies.values():
        for one in reply["held"]:
            held.get(one["job"], []).append(one)
        for other in reply["used"]:
            used.get(other["job"], []).append(other)
    started = [number for number in held if held[number] or not target.is_sweep]
    jobs = [JobUsage(**_figures(held[number], used[number]), id=target.work.job_id(number)) for number in started]
    every = [one for number in started for one in used[number]]
    total = _figures([one for number in started for one in held[number]], every)
    return Usage(jobs=jobs, total=total, advice=_advice(target, total, every)), list(errors.values())


def _figures(held: "list[Held]", used: "list[Used]") -> Figures:
    """A job's cores are those of all its hosts together."""
    lengths: dict[tuple[int, int], float] = {}
    for one in used:
        lengths[one["job"], one["attempt"]] = max(one["cpu"][1], lengths.get((one["job"], one["attempt"]), 0))
    return Figures(
        gpu_hours=round(sum(one["gpus"] * one["seconds"] for one in held) / 3600, 5),
        gpu_utilization=_mean(sum(one["load"][0] for one in used), sum(one["load"][1] for one in used)),
        gpu_memory_peak_mib=_most(one["gpu_peak"] for one in used),
        memory_peak_mib=_most(one["memory_peak"] for one in used),
        cpu_cores=_mean(sum(one["cpu"][0] for one in used), sum(lengths.values())),
    )


def _advice(target: Target, total: Figures, used: "list[Used]") -> list[str]:
    request, load, peak, cores = (
        target.work.request,
        total["gpu_utilization"],
        total["gpu_memory_peak_mib"],
        total["cpu_cores"],
    )
    need, size = request["need"], min(filter(None, (one["gpu_total"] for one in used)), default=0)
    if load is None or sum(one["seconds"] for one in used) < _ENOUGH * len(used):
        return []
    found, many = [], target.work.count > 1
    subject = f"these {target.noun}s use" if target.is_sweep and many else "it uses"
    if load < 1 and peak is not None and peak < 100:
        return [f"{subject} no GPU. Check that the program finds it, or ask for none with -g 0"]
    if peak and size and need["gpus"] == 1 and not request["ranks"]:
        fits = int(min(_FULL * size / peak, need["per_gpu"] * _FULL * 100 / max(load, 1), _MOST_SHARING))
        if fits > need["per_gpu"]:
            sizes = f"{peak / 1024:.2g}" if peak < 10_000 else f"{peak / 1024:.0f}"
            what = f"try `-pg {fits}`" if many else f"{fits} such jobs could share a GPU with `-pg {fits}`"
            found.append(f"{subject} {sizes} of {size / 1024:.0f} GB at {load:.0f}% load: {what}")
    if load < 60 and cores is not None and 0.8 <= cores / target.work.logs_per_job <= 1.3:
        found.append("the GPU waits while one core is full: add DataLoader workers")
    if peak and size and peak > 0.95 * size:
        found.append(f"GPU memory peaks at {peak / size:.0%}: unless the framework reserves it all, little is to spare")
    return found


def _mean(total: float, weight: float) -> float | None:
    return round(total / weight, 2) if weight else None


def _most(values: Iterable[int | None]) -> int | None:
    return max((value for value in values if value is not None), default=None)
