"""Sufficient statistics and fused kernels give what the plain sum over rows gives."""

from fractions import Fraction

import numpy as np
import pymc as pm
import pytest
from numpy.testing import assert_allclose
from scipy import stats

from ppmle.core.options import LikelihoodOptions
from ppmle.reader.model import read_model

RNG = np.random.default_rng(0)
POSITIVE = RNG.gamma(2, 1, 400)
COUNTS = RNG.poisson(1.5, 400)
X = RNG.normal(size=(400, 2))


def censored(family, x):
    return lambda a, b: pm.Censored("y", family.dist(a, b), None, 3, observed=np.minimum(x, 3))


SEPARABLE = {
    "normal": lambda a, b: pm.Normal("y", a, b, observed=POSITIVE),
    "precision": lambda a, b: pm.Normal("y", a, tau=b, observed=POSITIVE),
    "lognormal": lambda a, b: pm.LogNormal("y", a, b, observed=POSITIVE),
    "gamma": lambda a, b: pm.Gamma("y", a, b, observed=POSITIVE),
    "beta": lambda a, b: pm.Beta("y", a, b, observed=POSITIVE / (1 + POSITIVE)),
    "poisson": lambda a, b: pm.Poisson("y", a * b, observed=COUNTS),
    "bernoulli": lambda a, b: pm.Bernoulli("y", a / (a + b), observed=COUNTS > 1),
    "categorical": lambda a, b: pm.Categorical("y", logit_p=[a, b, 0], observed=COUNTS % 3),
    "censored gamma": censored(pm.Gamma, POSITIVE),
    "censored normal": censored(pm.Normal, POSITIVE),
}
OTHERS = {
    "weibull": lambda a, b: pm.Weibull("y", a, b, observed=POSITIVE),
    "censored weibull": censored(pm.Weibull, POSITIVE),
    "logistic": lambda a, b: pm.Bernoulli(
        "y", logit_p=X @ pm.math.stack([a, b]), observed=COUNTS > 1
    ),
}


def objective(declare, weights=None):
    with pm.Model() as model:
        declare(pm.HalfFlat("a"), pm.HalfFlat("b"))
    return read_model(model, LikelihoodOptions(weights=weights))


@pytest.mark.parametrize("weights", [None, np.arange(400) % 3], ids=["plain", "weighted"])
@pytest.mark.parametrize("name", [*SEPARABLE, *OTHERS])
def test_the_total_is_the_sum_of_the_rows(name, weights):
    likelihood = objective({**SEPARABLE, **OTHERS}[name], weights).likelihood
    u = np.random.default_rng(1).uniform(0.5, 3, (40, 2))
    data_index = np.zeros(40, int)
    u[0] = 1.0  # where PyMC's formulas take a branch of their own
    counts = likelihood.weights(data_index)
    (gradient, hessian) = likelihood.derivatives(u, data_index)
    assert_allclose(
        likelihood.value(u, data_index),
        (likelihood.row_values(u, data_index) * counts).sum(1),
        1e-12,
    )
    assert_allclose(
        gradient, (likelihood.scores(u, data_index) * counts[..., None]).sum(1), 1e-8, 1e-8
    )
    for j, step in enumerate(1e-4 * np.eye(2)):
        change = likelihood.gradient(u + step, data_index) - likelihood.gradient(
            u - step, data_index
        )
        assert_allclose(hessian[1:, j], change[1:] / 2e-4, 1e-4, 1e-3)
    if name in SEPARABLE:
        assert likelihood.compiled.value.width < 10


def test_a_sum_of_squares_keeps_its_digits_far_from_zero():
    y = 1e9 + POSITIVE
    likelihood = objective(lambda a, b: pm.Normal("y", a, b, observed=y)).likelihood
    u = np.array([[1e9 + 2, 1.0], [1e9 + 2, 2.0]])
    squares = float(sum((Fraction(x) - Fraction(u[0, 0])) ** 2 for x in y))
    found = np.diff(likelihood.value(u, np.zeros(2, int)))
    assert_allclose(found, 3 * squares / 8 - len(y) * np.log(2), rtol=1e-13)


@pytest.mark.parametrize("unit", [1e-250, 1e250])
def test_extreme_units_do_not_overflow(unit):
    for family, point, law in [
        (pm.Normal, [2 * unit, unit], stats.norm(2 * unit, unit)),
        (pm.Weibull, [1.5, unit], stats.weibull_min(1.5, scale=unit)),
    ]:
        found = objective(lambda a, b, f=family: f("y", a, b, observed=POSITIVE * unit)).likelihood
        value = found.value(np.array([point]), np.zeros(1, int))
        assert_allclose(value, law.logpdf(POSITIVE * unit).sum(), 1e-9)


@pytest.mark.parametrize("slope", [0.5, 30.0, 3000.0])
def test_a_logistic_total_is_accurate_whether_rows_fit_perfectly_or_not_at_all(slope):
    x = np.sign(X[:, 0]) + X[:, 0]
    for sign in (1, -1):

        def declare(a, b, sign=sign):
            pm.Bernoulli("y", logit_p=a * b * x, observed=sign * x > 0)

        found = objective(declare).likelihood.value(np.array([[slope, 1.0]]), np.zeros(1, int))
        assert_allclose(found, -np.logaddexp(0, -sign * slope * np.abs(x)).sum(), 1e-13)


def test_one_point_for_many_data_sets_is_not_confused_with_another():
    made = objective(SEPARABLE["gamma"])
    y = RNG.gamma(2, 1, (50, 400))
    likelihood = made.likelihood_of("values", {"y": y})
    for a, data_index in [
        (2.0, np.arange(50)),
        (2.0, np.arange(50)),
        (3.0, np.arange(50)),
        (3.0, np.arange(50)[::-1]),
    ]:
        found = likelihood.value(np.tile([a, 1.0], (50, 1)), data_index)
        assert_allclose(found, stats.gamma(a).logpdf(y[data_index]).sum(1), 1e-12)
        found[:] = 0
