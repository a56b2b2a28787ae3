"""The IPython kernel that runs a session's cells."""
