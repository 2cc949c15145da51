"""Ways of writing a model whose meaning is not in its priors, against other software."""

import numpy as np
import pymc as pm
import pytensor.tensor as pt
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose
from scipy import optimize, stats
from statsmodels.miscmodels.ordinal_model import OrderedModel

import ppmle
from tests.fits import flat, irregular, regular

RNG = np.random.default_rng(18)
X = RNG.normal(size=60)
Y = 1 + 2 * X + RNG.normal(size=60)
TIMES = 3 * RNG.weibull(1.5, 60)
ENDS = RNG.uniform(1, 5, 60)
IS_CENSORED = TIMES > ENDS
IS_MISSING = np.arange(60) % 5 == 0
WITH_GAPS = np.where(IS_MISSING, np.nan, X)


# Censored rows in a Potential


def lifetimes(potential):
    with pm.Model() as model:
        shape = pm.HalfNormal("shape", 5)
        scale = pm.HalfNormal("scale", 5)
        pm.Weibull("t", shape, scale, observed=TIMES[~IS_CENSORED])
        pm.Potential("rest", potential(shape, scale))
    return model


def log_survival(shape, scale):
    return -((ENDS[IS_CENSORED] / scale) ** shape)


@pytest.mark.parametrize("total", [lambda x: x, pt.sum])
def test_a_potential_of_censored_rows_is_in_the_likelihood(total):
    fit = regular(lifetimes(lambda *given: total(log_survival(*given))))
    data = stats.CensoredData(TIMES[~IS_CENSORED], right=ENDS[IS_CENSORED])
    shape, _, scale = stats.weibull_min.fit(data, floc=0)
    assert_allclose(flat(fit.estimates, "shape", "scale"), [shape, scale], 1e-4)
    assert "rest is taken for censored rows" in str(fit)


@pytest.mark.parametrize("role", ["prior", {"rest": "prior"}])
def test_the_users_role_overrides_the_look_of_a_potential(role):
    fit = regular(lifetimes(log_survival), potentials=role)
    shape, _, scale = stats.weibull_min.fit(TIMES[~IS_CENSORED], floc=0)
    assert_allclose(flat(fit.estimates, "shape", "scale"), [shape, scale], 1e-4)
    assert "censored" not in str(fit)


@pytest.mark.parametrize(
    "penalty", [lambda shape, scale: -shape * scale, lambda _, scale: -ENDS * scale]
)
def test_a_potential_with_no_rows_or_only_some_parameters_needs_a_role(penalty):
    with pytest.raises(ppmle.ModelError, match="or a penalty"):
        ppmle.fit(lifetimes(penalty))


def test_a_penalty_on_the_fitted_values_needs_a_role():
    with pm.Model() as model:
        mean = pm.Flat("b") * X
        sigma = pm.HalfFlat("sigma")
        pm.Normal("y", mean, sigma, observed=Y)
        pm.Potential("g", -0.1 * (mean / sigma) ** 2)
    with pytest.raises(ppmle.ModelError, match="or a penalty"):
        ppmle.fit(model)


def test_censored_rows_that_are_free_variables_are_counted():
    with pm.Model() as model:
        mu = pm.Flat("mu")
        above = pm.distributions.transforms.Interval(2, None)
        pm.Normal("high", mu, 1, transform=above, shape=int((Y > 2).sum()))
        pm.Normal("y", mu, 1, observed=Y[Y <= 2])
    assert regular(model).nobs == len(Y)


# Values written into the gaps of data


def written(values):
    return pt.set_subtensor(pt.as_tensor(WITH_GAPS)[IS_MISSING], values)


def regression_on(predictor):
    with pm.Model() as model:
        pm.Normal("y", pm.Flat("a") + pm.Flat("b") * predictor(), pm.HalfFlat("sigma"), observed=Y)
    return model


@pytest.mark.slow
@pytest.mark.parametrize(
    "predictor",
    [
        lambda: written(pm.Normal("x", 0.5, 2, shape=12)),
        lambda: pt.switch(IS_MISSING, pm.Normal("x", 0.5, 2, shape=60), WITH_GAPS),
    ],
)
def test_values_imputed_by_hand_are_integrated_out(predictor):
    def deviance(point):
        a, b, sigma = point
        spread = np.hypot(sigma, 2 * b * IS_MISSING)
        return -stats.norm.logpdf(Y, a + b * np.where(IS_MISSING, 0.5, X), spread).sum()

    exact = optimize.minimize(deviance, [1, 2, 1])
    fit = regular(regression_on(predictor))
    assert_allclose(flat(fit.estimates, "a", "b", "sigma"), exact.x, 1e-4)
    assert_allclose(fit.loglik, -exact.fun, 1e-9)


def test_one_value_for_all_the_gaps_is_a_parameter():
    fit = regular(regression_on(lambda: written(pm.Normal("x", shape=1))))
    design = np.c_[np.ones(60), np.where(IS_MISSING, 0, X), IS_MISSING]
    assert_allclose(fit.loglik, sm.OLS(Y, design).fit().llf, 1e-9)


def test_the_nan_of_a_template_mark_parameters():
    template = np.array([2, np.nan, np.nan])
    with pm.Model() as model:
        slopes = pt.set_subtensor(pt.as_tensor(template)[1:], pm.Normal("free", shape=2))
        pm.Normal("y", np.c_[X, ENDS, TIMES] @ slopes, 1, observed=Y)
    exact = sm.OLS(Y - 2 * X, np.c_[ENDS, TIMES]).fit()
    assert_allclose(regular(model).estimates["free"], exact.params, 1e-7)


def test_uniform_imputed_values_are_refused():
    with pytest.raises(ppmle.ModelError, match="x stands for missing data"):
        ppmle.fit(regression_on(lambda: written(pm.Uniform("x", -9, 9, shape=12))))


# Constants written into a parameter

DESIGN = np.c_[X, np.ones(60), TIMES]


def with_first_coefficient_set(extra=lambda raw: 0):
    with pm.Model() as model:
        raw = pm.Normal("raw", shape=3)
        mean = DESIGN @ pt.set_subtensor(raw[0], 2) + extra(raw)
        pm.Normal("y", mean, pm.HalfFlat("sigma"), observed=Y)
    return model


def test_an_overwritten_element_is_no_parameter():
    fit = regular(with_first_coefficient_set())
    exact = sm.OLS(Y - 2 * X, DESIGN[:, 1:]).fit()
    assert_allclose(fit.estimates["raw"], [2, *exact.params], 1e-7)
    assert fit.df == 3


def test_an_overwritten_element_joins_those_that_the_user_fixed():
    fit = regular(with_first_coefficient_set(), fixed={"raw[2]": 0})
    assert_allclose(fit.estimates["raw"], [2, np.mean(Y - 2 * X), 0], 1e-7)


def test_an_overwritten_element_with_another_use_is_estimated():
    fit = regular(with_first_coefficient_set(lambda raw: raw[0] * ENDS))
    exact = sm.OLS(Y - 2 * X, np.c_[ENDS, DESIGN[:, 1:]]).fit()
    assert_allclose(fit.estimates["raw"], exact.params, 1e-7)


# Priors with parameters of their own


@pytest.mark.slow
def test_cutpoints_with_a_free_scale_are_parameters():
    grade = np.digitize(Y, [0, 1, 2.5])
    with pm.Model() as model:
        spread = pm.Exponential("spread", 1)
        ordered = pm.distributions.transforms.ordered
        cuts = pm.Normal("cuts", np.arange(3.0), spread, transform=ordered)
        pm.OrderedLogistic("y", pm.Flat("b") * X, cuts, observed=grade, compute_p=False)
    exact = OrderedModel(grade, X[:, None], distr="logit").fit(method="newton", disp=False)
    fit = regular(model)
    assert_allclose(fit.loglik, exact.llf, 1e-8)
    assert "does not depend on it: spread" in str(fit)


@pytest.mark.slow
def test_local_scales_are_suggested_beside_what_is_latent_already():
    with pm.Model() as model:
        scales = pm.HalfCauchy("tau", 1) * pm.HalfCauchy("local", 1, shape=2)
        pm.Normal("y", DESIGN[:, :2] @ (pm.Normal("z", shape=2) * scales), 1, observed=Y)
    assert "latent=['z', 'local']" in irregular(model, "unidentified").problems[0].remedy
