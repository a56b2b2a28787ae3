import json
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

from tests.compatibility.program import FOLDER


@pytest.fixture
def stored(home, tmp_path):
    """Puts the first release's store in the home, and the rest in `tmp_path`. Gives the sessions' ids by name."""
    shutil.unpack_archive(Path(__file__).with_name("store-v1.tar.xz"), tmp_path, filter="data")
    shutil.copytree(tmp_path / "home", home, dirs_exist_ok=True)
    # Nothing has opened the store yet, so it still has the first release's tables.
    with closing(sqlite3.connect(home / "codeact.db")) as database, database:
        database.execute("UPDATE slots SET body = replace(body, ?, ?)", [FOLDER, str(tmp_path / "folder")])
    return json.loads((tmp_path / "sessions.json").read_text())
