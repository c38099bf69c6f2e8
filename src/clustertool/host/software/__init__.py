"""What a job runs in: an environment that ct builds, or a container."""
