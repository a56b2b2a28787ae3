"""A recipe is a session's work, saved as a file that can run again on other inputs without a model."""
