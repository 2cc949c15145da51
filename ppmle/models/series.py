"""Time series, with the exact likelihood: the first values are not taken as given."""

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from numpy.typing import ArrayLike
from pytensor.tensor import TensorVariable

from ppmle.errors import InputError
from ppmle.models.checks import REAL, as_numbers, integer_argument, require
from ppmle.models.priors import Priors, declare
from ppmle.models.sample import Sample, read_sample

MAX_ORDER = 100  # the stationary covariance is built from an array of order^3 numbers
_RHO_SCALE = 0.4  # gives each coefficient a prior with a standard deviation of 1


def ar(x: ArrayLike, order: int = 1, *, priors: Priors = None) -> pm.Model:
    """Stationary autoregression with mean ``mu``, coefficients ``rho`` and noise ``sigma``.

    x[t] - mu = rho[1] (x[t-1] - mu) + ... + rho[order] (x[t-order] - mu) + sigma e[t]. The first
    values come from the stationary distribution, so the likelihood is the exact one, as in R's
    ``arima``, and models of different orders can be compared.
    """
    order = integer_argument(order, "order", least=1, most=MAX_ORDER)
    sample = read_series(x, order + 2, f"Order {order}")
    rho_guess, sigma_guess = _yule_walker(sample, order)
    with declare(priors, lag=range(1, order + 1)) as builder:
        mu = builder.real("mu", sample.mean, sample.sd)
        if order == 1:
            rho = builder.parameter("rho", pm.Uniform.dist(-1.0, 1.0), dims="lag")
        else:
            rho = builder.real("rho", rho_guess, _RHO_SCALE, dims="lag")
        sigma = builder.positive("sigma", sigma_guess)
        intercept = mu * (1 - rho.sum(keepdims=True))
        sample.observe(
            pm.AR,
            rho=pt.concatenate([intercept, rho]),
            sigma=sigma,
            constant=True,
            ar_order=order,
            init_dist=_stationary(mu, rho, sigma, order),
        )
    return builder.model


def read_series(x: ArrayLike, fewest: int, model: str) -> Sample:
    """Check a series, which must have no gap, and ``fewest`` values for this ``model``."""
    series = as_numbers(x, "x")
    require(series, series.notna(), "present at every step", "Dropping a gap would shift the lags.")
    sample = read_sample(series, REAL)
    if len(series) < fewest:
        raise InputError(f"{model} needs {fewest} values, but there are {len(series)}.")
    return sample


def _stationary(
    mu: TensorVariable, rho: TensorVariable, sigma: TensorVariable, order: int
) -> TensorVariable:
    """Return the distribution of ``order`` consecutive values.

    The autocovariances g[0], ..., g[order] solve the Yule-Walker equations

        g[k] - sum_j rho[j] g[|k - j|] = sigma^2 if k = 0, and 0 otherwise.

    They form a positive definite matrix exactly when rho is stationary, so the likelihood needs no
    other constraint.
    """
    if order == 1:
        return pm.Normal.dist(mu, sigma / pt.sqrt(1 - rho**2), shape=1)
    lags = np.arange(order + 1)
    distance = np.abs(lags[:, None] - lags)
    # Element (k, m, j) is 1 where rho[j] multiplies g[m] in equation k.
    incidence = (distance[:, None, 1:] == lags[:, None]).astype(float)
    identity = np.eye(order + 1)
    equations = identity - (incidence * rho).sum(axis=-1)
    unit_autocovariances = pt.linalg.solve(equations, identity[0], b_ndim=1)  # for sigma = 1
    covariance = sigma**2 * unit_autocovariances[distance[1:, 1:]]
    return pm.MvNormal.dist(mu * np.ones(order), cov=covariance)


def _yule_walker(sample: Sample, order: int) -> tuple[np.ndarray, float]:
    """Return moment estimates of rho and sigma, which are always stationary."""
    from scipy.linalg import solve_toeplitz

    z = (sample.values - sample.mean) / sample.sd
    correlations = np.array([z[lag:] @ z[:-lag] for lag in range(1, order + 1)]) / len(z)
    rho = solve_toeplitz(np.append(1.0, correlations[:-1]), correlations)
    sigma = sample.sd * float(np.sqrt(1 - rho @ correlations))
    return rho, sigma
