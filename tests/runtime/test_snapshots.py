"""Saving the workspace and the variables, and going back to them."""

import pytest

from codeact import Sandbox, Snapshot, StoreError
from codeact.runtime.blobs import ScratchBlobs

DEFINITIONS = """
import collections, dataclasses, enum, functools, os, random, typing, xml.dom.minidom
a = [1]; b = a; holder = {'a': a}; rate = 2
def scaled(x): return x * rate
twice = lambda x: 2 * x
def counter():
    n = 0
    def add():
        nonlocal n
        n += 1
    return add, lambda: n
add, count = counter(); add()
def logged(f):
    @functools.wraps(f)
    def wrapper(*args): return 'logged', f(*args)
    return wrapper
@logged
def shout(text): return text.upper()
@functools.cache
def fib(n): return n if n < 2 else fib(n - 1) + fib(n - 2)
class Colour(enum.Enum): RED = 1
@dataclasses.dataclass(frozen=True)
class Point:
    x: int
    tags: list = dataclasses.field(default_factory=list)
    @functools.cached_property
    def far(self): return self.x * rate
class Child(Point):
    def __repr__(self): return 'child ' + super().__repr__()
class Pair(typing.NamedTuple): left: int
point, colour, pair, groups = Child(3), Colour.RED, Pair(1), collections.defaultdict(lambda: rate)
os.mkdir('sub'); os.chdir('sub')
with open('note', 'w') as closed: closed.write('hi')
random.seed(5)
"""
TABLE = """
import datetime, numpy as np, pandas as pd
def table(n):
    numbers = np.arange(n)
    return pd.DataFrame({
        'number': numbers * 1.5,
        'text': pd.Series(numbers).astype(str) + '号',
        'object': pd.Series(numbers.astype(str).tolist(), dtype=object),
        'when': pd.date_range('2020', periods=n, freq='s', tz='Asia/Shanghai'),
        'day': [datetime.date(2020, 1, 1)] * n,
        'kind': pd.Categorical.from_codes(numbers % 2, ['x', 'y']),
        'gaps': pd.array(numbers, dtype='Int64'),
    })
"""


class Counting(ScratchBlobs):
    crossed = 0

    def put(self, chunk):
        self.crossed += len(chunk)
        return super().put(chunk)


def test_definitions_come_back_as_themselves_in_another_sandbox(box, small, value):
    value(box, DEFINITIONS)
    saved = box.snapshot()
    following = value(box, "random.random()")
    assert saved.skipped == [] and small.restore(saved) == []
    value(small, "rate = 10; add()")
    for claim in (
        "a is b is holder['a']",
        "scaled(2) == 20 and twice(2) == 4 and groups['new'] == 10",
        "count() == 2",
        "shout('a') == ('logged', 'A') and shout.__name__ == 'shout' and fib(30) == 832040",
        "isinstance(point, Point) and point == Child(3) and point.far == 30",
        "repr(point) == 'child Child(x=3, tags=[])'",
        "dataclasses.asdict(point) == {'x': 3, 'tags': []}",
        "colour is Colour.RED is Colour(1) and isinstance(pair, Pair)",
        "os.getcwd() == '/workspace/sub' and open('note').read() == 'hi'",
        "bool(xml.dom.minidom.parseString('<a/>'))",
        f"random.random() == {following}",
    ):
        assert value(small, claim) == "True", claim


@pytest.mark.parametrize("lost", [[], ["bad"]])
def test_a_variable_loads_although_its_class_has_moved(box, value, lost):
    """With a variable that cannot be loaded, the others go through the fallback loader."""
    code = """
import sys, types
def old_class(module, name, base):
    sys.modules[module] = types.ModuleType(module)
    setattr(sys.modules[module], name, made := type(name, (base,), {'__module__': module}))
    return made
path = old_class('sandbox.profile.archives', 'Member', str)('/a.csv'); path.archive, path.name = 'a.zip', 'a.csv'
unreadable = old_class('sandbox.profile.plan', 'Unreadable', Exception)('it is damaged')
error = old_class('sandbox.workbooks.book', 'WorkbookError', ValueError)('no such sheet')
class Bad:
    def __reduce__(self): return int, ('x',)"""
    value(box, code + "\nbad = Bad()" * bool(lost))
    assert box.restore(box.snapshot()) == lost
    assert value(box, "path.shown, unreadable.reason") == "('a.zip/a.csv', 'it is damaged')"
    assert value(box, "type(error).__module__") == "'sandbox.analyst.workbooks.book'"


def test_what_cannot_be_saved_costs_only_itself(box, value):
    code = """
import os, sqlite3, time
class Raises:
    def __reduce__(self): raise SystemExit
class Hangs:
    def __reduce__(self): time.sleep(999)
class Crashes:
    def __reduce__(self): os._exit(1)
shared = [1]
file, lazy, db = open('f', 'w'), (n for n in [1]), sqlite3.connect(':memory:')
mixed, raises, hangs, crashes = [[2], lazy], Raises(), Hangs(), Crashes()
inner = mixed[0]; alias = inner; again = shared"""
    value(box, code)
    saved = box.snapshot()
    assert saved.skipped == ["crashes", "db", "file", "hangs", "lazy", "mixed", "raises"]
    assert box.restore(saved) == saved.skipped
    assert value(box, "inner, alias is inner, again is shared, 'db' in dir()") == "([2], True, True, False)"


@pytest.mark.parametrize(
    "how",
    [
        "int, ('x',)",
        "sys.exit, ()",
        "time.sleep, (999,)",
        "os._exit, (1,)",
        "ctypes.string_at, (0,)",
        "sum, (range(10**15),)",
    ],
)
def test_a_variable_that_does_not_load_costs_only_itself(box, value, how):
    value(box, f"import ctypes, os, sys, time\nclass Bad:\n    def __reduce__(self): return {how}")
    value(box, "before = [1]; bad = Bad(); holder = [bad]; after = before")
    assert box.restore(box.snapshot()) == ["bad", "holder"]
    assert value(box, "after is before, 'bad' in dir()") == "(True, False)"


def test_what_ends_the_kernel_as_it_loads_spares_the_files_and_all_that_it_only_held(box, value):
    code = """
import os, numpy
class Bad:
    def __init__(self, fatal): self.fatal = fatal
    def __setstate__(self, state): state['fatal'] and os.abort()
class Key:
    def __hash__(self): return 1 if 'alive' in globals() else os.abort()
alive = True
crowd = [*(Bad(True) for _ in range(2000)), numpy.arange(3)]
pair, keyed, frozen = [Bad(True), Bad(False)], {Key(): 1, Key(): 2}, frozenset([Key()])
numbers, harmless = crowd[-1], pair[1]
open('moody.py', 'w').write("import os; os.path.exists('a') and os.abort()")
import moody"""
    value(box, code)
    box.write("a", b"kept")
    assert box.restore(box.snapshot()) == ["crowd", "frozen", "keyed", "moody", "pair"]
    assert (
        value(box, "open('a').read(), numbers.tolist(), type(harmless) is Bad") == "('kept', [0, 1, 2], True)"
    )
    assert box.restore(box.snapshot()) == []


@pytest.mark.parametrize(
    "huge",
    [
        "numpy.ones(40 << 20)",
        "b'x' * (300 << 20)",
        "[str(n).ljust(1000) for n in range(300_000)]",
        "[numpy.ones(1 << 20) for _ in range(40)]",
    ],
)
def test_a_variable_that_no_longer_fits_in_memory_costs_only_itself(box, small, value, huge):
    value(
        box,
        f"import numpy\nfirst = {{'name': 1}}; huge = {huge}; alias = huge; last = [first, numpy.ones(5 << 20)]",
    )
    assert small.restore(box.snapshot()) == ["alias", "huge"]
    assert value(small, "last[0] is first, first, int(last[1].sum()) >> 20") == "(True, {'name': 1}, 5)"


def test_restoring_removes_what_came_later(box, value):
    value(box, "!mkdir empty; echo old > a; echo b > b; echo true > run; chmod +x run")
    saved = box.snapshot()
    code = """
import subprocess, threading, time
later = subprocess.Popen(['sleep', '999'], start_new_session=True)
threading.Thread(target=time.sleep, args=[999], name='later').start()
!echo new > a; rm b run; rmdir empty; mkdir -p b/c; ln -s /etc empty; chmod 0 b; touch /tmp/later"""
    value(box, code)
    box.restore(saved)
    assert (box.listdir(), box.read("a"), box.read("b")) == (["a", "b", "empty", "run"], b"old\n", b"b\n")
    code = """
import os, threading
assert 'later' not in [*dir(), *os.listdir('/tmp'), *(thread.name for thread in threading.enumerate())]
sum(name.isdigit() for name in os.listdir('/proc')), os.system('./run')"""
    assert value(box, code) == "(2, 0)"


def test_tables_come_back_equal_and_an_untouched_one_crosses_once(value):
    blobs = Counting()
    with Sandbox(blobs=blobs) as box:
        value(box, f"{TABLE}\nsmall = [1]; df = table(400_000); np.random.seed(1)")
        box.snapshot()
        first = blobs.crossed
        value(box, "small.append('more'); total = df.number.sum()")
        saved = box.snapshot()
        assert first > 15e6 and blobs.crossed - first < 200_000
        following = value(box, "np.random.rand()")
        assert box.restore(saved) == []
        box.snapshot()
        assert blobs.crossed - first < 400_000
        assert value(box, "np.random.rand()") == following
        assert value(box, "df.equals(table(400_000))") == "True"


def test_shared_memory_stays_shared_and_tables_still_copy_on_write(box, value):
    code = """
big, tiny = table(50_000), table(3)
pairs = [(df, df.rename(columns=str.upper), df.set_index('number'), df.number) for df in (big, tiny)]
grid = np.arange(100_000.).reshape(100, -1); back, corner, column = grid[::-2, 5:], grid[:2, :2], grid.T[3]
fortran = np.asfortranarray(grid); row = fortran[7]"""
    value(box, TABLE + code)
    assert box.restore(box.snapshot()) == []
    code = """
address = lambda column: column.array.__arrow_array__().chunk(0).buffers()[2].address
assert np.shares_memory(big.number.values, pairs[0][1].NUMBER.values)
assert address(big.text) == address(pairs[0][1].TEXT)
for df, renamed, indexed, series in pairs:
    fresh = table(len(df))
    for n in range(df.shape[1]): df.iloc[0, n] = df.iloc[1, n]
    series.iloc[2] = -1
    assert renamed.equals(fresh.rename(columns=str.upper)) and indexed.equals(fresh.set_index('number'))
    assert (df.number[0], df.number[2], series[0]) == (1.5, 3, 0)
grid += 1
assert (back == grid[::-2, 5:]).all() and corner[0, 0] == 1 and column[0] == 4 and row[1] == 7001"""
    value(box, code)


@pytest.mark.parametrize(
    "huge",
    [
        "class Huge:\n def __reduce__(self): return list, (), None, (bytes(10**7) for _ in range(999))",
        "class Huge:\n def __reduce__(self): return bytes, (b'x' * 10**9,)",
    ],
)
def test_variables_too_large_to_save_are_named_and_the_rest_goes_on(small, value, huge):
    value(small, f"{huge}\nhuge = Huge(); x = 1; open('a', 'w').write('kept')")
    saved = small.snapshot()
    assert saved.skipped == ["huge"] and value(small, "type(huge).__name__") == "'Huge'"
    assert small.restore(saved) == ["huge"]
    assert value(small, "x, open('a').read()") == "(1, 'kept')"


def test_saving_streams_what_fills_most_of_the_memory(small, value):
    value(small, "import numpy; most = numpy.ones(140 << 17)")
    assert small.restore(small.snapshot()) == []
    assert value(small, "int(most.sum()) >> 17") == "140"


def test_a_snapshot_without_its_data_changes_nothing(box, small, value):
    value(box, "unique = 'only in this box'")
    value(small, "x = 1")
    with pytest.raises(StoreError, match="gone"):
        small.restore(Snapshot.model_validate_json(box.snapshot().model_dump_json()))
    assert value(small, "x") == "1"
