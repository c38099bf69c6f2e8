"""Read what launchers, Slurm and shells say about the processes that they started."""

import re
from typing import Callable, Dict, List, Match, Optional, Tuple

from .findings import HUP, INT, KILL, SIGNALS, TERM, Death, Findings, Place, Reporter
from .speakers import Speaker, identify

_DESCRIPTIONS = {"Killed": KILL, "Out Of Memory": KILL, "Terminated": TERM, "Hangup": HUP, "Interrupt": INT}
_DESCRIPTIONS.update({"Segmentation fault": 11, "Aborted": 6, "Bus error": 7, "Illegal instruction": 4})
_DESCRIPTIONS.update({"Floating point exception": 8, "User defined signal 1": 10, "User defined signal 2": 12})
_DESCRIBED = "|".join(_DESCRIPTIONS)
_MOST = 20_000


class Launchers:
    def __init__(self, log: Findings) -> None:
        self._log = log
        self._by_pid: Dict[int, Death] = {}
        self._is_root = False
        self._host: Optional[str] = None
        self._time = ""
        self._task: Optional[int] = None  # The one that mpirun has just named.
        # A launcher may print a rank's traceback in its own name. This is the rank, for each such launcher.
        self._quoted: Dict[Speaker, Tuple[Speaker, Place]] = {}

    def quotes(self, place: Place, speaker: Speaker) -> Optional[Speaker]:
        """The rank whose words this line repeats."""
        if speaker not in self._quoted:
            return None
        child, since = self._quoted[speaker]
        is_summary = child.rank is not None  # torchrun's, which indents what it quotes.
        if place.progress > since.progress or (is_summary and "=====" in place.text):
            del self._quoted[speaker]
            return None
        return None if is_summary and not identify(place.text)[1].startswith(" ") else child

    def read(self, place: Place, speaker: Speaker, text: str) -> bool:
        """Whether the line was a launcher's, and so is no error of its own."""
        self._place, self._speaker = place, speaker
        for cue, pattern, action in _LINES:
            found = re.search(pattern, text) if cue in text else None
            if found and not _is_about_helper(action, speaker, text):
                action(self, found)
                return True
        if len(self._log.members) < _MOST:
            _read_layout(self._log, place, speaker, text)
        return False

    def _died(self, reporter: Reporter, code: int, speaker: Optional[Speaker] = None) -> Death:
        death = Death(self._log, self._place, speaker or self._speaker, code, reporter)
        self._log.deaths.append(death)
        return death

    def _child(self, **known: object) -> Speaker:
        self._log.has_launcher = True
        return self._speaker._replace(**known)  # type: ignore[arg-type]

    def torchrun_failed(self, found: Match[str]) -> None:
        death = self._died("torchrun", int(found[1]), self._child(local=int(found[2]), pid=int(found[3])))
        death.is_root = True
        self._by_pid[int(found[3])] = death

    def summary_begins(self, found: Match[str]) -> None:
        self._is_root = False
        self._child()
        self._died("wrapper", 1)

    def summary_root(self, found: Match[str]) -> None:
        self._is_root = True

    def summary_time(self, found: Match[str]) -> None:
        self._time = found[1]

    def summary_host(self, found: Match[str]) -> None:
        self._host = found[1]

    def summary_rank(self, found: Match[str]) -> None:
        child = self._child(rank=int(found[1]), local=int(found[2]), host=self._host or self._speaker.host)
        self._quoted[self._speaker] = child, self._place

    def summary_code(self, found: Match[str]) -> None:
        child = self._quoted.get(self._speaker, (self._speaker,))[0]._replace(pid=int(found[2]))
        death = self._by_pid.pop(int(found[2]), None) or self._died("torchrun", int(found[1]))
        death.speaker, death.is_final, death.is_root = child, True, self._is_root
        death.time, self._is_root = self._time, False
        self._log.members.add(child)

    def stopping(self, found: Match[str]) -> None:
        self._child()
        if len(self._log.stopped) < _MOST:
            self._log.stopped.add(int(found[1]))
        if found.string.rstrip().endswith("SIGHUP"):
            self._died("outside", -HUP)

    def signalled(self, found: Match[str]) -> None:
        self._died("outside", -_signal(found[1]))

    def cancelled(self, found: Match[str]) -> None:
        self._died("outside", -TERM)

    def spawn_raised(self, found: Match[str]) -> None:
        child = self._child(local=int(found[1]))
        self._quoted[self._speaker] = child, self._place
        self._died("spawn", 1, child).is_root = True

    def spawn_exited(self, found: Match[str]) -> None:
        code = -_signal(found[2]) if found[2] else int(found[3])
        self._died("spawn", code, self._child(local=int(found[1]))).is_root = True

    def lightning(self, found: Match[str]) -> None:
        self._died("lightning", int(found[2]), self._speaker._replace(rank=int(found[1]))).is_root = True

    def wrapper(self, found: Match[str]) -> None:
        """The command on such a line is the last that was started, and not the one that failed."""
        self._child()
        self._died("wrapper", int(found[1]))

    def wrapper_signalled(self, found: Match[str]) -> None:
        self._died("wrapper", -int(found[1]))

    def srun(self, found: Match[str]) -> None:
        tasks = [int(number) for number in re.findall(r"\d{1,6}", found[2])]
        self._log.members.update(Speaker(task=task, host=found[1]) for task in tasks)
        code = int(found[3]) if found[3] else -_DESCRIPTIONS[found[4]]
        self._died("srun", code, Speaker(task=tasks[0] if len(tasks) == 1 else None, host=found[1]))

    def mpirun(self, found: Match[str]) -> None:
        self._log.members.add(Speaker(task=1))  # Under mpirun, even task 0 is a rank.
        self._died("mpirun", -int(found[3]), Speaker(task=int(found[1]), host=found[2])).is_root = True

    def mpirun_names(self, found: Match[str]) -> None:
        self._task = int(found[1])

    def shell(self, found: Match[str]) -> None:
        self._died("shell", -_DESCRIPTIONS[found[1]])

    def exited(self, found: Match[str]) -> None:
        task, self._task = self._task, None
        if task is None:
            self._died("shell", int(found[1]))
        else:
            self._log.members.add(Speaker(task=1))
            self._died("mpirun", int(found[1]), Speaker(task=task)).is_root = True

    def nothing(self, found: Match[str]) -> None:
        pass


def _is_about_helper(action: object, speaker: Speaker, text: str) -> bool:
    """Whether an exception tells how a program that the script started has ended. It is then the script's error."""
    if action is Launchers.exited:
        return bool(re.match(r"[\w.]*(Error|Exception): ", text)) and not text.startswith("Error")
    return action in (Launchers.wrapper, Launchers.wrapper_signalled) and speaker.rank is not None


def _signal(name: str) -> int:
    return int(name) if name.isdecimal() else SIGNALS.get(name[3:], TERM)


_CODE = r"(-?\d{1,10})"
_SHELL = (
    rf"(?:^|: line \d+: +\d+ |^\[\d+\]\+? +(?:\d+ )?|[\]s](?=\D{{1,40}}$))({_DESCRIBED})(?:\s*$| +\(core|  +\S|: \d)"
)
_LINES: List[Tuple[str, str, Callable[[Launchers, Match[str]], None]]] = [
    ("(exitcode", rf"failed \(exitcode: {_CODE}\) local_rank: (\d{{1,6}}) \(pid: {_CODE}", Launchers.torchrun_failed),
    ("ChildFailedError", r"ChildFailedError(:|\s*$)", Launchers.summary_begins),
    ("Root Cause", r"^\s*Root Cause", Launchers.summary_root),
    ("time  ", r"^\s*time +: (\d\S+)", Launchers.summary_time),
    ("host ", r"^\s*host +: (\S+)", Launchers.summary_host),
    ("(local_rank", r"rank *: (\d{1,6}) \(local_rank: (\d{1,6})\)", Launchers.summary_rank),
    ("exitcode", rf"exitcode *: {_CODE} \(pid: {_CODE}", Launchers.summary_code),
    ("closing signal", rf"Sending process {_CODE} closing signal", Launchers.stopping),
    ("via signal", rf"Terminating process {_CODE} via signal", Launchers.stopping),
    ("death signal", r"Received (?:Signals\.)?(\d\d?|SIG\w+) death signal", Launchers.signalled),
    ("got signal", r"SignalException: Process \d+ got signal: (\d\d?)\b", Launchers.signalled),
    ("Received SIGTERM", r"\] Received (SIGTERM)", Launchers.signalled),
    ("CANCELLED AT", r"(?i)(JOB|STEP) \S+ ON \S+ CANCELLED AT (?!.*DUE TO (TIME|PREE|NODE))", Launchers.cancelled),
    ("ProcessRaisedException", r"ProcessRaisedException:\s*$", Launchers.nothing),
    ("terminated with", r"Process (\d{1,6}) terminated with the following error", Launchers.spawn_raised),
    (
        "terminated with",
        rf"process (\d{{1,6}}) terminated with (?:signal (SIG\w+)|exit code {_CODE})",
        Launchers.spawn_exited,
    ),
    (
        "Child process",
        rf"\[rank: (\d{{1,6}})\] Child process with PID \d+ terminated with code {_CODE}",
        Launchers.lightning,
    ),
    ("exits with return", rf"exits with return code = {_CODE}", Launchers.wrapper),
    ("died with", r"died with <Signals\.\w+: (\d\d?)>", Launchers.wrapper_signalled),
    (
        "non-zero exit",
        r"^(?!.*Command '\['\S*(?:cc|\+\+|ninja)').*"
        rf"(?:python|torchrun|deepspeed|\.py').* returned non-zero exit status {_CODE}",
        Launchers.wrapper,
    ),
    (
        "srun: error",
        rf"error: (\S+): tasks? (\d[\d,-]*): (?:Exited with exit code {_CODE}|({_DESCRIBED}))",
        Launchers.srun,
    ),
    ("noticed that", r"process rank (\d{1,6}) with PID \d+ on node (\S+) exited on signal (\d\d?)", Launchers.mpirun),
    ("Process name", r"Process name: \[\S+,(\d{1,6})\]\s*$", Launchers.mpirun_names),
    *((description, _SHELL, Launchers.shell) for description in _DESCRIPTIONS),
    ("xit", r"(?i)(?:exited with|exit) (?:exit )?(?:code|status)[ :=]+([1-9]\d{0,2})\W*$", Launchers.exited),
]


def _read_layout(log: Findings, place: Place, speaker: Speaker, text: str) -> None:
    """How many ranks there are, where they are, and how far each has come."""
    lower = text[:1000].lower()
    if "world" in lower or "nranks" in lower or "member:" in lower:
        size = re.search(r"(?:world[ _]size['\"]?[ :=]{1,3}|nranks |member: \d+/)(\d{1,6})\b", lower)
        if size:
            log.world = max(log.world or 0, int(size[1]))
        rank = re.search(r"nccl info .* rank (\d{1,6}) nranks (\d{1,6})", lower)
        process = re.search(r":(\d{1,8}):\d+ \[", lower)
        if rank and process and int(rank[2]) == log.world:
            log.members.add(Speaker(rank=int(rank[1]), pid=int(process[1])))
    if "nodes" in lower and re.search(r"((nnodes|num_nodes)[ =:]+|\bnodes=)([2-9]|1\d)", lower):
        log.has_nodes = True
    if "last enqueued" in lower and speaker.rank is not None:
        work = re.search(
            r"last enqueued (?:nccl )?work: (-?\d{1,18}), last completed (?:nccl )?work: (-?\d{1,18})", lower
        )
        if work:
            log.work[speaker.rank] = int(work[1]), int(work[2])
    if "didn't join collective" in lower:  # TORCH_NCCL_DESYNC_DEBUG's report.
        late = re.search(r"\[([\d, ]+)\] finished collective", lower)
        log.late.update(map(int, re.findall(r"\d{1,6}", late[1] if late else "")))
    is_started = "srun " in lower and re.search(r"srun .*(torchrun|torch.distributed.|accelerate launch)", lower)
    if is_started or "setting omp_num_threads" in lower or "[launch.py:" in lower:
        log.has_launcher = True
    if any(map(lower.__contains__, _STARTS)):
        log.starts = [*log.starts[-50:], place]


_STARTS = (
    "setting omp_num_threads",
    "starting with jobenv",
    "initializing distributed",
    "resuming",
    "resumed",
    "restoring",
)
