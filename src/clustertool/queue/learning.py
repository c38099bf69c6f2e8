"""The laptop's part in a sweep that learns: checking for its sampler, and passing results between state folders."""

import time
from typing import TYPE_CHECKING

from ..host.search.history import learns
from ..remote import calls
from ..remote.session import Session
from .work import Work

if TYPE_CHECKING:
    from ..host.calls.learning import Python

_EVERY = 0.5


def sampler_problem(host: str, python: "Python | None", oldest: list[int]) -> str | None:
    if not python:
        return None
    is_old = python["version"] < oldest
    lacking = [name for name in ("numpy", *["optuna"] * is_old) if name not in python["has"]]
    if not lacking:
        return None
    advice = f'Run `pip install {" ".join(lacking)}` there, or name another with "python" in the config'
    return f"`method: bayes` runs in the job's Python, and {python['path']} on {host} has no {lacking[0]}. {advice}"


class Teacher:
    def __init__(self) -> None:
        self._due: dict[str, float] = {}
        self._told: dict[tuple[str, str], object] = {}

    def exchange(self, work: Work, by_folder: dict[str, Session]) -> None:
        began = time.monotonic()
        if not learns(work.request) or len(by_folder) < 2 or began < self._due.get(work.id, 0):
            return
        lessons = {
            folder: session.call(calls.learning.export, batch_id=work.id) for folder, session in by_folder.items()
        }
        for folder, session in by_folder.items():
            others = [one for source, one in lessons.items() if source != folder]
            if others != self._told.get((work.id, folder)):
                session.call(calls.learning.absorb, batch_id=work.id, lessons=others)
                self._told[work.id, folder] = others
        self._due[work.id] = time.monotonic() + max(_EVERY, 10 * (time.monotonic() - began))
