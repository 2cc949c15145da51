"""A likelihood for ``ppmle.numerics``, made from terms."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial, reduce
from operator import add

import numpy as np

from ppmle.algebra.arithmetic import apply, where
from ppmle.algebra.derivatives import forward, gradient, reverse
from ppmle.algebra.evaluation import Data, Routine, direction
from ppmle.algebra.node import Node, constant, walk
from ppmle.algebra.passes.bounds import never_negative, sort_guards
from ppmle.algebra.passes.guards import Guard, all_hold
from ppmle.algebra.passes.logarithms import Positive
from ppmle.algebra.passes.sums import weighted_sum
from ppmle.algebra.passes.switches import nonsmooth_coordinates
from ppmle.algebra.program import hoisted
from ppmle.algebra.rebuilding import substitute
from ppmle.algebra.rounding import rounding_error
from ppmle.algebra.views import concat
from ppmle.core.likelihood import Array, Likelihood


@dataclass(frozen=True)
class Term:
    """The log-densities of one variable's rows, valid where the guards hold."""

    name: str
    body: Node
    guards: tuple[Guard, ...] = ()
    weight: Node | None = None


class Formula:
    """An objective with no data yet: ``terms`` have rows, and ``extras`` (the priors) do not.

    ``guards`` are further constraints, and ``lower`` and ``upper`` the bounds before any guard.
    """

    def __init__(
        self,
        u: Node,
        terms: Sequence[Term],
        lower: Array,
        upper: Array,
        extras: Sequence[Term] = (),
        guards: Sequence[Guard] = (),
    ) -> None:
        self.u, self.terms, self.extras = u, tuple(terms), tuple(extras)
        self.lower, self.upper = lower, upper
        stated = [guard for term in (*terms, *extras) for guard in term.guards]
        self.guards = list(dict.fromkeys([*stated, *guards]))
        self.bounds, self.inequalities = sort_guards(self.guards, u, lower, upper)
        bodies = [_present(term) for term in (*terms, *extras)]
        self.conditions = _conditions(bodies, u)
        self._routines: dict[tuple[bool | None, ...], Routines] = {}

    def routines(self, data: Data) -> "Routines":
        """Return the routines, with each condition that these data always or never meet settled."""
        values = data[self.conditions]
        key = tuple(True if v.all() else None if v.any() else False for v in values)
        if key not in self._routines:
            settled = {
                c: constant(k, c.shape) for c, k in zip(self.conditions, key) if k is not None
            }
            terms = [*self.terms, *self.extras]
            bodies = substitute([_present(term) for term in terms], settled)
            terms = [replace(term, body=body) for term, body in zip(terms, bodies)]
            positive = partial(never_negative, u=self.u, lower=self.lower, upper=self.upper)
            self._routines[key] = Routines(
                self.u, terms, len(self.terms), all_hold(self.guards), positive
            )
        return self._routines[key]

    @cached_property
    def barrier(self) -> "Formula":
        logs = [
            Term(guard.name, apply("log", apply("minimum", room, 1e300)))
            for guard, room in self.inequalities
        ]
        return Formula(self.u, logs, self.lower, self.upper)


def _present(term: Term) -> Node:
    """Return a term's rows, with zero for each of weight zero, whatever its density."""
    return (
        term.body if term.weight is None else where(apply("gt", term.weight, 0.0), term.body, 0.0)
    )


def _conditions(bodies: Sequence[Node], u: Node) -> list[Node]:
    tests = [node.args[0] for node in walk(bodies) if node.op == "where"]
    return [node for node in hoisted(tests, u.symbols) if node.boolean]


class Routines:
    """The value and its derivatives, each built when first asked for."""

    def __init__(
        self, u: Node, terms: Sequence[Term], with_rows: int, feasible: Node, positive: Positive
    ) -> None:
        self.u, self.terms = u, terms[:with_rows]
        weights = [constant(1.0, t.body.shape) if t.weight is None else t.weight for t in terms]
        sums = [weighted_sum(term.body, weight, positive) for term, weight in zip(terms, weights)]
        self.total = reduce(add, sums, constant(0.0))
        self.weights = concat(weights[:with_rows])
        self.value = Routine(u, [self.total, feasible])
        self.nonsmooth = nonsmooth_coordinates(self.total, u)

    def _along(self, node: Node, *, fuse: bool = True) -> list[Node]:
        # Large effects may cancel on the way to the data, as in a kernel's squared distances.
        seed = {self.u: direction(self.u)}
        inner = hoisted([node], node.symbols - self.u.symbols) if fuse else []
        return forward(
            [node], {**dict(zip(inner, forward(inner, seed, fuse=False))), **seed}, fuse=fuse
        )

    @cached_property
    def slope(self) -> Node:
        return gradient(self.total, self.u)

    @cached_property
    def gradient(self) -> Routine:
        return Routine(self.u, [self.slope], absorbing=True)

    @cached_property
    def derivatives(self) -> Routine:
        return Routine(self.u, [self.slope], self._along(self.slope), absorbing=True)

    @cached_property
    def curvature(self) -> Routine:
        return Routine(self.u, directed=self._along(self.slope, fuse=False), absorbing=True)

    @cached_property
    def rows(self) -> Routine:
        return Routine(self.u, [concat([term.body for term in self.terms])])

    @cached_property
    def scores(self) -> Routine:
        return Routine(self.u, directed=self._along(self.rows.outputs[0]), absorbing=True)

    @cached_property
    def noise(self) -> Routine:
        return Routine(self.u, [rounding_error(self.total, self.u)], absorbing=True)

    @cached_property
    def metric(self) -> Routine | None:
        """Gauss-Newton: the curvature in each quantity that meets the data, and none before it."""
        own = self.u.symbols
        mixed = [node for node in walk([self.total]) if own < node.symbols]
        meeting = list(dict.fromkeys(x for node in mixed for x in node.args if x.symbols == own))
        if not 0 < len(meeting) <= 8:
            return None
        still = {x: constant(0.0, x.shape) for x in meeting}
        weighted = []
        for x, slope in zip(meeting, reverse([(self.total, constant(1.0))], meeting)):
            second = forward([slope], {**still, x: constant(1.0, x.shape)})[0]
            weighted.append((x, apply("abs", second) * self._along(x)[0]))
        return Routine(self.u, directed=reverse(weighted, [self.u]), absorbing=True)


class TermLikelihood(Likelihood):
    """A formula with the data of one data set, or of several."""

    def __init__(self, formula: Formula, data: Data) -> None:
        self.formula, self.data = formula, data
        self.routines = routines = formula.routines(data)
        size = formula.u.size
        self.lower, self.upper = (
            np.tile(x, (data.count, 1)) for x in (formula.lower, formula.upper)
        )
        for bound in formula.bounds:
            lower, upper = bound.limits(data.each(bound.slope), data.each(bound.offset), size)
            self.lower, self.upper = np.maximum(self.lower, lower), np.minimum(self.upper, upper)
        self.nonsmooth, self.rows, self.cost = (
            routines.nonsmooth,
            routines.weights.size,
            routines.value.cost,
        )
        self.barrier = TermLikelihood(formula.barrier, data) if formula.inequalities else None
        self._identity = np.eye(size)

    def value(self, u: Array, data_index: Array) -> Array:
        total, feasible = self.routines.value(self.data, u, data_index)
        return np.where((feasible != 0) & ~np.isnan(total), total, -np.inf)

    def row_values(self, u: Array, data_index: Array) -> Array:
        """Return the log-density of each row (B, rows), with no regard to the guards."""
        return self.routines.rows(self.data, u, data_index)[0]

    def gradient(self, u: Array, data_index: Array) -> Array:
        return self.routines.gradient(self.data, u, data_index)[0]

    def derivatives(self, u: Array, data_index: Array) -> tuple[Array, Array]:
        slope, hessian = self.routines.derivatives(self.data, u, data_index, self._identity)
        return slope, hessian

    def curvature(self, u: Array, data_index: Array, basis: Array) -> Array:
        turned = self.routines.curvature(self.data, u, data_index, basis)[0]
        return basis.mT @ np.where(basis.any(-1, keepdims=True), turned, 0.0)

    def scores(self, u: Array, data_index: Array) -> Array:
        return self.routines.scores(self.data, u, data_index, self._identity)[0]

    def weights(self, data_index: Array) -> Array:
        return self.data.each(self.routines.weights)[data_index]

    def metric(self, u: Array, data_index: Array) -> Array | None:
        routine = self.routines.metric
        return None if routine is None else routine(self.data, u, data_index, self._identity)[0]

    def noise(self, u: Array, data_index: Array) -> Array:
        return self.routines.noise(self.data, u, data_index)[0] if len(u) else np.zeros(0)
