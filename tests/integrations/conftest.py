import pytest


@pytest.fixture
def folder(tmp_path):
    """The user's folder, with one input."""
    (folder := tmp_path / "work").mkdir()
    (folder / "notes.txt").write_text("mine\n")
    return folder
