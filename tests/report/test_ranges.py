"""No plot draws an interval beyond the values that its quantity can take."""

import matplotlib.pyplot as plt
import numpy as np
import pymc as pm
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import ppmle
from tests.fitted_cases import quiet

Z = stats.norm.ppf(0.975)
FEW_CLAIMS = [150.0, 600, 5400, 1300]


@pytest.fixture(autouse=True)
def _close_figures():
    yield
    plt.close("all")


def reloaded(result, folder):
    result.save(folder / "result.nc")
    return ppmle.load(folder / "result.nc")


def intervals(figure):
    return {axes.get_xlabel(): axes.lines[0].get_xdata() for axes in figure.axes}


def test_estimates_stop_at_their_bounds(tmp_path):
    with pm.Model() as model:
        mu = pm.Flat("mu")
        p = pm.Beta("p", 1, 1)
        w = pm.Dirichlet("w", [1, 1])
        pm.Deterministic("tens", 10 * p)
        counts = pm.math.log(p) + 5 * pm.math.log(1 - p) + pm.math.log(w) @ np.array([1.0, 9])
        pm.Potential("loglik", counts - mu**2 / 2)
    fit = quiet(model)
    upper = 1 / 6 + Z * np.sqrt(5 / 6**3)
    for each in (fit, reloaded(fit, tmp_path)):
        drawn = intervals(each.plot())
        assert_allclose(drawn["mu"], [-Z, Z])
        assert_allclose(drawn["p"], [0, upper])
        assert_allclose(drawn["tens"], [0, 10 * upper])
        assert_allclose(drawn["w[1]"], [0.9 - Z * np.sqrt(0.009), 1])


@pytest.mark.parametrize("family", ["LKJCholeskyCov", "LKJCorr"])
def test_a_correlation_stops_at_one(family):
    y = [[1.0, 1.3], [-1.2, -0.6], [0.4, 0.1]]
    with pm.Model() as model:
        if family == "LKJCorr":
            correlations = pm.LKJCorr("c_corr", n=2, eta=1)
            r = correlations[1, 0] if correlations.ndim == 2 else correlations[0]
            pm.Potential("loglik", -((r - 0.9) ** 2) / 0.02)
        else:
            root, _, _ = pm.LKJCholeskyCov("c", n=2, eta=1, sd_dist=pm.Exponential.dist(1))
            pm.MvNormal("y", [0, 0], chol=root, observed=y)
    drawn = intervals(quiet(model).plot())
    ends = [x for name, x in drawn.items() if name.startswith("c_corr") and np.ptp(x) > 0.01]
    assert np.max(ends) == 1


@pytest.mark.slow
def test_effects_stop_at_their_bounds(tmp_path):
    with pm.Model() as model:
        shape = pm.HalfNormal("shape")
        rate = pm.Gamma("rate", shape, pm.HalfNormal("beta"), shape=8)
        pm.Deterministic("chance", pm.math.exp(-rate))
        pm.Poisson("y", rate, observed=[0, 1, 0, 7, 3, 12, 1, 0])
    fit = quiet(model)
    for each in (fit, reloaded(fit, tmp_path)):
        assert list(each.conditional_modes()) == ["mode", "sd", "se"]
        rates, chances = (x.collections[0].get_segments() for x in each.plot_effects().axes)
        table = each.conditional_modes("rate").sort_values("mode")
        lower = table["mode"] - Z * table["se"]
        assert lower.min() < 0
        assert_allclose(np.array(rates)[:, 0, 0], np.maximum(lower, 0))
        assert_allclose(np.array(rates)[:, 1, 0], table["mode"] + Z * table["se"])
        assert np.array(chances)[..., 0].max() == 1


@pytest.mark.slow
def test_a_forest_stops_at_zero(tmp_path):
    comparison = ppmle.compare(ppmle.models.gamma(FEW_CLAIMS), engines=["scipy"])
    for each in (comparison, reloaded(comparison, tmp_path)):
        figure = each.plot()
        assert [min(min(line.get_xdata()) for line in x.lines) for x in figure.axes] == [0, 0]
        assert "cut off" in figure.get_supxlabel()


def test_an_ellipse_is_left_open_beyond_zero():
    (axes,) = quiet(ppmle.models.gamma(FEW_CLAIMS)).contour("alpha", "beta", points=8).plot().axes
    points = np.vstack([line.get_xydata() for line in axes.lines])
    assert np.isnan(points).any()
    assert np.nanmin(points) >= 0


def test_a_coverage_stops_at_one():
    study = ppmle.simulate(
        ppmle.models.normal([0.0, 1, 3]), {"mu": 0, "sigma": 1}, n=[30, 40], replicates=20
    )
    bars = [x for axes in study.plot("coverage").axes for x in axes.collections]
    ends = np.vstack([bar.get_segments() for bar in bars])[..., 1]
    assert ((ends[:, 0] < 1) & np.isclose(ends[:, 1], 1)).any()
    assert ends.max() <= 1
