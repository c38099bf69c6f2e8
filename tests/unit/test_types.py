"""mypy refuses the slips that are easiest to make across the wire and in records."""

import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
# A file, some of its text, what takes its place, and what mypy must say of that file.
FAULTS = {
    "a misspelt key on the host": ("host/daemon/dispatcher.py", '["code"]', '["cdoe"]', 'no key "cdoe"'),
    "a misspelt key on the laptop": ("queue/work.py", '["submitted_at"]', '["submited_at"]', 'no key "submited_at"'),
    "an unknown call": ("queue/repair.py", "calls.moves.confirm", "calls.moves.confrim", 'no attribute "confrim"'),
    "a wrong argument's name": ("queue/control.py", "grace=grace", "graze=grace", 'keyword argument "graze"'),
    "a wrong argument's type": ("queue/facts.py", "batch_id=work.id", "batch_id=work.count", 'incompatible type "int"'),
    "a wrong result field": ("queue/cleaning.py", '["unfetched"]', '["unfetchd"]', '"unfetchd" is not a'),
    "an unknown state": (
        "host/daemon/admission.py",
        'open_rows("running")',
        'open_rows("runing")',
        "Literal['runing']",
    ),
    "an unknown cause": ("host/job/attempt.py", 'ending="behind"', 'ending="behnid"', "Literal['behnid']"),
    "an unknown kind of record": ("host/daemon/supervisor.py", '"warned"', '"wraned"', "Literal['wraned']"),
    "a record without a required key": ("host/state/batch.py", 'kind="cancel", ', "", 'Missing key "kind"'),
}


@pytest.mark.slow
def test_mypy_refuses_each_planted_fault_and_nothing_else(tmp_path):
    shutil.copytree(ROOT / "src", tmp_path / "src", ignore=shutil.ignore_patterns("__pycache__"))
    shutil.copy(ROOT / "pyproject.toml", tmp_path)
    if (ROOT / ".mypy_cache").exists():  # It checks only what differs.
        shutil.copytree(ROOT / ".mypy_cache", tmp_path / ".mypy_cache")
    for file, right, wrong, _ in FAULTS.values():
        path = tmp_path / "src/clustertool" / file
        assert right in path.read_text(), file
        path.write_text(path.read_text().replace(right, wrong, 1))
    said = subprocess.run([sys.executable, "-m", "mypy"], cwd=tmp_path, capture_output=True, text=True).stdout
    errors = re.findall(r"(?m)^src/clustertool/(\S+):\d+: error: (.*)", said)
    missed = [
        name
        for name, (file, *_, words) in FAULTS.items()
        if not any(file == one and words in text for one, text in errors)
    ]
    assert not missed and {file for file, _ in errors} == {file for file, *_ in FAULTS.values()}, said
