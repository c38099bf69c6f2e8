"""Where the couriers listen. A machine keeps its port, so that the others find it again after a restart."""

import os
import socket
from typing import Optional

from ..job.ranks import network
from ..state import records
from ..state.batch import Batch, file_name
from ..state.folder import StateFolder
from ..state.schema import Contact
from ..system.shapes import Dict, TypedDict


class _Contacts(TypedDict):
    by_host: Dict[str, Contact]


class Link(TypedDict):
    """A courier's note for `ct ps`."""

    hub: str


def own(folder: StateFolder, code: str) -> Contact:
    """The kernel chooses the port. Nothing listens there until a courier runs."""
    stored = records.read_cache(_own_path(folder, code), Contact)
    if stored:
        return Contact(addresses=stored["addresses"], port=stored["port"])
    with socket.socket() as probe:
        probe.bind(("", 0))
        return _note(folder, code, probe.getsockname()[1])


def listen(folder: StateFolder, code: str) -> socket.socket:
    """At another port if the usual one has been taken. The next ct command then tells the others."""
    listener = socket.socket()
    listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
    try:
        listener.bind(("", own(folder, code)["port"]))
    except OSError:
        listener.bind(("", 0))
    _note(folder, code, listener.getsockname()[1])
    return listener


def known(batch: Batch) -> Dict[str, Contact]:
    stored = records.read_cache(batch.path("contacts.json"), _Contacts)
    return stored["by_host"] if stored else {}


def learn(batch: Batch, contacts: Dict[str, Contact]) -> None:
    records.replace(batch.path("contacts.json"), _Contacts(by_host={**known(batch), **contacts}))


def hub_of(batch: Batch, host: str) -> Optional[str]:
    link = records.read_cache(link_path(batch, host), Link)
    return link["hub"] if link else None


def link_path(batch: Batch, host: str) -> str:
    return batch.path(f"link.{file_name(host)}.json")


def _note(folder: StateFolder, code: str, port: int) -> Contact:
    contact = Contact(addresses=list(network.interfaces()), port=port)
    records.write_cache(_own_path(folder, code), contact)
    return contact


def _own_path(folder: StateFolder, code: str) -> str:
    return folder.path("code", code, f"contact.{file_name(os.uname().nodename)}.json")
