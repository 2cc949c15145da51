"""The Fisher information and the mean of the commonest families, in PyTensor's parameters.

For a univariate family they only save the time of integrating, and the digits that an infinite
density costs. A multivariate one that is not here has to be simulated.

Each family's function takes its parameters, and then their slopes, which have a leading axis of
directions. It returns pairs (w, v) such that one row's information is the sum of w v v' over the
pairs. That form is bilinear in the slopes, so no row's matrix is ever formed. Below, ψ' is the
trigamma function.
"""

from collections.abc import Callable
from dataclasses import replace
from math import ceil

import numpy as np
from pytensor.tensor import TensorVariable
from scipy.special import polygamma

from ppmle.algebra.arithmetic import apply, where
from ppmle.algebra.evaluation import Data, Expressions
from ppmle.algebra.node import Node, constant
from ppmle.algebra.views import subscript, with_rank
from ppmle.core.likelihood import Array
from ppmle.reader.pytensor_ops import op_name
from ppmle.reader.spec import Observed
from ppmle.reader.tracing import trace

Factors = list[tuple[Array | float, Array]]

# Points are taken in batches of at most this many elements × directions, to bound the memory.
_MOST_ELEMENTS = 2_000_000


def _normal(_: Array, sigma: Array, d_mu: Array, d_sigma: Array) -> Factors:
    """I = diag(1, 2) / σ²."""
    return [(1.0, d_mu / sigma), (2.0, d_sigma / sigma)]


def _exponential(scale: Array, d_scale: Array) -> Factors:
    """I = 1 / scale²."""
    return [(1.0, d_scale / scale)]


def _gamma(shape: Array, scale: Array, d_shape: Array, d_scale: Array) -> Factors:
    """I = [[ψ'(shape), 1 / scale], [1 / scale, shape / scale²]], with the square completed."""
    d_log_mean = d_shape / shape + d_scale / scale
    return [(polygamma(1, shape) - 1 / shape, d_shape), (shape, d_log_mean)]


def _beta(a: Array, b: Array, d_a: Array, d_b: Array) -> Factors:
    """I = diag(ψ'(a), ψ'(b)) - ψ'(a + b) 1 1'."""
    return [(polygamma(1, a), d_a), (polygamma(1, b), d_b), (-polygamma(1, a + b), d_a + d_b)]


def _weibull(shape: Array, scale: Array, d_shape: Array, d_scale: Array) -> Factors:
    """I = e e' π² / 6 + v v', for e = (1 / shape, 0), v = ((1 - γ) / shape, -shape / scale)."""
    combined = (1 - np.euler_gamma) * d_shape / shape - shape * d_scale / scale
    return [(np.pi**2 / 6, d_shape / shape), (1.0, combined)]


def _poisson(mu: Array, d_mu: Array) -> Factors:
    """I = 1 / μ. A row whose mean is zero adds nothing."""
    return [(1 / np.where(mu > 0, mu, np.inf), d_mu)]


def _multivariate_normal(_: Array, cov: Array, d_mean: Array, d_cov: Array) -> Factors:
    """I = dμ' Σ⁻¹ dμ + tr(Σ⁻¹ dΣ Σ⁻¹ dΣ) / 2."""
    whitener = np.linalg.inv(np.linalg.cholesky(cov))
    whitened_d_cov = whitener @ d_cov @ whitener.mT
    flat = whitened_d_cov.reshape(*whitened_d_cov.shape[:-2], -1)
    return [(1.0, np.matvec(whitener, d_mean)), (0.5, flat)]


def _multinomial(n: Array, p: Array, _: Array, d_p: Array) -> Factors:
    """I = n diag(1 / p). A class that cannot occur adds nothing."""
    return [(n[..., None] / np.where(p > 0, p, np.inf), d_p)]


def _dirichlet(a: Array, d_a: Array) -> Factors:
    """I = diag(ψ'(a)) - ψ'(Σ a) 1 1'."""
    total = a.sum(-1, keepdims=True)
    d_total = d_a.sum(-1, keepdims=True)
    return [(polygamma(1, a), d_a), (-polygamma(1, total), d_total)]


_INFORMATION: dict[str, Callable[..., Factors]] = {
    "NormalRV": _normal,
    "LogNormalRV": _normal,
    "ExponentialRV": _exponential,
    "GammaRV": _gamma,
    "BetaRV": _beta,
    "WeibullBetaRV": _weibull,
    "PoissonRV": _poisson,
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
    "StudentTRV": lambda nu, mu, _: where(apply("gt", nu, 1.0), mu, np.nan),
    "DiracDeltaRV": lambda value: value + 0.0,
    "BernoulliRV": lambda p: p,
    "BinomialRV": lambda n, p: n * p,
    "BetaBinomialRV": lambda n, a, b: n * a / (a + b),
    "NegBinomialRV": lambda n, p: n * (1.0 - p) / p,
}


def family(observed: Observed) -> str:
    """Return the name of the variable's Op."""
    return op_name(observed.rv.owner.op)


def row_parameters(observed: Observed, known: dict[TensorVariable, Node]) -> list[Node]:
    """Return the parameters, each with an axis for every axis of the rows."""
    node = observed.rv.owner
    row_axes = len(observed.row_shape)
    traced = [trace(observed.name, x, known)[0] for x in node.op.dist_params(node)]
    return [with_rank(x, row_axes + core) for x, core in zip(traced, node.op.ndims_params)]


def mean(observed: Observed, known: dict[TensorVariable, Node]) -> Node | None:
    """Return the rows' means as an expression, or None if the family is not here."""
    if family(observed) == "MixtureRV":
        return _mixture_mean(observed, known)
    formula = _MEANS.get(family(observed))
    if formula is None:
        return None
    return formula(*row_parameters(observed, known))


def _mixture_mean(observed: Observed, known: dict[TensorVariable, Node]) -> Node | None:
    """Weigh the means of components that were listed one by one, as in a zero-inflated family."""
    _rng, weights, *components = observed.rv.owner.inputs
    if len(components) == 1:
        return None
    shares = trace(observed.name, weights, known)[0]
    total = constant(0.0)
    for k, component in enumerate(components):
        own = mean(replace(observed, rv=component), known)
        if own is None:
            return None
        total = total + subscript(shares, np.s_[..., k]) * own
    return total


def information(
    observed: Observed, known: dict[TensorVariable, Node], symbol: Node, u: Array, basis: Array
) -> Array | None:
    """Return the expected information (B, k, k), or None if the family is not here.

    Parameters
    ----------
    observed
        The variable.
    known
        The model's variables, as expressions in ``symbol``.
    symbol
        The symbol for the coordinates.
    u
        The points (B, p).
    basis
        The directions (B, p, k) along which to measure it.
    """
    formula = _INFORMATION.get(family(observed))
    if formula is None:
        return None
    nodes = row_parameters(observed, known)
    parameters = [Expressions([node], symbol, Data({})) for node in nodes]
    counts = np.ones(observed.row_shape) if observed.weights is None else observed.weights
    is_multivariate = observed.event_axes > 0
    width = basis.shape[-1]
    batch_size = max(1, _MOST_ELEMENTS // (width * max(node.size for node in nodes)))

    total = np.zeros((len(u), width, width))
    for batch in np.array_split(np.arange(len(u)), ceil(len(u) / batch_size)):
        data_index = np.zeros_like(batch)
        values = []
        slopes = []
        for node, parameter in zip(nodes, parameters):
            values.append(parameter.value(u[batch], data_index).reshape(-1, *node.shape))
            slope = parameter.slopes(u[batch], data_index, basis[batch])
            slopes.append(np.moveaxis(slope, -1, 0).reshape(width, -1, *node.shape))
        for weight, factor in formula(*values, *slopes):
            weighted, factor = np.broadcast_arrays(weight * factor, factor)
            if not is_multivariate:
                weighted = weighted[..., None]
                factor = factor[..., None]
            total[batch] += _sum_over_rows(weighted, factor, counts)
    return total


def _sum_over_rows(left: Array, right: Array, counts: Array) -> Array:
    """Return the inner products (B, k, k) of two arrays (k, B, *rows, d), weighted by ``counts``.

    An axis of the rows has length one where they are all alike along it.
    """
    width, points, *rows, _ = left.shape
    alike = tuple(axis for axis, length in enumerate(rows) if length == 1)
    left = left * counts.sum(alike, keepdims=True)[..., None]
    left = np.moveaxis(left, 0, 1).reshape(points, width, -1)
    right = np.moveaxis(right, 0, 1).reshape(points, width, -1)
    return left @ right.mT
