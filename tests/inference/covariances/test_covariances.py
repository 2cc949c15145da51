"""The five covariances, against R, statsmodels and closed forms."""

import numpy as np
import pandas as pd
import pymc as pm
import pytensor.tensor as pt
import pytest
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose
from scipy import stats

import ppmle
from ppmle import models
from tests import cases, hierarchies
from tests.fits import values
from tests.fitted_cases import MODELS, errors, fitted, quiet


@pytest.mark.slow
@pytest.mark.parametrize("case", MODELS)
def test_every_kind_agrees_with_r(case):
    fit = fitted(case)
    expected = cases.expected(case)
    for kind, by_name in expected["se"].items():
        groups = cases.data(case)[expected["cluster_by"]] if kind == "cluster" else None
        found = fit.se(kind, groups)
        assert not found.attrs, "it should be exact"
        for name, value in by_name.items():
            value = np.array(value, float).ravel()
            assert_allclose(found[name].values.ravel()[: len(value)], value, 1e-7)


def test_corrections_agree_with_statsmodels():
    rng = np.random.default_rng(0)
    data = pd.DataFrame({"x": rng.normal(size=60), "g": rng.choice(list("abcdefg"), 60)})
    data["y"] = data["x"] * rng.normal(1, 1, 60)
    fit = quiet(models.poisson_regression(data.assign(y=data.y.abs().round()), "y ~ x"))
    peer = smf.poisson
    peer = peer("y ~ x", data.assign(y=data.y.abs().round()))
    clustered = peer.fit(
        cov_type="cluster", cov_kwds={"groups": pd.factorize(data["g"])[0]}, disp=0
    )
    assert_allclose(errors(fit, "cluster", data["g"], correction=True), clustered.bse, 1e-7)
    robust = peer.fit(cov_type="HC0", disp=0).bse * np.sqrt(60 / 58)
    assert_allclose(errors(fit, "sandwich", correction=True), robust, 1e-7)


def test_weights_count_as_repeated_rows_and_missing_rows_not_at_all():
    rng = np.random.default_rng(1)
    y = rng.gamma(2, 1, 30)
    counts = rng.integers(0, 4, 30)
    groups = np.arange(30) % 6

    def model(y):
        with pm.Model() as made:
            pm.Weibull("y", pm.HalfFlat("a"), pm.HalfFlat("b"), observed=y)
        return made

    weighted = quiet(model(y), weights=counts).se_table(groups=groups)
    repeated = quiet(model(np.repeat(y, counts))).se_table(groups=np.repeat(groups, counts))
    assert list(weighted) == ["estimate", "hessian", "expected", "opg", "sandwich", "cluster"]
    assert_allclose(weighted, repeated, 1e-7)
    with pytest.warns(pm.exceptions.ImputationWarning):
        gappy = model(np.r_[np.nan, np.repeat(y, counts)])
    assert_allclose(
        quiet(gappy).se_table(groups=np.r_[9, np.repeat(groups, counts)]), repeated, 1e-7
    )


@pytest.mark.parametrize(("shift", "unit"), [(0.0, 1.0), (1e6, 1.0), (0.0, 1e-7)])
def test_the_information_of_a_users_own_density_is_exact(shift, unit):
    y = shift + unit * np.random.default_rng(2).logistic(size=40)
    with pm.Model() as model:
        pm.CustomDist(
            "y",
            pm.Flat("m"),
            pm.HalfFlat("s"),
            logp=lambda v, m, s: -(v - m) / s - pt.log(s) - 2 * pt.softplus(-(v - m) / s),
            observed=y,
        )
    fit = quiet(model, start={"m": y.mean(), "s": y.std()})
    exact = float(fit.estimates["s"]) * np.sqrt(np.array([3, 9 / (3 + np.pi**2)]) / 40)
    assert_allclose(errors(fit, "expected"), exact, 1e-6)


def test_the_information_counts_censoring_and_kinks():
    x = np.random.default_rng(3).exponential(2, 51)
    censored = quiet(models.exponential(np.minimum(x, 3), censor_above=3))
    rate = float(values(censored)[0])
    assert_allclose(errors(censored, "expected"), rate / np.sqrt(-51 * np.expm1(-3 * rate)), 1e-7)
    kinked = quiet(models.laplace(x))
    assert_allclose(errors(kinked, "expected"), values(kinked)[1] / np.sqrt([51, 51]), 1e-6)
    with pytest.raises(ppmle.InferenceError, match="kink"):
        kinked.se("sandwich")


def test_vector_families_have_exact_information():
    """In a full exponential family it equals the observed information at the estimate."""
    rng = np.random.default_rng(4)
    with pm.Model() as model:
        sd = pm.HalfFlat("sd", shape=2)
        rho = pm.Uniform("rho", -1, 1)
        cov = pt.outer(sd, sd) * (np.eye(2) + rho * (1 - np.eye(2)))
        pm.MvNormal("y", pm.Flat("mu", shape=2), cov, observed=rng.normal(size=(20, 2)).cumsum(1))
        n = rng.integers(5, 15, 8)
        pm.Multinomial(
            "k", n, pm.Dirichlet("p", np.ones(3)), observed=rng.multinomial(n, [0.2, 0.3, 0.5])
        )
        pm.Dirichlet("w", pm.HalfFlat("a", shape=3), observed=rng.dirichlet([2, 3, 4], 15))
    fit = quiet(model)
    assert fit.cov("expected").columns.name is None
    assert_allclose(fit.cov("expected"), fit.cov(), 1e-6, 1e-10)


def test_a_series_has_simulated_information():
    x = np.zeros(60)
    for t, noise in enumerate(np.random.default_rng(5).normal(size=59)):
        x[t + 1] = 0.5 * x[t] + noise
    fit = quiet(models.ar(x))
    _, rho, sigma = values(fit)
    cross = 2 * rho / (sigma * (1 - rho**2))
    exact = np.diag([(1 - rho**2 + 59 * (1 - rho) ** 2) / sigma**2, 0, 120 / sigma**2])
    exact[1, 1:] = 2 * rho**2 / (1 - rho**2) ** 2 + 59 / (1 - rho**2), cross
    exact[2, 1] = cross
    assert_allclose(errors(fit, "expected"), np.sqrt(np.diag(np.linalg.inv(exact))), 0.01)
    assert "simulated" in fit.se("expected").attrs["note"]
    assert "simulated" in str(fit.se_table())


def test_one_draw_of_a_vector_has_no_sandwich():
    with pm.Model() as model:
        covariance = pm.HalfNormal("sigma") ** 2 * (np.eye(9) + 0.5)
        pm.MvNormal("y", np.zeros(9), covariance, observed=np.arange(9.0))
    fit = quiet(model)
    table = fit.se_table()
    assert table["sandwich"].isna().all()
    assert "independent rows" in table.attrs["unavailable"]["opg"]
    with pytest.raises(ppmle.InferenceError, match="whole series"):
        fit.se("sandwich")


@pytest.mark.slow
def test_a_linear_mixed_model_has_exact_information():
    found = quiet(hierarchies.sleepstudy("cov")).se("expected")
    for name, value in cases.expected("lmm_sleepstudy")["se"]["expected"].items():
        assert_allclose(found[name], value, 1e-6)


def test_a_hierarchy_is_clustered_by_whole_groups():
    fit = quiet(hierarchies.cbpp())
    data = cases.data("glmm_cbpp")
    for name, value in cases.expected("glmm_cbpp")["se"]["cluster"].items():
        assert_allclose(fit.se("cluster", data["herd"])[name], value, 1e-5)
    with pytest.raises(ppmle.InputError, match="share a latent"):
        fit.se("cluster", data["period2"])


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (("robust",), "Unknown kind"),
        (("cluster",), "needs groups"),
        (("sandwich", np.arange(254)), "goes with"),
        (("cluster", np.arange(9)), r"shape \(9,\)"),
        (("cluster", np.zeros(254)), "two clusters"),
        (("cluster", np.r_[np.nan, np.arange(253)]), "missing label"),
        (("cluster", {"z": np.arange(254)}), "labels for each"),
    ],
)
def test_bad_arguments_are_named(arguments, message):
    with pytest.raises(ppmle.InputError, match=message):
        fitted("gamma_groundbeef").se(*arguments)


@pytest.mark.slow
def test_the_information_test_holds_its_level_and_finds_overdispersion():
    assert fitted("poisson_offset_epil").information_test(replicates=99).pvalue == 0.01
    pvalues = []
    for seed in range(8):
        x = stats.norm.rvs(size=30, random_state=seed)
        result = quiet(models.normal(x)).information_test(replicates=99)
        pvalues.append(result.pvalue)
    assert result.df == 2  # skewness and kurtosis; the third element is zero at any maximum
    assert stats.kstest(pvalues, "uniform").pvalue > 0.01
    heavy = quiet(models.normal(stats.t.rvs(2, size=200, random_state=0)))
    assert heavy.information_test(replicates=99).pvalue == 0.01
