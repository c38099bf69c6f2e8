"""ct deletes only what it made, and never output that has not been fetched, unless forced."""

import os
import shutil

import pytest


def files(folder):
    return sorted(str(path.relative_to(folder)) for path in folder.rglob("*") if not path.is_dir())


def ended(site, text, *flags):
    return site.ct("submit", "--wait", *flags, text).stdout.split()[0]


@pytest.mark.everywhere
def test_fetch_brings_the_logs_and_just_what_the_job_wrote(site):
    site.write("changed.txt", "before")
    site.write("pkg/__init__.py", "")
    job_id = ended(
        site,
        "echo log; python3 -c 'import pkg'; echo after > changed.txt; mkdir out; mkfifo out/pipe; "
        "head -c 9000000 /dev/zero > 'out/a b'; touch $'out/\\xff' out/empty; ln -s 'a b' out/latest; "
        "echo ckpt > $CT_OUTPUT_DIR/c; chmod +x out/empty",
    )
    folder = site.project / "ct-runs" / job_id
    assert "would fetch" in site.ct("fetch", job_id, "--dry-run").stderr and not folder.exists()
    assert site.ct("fetch", job_id).stdout == f"ct-runs/{job_id}\n"
    work = ["changed.txt", "out/a b", "out/empty", "out/latest", os.fsdecode(b"out/\xff")]
    assert files(folder) == [
        ".ct-fetched",
        "ct-manifest.json",
        "ct-results.txt",
        "logs/attempt-1.rank-0.log",
        "output/c",
        *(f"work/{name}" for name in work),
    ]
    assert (folder / "work/out/latest").read_bytes() == bytes(9_000_000) and os.access(
        folder / "work/out/empty", os.X_OK
    )
    assert site.json("fetch", job_id)["files"] == 0
    assert site.run("ls") == "changed.txt\njob.sh\npkg\n"


def test_fetch_never_replaces_another_jobs_files_or_the_users(local):
    first, second = ended(local, "echo 1 > f"), ended(local, "echo 2 > f")
    local.ct("fetch", first, "out")
    assert f"holds the files of {first}" in local.ct("fetch", second, "out", code=2).stderr
    local.write("mine/work/f", "mine")
    assert "ct did not make it" in local.ct("fetch", second, "mine", code=2).stderr
    assert "cannot write" in local.ct("fetch", second, "job.sh/x", code=2).stderr
    local.write("out/work/f", "my notes")
    local.ct("fetch", first, "out")
    assert [path.read_text() for path in sorted(local.project.glob("out/work/f*"))] == ["1\n", "my notes"]


def test_clean_keeps_output_until_it_is_fetched(site):
    job_id = ended(site, "mkdir d; echo weights > d/model.pt; chmod 500 d")
    assert f"ct fetch {job_id}" in site.ct("clean", job_id, code=1).stderr
    assert site.json("clean")["kept"][0]["id"] == job_id
    site.ct("fetch", job_id)
    assert "Would remove" in site.ct("clean", "--dry-run").stdout
    assert site.json("clean", "--older-than", "1h")["removed"] == []
    assert site.json("clean")["removed"][0]["id"] == job_id
    assert site.jobs("-a") == []
    assert [name for name in files(site.state) if not name.startswith("code/")] == [
        "errors.log",
        "files/lock",
        "folder.json",
    ]


def test_output_written_after_a_fetch_counts_as_not_fetched(site):
    job_id = site.submit("echo a > f; HOLD=go ./job.sh; echo b >> f")
    site.started()
    assert "has not ended" in site.ct("fetch", job_id).stderr
    assert "has not ended" in site.ct("clean", job_id, "--force", code=1).stderr
    site.release()
    site.ct("wait", job_id)
    site.ct("clean", job_id, code=1)
    site.ct("clean", job_id, "--force")


def test_clean_spares_the_code_of_waiting_jobs(site):
    done = ended(site, "true")
    site.hold("-g", "2")
    waiting = site.submit("./job.sh")
    assert [one["id"] for one in site.json("clean", "--force")["removed"]] == [done]
    site.release()
    site.ct("wait", waiting)


def test_clean_follows_no_link_that_a_job_made(site):
    site.write("sub/file", "x")
    site.write_on_host("../precious/file", "x")
    ended(site, "cp -p sub/file ~/precious/file; rm -r sub; ln -s ~/precious sub; ln -s ~/precious $CT_OUTPUT_DIR/link")
    site.ct("clean", "--force")
    assert site.on_host("cat ~/precious/file") == "x"


def test_a_state_folder_must_not_hold_other_files(site):
    site.write_on_host("../docs/trash/thesis.tex", "x")
    site.configure(state_dir="~/docs")
    assert "holds other files" in site.ct("clean", code=1).stderr
    assert site.on_host("ls ~/docs ~/docs/trash | xargs").split()[1::2] == ["trash", "thesis.tex"]


def test_output_beside_the_working_folder_or_in_what_prepare_made_is_fetched_too(site):
    site.configure(prepare="mkdir -p ckpt/last cache; touch cache/index; sleep 0.1")
    job_id = ended(site, "sleep 0.1; for f in ckpt/last/m cache/more ../beside ../../above; do echo x > $f; done")
    site.ct("fetch", job_id, "out")
    shared = [f"shared-on-{site.name}/{path}" for path in ("jobs/above", f"prepared/{site.name}/work/cache/more")]
    assert [name for name in files(site.project / "out") if name[0] not in ".lc"] == [
        "beside",
        *shared,
        "work/ckpt/last/m",
    ]
    site.ct("clean", job_id)


def test_only_the_best_trials_and_the_named_files_come_and_clean_keeps_the_rest(local):
    script = "mkdir ckpt; echo {n} | tee ckpt/a.pt > b.txt; echo loss=0; echo loss={n}"
    sweep = local.ct("sweep", "--grid", "n=3,1,2", "--metric", "loss", "--wait", script).stdout.split()[0]
    out = local.home / "out"
    local.ct("fetch", sweep, out, "--best", "2", "--only", "*.pt")
    assert sorted(str(path.relative_to(out)) for path in out.glob("*/**/*.*")) == [f"{n}/work/ckpt/a.pt" for n in "23"]
    assert len(local.json("results", out)["trials"]) == 3
    assert "not fetched" in local.ct("clean", f"{sweep}.2", code=1).stderr
    assert "fits --only" in local.ct("fetch", sweep, out, "--only", "*.nope").stderr
    local.ct("fetch", sweep, out, "--best", "1")
    assert local.json("clean", f"{sweep}.2")["removed"][0]["id"] == f"{sweep}.2"
    assert sorted(path.name for path in (local.state / "batches" / sweep / "jobs").iterdir()) == ["1", "3"]
    assert [one["metrics"]["loss"] for one in local.json("results", sweep, "--summary", "best")["trials"]] == [0] * 3
    assert "not fetched" in local.ct("clean", sweep, code=1).stderr
    assert f"has removed the files of {sweep}.2" in local.ct("fetch", sweep, out, "--best", "1").stderr
    job = local.ct("submit", "--wait", "echo one").stdout.split()[0]
    assert "no metric" in local.ct("fetch", local.sweep(2, "--wait"), "--best", "1", code=2).stderr
    local.hold()
    fetched = local.json("fetch", "--all", "all")["fetched"]
    assert [one["dir"] for one in fetched[:2]] == [f"all/{sweep}", f"all/{job}"] and len(fetched) == 3
    assert len(local.json("clean")["removed"]) == 3


def test_a_partial_fetch_does_not_stand_in_for_a_whole_one_that_is_gone(local):
    job = local.ct("submit", "--wait", "echo 1 | tee model.pt > a.json").stdout.split()[0]
    sweep = local.ct("sweep", "--grid", "n=1,2", "--metric", "a", "--wait", "echo a={n} | tee model.pt").stdout.split()[
        0
    ]
    for work, flags in [(job, ["--only", "*.json"]), (sweep, ["--best", "1"])]:
        local.ct("fetch", work)
        shutil.rmtree(local.project / "ct-runs" / work)
        local.ct("fetch", work, *flags)
    assert local.ct("clean", code=None).stderr.count("is gone") == 2
    assert len(list(local.state.glob("batches/*/jobs/*/work/model.pt"))) == 3
