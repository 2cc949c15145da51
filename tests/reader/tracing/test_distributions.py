"""Every distribution that PyMC exports has PyMC's density at ordinary values."""

import numpy as np
import pymc as pm
import pytensor.tensor as pt
import pytest
from numpy.testing import assert_allclose

from ppmle.algebra.node import constant
from ppmle.reader.compat import no_compiler
from ppmle.reader.families.densities import log_density
from tests.reader.tracing.agreement import U, assert_derivatives, pytensor_values, values

REAL = np.array([-1.3, 0.2, 0.9, 2.4])
POSITIVE = np.array([0.3, 1.1, 2.6])
UNIT = np.array([0.1, 0.45, 0.8])
COUNTS = np.array([0, 1, 2, 5])
ROWS = np.array([[0.3, -1.0, 0.7], [1.2, 0.4, -1.6]])  # each sums to zero
SHARES = np.array([[0.2, 0.3, 0.5], [0.6, 0.1, 0.3]])
TALLIES = np.array([[1, 0, 4], [2, 2, 1]])
RING = np.ones((3, 3), int) - np.eye(3, dtype=int)

NO_DENSITY = {
    *("Continuous", "Discrete", "Distribution", "SymbolicRandomVariable"),  # base classes
    "PolyaGamma",  # which needs a package of its own
    "Simulator",
    "WishartBartlett",  # a function that adds other distributions to a model
}


def covariance(x):
    return pt.outer(x[:3], x[:3]) + pt.diag(x[3:])


def start():
    return pm.Normal.dist(0.0, 2.0)


def vector_start():
    return pm.MvNormal.dist(np.zeros(3), np.eye(3))


def own_logp(value, a, b):
    return -pt.abs(value - a) / b - pt.log(2 * b)


# Each gives the arguments of ``dist``, from six numbers between 0.15 and 0.85, and then a value,
# or None to draw one.
CASES = {
    "AR": (lambda x: dict(rho=x[:2], sigma=x[2], init_dist=start(), constant=True, steps=3), REAL),
    "AsymmetricLaplace": (lambda x: dict(kappa=x[0], mu=x[1], b=x[2]), REAL),
    "Bernoulli": (lambda x: dict(logit_p=x[0]), np.array([0, 1])),
    "Beta": (lambda x: dict(alpha=x[0], beta=4 * x[1]), UNIT),
    "BetaBinomial": (lambda x: dict(alpha=x[0], beta=x[1], n=5), COUNTS),
    "Binomial": (lambda x: dict(n=5, p=x[0]), COUNTS),
    "CAR": (lambda x: dict(mu=x[:3], W=RING, alpha=x[3], tau=x[4:5]), ROWS[0]),
    "Categorical": (lambda x: dict(logit_p=x), COUNTS),
    "Cauchy": (lambda x: dict(alpha=x[0], beta=x[1]), REAL),
    "Censored": (lambda x: dict(dist=pm.Gamma.dist(x[0], x[1]), lower=0.3, upper=2.6), POSITIVE),
    "ChiSquared": (lambda x: dict(nu=5 * x[0]), POSITIVE),
    "CustomDist": (
        lambda x: [
            x[0],
            x[1],
            dict(dist=lambda a, b, size: pt.exp(pm.Normal.dist(a, b, size=size))),
        ],
        POSITIVE,
    ),
    "DensityDist": (lambda x: [x[0], x[1], dict(logp=own_logp)], REAL),
    "DiracDelta": (lambda x: dict(c=2), np.array([2, 2])),
    "Dirichlet": (lambda x: dict(a=3 * x[:3]), SHARES),
    "DirichletMultinomial": (lambda x: dict(n=5, a=x[:3]), TALLIES),
    "DiscreteUniform": (lambda x: dict(lower=0, upper=6), COUNTS),
    "DiscreteWeibull": (lambda x: dict(q=x[0], beta=x[1]), COUNTS),
    "EulerMaruyama": (
        lambda x: dict(
            dt=0.25,
            sde_fn=lambda y, a, b: (-a * y, b),
            sde_pars=(x[0], x[1]),
            init_dist=start(),
            steps=3,
        ),
        REAL,
    ),
    "ExGaussian": (lambda x: dict(mu=x[0], sigma=x[1], nu=x[2]), REAL),
    "Exponential": (lambda x: dict(lam=x[0]), POSITIVE),
    "Flat": (lambda x: {}, REAL),
    "GARCH11": (
        lambda x: dict(omega=x[0], alpha_1=x[1] / 2, beta_1=x[2] / 2, initial_vol=x[3], steps=3),
        REAL,
    ),
    "Gamma": (lambda x: dict(mu=x[0], sigma=x[1]), POSITIVE),
    "GaussianRandomWalk": (lambda x: dict(mu=x[0], sigma=x[1], init_dist=start(), steps=3), REAL),
    "Geometric": (lambda x: dict(p=x[0]), COUNTS + 1),
    "Gumbel": (lambda x: dict(mu=x[0], beta=1 + x[1]), REAL),
    "HalfCauchy": (lambda x: dict(beta=x[0]), POSITIVE),
    "HalfFlat": (lambda x: {}, POSITIVE),
    "HalfNormal": (lambda x: dict(tau=x[0]), POSITIVE),
    "HalfStudentT": (lambda x: dict(nu=5 * x[0], sigma=x[1]), POSITIVE),
    "HurdleGamma": (lambda x: dict(psi=x[0], alpha=1 + x[1], beta=x[2]), COUNTS / 2),
    "HurdleLogNormal": (lambda x: dict(psi=x[0], mu=x[1], sigma=x[2]), COUNTS / 2),
    "HurdleNegativeBinomial": (lambda x: dict(psi=x[0], mu=x[1], alpha=x[2]), COUNTS),
    "HurdlePoisson": (lambda x: dict(psi=x[0], mu=x[1]), COUNTS),
    "HyperGeometric": (lambda x: dict(N=20, k=8, n=6), COUNTS),
    "ICAR": (lambda x: dict(W=RING, sigma=x[0]), ROWS[0]),
    "Interpolated": (
        lambda x: dict(x_points=np.arange(4.0), pdf_points=np.arange(4.0) + 1),
        POSITIVE,
    ),
    "InverseGamma": (lambda x: dict(alpha=x[0], beta=x[1]), POSITIVE),
    "KroneckerNormal": (
        lambda x: dict(mu=x, covs=[covariance(x), np.eye(2) + 0.3], sigma=x[0]),
        ROWS.ravel(),
    ),
    "Kumaraswamy": (lambda x: dict(a=x[0], b=x[1]), UNIT),
    "LKJCholeskyCov": (
        lambda x: dict(n=2, eta=2.0, sd_dist=pm.Exponential.dist(x[0]), compute_corr=False),
        POSITIVE,
    ),
    "LKJCorr": (lambda x: dict(n=3, eta=2.0), None),
    "Laplace": (lambda x: dict(mu=x[0], b=x[1]), REAL),
    "LogNormal": (lambda x: dict(mu=x[0], sigma=x[1]), POSITIVE),
    "Lognormal": (lambda x: dict(mu=x[0], tau=x[1]), POSITIVE),
    "Logistic": (lambda x: dict(mu=x[0], s=x[1]), REAL),
    "LogitNormal": (lambda x: dict(mu=x[0], sigma=x[1]), UNIT),
    "MatrixNormal": (
        lambda x: dict(mu=x.reshape((2, 3)), rowcov=np.eye(2) + x[0], colcov=covariance(x)),
        ROWS,
    ),
    "Mixture": (
        lambda x: dict(
            w=x[:2] / x[:2].sum(),
            comp_dists=[pm.StudentT.dist(9 * x[2]), pm.Normal.dist(x[3], x[4])],
        ),
        REAL,
    ),
    "Moyal": (lambda x: dict(mu=x[0], sigma=1 + x[1]), REAL),
    "Multinomial": (lambda x: dict(n=5, p=x[:3] / x[:3].sum()), TALLIES),
    "MvGaussianRandomWalk": (
        lambda x: dict(mu=x[:3], cov=covariance(x), init_dist=vector_start(), steps=1),
        ROWS,
    ),
    "MvNormal": (lambda x: dict(mu=x[:3], tau=covariance(x)), ROWS),
    "MvStudentT": (lambda x: dict(nu=5 * x[0], mu=x[:3], scale=covariance(x)), ROWS),
    "MvStudentTRandomWalk": (
        lambda x: dict(
            nu=5 * x[0], mu=x[:3], scale=covariance(x), init_dist=vector_start(), steps=1
        ),
        ROWS,
    ),
    "NegativeBinomial": (lambda x: dict(mu=x[0], alpha=x[1]), COUNTS),
    "Normal": (lambda x: dict(mu=x[0], sigma=x[1]), REAL),
    "NormalMixture": (lambda x: dict(w=x[:2] / x[:2].sum(), mu=x[2:4], sigma=x[4:]), REAL),
    "OrderedLogistic": (lambda x: dict(eta=x[0], cutpoints=x[1:].cumsum()), COUNTS),
    "OrderedMultinomial": (lambda x: dict(eta=x[0], cutpoints=x[1:3].cumsum(), n=5), TALLIES),
    "OrderedProbit": (lambda x: dict(eta=x[0], cutpoints=x[1:].cumsum()), COUNTS),
    "Pareto": (lambda x: dict(alpha=x[0], m=x[1]), 1 + POSITIVE),
    "Poisson": (lambda x: dict(mu=x[0]), COUNTS),
    "RandomWalk": (
        lambda x: dict(init_dist=start(), innovation_dist=pm.Laplace.dist(x[0], x[1]), steps=3),
        REAL,
    ),
    "Rice": (lambda x: dict(nu=x[0], sigma=x[1]), POSITIVE),
    "SkewNormal": (lambda x: dict(alpha=x[0], mu=x[1], sigma=1 + x[2]), REAL),
    "SkewStudentT": (lambda x: dict(a=3 * x[0], b=3 * x[1], mu=x[2], sigma=x[3]), REAL),
    "StickBreakingWeights": (lambda x: dict(alpha=x[0], K=2), SHARES),
    "StudentT": (lambda x: dict(nu=5 * x[0], mu=x[1], sigma=x[2]), REAL),
    "Triangular": (lambda x: dict(lower=-x[0], c=x[1], upper=1 + x[2]), UNIT),
    "Truncated": (
        lambda x: dict(dist=pm.Weibull.dist(x[0], x[1]), lower=x[2] / 4, upper=3.0),
        POSITIVE,
    ),
    "TruncatedNormal": (lambda x: dict(mu=x[0], sigma=x[1], lower=-x[2], upper=3.0), POSITIVE),
    "Uniform": (lambda x: dict(lower=-x[0], upper=1 + x[1]), UNIT),
    "VonMises": (lambda x: dict(mu=x[0], kappa=x[1]), REAL),
    "Wald": (lambda x: dict(mu=x[0], lam=x[1], alpha=x[2] / 4), POSITIVE),
    "Weibull": (lambda x: dict(alpha=x[0], beta=x[1]), POSITIVE),
    "Wishart": (lambda x: dict(nu=5.0, V=covariance(x)), np.eye(3) + 0.2),
    "ZeroInflatedBinomial": (lambda x: dict(psi=x[0], n=5, p=x[1]), COUNTS),
    "ZeroInflatedNegativeBinomial": (lambda x: dict(psi=x[0], mu=x[1], alpha=x[2]), COUNTS),
    "ZeroInflatedPoisson": (lambda x: dict(psi=x[0], mu=x[1]), COUNTS),
    "ZeroSumNormal": (lambda x: dict(sigma=x[0], shape=(2, 3)), ROWS),
}


def test_no_distribution_is_left_out():
    assert set(pm.distributions.__all__) <= set(CASES) | NO_DENSITY


@pytest.mark.parametrize("name", sorted(set(CASES) & set(pm.distributions.__all__)))
def test_the_density_and_two_derivatives(name):
    arguments, value = CASES[name]
    x = pt.tensor("x", shape=(6,))
    with no_compiler():
        given = arguments(x)
        *positional, keywords = given if isinstance(given, list) else [given]
        rv = getattr(pm, name).dist(*positional, **keywords)
        value = pm.draw(rv, random_seed=0) if value is None else value
        expected = pytensor_values(x, pm.logp(rv, value))
    node, _checks = log_density(name, rv, constant(value.astype(float)), {x: U})
    assert np.isfinite(expected).all()
    # PyTensor takes the logarithms of small whole numbers in single precision.
    if name != "ICAR":  # whose constant PyMC leaves out
        assert_allclose(values(node), expected, 1e-9, 1e-6)
    assert_derivatives(node)
