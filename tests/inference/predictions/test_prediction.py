"""Predictions and quantiles, against statsmodels, scipy and closed forms."""

import numpy as np
import pandas as pd
import pymc as pm
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose
from scipy import optimize, stats

import ppmle
from ppmle import models
from tests import cases
from tests.fits import values
from tests.fitted_cases import MODELS, fitted, quiet

BAND = ["mean", "se", "mean_lower", "mean_upper"]


@pytest.fixture(scope="module")
def line():
    rng = np.random.default_rng(0)
    x = rng.normal(size=15)
    y = 1 + 2 * x + rng.normal(size=15)
    with pm.Model(coords={"row": range(100, 115)}) as model:
        mu = pm.Flat("a") + pm.Flat("b") * pm.Data("x", x, dims="row")
        pm.Normal("y", mu, pm.HalfFlat("sigma"), observed=y, dims="row")
    return quiet(model), smf.ols("y ~ x", pd.DataFrame({"x": x, "y": y})).fit()


def test_normal_regression_gets_students_prediction_intervals(line):
    (fit, peer) = line
    new = {"x": [-1.0, 0.3, 12.0]}
    table = fit.predict(new)
    exact = peer.get_prediction(pd.DataFrame(new)).summary_frame()
    assert_allclose(table["mean"], exact["mean"], 1e-8)
    assert_allclose(table["se"], exact["mean_se"] * np.sqrt(13 / 15), 1e-7)
    ends = exact[["obs_ci_lower", "obs_ci_upper"]].to_numpy()
    assert (np.abs(table[["lower", "upper"]] - ends) < 0.01 * np.diff(ends)).all(axis=None)
    assert list(fit.predict().index) == list(range(100, 115))
    assert len(fit.predict({"x": [2.0]})) == 1


@pytest.mark.parametrize(
    ("case", "formula", "family", "name"),
    [
        ("logistic_birthwt", "low ~ age + lwt + smoke + ht + ui", sm.families.Binomial(), "p"),
        ("poisson_offset_epil", "seizures ~ post * treated", sm.families.Poisson(), "mu"),
    ],
)
def test_bands_agree_with_statsmodels(case, formula, family, name):
    data = cases.data(case)
    offset = np.log(data["weeks"]) if "weeks" in data else np.zeros(len(data))
    peer = smf.glm(formula, data, family=family, offset=offset).fit(tol=1e-13)
    exact = peer.get_prediction(data[:7], offset=offset[:7]).summary_frame(alpha=0.1)
    new = models.new_data(MODELS[case](data), data[:7])
    for var_name in (None, name):
        assert_allclose(fitted(case).predict(new, var_name=var_name, level=0.9)[BAND], exact, 1e-6)


def test_an_edges_uncertainty_reaches_the_prediction_interval():
    """A new value from Uniform(0, θ) exceeds c times the largest of n with chance c⁻ⁿ / (n + 1)."""
    x = np.random.default_rng(1).uniform(0, 5, 12)
    with pm.Model() as model:
        pm.Uniform("y", 0, pm.HalfFlat("theta"), observed=x)
    (row,) = quiet(model).predict().itertuples()
    assert (row.upper / x.max()) ** -12 / 13 == pytest.approx(0.025, rel=0.05)
    assert row.mean == pytest.approx(x.max() / 2)
    assert np.isnan(row.se)


@pytest.mark.slow
def test_a_quantile_near_an_edge_is_as_uncertain_as_the_edge():
    fit = fitted("pareto_income")
    near, far = fit.quantile([1e-4, 0.5]).itertuples()
    assert np.isnan(near.se)
    assert near.lower == pytest.approx(fit.confint("nu")["lower"]["nu"], abs=0.2)
    assert far.se == pytest.approx(far.estimate * np.log(2) / values(fit)[0] / 250**0.5)


def test_a_transformed_distribution_is_predicted_for_new_rows():
    rng = np.random.default_rng(6)
    x = rng.normal(size=30)
    with pm.Model() as model:
        pm.CustomDist(
            "y",
            pm.Flat("b") * pm.Data("x", x),
            pm.HalfFlat("s"),
            dist=lambda m, s, size: pm.math.exp(pm.Normal.dist(m, s, size=size)),
            observed=rng.lognormal(x, 0.5),
        )
    fit = quiet(model)
    b, s = values(fit)
    assert_allclose(fit.predict({"x": [0, 2]})["mean"], np.exp(b * np.array([0, 2]) + s**2 / 2))
    assert_allclose(fit.cov("expected"), np.diag([s**2 / (x @ x), s**2 / 60]), 1e-6, 1e-9)


def test_a_mean_that_does_not_exist_is_nan():
    (row,) = quiet(models.cauchy(stats.cauchy.rvs(size=200, random_state=0))).predict().itertuples()
    assert np.isnan(row.mean)
    assert -16 < row.lower < -9


def test_along_a_ridge_only_some_rows_are_predicted():
    x = np.repeat([[1.0, 2], [2, 4], [3, 6]], 2, 0)
    y = [1.0, 1.2, 2.1, 1.9, 3.2, 2.9]
    with pm.Model() as model:
        pm.Normal("y", pm.Data("X", x) @ pm.Flat("beta", shape=2), 0.1, observed=y)
    table = quiet(model).predict({"X": [[5, 10], [5, 0]]})
    assert table["mean"][0] == pytest.approx(5 * (x[:, 0] @ y) / 28)
    assert table.iloc[1].isna().all()


def test_a_hierarchy_is_predicted_for_its_groups():
    """With known variances, Henderson's equations give the predictions and their covariance."""
    group = np.repeat([0, 1, 2], [2, 3, 5])
    y = np.random.default_rng(5).normal(size=10)
    with pm.Model() as model:
        effect = pm.Normal("effect", pm.Flat("mu"), pm.HalfFlat("tau"), shape=3)
        level = pm.Deterministic("level", effect[pm.Data("group", group)])
        pm.Normal("y", level, 1, observed=y)
    fit = quiet(model, fixed={"tau": 2})
    cov = np.linalg.inv(np.diag([2, 3, 5]) + (np.eye(3) - 1 / 3) / 4)
    exact = np.c_[cov @ np.bincount(group, y), np.sqrt(np.diag(cov))][[2, 0]]
    for var_name in ("level", "y"):
        table = fit.predict({"group": [2, 0]}, var_name=var_name)
        assert_allclose(table[["mean", "se"]], exact, 1e-6)
    assert_allclose(table["upper"], exact[:, 0] + 1.96 * np.hypot(1, exact[:, 1]), atol=0.06)
    assert_allclose(fit.residuals(), y - (cov @ np.bincount(group, y))[group], 1e-6)
    with pytest.raises(ppmle.InputError, match="fit together"):
        fit.predict({"group": [3]})
    with pytest.raises(ppmle.InferenceError, match="share latent"):
        fit.goodness_of_fit()


def test_return_levels_are_profiled():
    x = stats.genextreme(-0.15, 10, 2).rvs(80, random_state=2)
    fit = quiet(models.gev(x))
    (row,) = fit.quantile(0.99).itertuples()
    mu, sigma, xi = values(fit)
    assert row.estimate == pytest.approx(stats.genextreme.ppf(0.99, -xi, mu, sigma))
    for level in (row.lower, row.upper):

        def loss(v, level=level):
            location = level - stats.genextreme.ppf(0.99, -v[1], 0, v[0])
            return -stats.genextreme.logpdf(x, -v[1], location, v[0]).sum()

        start = [sigma, xi + 0.15 * np.sign(level - row.estimate)]
        best = optimize.minimize(loss, start, method="Nelder-Mead", options={"fatol": 1e-9})
        assert 2 * (fit.loglik + best.fun) == pytest.approx(stats.chi2.ppf(0.95, 1), 1e-5)


def test_quantiles_of_a_regression_by_the_delta_method(line):
    fit = line[0]
    z = stats.norm.ppf([0.1, 0.975])
    table = fit.quantile([0.1, 0.975], {"x": [0.0, 2.0]}, method="wald")
    slopes = np.array([[1, x, each] for each in z for x in (0, 2)])
    assert list(table.index) == [(0.1, 0), (0.1, 1), (0.975, 0), (0.975, 1)]
    assert_allclose(table["estimate"], slopes @ values(fit))
    assert_allclose(table["se"], np.sqrt(np.diag(slopes @ fit.cov().to_numpy() @ slopes.T)), 1e-6)


def test_a_counts_quantiles_are_whole():
    fit = quiet(models.poisson(stats.poisson.rvs(40, size=30, random_state=3)))
    table = fit.quantile([0.05, 0.9])
    mu = fit.confint().iloc[0]
    assert_allclose(table["estimate"], stats.poisson.ppf([0.05, 0.9], values(fit)[0]))
    assert_allclose(table[["lower", "upper"]], stats.poisson.ppf([[0.05], [0.9]], mu), atol=1)


@pytest.mark.parametrize(
    ("data", "message"),
    [
        ({"z": [1.0]}, "pm.Data are"),
        ({"x": [[1.0]]}, "shape"),
        ({"x": [np.nan]}, "missing"),
        ({"x": ["a"]}, "numbers"),
        ([1.0], "must map"),
    ],
)
def test_bad_data_are_named(line, data, message):
    with pytest.raises(ppmle.InputError, match=message):
        line[0].predict(data)


def test_containers_of_different_lengths_are_refused():
    with pytest.raises(ppmle.InputError, match=r"every pm\.Data"):
        fitted("poisson_offset_epil").predict({"X": np.ones((3, 4))})
    with pytest.raises(ppmle.InputError, match="between 0 and 1"):
        fitted("gamma_groundbeef").quantile(99)
