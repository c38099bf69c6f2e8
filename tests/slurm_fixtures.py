import pytest

from bench import JOB, Researcher
from lab import SlurmLab, why_no_slurm


def running_lab(accounting):
    if reason := why_no_slurm():
        pytest.skip(f"the Slurm test cluster cannot run here. {reason}")
    with SlurmLab(accounting) as lab:
        yield lab


@pytest.fixture(scope="session")
def whole_slurm_lab():
    yield from running_lab(accounting=False)


@pytest.fixture(scope="session")
def whole_accounted_lab():
    yield from running_lab(accounting=True)


@pytest.fixture
def slurm_lab(whole_slurm_lab):
    whole_slurm_lab.reset()
    return whole_slurm_lab


@pytest.fixture
def accounted_lab(whole_accounted_lab):
    whole_accounted_lab.reset()
    return whole_accounted_lab


def researcher_on(lab, folder):
    """Her only host is the Slurm target. Its `SCRATCH` is left to the login shell, so job.sh is told another way."""
    alice = Researcher(folder / "alice", lab, envs={})
    alice.write("job.sh", JOB.replace("$SCRATCH", "/scratch"), mode=0o755)

    def configure_target(**settings):
        target = {"target_dir": "$SCRATCH", "template": "stanford", **settings}
        alice.configure(slurm={"login": {key: value for key, value in target.items() if value is not None}})

    alice.configure_target = configure_target
    alice.queue = lambda fields="%i": lab.admin(f"squeue -hr -o '{fields}'").stdout.splitlines()
    configure_target()
    return alice


@pytest.fixture
def user(slurm_lab, tmp_path, warm):
    warm(slurm_lab.scratch / "alice", ".clustertool", True)
    return researcher_on(slurm_lab, tmp_path)


@pytest.fixture
def accounted(accounted_lab, tmp_path, warm):
    warm(accounted_lab.scratch / "alice", ".clustertool", True)
    return researcher_on(accounted_lab, tmp_path)
