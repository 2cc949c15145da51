"""Fits of hierarchical models, and the rest of the library on their marginal likelihood."""

from functools import cache

import numpy as np
import pymc as pm
import pytensor.tensor as pt
import pytest
from scipy import stats

import ppmle
from ppmle.fitting import warm_start
from tests import cases, hierarchies
from tests.fits import flat, irregular, named, regular

FOUR = np.array([-2.0, -1, 1, 2])
ROWS = np.arange(60)
GROUP = ROWS // 5
TIME = ROWS % 5 - 2.0


@cache
def cbpp(points=None):
    return regular(hierarchies.cbpp(), quadrature=points)


def assert_matches(fit, expected):
    assert fit.loglik == pytest.approx(expected["loglik"], rel=1e-9)
    names = list(expected["estimates"])
    np.testing.assert_allclose(
        flat(fit.estimates, *names), flat(expected["estimates"], *names), 1e-6
    )
    np.testing.assert_allclose(
        flat(fit.se(), *names), flat(expected["se"]["hessian"], *names), 1e-5
    )


@pytest.mark.parametrize("centred", [True, False])
def test_both_forms_of_a_normal_hierarchy(centred):
    fit = regular(hierarchies.normal_means(FOUR, 1, centred))
    assert float(fit.estimates["tau"]) == pytest.approx(np.sqrt(1.5), 1e-9)
    assert fit.loglik == pytest.approx(stats.norm.logpdf(FOUR, 0, np.sqrt(2.5)).sum(), 1e-12)
    assert "Integrated out exactly, being Gaussian: u" in str(fit)
    assert fit.reference.independent


def test_a_non_centred_model_with_nothing_latent_is_not_ok():
    with pytest.warns(ppmle.PpmleWarning, match=r"latent=\['u_z'\]"):
        fit = ppmle.fit(hierarchies.normal_means(FOUR, 1, centred=False), latent=[], check=False)
    assert fit.status != "ok"


@pytest.mark.slow
@pytest.mark.parametrize("form", ["lkj", "cov", "non-centred"])
def test_sleepstudy(form):
    fit = regular(hierarchies.sleepstudy(form))
    expected = cases.expected("lmm_sleepstudy")
    assert_matches(fit, expected)
    assert fit.reference.independent
    modes = fit.conditional_modes("b")["mode"]
    np.testing.assert_allclose(modes, np.ravel(expected["conditional_modes"]["b"]), 1e-6)
    if form == "cov":
        exact = fit.se("expected")
        assert "note" not in exact.attrs
        errors = flat(exact, "beta", "tau", "rho", "sigma")
        truth = flat(expected["se"]["expected"], "beta", "tau", "rho", "sigma")
        np.testing.assert_allclose(errors, truth, 1e-7)


@pytest.mark.parametrize("points", [None, 25, 1])
def test_cbpp(points):
    fit = cbpp(points)
    expected = cases.expected("glmm_cbpp")
    expected = expected["laplace"] if points == 1 else expected
    assert_matches(fit, expected)
    assert ("Laplace approximation: b" if points == 1 else "Gauss-Hermite") in str(fit)
    assert fit.reference.independent
    robust = fit.se("cluster", groups=cases.data("glmm_cbpp")["herd"])
    clustered = flat(expected["se"]["cluster"], "beta", "tau")
    np.testing.assert_allclose(flat(robust, "beta", "tau"), clustered, 1e-5)
    np.testing.assert_allclose(fit.confint("tau").values[0], expected["profile95"]["tau"], 1e-5)


@pytest.mark.parametrize("centred", [True, False])
def test_eight_schools(centred):
    y, sigma = hierarchies.SCHOOLS
    fit = irregular(hierarchies.normal_means(y, sigma, centred), "boundary")
    assert (named(fit), float(fit.estimates["tau"])) == ({"tau"}, 0)
    assert float(fit.estimates["mu"]) == pytest.approx(np.average(y, weights=sigma**-2), 1e-9)
    assert float(fit.se()["mu"]) == pytest.approx((sigma**-2).sum() ** -0.5, 1e-9)
    assert fit.reference.independent
    assert fit.confint("tau").values[0, 0] == 0


def test_a_binary_variance_of_zero():
    with pm.Model() as model:
        b = pm.Normal("b", pm.Normal("mu"), pm.HalfNormal("tau"), shape=12)
        pm.Bernoulli("y", logit_p=b[GROUP], observed=ROWS % 2)
    assert irregular(model, "boundary").loglik == pytest.approx(60 * np.log(0.5), 1e-12)


def test_a_series_with_no_innovations():
    with pm.Model() as model:
        first = pm.Normal.dist(0, 3)
        level = pm.GaussianRandomWalk("level", 0, pm.HalfNormal("tau"), init_dist=first, steps=59)
        pm.Normal("y", level, 1, observed=(-1.0) ** ROWS)
    assert float(irregular(model, "boundary").estimates["tau"]) == 0


@pytest.mark.slow
def test_a_correlation_of_one():
    rng = np.random.default_rng(0)
    b, noise = rng.normal(size=(2, 12))
    y = b[GROUP] * (1 + 0.5 * TIME) + noise[GROUP] * np.tile([1, -1, 0, -1, 1], 12)
    fits = [irregular(hierarchies.slopes(GROUP, TIME, y, f), "boundary") for f in ("lkj", "cov")]
    assert fits[0].loglik == pytest.approx(fits[1].loglik, 1e-10)
    assert [float(fit.estimates["rho"]) for fit in fits] == pytest.approx([1, 1])


def test_an_effect_for_each_normal_row_is_unidentified():
    with pm.Model() as model:
        u = pm.Normal("u", pm.Normal("mu"), pm.HalfNormal("tau"), shape=4)
        pm.Normal("y", u, pm.HalfNormal("sigma"), observed=FOUR)
    assert named(irregular(model, "unidentified")) == {"tau", "sigma"}


@pytest.mark.slow
def test_a_large_model_is_started_from_the_pooled_fit(monkeypatch):
    thorough = cbpp()
    monkeypatch.setattr(warm_start, "_DEAR", 0)
    assert regular(hierarchies.cbpp(), check=False).loglik == pytest.approx(thorough.loglik, 1e-12)


@pytest.mark.slow
def test_weights_and_missing_values_are_repeated_and_dropped_rows():
    rng = np.random.default_rng(0)
    y = rng.poisson(np.exp(rng.normal(size=12)[GROUP]))
    counts = rng.integers(3, size=60)

    def loglik(rows, **options):
        with pm.Model() as model:
            b = pm.Normal("b", pm.Normal("mu"), pm.HalfNormal("tau"), shape=12)
            pm.Poisson("y", pt.exp(b[GROUP[rows]]), observed=y[rows])
        return regular(model, **options).loglik

    assert loglik(ROWS, weights=counts) == pytest.approx(loglik(np.repeat(ROWS, counts)), 1e-9)


@pytest.mark.filterwarnings("ignore::pymc.exceptions.ImputationWarning")
def test_an_imputed_covariate():
    """With y always seen, the bivariate normal's likelihood factors (Anderson, 1957)."""
    rng = np.random.default_rng(0)
    x = rng.normal(size=60)
    y = rng.normal(1 + x)
    seen = ROWS % 3 > 0
    with pm.Model() as model:
        whole = pm.Normal("x", pm.Flat("m"), pm.HalfFlat("s"), observed=np.where(seen, x, np.nan))
        pm.Normal("y", pm.Flat("a") + pm.Flat("b") * whole, pm.HalfFlat("sigma"), observed=y)
    left = x[seen] - np.polyval(np.polyfit(y[seen], x[seen], 1), y[seen])
    truth = sum(stats.norm.logpdf(v, v.mean(), v.std()).sum() for v in (y, left))
    assert regular(model).loglik == pytest.approx(truth, 1e-10)


def test_mixture_indicators_give_the_mixture():
    y = cases.data("mixture_faithful").iloc[:, 0].to_numpy()
    with pm.Model() as model:
        k = pm.Categorical("k", pm.Dirichlet("w", np.ones(2)), shape=len(y))
        pm.Normal("y", pm.Flat("mu", shape=2)[k], pm.HalfFlat("sigma", shape=2)[k], observed=y)
    fit = regular(model)
    assert fit.loglik == pytest.approx(cases.expected("mixture_faithful")["loglik"], 1e-9)
    assert "Summed out exactly: k" in str(fit)
    assert fit.reference.independent
    w, mu, sigma = (fit.estimates[name].values for name in ("w", "mu", "sigma"))
    joint = w * stats.norm.pdf(y[:, None], mu, sigma)
    table = fit.conditional_modes()
    assert (table["mode"] == joint.argmax(1)).all()
    np.testing.assert_allclose(table["probability"], joint.max(1) / joint.sum(1))


@pytest.mark.slow
@pytest.mark.parametrize("centred", [False, True])
def test_bambi_group_specific_terms(centred):
    bambi = pytest.importorskip("bambi")
    formula = "p(incidence, size) ~ period2 + period3 + period4 + (1|herd)"
    model = bambi.Model(formula, cases.data("glmm_cbpp"), "binomial", noncentered=not centred)
    model.build()
    fit = regular(model, check=False)
    assert fit.loglik == pytest.approx(cbpp().loglik, 1e-9)
    ours = fit.conditional_modes("1|herd").values
    np.testing.assert_allclose(ours, cbpp().conditional_modes().values, 1e-5)


def test_a_variance_is_tested_on_its_boundary():
    fit = cbpp()
    null = regular(hierarchies.cbpp(), fixed={"tau": 0}, check=False)
    test = ppmle.lr_test(fit, null)
    assert test.statistic == pytest.approx(2 * (fit.loglik - null.loglik))
    assert test.pvalue == pytest.approx(stats.chi2.sf(test.statistic, 1) / 2)


def test_a_study_redraws_the_effects():
    model = hierarchies.normal_means(np.zeros(12), 1)
    study = ppmle.simulate(model, {"mu": 1, "tau": 1}, replicates=200, seed=1, progress=False)
    # Each y is normal with variance 1 + tau², so the estimates have a closed form.
    y = np.stack([study.data(k)["y"] for k in range(0, 200, 10)])
    tau = study.estimates["tau"].values.ravel()
    np.testing.assert_allclose(tau[::10], np.sqrt(np.maximum(y.var(1) - 1, 0)), 1e-6)
    assert (study.status.values.ravel() == np.where(tau > 0, "ok", "boundary")).all()
    assert float(study.estimates["mu"].var()) == pytest.approx(2 / 12, rel=0.3)


def test_the_bootstrap_agrees_with_the_curvature():
    fit = regular(hierarchies.normal_means(3 * np.sin(ROWS), 1), check=False)
    spread = fit.bootstrap(replicates=100, progress=False).estimates.std("replicate")
    np.testing.assert_allclose(flat(spread, "mu", "tau"), flat(fit.se(), "mu", "tau"), 0.25)


@pytest.mark.slow
def test_an_engine_is_checked_on_the_joint_density():
    comparison = ppmle.compare(hierarchies.normal_means(FOUR, 1), engines=["scipy"])
    assert str(comparison).startswith("Only the joint density was checked in scipy; it agrees.")


@pytest.mark.slow
def test_logit_normal_effects_are_the_sigmoid_of_normal_ones():
    fits = []
    for effects in (pm.LogitNormal, lambda *a, **k: pm.math.sigmoid(pm.Normal(*a, **k))):
        with pm.Model() as model:
            p = effects("p", pm.Flat("mu"), pm.HalfFlat("tau"), shape=6)
            pm.Binomial("y", 30, p, observed=[3, 9, 15, 22, 12, 7])
        fits.append(ppmle.fit(model))
    assert fits[0].loglik == pytest.approx(fits[1].loglik, abs=1e-6)
    assert fits[0].reference.agrees
