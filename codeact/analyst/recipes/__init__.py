"""Recipes: a session's work as a file that runs again on other inputs, with no model."""
