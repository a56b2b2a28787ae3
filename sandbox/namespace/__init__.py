"""The kernel's variables, saved as chunks and loaded from them.

Stored snapshots name functions of this package, so those functions keep their names and arguments.
"""
