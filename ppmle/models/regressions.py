"""Regressions from a table and a formula.

Each has coefficients ``beta``, labelled by term, and a Deterministic with a value for each row.
``eta`` is the linear predictor. To find a starting point, each model hands ``linear_predictor`` its
response on the scale of ``eta``.
"""

from typing import Unpack

import numpy as np
import pandas as pd
import pymc as pm
from numpy.typing import ArrayLike
from pytensor.tensor import TensorVariable

from ppmle.models.checks import BINARY, COUNT, POSITIVE, REAL, UNIT_INTERVAL, required_trials
from ppmle.models.continuous import STUDENT_NU_GUESS
from ppmle.models.designs import Regression, read_regression
from ppmle.models.limits import Limits
from ppmle.models.priors import Priors, declare

_HALF_COUNT = 0.5  # added to a count, so that the log or the logit of a zero is finite
_SIZE_GUESS = 2  # of a negative binomial: clear overdispersion
_PRECISION_GUESS = 10  # of a beta-binomial: a correlation of about 0.1 between trials
_NONZERO_LOGIT = -2.0  # a rough logit of pi in a row that is not zero; 0 serves for a zero


def linear_regression(
    data: pd.DataFrame, formula: str, *, priors: Priors = None, **limits: Unpack[Limits]
) -> pm.Model:
    """Normal with mean ``mu`` = X ``beta`` and standard deviation ``sigma``.

    With ``censor_below=0`` this is the tobit model.
    """
    regression = read_regression(data, formula, REAL, limits)
    with declare(priors, **regression.coords) as builder:
        eta, residual_sd = regression.linear_predictor(builder, regression.y)
        sigma = builder.positive("sigma", residual_sd)
        mu = pm.Deterministic("mu", eta, dims="row")
        regression.observe(pm.Normal, mu=mu, sigma=sigma)
    return builder.model


def student_t_regression(data: pd.DataFrame, formula: str, *, priors: Priors = None) -> pm.Model:
    """Student t with location ``mu`` = X ``beta``, scale ``sigma``, ``nu`` degrees of freedom."""
    regression = read_regression(data, formula, REAL)
    with declare(priors, **regression.coords) as builder:
        eta, residual_sd = regression.linear_predictor(builder, regression.y)
        sigma = builder.positive("sigma", residual_sd)
        nu = builder.positive("nu", STUDENT_NU_GUESS)
        mu = pm.Deterministic("mu", eta, dims="row")
        regression.observe(pm.StudentT, nu=nu, mu=mu, sigma=sigma)
    return builder.model


def logistic_regression(
    data: pd.DataFrame, formula: str, *, trials: ArrayLike | None = None, priors: Priors = None
) -> pm.Model:
    """Zeros and ones, or successes in ``trials`` trials, with logit(``p``) = X ``beta``."""
    domain = BINARY if trials is None else COUNT
    regression = read_regression(data, formula, domain, trials=trials)
    with declare(priors, **regression.coords) as builder:
        eta, _ = regression.linear_predictor(builder, _logit(_proportions(regression)))
        pm.Deterministic("p", pm.math.sigmoid(eta), dims="row")
        if trials is None:
            regression.observe(pm.Bernoulli, logit_p=eta)
        else:
            regression.observe(pm.Binomial, n=regression.declare_trials(), logit_p=eta)
    return builder.model


def probit_regression(data: pd.DataFrame, formula: str, *, priors: Priors = None) -> pm.Model:
    """Zeros and ones, with probability ``p`` = Phi(X ``beta``) of a one."""
    from scipy.special import ndtri

    regression = read_regression(data, formula, BINARY)
    with declare(priors, **regression.coords) as builder:
        eta, _ = regression.linear_predictor(builder, ndtri(_proportions(regression)))
        p = pm.Deterministic("p", pm.math.invprobit(eta), dims="row")
        regression.observe(pm.Bernoulli, p=p)
    return builder.model


def beta_binomial_regression(
    data: pd.DataFrame, formula: str, *, trials: ArrayLike, priors: Priors = None
) -> pm.Model:
    """Overdispersed successes in ``trials`` trials: logit(``p``) = X ``beta``, precision ``kappa``.

    The beta distribution's shapes are p kappa and (1 - p) kappa, so the correlation between two
    trials of a row is 1 / (1 + kappa).
    """
    regression = read_regression(data, formula, COUNT, trials=required_trials(trials))
    with declare(priors, **regression.coords) as builder:
        eta, _ = regression.linear_predictor(builder, _logit(_proportions(regression)))
        kappa = builder.positive("kappa", _PRECISION_GUESS)
        n = regression.declare_trials()
        regression.observe(pm.BetaBinomial, n=n, **_beta_shapes("p", eta, kappa))
    return builder.model


def beta_regression(data: pd.DataFrame, formula: str, *, priors: Priors = None) -> pm.Model:
    """Proportions in (0, 1), beta with logit(``mu``) = X ``beta`` and precision ``kappa``.

    The variance is mu (1 - mu) / (1 + kappa).
    """
    regression = read_regression(data, formula, UNIT_INTERVAL)
    with declare(priors, **regression.coords) as builder:
        eta, residual_sd = regression.linear_predictor(builder, _logit(regression.y))
        # Near a mean of one half, the logit has a variance of about 4 / kappa.
        kappa = builder.positive("kappa", 1 + 4 / residual_sd**2)
        regression.observe(pm.Beta, **_beta_shapes("mu", eta, kappa))
    return builder.model


def poisson_regression(
    data: pd.DataFrame, formula: str, *, priors: Priors = None, **limits: Unpack[Limits]
) -> pm.Model:
    """Poisson with log(``mu``) = X ``beta``.

    For rates, add a term such as ``offset(log(weeks))`` to the formula.
    """
    regression = read_regression(data, formula, COUNT, limits)
    with declare(priors, **regression.coords) as builder:
        eta, _ = regression.linear_predictor(builder, _log_counts(regression))
        mu = pm.Deterministic("mu", pm.math.exp(eta), dims="row")
        regression.observe(pm.Poisson, mu=mu)
    return builder.model


def negative_binomial_regression(
    data: pd.DataFrame, formula: str, *, priors: Priors = None, **limits: Unpack[Limits]
) -> pm.Model:
    """Negative binomial with log(``mu``) = X ``beta`` and size ``alpha``.

    The variance is mu + mu^2 / alpha. R's ``glm.nb`` calls alpha theta; statsmodels' alpha is its
    inverse.
    """
    regression = read_regression(data, formula, COUNT, limits)
    with declare(priors, **regression.coords) as builder:
        eta, _ = regression.linear_predictor(builder, _log_counts(regression))
        alpha = builder.positive("alpha", _SIZE_GUESS)
        mu = pm.Deterministic("mu", pm.math.exp(eta), dims="row")
        regression.observe(pm.NegativeBinomial, mu=mu, alpha=alpha)
    return builder.model


def zero_inflated_poisson_regression(
    data: pd.DataFrame, formula: str, *, priors: Priors = None
) -> pm.Model:
    """An extra zero with logit(``pi``) = Z ``gamma``, or Poisson with log(``mu``) = X ``beta``.

    The terms of Z follow a bar, as in ``y ~ x | z``. Without one, pi is the same in every row.
    """
    regression = read_regression(data, formula, COUNT, sides=2)
    with declare(priors, **regression.coords) as builder:
        eta, _ = regression.linear_predictor(builder, _log_counts(regression))
        zero_logits = np.where(regression.y == 0, 0.0, _NONZERO_LOGIT)
        zero_eta, _ = regression.linear_predictor(builder, zero_logits, side=1)
        pi = pm.Deterministic("pi", pm.math.sigmoid(zero_eta), dims="row")
        mu = pm.Deterministic("mu", pm.math.exp(eta), dims="row")
        regression.observe(pm.ZeroInflatedPoisson, psi=1 - pi, mu=mu)
    return builder.model


def gamma_regression(data: pd.DataFrame, formula: str, *, priors: Priors = None) -> pm.Model:
    """Gamma with log(``mu``) = X ``beta`` for its mean, and shape ``alpha``.

    The variance is mu^2 / alpha.
    """
    regression = read_regression(data, formula, POSITIVE)
    with declare(priors, **regression.coords) as builder:
        eta, residual_sd = regression.linear_predictor(builder, np.log(regression.y))
        alpha = builder.positive("alpha", 1 / residual_sd**2)
        mu = pm.Deterministic("mu", pm.math.exp(eta), dims="row")
        regression.observe(pm.Gamma, alpha=alpha, beta=alpha / mu)
    return builder.model


def weibull_regression(
    data: pd.DataFrame, formula: str, *, priors: Priors = None, **limits: Unpack[Limits]
) -> pm.Model:
    """Weibull survival times with log(``scale``) = X ``beta`` and shape ``alpha``.

    The survival function is exp(-(t / scale)^alpha): accelerated failure times, as in R's
    ``survreg``, whose scale is 1 / alpha. The log hazard ratios are -alpha beta.
    """
    regression = read_regression(data, formula, POSITIVE, limits)
    with declare(priors, **regression.coords) as builder:
        eta, residual_sd = regression.linear_predictor(builder, np.log(regression.y))
        alpha = builder.positive("alpha", 1 / residual_sd)
        scale = pm.Deterministic("scale", pm.math.exp(eta), dims="row")
        regression.observe(pm.Weibull, alpha=alpha, beta=scale)
    return builder.model


def lognormal_regression(
    data: pd.DataFrame, formula: str, *, priors: Priors = None, **limits: Unpack[Limits]
) -> pm.Model:
    """Log-normal survival times: log t has mean ``mu`` = X ``beta`` and deviation ``sigma``."""
    regression = read_regression(data, formula, POSITIVE, limits)
    with declare(priors, **regression.coords) as builder:
        eta, residual_sd = regression.linear_predictor(builder, np.log(regression.y))
        sigma = builder.positive("sigma", residual_sd)
        mu = pm.Deterministic("mu", eta, dims="row")
        regression.observe(pm.LogNormal, mu=mu, sigma=sigma)
    return builder.model


def _beta_shapes(
    mean_name: str, eta: TensorVariable, kappa: TensorVariable
) -> dict[str, TensorVariable]:
    """Declare the mean, and return the shapes of a beta with that mean and precision ``kappa``."""
    mean = pm.Deterministic(mean_name, pm.math.sigmoid(eta), dims="row")
    complement = pm.math.sigmoid(-eta)  # 1 - mean would lose its digits as the mean nears 1
    return {"alpha": kappa * mean, "beta": kappa * complement}


def _log_counts(regression: Regression) -> np.ndarray:
    return np.log(regression.y + _HALF_COUNT)


def _proportions(regression: Regression) -> np.ndarray:
    """Return each row's share of successes, kept away from 0 and 1."""
    trials = 1 if regression.sample.trials is None else regression.sample.trials
    return (regression.y + _HALF_COUNT) / (trials + 2 * _HALF_COUNT)


def _logit(p: np.ndarray) -> np.ndarray:
    from scipy.special import logit

    return logit(p)
