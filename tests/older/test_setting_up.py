"""`init`, `setup` and `doctor`."""

import json

import pytest

from clustertool.config import ssh_config
from clustertool.host.system import logind

SSH_CONFIG = """
Include conf.d/*
Host github.com
Host work
    User git
Host gpu1 gpu2   # the lab
    ProxyJump me@gate:22
Host gate
Host=big big.lab.example
host alias other
    HostName 10.0.0.1
Host * !x gpu?
Match host y
    User git
"""


def test_init_reads_the_ssh_config_and_never_overwrites(local):
    config = local.home / ".cluster.json"
    (local.home / ".ssh/conf.d").mkdir(parents=True)
    (local.home / ".ssh/config").write_text(SSH_CONFIG)
    (local.home / ".ssh/conf.d/more").write_text('Host "first"\r\n')
    before = config.read_text()
    assert "was left as it is" in local.ct("init", code=2).stderr and config.read_text() == before
    config.unlink()
    assert local.json("init", "--dry-run")["passed_over"] == ["github.com", "work", "gate"] and not config.exists()
    local.ct("init")
    assert json.loads(config.read_text()) == {"hosts": ["first", "gpu1", "gpu2", "big", "alias"]}
    assert config.stat().st_mode & 0o777 == 0o600
    local.ct("init", "--here", "a,b", "c")
    assert [host["host"] for host in local.json("run", "--dry-run", "true")["hosts"]] == ["a", "b", "c"]


def test_a_config_that_includes_itself_ends(tmp_path):
    (tmp_path / "config").write_text("Host a\nInclude config\n")
    assert ssh_config.machines(ssh_config.text_of(str(tmp_path / "config"))) == (["a"], [])


def test_setup_login_makes_a_key_and_installs_it_once(alice):
    key = alice.home / "keys/new"
    alice.configure(hosts=["gpu1", "gpu2"], host_config={"all": {"user": "newcomer", "key": "~/keys/new"}})
    alice.lab["gpu1"].write(".ssh/authorized_keys", "# no newline", user="newcomer")
    assert "would get" in alice.ct("setup", "--dry-run").stdout and not key.exists()
    terminal = alice.at_terminal("setup", "login")
    for _ in range(2):
        terminal.answer("password:", alice.lab.password + "\n")
    assert terminal.finish().count(f"got {key}.pub") == 2
    assert alice.ct("setup").stdout == "gpu1 takes your key already.\ngpu2 takes your key already.\n"
    installed = alice.lab["gpu1"].run("cat .ssh/authorized_keys", user="newcomer").stdout
    assert installed == "# no newline\n" + key.with_suffix(".pub").read_text()
    alice.ct("gpus")


def test_setup_login_says_when_the_key_does_not_help(alice):
    alice.configure(hosts=["gpu1"], host_config={"all": {"user": "locked"}})
    assert "the login was refused" in alice.ct("setup", "login", code=1).stderr
    terminal = alice.at_terminal("setup", "login")
    terminal.answer("password:", alice.lab.password + "\n")
    assert "a login with it alone fails" in terminal.finish(code=1)


def test_setup_env_runs_in_the_home_and_a_host_stops_at_its_first_failure(alice):
    alice.configure(setup=["cd /; echo one", "[ $HOSTNAME != gpu2 ] || exit 4", "touch done"])
    done = alice.ct("setup", "env", code=1)
    assert [(host.home() / "done").exists() for host in alice.lab] == [True, False, True]
    assert done.stdout.count("one\n") == 3 and "error code 4" in done.stdout and "stopped at: [ $HOST" in done.stderr


def findings(alice, state="fault", code=1):
    report = alice.json("doctor", code=code)
    checks = {"config": report["config"], **{host["host"]: host["checks"] for host in report["hosts"]}}
    found = {(place, one["check"]): one for place in checks for one in checks[place] if one["state"] == state}
    assert all(one["fix"] for one in found.values())
    return {key: f"{one['text']} {one['fix']}" for key, one in found.items()}


def test_doctor_finds_no_fault_in_a_healthy_lab(alice):
    assert alice.ct("doctor").stderr == "ct: found no fault\n"


def test_doctor_names_each_fault_and_its_fix(alice):
    one, two, three = alice.lab
    one.gpus.fail("Failed to initialize NVML: Driver/library version mismatch", 18)
    one.small_disk("/dev/shm", 64)
    two.small_disk("/home/alice/project", 100)
    two.write("bin/date", "#!/bin/sh\nexec /bin/date -d '5 minutes ago' \"$@\"\n", mode=0o755)
    three.write(".bashrc", "echo Welcome")
    alice.configure(
        hosts=["gpu1", "gpu2", "gpu3", "nowhere"],
        paths={"gpu2": ["~/bin"]},
        commands={"gpu3": {"rsync": "no-rsync"}},
        wandb={"apikey": "s3cret"},
        gpu_blacklist={"gpu4": [0]},
    )
    (alice.home / ".cluster.json").chmod(0o644)
    faults = findings(alice)
    expected = {
        ("config", "secrets"): "chmod 600",
        ("config", "config"): "gpu_blacklist.gpu4",
        ("gpu1", "driver"): "version mismatch",
        ("gpu1", "/dev/shm"): "0.07 GB",
        ("gpu2", "disk"): "/home/alice/project",
        ("gpu2", "clock"): "s behind",
        ("nowhere", "login"): "ssh nowhere",
    }
    assert set(faults) == set(expected) and all(expected[key] in faults[key] for key in expected)
    notes = findings(alice, "note")
    assert "Welcome" in notes["gpu3", "shell"] and ("gpu3", "rsync") in notes and "s3cret" not in str(faults)


@pytest.fixture
def mounted(alice):
    """Gives gpu1 a folder of its own at a system path, until the test ends."""
    alice.configure(hosts=["gpu1"])

    def mount(folder, name, text):
        alice.lab["gpu1"].small_disk(folder, 1)
        alice.lab["gpu1"].write(f"{folder}/{name}", text, user="root", mode=0o755)

    return mount


def test_run_needs_no_python_and_doctor_says_that_jobs_do(alice, mounted):
    host = alice.lab["gpu1"]
    hidden = host.run("realpath $(type -ap python3) | sort -u").stdout.split()
    try:
        host.run("".join(f"mount --bind /dev/null {path};" for path in hidden), user="root")
        assert "Python 3.6" in findings(alice)["gpu1", "python"]
        alice.ct("run", "true", cwd=alice.home)
    finally:
        host.restart()


def test_submit_warns_once_about_a_host_that_kills_jobs_at_logout(alice, mounted):
    mounted("/run/systemd/logind.conf.d", "site.conf", "[Login]\nKillUserProcesses=yes\nRemoveIPC=yes\n")
    assert ["KillUserProcesses" in alice.ct("submit", "true").stderr for _ in range(2)] == [True, False]
    report = alice.ct("doctor", code=1).stdout
    assert "KillUserProcesses" in report and "RemoveIPC" in report and report.count("loginctl enable-linger") == 2


def test_with_lingering_jobs_start_in_a_scope_of_their_own(alice, mounted):
    mounted("/run/systemd/logind.conf.d", "site.conf", "[Login]\nKillUserProcesses=yes\nRemoveIPC=yes\n")
    mounted("/var/lib", "systemd/linger/alice", "")
    stand_in = '#!/bin/sh\nwhile [ "$1" != -- ]; do shift; done; shift; echo "$*" >> ~/scopes; exec "$@"\n'
    alice.lab["gpu1"].write("bin/systemd-run", stand_in, mode=0o755)
    alice.lab["gpu1"].write(".bashrc", "PATH=~/bin:$PATH")
    assert "KillUserProcesses" not in alice.ct("submit", "--wait", "true").stderr
    assert "dispatcher" in alice.lab["gpu1"].run("cat scopes").stdout and findings(alice, code=0) == {}


@pytest.mark.parametrize(
    ("texts", "is_running", "expected"),
    [
        (["#KillUserProcesses=no\n#RemoveIPC=yes\n"], True, [False, True]),
        (["#KillUserProcesses=yes\n#RemoveIPC=no\n"], True, [True, False]),
        (["#KillUserProcesses=yes\n#RemoveIPC=yes\n"], False, [False, False]),
        (["KillUserProcesses = Yes\r\n", "RemoveIPC=no"], True, [True, False]),
        (["KillUserProcesses=yes", "KillUserProcesses=0"], False, [False, False]),
        (["KillUserProcesses=yes\nKillExcludeUsers=me\nKillExcludeUsers=you"], False, [False, False]),
        (["KillUserProcesses=yes\nKillExcludeUsers=me", "KillExcludeUsers="], False, [True, False]),
        (["KillUserProcesses=yes\nKillOnlyUsers=you"], False, [False, False]),
    ],
)
def test_loginds_settings(texts, is_running, expected):
    assert logind.interpret(texts, "me", is_running) == expected
