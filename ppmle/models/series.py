"""Time series."""

from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from numpy.typing import ArrayLike
from scipy.linalg import solve_toeplitz

from ppmle.errors import InputError
from ppmle.models.checks import REAL, as_numbers, require, whole_number
from ppmle.models.priors import Priors, declare
from ppmle.models.sample import Sample, read_sample

MAX_ORDER = 100


def ar(x: ArrayLike, order: int = 1, *, priors: Priors = None) -> pm.Model:
    """Stationary autoregression with mean ``mu``, coefficients ``rho`` and noise ``sigma``.

    x[t] - mu = rho[1] (x[t-1] - mu) + ... + rho[order] (x[t-order] - mu) + sigma e[t]. The first
    values come from the stationary distribution, so the likelihood is the exact one, as in R's
    ``arima``, and models of different orders can be compared.
    """
    order = whole_number(order, "order", least=1, most=MAX_ORDER)
    series = as_numbers(x, "x")
    require(series, series.notna(), "present at every step", "Dropping a gap would shift the lags.")
    sample = read_sample(series, REAL, {})
    if len(series) < order + 2:
        raise InputError(f"Order {order} needs {order + 2} values, but there are {len(series)}.")
    guess, noise = _yule_walker(sample, order)
    with declare(priors, lag=range(1, order + 1)) as new:
        mu = new.real("mu", sample.mean, sample.sd)
        if order == 1:
            rho = new.parameter("rho", pm.Uniform.dist(-1.0, 1.0), dims="lag")
        else:
            rho = new.real("rho", guess, 0.4, dims="lag")
        sigma = new.positive("sigma", noise)
        sample.observe(
            pm.AR,
            rho=pt.concatenate([mu * (1 - rho.sum(keepdims=True)), rho]),
            sigma=sigma,
            constant=True,
            ar_order=order,
            init_dist=_stationary(mu, rho, sigma, order),
        )
    return new.model


def _stationary(mu: Any, rho: Any, sigma: Any, order: int) -> Any:
    """Return the distribution of ``order`` consecutive values.

    The autocovariances solve g[k] - sum_j rho[j] g[|k - j|] = sigma^2 (k = 0), k = 0..order. They
    form a positive definite matrix exactly when rho is stationary, so the likelihood needs no
    other constraint.
    """
    if order == 1:
        return pm.Normal.dist(mu, sigma / pt.sqrt(1 - rho**2), shape=1)
    lags = np.arange(order + 1)
    distance = np.abs(lags[:, None] - lags)
    picks = (distance[:, None, 1:] == lags[:, None]).astype(float)  # axes: k, lag of g, j
    identity = np.eye(order + 1)
    unit = pt.linalg.solve(identity - (picks * rho).sum(axis=-1), identity[0], b_ndim=1)
    return pm.MvNormal.dist(mu * np.ones(order), cov=sigma**2 * unit[distance[1:, 1:]])


def _yule_walker(sample: Sample, order: int) -> tuple[np.ndarray, float]:
    """Return moment estimates of rho and sigma, which are always stationary."""
    z = (sample.values - sample.mean) / sample.sd
    correlation = np.array([z[lag:] @ z[:-lag] for lag in range(1, order + 1)]) / len(z)
    rho = solve_toeplitz(np.append(1.0, correlation[:-1]), correlation)
    return rho, sample.sd * float(np.sqrt(1 - rho @ correlation))
