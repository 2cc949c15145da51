"""Two models that the tests of fits share, so that Stan compiles few programs."""

import numpy as np
import pymc as pm

from tests import cases

# Names that are keywords, collide once cleaned up, or would be code or markup if pasted in.
SLOPE = "β \"slope\"'\n); system('touch made') # <script>alert(1) $x^$"
AWKWARD = {"beta": SLOPE, "sigma": "lambda", "alpha": "target", "nu": "função é", "w": "function"}

DESIGN = np.c_[np.ones(8), np.arange(1.0, 9)]
LINE = np.array([3.1, 4.9, 7.2, 8.8, 11.3, 12.7, 15.2, 16.9])
INCOMES = cases.data("pareto_income")["x"].to_numpy()
TALLY = np.array([8, 20, 12])
SERVING = cases.data("gamma_groundbeef")["serving"].to_numpy(float)


def awkward():
    """Three likelihoods whose maxima are known: least squares, Pareto's, and proportions."""
    with pm.Model(coords={"term": ["<b>one</b>", "x"]}) as model:
        beta = pm.Normal(AWKWARD["beta"], dims="term")
        mean = pm.Deterministic("for", pm.Data("data", DESIGN) @ beta)
        pm.Normal("y y", mean, pm.HalfNormal(AWKWARD["sigma"]), observed=LINE)
        alpha = pm.HalfNormal(AWKWARD["alpha"])
        nu = pm.HalfNormal(AWKWARD["nu"], 100)
        pm.Pareto("y_y", alpha, nu, observed=INCOMES)
        pm.Multinomial("in", 40, pm.Dirichlet(AWKWARD["w"], np.ones(3)), observed=TALLY)
    return model


def awkward_answers():
    """Return the estimates and the standard errors, in closed form."""
    beta, (squares,), *_ = np.linalg.lstsq(DESIGN, LINE)
    sigma = np.sqrt(squares / 8)
    w = TALLY / 40
    alpha = len(INCOMES) / np.log(INCOMES / INCOMES.min()).sum()
    answers = {
        "beta": (beta, sigma * np.sqrt(np.diag(np.linalg.inv(DESIGN.T @ DESIGN)))),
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
