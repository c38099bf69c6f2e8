"""Find the CUDA toolkit's debugger, and what it will need."""

import glob
import os
import shutil
import subprocess
from typing import Dict, List, Optional, Tuple

from ..state.records import Refusal

_INSTALL = "`conda install -c conda-forge {}`, or load the CUDA module in the config"


def prepare(
    environment: Dict[str, str], program: Optional[str], paths: List[List[str]]
) -> Tuple[List[str], Dict[str, str], List[str]]:
    """The start of its command line, its variables, and remarks. `paths` say where sources that moved lie now."""
    homes = [environment.get(name) for name in ("CUDA_HOME", "CUDA_PATH", "CONDA_PREFIX")]
    homes += ["/usr/local/cuda", *sorted(glob.glob("/usr/local/cuda-*"), reverse=True), "/opt/cuda"]
    search = os.pathsep.join([environment.get("PATH", os.defpath), *(f"{home}/bin" for home in homes if home)])
    gdb = shutil.which("cuda-gdb", path=search)
    if gdb is None:
        raise Refusal(
            f"found no cuda-gdb on PATH, in $CUDA_HOME or in /usr/local/cuda. Run {_INSTALL.format('cuda-gdb')}"
        )
    search = os.path.dirname(gdb) + os.pathsep + search
    missing = [name for name in ("cuobjdump", "nvdisasm") if not shutil.which(name, path=search)]
    remarks = [
        f"the toolkit lacks {name}, which cuda-gdb needs for device code. Run {_INSTALL.format('cuda-' + name)}"
        for name in missing
    ]
    binary = program and shutil.which(program, path=search)
    if binary and "cuobjdump" not in missing and not os.path.basename(binary).startswith("python"):
        null, dump = subprocess.DEVNULL, [shutil.which("cuobjdump", path=search) or "", "-elf", "-ptx", binary]
        remarks += judge(
            str(program), subprocess.run(dump, stdout=subprocess.PIPE, stderr=null, env=environment).stdout
        )
    moves = [word for old, new in paths for word in ("-iex", f'set substitute-path "{old}" "{new}"')]
    return [gdb, "-q", *moves], dict(environment, PATH=search), remarks


def judge(program: str, dump: bytes) -> List[str]:
    """From the output of `cuobjdump -elf -ptx`. The host's own debug information tells nothing of the device's."""
    if b".debug_info" in dump:
        return []
    if b".text." not in dump and b".entry " not in dump:
        return [f"{program} holds no device code. Its kernels may be in a library"]
    has = "has only line information" if b".debug_line" in dump or b".loc\t" in dump else "has no debug information"
    return [f"the device code of {program} {has}, so kernels show no variables. Build it with `nvcc -g -G`"]
