"""A progress line for a search that turns out to take a while."""

import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

import numpy as np
from rich.console import Console
from rich.status import Status

from ppmle.core.likelihood import Likelihood, Problem
from ppmle.numerics import tolerances
from ppmle.numerics.optimise.ascent import Ascent
from ppmle.numerics.optimise.newton import watcher
from ppmle.numerics.optimise.precision import at_end_of_range, has_height

_QUIET_SECONDS = 3.0  # nobody wonders about a shorter wait
_LOG_SECONDS = 15.0  # between lines, where they cannot be rewritten


class _ProgressLine:
    """Called at each of Newton's iterations, with the climbs that are under way."""

    def __init__(self, activity: str, likelihood: Likelihood | None, stack: ExitStack) -> None:
        self._activity = activity
        self._likelihood = likelihood
        self._highest = -np.inf
        self._stack = stack
        self._began = time.monotonic()
        self._due = _QUIET_SECONDS
        self._iterations = 0
        self._console = Console(stderr=True)
        self._status: Status | None = None

    def __call__(self, problem: Problem, state: Ascent) -> None:
        self._iterations += 1
        if problem.likelihood is self._likelihood and state.converged.any():
            self._note_maxima(problem, state)
        elapsed = time.monotonic() - self._began
        if elapsed < self._due:
            return
        text = f"{self._activity}: iteration {self._iterations}, {elapsed:.0f} s"
        if np.isfinite(self._highest):
            text += f", best log-likelihood so far {self._highest:.3f}"
        if not (self._console.is_terminal or self._console.is_jupyter):
            self._console.print(text, highlight=False, markup=False)
            self._due = elapsed + _LOG_SECONDS
        elif self._status is None:
            self._status = self._stack.enter_context(self._console.status(text))
        else:
            self._status.update(text)

    def _note_maxima(self, problem: Problem, state: Ascent) -> None:
        """Keep the height of the best maximum.

        A climb that has not ended may be on a spike or lost in rounding, and so may one that is
        held in some coordinate, by a probe or by the end of the arithmetic's range.
        """
        is_level = (state.decrement < tolerances.LEVEL) & np.isfinite(state.noise)
        is_held = problem.fixed | at_end_of_range(problem, state.u, state.gradient)
        is_maximum = is_level & ~is_held.any(-1) & has_height(problem, state.value, state.noise)
        self._highest = state.value.max(initial=self._highest, where=is_maximum)


@contextmanager
def showing_progress(activity: str, likelihood: Likelihood | None = None) -> Iterator[None]:
    """Report Newton's iterations on standard error, once a few seconds have passed.

    A terminal or a notebook gets one line that is rewritten and then removed; a log gets a new
    line now and then. Only the maxima of ``likelihood`` are shown: much of a search, and all of a
    profile, climbs something else, such as a barrier or an augmented Lagrangian.
    """
    with ExitStack() as stack:
        token = watcher.set(_ProgressLine(activity, likelihood, stack))
        stack.callback(watcher.reset, token)
        yield
