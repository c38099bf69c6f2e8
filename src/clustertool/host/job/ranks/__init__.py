"""Jobs with several ranks, on one host or more.

A job on several hosts is a *gang*. Its part 0, the *leader*, has the job's records and decides the outcome. The others
are *guests*.
"""
