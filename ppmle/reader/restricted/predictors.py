"""Finds a model's linear predictors, and the coordinates that are their coefficients.

The mean of a normal distribution is a predictor. In any other distribution, a predictor is a
largest expression that is linear in the random effects. A *coefficient* is a coordinate in which
the predictors' derivatives are constants. Whatever else they read must only scale an effect.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from pytensor.graph.traversal import ancestors
from pytensor.tensor import TensorVariable

from ppmle.algebra.arithmetic import number
from ppmle.algebra.derivatives import forward, reverse
from ppmle.algebra.node import Node, symbol, walk
from ppmle.algebra.passes.sparsity import Sparsity
from ppmle.algebra.program import evaluate
from ppmle.algebra.views import unbroadcast
from ppmle.core.likelihood import Array
from ppmle.errors import ModelError
from ppmle.reader.coordinates import TracedCoordinates
from ppmle.reader.pytensor_ops import distribution_arguments, is_numeric, op_name
from ppmle.reader.spec import Variable
from ppmle.reader.terms import Known
from ppmle.reader.tracing import Tracer

# The families that are normal on some scale, each with its mean as its first parameter.
_NORMAL = ("NormalRV", "LogNormalRV", "MvNormalRV", "MatrixNormalRV", "KroneckerNormalRV", "CARRV")
_INSTEAD = 'Use estimator="ml".'


@dataclass(frozen=True)
class Predictor:
    """A linear predictor, and the name of the variable whose distribution takes it."""

    name: str
    node: Node


class Predictors:
    """The linear predictors of some variables' distributions.

    Parameters
    ----------
    variables
        Each variable's name, with its distribution.
    known
        An expression for each of the model's variables.
    z
        The coordinates of the random effects, or None if there are none.
    """

    def __init__(
        self, variables: Sequence[tuple[str, TensorVariable]], known: Known, z: Node | None
    ) -> None:
        self._known = known
        self._trace = Tracer(known)
        self._z = z
        self._variances: list[Node] = []
        self._factors: list[Node] = []
        found = [Predictor(name, x) for name, rv in variables for x in self._of_draw(name, rv)]
        self.found = list(dict.fromkeys(found))

    def _of_draw(self, name: str, rv: TensorVariable) -> Iterator[Node]:
        node = rv.owner
        if op_name(node.op) in _NORMAL:
            graphs = [x for x in node.op.dist_params(node) if is_numeric(x)]
            mean, *others = (number(self._trace(x)) for x in graphs)
            self._variances += others
            yield mean
            return
        inner = [x for x in node.inputs if _is_draw(x) and x not in self._known]
        for draw in inner:  # as the distribution inside a Censored is
            yield from self._of_draw(name, draw)
        for x in distribution_arguments(rv, {*self._known, *inner}):
            if x not in inner:
                yield from self._linear_in_effects(x)

    def _linear_in_effects(self, argument: TensorVariable) -> Iterator[Node]:
        """Search the graph as it was written, since tracing may fold a dispersion into a predictor.

        A latent variable, such as a log-normal one, is searched in its non-centred form.
        """
        z = self._z
        if z is None:
            return
        step = symbol("effects step", z.shape)
        seen = set()
        stack: list[Any] = [argument]
        while stack:
            x = stack.pop()
            node = x if isinstance(x, Node) else self._trace(x)
            if x in seen or not isinstance(node, Node) or not z.symbols <= node.symbols:
                continue
            seen.add(x)
            if node.boolean:
                continue
            (slope,) = forward([node], {z: step})
            is_written = x is not node and x not in self._known
            if not z.symbols <= slope.symbols and not (is_written and self._undoes_link(x, z)):
                yield node
            elif is_written:
                stack += filter(is_numeric, x.owner.inputs)
                self._factors += self._row_factors(x, z)
            else:
                stack += node.args

    def _undoes_link(self, x: TensorVariable, z: Node) -> bool:
        """Whether ``x`` is the log of an exponential, as PyMC's negative binomial's log-odds is."""
        written = [each for each in ancestors([x], self._known) if each not in self._known]
        return any(z.symbols <= self._trace(e).symbols for e in written if _function(e) == "Exp")

    def _row_factors(self, x: TensorVariable, z: Node) -> list[Node]:
        """Return what multiplies an inverse link and varies by row, as exp(Xβ) does a frailty."""
        if _function(x) != "Mul":
            return []
        factors = [unbroadcast(self._trace(each)) for each in x.owner.inputs]
        return [each for each in factors if each.size > 1 and not z.symbols <= each.symbols]

    def coefficients(self, coordinates: TracedCoordinates, inside: Array) -> Array:
        """Mark the coordinates (p,) that are coefficients, given a point ``inside`` the bounds.

        Raises
        ------
        ModelError
            If there are none, or if a predictor is not linear in all that moves it.
        """
        u = coordinates.symbol
        nodes = list(dict.fromkeys(each.node for each in self.found))
        weights = [symbol(f"cotangent of predictor {k}", x.shape) for k, x in enumerate(nodes)]
        is_read = _read_by(nodes, u)
        is_factor = _read_by(self._factors, u)
        if is_factor.any():
            raise ModelError(_not_linear(coordinates, is_factor))
        if not is_read.any():
            raise ModelError(self._why_none())
        (gradient,) = reverse(list(zip(nodes, weights)), [u])
        reads_parameters = Sparsity(u)(gradient).counts > 0
        reads_effects = np.zeros(u.size, bool)
        is_scale = np.zeros(u.size, bool)
        if self._z is not None:
            reads_effects = Sparsity(self._z)(gradient).counts > 0
            is_scale = reads_effects & ~self._moves_centre(gradient, u, inside)
        is_linear = is_read & ~reads_parameters & ~reads_effects & ~coordinates.integer
        is_nonlinear = is_read & ~is_linear & ~is_scale
        if is_nonlinear.any():
            raise ModelError(_not_linear(coordinates, is_nonlinear))
        if not is_linear.any():
            raise ModelError(self._why_none())
        in_variance = is_linear & _read_by(self._variances, u)
        if in_variance.any():
            raise ModelError(
                "REML needs coefficients that move only the mean, but the variance too depends on "
                f"{coordinates.names_at(np.flatnonzero(in_variance))}. {_INSTEAD}"
            )
        return is_linear

    def _moves_centre(self, gradient: Node, u: Node, inside: Array) -> Array:
        """Mark the coordinates that move a predictor even where every effect is at its centre."""
        rng = np.random.default_rng(0)
        symbols = [x for x in walk([gradient]) if x.op == "symbol"]
        values = {x: rng.uniform(1.0, 2.0, x.shape) for x in symbols}
        assert self._z is not None
        values |= {u: inside, self._z: np.zeros(self._z.shape)}
        return np.abs(evaluate([gradient], values)[0]) > 0

    def _why_none(self) -> str:
        if not self.found and self._z is None:
            return not_gaussian()
        return (
            "REML allows for the estimation of the coefficients of a linear predictor, and this "
            f"model has no free one. {_INSTEAD}"
        )


def _not_linear(coordinates: TracedCoordinates, marks: Array) -> str:
    return (
        "REML needs one linear predictor, in which the coefficients and any random effects add "
        f"up. This model's is not linear in {coordinates.names_at(np.flatnonzero(marks))}. "
        f"{_INSTEAD}"
    )


def not_gaussian() -> str:
    """Say that a model with no random effects is not a linear regression."""
    return (
        "REML is for mixed models, and for linear regression whose observed variable is a "
        'pm.Normal, pm.LogNormal or pm.MvNormal. This model is neither. Use estimator="ml", or '
        '"firth" for less bias.'
    )


def with_own_mean(
    latents: Sequence[Variable], densities: Sequence[Node], u: Node
) -> list[Variable]:
    """Return the normal latents that have no non-centred form, so that their density has a mean."""
    return [
        latent
        for latent, density in zip(latents, densities)
        if op_name(latent.rv.owner.op) in _NORMAL and u.symbols <= density.symbols
    ]


def _function(x: TensorVariable) -> str:
    """Name the elementwise function that gives ``x``, if one does."""
    scalar = getattr(getattr(x.owner, "op", None), "scalar_op", None)
    return "" if scalar is None else op_name(scalar)


def _is_draw(x: TensorVariable) -> bool:
    return x.owner is not None and hasattr(x.owner.op, "ndim_supp") and is_numeric(x)


def _read_by(nodes: Sequence[Node], u: Node) -> Array:
    sparsity = Sparsity(u)
    is_read = np.zeros(u.size, bool)
    for node in nodes:
        is_read[sparsity(node).used().indices] = True
    return is_read
