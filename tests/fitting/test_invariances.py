"""The answer does not depend on units, offsets, the order of rows or declarations, or priors."""

from functools import cache

import numpy as np
import pymc as pm
import pytensor.tensor as pt
import pytest
from hypothesis import example, given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import ppmle
from tests.fits import flat, regular

RNG = np.random.default_rng(11)
X = RNG.uniform(0, 4, 25)
Y = 5 * np.exp(-0.6 * X) + 0.2 * RNG.standard_t(3, 25)
TIMES = RNG.weibull(1.7, 25)
NAMES = ("level", "top", "rate", "sigma")

units = st.floats(-9, 9).map(lambda power: 10.0**power)
POSITIVE = [pm.HalfFlat, lambda n: pm.Exponential(n, 50), lambda n: pm.LogNormal(n, 8, 0.1)]
REAL = [pm.Flat, lambda n: pm.Normal(n, -300, 0.1), lambda n: pm.Uniform(n, -1e4, 1e6)]


def decay(x=X, y=Y, order=NAMES, priors=(0, 0, 0, 0)):
    """Return the estimates and their errors for a nonlinear regression with heavy tails."""
    with pm.Model() as model:
        v = {n: (REAL if n in NAMES[:2] else POSITIVE)[priors[NAMES.index(n)]](n) for n in order}
        mean = v["level"] + v["top"] * pt.exp(-v["rate"] * x)
        pm.StudentT("y", 4, mu=mean, sigma=v["sigma"], observed=y)
    fit = regular(model, check=False)
    return np.array([flat(fit.estimates, *NAMES), flat(fit.se(), *NAMES)])


baseline = cache(decay)


@pytest.mark.slow
@given(units, units)
@example(1e-9, 1e9)
@example(1e9, 1e-9)
def test_units_of_a_regression(across, up):
    assert_allclose(decay(X * across, Y * up) / [up, up, 1 / across, up], baseline(), 1e-7)


@cache
def lifetimes(family, unit):
    with pm.Model() as model:
        shape = pm.HalfNormal("shape")
        scale = pm.HalfNormal("scale")
        base = family.dist(shape, 1 / scale if family is pm.Gamma else scale)
        pm.Censored("y", base, None, 1.5 * unit, observed=np.minimum(TIMES, 1.5) * unit)
    fit = regular(model, check=False)
    return np.array([flat(fit.estimates, "shape", "scale"), flat(fit.se(), "shape", "scale")])


@pytest.mark.slow
@given(st.sampled_from([pm.Gamma, pm.Weibull]), units)
@example(pm.Gamma, 1e9)
@example(pm.Weibull, 1e-9)
def test_units_of_censored_lifetimes(family, unit):
    assert_allclose(lifetimes(family, unit) / [1, unit], lifetimes(family, 1.0), 1e-7)


@pytest.mark.slow
@given(st.floats(-1e6, 1e6))
def test_offsets(offset):
    moved = decay(y=Y + offset) - [[offset, 0, 0, 0], [0, 0, 0, 0]]
    assert_allclose(moved, baseline(), 1e-7, 1e-8)


@pytest.mark.slow
@given(st.permutations(range(25)), st.permutations(NAMES), st.tuples(*[st.integers(0, 2)] * 4))
def test_order_of_rows_and_declarations_and_choice_of_priors(rows, order, priors):
    assert_allclose(decay(X[rows], Y[rows], order, priors), baseline(), 1e-8)


@pytest.mark.slow
@pytest.mark.parametrize("seed", [1, 5, 7])
def test_a_gaussian_process_on_calendar_years(seed):
    x = np.arange(25.0)
    y = np.sin(x / 3) + 0.3 * np.random.default_rng(seed).normal(size=25)
    fits = []
    for origin in (0, 2000):
        with pm.Model() as model:
            kernel = pm.HalfFlat("eta") ** 2 * pm.gp.cov.Matern52(1, pm.HalfFlat("length"))
            process = pm.gp.Marginal(cov_func=kernel)
            process.marginal_likelihood("y", (x + origin)[:, None], y, pm.HalfFlat("sigma"))
        fits.append(ppmle.fit(model))
    assert fits[1].status == "ok"
    assert fits[1].loglik == pytest.approx(fits[0].loglik, abs=1e-5)
    assert float(fits[1].se()["length"]) == pytest.approx(float(fits[0].se()["length"]), rel=0.01)
