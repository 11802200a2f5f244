"""The P4Runtime server: a process of its own, and a client of the daemon like any other.

All that a controller writes is in the daemon, so the server can be killed at any time.
"""
