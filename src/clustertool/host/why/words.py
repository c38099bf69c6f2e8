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
    "version-mismatch": (
        "packages do not fit each other: {}",
        "Install versions that were released together: those that the project pins, or python -m pip check to find "
        "the pair. ct diff shows what changed since a job that worked.",
    ),
    "env-setup": (
        "the environment was not set up: {}",
        "A job's shell reads no ~/.bashrc. Check the environment's name and path on that host, and activate it in the "
        "script.",
    ),
    "script-error": (
        "the shell could not run the script: {}",
        "Mend that line. bash -n FILE checks a script's syntax.",
    ),
    "build-failed": (
        "code that is compiled at run time failed to build: {}",
        "The first compiler error says why. The job needs gcc, ninja, and an nvcc that suits torch's CUDA and the GPU "
        "(CUDA_HOME). Then delete ~/.cache/torch_extensions.",
    ),
    "launch-mismatch": (
        "it was not started the way it expects: {}",
        "Start it with torchrun, or ct submit -mgpu N, and give the launcher, Slurm and the program the same numbers "
        "of nodes and GPUs.",
    ),
    "cuda-fork": (
        "a forked process used CUDA",
        "Keep CUDA out of datasets and workers, or start them by spawn: multiprocessing_context='spawn' for a "
        "DataLoader, VLLM_WORKER_MULTIPROC_METHOD=spawn for vLLM.",
    ),
    "no-internet": (
        "a download or a service was out of reach",
        "Many compute nodes have no way out. Download on the login node first, and run offline (HF_HUB_OFFLINE=1), or "
        "set the site's https_proxy.",
    ),
    "hub-auth": (
        "the model hub refused access",
        "Check the repository's name, accept its terms on its page, and give the job a token that may read it: "
        "HF_TOKEN.",
    ),
    "hub-rate-limit": (
        "the model hub's rate limit was reached",
        "Download once, into a cache that all jobs share, and run them with HF_HUB_OFFLINE=1. HF_TOKEN raises the "
        "limit.",
    ),
    "permission-denied": (
        "permission was denied {}",
        "Check the owner and mode of that path and its folders, or write to a folder of your own.",
    ),
    "stale-file-handle": (
        "a file on a shared disk was replaced while it was open",
        "Keep caches on each node's own disk (TRITON_CACHE_DIR, TORCHINDUCTOR_CACHE_DIR), let only one rank write a "
        "file, and run it again.",
    ),
    "corrupt-data": (
        "a data file is damaged: {}",
        "Print each path before it is read to find the file. Download or copy it again, or leave it out.",
    ),
    "corrupt-checkpoint": (
        "a checkpoint is damaged or incomplete",
        "Resume from an earlier one, or download it again (git lfs pull, if it is only a pointer). Save under another "
        "name and rename, from one rank only.",
    ),
    "checkpoint-mismatch": (
        "the checkpoint does not fit the model",
        "Use the config and the code that it was saved with. Keys that differ by module. or _orig_mod. come from DDP "
        "or torch.compile: strip that prefix.",
    ),
    "checkpoint-weights-only": (
        "torch.load refused a checkpoint that holds more than tensors",
        "If you trust the file, pass weights_only=False, or set TORCH_FORCE_NO_WEIGHTS_ONLY_LOAD=1. "
        "torch.serialization.add_safe_globals allows single classes.",
    ),
    "nan-loss": (
        "training diverged: {}",
        "Lower the learning rate, add warm-up or clip gradients, use bf16 in place of fp16, and look for NaN in data.",
    ),
    "dtype-mismatch": (
        "tensors have the wrong number type: {}",
        "Cast inputs to the model's dtype, or run the forward pass under autocast. Labels and indices must be long.",
    ),
    "device-mismatch": (
        "tensors are on different devices",
        "Move the model, the batch and each new tensor to one device. Do not use device_map='auto' when training with "
        "several ranks.",
    ),
    "stalled": (
        "it made no progress {}",
        "If it was only slow, raise --stall. Output that a pipe buffers, or that goes outside the job's folders, "
        "is not seen.",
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

# Where one cause has several kinds: a pattern for the evidence, and the fix. Here `{}` stands for the general one.
KINDS: Dict[Cause, Dict[str, str]] = {
    "user-exception": {
        r"not compiled with CUDA": "This torch is built for the CPU alone. Install a build for CUDA.",
        r"BdbQuit|EOF when reading a line": "A job has no terminal. Take out breakpoint() or input(), or use ct debug.",
    },
    "env-setup": {
        r"(?i)lmod|module": "Find the module's name and what it needs with module spider or module avail. If module "
        "itself is unknown, begin the script with #!/bin/bash -l.",
        r"(?i)conda init|mamba.*init|conda activate|conda: |'activate'": "Before conda activate, source "
        "CONDA_FOLDER/etc/profile.d/conda.sh in the script: a job's shell reads no ~/.bashrc.",
        r"encodings|init_": "Unset PYTHONHOME and PYTHONPATH, or make the environment again.",
    },
    "script-error": {
        r"\\r|\^M|DOS line|set: -: |^: ": "The script has Windows line ends. Convert it with dos2unix FILE.",
        r": ( +|--?\w\S*|\S+=\S*): ": "A line of a long command lacks its backslash, or a space or a comment follows "
        "the backslash. The program ran without the arguments after it.",
        r"Illegal option|Syntax error|Bad |: not found": "sh ran it, and it is written for bash. Begin it with "
        "#!/bin/bash, or run bash FILE.",
        r"(?i)interpreter|exec format|import|#!|cannot execute": "Check the script's first line: it must name an "
        "interpreter that the host has, and end without a carriage return.",
        r"unbound|not set": "Set that variable, or give it a default: ${NAME:-}.",
    },
    "build-failed": {
        r"Python\.h": "Python's headers are missing. Install python3-dev, or use a Python from uv or conda.",
        r"-lcuda\b": "The linker cannot find libcuda.so. Add CUDA's lib64/stubs to LIBRARY_PATH.",
        r"libdevice": "Set XLA_FLAGS=--xla_gpu_cuda_data_dir to the CUDA folder that holds nvvm/libdevice.",
    },
    "version-mismatch": {
        r"deprecated alias|was removed in|has no attribute|has been removed": "The code uses a name that the installed "
        "version lacks. Mend that line, or install the version that it was written for.",
        r"(?i)numpy|_ARRAY_API": "A package was built for another numpy. Upgrade it, or install 'numpy<2'. {}",
        r"(?i)cudnn": "Another cuDNN version than the framework's own was loaded. Take it out of LD_LIBRARY_PATH, and "
        "unload its module.",
        r"undefined symbol|torchvision": "Install that package again, in the version that was built for this torch.",
    },
    "launch-mismatch": {
        r"bootstrapping|An attempt has been": "Put the script's work under if __name__ == '__main__':.",
        r"not (been )?initialized": "Call init_process_group first, or leave out distributed calls and SyncBatchNorm "
        "in a single process. {}",
    },
    "no-internet": {
        r"(?i)wandb": "This host cannot reach W&B. Set WANDB_MODE=offline and wandb sync later, or set https_proxy."
    },
    "permission-denied": {
        r"huggingface|\.cache": "Set HF_HOME and XDG_CACHE_HOME to a folder of your own, and check that HOME is set.",
        r"\.(sh|py): Perm": "Make it executable with chmod +x, or put its interpreter before it.",
    },
    "corrupt-data": {
        r"(?i)image|png|jpe?g": "Open every image once to find the damaged ones, and replace or drop them."
    },
    "dtype-mismatch": {
        r"unscale FP16": "With fp16 mixed precision, keep the trained weights in float32. Or train in bf16.",
        r"implemented for": "That operation lacks this dtype on this device. Cast its input, or move it to the GPU.",
    },
    "gpu-oom": {
        r"(?i)cache|gpu.memory.utilization": "Lower vLLM's max_model_len, fit gpu_memory_utilization to what is free, "
        "or spread the model with tensor_parallel_size.",
        r"RESOURCE_EXHAUSTED|ResourceExhausted|OOM when": "Use a smaller batch. Where jobs share a GPU, set "
        "TF_FORCE_GPU_ALLOW_GROWTH=true or XLA_PYTHON_CLIENT_PREALLOCATE=false.",
    },
    "cuda-illegal-access": {
        r"fault by GPU|HSA_|HIP": "Run with AMD_SERIALIZE_KERNEL=3 to find the kernel. Suspect custom kernels, and "
        "indices out of range."
    },
    "missing-file": {
        r"(?i)repo id|path_or_model_id": "That path is no folder on this host, so it was taken for a hub's name. {}"
    },
    "bad-arguments": {
        r"viable|mismatched input|extraneous input|token recog": "Hydra could not parse an override. Quote a value "
        "with = , ( [ or spaces twice: 'key=\"a=b\"'.",
        r"unrecognized.*--local.rank": "The launcher adds that flag. Accept both --local-rank and --local_rank, or "
        "use torchrun.",
    },
}
