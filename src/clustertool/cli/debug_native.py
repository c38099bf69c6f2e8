"""`ct debug --with cuda-gdb`."""

# `shapes.check` reads only the forms of `shapes`, not the built-in ones.

import hashlib
import json
import os
import sys
from argparse import Namespace

from ..cluster import Cluster
from ..debug import ides
from ..debug.target import Running
from ..errors import UsageError
from ..host.state import records
from ..host.state.schema import Console
from ..host.system.shapes import List, TypedDict
from ..remote import calls
from ..sync import cache
from . import starting, terminal
from .console import note

# Set by the script that VS Code runs as its debugger, whose own arguments then are for cuda-gdb.
FOR_IDE = "CT_CUDA_GDB_ARGUMENTS"


class _Saved(TypedDict):
    """The command line that the script stands for."""

    words: List[str]


def launch(args: Namespace, cluster: Cluster) -> int:
    if args.multi_gpu or args.nodes:
        raise UsageError(
            "cuda-gdb runs one process. Submit with --debuggable, then `ct debug ID --rank N --with cuda-gdb`"
        )
    words = args.command if len(args.command) > 1 else args.command[0].split()
    if args.nsight:
        program = os.path.normpath(os.path.join("${workspaceFolder}", words[0]))
        return _set_up_nsight(cluster, {"request": "launch", "program": program, "args": " ".join(words[1:])})
    for_ide = json.loads(os.environ.get(FOR_IDE, "null"))
    spec = cluster.plan_job(words, starting.options(args))
    if args.dry_run:
        starting.announce(cluster.work.queue(spec, dry_run=True), args, "job")
        return 0
    spec = spec._replace(console=Console(gdb=["--args"] if for_ide is None else for_ide, laptop=cluster.folder))
    return terminal.run_job(cluster, spec, for_ide is None and terminal.is_there(), for_ide is not None)


def attach(args: Namespace, cluster: Cluster, running: Running) -> int:
    try:
        [rank] = running.ranks(args.rank, patience=0)
        host, pid = rank.host, rank.pid
    except UsageError:
        if args.rank != [0]:
            raise
        host, pid = running.job.hosts[0], None  # It is no Python program.
    for_ide = json.loads(os.environ.get(FOR_IDE, "null"))
    with running.session(host, needs_gpus=True) as session:
        if args.nsight:
            pid = pid or session.call(calls.attaching.main_process, *running.place)["pid"]
            return _set_up_nsight(cluster, {"request": "attach", "processId": pid})
        has_terminal = for_ide is None and terminal.is_there()
        reply = session.call(
            calls.attaching.attach_gdb,
            *running.place,
            pid=pid,
            has_terminal=has_terminal,
            words=for_ide or [],
            laptop=cluster.folder,
        )
        for remark in reply["remarks"]:
            note(remark)
        terminal.join(session.stream(), has_terminal, None if for_ide is None else (cluster.folder, reply["work"]))
    return 0


def _set_up_nsight(cluster: Cluster, entry: dict[str, object]) -> int:
    # The flags may hold secrets, so they stay out of the project and of argument lists.
    path = cache.cache_path("nsight", hashlib.sha256(os.fsencode(cluster.folder)).hexdigest()[:16])
    records.replace(path, _Saved(words=[word for word in sys.argv[1:] if word != "--nsight"]))
    name = ides.add_to_nsight(cluster.folder, [sys.executable, "-m", __name__, path], entry)
    note(f'added "{name}" to .vscode/launch.json. Choose it in VS Code, and press F5')
    return 0


if __name__ == "__main__":
    from .main import main

    os.environ[FOR_IDE] = json.dumps(sys.argv[2:])
    saved = records.read_cache(sys.argv[1], _Saved)
    sys.argv[1:] = saved["words"] if saved else sys.exit("ct: run `ct debug --nsight` again")
    main()
