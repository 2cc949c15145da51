"""A ``Likelihood`` made from expressions.

A ``Formula`` holds the terms and the constraints, with no data. It compiles them into a
``CompiledFormula``, and ``TermLikelihood`` joins that to the values of the data.
"""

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
from ppmle.algebra.passes.factors import with_known_factors
from ppmle.algebra.passes.guards import Guard, all_hold
from ppmle.algebra.passes.logarithms import SignTest
from ppmle.algebra.passes.sums import weighted_sum
from ppmle.algebra.passes.switches import nonsmooth_coordinates
from ppmle.algebra.program import hoisted
from ppmle.algebra.rebuilding import substitute
from ppmle.algebra.rounding import rounding_error
from ppmle.algebra.views import concat
from ppmle.core.likelihood import Array, Likelihood, SparseForm
from ppmle.core.sizes import require_dense

# An infinite slack is cut to this, so that its barrier is finite and flat.
_LARGEST_SLACK = 1e300
# The Gauss-Newton metric takes a second derivative for each array that meets the data.
_MOST_PREDICTORS = 8


@dataclass(frozen=True)
class Term:
    """The log-densities of one variable's rows.

    Attributes
    ----------
    name
        The variable's name.
    body
        A log-density for each row, which is valid only where the guards hold.
    guards
        The conditions of the support.
    weight
        The weight of each row, or None if all are one.
    """

    name: str
    body: Node
    guards: tuple[Guard, ...] = ()
    weight: Node | None = None


class Formula:
    """An objective with no data yet.

    Parameters
    ----------
    u
        The coordinates (p,).
    terms
        The terms whose rows are observations.
    lower, upper
        The bounds on the coordinates (p,), before any guard narrows them.
    extras
        Terms that have no rows, such as the priors.
    guards
        Constraints beside those of the terms.

    Attributes
    ----------
    guards
        All the constraints, the terms' included.
    bounds
        Those that bound single coordinates.
    inequalities
        The other inequalities in the coordinates, each with its slack.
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
        self.u = u
        self.terms = tuple(terms)
        self.extras = tuple(extras)
        self.lower = lower
        self.upper = upper
        stated = [guard for term in (*terms, *extras) for guard in term.guards]
        self._positive = partial(never_negative, u=u, lower=lower, upper=upper)
        self.guards = [
            replace(guard, condition=with_known_factors(guard.condition, self._positive))
            for guard in dict.fromkeys([*stated, *guards])
        ]
        self.bounds, self.inequalities = sort_guards(self.guards, u, lower, upper)
        self._bodies = [_without_weightless_rows(term) for term in (*terms, *extras)]
        self._conditions = _data_conditions(self._bodies, u)
        self._compiled: dict[tuple[bool | None, ...], CompiledFormula] = {}

    def compiled(self, data: Data) -> "CompiledFormula":
        """Return the formula with each condition that these data always or never meet settled.

        Data sets that settle the same conditions in the same way share the result.
        """
        outcomes = tuple(_outcome(met) for met in data[self._conditions])
        if outcomes not in self._compiled:
            self._compiled[outcomes] = self._compile(outcomes)
        return self._compiled[outcomes]

    def _compile(self, outcomes: Sequence[bool | None]) -> "CompiledFormula":
        settled = {
            condition: constant(outcome, condition.shape)
            for condition, outcome in zip(self._conditions, outcomes)
            if outcome is not None
        }
        bodies = substitute(self._bodies, settled)
        terms = [replace(t, body=body) for t, body in zip((*self.terms, *self.extras), bodies)]
        count = len(self.terms)
        feasible = all_hold(self.guards)
        return CompiledFormula(self.u, terms[:count], terms[count:], feasible, self._positive)

    @cached_property
    def barrier(self) -> "Formula":
        """The sum of the logarithms of the slack in each of the inequalities."""
        logs = [
            Term(guard.name, apply("log", apply("minimum", slack, _LARGEST_SLACK)))
            for guard, slack in self.inequalities
        ]
        return Formula(self.u, logs, self.lower, self.upper)


def _without_weightless_rows(term: Term) -> Node:
    """Return a term's rows, with zero for each of weight zero, whatever its density."""
    if term.weight is None:
        return term.body
    return where(apply("gt", term.weight, 0.0), term.body, 0.0)


def _data_conditions(bodies: Sequence[Node], u: Node) -> list[Node]:
    """List the tests of the data alone that help to choose a branch."""
    tests = [node.args[0] for node in walk(bodies) if node.op == "where"]
    return [node for node in hoisted(tests, u.symbols) if node.boolean]


def _outcome(met: Array) -> bool | None:
    """Return True if a condition is always met, False if it never is, and otherwise None."""
    if met.all():
        return True
    return None if met.any() else False


def _weight(term: Term) -> Node:
    return constant(1.0, term.body.shape) if term.weight is None else term.weight


class CompiledFormula:
    """The routines for a formula's value and its derivatives, each built when first asked for.

    Attributes
    ----------
    total
        The objective, as an expression.
    weights
        The weights of all the rows, as an expression.
    value
        The routine for the objective, and for whether the guards hold.
    nonsmooth
        Which coordinates (p,) the gradient may jump in.
    """

    def __init__(
        self,
        u: Node,
        terms: Sequence[Term],
        extras: Sequence[Term],
        feasible: Node,
        positive: SignTest,
    ) -> None:
        self.u = u
        self.terms = terms
        self._extras = extras
        sums = [weighted_sum(term.body, _weight(term), positive) for term in (*terms, *extras)]
        self.total = reduce(add, sums, constant(0.0))
        self.weights = concat([_weight(term) for term in terms])
        self.value = Routine(u, [self.total, feasible])
        self.nonsmooth = nonsmooth_coordinates(self.total, u)

    def _directional(self, node: Node, *, fuse: bool = True) -> list[Node]:
        """Return the derivative of ``node`` along the direction, in a list of one."""
        tangents = {self.u: direction(self.u)}
        if fuse:
            # Large effects may cancel on the way to the data, as in a kernel's squared distances.
            # So what depends on the coordinates alone is never fused.
            inner = hoisted([node], node.symbols - self.u.symbols)
            tangents = dict(zip(inner, forward(inner, tangents, fuse=False))) | tangents
        return forward([node], tangents, fuse=fuse)

    @property
    def weighted_rows(self) -> list[Node]:
        """Arrays whose elements add up to the objective."""
        return [_weight(term) * term.body for term in (*self.terms, *self._extras)]

    @cached_property
    def _gradient(self) -> Node:
        return gradient(self.total, self.u)

    @cached_property
    def gradient(self) -> Routine:
        """The gradient."""
        return Routine(self.u, [self._gradient], absorbing=True)

    @cached_property
    def derivatives(self) -> Routine:
        """The gradient, and the Hessian times each direction."""
        products = self._directional(self._gradient)
        return Routine(self.u, [self._gradient], products, absorbing=True)

    @cached_property
    def curvature(self) -> Routine:
        """The Hessian times each direction, accurate even where the objective is nearly flat."""
        products = self._directional(self._gradient, fuse=False)
        return Routine(self.u, directed=products, absorbing=True)

    @cached_property
    def rows(self) -> Routine:
        """The log-density of each row, unweighted."""
        return Routine(self.u, [concat([term.body for term in self.terms])])

    @cached_property
    def scores(self) -> Routine:
        """The derivative of each row's log-density along each direction."""
        return Routine(self.u, directed=self._directional(self.rows.outputs[0]), absorbing=True)

    @cached_property
    def noise(self) -> Routine:
        """The standard deviation of the rounding error in the value."""
        return Routine(self.u, [rounding_error(self.total, self.u)], absorbing=True)

    @cached_property
    def metric(self) -> Routine | None:
        """The Gauss-Newton matrix times each direction, or None if it would cost too much.

        That is Σ Jᵀ |h| J over the predictors: the functions of the coordinates alone that meet
        the data. J is a predictor's Jacobian, and h the objective's second derivative in it.
        """
        own = self.u.symbols
        mixed = [node for node in walk([self.total]) if own < node.symbols]
        predictors = list(dict.fromkeys(x for node in mixed for x in node.args if x.symbols == own))
        if not 0 < len(predictors) <= _MOST_PREDICTORS:
            return None
        fixed = {x: constant(0.0, x.shape) for x in predictors}
        weighted = []
        for x, first in zip(predictors, reverse([(self.total, constant(1.0))], predictors)):
            (second,) = forward([first], fixed | {x: constant(1.0, x.shape)})
            (tangent,) = self._directional(x)
            weighted.append((x, apply("abs", second) * tangent))
        return Routine(self.u, directed=reverse(weighted, [self.u]), absorbing=True)


class TermLikelihood(Likelihood):
    """A formula with the data of one data set, or of several."""

    def __init__(self, formula: Formula, data: Data) -> None:
        self.formula = formula
        self.data = data
        self.compiled = formula.compiled(data)
        size = formula.u.size
        self.lower = np.tile(formula.lower, (data.count, 1))
        self.upper = np.tile(formula.upper, (data.count, 1))
        for bound in formula.bounds:
            lower, upper = bound.limits(data.each(bound.slope), data.each(bound.offset), size)
            self.lower = np.maximum(self.lower, lower)
            self.upper = np.minimum(self.upper, upper)
        self.nonsmooth = self.compiled.nonsmooth
        self.rows = self.compiled.weights.size
        self.cost = self.compiled.value.cost
        self.barrier = TermLikelihood(formula.barrier, data) if formula.inequalities else None

    @cached_property
    def _identity(self) -> Array:
        size = self.formula.u.size
        require_dense(size, "This analysis")
        return np.eye(size)

    def value(self, u: Array, data_index: Array) -> Array:
        """Return the log-likelihoods (B,): -inf, never NaN, outside the support."""
        total, feasible = self.compiled.value(self.data, u, data_index)
        return np.where((feasible != 0) & ~np.isnan(total), total, -np.inf)

    def row_values(self, u: Array, data_index: Array) -> Array:
        """Return the log-density of each row (B, rows), with no regard to the guards."""
        return self.compiled.rows(self.data, u, data_index)[0]

    def gradient(self, u: Array, data_index: Array) -> Array:
        """Return the gradients (B, p)."""
        return self.compiled.gradient(self.data, u, data_index)[0]

    def derivatives(self, u: Array, data_index: Array) -> tuple[Array, Array]:
        """Return the gradients (B, p) and the Hessians (B, p, p)."""
        return self.hessian_times(u, data_index, self._identity)

    def hessian_times(self, u: Array, data_index: Array, basis: Array) -> tuple[Array, Array]:
        """Return the gradients (B, p), and the Hessians times a basis (p, k)."""
        slope, products = self.compiled.derivatives(self.data, u, data_index, basis)
        return slope, products

    def curvature(self, u: Array, data_index: Array, basis: Array) -> Array:
        """Return the Hessians (B, k, k) in the columns of ``basis`` (B, p, k)."""
        (products,) = self.compiled.curvature(self.data, u, data_index, basis)
        # A coordinate that no column moves must not contribute, even if its row is NaN.
        is_moved = basis.any(-1, keepdims=True)
        return basis.mT @ np.where(is_moved, products, 0.0)

    def scores(self, u: Array, data_index: Array) -> Array:
        """Return the gradient of each row's log-density (B, rows, p)."""
        return self.scores_along(u, data_index, self._identity)

    def scores_along(self, u: Array, data_index: Array, basis: Array) -> Array:
        """Return the derivatives (B, rows, k) of each row's log-density along a basis (p, k)."""
        return self.compiled.scores(self.data, u, data_index, basis)[0]

    def sparse_form(self, candidates: Array) -> SparseForm | None:
        """Return the form with effects: those ``candidates`` (p,) that few rows read, if any."""
        from ppmle.algebra.effects import find_effects  # a small fit need not load it

        return find_effects(self.compiled.weighted_rows, self.formula.u, self.data, candidates)

    def weights(self, data_index: Array) -> Array:
        """Return the weight of each row (B, rows)."""
        return self.data.each(self.compiled.weights)[data_index]

    def metric(self, u: Array, data_index: Array) -> Array | None:
        """Return the Gauss-Newton matrices (B, p, p), or None if they would cost too much."""
        routine = self.compiled.metric
        return None if routine is None else routine(self.data, u, data_index, self._identity)[0]

    def noise(self, u: Array, data_index: Array) -> Array:
        """Return the standard deviation of the rounding error in each value (B,)."""
        return self.compiled.noise(self.data, u, data_index)[0] if len(u) else np.zeros(0)
