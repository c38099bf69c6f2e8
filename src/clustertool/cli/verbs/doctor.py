import sys
from argparse import Namespace

from ...direct.checkup import FAULT
from ...hosts import Hosts
from .. import flags
from ..console import coloured, note, plain, print_json
from ..table import plural

EXAMPLE = "ct doctor -m gpu3"
API = Hosts


def configure(parser: flags.Parser) -> None:
    parser.switch("--notify", help="also have each host send a test notification")
    parser.switch("--trial", help="also run short real jobs on each host")


def run(args: Namespace, hosts: Hosts) -> int:
    checked, faults = {}, 0
    for host, findings in hosts.check_up(args.notify):
        if args.trial and host and not any(one.state == FAULT for one in findings):
            from ...debug.trial import Trial

            findings += Trial(hosts, host).run()
        checked[host] = [finding._asdict() for finding in findings]
        faults += sum(finding.state == FAULT for finding in findings)
        if not args.json:
            print(plain(host or "Config"))
            for check, state, text, fix in findings:
                print(f"  {coloured(state)}{' ' * (7 - len(state))}{check:<10}{plain(text)}")
                if fix:
                    print(f"{'':19}Fix: {plain(fix)}")
            sys.stdout.flush()
    if hosts.config.slurm and not args.slurm:
        note("Slurm targets were not checked. Add -s")
    if args.json:
        print_json({"config": checked.pop(None), "hosts": [{"host": one, "checks": checked[one]} for one in checked]})
    else:
        note(f"found {plural(faults, 'fault') if faults else 'no fault'}")
    return int(bool(faults))
