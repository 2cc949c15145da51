"""A Bambi model is predicted from a table, as its own formula would have read it."""

import pickle
import warnings

import numpy as np
import pandas as pd
import pymc as pm
import pytest
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose

import ppmle
from tests import cases
from tests.fitted_cases import quiet

bmb = pytest.importorskip("bambi")
pytestmark = pytest.mark.slow


def sample():
    rng = np.random.default_rng(0)
    data = pd.DataFrame({"x": rng.normal(5, 1, 72), "w": rng.uniform(1, 3, 72)})
    data["f"] = rng.choice(list("abc"), 72)
    data["g"] = rng.choice(list("pqrstu"), 72)
    data["k"] = rng.integers(1, 4, 72)
    data["grade"] = pd.Categorical.from_codes(rng.integers(0, 3, 72), ["lo", "mid", "hi"], True)
    effect = rng.normal(size=(2, 6))[:, pd.factorize(data["g"])[0]]
    data["y"] = np.sin(2 * data["x"]) + effect[0] + effect[1] * data["w"] + rng.normal(0, 0.5, 72)
    data["n"] = rng.poisson(2 * data["w"])
    data["time"] = rng.gamma(3, size=72)
    data["status"] = rng.choice(["none", "right"], 72, p=[0.7, 0.3])
    return data


DATA = sample()


def bambi_fit(formula, data=DATA, *, fitting=None, **options):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # Bambi's own, on ordinal intercepts and renamed functions
        model = bmb.Model(formula, data, **options)
        model.build()
    return quiet(model, **(fitting or {}))


@pytest.fixture(scope="module")
def cbpp():
    data = cases.data("glmm_cbpp")
    data["period"] = 1 + data[["period2", "period3", "period4"]] @ [1, 2, 3]
    formula = "p(incidence, size) ~ C(period) + (1|herd)"
    return bambi_fit(formula, data, family="binomial", fitting={"quadrature": 1})


HERDS = pd.DataFrame({"period": [1, 2, 4], "herd": [1, 7, 15], "size": [1, 1, 1]})


def test_a_binomial_mixed_model_agrees_with_glmmtmb_and_emmeans(cbpp):
    # glmmTMB 1.1.5: predict(fit, type = "response", se.fit = TRUE).
    fitted = np.c_[[0.30820761, 0.18220630, 0.02904814], [0.08066592, 0.06335220, 0.01578902]]
    assert_allclose(cbpp.predict(HERDS)[["mean", "se"]], fitted, 1e-4)
    assert_allclose(cbpp.predict(HERDS.assign(size=20))[["mean", "se"]], 20 * fitted, 1e-4)
    # emmeans 1.8.4 on that fit: emmeans(fit, ~ period, type = "response"), and pairs(regrid()).
    zero = np.c_[[0.19804909, 0.08387196, 0.04839074], [0.03692252, 0.02383605, 0.01980441]]
    periods = HERDS[["period"]]
    assert_allclose(cbpp.predict(periods, "zero", var_name="p")[["mean", "se"]], zero, 1e-4)
    contrast = cbpp.contrast(periods[:1], periods[2:], "zero", var_name="p")
    assert_allclose(contrast[["estimate", "se"]], [[0.14965836, 0.03665651]], 1e-4)


def test_a_new_herd_is_averaged_over(cbpp):
    nodes, weights = np.polynomial.hermite_e.hermegauss(40)
    logits = cbpp.estimates["Intercept"].item() + cbpp.estimates["1|herd_sigma"].item() * nodes
    exact = np.average(1 / (1 + np.exp(-logits)), weights=weights)
    for effects in ("new", {"1|herd": "new"}):
        assert_allclose(cbpp.predict(HERDS[:1].assign(herd="unseen"), effects)["mean"], exact, 1e-6)


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        (HERDS.assign(herd=99), r'did not: \[99\].*effects="new"'),
        (HERDS.assign(period=9), r"C\(period\) has levels"),
        (HERDS.drop(columns="herd"), "no column 'herd'"),
        (HERDS.assign(period=[1, None, 2]), "a value in every new row"),
        (HERDS.assign(size=1.5), "whole numbers"),
    ],
)
def test_rows_that_cannot_be_predicted_are_refused(cbpp, rows, message):
    with pytest.raises(ppmle.InputError, match=message):
        cbpp.predict(rows)


def test_transforms_and_codings_agree_with_statsmodels():
    """Later changes to the table, or to what the formula names, do not reach the fit."""
    data = DATA.copy()
    powers = np.array([2.0])
    scope = {"raised": lambda x, power: x**power, "powers": powers}
    formula = "y ~ scale(x) * f + C(k, Sum) + np.log(w) + raised(w, power=powers) + C(grade)"
    fit = bambi_fit(formula, data, extra_namespace=scope)
    powers[0] = 3
    data["x"] = 0.0
    peer = smf.ols("y ~ x * f + C(k) + np.log(w) + I(w**2) + C(grade)", DATA).fit()
    rows = DATA.iloc[[4, 2]].assign(x=[9.0, 1.0], f="c")
    exact = peer.get_prediction(rows).summary_frame()
    table = pickle.loads(pickle.dumps(fit)).predict(rows)
    assert list(table.index) == [4, 2]
    assert_allclose(table["mean"], exact["mean"], 1e-6)
    assert_allclose(table["se"], exact["mean_se"] * np.sqrt(peer.df_resid / 72), 1e-6)


@pytest.mark.parametrize("term", ["I(x - np.mean(x))", "I(x > np.median(x))"])
def test_a_term_that_reads_a_whole_column_is_refused(term):
    with pytest.raises(ppmle.InputError, match="whole of a column"):
        bambi_fit(f"y ~ {term}").predict(DATA[:5])


# Bambi passes an argument that PyMC 6 has dropped, so only on PyMC 5 is there such a model to test.
_BUILDS_HSGP = "drop_first" in pm.gp.HSGP.__init__.__code__.co_varnames
SMOOTHS = [("y ~ hsgp(x, by=f, m=6, c=2)", "gaussian")] if _BUILDS_HSGP else []


@pytest.mark.parametrize(
    ("formula", "family"),
    [
        ("y ~ 0 + f:w + bs(x, df=4) + (center(w)|g) + (1|g:f)", "gaussian"),
        ("n ~ binary(f, 'a') + offset(np.log(w))", "poisson"),
        (bmb.Formula("y ~ x", "sigma ~ w"), "gaussian"),
        ("f ~ x + grade", "categorical"),
        ("grade ~ x + f", "cumulative"),
        ("grade ~ x", "sratio"),
        ("c(n, k) ~ x", "multinomial"),
        *SMOOTHS,
    ],
)
def test_the_models_own_rows_are_reproduced(formula, family):
    """Without a table, the predictions come from the graph that Bambi built."""
    fit = bambi_fit(formula, family=family)
    table = fit.predict(DATA.iloc[[7, 3, 50]]).filter(regex=r"^(mean|se|p\[)")
    assert_allclose(table, fit.predict().iloc[[7, 3, 50]][table.columns], 1e-6, equal_nan=False)
    if family == "cumulative":
        assert list(table.filter(like="p[")) == ["p[lo]", "p[mid]", "p[hi]"]


def test_censored_times_are_predicted_uncensored():
    fit = bambi_fit("censored(time, status) ~ f", family="exponential")
    by_level = DATA.assign(seen=DATA["status"] == "none").groupby("f")[["time", "seen"]].sum()
    means = (by_level["time"] / by_level["seen"])[DATA["f"]].to_numpy()
    assert_allclose(fit.predict()["mean"], means, 1e-6)
    assert_allclose(fit.cdf(2, DATA[["f"]][:3])["estimate"], -np.expm1(-2 / means[:3]), 1e-6)
