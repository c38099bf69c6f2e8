"""Ways into a running job: stacks, terminals and cuda-gdb."""
