"""File systems, GPUs and logins that differ from the test cluster's. AMD's tools are stand-ins."""

import builtins
import errno
import json
import os
import time

import pytest

from bench import until, use_torch
from clustertool.host.calls import outputs
from clustertool.host.calls.context import Context
from clustertool.host.gpu import amd
from clustertool.host.gpu.caller import Output
from clustertool.host.state import records
from clustertool.host.state.batch import Batch
from clustertool.host.state.folder import StateFolder
from clustertool.host.system import machine

PURGE = "cd /scratch/alice/.clustertool; find {} -type f {} -delete; find . -type d -empty -delete"


def test_after_a_purge_of_the_host_code_and_empty_folders_ct_goes_on(user):
    old = user.ct("submit", "-s", "--wait", "echo old").stdout.split()[0]
    user.lab["login"].run(PURGE.format("code", "-name '*.py'"))
    assert user.run("-s", "echo new") == "new\n" and user.ct("logs", old).stdout == "old\n"
    user.lab["login"].run(PURGE.format(".", "! -path './batches/*' ! -name folder.json"))
    assert user.run("-s", "./job.sh; echo newer") == "newer\n"
    user.lab["login"].run(PURGE.format(".", ""))
    assert user.run("-s", "./job.sh; echo newest") == "newest\n"


def test_doctor_names_waiting_work_whose_code_was_purged(user):
    job_id = user.submit("-s", "--sbatch=--hold", "./job.sh")
    user.lab["login"].run(
        PURGE.format(".", "! -path './batches/*' ! -path './code/*' ! -path './active/*' ! -name folder.json")
    )
    assert f"{job_id} has lost files of its frozen code" in user.ct("doctor", "-s", code=1).stdout


@pytest.mark.parametrize("purged", ["*", "*.claim"])
def test_a_job_whose_records_were_purged_does_not_run_again(local, purged):
    job_id = local.ct("submit", "--wait", "./job.sh").stdout.split()[0]
    until(lambda: not local.daemons("ct-dispatcher") and not local.daemons("ct-guard"))
    for path in list(local.state.glob(f"batches/*/records/{purged}")):
        path.unlink()
    assert "as after a scratch purge" in local.ct("ps", job_id, code=None).stderr
    local.run("true")
    assert len(local.events("start")) == 1


def test_a_copy_of_an_old_file_is_not_due_for_a_purge(alice):
    os.utime(alice.write("old.txt", "x"), (1e9, 1e9))
    alice.ct("copy", "-m", "gpu1")
    status = (alice.lab["gpu1"].home() / "project/old.txt").stat()
    assert status.st_mtime == 1e9 and status.st_atime > time.time() - 600


def test_waiting_jobs_can_be_stopped_where_links_stay_within_one_folder(local, monkeypatch):
    sweep = local.sweep(5, "--env", "HOLD=go")
    local.started(2)
    link = os.link

    def as_on_beegfs(source, path):
        if os.path.dirname(source) != os.path.dirname(path):
            raise OSError(errno.EPERM, "Operation not permitted")
        link(source, path)

    monkeypatch.setattr(os, "link", as_on_beegfs)
    batch = Batch(StateFolder(str(local.state)), sweep)
    batch.refresh()
    records.publish(batch.path("a.json"), {"kind": "cancel", "state": "stopped", "reason": None})
    batch.cancel(list(batch.ledger.queue()), batch.path("a.json"))
    assert local.states(sweep) == {"running": 2, "stopped": 3}


@pytest.mark.parametrize("kind", ["ext4", "xfs", "lustre", "gpfs", "beegfs", "wekafs", "a-new-one"])
def test_only_a_known_local_file_system_is_the_hosts_own(kind, tmp_path):
    (tmp_path / "mounts").write_text(f"30 1 8:2 / /scratch rw shared:1 - {kind} source rw\n")
    assert machine.is_own_disk(os.makedev(8, 2), str(tmp_path / "mounts")) == (kind in ("ext4", "xfs"))


def states(site):
    return [gpu["state"] for gpu in site.json("gpus")["hosts"][0]["gpus"]]


def test_helpers_and_an_idle_gh200s_pages_keep_no_gpu_busy(site):
    site.gpus.reset(5)
    site.gpus.use(0, site.colleague(), 1500, "/usr/libexec/gnome-remote-desktop-daemon")
    site.gpus.use(1, site.colleague(), 30, "nvidia-cuda-mps-server")
    site.gpus.use(2, site.colleague(), 30, "/opt/viewer")
    site.gpus.set(3, name="NVIDIA GH200 120GB", memory_used=9000)
    site.gpus.set(4, memory_used=9000)
    assert states(site) == ["free", "free", "busy", "free", "busy"]
    site.configure(gpu_ignore_processes={site.name: ["viewer"]})
    assert states(site)[2] == "free"


def test_a_slow_nvidia_smi_is_waited_for(local):
    local.gpus.delay(11)
    assert states(local) == ["free", "free"]


def amd_answers(count, pid=None, is_old=False):
    def value(number, unit):
        return number if is_old else {"value": number, "unit": unit}

    idle = {"process_info": "No running processes detected"}
    busy = {"process_info": {"name": "python3", "pid": pid, "memory_usage": {"vram_mem": value(2**31, "B")}}}
    memory = {"total_vram": value(65536, "MB"), "used_vram": value(283, "MB")}
    load = {"gfx_usage" if is_old else "gfx_activity": value(12, "%")}
    gpus = range(count)
    return {
        "list": [{"gpu": n, "bdf": f"0000:2{n}:00.0", **({} if is_old else {"node_id": count - n})} for n in gpus],
        "static": {"gpu_data": [{"gpu": n, "asic": {"market_name": "AMD Instinct MI210"}} for n in gpus]},
        "metric": [{"gpu": n, "usage": load, "mem_usage": memory} for n in gpus],
        "process": [{"gpu": n, "process_list": [busy if pid and not n else idle]} for n in gpus],
    }


def test_amd_gpus_are_listed_leased_and_shown_to_the_job_in_both_layers(site):
    tool = site.scratch / "amd-smi"
    tool.write_text('#!/bin/sh\necho "WARNING: a group is missing"; cat "$(dirname "$0")/amd.$1"')
    tool.chmod(0o755)
    for query, answer in amd_answers(3, site.colleague()).items():
        (site.scratch / f"amd.{query}").write_text(json.dumps(answer))
    site.gpus.remove()
    site.settings["commands"]["all"]["amd-smi"] = f"{site.scratch_on_host}/amd-smi"
    site.configure()
    job_id = site.submit("echo $ROCR_VISIBLE_DEVICES $HIP_VISIBLE_DEVICES $CUDA_VISIBLE_DEVICES; HOLD=go ./job.sh")
    site.started()
    assert states(site) == ["busy", "leased", "free"] and "MI210" in site.ct("gpus").stdout
    assert site.run("echo $ROCR_VISIBLE_DEVICES") == "0\n"  # The runtime counts these the other way round.
    assert site.ct("logs", job_id).stdout == "1 0 0\n"


def test_older_rocm_releases_and_no_driver():
    answers = amd_answers(1, is_old=True)
    lone = {**answers, "list": answers["list"][0], "metric": answers["metric"][0]}
    [card] = amd.parse(*(Output(0, json.dumps(one)) for one in lone.values())).cards
    assert (card.total, card.used, card.utilization, card.device) == (65536, 283, 12, "0")
    row = {"Unique ID": "0x1f2e", "VRAM Total Memory (B)": str(2**34), "VRAM Total Used Memory (B)": "N/A"}
    [card] = amd.parse_older(Output(0, json.dumps({"card0": row, "system": {}}))).cards
    assert (card.total, card.used, card.device) == (16384, None, "GPU-0000000000001f2e")
    assert amd.parse_older(Output(0, "ERROR: Driver not initialized")) == ([], None, False)
    assert "render and video" in amd.parse(*[Output(1, "Permission denied")] * 4).error


def checks(user, *flags, code):
    [host] = user.json("doctor", "--trial", *flags, code=code)["hosts"]
    return {one["check"]: (one["state"], one["text"]) for one in host["checks"]}


def test_a_trial_finds_that_torch_cannot_use_the_gpu_and_leaves_nothing_behind(site):
    found = checks(use_torch(site), code=1)
    assert [found[name][0] for name in ("job", "lease", "torch", "stop", "ranks")] == ["ok", "ok", "fault", "ok", "ok"]
    assert found["torch"][1] == "torch sees 0 GPUs, and the job holds 1" and site.jobs("-a") == []


def test_a_trial_on_slurm_without_torch(user):
    found = checks(user, "-s", code=0)
    assert [found[name][0] for name in ("job", "lease", "torch", "stop")] == ["ok", "ok", "note", "ok"]
    assert until(lambda: not user.queue())


def test_a_log_is_found_although_nfs_remembers_that_it_was_missing(local, monkeypatch):
    """A stand-in for the client's cache: a name stays missing until the folder that holds it is opened."""
    job = local.ct("submit", "--wait", "echo hello").stdout.split()[0]
    context, home = Context(str(local.state), "localhost"), local.state / "batches" / job
    [log] = home.glob("jobs/1/logs/*.log")
    missing = {str(path) for path in (log, *log.parents) if home in path.parents}

    def cached(real):
        def call(path, *more, **keywords):
            if any(f"{path}/".startswith(f"{one}/") for one in missing):
                raise FileNotFoundError(errno.ENOENT, "cached", path)
            if real is os_open:
                missing.difference_update([one for one in missing if os.path.dirname(one) == os.path.normpath(path)])
            return real(path, *more, **keywords)

        return call

    os_open = os.open
    with monkeypatch.context() as patch:
        for module, name in [(os, "open"), (os, "stat"), (builtins, "open")]:
            patch.setattr(module, name, cached(getattr(module, name)))
        assert not os.path.exists(log)
        assert outputs.log(context, job, 1, 0, 1, 0, None)["payload"] == b"hello\n"
