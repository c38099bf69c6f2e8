"""What the parts of a gang say to each other. All of them run the same version of the host code."""

from ...debug.stacks import Stack
from ...state.schema import Stop
from ...state.verdict import Death
from ...system.shapes import Dict, List, Optional, TypedDict
from ...why.facts import Facts
from ..postmortem import Tail
from .layout import Rendezvous


class Peer(TypedDict):
    """Where a part listens."""

    part: int
    addresses: List[str]
    port: int


class Message(TypedDict, total=False):
    """Each has a few of these fields, which stand in the order of a job's life."""

    # On a new connection.
    password: str
    stays: bool  # It is no mere test of the address.
    welcome: bool
    # Between supervisors, in meeting.py.
    joins: Peer
    peers: List[Peer]
    reached: Dict[str, List[str]]  # By part, the addresses at which it answered.
    addresses: List[str]  # The one chosen for each part.
    ready: bool
    rendezvous: Rendezvous
    failed: str  # Why a guest cannot start.
    # Between rankers, in ranker.py.
    has_moved: bool  # A guest's ranks have made progress.
    wants_stacks: bool
    stacks: List[Stack]
    end: bool
    done: bool
    finished: List[int]  # Ranks that exited with 0.
    first: Optional[Death]
    stop: Optional[Stop]
    facts: Facts
    tails: List[Tail]
    # Never sent: the link has ended. True if it fell silent.
    gone: bool
