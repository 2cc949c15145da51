"""Marginal likelihoods against closed forms and scipy's quadrature; derivatives by differences."""

from functools import cache

import numpy as np
import pymc as pm
import pytensor.tensor as pt
import pytest
from scipy import integrate, linalg, special, stats

from ppmle.core.options import LikelihoodOptions
from ppmle.reader.model import read_model

RNG = np.random.default_rng(0)
G = 6
N = 24
GROUP = np.arange(N) // 4
OTHER = np.arange(N) % 5
X = RNG.normal(size=N)
Y = RNG.normal(size=N)
COUNTS = RNG.poisson(2, N)
BITS = RNG.integers(2, size=N)
SAME = 1.0 * (GROUP[:, None] == GROUP)
TIME = np.arange(N)
A, T = 0.3, 0.8  # every model has the parameters a and t
MODELS = {}


def model(truth=None, **options):
    def register(declare):
        MODELS[declare.__name__] = declare, truth, options

    return register


def gaussian(cov, mean=A):
    return stats.multivariate_normal(mean + np.zeros(N), cov + np.eye(N)).logpdf(Y)


def by_groups(rows, density, lower=-np.inf):
    """Integrate each group's rows over its own effect."""

    def integrand(b):
        return np.exp(np.bincount(GROUP, rows(b)) + 8) * density.pdf(b)

    return (np.log(integrate.quad_vec(integrand, lower, np.inf, epsrel=1e-11)[0]) - 8).sum()


def logistic(b):
    return stats.bernoulli.logpmf(BITS, special.expit(A * X + b))


def observe(mean):
    pm.Normal("y", mean, 1, observed=Y)


@model(lambda: gaussian(T**2 * SAME + A**2 * (OTHER[:, None] == OTHER)))
def crossed(a, t):
    observe(pm.Normal("b", a, t, shape=G)[GROUP] + pm.Normal("c", 0, a, shape=5)[OTHER])


@model(lambda: gaussian(T**2 * SAME + A**2 * (GROUP[:, None] // 2 == GROUP // 2)))
def nested(a, t):
    observe(pm.Normal("b", pm.Normal("c", a, a, shape=3)[np.arange(G) // 2], t)[GROUP])


@model(lambda: gaussian(T**2 * (SAME - 1 / G)))
def zero_sum(a, t):
    observe(a + pm.ZeroSumNormal("b", t, shape=G)[GROUP])


@model(lambda: gaussian(4 + T**2 * np.minimum.outer(TIME, TIME), 1 + A * TIME))
def walk(a, t):
    observe(pm.GaussianRandomWalk("b", a, t, init_dist=pm.Normal.dist(1, 2), steps=N - 1))


def autoregressive_truth():
    lags = np.eye(N) - (TIME > 1)[:, None] * (A * np.eye(N, k=-1) + 0.5 * np.eye(N, k=-2))
    root = linalg.solve(lags, np.diag(np.where(TIME > 1, T, 2.0)))
    return gaussian(root @ root.T, linalg.solve(lags, np.where(TIME > 1, T, 1.0)))


@model(autoregressive_truth)
def autoregression(a, t):
    first = pm.Normal.dist(1, 2, shape=2)
    observe(pm.AR("b", pt.stack([t, a, 0.5]), t, constant=True, init_dist=first, shape=N))


# Near zero, since the rounding in PyMC's distances grows as the square of their inputs.
PLACES = (TIME[:, None] - 12) / 10
APART = np.sqrt(3) * np.abs(PLACES - PLACES.T) / T


@model(lambda: gaussian(A * (1 + APART) * np.exp(-APART), 0))
def process(a, t):
    observe(pm.MvNormal("b", np.zeros(N), a * pm.gp.cov.Matern32(1, t)(PLACES)))


@model(lambda: by_groups(logistic, stats.norm(0, T)))
def binary(a, t):
    pm.Bernoulli("y", logit_p=a * X + pm.Normal("b", 0, t, shape=G)[GROUP], observed=BITS)


@model(lambda: by_groups(logistic, stats.t(5, 0, T)))
def heavy_tailed(a, t):
    b = pm.StudentT("b", 5, sigma=t, shape=G)
    pm.Bernoulli("y", logit_p=a * X + pt.dot(np.eye(G)[GROUP], b), observed=BITS)


@model(
    lambda: by_groups(lambda b: stats.poisson.logpmf(COUNTS, b), stats.lognorm(T, 0, np.e**A), 0)
)
def lognormal(a, t):
    pm.Poisson("y", pm.LogNormal("b", a, t, shape=G)[GROUP], observed=COUNTS)


@model(lambda: stats.nbinom.logpmf(COUNTS, 4 * T, A / (1 + A)).sum())
def gamma_poisson(a, t):
    pm.Poisson("y", pm.Gamma("b", 4 * t, a, shape=N), observed=COUNTS)


@model(lambda: stats.betabinom.logpmf(COUNTS, 9, 10 * A, 5 * T).sum())
def beta_binomial(a, t):
    pm.Binomial("y", 9, pm.Beta("b", 10 * a, 5 * t, shape=N), observed=COUNTS)


@model(lambda: stats.t.logpdf(Y, 10 * T, scale=np.sqrt(A / T)).sum())
def inverse_gamma(a, t):
    pm.Normal("y", 0, pt.sqrt(pm.InverseGamma("b", 5 * t, 5 * a, shape=N)), observed=Y)


TABLE = np.array([[3, 4, 5], [6, 1, 5], [2, 7, 3]])


@model(lambda: stats.dirichlet_multinomial.logpmf(TABLE, [9 * A, 9 * T, 4], 12).sum())
def dirichlet(a, t):
    b = pm.Dirichlet("b", pt.stack([9 * a, 9 * t, 4]), shape=(3, 3))
    pm.Multinomial("y", 12, b, observed=TABLE)


@model(lambda: np.log(A * stats.norm.pdf(Y, T) + (1 - A) * stats.norm.pdf(Y, -1)).sum())
def indicators(a, t):
    observe(pt.stack([-1, t])[pm.Bernoulli("k", a, shape=N)])


def abundance_truth():
    sizes = np.arange(13)[:, None]
    seen = stats.binom.logpmf(COUNTS, sizes, A).reshape(-1, G, 4).sum(-1)
    prior = stats.poisson.logpmf(sizes, 9 * T) - stats.poisson.logcdf(12, 9 * T)
    return special.logsumexp(seen + prior, 0).sum()


@model(abundance_truth)
def abundance(a, t):
    size = pm.Truncated("k", pm.Poisson.dist(9 * t), upper=12, shape=G)
    pm.Binomial("y", size[GROUP], a, observed=COUNTS)


def inflated_rows(b):
    counted = np.log(1 - A) + stats.poisson.logpmf(COUNTS, np.exp(min(b, 50)))
    return np.logaddexp(np.where(COUNTS == 0, np.log(A), -np.inf), counted)


@model(lambda: by_groups(inflated_rows, stats.norm(0, T)))
def discrete_and_continuous(a, t):
    rate = pt.exp(pm.Normal("b", 0, t, shape=G)[GROUP])
    pm.Poisson("y", pm.Bernoulli("k", 1 - a, shape=N) * rate, observed=COUNTS)


@model(quadrature=1)
def crossed_binary(a, t):
    eta = pm.Normal("b", a, t, shape=G)[GROUP] + pm.Normal("c", 0, a, shape=5)[OTHER]
    pm.Bernoulli("y", logit_p=eta, observed=BITS)


HOME, AWAY = np.indices((9, 9)).reshape(2, -1)
MARGINS = np.sin(np.arange(81.0) ** 2)


def paired_truth():
    design = np.eye(9)[HOME] - A * np.eye(9)[AWAY]
    return stats.multivariate_normal(cov=T**2 * design @ design.T + np.eye(81)).logpdf(MARGINS)


@model(paired_truth)
def paired_comparisons(a, t):
    b = pm.Normal("b", 0, t, shape=9)
    pm.Normal("y", b[HOME] - a * b[AWAY], 1, observed=MARGINS)


@model(quadrature=2)
def groups_of_two_sizes(a, t):
    """Two points are far from exact, so this tests the derivatives of the rule itself."""
    slope = pm.Normal("c", a, a, shape=3)[GROUP % 3] * (X * (GROUP < 3))
    pm.Poisson("y", pt.exp(pm.Normal("b", 0, t, shape=G)[GROUP] + slope), observed=COUNTS)


@cache
def built(name):
    declare, _, options = MODELS[name]
    with pm.Model() as declared:
        declare(pm.Uniform("a"), pm.HalfNormal("t"))
    hidden = [rv.name for rv in declared.free_RVs[2:]]
    return read_model(declared, LikelihoodOptions(latent=hidden, **options))


POINT = np.array([[A, T]])
FIRST = np.zeros(1, int)


@pytest.mark.parametrize("name", [name for name, entry in MODELS.items() if entry[1]])
def test_value(name):
    assert built(name).likelihood.value(POINT, FIRST)[0] == pytest.approx(MODELS[name][1](), 1e-7)


@pytest.mark.parametrize("shape", [1e9, 1e13])
@pytest.mark.parametrize("name", ["gamma_poisson", "beta_binomial"])
def test_effects_of_a_vast_shape_are_constants(name, shape):
    if name == "gamma_poisson":
        point = [shape, shape]
        truth = stats.poisson.logpmf(COUNTS, 4).sum()
    else:
        point = [shape, 6 * shape]
        truth = stats.binom.logpmf(COUNTS, 9, 0.25).sum()
    marginal = built(name).likelihood
    _, integral = marginal.integrate(np.array([point]), FIRST)
    assert integral.value[0] == pytest.approx(truth, abs=1e-6)


@pytest.mark.parametrize("name", MODELS)
def test_derivatives(name):
    likelihood = built(name).likelihood
    step = 1e-5 * np.eye(2)
    both = np.zeros(2, int)

    def differences(function):
        return (function(POINT + step, both) - function(POINT - step, both)) / 2e-5

    gradient, hessian = (x[0] for x in likelihood.derivatives(POINT, FIRST))
    basis = np.array([[[1.0, 2.0], [-0.5, 0.3]]])
    np.testing.assert_allclose(gradient, differences(likelihood.value), 1e-6, 1e-5)
    np.testing.assert_allclose(hessian, differences(likelihood.gradient), 1e-6, 1e-5)
    np.testing.assert_allclose(likelihood.scores(POINT, FIRST)[0].sum(0), gradient, 1e-9)
    turned = likelihood.curvature(POINT, FIRST, basis)
    np.testing.assert_allclose(turned, basis.mT @ hessian @ basis, 1e-9)
    assert 0 < likelihood.noise(POINT, FIRST)[0] < 1e-11


@pytest.mark.parametrize("name", ["binary", "crossed_binary", "gamma_poisson"])
def test_a_result_depends_neither_on_the_batch_nor_on_the_past(name):
    objective = built(name)
    rng = np.random.default_rng(1)
    observed = objective.observations[0]
    data = np.stack([rng.permutation(observed.values) for _ in range(4)])
    points = rng.uniform([0.1, 0.05], [0.9, 6], (8, 2))
    data_index = np.arange(8) % 4
    batch = objective.likelihood_of("values", {observed.name: data})
    batch.value(points[::-2], data_index[::-2])
    together = batch.value(points, data_index), *batch.derivatives(points, data_index)
    for k, (point, member) in enumerate(zip(points[:, None], data_index)):
        alone = objective.likelihood_of("values", {observed.name: data[member]})
        for own, shared in zip(
            [alone.value(point, FIRST), *alone.derivatives(point, FIRST)], together
        ):
            np.testing.assert_allclose(own[0], shared[k], 1e-11)


def test_the_value_does_not_jump_where_the_rule_changes():
    likelihood = built("binary").likelihood
    low = 0.1
    high = 3.0

    def points(t):
        return likelihood.integrate(np.array([[A, t]]), FIRST)[1].points[0, 0]

    assert points(low) < points(high)
    fewest = points(low)
    for _ in range(45):
        middle = (low + high) / 2
        low, high = (middle, high) if points(middle) == fewest else (low, middle)
    below, above = likelihood.value(np.array([[A, low], [A, high]]), np.zeros(2, int))
    assert below == pytest.approx(above, abs=1e-11)


def test_scores_belong_to_independent_groups():
    objective = built("binary")
    assert objective.likelihood.scores(POINT, FIRST).shape == (1, G, 2)
    assert (objective.units["y"] == GROUP).all()
    assert built("crossed").likelihood.rows == 1
