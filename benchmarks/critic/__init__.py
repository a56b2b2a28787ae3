"""Measures how often the critic objects to cells that do more than was asked, and to cells that do not."""
