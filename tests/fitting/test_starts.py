"""Maxima that are narrow, tied, or in odd units."""

import numpy as np
import pymc as pm
import pytensor.tensor as pt
import pytest
from numpy.testing import assert_allclose

import ppmle
from tests.fits import limits, regular

pytestmark = pytest.mark.filterwarnings("ignore:Status :ppmle.errors.PpmleWarning")


@pytest.mark.slow
def test_sinusoid_in_any_unit_of_time():
    """An unknown frequency is found in any unit of time."""
    t = np.linspace(0, 10, 40)
    y = np.sin(3 * t + 0.4) + 0.1 * np.random.default_rng(0).normal(size=40)
    for unit in (1, 1e-3, 1e-6, 1e3):
        with pm.Model() as model:
            angle = pm.HalfFlat("w") * (t * unit)
            mean = pm.Flat("a") * pt.sin(angle) + pm.Flat("b") * pt.cos(angle)
            pm.Normal("y", mean, pm.HalfFlat("sigma"), observed=y)
        fit = ppmle.fit(model)
        # Linear least squares at 2,000 frequencies up to Nyquist's, then a bounded search. Any
        # alias of the frequency is as high.
        assert_allclose(fit.loglik, 45.501227, atol=1e-4, err_msg=f"unit {unit}")
        assert fit.status == "ok"


def test_absorption_and_elimination_that_can_swap():
    """An equally high maximum with other values is listed, and is in the interval."""
    t = np.array([0.25, 0.57, 1.12, 2.02, 3.82, 5.1, 7.03, 9.05, 12.12, 24.37])
    y = [2.84, 6.57, 10.5, 9.66, 8.58, 8.36, 7.47, 6.89, 5.94, 3.28]
    with pm.Model() as model:
        ka, ke, v = pm.LogNormal("ka", 0, 1), pm.LogNormal("ke", -2, 1), pm.LogNormal("v", -1, 1)
        mean = 4.02 * ka / v / (ka - ke) * (pt.exp(-ke * t) - pt.exp(-ka * t))
        pm.Normal("y", mean, pm.HalfNormal("sigma"), observed=y)
    fit = ppmle.fit(model)
    # (ka, ke, v) and (ke, ka, v ke / ka) give one curve. Nelder-Mead and brentq on each branch.
    assert "equally high" in str(fit)
    maxima = fit.maxima()
    highest = maxima["v"][np.abs(maxima["loglik"] + 9.269760) < 1e-4]
    assert_allclose([highest.min(), highest.max()], [0.0112093, 0.369264], rtol=1e-3)
    assert_allclose(limits(fit, "v"), [0.00720304, 0.409419], rtol=5e-3)


@pytest.mark.parametrize(
    "angle",
    [
        lambda t: 2 * np.pi * t / pm.HalfFlat("period"),
        lambda t: t * pt.exp(pm.Flat("log_frequency")),
        lambda t: t / pm.Uniform("period", 100, 1e6),
    ],
    ids=["period", "logarithm", "bounded"],
)
def test_a_frequency_is_found_however_it_is_written(angle):
    rng = np.random.default_rng(1)
    t = 1e5 * rng.random(60)
    y = 3 * np.cos(1.1e-3 * t + 1) + rng.normal(size=60)
    with pm.Model() as model:
        pm.Normal("y", pm.HalfFlat("height") * pt.cos(angle(t) + pm.Flat("phase")), 1, observed=y)
    fit = regular(model)
    designs = [np.c_[np.sin(w * t), np.cos(w * t)] for w in np.linspace(1.09e-3, 1.11e-3, 400)]
    least = min(np.linalg.lstsq(design, y)[1][0] for design in designs)
    assert_allclose(fit.loglik, -least / 2 - 30 * np.log(2 * np.pi), atol=1e-3)
    assert "equally high" not in str(fit)  # a phase that has gained a turn is the same phase


@pytest.mark.slow
@pytest.mark.parametrize(("unit", "offset"), [(1, 0), (1e-9, 0), (1e6, 2e9)])
def test_a_narrow_peak_of_unknown_position_and_width(unit, offset):
    x = np.arange(200.0)
    counts = np.random.default_rng(2).poisson(20 + 40 * np.exp(-0.5 * ((x - 141) / 1.5) ** 2))
    with pm.Model() as model:
        z = (offset + unit * x - pm.Flat("centre")) / pm.HalfFlat("width")
        mean = pm.HalfFlat("floor") + pm.HalfFlat("height") * pt.exp(-0.5 * z**2)
        pm.Poisson("counts", mean, observed=counts)
    assert_allclose((regular(model).estimates["centre"] - offset) / unit, 141, atol=0.7)


def test_a_mixtures_other_labelling_is_no_other_maximum():
    y = np.r_[np.linspace(-1, 1, 12), np.linspace(4, 6, 6)]
    with pm.Model() as model:
        means = pm.Flat("mu", shape=2)
        pm.NormalMixture("y", pm.Dirichlet("w", [1, 1]), means, pm.HalfFlat("s"), observed=y)
    fit = regular(model)
    assert (fit.maxima()["loglik"] > fit.loglik - 0.01).sum() == 1
    assert np.ptp(limits(fit, "mu[0]")) < 2
