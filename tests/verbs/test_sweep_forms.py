"""Sweeps of a grid, of a list of commands and of `trials`, from the command line to the program."""

import json

import numpy
import pytest

import clustertool

SHOW = 'import json, sys\nprint(json.dumps(sys.argv[1:]))\nprint("size=%d" % len(sys.argv[-1]))\n'
ODD = 'it\'s "a" $(touch ran) \\ b'


def argvs(user, trials):
    return [json.loads(user.ct("logs", trial["id"]).stdout.splitlines()[0]) for trial in trials]


@pytest.mark.parametrize("line", [["python3", "show.py", "{tag}", "<{tag}>"], ['python3 show.py {tag} "<{tag}>"']])
def test_a_grid_needs_no_file(site, line):
    site.write("show.py", SHOW)
    flags = ["--grid", f"tag={ODD}", "--grid", "lr=1e-3,1.100", "--metric", "size", "--goal", "max"]
    planned = site.json("sweep", "--dry-run", *flags, *line)["commands"]
    result = site.json("sweep", "--wait", *flags, *line)
    trials = result["trials"]
    assert (result["metric"], result["goal"], trials[0]["name"]) == ("size", "maximize", "show")
    assert [trial["params"] for trial in trials] == [{"tag": ODD, "lr": 1.1}, {"tag": ODD, "lr": 0.001}]
    assert argvs(site, trials) == [[ODD, f"<{ODD}>", f"--lr={lr}"] for lr in ("1.100", "1e-3")]
    assert [trial["command"] for trial in reversed(trials)] == planned


def test_each_line_is_a_trial_though_another_fails(site):
    site.write("show.py", SHOW)
    text = "\ufeffno-such-program\r\n\r\n# Next.\r\npython3 show.py \\\r\n $((6 * 7)) # Why.\r\npython3 show.py 'a b c'"
    words = ["sweep", "--commands", "-", "--metric", "size", "--goal", "max"]
    planned = site.ct(*words, "--dry-run", stdin=text.encode()).stdout.splitlines()[1:]
    assert planned == ["no-such-program", "python3 show.py $((6 * 7))", "python3 show.py 'a b c'"]
    trials = json.loads(site.ct(*words, "--wait", "--json", stdin=text.encode(), code=1).stdout)["trials"]
    assert [(trial["command"], trial["exit_code"]) for trial in trials] == [
        *zip(planned[::-1], [0, 0, 127], strict=True)
    ]
    assert argvs(site, trials[:2]) == [["a b c"], ["42"]]


def test_what_would_fail_every_trial_is_refused(local):
    local.write("all.txt", "python3 gone.py 1\npython3 gone.py 2\n")
    local.write("ranks.txt", "true\ntorchrun t.py\n")
    for words, message in [
        (["--commands", "all.txt"], "gone.py is neither"),
        (["--commands", "ranks.txt", "-mgpu", "2"], "torchrun starts its own ranks"),
        (["--commands", "none.txt"], "cannot read it"),
        (["--grid", "a=1", "--env", "A={a}", "true"], "env A={a}"),
    ]:
        assert message in local.ct("sweep", *words, code=2).stderr
    local.write("show.py", SHOW)
    assert local.ct("sweep", "--dry-run", "--grid", "s=show", "python3", "{s}.py").stderr == ""


def test_words_after_the_dashes_follow_a_files_command(local):
    local.write("show.py", SHOW)
    local.write("s.yaml", "program: show.py\ndescription: why\ntrials: [{a: 1}, {a: 2, b: x}]")
    trials = local.json("sweep", "s.yaml", "--wait", "--", "--wait", ODD)["trials"]
    assert argvs(local, trials) == [["--a=1", "--wait", ODD], ["--a=2", "--b=x", "--wait", ODD]]
    assert trials[0]["description"] == "why"
    assert local.json("sweep", "--dry-run", "--", "s.yaml")["commands"][0] == "python show.py --a=1"


def test_the_api_has_the_same_forms(local, monkeypatch):
    for name, value in local.env.items():
        monkeypatch.setenv(name, value)
    for name in ("XDG_CACHE_HOME", "XDG_STATE_HOME"):
        monkeypatch.delenv(name, raising=False)
    local.write("list.txt", "echo a\n")
    with clustertool.Cluster(local.project) as cluster:
        grid = {"x": numpy.arange(2), "tag": ["007"]}
        sweeps = [
            cluster.sweep(grid=grid, command=["echo", "score={x}"], metric="score", goal="max"),
            cluster.sweep(grid=["x=1e-3"], command="echo {x}", arguments=["a b"]),
            cluster.sweep(commands=(f"echo {n}" for n in range(2))),
            cluster.sweep(commands="list.txt", arguments=["b"]),
        ]
        assert [[job.command for job in cluster.wait(sweep)] for sweep in sweeps] == [
            ["echo score=0 --tag=007", "echo score=1 --tag=007"],
            ["echo 1e-3 'a b'"],
            ["echo 0", "echo 1"],
            ["echo a b"],
        ]
        assert [(row["x"], row["tag"]) for row in cluster.results(sweeps[0])] == [(1, "007"), (0, "007")]
        for wrong in [
            *({"grid": {"x": values}, "command": "true"} for values in (1, "ab", [], [1, 1.0], [object()], ["\0"])),
            *({"commands": lines} for lines in (1, [], [["true"]], ["a\nb"])),
            *({}, {"file": 1}, {"grid": "x=1", "command": "true"}, {"grid": {"x": [1]}}, {"grid": {}, "command": "a"}),
            *({"commands": ["a"], key: "b"} for key in ("command", "arguments", "goal")),
        ]:
            with pytest.raises(clustertool.UsageError):
                cluster.sweep(**wrong)
