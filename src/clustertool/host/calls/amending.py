"""Extend a batch, change its jobs, and add hosts to it."""
