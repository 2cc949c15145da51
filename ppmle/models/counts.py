"""Families for counts."""

from typing import Unpack

import pymc as pm
from numpy.typing import ArrayLike

from ppmle.errors import InputError
from ppmle.models.checks import BINARY, COUNT, POSITIVE_COUNT, needed
from ppmle.models.limits import Limits
from ppmle.models.priors import Priors, declare
from ppmle.models.sample import Sample, read_sample


def bernoulli(x: ArrayLike, *, priors: Priors = None) -> pm.Model:
    """Zeros and ones, with probability ``p`` of a one."""
    sample = read_sample(x, BINARY, {})
    with declare(priors) as new:
        p = new.probability("p")
        sample.observe(pm.Bernoulli, p=p)
    return new.model


def binomial(
    x: ArrayLike, trials: ArrayLike, *, priors: Priors = None, **limits: Unpack[Limits]
) -> pm.Model:
    """Successes in ``trials`` trials, each with probability ``p``."""
    sample = read_sample(x, COUNT, limits, needed(trials))
    with declare(priors) as new:
        p = new.probability("p")
        sample.observe(pm.Binomial, n=sample.trials, p=p)
    return new.model


def beta_binomial(x: ArrayLike, trials: ArrayLike, *, priors: Priors = None) -> pm.Model:
    """Successes in ``trials`` trials, with a probability drawn from Beta(``alpha``, ``beta``)."""
    sample = read_sample(x, COUNT, {}, needed(trials))
    with declare(priors) as new:
        alpha = new.positive("alpha", 5)
        beta = new.positive("beta", 5)
        sample.observe(pm.BetaBinomial, n=sample.trials, alpha=alpha, beta=beta)
    return new.model


def poisson(x: ArrayLike, *, priors: Priors = None, **limits: Unpack[Limits]) -> pm.Model:
    """Poisson with mean ``mu``."""
    sample = read_sample(x, COUNT, limits)
    with declare(priors) as new:
        mu = new.positive("mu", sample.mean)
        sample.observe(pm.Poisson, mu=mu)
    return new.model


def geometric(x: ArrayLike, *, priors: Priors = None, **limits: Unpack[Limits]) -> pm.Model:
    """Trials up to and including the first success, each with probability ``p``.

    The values start at 1, as in scipy; R's ``dgeom`` counts the failures, from 0.
    """
    sample = read_sample(x, POSITIVE_COUNT, limits)
    if "censor_above" in sample.limits and any("truncate" in name for name in sample.limits):
        # PyMC makes a truncated geometric real-valued, and then censors it one step too late.
        raise InputError(
            "geometric cannot be both truncated and right-censored. For truncation below, subtract "
            "truncate_below - 1 from the values and their limits: what remains is geometric."
        )
    with declare(priors) as new:
        p = new.probability("p")
        sample.observe(pm.Geometric, p=p)
    return new.model


def negative_binomial(x: ArrayLike, *, priors: Priors = None, **limits: Unpack[Limits]) -> pm.Model:
    """Negative binomial with mean ``mu`` and size ``alpha``.

    The variance is mu + mu^2 / alpha. R calls alpha ``size`` or ``theta``; statsmodels' alpha is
    its inverse.
    """
    sample = read_sample(x, COUNT, limits)
    with declare(priors) as new:
        mu = new.positive("mu", sample.mean)
        alpha = new.positive("alpha", _rough_size(sample))
        sample.observe(pm.NegativeBinomial, mu=mu, alpha=alpha)
    return new.model


def zero_inflated_poisson(x: ArrayLike, *, priors: Priors = None) -> pm.Model:
    """An extra zero with probability ``pi``, and otherwise Poisson with mean ``mu``.

    PyMC's ``psi`` is 1 - pi.
    """
    sample = read_sample(x, COUNT, {})
    with declare(priors) as new:
        pi = new.probability("pi")
        mu = new.positive("mu", _mean_above_zero(sample))
        sample.observe(pm.ZeroInflatedPoisson, psi=1 - pi, mu=mu)
    return new.model


def zero_inflated_negative_binomial(x: ArrayLike, *, priors: Priors = None) -> pm.Model:
    """An extra zero with probability ``pi``, and otherwise negative binomial.

    That part has mean ``mu`` and variance mu + mu^2 / ``alpha``. PyMC's ``psi`` is 1 - pi.
    """
    sample = read_sample(x, COUNT, {})
    with declare(priors) as new:
        pi = new.probability("pi")
        mu = new.positive("mu", _mean_above_zero(sample))
        alpha = new.positive("alpha", _rough_size(sample))
        sample.observe(pm.ZeroInflatedNegativeBinomial, psi=1 - pi, mu=mu, alpha=alpha)
    return new.model


def _rough_size(sample: Sample) -> float:
    """Return the moment estimate of a negative binomial's size, held between 1 and 100."""
    excess = sample.sd**2 - sample.mean
    return min(max(sample.mean**2 / excess, 1), 100) if excess > 0 else 100


def _mean_above_zero(sample: Sample) -> float:
    return float(sample.values.sum(dtype=float) / max((sample.values > 0).sum(), 1))
