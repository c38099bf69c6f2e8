"""What couriers say to each other. It is numbers and codes: commands, files and variables came by SSH."""

from ..search.history import Lessons
from ..search.tally import Tally
from ..state.schema import Steer, Verdict
from ..system.shapes import Dict, List, Optional, Tuple, TypedDict


class Transfer(TypedDict):
    """A `Handover`, as a job's or a slot's number and its turn at the source. `changes` is their digest."""

    to: str
    is_job: bool
    number: int
    turn: int
    attempt: int
    retries: int
    changes: Optional[str]
    is_alone: bool
    shuns: Optional[Tuple[str, float]]


class News(TypedDict):
    """What a folder might notify of. See notify/noticing.py."""

    round: int
    is_told: bool  # That round's first failure.
    failed_at: Optional[float]  # The latest failure.
    turns: int


class Errand(TypedDict, total=False):
    """Notify of something, or know that another folder has."""

    failed: Tuple[int, bool]  # The round, and whether some folders are unheard.
    is_failure_told: int
    ended: Tuple[int, Tally]  # The sum of all turns, and of all tallies.
    is_end_told: bool


class Status(TypedDict):
    """How one host stands. `lessons` are only those that this link has not carried yet."""

    folder: str
    progress: int
    count: int
    waiting: int
    movable: int
    unwanted: int
    running: int
    room: int
    slots: Optional[int]
    takes_none: bool
    is_awaiting: bool
    verdict: Optional[Verdict]
    transfers: List[Transfer]
    changes: List[str]  # The digests of those that its folder knows.
    tally: Tally
    parents: Dict[str, Tally]
    steers: List[Steer]
    lessons: Optional[Lessons]
    news: Optional[News]  # For work with notifications.


class Order(TypedDict, total=False):
    """From the hub. Each is answered with a status."""

    send: Tuple[str, int, int, int, List[str]]  # To which folder, how many jobs and slots, and its count and changes.
    deliver: List[Transfer]
    confirm: List[Transfer]
    verdict: Verdict
    steers: List[Steer]
    lessons: Lessons
    errand: Errand
    wants_room: bool
    is_done: bool


class Message(TypedDict, total=False):
    joins: str  # A spoke's first, with its name.
    is_hub: bool  # The answer to that.
    order: Order
    status: Status
    is_answer: bool
    refused: bool  # The order could not be carried out.
