"""Nulls under which a parameter ceases to matter: simulated by lr_test, and refused by the rest."""

import numpy as np
import pymc as pm
import pytensor.tensor as pt
import pytest
from numpy.testing import assert_allclose

import ppmle

pytestmark = pytest.mark.filterwarnings("ignore:Status :ppmle.errors.PpmleWarning")


X = np.linspace(0, 10, 60)
NOISE = np.random.default_rng(8).normal(size=60)


def bump(y=NOISE):
    with pm.Model() as model:
        height = pm.Normal("a")
        pm.Deterministic("twice", 2 * height)
        shape = pt.exp(-0.5 * ((X - pm.Uniform("centre", 0, 10)) / 0.3) ** 2)
        pm.Normal("y", pm.Normal("b") + height * shape, pm.HalfNormal("sigma"), observed=y)
    return ppmle.fit(model)


def level():
    with pm.Model() as model:
        pm.Normal("y", pm.Normal("mean"), pm.HalfNormal("sd"), observed=NOISE)
    return ppmle.fit(model)


@pytest.mark.slow
@pytest.mark.parametrize(
    "null", [lambda: {"a": 0}, lambda: "twice", level], ids=["value", "derived", "fit"]
)
def test_a_bump_in_pure_noise_is_not_significant(null):
    # The statistic is 6.24, and chi-squared gives 0.013. Of 20,000 samples of noise, fitted by
    # least squares at 1,001 centres, 36% give more. The tolerance is three standard errors.
    result = ppmle.lr_test(bump(), null())
    assert_allclose(result.pvalue, 0.36, atol=0.1)
    assert "simulated" in result.distribution
    assert "centre" in result.note


@pytest.mark.parametrize("test", [ppmle.wald_test, ppmle.score_test])
@pytest.mark.parametrize("name", ["a", "twice"])
def test_wald_and_score_tests_refuse(test, name):
    with pytest.raises(ppmle.InferenceError, match=r"does not depend on centre.*lr_test"):
        test(bump(), name)


@pytest.mark.parametrize("test", [ppmle.lr_test, ppmle.wald_test, ppmle.score_test])
def test_other_nulls_of_the_same_model_are_chi_squared(test):
    fit = bump(NOISE + 4 * np.exp(-0.5 * ((X - 6) / 0.3) ** 2))
    assert test(fit, "b").distribution == "chi-squared(1)"


def test_a_null_that_is_very_far_away_drops_nothing():
    with pm.Model() as model:
        pm.Normal("y", pm.Flat("a") + pm.Flat("b") * X, pm.HalfFlat("s"), observed=1e3 * X + NOISE)
    assert ppmle.lr_test(ppmle.fit(model), "b").distribution == "chi-squared(1)"


@pytest.mark.slow
def test_a_change_point_drops_out_with_its_jump():
    with pm.Model() as model:
        late = np.arange(60) >= pm.DiscreteUniform("change", 5, 55)
        pm.Normal("y", pm.Flat("before") + pm.Flat("jump") * late, 1, observed=NOISE)
    fit = ppmle.fit(model)
    result = ppmle.lr_test(fit, "jump")
    # The greatest squared CUSUM, in 20,000 samples of noise.
    sums = np.random.default_rng(0).normal(size=(20_000, 60)).cumsum(1)
    k = np.arange(5, 56)
    ratios = ((sums[:, k - 1] - k / 60 * sums[:, -1:]) ** 2 * 60 / (k * (60 - k))).max(1)
    assert_allclose(result.pvalue, np.mean(ratios >= result.statistic), atol=0.1)
