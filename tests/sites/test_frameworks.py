"""The real Lightning, Accelerate, DeepSpeed and JAX, on the CPU, with no line written for ct."""

import re

import pytest

# Each prints its rank and a sum over all ranks.
PROGRAMS = {
    "lit.py": """import os, torch, lightning
gpus = len(os.environ["CUDA_VISIBLE_DEVICES"].split(","))
class Net(lightning.LightningModule):
    def __init__(self):
        super().__init__()
        self.layer = torch.nn.Linear(1, 1)
    def training_step(self, batch, _):
        print(f"\\nsum {self.global_rank} {self.all_gather(torch.tensor(1)).sum().item()}", flush=True)
        return self.layer(batch).sum()
    def configure_optimizers(self):
        return torch.optim.SGD(self.parameters(), 0.1)
quiet = dict(logger=False, enable_checkpointing=False, enable_progress_bar=False)
trainer = lightning.Trainer(accelerator="cpu", devices=gpus, num_nodes=int(os.environ["NNODES"]), max_steps=1, **quiet)
trainer.fit(Net(), torch.utils.data.DataLoader(torch.ones(4, 1)))
""",
    "gather.py": """import jax
from jax.experimental import multihost_utils
jax.distributed.initialize()
print("sum", jax.process_index(), multihost_utils.process_allgather(jax.numpy.ones((), int)).sum(), flush=True)
""",
    "others.py": """import torch, accelerate, deepspeed
deepspeed.comm.torch.build_shm_op = lambda: None  # Only on the CPU, it would compile C++ for a minute.
deepspeed.init_distributed("gloo")
total = torch.tensor(1)
deepspeed.comm.all_reduce(total)
print("sum", deepspeed.comm.get_rank(), total.item(), flush=True)
accelerator = accelerate.Accelerator(cpu=True)
print("sum", accelerator.process_index, accelerator.reduce(torch.tensor(1)).item(), flush=True)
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
        assert done.returncode == 0, logs
        return sorted(re.findall(r"(?m)^sum (\d+ \d+)$", logs))

    return run


def test_lightning_starts_its_own_ranks_or_takes_cts(sums):
    assert sums(1, "-g", "2", "python", "lit.py") == ["0 2", "1 2"]
    assert sums(2, "-mgpu", "2", "--nodes", "2", "python", "lit.py") == ["0 2", "1 2"]


def test_jax_deepspeed_and_accelerate_take_cts_ranks(sums):
    assert sums(2, "-mgpu", "2", "--nodes", "2", "python gather.py && python others.py") == ["0 2"] * 3 + ["1 2"] * 3
    assert sums(1, "-g", "2", "python", "alone.py") == ["0 1"] * 2
