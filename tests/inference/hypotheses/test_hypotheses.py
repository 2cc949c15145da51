"""The three tests and the information criteria, against R and closed forms."""

import numpy as np
import pymc as pm
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import ppmle
from ppmle import models
from tests import cases, hierarchies
from tests.fitted_cases import fitted, quiet

WARPBREAKS = cases.expected("nested_warpbreaks")
COUNTS = np.array([1, 3, 0, 6, 4, 2, 7, 3, 0, 9, 2, 0, 5, 1])


@pytest.fixture(scope="module")
def nested():
    data = cases.data("nested_warpbreaks")
    return [
        quiet(models.poisson_regression(data, f"breaks ~ wool_b {sign} (tension_m + tension_h)"))
        for sign in "+*"
    ]


@pytest.fixture(scope="module")
def poisson():
    return quiet(models.poisson(COUNTS))


@pytest.mark.parametrize(
    ("name", "test", "options"),
    [
        ("lr", ppmle.lr_test, {}),
        ("wald", ppmle.wald_test, {}),
        ("wald_sandwich", ppmle.wald_test, {"kind": "sandwich"}),
        ("score", ppmle.score_test, {}),
        ("score", ppmle.score_test, {"kind": "hessian"}),
    ],
)
def test_every_form_agrees_with_r(nested, name, test, options):
    (null, full) = nested
    expected = WARPBREAKS["tests"][name]
    labels = ["beta[wool_b:tension_m]", "beta[wool_b:tension_h]"]
    for arguments in [(null, full), (full, null), (full, labels), (full, dict.fromkeys(labels, 0))]:
        result = test(*arguments, **options)
        assert result.df == expected["df"]
        assert_allclose(
            [result.statistic, result.pvalue], [expected["statistic"], expected["p"]], 1e-6
        )
    assert "chi-squared(2)" in repr(result)


def test_a_contrast_is_a_reparameterisation(nested):
    full = nested[1]
    names = ["beta[tension_m]", "beta[tension_h]"]
    result = ppmle.wald_test(full, names, matrix=[1, -1])
    cov = full.cov(var_names=names).to_numpy()
    gap = np.subtract(*WARPBREAKS["estimates"]["beta"][2:])
    assert_allclose(result.statistic, gap**2 / (cov[0, 0] + cov[1, 1] - 2 * cov[0, 1]), 1e-7)


def test_a_score_test_needs_only_the_null_fit():
    null = quiet(models.poisson(COUNTS), fixed={"mu": 2})
    gap = COUNTS - 2
    assert_allclose(ppmle.score_test(null).statistic, gap.sum() ** 2 / (2 * len(gap)))
    assert_allclose(ppmle.score_test(null, kind="sandwich").statistic, gap.sum() ** 2 / (gap @ gap))


@pytest.mark.slow
def test_a_simplex_gives_the_classical_tests_of_counts():
    counts = np.array([18, 9, 13])
    p = np.array([0.3, 0.3, 0.4])
    with pm.Model() as model:
        pm.Multinomial("y", 40, pm.Dirichlet("p", np.ones(3)), observed=counts)
    fit = quiet(model)
    for test, power in ((ppmle.lr_test, 0), (ppmle.score_test, 1), (ppmle.wald_test, -2)):
        result = test(fit, {"p": p})
        peer = stats.power_divergence(counts, 40 * p, lambda_=power)
        assert_allclose([result.statistic, result.pvalue], peer, 1e-6)
        with pytest.raises(ppmle.InferenceError, match="at odds"):
            test(fit, {"p": [0.3, 0.3, 0.3]})


@pytest.mark.parametrize("family", [models.negative_binomial, models.zero_inflated_poisson])
def test_a_poisson_is_on_the_boundary_of(family, poisson):
    result = ppmle.lr_test(poisson, quiet(family(COUNTS)))
    assert result.statistic > 1
    assert_allclose(result.pvalue, stats.chi2.sf(result.statistic, 1) / 2)
    assert "boundary" in result.note


def test_a_boundary_is_found_among_other_restrictions():
    data = cases.data("negbin_quine")
    result = ppmle.lr_test(
        quiet(models.poisson_regression(data, "days ~ . - male")), fitted("negbin_quine")
    )
    assert_allclose(result.pvalue, stats.chi2.sf(result.statistic, [1, 2]).mean())


def test_an_interior_null_is_not_taken_for_a_boundary():
    x = np.random.default_rng(0).weibull(1.3, 40)
    result = ppmle.lr_test(quiet(models.exponential(x)), quiet(models.weibull(x)))
    assert_allclose(result.pvalue, stats.chi2.sf(result.statistic, 1))


def test_a_variance_of_zero():
    y = np.array([-2.0, -1, 1, 2])
    with pm.Model() as pooled:
        pm.Normal("y", pm.Flat("mu"), 1, observed=y)
    result = ppmle.lr_test(quiet(pooled), quiet(hierarchies.normal_means(y, 1.0)))
    statistic = 4 * (2.5 - 1 - np.log(2.5))
    assert_allclose(
        [result.statistic, result.pvalue], [statistic, stats.chi2.sf(statistic, 1) / 2], 1e-6
    )


@pytest.mark.slow
def test_a_random_slope_has_stram_and_lees_mixture():
    data = cases.data("lmm_sleepstudy")
    with pm.Model() as intercepts:
        beta = pm.Flat("beta", shape=2)
        group = np.unique(data["subject"], return_inverse=True)[1]
        own = pm.Normal("b", beta[0], pm.HalfFlat("spread"), shape=18)[group]
        pm.Normal(
            "y",
            own + beta[1] * data["days"].values,
            pm.HalfFlat("sigma"),
            observed=data["reaction"],
        )
    result = ppmle.lr_test(quiet(intercepts), quiet(hierarchies.sleepstudy()))
    assert_allclose(result.pvalue, stats.chi2.sf(result.statistic, [1, 2]).mean())


def test_two_bounds_give_a_quarter_a_half_and_a_quarter():
    with pm.Model() as model:
        mu = pm.HalfFlat("mu", shape=2)
        pm.Normal("y", mu[[0, 0, 1, 1]], 1, observed=[1, 2, 0, 1])
    full = quiet(model)
    exact = stats.chi2.sf(5, [1, 2]) @ [0.5, 0.25]
    assert_allclose(ppmle.lr_test(full, "mu").pvalue, exact, 1e-6)
    assert_allclose(ppmle.lr_test(quiet(model, fixed={"mu": 0}), full).pvalue, exact, 1e-6)
    inside = ppmle.lr_test(quiet(model, fixed={"mu": 0.1}), full)
    assert_allclose(inside.pvalue, stats.chi2.sf(inside.statistic, 2))


def test_a_support_edge_agrees_with_its_interval():
    fit = fitted("pareto_income")
    assert_allclose(ppmle.lr_test(fit, {"nu": 249.589327}).pvalue, 0.05, 1e-5)
    with pytest.raises(ppmle.InferenceError, match="edge"):
        ppmle.score_test(fit, {"nu": 250})
    with pytest.raises(ppmle.InferenceError, match="edge"):
        ppmle.wald_test(fit, {"nu": 250})


@pytest.mark.slow
def test_the_number_of_components_is_simulated():
    x = np.random.default_rng(3).normal(size=30)
    with pm.Model() as mixture:
        weights = pm.Dirichlet("w", [1, 1])
        pm.NormalMixture("x", weights, pm.Flat("means", shape=2), pm.HalfFlat("s"), observed=x)
    result = ppmle.lr_test(quiet(models.normal(x)), quiet(mixture))
    assert "simulated" in result.distribution
    assert result.pvalue > stats.chi2.sf(result.statistic, 1)


@pytest.mark.slow
def test_so_is_zero_inflation_that_has_covariates():
    data = {"y": COUNTS, "x": np.arange(len(COUNTS)) % 3}
    plain = quiet(models.poisson_regression(data, "y ~ 1"))
    result = ppmle.lr_test(plain, quiet(models.zero_inflated_poisson_regression(data, "y ~ 1")))
    assert_allclose(result.pvalue, stats.chi2.sf(result.statistic, 1) / 2)
    inflated = quiet(models.zero_inflated_poisson_regression(data, "y ~ 1 | x"))
    assert "simulated" in ppmle.lr_test(plain, inflated).distribution


def test_fits_that_cannot_be_compared_are_refused(nested, poisson):
    for compare in (ppmle.lr_test, ppmle.ic_table):
        with pytest.raises(ppmle.InferenceError, match="same data"):
            compare(poisson, nested[1])
    with pytest.raises(ppmle.InferenceError, match="nested"):
        ppmle.lr_test(poisson, poisson)
    with pytest.raises(ppmle.InferenceError, match="density"):
        ppmle.ic_table(poisson, quiet(models.normal(COUNTS)))
    with pytest.raises(ppmle.InferenceError, match="priors=True"):
        ppmle.lr_test(quiet(models.poisson(COUNTS), priors=True), {"mu": 2})
    with pytest.raises(ppmle.InputError, match="Unknown name"):
        ppmle.wald_test(poisson, "rate")


def test_the_criteria(nested):
    table = ppmle.ic_table(dict(zip(["main", "both"], nested)), by="bic")
    deviance = -2 * np.array([WARPBREAKS["loglik"], WARPBREAKS["restricted"]["loglik"]])
    k = np.array([6, 4])
    exact = np.c_[2 * k, 2 * k * 54 / (53 - k), k * np.log(54)] + deviance[:, None]
    assert list(table.index) == ["both", "main"]
    assert_allclose(table[["aic", "aicc", "bic"]], exact)
    assert_allclose(table["weight"], np.exp(-exact[:, 2] / 2) / np.exp(-exact[:, 2] / 2).sum())
