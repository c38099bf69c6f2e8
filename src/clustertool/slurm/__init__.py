"""Slurm as the laptop sees it. Once submitted, its jobs are watched and stopped through `queue`, like any others."""
