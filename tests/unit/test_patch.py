"""A patch leads from one version of the code to the other, and gives no secret away."""

import subprocess
import tempfile
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from clustertool.config import secrets
from clustertool.host.files import store
from clustertool.sync import patch

NAMES = st.sampled_from(["a.py", "d/b c", 'q"\\', "t\tü"])
TEXTS = st.lists(st.sampled_from(["x", "\n", "\n", "\r\n", "\r", "\f", "\u2028", "--- a", "@@", "\\"])).map("".join)


def code(folder, files):
    rows = []
    folder.mkdir()
    for name, data in files.items():
        (folder / name).parent.mkdir(exist_ok=True)
        (folder / name).write_bytes(data)
        rows.append((name, store.hash_of_file(str(folder / name)), len(data), 0o644, 0))
    return patch.Code({"files": rows, "links": [], "folders": []}, str(folder))


@settings(max_examples=60)
@given(*[st.dictionaries(NAMES, TEXTS.map(str.encode))] * 2)
def test_git_applies_it(old, new):
    with tempfile.TemporaryDirectory() as top:
        a, b = Path(top, "a"), Path(top, "b")
        text = "".join(one.text for one in patch.between(code(a, old), code(b, new), []))
        assert bool(text) == (old != new)
        if text:
            subprocess.run(["git", "apply", "--whitespace=nowarn"], input=text.encode(), cwd=a, check=True)
        assert {str(path.relative_to(a)): path.read_bytes() for path in a.rglob("*") if path.is_file()} == new


@pytest.mark.parametrize(
    "data, remark",
    [
        (b"\0", "not UTF-8"),
        (b"\xff", "not UTF-8"),
        (b"x" * 1_000_001, "large"),
        (b"-----BEGIN PRIVATE KEY-----", "key"),
    ],
    ids=["zero", "latin", "large", "key"],
)
def test_a_file_that_is_not_shown_is_still_named(tmp_path, data, remark):
    [found] = patch.between(code(tmp_path / "a", {"f": b"text"}), code(tmp_path / "b", {"f": data}), [])
    assert (found.path, found.text) == ("f", "") and remark in found.remark


@pytest.mark.parametrize(
    "line, is_python, shown",
    [
        ("HF_TOKEN=hunter2\n", False, "HF_TOKEN=[secret]\n"),
        ("SERVICE_KEY=hunter2", False, "SERVICE_KEY=[secret]"),
        ('SORT_KEY = "loss"', True, None),
        ("  api_key: hunter2", False, "  api_key: [secret]"),
        ('{"password": "hunter2"}', False, '{"password": "[secret]"}'),
        ("os.environ['WANDB_API_KEY'] = 'hunter2'", True, "os.environ['WANDB_API_KEY'] = '[secret]'"),
        ('API_KEY: str = "hunter2"', True, 'API_KEY: str = "[secret]"'),
        ('connect("db", password=args.password)', True, None),
        ('API_KEY = os.environ["API_KEY"]', True, None),
        ("max_tokens: 100000", False, None),
    ],
)
def test_secrets_in_files(line, is_python, shown):
    assert secrets.hide_in_file(line, [], is_python) == (shown or line)
