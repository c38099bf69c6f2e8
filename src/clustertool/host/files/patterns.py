"""Which of a project's paths are left out: `.gitignore` lines and rsync patterns, which share one wildcard language.

The laptop decides with these rules what to send, and the host what to link in.
"""

import re
from typing import Iterable, List, NamedTuple, Optional, Sequence, Set, Tuple

_CLASSES = {
    "alnum": "a-zA-Z0-9",
    "alpha": "a-zA-Z",
    "blank": r" \t",
    "digit": "0-9",
    "lower": "a-z",
    "space": r"\s",
    "upper": "A-Z",
    "xdigit": "0-9a-fA-F",
}
_TOKEN = re.compile(r"\\.|\*+|\?|\[[!^]?\]?(?:\[:\w+:\]|\\.|[^\]])*\]|.", re.DOTALL)


class Rule(NamedTuple):
    regex: str
    keeps: bool
    only_folders: bool
    above: str = ""  # For a rule of a folder above the project, the way from there, with a slash at its end.


class Matcher:
    """The last rule that matches decides."""

    def __init__(self, rules: Iterable[Tuple[str, bool, bool, str]] = ()) -> None:
        self.rules = [Rule(*rule) for rule in rules]
        self._compiled = [(re.compile(rule.regex, re.DOTALL).fullmatch, rule) for rule in reversed(self.rules)]
        self._any = [
            (above, re.compile("|".join(one.regex for one in self.rules if one.above == above), re.DOTALL).fullmatch)
            for above in {rule.above for rule in self.rules}
        ]

    def excludes(self, path: str, is_folder: bool) -> bool:
        """`path` is relative to the project. The caller has checked the folders above it."""
        for above, fits in self._any:
            if fits(above + path):
                for matches, rule in self._compiled:
                    if (is_folder or not rule.only_folders) and matches(rule.above + path):
                        return not rule.keeps
        return False


def from_gitignore(text: str, folder: str = "") -> List[Rule]:
    """`folder` is where the file lies: empty, or ending in a slash."""
    rules = []
    for line in text.split("\n"):
        line = re.sub(r"(?<!\\) +$", "", line.rstrip("\r"))
        keeps = line.startswith("!")
        glob = line[keeps:].rstrip("/")
        if glob and not line.startswith("#"):
            start = "" if "/" in glob else "(?:.*/)?"
            regex = re.escape(folder) + start + _translate(glob.lstrip("/"), git=True)
            rules.append(Rule(regex, keeps, line.endswith("/")))
    return rules


def from_rsync(patterns: Sequence[str], above: str = "") -> List[Rule]:
    rules = []
    for pattern in reversed(patterns):  # For rsync, the first match decides.
        keeps = pattern.startswith("+ ")
        pattern = pattern[2:] if pattern.startswith(("+ ", "- ")) else pattern
        glob, end = (pattern[:-4], "(?:/.*)?") if pattern.endswith("/***") else (pattern.rstrip("/"), "")
        if glob.startswith("**/"):
            glob = glob[3:].lstrip("/")
        if glob:
            start = "" if glob.startswith("/") else "(?:.*/)?"
            regex = start + _translate(glob.lstrip("/"), git=False) + end
            rules.append(Rule(regex, keeps, pattern.endswith("/"), above))
    return rules


def _translate(glob: str, git: bool) -> str:
    tokens = _TOKEN.findall(glob)
    regex = []
    for place, token in enumerate(tokens):
        if token.startswith("**"):
            after = tokens[place + 1 : place + 2]
            whole_name = (place == 0 or tokens[place - 1] in ("/", "")) and after in ([], ["/"])
            if git and whole_name and after:
                regex.append("(?:.*/)?")
                tokens[place + 1] = ""
            else:
                regex.append(".*" if whole_name or not git else "[^/]*")
        elif token in ("*", "?"):
            regex.append("[^/]*" if token == "*" else "[^/]")
        elif token.startswith("["):
            regex.append(_bracket(token) or "(?!)")
        else:
            regex.append(re.escape(token[-1:]))
    return "".join(regex)


def _bracket(token: str) -> Optional[str]:
    negated = token[1:2] in ("!", "^")
    inside = ""
    for name, low, high in re.findall(r"\[:(\w+):\]|\\?(.)(?:-\\?(.))?", token[1 + negated : -1], re.DOTALL):
        inside += _CLASSES.get(name, "") + re.escape(low) + ("-" + re.escape(high) if high > low else "")
    return f"(?!/)[{'^' * negated}{inside}]" if inside else None


def folders_above(paths: Iterable[str]) -> Set[str]:
    parents = {path[: path.rfind("/") + 1] for path in paths}
    return {path[:place] for path in parents for place, letter in enumerate(path) if letter == "/"}
