"""Compares the speed of codeact with similar libraries and a bare kernel, taking turns in one run."""
