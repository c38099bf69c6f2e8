"""Frozen code, a job's working folder, and files on their way to or from the laptop."""
