"""The means of the commonest families, in PyTensor's parameters.

They only save the time of integrating, and the digits that an infinite density costs.
"""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
from pytensor.tensor import TensorVariable

from ppmle.algebra.arithmetic import apply, where
from ppmle.algebra.node import Node, constant
from ppmle.algebra.views import subscript, with_rank
from ppmle.reader.pytensor_ops import op_name
from ppmle.reader.spec import Observed
from ppmle.reader.tracing import trace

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
