"""A recipe in format 1 runs in every later release. Never edit the files."""

from pathlib import Path

import pytest

from codeact import replay
from codeact.analyst.recipes.doubt_keys import FORMAT_1_IDS, doubt_key
from codeact.messages import PLACEHOLDER, Message
from scripts import messages

RECIPE = Path(__file__).with_name("recipe-v1.txt")


def test_a_recipe_in_format_1_runs(tmp_path):
    (file := tmp_path / "四月.csv").write_text("地区,金额\n华东,700\n华北,520\n华北,30\n", encoding="utf-8")
    assert replay(RECIPE, [file], parameters={"region": "华北"}).answer == "550"


@pytest.mark.quick
def test_every_doubt_keeps_its_key():
    ids = [id for path in messages.ROOT.glob("sandbox/**/*.py") for id in messages.in_python(path)]
    current = {PLACEHOLDER.sub("{}", FORMAT_1_IDS.get(id, id)) for id in ids if isinstance(id, str)}
    stored = RECIPE.with_name("doubts-v1.txt").read_text(encoding="utf-8").splitlines()
    lost = [id for id in stored if PLACEHOLDER.sub("{}", id) not in current]
    assert lost == [], "Saved recipes accept these doubts. Add their new wording to FORMAT_1_IDS."


@pytest.mark.quick
def test_a_reworded_doubt_has_its_old_key(monkeypatch):
    old, new = "{columns} is text, not numbers, because of {values}.", "{values} make {columns} text."
    monkeypatch.setitem(FORMAT_1_IDS, new, old)
    keys = {doubt_key(Message(id, columns="'n'", values="'x', 'y'")) for id in (old, new)}
    assert keys == {"'n' is text, not numbers, because of …."}
