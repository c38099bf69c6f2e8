"""The bash for a command on a host, under that host's `path`, `prefix_command`, `envs` and `commands`."""

import re
from collections.abc import Sequence
from shlex import quote

from ..config.load import Config, Host
from ..host.system import shell
from ..remote.command import Script

_TORCH = "import torch; print(torch.__version__)"


def command(config: Config, host: Host, text: str, project: str, as_root: bool = False) -> Script:
    """In the project folder. Typed in the home folder, that is the host's home."""
    place = host.place_of(project)
    shown, flag = place.replace("/./", "/"), " -s" * bool(host.target_dir)
    missing = f"{shown} does not exist there. Run `ct copy{flag}` first. From your home folder, ct runs in the host's"
    lines = ["eval " + quote(text)]
    if as_root:
        # Root's shell starts afresh, and its ~ is another.
        settings = config.job_settings(host)
        mapped = {word: re.sub(r"^~/", '"$ct_home"/', words) for word, words in settings["commands"].items()}
        lines[:0] = shell.preamble({**settings, "commands": mapped}, prefix=False)
    return Script(_surroundings(config, host), shell.as_word(place), lines, missing, as_root)


def at_home(config: Config, host: Host, lines: Sequence[str]) -> Script:
    return Script(_surroundings(config, host), '"$HOME"', lines, "your home folder does not exist there")


def setup(config: Config, host: Host) -> Script:
    """The config's `setup` list, up to the first failure."""
    stop = '{ ct_status=$?; printf "setup stopped at: %s\\n" "$ct_step" >&2; exit $ct_status; }'
    steps = " ".join(map(quote, config.values.get("setup", [])))
    return at_home(config, host, [f'for ct_step in {steps}; do (eval "$ct_step") || {stop}; done'])


def torch_version(config: Config, host: Host, project: str) -> Script:
    """Asks the Python that a job would get."""
    python = config.for_host(config.values.get("python"), host.name)
    chosen = quote(python) if python else '"$([ -x .venv/bin/python ] && echo .venv/bin/python || echo python3)"'
    ask = f"try: {_TORCH}\nexcept ImportError as error: import sys; sys.exit('%s: %s' % (sys.executable, error))"
    enter = f"cd -- {shell.as_word(host.place_of(project))} 2>/dev/null"
    return at_home(
        config, host, [*shell.load_modules(config.job_settings(host)), enter, f"eval {chosen} -c {quote(quote(ask))}"]
    )


def _surroundings(config: Config, host: Host) -> list[str]:
    search = "".join(shell.in_double_quotes(folder) + ":" for folder in host.path)
    return [f'PATH="{search}$PATH"', *shell.preamble(config.job_settings(host))]
