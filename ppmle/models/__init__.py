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
from ppmle.models.designs import new_data
from ppmle.models.extremes import gev, gpd, gumbel
from ppmle.models.limits import Limits
from ppmle.models.mixtures import normal_mixture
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
from ppmle.models.regressions import (
    beta_binomial_regression,
    beta_regression,
    gamma_regression,
    linear_regression,
    logistic_regression,
    lognormal_regression,
    negative_binomial_regression,
    poisson_regression,
    probit_regression,
    student_t_regression,
    weibull_regression,
    zero_inflated_poisson_regression,
)
from ppmle.models.sample import rows_used
from ppmle.models.series import ar

__all__ = [
    "CATALOGUE",
    "Limits",
    "ar",
    "bernoulli",
    "beta",
    "beta_binomial",
    "beta_binomial_regression",
    "beta_regression",
    "binomial",
    "cauchy",
    "exponential",
    "gamma",
    "gamma_regression",
    "geometric",
    "gev",
    "gpd",
    "gumbel",
    "half_normal",
    "inverse_gamma",
    "inverse_gaussian",
    "laplace",
    "linear_regression",
    "logistic",
    "logistic_regression",
    "lognormal",
    "lognormal_regression",
    "negative_binomial",
    "negative_binomial_regression",
    "new_data",
    "normal",
    "normal_mixture",
    "pareto",
    "poisson",
    "poisson_regression",
    "probit_regression",
    "rows_used",
    "student_t",
    "student_t_regression",
    "uniform",
    "weibull",
    "weibull_regression",
    "zero_inflated_negative_binomial",
    "zero_inflated_poisson",
    "zero_inflated_poisson_regression",
]

CATALOGUE = tuple(
    globals()[name] for name in __all__ if name.islower() and name not in ("new_data", "rows_used")
)
"""Every function that returns a model."""
