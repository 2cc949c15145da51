"""The distribution function with its band, and the plot of a censored fit."""

import matplotlib.pyplot as plt
import numpy as np
import pymc as pm
import pytest
from numpy.testing import assert_allclose
from scipy import optimize, special, stats

import ppmle
from ppmle import models
from ppmle.inference.predictions.survival import kaplan_meier
from tests import cases
from tests.fitted_cases import fitted, quiet

LUNG = cases.data("weibull_censored_lung")


def weibull_cdf(point, times, rows):
    design = np.c_[np.ones(len(rows)), rows[["age", "female", "ecog"]]]
    return stats.weibull_min.cdf(times[:, None], point[4], scale=np.exp(design @ point[:4]))


def lung_fit():
    fit = fitted("weibull_censored_lung")
    return fit, np.r_[fit.estimates["beta"], fit.estimates["alpha"]]


def test_a_survival_curve_has_the_delta_methods_band():
    fit, point = lung_fit()
    times = np.array([30.0, 500.0, 1500.0])
    rows = LUNG.iloc[[0, 9]]
    table = fit.cdf(times, rows, level=0.9)
    assert list(table.index) == [(t, row) for t in times for row in (0, 9)]

    def logits(v):
        return special.logit(weibull_cdf(v, times, rows)).ravel()

    slopes = optimize.approx_fprime(point, logits)
    errors = np.sqrt(np.diag(slopes @ fit.cov().to_numpy() @ slopes.T))
    p = special.expit(logits(point))
    band = special.expit(logits(point)[:, None] + np.outer(errors, stats.norm.ppf([0.05, 0.95])))
    assert_allclose(table, np.c_[p, errors * p * (1 - p), band], 1e-4)
    assert_allclose(fit.cdf([-1, 0], rows), 0)
    with pytest.raises(ppmle.InputError, match="y must be"):
        fit.cdf(np.nan)


def test_new_rows_are_free_of_the_old_rows_censoring():
    rng = np.random.default_rng(0)
    x = rng.normal(size=40)
    limits = rng.uniform(0.5, 3, 40)
    with pm.Model() as model:
        base = pm.Exponential.dist(scale=pm.math.exp(pm.Flat("b") * pm.Data("x", x)))
        pm.Censored(
            "t", base, None, limits, observed=np.minimum(rng.exponential(np.exp(x)), limits)
        )
    fit = quiet(model)
    b = fit.estimates["b"].item()
    assert_allclose(fit.cdf(5)["estimate"], stats.expon.cdf(5, scale=np.exp(b * x)))
    assert_allclose(fit.predict({"x": [1.0, 2.0]})["mean"], np.exp([b, 2 * b]))


def test_a_counts_distribution_function_is_a_staircase():
    fit = quiet(models.poisson([0, 2, 1, 4, 3]))
    assert_allclose(fit.cdf([-0.5, 1, 1.9])["estimate"], stats.poisson.cdf([-1, 1, 1], 2))


@pytest.mark.slow
def test_a_censored_fit_is_drawn_over_the_kaplan_meier_estimate(tmp_path):
    fit, point = lung_fit()
    fit.save(tmp_path / "fit.nc")
    peer = stats.ecdf(stats.CensoredData.right_censored(LUNG["time"], LUNG["event"] == 0)).sf
    for each in (fit, ppmle.load(tmp_path / "fit.nc")):
        figure = each.plot()
        plt.close(figure)
        lines = {line.get_label(): line.get_data() for line in figure.axes[0].lines}
        times, survival = lines["Kaplan-Meier"]
        assert_allclose(survival, peer.evaluate(times))
        grid, curve = lines["fit"]
        assert_allclose(curve, 1 - weibull_cdf(point, grid, LUNG).mean(1))
        assert len(figure.axes[0].collections) == 1


def test_censoring_on_both_sides_gives_turnbulls_estimate():
    """It is the maximum of the likelihood over all distributions."""
    exact, right, left = [12, 6, 2, 3], [3, 2, 0, 3], [2, 4, 2, 5]
    kind = np.repeat([0, 1, 2], 4)
    weights = np.array([*exact, *right, *left], float)
    y = np.tile([1.0, 2, 3, 4], 3)
    _, survival = kaplan_meier(y, weights, kind == 2, kind == 1, integer=False)

    def loss(v):
        masses = special.softmax(np.r_[v, 0])
        below = masses.cumsum()[:4]
        return -weights @ np.log(np.r_[masses[:4], 1 - below, below])

    best = special.softmax(np.r_[optimize.minimize(loss, np.zeros(4)).x, 0])
    assert_allclose(survival, 1 - best.cumsum()[:4], atol=1e-5)


@pytest.mark.slow
def test_a_saved_series_keeps_its_plot(tmp_path):
    y = np.random.default_rng(1).normal(size=30).cumsum()
    with pm.Model() as model:
        pm.GaussianRandomWalk("y", sigma=pm.HalfFlat("s"), init_dist=pm.Normal.dist(), observed=y)
    quiet(model).save(tmp_path / "fit.nc")
    figure = ppmle.load(tmp_path / "fit.nc").plot()
    plt.close(figure)
    assert_allclose(figure.axes[0].lines[0].get_ydata(), y)
