import json
import sys
from argparse import Namespace

from ...cluster import Cluster
from ...errors import UsageError
from ...queue.comparison import Change, Diff, FileChange
from ...queue.facts import Part, Side
from .. import flags
from ..console import is_fancy, note, plain, print_json

EXAMPLE = "ct diff baseline grid.7"

_TITLES: dict[Part, str] = {
    "command": "command",
    "parameters": "parameters",
    "variables": "variables",
    "settings": "settings",
    "packages": "packages",
    "from_host": "files from the host",
    "code": "code",
}
_COLOURS = {"-": "31", "+": "32", "@": "36", "d": "1"}
_MOST_BESIDE = 70


def configure(parser: flags.Parser) -> None:
    parser.add_argument("id", metavar="ID", help="a job, a trial or a sweep")
    parser.add_argument("other", metavar="ID", nargs="?", help="another one (default: the project as it is now)")
    parser.flag(
        "--attempt",
        type=flags.whole_number(1),
        action="append",
        metavar="N",
        help="this attempt of the first ID; given again, of the second, or of the same job",
    )


def run(args: Namespace, cluster: Cluster) -> int:
    attempts = [*(args.attempt or []), None, None]
    if len(attempts) > 4:
        raise UsageError("--attempt may stand twice at most: once for each side")
    diff, troubles = cluster.work.diff(args.id, args.other, attempts[0], attempts[1])
    if args.json:
        print_json(diff)
    else:
        _show(diff)
    for trouble in troubles:
        note(trouble)
    return int(bool(troubles))


def _show(diff: Diff) -> None:
    print(plain(f"a: {_heading(diff['a'])}"), plain(f"b: {_heading(diff['b'])}"), sep="\n")
    for part, title in _TITLES.items():
        if part != "code" and (changes := diff[part]):
            print(f"\n{title.capitalize()}")
            for change in changes:
                _show_change(part, change)
    parts_by_reason: dict[str, list[str]] = {}
    for unknown in diff["unknown"]:
        parts_by_reason.setdefault(unknown["reason"], []).append(_TITLES[unknown["part"]])
    if parts_by_reason:
        print("\nUnknown")
    for reason, titles in parts_by_reason.items():
        print(plain(f"  {', '.join(titles)}: {reason}"))
    doubtful = {unknown["part"] for unknown in diff["unknown"]}
    alike = ", ".join(title for part, title in _TITLES.items() if diff[part] == [] and part not in doubtful)
    if alike:
        print(f"\nNo difference in {alike}." if diff["same"] else f"\nAlike: {alike}")
    if diff["code"]:
        _show_code(diff["code"])


def _heading(side: Side) -> str:
    git = side["git"]
    commit = git and git["commit"] and f"commit {git['commit'][:12]}" + " with changes" * git["dirty"]
    what = side["id"] or f"{side['project']} as it is now"
    more = [side["attempt"] and f"attempt {side['attempt']}", side["host"] and f"on {side['host']}", commit]
    return ", ".join([what, *(text for text in more if text)])


def _show_change(part: Part, change: Change) -> None:
    name, kind = plain(change["name"]), change["change"]
    if part == "from_host":
        print(f"  {name}: " + {"added": "only b", "removed": "only a", "changed": "differs"}[kind])
        return
    # Text is quoted where it could be taken for something else: "1" is not 1.
    is_bare = part not in ("parameters", "settings")
    a, b = (
        "(none)" if kind == lacking else value if is_bare and value else json.dumps(value, ensure_ascii=False)
        for value, lacking in [(change["a"], "added"), (change["b"], "removed")]
    )
    if part == "command":
        lines = [a.split("\n"), b.split("\n")]
        if len(lines[0]) > 1 and set(lines[0]) != set(lines[1]):
            shared = set(lines[0]) & set(lines[1])
            lines = [[line for line in side if line not in shared] for side in lines]
        print(*(plain(f"  {side}: {line}") for side, own in zip("ab", lines, strict=True) for line in own), sep="\n")
    elif a == b:
        print(f"  {name}: differs, {plain(a)}")
    elif len(a + b) > _MOST_BESIDE:
        print(f"  {name}:\n    a: {plain(a)}\n    b: {plain(b)}")
    else:
        print(f"  {name}: {plain(a)} -> {plain(b)}")


def _show_code(changes: list[FileChange]) -> None:
    print("\nCode")
    for change in changes:
        print(plain(f"  {change['name']}: {change['change']}" + (f" ({change['remark']})" if change["remark"] else "")))
    text = "".join(change["diff"] for change in changes)
    if not sys.stdout.isatty():  # Byte for byte, so that it applies.
        sys.stdout.flush()
        sys.stdout.buffer.write(b"\n" * bool(text) + text.encode())
        return
    for line in ("\n" + text).split("\n")[:-1]:
        shown, colour = "\t".join(map(plain, line.split("\t"))), _COLOURS.get(line[:1])
        print(f"\x1b[{colour}m{shown}\x1b[0m" if colour and is_fancy(sys.stdout) else shown)
