"""`run`, `sudo` and `info torch`."""

import hashlib
import os
import random
import signal
import subprocess

import pytest

from bench import until


def block(host, text="", code=0):
    warning = f"  WARNING: Command returned with error code {code}\n" if code else ""
    return f"---------------- {host} ----------------\n{text}\n{warning}"


def sleepers(lab):
    return [one for host in lab for one in host.processes() if one.comm == "sleep" and "600" in one.cmdline]


def test_the_output_is_the_older_cts_in_config_order(pair):
    done = pair.ct(
        "run", "[ $HOSTNAME = gpu1 ] && sleep 0.5;", "pwd; echo oops >&2; [ $HOSTNAME = gpu2 ] || exit 3", code=1
    )
    assert done.stdout == block("gpu1", "/home/alice/project\n", 3) + block("gpu2", "/home/alice/project\n")
    assert done.stderr == "oops\noops\n"
    assert pair.ct("-m", "gpu2", "run", "printf", "x").stdout == "Using hosts:  gpu2\n" + block("gpu2", "x\n")
    assert not (pair.lab["gpu1"].home() / "project/job.sh").exists()


def test_a_dead_host_gives_exit_1_after_the_others_have_finished(pair):
    pair.configure(ssh_timeout={"gpu1": 2})
    pair.lab["gpu1"].silence()
    done = pair.ct("run", "echo ran", code=1)
    assert done.stdout == block("gpu1", code=255) + block("gpu2", "ran\n") and done.stderr.startswith("ct: gpu1: ")


def test_a_host_that_goes_silent_midway_is_given_up(pair):
    pair.ct("run", "true")  # A login may take longer than the limit below.
    pair.configure(hosts=["gpu1"], ssh_timeout=2)
    with pair.start("run", "--live", "echo up; sleep 600") as process:
        process.stdout.readline()
        pair.lab["gpu1"].silence()
        assert b"The command may" in process.communicate()[1] and process.returncode == 1


def test_a_quiet_command_may_outlast_the_ssh_timeout(pair):
    pair.ct("run", "true")
    pair.configure(hosts=["gpu1"], ssh_timeout=2)
    assert pair.ct("run", "sleep 6; echo done").stdout == block("gpu1", "done\n")


def test_exit_255_is_the_commands_own_and_it_runs_once(pair):
    hosts = pair.json("run", "echo . >> count; exit 255", code=1)["hosts"]
    assert [(host["exit_code"], host["error"]) for host in hosts] == [(255, None)] * 2
    assert pair.lab["gpu1"].run("cat project/count").stdout == ".\n"


def test_a_missing_project_folder_is_an_error_and_not_the_home(alice):
    done = alice.ct("run", "touch marker", code=1)
    assert done.stderr.count("~/project does not exist there. Run `ct copy` first") == 3
    assert not (alice.lab["gpu1"].home() / "marker").exists()
    assert alice.ct("run", "-b", "pwd", cwd=alice.home).stdout == block("gpu1,gpu2,gpu3", "/home/alice\n")


def test_the_config_shapes_the_command(pair):
    pair.lab["gpu1"].write("tools/mine", "#!/bin/sh\necho mine $@\n", mode=0o755)
    pair.configure(
        hosts=["gpu1"],
        path=["~/tools"],
        envs={"all": "A=never", "gpu": "A=1 B='x y'"},
        prefix_command={"gpu1": "P=set; false"},
        commands={"gpu1": {"python3": "mine 3.6"}},
    )
    text = "python3 'a; python3'; python3 b; printenv A B; echo $P"
    assert pair.ct("run", text).stdout == block("gpu1", "mine 3.6 a; python3\nmine 3.6 b\n1\nx y\nset\n")


@pytest.mark.parametrize("user", ["alice", "tcsh", "zsh", "fish"])
def test_any_bytes_pass_under_any_chatty_shell_with_no_python(pair, user):
    if user != "alice" and user not in pair.lab.shells:
        pytest.skip(f"{user} is not installed")
    for name in (".bashrc", ".cshrc", ".zshenv", ".config/fish/config.fish"):
        pair.lab["gpu1"].write(name, "echo Welcome; printf more", user=user)
    pair.configure(hosts=["gpu1"], host_config={"all": {"user": user}})
    text = os.fsdecode(b"printf '%s\\n' '\xff\\!\"\xc3\xa9'\nprintf '\\036'; pgrep -c -u $USER python || :")
    done = pair.ct("run", text, cwd=pair.home, text=False)
    assert done.stdout == os.fsencode(block("gpu1", '\udcff\\!"é\n\x1e0\n')) and done.stderr == ""


def test_live_lines_come_before_the_end(pair):
    with pair.start("run", "--live", "echo one; until [ -e $SCRATCH/go ]; do sleep 0.05; done; printf two") as process:
        assert {process.stdout.readline() for _ in range(2)} == {b"gpu1: one\n", b"gpu2: one\n"}
        pair.release()
        assert sorted(process.stdout.read().splitlines()) == [b"gpu1: two", b"gpu2: two"]


def test_equal_output_is_folded(pair):
    pair.configure(hosts=["gpu1", "gpu2", "gpu3"])
    done = pair.ct("run", "--fold", "echo same; [ $HOSTNAME != gpu2 ]", code=1)
    assert done.stdout == block("gpu1,gpu3", "same\n") + block("gpu2", "same\n", 1)


def test_each_host_gets_all_of_stdin(pair):
    data = random.Random(1).randbytes(3_000_000)
    assert pair.ct("run", "-b", "md5sum", stdin=data).stdout == block(
        "gpu1,gpu2", f"{hashlib.md5(data).hexdigest()}  -\n"
    )
    assert pair.ct("run", "-b", "head -c 1 | wc -c", stdin=data).stdout == block("gpu1,gpu2", "1\n")
    assert pair.ct("run", "-b", "--no-stdin", "wc -c", stdin=data).stdout == block("gpu1,gpu2", "0\n")


def test_stdin_that_never_ends_holds_nothing_up(pair):
    with pair.start("run", "true", stdin=subprocess.PIPE) as process:
        assert process.wait(30) == 0


STUBBORN = "setsid sleep 600 & (sleep 600 &); trap '' TERM; echo up; sleep 600"


@pytest.mark.parametrize("stdin", [subprocess.DEVNULL, subprocess.PIPE])
def test_ctrl_c_ends_the_remote_commands(pair, stdin):
    with pair.start("run", STUBBORN, stdin=stdin) as process:
        until(lambda: len(sleepers(pair.lab)) == 6)
        os.killpg(process.pid, signal.SIGINT)
        assert process.wait() == 130 and process.stdout.read().count(b"up\n") == 2
    assert stdin == subprocess.PIPE or sleepers(pair.lab) == []
    until(lambda: not sleepers(pair.lab))


def test_background_processes_end_too_unless_under_nohup(pair):
    pair.ct("run", "--timeout", "1", "sleep 600 & sleep 600 &", code=124)
    assert sleepers(pair.lab) == []
    pair.ct("run", "--timeout", "3", "nohup sleep 600 >/dev/null 2>&1 & sleep 6000", code=124)
    assert [one.cmdline for one in sleepers(pair.lab)] == ["sleep 600"] * 2


def test_a_killed_ct_ends_them_too(pair):
    with pair.start("run", "sleep 600"):
        until(lambda: len(sleepers(pair.lab)) == 2)
        for pid in pair.lab.laptop_pids(r"^\S*python\S* -m clustertool"):
            os.kill(pid, signal.SIGKILL)
    until(lambda: not sleepers(pair.lab))


def test_the_timeout_ends_only_the_slow_hosts_command(pair):
    text = "echo early; [ $HOSTNAME = gpu2 ] || sleep 600"
    slow, quick = pair.json("run", "--timeout", "3", text, code=124)["hosts"]
    assert (slow["stdout"], slow["timed_out"], quick["exit_code"], sleepers(pair.lab)) == ("early\n", True, 0, [])


def test_what_a_command_detaches_lives_on_and_nothing_else(pair):
    pair.ct("run", "nohup sleep 600 >/dev/null 2>&1 &")
    until(lambda: {one.comm for host in pair.lab for one in host.processes()} == {"sshd", "sleep"})
    assert len(sleepers(pair.lab)) == 2


def test_localhost_needs_no_ssh(local):
    assert local.ct("run", "cat; pwd", stdin=b"in\n").stdout == block("localhost", f"in\n{local.project}\n")
    assert "--timeout" in local.ct("run", "--timeout", "0.5", "sleep 600", code=124).stderr


def test_a_shared_connection_passes_on_only_what_sendenv_names(pair):
    pair.configure(hosts=["gpu1"])
    pair.lab.add_ssh_config("Host *\n SendEnv LC_SENT\n ControlPath /tmp/mine-%h\n")
    # With -F, the system's config and its SendEnv do not count.
    subprocess.run(pair.lab.laptop_argv(["ssh", "-F", pair.lab.ssh_config, "-MNf", "gpu1"]), check=True)
    pair.ct("run", "true")
    pair.env.update(LC_SENT="yes", LC_KEPT="no")
    done = pair.ct("run", "-d", "-b", "echo $LC_SENT-$LC_KEPT-$SSH_AUTH_SOCK")
    assert done.stdout == block("gpu1", "yes--\n") and "ct: ssh " not in done.stderr


def test_the_socket_of_a_killed_master_is_replaced(pair):
    pair.ct("run", "true")
    pair.lab.kill_laptop()
    pair.ct("run", "true")
    pair.ct("run", "true")
    assert [host.logins() for host in pair.lab] == [2, 2, 0]


def test_an_edit_of_the_ssh_config_takes_effect_for_the_hosts_that_it_concerns(pair):
    pair.ct("run", "true")
    pair.ct("run", "true")
    assert [host.logins() for host in pair.lab] == [1, 1, 0]
    pair.lab.add_ssh_config("Host gpu1\n User bob\nHost *\n")
    assert pair.ct("run", "--live", "id -un", cwd=pair.home).stdout.count("gpu1: bob\n") == 1
    assert [host.logins() for host in pair.lab] == [2, 1, 0]


def test_the_emergency_stop_corrupts_nothing(pair, program):
    program("killall")
    pair.configure(hosts=["gpu1"])
    job_id = pair.submit("python3", "-c", "import time; print('up'); time.sleep(600)")
    until(lambda: pair.ct("logs", job_id).stdout)
    pair.ct("run", "killall -9 python3")
    assert "SIGKILL" in pair.ct("wait", job_id, code=1).stderr


def test_info_torch_asks_the_jobs_python(pair):
    pair.lab["gpu1"].write("project/torch.py", "__version__ = '2.9.1'")
    done = pair.ct("info", "torch", code=1)
    assert done.stdout == block("gpu1", "2.9.1\n") + block("gpu2", code=1)
    assert (
        done.stderr.endswith("python3: No module named 'torch'\n") and "torch" in pair.ct("info", "jax", code=2).stderr
    )


@pytest.fixture
def sudoer(pair, program):
    program("sudo")
    return pair


def test_sudo_asks_once_and_runs_every_part_as_root(sudoer):
    sudoer.configure(envs="A=1")
    terminal = sudoer.at_terminal("sudo", "id -un; id -un; pwd; printenv A")
    terminal.answer("Password", sudoer.lab.password + "\n")
    screen = terminal.finish()
    assert screen.count("Password") == 1 and sudoer.lab.password not in screen
    assert screen.count("root\nroot\n/home/alice/project\n1\n") == 2


def test_the_password_reaches_no_argument_list_and_is_not_cut_from_the_output(sudoer):
    password = sudoer.lab.password
    done = sudoer.ct("sudo", "-d", "-b", "cat /proc/[0-9]*/{cmdline,environ}; :", stdin=f"{password}\n".encode())
    assert [
        word for word in (done.stdout + done.stderr).split("\0") if password in word
    ] == [] and "sudo" in done.stdout
    done = sudoer.ct("sudo", "-b", "cat", stdin=f"{password}\nsay {password}\n".encode())
    assert done.stdout == block("gpu1,gpu2", f"say {password}\n")


def test_a_wrong_or_missing_password_fails_and_runs_nothing(sudoer):
    assert sudoer.ct("sudo", "touch ran", stdin=b"wrong\n", code=1).stderr.count("sudo refused the password") == 2
    assert sudoer.ct("sudo", "touch ran", code=1).stderr.count("sudo needs a password") == 2
    sudoer.configure(host_config={"all": {"user": "bob"}})
    done = sudoer.ct("sudo", "touch ran", cwd=sudoer.home, stdin=f"{sudoer.lab.password}\n".encode(), code=1)
    assert "not in the sudoers" in done.stderr and not list(sudoer.lab["gpu1"].home().parent.rglob("ran"))


def test_ctrl_c_ends_roots_commands_and_no_password_is_asked_where_none_is_needed(sudoer):
    sudoer.configure(host_config={"all": {"user": "shared"}})
    with sudoer.start("sudo", STUBBORN, cwd=sudoer.home) as process:
        until(lambda: [one.user for one in sleepers(sudoer.lab)] == ["root"] * 6)
        os.killpg(process.pid, signal.SIGINT)
        assert process.wait() == 130 and sleepers(sudoer.lab) == []


def test_a_password_that_no_host_wants_does_not_reach_the_command(sudoer):
    sudoer.configure(host_config={"all": {"user": "shared"}})
    done = sudoer.ct("sudo", "-b", "cat", cwd=sudoer.home, stdin=b"hunter2\nbody\n")
    assert done.stdout == block("gpu1,gpu2", "body\n") and "--no-password" in done.stderr
    assert "a\nb\n" in sudoer.ct("sudo", "--no-password", "cat", cwd=sudoer.home, stdin=b"a\nb\n").stdout
