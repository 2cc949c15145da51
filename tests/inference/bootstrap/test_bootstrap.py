"""The bootstrap, against exact intervals and against scipy's."""

import numpy as np
import pymc as pm
import pytest
from matplotlib import pyplot as plt
from numpy.testing import assert_allclose
from scipy import stats

import ppmle
from ppmle import InferenceError, InputError, PpmleWarning, models
from ppmle.numerics.bootstrap import bca

X = np.random.default_rng(3).exponential(2, 24)


def fit(model, **options):
    return ppmle.fit(model, check=False, **options)


def mean_of(x, **options):
    with pm.Model() as model:
        pm.Normal("x", pm.Flat("mu"), 1, observed=x)
    return fit(model, **options)


def test_parametric_bca_is_the_exact_interval_for_an_exponential_rate():
    found = fit(models.exponential(X)).bootstrap(replicates=20_000)
    rate = 1 / X.mean()
    pivot = stats.gamma(24, scale=1 / 24).ppf([0.025, 0.975])
    assert_allclose(found.confint().loc["lam"], rate * pivot, 0.015)
    assert_allclose(found.confint(method="percentile").loc["lam"], rate / pivot[::-1], 0.015)
    assert_allclose(found.confint(method="basic").loc["lam"], 2 * rate - rate / pivot, 0.04)
    assert_allclose(found.se["lam"], stats.invgamma(24, scale=24 * rate).std(), 0.03)
    assert len(found.plot().axes) == 1
    plt.close("all")


def test_cases_agree_with_scipy():
    found = mean_of(X).bootstrap("case", replicates=20_000)
    for method in ("percentile", "basic", "bca"):
        theirs = stats.bootstrap((X,), np.mean, n_resamples=50_000, method=method, rng=0)
        assert_allclose(
            found.confint(method=method).loc["mu"], theirs.confidence_interval, atol=0.04
        )


def test_weights_and_missing_rows_are_the_cases_that_they_stand_for():
    counts = np.arange(24) % 4
    gaps = np.r_[X, [np.nan] * 30]
    with pytest.warns(pm.exceptions.ImputationWarning):
        missing = mean_of(gaps)
    for made, x in [(mean_of(X, weights=counts), np.repeat(X, counts)), (missing, X)]:
        assert_allclose(
            made.bootstrap("case", replicates=8000).se["mu"], x.std() / len(x) ** 0.5, 0.03
        )


def test_clusters_are_drawn_whole():
    labels = np.tile([f"firm {k}" for k in range(24)], 5)
    found = mean_of(np.tile(X, 5)).bootstrap(groups=labels, replicates=8000)
    assert_allclose(found.se["mu"], X.std() / 24**0.5, 0.03)
    acceleration = stats.skew(X) / 6 / 24**0.5
    expected = bca(found.estimates["mu"].values, 0.95, X.mean(), acceleration)
    assert_allclose(found.confint("mu").iloc[0], expected)


def test_a_case_keeps_its_covariates():
    x = np.linspace(-1, 1, 200)
    y = np.random.default_rng(0).normal(x, 0.1 + x**2)
    with pm.Model() as model:
        pm.Normal("y", pm.Flat("b") * x, pm.HalfFlat("sigma"), observed=y)
    made = fit(model)
    assert_allclose(made.bootstrap("case").se["b"], made.se("sandwich")["b"], 0.06)


def test_a_quantity_computed_from_the_data_has_no_interval_and_spoils_no_other():
    with pm.Model() as model:
        x = pm.Normal("x", mu := pm.Flat("mu"), 1, observed=X)
        pm.Deterministic("squares", ((x - mu) ** 2).sum())
        pm.Deterministic("twice", 2 * mu)
    table = fit(model).confint(method="bootstrap", replicates=199)
    assert table.loc["squares"].isna().all()
    assert_allclose(table.loc["twice"], 2 * table.loc["mu"])


def test_a_support_edge_never_gets_a_percentile_interval():
    with pm.Model() as model:
        pm.Uniform("x", 0, pm.HalfFlat("top"), observed=X)
    with pytest.warns(PpmleWarning, match="boundary"):
        made = fit(model)
    found = made.bootstrap(replicates=8000)
    exact = X.max() * (2 - np.array([0.975, 0.025]) ** (1 / 24))
    assert_allclose(found.confint().loc["top"], exact, 0.01)
    assert_allclose(made.confint(method="bootstrap").loc["top"], exact, 0.02)
    for method in ("percentile", "bca"):
        with pytest.raises(InferenceError, match="never cover"):
            found.confint(method=method)
    with pytest.raises(InferenceError, match="parametric"):
        made.bootstrap("case", replicates=50).confint()


def test_replicates_that_run_off_make_a_limit_infinite():
    with pm.Model() as model:
        pm.Binomial("y", 10, logit_p=pm.Flat("t"), observed=1)
    found = fit(model).bootstrap(replicates=199)
    lower, upper = found.confint(method="percentile").loc["t"]
    assert lower == -np.inf
    assert -1.5 < upper < 0
    assert "no_maximum" in repr(found)


def test_the_bootstrap_likelihood_ratio_test_is_the_t_test():
    x = X[:6]
    null = fit(models.normal(x), fixed={"mu": 0.0})
    full = fit(models.normal(x))
    found = ppmle.bootstrap_lr_test(full, null, replicates=19_999)
    exact = stats.ttest_1samp(x, 0)
    assert_allclose(found.statistic, 6 * np.log1p(exact.statistic**2 / 5))
    assert_allclose(found.pvalue, exact.pvalue, atol=4 * np.sqrt(exact.pvalue / 19_999))


@pytest.mark.slow
def test_a_variance_component_is_tested_as_the_analysis_of_variance_would():
    y = X[:12].reshape(4, 3) + np.array([[0], [2], [0], [2]])
    with pm.Model() as model:
        u = pm.Normal("u", pm.Flat("mu"), pm.HalfFlat("tau"), shape=4)
        pm.Normal("y", u.repeat(3), pm.HalfFlat("sigma"), observed=y.ravel())
    full = fit(model)
    exact = stats.f_oneway(*y).pvalue
    found = ppmle.bootstrap_lr_test(fit(models.normal(y.ravel())), full, replicates=399)
    assert_allclose(found.pvalue, exact, atol=3 * np.sqrt(exact / 399))
    with pytest.raises(InferenceError, match="share a latent"):
        full.bootstrap("case")


def test_what_has_no_bootstrap_is_refused():
    made = mean_of(X)
    with pytest.raises(InputError, match="Unknown kind"):
        made.bootstrap("wild")
    with pytest.raises(InputError, match="go together"):
        made.bootstrap("cluster")
    with pytest.raises(InferenceError, match="at least 39"):
        made.bootstrap(replicates=20).confint()
    with pytest.raises(InferenceError, match="is a series"):
        fit(models.ar(X)).bootstrap("case")
    with pytest.raises(InferenceError, match='kind="case"'):
        mean_of(X, weights=X).bootstrap()
