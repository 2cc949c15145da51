"""Families on the real line, or on an interval of it."""

from typing import Unpack

import numpy as np
import pymc as pm
from numpy.typing import ArrayLike

from ppmle.models.checks import REAL, UNIT_INTERVAL
from ppmle.models.limits import Limits
from ppmle.models.priors import Priors, declare
from ppmle.models.sample import read_sample, safe_sd

STUDENT_NU_GUESS = 10  # tails a little heavier than a normal's
_SD_PER_MAD = 1.5  # about 1.48 for a normal
_MIN_BETA_PRECISION = 0.5  # the moment estimate nears 0 for values piled up at both ends


def normal(x: ArrayLike, *, priors: Priors = None, **limits: Unpack[Limits]) -> pm.Model:
    """Normal with mean ``mu`` and standard deviation ``sigma``."""
    sample = read_sample(x, REAL, limits)
    with declare(priors) as builder:
        mu = builder.real("mu", sample.mean, sample.sd)
        sigma = builder.positive("sigma", sample.sd)
        sample.observe(pm.Normal, mu=mu, sigma=sigma)
    return builder.model


def student_t(x: ArrayLike, *, priors: Priors = None, **limits: Unpack[Limits]) -> pm.Model:
    """Student t with location ``mu``, scale ``sigma`` and ``nu`` degrees of freedom."""
    sample = read_sample(x, REAL, limits)
    median, mad = _median_and_mad(sample.values)
    with declare(priors) as builder:
        mu = builder.real("mu", median, mad)
        sigma = builder.positive("sigma", _SD_PER_MAD * mad)
        nu = builder.positive("nu", STUDENT_NU_GUESS)
        sample.observe(pm.StudentT, nu=nu, mu=mu, sigma=sigma)
    return builder.model


def cauchy(x: ArrayLike, *, priors: Priors = None, **limits: Unpack[Limits]) -> pm.Model:
    """Cauchy with location ``mu`` and scale ``sigma``."""
    sample = read_sample(x, REAL, limits)
    median, mad = _median_and_mad(sample.values)
    with declare(priors) as builder:
        mu = builder.real("mu", median, mad)
        sigma = builder.positive("sigma", mad)
        sample.observe(pm.Cauchy, alpha=mu, beta=sigma)
    return builder.model


def laplace(x: ArrayLike, *, priors: Priors = None, **limits: Unpack[Limits]) -> pm.Model:
    """Laplace with location ``mu`` and scale ``b``.

    The density is exp(-abs(x - mu) / b) / 2b.
    """
    sample = read_sample(x, REAL, limits)
    with declare(priors) as builder:
        mu = builder.real("mu", sample.mean, sample.sd)
        b = builder.positive("b", sample.sd / np.sqrt(2))
        sample.observe(pm.Laplace, mu=mu, b=b)
    return builder.model


def logistic(x: ArrayLike, *, priors: Priors = None, **limits: Unpack[Limits]) -> pm.Model:
    """Logistic distribution with location ``mu`` and scale ``s``.

    The distribution function is 1 / (1 + exp(-(x - mu) / s)).
    """
    sample = read_sample(x, REAL, limits)
    with declare(priors) as builder:
        mu = builder.real("mu", sample.mean, sample.sd)
        s = builder.positive("s", sample.sd * np.sqrt(3) / np.pi)
        sample.observe(pm.Logistic, mu=mu, s=s)
    return builder.model


def uniform(x: ArrayLike, *, priors: Priors = None) -> pm.Model:
    """Uniform between ``lower`` and ``upper``.

    Both estimates lie on the edge of the support: they are the least and the greatest value.
    """
    sample = read_sample(x, REAL)
    with declare(priors) as builder:
        lower = builder.real("lower", sample.values.min() - sample.sd, sample.sd)
        upper = builder.real("upper", sample.values.max() + sample.sd, sample.sd)
        sample.observe(pm.Uniform, lower=lower, upper=upper)
    return builder.model


def beta(x: ArrayLike, *, priors: Priors = None, **limits: Unpack[Limits]) -> pm.Model:
    """Beta on (0, 1) with shapes ``alpha`` and ``beta``.

    The mean is alpha / (alpha + beta).
    """
    sample = read_sample(x, UNIT_INTERVAL, limits)
    mean = sample.mean
    # The variance is mean (1 - mean) / (precision + 1), where precision = alpha + beta.
    precision = max(mean / sample.sd * (1 - mean) / sample.sd - 1, _MIN_BETA_PRECISION)
    with declare(priors) as builder:
        alpha = builder.positive("alpha", mean * precision)
        beta = builder.positive("beta", (1 - mean) * precision)
        sample.observe(pm.Beta, alpha=alpha, beta=beta)
    return builder.model


def _median_and_mad(values: np.ndarray) -> tuple[float, float]:
    """Return the median and the median absolute deviation, which heavy tails do not disturb."""
    median = float(np.median(values))
    mad = float(np.median(np.abs(values - median)))
    if mad == 0:  # more than half of the values are tied
        return median, safe_sd(values)
    return median, mad
