"""Families on the real line, or on an interval of it."""

from typing import Unpack

import numpy as np
import pymc as pm
from numpy.typing import ArrayLike

from ppmle.models.checks import REAL, UNIT
from ppmle.models.limits import Limits
from ppmle.models.priors import Priors, declare
from ppmle.models.sample import read_sample, spread


def normal(x: ArrayLike, *, priors: Priors = None, **limits: Unpack[Limits]) -> pm.Model:
    """Normal with mean ``mu`` and standard deviation ``sigma``."""
    sample = read_sample(x, REAL, limits)
    with declare(priors) as new:
        mu = new.real("mu", sample.mean, sample.sd)
        sigma = new.positive("sigma", sample.sd)
        sample.observe(pm.Normal, mu=mu, sigma=sigma)
    return new.model


def student_t(x: ArrayLike, *, priors: Priors = None, **limits: Unpack[Limits]) -> pm.Model:
    """Student t with location ``mu``, scale ``sigma`` and ``nu`` degrees of freedom."""
    sample = read_sample(x, REAL, limits)
    median, deviation = _median_and_deviation(sample.values)
    with declare(priors) as new:
        mu = new.real("mu", median, deviation)
        sigma = new.positive("sigma", 1.5 * deviation)
        nu = new.positive("nu", 10)
        sample.observe(pm.StudentT, nu=nu, mu=mu, sigma=sigma)
    return new.model


def cauchy(x: ArrayLike, *, priors: Priors = None, **limits: Unpack[Limits]) -> pm.Model:
    """Cauchy with location ``mu`` and scale ``sigma``."""
    sample = read_sample(x, REAL, limits)
    median, deviation = _median_and_deviation(sample.values)
    with declare(priors) as new:
        mu = new.real("mu", median, deviation)
        sigma = new.positive("sigma", deviation)
        sample.observe(pm.Cauchy, alpha=mu, beta=sigma)
    return new.model


def laplace(x: ArrayLike, *, priors: Priors = None, **limits: Unpack[Limits]) -> pm.Model:
    """Laplace with location ``mu`` and scale ``b``.

    The density is exp(-|x - mu| / b) / 2b.
    """
    sample = read_sample(x, REAL, limits)
    with declare(priors) as new:
        mu = new.real("mu", sample.mean, sample.sd)
        b = new.positive("b", sample.sd / np.sqrt(2))
        sample.observe(pm.Laplace, mu=mu, b=b)
    return new.model


def logistic(x: ArrayLike, *, priors: Priors = None, **limits: Unpack[Limits]) -> pm.Model:
    """Logistic distribution with location ``mu`` and scale ``s``.

    The distribution function is 1 / (1 + exp(-(x - mu) / s)).
    """
    sample = read_sample(x, REAL, limits)
    with declare(priors) as new:
        mu = new.real("mu", sample.mean, sample.sd)
        s = new.positive("s", sample.sd * np.sqrt(3) / np.pi)
        sample.observe(pm.Logistic, mu=mu, s=s)
    return new.model


def uniform(x: ArrayLike, *, priors: Priors = None) -> pm.Model:
    """Uniform between ``lower`` and ``upper``.

    Both estimates lie on the edge of the support: they are the least and the greatest value.
    """
    sample = read_sample(x, REAL, {})
    with declare(priors) as new:
        lower = new.real("lower", sample.values.min() - sample.sd, sample.sd)
        upper = new.real("upper", sample.values.max() + sample.sd, sample.sd)
        sample.observe(pm.Uniform, lower=lower, upper=upper)
    return new.model


def beta(x: ArrayLike, *, priors: Priors = None, **limits: Unpack[Limits]) -> pm.Model:
    """Beta on (0, 1) with shapes ``alpha`` and ``beta``.

    The mean is alpha / (alpha + beta).
    """
    sample = read_sample(x, UNIT, limits)
    mean = sample.mean
    total = max(mean / sample.sd * (1 - mean) / sample.sd - 1, 0.5)
    with declare(priors) as new:
        alpha = new.positive("alpha", mean * total)
        beta = new.positive("beta", (1 - mean) * total)
        sample.observe(pm.Beta, alpha=alpha, beta=beta)
    return new.model


def _median_and_deviation(values: np.ndarray) -> tuple[float, float]:
    """Return a centre and a scale that heavy tails do not disturb."""
    median = float(np.median(values))
    return median, float(np.median(np.abs(values - median))) or spread(values)
