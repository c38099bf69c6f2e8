"""The files that a job will read from its host though the user may mean the laptop's: those that its command names,
and those that git tracks and `sync.exclude` keeps back."""

import contextlib
import glob
import itertools
import os
import re
import shlex
from collections.abc import Container, Iterable, Iterator, Mapping

from ..host.files import store
from ..sync.mirror import some
from ..sync.tree import Tree
from .advice import SHELL_SCRIPTS
from .job import Spec

_MOST_WORDS, _MOST_FILES, _FEW = 2000, 200, 20
_SEND_IT = '. To send this machine\'s, list it in "sync.extra"'
_LIKE_A_FILE = re.compile(r"[^/~$-][^$*\s]*\.[A-Za-z]\w*")


def words_of(spec: Spec) -> list[str]:
    """Whatever in the command, its variables or a sweep's values could be a path."""
    command = spec.wandb["command"] if spec.wandb else spec.command
    words = [*command.get("argv", []), *command.get("template", []), command.get("program"), *spec.env.values()]
    words += command.get("extra", [])
    scripts = [command.get("shell", ""), *command.get("lines", [])[:_MOST_FILES]]
    for text in [*scripts, *(word for word in words if isinstance(word, str) and " " in word)]:
        with contextlib.suppress(ValueError):
            words += shlex.split(text)
    texts = itertools.islice(_texts([words, spec.space["parameters"] if spec.space else []]), _MOST_WORDS)
    return [path for path in _paths_in(texts) if "spelling" not in command or "{" not in path]


def implied_by(words: list[str], project: str) -> list[str]:
    """What the shell scripts among the words name in turn, and the few files that a pattern fits."""
    found: list[str] = []
    for path in (os.path.join(project, word) for word in words if word.endswith(SHELL_SCRIPTS)):
        with contextlib.suppress(OSError), open(path if os.path.isfile(path) else os.devnull, errors="replace") as file:
            found += _paths_in(re.sub(r"(?m)(^|\s)#.*", "", file.read(1 << 16)).split()[:_MOST_WORDS])
    for pattern in [word for word in words + found if "*" in word and word[0] not in "/~"][:_FEW]:
        fitting = list(itertools.islice(glob.iglob(pattern, root_dir=project), _FEW + 1))
        found += fitting if len(fitting) <= _FEW else []
    return [word for word in dict.fromkeys(found) if word[0] not in "/~" and os.path.isfile(f"{project}/{word}")]


def _paths_in(texts: Iterable[str]) -> list[str]:
    texts = (re.sub(r"\$(PWD|\{PWD\}|\(pwd\)|\{hydra:runtime\.cwd\})/", "", text) for text in texts)
    parts = (part for text in texts for part in [text, text.partition("=")[2], *re.split(r"[=,:;<>|&()\[\]'\"]", text)])
    return list(dict.fromkeys(os.path.normpath(part) for part in parts if _could_be_a_path(part)))


def _could_be_a_path(text: str) -> bool:
    try:
        return 0 < len(text) < 1000 and b"\0" not in os.fsencode(text)
    except UnicodeEncodeError:  # From a file, and beyond this locale.
        return False


class Named:
    def __init__(self, words: list[str], implied: list[str], tree: Tree, in_place: bool, extra: list[str]) -> None:
        self._tree, self._hashes = tree, dict[str, str]()
        self.outside: list[str] = []
        self.asked: dict[str, list[int] | None] = {}  # The size and mtime of the laptop's.
        self._named: set[str] = set()
        copied = tuple(os.path.normpath(os.path.join(tree.root, os.path.expanduser(one))) + "/" for one in extra)
        for word in (word for word in words if word not in tree.files and word not in tree.folders and word != "."):
            full = self._local(word)
            if word.split("/")[0] == ".." and not in_place:
                self.outside += [word] if os.path.isfile(full) else []
            elif (full + "/").startswith(copied) or os.path.relpath(os.path.realpath(full), tree.root) in self._sent(
                word
            ):
                continue
            elif os.path.isdir(full) and word[0] not in "/~":
                self._ask([f"{word}/{name}" for name in _few_files(full)])
            elif _LIKE_A_FILE.fullmatch(word) or (os.path.isfile(full) and not self._is_the_systems(word)):
                self._named.add(word)
        unsent = (word for word in implied if word not in tree.files and not word.endswith((".log", ".out")))
        self._ask([word for word in unsent if not self._local(word).startswith(copied)][:_MOST_FILES])
        self._ask([*sorted(self._named)[:_MOST_FILES], *tree.kept_back[:_MOST_FILES]])

    def differing(self, compared: Mapping[str, str | None]) -> dict[str, str]:
        """For each file that is not surely the laptop's on that host, how."""
        found: dict[str, str] = {}
        for path, ours in self.asked.items():
            theirs = compared.get(path)
            if theirs is None:
                found |= {path: "is not there" + _SEND_IT} if ours and path in self._named else {}
            elif ours is None:
                found[path] = "is only there"
            elif theirs == "unsure":
                found[path] = "has another date there, and is too large to compare" + _SEND_IT
            elif theirs == "differs" or (theirs != "same" and theirs != self._hash(path)):
                found[path] = "is another file there" + _SEND_IT
        return found

    def remarks(self, differing: dict[str, dict[str, str]]) -> Iterator[str]:
        """`differing` is by host."""
        if self.outside:
            yield f"{some(self.outside)} is outside the project, so the job will not find it. Run ct further up"
        hosts: dict[tuple[str, str], list[str]] = {}
        for host, found in differing.items():
            for how in dict.fromkeys(found.values()):
                hosts.setdefault((some([path for path in found if found[path] == how]), how), []).append(host)
        for (paths, how), names in hosts.items():
            yield f"{paths} is not sent, so the job reads it on {', '.join(names)}, and it {how}"

    def _ask(self, paths: list[str]) -> None:
        for path in paths:
            status = os.stat(self._local(path)) if os.path.isfile(self._local(path)) else None
            self.asked[path] = [status.st_size, status.st_mtime_ns] if status else None

    def _local(self, path: str) -> str:
        return os.path.normpath(os.path.join(self._tree.root, os.path.expanduser(path)))

    def _sent(self, word: str) -> Container[str]:
        """What the word could reach through a link in the frozen copy."""
        return {} if word[0] in "/~" else self._tree.files

    def _is_the_systems(self, word: str) -> bool:
        """Such as /usr/bin/python3, of which each host rightly has its own."""
        return word[0] in "/~" and bool(re.match(r"/(usr|bin|sbin|etc|proc|sys|lib)/|.*/bin/[^/.]*[\d.]*$", word))

    def _hash(self, path: str) -> str | None:
        with contextlib.suppress(OSError):
            self._hashes[path] = self._hashes.get(path) or store.hash_of_file(self._local(path))
        return self._hashes.get(path)


def _few_files(folder: str) -> list[str]:
    """A small folder may be one model or config. A large one is data, which belongs on the hosts."""
    with contextlib.suppress(OSError), os.scandir(folder) as entries:
        first = list(itertools.islice(entries, _MOST_FILES))
        return [entry.name for entry in first if entry.is_file()] if len(first) < _MOST_FILES else []
    return []


def _texts(value: object) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict | list):
        inner = [one for key, one in value.items() if key != "path"] if isinstance(value, dict) else value
        yield from (text for one in inner for text in _texts(one))
