"""Quantile residuals and the tests of fit, against scipy."""

import numpy as np
import pymc as pm
import pytensor.tensor as pt
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import ppmle
from ppmle import models
from tests import cases
from tests.fits import values
from tests.fitted_cases import fitted, quiet


def test_statistics_and_p_values_agree_with_scipy():
    x = stats.gamma.rvs(1.3, size=60, random_state=4)
    fit = quiet(models.exponential(x))
    assert_allclose(fit.residuals(), stats.norm.ppf(stats.expon.cdf(x / x.mean())))
    table = fit.goodness_of_fit(replicates=3999)
    for ours, theirs in (("ks", "ks"), ("anderson_darling", "ad")):
        peer = stats.goodness_of_fit(
            stats.expon, x, known_params={"loc": 0}, statistic=theirs, n_mc_samples=3999, rng=0
        )
        assert table["statistic"][ours] == pytest.approx(peer.statistic)
        assert table["pvalue"][ours] == pytest.approx(peer.pvalue, abs=0.03)


def test_a_wrong_model_is_rejected_and_a_right_one_is_not():
    assert (fitted("poisson_offset_epil").goodness_of_fit(replicates=99)["pvalue"] == 0.01).all()
    assert (fitted("pareto_income").goodness_of_fit(replicates=99)["pvalue"] > 0.05).all()


def test_residuals_lie_within_the_jump():
    fit = fitted("negbin_quine")
    y = cases.data("negbin_quine")["days"]
    alpha = float(fit.estimates["alpha"])
    mu = fit.estimates["mu"].values
    below, upto = (stats.nbinom.cdf(k, alpha, alpha / (alpha + mu)) for k in (y - 1, y))
    share = (stats.norm.cdf(fit.residuals()) - below) / (upto - below)
    assert ((share > 0) & (share < 1)).all()
    assert stats.kstest(share, "uniform").pvalue > 0.01
    assert fit.residuals(seed=1).equals(fit.residuals(seed=1))


def test_censored_residuals_are_normal():
    x = stats.weibull_min.rvs(1.5, size=600, random_state=0)
    residuals = quiet(models.weibull(np.minimum(x, 1), censor_above=1)).residuals()
    assert stats.kstest(residuals, "norm").pvalue > 0.05


def test_a_density_with_no_cdf_is_integrated():
    x = stats.gumbel_r.rvs(5000, 1000, size=25, random_state=1)
    with pm.Model() as model:
        pm.CustomDist(
            "y",
            pm.Flat("m"),
            pm.HalfFlat("s"),
            logp=lambda v, m, s: -pt.log(s) - (v - m) / s - pt.exp(-(v - m) / s),
            observed=x,
        )
    fit = quiet(model, start={"m": 5000, "s": 1000})
    exact = stats.gumbel_r(*values(fit))
    assert_allclose(fit.residuals(), stats.norm.ppf(exact.cdf(x)), atol=1e-7)
    assert fit.quantile(0.9, method="wald")["estimate"][0.9] == pytest.approx(exact.ppf(0.9))


def test_a_frequency_table_is_tested_as_its_rows():
    deaths = np.arange(5)
    years = np.array([109, 65, 22, 3, 1])
    tables = [
        fit.goodness_of_fit(replicates=99)
        for fit in (
            quiet(models.poisson(deaths), weights=years),
            quiet(models.poisson(np.repeat(deaths, years))),
        )
    ]
    assert_allclose(*tables)


def test_missing_rows_keep_their_places():
    with pm.Model() as model, pytest.warns(pm.exceptions.ImputationWarning):
        pm.Normal("y", pm.Flat("mu"), 1, observed=np.array([1, np.nan, 2, 6]))
    assert_allclose(quiet(model).residuals(), [-2, np.nan, -1, 3])


def test_a_vector_is_refused():
    with pm.Model() as model:
        mean = pm.Normal("mu", shape=3)
        pm.MvNormal("y", mean, np.eye(3), observed=np.random.default_rng(0).normal(size=(10, 3)))
    fit = quiet(model)
    with pytest.raises(ppmle.InferenceError, match="whole vector"):
        fit.residuals()
    assert len(fit.plot().axes) == 3
