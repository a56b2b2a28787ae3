"""Saves the kernel's variables as chunks, and loads them again.

Stored snapshots name functions of this package, so those functions keep their names and arguments.
"""
