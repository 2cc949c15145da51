"""Profile and Wald intervals, against R and closed forms."""

from itertools import pairwise

import numpy as np
import pymc as pm
import pytensor.tensor as pt
import pytest
from numpy.testing import assert_allclose
from scipy import optimize, stats

import ppmle
from ppmle import models
from tests import cases, hierarchies
from tests.fits import values
from tests.fitted_cases import MODELS, fitted, quiet, rows_of

CUT = stats.chi2.ppf(0.95, 1)


def limits(fit, name, **options):
    row = fit.confint(name, details=True, **options).iloc[0]
    return [row["lower"], row["upper"]], [row["lower_end"], row["upper_end"]]


def roots(deviance, *points, cutoff=CUT):
    return [
        optimize.brentq(lambda x: deviance(x) - cutoff, a, b, xtol=1e-14)
        for a, b in pairwise(points)
    ]


@pytest.mark.slow
@pytest.mark.parametrize("case", MODELS)
def test_profiles_agree_with_r(case):
    table = fitted(case).confint()
    expected = cases.expected(case)["profile95"]
    assert list(table) == ["lower", "upper"]
    if case == "pareto_income":
        expected["nu"] = [249.589327, 250.919541]
    for name, value in expected.items():
        value = np.reshape(value, (-1, 2))
        assert_allclose(rows_of(table, name, len(value)), value, 1e-7)


@pytest.mark.slow
def test_a_marginal_likelihood_is_profiled_too():
    table = quiet(hierarchies.cbpp()).confint(["tau", "beta[1]"])
    expected = cases.expected("glmm_cbpp")["profile95"]
    assert_allclose(table, [expected["tau"], expected["beta"][1]], 1e-5)


def test_range_edges():
    with pm.Model() as model:
        pm.Normal("y", pm.HalfNormal("mu"), 1, observed=[-1, -0.5, 0, -0.5])
        pm.Binomial("k", 20, p := pm.Uniform("p"), observed=0)
        pm.Deterministic("logit", pt.log(p / (1 - p)))
        pm.Deterministic("miss", (1 - p) * (1 - p))
    fit = quiet(model)
    assert limits(fit, "mu") == ([0, pytest.approx(0.600166, abs=1e-6)], ["bound", "found"])
    top = -np.expm1(-CUT / 40)
    assert limits(fit, "p") == ([0, pytest.approx(top)], ["bound", "found"])
    assert limits(fit, "miss") == ([pytest.approx((1 - top) ** 2), 1], ["found", "bound"])
    assert limits(fit, "logit") == (
        [-np.inf, pytest.approx(np.log(top / (1 - top)))],
        ["infinite", "found"],
    )
    with pytest.raises(ppmle.InferenceError, match="on an edge"):
        fit.confint("mu", method="wald")


def test_separation_has_an_infinite_limit():
    x = np.repeat([0, 1], 4)
    y = np.array([0, 1, 0, 1, 1, 1, 1, 1])
    with pm.Model() as model:
        pm.Bernoulli("y", logit_p=pm.Flat("a") + (b := pm.Flat("b")) * x, observed=y)
        pm.Deterministic("inverse_odds", pt.exp(-b))
    fit = quiet(model)

    def deviance(b):
        loss = optimize.minimize_scalar(lambda a: np.logaddexp(0, (1 - 2 * y) * (a + b * x)).sum())
        return 2 * (loss.fun - 4 * np.log(2))

    (low,) = roots(deviance, -5, 5)
    assert limits(fit, "b") == ([pytest.approx(low), np.inf], ["found", "infinite"])
    assert limits(fit, "inverse_odds") == ([0, pytest.approx(np.exp(-low))], ["bound", "found"])
    assert limits(fit, "a")[1] == ["found", "found"]
    curve = fit.profile("b")
    assert_allclose(curve.deviance, [deviance(b) for b in curve.values], atol=1e-6)


@pytest.mark.parametrize("y", [[2, 3, 3, 3, 4, 3, 2, 4], [1, 3, 0, 6, 4, 2, 7, 3]])
def test_a_poisson_limit_is_infinite_whether_or_not_it_is_the_estimate(y):
    fit = quiet(models.negative_binomial(y))

    def deviance(alpha):
        return 2 * (fit.loglik - stats.nbinom.logpmf(y, alpha, alpha / (alpha + np.mean(y))).sum())

    (low,) = roots(deviance, 0.1, min(float(fit.estimates["alpha"]), 1e3))
    assert limits(fit, "alpha") == ([pytest.approx(low, 1e-5), np.inf], ["found", "infinite"])


@pytest.mark.parametrize(("denominator", "unit"), [(3.0, 1.0), (2.1, 1e-8), (1.5, 1.0)])
def test_a_ratio_has_fiellers_interval(denominator, unit):
    with pm.Model() as model:
        mu = pm.Flat("mu", shape=2)
        pm.Normal("y", mu, 1, observed=[4.0, denominator])
        pm.Deterministic("ratio", unit * mu[0] / mu[1])
    ends = np.sort(np.roots([denominator**2 - CUT, -8 * denominator, 16 - CUT]))
    exact = ends if denominator**2 > CUT else [-np.inf, np.inf]
    assert_allclose(limits(quiet(model), "ratio")[0], unit * np.array(exact), 1e-6)


def test_simplex_entries_have_the_binomials_intervals():
    counts = np.array([7, 0, 12, 3])
    with pm.Model(coords={"kind": list("abcd")}) as model:
        pm.Multinomial("y", 22, pm.Dirichlet("p", np.ones(4), dims="kind"), observed=counts)
    table = quiet(model).confint(level=0.9)
    assert list(table.index) == ["p[a]", "p[b]", "p[c]", "p[d]"]
    for k, found in zip(counts, table.to_numpy()):
        exact = roots(
            lambda p, k=k: 2 * (stats.binom.logpmf(k, 22, k / 22) - stats.binom.logpmf(k, 22, p)),
            *([1e-9, k / 22, 0.999] if k else [1e-9, 0.999]),
            cutoff=stats.chi2.ppf(0.9, 1),
        )
        assert_allclose(found, exact if k else [0, *exact], 1e-6)


def test_a_value_for_one_row_is_profiled_like_an_intercept():
    data = cases.data("logistic_birthwt")
    centred = (data - data.iloc[7]).assign(low=data["low"])
    intercept = quiet(models.logistic_regression(centred, "low ~ .")).confint("beta[Intercept]")
    assert_allclose(fitted("logistic_birthwt").confint("p[7]"), stats.logistic.cdf(intercept), 1e-7)


def test_a_ridge_leaves_only_the_sum():
    with pm.Model() as model:
        total = pm.Deterministic("total", pm.Flat("a") + pm.Flat("b"))
        pm.Normal("y", total, 1, observed=[1, 2, 3, 4])
    fit = quiet(model)
    table = fit.confint()
    assert_allclose(table, [[np.nan] * 2] * 2 + [2.5 + np.sqrt(CUT) * np.array([-0.5, 0.5])])
    with pytest.raises(ppmle.InferenceError, match="do not determine"):
        fit.confint("a")


def test_support_edges_set_the_cut_off():
    x = np.random.default_rng(0).uniform(3, 7, 200)
    with pm.Model() as model:
        a = pm.Uniform("a", -9, 5)
        b = pm.Uniform("b", 5, 19)
        pm.Uniform("y", a, b, observed=x)
        pm.Deterministic("width", b - a)
    table = quiet(model).confint(["b", "width"], details=True)
    assert_allclose(table["upper"]["b"], x.min() + np.ptp(x) * 20 ** (1 / 200))
    assert_allclose(table["lower"], [x.max(), np.ptp(x)])
    # The width's ratio is -2n log of a Beta(n - 1, 2) variable.
    covered = stats.beta.sf(np.ptp(x) / table["upper"]["width"], 199, 2)
    assert covered == pytest.approx(0.95, abs=0.025)


@pytest.mark.slow
def test_integers_are_enumerated_again():
    y = np.array([9, 11, 12, 10, 16, 6])
    with pm.Model() as model:
        pm.Binomial("y", pm.DiscreteUniform("N", 16, 60), pm.Uniform("p"), observed=y)
    fit = quiet(model)
    sizes = np.arange(16, 61)
    deviance = 2 * (fit.loglik - stats.binom.logpmf(y[:, None], sizes, y.mean() / sizes).sum(0))
    assert limits(fit, "N") == ([sizes[deviance < CUT].min(), 60], ["found", "bound"])
    exact = roots(
        lambda p: 2 * (fit.loglik - stats.binom.logpmf(y[:, None], sizes, p).sum(0).max()),
        *[0.01, float(fit.estimates["p"]), 0.99],
    )
    assert_allclose(limits(fit, "p")[0], exact, 1e-6)


def test_a_kinked_profile():
    x = np.random.default_rng(1).laplace(size=31)
    exact = roots(
        lambda m: 62 * np.log(np.abs(x - m).sum() / np.abs(x - np.median(x)).sum()),
        -3,
        np.median(x),
        3,
    )
    assert_allclose(limits(quiet(models.laplace(x)), "mu")[0], exact, 1e-5)


def test_a_better_maximum_is_reported():
    """The second peak is too narrow for any start to find, but the profile steps on it."""
    with pm.Model() as model:
        x = pm.Flat("x")
        peak = 6 * pt.exp(-(((x - np.sqrt(CUT) / 2) / 0.01) ** 2))
        pm.Potential("ll", -(x**2) / 2 + peak)
    fit = quiet(model)
    assert fit.loglik == pytest.approx(0, abs=1e-9)
    with pytest.raises(ppmle.InferenceError, match=r"better maximum.*start=\{'x': 0.97"):
        fit.confint()


def test_wald_intervals_take_any_covariance():
    fit = fitted("poisson_offset_epil")
    groups = cases.data("poisson_offset_epil")["subject"]
    table = fit.confint(level=0.8, method="wald", kind="cluster", groups=groups)
    expected = cases.expected("poisson_offset_epil")
    ends = np.outer(expected["se"]["cluster"]["beta"], stats.norm.interval(0.8))
    assert_allclose(table, np.c_[expected["estimates"]["beta"]] + ends, 1e-7)


def test_the_bootstrap_is_a_method():
    fit = fitted("normal_mle2")
    found = fit.confint("sigma", level=0.9, method="bootstrap", replicates=99, seed=1)
    assert found.equals(fit.bootstrap(replicates=99, seed=1).confint("sigma", level=0.9))


def test_curves_and_contours_lie_on_the_normal_profile():
    fit = fitted("normal_mle2")
    n = 1000
    mu, sigma = values(fit)
    curve = fit.profile("mu")
    assert_allclose(curve.deviance, n * np.log1p(((curve.values - mu) / sigma) ** 2), atol=1e-7)
    assert curve.values[0] < curve.lower < curve.upper < curve.values[-1]
    given = fit.profile("sigma", values=[-1, 2, 30]).table()
    exact = [np.nan, *(n * (2 * np.log(s / sigma) + (sigma / s) ** 2 - 1) for s in (2, 30))]
    assert_allclose(given["deviance"], exact, 1e-8)
    m, s = np.moveaxis(fit.contour("mu", "sigma", levels=[0.5, 0.99], points=12).points, -1, 0)
    deviance = n * (2 * np.log(s / sigma) + (sigma**2 + (m - mu) ** 2) / s**2 - 1)
    assert_allclose(deviance, stats.chi2.ppf([[0.5], [0.99]], 2) * np.ones(12), 1e-6)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"level": 95}, "between 0 and 1"),
        ({"level": float("nan")}, "between 0 and 1"),
        ({"var_names": "shape"}, "Unknown name 'shape'"),
        ({"method": "exact"}, "Unknown method"),
        ({"kind": "sandwich"}, "Wald intervals only"),
        ({"replicates": 10}, "replicates"),
    ],
)
def test_bad_arguments_are_named(options, message):
    with pytest.raises(ppmle.InputError, match=message):
        fitted("gamma_groundbeef").confint(**options)


def test_a_fit_with_no_maximum_at_all_refuses_inference():
    with pm.Model() as model:
        pm.Normal("y", pm.Flat("mu"), pm.HalfFlat("sigma"), observed=[2.0, 2.0, 2.0])
    fit = quiet(model)
    for ask in (fit.confint, fit.predict, fit.goodness_of_fit, lambda: ppmle.wald_test(fit, "mu")):
        with pytest.raises(ppmle.InferenceError, match="status is no_maximum"):
            ask()
    assert fit.se("expected")["mu"].isnull()
