"""A progress line for a search that turns out to take a while."""

import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

from rich.console import Console
from rich.status import Status

from ppmle.numerics.optimise.newton import watcher

_QUIET_SECONDS = 3.0  # nobody wonders about a shorter wait
_LOG_SECONDS = 15.0  # between lines, where they cannot be rewritten


class _ProgressLine:
    """Called at each of Newton's iterations, with the best log-likelihood."""

    def __init__(self, activity: str, stack: ExitStack) -> None:
        self._activity = activity
        self._stack = stack
        self._began = time.monotonic()
        self._due = _QUIET_SECONDS
        self._iterations = 0
        self._console = Console(stderr=True)
        self._status: Status | None = None

    def __call__(self, loglik: float) -> None:
        self._iterations += 1
        elapsed = time.monotonic() - self._began
        if elapsed < self._due:
            return
        text = (
            f"{self._activity}: iteration {self._iterations}, log-likelihood {loglik:.4f}, "
            f"{elapsed:.0f} s"
        )
        if not (self._console.is_terminal or self._console.is_jupyter):
            self._console.print(text, highlight=False, markup=False)
            self._due = elapsed + _LOG_SECONDS
        elif self._status is None:
            self._status = self._stack.enter_context(self._console.status(text))
        else:
            self._status.update(text)


@contextmanager
def showing_progress(activity: str) -> Iterator[None]:
    """Report Newton's iterations on standard error, once a few seconds have passed.

    A terminal or a notebook gets one line that is rewritten and then removed; a log gets a new
    line now and then.
    """
    with ExitStack() as stack:
        token = watcher.set(_ProgressLine(activity, stack))
        stack.callback(watcher.reset, token)
        yield
