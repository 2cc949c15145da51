"""Families for the tail of a quantity: its maxima, and its values above a threshold."""

from typing import Unpack

import numpy as np
import pymc as pm
from numpy.typing import ArrayLike

from ppmle.errors import InputError
from ppmle.models.checks import REAL, Domain
from ppmle.models.distributions import GenExtreme, GenPareto
from ppmle.models.limits import Limits
from ppmle.models.priors import Priors, declare
from ppmle.models.sample import Sample, read_sample

_XI_SCALE = 0.2  # shapes met in practice lie mostly between -0.5 and 0.5


def gumbel(x: ArrayLike, *, priors: Priors = None, **limits: Unpack[Limits]) -> pm.Model:
    """Gumbel for maxima, with location ``mu`` and scale ``beta``.

    The distribution function is exp(-exp(-(x - mu) / beta)).
    """
    sample = read_sample(x, REAL, limits)
    location, scale = _gumbel_moments(sample)
    with declare(priors) as builder:
        mu = builder.real("mu", location, sample.sd)
        beta = builder.positive("beta", scale)
        sample.observe(pm.Gumbel, mu=mu, beta=beta)
    return builder.model


def gev(x: ArrayLike, *, priors: Priors = None, **limits: Unpack[Limits]) -> pm.Model:
    """Generalised extreme value with location ``mu``, scale ``sigma`` and shape ``xi``.

    The distribution function is exp(-(1 + xi (x - mu) / sigma)^(-1 / xi)), so xi > 0 is a heavy
    tail. scipy's ``genextreme`` has c = -xi.
    """
    sample = read_sample(x, REAL, limits)
    location, scale = _gumbel_moments(sample)
    with declare(priors) as builder:
        mu = builder.real("mu", location, sample.sd)
        sigma = builder.positive("sigma", scale)
        xi = builder.real("xi", 0, _XI_SCALE)
        sample.observe(GenExtreme, mu=mu, sigma=sigma, xi=xi)
    return builder.model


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
    support = Domain(f"at least the threshold {threshold:g}", lambda values: values >= threshold)
    sample = read_sample(x, support, limits)
    with declare(priors) as builder:
        sigma = builder.positive("sigma", sample.mean - threshold)
        xi = builder.real("xi", 0, _XI_SCALE)
        sample.observe(GenPareto, mu=np.float64(threshold), sigma=sigma, xi=xi)
    return builder.model


def _gumbel_moments(sample: Sample) -> tuple[float, float]:
    """Return the moment estimates of a Gumbel's location and scale."""
    scale = sample.sd * np.sqrt(6) / np.pi
    return sample.mean - np.euler_gamma * scale, scale
