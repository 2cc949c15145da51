"""A Bambi model gives Bambi's own parameters."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import ppmle
from tests.fits import regular

bmb = pytest.importorskip("bambi")


def test_intercept_of_a_bambi_model():
    x, y = np.arange(8.0) + 7, np.array([4.1, 5.4, 5.2, 6.3, 6.1, 7.4, 7.2, 8.3])
    model = bmb.Model("y ~ x", pd.DataFrame({"x": x, "y": y}))
    model.build()
    fit = ppmle.fit(model)
    # Closed forms of least squares, with the variance divided by n.
    slope, intercept = np.polyfit(x, y, 1)
    se = np.sqrt(np.mean((y - intercept - slope * x) ** 2) * np.mean(x**2) / (8 * x.var()))
    assert_allclose([fit.estimates["Intercept"], fit.estimates["x"]], [intercept, slope], rtol=1e-5)
    assert_allclose(fit.se()["Intercept"], se, rtol=1e-4)


def test_bambi_predicts_from_the_draws():
    x, y = np.arange(8.0) + 7, np.array([4.1, 5.4, 5.2, 6.3, 6.1, 7.4, 7.2, 8.3])
    model = bmb.Model("y ~ x", pd.DataFrame({"x": x, "y": y}))
    model.build()
    new = pd.DataFrame({"x": [8.0, 13.0]})
    draws = model.predict(ppmle.fit(model).to_arviz(), data=new, inplace=False)["posterior"]["mu"]
    # Least squares, by NumPy. The Monte Carlo error is 0.002.
    expected = np.polyval(np.polyfit(x, y, 1), new["x"])
    assert_allclose(draws.mean(("chain", "draw")), expected, atol=0.02)


def test_bambi_group_term_under_an_alias():
    y = np.array([[4.1, 4.9, 4.4], [6.2, 5.5, 6.4], [3.0, 3.8, 2.9], [5.1, 5.9, 4.8]])
    model = bmb.Model("y ~ (1|g)", pd.DataFrame({"y": y.ravel(), "g": np.repeat(list("abcd"), 3)}))
    model.set_alias({"1|g": "site"})
    model.build()
    fit = ppmle.fit(model)
    # Closed form for a balanced one-way layout.
    within = y.var(axis=1, ddof=1).mean()
    expected = np.sqrt([y.mean(axis=1).var() - within / 3, within])
    assert fit.status == "ok", fit.status
    assert_allclose([fit.estimates["site_sigma"], fit.estimates["sigma"]], expected, rtol=1e-4)


@pytest.mark.slow
@pytest.mark.parametrize("noncentered", [True, False])
def test_bambi_predicts_with_group_terms(noncentered):
    rng = np.random.default_rng(0)
    group = np.repeat(np.arange(8), 6)
    x = rng.normal(10, 2, 48)
    y = 1 + 0.5 * x + rng.normal(0, 2, 8)[group] + rng.normal(0, 0.5, 48)
    data = pd.DataFrame({"y": y, "x": x, "g": group.astype(str)})
    model = bmb.Model("y ~ x + (1|g)", data, noncentered=noncentered)
    model.build()
    fit = regular(model)
    draws = model.predict(fit.to_arviz(), data=data, inplace=False)["posterior"]["mu"]

    # The best linear unbiased predictions, from Henderson's equations at the fitted variances.
    design = np.column_stack([np.ones(48), x, np.eye(8)[group]])
    shrinkage = float(fit.estimates["sigma"] / fit.estimates["1|g_sigma"]) ** 2
    penalty = np.diag([0, 0] + [shrinkage] * 8)
    solution = np.linalg.solve(design.T @ design + penalty, design.T @ y)
    assert_allclose([fit.estimates["Intercept"], fit.estimates["x"]], solution[:2], rtol=1e-5)
    assert_allclose(draws.mean(("chain", "draw")), design @ solution, atol=0.05)


def test_the_intercepts_of_a_distributional_model():
    rng = np.random.default_rng(1)
    x = rng.uniform(5, 7, 60)
    y = rng.normal(2 * x - 3, np.exp(0.6 * x - 4))
    model = bmb.Model(bmb.Formula("y ~ x", "sigma ~ x"), pd.DataFrame({"x": x, "y": y}))
    model.build()
    fit = regular(model)
    a, b, c, d = (float(fit.estimates[n]) for n in ["Intercept", "x", "sigma_Intercept", "sigma_x"])
    assert_allclose(
        fit.loglik, stats.norm.logpdf(y, a + b * x, np.exp(c + d * x)).sum(), rtol=1e-10
    )


def test_the_intercepts_of_a_categorical_response():
    x = np.repeat([10.0, 11.0], 20)
    counts = np.array([[10, 6, 4], [5, 5, 10]])
    y = np.concatenate([np.repeat(list("abc"), row) for row in counts])
    model = bmb.Model("y ~ x", pd.DataFrame({"x": x, "y": y}), family="categorical")
    model.build()
    fit = regular(model)
    log_odds = np.log(counts[:, 1:] / counts[:, :1])
    slopes = log_odds[1] - log_odds[0]
    assert_allclose(fit.estimates["x"], slopes, rtol=1e-5)
    assert_allclose(fit.estimates["Intercept"], log_odds[0] - 10 * slopes, rtol=1e-5)


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:invalid value:RuntimeWarning")
def test_a_truncated_response_whose_default_priors_are_nan():
    y = np.abs(np.random.default_rng(5).normal(1.5, 1, 80))
    model = bmb.Model("truncated(y, 0) ~ x", pd.DataFrame({"x": np.arange(80.0) % 2, "y": y}))
    model.build()
    fit = regular(model)
    mean = float(fit.estimates["Intercept"]) + float(fit.estimates["x"]) * (np.arange(80) % 2)
    sigma = float(fit.estimates["sigma"])
    fitted = stats.truncnorm(-mean / sigma, np.inf, mean, sigma)
    # In an exponential family, the maximum matches the moments.
    assert_allclose(fitted.mean()[:2], [y[::2].mean(), y[1::2].mean()], 1e-6)
    assert_allclose(np.mean(fitted.var() + fitted.mean() ** 2), np.mean(y**2), 1e-6)
