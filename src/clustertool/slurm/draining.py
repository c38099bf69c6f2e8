"""`ct drain` for Slurm targets and their machines."""

from ..config.selection import Targets, named
from ..errors import HostError
from ..queue.draining import HostDrain
from ..queue.fleet import Fleet
from ..remote import calls


def drain(fleet: Fleet, text: str, targets: Targets, undo: bool, dry_run: bool) -> list[HostDrain]:
    """`targets` are what `text` selects. One that it names itself is drained whole."""
    config, found = fleet.config, list[HostDrain]()
    for name, left_out in targets.items():
        nodes = [one for one in config.slurm[name].get("machines", []) if one not in left_out]
        is_whole = name in named(config, text) or not nodes
        session = fleet.aimed({}, targets).session(config.login_node(name))
        try:
            settings = config.job_settings(session.host)
            now = session.call(calls.slurm.drain, settings, None if is_whole else nodes, undo, dry_run)
        except HostError as error:
            found.append(HostDrain(host=name, is_whole=False, gpus=[], error=f"{error.problem}. Nothing was changed"))
            continue
        for one in [name] if is_whole else nodes:
            found.append(HostDrain(host=one, is_whole=now["is_whole"] or one in now["nodes"], gpus=[], error=None))
    return found
