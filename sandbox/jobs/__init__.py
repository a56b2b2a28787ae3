"""Runs batch jobs without a kernel. Each job's process is forked from one that has the libraries imported."""
