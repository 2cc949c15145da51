"""The Fisher information of the multivariate families for which it has a closed form."""

from collections.abc import Callable

import numpy as np
from scipy.special import polygamma

from ppmle.graph.densities import trace
from ppmle.graph.evaluation import Expressions
from ppmle.graph.marginals import known_with
from ppmle.graph.objective import Objective
from ppmle.graph.observations import term_shape
from ppmle.graph.spec import Observed
from ppmle.numerics.likelihood import Array

# Each takes the family's parameters and then their slopes, which have a leading axis of
# directions. It returns signs and factors (k, *rows, q) whose outer products add up to the result.
Factors = list[tuple[float, Array]]


def _normal(mean: Array, cov: Array, d_mean: Array, d_cov: Array) -> Factors:
    """dμ'Σ⁻¹dμ + tr(Σ⁻¹dΣ Σ⁻¹dΣ) / 2."""
    white = np.linalg.inv(np.linalg.cholesky(cov))
    turned = white @ d_cov @ white.mT
    return [(1.0, np.matvec(white, d_mean)), (0.5, turned.reshape(*turned.shape[:-2], -1))]


def _multinomial(n: Array, p: Array, _: Array, d_p: Array) -> Factors:
    """n Σ dp dp' / p."""
    return [(1.0, np.sqrt(n[..., None] / np.where(p > 0, p, np.inf)) * d_p)]


def _dirichlet(a: Array, d_a: Array) -> Factors:
    """Σ ψ'(a) da da' - ψ'(Σa) (Σda)(Σda)'."""
    total, d_total = a.sum(-1, keepdims=True), d_a.sum(-1, keepdims=True)
    return [(1.0, np.sqrt(polygamma(1, a)) * d_a), (-1.0, np.sqrt(polygamma(1, total)) * d_total)]


_FAMILIES: dict[str, Callable[..., Factors]] = {
    "MvNormalRV": _normal,
    "MultinomialRV": _multinomial,
    "DirichletRV": _dirichlet,
}


def information(objective: Objective, observed: Observed, u: Array, basis: Array) -> Array:
    """Return the information (B, k, k) along ``basis`` (B, p, k); NaN for any other family."""
    node, width = observed.rv.owner, basis.shape[-1]
    total = np.zeros((len(u), width, width))
    if (family := _FAMILIES.get(type(node.op).__name__)) is None:
        return total + np.nan
    known, rows, sets = known_with(objective, {}), term_shape(observed), np.zeros(1, int)
    nodes = [trace(observed.name, x, known)[0] for x in node.op.dist_params(node)]
    parameters = [Expressions([x], objective.u, objective.data) for x in nodes]
    counts = np.ones(rows) if observed.weights is None else observed.weights
    for k in range(len(u)):
        at, along = u[k : k + 1], basis[k : k + 1]
        values = [q.value(at, sets).reshape(x.shape) for q, x in zip(parameters, nodes)]
        slopes = [
            q.slopes(at, sets, along)[0].T.reshape(-1, *x.shape) for q, x in zip(parameters, nodes)
        ]
        for sign, factor in family(*values, *slopes):
            shared = tuple(axis for axis, n in enumerate(factor.shape[1:-1]) if n == 1)
            flat = (factor * np.sqrt(counts.sum(shared, keepdims=True))[..., None]).reshape(
                width, -1
            )
            total[k] += sign * flat @ flat.T
    return total
