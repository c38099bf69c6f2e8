"""`ct top`, driven by Textual's pilot. In the lab, this file runs as a program on the laptop."""

import asyncio
import contextlib
import os
import sys
import time
from pathlib import Path
from subprocess import run
from unittest import mock

from clustertool.cluster import Cluster
from clustertool.top.app import Dashboard
from clustertool.top.feed import Feed
from clustertool.top.lines import GREY

HOSTILE = "[red]x[/b]<b>"
TRAIN = r"""#!/bin/bash
for loss in 9 4 2.5; do echo "{\"step\": 1, \"loss\": $loss, \"size\": 7}" >> $CT_METRICS_FILE; done
printf '10%%\r99%%\n[bold]a[/i] \033[2J\033]0;title\a \xff\n'
until [ -e $SCRATCH/more ]; do sleep 0.05; done
echo later
exec sleep 600
"""


class Viewer:
    def __init__(self, pilot):
        self.pilot, self.press = pilot, pilot.press

    def segments(self):
        return [list(strip) for strip in self.pilot.app.screen._compositor.render_strips()]

    def screen(self):
        return "\n".join("".join(segment.text for segment in line) for line in self.segments())

    def lines(self, *parts):
        return [line for line in self.screen().splitlines() if all(part in line for part in parts)]

    async def sees(self, *parts):
        """Wait for a line that has all the parts. The limit only keeps a broken test from hanging."""
        deadline = time.monotonic() + 60
        while not self.lines(*parts):
            assert not self.pilot.app.failure and "a bug in ct" not in self.screen(), self.pilot.app.failure
            assert time.monotonic() < deadline, f"{parts} never came:\n{self.screen()}"
            await asyncio.sleep(0.1)


@contextlib.asynccontextmanager
async def dashboard(folder, size=(130, 36)):
    notes = []
    with (
        mock.patch("clustertool.top.poller._QUEUE_EVERY", 0.5),
        mock.patch("clustertool.top.feed._DRAW_EVERY", 0.2),
        mock.patch("clustertool.top.follower._LOG_EVERY", 0.2),
        Cluster(folder, notify=notes.append) as cluster,
        Feed(cluster, notes) as feed,
    ):
        app = Dashboard(feed)
        async with app.run_test(size=size) as pilot:
            yield Viewer(pilot)
        assert app.failure is None


def test_a_job_is_shown_live_as_text_and_stopped_only_after_a_yes(local):
    local.write("train.sh", TRAIN, mode=0o755)
    local.gpus.use(1, local.colleague(), memory=10240)
    local.gpus.set(1, utilization=87)
    job = local.submit("-n", HOSTILE, "./train.sh", "\x1b[31m")

    async def watch():
        async with dashboard(local.project) as viewer:
            await viewer.sees(" 1 ", "10.0/", "87%", "busy")
            await viewer.sees("localhost", "leased", job)
            await viewer.sees(job, HOSTILE, "running", r"\x1b[31m")
            await viewer.sees(r"[bold]a[/i] \x1b[2J\x1b]0;title\x07")
            await viewer.sees("loss: 2.5")
            assert viewer.lines("99%") and not viewer.lines("10%") and "\x1b" not in viewer.screen()
            await viewer.sees("s Stop", "r Retry", "w Why", "q Quit")
            await viewer.press("s")
            await viewer.sees(f"Stop {job} ({HOSTILE})?")
            await viewer.press("r", "n", "m")
            await viewer.sees("size: 7")
            local.release("more")
            await viewer.sees("later")
            for size in [(12, 4), (130, 36)]:
                await viewer.pilot.resize_terminal(*size)
            assert not viewer.lines("stopp") and not viewer.lines("retry")
            await viewer.press("s", "y")
            await viewer.sees(job, HOSTILE, "stopped")

    with mock.patch.dict(os.environ, local.env, clear=True):
        asyncio.run(watch())


def test_a_sweep_opens_to_its_trials_and_one_is_explained_and_retried(local):
    fails = "echo 'ModuleNotFoundError: No module named [/b]'; exit 1"
    local.write("t.sh", f'#!/bin/bash\nif [ "$1$CT_ATTEMPT" = --n=11 ]; then {fails}; fi; echo "fine $1"', mode=0o755)
    sweep = local.ct("sweep", local.sweep_file(2, "./t.sh")).stdout.split()[0]

    async def watch():
        async with dashboard(local.project) as viewer:
            await viewer.sees(sweep, "1 failed, 1 succeeded")
            assert not viewer.lines("n=0")
            await viewer.press("enter", "down", "down")
            await viewer.sees(f"{sweep}.2", "failed", "n=1")
            await viewer.press("w")
            await viewer.sees("Fix:")
            await viewer.sees(":1: ModuleNotFoundError: No module named [/b]")
            await viewer.press("escape", "r")
            await viewer.sees("fine --n=1")
            await viewer.sees(f"{sweep}.2", "succeeded", "(attempt 2)")
            await viewer.press("enter")
            await viewer.sees(f"Sweep {sweep}")
            assert not viewer.lines("n=0")

    with mock.patch.dict(os.environ, local.env, clear=True):
        asyncio.run(watch())


def test_a_narrow_screen_tells_trials_apart_and_a_log_that_is_being_read_stands_still(local):
    flood = "seq 99; until [ -e $SCRATCH/more ]; do sleep 0.05; done; seq 100 30000; echo loss=0.5"
    local.write("t.sh", f"#!/bin/bash\n{flood}", mode=0o755)
    parameters = "{epochs: {value: 5}, lr: {values: [1, 2]}}"
    local.write("s.yaml", f"command: [./t.sh]\nmethod: grid\nmetric: {{name: loss}}\nparameters: {parameters}")
    sweep = local.ct("sweep", "s.yaml", "-n", "resnet50-lr0.01").stdout.split()[0]

    async def watch():
        async with dashboard(local.project, (80, 24)) as viewer:
            await viewer.sees("resnet50-lr0.01", "2 running")
            await viewer.press("enter", "down")
            await viewer.sees("│99 ")
            await viewer.press("tab", "home")
            await viewer.sees("paused")
            local.release("more")
            await viewer.sees(f"{sweep}.1", "succeeded", " lr=1 loss=0.5")
            await viewer.sees("loss: 0.5")
            assert viewer.lines("│1 ") and not viewer.lines("epochs")
            await viewer.press("end")
            await viewer.sees("│30000 ")

    with mock.patch.dict(os.environ, local.env, clear=True):
        asyncio.run(watch())


def test_keys_pause_reorder_limit_and_drain_and_tell_what_is_refused(local):
    local.write("t.sh", '#!/bin/bash\n[ "$1" = --n=0 ] || HOLD=go ./job.sh', mode=0o755)
    sweep = local.ct("sweep", local.sweep_file(5, "./t.sh"), "-r", "1", "-n", HOSTILE).stdout.split()[0]

    async def watch():
        async with dashboard(local.project) as viewer:
            await viewer.sees(sweep, "1 running, 3 queued", "; about ", " left")
            await viewer.sees("p Pause", "+- Priority", "e Set", "d Drain")
            await viewer.press("enter", "end")
            await viewer.sees(f"{sweep}.5", "(place 3)")
            await viewer.press("p", "+", "+", "+", "-")
            await viewer.sees(sweep, "running", "(priority 2) (paused)")
            await viewer.sees(f"{sweep}.5", "paused")
            await viewer.press("p")
            await viewer.sees(f"{sweep}.5", "queued")
            for keys, refusal in [
                (["q"], '"q" is not a whole number'),
                (["2", "down", "5"], '"5" is not a duration'),
                (["2", "tab", "tab", "x"], '--add-hosts: "x" is not among'),
            ]:
                await viewer.press("e", *keys, "enter")
                await viewer.sees(refusal)
            await viewer.press("e", "3", "escape", "e")
            await viewer.sees(f"Change {sweep} ({HOSTILE})")
            await viewer.sees("At once", "now 1")
            await viewer.press("2", "enter")
            await viewer.sees(sweep, "2 running, 2 queued")
            await viewer.press("d", *"localhost{1}", "enter")
            await viewer.sees(" 1 ", "leased drained")
            await viewer.press("d", "down", *"localhost", "enter")
            await viewer.sees("localhost is open")
            await viewer.press("e", "down", "1", "s", "enter")
            await viewer.sees(f"{sweep}.2", "failed")

    with mock.patch.dict(os.environ, local.env, clear=True):
        asyncio.run(watch())


def test_a_dead_host_greys_out_while_jobs_are_moved_and_a_gang_is_started(alice):
    alice.configure(ssh_timeout=170)
    alice.write("t.sh", '#!/bin/bash\nif [ "$HOSTNAME" = gpu1 ]; then HOLD=never ./job.sh; fi', mode=0o755)
    alice.ct("sweep", alice.sweep_file(8, "./t.sh"), "-m", "gpu1,gpu2")
    alice.started(2)
    alice.submit("-n", "gang", "-m", "gpu1,gpu2", "--nodes", "2", "true")
    alice.lab["gpu3"].silence()
    argv = alice.lab.laptop_argv([sys.executable, __file__], alice.project)
    done = run(argv, env=alice.env, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stderr


async def _in_the_lab():
    async with dashboard(Path.cwd()) as viewer:
        await viewer.sees("grid", "2 running, 6 succeeded")
        await viewer.sees("gang", "queued")
        await viewer.press("down", "s", "y")
        await viewer.sees("gang", "succeeded", "gpu1", "gpu2")
        await viewer.sees("gpu3", "slow to answer")
        colours = {one.text.strip(): one.style.color for line in viewer.segments() for one in line}
        assert colours["gpu3"].name == GREY != colours["gpu2"].name


def test_it_needs_a_terminal_and_asks_for_no_password_there(alice):
    for words in (["top"], ["top", "--json"]):
        assert "Use `ct gpus` or `ct ps`" in alice.ct(*words, code=2).stderr
    assert "Use `ct gpus` or `ct ps`" in alice.at_terminal("top", "--json").finish(2)
    alice.configure(hosts=["gpu1"], host_config={"gpu1": {"user": "locked"}})
    alice.env.update(TERM="xterm-256color", COLUMNS="130", LINES="30")
    terminal = alice.at_terminal("top")
    terminal.answer("asks for no password", "q")
    assert "password:" not in terminal.finish()


if __name__ == "__main__":
    asyncio.run(_in_the_lab())
