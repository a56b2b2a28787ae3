"""The manual: its Python examples run, its links lead somewhere, and its reference is current."""

import re
import shutil
from pathlib import Path

import pytest

from scripts import api_docs
from tests.mock_ollama import MockOllama

ROOT = Path(__file__).parents[1]
PAGES = [*ROOT.glob("README*.md"), *sorted((ROOT / "docs").glob("*.md"))]
# A block inside a longer fence is quoted text, not an example.
BLOCK = re.compile(r"^(`{3,})(\w*)\n(.*?)^\1$", re.MULTILINE | re.DOTALL)
EXAMPLES = [
    pytest.param(code, id=f"{page.stem}-{number}")
    for page in PAGES
    for number, code in enumerate(
        (c for _, label, c in BLOCK.findall(page.read_text()) if label == "python"), 1
    )
]


@pytest.mark.parametrize("code", EXAMPLES)
def test_an_example_runs(code, tmp_path, monkeypatch):
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    monkeypatch.chdir(tmp_path)
    with MockOllama(["```python\nprint('North')\n```", "North."]) as ollama:
        monkeypatch.setenv("OLLAMA_HOST", ollama.url)
        exec(compile(code, "example", "exec"), {"__name__": "__main__"})
    assert (tmp_path / "examples/sales.csv").read_bytes() == (ROOT / "examples/sales.csv").read_bytes()


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    targets = re.findall(r"\]\((?!https?:|#)([^)#]+)", BLOCK.sub("", page.read_text()))
    assert [target for target in targets if not (page.parent / target).exists()] == []


def test_the_reference_is_current():
    assert api_docs.PAGE.read_text() == api_docs.page(), "Run `make docs`."
