"""Users' own sbatch scripts, against plain sbatch on the same Slurm."""

import re
import shlex

import pytest
from hypothesis import given
from hypothesis import strategies as st

from bench import until
from clustertool.errors import Error
from clustertool.slurm import user_script

TRAIN = """#!/bin/bash
#SBATCH -J "first try" --gres=gpu:2   # a comment
#SBATCH -c3 --mem-per-cpu 100M
#SBATCH --time=1:30:00
##SBATCH -p none
#SBATCH -o logs/%x.%j.log

echo started
#SBATCH --mem=900G
cd "$SLURM_SUBMIT_DIR"
echo "$SLURM_JOB_NAME $SLURM_CPUS_PER_TASK $CUDA_VISIBLE_DEVICES $1 $(cat data.txt)"
echo loss=0.25
"""
NODES = """#!/bin/bash
#SBATCH -N2 --ntasks-per-node=2 --gpus-per-node=1 --mem=300M -t 9
srun bash -c 'echo "$SLURM_PROCID/$SLURM_NTASKS $SLURMD_NODENAME ${RANK:-} ${MASTER_ADDR:-}"' | sort
"""
FIELDS = "NumNodes|NumCPUs|NumTasks|CPUs/Task|TRES|TimeLimit|Partition|TresPerNode|MinMemory\\w+"


def resources(user, slurm_id):
    return re.findall(rf"\b(?:{FIELDS})=\S+", user.lab.admin(f"scontrol show job {slurm_id}").stdout)


@pytest.mark.parametrize("text", [TRAIN, NODES], ids=["one node", "its own srun"])
def test_a_script_gets_and_prints_what_it_does_under_sbatch(user, text):
    login = user.lab["login"]
    for name, content in {"job.sbatch": text, "data.txt": "frozen"}.items():
        user.write(name, content)
        (user.scratch / "alice" / name).write_text(content)
    expected = login.run(
        "cd /scratch/alice; mkdir logs; sbatch -W job.sbatch 'a b' >&2; cat logs/* slurm-* 2>/dev/null || :"
    ).stdout
    job_id = user.submit("-s", "--script", "job.sbatch", "a b")
    user.write("data.txt", "changed")
    user.ct("wait", job_id)
    assert user.ct("logs", job_id).stdout == expected != ""
    assert until(lambda: not user.queue()) and resources(user, 2) == resources(user, 1)
    if text is TRAIN:
        user.ct("fetch", job_id)
        [own] = user.project.glob("ct-runs/**/logs/first try.2.log")
        assert own.read_text() == expected and user.job(job_id)["metrics"] == {"loss": 0.25}


def test_an_array_is_a_sweep_whose_failed_task_can_be_explained_and_retried(user):
    fail = "[ $SLURM_ARRAY_TASK_ID$CT_ATTEMPT != 41 ] || python3 -c 'import absent' || exit"
    say = "echo score=$SLURM_ARRAY_TASK_ID of=$SLURM_ARRAY_TASK_COUNT"
    user.write("a.sh", f"#!/bin/bash\n#SBATCH --array=0-4:4,7%1\n./job.sh\n{fail}\n{say}\n")
    sweep = user.submit("-s", "--script", "a.sh")
    user.ct("wait", sweep, code=1)
    assert user.json("why", sweep)["cause"] == "missing-module"
    user.ct("retry", sweep)
    user.ct("wait", sweep)
    assert [(job["params"], job["metrics"]) for job in user.jobs(sweep)] == [
        ({"task_id": index}, {"score": index, "of": 3}) for index in (0, 4, 7)
    ]
    assert user.most_at_once() == 1


def test_a_script_that_requeues_itself_at_its_warning_goes_on(user):
    trap = "trap 'touch saved; scontrol requeue $SLURM_JOB_ID' USR1"
    text = f"[ -e saved ] && {{ echo resumed $SLURM_RESTART_COUNT; exit; }}\n{trap}\n./job.sh\nsleep 600 & wait"
    user.write("a.sh", f"#!/bin/bash\n#SBATCH -t 30 --signal=B:USR1@60 --requeue\n{text}\n")
    job_id = user.submit("-s", "--script", "a.sh")
    user.ended(1)
    user.lab.admin("scancel -b -s USR1 1")
    user.ct("wait", job_id)
    assert user.ct("logs", job_id).stdout.endswith("resumed 1\n")


def test_a_flag_beats_a_directive_aloud_and_a_directive_that_slurm_rejects_is_named(user):
    user.write("a.sh", "#!/bin/sh\n#SBATCH --gres=gpu:1\n#SBATCH -t 10\n#SBATCH --comment=mine\nsleep 600\n")
    said = user.ct("submit", "-s", "-g", "2", "-t", "20m", "--sbatch=--nice=5", "--script", "a.sh").stderr
    assert "takes the place of --gres=gpu:1 (a.sh, line 2)" in said and "-t takes the place of --time" in said
    assert user.queue("%b %l %k %y") == ["gres:gpu:2 20:00 mine 5"]
    for line in ("--qso=high", "-C nope", "-p nope"):
        user.write("b.sh", f"#!/bin/sh\n#SBATCH -t 10\n#SBATCH {line}\n#SBATCH -c 2\n")
        assert re.search(r"b\.sh\D+3\b.*Correct that line", user.ct("submit", "-s", "--script", "b.sh", code=2).stderr)
    assert len(user.queue()) == len(user.jobs("-a", "-s")) == 1
    assert "-s" in user.ct("submit", "--script", "a.sh", code=2).stderr


@pytest.mark.parametrize(
    ("text", "line", "message"),
    [
        ("#!/bin/sh\r\n#SBATCH -t 5\r\n", 1, "dos2unix"),
        ("#SBATCH -t 5\n", 1, "begins with #!"),
        ("\ufeff#!/bin/sh\n", 1, "byte order mark"),
        ("#!/bin/sh\n\n#SBATCH -t 5 minutes\n", 3, 'would not take "minutes"'),
        ("#!/bin/sh\n#SBATCH -J 'open\n", 2, "not closed"),
        ("#!/bin/sh\n#SBATCH -a 1-9999999\n", 2, "above the limit"),
        ("#!/bin/sh\n#SBATCH hetjob\n", 2, "heterogeneous"),
        ("#!/bin/sh\n#SBATCH --wrap=true\n", 2, "cannot follow"),
    ],
)
def test_a_script_that_cannot_run_is_refused_with_its_line(tmp_path, text, line, message):
    (tmp_path / "a.sh").write_text(text, newline="")
    with pytest.raises(Error, match=rf"a\.sh\D+{line}\b.*{message}"):
        user_script.spec("a.sh", [], str(tmp_path))


@given(st.text(st.characters(codec="ascii", min_codepoint=32, exclude_characters="\\\x7f"), min_size=1))
def test_a_quoted_value_comes_through_as_it_is(value):
    assert list(user_script._words(f"#SBATCH --comment {shlex.quote(value)} # more", 2, "a")) == [
        (2, "--comment"),
        (2, value),
    ]


@given(st.lists(st.text("-=aJtN0159 %,:'\"\\#x", max_size=12), max_size=3))
def test_any_directives_are_read_or_refused(tmp_path_factory, lines):
    folder = tmp_path_factory.getbasetemp()
    (folder / "any.sh").write_text("#!/bin/sh\n" + "".join(f"#SBATCH -{line}\n" for line in lines))
    try:
        assert user_script.spec("any.sh", [], str(folder)).command["argv"] == ["/bin/sh", "any.sh"]
    except Error as error:
        assert "any.sh" in str(error)
