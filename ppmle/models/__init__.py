"""The catalogue: functions from data to a plain ``pm.Model``.

Each function checks the data against its family's support, and drops incomplete rows with a
warning. Its docstring gives the parameterisation, and is what ``ppmle models NAME`` prints. The
arguments mean the same throughout.

Parameters
----------
x : array_like, shape (rows,)
    The sample, for a model of one column. The observed variable is ``x``.
data : DataFrame
    The table, for a regression. The observed variable is ``y``.
formula : str
    Such as ``"y ~ age + group"``. The coefficients are ``beta``, labelled by term.
trials : int or array_like, shape (rows,)
    The number of trials behind each count. A regression also takes the name of a column.
priors : mapping, optional
    Priors by parameter name, such as ``{"sigma": pm.HalfNormal.dist(5)}``. The defaults are wide
    and centred on rough estimates, which makes them good starting points.
**limits
    Censoring and truncation; see `Limits`.
"""

# A fit of one small sample should not wait for formulaic or scipy's submodules, so the modules
# below import those inside the functions that need them.

from collections.abc import Callable

import pymc as pm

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
from ppmle.models.recursions import arma, garch, hidden_markov, local_level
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
from ppmle.models.tails import gev, gpd, gumbel

__all__ = [
    "CATALOGUE",
    "Limits",
    "ar",
    "arma",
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
    "garch",
    "geometric",
    "gev",
    "gpd",
    "gumbel",
    "half_normal",
    "hidden_markov",
    "inverse_gamma",
    "inverse_gaussian",
    "laplace",
    "linear_regression",
    "local_level",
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

_NOT_MODELS = ("CATALOGUE", "Limits", "new_data", "rows_used")

CATALOGUE: tuple[Callable[..., pm.Model], ...] = tuple(
    globals()[name] for name in __all__ if name not in _NOT_MODELS
)
"""Every function that returns a model, in alphabetical order."""
