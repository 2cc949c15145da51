"""Quantities that are named after the fit."""

import math
import pickle

import numpy as np
import pandas as pd
import pymc as pm
import pytensor
import pytensor.tensor as pt
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import ppmle
from ppmle.description import expressions as ex
from ppmle.description import operations
from ppmle.reader.formulas import as_tensor
from ppmle.reader.tracing import Tracer
from tests import cases, hierarchies
from tests.fits import regular
from tests.fitted_cases import fitted
from tests.fitting.sparse import panels

DOSE = np.log([0.5, 1, 2, 4, 8, 16])


def ld50(p):
    return pm.math.exp(-p["beta"][0] / p["beta"][1])


def assay(declared=False):
    with pm.Model(coords={"term": ["intercept", "dose"]}) as model:
        beta = pm.Normal("beta", 0, 5, dims="term")
        if declared:
            pm.Deterministic("ld50", ld50(model))
        eta = beta[0] + beta[1] * pm.Data("dose", DOSE)
        pm.Binomial("dead", 20, logit_p=eta, observed=[1, 4, 9, 13, 18, 20])
    return model


@pytest.fixture(scope="module")
def plain():
    return regular(assay(), check=False)


@pytest.fixture(scope="module")
def derived(plain):
    return plain.derive(ld50=ld50)


def test_against_emmeans():
    def risk(smoke):
        return lambda p: pm.math.invlogit(p["beta"] @ np.array([1, 25, 120, smoke, 0, 0]))

    fit = fitted("logistic_birthwt").derive(
        no=risk(0), yes=risk(1), gap=lambda p: p["yes"] - p["no"]
    )
    # emmeans 1.8.4 of a glm, with regrid = "response", and pairs().
    table = fit.table(["no", "yes", "gap"])
    assert_allclose(table["estimate"], [0.2132095660, 0.3411560645, 0.1279464985], 1e-6)
    assert_allclose(table["se"], [0.04334029373, 0.06315779779, 0.06816658351], 1e-5)
    expected = [-0.005657550, 0.261550547, 1.876968037, np.inf, 0.060522475]
    assert_allclose(table.loc["gap", "lower":], expected, 1e-4)


def test_the_fit_itself_is_unchanged(plain, derived):
    assert "ld50" not in plain.estimates
    assert (derived.loglik, derived.df) == (plain.loglik, plain.df)
    pd.testing.assert_frame_equal(derived.table("beta"), plain.table())


@pytest.mark.slow
@pytest.mark.parametrize(
    "analysis",
    [
        lambda fit: fit.table(),
        lambda fit: fit.table(method="profile"),
        lambda fit: fit.cov("sandwich", var_names=["beta", "ld50"]),
        lambda fit: fit.se_table(),
        lambda fit: fit.confint("ld50", method="bootstrap", replicates=199),
        lambda fit: fit.profile("ld50", points=5).table(),
        lambda fit: fit.contour("ld50", "beta[dose]", levels=[0.9], points=8).points,
        lambda fit: ppmle.lr_test(fit, {"ld50": 2}).statistic,
        lambda fit: ppmle.wald_test(fit, {"ld50": 2}).statistic,
        lambda fit: ppmle.score_test(fit, {"ld50": 2}).statistic,
        lambda fit: fit.summary(draws=50),
        lambda fit: fit.to_arviz(50)["posterior"]["ld50"],
        lambda fit: fit.maxima(),
        lambda fit: pickle.loads(pickle.dumps(fit)).confint("ld50"),
    ],
)
def test_it_is_like_a_deterministic(analysis, derived, declared):
    assert_allclose(analysis(derived), analysis(declared), 1e-6)


@pytest.fixture(scope="module")
def declared():
    return regular(assay(declared=True), check=False)


def test_what_a_function_may_read_and_return(plain):
    fit = plain.derive(
        odds=lambda p: np.exp(p["beta"]),
        slope=lambda p: p["beta[dose]"],
        pair=lambda p: [p["odds[dose]"], 1.0],
        line=lambda p: p["beta"][0] + p["slope"] * p["dose"],
    )
    a, b = plain.estimates["beta"].values
    assert list(fit.table("odds").index) == ["odds[intercept]", "odds[dose]"]
    assert_allclose(fit.estimates["pair"], [np.exp(b), 1])
    assert_allclose(fit.se()["pair"], [np.exp(b) * plain.se()["beta"][1], 0])
    design = np.c_[np.ones(6), DOSE]
    table = fit.table("line")
    assert_allclose(table["estimate"], a + b * DOSE)
    assert_allclose(
        table["statistic"], (a + b * DOSE) / np.diag(design @ plain.cov() @ design.T) ** 0.5
    )


@pytest.mark.slow
def test_the_estimates_still_serve_the_model(plain, derived):
    assert_allclose(plain.loglik_at(derived.estimates), plain.loglik)
    assert_allclose(ppmle.fit(assay(), start=derived.estimates, check=False).loglik, plain.loglik)
    study = ppmle.simulate(assay(), derived, replicates=5, profiled=0)
    assert list(study.estimates) == ["beta"]


@pytest.mark.slow
def test_saving(plain, tmp_path):
    fit = plain.derive(
        ld50=ld50,
        odds=lambda p: pt.exp(p["beta"]),
        line=lambda p: pm.math.invprobit(p["beta"][0] + p["beta"][1] * p["dose"]),
        mixed=lambda p: pt.outer(p["odds"], p["line"][[0, 2, 2]]).T[1:].sum(0) / p["ld50"],
    )
    fit.save(tmp_path / "fit.nc")
    alone = ppmle.load(tmp_path / "fit.nc")
    pd.testing.assert_frame_equal(alone.table(), fit.table())
    with pytest.raises(ppmle.InferenceError, match="derive needs the model"):
        alone.derive(twice=lambda p: 2 * p["ld50"])
    loaded = ppmle.load(tmp_path / "fit.nc", model=assay()).derive(twice=lambda p: 2 * p["ld50"])
    assert_allclose(loaded.confint("twice"), 2 * fit.confint("ld50"), 1e-5)
    names = ["odds", "line", "mixed"]
    found = loaded.table(names, kind="sandwich")
    pd.testing.assert_frame_equal(found, fit.table(names, kind="sandwich"))


@pytest.mark.slow
def test_a_formula_that_cannot_be_saved(plain, tmp_path):
    def compound(p):
        rate = p["beta"][1]
        steps = pytensor.scan(pt.mul, None, rate, rate, n_steps=2, return_updates=False)
        return steps[-1]

    fit = plain.derive(cube=compound, half=lambda p: p["cube"] / 2, ld50=ld50)
    fit.save(tmp_path / "fit.nc")
    assert_allclose(
        ppmle.load(tmp_path / "fit.nc").estimates["cube"], fit.estimates["beta"][1] ** 3
    )
    with pytest.warns(ppmle.PpmleWarning, match="cube and half .* derive again"):
        loaded = ppmle.load(tmp_path / "fit.nc", model=assay())
    pd.testing.assert_frame_equal(loaded.table(), fit.table(["beta", "ld50"]))


@pytest.mark.slow
def test_a_mixed_model_against_emmeans():
    fit = regular(hierarchies.cbpp(), quadrature=1, check=False).derive(
        risk=lambda p: pm.math.invlogit(p["beta"][0] + p["beta"][1]),
        odds_ratio=lambda p: pt.exp(p["beta"][1]),
        herd=lambda p: p["beta"][0] + p["b"],
        double=lambda p: 2 * p["b"][:3],
    )
    # emmeans 1.8.4 of glmmTMB 1.1.5, with type = "response".
    table = fit.table(["risk", "odds_ratio"])
    assert_allclose(table["estimate"], [0.08387196208, 0.3707110752], 1e-4)
    assert_allclose(table["se"], [0.02383605289, 0.113675769], 1e-4)
    # ranef() and coef() of that fit.
    modes = np.array([0.59002020088, -0.29889724088, 0.40625569296])
    assert_allclose(fit.conditional_modes("herd")["mode"][:3], modes - 1.3985324664, 1e-4)
    errors = np.array([0.3939221703, 0.3931238755, 0.3450904172])
    assert_allclose(fit.conditional_modes("double")["se"], 2 * errors, 1e-4)
    with pytest.raises(ppmle.InputError, match=r"Use conditional_modes\('herd'\)"):
        fit.confint("herd[0]")


@pytest.mark.slow
def test_a_bambi_model_against_lme4(tmp_path):
    bmb = pytest.importorskip("bambi")
    model = bmb.Model("reaction ~ days + (1|subject)", cases.data("lmm_sleepstudy"))
    model.build()
    fit = regular(model, check=False).derive(
        share=lambda p: p["1|subject_sigma"] ** 2 / (p["1|subject_sigma"] ** 2 + p["sigma"] ** 2),
        variance=lambda p: p["1|subject_sigma"] ** 2,
        midweek=lambda p: p["Intercept"] + 4.5 * p["days"],
    )
    # lme4 1.1.31: confint(profile(lmer(..., REML = FALSE))), and anova() without days.
    table = fit.table(["days", "variance"], method="profile")
    assert_allclose(table.loc["days", "lower":"upper"], [8.886550958, 12.04802096], 1e-5)
    assert_allclose(table.loc["days", "statistic"] ** 2, 116.4624151, 1e-7)
    assert_allclose(table.loc["variance", "lower":"upper"] ** 0.5, [26.00712045, 52.93598353], 1e-4)
    # The design is balanced, so the fitted line goes through the mean of the subjects' means.
    means = cases.data("lmm_sleepstudy").groupby("subject")["reaction"].mean()
    expected = [means.mean(), means.std(ddof=0) / np.sqrt(18)]
    assert_allclose(fit.table("midweek").iloc[0, :2], expected, 1e-6)
    fit.save(tmp_path / "fit.nc")
    loaded = ppmle.load(tmp_path / "fit.nc", model=model)
    assert_allclose(
        loaded.confint("variance").iloc[0], table.loc["variance", "lower":"upper"], 1e-5
    )


@pytest.mark.slow
def test_a_contrast_among_very_many_effects():
    panel = panels.panel("normal")
    with pytest.MonkeyPatch.context() as patch:
        panels.as_if_large(patch)
        fit = regular(panel.model, check=False).derive(gap=lambda p: p["alpha"][3] - p["alpha"][7])
        row = fit.table("gap", method="profile").iloc[0]
    contrast = np.eye(panel.design.shape[1])[3] - np.eye(panel.design.shape[1])[7]
    estimates, (squares,), *_ = np.linalg.lstsq(panel.design, panel.y)
    n = len(panel.y)
    se = np.sqrt(contrast @ np.linalg.solve(panel.design.T @ panel.design, contrast) * squares / n)
    upper = contrast @ estimates + se * np.sqrt(n * np.expm1(stats.chi2(1).ppf(0.95) / n))
    assert_allclose(row[["estimate", "se", "upper"]], [contrast @ estimates, se, upper], 1e-4)


@pytest.mark.parametrize(
    ("functions", "message"),
    [
        ({}, "needs a named function"),
        ({"a": 3}, "a must be a function"),
        ({"beta": ld50}, "already has a variable called beta"),
        ({"dead": ld50}, "already has a variable called dead"),
        ({"term": ld50}, "term is a dimension"),
        ({"beta[ratio]": ld50}, "taken for an element's label"),
        ({"a": lambda p: p["gamma"]}, "names 'gamma', but the variables are beta"),
        ({"a": lambda p: p["beta[age]"]}, r"elements of beta are beta\[intercept\]"),
        ({"a": lambda: 1}, "raised TypeError"),
        ({"a": lambda p: math.exp(p["beta"][0])}, "Compute with pm.math"),
        ({"a": lambda p: 1 if p["beta"][0] > 0 else 0}, "switch"),
        ({"a": lambda p: None}, "returned None"),
        ({"a": lambda p: "beta"}, "returned 'beta'"),
        ({"a": lambda p: p["beta"] + p["dose"]}, "function for a"),
        ({"a": lambda p: p["beta"][5]}, "function for a"),
        ({"a": lambda p: p["beta"][:0]}, "no elements"),
        ({"a": lambda p: p["beta"] + pt.scalar("free")}, "no value"),
        ({"a": lambda p: p["beta"] + pm.Normal.dist()}, "a random draw"),
        ({"a": lambda p: 2 * assay()["beta"]}, "uses beta, which is random"),
    ],
)
def test_bad_functions(plain, functions, message):
    with pytest.raises(ppmle.InputError, match=message):
        plain.derive(**functions)


@pytest.mark.slow
def test_every_saved_operation_is_rebuilt_with_its_meaning():
    matrix = np.array([[0.9, 0.2], [0.2, 0.6]])
    tables = operations.ELEMENTWISE | operations.REDUCTIONS | operations.ALONG | operations.MATRIX
    binary = {*operations.LOGICAL, "add", "sub", "mul", "div", "pow", "maximum", "minimum"}
    binary |= {"atan2", "logaddexp", "xlogy", "gammainc", "gammaincc"}
    counts = dict.fromkeys(binary - {"not", "isinf", "isnan"}, 2) | {"where": 3, "betainc": 3}
    shifts = {"acosh": 1, "log1mexp": -1}
    for name in tables:
        values = [matrix + shifts.get(name, 0), matrix[::-1], matrix / 2][: counts.get(name, 1)]
        expected = operations.compute(name, values, (), None)
        formula = ex.node(name, list(map(ex.data, values)), expected.shape)
        assert_allclose(Tracer({})(as_tensor(formula, {})).value, expected, 1e-12, err_msg=name)
