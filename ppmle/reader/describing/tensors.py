"""PyTensor graphs as neutral expressions. Nothing is compiled."""

from collections.abc import Mapping
from functools import reduce
from math import prod
from typing import Any

import numpy as np
from pytensor.compile.builders import OpFromGraph
from pytensor.graph.basic import Apply, Constant, Variable

from ppmle.description import expressions as ex
from ppmle.description.expressions import Expr, Untranslatable
from ppmle.description.operations import ALONG, ELEMENTWISE, LOGICAL
from ppmle.description.parsing import parse
from ppmle.reader.describing.indexing import MOVES, move, perform

# PyTensor's scalar operations by class, where the neutral name is not that name in lower case.
_SCALARS = {
    "TrueDiv": "x / y",
    "Reciprocal": "1 / x",
    "Sqr": "x ** 2",
    "Exp2": "2 ** x",
    "Switch": "where(x, y, z)",
    "Clip": "minimum(maximum(x, y), z)",
    "NEQ": "x != y",
    "Invert": "not x",
    "ScalarMaximum": "maximum(x, y)",
    "ScalarMinimum": "minimum(x, y)",
    "Sigmoid": "expit(x)",
    "GammaLn": "lgamma(x)",
    "Psi": "digamma(x)",
    "Erfinv": "ndtri((1 + x) / 2) / sqrt(2)",
    "Erfcinv": "-ndtri(x / 2) / sqrt(2)",
    "Erfcx": "2 * exp(x ** 2 + log_ndtr(-sqrt(2) * x))",
    "I0": "exp(log_i0(x))",
    "IntDiv": "floor(x / y)",
    "Mod": "x - y * floor(x / y)",
    **dict.fromkeys(["Identity", "Real", "Conj"], "x"),
}
_REDUCED = {"add": "sum", "mul": "prod", "maximum": "max", "minimum": "min"}
_REDUCED |= {"and": "min", "or": "max"}
_UNCHANGED = {"SpecifyShape", "ViewOp", "DeepCopyOp", "ScalarFromTensor", "TensorFromScalar"}
_UNCHANGED |= {"Assert", "CheckAndRaise", "DisconnectedGrad", "ZeroGrad", "SpecifyAssumptions"}


class Translator:
    """Translates the graphs of one model, so that what they share stays shared.

    Parameters
    ----------
    known
        What the model's variables and data stand for.
    names
        The names of the Deterministics.
    """

    def __init__(self, known: Mapping[Variable, Expr], names: Mapping[Variable, str]) -> None:
        self.done = dict(known)
        self._names = names
        self._arrays: dict[tuple[Any, ...], Expr] = {}

    def __call__(self, root: Variable) -> Expr:
        # A stack, since a long sum is deeper than Python's recursion limit.
        stack = [root]
        while stack:
            variable = stack.pop()
            if variable in self.done:
                continue
            if variable.owner is None:
                self.done[variable] = self._leaf(variable)
                continue
            inputs = self._operands(variable.owner)
            if waiting := [x for x in inputs if x not in self.done]:
                stack += [variable, *waiting]
                continue
            result = self._translate(variable, [self.done[x] for x in inputs])
            if variable in self._names and result.args:
                result = ex.named(result, self._names[variable])
            self.done[variable] = result
        return self.done[root]

    def constant(self, value: Any) -> Expr:
        """Return an array that has no name in its smallest form: repeated axes are broadcast."""
        array = np.asarray(value)
        shape = array.shape
        for axis in range(array.ndim):
            first = array[(*[slice(None)] * axis, slice(1))]
            array = first if array.size and (array == first).all() else array
        if array.size == 1:
            return ex.broadcast(ex.number(array.item()), shape)
        squeezed = array.squeeze()
        key = (squeezed.shape, squeezed.dtype.kind, squeezed.tobytes())
        leaf = self._arrays.setdefault(key, ex.data(squeezed))
        return ex.broadcast(ex.reshape(leaf, array.shape), shape)

    def _leaf(self, variable: Variable) -> Expr:
        if isinstance(variable, Constant):
            return self.constant(variable.data)
        if hasattr(variable, "get_value"):
            return ex.data(variable.get_value(), variable.name or "")
        raise Untranslatable(f"the free input {variable}")

    def _operands(self, node: Apply) -> list[Variable]:
        if hasattr(node.op, "dist_params") or type(node.op).__name__ == "Scan":
            raise Untranslatable(f"the operation {type(node.op).__name__}")
        # Slices and None are not tensors; the operations that take them find them in the node.
        operands = []
        for x in node.inputs:
            operands += (
                [x] if hasattr(x.type, "dtype") else self._operands(x.owner) if x.owner else []
            )
        return operands

    def _translate(self, variable: Variable, args: list[Expr]) -> Expr:
        node = variable.owner
        kind = type(node.op).__name__
        if kind in ("Shape", "Shape_i"):
            return self.constant(np.array(args[0].shape, int)[getattr(node.op, "i", ...)])
        if not all(arg.value is not None for arg in args):
            return self._symbolic(variable, args)
        # Arithmetic on the user's named data is kept for the reader; other constants are folded.
        try:
            result = self._symbolic(variable, args)
        except Untranslatable:
            return self.constant(perform(variable, self.done))
        real = np.dtype(variable.type.dtype).kind == "f"
        mentions_data = any(x.op == "data" and x.name for x in ex.walk(result))
        if mentions_data and (real or (result.whole and result.op not in LOGICAL)):
            return result
        return self.constant(result.value if real else result.value.astype(int))

    def _symbolic(self, variable: Variable, args: list[Expr]) -> Expr:
        node = variable.owner
        op = getattr(node.op, "core_op", node.op)
        kind = type(op).__name__
        if kind in _UNCHANGED:
            return args[0]
        if kind in MOVES and (op is node.op or kind == "ExtractDiag"):
            return move(variable, self.done)
        if kind == "Elemwise":
            return _scalar(op.scalar_op, args)
        if kind == "CheckParameterValue":
            return ex.apply("where", reduce(_both, args[1:]), args[0], -np.inf)
        if hasattr(op, "scalar_op") and hasattr(op, "axis"):
            return _over_axes(_REDUCED.get(_scalar_name(op.scalar_op), kind), args[0], op.axis)
        if kind in ("Softmax", "LogSoftmax", "LogSumExp"):
            result = _over_axes(kind.lower().replace("logsoft", "soft"), args[0], op.axis)
            return ex.apply("log", result) if kind == "LogSoftmax" else result
        if kind == "CumOp":
            return _over_axes({"add": "cumsum", "mul": "cumprod"}[op.mode], args[0], op.axis)
        if kind == "Dot":
            return ex.dot(*args)
        if isinstance(op, OpFromGraph) and (op is node.op or not node.op.batch_ndim(node)):
            return self(inline(variable))
        return _linear_algebra(op, args)


def inline(variable: Variable) -> Variable:
    """Return the inner graph that computes an output of an ``OpFromGraph``, on its own inputs."""
    op = getattr(variable.owner.op, "core_op", variable.owner.op)
    copies = dict(zip(op.inner_inputs, variable.owner.inputs))

    def copy(x: Variable) -> Variable:
        if x not in copies and x.owner is not None:
            node = x.owner.op.make_node(*map(copy, x.owner.inputs))
            copies.update(zip(x.owner.outputs, node.outputs))
        return copies.get(x, x)

    return copy(op.inner_outputs[variable.index])


def _both(a: Expr, b: Expr) -> Expr:
    return ex.apply("and", a, b)


def _scalar_name(op: Any) -> str:
    return type(op).__name__.lower().removeprefix("arc").removeprefix("scalar")


def _scalar(op: Any, args: list[Expr]) -> Expr:
    kind = type(op).__name__
    if kind == "Second":
        return ex.broadcast(args[1], ex.common_shape(args))
    if kind == "Cast":
        x, target = args[0], np.dtype(op.o_type.dtype).kind
        if target == "b":
            return ex.apply("ne", x, 0)
        return ex.apply("mul", 1, x) if target == "f" or x.whole else parse(_TRUNCATE, {"x": x})
    if kind in _SCALARS:
        return parse(_SCALARS[kind], dict(zip("xyz", args)))
    name = ("a" if kind.startswith("Arc") else "") + _scalar_name(op)
    if name not in ELEMENTWISE or not type(op).__module__.startswith("pytensor."):
        raise Untranslatable(f"the function {kind}")
    if name in ("add", "mul", "maximum", "minimum", "and", "or"):
        return reduce(lambda a, b: ex.apply(name, a, b), args)
    return ex.apply(name, *args)


_TRUNCATE = "sign(x) * floor(abs(x))"


def _over_axes(op: str, x: Expr, axis: Any) -> Expr:
    """Apply an operation on the last axis to any axes, by moving them there and merging them."""
    if op not in {*_REDUCED.values(), *ALONG, "logsumexp"}:
        raise Untranslatable(f"the reduction {op}")
    axes = range(x.ndim) if axis is None else [int(i) % x.ndim for i in np.atleast_1d(axis)]
    kept = [i for i in range(x.ndim) if i not in axes]
    moved = ex.transpose(x, [*kept, *axes])
    batch = moved.shape[: len(kept)]
    result = ex.over_last(op, ex.reshape(moved, (*batch, prod(moved.shape[len(kept) :]))))
    if op not in ALONG or (axis is None and op != "softmax"):
        return result
    return ex.transpose(ex.reshape(result, moved.shape), np.argsort([*kept, *axes]).tolist())


def _linear_algebra(op: Any, args: list[Expr]) -> Expr:
    kind = type(op).__name__
    if args and args[0].ndim == 2 and args[-1].ndim <= 2:
        given = dict(zip("AB", args))
        if kind == "Cholesky":
            return parse("cholesky(A)" if op.lower else "transpose(cholesky(A))", given)
        if kind in ("MatrixInverse", "Det"):
            return parse("det(A)" if kind == "Det" else "inverse(A)", given)
        if kind in ("Solve", "SolveTriangular") and not getattr(op, "unit_diagonal", False):
            if kind == "SolveTriangular":
                half = (np.tril if op.lower else np.triu)(np.ones(args[0].shape))
                given["A"] = ex.apply("mul", args[0], ex.data(half))
            return parse("inverse(A) @ B", given)
    raise Untranslatable(f"the operation {kind}")
