"""Each family's density and tails from its definition, in mpmath's arbitrary precision."""

from collections.abc import Callable
from dataclasses import dataclass

import mpmath as mp
import pymc as pm

DIGITS = 700  # so that 1 - cdf keeps plenty of them wherever the cases go


@dataclass
class Exact:
    """A distribution, its distribution function, and the values at which to test it."""

    dist: Callable
    cdf: Callable
    values: list

    def density(self, y):
        if isinstance(self.values[0], int):
            return self.cdf(y) - self.cdf(y - 1)
        step = (abs(y) or 1) * mp.mpf(10) ** -30
        return (self.cdf(y + step) - self.cdf(y - step)) / (2 * step)


def gamma(shape, x):
    return 1 - mp.gammainc(shape, x, regularized=True)


def beta(a, b, x):
    return mp.betainc(a, b, 0, x, regularized=True)


def skew_t(a, b, t):
    return beta(a, b, (1 + t / mp.sqrt(a + b + t**2)) / 2)


def summed(pmf, least=0):
    return lambda y: mp.fsum(pmf(k) for k in range(least, int(y) + 1))


def ex_gaussian(nu):
    nu = mp.mpf(nu)
    return lambda y: mp.ncdf(y) - mp.exp(1 / (2 * nu**2) - y / nu) * mp.ncdf(y - 1 / nu)


def wald(mu, lam):
    def cdf(y):
        root = mp.sqrt(lam / y)
        tilt = mp.exp(2 * mp.mpf(lam) / mu)
        return mp.ncdf(root * (y / mu - 1)) + tilt * mp.ncdf(-root * (y / mu + 1))

    return cdf


def poisson(mu):
    return summed(lambda k: mp.exp(-mu) * mp.mpf(mu) ** k / mp.factorial(k))


def negative_binomial(mu, size):
    p = mp.mpf(size)
    return summed(lambda k: mp.binomial(k + p - 1, k) * (p / (p + mu)) ** p * (mu / (p + mu)) ** k)


def binomial(n, p):
    return summed(lambda k: mp.binomial(n, k) * mp.mpf(p) ** k * (1 - mp.mpf(p)) ** (n - k))


def beta_binomial(n, a, b):
    return summed(lambda k: mp.binomial(n, k) * mp.beta(k + a, n - k + b) / mp.beta(a, b))


def truncated(cdf, lower, upper):
    return lambda y: (cdf(y) - cdf(mp.mpf(lower))) / (cdf(mp.mpf(upper)) - cdf(mp.mpf(lower)))


def with_zeros(share, cdf):
    return lambda y: (1 - share) + share * cdf(y) if y >= 0 else 0


REAL = [-30.0, -8.0, -0.3, 0.7, 9.0, 30.0]
HEAVY = [-1e15, -1e6, -0.3, 2.0, 1e6, 1e15]
POSITIVE = [1e-30, 1e-6, 0.7, 9.0, 200.0]
UNIT = [1e-30, 1e-6, 0.4, 1 - 2.0**-20, 1 - 2.0**-45]
COUNTS = [0, 1, 7, 40, 150]

FAMILIES = {
    "Normal": Exact(lambda: pm.Normal.dist(1, 2), lambda y: mp.ncdf(y, 1, 2), REAL),
    "LogNormal": Exact(
        lambda: pm.LogNormal.dist(1, 2), lambda y: mp.ncdf(mp.log(y), 1, 2), [1e-25, 0.5, 1e25]
    ),
    "LogitNormal": Exact(
        lambda: pm.LogitNormal.dist(1, 2), lambda y: mp.ncdf(mp.log(y / (1 - y)), 1, 2), UNIT
    ),
    "HalfNormal": Exact(
        lambda: pm.HalfNormal.dist(8), lambda y: mp.erf(y / mp.sqrt(128)), POSITIVE
    ),
    "Moyal": Exact(
        lambda: pm.Moyal.dist(1, 2),
        lambda y: mp.erfc(mp.exp((1 - y) / 4) / mp.sqrt(2)),
        [-14.0, -5.0, 0.5, 40.0, 900.0],
    ),
    "ExGaussian": Exact(lambda: pm.ExGaussian.dist(0, 1, nu=2), ex_gaussian(2), [*REAL, 900.0]),
    "ExGaussian near a normal": Exact(
        lambda: pm.ExGaussian.dist(0, 1, nu=2.0**-12), ex_gaussian(2.0**-12), REAL
    ),
    "Wald": Exact(lambda: pm.Wald.dist(mu=2, lam=3), wald(2, 3), [0.002, 0.1, 1.5, 40.0, 1500.0]),
    "Wald near a normal": Exact(
        lambda: pm.Wald.dist(mu=2, lam=5000), wald(2, 5000), [1.3, 1.99, 2.1, 3.0]
    ),
    "StudentT": Exact(
        lambda: pm.StudentT.dist(4, mu=1, sigma=2), lambda y: skew_t(2, 2, (y - 1) / 2), HEAVY
    ),
    "StudentT near a normal": Exact(
        lambda: pm.StudentT.dist(2000), lambda y: skew_t(1000, 1000, y), REAL
    ),
    "HalfStudentT": Exact(
        lambda: pm.HalfStudentT.dist(4, sigma=2),
        lambda y: 2 * skew_t(2, 2, y / 2) - 1,
        [1e-30, 1.0, 1e15],
    ),
    "SkewStudentT": Exact(
        lambda: pm.SkewStudentT.dist(2, 5, mu=1, sigma=2),
        lambda y: skew_t(2, 5, (y - 1) / 2),
        HEAVY,
    ),
    "Cauchy": Exact(
        lambda: pm.Cauchy.dist(1, 2), lambda y: 0.5 + mp.atan((y - 1) / 2) / mp.pi, HEAVY
    ),
    "HalfCauchy": Exact(
        lambda: pm.HalfCauchy.dist(2), lambda y: 2 * mp.atan(y / 2) / mp.pi, [1e-30, 1.0, 1e15]
    ),
    "Exponential": Exact(lambda: pm.Exponential.dist(2), lambda y: 1 - mp.exp(-2 * y), POSITIVE),
    "Gamma": Exact(lambda: pm.Gamma.dist(3, 4), lambda y: gamma(3, 4 * y), POSITIVE),
    "ChiSquared": Exact(
        lambda: pm.ChiSquared.dist(6), lambda y: gamma(3, y / 2), [*POSITIVE, 2000.0]
    ),
    "InverseGamma": Exact(
        lambda: pm.InverseGamma.dist(3, 4), lambda y: 1 - gamma(3, 4 / y), [0.004, 1.0, 1e30]
    ),
    "Weibull": Exact(
        lambda: pm.Weibull.dist(1.25, 2), lambda y: 1 - mp.exp(-((y / 2) ** 1.25)), POSITIVE
    ),
    "Gumbel": Exact(
        lambda: pm.Gumbel.dist(1, 2),
        lambda y: mp.exp(-mp.exp((1 - y) / 2)),
        [-12.0, 0.5, 90.0, 2000.0],
    ),
    "Pareto": Exact(
        lambda: pm.Pareto.dist(3, 2), lambda y: 1 - (2 / y) ** 3, [2 + 2.0**-40, 3.0, 1e30]
    ),
    "Laplace": Exact(
        lambda: pm.Laplace.dist(0, 2),
        lambda y: mp.exp(y / 2) / 2 if y < 0 else 1 - mp.exp(-y / 2) / 2,
        [-2000.0, *REAL, 2000.0],
    ),
    "AsymmetricLaplace": Exact(
        lambda: pm.AsymmetricLaplace.dist(kappa=2, mu=0, b=1),
        lambda y: 4 * mp.exp(y / 2) / 5 if y < 0 else 1 - mp.exp(-2 * y) / 5,
        [-2000.0, *REAL, 500.0],
    ),
    "Logistic": Exact(
        lambda: pm.Logistic.dist(1, 2),
        lambda y: 1 / (1 + mp.exp((1 - y) / 2)),
        [-2000.0, *REAL, 2000.0],
    ),
    "Beta": Exact(lambda: pm.Beta.dist(12, 30), lambda y: beta(12, 30, y), UNIT),
    "Kumaraswamy": Exact(lambda: pm.Kumaraswamy.dist(12, 3), lambda y: 1 - (1 - y**12) ** 3, UNIT),
    "Uniform": Exact(lambda: pm.Uniform.dist(0, 1), lambda y: y, UNIT),
    "Triangular": Exact(
        lambda: pm.Triangular.dist(0, 1, c=0.5),
        lambda y: 2 * y**2 if y < 0.5 else 1 - 2 * (1 - y) ** 2,
        UNIT,
    ),
    "Poisson": Exact(lambda: pm.Poisson.dist(3), poisson(3), [*COUNTS, 300]),
    "Poisson with a large mean": Exact(lambda: pm.Poisson.dist(900), poisson(900), COUNTS),
    "Binomial": Exact(lambda: pm.Binomial.dist(200, 2.0**-8), binomial(200, 2.0**-8), COUNTS),
    "Bernoulli": Exact(lambda: pm.Bernoulli.dist(2.0**-70), binomial(1, 2.0**-70), [0]),
    "NegativeBinomial": Exact(
        lambda: pm.NegativeBinomial.dist(mu=3, alpha=2), negative_binomial(3, 2), [*COUNTS, 2000]
    ),
    "BetaBinomial": Exact(
        lambda: pm.BetaBinomial.dist(2, 300, n=200), beta_binomial(200, 2, 300), COUNTS
    ),
    "HyperGeometric": Exact(
        lambda: pm.HyperGeometric.dist(N=2000, k=200, n=200),
        summed(lambda k: mp.binomial(200, k) * mp.binomial(1800, 200 - k) / mp.binomial(2000, 200)),
        COUNTS,
    ),
    "Geometric": Exact(
        lambda: pm.Geometric.dist(0.25), lambda y: 1 - mp.mpf(0.75) ** y, [1, 7, 3000]
    ),
    "DiscreteWeibull": Exact(
        lambda: pm.DiscreteWeibull.dist(0.75, 1.5),
        lambda y: 1 - mp.mpf(0.75) ** (y + 1) ** 1.5,
        COUNTS,
    ),
    "DiscreteUniform": Exact(
        lambda: pm.DiscreteUniform.dist(1, 10**9), lambda y: y / 10**9, [1, 2, 10**9 - 1]
    ),
}

WRAPPED = {
    "CustomDist of a Wald": Exact(
        lambda: pm.CustomDist.dist(
            2.0, dist=lambda mu, size: pm.Wald.dist(mu=mu, lam=3, size=size)
        ),
        wald(2, 3),
        [0.002, 1.5, 1500.0],
    ),
    "Log-logistic": Exact(
        lambda: pm.CustomDist.dist(
            0.25, dist=lambda s, size: pm.math.exp(pm.Logistic.dist(0, s, size=size))
        ),
        lambda y: 1 / (1 + y**-4),
        [1e-30, 1.5, 1e30],
    ),
    "TruncatedNormal": Exact(
        lambda: pm.TruncatedNormal.dist(1, 2, lower=0),
        truncated(lambda y: mp.ncdf(y, 1, 2), 0, mp.inf),
        [0.01, 1.0, 20.0, 70.0],
    ),
    "Normal truncated far out": Exact(
        lambda: pm.Truncated.dist(pm.Normal.dist(), 20, 25),
        truncated(mp.ncdf, 20, 25),
        [20.01, 21.0, 24.9],
    ),
    "Truncated Gamma": Exact(
        lambda: pm.Truncated.dist(pm.Gamma.dist(3, 1), 60, 900),
        truncated(lambda y: gamma(3, y), 60, 900),
        [60.1, 70.0, 850.0],
    ),
    "Truncated StudentT": Exact(
        lambda: pm.Truncated.dist(pm.StudentT.dist(4), -1e9, -1e5),
        truncated(lambda y: skew_t(2, 2, y), -1e9, -1e5),
        [-9e8, -1e6, -1.1e5],
    ),
    "Truncated Poisson": Exact(
        lambda: pm.Truncated.dist(pm.Poisson.dist(3), 40, 200),
        truncated(poisson(3), 39, 200),
        [40, 41, 150],
    ),
    "NormalMixture": Exact(
        lambda: pm.NormalMixture.dist([0.25, 0.75], [0, 3], sigma=[1, 2]),
        lambda y: mp.ncdf(y) / 4 + 3 * mp.ncdf(y, 3, 2) / 4,
        [-70.0, *REAL, 70.0],
    ),
    "Mixture": Exact(
        lambda: pm.Mixture.dist([0.25, 0.75], [pm.Wald.dist(mu=2, lam=3), pm.Gamma.dist(3, 4)]),
        lambda y: wald(2, 3)(y) / 4 + 3 * gamma(3, 4 * y) / 4,
        [1e-3, 1.0, 1500.0],
    ),
    "ZeroInflatedPoisson": Exact(
        lambda: pm.ZeroInflatedPoisson.dist(0.75, 3), with_zeros(0.75, poisson(3)), COUNTS
    ),
    "ZeroInflatedBinomial": Exact(
        lambda: pm.ZeroInflatedBinomial.dist(0.75, 200, 2.0**-8),
        with_zeros(0.75, binomial(200, 2.0**-8)),
        COUNTS,
    ),
    "ZeroInflatedNegativeBinomial": Exact(
        lambda: pm.ZeroInflatedNegativeBinomial.dist(0.75, mu=3, alpha=2),
        with_zeros(0.75, negative_binomial(3, 2)),
        COUNTS,
    ),
    "HurdlePoisson": Exact(
        lambda: pm.HurdlePoisson.dist(0.75, 3),
        with_zeros(0.75, lambda y: (poisson(3)(y) - mp.exp(-3)) / (1 - mp.exp(-3))),
        COUNTS,
    ),
    "HurdleGamma": Exact(
        lambda: pm.HurdleGamma.dist(0.75, 3, 4),
        with_zeros(0.75, lambda y: gamma(3, 4 * y)),
        POSITIVE,
    ),
}
