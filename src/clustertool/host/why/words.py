"""For each cause, what happened and the fix that suits any job. `{}` stands for the thing at fault."""

from typing import Dict, Tuple

from ..state.codes import Cause

WORDS: Dict[Cause, Tuple[str, str]] = {
    "port-in-use": (
        "port {} is already in use",
        "Choose a free port (MASTER_PORT, or torchrun's --master_port), or use torchrun --standalone on one node. "
        "Some scripts ignore MASTER_PORT.",
    ),
    "rendezvous-timeout": (
        "the ranks never all met",
        "Check that every node started, that the node count is right, and that all of them can reach the master's "
        "address and port.",
    ),
    "network-interface": (
        "could not reach a peer {}",
        "Set NCCL_SOCKET_IFNAME and GLOO_SOCKET_IFNAME to the interface that the nodes share, and check the firewall.",
    ),
    "infiniband": (
        "InfiniBand failed",
        "Check the link with ibstat, and that ulimit -l is unlimited. NCCL_IB_DISABLE=1 falls back to sockets, which "
        "are slower.",
    ),
    "missing-module": (
        "module {} is not installed",
        "Install it for the Python that runs the job, or list it in requirements.txt and submit with "
        "--environment auto. torchrun may belong to another Python: python -m "
        "torch.distributed.run does not.",
    ),
    "missing-library": (
        "shared library {} could not be loaded",
        "Install it, or rebuild the package that needs it against this torch and CUDA. Check LD_LIBRARY_PATH for "
        "other versions.",
    ),
    "missing-file": (
        "file {} was not found",
        "Check the path and the working folder, and that every node has the file.",
    ),
    "bad-arguments": ("the command line was refused: {}", "Compare the command with the program's --help."),
    "wandb-auth": (
        "W&B has no valid API key",
        "Run wandb login on the host, or set WANDB_API_KEY. WANDB_MODE=offline needs no key.",
    ),
    "host-oom": (
        "the host ran out of memory",
        "Ask for more memory (Slurm's --mem), or use less: fewer DataLoader workers, and no copy of the data in each "
        "rank.",
    ),
    "gpu-oom": (
        "out of GPU memory {}",
        "Use a smaller batch, mixed precision or activation checkpointing. Load checkpoints with map_location='cpu'.",
    ),
    "shm-too-small": (
        "/dev/shm is too small",
        "Enlarge /dev/shm (Docker's --shm-size or --ipc=host), or use fewer DataLoader workers.",
    ),
    "disk-full": ("the disk or the quota is full {}", "Free space, keep fewer checkpoints, or write to another disk."),
    "too-many-open-files": (
        "too many open files",
        "Raise ulimit -n, or call torch.multiprocessing.set_sharing_strategy('file_system').",
    ),
    "collective-timeout": (
        "a collective timed out",
        "Find what the late rank was doing: the ranks that report a timeout only waited. If it was just slow, raise "
        "init_process_group's timeout. If all stalled at once, try NCCL_P2P_DISABLE=1.",
    ),
    "collective-mismatch": (
        "the ranks disagree on a collective or on the model",
        "Make every rank call the same collectives in the same order, with the same shapes. "
        "TORCH_DISTRIBUTED_DEBUG=DETAIL shows where they part.",
    ),
    "ddp-unused-parameters": (
        "DDP has parameters that got no gradient",
        "Freeze or remove them, or pass find_unused_parameters=True. TORCH_DISTRIBUTED_DEBUG=INFO names them.",
    ),
    "duplicate-gpu": (
        "two ranks use the same GPU",
        "Call torch.cuda.set_device(LOCAL_RANK) first, and start no more ranks than there are GPUs.",
    ),
    "invalid-device": (
        "the GPU that was asked for is not there",
        "Start no more ranks on a node than it has visible GPUs, and choose by LOCAL_RANK. Check CUDA_VISIBLE_DEVICES.",
    ),
    "gpu-busy": (
        "the GPU is busy or unavailable",
        "In exclusive mode a GPU takes one process. Use a free one, and keep other ranks off GPU 0.",
    ),
    "driver-mismatch": (
        "the NVIDIA driver does not suit this CUDA",
        "Install a torch built for the CUDA version that nvidia-smi shows, or have the driver updated. After an "
        "update, the host needs a reboot.",
    ),
    "gpu-arch-mismatch": (
        "this build has no code for the GPU",
        "Install a torch, and extensions, built for this GPU (TORCH_CUDA_ARCH_LIST), or use another type of GPU.",
    ),
    "cuda-assert": (
        "a CUDA kernel's assertion failed {}",
        "Check that labels, token ids and indices are in range. CUDA_LAUNCH_BLOCKING=1 shows the true line.",
    ),
    "cuda-illegal-access": (
        "a CUDA kernel accessed memory illegally",
        "Run with CUDA_LAUNCH_BLOCKING=1 to find the kernel. Suspect custom kernels, and tensors of over 2**31 "
        "elements.",
    ),
    "gpu-hardware": (
        "a GPU has a hardware fault",
        "Use another GPU or host, and tell the administrator: this one needs a reset or a repair.",
    ),
    "time-limit": ("the time limit ran out", "Ask for more time (Slurm's --time), or save checkpoints and resume."),
    "preempted": ("Slurm preempted the job", "Save checkpoints and submit with --requeue, or use another partition."),
    "node-failure": ("a node failed", "Submit the job again, without that node, and resume from a checkpoint."),
    "hangup": (
        "the terminal closed (SIGHUP)",
        "Start the job in tmux or screen, or with ct submit. nohup does not protect torchrun.",
    ),
    "logout-cleanup": (
        "the host removed the job's shared memory or processes at a logout",
        "Run loginctl enable-linger on the host, or have RemoveIPC=no and KillUserProcesses=no set in logind.conf.",
    ),
    "killed": ("killed by {}", "Something outside the program ended it: a user, a scheduler or a container's runtime."),
    "user-exception": ("{}", "Mend the exception in the program."),
    "segfault": (
        "segmentation fault",
        "Run with PYTHONFAULTHANDLER=1 to see where. Try num_workers=0, and other versions of the native packages.",
    ),
    "peer-died": (
        "another process died first, and its error is not in these logs",
        "Pass the logs of all nodes. If none shows an error, check the network between them.",
    ),
    "unknown": ("{}", "Pass every node's stdout and stderr. Under Slurm, sacct shows how the job ended."),
    "none": ("nothing failed", "Nothing to do."),
}
