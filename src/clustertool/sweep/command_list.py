"""A list of commands, with a trial for each line."""

import os
import re
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from shlex import quote

from ..config.text import read_text
from ..errors import FileError
from ..host.job import bash
from . import shell_text

# Every look at the sweep brings the list along, and a command passes through one variable of a host.
_MOST_KB, _MOST_COMMANDS, _LONGEST = 2_000, 10_000, 20_000
_SHORTEN = "Split the list, or use --grid"
_PIPE = "Put `echo` before the command, and pipe the commands in"
_LOOP = re.compile(r"(for|while|until|select)[\s(]")


def read(path: str, notify: Callable[[str], None], arguments: Sequence[str] = ()) -> list[str]:
    """- is stdin. `arguments` are added to each command."""
    if path == "-" and os.isatty(0):
        notify("reading the commands from the terminal. End them with Ctrl-D")
    shown = "stdin" if path == "-" else path
    text = read_text(os.dup(0) if path == "-" else path, shown, notify, _MOST_KB, _SHORTEN)
    return parse(text, shown, notify, arguments)


def parse(text: str, shown: str, notify: Callable[[str], None], arguments: Sequence[str] = ()) -> list[str]:
    if len(text.encode(errors="replace")) > _MOST_KB * 1000:
        raise FileError(shown, None, f"it is over the limit of {_MOST_KB:,} kB. {_SHORTEN}")
    lines = list(_lines(text, shown))
    if not lines:
        raise FileError(shown, None, "it has no command. Write one a line, such as: python train.py --lr 0.1")
    if len(lines) > _MOST_COMMANDS:
        raise FileError(shown, None, f"it has {len(lines):,} commands, and the limit is {_MOST_COMMANDS:,}. {_SHORTEN}")
    script = "bash " + quote(shown) if os.path.isfile(shown) else "for s in 1 2; do echo python train.py $s; done"
    pipe = f"{_PIPE}: {script} | ct sweep --commands -"
    # A loop is named first, since what it needs mends the rest too.
    for number, line in lines:
        if _LOOP.match(line):
            raise FileError(shown, number, f"a loop starts here, but each line is one trial. {pipe}")
    found = []
    for number, line in lines:
        if problem := _problem(line, pipe):
            raise FileError(shown, number, problem)
        line = _tidy(line)
        if arguments and (why := shell_text.cannot_append(line)):
            raise FileError(shown, number, f"the words after -- cannot be added: {why}. Write them into the line")
        found.append(" ".join([line, *map(quote, arguments)]))
    [(commonest, count)] = Counter(found).most_common(1)
    if count > 1:
        first, second, *_ = (number for (number, _), line in zip(lines, found, strict=True) if line == commonest)
        notify(f"{shown}, line {second}: this is the command of line {first} again. Each is run")
    return found


def _lines(text: str, shown: str) -> Iterator[tuple[int, str]]:
    """Each command with the number of its first line. It still has its \\ and the line end after that."""
    start, parts, has_gap = 0, list[str](), False
    for number, line in enumerate(text.replace("\ufeff", "").split("\n"), 1):
        if not line.strip() or line.lstrip().startswith("#"):
            has_gap = True
            continue
        if parts and has_gap and not re.match(r"[\s-]", line):
            fix = f"Indent line {number} if it is more of that command, or else remove the \\"
            raise FileError(shown, start, f"this command ends in \\, but a blank line or a comment follows. {fix}")
        start, has_gap, bare = start if parts else number, False, line.rstrip()
        parts.append(bare)
        if (len(bare) - len(bare.rstrip("\\"))) % 2 == 0:
            yield start, "\n".join(parts).lstrip()
            parts = []
    if parts:
        raise FileError(shown, start, "this command ends in \\, but no line follows. Remove the \\, or add the rest")


def _problem(line: str, pipe: str) -> str | None:
    if len(line) > _LONGEST:
        return f"this command is over the limit of {_LONGEST:,} characters. Put it in a script"
    if bash.Token("\n", ()) in bash.tokens(line):
        return "a comment hides a \\ of this command. Give the comment a line of its own"
    if problem := shell_text.unfinished(line):
        if re.search(r"`(do|done|for|while|until)`", problem):
            return f"a loop goes on past this line, but each line is one trial. {pipe}"
        return f"{problem}, and each line must be a whole command. End a line in \\ to go on in the next"
    commands = shell_text.commands(line)
    if commands and commands[-1].end == "&":
        return "it ends in &, so its trial would end at once. Remove that: ct runs the lines side by side"
    if all(one.sets_up() for one in commands) or re.match(r"function |[\w-]+ *\(\)", line):
        return (
            "this would not reach the other lines, since each is a trial with a shell of its own. "
            'Remove it, or put it and && before each command. --env sets a variable, and "prefix_command" in the '
            "config runs before every job"
        )
    if re.match(r"\w+:(\s|$)", line):
        return "this looks like YAML, not like a command. Run a sweep file with no --commands"
    if re.match(r"--?[A-Za-z]", line):
        return "it starts with a flag. To go on with the line before, end that in \\"
    return None


def _tidy(line: str) -> str:
    """One line, with no comment."""
    tokens = bash.tokens(line)
    kept: list[str] = []
    for at, (token, within) in enumerate(tokens):
        is_indent = not within and token.isspace() and tokens[at - 1].text == "\\\n" and "".join(kept[-1:]).isspace()
        if token != "\\\n" and not is_indent and not shell_text.is_comment(tokens, at):
            kept.append(token.replace("\\\n", ""))
    return "".join(kept).strip()
