"""Models whose Laplace approximation is poor, each with its exact log-likelihood in SciPy."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import pymc as pm
from scipy import optimize, special, stats

NODES, _weights = special.roots_hermitenorm(61)
WEIGHTS = _weights / _weights.sum()


class Case(NamedTuple):
    """``loglik`` takes the parameters as one vector, in the order of their declaration."""

    model: pm.Model
    loglik: Callable

    def maximum(self, start):
        """Return the exact estimates, their standard errors, and the height."""
        found = optimize.minimize(lambda x: -self.loglik(x), start, method="BFGS")
        steps = 1e-3 * np.eye(len(start))

        def second(a, b):
            corners = [
                i * j * self.loglik(found.x + i * a + j * b) for i in (1, -1) for j in (1, -1)
            ]
            return sum(corners) / 4e-6

        hessian = np.array([[second(a, b) for a in steps] for b in steps])
        return found.x, np.sqrt(np.diag(np.linalg.inv(-hessian))), -found.fun


def dirichlet(groups=24, trials=8, truth=(1.5, 1, 0.7, 0.5, 0.3), seed=4):
    rng = np.random.default_rng(seed)
    y = rng.multinomial(trials, rng.dirichlet(truth, groups))
    with pm.Model() as model:
        p = pm.Dirichlet("p", pm.HalfNormal("a", 2, shape=len(truth)), shape=y.shape)
        pm.Multinomial("y", trials, p, observed=y)
    return Case(model, lambda a: stats.dirichlet_multinomial.logpmf(y, np.abs(a), trials).sum())


def nested_pairs(schools=60, scales=(1.5, 1.5), seed=5):
    """Three pairs of binary rows in each school."""
    rng = np.random.default_rng(seed)
    shape = (schools, 3, 2)
    effects = scales[0] * rng.normal(size=(schools, 3, 1)) + scales[1] * rng.normal(
        size=(schools, 1, 1)
    )
    y = (effects + rng.logistic(size=shape) > 0.5) * 1
    with pm.Model() as model:
        mu, tau, omega = pm.Flat("mu"), pm.HalfNormal("tau"), pm.HalfNormal("omega")
        pair = pm.Normal("pair", 0, tau, shape=(schools, 3, 1))
        school = pm.Normal("school", mu, omega, shape=(schools, 1, 1))
        pm.Bernoulli("y", logit_p=pair + school, observed=y)

    def loglik(x):
        p = special.expit(x[0] + x[2] * NODES[:, None] + x[1] * NODES)
        by_successes = np.stack([(1 - p) ** 2, p * (1 - p), p**2]) @ WEIGHTS
        return np.log(by_successes[y.sum(2)].prod(1) @ WEIGHTS).sum()

    return Case(model, loglik)


def binary_autoregression(steps=300, seed=0):
    """The exact likelihood is a filter on a fine grid."""
    rng = np.random.default_rng(seed)
    state = np.zeros(steps)
    for t in range(1, steps):
        state[t] = 0.9 * state[t - 1] + 1.2 * rng.normal()
    y = (state + rng.logistic(size=steps) > 0) * 1
    with pm.Model() as model:
        phi, scale = pm.Uniform("phi", -1, 1), pm.HalfNormal("scale")
        h = pm.AR("h", phi[None], scale, init_dist=pm.Normal.dist(), ar_order=1, shape=steps)
        pm.Bernoulli("y", logit_p=h, observed=y)
    grid, spacing = np.linspace(-20, 20, 201, retstep=True)

    def loglik(x):
        moves = spacing * stats.norm.pdf(grid[:, None], x[0] * grid, abs(x[1]))
        mass = spacing * stats.norm.pdf(grid)
        total = 0.0
        for outcome in y:
            mass = mass * special.expit(grid if outcome else -grid)
            total += np.log(mass.sum())
            mass = moves @ mass / mass.sum()
        return total

    return Case(model, loglik)
