"""Further steps of a series, as an expression in the random numbers that they need.

An observed series goes on from the state that its own values leave. A variable that depends on a
latent series goes on with that series, whose last values are uncertain.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from pytensor.graph.basic import Apply, Variable
from pytensor.graph.traversal import ancestors

from ppmle.algebra.arithmetic import apply
from ppmle.algebra.loops.recursion import fresh_symbol
from ppmle.algebra.node import Node, Shape, constant, walk
from ppmle.algebra.program import Program
from ppmle.algebra.reductions import cumsum
from ppmle.algebra.views import broadcast, join, with_rank
from ppmle.core.likelihood import Array
from ppmle.errors import InferenceError, InputError
from ppmle.reader import compat
from ppmle.reader.drawing.random_ops import STREAM, Sampler, Stream
from ppmle.reader.drawing.simulator import with_size
from ppmle.reader.pytensor_ops import distribution_arguments, event_axes, is_numeric, op_name
from ppmle.reader.series import structure
from ppmle.reader.series.conditioning import Conditioner, along, shuffled
from ppmle.reader.spec import Observed, Spec
from ppmle.reader.terms import Known
from ppmle.reader.tracing import Tracer
from ppmle.reader.tracing.scans import TracedScan

_VALUES_AT_ONCE = 4_000_000  # in the largest array of one evaluation


class _OpenSampler(Sampler):
    """A sampler whose standard normal draws are symbols, so that their values can be chosen."""

    standardises = True

    def standard_normal(self, shape: Shape) -> Node:
        return fresh_symbol(shape)


@dataclass(frozen=True)
class Paths:
    """The ``Future`` of a PyMC model: ``node``, whose symbols are normal draws and the stream."""

    node: Node
    time_axis: int

    @property
    def shape(self) -> Shape:
        return self.node.shape

    @property
    def _symbols(self) -> list[Node]:
        return [x for x in walk([self.node]) if x.op == "symbol" and x is not STREAM]

    @property
    def normals(self) -> int:
        return sum(x.size for x in self._symbols)

    @property
    def draws_more(self) -> bool:
        return STREAM.symbols <= self.node.symbols

    def __call__(self, normals: Array, rng: np.random.Generator) -> Array:
        symbols = self._symbols
        program = Program([self.node], [STREAM, *symbols])
        ends = np.cumsum([x.size for x in symbols], dtype=int)
        count = max(1, _VALUES_AT_ONCE // max(x.size for x in walk([self.node])))
        paths = np.empty((len(normals), *self.shape))
        for first in range(0, len(normals), count):
            some = normals[first : first + count]
            values = [z.reshape(-1, *x.shape) for x, z in zip(symbols, np.split(some, ends, 1))]
            paths[first : first + count] = program(Stream(rng, len(some)), *values)[0]
        return paths


class Forecaster:
    """Continues a model's series.

    Parameters
    ----------
    known
        The value of each of the model's variables. Those of the latents may hold symbols.
    data
        The rows that some ``pm.Data`` containers have at the further steps.
    """

    def __init__(self, spec: Spec, known: Known, steps: int, data: Mapping[str, Array]) -> None:
        self._spec = spec
        self._steps = steps
        self._given = set(known)
        self._past = Tracer(known)
        self._conditioner = Conditioner(self._past, self._given)
        extended = {spec.data[name]: self._extended(name, rows) for name, rows in data.items()}
        self._sampler = _OpenSampler(known | extended)
        self._scans: dict[Apply, list[Node | None]] = {}

    def _extended(self, name: str, rows: Array) -> Node:
        own = self._past(self._spec.data[name])
        if not own.ndim or rows.shape != (self._steps, *own.shape[1:]):
            raise InputError(
                f"data[{name!r}] needs a row for each further step, so shape "
                f"{(self._steps, *own.shape[1:])}, but it has shape {rows.shape}."
            )
        return join([own, constant(rows)], 0)

    def paths(self, observed: Observed) -> Paths:
        """Return the further steps of an observed variable."""
        try:
            is_driven = self._continue_latents(observed)
            if structure.is_series(observed.rv, self._given):
                return Paths(*self._further(observed.rv, constant(observed.values)))
            if is_driven and not observed.conditional and observed.kept is None:
                return self._driven(observed)
        except NotImplementedError as error:
            raise InferenceError(f"{observed.name} cannot be forecast: it has {error}.") from None
        raise InferenceError(
            f"{observed.name} is not a series that the model can continue. Write it with pm.AR, "
            "pm.GARCH11, a random walk or a CustomDist of a scan, or use predict() for new rows."
        )

    # A variable that depends on latent series

    def _continue_latents(self, observed: Observed) -> bool:
        """Lengthen the latent series, and say whether there is one."""
        above = set(ancestors([observed.rv]))
        latents = [variable for variable in self._spec.latents if variable.rv in above]
        series = [v for v in latents if structure.is_series(v.rv, self._given)]
        accumulates = any(x.owner and op_name(x.owner.op) in ("CumOp", "Scan") for x in above)
        if not series and not (accumulates and latents):
            return False
        for variable in latents:
            value = self._past(variable.rv)
            # One draw for each step, or for each step after the first.
            is_noise = any(n - 1 <= sum(value.shape[:1]) <= n for n in observed.values.shape[:1])
            if variable in series:
                further, axis = self._further(variable.rv, value)
            elif is_noise and value.ndim:
                further, axis = self._fresh(variable.rv, value.shape, 0), 0
            else:
                continue
            self._sampler.known[variable.rv] = join([value, further], axis)
        return True

    def _driven(self, observed: Observed) -> Paths:
        arguments = distribution_arguments(observed.rv, self._given)
        lengths = [
            before
            for x in arguments
            for before, after in zip(self._past(x).shape, self._whole(x).shape)
            if after == before + self._steps and before in observed.row_shape
        ]
        if not lengths:
            raise self._needs_data(observed.rv)
        axis = observed.row_shape.index(lengths[0])
        return Paths(self._fresh(observed.rv, observed.values.shape, axis), axis)

    def _fresh(self, rv: Variable, shape: Shape, axis: int) -> Node:
        """Draw further elements of a variable whose elements along ``axis`` are independent."""
        size = list(shape[: len(shape) - event_axes(rv)])
        size[axis] = self._steps
        sampler = _OpenSampler(self._sampler.known)
        for x in distribution_arguments(rv, self._given):
            if x.ndim > axis and self._past(x).shape[axis] == shape[axis] > 1:
                sampler.known[x] = self._last_steps(x, axis)
        with compat.no_compiler():
            return sampler(with_size(rv, tuple(size)))

    # Values that are known, at the further steps

    def _whole(self, x: Variable) -> Node:
        """Trace ``x`` for the past and the further steps together."""
        try:
            return self._sampler(x)
        except (ValueError, IndexError, AssertionError):
            raise self._needs_data(x) from None

    def _last_steps(self, x: Variable, axis: int) -> Node:
        before = self._past(x)
        if before.number is not None:
            return broadcast(along(before, axis, slice(1)), self._further_shape(before.shape, axis))
        whole = self._whole(x)
        if whole.shape[axis] != before.shape[axis] + self._steps:
            raise self._needs_data(x)
        return along(whole, axis, slice(-self._steps, None))

    def _further_shape(self, shape: Shape, axis: int) -> Shape:
        return (*shape[:axis], self._steps, *shape[axis + 1 :])

    def _needs_data(self, x: Variable) -> InputError:
        above = set(ancestors([x]))
        names = [name for name, container in self._spec.data.items() if container in above]
        if names:
            return InputError(f"A forecast needs the further rows of {names}. Pass them in data=.")
        return InputError(
            "The series depends on values that the model has only for the steps so far. Put them "
            "in a pm.Data, and pass their further rows in data=."
        )

    # A series

    def _further(self, rv: Variable, value: Node) -> tuple[Node, int]:
        """Return the further steps of a series that has this value, and their axis."""
        axis = structure.time_axis(rv, self._given)
        if axis is None:
            raise NotImplementedError("no one axis of time")
        self._conditioner(rv, value, axis)
        return self._continued(rv, axis), axis

    def _continued(self, x: Variable, axis: int) -> Node:
        x = self._conditioner.followed[x]
        parts = structure.drawn_inputs(x, self._given)
        output = structure.scan_output(x)
        if output is not None:
            return along(self._scan(output.owner)[output.index], 0, slice(-self._steps, None))
        match structure.kind(x):
            case "DimShuffle":
                return shuffled(x, self._continued(parts[0], x.owner.op.new_order[axis]))
            case "Join":
                joined_along = self._past.integer(compat.join_axis(x.owner)[0]) % x.ndim
                if joined_along == axis:
                    return self._continued(parts[-1], axis)
                return join([self._continued(part, axis) for part in parts], joined_along)
            case "CumOp":
                last = along(self._past(x), axis, slice(-1, None))
                return last + cumsum(self._continued(parts[0], axis), axis)
        if op_name(x.owner.op) != "Elemwise":
            return self._fresh(x, self._past(x).shape, axis)
        operands = {}
        for y in x.owner.inputs:
            if y in parts:
                operands[y] = self._continued(y, axis)
            elif with_rank(self._past(y), x.ndim).shape[axis] > 1:
                operands[y] = self._last_steps(y, axis)
            else:
                operands[y] = self._past(y)
        return apply("float", Tracer(operands)(x))

    def _scan(self, node: Apply) -> list[Any]:
        if node not in self._scans:
            past, _ = self._conditioner.scans[node]
            past.outputs  # noqa: B018 - its final states follow from these
            sequences = node.op.outer_seqs(node.inputs)
            invariants = node.op.outer_non_seqs(node.inputs)
            inputs: list[Node | None] = [constant(self._steps)]
            for x in node.inputs[1:]:
                if x in sequences:
                    inputs.append(self._later_rows(x, past.recursion.steps))
                elif not is_numeric(x):
                    inputs.append(None)
                else:
                    inputs.append(self._whole(x) if x in invariants else self._past(x))
            scan = TracedScan(self._sampler, node, inputs, past.final_states())
            self._scans[node] = scan.outputs
        return self._scans[node]

    def _later_rows(self, sequence: Variable, first: int) -> Node:
        before = self._past(sequence)
        if before.number is not None:
            return constant(before.number, self._further_shape(before.shape, 0))
        whole = self._whole(sequence)
        if whole.shape[0] == first and sequence.owner and op_name(sequence.owner.op) == "Subtensor":
            whole = self._whole(sequence.owner.inputs[0])  # scan cuts it to the number of steps
        if whole.shape[0] < first + self._steps or whole.shape[1:] != before.shape[1:]:
            raise self._needs_data(sequence)
        return along(whole, 0, slice(first, first + self._steps))
