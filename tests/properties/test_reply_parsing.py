from contextlib import suppress

import pytest
from hypothesis import given, seed
from hypothesis import strategies as st
from pydantic import BaseModel

from codeact.models.parsing.replies import parse_reply
from codeact.models.parsing.structured import read_json

pytestmark = pytest.mark.quick

MARKS = ["```", "~~~", "python", "<think>", "</think>", "<code>", "</code>", '"""', ">>> ", "Output:", "f()"]
SOUP = st.lists(st.sampled_from([*MARKS, *"\n\n\r `'\"\\#{}[]:,\0\ud800"]) | st.text(max_size=4)).map("".join)
CELLS = st.lists(SOUP.map(lambda text: f"s = {text!r}"), min_size=1, max_size=3)


class Anything(BaseModel):
    n: int


@seed(1)
@given(SOUP, st.booleans())
def test_any_text_is_read_and_only_code_has_cells(text, cut_off):
    reply = parse_reply(text, cut_off=cut_off)
    assert bool(reply.cells) == (reply.kind == "code")
    assert all(cell.strip() for cell in reply.cells)


@seed(1)
@given(CELLS, st.sampled_from(["```python\n{}\n```", "代码：~~~py\n{}\n~~~", "<execute>\n{}\n</execute>"]))
def test_cells_come_back_exactly_whatever_their_strings_hold(cells, wrapper):
    draft = "<think>\n```python\ndraft()\n```\n</think>\n"
    assert parse_reply(draft + "\nThen:\n".join(map(wrapper.format, cells))).cells == cells


@seed(1)
@given(CELLS, st.data())
def test_a_reply_cut_anywhere_never_runs_part_of_a_cell(cells, data):
    text = "\n".join(f"```python\n{cell}\n```" for cell in cells)
    read = parse_reply(text[: data.draw(st.integers(0, len(text)))], cut_off=True).cells
    assert read == cells[: len(read)]


@seed(1)
@given(SOUP)
def test_json_among_any_text_is_read_rightly_or_refused(text):
    with suppress(ValueError):
        assert read_json(Anything, f'{text}{{"n": 7}}').n == 7
