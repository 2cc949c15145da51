"""The distribution of each row of an observed variable, as a function of the coordinates.

Everything follows from PyMC's log-density, so a user's own distribution is served like any other.
Values have shape (B, m, R): B points, m values for each, and R distinct rows, which is one for an
i.i.d. sample.
"""

import warnings
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from itertools import product
from math import prod
from typing import Any, Protocol

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pytensor.graph.replace import clone_replace
from pytensor.graph.traversal import ancestors
from scipy.special import ndtri, ndtri_exp

from ppmle.algebra.derivatives import forward, slopes
from ppmle.algebra.evaluation import direction
from ppmle.algebra.node import Node, Shape, constant, symbol, walk
from ppmle.algebra.program import Program, evaluate
from ppmle.algebra.rebuilding import substitute
from ppmle.algebra.views import broadcast, reshape
from ppmle.core.likelihood import Array
from ppmle.errors import InferenceError, ModelError
from ppmle.numerics.quadrature import Densities, expectation, invert, located
from ppmle.reader.compat import no_compiler
from ppmle.reader.densities import trace
from ppmle.reader.drawing.simulator import with_size
from ppmle.reader.observations import event_axes, measure
from ppmle.reader.spec import Observed, Spec

_VALUE = "value"
_WITH_ATOMS = ("CensoredRV", "_HurdleRV", "DiracDeltaRV")
_MOST_BREAKS = 40


class Scope(Protocol):
    """A model's variables as expressions in some coordinates. An ``Objective`` is one."""

    @property
    def spec(self) -> Spec: ...

    @property
    def u(self) -> Node: ...

    @property
    def known(self) -> dict[Any, Node]: ...


def known_with(scope: Scope, data: Mapping[str, Array]) -> dict[Any, Node]:
    """Return expressions for the model's variables, with other values in some ``pm.Data``."""
    spec = scope.spec
    observed = {variable.rv: constant(variable.values) for variable in spec.observed}
    return scope.known | observed | {spec.data[name]: constant(x) for name, x in data.items()}


class TracedRows:
    """One observed variable, whose rows must be single numbers.

    Attributes
    ----------
    shape, size
        Of the distinct rows.
    whole
        Whether its values are integers.
    """

    def __init__(
        self, scope: Scope, observed: Observed, data: Mapping[str, Array] | None = None
    ) -> None:
        self.observed, self.u = observed, scope.u
        if any(variable.rv not in scope.known for variable in scope.spec.latents):
            raise InferenceError(
                f"The rows of {observed.name} share latent variables, and this needs independent "
                "rows. predict() and residuals() work given the groups' effects."
            )
        if event_axes(observed.rv):
            raise InferenceError(
                f"One draw of {observed.name} is a whole vector or series, and this needs rows "
                "that are single numbers. Use ppmle.simulate to draw from the fitted model."
            )
        self.known = known_with(scope, data or {})
        self.integer = measure([observed]) == "probability"
        self.shape, self.density = self._distinct_rows(data or {})
        self.size, self.y = int(np.prod(self.shape)), symbol(_VALUE, self.shape)
        self._log_density = self._function(self.density)
        present = (
            observed.values if observed.weights is None else observed.values[observed.weights > 0]
        )
        self._start = np.quantile(present, 0.5, method="lower") + np.zeros(self.size)
        self._width = float(np.abs(present - self._start[0]).mean()) or 1.0
        if self.size > 1 and not data:
            self._start = observed.values.ravel()

    def _distinct_rows(self, data: Mapping[str, Array]) -> tuple[Shape, Node]:
        """Return the smallest shape that the parameters fit into, and the log-density in it."""
        own, name = self.observed.values.shape, self.observed.name
        shapes = [(1,) * len(own), own]
        if data:
            new = {length for value in data.values() for length in value.shape}
            shapes = sorted(product(*({1, length} | new for length in own)), key=prod)
        for shape in shapes:
            with suppress(ValueError, NotImplementedError):
                if (density := self._traced(pm.logp, shape)).shape == shape:
                    return shape, density
        if data:
            raise ModelError(f"The new data do not fit together in {name}.")
        raise InferenceError(f"The logp of {name} does not have a value for each row.")

    def _traced(self, function: Callable[[Any, Any], Any], shape: Shape) -> Node:
        rv, known = self.observed.rv, self.known
        blanks = {v: v.type() for v in ancestors(rv.owner.inputs, known) if v in known and v.owner}
        at = pt.tensor(dtype=rv.dtype, shape=[1 if n == 1 else None for n in shape])
        with warnings.catch_warnings(), no_compiler():
            warnings.simplefilter("ignore", UserWarning)
            alone = clone_replace(rv, blanks) if blanks else rv
            graph = function(with_size(alone, shape) if shape else alone, at)
        given = {blank: known[v] for v, blank in blanks.items()} | {at: symbol(_VALUE, shape)}
        return trace(self.observed.name, graph, known | given)[0]

    def _function(self, node: Node) -> Callable[[Array, Array], Array]:
        """Return a function of points (B, p) and of values (..., B, m, R)."""
        program = Program([reshape(node, (self.size,))], [self.u, self.y])

        def run(u: Array, y: Array) -> Array:
            result = program(u[:, None], y.reshape(y.shape[:-1] + self.shape))[0]
            return np.broadcast_to(result, np.broadcast_shapes(y.shape, (len(u), 1, 1)))

        return run

    def arranged(self, values: Array) -> Array:
        """Give data sets (B, ...) the shape (B, m, R)."""
        return values.reshape(len(values), -1, self.size)

    def log_density(self, u: Array, y: Array) -> Array:
        return self._log_density(u, y)

    @cached_property
    def _landmarks(self) -> tuple[list[Node], list[Node]]:
        """The values that the density compares its argument with, and those that may be atoms."""
        breaks, equal = dict[Node, None](), dict[Node, None]()
        for node in walk([self.density]):
            if node.op in ("ge", "gt", "eq", "maximum", "minimum"):
                room = node.args[0] - node.args[1]
            elif node.op in ("abs", "sign", "square") and not self.integer:
                room = node.args[0]
            else:
                continue
            fits = self.size == 1 or room.shape[: len(self.shape)] == self.shape
            if _VALUE in room.symbols and fits and room.size <= _MOST_BREAKS * self.size:
                slope = forward([room], {self.y: constant(1.0, self.shape)})[0]
                if _VALUE not in slope.symbols:
                    offset = substitute([room], {self.y: constant(0.0, self.shape)})[0]
                    root = reshape(-offset / slope, (self.size, room.size // self.size))
                    breaks[root] = None
                    equal.update({root: None} if node.op == "eq" else {})
        kinds = {
            type(v.owner.op).__name__
            for v in ancestors([self.observed.rv], self.known.keys() - {self.observed.rv})
            if v.owner
        }
        return list(breaks), list(equal) if kinds.intersection(_WITH_ATOMS) else []

    def _places(self, nodes: list[Node], u: Array) -> Array:
        """Return the distinct landmarks (C, B, 1, R)."""
        found: list[Array] = []
        for node, value in zip(nodes, evaluate(nodes, {self.u: u})):
            for place in np.moveaxis(np.broadcast_to(value, (len(u), *node.shape)), -1, 0):
                if np.isfinite(place).any() and not any((place == x).all() for x in found):
                    found.append(place + 0.0)
        return np.reshape(found, (len(found), len(u), 1, self.size))

    def atoms(self, u: Array) -> Array:
        """Return the values (A, B, 1, R) of a continuous variable that have a probability."""
        return self._places([] if self.integer else self._landmarks[1], u)

    def densities(self, u: Array) -> Densities:
        """Return the distributions, of shape (B, 1, R), with a rough guess at where they lie."""
        centre, breaks = np.tile(self._start, (len(u), 1, 1)), self._places(self._landmarks[0], u)
        scale, atoms = np.full(centre.shape, self._width), self.atoms(u)
        return Densities(
            lambda y: self.log_density(u, y), breaks, atoms, self.integer, centre, scale
        )

    @cached_property
    def _log_cdf(self) -> Callable[[Array, Array], Array] | None:
        # A TypeError is from a logcdf that takes scalars only.
        with suppress(NotImplementedError, TypeError, ValueError):
            if (node := self._traced(pm.logcdf, self.shape)).shape == self.shape:
                return self._function(node)
        return None

    @property
    def has_cdf(self) -> bool:
        """Whether PyMC has the distribution function. Integrating is hundreds of times dearer."""
        return self._log_cdf is not None

    def log_cdf(self, u: Array, y: Array) -> Array:
        """Return log P(Y ≤ y): PyMC's, or where it has none, the integral of the density."""
        if self._log_cdf is not None:
            return np.minimum(self._log_cdf(u, y), 0.0)
        each = located(self.densities(u))
        shape = np.broadcast_shapes(each.centre.shape, y.shape)
        if not self.integer:
            breaks = np.broadcast_to(each.breaks, (len(each.breaks), *shape))
            each = replace(
                each,
                breaks=np.concatenate([breaks, np.broadcast_to(y, (1, *shape))]),
                centre=np.broadcast_to(each.centre, shape),
                atoms=np.broadcast_to(each.atoms, (len(each.atoms), *shape)),
            )
        total, sound = expectation(each, lambda x, weight: (weight * (x <= y)).sum(0))
        with np.errstate(divide="ignore"):
            return np.where(sound, np.log(np.minimum(total, 1.0)), np.nan)

    def cdf_range(self, u: Array, y: Array) -> tuple[Array, Array]:
        """Return P(Y < y) and P(Y ≤ y)."""
        upper = np.exp(self.log_cdf(u, y))
        lump = self.integer or (self.atoms(u) == y).any(0)
        if not np.any(lump):
            return upper, upper
        mass = np.exp(np.minimum(self.log_density(u, y), 0.0))
        return np.maximum(upper - np.where(lump, mass, 0.0), 0.0), upper

    def inverse(
        self, u: Array, score: Callable[[Array], Array], p: Array, guess: Array | None = None
    ) -> Array:
        """Return the least values at which ``score``, a CDF on the normal scale, reaches ``p``."""
        guess = np.zeros((len(u), 1, 1)) + (self._start if guess is None else guess)
        scale = np.asarray(self._width / 4)
        goal, settled = ndtri(p), np.full(np.broadcast_shapes(guess.shape, p.shape), np.nan)
        for atom in self.atoms(u):  # a search would take fifty halvings to close in on a jump
            at = np.where(np.isfinite(atom), atom, guess) + np.zeros(settled.shape)
            before = at - np.maximum(4e-16 * np.abs(at), 1e-100 * scale)
            settled = np.where((score(before) < goal) & (goal <= score(at)), at, settled)
        sought = np.isnan(settled)
        found = invert(lambda y: np.where(sought, score(y), goal), goal, guess, scale, self.integer)
        return np.where(sought, found, settled)

    def quantile(self, u: Array, p: Array, guess: Array | None = None) -> Array:
        """Return the quantiles at probabilities ``p`` (m, 1)."""
        return self.inverse(u, lambda y: ndtri_exp(self.log_cdf(u, y)), p, guess)

    @cached_property
    def _chain(self) -> tuple[Program, Program | None]:
        """The scores in whatever the rows' parameters are, and those parameters' slopes.

        Where a row's density is no elementwise function of them, as in a mixture, the scores are
        taken along each direction instead.
        """
        along, row = direction(self.u), (self.size,)
        local = slopes(walk([self.density]), [self.u]).get(self.density)
        inputs = [self.u, self.y, along]
        if local and len(local) <= 4 and not any(_VALUE in x.symbols for x in local):
            moved = forward(list(local), {self.u: along})
            return tuple(  # type: ignore[return-value]
                Program([reshape(broadcast(x, self.shape), row) for x in nodes], inputs)
                for nodes in (local.values(), moved)
            )
        return Program([reshape(forward([self.density], {self.u: along})[0], row)], inputs), None

    def scores(self, u: Array, basis: Array) -> tuple[Callable[[Array], Array], Array | None]:
        """Factor the scores along ``basis`` (B, p, k) by the chain rule.

        Return a function from values (K, B, 1, R) to factors (q, K, B, 1, R), and the slopes
        (q, k, B, 1, R) that multiply them; or None, if the factors are the k scores themselves.
        """
        (factors, outer), along = self._chain, np.moveaxis(basis, -1, 0)[:, :, None]
        full = (len(u), 1, self.size)

        def run(y: Array) -> Array:
            values = y.reshape(y.shape[:-1] + self.shape)
            found = factors(u[:, None], values, along[:, None], absorbing=outer is None)
            if outer is None:
                return np.broadcast_to(found[0], (len(along), *y.shape))
            return np.array([np.broadcast_to(x, y.shape) for x in found])

        if outer is None:
            return run, None
        moved = outer(u[:, None], None, along, absorbing=True)
        return run, np.array([np.broadcast_to(x, (len(along), *full)) for x in moved])
