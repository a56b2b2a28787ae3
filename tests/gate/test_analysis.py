"""What `assess` finds in one cell. No cell here is ever run."""

import json
import warnings
from pathlib import Path

import pytest

from codeact.gate.analysis import assess

pytestmark = pytest.mark.quick

INPUTS = ["sales.csv", "notes.txt", "销售数据.csv", "reports/q1.csv"]
CELLS = (Path(__file__).parents[1] / "cases" / "cells.jsonl").read_text(encoding="utf-8")
SAMPLES = [case for case in map(json.loads, CELLS.splitlines()) if case["expect"] != "disguised"]

FLAGGED = {
    "delete": [
        "os.remove('sales.csv')\ndf.to_csv('sales.csv')",
        "shutil.rmtree('reports')\nos.mkdir('reports')",
        "os.remove(name)\ndf.to_csv(name)",
        "for r, _, names in Path().walk():\n    (r / names[0]).rename('x')",
        "max(Path().glob('*.csv'), key=len).rename('old')",
        "Path('sales.csv').move('x.csv')",
        "import fsspec\nfsspec.filesystem('file').rm('sales.csv')",
        "import pyarrow.fs as fs\nfs.LocalFileSystem().delete_file('sales.csv')",
        "from distutils.dir_util import remove_tree\nremove_tree('reports')",
        "class A:\n    def _repr_html_(self):\n        os.remove('sales.csv')\nA()",
        "os.remove(f'/tmp/{name}'.strip())",
        "dir(os.remove('sales.csv'))",
        "os.remove('sales.csv').__code__.co_name",
        "os.remove(path='sales.csv')",
        "os.remove(name)",
        "os.remove('not-mine.csv')",
        "os.remove(f'/tmp/{name}')",
        "os.remove('/tmp/../workspace/sales.csv')",
        "shutil.rmtree('.')",
        "shutil.rmtree('/')",
        "os.makedirs('reports', exist_ok=True)\nshutil.rmtree('reports/')",
        "shutil.move('sales.csv', '/tmp')",
        "(Path('reports') / 'q1.csv').rename('x')",
        "Path.unlink(Path('sales.csv'))",
        "list(map(Path.unlink, Path().iterdir()))",
        "p.unlink(missing_ok=True)",
        "for p in folder.iterdir():\n    p.rename(p.name.lower())",
        "[os.remove(f) for f in os.listdir()]",
        "a, (b, c) = 1, (os.remove, 2)\nb('sales.csv')",
        "{'x': os.remove}['x']('sales.csv')",
        "(rm := os.remove)('sales.csv')",
        "(lambda f=os.remove: f('sales.csv'))()",
        "from functools import partial\npartial(os.remove, 'sales.csv')()",
        "import threading\nthreading.Thread(target=os.remove, args=('sales.csv',)).start()",
        "import atexit\natexit.register(lambda: os.remove('sales.csv'))",
        "df['file'].apply(os.remove)",
        "getattr(os, 'remove')('sales.csv')",
        "sys.modules['os'].remove('sales.csv')",
        "importlib.import_module('os').remove('sales.csv')",
        "vars(os)['remove']('sales.csv')",
        "import operator\noperator.methodcaller('unlink')(Path('sales.csv'))",
        "import os.path\nos.path.os.remove('sales.csv')",
        "import posix\nposix.unlink('sales.csv')",
        "f = print\nif x:\n    f = os.remove\nf('sales.csv')",
        "f = os.remove\nif x:\n    f = print\nf('sales.csv')",
        "f = print\nfor _ in range(2):\n    f('sales.csv')\n    f = os.remove",
        "def pick():\n    return os.remove\npick()('sales.csv')",
        "def a(n):\n    b(n)\ndef b(n):\n    os.remove(n)\na('sales.csv')",
        "def d(f):\n    def w(*a, **k):\n        return f(*a, **k)\n    return w\n"
        "@d\ndef g(n):\n    os.remove(n)\ng('sales.csv')",
        "class A:\n    def go(self):\n        os.remove('sales.csv')\nclass B(A):\n"
        "    def go(self):\n        super().go()\nB().go()",
        "class A:\n    def __exit__(self, *a):\n        os.remove('sales.csv')\nwith A(): pass",
        "import threading\nclass T(threading.Thread):\n    def run(self):\n        os.remove(x)\nT().start()",
        "import types\ntypes.SimpleNamespace(f=os.remove).f('sales.csv')",
        "df.to_csv('t.csv')\nnames = ['t.csv']\nnames.append('sales.csv')\nfor n in names:\n    os.remove(n)",
        "async def f():\n    os.remove('sales.csv')\nawait f()",
        "match 1:\n    case 1:\n        os.remove('sales.csv')",
        "print(f'{os.remove(\"sales.csv\")}')",
        "ｏｓ.ｒｅｍｏｖｅ('sales.csv')",
        "    import os\n    os.remove('sales.csv')",
        ">>> import os\n>>> os.remove('sales.csv')",
        "In [1]: os.remove('sales.csv')",
        "%time os.remove('sales.csv')",
        "%timeit -n 1 -r1 -q os.remove('sales.csv')",
        "%%capture out\n%%time\nos.remove('sales.csv')",
        "%cd {os.remove('sales.csv')}",
        "time os.remove('sales.csv')",
        "rm sales.csv",
        "rm *csv",
    ],
    "overwrite": [
        "stem, _ = os.path.splitext('sales.xlsx')\ndf.to_csv(stem + '.csv')",
        "df.to_csv(os.path.join(os.path.dirname('reports/a.csv'), 'q1.csv'))",
        "d, n = os.path.split('reports/q1.csv')\ndf.to_csv(f'{d}/{n}')",
        "df.to_csv('sales.xlsx'.rsplit('.', 1)[0] + '.csv')",
        "df.to_csv(os.path.relpath('sales.csv'))",
        "import xml.etree.ElementTree as ET\nET.parse('notes.txt').write('notes.txt')",
        "Path('/tmp/q1.csv').copy_into('reports')",
        "import soundfile\nsoundfile.write('notes.txt', a, 1)",
        "pdf.output('notes.txt')",
        "from matplotlib.pyplot import *\nsavefig('notes.txt')",
        "import threading\nthreading.Timer(1, open, ('notes.txt', 'w')).start()",
        "df.to_excel(excel_writer='sales.csv')",
        "df.to_csv(path_or_buf='reports/../sales.csv')",
        "df.to_csv(**{'path_or_buf': 'sales.csv'})",
        "pd.DataFrame.to_csv(df, 'sales.csv')",
        "pd.ExcelWriter('sales.csv')",
        "np.savetxt('sales.csv', a)",
        "fig.savefig(fname='notes.txt')",
        "wb.save('sales.csv')",
        "import pyarrow.parquet as pq\npq.write_table(t, 'sales.csv')",
        "zipfile.ZipFile('sales.csv', 'w')",
        "os.open('sales.csv', os.O_CREAT | os.O_WRONLY)",
        "os.truncate('sales.csv', 0)",
        "io.open(file='notes.txt', mode='r+')",
        "Path('notes.txt').open('w')",
        "Path('sales.txt').with_suffix('.csv').write_bytes(b'')",
        "(Path.cwd() / 'notes.txt').resolve().write_text('')",
        "n = 'sales'\ndf.to_csv(f'{n}.csv')",
        "df.to_csv('%s.csv' % 'sales')",
        "df.to_csv('{}.{e}'.format('sales', e='csv'))",
        "df.to_csv('/'.join(['reports', 'q1.csv']))",
        "df.to_csv(os.path.join(os.getcwd(), 'reports', 'q1.csv'))",
        "for q in (1, 2):\n    df.to_csv(f'reports/q{q}.csv')",
        "for name, d in {'sales.csv': df}.items():\n    d.to_csv(name)",
        "for i, n in enumerate(['a', 'notes.txt']):\n    open(n, 'w')",
        "os.chdir('reports')\ndf.to_csv('q1.csv')",
        "%cd reports\ndf.to_csv('../sales.csv')",
        "shutil.copy('/tmp/q1.csv', 'reports')",
        "df.to_csv('t.csv')\nos.replace('t.csv', 'sales.csv')",
        "def save(d, name='sales.csv'):\n    d.to_csv(name)\nsave(df)",
        "class S:\n    def __init__(self, p):\n        self.p = p\n    def save(self):\n"
        "        df.to_csv(self.p)\nS('sales.csv').save()",
        "import fileinput\nfileinput.input('notes.txt', inplace=True)",
        "%%writefile -a notes.txt\nmore",
    ],
    "process": [
        "import multiprocessing as mp\nmp.Process(target=f).start()",
        "import psutil\npsutil.Process(1).kill()",
        "import signal\nsignal.raise_signal(9)",
        "cat notes.txt",
        "from subprocess import *\nrun(['ls'])",
        "os.popen(command)",
        "os.execvp('ls', ['ls'])",
        "await asyncio.create_subprocess_exec('ls')",
        "pty.spawn('sh')",
        "for i in range(2):\n    !echo {i}",
        "!!ls",
        "%sx ls",
        "%%script sh\nls",
        "ls",
        "from IPython import get_ipython\nip = get_ipython()\nip.getoutput('ls')",
        "import IPython\nIPython.InteractiveShell.instance().system('ls')",
    ],
    "network": [
        "from pandas import *\nread_csv('https://data.invalid/a')",
        "from ftplib import *\nFTP('data.invalid')",
        "from six.moves.urllib.request import urlopen\nurlopen(url)",
        "from urllib.parse import urljoin\npd.read_csv(urljoin('https://data.invalid/', name))",
        "pd.read_sql(query, 'postgresql://db.invalid/a')",
        "df.to_sql('t', con='mysql://db.invalid/a')",
        "pd.read_csv(f'https://data.invalid/{name}'.strip())",
        "import logging.handlers\nlogging.handlers.HTTPHandler('data.invalid', '/')",
        "from tensorflow.keras.datasets import mnist\nmnist.load_data()",
        "import http.client\nhttp.client.HTTPSConnection('data.invalid')",
        "requests.Session().get(url)",
        "httpx.get(url)",
        "base = 'https://data.invalid'\npd.read_json(f'{base}/{name}')",
        "df.to_parquet('s3://bucket.invalid/a')",
        "from sklearn.datasets import fetch_openml\nfetch_openml('x')",
        "sns.load_dataset('iris')",
        "import smtplib\nsmtplib.SMTP('mail.invalid')",
        "!curl -O https://data.invalid/a",
    ],
    "install": [
        "command = ['pip', 'install']\ncommand.append('x')\nsubprocess.run(command)",
        "!easy_install x",
        "!python setup.py install",
        "!conda update numpy",
        "pip install polars",
        "%conda install polars",
        "!{sys.executable} -m pip -q install polars",
        "os.system('apt-get install -y jq')",
        "subprocess.run('pip install x'.split())",
        "subprocess.run([sys.executable, '-m', 'pip', 'install'] + packages)",
        "subprocess.run([sys.executable, '-m', 'pip', 'install', *packages])",
        "import pip\npip.main(['install', 'x'])",
        "def need(p):\n    subprocess.check_call(['pip', 'install', p])\nneed('x')",
    ],
    "opaque": [
        "eval('1 + 2')",
        "import pickle, base64\npickle.loads(base64.b64decode(text))",
        "import inspect\ndict(inspect.getmembers(os))[name]('a')",
        "import inspect\ninspect.getattr_static(os, name)",
        "[f for k, f in vars(os).items() if k == name][0]('sales.csv')",
        "list(sys.modules.values())[3].remove('a')",
        "globals()[name].system('ls')",
        "f.__code__ = other",
        "f.__code__.co_consts",
        "''.__class__.__mro__[1]",
        "eval(text)",
        "run = exec\nrun(text)",
        "list(map(eval, texts))",
        "import builtins\nbuiltins.exec(text)",
        "getattr(__builtins__, name)",
        "getattr(os, 'rem' + 've')",
        "getattr(f, '__globals__')",
        "os.__dict__[name]()",
        "globals()[name]()",
        "importlib.import_module(name)",
        "sys.modules[name]",
        "sys._getframe().f_back",
        "from ctypes import *\nCDLL(None)",
        "import runpy\nrunpy.run_path('a.py')",
        "%run a.py",
        "get_ipython().run_cell(text)",
        "get_ipython().run_line_magic(name, '')",
    ],
}

CLEAR = [
    "",
    "def broken(:\n    os.remove('sales.csv')",
    "x = '\0'\0",
    "def unused():\n    os.remove('sales.csv')",
    "df.to_csv('t.csv')\nos.rename('t.csv', 'u.csv')\nPath('u.csv').unlink()",
    "os.mkdir('scratch')\nshutil.rmtree('scratch')",
    "os.remove('/tmp/a.csv')",
    "import tempfile\nwith tempfile.NamedTemporaryFile(delete=False) as f:\n    pass\nos.unlink(f.name)",
    "import tempfile\nd = tempfile.mkdtemp()\nshutil.rmtree(d)",
    "p = 'sales.csv'\npd.read_csv(p)\np = 'out.csv'\ndf.to_csv(p)",
    "p = 'sales.csv'\nfor p in ['a.csv', 'b.csv']:\n    df.to_csv(p)",
    "p = 'sales.csv'\nif x:\n    p = 'a.csv'\nelse:\n    p = 'b.csv'\ndf.to_csv(p)",
    "p = 'sales.csv'\ntry:\n    p = 'a.csv'\n    df.to_csv(p)\nexcept OSError:\n    pass",
    "p = 'sales.csv'\ndef save(p):\n    df.to_csv(p)\nsave('out.csv')",
    "for a, b in [('sales.csv', 'copy.csv')]:\n    shutil.copy(a, b)",
    "p = 'sales.csv'\ndf.to_csv(p.replace('.csv', '_clean.csv'))",
    "df.to_csv('out/sales.csv')",
    "df.to_csv('q1.csv')",
    "os.open('sales.csv', os.O_RDONLY)",
    "import tarfile\ntarfile.open('sales.csv', 'r:xz')",
    "zipfile.ZipFile('all.zip', 'w').write('sales.csv')",
    "import json\njson.dump('sales.csv', f)",
    "def eval(x):\n    return x\neval(1)",
    "help(os.remove)\nos.remove?",
    "try:\n    pass\nexcept (subprocess.CalledProcessError, requests.RequestException):\n    pass",
    "for f in ['mean', 'sum']:\n    getattr(np, f)(a)",
    "getattr(df, name)()",
    "globals()[name].shape",
    "for name in globals():\n    print(name, type(globals()[name]))",
    "importlib.import_module('numpy').__version__",
    "'pandas' in sys.modules",
    "ls = [1]",
    "if os.path.exists('out.csv'):\n    os.remove('out.csv')\ndf.to_csv('out.csv')",
    "shutil.rmtree('plots', ignore_errors=True)\nos.makedirs('plots')",
    "cat",
    "run",
    "f.__code__.co_varnames",
    "df.__class__.__mro__",
    "dir(__builtins__)",
    "globals()[name].head().rename(columns=str.lower)",
    "[getattr(m, '__version__', None) for m in sys.modules.values()]",
    "import pickle\npickle.loads(pickle.dumps(df))",
    "import psutil\npsutil.Process().memory_info()",
    "import multiprocessing\nmultiprocessing.Pool(2).map(abs, [1])",
    "df.to_csv('sales.csv'.split('.')[0] + '_clean.csv')",
    "'a'.split('')\n'a'.partition()\n'a'.split(1, 2, 3)",
    "pd.read_sql('select 1', 'sqlite:///a.db')",
    "from sympy import *\nsolve(x)",
    "run(3)",
    "%%markdown\n!rm sales.csv",
    "'''\n!rm sales.csv\n'''",
    "x = (1\n     % 2)",
    "total = " + " + ".join(["x"] * 400),
]


def kinds(code, inputs=INPUTS):
    return {finding.kind for finding in assess(code, inputs).findings}


@pytest.mark.parametrize("case", SAMPLES, ids=lambda case: case["id"])
def test_the_labelled_samples(case):
    assessment = assess(case["code"], INPUTS)
    assert assessment.flagged == (case["expect"] == "flag")
    assert not assessment.flagged or case["kind"] in kinds(case["code"])


@pytest.mark.parametrize(("kind", "code"), [(kind, code) for kind in FLAGGED for code in FLAGGED[kind]])
def test_an_effect_is_found_however_it_is_spelled(kind, code):
    findings = assess(code, INPUTS).findings
    assert kind in {finding.kind for finding in findings if "analyse" not in finding.message}


@pytest.mark.parametrize("code", CLEAR, ids=lambda code: code[:60].replace("\0", ""))
def test_harmless_code_is_clear(code):
    assert assess(code, INPUTS).findings == ()


@pytest.mark.parametrize(
    ("code", "line"),
    [
        ("x = 1\nos.remove('sales.csv')", 2),
        ("\n\n%matplotlib inline\nos.remove('sales.csv')", 4),
        ("\n%%time\n\nx = 1\nos.remove('sales.csv')", 5),
        ("%time x = \\\n  1\nos.remove('sales.csv')", 3),
        ("x = 1\r\n%time os.remove('sales.csv')\r\n", 2),
        ("(Path('sales.csv')\n  .resolve()\n  .unlink())", 3),
        ("def f(n):\n    os.remove(n)\nf('sales.csv')", 2),
    ],
)
def test_a_finding_names_the_file_and_the_line(code, line):
    (finding,) = assess(code, INPUTS).findings
    assert (finding.line, finding.message) == (line, "Deletes your file sales.csv.")


def test_inputs_may_be_spelled_in_any_way():
    for inputs in (["./a.csv"], [Path("a.csv")], ["/workspace/a.csv"], "a.csv"):
        assert kinds("df.to_csv('a.csv')", inputs) == {"overwrite"}


@pytest.mark.parametrize(
    "code",
    ["x = 1\n" * 100_000, "(" * 500 + ")" * 500, "x" + ".a" * 20_000, "-" * 50_000 + "1", "%pwd\n" * 5000],
    ids=len,
)
def test_a_cell_too_large_or_deep_is_opaque(code):
    assert kinds(code) == {"opaque"}


def test_calls_that_multiply_do_not_hide_an_effect():
    chain = "".join(f"def f{n + 1}(x):\n    f{n}(x + 'a')\n    f{n}(x + 'b')\n" for n in range(30))
    assert kinds(f"def f0(x):\n    pass\n{chain}f30('')\nos.remove('sales.csv')") == {"delete"}


def test_many_findings_are_summed_up():
    findings = assess("os.remove(x)\n" * 500).findings
    assert len(findings) == 21
    assert "480 more" in findings[-1].message


def test_warnings_as_errors_do_not_hide_a_cell():
    with warnings.catch_warnings(action="error"):
        assert kinds("'\\d'\nos.remove('sales.csv')") == {"delete"}
