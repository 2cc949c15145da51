"""The translation of last resort: run the Op itself, and ask PyTensor for its gradient.

Here a ``step`` is one application of an Op in a PyTensor graph, and a ``node`` is an expression of
the algebra.
"""

import pkgutil
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import reduce
from operator import add
from typing import Any

import numpy as np
import pytensor
from pytensor.graph.basic import Apply, Variable
from pytensor.graph.traversal import ancestors
from pytensor.graph.utils import MethodNotDefined
from pytensor.scalar.loop import ScalarLoop

from ppmle.algebra.derivatives import central_difference, difference_step
from ppmle.algebra.node import Node, Shape, constant, make
from ppmle.algebra.reductions import scalar_total, total_to
from ppmle.core.likelihood import Array
from ppmle.errors import ModelError
from ppmle.reader.compat import no_compiler
from ppmle.reader.pytensor_ops import as_input, core_op, op_name, perform
from ppmle.reader.tracing.tracer import Tracer, VaryingShape, concrete

# Differences call the Op four times for each element of its input, and a Hessian squares that.
_MOST_DIFFERENCED = 200

# Functions that do for a whole batch what these Ops do for one matrix.
_BATCHED: dict[str, Callable[..., Array]] = {"MatrixInverse": np.linalg.inv, "Det": np.linalg.det}
# The shapes of these Ops' outputs depend on the values of their inputs.
_SHAPED_BY_VALUES = ("Nonzero", "Unique", "ARange")


class OpFunction:
    """One output of an Op, as the algebra's ``ForeignFunction`` of its numeric inputs.

    Parameters
    ----------
    step
        The application of the Op.
    output
        Which of its outputs this is.
    inputs
        For each input, a ``Node`` if it is numeric, and otherwise its value: a slice, say.
    shape
        The shape of the output.
    """

    def __init__(self, step: Apply, output: int, inputs: Sequence[Any], shape: Shape) -> None:
        self._numeric = [k for k, x in enumerate(inputs) if isinstance(x, Node)]
        self._settings = [None if isinstance(x, Node) else x for x in inputs]
        self._ranks = [inputs[k].ndim for k in self._numeric]
        self._output = output
        self._shape = shape
        self._op = step.op
        # A copy on fresh variables, which keeps nothing of the user's graph alive.
        blanks = [v.type() if k in self._numeric else v for k, v in enumerate(step.inputs)]
        self._step = Apply(step.op, blanks, [v.type() for v in step.outputs])
        self._op.prepare_node(self._step, None, None, "py")
        self._key = (step.op, output, tuple(self._ranks), shape, repr(self._settings))

    @property
    def is_users(self) -> bool:
        """Whether the Op runs code that is not PyTensor's, and so may take any time."""
        op = core_op(self._op)
        return not type(op).__module__.startswith("pytensor.") or op_name(op) == "FromFunctionOp"

    def __hash__(self) -> int:
        return hash(self._key)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, OpFunction) and self._key == other._key

    def __call__(self, *values: Array) -> Array:
        """Return the output for a batch of values, in one call if NumPy or SciPy has one."""
        op = getattr(self._op, "scalar_op", core_op(self._op))
        name = op_name(op)
        ufunc = getattr(op, "nfunc_spec", None)
        if name == "Solve" and op.assume_a == "gen":
            with suppress(np.linalg.LinAlgError):
                return _solve_batch(op.b_ndim, *values)
        elif name in _BATCHED:
            # If some member of the batch is singular, the loop marks it.
            with suppress(np.linalg.LinAlgError):
                return _BATCHED[name](*values)
        elif ufunc and ufunc[0].startswith("scipy."):
            return pkgutil.resolve_name(ufunc[0])(*values)
        return self._loop(values)

    def _loop(self, values: Sequence[Array]) -> Array:
        """Run the Op on each member of the batch. Outside its domain it gives NaN, or false."""
        batches = []
        cores = []
        for x, rank in zip(values, self._ranks):
            split = np.ndim(x) - rank
            batches.append(np.shape(x)[:split])
            cores.append(np.shape(x)[split:])
        batch = np.broadcast_shapes(*batches)
        full = [np.broadcast_to(x, batch + core) for x, core in zip(values, cores)]
        boolean = self._step.outputs[self._output].type.dtype == "bool"
        result = np.zeros(batch + self._shape, bool if boolean else float)
        for member in np.ndindex(batch):
            try:
                result[member] = self.run([x[member] for x in full])
            except ModelError:
                raise
            except (ArithmeticError, ValueError):
                result[member] = False if boolean else np.nan
        return result

    def run(self, values: Sequence[Array]) -> Array:
        """Return the output for one value of each numeric input."""
        inputs = list(self._settings)
        for k, value in zip(self._numeric, values):
            variable = self._step.inputs[k]
            inputs[k] = as_input(np.array(value, variable.type.dtype), variable)
        return perform(self._step, inputs)[self._output]

    def core_ranks(self, position: int) -> tuple[int, int] | None:
        """Return how many last axes of an argument and of the output the Op works on, if known."""
        if _is_elementwise(self._op):
            return 0, 0
        if not hasattr(self._op, "inputs_sig"):
            return None
        argument_axes = self._op.inputs_sig[self._numeric[position]]
        return len(argument_axes), len(self._op.outputs_sig[self._output])

    def vjp(self, node: Node, position: int, weight: Node) -> Node:
        """Return the gradient, in one argument, of the sum of ``weight`` × ``node``."""
        output = self._step.outputs[self._output]
        blanks = [self._step.inputs[k] for k in self._numeric]
        if not all(v.type.dtype.startswith("float") for v in (output, blanks[position])):
            return constant(0.0, node.args[position].shape)
        cotangent = output.type()
        try:
            with no_compiler():
                gradient = pytensor.grad(
                    None,
                    blanks[position],
                    known_grads={output: cotangent},
                    disconnected_inputs="ignore",
                )
            if _sums_a_series(gradient):
                return self._vjp_by_differences(node, position, weight)
            known = dict(zip(blanks, node.args)) | {output: node, cotangent: weight}
            return Tracer(known)(gradient)
        except Exception:  # it has no gradient, or one that is complex inside, or cannot be traced
            return self._vjp_by_differences(node, position, weight)

    def _vjp_by_differences(self, node: Node, position: int, weight: Node) -> Node:
        x = node.args[position]
        spacing = difference_step(x)

        def weighted_change(shift: Node) -> Node:
            def shifted(times: int) -> Node:
                args = list(node.args)
                args[position] = x + times * shift
                return make("opaque", args, node.shape, self)

            return weight * central_difference(shifted) / 12.0

        if _is_elementwise(self._op):  # so all the elements can be stepped at once
            return total_to(weighted_change(spacing), x.shape) / spacing
        if x.size > _MOST_DIFFERENCED:
            raise ModelError(
                f"{self._op} has no gradient, and its input of {x.size} values is too large "
                f"to difference (the limit is {_MOST_DIFFERENCED}). Give the Op a gradient."
            )
        units = [constant(unit.reshape(x.shape)) for unit in np.eye(x.size)]
        changes = [scalar_total(weighted_change(unit * spacing)) * unit for unit in units]
        return reduce(add, changes) / spacing


def translate(tracer: Tracer, step: Apply, *args: Any) -> list[Any]:
    """Return the outputs of any Op: their values if its inputs are constant, else opaque nodes."""
    inputs = list(args)
    numeric = [x for x in args if isinstance(x, Node)]
    if all(x.op == "constant" for x in numeric):
        return _fold(step, inputs)
    if not hasattr(step.outputs[0].type, "dtype"):
        inputs = _concrete_inputs(step, inputs)  # refuses a varying slice
    outputs = []
    for k, (variable, shape) in enumerate(zip(step.outputs, _output_shapes(tracer, step, inputs))):
        function = OpFunction(step, k, inputs, shape)
        boolean = variable.type.dtype == "bool"
        outputs.append(make("opaque", numeric, shape, function, boolean=boolean))
    return outputs


def _solve_batch(b_ndim: int, a: Array, b: Array) -> Array:
    if b_ndim == 1:
        return _solve_batch(2, a, b[..., None])[..., 0]
    return np.linalg.solve(a, b)


def _is_elementwise(op: Any) -> bool:
    return hasattr(op, "scalar_op")


def _sums_a_series(graph: Variable) -> bool:
    """Whether a graph loops over scalars, which Python runs slowly or not at all."""
    steps = [x.owner for x in ancestors([graph]) if x.owner is not None]
    return any(isinstance(getattr(x.op, "scalar_op", None), ScalarLoop) for x in steps)


def _concrete_inputs(step: Apply, inputs: Sequence[Any]) -> list[Any]:
    """Return the inputs' values, and raise if any varies."""
    return [concrete(x, variable) for x, variable in zip(inputs, step.inputs)]


def _fold(step: Apply, inputs: Sequence[Any]) -> list[Any]:
    """Run an Op whose inputs are all constant."""
    blank = Apply(step.op, [v.type() for v in step.inputs], [v.type() for v in step.outputs])
    step.op.prepare_node(blank, None, None, "py")
    with np.errstate(all="ignore"):
        results = perform(blank, _concrete_inputs(step, inputs))
    return [constant(x) if hasattr(v.type, "dtype") else x for x, v in zip(results, step.outputs)]


def _output_shapes(tracer: Tracer, step: Apply, inputs: Sequence[Any]) -> list[Any]:
    """Find the outputs' shapes from their types, or by inference, or at last by a trial run."""
    if _is_elementwise(step.op):
        return [np.broadcast_shapes(*(x.shape for x in inputs))] * len(step.outputs)
    if all(None not in getattr(v.type, "shape", (None,)) for v in step.outputs):
        return [v.type.shape for v in step.outputs]
    if op_name(step.op) in _SHAPED_BY_VALUES:
        _concrete_inputs(step, inputs)  # refuses a shape that varies
    try:
        return tracer.inferred_shapes(step)
    except (AttributeError, NotImplementedError, MethodNotDefined, VaryingShape):
        numeric = [x for x in inputs if isinstance(x, Node)]
        trial = [x.value if x.op == "constant" else np.ones(x.shape) for x in numeric]
        functions = [OpFunction(step, k, inputs, ()) for k in range(len(step.outputs))]
        return [np.shape(function.run(trial)) for function in functions]
