"""A progress bar for replicates, which appears only if they take a while."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from rich.console import Console
from rich.progress import MofNCompleteColumn, Progress

_QUIET_SECONDS = 2.0  # nobody wonders about a shorter wait
_LOG_SECONDS = 15.0  # between lines, where they cannot be rewritten


@contextmanager
def counting(total: int, done: int, *, shown: bool) -> Iterator[Callable[[int], None]]:
    """Yield a function that counts finished replicates, on standard error.

    A terminal or a notebook gets a bar that is removed at the end; a log gets a line now and then.
    """
    console = Console(stderr=True)
    live = console.is_terminal or console.is_jupyter
    columns = (*Progress.get_default_columns(), MofNCompleteColumn())
    bar = Progress(
        *columns, console=console, transient=True, redirect_stdout=False, disable=not live
    )
    task = bar.add_task("Fitting replicates", total=total, completed=done)
    due = time.monotonic() + (_QUIET_SECONDS if live else _LOG_SECONDS)

    def advance(count: int) -> None:
        nonlocal done, due
        done += count
        bar.advance(task, count)
        if shown and time.monotonic() > due:
            due = time.monotonic() + _LOG_SECONDS
            if live:
                bar.start()
            else:
                console.print(f"Fitted {done:,} of {total:,} replicates", highlight=False)

    try:
        yield advance
    finally:
        if bar.live.is_started:
            bar.stop()
