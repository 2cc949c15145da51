"""Fits through the concentrated likelihood, against the dense search and outside answers."""

import numpy as np
import pymc as pm
import pytensor.tensor as pt
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose, assert_array_equal
from scipy import linalg, optimize, stats

import ppmle
from tests.fitting.sparse.panels import (
    GROUPS,
    as_if_large,
    elements,
    panel,
    quiet_fit,
    sparse_fit,
)

pytestmark = pytest.mark.slow


def assert_same_fit(model, **options):
    sparse = sparse_fit(model, **options)
    dense = quiet_fit(model, **options)
    assert sparse.reference.agrees
    assert (sparse.status, sparse.df) == (dense.status, dense.df)
    assert_array_equal(sparse.statuses, dense.statuses)
    assert_allclose(sparse.loglik, dense.loglik, atol=1e-7, rtol=0)
    ours = elements(sparse)
    theirs = elements(dense)
    assert_allclose(ours["se"], theirs["se"], rtol=1e-5)
    assert ((ours["estimate"] - theirs["estimate"]) / theirs["se"]).abs().max() < 1e-6
    return sparse


@pytest.mark.parametrize(
    ("status", "form"),
    [
        ("ok", ["normal"]),
        ("ok", ["normal", "contrasts"]),
        ("ok", ["normal", "slope"]),
        ("ok", ["normal", "trend"]),
        ("ok", ["normal", "uncentred"]),
        ("ok", ["scales"]),
        ("ok", ["negative binomial"]),
        ("unidentified", ["normal", "empty"]),
        ("unidentified", ["normal", "intercept"]),
        ("unidentified", ["normal", "invariant"]),
        ("unidentified", ["normal", "years"]),
        ("unidentified", ["normal", "crossed"]),
        ("unidentified", ["normal", "crossed", "intercept"]),
        ("unidentified", ["normal", "dummy"]),
        ("no_maximum", ["poisson"]),
        ("no_maximum", ["logistic"]),
        ("no_maximum", ["logistic", "slope"]),
        ("no_maximum", ["dispersions"]),
    ],
    ids=str,
)
def test_the_sparse_search_equals_the_dense(status, form):
    assert assert_same_fit(panel(*form).model).status == status


@pytest.mark.parametrize("unit", [1e-8, 1e8])
def test_the_units_do_not_matter(unit):
    plain = elements(sparse_fit(panel("scales").model))
    assert_allclose(elements(sparse_fit(panel("scales", unit=unit).model)), unit * plain, rtol=1e-6)


def test_weights_and_priors():
    data = panel("normal")
    weights = np.random.default_rng(1).integers(3, size=len(data.y)) * (data.group != 3)
    assert assert_same_fit(data.model, weights=weights).statuses["alpha[3]"] == "unidentified"
    with pm.Model() as model:
        mu = pm.Normal("alpha", 0, 2, shape=GROUPS)[data.group] + pm.Normal("beta") * data.x
        pm.Bernoulli("y", logit_p=mu, observed=data.y > 1)
    assert assert_same_fit(model, priors=True).status == "ok"


def test_shares_on_their_bounds_with_no_common_parameter():
    data = panel("logistic")
    with pm.Model() as model:
        pm.Bernoulli("y", pm.Uniform("p", shape=GROUPS)[data.group], observed=data.y)
    fit = assert_same_fit(model)
    shares = data.y.reshape(GROUPS, -1).mean(1)
    assert_allclose(fit.estimates["p"], shares, atol=1e-9)
    assert_array_equal(fit.statuses == "boundary", np.isin(shares, [0, 1]))


def test_a_curved_ridge():
    data = panel("normal")
    level = np.random.default_rng(1).permutation(len(data.y)) % 32
    with pm.Model() as model:
        product = pm.HalfFlat("a", shape=GROUPS)[data.group] * pm.HalfFlat("b", shape=32)[level]
        pm.Normal("y", product + pm.Flat("beta") * data.x, 1, observed=data.y + 20)
    assert assert_same_fit(model).df == GROUPS + 32


def test_an_intercept_near_zero_still_leaves_the_effects_undetermined():
    fit = sparse_fit(panel("normal", "intercept").model, start={"intercept": 1e-28})
    assert set(fit.statuses.drop(["beta", "sigma"])) == {"unidentified"}


@pytest.mark.parametrize("tie", ["intercept", "chain"])
def test_a_ridge_is_seen_in_effects_of_very_unequal_precision(tie):
    rng = np.random.default_rng(0)
    group = np.repeat(np.arange(GROUPS), 4)
    sigma = np.where(np.isin(group, [10, 11]), 1.0, 1e-4)
    with pm.Model() as model:
        mu = pm.Flat("alpha", shape=GROUPS)[group]
        if tie == "chain":
            mu += pm.Flat("gamma", shape=GROUPS + 1)[group + np.arange(len(group)) % 2]
        else:
            mu += pm.Flat("intercept")
        pm.Normal("y", mu, sigma, observed=rng.normal(0, sigma))
    fit = sparse_fit(model)
    assert set(fit.statuses) == {"unidentified"}
    assert fit.df == len(fit.statuses) - 1


def finite_and_determined(design, y, family):
    """Find the rows that no direction separates by linear programming, and what they determine."""
    n, p = design.shape
    signed = design * np.where(y > 0, 1, -1)[:, None]
    must_stay = (y > 0) & (family == "poisson")
    found = optimize.linprog(
        np.r_[np.zeros(p), -np.ones(n)],
        A_ub=np.c_[-signed, np.eye(n)],
        b_ub=np.zeros(n),
        A_eq=np.c_[signed, np.zeros((n, n))] * must_stay[:, None],
        b_eq=np.zeros(n),
        bounds=[(None, None)] * p + [(0, 1)] * n,
    )
    live = found.x[p:] < 0.5
    return live, np.abs(linalg.null_space(design[live])).max(1, initial=0) < 1e-8


@pytest.mark.parametrize("family", ["poisson", "logistic"])
@pytest.mark.parametrize(
    "term", ["empty", "intercept", "uncentred", "contrasts", "crossed", "dummy"]
)
def test_separation_against_linear_programming_and_statsmodels(family, term):
    data = panel(family, term)
    fit = sparse_fit(data.model)
    live, is_known = finite_and_determined(data.design, data.y, family)
    assert fit.status == "no_maximum"
    assert_array_equal(fit.statuses == "ok", is_known)
    assert fit.df == np.linalg.matrix_rank(data.design)

    basis = linalg.orth(data.design[live].T)
    link = sm.families.Poisson() if family == "poisson" else sm.families.Binomial()
    theirs = sm.GLM(data.y[live], data.design[live] @ basis, link).fit(tol=1e-12)
    ours = elements(fit)[is_known]
    errors = np.sqrt(np.diag(basis @ theirs.cov_params() @ basis.T))
    assert_allclose(fit.loglik, theirs.llf, atol=1e-7, rtol=0)
    assert_allclose(ours["estimate"], (basis @ theirs.params)[is_known], rtol=1e-6, atol=1e-7)
    assert_allclose(ours["se"], errors[is_known], rtol=1e-5)


def test_quantities_have_the_status_of_what_they_read():
    data = panel("poisson", "intercept")
    totals = np.bincount(data.group, data.y)
    first, second = np.flatnonzero(totals)[:2]
    with data.model as model:
        alpha = model["alpha"]
        pm.Deterministic("gap", alpha[first] - alpha[second])
        pm.Deterministic("gap_to_none", alpha[first] - alpha[totals.argmin()])
        pm.Deterministic("level", alpha + model["intercept"])
    fit = sparse_fit(model)
    assert list(fit.statuses[["gap", "gap_to_none"]]) == ["ok", "no_maximum"]
    assert_array_equal(fit.statuses.filter(like="level") == "ok", totals > 0)
    plain = sparse_fit(panel("poisson").model)
    assert_allclose(fit.se()["level"], plain.se()["alpha"], rtol=1e-6)


def test_a_group_that_is_fitted_exactly_is_a_spike():
    data = panel("normal")
    y = np.where(data.group == 7, 1.5, data.y)
    with pm.Model() as model:
        alpha = pm.Flat("alpha", shape=GROUPS)
        pm.Normal("y", alpha[data.group], pm.HalfFlat("s", shape=GROUPS)[data.group], observed=y)
    fit = sparse_fit(model)
    assert [(x.reason, x.names) for x in fit.problems] == [("spike", ("s[7]",))]
    assert np.isnan(fit.se()["alpha"]).all()
    assert np.isnan(fit.se("sandwich")["alpha"]).all()


def test_each_effect_gets_the_highest_of_its_maxima():
    y = 3 * np.random.default_rng(0).standard_cauchy((GROUPS, 5)).clip(-8, 8)
    with pm.Model() as model:
        pm.Cauchy("y", pm.Flat("alpha", shape=(GROUPS, 1)), 0.5, observed=y)
    fit = sparse_fit(model)
    grid = np.linspace(-25, 25, 20_001)
    best = stats.cauchy.logpdf(y[..., None], grid, 0.5).sum(1).max(1)
    assert fit.loglik > best.sum() - 1e-6
    assert "several maxima" in str(fit)


def test_effects_that_cannot_be_judged_go_to_the_dense_search_or_fail(monkeypatch):
    model = panel("scales", "stamp").model
    fixed = {"sigma": np.ones(GROUPS), "beta": 0.5}
    failed = sparse_fit(model, fixed=fixed)
    assert failed.status == "failed"
    assert "Centre the covariates" in " ".join(str(failed).split())
    as_if_large(monkeypatch, most_dense=1000)
    assert ppmle.fit(model, fixed=fixed).status == "ok"


def test_twenty_thousand_effects_against_the_within_estimator():
    groups = 20_000
    rng = np.random.default_rng(0)
    x = rng.normal(size=(groups, 3)) + rng.normal(size=(groups, 1))
    y = x / 2 + x.mean(1, keepdims=True) + rng.normal(size=x.shape)
    group = np.repeat(np.arange(groups), 3)
    with pm.Model() as model:
        mu = pm.Flat("alpha", shape=groups)[group] + pm.Flat("beta") * x.ravel()
        pm.Normal("y", mu, pm.HalfFlat("sigma"), observed=y.ravel())
    fit = ppmle.fit(model)

    dx = x - x.mean(1, keepdims=True)
    dy = y - y.mean(1, keepdims=True)
    squares = (dx**2).sum()
    beta = (dx * dy).sum() / squares
    residuals = dy - beta * dx
    variance = (residuals**2).mean()
    assert (fit.status, fit.df) == ("ok", groups + 2)
    assert_allclose(fit.loglik, -y.size * (np.log(2 * np.pi * variance) + 1) / 2, rtol=1e-12)
    assert_allclose(fit.estimates["alpha"], y.mean(1) - beta * x.mean(1), atol=1e-8)
    errors = fit.se()
    assert_allclose(errors["beta"], np.sqrt(variance / squares), rtol=1e-7)
    assert_allclose(errors["alpha"] ** 2, variance * (1 / 3 + x.mean(1) ** 2 / squares), rtol=1e-7)

    clustered = fit.se("cluster", group)
    assert_allclose(clustered["beta"], linalg.norm((dx * residuals).sum(1)) / squares, rtol=1e-7)
    assert np.isnan(clustered["alpha"]).all()
    assert "alpha" in clustered.attrs["note"]
    half = np.sqrt(np.expm1(stats.chi2.ppf(0.95, 1) / y.size) * y.size * variance / squares)
    assert_allclose(fit.confint("beta").iloc[0], [beta - half, beta + half], atol=1e-7)
    assert len(fit.summary()) == groups + 2
    for refused in (fit.cov, fit.confint, fit.to_arviz, lambda: fit.se("opg"), fit.bootstrap):
        with pytest.raises(ppmle.PpmleError, match=r"limit|at most|memory"):
            refused()


@pytest.mark.parametrize(
    ("tie", "remedy"),
    [("centred", "index picks"), ("kinked", "kinks"), ("latent", "latent"), ("crossed", "Merge")],
)
def test_a_large_model_that_is_not_sparse_is_refused(tie, remedy):
    groups = 20_000
    rng = np.random.default_rng(0)
    group = np.repeat(np.arange(groups), 4)
    with pm.Model() as model:
        alpha = pm.Flat("alpha", shape=groups)
        mu = (alpha - pt.mean(alpha) if tie == "centred" else alpha)[group]
        if tie == "latent":
            mu += pm.Normal("z", 0, pm.HalfNormal("tau"), shape=10)[group % 10]
        if tie == "crossed":
            mu += pm.Flat("gamma", shape=groups)[rng.permutation(group)]
        family = pm.Laplace if tie == "kinked" else pm.Normal
        family("y", mu, 1, observed=rng.normal(size=len(group)))
    with pytest.raises(ppmle.ModelError, match=f"limit is 5,000.*{remedy}"):
        ppmle.fit(model)
