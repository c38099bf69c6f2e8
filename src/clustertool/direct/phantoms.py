"""Find and end the processes that hold GPUs after their jobs have gone."""

from collections.abc import Callable
from typing import TYPE_CHECKING, NamedTuple

from ..errors import HostError
from ..queue.fleet import Fleet
from ..remote import calls, fanout
from ..remote.session import Session

if TYPE_CHECKING:
    from ..host.calls.phantoms import Found, Sudo


class Phantom(NamedTuple):
    """One that is not proven rests on the driver's word that it holds a GPU. It is listed, and never ended."""

    user: str
    group: int
    pid: int
    born: int
    name: str
    is_proven: bool


class HostPhantoms(NamedTuple):
    """`unseen` look like phantoms, but only root can tell whether they hold a GPU."""

    host: str
    phantoms: list[Phantom]
    unseen: list[Phantom]
    sudo_problem: str | None = None
    error: str | None = None

    def proven_only(self) -> "HostPhantoms":
        unproven = [phantom for phantom in self.phantoms if not phantom.is_proven]
        return self._replace(phantoms=[one for one in self.phantoms if one.is_proven], unseen=self.unseen + unproven)


class PhantomSearch:
    """The password is asked for at most once."""

    def __init__(self, fleet: Fleet, sudo: "Sudo", ask_password: Callable[[], str | None]) -> None:
        sessions = [session for session in fleet.chosen() if not session.host.target_dir]
        self._sessions, self._password = sessions, None

        def find(session: Session) -> "Found":
            return session.call(
                calls.phantoms.find,
                settings=fleet.config.job_settings(session.host),
                sudo=sudo,
                password=self._password,
            )

        replies = dict(fanout.in_order(sessions, find))
        locked = [one for one, reply in replies.items() if not isinstance(reply, HostError) and reply["wants_password"]]
        if locked and (password := ask_password()):
            self._password = password
            replies.update(fanout.in_order(locked, find))
        self.findings = [_of_host(session.host.name, reply) for session, reply in replies.items()]

    def end(self) -> list[HostPhantoms]:
        """Ends just the processes that were found. Returns the findings, with an error where that failed."""
        findings = dict(zip(self._sessions, map(HostPhantoms.proven_only, self.findings), strict=True))

        def end(session: Session) -> None:
            targets = [(phantom.pid, phantom.born) for phantom in findings[session].phantoms]
            if alive := session.call(calls.phantoms.end, targets=targets, password=self._password):
                problem = f"{', '.join(map(str, alive))} outlasted KILL, as with a hung driver. It needs a reboot"
                raise HostError(session.host.name, problem)

        _, errors = fanout.each([session for session, found in findings.items() if found.phantoms], end)
        return [
            found._replace(error=errors[one].problem) if one in errors else found for one, found in findings.items()
        ]


def _of_host(host: str, reply: "Found | HostError") -> HostPhantoms:
    if isinstance(reply, HostError):
        return HostPhantoms(host, [], [], error=reply.problem)
    phantoms, unseen = ([Phantom(**row) for row in rows] for rows in (reply["phantoms"], reply["unseen"]))
    return HostPhantoms(host, phantoms, unseen, reply["sudo_problem"])
