"""Models that the tests of fits share, so that Stan compiles few programs."""

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from scipy import stats

from tests import cases
from tests.series import autoregression, scan

# Names that are keywords, collide once cleaned up, or would be code or markup if pasted in.
SLOPE = "β \"slope\"'\n); system('touch made') # <script>alert(1) $x^$"
AWKWARD = {"beta": SLOPE, "sigma": "lambda", "alpha": "target", "nu": "função é", "w": "function"}

DESIGN = np.c_[np.ones(8), np.arange(1.0, 9)]
SAME_UNITS = np.eye(2)
AWKWARD_UNITS = np.array([[1e-6, 5e9], [0, 1e6]])  # a tiny constant, and a vast, steady covariate
LINE = np.array([3.1, 4.9, 7.2, 8.8, 11.3, 12.7, 15.2, 16.9])
INCOMES = cases.data("pareto_income")["x"].to_numpy()
TALLY = np.array([8, 20, 12])
SERVING = cases.data("gamma_groundbeef")["serving"].to_numpy(float)


def awkward(units=SAME_UNITS):
    """Three likelihoods whose maxima are known: least squares, Pareto's, and proportions."""
    with pm.Model(coords={"term": ["<b>one</b>", "x"]}) as model:
        beta = pm.Normal(AWKWARD["beta"], dims="term")
        mean = pm.Deterministic("for", pm.Data("data", DESIGN @ units) @ beta)
        pm.Normal("y y", mean, pm.HalfNormal(AWKWARD["sigma"]), observed=LINE)
        alpha = pm.HalfNormal(AWKWARD["alpha"])
        nu = pm.HalfNormal(AWKWARD["nu"], 100)
        pm.Pareto("y_y", alpha, nu, observed=INCOMES)
        pm.Multinomial("in", 40, pm.Dirichlet(AWKWARD["w"], np.ones(3)), observed=TALLY)
    return model


def awkward_answers(units):
    """Return the estimates and the standard errors, in closed form."""
    beta, (squares,), *_ = np.linalg.lstsq(DESIGN, LINE)
    sigma = np.sqrt(squares / 8)
    w = TALLY / 40
    alpha = len(INCOMES) / np.log(INCOMES / INCOMES.min()).sum()
    back = np.linalg.inv(units)
    covariance = back @ np.linalg.inv(DESIGN.T @ DESIGN) @ back.T
    answers = {
        "beta": (back @ beta, sigma * np.sqrt(np.diag(covariance))),
        "sigma": (sigma, sigma / 4),
        "alpha": (alpha, alpha / np.sqrt(len(INCOMES))),
        "nu": (INCOMES.min(), np.nan),
        "w": (w, np.sqrt(w * (1 - w) / 40)),
    }
    estimates = {AWKWARD[name]: estimate for name, (estimate, _) in answers.items()}
    errors = {AWKWARD[name]: se for name, (_, se) in answers.items()}
    return estimates, errors


def gamma():
    """The gamma model of the ground beef servings, whose answers are in ``tests.cases``."""
    with pm.Model() as model:
        alpha = pm.Exponential("alpha", 0.25)
        beta = pm.HalfNormal("beta", 0.5)
        pm.Gamma("x", alpha, beta, observed=SERVING)
    return model


TIMES = np.array([0.0, 0.5, 0.5, 1.0, 2.0, 3.0])  # the first is the start, and one is repeated
DECAY = np.array([2.1, 1.4, 1.6, 1.2, 0.5, 0.4])
SWINGS = np.array([-0.7, 0.4, -0.4, 0.3, -0.1])
SERIES = 1 + autoregression(30, 0.5)
SEASONS = np.arange(30) % 3


def dynamic():
    """An ODE, a running product of negative numbers, a scan with an index and two lags, and AR."""
    with pm.Model() as model:
        equation = pm.ode.DifferentialEquation(
            lambda y, t, p: [-p[0] * y[0]], TIMES, n_states=1, n_theta=1
        )
        path = equation(y0=[pm.Normal("first", 2)], theta=[pm.HalfNormal("rate")])
        pm.Normal("decay", path[:, 0], 0.2, observed=DECAY)
        pm.Normal("swings", pt.cumprod(pm.Normal("r", -0.5) * np.ones(5)), 0.1, observed=SWINGS)

        def step(season, older, newer, levels):
            return levels[season, 0] + 0.3 * newer - 0.2 * older

        lags = [{"initial": pt.zeros(2), "taps": [-2, -1]}]
        levels = pt.stack([pm.Normal("levels", shape=3), pt.ones(3)], axis=1)
        pm.Normal("seasonal", scan(step, [SEASONS], lags, [levels]), 1.0, observed=SERIES)
        both = pt.stack([pm.Normal("c"), pm.Normal("rho")])
        pm.AR("lagged", both, 1.0, constant=True, init_dist=pm.Normal.dist(), observed=SERIES)
    return model


def dynamic_loglik(first, rate, r, levels, c, rho):
    means = [0.0, 0.0]
    for season in SEASONS:
        means.append(levels[season] + 0.3 * means[-1] - 0.2 * means[-2])
    terms = [
        stats.norm.logpdf(DECAY, first * np.exp(-rate * TIMES), 0.2),
        stats.norm.logpdf(SWINGS, r ** np.arange(1, 6), 0.1),
        stats.norm.logpdf(SERIES, means[2:]),
        stats.norm.logpdf(SERIES, np.r_[0, c + rho * SERIES[:-1]]),
    ]
    return np.concatenate(terms).sum()
