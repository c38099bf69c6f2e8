"""Jobs with several ranks, on one host or more.

A request's `ranks` has their `count` (None if each host runs the command once), the number of `nodes`, and whether the
split `is_even`. A job on several hosts is a *gang*. Its part 0, the *leader*, has the job's records and decides the
outcome. The others are *guests*. The `gang` of each part's claim has the `hosts`, each one's `shares` of the ranks and
state `folders`, a `token`, and the leader's `addresses` and `port`.
"""
