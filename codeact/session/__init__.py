"""The core of a session: `CoreSession`, the running of its tasks, and reading stored sessions."""
