"""The language of `-m`: `a,b`, unique prefixes, `~a,b` for all others, and `a{0;3},b{1-3}` for some GPUs."""

import re

from ..errors import UsageError, suggestion
from .load import Config

Selection = dict[str, list[int] | None]  # Host names in config order, each with the GPUs it may use, or None for all.
Targets = dict[str, list[str]]  # Slurm targets, each with those of its machines that are not to be used.

_ITEM = re.compile(r"\s*([^,{}\s]+)\s*(?:\{([^{}]*)\})?\s*(?:,|$)")
_HIGHEST_INDEX = 1023


def select(config: Config, text: str | None) -> tuple[Selection, Targets]:
    if text is None:
        return dict.fromkeys(config.host_names), {name: [] for name in config.slurm}
    inverted = text.lstrip().startswith(("~", "!"))
    named: Selection = {}
    slurm = set()
    for word, gpus in _items(text.lstrip()[inverted:], text):
        name = _resolve(config, word)
        slurm.add(name)
        if name not in config.host_names and (name != "localhost" or name in config.slurm):
            if gpus is not None:
                raise UsageError(f"-m {text}: Slurm chooses the GPUs of {name} itself. Leave out the braces")
        elif name in named:
            earlier = named[name]
            named[name] = None if earlier is None or gpus is None else sorted({*earlier, *gpus})
        else:
            named[name] = gpus
    chosen: Selection = {}
    for name in config.host_names if inverted else dict.fromkeys([*config.host_names, "localhost"]):
        gpus = named.get(name)
        if inverted and gpus is not None:
            chosen[name] = [index for index in range(_HIGHEST_INDEX + 1) if index not in gpus]
        elif (name in named) != inverted:
            chosen[name] = gpus
    targets: Targets = {}
    for name, target in config.slurm.items():
        machines = target.get("machines", [])
        left_out = [machine for machine in machines if (machine in slurm) == inverted]
        has_machines = len(left_out) < len(machines)
        if (name not in slurm and (has_machines or not machines)) if inverted else (name in slurm or has_machines):
            targets[name] = left_out if has_machines else []
    if not chosen and not targets:
        raise UsageError(f"-m {text} leaves no host. The hosts are: {', '.join(config.host_names)}")
    return chosen, targets


def select_as(word: str, config: Config, text: str) -> tuple[Selection, Targets]:
    """For hosts that were typed after another word than -m."""
    try:
        return select(config, text)
    except UsageError as error:
        raise UsageError(str(error).replace("-m", word, 1)) from None


def named(config: Config, text: str) -> set[str]:
    """The hosts, targets and machines that it chooses by name."""
    is_inverted = text.lstrip().startswith(("~", "!"))
    return set() if is_inverted else {_resolve(config, word) for word, _ in _items(text, text)}


def _items(body: str, text: str) -> list[tuple[str, list[int] | None]]:
    items: list[tuple[str, list[int] | None]] = []
    at = 0
    while body[at:].strip() or not items:
        match = _ITEM.match(body, at)
        if not match:
            raise UsageError(f"cannot read -m {text!r}. Write hosts as a,b or '~a,b', and GPUs as 'a{{0;3}},b{{1-3}}'")
        items.append((match[1], None if match[2] is None else _indices(match[2], text)))
        at = match.end()
    return items


def _indices(body: str, text: str) -> list[int]:
    found: set[int] = set()
    for piece in re.split("[;,]", body):
        match = re.fullmatch(r"\s*([0-9]{1,4})\s*(?:-\s*([0-9]{1,4})\s*)?", piece)
        if not match or int(match[2] or match[1]) < int(match[1]):
            raise UsageError(f"-m {text}: {piece!r} is no GPU index or range. Write them as in {{0;3}} or {{1-3}}")
        found.update(range(int(match[1]), int(match[2] or match[1]) + 1))
    return sorted(found)


def _resolve(config: Config, word: str) -> str:
    machines = [machine for target in config.slurm.values() for machine in target.get("machines", [])]
    known = list(dict.fromkeys([*config.host_names, *config.slurm, *machines]))
    if word in known or word == "localhost":
        return word
    # gpu1 means gpu1.lab.example, even when there is a gpu10.lab.example.
    fitting = [name for name in known if name.startswith(word + ".")] or [one for one in known if one.startswith(word)]
    fitting = fitting or [name for name in known if name.rpartition("@")[2].partition(".")[0] == word]
    if len(fitting) > 1:
        raise UsageError(f'-m: "{word}" fits {", ".join(fitting)}. Type more of the name')
    if not fitting:
        raise UsageError(f'-m: "{word}" is not among the config\'s hosts. {suggestion(word, known)}')
    return fitting[0]
