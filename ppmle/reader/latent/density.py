"""The joint density that ``ppmle.numerics.integration`` needs, made from expressions.

``JointFormula`` holds the expressions for f(u, z) and its derivatives, and ``JointDensity`` gives
them data. The notation, and the meaning of each derivative, are those of ``integration.joint``.

An integral evaluates f at many z for each u. So each function is run in three stages: what depends
on the data alone, once; what depends on u too, once for each batch of parameters; and the rest.
"""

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
from ppmle.core.likelihood import Array
from ppmle.numerics.integration.joint import ConditionalDensity, Structure
from ppmle.reader.latent.summation import group_totals

_LARGEST_ARRAY = 2_000_000  # elements in one intermediate array; beyond it, directions are split


class StagedProgram:
    """Computes ``outputs`` from ``inputs``, with what needs only u and the data computed apart.

    Attributes
    ----------
    outputs
        The expressions.
    of_data
        Their largest parts that depend on the data alone.
    prepare
        From u and the values of those, computes the largest parts that are free of the inputs.
    finish
        From the inputs and the results of ``prepare``, computes the outputs.
    """

    def __init__(self, u: Node, inputs: Sequence[Node], outputs: Sequence[Node]) -> None:
        prepared = hoisted(outputs, frozenset(x.attr for x in inputs))
        self.outputs = outputs
        self.of_data = hoisted(prepared, u.symbols)
        self.prepare = Program(prepared, [u, *self.of_data])
        self.finish = Program(outputs, [*inputs, *prepared])


class JointFormula:
    """A joint log-density as a function of u and z, with each derivative built when first needed.

    There is a ``StagedProgram`` for each method of ``ConditionalDensity``, under the same name.

    Parameters
    ----------
    u
        The symbol for the parameters' coordinates.
    rows
        Arrays whose elements add up to the log-density.
    start
        Where the search for the mode starts, as an expression in u.
    sparsity
        Tells which elements of z an expression reads.

    Attributes
    ----------
    units
        For each of ``rows``, the independent group of each element.
    has_constraint
        Whether the density is zero for some z, as where a mean must be positive.
    structure, quadratic, nonsmooth, cost, width
        As in ``Joint``.
    """

    def __init__(self, u: Node, rows: Sequence[Node], start: Node, sparsity: Sparsity) -> None:
        self.u = u
        self.z = sparsity.z
        self._start = start
        groups, group, self.units = independent_groups([sparsity(x) for x in rows])
        self._values = group_totals(rows, self.units, groups)
        self._total = reduce(add, map(scalar_total, rows))
        self._gradient = reverse([(x, constant(1.0)) for x in rows], [self.z])[0]
        entry_rows, entry_columns, hessian = sparse_hessian(rows, self._gradient, group, sparsity)
        self.structure = Structure(groups, group, entry_rows, entry_columns)
        self._matrix = -hessian

        self._weights = symbol("shares", (groups,))
        self._w = symbol("w", hessian.shape)
        self._v = symbol("v", self.z.shape)
        self._dz = symbol("dz", self.z.shape)
        self._du = symbol("du", u.shape)

        hessian_reads_z = self.z.symbols <= hessian.symbols
        # A latent that only decides whether the density is zero leaves no trace in the Hessian.
        self.has_constraint = any(map(_is_constraint, rows))
        self.quadratic = not hessian_reads_z and not self.has_constraint
        # A switch that a latent takes part in is smoothed by the integral.
        self.nonsmooth = nonsmooth_coordinates(concat(hoisted(rows, self.z.symbols)), u)
        self.cost = Routine(self.z, [self._values]).cost
        self.width = max(node.size for node in (self.z, *self.derivatives.finish.nodes))

    def _along(self, outputs: Sequence[Node]) -> list[Node]:
        """Return the derivatives of ``outputs`` in the direction (du, dz)."""
        # What is free of z is differentiated step by step, so that effects which cancel there, as
        # they do in a kernel's distances, have done so before anything magnifies them.
        inputs = frozenset(x.attr for x in (self.z, self._weights, self._w, self._v))
        free_of_inputs = hoisted(outputs, inputs)
        of_u = [x for x in free_of_inputs if self.u.symbols <= x.symbols and not x.boolean]
        tangents = forward(of_u, {self.u: self._du}, fuse=False)
        return forward(outputs, {**dict(zip(of_u, tangents)), self.z: self._dz})

    def _program(self, inputs: Sequence[Node], outputs: Sequence[Node]) -> StagedProgram:
        """Return a program that takes z and then the ``inputs``."""
        return StagedProgram(self.u, [self.z, *inputs], outputs)

    @cached_property
    def start(self) -> StagedProgram:
        return StagedProgram(self.u, [], [self._start])

    @cached_property
    def values(self) -> StagedProgram:
        return self._program([], [self._values])

    @cached_property
    def slope(self) -> StagedProgram:
        return self._program([], [self._values, self._gradient])

    @cached_property
    def derivatives(self) -> StagedProgram:
        return self._program([], [self._values, self._gradient, self._matrix])

    @cached_property
    def gradients(self) -> StagedProgram:
        gradients = reverse([(self._values, self._weights)], [self.u, self.z])
        return self._program([self._weights], gradients)

    @cached_property
    def values_along(self) -> StagedProgram:
        return self._program([self._du, self._dz], self._along([self._values]))

    @cached_property
    def gradients_along(self) -> StagedProgram:
        tangents = self._along([self._values, *self.gradients.outputs])
        return self._program([self._weights, self._du, self._dz], tangents)

    @cached_property
    def matrix_along(self) -> StagedProgram:
        return self._program([self._du, self._dz], self._along([self._matrix]))

    @cached_property
    def vjp(self) -> StagedProgram:
        products = reverse([(self._matrix, self._w), (self._gradient, self._v)], [self.u, self.z])
        return self._program([self._w, self._v], products)

    @cached_property
    def vjp_along(self) -> StagedProgram:
        inputs = [self._w, self._v, self._du, self._dz]
        return self._program(inputs, self._along(self.vjp.outputs))

    @cached_property
    def noise(self) -> StagedProgram:
        return self._program([], [rounding_error(self._total, self.u)])


def _is_constraint(rows: Node) -> bool:
    return rows.op == "where" and {x.number for x in rows.args[1:]} == {0.0, -np.inf}


class JointDensity:
    """A ``Joint``: a formula with the data of one data set, or of several."""

    def __init__(self, formula: JointFormula, data: Data) -> None:
        self.formula = formula
        self.data = data
        self.structure = formula.structure
        self.quadratic = formula.quadratic
        self.nonsmooth = formula.nonsmooth
        self.cost = formula.cost
        self.width = formula.width

    def at(self, u: Array, data_index: Array) -> ConditionalDensity:
        """Fix the parameters at ``u`` (B, p), each with its own data set."""
        return _DensityAtParameters(self.formula, self.data, u, data_index)


class _DensityAtParameters:
    """A ``ConditionalDensity``, which keeps whatever each program computes from u alone."""

    def __init__(self, formula: JointFormula, data: Data, u: Array, data_index: Array) -> None:
        self.formula = formula
        self.data = data
        self.u = u
        self.data_index = data_index
        self._prepared: dict[tuple[StagedProgram, bool], list[Array]] = {}

    def _prepare(self, program: StagedProgram, absorbing: bool) -> list[Array]:
        key = (program, absorbing)
        if key not in self._prepared:
            of_data = []
            for node, value in zip(program.of_data, self.data[program.of_data]):
                differs_by_data_set = value.ndim > node.ndim
                of_data.append(value[self.data_index] if differs_by_data_set else value)
            self._prepared[key] = program.prepare(self.u, *of_data, absorbing=absorbing)
        return self._prepared[key]

    def _run(self, program: StagedProgram, *inputs: Array, derivative: bool = True) -> list[Array]:
        """Return the outputs, broadcast to the batch axes of all the inputs."""
        results = program.finish(*inputs, *self._prepare(program, absorbing=False))
        # In a derivative, NaN calls for a second run in which zero times anything is zero.
        if derivative and any(np.isnan(result).any() for result in results):
            prepared = self._prepare(program, absorbing=True)
            results = program.finish(*inputs, *prepared, absorbing=True)
        batch = np.broadcast_shapes(self.data_index.shape, *(x.shape[:-1] for x in inputs))
        return [
            np.broadcast_to(result, batch + node.shape)
            for result, node in zip(results, program.outputs)
        ]

    def _run_along(
        self, program: StagedProgram, z: Array, *others: Array, du: Array, dz: Array
    ) -> list[Array]:
        """Run a program for as many of the directions at a time as memory allows."""
        elements_per_direction = self.formula.width * z[..., 0].size
        count = max(1, _LARGEST_ARRAY // elements_per_direction)
        if count >= len(du):
            return self._run(program, z, *others, du, dz)
        parts = []
        for first in range(0, len(du), count):
            chunk = slice(first, first + count)
            dz_chunk = dz[chunk] if len(dz) > 1 else dz
            parts.append(self._run(program, z, *others, du[chunk], dz_chunk))
        return [np.concatenate(results) for results in zip(*parts)]

    def start(self) -> Array:
        return self._run(self.formula.start, derivative=False)[0].copy()

    def values(self, z: Array) -> Array:
        return self._run(self.formula.values, z, derivative=False)[0]

    def slope(self, z: Array) -> list[Array]:
        return self._run(self.formula.slope, z)

    def derivatives(self, z: Array) -> list[Array]:
        return [x.copy() for x in self._run(self.formula.derivatives, z)]

    def gradients(self, z: Array, weights: Array) -> list[Array]:
        return self._run(self.formula.gradients, z, weights)

    def values_along(self, z: Array, du: Array, dz: Array) -> Array:
        return self._run_along(self.formula.values_along, z, du=du, dz=dz)[0]

    def gradients_along(self, z: Array, weights: Array, du: Array, dz: Array) -> list[Array]:
        return self._run_along(self.formula.gradients_along, z, weights, du=du, dz=dz)

    def matrix_along(self, z: Array, du: Array, dz: Array) -> Array:
        return self._run_along(self.formula.matrix_along, z, du=du, dz=dz)[0]

    def vjp(self, z: Array, w: Array, v: Array) -> list[Array]:
        return self._run(self.formula.vjp, z, w, v)

    def vjp_along(self, z: Array, w: Array, v: Array, du: Array, dz: Array) -> list[Array]:
        return self._run_along(self.formula.vjp_along, z, w, v, du=du, dz=dz)

    def noise(self, z: Array) -> Array:
        return self._run(self.formula.noise, z)[0]
