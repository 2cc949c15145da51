"""Families for counts."""

from typing import Unpack

import pymc as pm
from numpy.typing import ArrayLike

from ppmle.models.checks import BINARY, COUNT, POSITIVE_COUNT, required_trials
from ppmle.models.limits import Limits
from ppmle.models.priors import Priors, declare
from ppmle.models.sample import Sample, read_sample

_BETA_SHAPE_GUESS = 5  # for both shapes: mild overdispersion about one half
_MIN_SIZE_GUESS = 1  # a negative binomial's moment estimate is unreliable below this
_MAX_SIZE_GUESS = 100  # as good as Poisson, yet the likelihood still has a slope


def bernoulli(x: ArrayLike, *, priors: Priors = None) -> pm.Model:
    """Zeros and ones, with probability ``p`` of a one."""
    sample = read_sample(x, BINARY)
    with declare(priors) as builder:
        p = builder.probability("p")
        sample.observe(pm.Bernoulli, p=p)
    return builder.model


def binomial(
    x: ArrayLike, trials: ArrayLike, *, priors: Priors = None, **limits: Unpack[Limits]
) -> pm.Model:
    """Successes in ``trials`` trials, each with probability ``p``."""
    sample = read_sample(x, COUNT, limits, trials=required_trials(trials))
    with declare(priors) as builder:
        p = builder.probability("p")
        sample.observe(pm.Binomial, n=sample.trials, p=p)
    return builder.model


def beta_binomial(x: ArrayLike, trials: ArrayLike, *, priors: Priors = None) -> pm.Model:
    """Successes in ``trials`` trials, with a probability drawn from Beta(``alpha``, ``beta``)."""
    sample = read_sample(x, COUNT, trials=required_trials(trials))
    with declare(priors) as builder:
        alpha = builder.positive("alpha", _BETA_SHAPE_GUESS)
        beta = builder.positive("beta", _BETA_SHAPE_GUESS)
        sample.observe(pm.BetaBinomial, n=sample.trials, alpha=alpha, beta=beta)
    return builder.model


def poisson(x: ArrayLike, *, priors: Priors = None, **limits: Unpack[Limits]) -> pm.Model:
    """Poisson with mean ``mu``."""
    sample = read_sample(x, COUNT, limits)
    with declare(priors) as builder:
        mu = builder.positive("mu", sample.mean)
        sample.observe(pm.Poisson, mu=mu)
    return builder.model


def geometric(x: ArrayLike, *, priors: Priors = None, **limits: Unpack[Limits]) -> pm.Model:
    """Trials up to and including the first success, each with probability ``p``.

    The values start at 1, as in scipy; R's ``dgeom`` counts the failures, from 0.
    """
    sample = read_sample(x, POSITIVE_COUNT, limits)
    with declare(priors) as builder:
        p = builder.probability("p")
        sample.observe(pm.Geometric, p=p)
    return builder.model


def negative_binomial(x: ArrayLike, *, priors: Priors = None, **limits: Unpack[Limits]) -> pm.Model:
    """Negative binomial with mean ``mu`` and size ``alpha``.

    The variance is mu + mu^2 / alpha. R calls alpha ``size`` or ``theta``; statsmodels' alpha is
    its inverse.
    """
    sample = read_sample(x, COUNT, limits)
    with declare(priors) as builder:
        mu = builder.positive("mu", sample.mean)
        alpha = builder.positive("alpha", _rough_size(sample))
        sample.observe(pm.NegativeBinomial, mu=mu, alpha=alpha)
    return builder.model


def zero_inflated_poisson(x: ArrayLike, *, priors: Priors = None) -> pm.Model:
    """An extra zero with probability ``pi``, and otherwise Poisson with mean ``mu``.

    PyMC's ``psi`` is 1 - pi.
    """
    sample = read_sample(x, COUNT)
    with declare(priors) as builder:
        pi = builder.probability("pi")
        mu = builder.positive("mu", _mean_above_zero(sample))
        sample.observe(pm.ZeroInflatedPoisson, psi=1 - pi, mu=mu)
    return builder.model


def zero_inflated_negative_binomial(x: ArrayLike, *, priors: Priors = None) -> pm.Model:
    """An extra zero with probability ``pi``, and otherwise negative binomial.

    That part has mean ``mu`` and variance mu + mu^2 / ``alpha``. PyMC's ``psi`` is 1 - pi.
    """
    sample = read_sample(x, COUNT)
    with declare(priors) as builder:
        pi = builder.probability("pi")
        mu = builder.positive("mu", _mean_above_zero(sample))
        alpha = builder.positive("alpha", _rough_size(sample))
        sample.observe(pm.ZeroInflatedNegativeBinomial, psi=1 - pi, mu=mu, alpha=alpha)
    return builder.model


def _rough_size(sample: Sample) -> float:
    """Return the moment estimate of a negative binomial's size, kept to a moderate range."""
    excess_variance = sample.sd**2 - sample.mean
    if excess_variance <= 0:
        return _MAX_SIZE_GUESS
    size = sample.mean**2 / excess_variance
    return min(max(size, _MIN_SIZE_GUESS), _MAX_SIZE_GUESS)


def _mean_above_zero(sample: Sample) -> float:
    """Return the mean of the positive counts, or 0 if there are none."""
    positives = (sample.values > 0).sum()
    return float(sample.values.sum(dtype=float) / max(positives, 1))
