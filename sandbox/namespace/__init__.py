"""Saves the kernel's variables as chunks, and loads them again.

Stored snapshots refer to this package's functions by name, so those functions must keep their names and arguments.
"""
