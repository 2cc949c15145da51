"""Summaries of R independent replicates, each returned with its Monte Carlo standard error.

The measures are those of Morris, White and Crowther (2019), "Using simulation studies to evaluate
statistical methods". The errors here come from the replicates' own moments, and so assume no
normality. A replicate that is NaN is left out.
"""

import numpy as np
from scipy.special import ndtr

from ppmle.core.likelihood import Array

Measure = tuple[float, float]  # a value, and its Monte Carlo standard error

NOTHING: Measure = (np.nan, np.nan)

_FEWEST_REPLICATES = 20  # for a z statistic to be roughly normal
_SQUARE_CAP = 25  # in units of the information: a score of five standard deviations
_CONSTANT = 1e-9  # relative; scores this alike differ by rounding alone


@np.errstate(all="ignore")
def mean(x: Array) -> Measure:
    """Return the mean of ``x`` (R,), with the error s / √R."""
    x = x[~np.isnan(x)]
    if len(x) == 0:
        return NOTHING
    if len(x) == 1:
        return float(x[0]), np.nan
    return float(x.mean()), float(x.std(ddof=1) / np.sqrt(len(x)))


@np.errstate(all="ignore")
def variance(x: Array) -> Measure:
    """Return the unbiased variance of ``x`` (R,), with the error of a mean of squares."""
    x = x[~np.isnan(x)]
    if len(x) < 2:
        return NOTHING
    return mean((x - x.mean()) ** 2 * len(x) / (len(x) - 1))


def root(square: Measure) -> Measure:
    """Return the square root of a measure, with its error by the delta method."""
    value = float(np.sqrt(square[0]))
    if value == 0:
        return value, 0.0
    return value, square[1] / (2 * value)


@np.errstate(all="ignore")
def root_difference(a: Array, b: Array) -> Measure:
    """Return √mean(a) - √mean(b) for paired squares (R,), with its error by the delta method."""
    roots = [np.sqrt(mean(x)[0]) for x in (a, b)]
    first, second = (x / (2 * r) if r > 0 else x for x, r in zip((a, b), roots))
    return float(roots[0] - roots[1]), mean(first - second)[1]


def proportion(hits: Array) -> Measure:
    """Return the proportion of ``hits`` (R,) that are true, with the error √(p (1 - p) / R).

    For the error, p has half a hit and half a miss added, so that it is never zero.
    """
    if not len(hits):
        return NOTHING
    padded = (hits.sum() + 0.5) / (len(hits) + 1)
    return float(hits.mean()), float(np.sqrt(padded * (1 - padded) / len(hits)))


def normal_distance(z: Array) -> Measure:
    """Return Kolmogorov's distance of ``z`` (R,) from the standard normal distribution.

    Chance alone gives about 0.87 / √R. The error is that of the empirical distribution function,
    where the gap is largest.
    """
    z = np.sort(z[~np.isnan(z)])
    count = len(z)
    if count < 2:
        return NOTHING
    midsteps = (np.arange(count) + 0.5) / count
    gaps = np.abs(midsteps - ndtr(z))
    worst = midsteps[gaps.argmax()]
    return float(gaps.max() + 0.5 / count), float(np.sqrt(worst * (1 - worst) / count))


@np.errstate(all="ignore")
def bartlett_scores(scores: Array, information: Array) -> tuple[float, float]:
    """Test Bartlett's identities, which hold if the data were drawn from the density.

    A skewed sample understates its own spread just when its mean is off, so neither error is let
    fall below what the information predicts for a normal score. Where a few replicates make up the
    whole variance, as with rare events or heavy tails, only an excess of variance can be told.

    Parameters
    ----------
    scores, information
        One parameter's score s and observed information -H at the truth, in each replicate (R,).

    Returns
    -------
    tuple of float
        The z statistics for E[s] = 0 and for E[s²] = E[-H]; NaN for one that cannot be tested.
    """
    if np.isnan(information).all():  # at a non-smooth point, where only the mean can be tested
        information = np.full(len(scores), mean(scores**2)[0])
    usable = np.isfinite(scores) & np.isfinite(information)
    scores = scores[usable]
    information = information[usable]
    if len(scores) < _FEWEST_REPLICATES or np.allclose(scores, scores[0], rtol=_CONSTANT, atol=0):
        return NOTHING

    expected = abs(information.mean())
    sd_of_score = np.sqrt(expected)
    sd_of_square = expected * np.sqrt(2)
    squares = (scores - scores.mean()) ** 2
    # (Σ w)² / Σ w² is the effective number of replicates behind the variance.
    few_dominate = squares.sum() ** 2 < _FEWEST_REPLICATES * (squares**2).sum()
    if few_dominate:
        capped = np.minimum(scores**2, _SQUARE_CAP * expected)  # which can only lower the mean
        return np.nan, max(_z_statistic(capped - information, sd_of_square), 0.0)
    return _z_statistic(scores, sd_of_score), _z_statistic(scores**2 - information, sd_of_square)


def _z_statistic(x: Array, least_sd: float) -> float:
    """Return the mean over its error, taking the standard deviation as at least ``least_sd``."""
    centre, error = mean(x)
    return float(centre / np.fmax(error, least_sd / np.sqrt(len(x))))
