"""An interval spans all the values that the test accepts, on every branch."""

import numpy as np
import pymc as pm
import pytensor.tensor as pt
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import ppmle
from tests.fits import limits

pytestmark = pytest.mark.filterwarnings("ignore:Status :ppmle.errors.PpmleWarning")

Z = stats.norm.ppf(0.975)


def test_interval_of_an_excess_over_a_threshold():
    """A quantity that is flat at the estimate has an interval, and a test."""
    with pm.Model() as model:
        mu = pm.Normal("mu")
        pm.Deterministic("excess", pt.maximum(mu - 0.3, 0))
        pm.Normal("y", mu, 1, observed=[-0.9, 1.1, 0.4, -0.3, 0.12])
    fit = ppmle.fit(model)
    # Closed form: the image of mean(y) +- Z / sqrt(5). An excess of 0.1 is a mu of 0.4.
    assert_allclose(limits(fit, "excess"), [0, 0.084 + Z / np.sqrt(5) - 0.3], atol=1e-3)
    assert_allclose(ppmle.lr_test(fit, {"excess": 0.1}).statistic, 5 * 0.316**2, atol=1e-3)


def test_interval_of_a_quantity_with_a_turning_point():
    """The interval takes in what lies beyond a turning point."""
    with pm.Model() as model:
        mu = pm.Normal("mu")
        pm.Deterministic("h", mu * pt.exp(-mu))
        pm.Normal("y", mu, 1, observed=[1.3])
    # Closed form: over 1.3 +- Z, h is least at the lower end and greatest at mu = 1.
    expected = [(1.3 - Z) * np.exp(Z - 1.3), np.exp(-1)]
    assert_allclose(limits(ppmle.fit(model), "h"), expected, atol=1e-3)


@pytest.mark.slow
def test_interval_of_the_better_of_two_arms():
    """An extreme may be set by an element that is not extreme at the estimate."""
    with pm.Model() as model:
        mu = pm.Normal("mu", shape=2)
        pm.Deterministic("best", mu.max())
        pm.Normal("y", mu, [0.1, 1], observed=[1, 0.9])
    # Closed form: both arms must fall to the lower limit, the root of
    # 100 (1 - x)^2 + (0.9 - x)^2 = Z^2; the vaguer arm alone rises to the upper.
    assert_allclose(limits(ppmle.fit(model), "best"), [0.804238, 0.9 + Z], atol=1e-3)


def test_interval_of_a_ratio_whose_denominator_may_be_zero():
    """Two rays span the whole line."""
    x = np.linspace(-1, 1, 5)
    with pm.Model() as model:
        a, b = pm.Normal("a"), pm.Normal("b")
        pm.Deterministic("root", -a / b)
        pm.Normal("y", a + b * x, 1, observed=2 + 0.5 * x)
    # Fieller's formula: b is 0.8 standard errors from 0 and a is 4.5, so the set is everything
    # outside a finite interval.
    assert_allclose(limits(ppmle.fit(model), "root"), [-np.inf, np.inf])


def test_interval_of_an_angle_near_the_cut():
    """A set that wraps round a periodic range has a piece at each end."""
    with pm.Model() as model:
        pm.VonMises("y", pm.VonMises("mu", 0, 1), 2, observed=[2.5, 2.9, 3.1, -3.0, -2.7, -2.4])
    # Closed form: twice the drop is 4 R (1 - cos(mu + 3.07)) with R = 5.41. That is 0.05 at both
    # -pi and pi, so neither is rejected.
    assert_allclose(limits(ppmle.fit(model), "mu"), [-np.pi, np.pi], atol=1e-3)


@pytest.mark.slow
def test_interval_of_a_moving_average_that_reaches_its_bound():
    """A profile may end on a bound at which the formula is singular."""
    y = [0.15, 0.09, 1.52, 0.85, 1.96, 0.63, 0.19, 0.68, 0.98, -0.44, 0.81, -0.28, -1.49,
         0.56, 0.29, 0.24, -0.29, 0.78, 2.16, 0.9, 2.46, -0.09, -0.09, -1.09, -1.18]  # fmt: skip
    lag = np.abs(np.subtract.outer(np.arange(25), np.arange(25)))
    with pm.Model() as model:  # ARMA(1, 1)
        phi, theta = pm.Uniform("phi", -1, 1), pm.Uniform("theta", -1, 1)
        lagged = (1 + phi * theta) * (phi + theta) * phi ** np.maximum(lag - 1, 0)
        cov = pt.where(lag == 0, 1 + 2 * phi * theta + theta**2, lagged) / (1 - phi**2)
        pm.MvNormal("y", np.zeros(25), pm.HalfFlat("sigma") ** 2 * cov, observed=y)
    # With sigma in closed form and phi on a grid, twice the drop rises only to 3.37 as theta goes
    # to -1 (and phi to 1). The upper limit is by brentq.
    assert_allclose(limits(ppmle.fit(model), "theta"), [-1, 0.733854], atol=5e-3)


@pytest.mark.slow
def test_profile_of_two_time_constants_that_can_meet():
    """A profile has a limit even where other parameters diverge along it."""
    t = np.arange(20.0)
    y = [-2.04, -2.62, -3.09, -2.75, -3.01, -2.75, -2.42, -2.38, -2.15, -1.93,
         -1.59, -1.24, -1.3, -1.27, -0.97, -0.97, -0.81, -0.59, -0.7, -0.56]  # fmt: skip
    with pm.Model() as model:
        ordered = pm.distributions.transforms.ordered
        tau = pm.HalfNormal("tau", 10, shape=2, transform=ordered, initval=[2, 5])
        a = pm.Flat("a", shape=2)
        mean = a[0] * pt.exp(-t / tau[0]) + a[1] * pt.exp(-t / tau[1])
        pm.Normal("y", mean, pm.HalfFlat("sigma"), observed=y)
    fit = ppmle.fit(model)
    # Amplitudes by linear least squares, in a basis that stays regular when the taus meet; the
    # other tau by a bounded search; the limits by brentq.
    assert_allclose(fit.loglik, 16.6390788, atol=1e-6)
    limits = fit.confint("tau")
    assert_allclose(
        [limits["upper"].iloc[0], limits["lower"].iloc[1]], [4.90163, 4.85721], rtol=5e-3
    )


def ratio_of_means(y):
    with pm.Model() as model:
        mu = pm.Flat("mu", shape=2)
        pm.Deterministic("ratio", mu[0] / mu[1])
        pm.Deterministic("h", mu[1] * pt.exp(-mu[1]))
        pm.Normal("y", mu, 1, observed=y)
    return model


def test_the_pieces_of_a_ratio_are_fiellers():
    row = ppmle.fit(ratio_of_means([4, 1.5])).confint("ratio", details=True).iloc[0]
    inner = np.sort(np.roots([1.5**2 - Z**2, -12, 16 - Z**2]))
    assert_allclose(row["pieces"], [(-np.inf, inner[0]), (inner[1], np.inf)], rtol=1e-5)


@pytest.mark.slow
def test_a_studys_coverage_is_that_of_the_intervals():
    count = 14
    truth = {"ratio": 4 / 0.7, "h": 0.7 * np.exp(-0.7)}
    study = ppmle.simulate(ratio_of_means([0.0, 0]), {"mu": [4, 0.7]}, replicates=count)
    fits = [ppmle.fit(ratio_of_means(study.data(k)["y"]), check=False) for k in range(count)]
    for level in (0.6, 0.95):
        tables = [fit.confint(list(truth), level=level) for fit in fits]
        for name, value in truth.items():
            covered = [table["lower"][name] <= value <= table["upper"][name] for table in tables]
            assert_allclose(
                study.summary(level=level)["coverage_lr"].iloc[2 + list(truth).index(name)],
                np.mean(covered),
            )
