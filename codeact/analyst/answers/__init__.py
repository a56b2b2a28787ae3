"""Checks answers: where each figure came from, and whether several attempts agree."""
