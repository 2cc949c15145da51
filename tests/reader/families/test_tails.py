"""Densities and both tails keep ten digits far out, against mpmath."""

import mpmath as mp
import numpy as np
import pymc as pm
import pytest
from numpy.testing import assert_allclose

import ppmle
from ppmle.algebra.node import constant
from ppmle.reader.families.densities import density_formula
from ppmle.reader.families.wrappers import univariate
from ppmle.reader.tracing import Tracer
from tests.reader.families.exact import (
    COUNTS,
    DIGITS,
    FAMILIES,
    WRAPPED,
    Exact,
    beta_binomial,
    negative_binomial,
)

CASES = FAMILIES | WRAPPED
TEN_DIGITS = 1e-10
UNDERFLOW = 1e-300  # the logarithm of a probability that is 1 to so many digits


def exact_logs(case, y):
    """Return the log-density, log P(Y ≤ y) and log P(Y > y)."""
    with mp.workdps(DIGITS):
        y = mp.mpf(y)
        cdf = case.cdf(y)
        return [float(mp.log(x)) for x in (case.density(y), cdf, 1 - cdf)]


@pytest.mark.parametrize("name", CASES)
def test_the_density_and_both_tails(name):
    case = CASES[name]
    rv = case.dist()
    y = constant(np.array(case.values, float))
    density, lower, upper = np.transpose([exact_logs(case, x) for x in case.values])
    tails = univariate(rv, Tracer({})).tails(y)
    # An absolute error in a log-density is a relative one in the density.
    assert_allclose(density_formula(rv, y, Tracer({})).value, density, TEN_DIGITS, TEN_DIGITS)
    assert_allclose(tails.lower.value, lower, TEN_DIGITS, UNDERFLOW)
    assert_allclose(tails.upper.value, upper, TEN_DIGITS, UNDERFLOW)


@pytest.mark.slow
@pytest.mark.parametrize("name", CASES)
def test_rows_censored_in_each_tail(name):
    case = CASES[name]
    low = case.values[0]
    high = case.values[-1]
    is_discrete = isinstance(low, int)
    if low == high:
        high += 1
    with pm.Model() as model:
        pm.Normal("other", pm.Flat("mu"), 1, observed=0.0)
        pm.Censored("y", case.dist(), lower=low, upper=high, observed=[low, high])
    expected = exact_logs(case, low)[1] + exact_logs(case, high - is_discrete)[2]
    fit = ppmle.fit(model)
    assert fit.status == "ok"
    assert_allclose(fit.loglik + np.log(2 * np.pi) / 2, expected, TEN_DIGITS)


HUGE = 2**30
NEAR_A_LIMIT = [
    Exact(
        lambda size: pm.NegativeBinomial.dist(mu=3, alpha=size), negative_binomial(3, HUGE), COUNTS
    ),
    Exact(
        lambda size: pm.BetaBinomial.dist(size, 3 * size, n=200),
        beta_binomial(200, HUGE, 3 * HUGE),
        COUNTS,
    ),
]


@pytest.mark.slow
@pytest.mark.parametrize("case", NEAR_A_LIMIT, ids=["NegativeBinomial", "BetaBinomial"])
def test_a_right_fit_does_not_fail_where_scipy_has_lost_its_digits(case):
    low, *middle, high = case.values
    with pm.Model() as model:
        pm.Normal("other", pm.Flat("mu"), 1, observed=0.0)
        pm.Censored("y", case.dist(pm.HalfFlat("size")), low, high, observed=case.values)
    expected = exact_logs(case, low)[1] + exact_logs(case, high - 1)[2]
    expected += sum(exact_logs(case, y)[0] for y in middle)
    fit = ppmle.fit(model, fixed={"size": HUGE})
    assert fit.status == "ok"
    assert_allclose(fit.loglik + np.log(2 * np.pi) / 2, expected, TEN_DIGITS)


@pytest.mark.parametrize("sign", [1, -1])
@pytest.mark.parametrize("width", [3.0, np.inf])
def test_a_truncated_normal_tends_to_an_exponential(sign, width):
    lower, upper = sorted([0.0, sign * width])
    rv = pm.TruncatedNormal.dist(-sign * 2e16, 1e8, lower=lower, upper=upper)
    y = np.array([0.1, 1.0, 2.5])
    found = density_formula(rv, constant(sign * y), Tracer({})).value
    assert_allclose(found, np.log(2) - 2 * y - np.log1p(-np.exp(-2 * width)), rtol=TEN_DIGITS)
