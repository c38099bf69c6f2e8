"""Real cuda-gdb, inside a kernel."""

import pytest

from bench import until

SOURCE = """#include <cstdio>
#include <unistd.h>
__global__ void add(int base, int *sums) {
    int answer = base + threadIdx.x;
    sums[threadIdx.x] = answer;
}
int main() {
    int *sums;
    cudaMalloc(&sums, 99);
    add<<<1, 4>>>(42, sums);
    return cudaDeviceSynchronize();
}
"""
LOOP = """import os, torch
while not os.path.exists("/scratch/go"):
    torch.ones(1, device="cuda").item()
    open("/scratch/looping", "w")
"""


def test_it_stops_in_a_kernel_and_shows_a_threads_variable(single, nvcc):
    terminal = single.at_terminal("debug", "--with", "cuda-gdb", "--", nvcc("add", SOURCE, "-g", "-G", "-arch=native"))
    for keys in (
        "break add.cu:5\n",
        "run\n",
        "cuda thread 3\n",
        "print answer\n",
        "delete 1\n",
        "continue\n",
        "quit\n",
    ):
        terminal.answer("(cuda-gdb) ", keys)
    screen = terminal.finish()
    assert "= 45" in screen and "sums[threadIdx.x] = answer" in screen and "nvcc -g -G" not in screen


@pytest.mark.parametrize(("flag", "lack"), [("-g", "no debug information"), ("-lineinfo", "only line information")])
def test_a_build_without_device_debug_information_is_named(single, nvcc, flag, lack):
    terminal = single.at_terminal("debug", "--with", "cuda-gdb", "--", nvcc("add", SOURCE, flag, "-arch=native"))
    terminal.answer("(cuda-gdb) ", "quit\n")
    assert lack in terminal.finish()


def test_it_attaches_to_a_torch_job_and_sees_its_gpu(single):
    job_id = single.submit("python", "-c", LOOP)
    until((single.scratch / "looping").exists)
    terminal = single.at_terminal("debug", job_id, "--with", "cuda-gdb")
    terminal.answer("libc.so", "info cuda devices\ndetach\nquit\n")
    assert "sm_" in terminal.finish()
    single.release()
    single.ct("wait", job_id)
