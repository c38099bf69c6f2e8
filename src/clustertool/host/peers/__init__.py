"""Hosts with separate homes help each other with a batch, so that the laptop may be closed.

Each machine has one *courier* for all such batches. For each batch, one courier is the *hub*: the others tell it how
they stand, and it does what a watching laptop would. docs/architecture.md has the protocol.
"""
