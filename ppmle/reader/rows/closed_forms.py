"""The Fisher information and the mean of the commonest families, in PyTensor's parameters.

For a univariate family they only save the time of integrating, and the digits that an infinite
density costs. A multivariate one that is not here has to be simulated.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy.special import polygamma

from ppmle.algebra.arithmetic import apply
from ppmle.algebra.evaluation import Data, Expressions
from ppmle.algebra.node import Node
from ppmle.algebra.views import with_rank
from ppmle.core.likelihood import Array
from ppmle.reader.densities import trace
from ppmle.reader.observations import event_axes, term_shape
from ppmle.reader.spec import Observed

# Each family takes its parameters and then their slopes, which have a leading axis of directions.
# Its information is the sum of weight × factor factor' over the pairs that it returns.
Factors = list[tuple[Any, Array]]

_MOST_ELEMENTS = 2_000_000


def _normal(_: Array, sigma: Array, d_mu: Array, d_sigma: Array) -> Factors:
    return [(1.0, d_mu / sigma), (2.0, d_sigma / sigma)]


def _gamma(shape: Array, scale: Array, d_shape: Array, d_scale: Array) -> Factors:
    return [(polygamma(1, shape) - 1 / shape, d_shape), (shape, d_shape / shape + d_scale / scale)]


def _beta(a: Array, b: Array, d_a: Array, d_b: Array) -> Factors:
    return [(polygamma(1, a), d_a), (polygamma(1, b), d_b), (-polygamma(1, a + b), d_a + d_b)]


def _weibull(shape: Array, scale: Array, d_shape: Array, d_scale: Array) -> Factors:
    both = (1 - np.euler_gamma) * d_shape / shape - shape * d_scale / scale
    return [(np.pi**2 / 6, d_shape / shape), (1.0, both)]


def _multivariate_normal(_: Array, cov: Array, d_mean: Array, d_cov: Array) -> Factors:
    white = np.linalg.inv(np.linalg.cholesky(cov))
    turned = white @ d_cov @ white.mT
    return [(1.0, np.matvec(white, d_mean)), (0.5, turned.reshape(*turned.shape[:-2], -1))]


def _multinomial(n: Array, p: Array, _: Array, d_p: Array) -> Factors:
    return [(n[..., None] / np.where(p > 0, p, np.inf), d_p)]


def _dirichlet(a: Array, d_a: Array) -> Factors:
    total, d_total = a.sum(-1, keepdims=True), d_a.sum(-1, keepdims=True)
    return [(polygamma(1, a), d_a), (-polygamma(1, total), d_total)]


_INFORMATION: dict[str, Callable[..., Factors]] = {
    "NormalRV": _normal,
    "LogNormalRV": _normal,
    "ExponentialRV": lambda scale, d_scale: [(1.0, d_scale / scale)],
    "GammaRV": _gamma,
    "BetaRV": _beta,
    "WeibullBetaRV": _weibull,
    "PoissonRV": lambda mu, d_mu: [(1 / np.where(mu > 0, mu, np.inf), d_mu)],
    "MvNormalRV": _multivariate_normal,
    "MultinomialRV": _multinomial,
    "DirichletRV": _dirichlet,
}
_MEANS: dict[str, Callable[..., Node]] = {
    "NormalRV": lambda mu, _: mu,
    "LogNormalRV": lambda mu, sigma: apply("exp", mu + 0.5 * sigma * sigma),
    "ExponentialRV": lambda scale: scale,
    "GammaRV": lambda shape, scale: shape * scale,
    "BetaRV": lambda a, b: a / (a + b),
    "WeibullBetaRV": lambda shape, scale: scale * apply("gamma", 1.0 + 1.0 / shape),
    "PoissonRV": lambda mu: mu,
    "NegBinomialRV": lambda n, p: n * (1.0 - p) / p,
}


def _family(observed: Observed) -> str:
    """Return the Op's name, unless another package made it, with parameters of its own."""
    kind = type(observed.rv.owner.op)
    return kind.__name__ if kind.__module__.startswith(("pymc.", "pytensor.")) else ""


def _parameters(observed: Observed, known: dict[Any, Node]) -> list[Node]:
    """Return the parameters, each with an axis for every axis of the rows."""
    node, rows = observed.rv.owner, len(term_shape(observed))
    traced = [trace(observed.name, x, known)[0] for x in node.op.dist_params(node)]
    return [with_rank(x, rows + own) for x, own in zip(traced, node.op.ndims_params)]


def mean(observed: Observed, known: dict[Any, Node]) -> Node | None:
    formula = _MEANS.get(_family(observed))
    return formula and formula(*_parameters(observed, known))


def information(
    observed: Observed, known: dict[Any, Node], symbol: Node, u: Array, basis: Array
) -> Array | None:
    """Return the information (B, k, k) along ``basis`` (B, p, k), if the family is here."""
    if (family := _INFORMATION.get(_family(observed))) is None:
        return None
    nodes, width = _parameters(observed, known), basis.shape[-1]
    parameters = [(Expressions([x], symbol, Data({})), x.shape) for x in nodes]
    counts = np.ones(term_shape(observed)) if observed.weights is None else observed.weights
    total = np.zeros((len(u), width, width))
    step = max(1, _MOST_ELEMENTS // (width * max(x.size for x in nodes)))
    for part in np.array_split(np.arange(len(u)), -(-len(u) // step)):
        at, data_index = u[part], 0 * part
        values = [x.value(at, data_index).reshape(-1, *shape) for x, shape in parameters]
        slopes = [
            np.moveaxis(x.slopes(at, data_index, basis[part]), -1, 0).reshape(width, -1, *shape)
            for x, shape in parameters
        ]
        for weight, factor in family(*values, *slopes):
            pair = np.broadcast_arrays(weight * factor, factor)
            left, right = (x if event_axes(observed.rv) else x[..., None] for x in pair)
            alike = tuple(axis for axis, n in enumerate(left.shape[2:-1]) if n == 1)
            left = left * counts.sum(alike, keepdims=True)[..., None]
            left, right = (np.moveaxis(x, 0, 1).reshape(len(at), width, -1) for x in (left, right))
            total[part] += left @ right.mT
    return total
