"""Read a user's own sbatch script, and make the job that it describes. The script itself runs unchanged."""

import itertools
import math
import os
import re
import shlex
import signal
from collections.abc import Callable, Iterator, Sequence

from ..errors import FileError, UsageError
from ..host.slurm import formats
from ..host.slurm.opening import INDEX
from ..host.state.schema import Parameter, Script, Space
from ..queue.job import MOST_JOBS, Spec
from ..queue.options import WARNINGS
from . import arguments
from .arguments import Option

_MOST_BYTES = 4_000_000  # Slurm's own limit.
# ct carries these out itself, when the script starts.
_AT_THE_START = ("job-name", "output", "error", "input", "open-mode", "chdir")
_PIECE = re.compile(r"""\\(.?)|"((?:\\.|[^"\\])*)"|'((?:\\.|[^'\\])*)'|(\s+)|(#.*)|(.)""")


def spec(file: str, words: Sequence[str], project: str) -> Spec:
    path = os.path.relpath(os.path.join(project, file), project)
    if path.startswith("../"):
        raise UsageError(f"{file} lies outside the project, and so would not be sent. Copy it into {project}")
    lines = _lines(os.path.join(project, path), file)
    head = lines[: next((at for at, one in enumerate(lines) if one.strip()[:1] not in ("", "#")), len(lines))]
    try:
        options = arguments.parse(pair for at, one in enumerate(head, 1) for pair in _words(one, at, file))
    except arguments.Stray as error:
        problem = f'sbatch would not take "{error}" there. A line has options and their values, and a comment needs a #'
        raise FileError(file, error.line, problem) from None
    own = {"job-name": os.path.basename(path)}
    script = Script(file=path, options=[], own=own, time_line=0, variables={}, other_lines=[])
    if not arguments.last(options, "ignore-pbs"):
        script["other_lines"] = [one for one in head if one.startswith(("#PBS", "#BSUB"))]
    for line in (one for one in script["other_lines"] if re.search(r"^#PBS.*\s-[tJ]|^#BSUB.*\s-J.*\[", one)):
        raise FileError(file, lines.index(line) + 1, "ct reads arrays only from #SBATCH --array. Write it so")
    found = Spec({"argv": [*lines[0][2:].split(None, 1), "./" * path.startswith("-") + path, *words]})
    for option in {one.name: one for one in options}.values():  # The last value wins.
        try:
            found = _apply(option, found, script)
        except UsageError as error:
            raise FileError(file, option.line, f"{' '.join(option.typed)}: {error}") from None
    if "chdir" in script["own"]:
        start = f'{shlex.join(lines[0][2:].split(None, 1))} "$SLURM_SUBMIT_DIR"/{shlex.join([path, *words])}'
        found = found._replace(command={"shell": "exec " + start})
    name = found.name or os.path.splitext(os.path.basename(path))[0]
    return found._replace(name=name, slurm=found.slurm._replace(script=script))


def overruled(own: Spec, final: Spec, notify: Callable[[str], None]) -> Spec:
    """Say where ct's flags have changed what `spec` made. The plan does so for the options that go to sbatch."""
    script = own.slurm.script
    assert script
    for option, flag, was, now in [
        ("--time", "-t", own.time_limit, final.time_limit),
        ("--job-name", "-n", script["own"]["job-name"] == own.name and own.name, final.name),
        ("the % of --array", "-r", own.max_running, final.max_running),
        ("--signal", "--signal", own.slurm.signal, final.slurm.signal),
    ]:
        if was and was != now:
            notify(f"{flag} takes the place of {option} in {script['file']}")
    if final.time_limit != own.time_limit:
        script["time_line"] = 0
    if final.name and final.name != own.name:
        script["own"]["job-name"] = final.name
    return final


def _lines(path: str, shown: str) -> list[str]:
    try:
        with open(path, "rb") as file:
            data = file.read(_MOST_BYTES + 1)
    except OSError as error:
        raise FileError(shown, None, f"cannot read it: {error.strerror}. Check the path") from None
    if len(data) > _MOST_BYTES:
        raise FileError(shown, None, "it is over Slurm's limit of 4 MB. Check that this is the right file")
    if not re.match(rb"#! *\S", data):
        mark = "It begins with a byte order mark: save it as plain UTF-8" if b"#" in data[1:4] and data[0] > 127 else ""
        problem = mark or "Put a line such as #!/bin/bash first"
        raise FileError(shown, 1, f"sbatch takes only a script that begins with #!. {problem}")
    if found := re.search(rb"\r\n|\A[^\n]*\r|\0", data):
        problem = "it is not text" if found[0] == b"\0" else "it has Windows' (CRLF) or old Macs' line ends"
        advice = f"Save it as UTF-8 with LF line ends, as `dos2unix {shown}` does"
        raise FileError(shown, data.count(b"\n", 0, found.start()) + 1, f"{problem}, which sbatch refuses. {advice}")
    return [line.rstrip() for line in os.fsdecode(data).split("\n")]


def _words(line: str, number: int, file: str) -> Iterator[tuple[int, str]]:
    """As sbatch splits: a backslash escapes even in single quotes, and a bare # ends the line even within a word."""
    word: str | None = None
    rest = re.match(r"(?:#SBATCH|#SLURM)(.*)|", line)
    for escaped, double, single, space, comment, plain in (
        one.groups() for one in _PIECE.finditer((rest and rest[1]) or "")
    ):
        if plain in ('"', "'"):
            raise FileError(file, number, f"the quote {plain} is not closed")
        if space or comment:
            yield from [(number, word)] if word else []
            word = None
        else:
            word = (word or "") + (escaped or plain or re.sub(r"\\(.)", r"\1", double or single or ""))
    if word in ("hetjob", "packjob"):
        raise FileError(file, number, "ct cannot run a heterogeneous job. Submit this script with sbatch")
    yield from [(number, word)] if word else []


def _apply(option: Option, found: Spec, script: Script) -> Spec:
    name, value = option.name, option.value or ""
    if option.family in arguments.HIDING:
        raise UsageError("ct cannot follow a job that is submitted so. Take it out")
    if name == "dependency" and "singleton" in value:
        raise UsageError("it goes by a job's name in Slurm, which under ct is unique. Use ct's --after-any")
    if name == "array":
        return _array(value, found, script)
    if name == "time" and (seconds := _seconds(value)):
        script["time_line"] = option.line
        return found._replace(time_limit=math.ceil(seconds / 60) * 60)
    if name == "signal" and re.match(r"(?i)R?BR?:", value):  # Otherwise Slurm sends it to the script's steps.
        return found._replace(slurm=found.slurm._replace(signal=_signal(value.partition(":")[2])))
    if name in _AT_THE_START:
        script["own"][name] = value
    elif name not in ("quiet", "parsable"):
        script["options"].append((option.line, option.word))
    return found._replace(name=value) if name == "job-name" and value.strip() else found


def _seconds(text: str) -> int | None:
    """None for no limit, and for what sbatch will refuse."""
    match = re.fullmatch(r"(?:([0-9]{1,5})-)?([0-9]{1,9}(?::[0-9]{1,9}){0,2})", text)
    if not match:
        return None
    parts = [int(one) for one in match[2].split(":")]
    units = (3600, 60, 1) if match[1] or len(parts) == 3 else (60, 1)
    return int(match[1] or 0) * 86400 + sum(part * unit for part, unit in zip(parts, units, strict=False))


def _signal(text: str) -> tuple[str, int]:
    name, _, lead = text.upper().removeprefix("SIG").partition("@")
    name = next((one for one in WARNINGS if name in (one, str(signal.Signals[f"SIG{one}"].value))), "")
    if not name or not re.fullmatch(r"[0-9]{0,5}", lead):
        raise UsageError(f"write it as B:USR1@120, with one of: {', '.join(WARNINGS)}")
    return name, int(lead or 60)


def _array(text: str, found: Spec, script: Script) -> Spec:
    piece = r"[0-9]{1,7}(?:-[0-9]{1,7}(?::[1-9][0-9]{0,6})?)?"
    match = re.fullmatch(rf"\[?({piece}(?:,{piece})*)\]?(?:%([0-9]{{1,9}}))?", text)
    indices = set[int]()
    for one in match[1].split(",") if match else []:
        indices.update(formats.numbers(one))
        if len(indices) > MOST_JOBS:
            raise UsageError(f"that is above the limit of {MOST_JOBS:,} jobs")
    if not match or not indices:
        raise UsageError("write it as 0-15, 0,6,16-32 or 0-15:4, and %4 after that for four at once")
    ordered = sorted(indices)
    steps = {after - before for before, after in itertools.pairwise(ordered)}
    figures = {
        "COUNT": len(ordered),
        "MIN": ordered[0],
        "MAX": ordered[-1],
        "STEP": min(steps) if len(steps) == 1 else 1,
    }
    script["variables"] = {f"SLURM_ARRAY_TASK_{name}": str(value) for name, value in figures.items()}
    space = Space(method="grid", parameters=[Parameter(path=[INDEX], values=ordered)])
    return found._replace(space=space, total=len(ordered), max_running=int(match[2] or 0) or None)
