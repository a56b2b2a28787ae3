"""The store's format. Its version is the number of migrations applied; a released one is never edited."""

MIGRATIONS: list[tuple[str, ...]] = [
    (
        # A batch has a row too, to own its requests and blobs. `batch` names it there and on its jobs' sessions.
        """CREATE TABLE sessions (
            id TEXT PRIMARY KEY, created REAL NOT NULL, updated REAL NOT NULL,
            title TEXT NOT NULL DEFAULT '', head TEXT NOT NULL DEFAULT '', batch TEXT)""",
        # Records never change and are named by their hash, so forks share them.
        "CREATE TABLE records (digest TEXT PRIMARY KEY, body TEXT NOT NULL)",
        """CREATE TABLE log (
            position INTEGER PRIMARY KEY AUTOINCREMENT,
            session TEXT NOT NULL REFERENCES sessions ON DELETE CASCADE,
            key TEXT NOT NULL, kind TEXT NOT NULL, digest TEXT NOT NULL, UNIQUE (session, key))""",
        "CREATE INDEX log_by_kind ON log (session, kind, position)",
        "CREATE INDEX log_by_record ON log (digest)",
        """CREATE TABLE slots (
            session TEXT NOT NULL REFERENCES sessions ON DELETE CASCADE,
            name TEXT NOT NULL, body TEXT NOT NULL, PRIMARY KEY (session, name))""",
        """CREATE TABLE holds (
            session TEXT NOT NULL REFERENCES sessions ON DELETE CASCADE,
            digest TEXT NOT NULL, PRIMARY KEY (session, digest)) WITHOUT ROWID""",
        "CREATE INDEX holds_by_blob ON holds (digest)",
        """CREATE TABLE requests (
            id TEXT PRIMARY KEY, session TEXT NOT NULL REFERENCES sessions ON DELETE CASCADE,
            key TEXT NOT NULL, body TEXT NOT NULL, context TEXT NOT NULL,
            decision TEXT, closed INTEGER NOT NULL DEFAULT 0)""",
        "CREATE INDEX requests_by_session ON requests (session, closed)",
        "CREATE INDEX requests_waiting ON requests (closed) WHERE decision IS NULL",
        """CREATE TABLE jobs (
            batch TEXT NOT NULL REFERENCES sessions ON DELETE CASCADE,
            id TEXT NOT NULL, fingerprint TEXT NOT NULL, request TEXT, body TEXT NOT NULL,
            PRIMARY KEY (batch, id, fingerprint))""",
        "CREATE INDEX jobs_by_request ON jobs (request) WHERE request IS NOT NULL",
        "CREATE TABLE audit (position INTEGER PRIMARY KEY, session TEXT NOT NULL, body TEXT NOT NULL)",
        "CREATE INDEX audit_by_session ON audit (session)",
        """CREATE TRIGGER audit_no_update BEFORE UPDATE ON audit
            BEGIN SELECT RAISE(ABORT, 'the audit log is append-only'); END""",
        """CREATE TRIGGER audit_no_delete BEFORE DELETE ON audit
            BEGIN SELECT RAISE(ABORT, 'the audit log is append-only'); END""",
    ),
    (
        """CREATE TABLE folder_records (
            session TEXT NOT NULL REFERENCES sessions ON DELETE CASCADE,
            path TEXT NOT NULL, body TEXT NOT NULL, PRIMARY KEY (session, path)) WITHOUT ROWID""",
        "CREATE TABLE switches (folder BLOB PRIMARY KEY, steps TEXT NOT NULL, done INTEGER NOT NULL)",
        # Version 1 kept these in one slot. Without their stamps, the files are read again with their modes and times.
        """INSERT INTO folder_records SELECT session, file.key, json_remove(file.value, '$.stamp')
            FROM slots, json_each(body, '$.files') AS file WHERE name = 'folder'""",
        """INSERT OR IGNORE INTO folder_records
            SELECT session, made.value, '{"entry": {"directory": true}, "on_disk": {"": {"directory": true}}}'
            FROM slots, json_each(body, '$.made_folders') AS made WHERE name = 'folder'""",
        "DELETE FROM slots WHERE name = 'folder'",
    ),
]
