"""Models with a scan, a differential equation or a costly Op, as users write them."""

import time

import numpy as np
import pymc as pm
import pytensor.tensor as pt
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose
from pytensor.graph.basic import Apply
from pytensor.graph.op import Op
from pytensor.scan import until
from scipy import integrate, optimize, signal, stats

import ppmle
from ppmle.reader.model import read_model
from tests.fits import flat, regular
from tests.fitted_cases import quiet
from tests.series import autoregression, scan

RNG = np.random.default_rng(0)
TIMES = np.arange(1, 9.0)
FLOW = np.array([2.1, 2.45, 3.02, 3.36, 4.01, 3.66, 4.69, 4.3])


def carried_over(x, keep):
    return scan(lambda x, last, keep: x + keep * last, [x], [pt.zeros(())], [keep])


@pytest.mark.slow
def test_a_hundred_thousand_steps():
    x = RNG.normal(size=100_000)
    y = signal.lfilter([1.0], [1.0, -0.8], x) + RNG.normal(size=len(x))
    with pm.Model() as model:
        pm.Normal("y", carried_over(pt.as_tensor(x), pm.Uniform("keep")), observed=y)
    peer = optimize.least_squares(
        lambda k: signal.lfilter([1.0], [1.0, -k[0]], x) - y, [0.5], xtol=1e-14
    )
    assert_allclose(regular(model).estimates["keep"], peer.x[0], 1e-7)


def test_a_scan_over_positions_is_checked_by_a_plain_loop():
    winners, losers = np.array([RNG.choice(4, 2, replace=False) for _ in range(60)]).T
    margin = RNG.normal(0.2 * (winners - losers))

    def step(t, ratings, rate, first, second, margins):
        expected = ratings[first[t]] - ratings[second[t]]
        change = rate * (margins[t] - expected)
        raised = ratings[first[t]].inc(change)
        return raised[second[t]].set(ratings[second[t]] - change), expected

    with pm.Model() as model:
        shared = [pm.Uniform("rate", 0, 0.5), *map(pt.as_tensor, (winners, losers, margin))]
        _, expected = scan(step, [pt.arange(60)], [pt.zeros(4), None], shared)
        pm.Normal("y", expected, observed=margin)
    fit = quiet(model)
    ratings = np.zeros(4)
    total = 0.0
    for i, j, y in zip(winners, losers, margin):
        surprise = y - ratings[i] + ratings[j]
        total += stats.norm.logpdf(surprise)
        ratings[[i, j]] += 0.1 * surprise * np.array([1, -1])
    assert_allclose(fit.loglik_at({"rate": 0.1}), total, 1e-12)
    checked = ppmle.fit(model, fixed={"rate": 0.1}).reference
    assert checked.independent
    assert checked.agrees


@pytest.mark.slow
def test_a_kalman_filter_with_matrices_matches_statsmodels():
    y = np.c_[autoregression(60, 0.9), autoregression(60, 0.9) + autoregression(60, 0.5, seed=1)]
    y += RNG.normal(size=y.shape)
    loadings = np.array([[1.0, 0.0], [1.0, 1.0]])

    def step(y, mean, P, rho, noise):
        F = loadings @ P @ loadings.T + noise * np.eye(2)
        gain = P @ loadings.T @ pt.linalg.inv(F)
        error = y - loadings @ mean
        density = -(pt.log(pt.linalg.det(2 * np.pi * F)) + error @ pt.linalg.solve(F, error)) / 2
        following = pt.outer(rho, rho) * (P - gain @ loadings @ P) + np.eye(2)
        return rho * (mean + gain @ error), following, density

    with pm.Model() as model:
        shared = [pm.Uniform("rho", -1, 1, shape=2), pm.HalfNormal("noise")]
        pm.Potential("y", scan(step, [y], [pt.zeros(2), pt.eye(2), None], shared)[2])
    fit = regular(model)

    def loss(x):
        peer = sm.tsa.statespace.MLEModel(
            y, 2, initialization="known", constant=np.zeros(2), stationary_cov=np.eye(2)
        )
        matrices = {"design": loadings, "transition": np.diag(x[:2]), "obs_cov": x[2] * np.eye(2)}
        for name, matrix in (matrices | {"selection": np.eye(2), "state_cov": np.eye(2)}).items():
            peer[name] = matrix
        peer.ssm.tolerance = 0
        return -peer.ssm.loglike()

    estimates = flat(fit.estimates, "rho", "noise")
    assert_allclose(fit.loglik, -loss(estimates), 1e-10)
    assert_allclose(optimize.approx_fprime(estimates, loss), 0, atol=1e-3)


@pytest.mark.slow
def test_random_effects_that_pass_through_a_scan():
    x = RNG.normal(size=(12, 15))
    kept = signal.lfilter([1.0], [1.0, -0.6], x, axis=0)
    y = kept * RNG.normal(1, 0.5, 15) + RNG.normal(size=x.shape)
    fits = []
    for is_scanned in (True, False):
        with pm.Model() as model:
            keep = pm.Uniform("keep")
            shocks = x * pm.Normal("b", pm.Normal("mu"), pm.HalfNormal("tau"), shape=15)
            if is_scanned:
                mean = scan(lambda x, last, k: x + k * last, [shocks], [pt.zeros(15)], [keep])
            else:
                lags = np.subtract.outer(np.arange(12), np.arange(12))
                mean = (keep ** np.abs(lags) * (lags >= 0)) @ shocks
            pm.Normal("y", mean, observed=y)
        fits.append(regular(model))
    for part in (lambda fit: fit.estimates, lambda fit: fit.se()):
        assert_allclose(*(flat(part(fit), "keep", "mu", "tau") for fit in fits), 1e-6)


def test_a_scan_that_stops_on_a_condition_is_refused():
    with pm.Model() as model:
        halved = scan(lambda x: (x / 2, until(x < 1)), [], [pm.HalfNormal("x")], n_steps=9)
        pm.Normal("y", halved[-1], observed=FLOW)
    with pytest.raises(ppmle.ModelError, match="stops on a condition"):
        ppmle.fit(model)


def reservoir():
    store = pm.ode.DifferentialEquation(
        lambda q, t, p: (5 - q[0]) / p[0], TIMES, n_states=1, n_theta=1
    )
    with pm.Model() as model:
        median = store(y0=[pm.LogNormal("q0", 0, 1)], theta=[pm.LogNormal("k", 1, 1)])[:, 0]
        pm.LogNormal("flow", pt.log(median), pm.HalfNormal("sigma"), observed=FLOW)
    return model


@pytest.mark.slow
def test_a_differential_equation_is_fitted_as_its_closed_form_is():
    with pm.Model() as closed:
        median = 5 + (pm.LogNormal("q0", 0, 1) - 5) * pt.exp(-TIMES / pm.LogNormal("k", 1, 1))
        pm.LogNormal("flow", pt.log(median), pm.HalfNormal("sigma"), observed=FLOW)
    ours, theirs = regular(reservoir()), regular(closed)
    assert ours.reference.independent
    assert_allclose(ours.summary(), theirs.summary(), 1e-2)
    assert_allclose(ours.cov(), theirs.cov(), 1e-7, 1e-10)
    assert_allclose(ours.confint(), theirs.confint(), 1e-5)
    studies = [ppmle.simulate(m, ours, replicates=20).estimates["k"] for m in (reservoir(), closed)]
    assert_allclose(*studies, 1e-6)


@pytest.mark.slow
def test_a_stiff_system_is_fitted_from_a_start_at_which_the_solver_fails():
    def slope(y, t, k):
        flows = [k[0] * y[0], 3e7 * y[1] * y[1], k[1] * y[1] * y[2]]
        return [flows[2] - flows[0], flows[0] - flows[1] - flows[2], flows[1]]

    times = np.geomspace(0.1, 1e4, 12)

    def logs(k):
        options = {"args": (k,), "rtol": 1e-12, "atol": 1e-18, "mxstep": 10**5}
        return np.log(integrate.odeint(slope, [1.0, 0, 0], np.r_[0, times], **options)[1:])

    y = logs([0.04, 1e4]) + np.random.default_rng(1).normal(0, 0.05, (12, 3))
    equation = pm.ode.DifferentialEquation(slope, times, n_states=3, n_theta=2)
    with pm.Model() as model:
        path = equation(y0=[1.0, 0.0, 0.0], theta=pm.Normal("k", [-1, 1], 100))
        pm.Normal("y", pt.log(path), 0.05, observed=y)
    fit = regular(model)
    options = {
        "x_scale": [0.04, 1e4],
        "jac": "3-point",
        "diff_step": 1e-4,
        "xtol": 1e-12,
        "ftol": 1e-15,
    }
    peer = optimize.least_squares(lambda k: (logs(k) - y).ravel(), [0.04, 1e4], **options)
    assert fit.reference.independent
    assert_allclose(fit.estimates["k"], peer.x, 1e-6)


@pytest.mark.slow
def test_scipy_takes_loops_and_its_program_runs_alone():
    assert ppmle.compare(reservoir(), engines=["scipy"]).agrees
    assert ppmle.compare(
        ppmle.models.local_level(autoregression(50, 0.9) + autoregression(50, seed=1)),
        engines=["scipy"],
    ).agrees


class Waiting(Op):
    """The identity, after a while."""

    def __init__(self, seconds):
        self.seconds = seconds

    def make_node(self, x):
        return Apply(self, [x], [x.type()])

    def perform(self, node, inputs, outputs):
        time.sleep(self.seconds)
        outputs[0][0] = inputs[0].copy()


def test_an_op_that_takes_long_is_priced_by_its_time():
    with pm.Model() as model:
        pm.Cauchy("y", Waiting(0.01)(pm.Normal("centre")), 1.0, observed=FLOW)
    assert read_model(model).likelihood.cost >= 1e7
