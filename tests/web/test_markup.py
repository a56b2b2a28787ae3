import re
from importlib.resources import files

import pytest
from hypothesis import given
from hypothesis import strategies as st

from codeact.text import code_lines
from codeact.web import markup, page_messages

pytestmark = pytest.mark.quick


def display(**data):
    bundle = {kind.replace("_", "/"): value for kind, value in data.items()}
    return markup.output({"output_type": "display_data", "data": bundle})


def test_html_keeps_its_tables_and_nothing_that_acts_or_styles():
    html = (
        '<style>*{}</style><script>f()</script><img src="a.png"><form><button>Approve</button></form>'
        '<table class="card" id="text" style="color:red"><tr><td colspan="2" onclick="f()">1</td></tr></table>'
    )
    kept = 'Approve<table><tbody><tr><td colspan="2">1</td></tr></tbody></table>'
    assert display(text_html=html) == {"html": kept}


@pytest.mark.parametrize(
    "address", ["javascript:f()", "data:text/html,x", "#token=x", "/api/about", "file:///a"]
)
def test_only_web_links_are_links(address):
    assert "href" not in markup.markdown(f"[a]({address})")
    assert "href" not in display(text_html=f'<a href="{address}">a</a>')["html"]


def test_markdown_is_formatted_and_its_tags_stay_text():
    html = markup.markdown("**a** <i>b</i> ![c](https://pictures.test/c.png)\n\n|d|\n|-|\n|1|")
    assert "<strong>a</strong> &lt;i&gt;b" in html and "<td>1</td>" in html and "<img" not in html


def test_what_cannot_be_shown_richly_falls_back_to_text():
    for rich in (
        {"text_html": "<div>" * 30_000},
        {"text_html": "<script>f()</script>"},
        {"image_png": '"><b>'},
    ):
        assert "text" in display(text_plain="plain", **rich)
    shown = markup.terminal_text("\r\x1b[31m10%\r100%\x1b[0m\r\nsecret\r\u202e")
    assert shown.startswith("100%\nsecret\n\\u202e\n") and shown.endswith("left out: 1]\n")


@given(st.text(st.sampled_from("ab1 '\"\\\n\r\t#{}f(\ufeff\u202e\x0c销")))
def test_highlighting_keeps_every_line_as_it_is(code):
    assert ["".join(text for _, text in line) for line in markup.highlighted(code)] == code_lines(code)


def test_the_page_gets_a_translation_of_each_of_its_messages():
    static = files("codeact.web") / "static"
    source = "".join(file.read_text(encoding="utf-8") for file in static.iterdir())
    ids = re.findall(r'(?:\bt\(|data-(?:text|label|help)=)"([^"]+)"', source)
    assert set(ids) == page_messages.read_translations().keys(), "Run `make messages`."
    assert not re.findall(r'(?<!function )\bt\([^"].*', source), "An id must be a string literal."
