"""One attempt of a job: its command, surroundings, processes, metrics and death."""
