"""The table of a paper."""

import numpy as np
import pymc as pm
import pytest
from numpy.testing import assert_allclose

import ppmle
from tests import cases, hierarchies
from tests.fits import irregular, regular
from tests.fitted_cases import fitted

COLUMNS = ["estimate", "se", "lower", "upper", "statistic", "df", "p"]


def test_against_the_summary_of_a_glm():
    # R 4.2: coef(summary(glm(low ~ ., binomial))).
    table = fitted("logistic_birthwt").table(["beta[lwt]", "beta[smoke]"], level=0.9)
    assert list(table.columns) == COLUMNS
    expected = [
        [-0.01544710001, 0.006586794418, -2.345162005, np.inf, 0.019018813729],
        [0.64753972165, 0.336650214166, 1.923479310, np.inf, 0.054419882449],
    ]
    assert_allclose(table.drop(columns=["lower", "upper"]), expected, 1e-6)
    assert_allclose(table["upper"] - table["estimate"], 1.644853627 * table["se"])


@pytest.mark.slow
def test_profiles_against_confint_and_drop1():
    table = fitted("logistic_birthwt").table(["beta[lwt]", "beta[ui]"], method="profile")
    # MASS 7.3 interpolates its profiles, to about four decimals.
    limits = [[-0.029197407, -0.003201098], [0.007475384, 1.760918259]]
    assert_allclose(table[["lower", "upper"]], limits, atol=1e-4)
    assert_allclose(table["statistic"], [-np.sqrt(6.2639610), np.sqrt(3.9064938)], 1e-6)
    assert_allclose(table["p"], [0.0123218, 0.0480998], 1e-5)


def test_clustered_errors_against_statsmodels():
    groups = np.arange(189) % 20
    table = fitted("logistic_birthwt").table("beta[smoke]", kind="cluster", groups=groups)
    # statsmodels 0.15.0: Logit.fit(cov_type="cluster", cov_kwds={"use_correction": False, ...}).
    expected = [0.647539722, 0.260014792, 0.137920093, 1.15715935, 2.4903957, np.inf, 0.012760094]
    assert_allclose(table.iloc[0], expected, 1e-6)


@pytest.mark.slow
def test_a_mixed_model_against_glmmtmb():
    table = regular(hierarchies.cbpp(), quadrature=1, check=False).table()
    # glmmTMB 1.1.5: summary() and confint().
    row = [
        -0.9923322929,
        0.306642495,
        -1.5933405391,
        -0.3913240466,
        -3.236121246,
        np.inf,
        1.21166e-3,
    ]
    assert_allclose(table.loc["beta[1]"], row, 1e-4)
    assert_allclose(table.loc["tau", "estimate"], 0.6422616722, 1e-4)
    assert table.loc["tau", ["statistic", "df", "p"]].isna().all()  # zero is on the edge


@pytest.mark.slow
def test_bootstrap_errors_and_limits():
    x = cases.data("normal_mle2")["x"][:50]
    fit = regular(ppmle.models.normal(x), check=False)
    table = fit.table(method="bootstrap")
    assert_allclose(table[["lower", "upper"]], fit.confint(method="bootstrap"))
    assert_allclose(table.loc["mu", "se"], x.std(ddof=0) / np.sqrt(50), 0.05)  # 3 Monte Carlo SEs
    assert_allclose(table.loc["mu", "statistic"], x.mean() / table.loc["mu", "se"])


@pytest.mark.slow
def test_no_ratio_is_referred_to_chi_squared_where_a_parameter_drops_out():
    x = np.linspace(-3, 3, 30)
    y = 2 * np.exp(-(x**2)) + np.random.default_rng(0).normal(0, 0.3, 30)
    with pm.Model() as model:
        bump = pm.Normal("height") * pm.math.exp(-((x - pm.Uniform("place", -2, 2)) ** 2))
        pm.Normal("y", bump, 0.3, observed=y)
    table = regular(model, check=False).table(method="profile")
    assert table["p"].isna().tolist() == [True, False]
    assert table.loc["height", "lower"] > 0


def test_an_element_on_an_edge():
    with pm.Model() as model:
        pm.Normal("y", pm.HalfFlat("mu", shape=2), 1, observed=[2.0, -1])
    fit = irregular(model, "boundary", check=False)
    assert fit.table().loc["mu[1]", "se":].isna().all()
    assert_allclose(fit.table("mu[1]", method="profile")["upper"], np.sqrt(1 + 3.841459) - 1, 1e-4)
    with pytest.raises(ppmle.InferenceError, match='method="profile"'):
        fit.table("mu[1]")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"level": 95}, "level must lie"),
        ({"method": "exact"}, "Unknown method"),
        ({"kind": "cluster"}, "needs groups"),
        ({"method": "profile", "kind": "sandwich"}, "Wald intervals only"),
        ({"var_names": "gamma"}, "Unknown name"),
    ],
)
def test_bad_arguments(options, message):
    with pytest.raises(ppmle.InputError, match=message):
        fitted("logistic_birthwt").table(**options)
