"""Summaries of independent replicates, each returned with its Monte Carlo standard error.

The errors come from the replicates' own moments, and so assume no normality.
"""

import numpy as np
from scipy.special import ndtr

from ppmle.core.likelihood import Array

Measure = tuple[float, float]

NOTHING: Measure = (np.nan, np.nan)

_FEWEST, _CAP = 20, 25


@np.errstate(all="ignore")
def mean(x: Array) -> Measure:
    """The mean of the values that are not NaN."""
    x = x[~np.isnan(x)]
    if len(x) < 2:
        return (float(x[0]), np.nan) if len(x) else NOTHING
    return float(x.mean()), float(x.std(ddof=1) / np.sqrt(len(x)))


@np.errstate(all="ignore")
def variance(x: Array) -> Measure:
    x = x[~np.isnan(x)]
    return mean((x - x.mean()) ** 2 * len(x) / (len(x) - 1)) if len(x) > 1 else NOTHING


def root(square: Measure) -> Measure:
    """The square root of a measure, by the delta method."""
    value = float(np.sqrt(square[0]))
    return value, square[1] / (2 * value) if value else 0.0


def share(hits: Array) -> Measure:
    """A proportion. Half a hit and half a miss are added to the error, so that it is never zero."""
    if not len(hits):
        return NOTHING
    padded = (hits.sum() + 0.5) / (len(hits) + 1)
    return float(hits.mean()), float(np.sqrt(padded * (1 - padded) / len(hits)))


def normal_distance(z: Array) -> Measure:
    """Kolmogorov's distance from the standard normal. Chance alone gives about 0.87 / sqrt(R)."""
    z = np.sort(z[~np.isnan(z)])
    if len(z) < 2:
        return NOTHING
    middle = (np.arange(len(z)) + 0.5) / len(z)
    gaps = np.abs(middle - ndtr(z))
    at = middle[gaps.argmax()]
    return float(gaps.max() + 0.5 / len(z)), float(np.sqrt(at * (1 - at) / len(z)))


@np.errstate(all="ignore")
def bartlett_scores(scores: Array, information: Array) -> tuple[float, float]:
    """Return z statistics for E[s] = 0 and E[s²] = E[-H], which hold if data and density agree.

    A skewed sample understates its own spread just when its mean is off, so neither error is let
    fall below what the information predicts for a normal score. Where a few replicates make up the
    whole variance, as with rare events or heavy tails, only an excess of variance can be told.
    """
    if np.isnan(information).all():  # at a kink, where only the mean can be tested
        information = np.full(len(scores), mean(scores**2)[0])
    usable = np.isfinite(scores) & np.isfinite(information)
    scores, information, count = scores[usable], information[usable], usable.sum()
    if count < _FEWEST or np.allclose(scores, scores[0], 1e-9, 0):
        return NOTHING
    level, squares = abs(information.mean()), (scores - scores.mean()) ** 2

    def z(x: Array, least: float) -> float:
        centre, error = mean(x)
        return float(centre / np.fmax(error, least / np.sqrt(count)))

    if squares.sum() ** 2 < _FEWEST * (squares**2).sum():
        capped = np.minimum(scores**2, _CAP * level)  # which can only lower the mean
        return np.nan, max(z(capped - information, level * np.sqrt(2)), 0.0)
    return z(scores, np.sqrt(level)), z(scores**2 - information, level * np.sqrt(2))
