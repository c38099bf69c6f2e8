"""The failures that ct expects. Each message names the cause and the fix."""

import functools
from collections.abc import Callable, Iterable

TYPE_CHECKING = False  # Importing typing would slow `ct --help`.
if TYPE_CHECKING:
    from typing import Any, TypeVar

    Method = TypeVar("Method", bound=Callable[..., Any])


class Error(Exception):
    """A job or a host failed."""

    exit_code = 1


class UsageError(Error):
    """Wrong usage, config or input file. Nothing was started."""

    exit_code = 2


class FileError(UsageError):
    def __init__(self, file: str, line: int | None, problem: str) -> None:
        super().__init__(f"{file}, line {line}: {problem}" if line else f"{file}: {problem}")


class HostError(Error):
    def __init__(self, host: str, problem: str) -> None:
        super().__init__(f"{host}: {problem}")
        self.host, self.problem = host, problem


class Unreachable(HostError):
    """No answer came. What was asked may or may not have happened."""


class Denied(Unreachable):
    """The login was refused. Trying again and again may get this machine banned."""


class NoPython(Unreachable):
    """The login works, but ct's host code cannot start."""


class Vacant(HostError):
    """ct has never been there, and was told not to move in."""


class Interrupted(Error):
    exit_code = 130


class TimedOut(Error):
    exit_code = 124


def expect(name: str, value: object, kind: "Any", wanted: str) -> None:
    if not isinstance(value, kind):
        import reprlib

        raise UsageError(f"{name} must be {wanted}, not {reprlib.repr(value)}")


def from_system(error: OSError) -> Error:
    return Error(f"{error.filename}: {error.strerror}" if error.filename else str(error.strerror or error))


def as_errors(method: "Method") -> "Method":
    """For the public API, all of whose failures are an `Error`."""

    @functools.wraps(method)
    def guarded(*arguments: object, **keywords: object) -> object:
        try:
            return method(*arguments, **keywords)
        except BrokenPipeError:
            raise  # The caller's own output.
        except OSError as error:
            raise from_system(error) from error

    return guarded  # type: ignore[return-value]


def suggestion(word: str, known: Iterable[str]) -> str:
    """A sentence that names the nearest right word, or else all of them."""
    import difflib

    by_lower = {name.lower(): name for name in known}
    nearest = difflib.get_close_matches(word.lower(), by_lower, n=1, cutoff=0.6)
    return f'Did you mean "{by_lower[nearest[0]]}"?' if nearest else f"Use one of: {', '.join(by_lower.values())}."
