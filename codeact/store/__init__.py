"""Sessions on disk: SQLite, checkpoints, content-addressed blobs, the audit log, and folders."""

from codeact.platforms import refuse_windows

refuse_windows()
