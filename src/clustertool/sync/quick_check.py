"""Prove with bash and stat alone that a host's folder needs no copy. That spares starting Python there."""

import contextlib
import os
import zlib
from collections.abc import Callable
from shlex import quote

from ..config.load import Host
from ..errors import Unreachable
from ..host.system.shell import as_word
from ..remote.command import NO_ANSWER, Command, Script
from .cache import cache_path
from .tree import Tree

_MOST_WORDS = 500


class QuickCheck:
    """Only the host knows which of its files to delete. So this counts only while the tree is as it was last copied."""

    def __init__(self, tree: Tree, modes: object) -> None:
        self._paths = os.fsencode("\0".join(tree.files))
        rows = (
            f"{one.st_mode & 0o170777:x} {one.st_size} {one.st_mtime_ns // 10**9}.{one.st_mtime_ns % 10**9:09}\n"
            for one in tree.files.values()
        )
        self._expected = os.fsencode("".join([*(target + "\n" for target in tree.links.values()), *rows]))
        filled = {path.rpartition("/")[0] for path in tree.files}
        self._lines = [f"[ -d {quote(path)} ] || exit" for path in tree.folders if path not in filled]
        self._lines += ["readlink -- " + " ".join(map(quote, tree.links))] if tree.links else []
        self._is_worthwhile = len(self._lines) + len(tree.links) < _MOST_WORDS
        self._lines.append("exec xargs -0 -r stat -c '%f %s %.9Y' --")
        self._state = b"%x" % zlib.crc32(self._paths + self._expected + os.fsencode(repr([self._lines, modes])))

    def is_enough(self, host: Host, place: str, trace: Callable[[str], None]) -> bool:
        """If not, call `remember` once the copy is complete."""
        try:
            with open(_note(host, place), "rb") as file:
                is_as_copied = file.read() == self._state
        except OSError:
            return False
        said, inputs = bytearray(), iter([self._paths] if self._paths else [])
        script = Script([], as_word(place), self._lines, "")
        command = Command(
            host, script, trace, lambda _, data: said.extend(data), lambda: next(inputs, b""), lambda: None
        )
        if is_as_copied and self._is_worthwhile:
            outcome = command.run(6 * host.timeout)
            if outcome.exit_code == NO_ANSWER and outcome.error:
                raise Unreachable(host.name, outcome.error)
            if outcome.exit_code == 0 and said == self._expected:
                return True
        with contextlib.suppress(OSError):
            os.unlink(_note(host, place))
        return False

    def remember(self, host: Host, place: str) -> None:
        with contextlib.suppress(OSError), open(_note(host, place), "wb") as file:
            file.write(self._state)


def _note(host: Host, place: str) -> str:
    return cache_path("copied", f"{zlib.crc32(os.fsencode(repr((host.name, host.user, place)))):08x}")
