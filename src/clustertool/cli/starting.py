"""What `submit` and `sweep` share: their flags, and what they say."""

import argparse
import re
import shlex
import sys
from argparse import Namespace
from collections.abc import Sequence

from ..host.gpu.leases import MAX_SHARING
from ..host.state.steering import MOST_PRIORITY
from ..queue.job import Receipt
from ..queue.options import MOST_RANKS, WARNINGS, Options, variable_problem
from . import flags
from .console import note, plain, print_json
from .table import plural, size


def configure(parser: flags.Parser) -> None:
    positive = flags.whole_number(1)
    parser.flag("-n", "--name", help="a name to use in place of the id")
    parser.flag("--description", metavar="TEXT", help="a note that `ps` and `results` show")
    parser.flag(
        "--environment", metavar="auto|FILE", help="build the job's Python from uv.lock, requirements.txt or such"
    )
    parser.flag("--image", metavar="REF", help="run in this container image")
    parser.flag(
        "-g", "--gpus", type=flags.whole_number(0), metavar="N", help="GPUs for each job (default 1; 0 runs on CPU)"
    )
    parser.flag(
        "-mgpu",
        "--multi_gpu",
        type=flags.whole_number(1, MOST_RANKS),
        metavar="N",
        help="start N ranks, with a GPU each",
    )
    parser.flag(
        "--nodes", type=flags.whole_number(1, MOST_RANKS), metavar="M", help="spread the job evenly over M hosts"
    )
    parser.flag("--gpu-memory", type=flags.gigabytes, default=0, metavar="GB", help="only GPUs with this much memory")
    parser.flag("-gt", "--gpu_type", default="", metavar="TYPES", help="only GPUs with one of these in their name")
    parser.flag(
        "-pg",
        "--per_gpu",
        type=flags.whole_number(1, MAX_SHARING),
        default=1,
        metavar="N",
        help="jobs that share each GPU",
    )
    parser.switch("-FGPU", "--force_gpus", help="also use GPUs that are busy outside ct")
    parser.flag("-r", "--n_runs", "-n_runs", type=positive, metavar="N", help="run at most N at once")
    parser.flag("-c", "--count", type=positive, metavar="N", help="run N in all")
    parser.flag("-t", "--runtime", type=flags.duration, metavar="T", help="time limit for each job: hh:mm:ss, 30m, 4h")
    parser.flag(
        "--env", type=_variable, action="append", default=[], metavar="K=V", help="set a variable; may be repeated"
    )
    parser.flag(
        "--retries", type=flags.whole_number(0), default=0, metavar="N", help="further attempts after a failure"
    )
    parser.flag(
        "--priority", type=priority, metavar="N", help="among your own jobs, the higher starts first (default 0)"
    )
    parser.flag("--after", action="append", metavar="ID", help="start once ID has succeeded; may be repeated")
    parser.flag("--after-any", action="append", metavar="ID", help="start once ID has ended, well or not")
    parser.flag(
        "--seed",
        type=flags.whole_number(0, 10**18),
        metavar="N",
        help="make a random sweep repeatable, and a Bayesian one with -r 1",
    )
    parser.switch(
        "--notify", help='have the hosts tell of its end and its first failure, as "notify" in the config says'
    )
    parser.switch("--debug-dist", help="turn on torch's and NCCL's distributed debug output")
    parser.switch("--debuggable", help="lift the collective timeouts, so that a debugger can pause a rank later")
    parser.switch("--in-place", help="run in the project folder, not in a frozen copy")
    parser.switch("--wait", help="stay and follow it; Ctrl-C only detaches")
    parser.dry_run()
    guard = parser.add_argument_group("guarding a run").add_argument
    guard("--stall", type=flags.duration, metavar="T", help="flag a job that prints, reports and writes nothing for T")
    guard("--on-stall", choices=("warn", "fail"), help="only save its stacks (the default), or also end it as failed")
    guard("--stop-on-nan", action="store_true", help="fail a job whose metric or loss is NaN three reports in a row")
    guard("--retry-on", metavar="CAUSE,...", help="use --retries for these causes of `ct why` only, or for: host")
    slurm = parser.add_argument_group("with -s").add_argument
    slurm("-sp", "--slurm_partition", default="", metavar="NAMES", help='partitions, or aliases from "partition_map"')
    slurm("-e", "--exclude_machines", default="", metavar="NODES", help="nodes to keep off")
    slurm("-ncpu", "--num_cpus", type=positive, metavar="N", help="CPUs for each GPU")
    slurm("-mem", "--memory", type=flags.gigabytes, metavar="GB", help="memory for each GPU")
    slurm("--pack", type=positive, default=1, metavar="N", help="let N trials take turns in one allocation")
    slurm("--signal", type=_warning, metavar="SIG[@T]", help="send this signal T before the time limit (default 2m)")
    slurm(
        "--requeue",
        type=flags.whole_number(0),
        default=0,
        metavar="N",
        help="go on after the time limit, up to N times",
    )
    for program in ("sbatch", "srun"):
        slurm(f"--{program}", action="append", metavar="ARG", help=f"one more argument for {program}; may be repeated")


def options(args: Namespace) -> Options:
    return Options(
        name=args.name,
        description=args.description,
        environment=args.environment,
        image=args.image,
        gpus=args.gpus,
        ranks=args.multi_gpu,
        nodes=args.nodes,
        gpu_types=_items(args.gpu_type),
        gpu_memory_gb=args.gpu_memory,
        per_gpu=args.per_gpu,
        force_gpus=args.force_gpus,
        count=args.count,
        max_running=args.n_runs,
        time_limit=args.runtime,
        env=dict(args.env),
        retries=args.retries,
        retry_on=args.retry_on,
        stall=args.stall,
        on_stall=args.on_stall,
        stop_on_nan=args.stop_on_nan or None,
        priority=args.priority,
        after=args.after,
        after_any=args.after_any,
        notify=args.notify or None,
        in_place=args.in_place,
        debug_dist=args.debug_dist,
        debuggable=args.debuggable,
        partitions=_items(args.slurm_partition),
        excluded=_items(args.exclude_machines),
        cpus_per_gpu=args.num_cpus,
        memory_gb=args.memory,
        pack=args.pack,
        signal=args.signal,
        requeues=args.requeue,
        sbatch=args.sbatch,
        srun=args.srun,
    )


def command(args: Namespace) -> str | list[str]:
    """Several words are an argument list, and one is bash text."""
    for flag in {"--dry-run", "--wait"} & set(args.command[-1:]):
        note(f"{flag} stands after the command's first word, so it goes to the program. ct's flags come first")
    return str(args.command[0]) if len(args.command) == 1 else list(args.command)


def announce(receipt: Receipt, args: Namespace, noun: str, commands: Sequence[str] = ()) -> None:
    """`commands` are the first trials of a dry run."""
    shares = ", ".join(f"{count:,} on {hosts}" for hosts, count in receipt.shares.items())
    where = shares if receipt.total > 1 else next(iter(receipt.shares))
    gpus = plural(receipt.ranks or receipt.gpus * receipt.nodes, "GPU") if receipt.gpus else "no GPU"
    ranks = f"{plural(receipt.ranks, 'rank')} and " if receipt.ranks else ""
    summary = f"{plural(receipt.total, noun)} with {ranks}{gpus}"
    summary += f"{' each' * bool(receipt.gpus)}: {where}" if receipt.total > 1 else f" on {where}"
    if args.json and not (args.wait and receipt.id):
        print_json({**receipt._asdict(), **({"commands": commands} if commands else {})})
    elif receipt.id is None:
        print(f"Would queue {summary}. The project has {plural(receipt.files, 'file')}, {size(receipt.bytes)}.")
        for command in commands:
            print(plain(command))
        if 0 < len(commands) < receipt.total:
            print(f"... and {receipt.total - len(commands):,} more")
        if receipt.slurm:
            print(f"\n{plain(shlex.join(receipt.slurm['arguments']))} <<'END'\n{receipt.slurm['script']}END")
    elif not args.json:
        print(receipt.id)
        sys.stdout.flush()
    if receipt.id:
        slurm_id = receipt.slurm["id"] if receipt.slurm else None
        note(f"queued {summary}" + f", as Slurm job {slurm_id}" * bool(slurm_id))


def priority(text: str) -> int:
    if not re.fullmatch(r"[-+]?[0-9]{1,9}", text) or abs(int(text)) > MOST_PRIORITY:
        raise argparse.ArgumentTypeError(
            f'"{text[:30]}" is not a whole number from -{MOST_PRIORITY} to {MOST_PRIORITY}'
        )
    return int(text)


def _items(text: str) -> list[str]:
    """A comma inside brackets, as in node[1,4], parts nothing."""
    return (
        re.findall(r"(?:[^,\s\[]|\[[^\]]*\])+", text)
        if "[" in text
        else [one.strip() for one in text.split(",") if one.strip()]
    )


def _warning(text: str) -> tuple[str, int]:
    name, at, lead = text.upper().removeprefix("B:").removeprefix("SIG").partition("@")
    if name not in WARNINGS:
        raise argparse.ArgumentTypeError(f"write it as USR1 or USR1@5m, with one of: {', '.join(WARNINGS)}")
    seconds = round(flags.seconds_or_duration(lead)) if at else 120
    if not 0 < seconds < 65536:
        raise argparse.ArgumentTypeError("Slurm can warn from 1 second to 18 hours ahead")
    return name, seconds


def _variable(text: str) -> tuple[str, str]:
    name, equals, value = text.partition("=")
    if problem := variable_problem(name if equals else ""):
        raise argparse.ArgumentTypeError(problem)
    return name, value
