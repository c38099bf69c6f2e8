"""The package as a user gets it."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from clustertool.cli.main import VERBS
from clustertool.config import schema

ROOT = Path(__file__).parents[2]


@pytest.mark.slow
def test_a_wheel_installed_elsewhere_runs_the_example(tmp_path):
    def run(*words, **options):
        done = subprocess.run(words, capture_output=True, text=True, **options)
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    run(sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", tmp_path, cwd=ROOT)
    [wheel] = tmp_path.glob("*.whl")
    run(sys.executable, "-m", "pip", "install", "--no-index", "--no-deps", "--target", tmp_path / "site", wheel)
    project = shutil.copytree(ROOT / "examples/digits", tmp_path / "home/digits")
    path = os.pathsep.join([str(tmp_path / "site/bin"), os.path.dirname(sys.executable), os.defpath])
    env = {"HOME": str(tmp_path / "home"), "PATH": path, "PYTHONPATH": str(tmp_path / "site")}
    assert run("python3", "-c", "import clustertool; print(clustertool.__file__)", env=env).startswith(str(tmp_path))
    # All twelve trials run in cluster/test_sharing.py.
    grid = project / "sweep.yaml"
    grid.write_text(grid.read_text().replace("[1e-4, 1e-3, 1e-2, 1e-1]", "[1e-2]").replace("[8, 32, 128]", "[8, 128]"))
    _, headings, *rows = run("ct", "sweep", "sweep.yaml", "-g", "0", "--wait", cwd=project, env=env).splitlines()
    assert len(rows) == 2 and float(rows[0].split()[headings.split().index("accuracy")]) > 0.95


@pytest.mark.parametrize("verb", VERBS)
def test_the_manual_names_every_flag(verb):
    text = subprocess.check_output([sys.executable, "-m", "clustertool", verb, "--help"], text=True)
    manual = "".join(path.read_text() for path in (ROOT / "docs").glob("*.md"))
    named = re.findall(r"(?m)^  (-[\w-]+)", text)
    assert "-m" in named and ("--json" in named) == (verb != "top")
    assert [flag for flag in named if flag != "-h" and not re.search(rf"[`\[ ]{flag}\b", manual)] == []


def test_the_config_reference_names_every_key():
    reference = (ROOT / "docs/config.md").read_text() + (ROOT / "docs/slurm.md").read_text()
    keys = [*schema.CONFIG, *schema.SLURM, *schema.CONFIG["sync"], *schema.CONFIG["wandb"]]
    assert [key for key in keys if not re.search(rf"[`.]{key}[`.]", reference)] == []
