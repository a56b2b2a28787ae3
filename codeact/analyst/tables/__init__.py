"""Loads the input tables, and describes them to the model."""
