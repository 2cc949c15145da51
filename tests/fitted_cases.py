"""Fits of the reference cases, each made once for all the tests that only read it."""

import warnings
from functools import cache

import numpy as np

import ppmle
from ppmle import models
from tests import cases

MODELS = {
    "normal_mle2": lambda d: models.normal(d["x"]),
    "gamma_groundbeef": lambda d: models.gamma(d["serving"]),
    "weibull_groundbeef": lambda d: models.weibull(d["serving"]),
    "pareto_income": lambda d: models.pareto(d["x"]),
    "mixture_faithful": lambda d: models.normal_mixture(d["waiting"]),
    "logistic_birthwt": lambda d: models.logistic_regression(d, "low ~ ."),
    "negbin_quine": lambda d: models.negative_binomial_regression(d, "days ~ ."),
    "poisson_offset_epil": lambda d: models.poisson_regression(
        d, "seizures ~ post * treated + offset(log(weeks))"
    ),
    "weibull_censored_lung": lambda d: models.weibull_regression(d, "time ~ .", event="event"),
    "betabinomial_lirat": lambda d: models.beta_binomial_regression(d, "dead ~ .", trials="size"),
    "zip_biochemists": lambda d: models.zero_inflated_poisson_regression(d, "art ~ . | ment"),
}


def quiet(model, **options):
    """Fit, whatever the status, and skip the cross-check."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", ppmle.PpmleWarning)
        return ppmle.fit(model, check=False, **options)


@cache
def fitted(case):
    return quiet(MODELS[case](cases.data(case)))


def rows_of(table, name, count):
    """Return the first rows of a table that belong to one variable."""
    return table[table.index.str.split("[").str[0] == name].to_numpy(float)[:count]


def errors(fit, *args, **options):
    return np.sqrt(np.diag(fit.cov(*args, **options)))
