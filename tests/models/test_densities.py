"""The catalogue's densities and draws against scipy, without the rest of ppmle."""

import numpy as np
import pymc as pm
import pytest
from scipy import stats
from statsmodels.tsa.arima.model import ARIMA

from ppmle import models
from ppmle.models.distributions import GenExtreme, GenPareto
from tests.models.families import FAMILIES


@pytest.mark.parametrize("name", FAMILIES)
def test_density_is_scipys(name, loglik):
    family = FAMILIES[name]
    x = family.draw(20)
    model = getattr(models, name)(x, **family.arguments)
    assert [variable.name for variable in model.free_RVs] == list(family.truth)
    assert loglik(model, family.truth) == pytest.approx(family.logp(x).sum(), rel=1e-9)


@pytest.mark.parametrize("xi", [-0.4, 0.0, 1e-3])
@pytest.mark.parametrize("pareto", [False, True])
def test_extreme_value_functions(pareto, xi):
    family = GenPareto if pareto else GenExtreme
    ours = family.dist(1.0, 2.0, xi)
    theirs = stats.genpareto(xi, 1, 2) if pareto else stats.genextreme(-xi, 1, 2)
    x = np.array([-7.0, 0.5, 1.5, 4.0, 30.0])
    p = np.array([0.01, 0.5, 0.99])
    pairs = [
        (pm.logp(ours, x), theirs.logpdf(x)),
        (pm.logcdf(ours, x), theirs.logcdf(x)),
        (pm.logccdf(ours, x), theirs.logsf(x)),
        (pm.icdf(ours, p), theirs.ppf(p)),
    ]
    with np.errstate(all="ignore"):
        for graph, expected in pairs:
            np.testing.assert_allclose(graph.eval(), expected, rtol=1e-9, atol=1e-15)
    draws = pm.draw(family.dist(1.0, 2.0, xi, size=2000), random_seed=1)
    assert stats.kstest(draws, theirs.cdf).pvalue > 0.01


@pytest.mark.slow
@pytest.mark.parametrize("name", ["normal", "weibull", "gev", "poisson"])
def test_censoring_inside_truncation(name, loglik):
    family = FAMILIES[name]
    frozen = family.scipy(**family.truth)
    start, low, high = frozen.ppf([0.1, 0.3, 0.8])
    x = family.draw(40)
    x = np.clip(x[x >= start], low, high)
    step = 1 if name == "poisson" else 0  # a count's limit is itself a possible value
    terms = np.select(
        [x == low, x == high],
        [np.log(frozen.cdf(low) - frozen.cdf(start - step)), frozen.logsf(high - step)],
        family.logp(x),
    )
    model = getattr(models, name)(x, truncate_below=start, censor_below=low, censor_above=high)
    expected = np.sum(terms - frozen.logsf(start - step))
    assert loglik(model, family.truth) == pytest.approx(expected, rel=1e-9)


def test_events_and_late_entry(loglik):
    time = np.array([0.3, 0.5, 0.5, 0.9, 1.4])
    event = np.array([1, 0, 1, 0, 1])
    entry = np.array([0.0, 0.2, 0.1, 0.0, 0.6])
    frozen = stats.weibull_min(2.3, scale=0.7)
    terms = np.where(event, frozen.logpdf(time), frozen.logsf(time)) - frozen.logsf(entry)
    model = models.weibull(time, event=event, truncate_below=entry)
    assert loglik(model, {"alpha": 2.3, "beta": 0.7}) == pytest.approx(terms.sum(), rel=1e-9)


def test_mixture_density(loglik):
    x = FAMILIES["normal"].draw(20)
    point = {"w": [0.2, 0.5, 0.3], "mu": [-1, 0.5, 3], "sigma": [1, 2, 0.5]}
    expected = np.log(stats.norm(point["mu"], point["sigma"]).pdf(x[:, None]) @ point["w"]).sum()
    assert loglik(models.normal_mixture(x, 3), point) == pytest.approx(expected, rel=1e-9)


@pytest.mark.parametrize("rho", [[0.6], [0.5, -0.3, 0.2]])
def test_ar_likelihood_is_the_exact_one(rho, loglik):
    x = FAMILIES["normal"].draw(30)
    expected = ARIMA(x, order=(len(rho), 0, 0)).loglike(np.array([1.3, *rho, 2.1**2]))
    point = {"mu": 1.3, "rho": rho, "sigma": 2.1}
    assert loglik(models.ar(x, len(rho)), point) == pytest.approx(expected, rel=1e-9)


def test_ar_excludes_explosive_coefficients(loglik):
    model = models.ar(FAMILIES["normal"].draw(30), 2)
    assert loglik(model, {"mu": 0, "rho": [0.9, 0.3], "sigma": 1}) == -np.inf
