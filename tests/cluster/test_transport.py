"""Reaching hosts through the system's ssh, whatever stands in the way."""

import fcntl
import os
import select
import subprocess
import termios

import pytest

from bench import PYTHON36, until

CHATTER = "echo 'Welcome!'; echo 'quota: 93%' >&2; printf 'no newline \\377{\"result\": 1}'"


def round_trip(alice):
    """Files go out, a job runs, and its files come back."""
    alice.write("input", "it's $HOME\n")
    job_id = alice.ct("submit", "--wait", "sh", "-c", 'cp input "out put"; /bin/echo "$0"', "a!b\\c").stdout.split()[0]
    assert alice.ct("logs", job_id).stdout == "a!b\\c\n"
    alice.ct("fetch", job_id, "got")
    assert (alice.project / "got/work/out put").read_text() == "it's $HOME\n"


def test_one_login_serves_many_commands(alice):
    alice.ct("gpus")
    round_trip(alice)
    assert [host.logins() for host in alice.lab] == [1, 1, 1]


@pytest.mark.parametrize(
    ("user", "start_up"),
    [("alice", ".bashrc"), ("tcsh", ".cshrc"), ("zsh", ".zshenv"), ("fish", ".config/fish/config.fish")],
)
def test_any_login_shell_may_chatter(alice, user, start_up):
    if user != "alice" and user not in alice.lab.shells:
        pytest.skip(f"{user} is not installed")
    alice.lab["gpu1"].write(start_up, CHATTER.replace(">&2", "") if user == "tcsh" else CHATTER, user=user)
    assert "Welcome!" in subprocess.check_output(alice.lab.laptop_argv(["ssh", f"{user}@gpu1", "true"])).decode(
        "latin-1"
    )
    alice.configure(hosts=["gpu1"], host_config={"gpu1": {"user": user, "key": str(alice.lab.key)}})
    round_trip(alice)
    assert alice.run("id -un") == user + "\n"


def jump_aliases(lab, count):
    names = [f"inner{number}" for number in range(count)]
    target = f"HostName {lab['gpu2'].address}\n User alice\n HostKeyAlias gpu2\n IdentityFile {lab.key}"
    lab.add_ssh_config(f"Host inner*\n {target}\n ProxyJump gpu1\n KexAlgorithms curve25519-sha256\nHost *\n")
    return names


def test_a_host_behind_a_chatty_jump_host(alice):
    alice.lab["gpu1"].write(".bashrc", CHATTER)
    alice.configure(hosts=jump_aliases(alice.lab, 1))
    round_trip(alice)
    assert [host.logins() for host in alice.lab] == [1, 1, 0]


def test_forty_hosts_behind_one_jump_host_all_answer(alice):
    alice.configure(hosts=jump_aliases(alice.lab, 40), ssh_timeout=60, gpu_query_timeout=60)
    assert [host["error"] for host in alice.json("gpus")["hosts"]] == [None] * 40
    assert alice.lab["gpu2"].logins() == 40


def test_more_followers_than_one_connection_allows(alice):
    alice.configure(hosts=["gpu1"], ssh_timeout=60)
    job_id = alice.submit("echo up; HOLD=go ./job.sh")
    followers = [alice.start("logs", "-f", job_id) for _ in range(12)]
    assert [process.stdout.readline() for process in followers] == [b"up\n"] * 12
    assert alice.ct("ps").stderr == ""
    alice.release()
    for process in followers:
        assert b"mux" not in process.communicate()[1] and process.returncode == 0


def test_the_users_own_master_is_reused_and_their_other_options_do_no_harm(alice):
    alice.configure(hosts=["gpu1"])
    alice.lab.add_ssh_config("Host gpu1\n ControlPath /tmp/mine-%h\n LogLevel VERBOSE\n RequestTTY force\nHost *\n")
    subprocess.run(alice.lab.laptop_argv(["ssh", "-MNf", "-E", "/dev/null", "gpu1"]), check=True)
    alice.lab.add_ssh_config("Host gpu1\n RemoteCommand tmux\n LocalForward 4000 localhost:22\nHost *\n")
    round_trip(alice)
    assert alice.lab["gpu1"].logins() == 1


def test_a_verbose_master_that_holds_our_stderr_delays_nothing(alice):
    alice.lab.add_ssh_config("Host *\n LogLevel DEBUG1\n")
    alice.configure(hosts=["gpu1"])
    round_trip(alice)
    assert alice.lab["gpu1"].logins() == 1


def test_long_names_do_not_overflow_the_socket_path(alice):
    name = "a-very-long-alias-" * 8
    alice.lab.add_ssh_config(
        f"Host {name}\n HostName gpu1\n HostKeyAlias gpu1\n User alice\n IdentityFile {alice.lab.key}\nHost *\n"
    )
    alice.env["TMPDIR"] = str(alice.home)
    alice.configure(hosts=[name])
    round_trip(alice)


def test_exit_255_is_the_jobs_own_and_runs_once(alice):
    alice.run("--env", "CODE=255", "./job.sh", code=1)
    assert alice.jobs()[0]["exit_code"] == 255 and len(alice.events("start")) == 1


def test_a_killed_ct_leaves_nothing_running_on_the_host(alice):
    job_id = alice.submit("echo up; HOLD=go ./job.sh")
    with alice.start("logs", "-f", job_id) as process:
        process.stdout.readline()
        assert any("exec(" in one.cmdline for one in alice.lab["gpu1"].processes())
        for pid in alice.lab.laptop_pids(r"^\S*python\S* -m clustertool"):
            os.kill(pid, 9)
    until(lambda: not any("exec(" in one.cmdline for one in alice.lab["gpu1"].processes()))


def test_each_way_of_not_getting_in_has_its_own_advice(alice):
    lab = alice.lab
    lab.add_ssh_config(
        f"Host closed\n HostName {lab['gpu1'].address}\n Port 2\nHost stranger\n HostName {lab['gpu1'].address}\n"
        f" HostKeyAlias stranger\nHost impostor\n HostName {lab['gpu1'].address}\n HostKeyAlias gpu2\nHost *\n"
    )
    alice.configure(hosts=["closed", "stranger", "impostor", "gpu2", "gpu3"], host_config={"gpu2": {"user": "locked"}})
    errors = [host["error"] for host in alice.json("gpus", code=1)["hosts"]]
    advice = ["Connection refused", "`ssh stranger` once", "host key has changed", "ct setup login -m gpu2"]
    assert all(fragment in error for fragment, error in zip(advice, errors, strict=False)) and errors[4] is None
    done = alice.ct("submit", "-m", "closed", "true", code=1)
    assert len(done.stderr.splitlines()) == 1 and "Nothing was started" in done.stderr


def test_passwords_are_asked_for_one_host_at_a_time_and_once(alice):
    alice.configure(host_config={"all": {"user": "locked"}})
    ours, theirs = os.openpty()
    process = alice.start("gpus", stdin=theirs, preexec_fn=lambda: fcntl.ioctl(0, termios.TIOCSCTTY, 0))
    screen = b""
    for count in (1, 2, 3):
        while screen.count(b"password:") < count:
            screen += os.read(ours, 1000)
        assert screen.count(b"password:") == count and not select.select([ours], [], [], 0.5)[0]
        os.write(ours, alice.lab.password.encode() + b"\n")
    assert process.communicate()[0].count(b" free") == 6
    os.close(ours)
    os.close(theirs)
    alice.ct("gpus")


def test_a_banner_is_shown_before_the_prompt(alice):
    alice.configure(hosts=["gpu1"], host_config={"all": {"user": "locked"}})
    (alice.scratch / "banner").write_text("Open your token app first.\n")
    terminal = alice.at_terminal("gpus")
    terminal.answer("password:", alice.lab.password + "\n")
    assert "Open your token app first." in terminal.finish().partition("password:")[0]


def test_a_login_that_waits_for_a_second_factor_is_given_up_with_its_banner(alice):
    alice.configure(hosts=["gpu1"], ssh_timeout=4)
    (alice.scratch / "banner").write_text("To go on, visit https://login.example/a1\n")
    alice.lab["gpu1"].write(".ssh/rc", "sleep 600")
    until(lambda: "visit https://login.example/a1" in alice.ct("ps", code=1).stderr)


@pytest.mark.parametrize(("own", "used"), [("8h", 28800), ("yes", 0), ("30", 600)])
def test_a_longer_control_persist_of_the_users_is_kept(alice, own, used):
    alice.lab.add_ssh_config(f"Host gpu1\n    ControlPersist {own}\n")
    assert f"-oControlPersist={used} " in alice.ct("gpus", "-d", "-m", "gpu1").stderr


def test_the_host_code_runs_on_python_3_6(alice):
    if not PYTHON36:
        pytest.skip("CT_TEST_PYTHON36 does not name a Python 3.6")
    alice.configure(hosts=["gpu1"], commands={"gpu1": {"python3": PYTHON36}})
    assert alice.run("sh", "-c", "/proc/$PPID/exe -V").startswith("Python 3.6.")


def test_a_python_that_does_not_start_is_passed_over(alice):
    alice.lab["gpu1"].write("bin/python2", "#!/bin/sh\necho 'Unknown option: -I' >&2; exit 2\n", mode=0o755)
    alice.configure(hosts=["gpu1"], commands={"gpu1": {"python3": "~/bin/python2"}})
    alice.ct("gpus")


def test_state_dir_expands_on_the_host(alice):
    alice.lab["gpu1"].write(".bashrc", "export BIG=/scratch/big")
    alice.configure(hosts=["gpu1"], state_dir="$BIG/ct state")
    round_trip(alice)
    assert (alice.scratch / "big/ct state/folder.json").exists()
    alice.configure(state_dir="$UNSET/ct")
    assert "not set there" in alice.json("gpus", code=1)["hosts"][0]["error"]


def test_files_travel_through_the_data_transfer_node(alice):
    alice.configure(hosts=["gpu1"], host_config={"all": {"user": "shared"}}, data_transfer_nodes={"gpu1": "gpu3"})
    trace = alice.ct("submit", "-d", "--wait", "./job.sh").stderr
    assert "gpu3: mirror.write" in trace and "gpu1: mirror.write" not in trace
    alice.configure(host_config={})
    assert "does not see the same" in alice.ct("submit", "./job.sh", code=1).stderr


def test_nosync_if_exists_means_no_ssh(alice):
    alice.configure(hosts=["gpu1"], nosync_if_exists={"gpu1": "~/project"})
    assert alice.run("-g", "0", "echo $HOME") == f"{alice.home}\n"
    assert alice.lab["gpu1"].logins() == 0


def test_sync_extra_is_copied_and_nothing_there_is_deleted(alice):
    (alice.home / "pretrained").mkdir()
    (alice.home / "pretrained/w.bin").write_text("weights\n")
    alice.lab["gpu1"].write("pretrained/theirs", "theirs\n")
    alice.configure(hosts=["gpu1"], sync={"extra": ["~/pretrained", "~/absent"]})
    done = alice.ct("submit", "--wait", "cat ~/pretrained/*")
    assert done.stdout.endswith("\ntheirs\nweights\n") and "~/absent, which does not exist" in done.stderr
    assert "mirror.write" not in alice.ct("submit", "-d", "true").stderr
