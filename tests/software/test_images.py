"""`--image`, with the real Apptainer on an image that is built here. Podman and Docker are a stand-in."""

import os
import re
import shutil
import subprocess
from pathlib import Path

import pytest

from bench import PYTHON36, until

APPTAINER = os.environ.get("CT_TEST_APPTAINER")
# It notes its arguments, and runs the command with only the variables that it was told to pass.
STAND_IN = """#!/bin/bash
echo "$*" >> /scratch/calls
case $1 in image) [ "${@: -1}" = known:1 ] && echo sha256:abc; exit;; pull) echo "not found"; exit 1;; rm) exit;; esac
while [ "$1" != sha256:abc ]; do case $1 in --env=*=*) ;; --env=*) n=${1#*=}; own+=("$n=${!n}");; esac; shift; done
exec env -i PATH=/usr/bin "${own[@]}" "${@:2}"
"""


@pytest.fixture(scope="session")
def image(tmp_path_factory):
    if not (APPTAINER and PYTHON36):
        pytest.skip("Apptainer or Python 3.6 is not installed. scripts/test gets them with micromamba")
    root = tmp_path_factory.mktemp("image")
    prefix = Path(PYTHON36).parents[1]
    shutil.copytree(
        prefix / "lib", root / "usr/local/lib", True, shutil.ignore_patterns("site-packages", "*.a", "test")
    )
    programs = {f"bin/{name}": shutil.which(name) for name in ("bash", "sh", "sleep", "cat", "env", "ls")}
    for name, program in (programs | {"usr/local/bin/python3": PYTHON36, "usr/bin/env": "/usr/bin/env"}).items():
        needed = re.findall(
            r" (/(?:usr/)?lib\S+)", " " + subprocess.check_output(["ldd", program], text=True).replace("\t", " ")
        )
        for target, source in {name: program, **{one[1:]: one for one in needed}}.items():
            (root / target).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(source, root / target)
    for name in ("proc", "sys", "dev", "tmp", "var/tmp", "etc"):
        (root / name).mkdir(parents=True)
    (root / "mark").write_text("inside\n")
    root.chmod(0o755)
    return root


def equip(user, image):
    subprocess.run(["cp", "-al", image, user.scratch / "image"], check=True)
    user.configure(path=[os.path.dirname(APPTAINER)], image="/scratch/image")


def test_a_job_sees_its_own_gpus_folders_and_variables_and_is_followed_as_any_other(alice, image):
    host = alice.lab["gpu1"]
    equip(alice, image)
    alice.configure(hosts=["gpu1"], envs="GIVEN='a b'", prefix_command="export STRAY=1")
    host.write("private", "")
    host.write("project/data/rows", "rows\n")
    alice.write(".gitignore", "data/")
    alice.write("t.py", "import os; print('loss=%s' % os.environ['RANK']); open('made', 'w')")
    look = 'cat /mark data/rows; echo "$GIVEN/$OWN/$STRAY/$CUDA_VISIBLE_DEVICES"; [ ! -e /home/alice/private ]'
    said = alice.run("-m", "gpu1{1}", "--env", "OWN=$(x)", look)
    assert said.endswith("inside\nrows\na b/$(x)//1\n")
    ranks = alice.ct("submit", "--wait", "-mgpu", "2", "python", "t.py").stdout.split()[0]
    assert alice.job(ranks)["metrics"] == {"loss": 0} and "loss=1" in alice.ct("logs", ranks, "--rank", "1").stdout
    broken = alice.ct("submit", "--wait", "python -c 'import absent'", code=1).stdout.split()[0]
    assert alice.json("why", broken)["cause"] == "missing-module"
    job = alice.submit("trap 'echo saved; exit' TERM; echo on; sleep 77 & wait")
    until(lambda: "on\n" in alice.ct("logs", job).stdout)
    alice.ct("stop", job)
    assert "saved" in alice.ct("logs", job).stdout and not [one for one in host.processes() if "77" in one.cmdline[-3:]]
    assert "there is no image" in alice.ct("submit", "--image", "gone.sif", "true", code=1).stderr
    assert alice.run("--image", "none", "ls /home/alice/private")


def test_on_slurm_too(user, image):
    equip(user, image)
    assert user.run("-s", 'cat /mark; echo "$CUDA_VISIBLE_DEVICES $SLURM_JOB_ID"').endswith("inside\n0 1\n")


@pytest.mark.parametrize("runtime", ["podman", "docker"])
def test_podman_and_docker_get_the_jobs_gpus_and_no_secret_as_an_argument(alice, runtime):
    alice.configure(hosts=["gpu1"], path=["$HOME/bin"], envs="HF_TOKEN=s3cret")
    alice.lab["gpu1"].write(f"bin/{runtime}", STAND_IN, mode=0o755)
    assert "not found" in alice.ct("submit", "--image", "other", "true", code=1).stderr
    said = alice.run("-m", "gpu1{1}", "--image", "known:1", "echo $HF_TOKEN $CUDA_VISIBLE_DEVICES; false", code=1)
    *_, run, removal = (alice.scratch / "calls").read_text().splitlines()
    assert said == "s3cret 0\n" and "s3cret" not in run and re.search(r'gpu=1 |"device=1"', run)
    assert re.search(r"--name=(\S+)", run)[1] in removal.split()
