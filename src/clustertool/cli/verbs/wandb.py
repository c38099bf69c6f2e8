from argparse import Namespace
from collections.abc import Iterable

from ...cluster import Cluster
from ...errors import UsageError, suggestion
from ...queue.job import Spec
from ...sweep import account, file
from ...wandb import agents, folders
from ...wandb.queries import Queries
from ...wandb.server import Server
from .. import flags, older, starting
from ..console import note, plain, print_json
from ..table import plural, size
from . import results, wait

EXAMPLE = "ct wandb sweep grid.yaml -p my-team/digits -r 8"

# The words that each takes, and what it does.
_ACTIONS = {
    "sweep": ("[NAME] FILE", "create the sweep on the server, and queue its agents"),
    "agent": ("ID", "queue agents for a sweep that exists"),
    "resume": ("ID", "restart a sweep's crashed runs from their checkpoints"),
    "sync": ("ID", "upload the offline runs of a job or sweep of ct's"),
    "sync_crashed": ("[ID|NAME]", "upload what is missing of crashed runs"),
    "cleanup": ("[DIR]", "delete the hosts' files of runs that the server holds"),
    "remove_artifacts": ("RUN", "delete a run's artifacts on the server"),
}


def configure(parser: flags.Parser) -> None:
    parser.is_older = True
    lines = (f"  {f'{action} {words}':<24}{text}" for action, (words, text) in _ACTIONS.items())
    parser.usage = "ct wandb ACTION [flags]\n\n" + "\n".join(lines)
    parser.add_argument("words", metavar="ACTION", nargs="+", help="and its words, as above")
    parser.flag("-p", "--project", metavar="NAME", help="the W&B project, or ENTITY/PROJECT")
    parser.switch("-f", "--force", help="resume finished runs too; clean up files that the server lacks too")
    parser.switch("-ff", "--force2", help="also resume runs that W&B shows as running")
    starting.configure(parser)


def run(args: Namespace, cluster: Cluster) -> int:
    action, *words = args.words
    if action not in _ACTIONS:
        raise UsageError(f'`ct wandb` has no action "{action}". {suggestion(action, _ACTIONS)}')
    form = _ACTIONS[action][0].split()
    if not sum("[" not in word for word in form) <= len(words) <= len(form):
        raise UsageError(f"write `ct wandb {action} {' '.join(form)}`")
    flags.note_unused(args, _unused(args, action), f"`ct wandb {action}`")
    config = file.for_server(words[-1], note) if action == "sweep" else {}
    entity, project = config.pop("entity", None), config.pop("project", None)
    with Server(account.find(cluster.config, args.project or project, entity), cluster.fleet.trace) as server:
        if action == "remove_artifacts":
            return _remove_artifacts(args, server, words[0])
        server.ask(Queries.default_entity, "you")  # A wrong key must show even if there is nothing to do.
        if action != "sync":
            older.announce(args, cluster.direct)
        if action == "cleanup":
            return _report(
                args, "deleted", folders.clean(cluster, server, "".join(words) or "wandb", args.force, args.dry_run)
            )
        if action.startswith("sync"):
            upload = folders.sync if action == "sync" else folders.sync_crashed
            return _report(args, "uploaded", upload(cluster, server, "".join(words), args.dry_run))
        wishes = cluster.with_options(Spec({}), starting.options(args))
        left_out: list[agents.LeftOut] = []
        if action == "sweep":
            sweep = agents.create(cluster, server, config, words[:-1], args.count, wishes, args.dry_run)
            if not args.dry_run:
                note(f"created the W&B sweep {sweep.path}")
        else:
            sweep = agents.look_up(server, words[0], to_join=action == "agent")
        if action == "resume":
            force = 2 if args.force2 else int(args.force)
            orders, left_out = agents.for_resuming(cluster, server, sweep, force, args.count, wishes)
        else:
            orders = agents.for_agents(cluster, server, sweep, args.count, wishes)
    for text in [one.text for one in left_out] or [f"{sweep.path} has no run to resume"] * (not orders):
        note(text)
    code = _queue(args, cluster, sweep, orders, "run" if action == "resume" else "agent")
    return code or int(any(one.is_fault for one in left_out))


def _unused(args: Namespace, action: str) -> set[str]:
    forces = {"resume": {"force", "force2"}, "cleanup": {"force"}}.get(action, set())
    if action in ("sweep", "agent", "resume"):
        return {"seed", "force", "force2"} - forces
    used = flags.COMMON - ({"hosts", "slurm"} if action == "remove_artifacts" else set())
    return set(args.given) - used - forces - {"project", "dry_run"}


def _queue(args: Namespace, cluster: Cluster, sweep: agents.Sweep, orders: list[agents.Order], noun: str) -> int:
    receipts = []
    for receipt in agents.place(cluster, orders, args.dry_run):
        receipts.append(receipt)
        if not args.json:
            starting.announce(receipt, args, noun)
    ids = [receipt.id for receipt in receipts if receipt.id]
    if args.wait and len(ids) == 1 and not args.json:
        listing, _ = cluster.work.await_ends(ids, progress=wait.Progress())
        results.show(listing, "table")
        return wait.conclude(listing, warns=args.json)
    if args.wait and ids:
        return wait.wait_and_report(cluster, ids, None, args.json)
    if args.json:
        is_real = not args.dry_run or args.words[0] != "sweep"
        print_json({"sweep": sweep.path if is_real else None, "queued": [one._asdict() for one in receipts]})
    return 0


def _report(args: Namespace, verb: str, handled: Iterable[folders.Handled]) -> int:
    rows: list[folders.Handled] = []
    for row in handled:
        rows.append(row)
        problem = row.problem and "left alone, as " * (not row.is_fault) + row.problem
        text = ": ".join(filter(None, [row.host, row.run, problem or f"{'would be ' * args.dry_run}{verb}"]))
        if row.is_fault:
            note(text)
        elif not args.json:
            print(plain(text), flush=True)
    done = [row for row in rows if not row.problem]
    if args.json:
        print_json({"runs": [row._asdict() for row in rows]})
    note(f"{plural(len(done), 'run')} {'would be ' * args.dry_run}{verb}, {size(sum(row.bytes for row in done))}")
    return int(any(row.is_fault for row in rows))


def _remove_artifacts(args: Namespace, server: Server, reference: str) -> int:
    path = server.path(reference, "run")
    names = server.ask(Queries.remove_artifacts, f"the run {path}", path=path, dry_run=args.dry_run)
    if args.json:
        print_json({"run": path, "artifacts": names})
    else:
        print("".join(plain(name) + "\n" for name in names), end="")
    note(f"{plural(len(names), 'artifact')} {'would be ' * args.dry_run}deleted")
    return 0
