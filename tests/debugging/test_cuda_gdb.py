"""Real cuda-gdb, which runs host code with no GPU."""

import json
import os
import subprocess
from pathlib import Path

import pytest

from bench import until
from clustertool.host.debug import cuda_gdb

PROGRAM = """#include <unistd.h>
int main(int count, char **words) {
    int answer = 40 + count;
    if (count == 3) for (write(1, "up\\n", 3);;) usleep(1000);
    return 0;
}
"""


@pytest.fixture
def native(coder, program):
    gdb = os.environ.get("CT_TEST_CUDA_GDB") or pytest.skip("CT_TEST_CUDA_GDB does not name a cuda-gdb")
    subprocess.run(
        [program("gcc"), "-g", coder.write("prog.c", PROGRAM).name, "-o", "prog"], cwd=coder.project, check=True
    )
    coder.configure(hosts=["gpu1"], envs=f"CUDA_HOME={Path(gdb).parents[1]}")
    return coder


def test_a_program_runs_under_it_in_the_terminal(native):
    terminal = native.at_terminal("debug", "--with", "cuda-gdb", "./prog", "x")
    for keys in ("break 4\n", "run\n", "print answer\n", "continue\n", "quit\n"):
        terminal.answer("(cuda-gdb) ", keys)
    screen = terminal.finish()
    assert "= 42" in screen and "usleep(1000)" in screen and "./prog holds no device code" in screen


def test_it_attaches_to_a_running_job_which_goes_on(native):
    job_id = native.submit("./prog", "x", "y")
    until(lambda: native.ct("logs", job_id, code=None).stdout == "up\n")
    terminal = native.at_terminal("debug", job_id, "--with", "cuda-gdb", "--env", "A=1")
    terminal.answer("libc.so", "frame function main\n")
    for keys in ("print answer\n", "detach\n", "quit\n"):
        terminal.answer("(cuda-gdb) ", keys)
    screen = terminal.finish()
    assert "= 43" in screen and "have no effect" in screen and native.job(job_id)["state"] == "running"


def test_nsight_gets_a_debugger_that_speaks_of_the_laptops_files(native):
    native.ct("debug", "--with", "cuda-gdb", "--nsight", "./prog", "x")
    native.ct("debug", "--check")
    text = (native.project / ".vscode/launch.json").read_text().replace("${workspaceFolder}", str(native.project))
    [entry] = json.loads(text)["configurations"]
    argv = native.lab.laptop_argv([entry["debuggerPath"], "--interpreter=mi2"])
    with subprocess.Popen(argv, env=native.env, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as gdb:
        orders = [f"-file-exec-and-symbols {entry['program']}", f"-break-insert {native.project}/prog.c:4", "-exec-run"]
        print(*orders, sep="\n", file=gdb.stdin, flush=True)
        stop = next(line for line in gdb.stdout if line.startswith("*stopped"))
        gdb.communicate("-gdb-exit\n")
    assert f'fullname="{native.project}/prog.c",line="4"' in stop and native.states() == {"succeeded": 1}


def test_missing_parts_and_missing_debug_information_are_named(tmp_path, monkeypatch):
    monkeypatch.setattr(
        cuda_gdb.shutil, "which", lambda name, path: "/kit/bin/cuda-gdb" if name == "cuda-gdb" else None
    )
    assert "cuda-cuobjdump" in cuda_gdb.prepare({}, "./prog", [])[2][0]
    monkeypatch.setattr(cuda_gdb.shutil, "which", lambda name, path: None)
    with pytest.raises(cuda_gdb.Refusal, match="found no cuda-gdb"):
        cuda_gdb.prepare({}, "./prog", [])
    kernel = b".text._Z1kPi\n.debug_frame\n"
    assert "no debug information" in cuda_gdb.judge("p", kernel)[0]
    assert "only line information" in cuda_gdb.judge("p", kernel + b".debug_line")[0]
    assert cuda_gdb.judge("p", kernel + b".debug_line .debug_info") == []
    # Built for a virtual architecture alone, a program holds only PTX.
    ptx = b".target sm_90\n.visible .entry _Z1kPi(\n"
    assert "no debug information" in cuda_gdb.judge("p", ptx)[0]
    assert "only line information" in cuda_gdb.judge("p", ptx + b".loc\t1 1 0\n")[0]
    assert cuda_gdb.judge("p", ptx + b".loc\t3 1 0\n.section\t.debug_info\n") == []
