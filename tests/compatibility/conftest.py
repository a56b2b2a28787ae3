import json
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

from tests.compatibility.program import FOLDER


def unpack(version, home, place):
    """Put a released store in the home, and the rest of its archive in `place`. Returns the sessions' ids by name."""
    shutil.unpack_archive(Path(__file__).with_name(f"store-v{version}.tar.xz"), place, filter="data")
    shutil.copytree(place / "home", home, dirs_exist_ok=True)
    # Nothing has opened the store yet, so it still has its release's tables.
    with closing(sqlite3.connect(home / "codeact.db")) as database, database:
        assert database.execute("PRAGMA user_version").fetchone() == (version,)
        database.execute("UPDATE slots SET body = replace(body, ?, ?)", [FOLDER, str(place / "folder")])
    return json.loads((place / "sessions.json").read_text())


@pytest.fixture(params=[1, 3], ids="store {}".format)
def stored(request, home, tmp_path):
    """The sessions of each released store in turn."""
    return unpack(request.param, home, tmp_path)


@pytest.fixture
def stored_v3(home, tmp_path):
    """The sessions of store 3."""
    return unpack(3, home, tmp_path)


@pytest.fixture
def people_v3(stored_v3, tmp_path):
    """For each person in store 3: their `token`, and their chat's `session`, `messages` and `link`."""
    return json.loads((tmp_path / "people.json").read_text())
