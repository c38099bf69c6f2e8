"""The real Lightning, Accelerate, DeepSpeed and JAX, on the CPU, with no line written for ct."""

import re

import pytest

SQUATTER = "exec python3 -c 'import socket, time; s = socket.create_server((\"\", 29500)); time.sleep(600)'"
# Each prints its rank and a sum over all ranks.
PROGRAMS = {
    "lit.py": """import os, time, torch, lightning
gpus = len(os.environ["CUDA_VISIBLE_DEVICES"].split(","))
class Net(lightning.LightningModule):
    def __init__(self):
        super().__init__()
        self.layer = torch.nn.Linear(1, 1)
    def training_step(self, batch, _):
        print(f"\\nsum {self.global_rank} {self.all_gather(torch.tensor(1)).sum().item()}\\n", end="")
        return self.layer(batch).sum()
    def configure_optimizers(self):
        return torch.optim.SGD(self.parameters(), 0.1)
quiet = dict(logger=False, enable_checkpointing=False, enable_progress_bar=False)
trainer = lightning.Trainer(accelerator="cpu", devices=gpus, num_nodes=int(os.environ["NNODES"]), max_steps=1, **quiet)
trainer.fit(Net(), torch.utils.data.DataLoader(torch.ones(4, 1)))
time.sleep(1)  # A thread of gloo's that frees its last tensor while Python ends aborts the process.
""",
    "gather.py": """import jax
from jax.experimental import multihost_utils
jax.distributed.initialize()
print("sum", jax.process_index(), multihost_utils.process_allgather(jax.numpy.ones((), int)).sum(), flush=True)
""",
    "others.py": """import sys, torch, accelerate, deepspeed
sys.modules["deepspeed.comm.torch"].build_shm_op = lambda: None  # On the CPU, it would compile C++ for a minute.
deepspeed.init_distributed("gloo")
total = torch.tensor(1)
deepspeed.comm.all_reduce(total)
sys.stdout.write(f"\\nsum {deepspeed.comm.get_rank()} {total.item()}\\n")
accelerator = accelerate.Accelerator(cpu=True)
sys.stdout.write(f"\\nsum {accelerator.process_index} {accelerator.reduce(torch.tensor(1)).item()}\\n")
torch.distributed.destroy_process_group()
""",
    "alone.py": """import jax, accelerate
jax.distributed.initialize()
print("sum", jax.process_index(), jax.process_count())
print("sum", accelerate.Accelerator(cpu=True).process_index, accelerate.PartialState().num_processes)
""",
}


@pytest.fixture(params=["alice", "user"], ids=["ssh", "slurm"])
def sums(request):
    user = request.getfixturevalue(request.param)
    user.configure(python=user.lab.python)
    for name, text in PROGRAMS.items():
        user.write(name, text)

    def run(ranks, *words):
        job_id = user.submit(*["-s", "-mem", "2"] * (request.param == "user"), *words)
        done = user.ct("wait", job_id, code=None)
        logs = "".join(user.ct("logs", job_id, "--rank", rank).stdout for rank in range(ranks))
        assert done.returncode == 0, logs + user.ct("why", job_id).stdout
        return sorted(re.findall(r"(?m)^sum (\d+ \d+)$", logs))

    return run


def test_lightning_starts_its_own_ranks_or_takes_cts(sums):
    assert sums(1, "-g", "2", "python", "lit.py") == ["0 2", "1 2"]
    assert sums(2, "-mgpu", "2", "--nodes", "2", "python", "lit.py") == ["0 2", "1 2"]


def test_jax_deepspeed_and_accelerate_take_cts_ranks(sums):
    assert sums(2, "-mgpu", "2", "--nodes", "2", "python gather.py && python others.py") == ["0 2"] * 3 + ["1 2"] * 3
    assert sums(1, "-g", "2", "python", "alone.py") == ["0 1"] * 2


@pytest.mark.parametrize("sums", ["alice"], indirect=True)
def test_their_own_launchers_take_the_jobs_port_and_not_29500(sums, alice):
    alice.lab["gpu1"].spawn(SQUATTER, user="bob")
    for launcher in ("deepspeed --num_gpus 2", "accelerate launch --multi_gpu --num_processes 2"):
        assert sums(1, "-m", "gpu1", "-g", "2", f"{launcher} others.py") == ["0 2"] * 2 + ["1 2"] * 2
