"""Which GPUs there are, who uses them, and leasing them."""
