"""The distribution of each step of a series, given the values before it.

The graph that draws the series is followed down from its values to its draws. Each draw is given
the value that it must have had, so that whatever later steps compute from it is known.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np
import pymc as pm
from pytensor.graph.basic import Apply, Variable

from ppmle.algebra.arithmetic import apply, where
from ppmle.algebra.node import Node, constant
from ppmle.algebra.reductions import total
from ppmle.algebra.triangles import cholesky, solve
from ppmle.algebra.views import broadcast, join, reshape, subscript, transpose
from ppmle.reader import compat
from ppmle.reader.families.family import Tails, log
from ppmle.reader.families.multivariate import multivariate_log_density
from ppmle.reader.families.univariate import Plain, Univariate
from ppmle.reader.families.wrappers import univariate
from ppmle.reader.pytensor_ops import dimshuffle_steps, event_axes
from ppmle.reader.series import structure
from ppmle.reader.series.structure import Given
from ppmle.reader.tracing import Tracer
from ppmle.reader.tracing.scans import TracedScan
from ppmle.reader.tracing.tracer import is_random

Move = Callable[[Node], Node]


def along(x: Node, axis: int, part: slice) -> Node:
    """Return a slice of ``x`` along one axis."""
    return subscript(x, (slice(None),) * axis + (part,))


def shuffled(x: Variable, value: Node) -> Node:
    """Apply the ``DimShuffle`` that computes ``x``."""
    order, shape = dimshuffle_steps(x.owner.op, value.shape)
    return reshape(transpose(value, order), shape)


class Conditioner:
    """Gives series their values. Where it cannot follow a graph, it raises ``NotImplementedError``.

    Attributes
    ----------
    scans
        The conditioner of the body of each scan that has been met, with the scan.
    followed
        For each variable that has been met, the graph inside it.
    """

    def __init__(self, tracer: Tracer, given: Given) -> None:
        self.tracer = tracer
        self.scans: dict[Apply, tuple[TracedScan, Conditioner]] = {}
        self.followed: dict[Variable, Variable] = {}
        self._given = given
        self._shapes = Tracer(tracer.known)  # for which a draw stays a draw

    def __call__(self, x: Variable, value: Node, axis: int | None) -> Univariate:
        """Return the steps of ``x``, which lie along ``axis``, given that it has this value.

        Where a step is a vector, its log-density has a last axis of length one.
        """
        self.tracer.known[x] = value
        self.followed[x] = structure.unwrapped(x, self._given)
        x = self.followed[x]
        if self._shapes.shape(x) != value.shape:
            raise NotImplementedError("a draw that is repeated")
        self.tracer.known[x] = value
        output = structure.scan_output(x)
        if output is not None:
            return self._scan(output, value, x)
        if structure.is_reshaping(x, self._shapes):
            inward = partial(reshape, shape=self._shapes.shape(x.owner.inputs[0]))
            base = self(x.owner.inputs[0], inward(value), None)
            return _Arranged([(base, inward)], lambda parts: reshape(parts[0], value.shape))
        match structure.kind(x):
            case "DimShuffle":
                return self._shuffled(x, value, axis)
            case "Join":
                return self._joined(x, value, axis)
            case "CumOp":
                return self._running_sum(x, value)
            case "Add" | "Sub" | "Mul" | "TrueDiv" | "Neg" | "Exp":
                return self._function(x, value, axis)
        return self._draw(x, value, axis)

    def _draw(self, x: Variable, value: Node, axis: int | None) -> Univariate:
        if not hasattr(x.owner.op, "ndim_supp"):
            if axis is not None or is_random(x.owner):
                raise NotImplementedError(f"the operation {structure.kind(x)}")
            return Plain(x, self.tracer)  # within one step, PyMC may know the density
        if not event_axes(x):
            return univariate(x, self.tracer)
        if event_axes(x) == 1 and axis != x.ndim - 1:
            return _Vectors(x, self.tracer)
        if structure.kind(x) != "MvNormalRV":
            raise NotImplementedError("first values that are one draw")
        return self._normal_in_turn(x, value)

    def _normal_in_turn(self, x: Variable, value: Node) -> Univariate:
        """With y = μ + L z, each element has the scale L[i, i], and the earlier z in its mean."""
        mean, covariance = map(self.tracer, x.owner.op.dist_params(x.owner))
        factor = cholesky(covariance)
        scale = reshape(total(factor * np.eye(value.shape[-1]), [-1]), factor.shape[:-1])
        self.tracer.require(apply("gt", scale, 0.0), "the covariance is positive definite")
        z = reshape(
            solve(factor, reshape(value - mean, (*value.shape, 1)), lower=True), value.shape
        )
        standard = Plain(pm.Normal.dist(shape=value.shape), self.tracer)
        return _Changed(standard, lambda y: z + (y - value) / scale, lambda y: -log(scale))

    def _shuffled(self, x: Variable, value: Node, axis: int | None) -> Univariate:
        (inner,) = x.owner.inputs
        shape = self._shapes.shape(inner)
        order, _ = dimshuffle_steps(x.owner.op, shape)

        def inward(y: Node) -> Node:
            return transpose(reshape(y, tuple(shape[k] for k in order)), np.argsort(order).tolist())

        source = None if axis is None else x.owner.op.new_order[axis]
        base = self(inner, inward(value), None if source == "x" else source)
        return _Arranged([(base, inward)], lambda parts: shuffled(x, parts[0]))

    def _joined(self, x: Variable, value: Node, axis: int | None) -> Univariate:
        joined_along, tensors = compat.join_axis(x.owner)
        joined_along = self.tracer.integer(joined_along) % x.ndim
        parts: list[tuple[Univariate, Move]] = []
        start = 0
        for tensor in tensors:
            stop = start + self._shapes.shape(tensor)[joined_along]
            inward = partial(along, axis=joined_along, part=slice(start, stop))
            if not structure.is_drawn(tensor, self._given):
                raise NotImplementedError("values that are not drawn")
            parts.append((self(tensor, inward(value), axis), inward))
            start = stop

        def outward(results: list[Node]) -> Node:
            if joined_along < x.ndim - 1 and len({part.shape[-1] for part in results}) > 1:
                results = [total(part, [-1]) for part in results]  # some steps are vectors
            return join(results, joined_along)

        return _Arranged(parts, outward)

    def _running_sum(self, x: Variable, value: Node) -> Univariate:
        axis = structure.running_axis(x)
        nothing = constant(0.0, along(value, axis, slice(1)).shape)
        before = join([nothing, along(value, axis, slice(-1))], axis)
        return _Changed(self(x.owner.inputs[0], value - before, axis), lambda y: y - before)

    def _function(self, x: Variable, value: Node, axis: int | None) -> Univariate:
        """Follow an invertible function of one draw."""
        name = structure.kind(x)
        drawn = structure.drawn_inputs(x, self._given)
        is_first = drawn[:1] == x.owner.inputs[:1]
        if len(drawn) != 1 or (name == "TrueDiv" and not is_first):
            return self._draw(x, value, axis)
        if name == "Exp":
            base = self(drawn[0], log(value), axis)
            return _Changed(base, log, lambda y: -log(y))

        shift = constant(0.0)
        factor = constant(-1.0 if name == "Neg" or (name == "Sub" and not is_first) else 1.0)
        for other in (self.tracer(y) for y in x.owner.inputs if y is not drawn[0]):
            if name in ("Mul", "TrueDiv"):
                factor = factor * other if name == "Mul" else factor / other
            else:
                shift = shift - other if name == "Sub" and is_first else shift + other

        def inverse(y: Node) -> Node:
            return (y - shift) / factor

        base = self(drawn[0], inverse(value), axis)
        if factor.number == 1:
            return _Changed(base, inverse)
        return _Changed(base, inverse, lambda y: -log(apply("abs", factor)), apply("gt", factor, 0))

    def _scan(self, output: Variable, value: Node, part: Variable) -> Univariate:
        node = output.owner
        if node not in self.scans:
            inputs = [self.tracer(x) if hasattr(x.type, "dtype") else None for x in node.inputs]
            scan = TracedScan(self.tracer, node, inputs)
            self.scans[node] = (scan, Conditioner(scan.inner, set(node.op.inner_inputs)))
        scan, body = self.scans[node]
        steps = scan.recursion.steps
        if value.shape[:1] != (steps,) or not self._is_the_end(output, part):
            raise NotImplementedError("a part of a scan")
        step = body(node.op.inner_outputs[output.index], scan.recursion.row(value), None)
        return _Stepwise(step, scan)

    def _is_the_end(self, output: Variable, part: Variable) -> bool:
        """Whether a ``part`` of a scan's output is its last rows."""
        if part is output:
            return True
        picked = structure.picks(part, self._shapes)
        size = np.prod(self._shapes.shape(output))
        return np.array_equal(picked, np.arange(size - len(picked), size))


@dataclass
class _Vectors(Univariate):
    """Steps that are each one multivariate draw."""

    rv: Variable
    tracer: Tracer
    spacing = 0.0

    def log_density(self, y: Node) -> Node:
        density = broadcast(multivariate_log_density(self.rv, y, self.tracer), y.shape[:-1])
        return reshape(density, (*density.shape, 1))

    def tails(self, y: Node) -> Tails:
        raise NotImplementedError("a vector has no tails")


@dataclass
class _Changed(Univariate):
    """A monotone function of another variable, by the ``inverse`` of that function."""

    base: Univariate
    inverse: Move
    log_jacobian: Move | None = None
    rises: Node = constant(True)  # noqa: RUF009 - a node is immutable

    def __post_init__(self) -> None:
        self.spacing = self.base.spacing
        if self.spacing and self.log_jacobian is not None:
            raise NotImplementedError("a multiple of a count")

    def log_density(self, y: Node) -> Node:
        density = self.base.log_density(self.inverse(y))
        if self.log_jacobian is None:
            return density
        jacobian = broadcast(self.log_jacobian(y), y.shape)
        return density + (jacobian if density.shape == y.shape else total(jacobian, [-1]))

    def tails(self, y: Node) -> Tails:
        lower, upper = self.base.tails(self.inverse(y))
        return Tails(where(self.rises, lower, upper), where(self.rises, upper, lower))


@dataclass
class _Arranged(Univariate):
    """Variables, each with the way to its own values, and the way to put their results together."""

    parts: list[tuple[Univariate, Move]]
    outward: Callable[[list[Node]], Node]

    def __post_init__(self) -> None:
        self.spacing = min(base.spacing for base, _ in self.parts)

    def log_density(self, y: Node) -> Node:
        return self.outward([base.log_density(inward(y)) for base, inward in self.parts])

    def tails(self, y: Node) -> Tails:
        found = [_whole_tails(base, inward(y)) for base, inward in self.parts]
        return Tails(*(self.outward(list(side)) for side in zip(*found)))


@dataclass
class _Stepwise(Univariate):
    """One step of a scan, at every time."""

    step: Univariate
    scan: TracedScan

    def __post_init__(self) -> None:
        self.spacing = self.step.spacing

    def _over_time(self, results: list[Node]) -> list[Node]:
        self.scan.outputs  # noqa: B018 - only now have all the draws been given their values
        self.scan.pass_on_checks()
        return self.scan.recursion.beside_loop(results)

    def log_density(self, y: Node) -> Node:
        return self._over_time([self.step.log_density(self.scan.recursion.row(y))])[0]

    def tails(self, y: Node) -> Tails:
        return Tails(*self._over_time(_whole_tails(self.step, self.scan.recursion.row(y))))


def _whole_tails(distribution: Univariate, y: Node) -> list[Node]:
    return [broadcast(tail, y.shape) for tail in distribution.tails(y)]


def one_step(rv: Variable, past: Node, tracer: Tracer, given: Given) -> Univariate:
    """Return the distribution of each step of a series, after the earlier values of ``past``."""
    axis = structure.time_axis(rv, given)
    if axis is None:
        raise NotImplementedError("a series with no one axis of time")
    return Conditioner(tracer, given)(rv, past, axis)
