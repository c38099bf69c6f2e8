"""Every rule has a message that it must know, and a look-alike that it must leave alone. All are model-labelled."""

import pytest

from clustertool.host.why import rules
from clustertool.host.why.diagnosis import Source, diagnose
from clustertool.host.why.words import WORDS

CAUSES = """port-in-use rendezvous-timeout network-interface infiniband missing-module missing-library missing-file
bad-arguments wandb-auth host-oom gpu-oom shm-too-small disk-full too-many-open-files collective-timeout
collective-mismatch ddp-unused-parameters duplicate-gpu invalid-device gpu-busy driver-mismatch gpu-arch-mismatch
cuda-assert cuda-illegal-access gpu-hardware time-limit preempted node-failure hangup logout-cleanup killed
user-exception segfault peer-died unknown none version-mismatch env-setup script-error build-failed launch-mismatch
cuda-fork no-internet hub-auth hub-rate-limit permission-denied stale-file-handle corrupt-data corrupt-checkpoint
checkpoint-mismatch checkpoint-weights-only nan-loss dtype-mismatch device-mismatch stalled"""

# A rule's name, its message and a look-alike. `!` stands for "RuntimeError: ". After ` @ ` comes the last frame.
TABLE = """
slurm time limit
    slurmstepd: error: *** JOB 7 ON a1 CANCELLED AT 2030-01-01T00:00:00 DUE TO TIME LIMIT ***
    slurmstepd: error: *** JOB 7 ON a1 CANCELLED AT 2030-01-01T00:00:00 ***
other time limit
    =>> PBS: job killed: walltime 61 exceeded limit 60
    Job has not timed out. Ran 3 minutes
report of a time limit
    State: TIMEOUT (exit code 0)
    connection state: timeout
report of an oom
    JobState=OUT_OF_MEMORY Reason=OutOfMemory
    retry_state=OUT_OF_MEMORY
report of preemption
    State: PREEMPTED (exit code 0)
    the last run's state: preempted
slurm preemption
    [2030-01-01T00:00:00.1] error: *** STEP 7.0 ON a1 CANCELLED AT 2030-01-01T00:00:00 DUE TO PREEMPTION ***
    slurmstepd: error: *** JOB 7 ON a1 CANCELLED AT 2030-01-01T00:00:00 DUE TO JOB REQUEUE ***
submitit preemption
    Caught signal SIGUSR2 on a1: this job is preempted.
    this job is preemptible
slurm node failure
    srun: error: Node failure on a2
    retry_states = TIMEOUT,NODE_FAIL
slurm oom
    slurmstepd: error: Detected 2 oom-kill event(s) in StepId=7.batch cgroup.
    slurmstepd: error: Exceeded step memory limit at some point.
kernel oom
    Out of memory: Killed process 77 (python3)
    "OOMKilled": false,
shared memory removed
    !unable to open shared memory object </torch_1_2_3> in read-write mode: No such file or directory (2)
    !unable to open shared memory object </torch_1_2_3> in read-write mode: Too many open files (24)
semaphore removed
    FileNotFoundError: [Errno 2] in SemLock._rebuild
    FileNotFoundError: [Errno 2] No such file or directory: 'SemLock.txt'
kernel assertion
    !CUDA error: device-side assert triggered
    Compile with `TORCH_USE_CUDA_DSA` to enable device-side assertions.
kernel assertion's text
    Loss.cu:9: nll: block: [0,0,0], thread: [3,0,0] Assertion `t >= 0 && t < n_classes` failed.
    python: tree.c:40: grow: Assertion `n > 0' failed.
peer's memory
    !CUDA error: Invalid access of peer GPU memory over nvlink or a hardware error
    !CUDA error: peer access is not supported between these two devices
gpu fault
    !CUDA error: uncorrectable ECC error encountered
    uncorrectable ECC errors: 0
illegal access
    !CUDA error: an illegal memory access was encountered
    !CUDA error: an illegal instruction was encountered
gpu memory
    torch.OutOfMemoryError: CUDA out of memory. Tried to allocate 20.00 MiB.
    sqlite3.OperationalError: out of memory
no room for cublas
    !CUDA error: CUBLAS_STATUS_NOT_INITIALIZED when calling `cublasCreate(handle)`
    !CUDA error: CUBLAS_STATUS_INVALID_VALUE
duplicate gpu
    !Duplicate GPU detected : rank 2 and rank 3 both on CUDA device 1000
    ncclInvalidUsage: This usually reflects invalid usage of NCCL library.
gpu busy
    !CUDA error: all CUDA-capable devices are busy or unavailable
    OSError: [Errno 16] Device or resource busy: '.nfs01'
driver
    !Error 802: system not yet initialized
    !Default process group has not been initialized
architecture
    !CUDA error: no kernel image is available for execution on the device
    !No available kernel. Aborting execution.
device number
    !CUDA error: invalid device ordinal
    !Invalid device string: 'cuda:x'
no device
    !No CUDA GPUs are available
    GPU available: False, used: False
shared memory
    !DataLoader worker (pid 9) is killed by signal: Bus error.
    UserWarning: There appear to be 2 leaked shared_memory objects
no space in /dev/shm
    OSError: [Errno 28] No space left on device: '/dev/shm/cache'
    OSError: [Errno 28] No space left on device: '/scratch/torch_cache'
no space
    OSError: [Errno 122] Disk quota exceeded
    OSError: [Errno 28] No space left on device: inotify watch limit reached
checkpoint cut short
    !PytorchStreamWriter failed writing file data/3: file write failed
    !PytorchStreamReader failed reading zip archive
open files
    !received 0 items of ancdata
    ValueError: too many values to unpack
ib memory
    !Call to ibv_reg_mr failed with error Cannot allocate memory
    NCCL WARN Failed to open libibverbs.so[.1]
ib transfer
    !NET/IB : Got completion from peer 10.9.9.9<1> with error 12
    NET/IB : No device found.
allocation
    !DefaultCPUAllocator: can't allocate memory: you tried to allocate 9000000000000 bytes.
    ImportError: libgomp.so.1: cannot allocate memory in static TLS block
worker segfault
    ERROR: Unexpected segmentation fault encountered in worker.
    ValueError: segmentation mask is empty
worker hung up on
    !DataLoader worker (pid 9) is killed by signal: Hangup.
    !DataLoader worker (pid 9) is killed by signal: Aborted.
worker killed
    !DataLoader worker (pid 9) is killed by signal: Killed.
    !DataLoader timed out after 5 seconds
unused parameters
    !Expected to have finished reduction in the prior iteration before starting a new one.
    !Expected to mark a variable ready only once.
mismatch
    !Detected mismatch between collectives on ranks.
    !size mismatch for head.weight
models differ
    !DDP expects same model across all ranks, but Rank 0 has 4 params, while rank 1 has inconsistent 6 params.
    !DDP expects same model across all ranks, but Rank 0 has 4 params, while rank 1 has inconsistent 0 params.
models not compared
    !DDP expects same model across all ranks, but Rank 0 has 4 params, while rank 1 has inconsistent 0 params.
    !the optimizer has 0 params
watchdog
    [Rank 1] Watchdog caught collective operation timeout: WorkNCCL(SeqNum=1)
    Watchdog thread started
barrier's peer
    !Rank 1 failed to pass monitoredBarrier in 900 ms. Original exception: Connection closed by peer
    !Rank 1 failed to pass monitoredBarrier in 900 ms
at the barrier
    !Rank 2 successfully reached monitoredBarrier, but received errors while waiting
    !monitoredBarrier is only implemented for GLOO
collective
    !Timed out waiting 900ms for recv operation to complete
    waiting for the upload operation to complete
gloo's socket
    ![gloo/transport/tcp/pair.cc:1] Read timeout [10.9.9.9]:5
    ![storage.cc:1] Read timeout [10.9.9.9]:5
rank 0 is late
    !retrieving ncclUniqueId from [0], but store->get('0') got error: wait timeout after 900ms
    !retrieving ncclUniqueId from [0], but store->get('0') got error: Connection reset by peer
port
    OSError: [Errno 98] Address already in use
    OSError: [Errno 99] Cannot assign requested address
listening
    !The server socket has failed to listen on any local network address.
    !The server socket has failed to listen on any local network address. port: 80, name: EACCES
interface
    !Unable to find address for: eth9
    Warning: Unable to resolve hostname to a (local) address. Using the loopback address as fallback.
gloo cannot connect
    !Gloo connectFullMesh failed with Connection refused, remote=[127.0.1.1]:5
    !Gloo connectFullMesh failed with Connection closed by peer
nccl cannot connect
    !socketStartConnect: Connect to 172.17.0.9<5> failed
    socketPollConnect: connect returned Connection refused, retrying (1/34)
no route
    !No route to host
    urllib.error.URLError: <urlopen error [Errno 101] Network is unreachable>
rendezvous
    torch.distributed.DistStoreError: Timed out after 61 seconds waiting for clients. 3/4 clients joined.
    The node 'a' has failed to send a keep-alive heartbeat due to an error of type RendezvousTimeoutError.
store
    !Socket Timeout
    redis.TimeoutError: socket timeout
wandb
    wandb.errors.UsageError: No API key configured.
    wandb: W&B API key is configured.
wandb refuses
    wandb.errors.CommError: no access (Error 401: Unauthorized)
    requests.HTTPError: 401 Client Error: Unauthorized for url
wandb denies
    wandb.errors.CommError: returned error 403: permission denied
    wandb.errors.Error: [Errno 13] Permission denied: '/w/wandb'
library
    ImportError: libGL.so.1: cannot open shared object file: No such file or directory
    NET/Plugin: libnccl-net.so: cannot open shared object file: No such file or directory
loader
    python: error while loading shared libraries: libpython3.9.so.1.0: cannot open it
    ValueError: error while loading shared weights
python -m
    /usr/bin/python3: No module named trainer
    optional: No module named 'apex'
module
    ModuleNotFoundError: No module named 'timm'
    AttributeError: module 'timm' has no attribute 'make'
advice to install
    ImportError: Please install apex to use this optimizer.
    ImportError: cannot import name 'a' from 'b' (/installed/b.py)
argparse
    fit.py: error: argument --lr: invalid float value: 'x'
    kernel.cpp:3: error: too few template arguments
jsonargparse
    error: Parser key "trainer.devices": expected an int
    ValueError: validation failed: the split is empty
other parsers
    Error: No such option: --rate
    warning: no such option in this version, left out
unused arguments
    ValueError: Some specified arguments are not used by the HfArgumentParser: ['--x']
    Some weights were not used when initializing the model
script
    python: can't open file '/w/fit.py': [Errno 2] No such file or directory
    python: can't open file '/w/fit.py': [Errno 13] Permission denied
launcher
    job.sh: line 3: torchrun: command not found
    job.sh: line 3: module: command not found
command
    job.sh: line 3: ./fit: No such file or directory
    tokenizer not found in the cache
file
    FileNotFoundError: [Errno 2] No such file or directory: 'a.csv'
    PermissionError: [Errno 13] Permission denied: 'a.csv'
peer
    !Connection closed by peer [10.9.9.9]:5
    requests.exceptions.ConnectionError: Connection reset by peer
worker gone
    !DataLoader worker (pid(s) 9) exited unexpectedly
    !the simulator exited unexpectedly
nccl error
    !NCCL error: unhandled system error
    !Distributed package doesn't have NCCL built in
cuda error
    !CUDA error: unspecified launch failure
    !Expected all tensors to be on the same device, but found cuda:0 and cpu
no cudnn engine
    !GET was unable to find an engine to execute this computation
    ValueError: unable to find a tokenizer
cuda is off
    AssertionError: CUDA is not available
    KeyError: 'cuda'
hydra
    Error locating target 'nets.Tiny', see chained exception above.
    no error locating target pixels
wandb failed
    wandb.errors.CommError: timed out
    Exception: a problem
pipe
    BrokenPipeError: [Errno 32] Broken pipe
    ValueError: broken pipeline
interrupt
    KeyboardInterrupt
    InterruptedError: [Errno 4] Interrupted system call
ray's oom
    (raylet) 2 Workers (tasks / actors) killed due to memory pressure (OOM), 0 Workers crashed
    (raylet) 0 Workers (tasks / actors) killed due to memory pressure (OOM), 2 Workers crashed
ray's lost node
    The node with id 1a has been marked dead because the detector has missed too many heartbeats
    the link has been marked dead because it is old
rocm's memory fault
    Memory access fault by GPU node-2 on address 0x7f00. Reason: Write access to a read-only page.
    memory access by GPU is slow
no room for vllm
    ValueError: The max seq len (9) is larger than the number of tokens that can be stored in KV cache (4).
    ValueError: unknown kv cache dtype
tensorflow's memory
    jaxlib.xla_extension.XlaRuntimeError: RESOURCE_EXHAUSTED: Failed to allocate request for 2.00GiB
    grpc.RpcError: RESOURCE_EXHAUSTED: quota for memory reads is used up
jax's coordinator
    jaxlib.XlaRuntimeError: DEADLINE_EXCEEDED: Barrier timed out. Id: register
    google.ApiError: DEADLINE_EXCEEDED: the query took too long
jax's peer
    !UNAVAILABLE: The following tasks are unhealthy (stopped sending heartbeats)
    !all tasks are healthy
actor gone
    ray.exceptions.ActorDiedError: The actor died unexpectedly before finishing this task.
    ValueError: the actor has no critic
engine gone
    !Engine core initialization failed. See root cause above.
    !engine is not set
graph failed
    tensorflow.errors.InvalidArgumentError: Graph execution error
    ValueError: the graph is empty
dos line ends
    fit.sh: line 2: $'\\r': command not found
    fit.sh: line 2: nvtop: command not found
shell syntax
    fit.sh: line 9: syntax error: unexpected end of file
    sqlite3.OperationalError: near "x": syntax error
broken continuation
    fit.sh: line 4: --lr: command not found
    fit.sh: line 4: nvcc-12: command not found
wrong interpreter
    fit.sh: 3: source: not found
    fit.sh: 3: nvtop: not found
conda
    EnvironmentNameNotFound: Could not find conda environment: nets
    + conda init bash
module load
    ERROR: Unable to locate a modulefile for 'cuda/99'
    Lmod is automatically replacing "gcc/9" with "gcc/12".
the config's modules
    ct: `module load cuda9` failed. Check the config
    module load cuda9
activation
    fit.sh: line 3: .venv/bin/activate: No such file or directory
    fit.sh: line 3: activations.txt: No such file or directory
broken python
    Fatal Python error: init_fs_encoding: failed to get the Python codec
    LookupError: unknown encodings
compiler
    ops.cu:1:10: fatal error: cusparse.h: No such file or directory
    fatal error: the run is over
build
    OSError: CUDA_HOME environment variable is not set.
    !building the model failed
compiler's exit
    subprocess.CalledProcessError: Command '['/usr/bin/gcc', '-I/v/python3', 'a.c']' returned non-zero exit status 1.
    subprocess.CalledProcessError: Command '['git', 'status']' returned non-zero exit status 1.
unbuilt extension
    ImportError: /c/torch_extensions/py311/adam.so: cannot open shared object file: No such file or directory
    ImportError: libGL.so.1: cannot open shared object file: No such file or directory
no launcher
    ValueError: You set `devices=4` in Lightning, but the number of tasks per node configured in SLURM differs
    ValueError: the number of labels does not match the number of images
no rank variable
    KeyError: 'LOCAL_RANK'
    KeyError: 'ranking'
world size
    AssertionError: world size (6) is not divisible by tensor parallel size (4)
    AssertionError: batch size (6) is not divisible by 4
srun's step
    srun: error: Unable to create step for job 8: More processors requested than permitted
    srun: error: Unable to create step for job 8: Job/step already completing or completed
no main guard
    !An attempt has been made to start a new process before the current one is ready
    !an attempt to read has failed
fork
    !Cannot re-initialize CUDA in forked subprocess.
    !cannot re-initialize the tokenizer
forked worker
    !CUDA error: initialization error
    !weight initialization error
hub's limit
    HfHubHTTPError: 429 Client Error: Too Many Requests for url: https://huggingface.co/api/models/a
    HfHubHTTPError: 500 Server Error for url: https://huggingface.co/api/models/a4290
torch hub's limit
    urllib.error.HTTPError: HTTP Error 403: rate limit exceeded
    urllib.error.HTTPError: HTTP Error 404: Not Found
hub refuses
    OSError: a/b is not a local folder and is not a valid model identifier listed on the hub
    OSError: a gated unit needs an even size
hub's status
    HTTPError: 401 Client Error: Unauthorized for url: https://huggingface.co/a/b
    HTTPError: 401 Client Error: Unauthorized for url: https://example.org/a/b
hub unreachable
    ConnectionError: Couldn't reach 'glue' on the Hub (ConnectTimeout)
    ValueError: the target is out of reach
no way out
    requests.exceptions.ConnectionError: HTTPSConnectionPool(host='example.org'): Max retries exceeded with url: /a
    requests.exceptions.ConnectionError: HTTPConnectionPool(host='localhost'): Max retries exceeded with url: /a
no name
    fatal: unable to access 'https://example.org/a.git/': Could not resolve host: example.org
    could not resolve the config
no name for a download
    socket.gaierror: [Errno -3] Try again @ /v/lib/python3.11/http/client.py connect
    socket.gaierror: [Errno -3] Try again @ /home/ada/peers.py find
wandb unreachable
    wandb.errors.CommError: Run initialization has timed out after 90.0 sec.
    wandb: Network error resolved after 0:00:09, resuming normal operation.
binary interface
    !operator torchvision::nms does not exist
    !operator + is not defined for these
torch's symbols
    ImportError: /v/flash.so: undefined symbol: _ZN3c104cuda9SetDeviceEi
    ImportError: /v/a.so: undefined symbol: png_read
cudnn's version
    !cuDNN version incompatibility: PyTorch was compiled against (9, 1, 0) but found (8, 9, 2)
    cuDNN version: 90100
stated version
    ImportError: tokenizers>=0.21,<0.22 is required for this module, but found tokenizers==0.19.1.
    !a tensor was modified by an inplace operation: it is at version 2; expected version 1 instead
unknown architecture
    ValueError: The checkpoint has model type `new` but Transformers does not recognize this architecture.
    ValueError: unknown architecture resnet51
removed
    ValueError: `training_epoch_end` has been removed in v2.0.0.
    ValueError: sample 12 has been removed from the index
name in a package
    ImportError: cannot import name 'Cache' from 'nets' (/v/site-packages/nets/__init__.py)
    ImportError: cannot import name 'Cache' from 'nets' (/home/ada/nets/__init__.py)
import in a package
    AttributeError: type object 'A' has no attribute 'b' @ /v/site-packages/nets/a.py <module>
    AttributeError: type object 'A' has no attribute 'b' @ /home/ada/a.py <module>
module's attribute
    AttributeError: module 'nets' has no attribute 'b' @ /v/site-packages/peft/a.py load
    AttributeError: module 'nets' has no attribute 'b' @ /home/ada/a.py load
library's attribute
    AttributeError: module 'torch' has no attribute 'float8_e4m3fn'
    AttributeError: module 'torchy' has no attribute 'a'
keyword between packages
    TypeError: load() got an unexpected keyword argument 'a' @ /v/site-packages/peft/a.py load
    TypeError: Net.forward() got an unexpected keyword argument 'a' @ /v/site-packages/torch/a.py call
library's keyword
    TypeError: TrainingArguments.__init__() got an unexpected keyword argument 'evaluation_strategy'
    TypeError: Net.__init__() got an unexpected keyword argument 'widht'
newer python
    TypeError: 'type' object is not subscriptable
    TypeError: 'NoneType' object is not subscriptable
part of a package
    ModuleNotFoundError: No module named 'torch._six'
    ModuleNotFoundError: No module named 'torch'
not a pickle
    _pickle.UnpicklingError: Weights only load failed. WeightsUnpickler error: Unsupported operand 118
    _pickle.UnpicklingError: Weights only load failed. WeightsUnpickler error: Unsupported operand 149
weights only
    _pickle.UnpicklingError: Weights only load failed. This file can still be loaded
    ValueError: the loss has weights only for two classes
damaged checkpoint
    safetensors_rust.SafetensorError: Error while deserializing header: MetadataIncompleteBuffer
    safetensors_rust.SafetensorError: device meta is invalid
damage while loading weights
    EOFError: Ran out of input @ /v/site-packages/torch/serialization.py _legacy_load
    EOFError: Ran out of input @ /home/ada/a.py load
state dict
    ValueError: loaded state dict contains a parameter group that doesn't match the size of optimizer's group
    !size mismatch, m1: [4 x 8], m2: [9 x 2]
shape of a parameter
    ValueError: Cannot load unet because conv_in.weight expected shape (4, 9), but got (4, 4).
    ValueError: expected shape (4, 9), but got (4, 4)
damaged data
    pyarrow.lib.ArrowInvalid: Parquet magic bytes not found in footer.
    ValueError: the image is too small
damage while reading data
    json.decoder.JSONDecodeError: Expecting value @ /v/site-packages/datasets/json.py read
    json.decoder.JSONDecodeError: Expecting value @ /home/ada/config.py read
damaged image
    struct.error: unpack requires 4 bytes @ /v/site-packages/PIL/PngImagePlugin.py read
    struct.error: unpack requires 4 bytes @ /home/ada/a.py read
damaged file
    zipfile.BadZipFile: File is not a zip file
    ValueError: bad file name
damaged pickle
    _pickle.UnpicklingError: invalid load key, 'v'.
    KeyError: 'load'
loss scale
    FloatingPointError: Minimum loss scale reached (0.0001).
    Overflow. Reducing loss scale to 8192.0
stopped at a nan
    Loss is nan, stopping training
    Loss is nan, skipping this batch
nan
    !Function 'LogBackward0' returned nan values in its 0th output.
    AssertionError: No inf checks were recorded for this optimizer's grads.
device
    !Expected all tensors to be on the same device, but found cuda:0 and cpu
    !Expected all tensors to have the same size
tensor types on two devices
    !Input type (torch.FloatTensor) and weight type (torch.cuda.FloatTensor) should be the same
    !Input type (torch.cuda.HalfTensor) and weight type (torch.cuda.FloatTensor) should be the same
dtype
    !mat1 and mat2 must have the same dtype, but got Float and BFloat16
    !mat1 and mat2 shapes cannot be multiplied (4x8 and 9x2)
dtype by name
    !"LayerNormKernelImpl" not implemented for 'Half'
    !"sort" not implemented for 'SparseCPU'
stale handle
    OSError: [Errno 116] Stale file handle: '/c/a'
    !a stale gradient
not executable
    job.sh: line 3: ./fit.sh: Permission denied
    find: 'private': Permission denied
permission
    OSError: [Errno 30] Read-only file system: '/opt/a'
    git@example.org: Permission denied (publickey).
hydra's grammar
    no viable alternative at input '[1,'
    no viable candidate was found
path taken for a hub's name
    HFValidationError: Repo id must use alphanumeric chars: './out/'
    ValueError: id must be a number
"""
LINES = [line.strip().replace("!", "RuntimeError: ") for line in TABLE.strip().splitlines()]
CASES = {name: (hit, miss) for name, hit, miss in zip(LINES[::3], LINES[1::3], LINES[2::3])}


def test_every_rule_has_a_case_and_every_cause_has_words():
    assert sorted(CASES) == sorted(rule.name for rule in rules.RULES)
    assert set(WORDS) == set(CAUSES.split())
    assert set(WORDS) - {rule.cause for rule in rules.RULES} == {"none", "stalled"}  # See test_why_decisions.py.


ORDINARY = [
    "TypeError: evaluate() got an unexpected keyword argument 'a' @ /site-packages/torch/a.py decorate_context",
    "TypeError: Net.__init__() got an unexpected keyword argument 'a' @ /site-packages/hydra/a.py _call_target",
    "AttributeError: module 'torch' has no attribute 'tensro'. Did you mean: 'tensor'?",
    "ValueError: BatchNorm requires batch_size >= 2",
    "KeyError: '/c/huggingface/images/401.jpg'",
    "KeyError: '/c/huggingface/images/429.jpg'",
    "KeyError: 'cuda_home'",
    "ValueError: please launch with --config",
    "ValueError: max_grad_norm must be a number or inf",
    "requests.exceptions.RetryError: Max retries exceeded with url: /a (Caused by ResponseError('too many 500'))",
]


@pytest.mark.parametrize("text", ORDINARY)
def test_an_ordinary_bug_gets_no_other_cause(text):
    message, _, frame = text.partition(" @ ")
    assert rules.match(message, frame.lower()) is None


@pytest.mark.parametrize("rule", rules.RULES, ids=[rule.name for rule in rules.RULES])
def test_a_rule_knows_its_message_and_not_the_look_alike(rule, tmp_path):
    (hit, _, frame), (miss, _, other) = (text.partition(" @ ") for text in CASES[rule.name])
    assert rules.match(hit, frame.lower()) is rule and rules.match(miss, other.lower()) is not rule
    log = tmp_path / "log"
    above = '  File "{}", line 1, in {}'.format(*frame.split()) if frame else "step 1 loss=0.50"
    log.write_text(f"{above}\n{hit}\n")
    verdict = diagnose([Source("log", str(log))])
    assert (verdict["cause"], verdict["rank"]) == (rule.cause, 0 if rule.name == "rank 0 is late" else None)
    assert verdict["evidence"] == [{"source": "log", "line": 2, "text": hit}]
    assert verdict["fix"] and "{}" not in verdict["summary"] + verdict["fix"]
