"""The progress bar, on stderr."""

from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from time import monotonic

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeRemainingColumn

from codeact.batch.results import JobResult


@contextmanager
def progress_bar(name: str, total: int | None) -> Iterator[Callable[[JobResult], None]]:
    """Yields the function that counts a result. Where stderr is no terminal, only the last state is printed."""
    bar = Progress(
        TextColumn("{task.description}", markup=False),
        BarColumn(bar_width=20),
        MofNCompleteColumn(),
        TextColumn("{task.fields[tally]}"),
        TimeRemainingColumn(elapsed_when_finished=True),
        console=Console(stderr=True),
        refresh_per_second=4,
        redirect_stdout=False,
        redirect_stderr=False,
    )
    task, began = bar.add_task(name[:30], total=total, tally=""), monotonic()
    counts: Counter[str] = Counter()

    def count(result: JobResult) -> None:
        counts[result.status if result.status in ("ok", "waiting") else "failed"] += 1
        rate = counts.total() / (monotonic() - began)
        waiting = f", {counts['waiting']} waiting" if counts["waiting"] else ""
        bar.update(task, advance=1, tally=f"{rate:.2f} jobs/s, {counts['failed']} failed{waiting}")

    with bar:
        yield count
