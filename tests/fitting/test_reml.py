"""REML, against lmerTest, glmmTMB, nlme and closed forms.

R's figures are from lme4 1.1-31, lmerTest 3.1-3 and glmmTMB 1.1.5. lmer was run with bobyqa and
rhoend = 1e-12, which settles about six digits.
"""

from functools import cache

import numpy as np
import pymc as pm
import pytensor.tensor as pt
import pytest
from numpy.testing import assert_allclose
from scipy import stats
from scipy.optimize import minimize_scalar

import ppmle
from ppmle.numerics.integration.restricted import Spread
from tests import cases
from tests.fits import flat, irregular, regular

pytestmark = pytest.mark.slow

SLEEP = cases.data("lmm_sleepstudy")
_ROW = np.arange(len(SLEEP))
# An unbalanced part of it, with 115 rows.
PART = SLEEP[((_ROW**2 + _ROW // 7) % 5 != 0) & ~((_ROW < 60) & (SLEEP.days > 5))]
Y = PART.reaction.to_numpy()
DAYS = PART.days.to_numpy()
LATE = 1.0 * (DAYS >= 5)
SUBJECT = np.unique(PART.subject, return_inverse=True)[1]
X = np.column_stack([np.ones(len(Y)), DAYS, LATE])


def reml(model, **options):
    return regular(model, estimator="reml", **options)


def intercepts(columns=3, *, group=SUBJECT, y=Y):
    """Return a regression on some of X, with a random intercept for each ``group`` if given."""
    with pm.Model() as model:
        design = pm.Data("X", X[:, :columns])
        mean = design @ pm.Normal("beta", shape=columns)
        if group is not None:
            mean += pm.Normal("b", 0, pm.HalfNormal("tau"), shape=len(set(group)))[group]
        pm.Normal("y", mean, pm.HalfNormal("sigma"), observed=y)
    return model


@cache
def mixed():
    return reml(intercepts())


@cache
def plain():
    return reml(intercepts(group=None))


def least_squares(design, y):
    """Return the coefficients, the root of their covariance, and the residual variance."""
    q, r = np.linalg.qr(design)
    beta = np.linalg.solve(r, q.T @ y)
    variance = ((y - design @ beta) ** 2).sum() / (len(y) - len(beta))
    return beta, np.linalg.inv(r) * np.sqrt(variance), variance


def test_sleepstudy():
    # lmer(reaction ~ days + (days | subject)), polished by Newton's method on its criterion.
    subject = np.unique(SLEEP.subject, return_inverse=True)[1]
    days = SLEEP.days.to_numpy()
    with pm.Model() as model:
        beta = pm.Normal("beta", [250, 0], [100, 20])
        tau = pm.HalfNormal("tau", [50, 10])
        rho = pm.Uniform("rho", -1, 1)
        cov = pt.outer(tau, tau) * pt.stack([[1, rho], [rho, 1]])
        b = pm.MvNormal("b", beta, cov=cov, shape=(18, 2))
        mean = b[subject, 0] + b[subject, 1] * days
        pm.Normal("y", mean, pm.HalfNormal("sigma", 50), observed=SLEEP.reaction)
    fit = reml(model)
    table = fit.table()
    estimates = [251.405104848, 10.4672859596, 24.7404514644, 5.92213310373, 0.0655513196550]
    errors = [6.82455653207, 1.54578889629, 5.83624462737, 1.24803525559, 0.325024285511]
    assert_allclose(fit.loglik, -871.8141359792455, 1e-10)
    assert_allclose(table["estimate"], [*estimates, 25.5918156267], 1e-7)
    assert_allclose(table["se"], [*errors, 1.50801219771], 1e-7)
    assert_allclose(table["df"][:2], 17, 1e-7)
    assert_allclose(table["p"][:2], [1.17088754e-17, 3.26378807e-06], 1e-6)
    assert "6.77  17.0  3.3e-06" in str(fit)
    assert "REML criterion 1743.628" in str(fit)


def test_unbalanced_slopes_in_the_non_centred_form():
    # lmer(reaction ~ days + late + (days | subject)), with contest1D and contestMD.
    with pm.Model() as model:
        root, _, _ = pm.LKJCholeskyCov("L", n=2, eta=1, sd_dist=pm.HalfNormal.dist(10))
        b = pm.Normal("z", shape=(18, 2)) @ root.T
        mean = X @ pm.Normal("beta", shape=3) + b[SUBJECT, 0] + b[SUBJECT, 1] * DAYS
        pm.Normal("y", mean, pm.HalfNormal("sigma", 10), observed=Y)
    fit = reml(model, check=False).derive(gain=lambda p: 5 * p["beta"][1] + p["beta"][2])
    table = fit.table(["beta", "gain"])
    assert_allclose(fit.loglik, -537.535396465, 1e-10)
    assert_allclose(table["estimate"], [249.578123, 11.2137221, -2.58853833, 53.4800723], 1e-6)
    assert_allclose(table["se"], [7.02554327, 2.14822692, 7.88559961, 9.35448080], 1e-6)
    assert_allclose(table["df"], [17.6304159, 25.0221847, 76.8811620, 13.4943887], 1e-5)
    assert_allclose(table.loc["gain", ["lower", "upper"]], [33.3459511, 73.6141935], 1e-6)
    test = ppmle.wald_test(fit, ["beta[1]", "beta[2]"])
    assert_allclose([test.statistic, test.pvalue], [17.7956255, 3.62993793e-05], 1e-5)


def test_crossed_factors_with_scalar_coefficients_and_other_scales():
    # lmer(reaction ~ late + (1 | subject) + (1 | days))
    with pm.Model() as model:
        intercept = pm.Uniform("intercept", -1000, 1000)
        by_subject = pm.Normal("a", intercept, pt.sqrt(pm.HalfNormal("variance")), shape=18)
        by_day = pm.HalfNormal("tau") * pm.Normal("z", shape=10)
        mean = by_subject[SUBJECT] + by_day[DAYS] + pm.Normal("late") * LATE
        pm.Normal("y", mean, pt.exp(pm.Normal("log_sigma")), observed=Y)
    fit = reml(model)
    table = fit.table(["intercept", "late"])
    assert_allclose(fit.loglik, -563.692103464, 1e-10)
    assert_allclose(flat(fit.estimates, "variance", "tau"), [1127.36583, 17.2645901], 1e-6)
    assert_allclose(table["se"], [11.5644937, 12.2209153], 1e-6)
    assert_allclose(table["df"], [18.3115314, 8.05074684], 1e-5)


def test_a_regression_is_least_squares():
    fit = plain()
    beta, root, variance = least_squares(X, Y)
    errors = np.linalg.norm(root, axis=1)
    t = stats.t(len(Y) - 3)
    limits = beta[:, None] + errors[:, None] * t.ppf([0.025, 0.975])
    assert_allclose(fit.estimates["sigma"] ** 2, variance, 1e-8)
    for method in ("wald", "profile"):
        table = fit.table("beta", method=method)
        assert_allclose(table[["lower", "upper"]], limits, 1e-6)
        assert_allclose(table["df"], len(Y) - 3, 1e-8)
        assert_allclose(table["p"], 2 * t.sf(np.abs(beta / errors)), 1e-5)

    first = fit.predict().iloc[0]
    error = np.linalg.norm(X[0] @ root)
    assert_allclose(first["mean_upper"] - first["mean"], t.ppf(0.975) * error, 1e-7)
    # The prediction limits are simulated.
    width = 2 * t.ppf(0.975) * np.sqrt(variance + error**2)
    assert_allclose(first["upper"] - first["lower"], width, 2e-3)


def test_nearly_dependent_columns():
    year = 2000.0 + DAYS
    design = np.column_stack([np.ones(len(Y)), year, year**2])
    with pm.Model() as model:
        pm.Normal("y", design @ pm.Normal("beta", shape=3), pm.HalfNormal("sigma"), observed=Y)
    fit = reml(model, check=False)
    _, root, variance = least_squares(design, Y)
    loglik = -(len(Y) - 3) * (np.log(2 * np.pi * variance) + 1) / 2
    loglik += np.log(np.abs(root.diagonal()) / np.sqrt(variance)).sum()
    assert_allclose(fit.loglik, loglik, 1e-9)
    assert_allclose(fit.se()["beta"], np.linalg.norm(root, axis=1), 1e-6)


def test_two_samples_give_welchs_test():
    with pm.Model() as model:
        mean = pm.Normal("mean")
        pm.Normal("a", mean, pm.HalfNormal("sd_a"), observed=Y[:8])
        pm.Normal("b", mean + pm.Normal("gap"), pm.HalfNormal("sd_b"), observed=Y[8:30])
    welch = stats.ttest_ind(Y[8:30], Y[:8], equal_var=False)
    row = reml(model).table("gap").iloc[0]
    assert_allclose(row[["statistic", "df", "p"]], [welch.statistic, welch.df, welch.pvalue], 1e-6)


def test_correlated_errors_with_every_parameter_in_one_vector():
    # nlme's gls(reaction ~ days, correlation = corAR1(form = ~ days | subject))
    days = np.arange(10)
    with pm.Model() as model:
        theta = pm.Normal("theta", shape=4)
        cov = pt.exp(2 * theta[1]) * pt.sigmoid(theta[3]) ** np.abs(days[:, None] - days)
        reactions = SLEEP.reaction.to_numpy().reshape(18, 10)
        pm.MvNormal("y", theta[0] + theta[2] * days, cov, observed=reactions)
    fit = reml(model, start={"theta": [250, 4, 10, 1]})
    assert_allclose(fit.loglik, -869.603009263, 1e-10)
    assert_allclose(fit.se()["theta"][[0, 2]], [11.2506400, 1.69941331], 1e-6)
    assert "theta[0] and theta[2]" in str(fit)


def test_weights_and_fixed_coefficients():
    weights = np.arange(len(Y)) % 3
    fit = reml(intercepts(group=None), weights=weights, fixed={"beta[2]": 5})
    rows = np.repeat(np.arange(len(Y)), weights)
    beta, root, _ = least_squares(X[rows, :2], Y[rows] - 5 * LATE[rows])
    table = fit.table(["beta[0]", "beta[1]"])
    assert_allclose(table["estimate"], beta, 1e-8)
    assert_allclose(table["se"], np.linalg.norm(root, axis=1), 1e-7)
    assert_allclose(table["df"], len(rows) - 2, 1e-7)


def test_a_variance_of_zero_leaves_least_squares():
    fit = irregular(intercepts(group=np.arange(len(Y)) % 3), "boundary", estimator="reml")
    assert_allclose(fit.table("beta"), plain().table("beta"), 1e-5)
    assert fit.confint("tau").iloc[0, 0] == 0


def test_a_binomial_mixed_model_is_glmmtmbs():
    herds = cases.data("glmm_cbpp")
    design = np.column_stack([np.ones(len(herds)), herds.filter(like="period")])
    with pm.Model() as model:
        b = pm.Normal("b", 0, pm.HalfNormal("tau"), shape=15)
        logit = design @ pm.Normal("beta", shape=4) + b[herds.herd.to_numpy() - 1]
        pm.Binomial("y", herds["size"].to_numpy(), logit_p=logit, observed=herds.incidence)
    fit = reml(model)
    table = fit.table("beta")
    assert_allclose([fit.loglik, fit.estimates["tau"]], [-93.1990671011, 0.681867279], 1e-7)
    assert_allclose(table["estimate"], [-1.36701519, -0.969348289, -1.10445412, -1.55188627], 1e-7)
    assert_allclose(table["se"], [0.237639735, 0.305501768, 0.325478729, 0.426486819], 1e-6)
    assert np.isinf(table["df"]).all()
    with pytest.raises(ppmle.InputError, match="only the Laplace"):
        ppmle.fit(model, estimator="reml", quadrature=5)


def test_a_dispersion_is_no_coefficient():
    rng = np.random.default_rng(0)
    counts = rng.negative_binomial(2, 1 / (1 + np.exp(rng.normal(1, 0.7, 18)[SUBJECT])))

    def model(prior):
        with pm.Model() as model:
            b = pm.Normal("b", prior("mu"), pm.HalfNormal("tau"), shape=18)
            alpha = pt.exp(pm.Normal("log_alpha"))
            pm.NegativeBinomial("y", mu=pt.exp(b[SUBJECT]), alpha=alpha, observed=counts)
        return model

    fit = reml(model(pm.Normal), check=False)
    by_hand = regular(model(pm.Flat), latent=["b", "mu"], quadrature=1, check=False)
    assert_allclose(fit.loglik, by_hand.loglik, 1e-9)


def test_predictions_take_the_degrees_of_freedom():
    fit = mixed()
    late = {"X": np.column_stack([X[:, :2], np.ones(len(Y))])}
    early = {"X": np.column_stack([X[:, :2], np.zeros(len(Y))])}
    # lmer(reaction ~ days + late + (1 | subject))
    half_width = stats.t(96.5479572).ppf(0.975) * 10.2594966
    for effects in ("fitted", "zero", "new"):
        row = fit.contrast(late, early, effects=effects).iloc[0]
        assert_allclose(row["upper"] - row["estimate"], half_width, 1e-6)


def test_the_profile_of_a_variance_component_is_the_restricted_likelihoods():
    def restricted(tau, sigma):
        cov = tau**2 * (SUBJECT[:, None] == SUBJECT) + sigma**2 * np.eye(len(Y))
        information = X.T @ np.linalg.solve(cov, X)
        beta = np.linalg.solve(information, X.T @ np.linalg.solve(cov, Y))
        volume = np.linalg.slogdet(information / (2 * np.pi))[1]
        return stats.multivariate_normal(X @ beta, cov).logpdf(Y) - volume / 2

    fit = mixed()
    for tau in fit.confint("tau").iloc[0]:
        best = minimize_scalar(lambda sigma, tau=tau: -restricted(tau, sigma), (20, 30))
        assert_allclose(2 * (fit.loglik + best.fun), stats.chi2(1).ppf(0.95), 1e-5)


def test_only_fits_with_the_same_fixed_effects_are_compared():
    test = ppmle.lr_test(mixed(), plain())
    assert_allclose(test.statistic, 2 * (-553.939791337 - plain().loglik), 1e-8)
    assert_allclose(test.pvalue, stats.chi2(1).sf(test.statistic) / 2, 1e-6)
    smaller = reml(intercepts(2, group=None), check=False)
    ordinary = regular(intercepts(group=None), check=False)
    for compare in (ppmle.lr_test, ppmle.bootstrap_lr_test, ppmle.ic_table):
        with pytest.raises(ppmle.InferenceError, match="same fixed effects"):
            compare(mixed(), smaller)
        with pytest.raises(ppmle.InferenceError, match="only one is by REML"):
            compare(mixed(), ordinary)
    with pytest.raises(ppmle.InferenceError, match="Use wald_test"):
        ppmle.lr_test(mixed(), "beta[2]")


def test_a_lone_intercept_is_the_same_design_with_and_without_effects():
    alone = reml(ppmle.models.normal(Y), check=False)
    assert ppmle.lr_test(reml(intercepts(1), check=False), alone).df == 1


def test_analyses_that_reml_lacks_say_so():
    with pytest.raises(ppmle.InferenceError, match="no expected kind"):
        mixed().se("expected")
    with pytest.raises(ppmle.InferenceError, match="not for REML"):
        ppmle.score_test(mixed(), "tau")
    with pytest.raises(ppmle.InferenceError, match="cannot be resampled"):
        mixed().bootstrap(groups=SUBJECT, replicates=10)


def test_refits_are_by_reml():
    # The variance is then unbiased, where maximum likelihood's falls short by 3 in 8.
    with pm.Model() as model:
        sigma = pm.HalfNormal("sigma")
        pm.Deterministic("variance", sigma**2)
        pm.Normal("y", X[:8] @ pm.Normal("beta", shape=3), sigma, observed=Y[:8])
    row = reml(model, check=False).bootstrap(replicates=999).summary().loc["variance"]
    assert abs(row["bias"]) < 3 * row["bias_mcse"] < 0.1 * row["estimate"]


def test_saving_keeps_the_degrees_of_freedom(tmp_path):
    fit = mixed()
    fit.save(tmp_path / "fit.nc")
    alone = ppmle.load(tmp_path / "fit.nc")
    assert str(alone) == str(fit)
    assert alone.table().equals(fit.table())
    assert len(ppmle.ic_table(alone, plain())) == 2
    restored = ppmle.load(tmp_path / "fit.nc", model=intercepts())
    assert_allclose(restored.confint("beta[2]"), fit.confint("beta[2]"), 1e-6)
    assert_allclose(restored.conditional_modes(), fit.conditional_modes(), 1e-6)


def test_the_cross_check_sees_a_wrong_determinant(monkeypatch):
    assert "REML's term" in plain().reference.message
    at_mode = Spread._at_mode
    monkeypatch.setattr(Spread, "_at_mode", lambda self, modes: at_mode(self, modes) + 0.01)
    with pytest.warns(ppmle.PpmleWarning, match="DISAGREES"):
        assert ppmle.fit(intercepts(group=None), estimator="reml").status == "failed"


def effects():
    return pm.Normal("u", 0, pm.HalfNormal("tau"), shape=18)[SUBJECT]


REFUSED = {
    "is neither": lambda a, b, s: pm.Bernoulli("y", logit_p=a + b * DAYS, observed=Y > 300),
    "neither": lambda a, b, s: pm.Censored(
        "y", pm.Normal.dist(a, s), None, 350, observed=np.minimum(Y, 350)
    ),
    "not linear in a, b": lambda a, b, s: pm.Normal("y", a * pt.exp(b * DAYS), s, observed=Y),
    "not linear in b": lambda a, b, s: pm.Poisson(
        "y", pt.exp(a + effects()) * pt.exp(b * DAYS), observed=DAYS
    ),
    "no free one": lambda a, b, s: pm.Normal("y", effects(), s, observed=Y),
    "variance too depends on a": lambda a, b, s: pm.Normal("y", a, a * s, observed=Y),
    "column of b": lambda a, b, s: pm.Normal("y", a + 2 * b + effects(), s, observed=Y),
    "has 2 for 2": lambda a, b, s: pm.Normal("y", a + b * DAYS[:2], s, observed=Y[:2]),
}


@pytest.mark.parametrize("message", REFUSED)
def test_models_for_which_reml_has_no_meaning(message):
    with pm.Model() as model:
        REFUSED[message](pm.Normal("a"), pm.Normal("b"), pm.HalfNormal("s"))
    with pytest.raises(ppmle.ModelError, match=message):
        ppmle.fit(model, estimator="reml")
