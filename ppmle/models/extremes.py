"""Models for maxima, and for values above a threshold."""

from typing import Unpack

import numpy as np
import pymc as pm
from numpy.typing import ArrayLike

from ppmle.errors import InputError
from ppmle.models.checks import REAL, Domain
from ppmle.models.extreme_value import GenExtreme, GenPareto
from ppmle.models.limits import Limits
from ppmle.models.priors import Priors, declare
from ppmle.models.sample import Sample, read_sample


def gumbel(x: ArrayLike, *, priors: Priors = None, **limits: Unpack[Limits]) -> pm.Model:
    """Gumbel for maxima, with location ``mu`` and scale ``beta``.

    The distribution function is exp(-exp(-(x - mu) / beta)).
    """
    sample = read_sample(x, REAL, limits)
    location, scale = _gumbel_moments(sample)
    with declare(priors) as new:
        mu = new.real("mu", location, sample.sd)
        beta = new.positive("beta", scale)
        sample.observe(pm.Gumbel, mu=mu, beta=beta)
    return new.model


def gev(x: ArrayLike, *, priors: Priors = None, **limits: Unpack[Limits]) -> pm.Model:
    """Generalised extreme value with location ``mu``, scale ``sigma`` and shape ``xi``.

    The distribution function is exp(-(1 + xi (x - mu) / sigma)^(-1 / xi)), so xi > 0 is a heavy
    tail. scipy's ``genextreme`` has c = -xi.
    """
    sample = read_sample(x, REAL, limits)
    location, scale = _gumbel_moments(sample)
    with declare(priors) as new:
        mu = new.real("mu", location, sample.sd)
        sigma = new.positive("sigma", scale)
        xi = new.real("xi", 0, 0.2)
        sample.observe(GenExtreme, mu=mu, sigma=sigma, xi=xi)
    return new.model


def gpd(
    x: ArrayLike,
    threshold: float = 0.0,
    *,
    priors: Priors = None,
    **limits: Unpack[Limits],
) -> pm.Model:
    """Generalised Pareto above a known ``threshold``, with scale ``sigma`` and shape ``xi``.

    The survival function is (1 + xi (x - threshold) / sigma)^(-1 / xi). Give only the values
    that reach the threshold.
    """
    if not isinstance(threshold, int | float | np.number) or not np.isfinite(threshold):
        raise InputError(f"threshold must be a finite number, not {threshold!r}.")
    above = Domain(f"at least the threshold {threshold:g}", lambda values: values >= threshold)
    sample = read_sample(x, above, limits)
    with declare(priors) as new:
        sigma = new.positive("sigma", sample.mean - threshold)
        xi = new.real("xi", 0, 0.2)
        sample.observe(GenPareto, mu=np.float64(threshold), sigma=sigma, xi=xi)
    return new.model


def _gumbel_moments(sample: Sample) -> tuple[float, float]:
    scale = sample.sd * np.sqrt(6) / np.pi
    return sample.mean - np.euler_gamma * scale, scale
