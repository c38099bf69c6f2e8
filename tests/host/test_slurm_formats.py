"""Slurm's output in the wild.

slurm_output/ holds what Debian's builds printed for ct's own queries, each on a small cluster with the same jobs.
A job's name says what was done to it. The jobs behind the logs print "started", and "got TERM" when they get it.
"""

import random
from pathlib import Path

import pytest

from clustertool.host.slurm import clients, endings, formats, reasons, site
from clustertool.host.slurm.formats import Task
from clustertool.host.state.records import Refusal
from clustertool.host.system import memory

RECORDINGS = Path(__file__).parent / "slurm_output"
SPARSE = [1, 3, 7, 10, 12, 15, 19, 22, 26, 31, 37, 40, 44, 50, 51, 52]
HELD = ("PENDING", "JobHeldUser")


@pytest.fixture(params=["20.11", "24.11", "26.05"])
def version(request):
    return request.param


def recorded(version, name):
    return (RECORDINGS / version / f"{name}.txt").read_text()


def named(version, name):
    """The state and reason of each task by its index, which is None outside an array."""
    tasks = formats.from_squeue(recorded(version, "squeue"))
    return {index_of(one): task[:2] for one, task in tasks.items() if task.name == name}


def accounted(version, name):
    queue = formats.from_squeue(recorded(version, "squeue"))
    [job] = {one.partition("_")[0] for one, task in queue.items() if task.name == name}
    tasks = formats.from_sacct(recorded(version, "sacct"))
    return {index_of(one): task.state for one, task in tasks.items() if one.partition("_")[0] == job}


def index_of(task_id):
    return int(task_id.partition("_")[2]) if "_" in task_id else None


def test_squeue_gives_each_job_its_state_and_reason(version):
    expected = {
        "a|b c": ("RUNNING", "None"),
        "requeue": ("RUNNING", "None"),
        "held": HELD,
        "preemption": ("PENDING", "Resources"),
        "too_long": ("PENDING", "PartitionTimeLimit"),
        "orphan": ("PENDING", "DependencyNeverSatisfied"),
        "later": ("PENDING", "BeginTime"),
        "broken_node": ("PENDING", "ReqNodeNotAvail, UnavailableNodes:spare"),
        "done": ("COMPLETED", "None"),
        "exit3": ("FAILED", "NonZeroExitCode"),
        "cancel": ("CANCELLED", "None"),
        "time_limit": ("TIMEOUT", "TimeLimit"),
        "oom": ("OUT_OF_MEMORY", "OutOfMemory"),
    }
    assert {name: named(version, name)[None] for name in expected} == expected


def test_squeue_gives_each_task_of_an_array(version):
    waiting = dict.fromkeys([1, 2, 3], ("PENDING", "JobArrayTaskLimit"))
    assert named(version, "throttled") == {0: ("RUNNING", "None"), **waiting}
    assert named(version, "sparse") == dict.fromkeys(SPARSE, HELD)
    assert named(version, "stepped") == dict.fromkeys([0, 4, 8, 12], HELD)
    assert named(version, "dropped") == dict.fromkeys([0, 1, 2], ("CANCELLED", "JobHeldUser"))


def test_tasks_that_were_cancelled_out_of_a_waiting_array_leave_no_trace(version):
    assert sorted(named(version, "withdrawn")) == sorted(accounted(version, "withdrawn")) == [0, 3, 5]


def test_the_id_from_sbatch_is_the_one_in_the_queue(version):
    assert formats.from_squeue(recorded(version, "squeue"))[recorded(version, "sbatch").strip()].name == "time_limit"


def test_sacct_gives_the_last_run_and_sees_an_oom_kill_in_a_step(version):
    expected = {
        "done": "COMPLETED",
        "exit3": "FAILED",
        "cancel": "CANCELLED",
        "time_limit": "TIMEOUT",
        "oom": "OUT_OF_MEMORY",
        "oom_step": "OUT_OF_MEMORY",
        "requeue": "RUNNING",
        "preemption": "PENDING",
    }
    assert {name: accounted(version, name)[None] for name in expected} == expected


def test_sacct_ranges_are_expanded(version):
    assert accounted(version, "throttled") == {0: "RUNNING", 1: "PENDING", 2: "PENDING", 3: "PENDING"}
    assert accounted(version, "stepped") == dict.fromkeys([0, 4, 8, 12], "PENDING")
    assert accounted(version, "dropped") == dict.fromkeys([0, 1, 2], "CANCELLED")
    # 20.11 cuts the list after "37", which might be the start of a longer number.
    assert accounted(version, "sparse") == dict.fromkeys(SPARSE[:10] if version == "20.11" else SPARSE, "PENDING")


@pytest.mark.parametrize("order", [1, -1])
def test_a_stale_pending_range_does_not_hide_a_task_that_has_run(order):
    text = "\n".join(["7_1|FAILED", "7_[1-2]|PENDING"][::order])
    assert formats.from_sacct(text) == {"7_1": Task("FAILED"), "7_2": Task("PENDING")}


def test_an_oom_kill_in_a_step_does_not_overrule_another_end_or_a_later_run():
    text = "1|TIMEOUT\n1.0|OUT_OF_MEMORY\n2|RUNNING\n2.0|OUT_OF_MEMORY\n3|FAILED\n3.0|OUT_OF_MEMORY\n3|COMPLETED\n"
    assert formats.from_sacct(text) == {"1": Task("TIMEOUT"), "2": Task("RUNNING"), "3": Task("COMPLETED")}


def test_sinfo_gives_each_node_in_each_partition(version):
    rows = formats.from_sinfo(recorded(version, "sinfo"))
    keys = ("is_up", "gpus", "used", "cpus", "memory_mb", "features", "is_default", "seconds")
    big = (True, ["a100", "a100", "v100", "v100"], [0, 2], 16, 8000, ["gpu", "nvlink"])
    small = (True, [""] * 4, [0, 1, 2], 8, 4000, ["gpu"])
    assert {(row["node"], row["partition"]): tuple(row[key] for key in keys) for row in rows} == {
        ("big", "main"): (*big, True, 2 * 86400),
        ("big", "long"): (*big, False, None),
        ("small", "main"): (*small, True, 2 * 86400),
        ("small", "low"): (*small, False, 1800),
        ("spare", "main"): (False, [], [], 4, 2000, [], True, 2 * 86400),
    }


def node(state="idle", gres="(null)", used="(null)"):
    [row] = formats.from_sinfo(f"n1|main|{state}|{gres}|{used}|0/4/0/4|1000|1:00:00|(null)")
    return row


# These rows, and the states below, are not recorded, but written from the manual's description.
@pytest.mark.parametrize(
    "gres, used, gpus, indices",
    [
        ("gpu:a100:4(S:0-1)", "gpu:a100:3(IDX:0,2-3)", ["a100"] * 4, [0, 2, 3]),
        ("gpu:2(S:0,1),shard:8", "gpu:(null):1(IDX:1),shard:0", ["", ""], [1]),
        ("mps:200,gpu:2080:2", "mps:0,gpu:2080:0(IDX:N/A)", ["2080"] * 2, []),
        ("gpu:a100:1,gpu:1g.5gb:2", "gpu:a100:0,gpu:1g.5gb:1", ["a100", "1g.5gb", "1g.5gb"], [1]),
        ("gpu:99999999999999999999", "gpu:0", [], []),
        ("gpumem:80,vgpu:2", "gpumem:0,vgpu:1", [], []),
    ],
)
def test_gpus_are_told_from_sockets_and_other_resources(gres, used, gpus, indices):
    row = node(gres=gres, used=used)
    assert (row["gpus"], row["used"]) == (gpus, indices)


def test_a_node_is_up_only_if_it_may_take_jobs():
    up = ["idle", "idle~", "mixed-", "allocated+", "completing", "planned"]
    down = ["idle*", "down", "drained", "draining", "maint", "reserved", "idle$", "inval", "unknown"]
    assert [state for state in up + down if node(state)["is_up"]] == up


def test_durations():
    texts = ["0:30", "30:00", "4:00:00", "2-03:04:05", "infinite", "UNLIMITED", "n/a", ""]
    assert list(map(formats.seconds, texts)) == [30, 1800, 14400, 183845, None, None, None, None]


def ranges(indices):
    starts, ends = ([index for index in indices if index + step not in indices] for step in (-1, 1))
    return ",".join(str(start) if start == end else f"{start}-{end}" for start, end in zip(starts, ends))


def test_array_ranges_come_back_whole_and_a_cut_invents_no_task():
    chance = random.Random(0)
    for _ in range(100):
        indices = sorted(chance.sample(range(chance.choice([30, 2000])), chance.randint(1, 25)))
        text = f"13_[{ranges(indices)}{chance.choice(['', '%2', '%100'])}]"
        ids = [f"13_{index}" for index in indices]
        assert list(formats.from_sacct(f"{text}|PENDING")) == ids
        assert list(formats.from_squeue(f"{text}|PENDING|Priority|name")) == ids
        cut = text[: chance.randint(4, len(text))] + chance.choice(["", "..."])
        found = list(formats.from_sacct(f"{cut}|PENDING"))
        assert found == ids[: len(found)], cut


def test_a_range_may_have_a_step_and_a_senseless_one_is_left_out():
    assert formats.numbers("0-12:4,20") == [0, 4, 8, 12, 20]
    assert formats.numbers("1-5:0,9-3,-,x,,0-99999999999999999999,7") == [7]


@pytest.mark.parametrize("name", ["squeue", "sacct", "sinfo"])
def test_a_damaged_line_never_raises_and_spares_the_others(version, name):
    read, text, chance = getattr(formats, f"from_{name}"), recorded(version, name), random.Random(0)
    whole = read(text)
    junk = [*"|_[]-,:%.()*+ 09\0\u0663\u00b2\udcff", ":0", "_[", "gpu:", "IDX:", "9" * 20, ""]
    for _ in range(40):
        lines = []
        for line in chance.choices(text.splitlines(), k=20):
            start = chance.randint(0, len(line))
            rest = chance.choice(["", line[start:], line[start + 1 :]])
            lines.append(line[:start] + "".join(chance.choices(junk, k=chance.randint(0, 3))) + rest)
        if name == "sinfo":
            assert read("\n".join([*lines, text]))[-len(whole) :] == whole
        else:
            assert whole.keys() <= read("\n".join([*lines, text])).keys()


@pytest.mark.parametrize("name", ["squeue", "sacct", "sinfo"])
def test_what_a_login_profile_prints_is_no_job_or_node(version, name):
    read, text = getattr(formats, f"from_{name}"), recorded(version, name)
    assert read("Welcome\n\n| Quota | 10 TB | 80% |\n" + text) == read(text)


def described(monkeypatch, version, wants_limits, **changes):
    def call(settings, words):
        name = words[words.index("show") + 1] if "show" in words else words[0]
        answer = changes[name] if name in changes else recorded(version, name)
        if isinstance(answer, Refusal):
            raise answer
        return answer

    monkeypatch.setattr(clients, "call", call)
    found = site.describe({"account": "a123"}, wants_limits)
    return found["accounts"], found["most_tasks"]


def test_an_array_is_as_large_as_the_lowest_limit_allows(monkeypatch, version):
    assert described(monkeypatch, version, True) == (["a123"], 80)
    assert described(monkeypatch, version, True, config="MaxArraySize = 101\n") == ([], 101)
    # 36 of the recorded tasks have not ended.
    assert described(monkeypatch, version, True, qos="normal|40\nother|2\n") == (["a123"], 4)
    assert described(monkeypatch, version, True, assoc="a123|38||normal\nb|2||normal\n") == (["a123", "b"], 2)
    assert described(monkeypatch, version, True, qos="normal|10\n") == (["a123"], 1)
    assert described(monkeypatch, version, False, qos="normal|10\n") == (["a123"], 80)


def test_a_site_may_keep_sacctmgr_from_its_users(monkeypatch, version):
    assert described(monkeypatch, version, True, assoc=clients.Declined("Permission denied")) == ([], 80)


@pytest.mark.parametrize(
    "name, cause",
    [
        ("cancel", "cancelled"),
        ("time_limit", "time"),
        ("preemption", "preempted"),
        ("requeue", "requeued"),
    ],
)
def test_the_log_names_the_cause_before_the_job_gets_term(version, name, cause):
    log = recorded(version, f"log_{name}")
    assert endings.in_text(log[: log.index("got TERM")]) == endings.in_text(log) == cause


@pytest.mark.parametrize("name", ["oom", "oom_step"])
def test_the_log_names_an_oom_kill(version, name):
    assert endings.in_text(recorded(version, f"log_{name}")) == "oom"


def test_the_first_cause_in_a_log_counts(version):
    oom, limit, cancel = (recorded(version, f"log_{name}") for name in ("oom", "time_limit", "cancel"))
    causes = [endings.in_text(text) for text in (oom + cancel, limit + oom, limit + cancel)]
    assert causes == ["oom", "time", "time"]


# These lines are not recorded, but written from the manual's description, in the form of the recorded ones.
@pytest.mark.parametrize(
    "line, cause",
    [
        ("*** JOB 7 ON n1 CANCELLED AT 2026-01-01T00:00:00 DUE TO NODE FAILURE, SEE SLURMCTLD LOG ***", "node"),
        ("Exceeded job memory limit", "oom"),
        ("*** STEP 7.0 ON n1 CANCELLED AT 2026-01-01T00:00:00 ***", None),
        ("*** JOB 7 ON n1 CANCELLED AT 2026-01-01T00:00:00 DUE TO TI", None),
        ("couldn't chdir to `/gone': No such file or directory: going to /tmp instead", None),
    ],
)
def test_other_lines_of_slurmstepd(line, cause):
    assert endings.in_text(f"slurmstepd: error: {line}\n") == cause


def explain(reason):
    return reasons.explain(Task("PENDING", reason), "42")


def test_of_the_recorded_jobs_only_those_that_need_the_user_would_wait_for_ever(version):
    waiting = [task for task in formats.from_squeue(recorded(version, "squeue")).values() if task.state == "PENDING"]
    stuck = {task.name for task in waiting if "for ever" in reasons.explain(task, "42")}
    assert stuck == {"held", "sparse", "stepped", "withdrawn", "too_long", "orphan"}


# The reasons in these two lists that no recording has are written from the manual's description or Slurm's own strings.
@pytest.mark.parametrize(
    "reason, advice",
    [
        ("JobHeldUser", "`scontrol release 42`"),
        ("JobHeldAdmin", "ask the site"),
        ("launch failed requeued held", "`scontrol release 42`"),
        ("job requeued in held state", "`scontrol release 42`"),
        ("DependencyNeverSatisfied", "has failed"),
        ("PartitionTimeLimit", "shorter -t"),
        ("QOSMaxWallDurationPerJobLimit", "shorter -t"),
        ("PartitionNodeLimit", "its size"),
        ("QOSMaxGRESPerJob", "its size"),
        ("QOSMinGRES", "its size"),
        ("InvalidAccount", '"account"'),
        ("QOSNotAllowed", '"account"'),
        ("ReservationDeleted", '"slurm_flags"'),
        ("ReservationInvalid", '"slurm_flags"'),
    ],
)
def test_a_reason_that_never_passes_says_so_and_what_to_do(reason, advice):
    assert "It would wait for ever" in explain(reason) and advice in explain(reason)


@pytest.mark.parametrize(
    "reason, words",
    [
        ("Resources", "next in line"),
        ("Priority", "higher priority"),
        ("None", "scheduler"),
        ("BeginTime", "requeue"),
        ("Dependency", "earlier job"),
        ("JobArrayTaskLimit", "(-r)"),
        ("QOSMaxGRESPerUser", "when other jobs end"),
        ("AssocGrpGRES", "when other jobs end"),
        ("AssocGrpCPURunMinutesLimit", "when other jobs end"),
        ("QOSGrpGRESRunMinutes", "when other jobs end"),
        ("AssocGrpBillingMinutes", "budget"),
        ("PartitionDown", "closed"),
        ("ReqNodeNotAvail, Reserved for maintenance", "shorter -t"),
        ("ReqNodeNotAvail, UnavailableNodes:gpu[1-3]", "down or drained"),
        ("Nodes required for job are DOWN, DRAINED or reserved for jobs in higher priority partitions", "drained, or"),
    ],
)
def test_a_reason_that_may_pass_does_not_alarm(reason, words):
    assert words in explain(reason) and "for ever" not in explain(reason)


def test_slurms_own_words_are_always_shown():
    assert explain("New{reason}") == "waiting (Slurm job 42: New{reason})"
    assert explain("").endswith("(Slurm job 42: PENDING)")


def mount(root, point, kind="cgroup2 cgroup2 rw,nsdelegate"):
    return f"30 25 0:26 {root} {point} rw,nosuid shared:4 - {kind}\n"


V1 = "cgroup cgroup rw,memory"
HYBRID = mount("/", "/cg/unified") + mount("/", "/cg/cpu", "cgroup cgroup rw,cpu") + mount("/", "/cg/memory", V1)


@pytest.mark.parametrize(
    "cgroups, mounts, path",
    [
        ("5:cpu:/a\n4:memory:/slurm/job_7\n0::/b\n", HYBRID, "/cg/memory/slurm/job_7/memory.oom_control"),
        ("4:cpu,memory,io:/a\n", mount("/", "/cg", "cgroup none rw,cpu,memory,io"), "/cg/a/memory.oom_control"),
        ("4:memory:/docker/1/a\n", mount("/docker/1", "/cg", V1), "/cg/a/memory.oom_control"),
        ("0::/job_7/step_batch/user/task_0\n", mount("/", "/cg"), "/cg/job_7/step_batch/user/task_0/memory.events"),
        ("0::/\n", mount("/", "/cg"), "/cg/memory.events"),
        ("0::/a/b\n", mount("/", "/cg") + mount("/a", "/cg"), "/cg/b/memory.events"),
        ("4:memory:/docker/12\n", mount("/docker/1", "/cg", V1), None),
        ("0::/a\n", mount("/", "/", "ext4 /dev/sda1 rw"), None),
        ("", HYBRID, None),
    ],
    ids=["v1", "v1 joint", "v1 container", "v2", "v2 namespace", "mounted over", "elsewhere", "unmounted", "none"],
)
def test_the_oom_counter_is_that_of_the_own_cgroup(cgroups, mounts, path):
    assert memory.counter_path(cgroups, mounts) == path


def test_clients_lose_what_a_shell_or_an_enclosing_job_has_set_but_still_find_the_cluster():
    kept = ["PATH", "SLURM_CONF", "SLURM_CONF_SERVER", "SLURM_JWT", "MY_SLURM_JOB_ID", "SLURMISH", "CUDA_HOME"]
    lost = ["SLURM_JOB_ID", "SLURM_RESTART_COUNT", "SLURM_MEM_PER_CPU", "SLURM_CONFIG", "SLURMD_NODENAME", "PMIX_RANK"]
    lost += ["SBATCH_PARTITION", "SQUEUE_PARTITION", "SACCT_FORMAT", "SINFO_PARTITION", "CUDA_VISIBLE_DEVICES"]
    assert clients.clean({name: name.lower() for name in kept + lost}) == {name: name.lower() for name in kept}
