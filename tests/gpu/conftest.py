"""Tests on a real, idle NVIDIA GPU, with nvcc, cuda-gdb and a CUDA build of torch. They take turns on GPU 0."""

import os
import shutil
import subprocess

import pytest

from bench import Researcher, use_torch
from lab import RealGpuLab, why_unavailable


@pytest.fixture(scope="session")
def whole_lab():
    if reason := why_unavailable() or (not shutil.which("nvidia-smi") and "nvidia-smi is not installed"):
        pytest.skip(f"the test cluster with a real GPU cannot run here. {reason}")
    # The driver makes its device files at the first use of CUDA.
    subprocess.run([RealGpuLab.python, "-c", "import torch; torch.ones(1).cuda()"], check=True)
    with RealGpuLab() as lab:
        yield lab


@pytest.fixture
def user(lab, tmp_path):
    """A researcher whose three hosts all have the same GPU."""
    user = Researcher(tmp_path / "alice", lab, hosts=["gpu1", "gpu2", "gpu3"], gpu_blacklist={"all": [*range(1, 16)]})
    user.configure(envs=f"SCRATCH=/scratch LD_LIBRARY_PATH={os.environ.get('LD_LIBRARY_PATH', '')}")
    return use_torch(user)


@pytest.fixture
def single(user):
    user.configure(hosts=["gpu1"])
    return user


@pytest.fixture
def nvcc(single, program):
    def build(name, source, *flags):
        single.write(f"{name}.cu", source)
        subprocess.run([program("nvcc"), *flags, f"{name}.cu", "-o", name], cwd=single.project, check=True)
        return f"./{name}"

    return build
