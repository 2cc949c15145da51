"""Single elements in fixed= and start=."""

import numpy as np
import pandas as pd
import pymc as pm
import pytensor.tensor as pt
import pytest
from numpy.testing import assert_allclose
from scipy import special, stats

import ppmle
from ppmle import models
from tests import cases, hierarchies
from tests.fits import irregular, regular
from tests.fitted_cases import fitted
from tests.fitting.sparse import panels

HELD = {"beta[age]": 0, "beta[smoke]": 0.5}
FREE = ["beta[Intercept]", "beta[lwt]", "beta[ht]", "beta[ui]"]
COUNTS = np.array([10, 20, 30, 40])


def birthwt():
    return models.logistic_regression(cases.data("logistic_birthwt"), "low ~ .")


@pytest.fixture(scope="module")
def held():
    return regular(birthwt(), fixed=HELD)


def shares():
    with pm.Model(coords={"colour": list("abcd")}) as model:
        pm.Multinomial("y", 100, pm.Dirichlet("w", np.ones(4), dims="colour"), observed=COUNTS)
    return model


def cell_means(prior=pm.Normal):
    y = np.arange(18.0).reshape(3, 2, 3) ** 1.5
    with pm.Model(coords={"row": ["a", "b"], "column": [10, 20, 30]}) as model:
        pm.Normal("y", prior("mu", dims=("row", "column")), 1, observed=y)
    return model, y


def test_against_an_offset_in_glm(held):
    # R 4.2: glm(low ~ lwt + ht + ui + offset(0.5 * smoke), binomial).
    table = held.table()
    assert list(table.index) == list(held.cov().index) == FREE
    assert_allclose(table["estimate"], [0.799619163, -0.016390628, 1.923790642, 0.900241007], 1e-6)
    assert_allclose(table["se"], [0.830897402, 0.006538308488, 0.684258858, 0.439743677], 1e-6)
    assert_allclose(held.loglik, -106.5168834)
    assert held.df == 4
    assert held.reference.agrees
    assert held.reference.independent
    assert held.estimates["beta"].sel(term="smoke") == 0.5
    assert np.isnan(held.se()["beta"].sel(term="smoke"))
    assert [line.split()[0] for line in str(held).splitlines() if line.endswith("fixed")] == [*HELD]


@pytest.mark.slow
def test_tests_of_the_fixed_values(held):
    full = fitted("logistic_birthwt")
    # anova() of the two glms, with test = "LRT" and "Rao".
    ratio = ppmle.lr_test(held, full)
    assert_allclose([ratio.statistic, ratio.df], [1.2559277, 2], 1e-6)
    assert_allclose(ppmle.score_test(held).statistic, 1.2268863, 1e-5)
    assert_allclose(ppmle.score_test(held, full).statistic, 1.2268863, 1e-5)
    assert_allclose(ppmle.wald_test(held, full).statistic, ppmle.wald_test(full, HELD).statistic)

    between = regular(birthwt(), fixed={"beta[smoke]": 0.5}, check=False)
    for test in (ppmle.lr_test, ppmle.wald_test, ppmle.score_test):
        assert test(held, between).df == 1
        assert_allclose(test(held, between).statistic, test(between, "beta[age]").statistic, 1e-6)


def test_a_fixed_element_has_no_interval_or_score(held):
    with pytest.raises(ppmle.InferenceError, match=r"beta\[age\]: it was fixed"):
        held.confint("beta[age]")
    assert_allclose(held.loglik_at(held.estimates), held.loglik)
    score = held.score_at(held.estimates)["beta"].to_series()
    assert list(score.index[score.isna()]) == ["age", "smoke"]
    with pytest.raises(ppmle.InputError, match=r"beta\[smoke\] was fixed"):
        held.loglik_at({"beta": np.zeros(6)})


@pytest.mark.slow
def test_saving(held, tmp_path):
    held.save(tmp_path / "fit.nc")
    pd.testing.assert_frame_equal(ppmle.load(tmp_path / "fit.nc").table(), held.table())
    loaded = ppmle.load(tmp_path / "fit.nc", model=birthwt())
    assert_allclose(loaded.confint("beta[ht]"), held.confint("beta[ht]"), 1e-6)


@pytest.mark.slow
def test_another_framework_holds_them_too():
    compared = ppmle.compare(birthwt(), ["scipy"], fixed=HELD)
    assert compared.agrees, compared


def test_each_free_element_that_runs_off_is_named():
    data = pd.DataFrame({"y": [0, 0, 1, 1], "z": [1, 0, 0, 1], "x": [1, 2, 3, 4]})
    model = models.logistic_regression(data, "y ~ z + x")
    fit = irregular(model, "no_maximum", fixed={"beta[z]": 0})
    text = fit.problems[0].text
    assert "as beta[Intercept] goes to -inf" in text or "as beta[x] goes to +inf" in text


def test_elements_of_a_matrix():
    model, y = cell_means()
    fit = regular(model, fixed={"mu[a, 20]": 1, "mu[b,30]": 2})
    expected = y.mean(0)
    expected[[0, 1], [1, 2]] = [1, 2]
    assert_allclose(fit.estimates["mu"], expected)
    assert fit.df == 4


def test_a_fixed_element_has_no_prior():
    """As a fixed variable has none: this one's would be zero."""
    model, y = cell_means(lambda name, dims: pm.Gamma(name, 2, 1, dims=dims))
    fit = regular(model, fixed={"mu[a, 10]": 0}, priors=True)
    free = fit.estimates["mu"].values.ravel()[1:]
    assert_allclose(3 * (y.mean(0).ravel()[1:] - free), 1 - 1 / free, 1e-6)
    assert_allclose(fit.logpost - fit.loglik, stats.gamma(2).logpdf(free).sum())
    assert fit.reference.agrees


@pytest.mark.parametrize(
    ("fixed", "expected"),
    [
        ({"w[b]": 0.6}, [0.05, 0.6, 0.15, 0.2]),
        ({"w[a]": 0.1, "w[b]": 0.2, "w[d]": 0.3}, [0.1, 0.2, 0.4, 0.3]),
    ],
)
def test_the_rest_of_a_simplex_share_what_is_left(fixed, expected):
    fit = regular(shares(), fixed=fixed)
    assert_allclose(fit.estimates["w"], expected, 1e-7)
    assert fit.df == 3 - len(fixed)
    assert fit.reference.independent


def test_the_rest_of_a_zero_sum_cancel_it():
    y = np.array([1.0, 2, 4, -1])
    with pm.Model() as model:
        pm.Normal("y", pm.ZeroSumNormal("a", shape=4), 1, observed=y)
    fit = regular(model, fixed={"a[1]": 2})
    assert_allclose(fit.estimates["a"], [-1, 2, 2, -3], 1e-7)
    assert_allclose(fit.se()["a"][[0, 2, 3]], np.sqrt(2 / 3))


@pytest.mark.slow
@pytest.mark.parametrize("place", [0, 1, 2])
def test_a_cutpoint_that_is_fixed_identifies_the_intercept(place):
    with pm.Model() as model:
        ordered = pm.distributions.transforms.ordered
        cuts = pm.Normal("cuts", [-1, 0, 1], transform=ordered)
        pm.OrderedLogistic("y", pm.Flat("eta"), cuts, observed=np.arange(4), compute_p=False)
    fit = regular(model, fixed={f"cuts[{place}]": 5}, weights=COUNTS)
    logits = special.logit([0.1, 0.3, 0.6])
    assert_allclose(fit.estimates["cuts"], logits - logits[place] + 5, 1e-7)
    assert_allclose(fit.estimates["eta"], 5 - logits[place], 1e-7)


def test_the_element_on_an_edge_is_named():
    with pm.Model() as model:
        pm.Normal("y", pm.HalfFlat("mu", shape=3), 1, observed=[1.0, 2, -1])
    fit = irregular(model, "boundary", fixed={"mu[0]": 3})
    assert fit.problems[0].names == ("mu[2]",)
    assert_allclose(fit.confint("mu[1]").iloc[0], 2 + stats.norm.ppf([0.025, 0.975]), 1e-4)


@pytest.mark.slow
def test_against_a_mapped_coefficient_in_glmmtmb():
    fit = regular(hierarchies.cbpp(), fixed={"beta[2]": -1}, quadrature=1)
    # glmmTMB 1.1.5, with map = list(beta = factor(c(1, 2, NA, 3))).
    table = fit.table(["beta[0]", "beta[1]", "beta[3]"])
    assert_allclose(table["estimate"], [-1.430844733, -0.957463029, -1.546010294], 1e-4)
    assert_allclose(table["se"], [0.219716957, 0.294368735, 0.419022974], 1e-4)
    assert_allclose(fit.loglik, -92.10518464)
    assert fit.reference.agrees


@pytest.mark.slow
def test_a_zero_in_a_cholesky_factor_makes_effects_uncorrelated():
    model = hierarchies.sleepstudy()
    fit = regular(model, fixed={"L[1]": 0}, check=False)
    # lme4 1.1.31: reaction ~ days + (days || subject), and anova() against (days | subject).
    assert_allclose(fit.loglik, -876.0016276)
    assert_allclose(fit.estimates["tau"], [24.171266553, 5.799408592], 1e-5)
    test = ppmle.lr_test(fit, regular(model, check=False))
    assert_allclose([test.statistic, test.pvalue], [0.0639107, stats.chi2(1).sf(0.0639107)], 1e-4)


@pytest.mark.slow
def test_a_level_of_a_bambi_model():
    bmb = pytest.importorskip("bambi")
    data = cases.data("logistic_birthwt")
    data["habit"] = np.select([data["ht"] == 1, data["ui"] == 1], ["ht", "ui"], "a")
    model = bmb.Model("lwt ~ habit", data)
    model.build()
    fit = regular(model, fixed={"habit[ui]": 0})
    means = data.groupby(data["habit"] == "ht")["lwt"].mean()
    assert_allclose(fit.estimates["Intercept"], means[False], 1e-7)
    assert_allclose(fit.estimates["habit"], [means[True] - means[False], 0], 1e-7)
    draws = model.predict(fit.to_arviz(), inplace=False)["posterior"]["mu"]
    # The Monte Carlo error is 0.08 at most.
    assert_allclose(draws.mean(("chain", "draw")), (data["habit"] == "ht").map(means), atol=0.4)


@pytest.mark.slow
def test_a_reference_level_among_very_many_effects():
    panel = panels.panel("normal", "crossed")
    with pytest.MonkeyPatch.context() as patch:
        panels.as_if_large(patch)
        fit = regular(panel.model, fixed={"crossed[3]": 0})
        limits = fit.confint("crossed[5]").iloc[0]
    design = np.delete(panel.design, panels.GROUPS + 1 + 3, 1)
    estimates, (squares,), *_ = np.linalg.lstsq(design, panel.y)
    n = len(panel.y)
    errors = np.sqrt(np.diag(np.linalg.inv(design.T @ design)) * squares / n)
    table = fit.table().drop("sigma")
    assert_allclose(table["estimate"], estimates, atol=1e-7)
    assert_allclose(table["se"], errors, 1e-6)
    row = table.loc["crossed[5]"]
    half_width = row["se"] * np.sqrt(n * np.expm1(stats.chi2(1).ppf(0.95) / n))
    assert_allclose(limits, row["estimate"] + np.array([-half_width, half_width]), 1e-4)


@pytest.mark.slow
@pytest.mark.parametrize("true", [0.0, 1.0])
def test_a_study_draws_at_the_truth_and_fits_at_the_fixed_value(true):
    x = np.linspace(0, 1, 20)
    with pm.Model() as model:
        beta = pm.Flat("beta", shape=2)
        pm.Normal("y", beta[0] + beta[1] * x, 0.1, observed=x)
    study = ppmle.simulate(model, {"beta": [2, true]}, fixed={"beta[1]": 0}, replicates=200)
    estimates = study.estimates["beta"].values.reshape(-1, 2)
    assert_allclose(estimates.mean(0), [2 + true / 2, 0], atol=4 * 0.1 / np.sqrt(20 * 200))
    assert not study.problems


@pytest.mark.slow
def test_the_bootstrap_keeps_it_fixed(held):
    resampled = held.bootstrap(replicates=99)
    assert (resampled.estimates["beta"].sel(term="smoke") == 0.5).all()
    assert_allclose(resampled.se["beta"].sel(term="ui"), held.se()["beta"].sel(term="ui"), 0.3)


@pytest.mark.parametrize("sign", [-1, 1])
def test_a_start_for_one_element_chooses_among_equal_maxima(sign):
    with pm.Model() as model:
        b = pm.Normal("b", shape=2)
        pm.Normal("y", pt.stack([b[0], b[1] ** 2]), 1, observed=[1.0, 4])
    assert_allclose(regular(model, start={"b[1]": 3 * sign}).estimates["b"], [1, 2 * sign], 1e-6)


@pytest.mark.parametrize("start", [{"w[a]": 0.3}, {"w": [0.7, 0.1, 0.1, 0.1]}])
def test_a_start_is_fitted_in_beside_the_fixed_elements(start):
    fit = regular(shares(), fixed={"w[b]": 0.6}, start=start, check=False)
    assert_allclose(fit.estimates["w"], [0.05, 0.6, 0.15, 0.2], 1e-7)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"fixed": {"w[e]": 0.1}}, r"elements of w are w\[a\], w\[b\]"),
        ({"start": {"w[0]": 0.1}}, r"elements of w are w\[a\], w\[b\]"),
        ({"fixed": {"v[a]": 0.1}}, "the parameters are w"),
        ({"fixed": {"w[a]": [0.1, 0.2]}}, "takes one number"),
        ({"fixed": {"w[a]": np.nan}}, "finite"),
        ({"fixed": {"w[a]": 0.6, "w[b]": 0.6}}, "sum to more than 1"),
        ({"start": {"w[a]": 1.5}}, "sum to one|outside"),
    ],
)
def test_bad_elements(options, message):
    with pytest.raises(ppmle.InputError, match=message):
        ppmle.fit(shares(), **options)


def test_elements_that_cannot_be_fixed():
    with pytest.raises(ppmle.InputError, match="b is latent"):
        ppmle.fit(hierarchies.cbpp(), fixed={"b[0]": 0})
    with pm.Model() as model:
        pm.Normal("y", pm.ZeroSumNormal("a", shape=(3, 3), n_zerosum_axes=2), observed=np.eye(3))
    with pytest.raises(ppmle.InputError, match="tied together"):
        ppmle.fit(model, fixed={"a[0, 0]": 0})
