"""What a retry makes of the cause of a failure."""

import pytest

from bench import until

ECC = "RuntimeError: CUDA error: uncorrectable ECC error encountered"
OOM = "torch.OutOfMemoryError: CUDA out of memory"
DRIVER = "RuntimeError: The NVIDIA driver on your system is too old"


def fails_once(message):
    return f"./job.sh; [ $CT_ATTEMPT != 1 ] || {{ echo '{message}'; exit 1; }}"


def test_only_the_named_causes_are_retried(site):
    kinds = [("host", "OSError: Stale file handle"), ("host", "NameError: lrr"), ("Host, GPU_OOM", OOM)]
    ids = [site.submit("--retries", "2", "--retry-on", causes, fails_once(message)) for causes, message in kinds]
    site.ct("wait", *ids, code=1)
    assert [(job["state"], job["attempt"]) for job in map(site.job, ids)] == [
        ("succeeded", 2),
        ("failed", 1),
        ("succeeded", 2),
    ]


@pytest.mark.parametrize("peers", [True, False])
def test_a_job_that_failed_through_its_host_tries_another(alice, peers):
    alice.configure(hosts=["gpu1", "gpu2"], peers=peers)
    job_id = alice.submit("--retries", "1", "--retry-on", "host", fails_once(DRIVER))
    if peers:
        alice.ended(2)
    alice.ct("wait", job_id)
    assert sorted(event.host for event in alice.events("start")) == ["gpu1", "gpu2"]


def test_with_one_host_it_tries_that_again(site):
    site.ct("submit", "--wait", "--retries", "1", fails_once(DRIVER))


def test_a_job_on_several_hosts_leaves_out_the_one_that_failed(alice):
    text = f"./job.sh; [ $CT_ATTEMPT$RANK != 11 ] || {{ echo '{ECC}'; exit 1; }}; [ $CT_ATTEMPT = 2 ] || sleep 600"
    alice.ct("submit", "--wait", "-mgpu", "2", "--nodes", "2", "--retries", "1", text)
    assert {event.host for event in alice.events("start") if event.attempt == 2} == {"gpu1", "gpu3"}
    assert "gpu2 is drained on GPU 0" in alice.ct("ps").stderr


@pytest.mark.parametrize("verb", ["retry", "drain"])
def test_a_faulty_gpu_gets_no_more_jobs_until_it_is_released(site, verb):
    job_id = site.ct("submit", "--wait", fails_once(ECC), code=1).stdout.split()[0]
    assert f"{job_id} found a hardware fault in GPU 0" in site.ct("ps").stderr
    site.ct("submit", "--wait", "-c", "3", "./job.sh")
    assert [event.gpus for event in site.events("start")] == ["0", "1", "1", "1"]
    site.ct(*(["retry", job_id] if verb == "retry" else ["drain", site.name, "--undo"]))
    site.ct("submit", "--wait", "-g", "2", "true")
    assert "fault" not in site.ct("ps").stderr


def test_after_gpu_oom_the_retry_gets_its_gpu_alone(site):
    text = f"[ $CT_JOB_ID$CT_ATTEMPT != ${{CT_JOB_ID%.*}}.11 ] || {{ echo '{OOM}'; exit 1; }}; HOLD=go ./job.sh"
    site.gpus.reset(1)
    sweep = site.submit("-c", "2", "-pg", "2", "--retries", "1", text)
    site.started()
    site.reason(f"{sweep}.1", "waiting for a free GPU")
    site.release()
    site.ct("wait", sweep)
    assert site.most_on_one_gpu() == 1 and site.job(f"{sweep}.1")["attempt"] == 2


def test_on_slurm_a_faulty_node_is_left_for_another_and_kept_off_until_a_retry(user):
    job_id = user.submit("-s", "--retries", "1", "--retry-on", "host", fails_once(ECC))
    user.ct("wait", job_id)
    first, second = (event.host for event in user.events("start"))
    assert first != second
    other = user.hold("-s")
    assert user.started(3)[2].host == second and first in user.queue("%x")
    user.ct("stop", other)
    user.ct("retry", job_id, code=None)
    user.hold("-s")
    assert until(lambda: user.queue("x%x") == ["x"])


def test_on_slurm_the_only_node_that_would_do_is_tried_again(user):
    user.ct("submit", "-s", "--wait", "-gt", "a100", "--retries", "1", fails_once(ECC))
    assert [event.host for event in user.events("start")] == ["big", "big"]


def test_a_job_that_ran_out_of_memory_is_alone_on_another_host_too(alice):
    alice.configure(hosts=["gpu1", "gpu2"])
    alice.lab["gpu2"].gpus.reset(1)
    job_id = alice.ct("submit", "--wait", "-m", "gpu1", "-pg", "2", fails_once(OOM), code=1).stdout.split()[0]
    alice.hold("-m", "gpu2", "-pg", "2")
    alice.started(2)
    alice.ct("retry", job_id, "-m", "gpu2")
    alice.reason(job_id, "waiting for a free GPU")
    alice.release()
    alice.ct("wait", job_id)
