"""The translation of last resort: run the Op itself, and ask PyTensor for its gradient."""

import pkgutil
from collections.abc import Callable
from functools import reduce
from operator import add
from typing import Any

import numpy as np
import pytensor
from pytensor.gradient import NullTypeGradError
from pytensor.graph.basic import Apply
from pytensor.graph.utils import MethodNotDefined

from ppmle.algebra.arithmetic import apply
from ppmle.algebra.node import Node, Shape, constant, make
from ppmle.algebra.reductions import scalar_total, total_to
from ppmle.errors import ModelError
from ppmle.reader.compat import no_compiler
from ppmle.reader.tracing.tracer import Tracer, VaryingShape, concrete, perform

Array = np.ndarray

_MOST_DIFFERENCED = 200
# Functions that do for a whole batch what these Ops do for one matrix.
_BATCHED: dict[str, Callable[..., Array]] = {"MatrixInverse": np.linalg.inv, "Det": np.linalg.det}


class Opaque:
    """One output of an Op, as a function of batches of its numeric inputs."""

    def __init__(self, node: Any, output: int, inputs: list[Any], shape: Shape) -> None:
        self.numeric = [k for k, x in enumerate(inputs) if isinstance(x, Node)]
        self.settings = [None if isinstance(x, Node) else x for x in inputs]
        self.ranks = [inputs[k].ndim for k in self.numeric]
        self.output, self.shape = output, shape
        blank = [v.type() if k in self.numeric else v for k, v in enumerate(node.inputs)]
        self.node = Apply(node.op, blank, [v.type() for v in node.outputs])
        self.node.op.prepare_node(self.node, None, None, "py")
        self._key = (node.op, output, tuple(self.ranks), shape, repr(self.settings))

    def __hash__(self) -> int:
        return hash(self._key)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Opaque) and self._key == other._key

    def __call__(self, *values: Array) -> Array:
        op = self.node.op
        core = getattr(op, "core_op", getattr(op, "scalar_op", op))
        if type(core).__name__ in _BATCHED:
            try:
                return _BATCHED[type(core).__name__](*values)
            except np.linalg.LinAlgError:
                pass  # in some member of the batch, which the loop below will mark
        elif (known := getattr(core, "nfunc_spec", None)) and known[0].startswith("scipy."):
            return pkgutil.resolve_name(known[0])(*values)
        cores = [np.shape(x)[np.ndim(x) - rank :] for x, rank in zip(values, self.ranks)]
        batch = np.broadcast_shapes(
            *(np.shape(x)[: np.ndim(x) - len(c)] for x, c in zip(values, cores))
        )
        spread = [np.broadcast_to(x, batch + core) for x, core in zip(values, cores)]
        boolean = self.node.outputs[self.output].type.dtype == "bool"
        result = np.zeros(batch + self.shape, bool if boolean else float)
        for i in np.ndindex(batch):
            try:
                result[i] = self.run([x[i] for x in spread])
            except (ArithmeticError, ValueError):  # the parameters are outside the Op's domain
                result[i] = not boolean and np.nan
        return result

    def run(self, values: list[Array]) -> Array:
        inputs = list(self.settings)
        for k, value in zip(self.numeric, values):
            inputs[k] = np.array(value, self.node.inputs[k].type.dtype)
        return perform(self.node, inputs)[self.output]

    def pull(self, node: Node, position: int, weight: Node) -> Node:
        """Return the gradient, in one argument, of the sum of ``weight`` × result."""
        output, blanks = self.node.outputs[self.output], [self.node.inputs[k] for k in self.numeric]
        if not all(v.type.dtype.startswith("float") for v in (output, blanks[position])):
            return constant(0.0, node.args[position].shape)
        cotangent = output.type()
        try:
            with no_compiler():
                slope = pytensor.grad(
                    None,
                    blanks[position],
                    known_grads={output: cotangent},
                    disconnected_inputs="ignore",
                )
        except (NotImplementedError, MethodNotDefined, NullTypeGradError):
            return self._differenced(node, position, weight)
        return Tracer({**dict(zip(blanks, node.args)), output: node, cotangent: weight})(slope)

    def _differenced(self, node: Node, position: int, weight: Node) -> Node:
        x = node.args[position]
        step = apply("frozen", 1e-3 * apply("maximum", apply("abs", x), 1e-3))

        def change(along: Node) -> Node:
            def at(k: int) -> Node:
                args = [x + k * along if i == position else arg for i, arg in enumerate(node.args)]
                return make("opaque", args, node.shape, self)

            return weight * (8.0 * (at(1) - at(-1)) - (at(2) - at(-2))) / 12.0

        if hasattr(self.node.op, "scalar_op"):
            return total_to(change(step), x.shape) / step
        if x.size > _MOST_DIFFERENCED:
            raise ModelError(
                f"{self.node.op} has no gradient, and its input of {x.size} values is too large "
                f"to difference (the limit is {_MOST_DIFFERENCED}). Give the Op a gradient."
            )
        units = [constant(unit.reshape(x.shape)) for unit in np.eye(x.size)]
        return reduce(add, [scalar_total(change(unit * step)) * unit for unit in units]) / step


def _shapes(tracer: Tracer, node: Any, inputs: list[Any]) -> list[Any]:
    if hasattr(node.op, "scalar_op"):
        return [np.broadcast_shapes(*(x.shape for x in inputs))] * len(node.outputs)
    if all(None not in getattr(v.type, "shape", (None,)) for v in node.outputs):
        return [v.type.shape for v in node.outputs]
    if type(node.op).__name__ in ("Nonzero", "Unique", "ARange"):
        for x, variable in zip(inputs, node.inputs):
            concrete(x, variable)
    try:
        return tracer.inferred_shapes(node)
    except (AttributeError, NotImplementedError, MethodNotDefined, VaryingShape):
        numeric = [x for x in inputs if isinstance(x, Node)]
        trial = [x.value if x.op == "constant" else np.ones(x.shape) for x in numeric]
        return [np.shape(Opaque(node, k, inputs, ()).run(trial)) for k in range(len(node.outputs))]


def translate(tracer: Tracer, node: Any, *args: Any) -> list[Any]:
    inputs, numeric = list(args), [x for x in args if isinstance(x, Node)]
    if not all(x.op == "constant" for x in numeric) and not hasattr(node.outputs[0].type, "dtype"):
        inputs = [concrete(x, v) for x, v in zip(inputs, node.inputs)]  # refuses a varying slice
    if all(x.op == "constant" for x in numeric):
        blank = Apply(node.op, [v.type() for v in node.inputs], [v.type() for v in node.outputs])
        node.op.prepare_node(blank, None, None, "py")
        with np.errstate(all="ignore"):
            results = perform(blank, [concrete(x, v) for x, v in zip(inputs, node.inputs)])
        return [
            constant(x) if hasattr(v.type, "dtype") else x for x, v in zip(results, node.outputs)
        ]
    return [
        make(
            "opaque", numeric, shape, Opaque(node, k, inputs, shape), boolean=v.type.dtype == "bool"
        )
        for k, (v, shape) in enumerate(zip(node.outputs, _shapes(tracer, node, inputs)))
    ]
