"""Where the older ct's flags may stand."""

import json

import pytest

from clustertool.cli import flags
from clustertool.cli.main import VERBS
from clustertool.cli.verbs import run, screen
from clustertool.errors import UsageError


@pytest.fixture
def read(tmp_path, monkeypatch):
    (tmp_path / "cluster.json").write_text(json.dumps({"hosts": ["gpu1", "gpu10", "torch1.lab", "oldbox"]}))
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.chdir(tmp_path)

    def read(line):
        verb, words = flags.take_verb(line.split(), VERBS)
        parser = flags.Parser(verb, "x", "x")
        {"run": run, "screen": screen}[verb].configure(parser)
        return parser.read(words)

    return read


@pytest.mark.parametrize(
    ("line", "command", "taken"),
    [
        ("run hostname -m gpu1", "hostname", {"hosts": "gpu1"}),
        ("run hostname --hosts=old -d", "hostname", {"hosts": "old", "debug": True}),
        ("run hostname -m ~gpu1{0} -f", "hostname -f", {"hosts": "~gpu1{0}"}),
        ("run uname -m -m gpu1", "uname -m", {"hosts": "gpu1"}),
        ("run python3 -m pip list -m gpu1,gpu10", "python3 -m pip list", {"hosts": "gpu1,gpu10"}),
        ("run git checkout -m gpu1 -- f", "git checkout -- f", {"hosts": "gpu1"}),
        ("run killall -9 python3 -m gpu1,old", "killall -9 python3", {"hosts": "gpu1,old"}),
        ("run killall python3 -m ~gpu1 -d", "killall python3", {"hosts": "~gpu1"}),
        ("run killall python3 -m gpu1 -d", "killall python3", {"hosts": "gpu1"}),
        ("run killall python3 -m gpu2", "killall python3", {"hosts": "gpu2"}),
        ("run reboot -m gpu9", "reboot", {"hosts": "gpu9"}),
        ("screen run python t.py -n exp -m gpu1", "python t.py", {"hosts": "gpu1", "name": "exp"}),
    ],
)
def test_a_late_flag_is_taken_and_that_is_said(read, capsys, line, command, taken):
    args = read(line)
    assert " ".join(args.command) == command and {key: getattr(args, key) for key in taken} == taken
    assert "for itself" in capsys.readouterr().err


@pytest.mark.parametrize(
    "command",
    [
        "head -n 5 log",
        "head log -n 5",
        "python3 -m pip list",
        "python3 -m torch",
        "python3 -m gpustat",
        "ls -d x",
        "du -s x",
        "free -m",
        "mkdir -m 700 x",
        "git checkout -- file",
    ],
)
def test_the_programs_own_flags_reach_it(read, capsys, command):
    args = read(f"run {command}")
    assert (" ".join(args.command), args.hosts, args.debug, capsys.readouterr().err) == (command, None, False, "")


def test_an_m_that_names_no_host_is_never_passed_on_in_silence(read, capsys, local):
    assert read("run git commit -m fix").hosts is None and "on every host" in capsys.readouterr().err
    for words in (["echo x", "-m", "retired"], ["true", "-m", ""]):
        assert "-m" in local.ct("run", *words, code=2).stderr


@pytest.mark.parametrize("line", ["run -- ls -d -m gpu1", "run ls -- -d -m gpu1", "screen run -- ls -d -m gpu1"])
def test_two_dashes_end_cts_flags(read, line):
    args = read(line)
    assert (args.command, args.hosts, args.debug) == (["ls", "-d", "-m", "gpu1"], None, False)


@pytest.mark.parametrize(
    "line", ["-m gpu1 -n a screen run ls", "screen -m gpu1 run -n a ls", "-n a -r 2 -pf screen run -m gpu1 ls"]
)
def test_flags_may_stand_anywhere_before_the_command(read, line):
    args = read(line)
    assert (args.command, args.hosts, args.name) == (["ls"], "gpu1", "a")


def test_screen_needs_its_second_word(read):
    with pytest.raises(UsageError, match="ct screen run COMMAND"):
        read("screen ls")


def test_an_unknown_verb_or_host_gives_2_and_the_nearest_name(local):
    local.configure(hosts=["gpu1", "gpu10", "oldbox"])
    assert '"gather"' in local.ct("gahter", "x", code=2).stderr
    for words in (["-m", "oldbx", "copy"], ["run", "true", "-m", "oldbx"]):
        assert 'Did you mean "oldbox"' in local.ct(*words, code=2).stderr
    assert local.ct("run", "--dry-run", "true", "-m", "gpu1").stdout == "Using hosts:  gpu1\nWould run on gpu1: true\n"
