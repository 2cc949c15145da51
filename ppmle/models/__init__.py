"""The catalogue: functions from data to a plain ``pm.Model``."""

from ppmle.models.continuous import beta, cauchy, laplace, logistic, normal, student_t, uniform
from ppmle.models.counts import (
    bernoulli,
    beta_binomial,
    binomial,
    geometric,
    negative_binomial,
    poisson,
    zero_inflated_negative_binomial,
    zero_inflated_poisson,
)
from ppmle.models.extremes import gev, gpd, gumbel
from ppmle.models.positive import (
    exponential,
    gamma,
    half_normal,
    inverse_gamma,
    inverse_gaussian,
    lognormal,
    pareto,
    weibull,
)

__all__ = [
    "bernoulli",
    "beta",
    "beta_binomial",
    "binomial",
    "cauchy",
    "exponential",
    "gamma",
    "geometric",
    "gev",
    "gpd",
    "gumbel",
    "half_normal",
    "inverse_gamma",
    "inverse_gaussian",
    "laplace",
    "logistic",
    "lognormal",
    "negative_binomial",
    "normal",
    "pareto",
    "poisson",
    "student_t",
    "uniform",
    "weibull",
    "zero_inflated_negative_binomial",
    "zero_inflated_poisson",
]
