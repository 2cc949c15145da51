"""Families for durations, sizes and other positive quantities."""

from typing import Unpack

import numpy as np
import pymc as pm
from numpy.typing import ArrayLike

from ppmle.models.checks import NON_NEGATIVE, POSITIVE
from ppmle.models.limits import Limits
from ppmle.models.priors import Priors, declare
from ppmle.models.sample import read_sample, safe_sd


def exponential(x: ArrayLike, *, priors: Priors = None, **limits: Unpack[Limits]) -> pm.Model:
    """Exponential with rate ``lam``.

    The mean is 1 / lam.
    """
    sample = read_sample(x, NON_NEGATIVE, limits)
    rate = 1 / sample.mean if sample.mean > 0 else 1.0
    with declare(priors) as builder:
        lam = builder.positive("lam", rate)
        sample.observe(pm.Exponential, lam=lam)
    return builder.model


def gamma(x: ArrayLike, *, priors: Priors = None, **limits: Unpack[Limits]) -> pm.Model:
    """Gamma with shape ``alpha`` and rate ``beta``.

    The mean is alpha / beta; scipy's ``scale`` is 1 / beta.
    """
    sample = read_sample(x, POSITIVE, limits)
    shape = (sample.mean / sample.sd) ** 2
    with declare(priors) as builder:
        alpha = builder.positive("alpha", shape)
        beta = builder.positive("beta", shape / sample.mean)
        sample.observe(pm.Gamma, alpha=alpha, beta=beta)
    return builder.model


def inverse_gamma(x: ArrayLike, *, priors: Priors = None, **limits: Unpack[Limits]) -> pm.Model:
    """Inverse gamma with shape ``alpha`` and scale ``beta``.

    1 / x is gamma with shape alpha and rate beta.
    """
    sample = read_sample(x, POSITIVE, limits)
    inverse = 1 / sample.values
    shape = (inverse.mean() / safe_sd(inverse)) ** 2
    with declare(priors) as builder:
        alpha = builder.positive("alpha", shape)
        beta = builder.positive("beta", shape / inverse.mean())
        sample.observe(pm.InverseGamma, alpha=alpha, beta=beta)
    return builder.model


def weibull(x: ArrayLike, *, priors: Priors = None, **limits: Unpack[Limits]) -> pm.Model:
    """Weibull with shape ``alpha`` and scale ``beta``.

    The survival function is exp(-(x / beta)^alpha).
    """
    sample = read_sample(x, POSITIVE, limits)
    logs = np.log(sample.values)
    with declare(priors) as builder:
        alpha = builder.positive("alpha", 1 / safe_sd(logs))
        beta = builder.positive("beta", sample.mean)
        sample.observe(pm.Weibull, alpha=alpha, beta=beta)
    return builder.model


def lognormal(x: ArrayLike, *, priors: Priors = None, **limits: Unpack[Limits]) -> pm.Model:
    """Log-normal: log x has mean ``mu`` and standard deviation ``sigma``."""
    sample = read_sample(x, POSITIVE, limits)
    logs = np.log(sample.values)
    with declare(priors) as builder:
        mu = builder.real("mu", logs.mean(), safe_sd(logs))
        sigma = builder.positive("sigma", safe_sd(logs))
        sample.observe(pm.LogNormal, mu=mu, sigma=sigma)
    return builder.model


def inverse_gaussian(x: ArrayLike, *, priors: Priors = None, **limits: Unpack[Limits]) -> pm.Model:
    """Inverse Gaussian (Wald) with mean ``mu`` and shape ``lam``.

    The variance is mu^3 / lam.
    """
    sample = read_sample(x, POSITIVE, limits)
    with declare(priors) as builder:
        mu = builder.positive("mu", sample.mean)
        lam = builder.positive("lam", sample.mean * (sample.mean / sample.sd) ** 2)
        sample.observe(pm.Wald, mu=mu, lam=lam)
    return builder.model


def half_normal(x: ArrayLike, *, priors: Priors = None, **limits: Unpack[Limits]) -> pm.Model:
    """Half-normal: the size of a normal with mean 0 and standard deviation ``sigma``."""
    sample = read_sample(x, NON_NEGATIVE, limits)
    with declare(priors) as builder:
        sigma = builder.positive("sigma", sample.mean * np.sqrt(np.pi / 2))
        sample.observe(pm.HalfNormal, sigma=sigma)
    return builder.model


def pareto(x: ArrayLike, *, priors: Priors = None, **limits: Unpack[Limits]) -> pm.Model:
    """Pareto with shape ``alpha`` and minimum ``nu``.

    The survival function is (nu / x)^alpha for x >= nu. The estimate of nu is the least value,
    on the edge of the support.
    """
    sample = read_sample(x, POSITIVE, limits)
    least = sample.values.min()
    mean_log_ratio = np.mean(np.log(sample.values) - np.log(least))
    shape = 1 / mean_log_ratio if mean_log_ratio > 0 else 1.0
    with declare(priors) as builder:
        alpha = builder.positive("alpha", shape)
        nu = builder.positive("nu", least / 2)  # so that every value starts inside the support
        sample.observe(pm.Pareto, alpha=alpha, m=nu)
    return builder.model
