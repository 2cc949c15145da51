"""Each family of the catalogue beside the same distribution built from scipy.stats."""

from dataclasses import dataclass, field

import numpy as np
from scipy import stats


class ZeroInflated:
    """A zero with probability ``pi``, and otherwise a draw from ``counts``."""

    def __init__(self, pi, counts):
        self.pi = pi
        self.counts = counts

    def logpmf(self, x):
        return np.log(np.where(x == 0, self.pi, 0) + (1 - self.pi) * self.counts.pmf(x))

    def rvs(self, size, random_state):
        counts = self.counts.rvs(size, random_state)
        return np.where(random_state.random(size) > self.pi, counts, 0)


def negative_binomial(mu, alpha):
    return stats.nbinom(alpha, alpha / (alpha + mu))


@dataclass(frozen=True)
class Family:
    """True parameters, scipy's distribution, a value outside the support, and other arguments."""

    truth: dict
    scipy: object
    outside: float | None = None
    arguments: dict = field(default_factory=dict)

    def draw(self, n=60, seed=1):
        return self.scipy(**self.truth).rvs(size=n, random_state=np.random.default_rng(seed))

    def logp(self, x, point=None):
        frozen = self.scipy(**(point or self.truth))
        return frozen.logpmf(x) if hasattr(frozen, "logpmf") else frozen.logpdf(x)


LOCATION_SCALE = {"mu": 1.3, "sigma": 2.1}
ALPHA_BETA = {"alpha": 2.3, "beta": 0.7}
FAMILIES = {
    "normal": Family(LOCATION_SCALE, lambda mu, sigma: stats.norm(mu, sigma)),
    "student_t": Family(
        {**LOCATION_SCALE, "nu": 2.5}, lambda mu, sigma, nu: stats.t(nu, mu, sigma)
    ),
    "cauchy": Family(LOCATION_SCALE, lambda mu, sigma: stats.cauchy(mu, sigma)),
    "laplace": Family({"mu": 1.3, "b": 2.1}, lambda mu, b: stats.laplace(mu, b)),
    "logistic": Family({"mu": 1.3, "s": 2.1}, lambda mu, s: stats.logistic(mu, s)),
    "uniform": Family(
        {"lower": 1.3, "upper": 2.1}, lambda lower, upper: stats.uniform(lower, upper - lower)
    ),
    "beta": Family(ALPHA_BETA, lambda alpha, beta: stats.beta(alpha, beta), 1.0),
    "exponential": Family({"lam": 0.3}, lambda lam: stats.expon(scale=1 / lam), -1.0),
    "gamma": Family(ALPHA_BETA, lambda alpha, beta: stats.gamma(alpha, scale=1 / beta), 0.0),
    "inverse_gamma": Family(ALPHA_BETA, lambda alpha, beta: stats.invgamma(alpha, scale=beta), 0.0),
    "weibull": Family(ALPHA_BETA, lambda alpha, beta: stats.weibull_min(alpha, scale=beta), 0.0),
    "lognormal": Family(
        LOCATION_SCALE, lambda mu, sigma: stats.lognorm(sigma, scale=np.exp(mu)), 0.0
    ),
    "inverse_gaussian": Family(
        {"mu": 1.3, "lam": 2.1}, lambda mu, lam: stats.invgauss(mu / lam, scale=lam), 0.0
    ),
    "half_normal": Family({"sigma": 2.1}, lambda sigma: stats.halfnorm(0, sigma), -1.0),
    "pareto": Family({"alpha": 2.3, "nu": 7.0}, lambda alpha, nu: stats.pareto(alpha, 0, nu), 0.0),
    "gumbel": Family({"mu": 1.3, "beta": 2.1}, lambda mu, beta: stats.gumbel_r(mu, beta)),
    "gev": Family(
        {**LOCATION_SCALE, "xi": 0.2}, lambda mu, sigma, xi: stats.genextreme(-xi, mu, sigma)
    ),
    "gpd": Family(
        {"sigma": 2.1, "xi": 0.2},
        lambda sigma, xi: stats.genpareto(xi, 10, sigma),
        9.0,
        {"threshold": 10},
    ),
    "bernoulli": Family({"p": 0.3}, lambda p: stats.bernoulli(p), 2),
    "binomial": Family({"p": 0.3}, lambda p: stats.binom(12, p), 13, {"trials": 12}),
    "beta_binomial": Family(
        ALPHA_BETA, lambda alpha, beta: stats.betabinom(12, alpha, beta), 13, {"trials": 12}
    ),
    "poisson": Family({"mu": 3.3}, lambda mu: stats.poisson(mu), -1),
    "geometric": Family({"p": 0.3}, lambda p: stats.geom(p), 0),
    "negative_binomial": Family({"mu": 5.3, "alpha": 1.7}, negative_binomial, -1),
    "zero_inflated_poisson": Family(
        {"pi": 0.3, "mu": 3.3}, lambda pi, mu: ZeroInflated(pi, stats.poisson(mu)), -1
    ),
    "zero_inflated_negative_binomial": Family(
        {"pi": 0.3, "mu": 9.3, "alpha": 2.7},
        lambda pi, mu, alpha: ZeroInflated(pi, negative_binomial(mu, alpha)),
        -1,
    ),
}
