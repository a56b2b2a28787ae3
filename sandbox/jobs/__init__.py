"""Runs batch jobs: each in a process forked from a warm interpreter, with no kernel."""
