"""Sessions on disk: SQLite, checkpoints, content-addressed blobs and the audit log."""

from codeact.errors import refuse_windows

refuse_windows()
