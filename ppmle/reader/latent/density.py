"""A joint density for ``ppmle.numerics.integration``, made from expressions."""

from collections.abc import Sequence
from functools import cached_property, reduce
from operator import add

import numpy as np

from ppmle.algebra.derivatives import forward, reverse
from ppmle.algebra.evaluation import Data, Routine
from ppmle.algebra.node import Node, constant, symbol
from ppmle.algebra.passes.hessians import sparse_hessian
from ppmle.algebra.passes.sparsity import Sparsity, independent_groups
from ppmle.algebra.passes.switches import nonsmooth_coordinates
from ppmle.algebra.program import Program, hoisted
from ppmle.algebra.reductions import scalar_total
from ppmle.algebra.rounding import rounding_error
from ppmle.algebra.views import concat
from ppmle.numerics.integration.joint import Structure
from ppmle.reader.latent.summing import group_totals

Array = np.ndarray

_LARGEST = 2_000_000  # the elements in one intermediate array, beyond which directions are split


class Stage:
    """Outputs as functions of ``inputs``; what needs only u and the data is computed apart."""

    def __init__(self, u: Node, inputs: Sequence[Node], outputs: Sequence[Node]) -> None:
        held = hoisted(outputs, frozenset(x.attr for x in inputs))
        self.outputs, self.fixed = outputs, hoisted(held, u.symbols)
        self.prepare, self.run = Program(held, [u, *self.fixed]), Program(outputs, [*inputs, *held])


class JointFormula:
    """The sum of ``rows`` as a function of u and z, with each derivative built when first needed.

    ``units`` holds the group of each row.
    """

    def __init__(self, u: Node, rows: Sequence[Node], start: Node, sparsity: Sparsity) -> None:
        self.u, self.z, self._start = u, sparsity.z, start
        count, group, self.units = independent_groups([sparsity(x) for x in rows])
        self._values = group_totals(rows, self.units, count)
        self.total = reduce(add, map(scalar_total, rows))
        self._slope = reverse([(x, constant(1.0)) for x in rows], [self.z])[0]
        below, beside, hessian = sparse_hessian(rows, self._slope, group, sparsity)
        self.structure, self._matrix = Structure(count, group, below, beside), -hessian
        self._weights, self._w = symbol("shares", (count,)), symbol("w", hessian.shape)
        self._v, self._dz = symbol("v", self.z.shape), symbol("dz", self.z.shape)
        self._du = symbol("du", u.shape)
        # A latent that only decides whether the density is zero leaves no trace in the Hessian.
        tests = any(x.op == "where" and x.args[1].number == -np.inf for x in rows)
        self.quadratic = not self.z.symbols <= hessian.symbols and not tests
        # A switch that a latent takes part in is smoothed by the integral.
        self.nonsmooth = nonsmooth_coordinates(concat(hoisted(rows, self.z.symbols)), u)
        self.cost = Routine(self.z, [self._values]).cost
        self.width = max(node.size for node in (self.z, *self.local.run.nodes))

    def _along(self, outputs: Sequence[Node]) -> list[Node]:
        # What is free of z is differentiated step by step, so that effects which cancel there, as
        # they do in a kernel's distances, have done so before anything magnifies them.
        varying = frozenset(x.attr for x in (self.z, self._weights, self._w, self._v))
        held = [
            x for x in hoisted(outputs, varying) if self.u.symbols <= x.symbols and not x.boolean
        ]
        moved = forward(held, {self.u: self._du}, fuse=False)
        return forward(outputs, {**dict(zip(held, moved)), self.z: self._dz})

    def _stage(self, inputs: Sequence[Node], outputs: Sequence[Node]) -> Stage:
        return Stage(self.u, [self.z, *inputs], outputs)

    @cached_property
    def start(self) -> Stage:
        return Stage(self.u, [], [self._start])

    @cached_property
    def values(self) -> Stage:
        return self._stage([], [self._values])

    @cached_property
    def local(self) -> Stage:
        return self._stage([], [self._values, self._slope, self._matrix])

    @cached_property
    def slopes(self) -> Stage:
        slopes = reverse([(self._values, self._weights)], [self.u, self.z])
        return self._stage([self._weights], slopes)

    @cached_property
    def values_along(self) -> Stage:
        return self._stage([self._du, self._dz], self._along([self._values]))

    @cached_property
    def slopes_along(self) -> Stage:
        moved = self._along([self._values, *self.slopes.outputs])
        return self._stage([self._weights, self._du, self._dz], moved)

    @cached_property
    def matrix_along(self) -> Stage:
        return self._stage([self._du, self._dz], self._along([self._matrix]))

    @cached_property
    def pulls(self) -> Stage:
        pulls = reverse([(self._matrix, self._w), (self._slope, self._v)], [self.u, self.z])
        return self._stage([self._w, self._v], pulls)

    @cached_property
    def pulls_along(self) -> Stage:
        inputs = [self._w, self._v, self._du, self._dz]
        return self._stage(inputs, self._along(self.pulls.outputs))

    @cached_property
    def noise(self) -> Stage:
        return self._stage([], [rounding_error(self.total, self.u)])


class JointDensity:
    """A formula with the data of one data set, or of several."""

    def __init__(self, formula: JointFormula, data: Data) -> None:
        self.formula, self.data = formula, data
        self.structure, self.quadratic = formula.structure, formula.quadratic
        self.nonsmooth, self.cost, self.width = formula.nonsmooth, formula.cost, formula.width

    def at(self, u: Array, data_index: Array) -> "_Held":
        return _Held(self.formula, self.data, u, data_index)


class _Held:
    """The density at a batch of parameters: a ``numerics.integration.joint.Conditional``."""

    def __init__(self, formula: JointFormula, data: Data, u: Array, data_index: Array) -> None:
        self.formula, self.data, self.u, self.data_index = formula, data, u, data_index
        self._prepared: dict[tuple[Stage, bool], list[Array]] = {}

    def _held(self, stage: Stage, absorbing: bool) -> list[Array]:
        if (stage, absorbing) not in self._prepared:
            pairs = zip(self.data[stage.fixed], stage.fixed)
            fixed = [x[self.data_index] if x.ndim > node.ndim else x for x, node in pairs]
            self._prepared[stage, absorbing] = stage.prepare(self.u, *fixed, absorbing=absorbing)
        return self._prepared[stage, absorbing]

    def _run(self, stage: Stage, *inputs: Array, derivative: bool = True) -> list[Array]:
        """In a derivative, NaN calls for a second run in which zero times anything is zero."""
        results = stage.run(*inputs, *self._held(stage, False))
        if derivative and any(np.isnan(result).any() for result in results):
            results = stage.run(*inputs, *self._held(stage, True), absorbing=True)
        batch = np.broadcast_shapes(self.data_index.shape, *(x.shape[:-1] for x in inputs))
        return [np.broadcast_to(x, batch + n.shape) for x, n in zip(results, stage.outputs)]

    def _directed(self, stage: Stage, *inputs: Array) -> list[Array]:
        """Run for a few of the directions, which are the last two inputs, at a time."""
        *plain, du, dz = inputs
        count = max(1, _LARGEST // (self.formula.width * plain[0][..., 0].size))
        if count >= len(du):
            return self._run(stage, *inputs)
        spans = [slice(first, first + count) for first in range(0, len(du), count)]
        parts = [self._run(stage, *plain, du[s], dz[s] if len(dz) > 1 else dz) for s in spans]
        return [np.concatenate(results) for results in zip(*parts)]

    def start(self) -> Array:
        return self._run(self.formula.start, derivative=False)[0].copy()

    def values(self, z: Array) -> Array:
        return self._run(self.formula.values, z, derivative=False)[0]

    def local(self, z: Array) -> list[Array]:
        return [x.copy() for x in self._run(self.formula.local, z)]

    def slopes(self, z: Array, weights: Array) -> list[Array]:
        return self._run(self.formula.slopes, z, weights)

    def values_along(self, z: Array, du: Array, dz: Array) -> Array:
        return self._directed(self.formula.values_along, z, du, dz)[0]

    def slopes_along(self, z: Array, weights: Array, du: Array, dz: Array) -> list[Array]:
        return self._directed(self.formula.slopes_along, z, weights, du, dz)

    def matrix_along(self, z: Array, du: Array, dz: Array) -> Array:
        return self._directed(self.formula.matrix_along, z, du, dz)[0]

    def pulls(self, z: Array, w: Array, v: Array) -> list[Array]:
        return self._run(self.formula.pulls, z, w, v)

    def pulls_along(self, z: Array, w: Array, v: Array, du: Array, dz: Array) -> list[Array]:
        return self._directed(self.formula.pulls_along, z, w, v, du, dz)

    def noise(self, z: Array) -> Array:
        return self._run(self.formula.noise, z)[0]
