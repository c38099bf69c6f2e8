"""A test cluster on one machine: a laptop and GPU hosts in Linux namespaces, joined by real ssh."""

from .cluster import Lab
from .gpus import Gpus
from .real_gpus import RealGpuLab
from .slurm import SlurmLab, why_no_slurm
from .tools import why_unavailable

__all__ = ["Gpus", "Lab", "RealGpuLab", "SlurmLab", "why_no_slurm", "why_unavailable"]
