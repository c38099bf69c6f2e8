"""What differs between makers of GPUs. To add one, write a module that is a `Vendor`, and list it in `VENDORS`."""

import contextlib
import glob
import json
from typing import TYPE_CHECKING, Dict, Iterable, List, Optional, Tuple

from ..state.schema import Login
from ..system.settings import Settings
from . import nvidia
from .cards import Inventory

if TYPE_CHECKING:
    from typing import Protocol

    class Vendor(Protocol):
        NAME: str
        TOOL: str  # The program that `discover` runs.
        PCI_ID: str
        DEVICE_FILES: str  # How their paths start. A process that has one open holds a GPU.
        SERVICES: str  # A regex for how the names of the driver's own processes start.
        VISIBLE: str  # The variable that lists a job's GPUs.
        NUMBERING: Dict[str, str]  # Variables that make a job number the cards as `discover` does.
        BRANDS: Tuple[str, ...]  # Words before a card's model, in their order.

        def discover(self, settings: Settings, environment: Dict[str, str]) -> Inventory:
            """It returns within the `query_timeout`. With no driver, there are no cards and no error."""

        def container_flags(self, runtime: str, devices: List[str]) -> List[str]:
            """Those that show a container these GPUs."""


VENDORS: "Tuple[Vendor, ...]" = (nvidia,)
# It expands to the GPUs that a job is shown, whether ct or a scheduler chose them.
IN_BASH = "".join(f"${{{one.VISIBLE}:-" for one in VENDORS) + "}" * len(VENDORS)


def discover(settings: Settings, environment: Dict[str, str]) -> Inventory:
    """A host's jobs get the cards of one vendor: the first that has any there."""
    found = (one.discover(settings, environment) for one in VENDORS)
    return next((inventory for inventory in found if inventory.cards or inventory.error), Inventory([]))


def container_flags(runtime: str, devices: List[str]) -> List[str]:
    return (on_pci_bus() or VENDORS[0]).container_flags(runtime, devices)


def way_of_asking(login: Login) -> str:
    """The same for those to whom `discover` gives the same answer."""
    settings = login["settings"]
    return json.dumps([login["environment"].get("PATH"), settings["path"], settings["commands"], settings["envs"]])


def showing(devices: Iterable[str]) -> Dict[str, str]:
    """The variables that show a process just these GPUs."""
    return dict.fromkeys((one.VISIBLE for one in VENDORS), ",".join(devices))


def shown_by(environment: Dict[str, str]) -> List[str]:
    listed = next(filter(None, (environment.get(one.VISIBLE) for one in VENDORS)), "")
    return listed.split(",") if listed else []


def job_variables(devices: Iterable[str] = ()) -> Dict[str, str]:
    """All that ct sets for a job's GPUs."""
    return dict(showing(devices), **{name: value for one in VENDORS for name, value in one.NUMBERING.items()})


def hiding_in_bash() -> str:
    """Assignments that hide every GPU."""
    return " ".join(f"{one.VISIBLE}=" for one in VENDORS)


def short_name(name: str) -> str:
    for brand in (brand for one in VENDORS for brand in one.BRANDS):
        name = name[len(brand) :] if name.startswith(brand) else name
    return name


def on_pci_bus() -> "Optional[Vendor]":
    """Whose card the machine has. That needs no driver."""
    makers = set()
    for device in glob.glob("/sys/bus/pci/devices/*"):
        with contextlib.suppress(OSError), open(f"{device}/vendor") as maker, open(f"{device}/class") as kind:
            if kind.read().startswith("0x03"):
                makers.add(maker.read().strip())
    return next((one for one in VENDORS if one.PCI_ID in makers), None)
