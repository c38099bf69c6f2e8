"""Read each kind of file that a job reports metrics in. job/metrics.py puts them together."""
