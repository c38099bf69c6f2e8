"""Each fault is over when its function returns, with False if it found no victim. They signal only inside the lab."""

import contextlib
import hashlib
import os
import shutil
import signal
import subprocess
import time

SMALL_DISK = "/home/shared/disk"
# The odd jobs replace their checkpoint, and the even ones write over it.
SAVER = """#!/bin/bash
for epoch in 1 2 3 4 5 6; do
  head -c 13M /dev/urandom > /tmp/$CT_JOB_ID
  echo "$CT_JOB_ID $(sha256sum < /tmp/$CT_JOB_ID | cut -c-64)" >> /scratch/saved-$CT_JOB_ID
  if (( ${CT_JOB_ID#*.} % 2 )); then cp /tmp/$CT_JOB_ID new; mv new last.pt; else cp /tmp/$CT_JOB_ID last.pt; fi
  sleep 0.3
done
rm /tmp/$CT_JOB_ID
"""


def kill_clients(storm):
    storm.lab.kill_laptop()
    for user in storm.users:
        shutil.rmtree(user.home / ".cache", ignore_errors=True)


def kill_dispatchers(storm):
    return _kill(storm, "ct-dispatcher")


def kill_supervisors(storm):
    return _kill(storm, *storm.chance.choice([["ct-supervisor"], ["ct-guard", "ct-ranks"]]))


def kill_supervisors_and_guards(storm):
    return _kill(storm, "ct-guard", "ct-supervisor")


def kill_couriers(storm):
    return _kill(storm, "ct-courier")


def part_two_hosts(storm):
    one, other = storm.chance.sample(storm.lab.hosts, 2)
    one.run(f"ip route add blackhole {other.address}", "root")
    time.sleep(storm.chance.uniform(0.5, 3))
    one.run(f"ip route del blackhole {other.address}", "root")


def strand_a_sweep(storm):
    """One host will start none of its share, so the couriers must move that, while they are killed and parted."""
    user, host = storm.chance.choice(storm.users), storm.chance.choice(["gpu1", "gpu3"])
    work = storm.submit(user, 9, 0.05, "--priority", "1", "-r", "6")
    user.ct("drain", host, code=None)
    storm.close_laptop()
    deadline = time.monotonic() + 20
    for fault in storm.chance.sample([kill_couriers, part_two_hosts, kill_dispatchers], 2):
        fault(storm)
    while sum(one.job.startswith(work) for one in storm.events("end")) < 9 and time.monotonic() < deadline:
        time.sleep(0.2)
    user.ct("drain", host, "--undo")


def steer(storm):
    user = storm.chance.choice(storm.users)
    work, host = list(storm.works[user])[1], storm.chance.choice(storm.lab.hosts).name
    changes = [["pause"], ["set", "-r", storm.chance.randint(3, 6)], ["set", "--drop-hosts", host], ["resume"]]
    for verb, *flags in [*changes, ["set", "--add-hosts", host]]:
        user.ct(verb, work, *flags, code=None)


def restart_a_host(storm):
    # The third one's disk, and the first one's colleague, would not outlast it.
    storm.lab["gpu2"].restart()


def cut_off_a_host(storm):
    host, user = storm.chance.choice(storm.lab.hosts), storm.chance.choice(storm.users)
    host.silence()
    user.configure(ssh_timeout={host.name: 1})
    jobs, gpus = user.json("ps", code=None), user.json("gpus", "-m", host.name, code=None)
    user.configure(ssh_timeout={})
    host.unsilence()
    storm.require(6, [f"{host.name} was not called unreachable"] * (host.name not in jobs["unreachable"]))
    storm.require(6, (gpu for one in gpus["hosts"] for gpu in one["gpus"]))


def fill_a_disk(storm):
    host = storm.lab["gpu3"]
    # Bounded, or a disk that is not mounted would let it fill the machine's own.
    filled = host.run(f"head -c {storm.disk_mb + 1}M /dev/zero > {SMALL_DISK}/filler", "root", check=False)
    assert filled.returncode, "the small disk did not fill"
    time.sleep(storm.chance.uniform(0.5, 2))
    host.run(f"rm {SMALL_DISK}/filler", "root")


def hang_nvidia_smi(storm):
    host = storm.chance.choice(storm.lab.hosts)
    host.gpus.hang()
    time.sleep(storm.chance.uniform(0.5, 3))
    host.gpus.recover()


def edit_and_copy(storm):
    for user in storm.users:
        storm.edit(user)
        user.ct("copy", code=None)


def clean_and_look_for_secrets(storm):
    storm.chance.choice(storm.users).ct("clean", code=None)
    storm.require(7, (one for host in storm.lab for one in host.processes() if "hunter2" in one.cmdline))


def race_fetches_and_cleans(storm):
    _fetch_and_clean(storm, kills=False)


def interrupt_fetches_and_cleans(storm):
    _fetch_and_clean(storm, kills=True)


def _fetch_and_clean(storm, kills):
    """While three jobs save their checkpoints, and after. Then each must be whole on its host or on the laptop."""
    user = storm.chance.choice(storm.users)
    user.write("save.sh", SAVER, mode=0o755)
    work = user.submit("-g", "0", "-c", "3", "-m", "gpu1,gpu2", "./save.sh")
    folder = user.project / "ct-runs" / work

    def saved():
        rows = (
            line.split() for path in storm.lab.scratch.glob(f"saved-{work}.*") for line in path.read_text().splitlines()
        )
        return [(number, digest) for number, digest in rows]

    def digests(paths):
        return {hashlib.sha256(path.read_bytes()).hexdigest() for path in paths}

    for has_ended in (False, True, True):
        user.ct("wait", work, "--timeout", "120" if has_ended else "0", code=None)
        verbs = storm.chance.sample(["fetch", "fetch", "fetch", "clean"], 4)
        commands = [user.start(verb, work, stdout=subprocess.DEVNULL) for verb in verbs]
        for command in commands if kills else []:
            time.sleep(storm.chance.uniform(0.1, 0.6))
            with contextlib.suppress(ProcessLookupError):
                os.killpg(command.pid, signal.SIGKILL)
        said = b"".join(command.communicate()[1] for command in commands).decode()
        assert "Traceback" not in said and "a bug in ct" not in said, said
        whole = {digest for _, digest in saved()}
        torn = [path for path in folder.glob("*/work/last.pt") if not digests([path]) <= whole]
        storm.require(8, (f"{path} came torn, with {path.stat().st_size} bytes" for path in torn))
        user.ct("clean", work, code=None)
    homes = [host.home().with_name(user.home.name) for host in storm.lab]
    there = (
        path for home in homes for path in home.glob(f".local/state/clustertool/batches/{work}/jobs/*/work/last.pt")
    )
    kept = digests([*folder.glob("*/work/last.pt"), *there])
    storm.require(8, (f"the checkpoint of {job} is nowhere" for job, last in dict(saved()).items() if last not in kept))
    assert len(dict(saved())) == 3
    user.ct("clean", work, "--force", code=None)
    shutil.rmtree(folder, ignore_errors=True)


def _kill(storm, *names):
    for host in storm.chance.sample(storm.lab.hosts, len(storm.lab.hosts)) * 30:
        victims = 0
        for process in (one for one in host.processes() if one.comm in names):
            with contextlib.suppress(Exception):  # It has ended meanwhile.
                host.kill(process.pid)
                victims += 1
        if victims:
            return True
        time.sleep(0.05)
    return False


WITH_THE_LAPTOP_OPEN = [
    kill_clients,
    cut_off_a_host,
    edit_and_copy,
    clean_and_look_for_secrets,
    race_fetches_and_cleans,
    interrupt_fetches_and_cleans,
    steer,
]
WITH_IT_CLOSED = [
    kill_dispatchers,
    kill_supervisors,
    kill_supervisors_and_guards,
    kill_couriers,
    part_two_hosts,
    strand_a_sweep,
    restart_a_host,
    fill_a_disk,
    hang_nvidia_smi,
]
FAULTS = WITH_THE_LAPTOP_OPEN + WITH_IT_CLOSED
