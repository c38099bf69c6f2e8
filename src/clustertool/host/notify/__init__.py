"""Tell the user of a batch's end, its first failure, and a host that is held back.

Whoever sees an event publishes a *notice* in the batch's outbox, which only one can do. A *notifier*, a process
of its own, puts that into words and sends it. Work without notifications never imports this package.
"""
