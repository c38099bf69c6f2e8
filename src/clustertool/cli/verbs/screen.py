from argparse import Namespace

from ...cluster import Cluster
from .. import flags, older, running
from ..bars import Bars
from ..console import note, plain, print_json

EXAMPLE = "ct screen run 'python train.py > train.log' -n baseline -m gpu1"


def configure(parser: flags.Parser) -> None:
    parser.usage = "ct screen run [flags] [--] WORDS...\n\nThe words are joined with spaces, and given to bash."
    parser.is_older = parser.takes_command = True
    parser.second_word = "run"
    parser.late_flags = ("-d", "--debug", "-s", "--slurm", "-n", "--name")
    parser.flag("-n", "--name", help="the job's name, and the start of the screen's")
    parser.dry_run()


def run(args: Namespace, cluster: Cluster) -> int:
    text = running.command_text(args, EXAMPLE)
    older.announce(args, cluster.direct)
    with Bars() as bars:
        started = cluster.work.run_in_screen(text, args.name, args.dry_run, bars.for_host)
    hosts = [host for host in started.jobs if host not in started.errors]
    if args.json:
        print_json(started._asdict())
    elif args.dry_run and hosts:
        print(plain(f"Would copy, and run in a screen on {', '.join(hosts)}: {text}"))
    elif started.id:
        print(started.id, flush=True)
    if started.id and hosts:
        login = cluster.config.host(hosts[0])
        ssh = "" if login.is_local else f"ssh -t {f'-l {login.user} ' if login.user else ''}{login.name} "
        note(f"started on {', '.join(hosts)}. See `ct logs {started.id}`, or attach: {ssh}screen -r {started.screen}")
    return older.report(started.errors.items())
