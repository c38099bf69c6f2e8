"""Config files and `-m`."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from clustertool.cli import flags
from clustertool.config import jsonc, schema
from clustertool.config.load import Config, load
from clustertool.config.selection import select
from clustertool.errors import UsageError

EVERY_KEY = """{
  // The lab's machines
  "hosts": ["gpu1.lab", "gpu2.lab", "gpu10.lab", "élan"],  /* four
  of them */
  "host_config": {"gpu10.lab": {"user": "guest", "key": "~/.ssh/guest"}},
  "path": ["~/bin"], "paths": {"gpu2": ["/opt//bin"]},
  "envs": {"all": "A=1", "gpu1": "URL=http://x/#y"},
  "prefix_command": {"gpu": "module load cuda"},
  "commands": {"all": {"python": "python3"}, "élan": {"python3": "python3.6"}},
  "gpu_blacklist": {"gpu1.lab": [0, "1"]},
  "setup": ["true"], "bin_dir": "~/bin",
  "sync": {"exclude": ["*.ckpt"], "use_gitignore": false, "extra": ["~/x"], "no_link": ["out/"], "max_size_mb": 9},
  "nosync_if_exists": {"gpu2": "/no/such/path"}, "data_transfer_nodes": {"gpu2": "dtn"},
  "wandb": {"apikey": "k", "project": "a/b", "add_name_argument": true, "add_name_argumet": true},
  "wandb_ckpt_path": "p", "resume_command": "--restore ${ckpt}",
  "slurm": {"hpc": {"target_dir": "$SCRATCH", "account": "a", "modules": ["m"], "out_dir": "o", "slurm_flags": "",
    "default_partition": "p", "partition_map": {"p": "a,b", "q": ["c"]}, "machines": ["big"], "template": "cscs",
    "gpu_map": {"a100": ["big"]}, "default_cpus_per_gpu": 8, "default_mem_per_gpu": 16, "gpu_flag": "gpus",
    "cscs_auth": {"username": "u", "password": "p", "otp_secret": "s", "url": "https://keys"},},},
  "peers": true, "max_gpus": 4, "notify": {"always": false}, "environment": "auto", "image": "none", "image_mounts": [],
  "login_command": {"gpu1": "kinit"},
  "prepare": "uv sync", "python": {"gpu2": "~/env/bin/python"}, "state_dir": "/big/ct",
  "gpu_free_memory_mib": 100, "gpu_query_timeout": 20, "gpu_ignore_processes": {"gpu2": ["viewer"]},
  "ssh_timeout": {"élan": 30},
}
"""


@pytest.fixture
def read(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    (tmp_path / "project").mkdir()

    def read(text, encoding="utf-8"):
        (tmp_path / "project/cluster.json").write_bytes(text.encode(encoding))
        return load(str(tmp_path / "project"))

    return read


def test_every_key_is_accepted_and_the_right_entry_reaches_each_host(read):
    config = read(EVERY_KEY)
    assert set(config.values) == set(schema.CONFIG) and config.warnings == []
    one, two, ten, other = (config.job_settings(config.host(name)) for name in config.host_names)
    assert [host["envs"] for host in (one, two, ten)] == ["URL=http://x/#y", "A=1", "A=1"]
    assert [host["blacklist"] for host in (one, ten)] == [[0, 1], []]
    assert [host["path"] for host in (one, two)] == [["~/bin"], ["/opt//bin"]]
    assert (ten["prefix_command"], other["prefix_command"]) == ("module load cuda", None)
    assert (one["commands"], other["commands"]) == ({"python": "python3"}, {"python3": "python3.6"})
    assert (one["prepare"], one["python"], two["python"]) == ("uv sync", None, "~/env/bin/python")
    assert config.host("gpu10.lab")[:5] == ("gpu10.lab", False, "guest", "~/.ssh/guest", "/big/ct")


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "utf-16-be", "utf-32", "cp1252"])
@pytest.mark.parametrize("newline", ["\r\n", "\r"])
def test_a_file_means_the_same_however_it_was_saved(read, encoding, newline):
    assert read(EVERY_KEY.replace("\n", newline), encoding).values == read(EVERY_KEY).values


def test_later_files_win_objects_merge_and_excludes_add_up(read, tmp_path):
    home = {
        "hosts": ["a", "b"],
        "envs": {"a": "1", "b": "2"},
        "sync": {"exclude": ["x"], "extra": ["e"]},
        "python": "p",
    }
    (tmp_path / ".cluster.json").write_text(json.dumps(home))
    (tmp_path / "project/.cluster.json").write_text('{"envs": {"a": "3"}, "sync": {"exclude": ["y"]}}')
    config = read('{"hosts": ["b"], "envs": {"a": "4"}, "sync": {"exclude": ["z"], "extra": []}, "python": {"b": "q"}}')
    assert (config.host_names, config.values["envs"], config.warnings) == (["b"], {"a": "4", "b": "2"}, [])
    assert (config.sync.exclude, config.sync.extra) == ([".git*", "x", "y", "z"], [])
    assert config.values["python"] == {"all": "p", "b": "q"}


def test_a_host_written_with_its_user_is_known_without_it(read):
    config = read('{"hosts": ["me@gpu1.lab"], "gpu_blacklist": {"gpu1": [0]}}')
    assert config.job_settings(config.host("me@gpu1.lab"))["blacklist"] == [0] and list(select(config, "gpu1")[0]) == [
        "me@gpu1.lab"
    ]


def test_no_hosts_means_localhost(read):
    config = read("// nothing yet")
    assert config.host_names == ["localhost"] and config.host("localhost").is_local


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('{\n\n"pathz": {}}', 'line 3: unknown key "pathz". Did you mean "paths"?'),
        ('{"sync": {\n"exlude": []}}', 'line 2: unknown key "exlude" in "sync". Did you mean "exclude"?'),
        ('{"Hosts": []}', 'Did you mean "hosts"?'),
        ('{"exclude": []}', 'It belongs in "sync"'),
        ('{"hosts": "gpu1"}', 'line 1: "hosts" must be a list'),
        ('{"hosts": ["a",\n"-oProxyCommand=x"]}', 'line 2: "hosts[1]" must be a host name'),
        ('{"envs": {"all": {"A": 1}}}', '"envs.all" must be text'),
        ('{"gpu_blacklist": {"all": [true]}}', "must be a GPU's index"),
        ('{"slurm": {"x": {}}}', 'needs a "target_dir"'),
        ('{"hosts": []\n"path": []}', "line 1: expected"),
        ('{"hosts": [],\n"hosts": []}', 'line 2: "hosts" is already set on line 1'),
        ("{\n'hosts': []}", "line 2: expected a key"),
        ('{\n"hosts": [\n', "line 2: the bracket that opens here is never closed"),
        ("[]", "the file must be an object"),
        ("[" * 5000, "too deeply"),
    ],
    ids=range(15),
)
def test_a_mistake_is_named_with_its_file_and_line(read, text, message):
    with pytest.raises(UsageError) as caught:
        read(text)
    assert str(caught.value).startswith("cluster.json, line ") and message in str(caught.value)


def test_an_entry_for_a_misspelt_host_is_warned_of(read):
    [warning] = read('{"hosts": ["kratos"],\n"gpu_blacklist": {"kartos": [0]}}').warnings
    assert "line 2" in warning and 'Did you mean "kratos"?' in warning


def bare(node):
    if isinstance(node.value, dict):
        return {key: bare(item) for key, item in node.value.items()}
    return [bare(item) for item in node.value] if isinstance(node.value, list) else node.value


KEYS = st.sampled_from([*schema.CONFIG, "all", "exclude", "template", "target_dir"]) | st.text(max_size=5)
SCALARS = st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False, allow_infinity=False) | st.text()
VALUES = st.recursive(SCALARS, lambda inner: st.lists(inner, max_size=3) | st.dictionaries(KEYS, inner, max_size=3))


@given(VALUES, st.booleans())
def test_any_json_reads_as_json_does(value, escape):
    assert bare(jsonc.parse("/* a */ " + json.dumps(value, indent=1, ensure_ascii=escape) + " // b", "f")) == value


@given(st.dictionaries(KEYS, VALUES, max_size=2), st.text('{}[]",:/*\\\n1a ', max_size=3), st.integers(0, 60))
def test_any_text_is_a_config_or_one_clear_error(value, noise, place):
    text = json.dumps(value)
    try:
        config = Config(schema.check(jsonc.parse(text[:place] + noise + text[place:], "f"), schema.CONFIG, "f"))
    except UsageError as error:
        assert str(error).startswith("f, line ")
    else:
        assert all(config.job_settings(config.host(name))["query_timeout"] > 0 for name in config.host_names)


LAB = Config(
    {"hosts": ["gpu1", "gpu10", "gpu2.lab", "gpu20.lab", "old"], "slurm": {"hpc": {"machines": ["big", "small"]}}}
)


@pytest.mark.parametrize(
    ("text", "chosen"),
    [
        ("old,gpu1", {"gpu1": None, "old": None}),
        ("gpu2, o", {"gpu2.lab": None, "old": None}),
        ("~gpu1,gpu10,gpu2,hpc", {"gpu20.lab": None, "old": None}),
        ("!gpu1,gpu10,gpu20,old", {"gpu2.lab": None}),
        ("gpu1{0;3},old{1-3;7}", {"gpu1": [0, 3], "old": [1, 2, 3, 7]}),
        ("old{0},old{2,1}", {"old": [0, 1, 2]}),
        ("localhost", {"localhost": None}),
    ],
)
def test_m_chooses_hosts_in_config_order(text, chosen):
    assert list(select(LAB, text)[0].items()) == list(chosen.items())


@pytest.mark.parametrize(
    ("text", "excluded"),
    [
        (None, []),
        ("hp", []),
        ("big", ["small"]),
        ("~big", ["big"]),
        ("big,small", []),
        ("~hpc", None),
        ("old", None),
        ("~big,small", None),
    ],
)
def test_m_chooses_a_slurm_target_or_some_of_its_machines(text, excluded):
    assert select(LAB, text)[1].get("hpc") == excluded


def test_an_inverted_gpu_list_keeps_the_hosts_other_gpus():
    chosen = select(LAB, "~old{0;2}")[0]
    assert chosen["old"][:3] == [1, 3, 4] and chosen["gpu1"] is None


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("gpu", "Type more"),
        ("odl", '"old"?'),
        ("big{0}", "Slurm chooses"),
        ("old{3-1}", "no GPU index"),
        ("old{0", "cannot read"),
        ("", "cannot read"),
    ],
)
def test_a_bad_m_says_why(text, message):
    with pytest.raises(UsageError, match=message):
        select(LAB, text)


@given(st.text("~!,{};- 01gpuold", max_size=12))
def test_any_m_chooses_known_hosts_or_is_refused(text):
    try:
        chosen, targets = select(LAB, text)
    except UsageError as error:
        assert "-m" in str(error)
    else:
        assert (chosen or targets) and set(chosen) <= set(LAB.host_names)


@given(st.integers(0, 99), st.integers(0, 23), st.integers(0, 59), st.integers(0, 59))
def test_every_spelling_of_a_duration_agrees(days, hours, minutes, seconds):
    total = ((days * 24 + hours) * 60 + minutes) * 60 + seconds
    clock = f"{minutes:02}:{seconds:02}"
    spellings = [
        f"{days}-{hours:02}:{clock}",
        f"{days * 24 + hours}:{clock}",
        f"{days}d{hours}H{minutes}m{seconds}s",
        f"{total}s",
    ]
    assert {*map(flags.duration, spellings), flags.seconds_or_duration(str(total))} == {total}
