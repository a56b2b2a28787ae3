"""Snapshot time, restore time and store growth, by the size of the table in the session.

Run `python -m benchmarks.snapshots`. It uses the default limits.
"""

import statistics
import time
from collections.abc import Callable

from codeact import Sandbox
from codeact.runtime.blobs import ScratchBlobs

MEGABYTES = (0, 1, 50, 500)
TABLE = """
import numpy as np, pandas as pd, pyarrow as pa
n = {megabytes} * 10**6 // 40
df = pd.DataFrame({{
    'amount': np.random.default_rng(0).random(n),
    'id': np.arange(n),
    'when': pd.date_range('2020', periods=n, freq='s'),
    'text': pd.array(pa.array(np.arange(n) + 10**7).cast(pa.large_string()), dtype='str'),
}}, copy=False)
int(df.memory_usage(deep=True).sum())
"""
CHECKSUM = "float(df.amount.sum()), str(df.when.max()), df.text.max()"


class CountingBlobs(ScratchBlobs):
    """Counts every byte that crosses the channel, whether or not it is already stored."""

    crossed = 0

    def put(self, chunk: bytes) -> str:
        self.crossed += len(chunk)
        return super().put(chunk)


def milliseconds(action: Callable[[], object]) -> float:
    began = time.perf_counter()
    action()
    return 1000 * (time.perf_counter() - began)


def value(box: Sandbox, code: str) -> str:
    cell = box.run(code)
    if cell.status != "ok":
        raise SystemExit(f"The cell failed: {cell.error}")
    return cell.value or ""


def measure(megabytes: int) -> list[float]:
    blobs = CountingBlobs()
    with Sandbox(blobs=blobs) as box:
        size = int(value(box, TABLE.format(megabytes=megabytes)))
        first = milliseconds(box.snapshot)
        cells, later, added = [], [], []
        for step in range(3 if megabytes > 1 else 21):
            before = blobs.crossed
            cells.append(milliseconds(lambda step=step: value(box, f"step = {step}")))
            later.append(milliseconds(box.snapshot))
            added.append(blobs.crossed - before)
        saved, checksum = box.snapshot(), value(box, CHECKSUM)
        restore = milliseconds(lambda: box.restore(saved))
        if value(box, CHECKSUM) != checksum:
            raise SystemExit("The table came back changed.")
    return [size / 1e6, statistics.median(cells), first, statistics.median(later), restore, max(added)]


def main() -> None:
    print("| Table MB | Cell ms | First snapshot ms | Later snapshot ms | Restore ms | Bytes a cell adds |")
    print("| --- " * 6 + "|")
    for megabytes in MEGABYTES:
        print("|", " | ".join(f"{figure:,.0f}" for figure in measure(megabytes)), "|", flush=True)


if __name__ == "__main__":
    main()
