"""Properties of the analysis, on generated cells. No cell here is ever run."""

import textwrap

import pytest
from hypothesis import given, seed
from hypothesis import strategies as st

from codeact.gate.analysis import Analyser, assess

pytestmark = pytest.mark.quick

INPUTS = ["sales.csv"]
PIECES = [
    *["os", ".remove", "Path", "open", "getattr", "f", "x", "'sales.csv'", "'w'", "lambda:", "def f(x):"],
    *["%", "%%", "time ", "!", "?", ">>> ", "\n", "    ", "\\\n", "\f", "\r", "'''", "f'{", *"()[]{},=*/."],
]
CALLEES = [
    *["getattr", "vars", "map", "zip", "dict", "list", "str", "open", "Path", "sorted", "super", "property"],
    *["os.path.join", "os.chdir", "shutil.move", "subprocess.run", "functools.partial", "glob.glob", "f"],
    *["'{}'.format", "','.join", "'a'.replace", "Path('a').with_name", "[1].pop", "globals().get", "exec"],
    *["get_ipython().run_line_magic", "operator.attrgetter", "operator.methodcaller", "Path.rename"],
]
FORMS = ["({})({})", "({})[{}]", "[{}, *({})]", "{{({}): {}}}", "({}) % ({})", "({}) / ({})", "({}) + ({})"]
EXPRESSIONS = st.recursive(
    st.sampled_from(["x", "1", "None", "''", "'sales.csv'", "'%s'", "os", "[]", "{}", *CALLEES]),
    lambda inner: st.one_of(
        st.builds(str.format, st.sampled_from(FORMS), inner, inner),
        st.builds("{}({})".format, st.sampled_from(CALLEES), st.lists(inner, max_size=3).map(", ".join)),
    ),
    max_leaves=10,
)
BLOCKS = [
    "if x:\n{}",
    "for _ in y:\n{}",
    "while x:\n{}",
    "with x:\n{}",
    "try:\n{}\nfinally:\n    pass",
    "try:\n    pass\nexcept E:\n{}",
    "class C:\n{}",
    "def f():\n{}\nf()",
    "def g():\n{}\nlater(g)",
]


def assert_followed(assessment):
    assert not [finding for finding in assessment.findings if "could not be analysed" in finding.message]


@seed(1)
@given(st.text() | st.lists(st.sampled_from(PIECES), max_size=20).map("".join))
def test_any_text_is_assessed(code):
    assessment = assess(code, INPUTS)
    assert_followed(assessment)
    assert all(1 <= finding.line <= len(code.splitlines()) for finding in assessment.findings)


@seed(2)
@given(EXPRESSIONS, EXPRESSIONS)
def test_assessing_is_repeatable(earlier, code):
    analyser = Analyser()
    analyser.learn(f"import operator\nx = {earlier}\ndef f(a, *b, **c):\n    return a(*b, **c)")
    first = analyser.assess(f"x = {code}", INPUTS)
    assert_followed(first)
    assert analyser.assess(f"x = {code}", INPUTS) == first


@seed(3)
@given(st.lists(st.sampled_from(BLOCKS), max_size=8), st.integers(0, 5))
def test_no_nesting_or_aliasing_hides_a_delete(blocks, aliases):
    code = "from os import remove as a0\n"
    code += "".join(f"a{n + 1} = a{n}\n" for n in range(aliases)) + f"a{aliases}('sales.csv')"
    for block in blocks:
        code = block.format(textwrap.indent(code, "    "))
    (finding,) = assess(code, INPUTS).findings
    assert finding.kind == "delete"
    assert "'sales.csv'" in code.splitlines()[finding.line - 1]


@seed(4)
@given(EXPRESSIONS)
def test_code_in_a_string_or_comment_is_only_text(code):
    assert not assess(f"# {code}\nprint({code!r})", INPUTS).flagged
