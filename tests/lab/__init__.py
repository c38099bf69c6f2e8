"""A test cluster on one machine: a laptop and GPU hosts in Linux namespaces, joined by real ssh."""

from .cluster import Lab
from .gpus import Gpus
from .slurm import SlurmLab, why_no_slurm
from .tools import why_unavailable

__all__ = ["Gpus", "Lab", "SlurmLab", "why_no_slurm", "why_unavailable"]
