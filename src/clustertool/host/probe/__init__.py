"""What ct adds to the Python of a job. This folder is put on its PYTHONPATH."""
