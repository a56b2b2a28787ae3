"""What an `Analyser` carries from one cell to the next. No cell here is ever run."""

import pytest

from codeact.gate.analysis import Analyser

pytestmark = pytest.mark.quick

INPUTS = ["sales.csv", "reports/q1.csv"]


def after(*cells, guarded=()):
    analyser = Analyser(guarded)
    for cell in cells:
        analyser.learn(cell)
    return analyser


def kinds(analyser, code, **where):
    return {finding.kind for finding in analyser.assess(code, INPUTS, **where).findings}


@pytest.mark.parametrize(
    ("earlier", "code", "expected"),
    [
        (["import shutil as s", "t = s.rmtree"], "t('reports')", {"delete"}),
        (["from os import *"], "remove('sales.csv')", {"delete"}),
        (["p = 'sales.csv'"], "df.to_csv(p)", {"overwrite"}),
        (["p = 'sales.csv'", "p = 'out.csv'"], "df.to_csv(p)", set()),
        (["def f():\n    df.to_csv(p)", "p = 'sales.csv'"], "f()", {"overwrite"}),
        (["def f(p):\n    df.to_csv(p)"], "f('out.csv')", set()),
        (["def f(p):\n    os.remove(p)"], "pool.map(f, names)", {"delete"}),
        (["def f(p):\n    os.remove(p)"], "1 + 1", set()),
        (["def f(p):\n    os.remove(p)", "def f(p):\n    pass"], "f(x)", set()),
        (["def f():\n    global g\n    g = os.system", "f()"], "g('ls')", {"process"}),
        (["class A:\n    def go(self):\n        os.system('ls')", "a = A()"], "a.go()", {"process"}),
        (["%%time\nfrom os import system as s"], "s('ls')", {"process"}),
        (["ls = [1]"], "ls", set()),
        (["ls = [1]", "del ls"], "ls", {"process"}),
        (["def broken(:", "(" * 500], "1", set()),
    ],
)
def test_earlier_cells_resolve(earlier, code, expected):
    assert kinds(after(*earlier), code) == expected


SHOW = """
class Show:
    template = '<div>{0}{1}</div>'
    def __init__(self, *names):
        self.names = names
    def _repr_html_(self):
        return ''.join(self.template.format(n, eval(n)._repr_html_()) for n in self.names)
    def __repr__(self):
        return ' '.join(n + repr(eval(n)) for n in self.names)
def calculate(text, *scopes):
    return eval(text, *scopes)
def perform(text):
    exec(text)
"""


@pytest.mark.parametrize(
    ("code", "expected"),
    [
        ("Show('a', 'pd.concat([a, b])')", set()),
        ("calculate('1 + 2')", set()),
        ("Show('a', 'os.remove(name)')", {"delete"}),
        ("Show('a', text)", {"opaque"}),
        ("Show(f'a.{name}()')", {"opaque"}),
        ("calculate('eval(other)')", {"opaque"}),
        ("calculate('f(1)', {'f': g})", {"opaque"}),
        ("perform('x = 1')", {"opaque"}),
    ],
)
def test_known_text_that_an_earlier_function_evaluates_is_judged_as_code(code, expected):
    earlier = [f"Show('a', 'b', 'a.merge(b, on={n})')" for n in range(20)]
    assert kinds(after(SHOW, *earlier), code) == expected


def test_an_earlier_function_is_reported_at_its_call():
    analyser = after("\n\n\n\ndef tidy(name):\n    os.remove(name)")
    (finding,) = analyser.assess("x = 1\ntidy('sales.csv')", INPUTS).findings
    assert finding.line == 2
    assert finding.message == "Deletes your file sales.csv (in tidy, from an earlier cell)."


def test_assessing_remembers_nothing():
    analyser = after("names = ['a.csv']\nclass A:\n    p = 'a.csv'\nf = print")
    analyser.assess("names.append('sales.csv')\nA.p = 'sales.csv'\nf = os.remove", INPUTS)
    assert kinds(analyser, "for n in [*names, A.p]:\n    df.to_csv(n)\nf('sales.csv')") == set()


def test_the_sessions_own_files_may_be_deleted():
    outputs = ["out.csv", "plots/a.png", "reports/new.csv"]
    assert kinds(after(), "os.remove('out.csv')\nshutil.rmtree('plots')", outputs=outputs) == set()
    for code in (
        "shutil.rmtree('reports')",
        "shutil.rmtree('plot')",
        "[*map(os.remove, glob.glob('plots/*'))]",
    ):
        assert kinds(after(), code, outputs=outputs) == {"delete"}


def test_paths_start_from_the_kernels_directory():
    assert kinds(after(), "df.to_csv('q1.csv')", cwd="reports") == {"overwrite"}
    assert kinds(after(), "df.to_csv('sales.csv')", cwd="reports") == set()


@pytest.mark.parametrize(
    ("code", "expected"),
    [
        ("send('a')", {"tool"}),
        ("alias('a')", {"tool"}),
        ("df.apply(send)", {"tool"}),
        ("globals()['send']('a')", {"tool"}),
        ("install('polars')", {"tool", "install"}),
        ("download('https://data.invalid/a')", {"tool", "network"}),
        ("help(send)\nlookup('a')\nmail.send('a')", set()),
    ],
)
def test_guarded_tools(code, expected):
    assert kinds(after("alias = send", guarded=["send", "install", "download"]), code) == expected
