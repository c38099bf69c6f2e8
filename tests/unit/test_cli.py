"""What the command line says before it asks any host."""

import importlib
import os
import re
from argparse import ArgumentTypeError

import pytest
from hypothesis import given
from hypothesis import strategies as st

from clustertool import Cluster, Receipt, UsageError
from clustertool.cli import flags, main, starting, table
from clustertool.jobs import Jobs

GRID = "program: train.py\nmethod: grid\nparameters: {lr: {values: [1, 2]}}\n"


@pytest.fixture
def ct(tmp_path, monkeypatch, capsys):
    """Runs a verb in this process. Work is not sent anywhere."""

    def queue(_, spec, dry_run=False):
        return Receipt(None, "job", spec.total, 1 if spec.gpus is None else spec.gpus, {"here": spec.total}, 0, 0)

    def run(*words):
        assert main._run(list(words)) == 0
        return capsys.readouterr()

    (tmp_path / "project").mkdir()
    monkeypatch.chdir(tmp_path / "project")
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.delenv("XDG_CACHE_HOME", raising=False)
    monkeypatch.setattr(Jobs, "queue", queue)
    return run


def parser_of(verb):
    parser = flags.Parser(verb, "-", "")
    importlib.import_module(f"clustertool.cli.verbs.{verb}").configure(parser)
    return parser


def test_a_verb_is_found_after_a_switch_and_a_flag():
    assert flags.take_verb(["-a", "-m", "localhost", "ps"], main.VERBS) == ("ps", ["-a", "-m", "localhost"])


@pytest.mark.parametrize("verb", main.VERBS)
def test_every_flag_may_stand_before_its_verb(verb):
    for name, action in parser_of(verb)._option_string_actions.items():
        own = [name] if action.nargs == 0 else [name, "1"]
        for words in (own, [*own, "-m", "localhost"], ["-m", "localhost", *own]):
            assert flags.take_verb([*words, verb], main.VERBS) == (verb, words)


@pytest.mark.parametrize("verb", [None, *main.VERBS])
def test_help_ends_in_one_newline(verb, capsys):
    try:
        code = main._run([*filter(None, [verb]), "--help"])
    except SystemExit as end:
        code = end.code
    assert code == 0 and re.search(r"[^\n]\n\Z", capsys.readouterr().out)


@pytest.mark.parametrize(
    ("line", "said"),
    [
        ("submit --seed 0 --dry-run true", "--seed has no effect on `ct submit`"),
        ("sweep grid.yaml --seed 0 --dry-run", "--seed has no effect, since grid.yaml is a grid"),
        ("shell --seed 1 --dry-run", "--seed has no effect on `ct shell`"),
        ("shell -r2 --wait --dry-run", "-r, --wait have no effect on `ct shell`"),
        ("debug --with pdb --seed=1 --dry-run -- python a.py", "--seed has no effect on `ct debug`"),
        ("debug --with cuda-gdb --seed 1 --dry-run -- ./a", "--seed has no effect on `ct debug`"),
        ("debug --with pdb --port 5000 --dry-run -- python a.py", "--port has no effect"),
        ("init gpu1 -s --dry-run", "-s has no effect on `ct init`"),
        ("completion bash -m gpu1", "-m has no effect on `ct completion`"),
    ],
)
def test_a_flag_that_does_nothing_gets_one_note(ct, tmp_path, line, said):
    (tmp_path / "project/grid.yaml").write_text(GRID)
    notes = ct(*line.split()).err
    assert said in notes and notes.count("no effect") == 1


def test_flags_that_work_get_no_note(ct, tmp_path):
    (tmp_path / "project/random.yaml").write_text(GRID.replace("grid", "random"))
    assert ct("sweep", "random.yaml", "-c", "2", "--seed", "1", "--dry-run").err == ""
    assert ct("submit", "--dry-run", "python", "a.py", "--seed", "1").err == ""


@pytest.mark.parametrize(
    ("line", "unused"),
    [("sweep s.yaml --seed 1 -f -r 2", {"seed", "force"}), ("resume ID -ff", set()), ("cleanup -f -g 2", {"gpus"})],
)
def test_each_wandb_action_knows_the_flags_that_it_ignores(line, unused):
    from clustertool.cli.verbs import wandb

    args = parser_of("wandb").read(line.split())
    assert wandb._unused(args, args.words[0]) & set(args.given) == unused


@given(st.integers(0, 5).flatmap(lambda power: st.floats(0.99, 1.01).map(lambda near: round(near * 1000**power))))
def test_a_size_never_rounds_up_to_the_next_unit(count):
    number, unit = table.size(count).split()
    assert "e" not in number and (unit == "TB" or float(number) < 1000)


def test_sizes_and_spans_turn_over_at_their_limits():
    assert [table.size(count) for count in (999, 999_499, 999_500)] == ["999 B", "999 kB", "1 MB"]
    assert [table.span(seconds) for seconds in (59.9, 3599.9, 86399.9)] == ["59s", "59m59s", "23h59m"]


@pytest.mark.parametrize(
    ("total", "gpus", "said"),
    [(48, 0, "48 trials with no GPU: "), (48, 1, "48 trials with 1 GPU each: "), (1, 2, "1 trial with 2 GPUs on ")],
)
def test_a_receipt_reads_well(capsys, total, gpus, said):
    starting.announce(Receipt("id", "s", total, gpus, {"a": total}, 1, 1), parser_of("sweep").read(["s.yaml"]), "trial")
    assert said in capsys.readouterr().err


@pytest.mark.parametrize(
    "line",
    [
        "submit -c 1000000000000 true",
        f"submit -c {'9' * 5000} true",
        "submit --gpu-memory 10000000 true",
        "submit -t 1000000000000s true",
        "submit -t 10000000-00:00:00 true",
        "wait a --timeout 1000000000000",
        "debug --rank 0,5000 a",
    ],
    ids=lambda line: line[:40],
)
def test_a_number_that_is_too_large_is_refused_as_such(line):
    verb, *words = line.split()
    with pytest.raises(UsageError, match="is above the limit of"):
        parser_of(verb).read(words)


def test_durations_keep_their_values():
    assert list(map(flags.seconds_or_duration, ["1.5", "1h30m", "1-00:01:02"])) == [1.5, 5400, 86462]
    with pytest.raises(ArgumentTypeError, match="not a duration"):
        flags.duration("90")


def test_a_file_that_is_not_utf8_is_read_with_a_warning(ct, tmp_path):
    (tmp_path / "project/s.yaml").write_bytes(GRID.replace("1, 2", "café").encode("cp1252"))
    out, err = ct("sweep", "s.yaml", "--dry-run")
    assert "café" in out and "s.yaml, line 3: it is not UTF-8" in err
    (tmp_path / ".cluster.json").write_bytes('{"envs": "A=café"}'.encode("cp1252"))
    assert "line 1: it is not UTF-8" in ct("submit", "--dry-run", "true").err


def test_a_seed_that_no_host_could_read_is_refused(ct):
    with Cluster() as cluster, pytest.raises(UsageError, match="seed must be a whole number"):
        cluster.sweep("s.yaml", seed="7")


def test_a_cluster_has_all_that_it_had_in_the_first_release(ct):
    methods = """
        submit sweep jobs wait logs stop results run plan_job plan_sweep with_options
        queue why stacks run_in_screen gpus gpus_of list_jobs await_ends stream_logs halt retry fetch clean
        is_ours_to_stop execute torch_versions set_up_environment set_up_login copy gather find_phantoms check_up
    """
    with Cluster() as cluster:
        assert [name for name in methods.split() if not callable(getattr(cluster, name, None))] == []
        assert (cluster.folder, cluster.hosts) == (os.path.realpath("."), ["localhost"])
        assert cluster.config is cluster.fleet.config
        assert not hasattr(cluster, "no_such_method")
