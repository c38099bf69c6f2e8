import contextlib
import os
import re
import socket
import threading
from argparse import ArgumentTypeError, Namespace

from ...cluster import Cluster
from ...debug import ides, launch_check, launch_file, tunnel
from ...debug.target import Rank, Running, no_such_rank
from ...errors import Error, UsageError
from ...host.state.schema import Debug
from ...queue.job import Spec
from .. import debug_native, debug_pdb, flags, starting, terminal
from ..console import note, plain, print_json
from ..table import plural, span
from . import logs, wait

EXAMPLE = "ct debug --rank 1 -mgpu 2 -- python train.py"

_PORTS = {"vscode": 5678, "pycharm": 12345}


def configure(parser: flags.Parser) -> None:
    parser.takes_command = parser.may_take_id = True
    parser.usage = "ct debug [flags] (ID | [--] COMMAND...)\n       ct debug --check [FILE]"
    parser.flag("--rank", type=_ranks, action="extend", metavar="N", help="the rank, or several as 0,2 (default 0)")
    kinds = ("vscode", "pycharm", "pdb", "cuda-gdb")
    parser.flag("--with", dest="kind", choices=kinds, default="vscode", metavar="DEBUGGER", help=", ".join(kinds))
    parser.flag("--port", type=flags.whole_number(1, 65535), metavar="P", help="the first rank's port on this machine")
    parser.flag(
        "--attach-timeout",
        type=flags.seconds_or_duration,
        default=900,
        metavar="T",
        help="how long a new job waits (default 15m)",
    )
    parser.switch("--nsight", help="with cuda-gdb: add an entry for VS Code's Nsight extension, and start nothing")
    parser.switch("--check", help="check a launch.json, by default .vscode/launch.json")
    starting.configure(parser)
    parser.hide("-c", "-r", "--retries", "--seed", "--wait", "--debuggable", "--pack")


def run(args: Namespace, cluster: Cluster) -> int:
    if args.check:
        flags.note_unused(args, set(args.given) - {"check", "json", "debug"}, "`ct debug --check`")
        return _check(args)
    args.rank = list(dict.fromkeys(args.rank or [0]))
    for is_wrong, problem in [
        (not args.command, f"name a running job, or a command to start. For example: {EXAMPLE}"),
        (args.count or args.retries, "`ct debug` runs one attempt of one job. Leave out -c and --retries"),
        (args.json and not args.dry_run, "`ct debug` is for a person, and has --json only with --check or --dry-run"),
        (
            len(args.rank) > 1 and args.kind not in _PORTS,
            f"{args.kind} takes one rank. Run `ct debug ID` again for the next",
        ),
        (args.nsight and args.kind != "cuda-gdb", "--nsight needs --with cuda-gdb"),
    ]:
        if is_wrong:
            raise UsageError(problem)
    _note_unused(args)
    if args.kind == "cuda-gdb" and not args.id:
        return debug_native.launch(args, cluster)
    if args.id and args.id.endswith(".py") and os.path.isfile(args.id):
        raise UsageError(f"one word is a job's id. To start that file: ct debug -- python {args.id}")
    running = Running(cluster.fleet, args.id, is_new=False) if args.id else None
    if running and _has_own_ranks(running) and max(args.rank) >= running.job.ranks:
        raise no_such_rank(max(args.rank), running.job.ranks)
    if running and args.dry_run:
        ranks = f"rank{'s' * (len(args.rank) > 1)} {', '.join(map(str, args.rank))}"
        print(f"Would attach {args.kind} to {ranks} of {running.job.id}.")
        return 0
    if running and args.kind == "cuda-gdb":
        return debug_native.attach(args, cluster, running)
    return _Python(args, cluster).run(running)


def _note_unused(args: Namespace) -> None:
    if args.id:
        own = flags.COMMON | {"rank", "kind", "port", "nsight", "dry_run"}
        if names := [name for key, name in args.given.items() if key not in own]:
            note(f"the flags for starting a job ({', '.join(names)}) have no effect, since {args.id} runs already")
    else:
        flags.note_unused(args, ("n_runs", "seed", "wait", "pack"), "`ct debug`")
    unused = [] if args.kind in _PORTS else ["port"]
    unused += ["rank", "attach_timeout"] if args.kind == "cuda-gdb" and not args.id else []
    flags.note_unused(args, unused, f"this use of {args.kind}")


def _has_own_ranks(running: Running) -> bool:
    """Whether ct started its ranks. Then each has a log."""
    ranks = running.work.request["ranks"]
    return bool(ranks and ranks["count"])


class _Python:
    def __init__(self, args: Namespace, cluster: Cluster) -> None:
        self._args, self._cluster, self._kind = args, cluster, args.kind
        first = args.port and args.port - args.rank[0]
        self._ports = {rank: (_PORTS.get(self._kind, 0) if first is None else first) + rank for rank in args.rank}
        self._tool = ides.tool_for(self._kind)
        self._order = Debug(kind=self._kind, laptop=cluster.folder)
        if self._tool:
            self._order.update({"tool": self._tool.name, "python": list(self._tool.python)})

    def run(self, running: Running | None) -> int:
        args, is_new = self._args, running is None
        spec = self._plan() if is_new else None
        if spec and args.dry_run:
            starting.announce(self._cluster.work.queue(spec, dry_run=True), args, "job")
            return 0
        # What can fail on this machine must do so before a GPU is held.
        listeners = self._prepare_ide()
        with terminal.own_job(self._cluster, spec) if spec else contextlib.nullcontext(running) as running:
            assert running
            if is_new:
                print(running.job.id, flush=True)
            elif self._tool:
                for session in running.sessions():
                    self._tool.bring(session)
            ranks = running.ranks(args.rank, must_wait=args.attach_timeout * is_new)
            for rank in ranks:
                self._offer(running, rank, listeners)
        self._warn(running, ranks, is_new)
        try:
            return self._stay(running, ranks, is_new)
        except KeyboardInterrupt:
            job = running.job.id
            note(f"the job goes on. `ct debug {job}` attaches again, and `ct stop {job}` ends it")
            return 130

    def _plan(self) -> Spec:
        args = self._args
        spec = self._cluster.plan_job(starting.command(args), starting.options(args) | {"debuggable": True})
        text = " ".join(args.command)
        size = spec.ranks or (None if spec.gpus == 0 or "nproc" in text or spec.gpus else spec.nodes or 1)
        if size and max(args.rank) >= size:
            raise no_such_rank(max(args.rank), size)
        if isolated := re.match(r"\S*python[\d.]* (?:-\w+ )*?(-[a-zA-Z]*[IES])\b", text):
            raise UsageError(f"Python's {isolated[1]} keeps ct's debugger out. Leave it out")
        takes_snippets = bool(re.match(r"\S*python[\d.]* -c ", text))
        order = self._order.copy()
        order.update({"ranks": args.rank, "seconds": args.attach_timeout, "takes_snippets": takes_snippets})
        return spec._replace(
            debug=order, tools=[self._tool] if self._tool else [], env={"PYTHONBREAKPOINT": "0", **spec.env}
        )

    def _prepare_ide(self) -> dict[int, socket.socket]:
        if self._kind == "vscode":
            launch_file.verify(ides.launch_json(self._cluster.folder))
            return {rank: tunnel.listen(port) for rank, port in self._ports.items()}
        for rank, port in self._ports.items() if self._kind == "pycharm" else []:
            name = ides.add_to_pycharm(self._cluster.folder, rank, port)
            if not tunnel.is_served(port):
                raise UsageError(
                    f'PyCharm does not listen on port {port}. Start its debug configuration "{name}", which ct '
                    "has added, and run this again. If it listens on another port, turn off "
                    "python.debug.use.single.port in its Registry"
                )
        return {}

    def _offer(self, running: Running, rank: Rank, listeners: dict[int, socket.socket]) -> None:
        way, port = tunnel.Tunnel(running, rank, self._order, note), self._ports[rank.number]
        if self._kind == "vscode":
            name = ides.add_to_vscode(self._cluster.folder, rank.number, port, rank.work)
            way.serve(listeners[rank.number])
            note(f'rank {rank.number} on {rank.host} is ready at 127.0.0.1:{port}. Press F5 on "{name}" in VS Code')
        elif self._kind == "pycharm":
            way.call(port)

    def _warn(self, running: Running, ranks: list[Rank], is_new: bool) -> None:
        if is_new and self._kind == "vscode":
            note(f"if nobody attaches within {span(self._args.attach_timeout)}, the job ends and frees its GPUs")
        timeout = min((rank.others_timeout for rank in ranks if rank.others_timeout), default=None)
        if timeout and timeout < 86400:
            note(f"the other ranks give up after a pause of {timeout:g} s. With --debuggable they would wait")

    def _stay(self, running: Running, ranks: list[Rank], is_new: bool) -> int:
        def show_log() -> None:
            with (
                contextlib.suppress(Error),
                Cluster(self._cluster.folder, self._args.hosts, slurm=self._args.slurm) as own,
            ):
                rank = ranks[0].number if _has_own_ranks(running) else running.job.hosts.index(ranks[0].host)
                logs.copy_out(own.work.stream_logs(running.job.id, True, None if is_new else 0, rank=rank))

        follower = threading.Thread(target=show_log, daemon=True)
        follower.start()
        rank = ranks[0] if self._kind == "pdb" else None
        while rank:
            if debug_pdb.talk(running, rank, self._order):
                note(f"detached. `ct debug {running.job.id} --with pdb` attaches again")
                return 0
            rank = running.successor(rank)
        code = wait.wait_and_report(self._cluster, [running.job.id], None, as_json=False)
        follower.join(5)
        return code


def _check(args: Namespace) -> int:
    if len(args.command) > 1:
        raise UsageError("--check takes one file")
    path = "".join(args.command) or os.path.join(".vscode", "launch.json")
    findings = launch_check.check(path)
    faults = sum(finding.is_fault for finding in findings)
    if args.json:
        print_json({"file": path, "findings": [finding._asdict() for finding in findings]})
    for line, is_fault, text, fix in [] if args.json else findings:
        print(plain(f"{path}:{line}: {'' if is_fault else 'warning: '}{text}. {fix}"))
    note(f"found {plural(faults, 'fault') if faults else 'no fault'}")
    return int(bool(faults))


def _ranks(text: str) -> list[int]:
    words = [word.strip() for word in text.split(",")]
    if not all(re.fullmatch(r"[0-9]+", word) for word in words):
        raise ArgumentTypeError(f'"{text}" is no rank. Write a number, or several as 0,2')
    return list(map(flags.whole_number(0, 4096), words))
