"""Small models that between them use every family, wrapper, support and kind of expression."""

import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt
from pymc.distributions import transforms
from pymc.distributions.shape_utils import change_dist_size
from pytensor.compile.mode import Mode
from pytensor.graph.replace import clone_replace

from ppmle.engines.coordinates import Box
from ppmle.models.distributions import GenExtreme, GenPareto

_RNG = np.random.default_rng(5)
N = 7
REAL = np.array([-1.3, -0.4, 0.1, 0.6, 0.9, 1.7, 2.4])
POSITIVE = np.array([0.4, 0.7, 1.1, 1.6, 2.0, 2.9, 4.2])
UNIT = np.array([0.08, 0.2, 0.35, 0.5, 0.61, 0.77, 0.93])
COUNTS = np.array([0, 0, 1, 2, 3, 5, 6])
CLASSES = np.array([0, 2, 1, 1, 0, 2, 2])
X = _RNG.normal(size=(N, 2))
VECTORS = _RNG.normal(size=(N, 3))
TALLIES = _RNG.multinomial(6, [0.2, 0.5, 0.3], size=N)
SHARES = _RNG.dirichlet([2, 3, 4], size=N)
COV = np.array([[1.0, 0.3, 0.1], [0.3, 2.0, -0.4], [0.1, -0.4, 1.5]])


class Builder:
    """Adds parameters to the open model, and remembers a value for each.

    With ``pool``, scalars are elements of that one vector, which Stan compiles much faster.
    """

    def __init__(self, pool=None):
        self.centre = {}
        self.pool = pool
        self.pooled = []

    def add(self, family, value, *args, **kwargs):
        name = f"p{len(self.centre)}"
        self.centre[name] = np.asarray(value, float)
        return family(name, *args, **kwargs)

    def _elements(self, family, value):
        if self.pool is None or np.ndim(value):
            return self.add(family, value, shape=np.shape(value))
        self.pooled.append(value)
        return self.pool[len(self.pooled) - 1]

    def real(self, value):
        return self._elements(pm.Normal, value)

    def positive(self, value):
        return self._elements(pm.HalfNormal, value)

    def unit(self, value):
        return self._elements(pm.Uniform, value)

    def simplex(self, value):
        return self.add(pm.Dirichlet, value, np.ones(np.shape(value)))

    def ordered(self, value, family=pm.Normal):
        options = {"shape": np.shape(value), "transform": transforms.ordered}
        return self.add(family, value, initval=np.asarray(value), **options)

    def cholesky(self):
        scales = pm.HalfNormal.dist(1, shape=3)
        packed = [1.1, 0.3, 0.9, -0.2, 0.4, 1.3]
        return self.add(pm.LKJCholeskyCov, packed, n=3, eta=2, sd_dist=scales)[0]

    def line(self):
        return self.real(0.3) + self.real(-0.4) * X[:, 0]


# Each gives a distribution and its data.
FAMILIES = {
    "normal": lambda b: (pm.Normal.dist(b.real(0.5), b.positive(1.2)), REAL),
    "halfnormal": lambda b: (pm.HalfNormal.dist(b.positive(1.7)), POSITIVE),
    "lognormal": lambda b: (pm.LogNormal.dist(b.real(0.3), b.positive(0.8)), POSITIVE),
    "logit_normal": lambda b: (pm.LogitNormal.dist(b.real(0.3), b.positive(1.4)), UNIT),
    "exponential": lambda b: (pm.Exponential.dist(b.positive(0.6)), POSITIVE),
    "gamma": lambda b: (pm.Gamma.dist(b.positive(2.2), b.positive(1.3)), POSITIVE),
    "invgamma": lambda b: (pm.InverseGamma.dist(b.positive(2.2), b.positive(1.7)), POSITIVE),
    "weibull": lambda b: (pm.Weibull.dist(b.positive(1.4), b.positive(2.1)), POSITIVE),
    "pareto": lambda b: (pm.Pareto.dist(b.positive(1.4), b.positive(0.3)), POSITIVE),
    "t": lambda b: (pm.StudentT.dist(b.positive(4), mu=b.real(0.4), sigma=b.positive(1.3)), REAL),
    "halfstudentt": lambda b: (pm.HalfStudentT.dist(b.positive(4), b.positive(1.6)), POSITIVE),
    "skewstudentt": lambda b: (
        pm.SkewStudentT.dist(b.positive(3), b.positive(5), mu=b.real(0.4), sigma=b.positive(1.3)),
        REAL,
    ),
    "cauchy": lambda b: (pm.Cauchy.dist(b.real(0.4), b.positive(0.8)), REAL),
    "halfcauchy": lambda b: (pm.HalfCauchy.dist(b.positive(1.6)), POSITIVE),
    "uniform": lambda b: (pm.Uniform.dist(b.real(-2), b.real(3.5)), REAL),
    "triangular": lambda b: (pm.Triangular.dist(b.real(-2), b.real(3.5), b.real(0.3)), REAL),
    "laplace": lambda b: (pm.Laplace.dist(b.real(0.4), b.positive(0.8)), REAL),
    "asymmetriclaplace": lambda b: (
        pm.AsymmetricLaplace.dist(b.positive(0.7), b.real(0.4), b.positive(1.6)),
        REAL,
    ),
    "logistic": lambda b: (pm.Logistic.dist(b.real(0.4), b.positive(0.8)), REAL),
    "gumbel": lambda b: (pm.Gumbel.dist(b.real(0.2), b.positive(1.3)), REAL),
    "genextreme": lambda b: (GenExtreme.dist(b.real(0.2), b.positive(1.3), b.real(0.2)), REAL),
    "genpareto": lambda b: (GenPareto.dist(0.25, b.positive(2.3), b.real(-0.2)), POSITIVE),
    "wald": lambda b: (pm.Wald.dist(b.positive(1.8), b.positive(2.5), alpha=0.125), POSITIVE),
    "exgaussian": lambda b: (
        pm.ExGaussian.dist(b.real(0), b.positive(0.8), nu=b.positive(0.6)),
        REAL,
    ),
    "skewnormal": lambda b: (pm.SkewNormal.dist(b.real(1.5), b.real(0.1), b.positive(1.4)), REAL),
    "beta": lambda b: (pm.Beta.dist(b.positive(1.4), b.positive(2.1)), UNIT),
    "kumaraswamy": lambda b: (pm.Kumaraswamy.dist(b.positive(1.4), b.positive(2.1)), UNIT),
    "vonmises": lambda b: (pm.VonMises.dist(b.real(0.4), b.positive(1.3)), REAL),
    "rice": lambda b: (pm.Rice.dist(nu=b.positive(1.4), sigma=b.positive(1.2)), POSITIVE),
    "moyal": lambda b: (pm.Moyal.dist(b.real(0.2), b.positive(1.3)), REAL),
    "bernoulli": lambda b: (pm.Bernoulli.dist(b.unit(0.3)), COUNTS % 2),
    "bernoulli_logit": lambda b: (pm.Bernoulli.dist(logit_p=b.line()), COUNTS % 2),
    "binomial": lambda b: (pm.Binomial.dist(COUNTS + CLASSES + 1, b.unit(0.4)), COUNTS),
    "binomial_logit": lambda b: (pm.Binomial.dist(8, logit_p=b.line()), COUNTS),
    "beta_binomial": lambda b: (pm.BetaBinomial.dist(b.positive(1.4), b.positive(2.1), 8), COUNTS),
    "poisson": lambda b: (pm.Poisson.dist(b.positive(2.3)), COUNTS),
    "negative_binomial": lambda b: (
        pm.NegativeBinomial.dist(n=b.positive(1.7), p=b.unit(0.4)),
        COUNTS,
    ),
    "negative_binomial_mean": lambda b: (
        pm.NegativeBinomial.dist(pt.exp(b.line()), b.positive(1.7)),
        COUNTS,
    ),
    "geometric": lambda b: (pm.Geometric.dist(b.unit(0.3)), COUNTS + 1),
    "hypergeometric": lambda b: (pm.HyperGeometric.dist(N=30, k=11, n=9), COUNTS),
    "discrete_uniform": lambda b: (pm.DiscreteUniform.dist(-1, 9), COUNTS),
    "discrete_weibull": lambda b: (pm.DiscreteWeibull.dist(b.unit(0.8), b.positive(1.2)), COUNTS),
    "categorical": lambda b: (pm.Categorical.dist(b.simplex([0.2, 0.5, 0.3])), CLASSES),
    "ordered_logistic": lambda b: (
        pm.OrderedLogistic.dist(b.line(), b.ordered([-0.5, 0.8])),
        CLASSES,
    ),
    "ordered_probit": lambda b: (pm.OrderedProbit.dist(b.line(), b.ordered([-0.5, 0.8])), CLASSES),
    "multivariate_normal": lambda b: (
        pm.MvNormal.dist(b.real([0.1, -0.2, 0.3]), chol=b.cholesky()),
        VECTORS,
    ),
    "multivariate_studentt": lambda b: (
        pm.MvStudentT.dist(b.positive(5), mu=b.line()[:, None], scale=b.positive(1.2) * COV),
        VECTORS,
    ),
    "dirichlet": lambda b: (pm.Dirichlet.dist(b.positive([2, 3, 1.5])), SHARES),
    "multinomial": lambda b: (pm.Multinomial.dist(6, b.simplex([0.2, 0.5, 0.3])), TALLIES),
    "dirichlet_multinomial": lambda b: (
        pm.DirichletMultinomial.dist(6, b.positive([2, 3, 1.5])),
        TALLIES,
    ),
}

# Those for which PyMC has tail probabilities to check against.
WITH_TAILS = [
    "normal",
    "halfnormal",
    "lognormal",
    "exponential",
    "gamma",
    "invgamma",
    "weibull",
    "pareto",
    "t",
    "cauchy",
    "halfcauchy",
    "uniform",
    "triangular",
    "laplace",
    "logistic",
    "gumbel",
    "genextreme",
    "genpareto",
    "wald",
    "exgaussian",
    "beta",
    "kumaraswamy",
    "moyal",
    "bernoulli",
    "bernoulli_logit",
    "binomial",
    "binomial_logit",
    "poisson",
    "negative_binomial",
    "negative_binomial_mean",
    "geometric",
    "discrete_uniform",
    "discrete_weibull",
]


if pm.__version__.startswith("5."):  # whose Wald.logcdf takes lam for its reciprocal
    WITH_TAILS.remove("wald")


def _censored(name):
    """Censor the second row from below, and the sixth from above."""

    def build(b):
        base, y = FAMILIES[name](b)
        rows = np.arange(N)
        lower = np.where(rows == 1, y, y.min() - 1)
        upper = np.where(rows == 5, y, y.max() + 1)
        return pm.Censored.dist(base, lower, upper), y

    return build


def _truncated(name, lower, upper):
    def build(b):
        base, y = FAMILIES[name](b)
        return pm.Truncated.dist(base, lower, upper), y

    return build


def _custom(draw, *args):
    return pm.CustomDist.dist(*args, dist=draw)


WRAPPERS = {
    **{f"censored_{name}": _censored(name) for name in WITH_TAILS},
    "truncated_normal": _truncated("normal", -1.5, 3.0),
    "truncated_below": _truncated("gamma", 0.25, None),
    "truncated_above": _truncated("weibull", None, 5.0),
    "truncated_counts": _truncated("geometric", 1, 9),
    "truncated_in_some_rows": _truncated("logistic", np.where(REAL > 0, 0, -np.inf), 4.0),
    "truncated_then_censored": lambda b: (
        pm.Censored.dist(_truncated("weibull", 0.25, None)(b)[0], 0.4, 4.2),
        POSITIVE,
    ),
    "normal_mixture": lambda b: (
        pm.NormalMixture.dist(b.simplex([0.4, 0.6]), b.ordered([-0.5, 1]), b.positive([0.7, 1.1])),
        REAL,
    ),
    "mixed_supports": lambda b: (
        pm.Mixture.dist(b.simplex([0.4, 0.6]), [FAMILIES[n](b)[0] for n in ("normal", "gamma")]),
        REAL,
    ),
    "mixed_vectors": lambda b: (
        pm.Mixture.dist([0.25, 0.75], pm.MvNormal.dist(b.real([[0, 0, 1], [1, -1, 0]]), COV)),
        VECTORS,
    ),
    "zero_inflated_poisson": lambda b: (
        pm.ZeroInflatedPoisson.dist(pm.math.sigmoid(b.line()), b.positive(2.5)),
        COUNTS,
    ),
    "zero_inflated_binomial": lambda b: (
        pm.ZeroInflatedBinomial.dist(b.unit(0.7), 8, b.unit(0.4)),
        COUNTS,
    ),
    "hurdle_poisson": lambda b: (pm.HurdlePoisson.dist(b.unit(0.7), b.positive(2.5)), COUNTS),
    "hurdle_gamma": lambda b: (
        pm.HurdleGamma.dist(b.unit(0.7), b.positive(2.2), b.positive(1.3)),
        POSITIVE * (COUNTS > 0),
    ),
    "autoregression": lambda b: (
        pm.AR.dist(
            b.real([0.2, 0.5, -0.3]),
            b.positive(0.9),
            constant=True,
            init_dist=pm.Normal.dist(0, 2.0),
            shape=N,
        ),
        REAL,
    ),
    "random_walk": lambda b: (
        pm.GaussianRandomWalk.dist(
            b.real(0.4), b.positive(0.9), init_dist=pm.Normal.dist(0, 2.0), shape=N
        ),
        REAL,
    ),
    "shifted": lambda b: (
        _custom(
            lambda r, s, size: s + pm.Exponential.dist(r, size=size), b.positive(0.7), b.real(-2)
        ),
        REAL,
    ),
    "log_logistic": lambda b: (
        _custom(
            lambda m, s, size: pt.exp(s * pm.Logistic.dist(m, 1.0, size=size)),
            b.real(0.3),
            b.positive(0.7),
        ),
        POSITIVE,
    ),
    "own_formula": lambda b: (
        pm.CustomDist.dist(b.positive(1.3), logp=lambda y, s: pt.log(y / s**2) - y**2 / (2 * s**2)),
        POSITIVE,
    ),
}


def _mean(formula, y=REAL):
    """Make a case of an expression, as the mean of a normal distribution."""
    return lambda b: (pm.Normal.dist(formula(b), 1.5), y)


def _centred(b):
    x = pt.exp(b.line())
    return x - x.mean()


def _between(b):
    low = b.real(0.2)
    return b.add(pm.Uniform, 0.9, low, low + 2) + b.add(pm.TruncatedNormal, 1, 0, 1, lower=low)


def _correlations(b):
    """LKJCorr's value is a Cholesky factor, or in early versions the upper triangle as a vector."""
    factor = np.linalg.cholesky([[1, 0.2, -0.3], [0.2, 1, 0.4], [-0.3, 0.4, 1]])
    x = b.add(pm.LKJCorr, factor, n=3, eta=2)
    if x.ndim == 2:
        return x @ x.T
    b.centre[x.name] = np.array([0.2, -0.3, 0.4])
    return pt.concatenate([[1.0], x])[np.array([[0, 1, 2], [1, 0, 3], [2, 3, 0]])]


_V = [0.3, -0.5, 0.8]
_M = [[0.3, -0.5, 0.8], [0.6, 0.1, -0.7]]

EXPRESSIONS = {
    "dot": _mean(lambda b: X @ b.real([0.3, -0.5])),
    "vector_times_matrix": _mean(lambda b: pt.dot(b.real([0.3, -0.5]), X.T)),
    "integer_design": _mean(lambda b: pt.dot(TALLIES, b.real(_V)) / 4),
    "indexing": _mean(lambda b: b.real(_V)[CLASSES] + b.real(_M)[COUNTS % 2, CLASSES]),
    "slices": _mean(lambda b: b.real(_M)[1, 1:].sum() + (X * b.real(_M)[:, -1]).sum(axis=1)),
    "rows": _mean(lambda b: b.real(_M)[COUNTS % 2] * b.real(_V)[::-1], VECTORS),
    "stacking": _mean(lambda b: pt.stack([b.line(), REAL * b.real(1), 2 * b.line()]).T, VECTORS),
    "joining": _mean(lambda b: pt.concatenate([[0.0], b.real([0.4, 0.7])])[CLASSES]),
    "setting": _mean(lambda b: pt.set_subtensor(pt.ones(N)[2:5], b.real(_V))),
    "incrementing": _mean(lambda b: pt.inc_subtensor(pt.ones(N)[[1, 1, 4]], b.real(_V))),
    "reshaping": _mean(lambda b: X @ b.real(np.ravel(_M)).reshape((3, 2)).T, VECTORS),
    "three_axes": _mean(lambda b: (VECTORS[:, None, :] * b.real(_M)).max(axis=1), VECTORS),
    "cumulative": _mean(lambda b: pt.cumsum(b.real(_V))[CLASSES] * b.real(_V).prod()),
    "centring": _mean(_centred),
    "growth": _mean(lambda b: b.real(2) * (1 - pt.exp(-b.positive(0.5) * POSITIVE ** b.real(1.2)))),
    "waves": _mean(lambda b: pt.sin(b.line()) - pt.arctan(b.line()) / pt.sqrt(b.positive(2))),
    "hinge": _mean(lambda b: pt.maximum(b.line(), 0) + pt.switch(b.real(0.3) > REAL, -1, REAL)),
    "links": _mean(lambda b: pm.math.invprobit(b.line()) + pt.softplus(b.line())),
    "signs": _mean(lambda b: -(b.real(0.5) ** 2) - (b.real(1) - abs(b.line())) / (2 / b.real(3))),
    "ratio_of_counts": _mean(lambda b: b.real(0.5) + pm.Data("n", COUNTS) / 4),
    "softmax": lambda b: (
        pm.Categorical.dist(pt.special.softmax(X @ b.real(_M), axis=-1)),
        CLASSES,
    ),
    "precision": lambda b: (pm.MvNormal.dist(X @ b.real(_M), tau=b.positive(0.8) * COV), VECTORS),
    "zero_sum": _mean(lambda b: b.add(pm.ZeroSumNormal, [0.3, 0.5, -0.8], shape=3)[CLASSES]),
    "simplexes": _mean(
        lambda b: b.simplex([[0.2, 0.5, 0.3], [0.6, 0.1, 0.3]])[COUNTS % 2], VECTORS
    ),
    "positive_ordered": _mean(lambda b: b.ordered([0.3, 0.9, 1.4], pm.HalfNormal)[CLASSES]),
    "unit_ordered": _mean(lambda b: b.ordered([0.3, 0.6, 0.8], pm.Uniform)[CLASSES]),
    "correlations": lambda b: (pm.MvNormal.dist(0, cov=_correlations(b)), VECTORS),
    "scaled_matrix": lambda b: (
        pm.MvNormal.dist(0, cov=pt.diag(b.positive([1, 2, 3])) + COV),
        VECTORS,
    ),
    "moving_bounds": _mean(_between),
}

CASES = FAMILIES | WRAPPERS | EXPRESSIONS


# By default PyMC 5 computes constants such as log(2) in single precision.
_EXACT = pytensor.config.change_flags(cxx="", cast_policy="numpy+floatX")


@_EXACT
def build(names, pool=0):
    """Return a model that observes each of the named cases, and a value for its parameters.

    Also return, for each case, which of its parameters' elements belong to it alone.
    """
    owners = {}
    with pm.Model() as model:
        builder = Builder(pm.Normal("pool", shape=pool) if pool else None)
        for name in names:
            earlier = set(builder.centre)
            first = len(builder.pooled)
            dist, y = CASES[name](builder)
            resized = change_dist_size(dist, y.shape[: y.ndim - dist.owner.op.ndim_supp])
            model.register_rv(resized, name, observed=y)
            owners[name] = dict.fromkeys(builder.centre.keys() - earlier, ...)
            if pool:
                owners[name]["pool"] = slice(first, len(builder.pooled))
    centre = dict(builder.centre)
    if pool:
        centre["pool"] = np.pad(builder.pooled, (0, pool - len(builder.pooled)))
    return model, centre, owners


def points(description, centre, count, seed=0):
    """Return seeded points near ``centre`` that respect every support."""
    box = Box(description)
    rng = np.random.default_rng(seed)
    middle = box.vector(centre)
    return [box.point(middle + 0.04 * rng.uniform(-1, 1, middle.size)) for _ in range(count)]


@_EXACT
def pymc_terms(model):
    """Return PyMC's log-density of each observed variable, as a function of a point."""
    inputs = {rv: rv.type() for rv in model.free_RVs}
    observed = clone_replace(model.observed_RVs, inputs)
    values = [model.rvs_to_values[rv] for rv in model.observed_RVs]
    terms = [pm.logp(rv, y, warn_rvs=False).sum() for rv, y in zip(observed, values)]
    function = pytensor.function(
        list(inputs.values()), terms, mode=Mode("py", None), on_unused_input="ignore"
    )
    return lambda point: np.array(function(*(point[rv.name] for rv in inputs)))
