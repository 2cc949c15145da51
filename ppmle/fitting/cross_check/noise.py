"""How far two computations of one log-likelihood may differ before the difference counts."""

from collections.abc import Callable

import numpy as np

from ppmle.core.likelihood import EPS, Point

CLEARLY_HIGHER = 1e-4  # in log-likelihood: the gain from moving 0.014 standard errors
NOISE_MULTIPLE = 10  # the noise is the largest of a few trials, so this is far in its tail

_SINGLE_PRECISION = 1e-7  # relative: PyMC 5 holds some constants in single precision
_FEWEST_ROWS = 10  # even a small sample has a few such constants
_NOISE_TRIALS = 6
_NOISE_ULPS = 8
_LINE = np.linspace(-0.2, 0.2, 15)
_DEGREE = 3


def negligible(loglik: float, rows: int) -> float:
    """Return a difference in log-likelihood that is too small to count."""
    return _SINGLE_PRECISION * max(abs(loglik), rows, _FEWEST_ROWS)


def rounding_noise(
    function: Callable[[Point], float], point: Point, rng: np.random.Generator
) -> float:
    """Return how far a function moves when its arguments change in their last few bits."""
    centre = function(point)
    changes = [0.0]
    for _ in range(_NOISE_TRIALS):
        nudged = {}
        for name, x in point.items():
            ulps = rng.integers(-_NOISE_ULPS, _NOISE_ULPS + 1, np.shape(x))
            nudged[name] = x * (1 + EPS * ulps)
        changes.append(abs(function(nudged) - centre))
    return max(change for change in changes if np.isfinite(change))


def roughness(gap: Callable[[float], float]) -> float:
    """Return how far a function of a distance, in standard errors, is from smooth near zero.

    A tail that is computed as 1 - F moves in steps, which the last bits of the parameters are too
    small to show. A formula that is simply different differs smoothly.
    """
    gaps = np.array([gap(distance) for distance in _LINE])
    usable = np.isfinite(gaps)
    if usable.sum() <= 2 * _DEGREE:
        return 0.0
    smooth = np.polynomial.Polynomial.fit(_LINE[usable], gaps[usable], _DEGREE)
    return float(np.abs(gaps - smooth(_LINE))[usable].max())
