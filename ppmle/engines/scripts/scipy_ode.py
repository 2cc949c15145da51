"""The part of an exported scipy program that solves a differential equation."""

from collections.abc import Callable

import numpy as np
from scipy import integrate

MOST_SLOPES = 50_000  # in one solution, after which the solver is taken to be stuck
# Absolute tolerances, as shares of the largest initial value. The first keeps the digits of a state
# that has all but vanished, and the second can cross a jump in the slope.
NEGLIGIBLE = (1e-18, 1e-13)


def solve(slope: Callable, y0: np.ndarray, theta: np.ndarray, times: np.ndarray) -> np.ndarray:
    """Return the solution at ``times[1:]``, which rise, to about nine digits, or else NaN."""
    for share in NEGLIGIBLE:
        options = {"t_eval": times[1:], "rtol": 1e-12, "atol": share * (np.abs(y0).max() or 1.0)}
        counted = limited(slope, theta)
        try:
            found = integrate.solve_ivp(counted, times[[0, -1]], y0, "LSODA", **options)
        except StopIteration:
            continue
        if found.success:
            return found.y.T
    return np.full((len(times) - 1, len(y0)), np.nan)


def limited(slope: Callable, theta: np.ndarray) -> Callable:
    """Return the slope as a function of t and y, which raises once it has been called too often."""
    calls = iter(range(MOST_SLOPES))

    def counted(t: float, y: np.ndarray) -> np.ndarray:
        next(calls)
        return slope(t, y, theta)

    return counted
