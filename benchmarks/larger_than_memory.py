"""Sums a column of a CSV that is larger than the sandbox's memory, in UTF-8 and in GBK, with `codeact run`.

The model is a local mock that answers at once. You need enough free disk space for the file.
"""

import argparse
import tempfile
from pathlib import Path

from benchmarks.speed.contenders import expect
from benchmarks.speed.plain_script import run, write_sales
from codeact import Sandbox

QUERY = "print(duckdb.sql('SELECT sum(units) FROM {}').fetchall()[0][0])"
CELLS = {"utf-8": QUERY.format("rel"), "gbk": "print(sum(int(part['units'].sum()) for part in chunks))"}


def write(path: Path, gigabytes: float, encoding: str) -> int:
    """Write the file, and return the sum of its units."""
    total = write_sales(path, 1_000_000)
    header, _, rows = path.read_text("utf-8").encode(encoding).partition(b"\n")
    copies = int(gigabytes * 1e9 / len(rows)) + 1
    with path.open("wb") as file:
        file.writelines([header + b"\n", *[rows] * copies])
    path.chmod(0o644)
    return total * copies


def duckdb_alone(path: Path, total: int) -> float:
    """How long the query takes in DuckDB alone, under the same limits."""
    with Sandbox(mounts={"big.csv": path}) as box:
        box.run("import duckdb")
        cell = box.run(QUERY.format('"/data/big.csv"'))
    expect(cell.text, str(total))
    return cell.seconds


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.larger_than_memory", description=__doc__)
    parser.add_argument("--gigabytes", type=float, default=5)
    parser.add_argument("--encoding", choices=CELLS, action="append", help="repeatable (default: both)")
    options = parser.parse_args()
    for encoding in options.encoding or CELLS:
        with tempfile.TemporaryDirectory() as folder:
            total = write(path := Path(folder, "big.csv"), options.gigabytes, encoding)
            alone = duckdb_alone(path, total) if encoding == "utf-8" else None
            seconds, _ = run(path, total, CELLS[encoding])
        against = f", {seconds / alone:.2f} of DuckDB's {alone:.1f} s (target <= 1.5)" if alone else ""
        print(f"{encoding}: {seconds:.1f} s{against}", flush=True)


if __name__ == "__main__":
    main()
