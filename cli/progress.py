"""Progress on standard error: a bar in a terminal, and a line for each tenth in a log."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from rich.console import Console
from rich.progress import MofNCompleteColumn, Progress

_WORTH_A_LINE = 1000


@contextmanager
def progress_bar(label: str) -> Iterator[Callable[[int, int], None]]:
    """Yields a function to call with how many are done, and of how many."""
    if not sys.stderr.isatty():
        tenths_shown = set[int]()

        def write_line(done: int, total: int) -> None:
            if total >= _WORTH_A_LINE and 10 * done // total not in tenths_shown:
                tenths_shown.add(10 * done // total)
                print(f"{label}: {done:,} of {total:,}", file=sys.stderr)

        yield write_line
        return

    columns = (*Progress.get_default_columns(), MofNCompleteColumn())
    with Progress(*columns, console=Console(stderr=True), transient=True) as bar:
        task = bar.add_task(label, total=None)
        yield lambda done, total: bar.update(task, completed=done, total=total)
