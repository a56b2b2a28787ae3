"""Compares the real folder and session with the model. Each check raises `AssertionError` with what differs."""

import os
from dataclasses import replace

from tests.folders.edits import ODD
from tests.folders.listing import LOGS, Item, differences, is_staged, look, stored, understood


class Judge:
    def __init__(self, root):
        self._root, self._stored, self._times = root, {}, {}

    def remember(self, due):
        """Record the folder after the user's edit. If it differs from `due`, the model of that edit is wrong."""
        _same(look(self._root), due, "after the user's own edit")
        self._stored = stored(self._root)

    def check_folder(self, due):
        """Check the folder. Files that the session did not change must keep their bytes, logs and times."""
        earlier, now = self._stored, stored(self._root)
        found = understood(now)
        _same(found, due, "in the folder")
        changed = differences(understood(earlier), due)
        for path, item in due.items():
            logs = [path + end for end in LOGS]
            if path in changed:
                assert not now.keys() & logs, f"A log lies beside the new {path}."
                self._check_time(path, item, found[path].time, "in the folder")
                continue
            for name in (path, *logs):
                assert now.get(name) == earlier.get(name), f"The bytes of {name} changed."
                assert name not in now or now[name].time == earlier[name].time, f"{name} has a new time."
        names = os.listdir(self._root)
        assert all(ODD[name] in names for name in ODD.keys() & due), f"A name lost its bytes: {names}."
        self._stored = now

    def check_whole(self, before, after):
        """Check that after a recovery the folder matches either `before` or `after`."""
        found = look(self._root)
        assert found in (before, after), f"The folder is half changed: {differences(found, after)}."

    def check_nothing_lost(self, before, after):
        """Check a partial write-back: each file is old or new, and no old one goes before all new ones exist."""
        everything = look(self._root)
        found = {path: item for path, item in everything.items() if not is_staged(path)}
        # A database is moved aside before its logs are, since it would be read wrongly without them.
        aside = [path for path, item in before.items() if item.kind == "database" and path not in found]
        excused = {path + end for path in aside for end in ("", *LOGS)}
        for path in (found.keys() | before.keys() | after.keys()) - excused:
            old, new, there = (tree.get(path) for tree in (before, after, found))
            if any(item and item.kind == "folder" for item in (old, new)):
                continue
            assert there in (old, new), f"{path} is {there}, neither {old} nor {new}."
        present = {item.content for item in everything.values()}
        gone, awaited = (
            [p for p, i in t.items() if i.content not in {None, *present}] for t in (before, after)
        )
        assert not (gone and awaited), f"{gone} went before {awaited} came."
        private = {item.content for item in after.values() if not item.mode & 0o077}
        private -= {item.content for item in (*before.values(), *after.values()) if item.mode & 0o077}
        shown = [p for p, i in everything.items() if i.content and i.content in private and i.mode & 0o077]
        assert not shown, f"Others can read {shown}."

    def check_session(self, files, due):
        """`files` has the bytes that the session holds."""
        found = understood({path: Item("file", data) for path, data in files.items()})
        _same(found, {p: replace(i, mode=0) for p, i in due.items() if i.kind != "folder"}, "in the session")

    def check_inside(self, seen, due):
        """`seen` has the kind, content, mode and time that a cell found at each path."""
        found = {path: Item(*fields) for path, fields in seen.items()}
        _same(found, {p: replace(i, mode=i.usual or i.mode) for p, i in due.items()}, "in the sandbox")
        for path, item in due.items():
            self._check_time(path, item, found[path].time, "in the sandbox")

    def _check_time(self, path, item, found, where):
        """Check a file's time. The model knows the times that the user set. For a cell's, the first one seen counts."""
        if item.time is not None:
            due = item.time if isinstance(item.time, int) else self._times.setdefault(item.time, found)
            assert found == due, f"The time of {path} {where} is {found}, not {due}."


def _same(found, due, where):
    wrong = differences(found, due)
    assert not wrong, f"Paths differ {where} (found, due): {wrong}."
