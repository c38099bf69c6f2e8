"""The work, and what it shows afterwards."""

import json
import random
import shutil
import time
from collections import Counter, namedtuple

from bench import Researcher

from .faults import FAULTS, SMALL_DISK, WITH_IT_CLOSED, WITH_THE_LAPTOP_OPEN

HOSTS = ["gpu1", "gpu2", "gpu3"]
SECRET = "hunter2-of-the-storm"
TEXT = "a b;$(touch /scratch/injected)'\"*"
# The kernel drops a lock with its holder, so a second holder is a true overlap, whatever was killed in between.
JOB = """#!/bin/bash
note() { echo "$1 $CT_JOB_ID $CT_ATTEMPT ${RANK:-0} $HOSTNAME $CUDA_VISIBLE_DEVICES VERSION" >> /scratch/events; }
note start
exec 9< /scratch/lock-$HOSTNAME-$CUDA_VISIBLE_DEVICES; flock -n 9 || note clash
[ "$2" = "--text=$TEXT" ] || note garbled
sleep "$NAP"
echo "$CT_JOB_ID" > "$CT_OUTPUT_DIR/result" && note end
"""

Event = namedtuple("Event", "kind job attempt rank host gpus version")


class Storm:
    def __init__(self, lab, folder, seed, **variables):
        """`variables` are added to ct's own on the laptop."""
        self.lab, self.chance, self.broken, self.suffered = lab, random.Random(seed), {}, Counter()
        self.works, self.watchers, self.version, self.disk_mb = {}, {}, 0, 0
        self.users = [Researcher(folder / name, lab, **_config(name)) for name in ("alice", "bob")]
        for user in self.users:
            user.env.update(variables)
        for lock in (f"lock-{host}-{gpu}" for host in HOSTS for gpu in range(2)):
            (lab.scratch / lock).touch(0o644)

    def run(self, trials, faults, nap=0.05):
        """Returns the invariants that broke, by number, each with what showed it."""
        self.disk_mb = 30 + trials // 25
        self.lab["gpu3"].small_disk(SMALL_DISK, self.disk_mb)
        self.lab["gpu1"].gpus.use(0, self.lab["gpu1"].spawn("exec sleep 86400", user="root"))
        for host in self.lab:
            host.write("project/theirs", "A file that ct did not make.")
        for user in self.users:
            self.submit(user, 2, 0)
            user.ct("wait", *self.works[user])  # Ended work is what `clean` could harm.
            self.submit(user, trials // 2, nap)
            self.submit(user, 1 + trials // 400, 10 * nap, "-mgpu", "2", "--nodes", "2")
        # Each kind comes up before any comes twice.
        rounds = [WITH_IT_CLOSED, WITH_THE_LAPTOP_OPEN] * -(-faults // len(FAULTS))
        plan = [fault for kinds in rounds for fault in self.chance.sample(kinds, len(kinds))]
        for number, fault in enumerate(plan[:faults]):
            self.close_laptop() if fault in WITH_IT_CLOSED else self._watch()
            # Spread the faults over the work, unless an earlier one has stalled it.
            deadline = time.monotonic() + 20
            while len(self.events("end")) < trials * number // faults and time.monotonic() < deadline:
                time.sleep(0.2)
            self.suffered[fault.__name__] += fault(self) is not False
        self.close_laptop()
        self._judge({job["id"]: job for user in self.users for job in self._finish(user)})
        return self.broken

    def close_laptop(self):
        self.lab.kill_laptop()
        for watcher in self.watchers.values():
            watcher.wait()

    def events(self, kind):
        rows = (line.split() for line in (self.lab.scratch / "events").read_text().splitlines())
        return [Event(*row) for row in rows if row[:1] == [kind]]

    def require(self, invariant, faults):
        if faults := list(faults):
            self.broken.setdefault(invariant, faults[:3])

    def edit(self, user):
        self.version += 1
        user.write("job.sh", JOB.replace("VERSION", str(self.version)), mode=0o755)

    def submit(self, user, count, nap, *flags):
        self.edit(user)
        parameters = {"n": {"min": 0, "max": count}, "text": {"value": TEXT}}
        user.write(
            "s.yaml", json.dumps({"method": "grid", "command": ["./job.sh", "${args}"], "parameters": parameters})
        )
        variables = ["--env", f"NAP={nap}", "--env", f"TEXT={TEXT}"]
        done = user.ct("-d", "sweep", "s.yaml", "-c", count, "--retries", "50", *variables, *flags)
        self.require(7, ["the secret is in -d's output"] * (SECRET in done.stderr))
        self.works.setdefault(user, {})[done.stdout.strip()] = count, self.version
        return done.stdout.strip()

    def _watch(self):
        for user in self.users:
            if user not in self.watchers or self.watchers[user].poll() is not None:
                with (user.home / "said").open("a") as said:
                    self.watchers[user] = user.start("wait", *self.works[user], stdout=said, stderr=said)

    def _finish(self, user):
        """As from a new laptop. A host may have been held back for a full disk, which `retry` undoes."""
        shutil.rmtree(user.home / ".cache", ignore_errors=True)
        known = {job["sweep"] for job in user.jobs("-a", code=None)}
        self.require(1 if not known else 4, (f"{work} is gone" for work in self.works[user] if work not in known))
        works, ended = [work for work in self.works[user] if work in known], None
        while works and user.ct("wait", *works, "--timeout", "60", code=None).returncode:
            if ended == (ended := len(self.events("end"))):  # Not even the last retry has helped.
                break
            for work in works:
                user.ct("retry", work, code=None)
        for work in works:
            user.ct("fetch", work, code=None)
            results = {path.read_text().strip() for path in user.project.glob(f"ct-runs/{work}/*/output/result")}
            jobs = {f"{work}.{number + 1}" for number in range(self.works[user][work][0])}
            self.require(4, (f"the output of {job} is gone" for job in sorted(jobs - results)))
        said = (user.home / "said").read_text()
        assert "Traceback" not in said and "a bug in ct" not in said, said
        return user.jobs("-a", code=None)

    def _records(self, job):
        work, _, number = job.partition(".")
        script = f"tail -v {{/home/*/.local/state,{SMALL_DISK}}}/*/batches/{work}/records/{number}.* 2>&-"
        return "".join(f"{host.name}: {host.run(script, 'root', False).stdout}" for host in self.lab)

    def _judge(self, jobs):
        submitted = {work: facts for works in self.works.values() for work, facts in works.items()}
        starts, ends = self.events("start"), Counter((event.job, int(event.attempt)) for event in self.events("end"))
        wanted = [f"{work}.{number + 1}" for work, (count, _) in submitted.items() for number in range(count)]
        lost = [job for job in wanted if jobs.get(job, {}).get("state") != "succeeded"]
        self.require(2, (f"{job} is lost: {jobs.get(job)}\n{self._records(job)}" for job in lost[:3]))
        self.require(
            2, (f"{key} started twice" for key, count in Counter(one[1:4] for one in starts).items() if count > 1)
        )
        self.require(3, [*self.events("clash"), *(one for one in starts if (one.host, one.gpus) == ("gpu1", "0"))])
        self.require(5, (one for one in starts if int(one.version) != submitted[one.job.partition(".")[0]][1]))
        succeeded = [job for job in jobs.values() if job["state"] == "succeeded"]
        self.require(
            6, (f"{job['id']} never ended" for job in succeeded if ends[job["id"], job["attempt"]] < job["ranks"])
        )
        theirs = (host.home() / "project/theirs" for host in self.lab)
        self.require(4, (f"{path} is gone" for path in theirs if not path.exists()))
        logs = (path for user in self.users for path in user.project.glob("ct-runs/**/*.log"))
        self.require(7, (f"the secret is in {path}" for path in logs if SECRET in path.read_text()))
        self.require(7, [*self.events("garbled"), *self.lab.scratch.glob("injected")])
        errors = (
            host.run(f"cat /home/*/.local/state/*/errors.log {SMALL_DISK}/*/errors.log", "root", False)
            for host in self.lab
        )
        assert not any(done.stdout for done in errors)


def _config(name):
    places = {"hosts": HOSTS, "host_config": {"all": {"user": name}}, "state_dir": {"gpu3": f"{SMALL_DISK}/{name}"}}
    return {**places, "envs": f"TOKEN={SECRET}", "gpu_query_timeout": 2}
