"""A lab whose hosts all have the machine's own GPUs and nvidia-smi.

NCCL takes them for separate machines, so ranks on two hosts can work together on one GPU.
"""

import os
import shutil
from pathlib import Path

from .cluster import Lab
from .host import Host


class RealGpuHost(Host):
    def _layout(self):
        layout = super()._layout()
        layout["programs"]["nvidia-smi"] = os.path.realpath(shutil.which("nvidia-smi"))
        devices = [path.name for path in Path("/dev").glob("nvidia*") if path.is_char_device()]
        return layout | {"hidden": [], "gpus": devices}


class RealGpuLab(Lab):
    def _make_hosts(self, network):
        return [RealGpuHost(name, self._folder, network, 0) for name in self._names]
