"""What was found in the logs: errors, the deaths that launchers saw, and the places that show them."""

from typing import Dict, List, NamedTuple, Optional, Set, Tuple

from ..state.codes import Cause
from ..system.shapes import Literal
from .rules import Rule
from .speakers import Speaker

SIGNALS = {"HUP": 1, "INT": 2, "QUIT": 3, "ILL": 4, "ABRT": 6, "BUS": 7, "FPE": 8, "KILL": 9, "USR1": 10, "SEGV": 11}
SIGNALS.update(USR2=12, PIPE=13, TERM=15, XCPU=24)
HUP, INT, ABRT, BUS, KILL, SEGV, TERM = 1, 2, 6, 7, 9, 11, 15
# So many lines of progress show that training went on, and are not just other ranks' last words.
GOING_ON = 3

Reporter = Literal["ct", "torchrun", "spawn", "lightning", "srun", "mpirun", "shell", "wrapper", "outside"]


class Place(NamedTuple):
    source: str
    number: Optional[int]
    text: str
    order: int = 0  # Within its log.
    progress: int = 0


class Error:
    """An exception, a fatal message or, with `is_hint`, a known message that by itself proves no failure."""

    def __init__(self, log: "Findings", place: Place, speaker: Speaker, rule: Rule, message: str) -> None:
        self.log, self.place, self.speaker, self.rule, self.message = log, place, speaker, rule, message
        self.is_hint = False
        self.is_certain = False  # It cannot have been caught.
        self.is_launchers = False
        self.frame = ""  # The innermost one outside any library.
        self.package = ""  # The installed one that raised it.
        self.more: List[Place] = []

    @property
    def cause(self) -> Cause:
        return self.rule.cause


class Death:
    """A process's end as its parent reported it, or with the reporter "outside", a signal to the whole job."""

    def __init__(self, log: "Findings", place: Place, speaker: Speaker, code: int, reporter: Reporter) -> None:
        self.log, self.place, self.speaker, self.reporter = log, place, speaker, reporter
        self.code = 128 - code if code - 128 in SIGNALS.values() else code  # A signal is negative.
        self.time = ""
        self.is_root = False  # The launcher says that it came first.
        self.is_final = reporter != "torchrun"  # torchrun may start its ranks again, until it prints its summary.


class Findings:
    """Those of one log."""

    def __init__(self, name: str, rank: Optional[int], host: Optional[str]) -> None:
        self.name, self.rank, self.host = name, rank, host
        self.errors: List[Error] = []
        self.deaths: List[Death] = []
        self.stopped: Set[int] = set()  # Pids that a launcher ended, after something else had failed.
        self.members: Set[Speaker] = set()  # Whatever ties ranks, local ranks, tasks, hosts and pids together.
        self.work: Dict[int, Tuple[int, int]] = {}  # For each rank, the last collective begun and the last completed.
        self.late: Set[int] = set()  # Ranks that torch says did not join a collective.
        self.world: Optional[int] = None
        self.has_launcher = False
        self.has_nodes = False
        self.starts: List[Place] = []  # Where a run began anew.
        self.nans: List[Place] = []  # The last lines that show a loss, if it is NaN in all of them.
        self.progress = 0
        self.finish: Optional[Place] = None
        self.last: Optional[Place] = None


def signal_name(number: int) -> str:
    return next((f"SIG{name}" for name, known in SIGNALS.items() if known == number), f"signal {number}")
