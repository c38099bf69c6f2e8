"""What a job prints when its script, its packages, its launch or its downloads are not in order."""

from typing import Tuple

from ..state.codes import Cause
from .rule import rule

_SHELL = r"^(\S+: (eval: )?line \d+|-?\S*sh|\S+: \d+(: \S+\.sh)?): "
_PREPARED: Tuple[Cause, ...] = ("env-setup", "script-error")
_STATUS = r"(error|status\w*|http/[\d.]+)\W+({0})\b(?![./])|\b({0}) (client error|too many|unauth|forbid)"
_HUB = r"huggingface|hf\.co|hf-mirror|hfhub|hf_hub|hugging face"
_WEB = r"https?\b|httpx|httpcore|urlopen|urllib|requests\.|aiohttp|max retries|connectionpool|botocore|curl|wget"
# In a trail: the last frame only passes a call on; it is another of an installed package; that is being imported.
_WRAPPER = r"(-packages/(hydra|fire|click|typer|ray|joblib|absl|jax|mm\w+)/\S+ \S+| _*(decorat|wrap|inner|call)\w*)$"
_IN_PACKAGE = rf"^(?!.*{_WRAPPER}).*-packages/\S+ \S+$"
_IMPORTING = r"-packages/\S+ <module>$"

# fmt: off
FIRST = (
    # Scripts
    rule("dos line ends", "script-error", "$'\\r'", "\\r': ", "\\r\u2019: ", "^m: ", "dos line breaks",
         ": invalid option", ": command not found", ": not found",
         needs=r"\\r['\u2019]|\^m: |dos line breaks|set: -: inv|^: (invalid option|(command )?not found)"),
    rule("shell syntax", "script-error", "syntax error", "unexpected eof while looking", "bad substitution",
         "unbound variable", "illegal option -o", "parameter not set", "bad for loop variable",
         needs=_SHELL, flags="fatal"),
    rule("broken continuation", "script-error", "not found", "no such file or directory", flags="fatal",
         needs=_SHELL + r"( +| ?--?[a-z]\S*| ?[+~]*[a-z_]\w*\.[\w.]+=\S*): (command not|not found|no such file)"),
    rule("wrong interpreter", "script-error", "bad interpreter", "exec format error", ": not found", "import-im6",
         "import: command not found", "first line must start with #!", "cannot execute: required file not found",
         needs=r"bad interp|exec format|import-im6|first line|cannot exec|: (source|\[\[|import|function|shopt): "),

    # Environments
    rule("conda", "env-setup", "conda init", "conda activate'", "environmentnamenotfound", "shell not initialized",
         "could not find conda environment", "environmentlocationnotfound", "not a conda environment",
         "cannot activate, prefix does not exist", "mamba init", "mamba shell init", "invalid choice: 'activate'",
         unless="^[+#>]|managed by"),
    rule("module load", "env-setup", "lmod has detected the following error", "unable to locate a modulefile",
         "module(s) are unknown", "module cannot be loaded due to", "cannot be loaded as requested",
         "conflicts with the currently loaded module"),
    rule("the config's modules", "env-setup", "ct: `module load", flags="fatal"),
    rule("activation", "env-setup", "not found", "no such file or directory",
         needs=_SHELL + r"(\.: )?(\S*/)?(conda|mamba|micromamba|module|ml|activate|conda\.sh|workon|spack): "),
    rule("broken python", "env-setup", "no module named 'encodings'", "init_fs_encoding", "init_import_site",
         flags="fatal"),

    # Builds
    rule("compiler", "build-failed", "nvcc fatal", "ninja: build stopped", "fatal error: ", "cannot find -l",
         "unsupported gnu version", "libdevice not found", "ptxas fatal", "nvrtc: error", "cc1plus",
         needs=r"nvcc|ninja|fatal error: \S+\.(h|hpp|cuh)\b|cannot find -l|gnu version|libdevice|ptxas|nvrtc|cc1"),
    rule("build", "build-failed", "error building extension", "error compiling objects", "cudamismatchexception",
         "ninja is required", "cuda_home", "failed to find c compiler", "cppcompileerror", "c++ compile error",
         "invalidcxxcompiler", "no working c++ compiler", "the detected cuda version", "unable to jit load",
         "failed building wheel", "failed to build installable", "jit compilation failed", "ninja build failed",
         "does not match the version torch was compiled with", "ptxas", "compileexception", "nvrtc_error",
         "could not find nvcc", "cuda_path", "could not build wheels", "nvcc was not found",
         unless="warning|keyerror|cuda_(home|path)=", flags="raised", by=["build-failed"]),
    rule("compiler's exit", "build-failed", "non-zero exit", "no such file or directory", "permission denied",
         "failed with exit", flags="raised",
         needs=r"(command '?\[?|directory: |denied: )'(\S*[/-])?(gcc|g\+\+|c\+\+|cc|clang|nvcc|hipcc|ninja|which)'",
         by=["build-failed"]),
    rule("unbuilt extension", "build-failed", "cannot open shared object file", "no module named",
         needs=r"torch_extensions/", flags="follows raised"),

    # Launches
    rule("no launcher", "launch-mismatch", "expected, but not set", "default process group has not been initialized",
         "default process group is not initialized", "initialize the default process group twice",
         "in `trainer` does not match", "in lightning, but the number of tasks", "this is not supported. hint",
         "does not match the number of", "please launch", "must be launched", "should be launched", "launch with",
         "coordinator_address should be defined", "number of processes must be defined",
         "not compatible with an interactive environment", "please use force_torchrun", "use `force_torchrun",
         "lightning attempted to launch new distributed processes", "please make sure you use `torchrun",
         "in any distributed mode", "rank parameter missing", "is not equal to micro_batch_per_gpu", flags="raised",
         unless=r"number of (?!tasks|nodes|processes must|gpus|devices)"
         r"|launch(ed)?\b(?!.*(torchrun|distributed|accelerate|deepspeed|srun|mpirun|processes))"),
    rule("no rank variable", "launch-mismatch", "keyerror", flags="raised",
         needs=r"keyerror: '(local_rank|rank|world_size|master_(addr|port)|slurm_\w+|ompi_\w+|local_world_size)'"),
    rule("world size", "launch-mismatch", "world size", "world_size", flags="raised",
         needs=r"world.size.{0,40}(divisible|must (be equal|match)|(is )?not equal|does not match)"),
    rule("srun's step", "launch-mismatch", "unable to create step for job",
         needs="more processors|node config|invalid gen"),
    rule("no main guard", "launch-mismatch", "has finished its bootstrapping phase",
         "an attempt has been made to start", flags="raised"),
    rule("fork", "cuda-fork", "re-initialize cuda in forked", "re-initialize xpu in forked", "fork-based multiproc",
         "can't create new processes if cuda is already init", "cuda has been initialized before the `notebook_l",
         "must use the 'spawn' start method", flags="raised"),
    rule("forked worker", "cuda-fork", "cuda error: initialization error", "cuda error (3): initialization error",
         by=["driver-mismatch", "gpu-hardware"]),

    # Accounts and the network
    rule("wandb", "wandb-auth", "api_key not configured", "no api key configured", "api key must be",
         "api key must have", "wandb_api_key invalid"),
    rule("wandb refuses", "wandb-auth", "401", "not logged in", "authenticationerror", "permission_error",
         "invalid api key", "relogin", "api key",
         needs=r"(wandb|w&b).*(\b401\b|not logged in|authenticationerror|permission_error|invalid.{0,12}api key)"),
    rule("wandb denies", "wandb-auth", "forbidden", "permission denied", "not have permission",
         needs=r"(wandb\.|wandb: error|w&b|commerror).*(\b403\b|permission denied|not have permission)",
         unless=r"errno 13|permissionerror|\b404\b"),
    rule("hub's limit", "hub-rate-limit", "429", "too many requests", "rate limit", "rate-limit",
         needs=rf"^(?=.*({_HUB}|we had to rate)).*({_STATUS.format(429)}|too many requests|rate.limit)"),
    rule("torch hub's limit", "hub-rate-limit", "http error 403: rate limit", "http error 429", "429 client error",
         flags="raised"),
    rule("hub refuses", "hub-auth", "gated repo", "gatedrepoerror", "gated dataset", "localtokennotfounderror",
         "is not a valid model identifier", "repositorynotfounderror", "invalid user token", "token is required",
         "token must be specified", "you must be authenticated", "must login to the hugging face",
         "is restricted. you must", "is restricted and you are not", "awaiting a review from the repo", flags="raised"),
    rule("hub's status", "hub-auth", "401", "403", "unauthorized", "invalid credentials", flags="raised",
         needs=rf"^(?=.*({_HUB})).*({_STATUS.format('40[13]')}|unauthorized|invalid credentials)",
         unless="proxy|tunnel"),
    rule("hub unreachable", "no-internet", "couldn't connect to 'http", "couldn't reach", "offlinemodeisenabled",
         "offline mode is enabled", "check your internet connection", "internet connection is on", "url fetch failure",
         "outgoing traffic has been disabled", "trying to locate the file", "check your connection", flags="raised"),
    rule("no way out", "no-internet", "name or service not known", "temporary failure in name resolution",
         "network is unreachable", "no route to host", "timed out", "connecttimeout", "connecterror", "proxyerror",
         "nameresolutionerror", "failed to establish a new connection", "could not connect to the endpoint",
         "cannot connect to host", "tunnel connection failed", "urlopen error", "max retries exceeded with url",
         needs=_WEB,
         unless=r"localhost|127\.0\.0\.1|0\.0\.0\.0|c10d|unknown url type|no such file|certificate|responseerror",
         flags="raised"),
    rule("no name", "no-internet", "could not resolve host", "unable to resolve host address"),
    rule("no name for a download", "no-internet", "gaierror", "timed out", "network is unreachable",
         within=r"urllib|http/client|httpcore"),
    rule("wandb unreachable", "no-internet", "wandb: network error", "run initialization has timed out",
         "error communicating with wandb process", "timed out initializing run", unless="httperror|resolved"),

    # Versions
    rule("binary interface", "version-mismatch", "may indicate binary incompatibility", "compiled using numpy 1",
         "numpy.core.multiarray failed to import", "_array_api not found", "compiled against api version",
         "compiled against abi version", "operator torchvision::", "couldn't load custom c++ ops",
         "compiled with different cuda", "descriptors cannot", "numpy is not available", "protobuf gencode",
         "no module named 'numpy._core", "was removed in the numpy", "numpy._core.multiarray failed", flags="raised"),
    rule("torch's symbols", "version-mismatch", "undefined symbol", flags="raised",
         needs=r"symbol: _+z\w{0,6}(2at|3c10|5torch|6caffe2|10tensorflow)"),
    rule("cudnn's version", "version-mismatch", "loaded runtime cudnn library", "cudnn version incompatibility",
         "cudnn_status_sublibrary_version_mismatch", "cudnn_status_version_mismatch"),
    rule("stated version", "version-mismatch", "version", "requires", "is required", "upgrad", "compatible",
         flags="raised",
         unless="checkpoint|shape|dtype|is at version|expected version|driver|not found|isn't installed",
         needs=r"[a-z\]]\s?[<>=]=\s?\d+\.\d.*(but|found|you have|installed|current)"
         r"|but (found|you have) \S+?[= ]v?\d+\.\d"
         r"|(requires?|needs?) .{0,40}(version|>= ?\d+\.\d|newer|at least v?\d+\.\d)|(in|not )compatible.{0,40}version"
         r"|version.{0,60}(in|not )compatible|(upgrade|update|downgrade) (to |your |the )?\S+ (to|version|with|by|>)"
         r"|versionconflict|version mismatch|is used but incompatible|(minimum|latest|newer) version of"),
    rule("unknown architecture", "version-mismatch", "does not recognize this architecture", "`rope_scaling` must be",
         "did not match any variant of untagged enum", "does not exist or is not currently imported",
         "your currently installed version of keras", "is not a supported wheel", "invalid pattern: '**'",
         "dataset scripts are no longer supported", "cached in a localfilesystem is not supported",
         "was a deprecated alias", flags="raised"),
    rule("removed", "version-mismatch", "has been removed", "was removed in", "no longer supported", flags="raised",
         needs=r"\d\.\d|version|deprecat|instead"),
    rule("name in a package", "version-mismatch", "cannot import name", needs=r"-packages[/\\]|/lib/python",
         unless="circular", flags="raised"),
    rule("import in a package", "version-mismatch", "cannot import name", "attributeerror", "typeerror",
         "could not import module", within=_IMPORTING),
    rule("module's attribute", "version-mismatch", "attributeerror: module '", "partially initialized module",
         within=_IN_PACKAGE, unless="'__main__'"),
    rule("library's attribute", "version-mismatch", "attributeerror: module '", flags="raised",
         needs=r"module '(torch|numpy|tensorflow|keras|jax|scipy|pil|collections|distutils|transformers|triton|cv2|"
         r"pytorch_lightning|huggingface_hub|pyarrow|ml_dtypes|lib|inspect|pkgutil|matplotlib|flax|optax)[.']",
         unless="did you mean"),
    rule("keyword between packages", "version-mismatch", "got an unexpected keyword argument", within=_IN_PACKAGE,
         unless=r"forward\(\)|__call__|compute_loss|<lambda>"),
    rule("library's keyword", "version-mismatch", "got an unexpected keyword argument", flags="raised",
         needs=r"(trainer|trainingarguments|sftconfig|accelerator|loraconfig|reducelronplateau)\.\w+\(\) got"
         r"|compute_loss.*num_items_in_batch"),
    rule("newer python", "version-mismatch", "'type' object is not subscriptable", "for |: 'type' and", flags="raised"),
    rule("part of a package", "version-mismatch", "no module named", flags="raised",
         needs=r"named '(torch|torchvision|transformers|keras|tensorflow|jax|diffusers|pytorch_lightning"
         r"|huggingface_hub)\.(?!_c')"),
)

LAST = (
    rule("stale handle", "stale-file-handle", "stale file handle", "stale nfs file handle", "errno 116"),
    rule("not executable", "permission-denied", "permission denied", flags="fatal",
         needs=rf"({_SHELL}|execve\(\): )\S+\.(sh|py): permission denied"),
    rule("permission", "permission-denied", "permissionerror", "permission denied", "read-only file system",
         "operation not permitted", "attempt to write a readonly database", flags="raised",
         unless=r"publickey|socket|ptrace|bind|wandb: "),
    rule("library", "missing-library", "cannot open shared object file", "undefined symbol", "dll load failed",
         "' not found (required by", "not defined in file lib", "could not load library", "library not loaded",
         unless="net/plugin|libnccl-|libibverbs|dso_loader|tf-trt", by=["env-setup"]),
    rule("loader", "missing-library", "error while loading shared libraries", "symbol lookup error", flags="fatal",
         by=["env-setup"]),
    rule("python -m", "missing-module", ": no module named", needs=r"^\S*python[\d.]*: no module", flags="fatal",
         by=_PREPARED),
    rule("module", "missing-module", "no module named", "modulenotfounderror", "packagenotfounderror",
         "distributionnotfound", by=_PREPARED),
    rule("advice to install", "missing-module", "importerror", needs="install|requires the",
         unless="cannot import name"),
    rule("argparse", "bad-arguments", ": error: ", flags="fatal", needs=r"\S: error: (unrecognized arguments|argument "
         r"\S+: |the following arguments|ambiguous option|one of the arguments|no such option|too few arguments)",
         by=["script-error"]),
    rule("jsonargparse", "bad-arguments", "error: parser key ", "error: validation failed: ",
         "error: configuration check failed", "error: unrecognized arguments", needs=r"^(\S+: )?error: ",
         flags="fatal"),
    rule("other parsers", "bad-arguments", "no such option", "missing option '", "invalid value for '",
         "missing argument '", "got unexpected extra argument", "fatal flags parsing error", "could not override '",
         "could not consume arg", "error parsing override", "unrecognized options:",
         "no value for the required argument", "error: missing required flags", flags="fatal", unless="warn|pip",
         by=["script-error"]),
    rule("hydra's grammar", "bad-arguments", "no viable alternative at input", "mismatched input '",
         "extraneous input '", "token recognition error at", "missing equal at '", "lexernoviablealtexception",
         "could not append to config", "could not delete from config", "ambiguous value for argument",
         unless="sql|^line \\d", flags="fatal"),
    rule("unused arguments", "bad-arguments", "not used by the hfargumentparser", "overrideparseexception",
         "configcompositionexception"),
    rule("script", "missing-file", "can't open file", needs="no such file", flags="fatal", by=["script-error"]),
    rule("launcher", "missing-file", "not found", "no such file or directory", flags="fatal",
         needs=r"(line \d+|sh|sh: \d+): \S*(python[\d.]*|torchrun|deepspeed|accelerate|mpirun): (command )?no",
         by=_PREPARED),
    rule("command", "missing-file", "command not found", "execve()", "no such file or directory", flags="follows",
         needs=r"^(\S+: line \d+|-?\S*sh(: \d+)?): .*(not found|no such file)|execve\(\).*no such file"),
    rule("path taken for a hub's name", "missing-file", "repo id must", "does not appear to have a file named",
         "incorrect path_or_model_id", "error no file named", "no file or directory found at", flags="raised"),
    rule("file", "missing-file", "filenotfounderror", "no such file or directory", unless="shared memory"),
)
# fmt: on
