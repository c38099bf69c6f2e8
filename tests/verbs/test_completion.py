"""Completion, by TAB in the real shells, and the examples in `--help`."""

import contextlib
import fcntl
import importlib
import json
import os
import select
import shlex
import subprocess
import sys
import termios

import pytest

from bench import Researcher, until
from clustertool.cli import flags
from clustertool.cli.main import VERBS
from clustertool.cli.verbs import completion
from clustertool.host.state.records import FORMAT

ODD = 'odd $(touch pwned) it\'s "a:b" `x` *!\\ 猫'
# Each records what `ct` would be given. The scripts call the real one, with `command`.
SHELLS = {
    "bash": (["--norc", "-i"], 'eval "$(command ct completion bash)"; ct() { record "$@"; }'),
    "zsh": (["-f", "-i"], 'eval "$(command ct completion zsh)"; ct() { record "$@"; }'),
    "fish": (["--no-config", "-i"], "command ct completion fish | source; function ct; record $argv; end"),
}


@pytest.fixture
def user(tmp_path, monkeypatch):
    user = Researcher(tmp_path / "home", None, hosts=["gpu1.invalid", "gpu2.invalid", "big.invalid"])
    names = {"k3abcd": "baseline", "m7wxyz": ODD, "p2qrst": "two\nlines", "q1": "pair a", "q2": "pair$b"}
    entries = [
        json.dumps({"format": FORMAT, "id": one, "name": name, "at": 0, "hosts": []}) for one, name in names.items()
    ]
    (user.home / ".cache/clustertool").mkdir(parents=True)
    (user.home / ".cache/clustertool/submits.jsonl").write_text("\n".join([*entries, "{damaged", ""]))
    user.write("my grid.yaml", "")
    monkeypatch.setenv("HOME", str(user.home))
    monkeypatch.delenv("XDG_CACHE_HOME", raising=False)
    monkeypatch.chdir(user.project)
    return user


def offered(line):
    kind, *lines = completion.answer("fish", line).splitlines()
    return [one.partition("\t")[0] for one in lines] if kind == "words" else kind


@pytest.mark.parametrize(
    "line, expected",
    [
        ("ct re", ["rerun", "retry", "resume", "results"]),
        ("ct --json -m big.invalid re", ["rerun", "retry", "resume", "results"]),
        ("ct help swe", ["sweep"]),
        ("ct nonsense ", []),
        ("ct results --gr", ["--group-over"]),
        ("ct logs --gr", []),
        ("ct -m b", ["big.invalid"]),
        ("ct gpus -m gpu1.invalid,g", ["gpu1.invalid,gpu2.invalid"]),
        ("ct gpus -m '~b", ["~big.invalid"]),
        ("ct gpus --hosts=b", ["--hosts=big.invalid"]),
        ("ct logs --tail 5 k", ["k3abcd"]),
        ("ct logs --tail ", []),
        ("ct logs baseline ", []),
        ("ct logs tw", []),
        ("ct stop k3abcd b", ["baseline"]),
        ("ct submit --after b", ["baseline"]),
        ("ct submit python train.py --", "files"),
        ("ct sweep --goal m", ["min", "max"]),
        ("ct sweep --commands ", "files"),
        ("ct sweep --grid a=1 --met", ["--metric"]),
        ("ct sweep --grid a=1 python train.py --met", "files"),
        ("ct sweep grid.yaml --met", ["--metric"]),
        ("ct retry baseline -- --", "files"),
        ("ct retry baseline --new", ["--new-code"]),
        ("ct extend b", ["baseline"]),
        ("ct rerun --set a=1 b", ["baseline"]),
        ("ct diff k3abcd b", ["baseline"]),
        ("ct checkout baseline ", "folders"),
        ("ct curves b", ["baseline"]),
        ("ct results k3abcd b", ["baseline"]),
        ("ct results baseline --summary b", ["best"]),
        ("ct debug b", ["baseline"]),
        ("ct debug --with pd", ["pdb"]),
        ("ct debug -- ", "files"),
        ("ct why b", ["baseline"]),
        ("ct why --log ", "files"),
        ("ct results baseline --html ", "files"),
        ("ct fetch baseline ", "folders"),
        ("ct gather --conflict ren", ["rename"]),
        ("ct screen ", ["run"]),
        ("ct screen run --ho", ["--hosts"]),
        ("ct wandb sy", ["sync", "sync_crashed"]),
        ("ct wandb sweep ", "files"),
        ("ct completion ", ["bash", "zsh", "fish"]),
    ],
)
def test_what_may_come_next(user, line, expected):
    assert offered(line) == expected


def test_a_broken_config_or_an_unknown_shell_is_no_crash(user):
    (user.home / ".cluster.json").write_text("{")
    assert offered("ct gpus -m ") == []
    assert 'Did you mean "bash"' in user.ct("completion", "bsh", code=2).stderr


def test_bash_goes_on_after_the_backslash_that_names_have_in_common(user):
    assert completion.answer("bash", "ct logs pair\\").splitlines() == ["words", "$b", " a"]


@pytest.mark.parametrize("shell", SHELLS)
def test_tab_completes_in_the_real_shell(user, program, shell):
    cases = {
        "ct resul\tbas\t--rev\t--html=my\t": ["results", "baseline", "--reverse", "--html=my grid.yaml"],
        "ct logs od\t-m gpu1.invalid,b\t": ["logs", ODD, "-m", "gpu1.invalid,big.invalid"],
        "ct stop 'odd $\t\"od\t": ["stop", ODD, ODD],
        "ct sweep my\t--hosts=b\t": ["sweep", "my grid.yaml", "--hosts=big.invalid"],
    }
    user.write("bin/ct", f'#!/bin/sh\nexec {shlex.quote(sys.executable)} -m clustertool "$@"\n', 0o755)
    user.write("bin/record", "#!/bin/sh\nprintf '%s\\t' \"$@\" >> typed; echo >> typed\n", 0o755)
    typed = user.write("typed", "")
    options, setup = SHELLS[shell]
    env = user.env | {"PATH": f"{user.project}/bin:{user.env['PATH']}", "TERM": "dumb"}
    ours, theirs = os.openpty()
    screen = bytearray()

    def enter(line):
        def has_run():
            while select.select([ours], [], [], 0)[0]:
                screen.extend(os.read(ours, 65536))
            return typed.read_text().endswith("\n")

        typed.write_text("")
        os.write(ours, f"{line}\n".encode())
        with contextlib.suppress(AssertionError):
            until(has_run)
        return typed.read_text().split("\t")[:-1]

    with subprocess.Popen(
        [program(shell), *options],
        **dict.fromkeys(("stdin", "stdout", "stderr"), theirs),
        env=env,
        start_new_session=True,
        preexec_fn=lambda: fcntl.ioctl(0, termios.TIOCSCTTY, 0),
    ) as process:
        try:
            assert enter(f"{setup}; ct ready") == ["ready"], screen
            for keys, words in cases.items():
                assert enter(keys) == words, screen.decode(errors="replace")
        finally:
            process.kill()
            os.close(ours)
            os.close(theirs)
    assert not (user.project / "pwned").exists()


@pytest.mark.parametrize("verb", VERBS)
def test_every_verbs_help_ends_with_an_example_that_it_accepts(user, verb):
    module = importlib.import_module(f"clustertool.cli.verbs.{verb}")
    parser = flags.Parser(verb, VERBS[verb], module.EXAMPLE)
    module.configure(parser)
    *_, heading, example = parser.format_help().splitlines()
    assert heading == "example:" and example.split()[:2] == ["ct", verb]
    parser.read(shlex.split(example.partition(" > ")[0] if verb == "completion" else example)[2:])
    assert "--hosts" in offered(f"ct {verb} --h")
    assert ("--json" in offered(f"ct {verb} --j")) == (verb != "top")
