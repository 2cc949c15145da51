"""Interval censoring, against scipy's CensoredData and closed forms."""

import numpy as np
import pandas as pd
import pymc as pm
import pytest
from numpy.testing import assert_allclose
from scipy import optimize, stats

import ppmle
from ppmle import models
from tests.fits import flat, regular

# Exact, left-censored, right-censored and interval-censored, in turn.
START = np.array([1.2, 2.9, 4.1, 0, 0, 3, 5, 1, 1, 2, 2.5, 0.5])
END = np.array([1.2, 2.9, 4.1, 1, 2, np.inf, np.inf, 2, 3, 4, 3.0, 6])
POSITIVE_CASES = {
    "weibull": (stats.weibull_min, lambda alpha, beta: (alpha, 0, beta)),
    "gamma": (stats.gamma, lambda alpha, beta: (alpha, 0, 1 / beta)),
    "lognormal": (stats.lognorm, lambda mu, sigma: (sigma, 0, np.exp(mu))),
}


def tightly(function, start, args=(), disp=0):
    return optimize.fmin(function, start, args, xtol=1e-9, ftol=1e-13, disp=disp)


def confirmed(model, **options):
    fit = regular(model, **options)
    assert fit.reference.agrees, fit
    assert fit.reference.independent, fit
    return fit


def loglik(distribution, start, end):
    masses = distribution.cdf(end) - distribution.cdf(start)
    return np.log(np.where(start == end, distribution.pdf(start), masses)).sum()


@pytest.mark.slow
@pytest.mark.parametrize("name", POSITIVE_CASES)
def test_against_scipy(name):
    family, to_scipy = POSITIVE_CASES[name]
    fit = confirmed(getattr(models, name)(START, interval_end=END))
    expected = family.fit(
        stats.CensoredData.interval_censored(START, END), floc=0, optimizer=tightly
    )
    assert_allclose(to_scipy(*flat(fit.estimates, *fit.estimates)), expected, 1e-6)
    assert_allclose(fit.loglik, loglik(family(*expected), START, END))
    assert fit.nobs == 12


@pytest.mark.slow
def test_pymc_has_the_gradient_too():
    model = models.weibull(START, interval_end=END)
    gradient = model.compile_dlogp([model["beta"]], jacobian=False, mode="FAST_COMPILE")
    density = model.compile_logp(jacobian=False, mode="FAST_COMPILE")
    step = 1e-6
    here, below, above = ({"alpha_log__": 0.3, "beta_log__": 1 + h} for h in (0, -step, step))
    assert_allclose(gradient(here), (density(above) - density(below)) / (2 * step), 1e-6)


def test_grouped_exponential_data_are_geometric():
    counts = np.array([40, 25, 14, 9, 5])
    years = np.arange(5)
    fit = confirmed(models.exponential(years, interval_end=years + 1), weights=counts)
    mean = counts @ years / counts.sum()
    assert_allclose(fit.estimates["lam"], np.log(1 + 1 / mean))
    assert_allclose(fit.se()["lam"], (counts.sum() * mean * (1 + mean)) ** -0.5, 1e-6)


@pytest.mark.slow
def test_an_interval_far_in_the_upper_tail_keeps_its_digits():
    fit = regular(models.gamma(START, interval_end=END), check=False)
    at = stats.gamma(2, scale=0.01)
    masses = at.logsf(START[3:]) + np.log1p(-np.exp(at.logsf(END[3:]) - at.logsf(START[3:])))
    assert_allclose(
        fit.loglik_at({"alpha": 2, "beta": 100}), at.logpdf(START[:3]).sum() + masses.sum()
    )


@pytest.mark.slow
def test_an_interval_of_counts_includes_both_ends():
    start = np.array([0, 1, 3, 6, 2, 0])
    end = np.array([0, 2, 5, np.inf, 2, 3])
    fit = confirmed(models.poisson(start, interval_end=end))

    def deviance(mu):
        return -np.log(stats.poisson.cdf(end, mu) - stats.poisson.cdf(start - 1, mu)).sum()

    best = optimize.minimize_scalar(deviance, (1, 4))
    assert_allclose([fit.estimates["mu"], fit.loglik], [best.x, -best.fun], 1e-6)


@pytest.mark.slow
def test_with_truncation():
    """An exponential has no memory, so delayed entry only shifts it."""
    late = confirmed(models.exponential(START + 2, interval_end=END + 2, truncate_below=2))
    expected = stats.expon.fit(
        stats.CensoredData.interval_censored(START, END), floc=0, optimizer=tightly
    )
    assert_allclose(1 / late.estimates["lam"], expected[1], 1e-6)


@pytest.mark.slow
def test_a_regression_and_what_follows_it():
    rng = np.random.default_rng(0)
    x = rng.normal(size=60)
    start = np.floor(1 + x + rng.normal(size=60))
    end = np.where(start >= 3, np.inf, np.maximum(start + 1, -1))
    start = np.where(start < -1, -np.inf, np.minimum(start, 3))
    model = models.linear_regression(
        pd.DataFrame({"x": x, "y": start, "to": end}), "y ~ .", interval_end="to"
    )
    fit = confirmed(model)
    best = tightly(lambda t: -loglik(stats.norm(t[0] + t[1] * x, t[2]), start, end), [1, 1, 1])
    assert_allclose(flat(fit.estimates, "beta", "sigma"), best, 1e-6)

    # PyMC's own log-density is the same, so that the model can be sampled.
    point = {"beta": best[:2], "sigma_log__": np.log(best[2])}
    assert_allclose(model.compile_logp([model["y"]], mode="FAST_COMPILE")(point), fit.loglik)
    assert pm.draw(model["y"], random_seed=0, mode="FAST_COMPILE").shape == (60,)

    # A prediction is of the value itself.
    assert_allclose(fit.predict()["mean"], best[0] + best[1] * x, atol=1e-5)
    new = models.new_data(model, pd.DataFrame({"x": [0.0, 2]}))
    assert_allclose(fit.predict(new)["mean"], best[0] + best[1] * np.array([0, 2]), 1e-5)
    assert_allclose(fit.bootstrap("case", replicates=99).se["beta"], fit.se()["beta"], 0.35)
    for analysis in (fit.bootstrap, fit.residuals, lambda: fit.se("expected")):
        with pytest.raises(ppmle.InferenceError, match="interval-censored"):
            analysis()


@pytest.mark.slow
def test_only_fits_of_the_same_intervals_can_be_compared():
    middles = np.arange(1.0, 9)
    narrow, wide = (
        [
            ppmle.fit(family(middles - d, interval_end=middles + d), check=False)
            for family in (models.normal, models.logistic)
        ]
        for d in (0.25, 0.5)
    )
    assert len(ppmle.ic_table(narrow)) == 2
    for other in (wide[0], ppmle.fit(models.normal(middles), check=False)):
        with pytest.raises(ppmle.InferenceError, match="same data"):
            ppmle.ic_table(narrow[0], other)


@pytest.mark.parametrize(
    ("start", "limits", "message"),
    [
        ([1, 3], {"interval_end": [2, 2]}, "at most interval_end"),
        ([1, 3], {"interval_end": [2, np.nan]}, "Give inf for a value with no upper end"),
        ([np.nan, 3], {"interval_end": [2, 4]}, "no lower end"),
        ([-1, 3], {"interval_end": [2, 4]}, "positive, or on the edge"),
        ([0, 3], {"interval_end": [0, 4]}, "must be positive"),
        ([0, 3], {"interval_end": [np.inf, 4]}, "says nothing"),
        ([1, 3], {"interval_end": [2, 4], "event": [1, 0]}, "interval_end or event"),
        ([1, 3], {"interval_end": [2, 4], "truncate_below": 2.5}, "within the truncation"),
    ],
)
def test_bad_intervals(start, limits, message):
    with pytest.raises(ppmle.InputError, match=message):
        models.weibull(start, **limits)
