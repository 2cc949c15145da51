"""A progress line for work that turns out to take a while."""

import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

from rich.console import Console

from ppmle.numerics.optimise.newton import watcher

_QUIET_SECONDS, _LOG_SECONDS = 3.0, 15.0


@contextmanager
def showing_progress(activity: str) -> Iterator[None]:
    """Report Newton's iterations on standard error, once a few seconds have passed.

    A terminal or a notebook gets one line that is rewritten and then removed; a log gets a new
    line now and then.
    """
    began, console = time.monotonic(), Console(stderr=True)
    due, count, status = _QUIET_SECONDS, 0, None

    def report(value: float) -> None:
        nonlocal due, count, status
        count, elapsed = count + 1, time.monotonic() - began
        if elapsed < due:
            return
        text = f"{activity}: iteration {count}, log-likelihood {value:.4f}, {elapsed:.0f} s"
        if console.is_terminal or console.is_jupyter:
            status = status or stack.enter_context(console.status(text))
            status.update(text)
        else:
            console.print(text, highlight=False, markup=False)
            due = elapsed + _LOG_SECONDS

    with ExitStack() as stack:
        stack.callback(watcher.reset, watcher.set(report))
        yield
