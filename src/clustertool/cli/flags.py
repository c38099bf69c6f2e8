"""Flags: where they may stand, and the values that they take."""

import argparse
import re
from collections.abc import Callable, Container
from typing import TYPE_CHECKING, Any, NoReturn, TypeVar

from ..config import durations
from ..errors import UsageError, suggestion
from .console import note

if TYPE_CHECKING:
    from ..cluster import Cluster
    from ..hosts import Hosts

    Api = TypeVar("Api", Hosts, Cluster)

COMMON = frozenset({"hosts", "slurm", "json", "debug"})

_MOST_GB = 10**6
_A_PROGRAM = re.compile(r"[/ ]|^(python[\d.]*|torchrun|accelerate|deepspeed|bash|sh)$")
# The older ct took all of these on every verb.
_OLDER_SWITCHES = ("-FGPU", "--force_gpus", "-pf", "--postfix", "-f", "--force", "-ff", "--force2")
_OLDER_FLAGS = (
    *("-r", "--n_runs", "-n_runs", "-c", "--count", "-pg", "--per_gpu", "-mgpu", "--multi_gpu", "-n", "--name"),
    *("-p", "--project", "-t", "--runtime", "-gt", "--gpu_type", "-sp", "--slurm_partition"),
    *("-e", "--exclude_machines", "-ncpu", "--num_cpus", "-mem", "--memory"),
)
_TAKE_ANY_TEXT = ("-n", "--name", "-m", "--hosts")
_SWITCHES = (
    *(
        "-d",
        "--debug",
        "-s",
        "--slurm",
        "--json",
        "--dry-run",
        "--wait",
        "--in-place",
        "--debug-dist",
        "--debuggable",
        "--log",
        "--check",
        "--nsight",
    ),
    *(
        "--live",
        "-b",
        "--fold",
        "--no-stdin",
        "--no-password",
        "--csv",
        "--reverse",
        "--markdown",
        "--latex",
        "--new-code",
        "--stopped",
        "--undo",
        "--notify",
        "--trial",
        "--stop-on-nan",
        *_OLDER_SWITCHES,
    ),
)


class _Hosts(argparse.Action):
    def __call__(self, parser: Any, namespace: argparse.Namespace, value: Any, option: str | None = None) -> None:
        if namespace.hosts is not None:
            raise UsageError(f"-m stands twice. Write one list, such as -m {namespace.hosts},{value}")
        namespace.hosts = value


class Parser(argparse.ArgumentParser):
    def __init__(self, verb: str, description: str, example: str) -> None:
        super().__init__(
            prog=f"ct {verb}",
            description=description[0].upper() + description[1:] + ".",
            epilog=f"example:\n  {example}",
            # With no width given, argparse imports shutil to find one.
            formatter_class=lambda prog: argparse.RawDescriptionHelpFormatter(prog, width=100),
            allow_abbrev=False,
        )
        self.takes_command = False
        self.takes_extra = False  # The words after -- are `extra`, and fill no positional argument.
        self.command_flag: str | None = None  # After it, the first word that is no flag begins `extra` too.
        self.may_take_id = False  # In place of a command: one word, with no -- before it.
        self.is_older = False  # Whether the older ct had this verb.
        self.second_word: str | None = None  # As in `screen run`.
        self.late_flags: tuple[str, ...] = ()  # Those that may also follow the command.
        self.flag(
            "-m", "--hosts", action=_Hosts, metavar="HOSTS", help="only these hosts: a,b or '~a,b' or 'a{0;3},b{1-3}'"
        )
        self.switch("-s", "--slurm", help="use Slurm; without it, nothing is sent there")
        self.switch("--json", help="print one JSON object")
        self.switch("-d", "--debug", help="print each command that ct runs")

    def flag(self, *names: str, **options: Any) -> None:
        self.add_argument(*names, **options)

    def switch(self, *names: str, help: str) -> None:
        self.add_argument(*names, action="store_true", help=help)

    def dry_run(self) -> None:
        self.switch("--dry-run", help="say what would happen, and change nothing")

    def error(self, message: str) -> NoReturn:
        raise UsageError(f"{message}. See `{self.prog} --help`")

    def read(self, words: list[str]) -> argparse.Namespace:
        ours, among, rest = self._split(words)
        if not self.takes_command:
            among += [] if self.takes_extra else rest
            args = self._parse(ours, ["--"] * any(word.startswith("-") for word in among) + among)
            args.extra = rest if self.takes_extra else []
            return args
        if self.second_word and not {"-h", "--help"} & set(ours):
            if rest[:1] != [self.second_word]:
                raise UsageError(f"write `{self.prog} {self.second_word} COMMAND`")
            words = words[len(words) - len(rest) + 1 :]
            more, _, rest = self._split(words)
            ours += more
        is_shielded = words[: len(words) - len(rest)][-1:] == ["--"]
        if self.late_flags and not is_shielded and any(word.startswith("-") for word in rest[1:]):
            from . import late_flags

            more, rest = late_flags.split(rest, self.late_flags)
            ours += self._split(more)[0]
        is_id = self.may_take_id and not is_shielded and rest and (rest[1:2] or ["-"])[0].startswith("-")
        is_id = is_id and ("--check" in ours or not _A_PROGRAM.search(rest[0]))
        if is_id:
            more, _, others = self._split(rest[1:])
            ours, rest = ours + more, rest[:1] + others
        args = self._parse(ours, [])
        args.command, args.id = rest, rest[0] if is_id and len(rest) == 1 else None
        return args

    def hide(self, *names: str) -> None:
        """Keep shared flags that make no sense for this verb out of its help."""
        for name in names:
            self._option_string_actions[name].help = argparse.SUPPRESS

    def _parse(self, ours: list[str], rest: list[str]) -> argparse.Namespace:
        """`given` has each flag as it was typed, under the name of its value."""
        args, known = self.parse_args([*ours, *rest]), self._option_string_actions
        names = [name if (name := word.partition("=")[0]) in known else word[:2] for word in ours]
        args.given = {known[name].dest: name for name in names}
        return args

    def _split(self, words: list[str]) -> tuple[list[str], list[str], list[str]]:
        """Our flags, each joined to its value; the other words among them; and all from a command's first, or a --."""
        known = self._option_string_actions
        ours: list[str] = []
        rest, at = list[str](), 0
        while at < len(words) and words[at] != "--":
            word, at = words[at], at + 1
            name = word.partition("=")[0]
            if not word.startswith("-") or word == "-":
                if self.takes_command or any(one.startswith(f"{self.command_flag}=") for one in ours):
                    return ours, rest, words[at - 1 :]
                rest.append(word)
            elif name in known:
                has_value = name == word and known[name].nargs != 0 and at < len(words)
                ours.append(f"{word}={words[at]}" if has_value else word)
                at += has_value
            elif self.is_older and name in _OLDER_FLAGS + _OLDER_SWITCHES:
                at += name == word and name in _OLDER_FLAGS
                note(f"{name} has no effect on `{self.prog}`")
            elif word[:2] in known and word[2:].isdecimal():
                ours.append(word)
            elif self.takes_command and any(one.startswith(f"{self.command_flag}=") for one in ours):
                return ours, rest, words[at - 1 :]
            else:
                hint = " The program's own flags go after --." * bool(self.takes_extra and rest)
                raise UsageError(f"`{self.prog}` has no flag {name}.{hint} {suggestion(name, known)}")
        return ours, rest, words[at + 1 :]


def note_unused(args: argparse.Namespace, unused: Container[str], on: str) -> None:
    """No flag may do nothing in silence. `unused` names flags as `args` does."""
    names = [name for key, name in args.given.items() if key in unused]
    if names:
        note(f"{', '.join(names)} {'have' if names[1:] else 'has'} no effect on {on}")


def take_verb(words: list[str], verbs: Container[str]) -> tuple[str, list[str]]:
    """Flags may stand before the verb. Returns the verb, and all other words."""
    at = 0
    while at < len(words) and words[at].startswith("-"):
        is_switch: object = words[at] in _SWITCHES or "=" in words[at] or re.fullmatch(r"-\w\d+", words[at])
        is_switch = is_switch or (
            words[at] not in _TAKE_ANY_TEXT and re.match(r"--?[a-zA-Z]", "".join(words[at + 1 : at + 2]))
        )
        # A flag that we know nothing of yet takes no value if the only verb follows it.
        only_verb_follows = [word in verbs for word in words[at + 1 : at + 3]] in ([True], [True, False])
        at += 1 if is_switch or (only_verb_follows and words[at] not in _TAKE_ANY_TEXT) else 2
    if at >= len(words):
        raise UsageError("no verb was given. `ct --help` lists them")
    return words[at], words[:at] + words[at + 1 :]


def whole_number(lowest: int, highest: int = 10**9) -> Callable[[str], int]:
    def convert(text: str) -> int:
        is_whole = re.fullmatch(r"[0-9]+", text)
        if is_whole and (len(text.lstrip("0")) > 19 or int(text) > highest):
            raise argparse.ArgumentTypeError(f"{text[:30]} is above the limit of {highest:,}")
        if not is_whole or int(text) < lowest:
            allowed = f"from {lowest} to {highest:,}" if highest < 10**9 else f"of {lowest} or more"
            raise argparse.ArgumentTypeError(f'"{text}" is not a whole number {allowed}')
        return int(text)

    return convert


def gigabytes(text: str) -> float:
    match = re.fullmatch(r"(?i)(\d+(?:\.\d+)?) ?(gb?)?", text)
    if not match:
        raise argparse.ArgumentTypeError(f'"{text}" is not an amount in GB, such as 24')
    if float(match[1]) > _MOST_GB:
        raise argparse.ArgumentTypeError(f"{text[:30]} is above the limit of {_MOST_GB:,} GB")
    return float(match[1])


def duration(text: str, may_be_bare: bool = False) -> float:
    try:
        return durations.read(text, may_be_bare)
    except UsageError as error:
        raise argparse.ArgumentTypeError(str(error)) from None


def seconds_or_duration(text: str) -> float:
    return duration(text, may_be_bare=True)


def connect(api: "type[Api]", args: argparse.Namespace) -> "Api":
    return api(hosts=args.hosts, notify=note, trace=note if args.debug else None, slurm=args.slurm)
