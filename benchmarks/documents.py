"""Times jobs on documents, workbooks and databases at two sizes, and how fast input past a limit is refused.

Run `python -m benchmarks.documents`. It needs PostgreSQL's programs, as the tests do.
"""

import io
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import psutil
import pypdfium2

from codeact import Agent, Limits, threads
from codeact.testing import ScriptedModel
from tests.database_servers import postgresql
from tests.office_files import pdf, scan, word, xlsx, zipped

Files = dict[str, bytes]


def rows(count: int) -> list[list[object]]:
    return [["Item", "Count", "Amount"], *([f"Part {n}", n, n * 1.25] for n in range(count))]


def repeated(page: bytes, count: int) -> bytes:
    document = pypdfium2.PdfDocument.new()
    document.import_pages(pypdfium2.PdfDocument(page), [0] * count)
    document.save(saved := io.BytesIO())
    return saved.getvalue()


def ledger(count: int) -> Files:
    lines = ([f"Part {n}", n, f"=B{n}*2"] for n in range(2, count + 2))
    return {"a.xlsx": xlsx({"S": [["Item", "Count", "Amount"], *lines]})}


READINGS: dict[str, tuple[int, Callable[[int], Files]]] = {
    "pages of a PDF's table": (20, lambda n: {"a.pdf": repeated(pdf(rows(30)), n)}),
    "PDF invoices": (20, lambda n: {f"{i}.pdf": pdf(f"Invoice No: {i}", rows(5)) for i in range(n)}),
    "scanned pages": (1, lambda n: {"a.pdf": repeated(scan(pdf(rows(30))), n)}),
    "rows of a Word table": (1000, lambda n: {"a.docx": word(rows(n))}),
    "rows in a zip": (10_000, lambda n: {"a.zip": zipped({"a.csv": "k,n\n" + "a,1\n" * n})}),
    "formulas to calculate": (2000, ledger),
}
REFUSALS: dict[str, Callable[[], Files]] = {
    "a PDF of 5,000 pages": lambda: {"a.pdf": repeated(pdf(rows(30)), 5000)},
    "a zip that unpacks to 1 GB": lambda: {"a.zip": zipped({"a.csv": bytes(1 << 30)})},
}


def seconds(files: Files, code: str = "", **options: object) -> tuple[float, str]:
    """The time to load the files or run `code`, with pandas already imported, and what the model was told."""
    model = ScriptedModel(["Seen."] * 3)
    with tempfile.TemporaryDirectory() as folder:
        for name, data in files.items():
            Path(folder, name).write_bytes(data)
        agent = Agent(model, critic=False, home=Path(folder, "home"), limits=Limits(timeout=600), **options)
        with agent.session([Path(folder, name) for name in files]) as session:
            session.execute("import pandas")
            began = time.perf_counter()
            result = session.execute(code) if code else session.run("Look")
            assert result.pending or all(cell.status == "ok" for cell in result.cells), result
            return time.perf_counter() - began, "" if code else model.calls[0][-1].text


def scaling(name: str, size: int, trial: Callable[[int], tuple[float, str]]) -> None:
    small, large = trial(size)[0], trial(10 * size)[0]
    print(f"| {size:,} {name} | {small:.1f} s | {large:.1f} s | {large / small:.1f} |", flush=True)


def streaming() -> None:
    select = "select n, md5(n::text), n / 7.0, current_date + n % 900 from generate_series(1, {}) as n"
    peak, process, running = [0], psutil.Process(), [True]

    def watch() -> None:
        while running:
            peak[0] = max(peak[0], process.memory_info().rss)
            time.sleep(0.02)

    def trial(count: int) -> tuple[float, str]:
        peak[0] = 0
        result = seconds(
            {}, f"assert len(query('erp', {select.format(count)!r})) == {count}", databases=databases
        )
        peaks.append(f"{peak[0] >> 20} MB")
        return result

    with postgresql() as server:
        databases, peaks = {"erp": server.url()}, list[str]()
        threads.start(watch, "memory")
        scaling("rows of a query", 100_000, trial)
        running.clear()
    print(f"| The host's peak memory meanwhile | {' | '.join(peaks)} | |")


def main() -> None:
    print("| Size | Time | At ten times the size | Ratio |\n| --- | --- | --- | --- |")
    streaming()
    for name, (size, make) in READINGS.items():
        scaling(name, size, lambda count, make=make: seconds(make(count)))  # type: ignore[misc]
    edit = "add_rows('a.xlsx', [{'Item': 'New', 'Count': 1}], before=3)"
    scaling("rows moved by an edit, to its card", 2000, lambda count: seconds(ledger(count), edit))
    for name, files in REFUSALS.items():
        took, told = seconds(files())
        print(f"{name}: {took:.1f} s. {next(line for line in told.splitlines() if 'cannot' in line)}")


if __name__ == "__main__":
    main()
