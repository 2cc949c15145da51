"""Regressions from a table and a formula.

Each has coefficients ``beta``, labelled by term, and a Deterministic with a value for each row.
"""

from typing import Any, Unpack

import numpy as np
import pandas as pd
import pymc as pm
from scipy.special import logit, ndtri

from ppmle.models.checks import BINARY, COUNT, POSITIVE, REAL, UNIT, needed
from ppmle.models.designs import Regression, read_regression
from ppmle.models.limits import Limits
from ppmle.models.priors import Priors, declare


def linear_regression(
    data: pd.DataFrame, formula: str, *, priors: Priors = None, **limits: Unpack[Limits]
) -> pm.Model:
    """Normal with mean ``mu`` = X ``beta`` and standard deviation ``sigma``.

    With ``censor_below=0`` this is the tobit model.
    """
    table = read_regression(data, formula, REAL, limits)
    with declare(priors, **table.coords) as new:
        eta, noise = table.predictor(new, table.y)
        sigma = new.positive("sigma", noise)
        table.observe(pm.Normal, mu=pm.Deterministic("mu", eta, dims="row"), sigma=sigma)
    return new.model


def student_t_regression(data: pd.DataFrame, formula: str, *, priors: Priors = None) -> pm.Model:
    """Student t with location ``mu`` = X ``beta``, scale ``sigma``, ``nu`` degrees of freedom."""
    table = read_regression(data, formula, REAL, {})
    with declare(priors, **table.coords) as new:
        eta, noise = table.predictor(new, table.y)
        sigma = new.positive("sigma", noise)
        nu = new.positive("nu", 10)
        table.observe(pm.StudentT, nu=nu, mu=pm.Deterministic("mu", eta, dims="row"), sigma=sigma)
    return new.model


def logistic_regression(
    data: pd.DataFrame, formula: str, *, trials: Any = None, priors: Priors = None
) -> pm.Model:
    """Zeros and ones, or successes in ``trials`` trials, with logit(``p``) = X ``beta``."""
    table = read_regression(data, formula, BINARY if trials is None else COUNT, {}, trials)
    with declare(priors, **table.coords) as new:
        eta, _ = table.predictor(new, logit(_proportions(table)))
        pm.Deterministic("p", pm.math.sigmoid(eta), dims="row")
        if trials is None:
            table.observe(pm.Bernoulli, logit_p=eta)
        else:
            table.observe(pm.Binomial, n=table.trials(), logit_p=eta)
    return new.model


def probit_regression(data: pd.DataFrame, formula: str, *, priors: Priors = None) -> pm.Model:
    """Zeros and ones, with probability ``p`` = Phi(X ``beta``) of a one."""
    table = read_regression(data, formula, BINARY, {})
    with declare(priors, **table.coords) as new:
        eta, _ = table.predictor(new, ndtri(_proportions(table)))
        p = pm.Deterministic("p", pm.math.invprobit(eta), dims="row")
        table.observe(pm.Bernoulli, p=p)
    return new.model


def beta_binomial_regression(
    data: pd.DataFrame, formula: str, *, trials: Any, priors: Priors = None
) -> pm.Model:
    """Overdispersed successes in ``trials`` trials: logit(``p``) = X ``beta``, precision ``kappa``.

    The beta distribution's shapes are p kappa and (1 - p) kappa, so the correlation between two
    trials of a row is 1 / (1 + kappa).
    """
    table = read_regression(data, formula, COUNT, {}, needed(trials))
    with declare(priors, **table.coords) as new:
        eta, _ = table.predictor(new, logit(_proportions(table)))
        kappa = new.positive("kappa", 10)
        table.observe(pm.BetaBinomial, n=table.trials(), **_beta_shapes("p", eta, kappa))
    return new.model


def beta_regression(data: pd.DataFrame, formula: str, *, priors: Priors = None) -> pm.Model:
    """Proportions in (0, 1), beta with logit(``mu``) = X ``beta`` and precision ``kappa``.

    The variance is mu (1 - mu) / (1 + kappa).
    """
    table = read_regression(data, formula, UNIT, {})
    with declare(priors, **table.coords) as new:
        eta, noise = table.predictor(new, logit(table.y))
        kappa = new.positive("kappa", 1 + 4 / noise**2)
        table.observe(pm.Beta, **_beta_shapes("mu", eta, kappa))
    return new.model


def poisson_regression(
    data: pd.DataFrame, formula: str, *, priors: Priors = None, **limits: Unpack[Limits]
) -> pm.Model:
    """Poisson with log(``mu``) = X ``beta``.

    For rates, add a term such as ``offset(log(weeks))`` to the formula.
    """
    table = read_regression(data, formula, COUNT, limits)
    with declare(priors, **table.coords) as new:
        eta, _ = table.predictor(new, np.log(table.y + 0.5))
        table.observe(pm.Poisson, mu=_exp("mu", eta))
    return new.model


def negative_binomial_regression(
    data: pd.DataFrame, formula: str, *, priors: Priors = None, **limits: Unpack[Limits]
) -> pm.Model:
    """Negative binomial with log(``mu``) = X ``beta`` and size ``alpha``.

    The variance is mu + mu^2 / alpha. R's ``glm.nb`` calls alpha theta; statsmodels' alpha is its
    inverse.
    """
    table = read_regression(data, formula, COUNT, limits)
    with declare(priors, **table.coords) as new:
        eta, _ = table.predictor(new, np.log(table.y + 0.5))
        alpha = new.positive("alpha", 2)
        table.observe(pm.NegativeBinomial, mu=_exp("mu", eta), alpha=alpha)
    return new.model


def zero_inflated_poisson_regression(
    data: pd.DataFrame, formula: str, *, priors: Priors = None
) -> pm.Model:
    """An extra zero with logit(``pi``) = Z ``gamma``, or Poisson with log(``mu``) = X ``beta``.

    The terms of Z follow a bar, as in ``y ~ x | z``. Without one, pi is the same in every row.
    """
    table = read_regression(data, formula, COUNT, {}, parts=2)
    with declare(priors, **table.coords) as new:
        eta, _ = table.predictor(new, np.log(table.y + 0.5))
        zero_eta, _ = table.predictor(new, np.where(table.y == 0, 0.0, -2.0), part=1)
        pi = pm.Deterministic("pi", pm.math.sigmoid(zero_eta), dims="row")
        table.observe(pm.ZeroInflatedPoisson, psi=1 - pi, mu=_exp("mu", eta))
    return new.model


def gamma_regression(data: pd.DataFrame, formula: str, *, priors: Priors = None) -> pm.Model:
    """Gamma with log(``mu``) = X ``beta`` for its mean, and shape ``alpha``.

    The variance is mu^2 / alpha.
    """
    table = read_regression(data, formula, POSITIVE, {})
    with declare(priors, **table.coords) as new:
        eta, noise = table.predictor(new, np.log(table.y))
        alpha = new.positive("alpha", 1 / noise**2)
        table.observe(pm.Gamma, alpha=alpha, beta=alpha / _exp("mu", eta))
    return new.model


def weibull_regression(
    data: pd.DataFrame, formula: str, *, priors: Priors = None, **limits: Unpack[Limits]
) -> pm.Model:
    """Weibull survival times with log(``scale``) = X ``beta`` and shape ``alpha``.

    The survival function is exp(-(t / scale)^alpha): accelerated failure times, as in R's
    ``survreg``, whose scale is 1 / alpha. The log hazard ratios are -alpha beta.
    """
    table = read_regression(data, formula, POSITIVE, limits)
    with declare(priors, **table.coords) as new:
        eta, noise = table.predictor(new, np.log(table.y))
        alpha = new.positive("alpha", 1 / noise)
        table.observe(pm.Weibull, alpha=alpha, beta=_exp("scale", eta))
    return new.model


def lognormal_regression(
    data: pd.DataFrame, formula: str, *, priors: Priors = None, **limits: Unpack[Limits]
) -> pm.Model:
    """Log-normal survival times: log t has mean ``mu`` = X ``beta`` and deviation ``sigma``."""
    table = read_regression(data, formula, POSITIVE, limits)
    with declare(priors, **table.coords) as new:
        eta, noise = table.predictor(new, np.log(table.y))
        sigma = new.positive("sigma", noise)
        table.observe(pm.LogNormal, mu=pm.Deterministic("mu", eta, dims="row"), sigma=sigma)
    return new.model


def _exp(name: str, eta: Any) -> Any:
    return pm.Deterministic(name, pm.math.exp(eta), dims="row")


def _beta_shapes(name: str, eta: Any, kappa: Any) -> dict[str, Any]:
    mean = pm.Deterministic(name, pm.math.sigmoid(eta), dims="row")
    return {"alpha": kappa * mean, "beta": kappa * pm.math.sigmoid(-eta)}


def _proportions(table: Regression) -> np.ndarray:
    """Return each row's share of successes, kept away from 0 and 1."""
    trials = 1 if table.sample.trials is None else table.sample.trials
    return (table.y + 0.5) / (trials + 1)
