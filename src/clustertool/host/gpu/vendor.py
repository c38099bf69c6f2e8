"""What differs between makers of GPUs. To add one, write a module that is a `Vendor`, and list it in `VENDORS`."""

import contextlib
import glob
import json
import os
import re
from typing import TYPE_CHECKING, Dict, List, Optional, Set, Tuple

from ..state.schema import Login
from ..system.settings import Settings
from . import amd, nvidia
from .cards import Card, Inventory

if TYPE_CHECKING:
    from typing import Protocol

    class Vendor(Protocol):
        NAME: str
        TOOL: str  # The program that `discover` runs.
        ON_PCI_BUS: str  # A regex for its cards' vendor and class.
        DEVICE_FILES: str  # How their paths start. A process that has one open holds a GPU.
        SERVICES: str  # A regex for how the names of the driver's own processes start.
        VISIBLE: str  # The variable that lists a job's GPUs.
        BRANDS: Tuple[str, ...]  # Words before a card's model, in their order.

        def discover(self, settings: Settings, environment: Dict[str, str]) -> Inventory:
            """It returns within the `query_timeout`. With no driver, there are no cards and no error."""

        def variables(self, devices: List[str]) -> Dict[str, str]:
            """Those that show a process just these GPUs, each a card's `device`."""

        def in_container(self, runtime: str, devices: List[str]) -> List[str]:
            """What they are called there."""

        def container_flags(self, runtime: str, devices: List[str]) -> List[str]:
            """Those that show a container these GPUs."""


VENDORS: "Tuple[Vendor, ...]" = (nvidia, amd)
# They hold a GPU for as long as a desktop or MPS is on, and hinder no job.
_HELPERS = (
    *("nvidia-cuda-mps-server", "gnome-remote-desktop-daemon", "gnome-shell", "gnome-control-center", "nautilus"),
    *("ptyxis", "gnome-text-editor", "snapd-desktop-integration", "kwin_wayland", "plasmashell", "Xorg", "Xwayland"),
)
# It expands to the GPUs that a job is shown, whether ct or a scheduler chose them.
IN_BASH = "".join(f"${{{one.VISIBLE}:-" for one in VENDORS) + "}" * len(VENDORS)


def discover(settings: Settings, environment: Dict[str, str]) -> Inventory:
    """A host's jobs get the cards of one vendor: the first that has any there."""
    found = (one.discover(settings, environment) for one in VENDORS)
    inventory = next((inventory for inventory in found if inventory.cards or inventory.error), Inventory([]))
    ignored = {*_HELPERS, *settings["ignored_processes"]}
    return inventory._replace(cards=[_without(card, ignored) for card in inventory.cards])


def _without(card: Card, ignored: Set[str]) -> Card:
    """A process goes by its path, or the last part of that."""
    paths = {app: app.name.partition(" -")[0] for app in card.apps}
    helpers = [app for app in card.apps if ignored & {paths[app], os.path.basename(paths[app])}]
    used = card.used and max(0, card.used - sum(app.memory or 0 for app in helpers))
    return card._replace(apps=tuple(app for app in card.apps if app not in helpers), used=used)


def of(name: Optional[str]) -> "Vendor":
    """With no name, as under a scheduler, this machine's."""
    is_amds = not name and os.path.exists(amd.DEVICE_FILES) and not os.path.exists("/dev/nvidiactl")
    return next((one for one in VENDORS if name == one.NAME), amd if is_amds else nvidia)


def way_of_asking(login: Login) -> str:
    """The same for those to whom `discover` gives the same answer."""
    settings = login["settings"]
    return json.dumps(
        [
            login["environment"].get("PATH"),
            settings["path"],
            settings["commands"],
            settings["envs"],
            settings["ignored_processes"],
        ]
    )


def shown_by(environment: Dict[str, str]) -> List[str]:
    listed = next(filter(None, (environment.get(one.VISIBLE) for one in VENDORS[::-1])), "")
    return listed.split(",") if listed else []


def hiding_in_bash() -> str:
    """Assignments that hide every GPU."""
    return " ".join(f"{one.VISIBLE}=" for one in VENDORS)


def short_name(name: str) -> str:
    for brand in (brand for one in VENDORS for brand in one.BRANDS):
        name = name[len(brand) :] if name.startswith(brand) else name
    return name


def on_pci_bus() -> "Optional[Vendor]":
    """Whose card the machine has. That needs no driver."""
    cards = []
    for device in glob.glob("/sys/bus/pci/devices/*"):
        with contextlib.suppress(OSError), open(f"{device}/vendor") as maker, open(f"{device}/class") as kind:
            cards.append(f"{maker.read().strip()} {kind.read()}")
    return next((one for one in VENDORS if any(re.match(one.ON_PCI_BUS, card) for card in cards)), None)
