"""From a job's needs and a target's config to sbatch's arguments."""

import math
import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from clustertool.errors import UsageError
from clustertool.host.slurm import formats, script
from clustertool.queue.job import SlurmOptions, Spec
from clustertool.slurm.plan import Plan

HOUR = 3600
NODES = """\
ampere1|main*|idle|gpu:a100:4|gpu:0|0/32/0/32|262144|2-00:00:00|nvlink
ampere2|main*|idle|gpu:a100:4|gpu:0|0/32/0/32|262144|2-00:00:00|(null)
volta1|main*|idle|gpu:v100:8|gpu:0|0/16/0/16|65536|2-00:00:00|(null)
volta1|short|idle|gpu:v100:8|gpu:0|0/16/0/16|65536|4:00:00|(null)
ampere2|long|idle|gpu:a100:4|gpu:0|0/32/0/32|262144|infinite|(null)
plain1|cpu|idle|(null)|(null)|0/64/0/64|1|1-00:00:00|(null)
"""
ONE_TASK = "--nodes=1 --ntasks-per-node=1"
DAINT = f"--constraint=gpu --switches=1 {ONE_TASK}"
STANFORD = {"template": "stanford"}
MAPPED = {
    "machines": ["ampere1", "ampere2", "volta1", "retired"],
    "gpu_map": {"A100": ["ampere1", "ampere2"], "old": ["volta1"]},
}


def plan(target, *, left_out=(), nodes=NODES, accounts=("a123", "b456"), notes=None, **needs):
    options = {name: needs.pop(name) for name in SlurmOptions._fields if name in needs}
    spec = Spec({"argv": ["true"]}, slurm=SlurmOptions(**options), **needs)
    site = {"nodes": formats.from_sinfo(nodes), "accounts": accounts, "most_tasks": 1001, "out_dir": "/out"}
    site |= {"cluster": None, "most_seconds": None}
    return Plan("hpc", target, spec, left_out, site, ([] if notes is None else notes).append)


def flags(target, **needs):
    return " ".join(plan(target, **needs).record["flags"])


@pytest.mark.parametrize("target", [{}, {"template": "daint"}, {"template": "cscs"}])
def test_daint_asks_for_a_gpu_node_and_no_gres(target):
    assert flags(target) == flags(target, gpus=4) == DAINT
    assert flags(target | {"account": "a123"}) == f"--account=a123 {DAINT}"
    assert flags(target, gpu_types=["v100"]) == f"{DAINT} --exclude=ampere1,ampere2"
    assert flags(target, nodes="nid1|normal*|idle|(null)|(null)|0/24/0/24|61000|1-00:00:00|gpu") == DAINT


@pytest.mark.parametrize("template", ["stanford", "kaust"])
def test_the_other_templates_ask_for_gres(template):
    target = {"template": template}
    assert flags(target) == f"{ONE_TASK} --gres=gpu:1"
    assert flags(target, gpus=4) == f"{ONE_TASK} --gres=gpu:4"
    assert flags(target, gpus=0) == ONE_TASK
    assert flags(target, gpus=2, gpu_types=["V100"]) == f"{ONE_TASK} --gres=gpu:v100:2"


def test_slurm_flags_replace_the_templates_own():
    assert flags({"slurm_flags": ""}) == ONE_TASK
    words = plan({"slurm_flags": "-C mc --comment='a b'"}).record["flags"]
    assert words == ["-C", "mc", "--comment=a b", *ONE_TASK.split()]


@pytest.mark.parametrize(
    "template, kinds, expected",
    [
        ("stanford", ["a100"], "--gres=gpu:1 --exclude=volta1"),
        ("kaust", ["a100"], "--gres=gpu:a100:1 --exclude=volta1"),
        ("kaust", ["old"], "--gres=gpu:1 --exclude=ampere1,ampere2"),
        ("kaust", ["a100", "old"], "--gres=gpu:1"),
    ],
)
def test_a_type_from_gpu_map_excludes_the_other_machines_that_still_exist(template, kinds, expected):
    assert flags(MAPPED | {"template": template}, gpu_types=kinds) == f"{ONE_TASK} {expected}"


def test_a_type_may_be_a_part_of_its_name_or_a_feature():
    assert flags(STANFORD, gpu_types=["a1"]) == f"{ONE_TASK} --gres=gpu:a100:1"
    assert flags(STANFORD, gpu_types=["nvlink"]) == f"{ONE_TASK} --gres=gpu:1 --exclude=ampere2,volta1"


def test_nodes_ruled_out_in_several_ways_share_one_flag():
    found = flags(STANFORD | MAPPED, left_out=["ampere1", "retired"], excluded=["pl", "x[1-4]"], gpu_types=["a100"])
    assert found == f"{ONE_TASK} --gres=gpu:1 --exclude=ampere1,plain1,volta1,x[1-4]"


@pytest.mark.parametrize(
    "target, asked, expected",
    [
        ({"default_partition": "long"}, [], "long"),
        ({"default_partition": "long"}, ["short"], "short"),
        ({"default_partition": "any", "partition_map": {"any": "main, long"}}, [], "main,long"),
        ({"partition_map": {"any": ["main", "long"]}}, ["long", "any"], "long,main"),
    ],
)
def test_partitions_come_from_the_flag_or_the_config_through_partition_map(target, asked, expected):
    assert flags(STANFORD | target, partitions=asked) == f"{ONE_TASK} --gres=gpu:1 --partition={expected}"


@pytest.mark.parametrize("words", ["-p short", "-pshort", "--partition short", "-p long --partition=short"])
def test_a_partition_in_slurm_flags_brings_its_limit(words):
    assert plan(STANFORD | {"slurm_flags": words}).record["most_seconds"] == 4 * HOUR


def test_partitions_that_cannot_run_the_job_are_dropped():
    every = ["short", "main", "long"]
    record = plan(STANFORD, partitions=every, time_limit=5 * HOUR).record
    assert (record["flags"][-1], record["most_seconds"]) == ("--partition=main,long", 48 * HOUR)
    assert flags(STANFORD, partitions=every, gpus=8, time_limit=HOUR).endswith(" --partition=short,main")


def test_with_no_time_a_job_gets_almost_a_day_or_is_told_what_it_gets():
    notes = []
    record = plan(STANFORD, partitions=["long"], notes=notes).record
    assert (record["seconds"], record["most_seconds"], notes) == (24 * HOUR - 60, None, [])
    assert plan(STANFORD, partitions=["short"], notes=notes).record["seconds"] == 4 * HOUR
    assert notes == ["with no -t, a job gets the partition's limit of 04:00:00"]


def test_a_partition_without_gpus_runs_the_job_on_cpu_and_says_so():
    notes = []
    made = plan(STANFORD, partitions=["cpu"], notes=notes)
    assert (made.gpus, made.record["flags"]) == (0, [*ONE_TASK.split(), "--partition=cpu"])
    assert notes == ["no node of cpu has a GPU, so this runs on CPU (-g 0)"]


@pytest.mark.parametrize(
    "needs, expected",
    [
        ({}, "--cpus-per-task=4 --mem=16384M --gres=gpu:1"),
        ({"gpus": 3}, "--cpus-per-task=12 --mem=49152M --gres=gpu:3"),
        ({"gpus": 3, "cpus_per_gpu": 2, "memory_gb": 1.5}, "--cpus-per-task=6 --mem=4608M --gres=gpu:3"),
        ({"gpus": 0, "memory_gb": 0.1}, "--cpus-per-task=4 --mem=103M"),
        ({"gpus": 0, "partitions": ["cpu"]}, "--cpus-per-task=4 --mem=16384M --partition=cpu"),
    ],
)
def test_cpus_and_memory_count_for_each_gpu(needs, expected):
    target = STANFORD | {"default_cpus_per_gpu": 4, "default_mem_per_gpu": "16"}
    assert flags(target, **needs) == f"{ONE_TASK} {expected}"


@pytest.mark.parametrize(
    "target, needs, words",
    [
        ({"account": "c"}, {}, 'no account "c". Set "account" to one of: a123, b456.'),
        ({"partition_map": {"any": "main"}}, {"partitions": ["x"]}, "Use one of: cpu, long, main, short, any."),
        (MAPPED, {"gpu_types": ["h100"]}, 'no GPU type "h100". The types are: a100, old, v100.'),
        ({}, {"gpu_types": ["a100"], "partitions": ["short"]}, 'short has no GPU type "a100". The types are: v100.'),
        ({}, {"excluded": ["ampere"]}, '"ampere" does not name one node. Use some of: ampere1, ampere2.'),
        ({}, {"excluded": ["x"]}, "Use some of: ampere1, ampere2, plain1, volta1."),
        ({}, {"excluded": ["volta1"], "gpu_types": ["v100"]}, "leave no node of main"),
        ({}, {"gpus": 9}, "needs 9 GPUs on one node, and the most is 8. Lower -g"),
        ({}, {"gpus": 5, "gpu_types": ["a100"]}, "needs 5 GPUs on one node, and the most is 4"),
        ({}, {"gpus": 1, "partitions": ["cpu"]}, "the most is 0. Lower -g"),
        ({}, {"gpus": 8, "cpus_per_gpu": 3}, "needs 24 CPUs on one node, and the most is 16. Lower -ncpu"),
        ({}, {"gpus": 2, "memory_gb": 200}, "409,600 MB of memory on one node, and the most is 262,144. Lower -mem"),
        ({}, {"time_limit": 49 * HOUR}, "The limits are: cpu 24:00:00, long none, main 48:00:00, short 04:00:00."),
    ],
)
def test_a_refusal_names_the_choices(target, needs, words):
    with pytest.raises(UsageError, match=f"^hpc: .*{re.escape(words)}.* Nothing was queued$"):
        plan(STANFORD | target, **needs)


def test_an_account_passes_in_any_case_and_where_slurm_keeps_none():
    assert flags({"account": "A123"}) == f"--account=A123 {DAINT}"
    assert flags({"account": "c"}, accounts=[]) == f"--account=c {DAINT}"


@pytest.mark.parametrize("word", ["--clusters=b", "-Mb", "--array=1-3", "--wrap=x", "--wait", "-W", "--test-only"])
def test_flags_that_would_hide_the_job_from_ct_are_refused(word):
    with pytest.raises(UsageError, match=f"submitted with {word}. Take it out"):
        plan({"slurm_flags": f"--qos=high {word}"})


def test_flags_that_only_look_like_those_pass():
    assert flags({"slurm_flags": "--wait-all-nodes=1 -A a123"}) == f"--wait-all-nodes=1 -A a123 {ONE_TASK}"


def test_a_signal_before_the_start_is_refused():
    with pytest.raises(UsageError, match="--signal would come before the job has started"):
        plan(STANFORD, time_limit=120, signal=("USR1", 120))


def request(record, *, is_sweep=True, per_gpu=1, max_running=None, time_limit=None):
    needs = {"ranks": None, "need": {"per_gpu": per_gpu}, "max_running": max_running, "time_limit": time_limit}
    return {"id": "k3", "name": "my run|1", "is_sweep": is_sweep, "slurm": record, **needs}


def test_all_arguments_for_one_job():
    record = plan(STANFORD, time_limit=25 * HOUR + 1).record
    assert " ".join(script.arguments(request(record, is_sweep=False), "/state", 1, 1, 1)) == (
        f"sbatch --parsable --requeue {ONE_TASK} --gres=gpu:1 --job-name=my_run_1-k3-1 --time=1-01:01:00 "
        "--chdir=/state --output=/out/my_run_1-k3_%j.log --error=/out/my_run_1-k3_%j.log --open-mode=append"
    )


def test_all_arguments_for_a_packed_sweep():
    record = plan(STANFORD, time_limit=600, pack=3, signal=("TERM", 60)).record | {"out_dir": "/5%"}
    asked = request(record, max_running=2, time_limit=600)
    assert " ".join(script.arguments(asked, "/state", 2, 10, script.task_count(asked, 10))) == (
        f"sbatch --parsable --requeue {ONE_TASK} --gres=gpu:1 --job-name=my_run_1-k3-2 --time=00:31:00 "
        "--chdir=/state --output=/5%%/my_run_1-k3_%A_%a.log --error=/5%%/my_run_1-k3_%A_%a.log --open-mode=append "
        "--signal=B:USR1@60 --array=0-3%2"
    )


@given(
    jobs=st.integers(1, 30) | st.integers(1, 100_000),
    pack=st.integers(1, 12),
    per_gpu=st.integers(1, 8),
    max_running=st.none() | st.integers(1, 40),
    most_tasks=st.integers(1, 1001),
    partition=st.sampled_from([("short", 4 * HOUR), ("main", 48 * HOUR), ("long", math.inf)]),
    time_limit=st.none() | st.floats(1, 4 * HOUR),
)
def test_an_array_holds_every_job_within_every_limit(
    jobs, pack, per_gpu, max_running, most_tasks, partition, time_limit
):
    name, most_seconds = partition
    record = plan(STANFORD, partitions=[name], time_limit=time_limit, pack=pack).record | {"most_tasks": most_tasks}
    asked = request(record, per_gpu=per_gpu, max_running=max_running, time_limit=time_limit)
    tasks, side_by_side = script.task_count(asked, jobs), script.at_once(asked)
    given_to_slurm = dict(word.split("=", 1) for word in script.arguments(asked, "/", 1, jobs, tasks) if "=" in word)

    indices, _, throttle = given_to_slurm["--array"].partition("%")
    assert formats.numbers(indices) == list(range(tasks))
    assert 1 <= tasks <= min(jobs, most_tasks)
    assert 1 <= side_by_side <= per_gpu
    room = max(pack, side_by_side)
    assert (tasks - 1) * room < jobs
    assert tasks * room >= jobs or tasks == most_tasks

    # To Slurm, %0 means no throttle.
    assert 0 < int(throttle) * side_by_side <= max_running if max_running else not throttle

    seconds = formats.seconds(given_to_slurm["--time"])
    assert seconds == script.allocation_seconds(asked, jobs, tasks)
    assert record["seconds"] <= seconds <= most_seconds
    if time_limit and seconds < most_seconds:
        assert seconds // time_limit * side_by_side * tasks >= jobs
