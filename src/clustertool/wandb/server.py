"""The W&B server. Its client prints, retries for minutes and changes the environment, so it gets its own process."""

import contextlib
import json
import os
import re
import select
import signal
import subprocess
import sys
import tempfile
from collections.abc import Callable
from functools import cached_property
from typing import Concatenate, ParamSpec, TypeVar

from ..errors import Error, UsageError, suggestion
from ..sweep.account import SOURCE_WORDS, Account
from .queries import Queries

P = ParamSpec("P")
Result = TypeVar("Result")

_PATIENCE = 24.0
_SILENCE = re.compile(r"(?i)did not respond|timed? ?out|deadline|connect|network|unreachable|no such host|giving up")
_ABSENCE = re.compile(r"(?i)not find|not found|404")


class Unknown(UsageError):
    """The server has no such thing."""


class Server:
    def __init__(self, account: Account, trace: Callable[[str], None]) -> None:
        if not account.key:
            raise UsageError(
                'there is no W&B key. Run `wandb login`, set WANDB_API_KEY, or put "wandb": {"apikey": ...} in '
                "~/.cluster.json. `ct sweep FILE` runs a sweep with no account"
            )
        self.account, self._trace = account, trace
        self._folder = tempfile.TemporaryDirectory(ignore_cleanup_errors=True)
        ours, theirs = os.pipe()
        self._answers = open(ours, "rb", 0)  # noqa: SIM115
        # Not in the project, whose `wandb` folder would pass for the package.
        self._process = subprocess.Popen(
            [
                sys.executable,
                "-c",
                f"import runpy; runpy.run_path({_queries_path()!r}, run_name='__main__')",
                str(theirs),
            ],
            cwd=self._folder.name,
            env={**os.environ, **account.variables(), "WANDB_MODE": "online", "WANDB_DIR": self._folder.name},
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            pass_fds=[theirs],
            bufsize=0,
            start_new_session=True,
        )
        os.close(theirs)

    def __enter__(self) -> "Server":
        return self

    def __exit__(self, *_: object) -> None:
        with contextlib.suppress(OSError):
            os.killpg(self._process.pid, signal.SIGKILL)
        self._process.communicate()
        self._answers.close()
        self._folder.cleanup()

    @cached_property
    def default_entity(self) -> str:
        return self.ask(Queries.default_entity, "you")

    @property
    def entity(self) -> str:
        default = self.default_entity  # Asking also proves the key.
        return self.account.entity or default

    def path(self, reference: str, noun: str) -> str:
        """entity/project/id, from that, a shorter form, or the address of its page."""
        words = re.sub(r"^https?://[^/]+|[?#].*", "", reference.strip()).strip("/").split("/")
        words = [*words[:2], words[3]] if len(words) > 3 and words[2] in ("sweeps", "runs") else words
        if len(words) > 3 or not all(words) or (len(words) == 1 and not self.account.project):
            raise UsageError(f'"{reference}" does not name a W&B {noun}. Write ENTITY/PROJECT/ID, or add -p PROJECT')
        return "/".join([self.entity, self.account.project or ""][: 3 - len(words)] + words)

    def sweeps_called(self, reference: str) -> list[str]:
        """Within a project, a sweep's name will do too."""
        if "/" in reference or not self.account.project:
            path = self.path(reference, "sweep")
            self.ask(Queries.sweep, f"the sweep {path}", path=path)
            return [path]
        project = f"{self.entity}/{self.account.project}"
        if re.fullmatch(r"\w+", reference):
            with contextlib.suppress(Unknown):
                self.ask(Queries.sweep, f"the sweep {reference}", path=f"{project}/{reference}")
                return [f"{project}/{reference}"]
        known = self.ask(Queries.sweeps, f"the project {project}", entity=self.entity, project=self.account.project)
        if found := [f"{project}/{sweep}" for sweep, name in known if reference in (sweep, name)]:
            return found
        hint = suggestion(reference, [name for _, name in known[:20]]) if known else "It has none"
        raise Unknown(f'{project} has no sweep called "{reference}". {hint}')

    def ask(
        self, query: Callable[Concatenate[Queries, P], Result], subject: str, /, *words: P.args, **keywords: P.kwargs
    ) -> Result:
        """Run a query in the client's process. `subject` is what the server may not know."""
        self._trace(f"W&B: {query.__name__} {subject}")
        assert self._process.stdin
        with contextlib.suppress(BrokenPipeError):
            self._process.stdin.write(json.dumps([query.__name__, words, keywords]).encode() + b"\n")
        while select.select([self._answers], [], [], _PATIENCE)[0]:
            answer = json.loads(self._answers.readline() or '{"error": "its client ended", "kind": ""}')
            if "error" in answer:
                raise self._failure(answer["kind"], " ".join(answer["error"].split())[:300], subject)
            if "result" in answer:
                result: Result = answer["result"]
                return result
        raise self._silence()

    def _failure(self, kind: str, text: str, subject: str) -> Error:
        if kind == "ModuleNotFoundError":
            return UsageError(
                "`ct wandb` needs W&B's client. Run `pip install wandb` in ct's environment, "
                "or `pipx inject clustertool wandb`"
            )
        if _ABSENCE.search(text):
            return Unknown(f"W&B does not know {subject}. Check it against the dashboard, as ENTITY/PROJECT/ID")
        if _SILENCE.search(text):
            return self._silence()
        if kind == "AuthenticationError" or "API key" in text:
            return UsageError(
                f"W&B refused the key from {SOURCE_WORDS[self.account.source]} ({text}). Put a valid one there"
            )
        return Error(f"W&B: {text}")

    def _silence(self) -> Error:
        address = self.account.variables().get("WANDB_BASE_URL", "its usual address")
        return Error(f"the W&B server does not answer at {address}. Check the network, and try again")


def _queries_path() -> str:
    return os.path.join(os.path.dirname(__file__), "queries.py")
