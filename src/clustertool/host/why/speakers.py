"""Tell who wrote a line, from the labels that srun, pdsh, mpirun, torchrun and torch put before it."""

import re
from typing import List, NamedTuple, Optional, Tuple


class Speaker(NamedTuple):
    rank: Optional[int] = None  # Always the global one.
    local: Optional[int] = None
    task: Optional[int] = None  # srun's or mpirun's. It is a rank, or a launcher of several.
    host: Optional[str] = None
    pid: Optional[int] = None


NOBODY = Speaker()

_LABEL = re.compile(
    r"\[rank(?P<rank>\d{1,6})\]:(?P<space> )?"
    r"|(?:\[(?=[^]]{6,12}\])|(?=[^:]{6,12}:))(?:[Rr]ank|RANK)[ =](?P<named>\d{1,6})(?:\]:?|:) "
    r"|\[[a-z_]+(?P<local>\d{1,3})\]:"
    r"| {0,4}(?P<task>\d{1,5}):(?: |$)"
    r"|\[(?:\d+,)?(?:mpirank:)?(?P<mpi>\d{1,5})(?:,[a-z][\w.-]{0,60})?\]<std\w+>: ?"
    r"|(?P<host>[a-zA-Z][\w.-]{0,60}\d[a-z]?|\d+\.\d+\.\d+\.\d+):(?: |$)"
    r"|\(\w[\w.]* pid=(?P<pid>\d{1,8})[^)]{0,40}\) "
    r"|\d{4}-\d\d-\d\d[T ][\d:.,]{8,18}(?:Z|[+-][\d:]+)? (?![ -]*[A-Z]{4})|[\w.-]{1,60} +\| "
)
_OWN_RANK = (
    r"(?i)(?<![\w-])(?<!local )(?<!node )(?:global[ _])?rank[ :=]{0,2}(\d{1,6})\]"
    r"|(?:^|[]:] )rank (\d{1,6}):|\bon (?:global )?rank (\d{1,6})\b(?!,? (?:and|but|is|has|with))"
)


def split(text: str) -> List[str]:
    """One rank's output may begin in the middle of another's line, or of a progress bar."""
    if text.find("[rank", 1) < 0:
        return [text]
    starts = [0]
    for found in re.finditer(r"\[rank\d+\]:", text):
        if found.start() and identify(text[starts[-1] : found.start()])[1].strip():
            starts.append(found.start())
    return [text[start:end] for start, end in zip(starts, [*starts[1:], len(text)])]


def identify(text: str) -> Tuple[Speaker, str, bool]:
    """The speaker, what it said, and whether torch's hook for uncaught exceptions put the label there."""
    speaker, at, is_uncaught = NOBODY, 0, False
    for _ in range(6):
        label = _LABEL.match(text, at)
        if not label:
            break
        at = label.end()
        if label["rank"]:
            # `--role rank --tee 3` writes the local rank in the same way, before the global one.
            speaker, is_uncaught = speaker._replace(rank=int(label["rank"])), bool(label["space"])
        elif label["named"]:  # It may be the rank within a smaller group.
            speaker = speaker if speaker.rank is not None else speaker._replace(rank=int(label["named"]))
        elif label["local"]:
            speaker = speaker._replace(local=int(label["local"]))
        elif label["task"] or label["mpi"]:
            speaker = speaker._replace(task=int(label["task"] or label["mpi"]))
        elif label["pid"]:
            speaker = speaker._replace(pid=int(label["pid"]))
        elif label["host"]:
            if "python" in label["host"] or speaker.rank is not None:
                return speaker, text[label.start() :], is_uncaught
            speaker = speaker._replace(host=label["host"])
    return speaker, text[at:], is_uncaught


def refine(speaker: Speaker, text: str) -> Speaker:
    """Add what a message says of its own writer."""
    if " NCCL " in text:
        nccl = re.search(r"([\w.-]{1,64}):(\d{1,8}):\d+ \[\d+\] ", text[:400])
        if nccl:
            speaker = speaker._replace(host=speaker.host or nccl[1], pid=int(nccl[2]))
    if speaker.rank is None and ("ank" in text or "ANK" in text):
        named = re.search(_OWN_RANK, text[:400])
        if named:
            speaker = speaker._replace(rank=int(named[1] or named[2] or named[3]))
    return speaker
