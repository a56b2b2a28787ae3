"""Code that works on a laptop works in a cell: local time, locales, temporary files and libraries' settings."""

import pytest

from codeact import Job, Limits, Sandbox, UsageError, run_batch

# Noon in UTC on 15 January and 15 July 2025.
HOURS = "import datetime\nresult = [datetime.datetime.fromtimestamp(t).hour for t in (1736942400, 1752580800)]\nresult"


def test_cells_and_their_libraries_run_in_the_zone_of_tz(monkeypatch, value):
    monkeypatch.setenv("TZ", "America/New_York")
    with Sandbox() as box:
        assert value(box, HOURS) == "[7, 8]"
        others = """
import duckdb, pandas, subprocess
(int(subprocess.check_output('date -d @1752580800 +%H', shell=True)),
 pandas.Timestamp.fromtimestamp(1752580800).hour,
 duckdb.sql('select hour(to_timestamp(1752580800))').fetchall()[0][0],
 duckdb.sql('select to_timestamp(1752580800)').fetchall()[0][0].hour)
"""
        assert value(box, others) == "(8, 8, 8, 8)"
        saved = box.snapshot()
        monkeypatch.setenv("TZ", "CST-8")
        with Sandbox() as elsewhere:
            elsewhere.restore(saved)
            assert value(elsewhere, HOURS) == "[20, 20]"


@pytest.mark.parametrize("isolation", ["container", "process"])
def test_jobs_follow_the_setting_and_order_sets_alike(monkeypatch, box, value, isolation):
    monkeypatch.setenv("TZ", "America/New_York")
    monkeypatch.setenv("CODEACT_TIMEZONE", "asia/shanghai")
    letters = "''.join(set('abcdefghijklmnop'))"
    (done,) = run_batch([Job(code=f"{HOURS}.append({letters})")], isolation=isolation, seed=1)
    assert done.value == [20, 20, value(box, letters).strip("'")]


@pytest.mark.parametrize("variable", ["TZ", "CODEACT_TIMEZONE"])
def test_a_zone_that_does_not_exist_is_refused(monkeypatch, variable):
    monkeypatch.setenv(variable, "Asia/Shangai")
    with pytest.raises(UsageError, match=r"'Asia/Shangai' is not a time zone.*Asia/Shanghai"):
        Sandbox()


def test_locales_have_their_usual_names(box, value):
    mondays = {
        "Monday": ["en_US.UTF-8", "en_US.utf8", "en_GB", "en-US"],
        "星期一": ["zh_CN.UTF-8", "zh_CN", "zh_CN.GBK", "zh-CN", "Chinese"],
        "週一": ["zh_TW"],
        "Montag": ["de_DE", "de_DE.utf-8", "de_DE@euro", "German"],
        "lundi": ["fr_FR"],
        "月曜日": ["ja_JP"],
    }
    value(box, "import datetime, locale\nday = datetime.date(2025, 3, 3)")
    for monday, names in mondays.items():
        for name in names:
            assert value(box, f"locale.setlocale(locale.LC_ALL, {name!r}); f'{{day:%A}}'") == repr(monday)
    assert "zh_CN" in box.run("locale.setlocale(locale.LC_ALL, 'xx_YY')").error.traceback


def test_settings_inside_libraries_come_back_with_a_snapshot(box, value):
    value(box, "import calendar, decimal, locale, numpy as np, pandas as pd")
    shown = """print(locale.atof('1.234'), decimal.Decimal('2.5').quantize(1), decimal.Decimal(1) / 3,
        pd.Series([0.126]).to_string(index=False), calendar.firstweekday(), np.geterr()['divide'])"""
    before = box.snapshot()
    value(
        box,
        "locale.setlocale(locale.LC_ALL, 'de_DE'); calendar.setfirstweekday(6); np.seterr(divide='raise')\n"
        "decimal.setcontext(decimal.Context(prec=3, rounding=decimal.ROUND_HALF_UP))\n"
        "pd.options.display.float_format = lambda number: f'{number:.0%}'",
    )
    for _ in range(2):
        box.restore(box.snapshot())
        assert box.run(shown).text == "1234.0 3 0.333 13% 6 raise\n"
    box.restore(before)
    assert box.run(shown).text == f"1.234 2 0.{'3' * 28} 0.126 0 warn\n"


PARALLEL = """
import joblib, numpy
ones = numpy.ones(20_000_000)
[int(total) for total in joblib.Parallel(n_jobs=2)(joblib.delayed(numpy.sum)(ones) for _ in range(2))]
"""


def test_large_arrays_reach_worker_processes_and_shared_memory(box, value):
    assert value(box, PARALLEL) == "[20000000, 20000000]"
    value(box, "from multiprocessing.shared_memory import SharedMemory")
    shared = "block = SharedMemory(create=True, size=ones.nbytes)"
    assert (
        value(box, f"{shared}\nblock.buf[:] = ones.data.cast('B'); block.unlink(); block.size") == "160000000"
    )


def test_where_space_runs_out_the_cause_is_named(small):
    with Sandbox(limits=Limits(disk="32m")) as box:
        assert "too small for temporary files" in box.run(PARALLEL).error.traceback
        crashed = box.run(
            "import mmap\nfile = open('/dev/shm/a', 'wb+'); file.truncate(20 << 20)\n"
            "open('/dev/shm/b', 'wb').write(bytes(20 << 20))\nmmap.mmap(file.fileno(), 0)[:] = bytes(20 << 20)"
        )
        assert "/dev/shm is full" in crashed.error.message
    cell = small.run("open('/tmp/a', 'wb').write(bytes(30 << 20))\nhog = b'x' * (250 << 20)")
    assert (
        cell.status == "out_of_memory"
        and "/tmp and /dev/shm count as memory, and took 30 MB" in cell.error.message
    )
