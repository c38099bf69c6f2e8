"""Answer questions to the W&B server, a JSON line each, through its client."""

import json
import os
import sys
from typing import Any, TypedDict

Document = dict[str, Any]  # In W&B's own format: a config, or a filter.


class FoundSweep(TypedDict):
    config: Document
    name: str | None
    state: str
    size: int | None


class FoundRun(TypedDict):
    state: str
    last_step: int | None
    files: dict[str, tuple[int, str | None]]  # The size and MD5 of those that were asked for, and are there.


class Queries:
    def __init__(self) -> None:
        self._wandb: Any = __import__("wandb")
        self._api = self._wandb.Api(timeout=10)

    def default_entity(self) -> str:
        return str(self._api.default_entity)

    def create_sweep(self, config: Document, entity: str, project: str) -> str:
        return str(self._wandb.sweep(config, entity=entity, project=project))

    def sweep(self, path: str) -> FoundSweep:
        sweep = self._api.sweep(path)
        return {"config": sweep.config, "name": sweep.name, "state": sweep.state, "size": sweep.expected_run_count}

    def sweeps(self, entity: str, project: str) -> list[list[str]]:
        found = []
        for sweep in self._api.project(project, entity).sweeps():  # Each takes a request.
            found.append([sweep.id, sweep.name])
            _say({"beat": True})
        return found

    def states(self, project: str, filters: Document) -> dict[str, str]:
        states = {}
        for run in self._api.runs(project, filters):
            states[run.id] = run.state
            _say({"beat": True})
        return states

    def config(self, path: str) -> Document:
        return dict(self._api.run(path).config)

    def run(self, path: str, files: list[str]) -> FoundRun:
        self._api.flush()
        run = self._api.run(path)
        held = {file.name: (file.size, file.md5) for file in run.files(files)} if files else {}
        return {"state": run.state, "last_step": run.lastHistoryStep, "files": held}

    def remove_artifacts(self, path: str, dry_run: bool) -> list[str]:
        artifacts = list(self._api.run(path).logged_artifacts())
        for artifact in [] if dry_run else artifacts:
            artifact.delete(delete_aliases=True)
            _say({"beat": True})
        return [artifact.name for artifact in artifacts]


def _say(message: dict[str, object]) -> None:
    with open(int(sys.argv[1]), "w", closefd=False) as file:
        print(json.dumps(message, default=str), file=file)


def main() -> None:
    queries = None
    for line in sys.stdin:
        name, words, keywords = json.loads(line)
        try:
            queries = queries or Queries()
            _say({"result": getattr(queries, name)(*words, **keywords)})
        except Exception as error:  # The client raises all kinds. server.py sorts them.
            text = str(error).replace(os.environ["WANDB_API_KEY"], "...")
            _say({"error": text.strip() or type(error).__name__, "kind": type(error).__name__})


if __name__ == "__main__":
    main()
