"""Fits of the catalogue against R's figures, statsmodels and scipy."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from scipy import optimize, stats
from statsmodels.othermod.betareg import BetaModel

import ppmle
from ppmle import models
from tests import cases
from tests.fitted_cases import MODELS
from tests.models.families import FAMILIES

pytestmark = pytest.mark.filterwarnings("ignore:Status boundary")


@pytest.mark.slow
@pytest.mark.parametrize("case", MODELS)
def test_fits_agree_with_r(case):
    expected = cases.expected(case)
    fit = ppmle.fit(MODELS[case](cases.data(case)))
    assert fit.status == ("boundary" if case == "pareto_income" else "ok")
    assert fit.loglik == pytest.approx(expected["loglik"], rel=1e-9)
    assert fit.reference.agrees
    assert fit.reference.independent
    for ours, theirs in [
        (fit.estimates, expected["estimates"]),
        (fit.se(), expected["se"]["hessian"]),
    ]:
        for name, value in theirs.items():
            found = ours[name][0] if name == "w" else ours[name]
            np.testing.assert_allclose(found, np.array(value, dtype=float), rtol=1e-6)


def test_uniform_ends_on_the_extremes():
    fit = ppmle.fit(models.uniform([0.3, 1.7, -2.1]), check=False)
    assert fit.status == "boundary"
    assert [fit.estimates["lower"], fit.estimates["upper"]] == [-2.1, 1.7]


# Nelder-Mead stalls on an edge; those two families have exact answers above.
@pytest.mark.parametrize("name", [name for name in FAMILIES if name not in ("pareto", "uniform")])
def test_scipy_finds_the_same_maximum(name):
    family = FAMILIES[name]
    x = family.draw(101)
    fit = ppmle.fit(getattr(models, name)(x, **family.arguments), check=False)

    def loss(values):
        with np.errstate(all="ignore"):
            total = family.logp(x, dict(zip(family.truth, values))).sum()
        return -total if np.isfinite(total) else np.inf

    best = optimize.minimize(loss, list(family.truth.values()), method="Nelder-Mead")
    assert fit.status == "ok"
    assert fit.loglik >= -best.fun - 1e-9
    assert fit.loglik == pytest.approx(-best.fun, abs=1e-3)


@pytest.fixture(scope="module")
def table():
    rng = np.random.default_rng(3)
    frame = pd.DataFrame({"x": rng.normal(size=120), "g": rng.choice(list("abc"), 120)})
    eta = 0.3 + 0.6 * frame["x"] - 0.5 * (frame["g"] == "b")
    p = stats.logistic.cdf(eta)
    return frame.assign(
        real=eta + rng.standard_t(3, 120),
        yes=rng.binomial(1, p),
        hits=rng.binomial(9, p),
        share=rng.beta(8 * p, 8 * (1 - p)),
        size=rng.gamma(3, np.exp(eta) / 3),
    )


LOG_GAMMA = sm.families.Gamma(sm.families.links.Log())
# For each regression: its response, its further arguments, and the same fit by statsmodels.
PEERS = {
    "linear": ("real", {}, lambda d: smf.ols("real ~ x + g", d).fit()),
    "lognormal": ("size", {}, lambda d: smf.ols("np.log(size) ~ x + g", d).fit()),
    "probit": ("yes", {}, lambda d: smf.probit("yes ~ x + g", d).fit(disp=0)),
    "logistic": (
        "hits",
        {"trials": 9},
        lambda d: smf.glm("hits + I(9 - hits) ~ x + g", d, family=sm.families.Binomial()).fit(),
    ),
    "gamma": (
        "size",
        {},
        lambda d: smf.glm("size ~ x + g", d, family=LOG_GAMMA).fit(tol=1e-13),
    ),
    "beta": (
        "share",
        {},
        lambda d: BetaModel.from_formula("share ~ x + g", d).fit(method="newton", disp=0),
    ),
}


@pytest.mark.slow
@pytest.mark.parametrize("name", PEERS)
def test_regressions_agree_with_statsmodels(name, table):
    response, options, peer = PEERS[name]
    model = getattr(models, f"{name}_regression")(table, f"{response} ~ x + g", **options)
    beta = ppmle.fit(model, check=False).estimates["beta"].to_series()
    np.testing.assert_allclose(beta, peer(table).params[beta.index], rtol=1e-6)


def test_predictions_for_new_rows_agree_with_statsmodels(table):
    model = models.poisson_regression(table, "hits ~ x + g + offset(log(size))")
    rows = table.iloc[[7, 2]]
    found = ppmle.fit(model, check=False).predict(models.new_data(model, rows))
    peer = smf.glm(
        "hits ~ x + g", table, family=sm.families.Poisson(), exposure=table["size"]
    ).fit()
    np.testing.assert_allclose(found["mean"], peer.predict(rows, exposure=rows["size"]), rtol=1e-6)


def test_student_t_regression_agrees_with_scipy(table):
    fit = ppmle.fit(models.student_t_regression(table, "real ~ x"), check=False)
    y = table["real"].to_numpy()
    x = table["x"].to_numpy()

    def loss(values):
        intercept, slope, sigma, nu = values
        return -stats.t.logpdf(y, nu, intercept + slope * x, sigma).sum()

    best = optimize.minimize(loss, [0.3, 0.6, 1, 3])
    assert fit.loglik == pytest.approx(-best.fun, abs=1e-7)


def test_censored_gamma_agrees_with_scipy():
    x = FAMILIES["gamma"].draw(80)
    fit = ppmle.fit(models.gamma(np.minimum(x, 5), censor_above=5), check=False)
    censored = stats.CensoredData(x[x < 5], right=[5] * np.count_nonzero(x >= 5))
    shape, _, scale = stats.gamma.fit(censored, floc=0)
    found = [fit.estimates["alpha"], fit.estimates["beta"]]
    np.testing.assert_allclose(found, [shape, 1 / scale], rtol=1e-4)


@pytest.mark.parametrize("order", [1, 2])
def test_ar_agrees_with_statsmodels(order):
    x = sm.datasets.sunspots.load_pandas().data["SUNACTIVITY"].to_numpy()[:120]
    fit = ppmle.fit(models.ar(x, order), check=False)
    peer = sm.tsa.ARIMA(x, order=(order, 0, 0)).fit()
    assert fit.status == "ok"
    assert peer.llf - 1e-9 <= fit.loglik < peer.llf + 1e-3
    np.testing.assert_allclose(fit.estimates["rho"], peer.arparams, atol=1e-3)
    assert fit.nobs == len(x)
