import pytest

from tests.scripting import SALES


@pytest.fixture
def folder(tmp_path):
    """A user's folder that holds sales.csv."""
    folder = tmp_path / "reports"
    folder.mkdir()
    (folder / "sales.csv").write_bytes(SALES)
    return folder
