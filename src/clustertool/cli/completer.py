"""What may come next on a command line. It reads each verb's own parser, and asks no host."""

import argparse
import importlib
import os
import re

from ..errors import Error
from . import flags
from .console import plain
from .main import VERBS

Offer = dict[str, str] | str  # Words with what they mean, or else "files" or "folders".

_MOST_JOBS = 50


def offer(before: list[str], word: str) -> Offer:
    """`before` are the words between `ct` and the one being typed. Not all that is offered need fit that one."""
    try:
        verb, others = flags.take_verb(before, VERBS)
    except Error:
        verb, others = "", before
    if verb == "help":
        return {} if others else VERBS
    if verb and verb not in VERBS:
        return {}
    parser = flags.Parser(verb, "-", "")
    if verb:
        importlib.import_module(f"{__package__}.verbs.{verb}").configure(parser)
    known = parser._option_string_actions
    positionals, awaiting, has_dashes = _read(parser, others)
    if awaiting:
        return _value(awaiting, word)
    if _is_in_command(parser, positionals, others) or (has_dashes and (parser.takes_command or parser.takes_extra)):
        return "files"
    if word.startswith("-") and not has_dashes:
        name, equals, value = word.partition("=")
        if equals:
            found = _value(known[name], value) if name in known else {}
            return found if isinstance(found, str) else {f"{name}={one}": text for one, text in found.items()}
        own = {name: one.help or "" for name, one in known.items() if one.help != argparse.SUPPRESS}
        return own if verb else own | {"--version": "print ct's version"}
    reads_files = not {"--log", "--check"}.isdisjoint(others)
    return _positional(parser, positionals, word, reads_files) if verb else VERBS


def _read(parser: flags.Parser, words: list[str]) -> tuple[list[str], argparse.Action | None, bool]:
    """The words that are no flags, the flag that still lacks its value, and whether `--` has been."""
    positionals: list[str] = []
    awaiting = None
    for at, word in enumerate(words):
        if awaiting:
            awaiting = None
        elif word == "--":
            return positionals + words[at + 1 :], None, True
        elif word.startswith("-") and word != "-":
            action = parser._option_string_actions.get(word)
            awaiting = action if action and action.nargs != 0 else None
        else:
            positionals.append(word)
            if _is_in_command(parser, positionals, words[:at]):
                break
    return positionals, awaiting, False


def _is_in_command(parser: flags.Parser, positionals: list[str], words: list[str]) -> bool:
    takes_one = parser.takes_command or any(word.partition("=")[0] == parser.command_flag for word in words)
    return takes_one and len(positionals) > bool(parser.second_word)


def _positional(parser: flags.Parser, given: list[str], word: str, reads_files: bool) -> Offer:
    if parser.takes_command:
        if parser.second_word and not given:
            return {parser.second_word: ""}
        return _jobs(word) if parser.may_take_id and not reads_files else "files"
    actions = [action for action in parser._actions if not action.option_strings]
    if not actions or (len(given) >= len(actions) and actions[-1].nargs not in ("*", "+")):
        return {}
    action = actions[min(len(given), len(actions) - 1)]
    if action.metavar == "ID | FILE":
        return "files" if reads_files else _jobs(word)
    if action.metavar == "ACTION":
        return _action(parser.usage or "", given, word)
    return _value(action, word)


def _action(usage: str, given: list[str], word: str) -> Offer:
    listed = re.findall(r"^  (\w+) (.*?)  +(.*)$", usage, re.MULTILINE)
    if not given:
        return {name: text for name, _, text in listed}
    form = next((form for name, form, _ in listed if name == given[0]), "")
    # The other actions take W&B's ids.
    return "files" if "FILE" in form else "folders" if "DIR" in form else _jobs(word) if given == ["sync"] else {}


def _value(action: argparse.Action, word: str) -> Offer:
    kind = str(action.metavar or "")
    if action.choices or re.fullmatch(r"[a-z][a-z|-]*", kind):
        return dict.fromkeys(map(str, action.choices or kind.split("|")), "")
    if kind in ("HOSTS", "HOST"):
        return _hosts(word)
    if kind == "ID":
        return _jobs(word)
    return {"FILE": "files", "DIR": "folders"}.get(kind) or {}


def _hosts(word: str) -> Offer:
    from ..config.load import load

    try:
        config = load(os.getcwd())
    except (Error, OSError):
        return {}
    head = word[: word.rfind(",") + 1] or word[: word.startswith(("~", "!"))]
    taken = re.split(r"[,~!{]", head)
    machines = [machine for target in config.slurm.values() for machine in target.get("machines", [])]
    return {head + name: "" for name in [*config.host_names, *config.slurm, *machines] if name not in taken}


def _jobs(word: str) -> Offer:
    """The newest that this laptop submitted."""
    from ..queue.fleet import submits

    found: dict[str, str] = {}
    for entry in reversed(submits()):
        name, batch_id = entry["name"], entry["id"]
        for one, other in ((name, batch_id), (batch_id, name)):
            if one and one.startswith(word) and len(found) < 2 * _MOST_JOBS:
                found.setdefault(one, plain(other))
    return found
