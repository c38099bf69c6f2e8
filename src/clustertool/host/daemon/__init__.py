"""The lasting processes, which start jobs and see them through."""
