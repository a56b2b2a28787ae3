"""Sessions on disk: SQLite, checkpoints, content-addressed blobs, the audit log, and folders."""
