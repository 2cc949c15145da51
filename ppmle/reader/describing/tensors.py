"""PyTensor graphs as neutral expressions. Nothing is compiled.

An Op that has no neutral form is still accepted where its inputs are all known, since its result
can be computed and given to an engine as data.
"""

from collections.abc import Mapping
from functools import partial, reduce
from math import prod
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from pytensor.compile.builders import OpFromGraph
from pytensor.graph.basic import Apply, Constant, Variable
from pytensor.graph.op import Op

from ppmle.description import expressions as ex
from ppmle.description.expressions import Expr, Untranslatable
from ppmle.description.operations import ELEMENTWISE, LOGICAL, REDUCTIONS
from ppmle.description.parsing import parse
from ppmle.reader.describing.indexing import STRUCTURAL_OPS, run_op, translate_structural
from ppmle.reader.describing.loops import LOOPS
from ppmle.reader.pytensor_ops import (
    IDENTITY_OPS,
    core_op,
    inline,
    is_numeric,
    op_name,
    reduced_axes,
)

# The scalar Ops whose neutral name is not their own in lower case, as formulas in x, y and z.
_COMPARISONS = ("lt", "le", "gt", "ge", "eq", "ne", "and", "or", "not")
_EXACT_DIVISIONS: dict[str, np.ufunc] = {"Mod": np.mod, "IntDiv": np.floor_divide}
_SCALAR_FORMULAS = {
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
    "Identity": "x",
    "Real": "x",
    "Conj": "x",
}

# The associative operations, each with the reduction that repeats it along an axis.
_REDUCTION_OF = {
    "add": "sum",
    "mul": "prod",
    "maximum": "max",
    "minimum": "min",
    "and": "min",
    "or": "max",
}

# The Ops whose value is that of their first input.
_UNCHANGED_OPS = {*IDENTITY_OPS, "Assert", "CheckAndRaise", "DisconnectedGrad", "ZeroGrad"}


class Translator:
    """Translates the graphs of one model, so that what they share stays shared.

    Parameters
    ----------
    known
        What the model's variables and data stand for.
    names
        The names of the Deterministics.

    Attributes
    ----------
    done
        The expression for each variable that was given or has been translated.
    """

    def __init__(self, known: Mapping[Variable, Expr], names: Mapping[Variable, str]) -> None:
        self.done = dict(known)
        self._names = names
        self._arrays: dict[tuple[Any, ...], Expr] = {}  # by their contents, so each is stored once

    def __call__(self, root: Variable) -> Expr:
        """Return the expression for ``root``, or raise ``Untranslatable``."""
        # A stack, since a long sum is deeper than Python's recursion limit.
        stack = [root]
        while stack:
            variable = stack.pop()
            if variable in self.done:
                continue
            if variable.owner is None:
                self.done[variable] = self._leaf(variable)
                continue
            if op_name(variable.owner.op) in LOOPS:
                self._translate_loop(variable)
                continue
            operands = _operands(variable.owner)
            waiting = [x for x in operands if x not in self.done]
            if waiting:
                stack += [variable, *waiting]
                continue
            result = self._translate(variable, [self.done[x] for x in operands])
            if variable in self._names and result.args:
                result = ex.named(result, self._names[variable])
            self.done[variable] = result
        return self.done[root]

    def inner(self, known: Mapping[Variable, Expr]) -> "Translator":
        """Return a translator for the body of a loop."""
        return Translator(known, {})

    def _translate_loop(self, variable: Variable) -> None:
        node = variable.owner
        results = LOOPS[op_name(node.op)](node, self)
        self.done.update(zip(node.outputs, results))
        if variable not in self.done:
            raise Untranslatable(f"the second result of a {op_name(node.op)}")

    def limit(self, graph: Variable | None) -> Expr | None:
        """Return a bound in its smallest form, or None if there is none or it is infinite."""
        if graph is None:
            return None
        bound = ex.unbroadcast(self(graph))
        if bound.value is not None and np.isinf(bound.value).all():
            return None
        return bound

    def _constant(self, value: ArrayLike) -> Expr:
        """Return an array that has no name in its smallest form: repeated axes are broadcast."""
        array = np.asarray(value)
        shape = array.shape
        for axis in range(array.ndim):
            first = array[(slice(None),) * axis + (slice(1),)]
            if array.size and (array == first).all():
                array = first
        if array.size == 1:
            return ex.broadcast(ex.number(array.item()), shape)
        squeezed = array.squeeze()
        key = (squeezed.shape, squeezed.dtype.kind, squeezed.tobytes())
        leaf = self._arrays.setdefault(key, ex.data(squeezed))
        return ex.broadcast(ex.reshape(leaf, array.shape), shape)

    def _leaf(self, variable: Variable) -> Expr:
        if isinstance(variable, Constant):
            return self._constant(variable.data)
        if hasattr(variable, "get_value"):
            return ex.data(variable.get_value(), variable.name or "")
        raise Untranslatable(f"the free input {variable}")

    def _translate(self, variable: Variable, args: list[Expr]) -> Expr:
        op = variable.owner.op
        if op_name(op) == "Shape":
            return self._constant(np.array(args[0].shape, int))
        if op_name(op) == "Shape_i":
            return self._constant(args[0].shape[op.i])
        if all(arg.value is not None for arg in args):
            return self._folded(variable, args)
        return self._symbolic(variable, args)

    def _folded(self, variable: Variable, args: list[Expr]) -> Expr:
        """Translate an operation on known values, as its result unless a reader needs more.

        Arithmetic on the user's named data is kept, so that the printed program shows it.
        """
        try:
            result = self._symbolic(variable, args)
        except Untranslatable:
            return self._constant(run_op(variable, self.done))
        is_real = np.dtype(variable.type.dtype).kind == "f"
        is_integer_arithmetic = result.integer and result.op not in LOGICAL
        mentions_data = any(x.op == "data" and x.name for x in ex.walk(result))
        if mentions_data and (is_real or is_integer_arithmetic):
            return result
        return self._constant(result.value if is_real else result.value.astype(int))

    def _symbolic(self, variable: Variable, args: list[Expr]) -> Expr:
        """Translate an operation as an operation."""
        node = variable.owner
        op = core_op(node.op)
        name = op_name(op)
        is_blockwise = op is not node.op
        if name in _UNCHANGED_OPS:
            return args[0]
        if name in STRUCTURAL_OPS and (not is_blockwise or name == "ExtractDiag"):
            return translate_structural(variable, self.done)
        if hasattr(op, "scalar_op") and hasattr(op, "axis"):
            return _reduction(op, args[0])
        match name:
            case "Elemwise":
                return _elementwise(op.scalar_op, args)
            case "CheckParameterValue":
                value, *conditions = args
                all_hold = reduce(partial(ex.apply, "and"), conditions)
                return ex.apply("where", all_hold, value, -np.inf)
            case "Dot" if node.outputs[0].dtype == "bool":
                return ex.apply("ne", ex.dot(*(ex.apply("mul", 1, x) for x in args)), 0)
            case "Dot":
                return ex.dot(*args)
            case "LogSumExp":
                return _over_axes("logsumexp", args[0], op.axis)
            case "Softmax":
                return _over_axes("softmax", args[0], op.axis)
            case "LogSoftmax":
                return ex.apply("log", _over_axes("softmax", args[0], op.axis))
            case "CumOp":
                return _over_axes({"add": "cumsum", "mul": "cumprod"}[op.mode], args[0], op.axis)
        if isinstance(op, OpFromGraph) and not (is_blockwise and node.op.batch_ndim(node)):
            return self(inline(variable))
        return _linear_algebra(op, args)


def _operands(node: Apply) -> list[Variable]:
    """Return the numeric inputs of a node, those inside its slices included."""
    if hasattr(node.op, "dist_params"):
        raise Untranslatable(f"the operation {type(node.op).__name__}")
    operands = []
    for x in node.inputs:
        if is_numeric(x):
            operands.append(x)
        elif x.owner is not None:
            operands.extend(_operands(x.owner))
    return operands


def _neutral_name(scalar_op: Op) -> str:
    """Return what the description would call a scalar Op: ``asin`` for ``ArcSin``, for example."""
    name = op_name(scalar_op)
    if name.startswith("Arc"):
        return "a" + name.removeprefix("Arc").lower()
    return name.lower().removeprefix("scalar")


def _elementwise(scalar_op: Op, args: list[Expr]) -> Expr:
    name = op_name(scalar_op)
    if name == "Second":
        return ex.broadcast(args[1], ex.common_shape(args))
    if name == "Cast":
        return _cast(args[0], np.dtype(scalar_op.o_type.dtype))
    if name in _EXACT_DIVISIONS and all(x.value is not None for x in args):
        # The formula would round differently wherever the quotient is nearly whole.
        result = _EXACT_DIVISIONS[name](*(x.value for x in args))
        return ex.data(result) if np.ndim(result) else ex.number(result)
    if name in _SCALAR_FORMULAS:
        return parse(_SCALAR_FORMULAS[name], dict(zip("xyz", args)))
    operation = _neutral_name(scalar_op)
    if operation not in ELEMENTWISE or not type(scalar_op).__module__.startswith("pytensor."):
        raise Untranslatable(f"the function {name}")
    if operation in _REDUCTION_OF:  # these take any number of operands
        return reduce(partial(ex.apply, operation), args)
    return ex.apply(operation, *args)


def _cast(x: Expr, dtype: np.dtype) -> Expr:
    if dtype.kind == "b":
        return ex.apply("ne", x, 0)
    if dtype.kind in "iu" and dtype.itemsize < np.dtype("int32").itemsize:
        fits = x.value is not None and (x.value.astype(dtype) == np.trunc(x.value)).all()
        if not fits and x.op not in _COMPARISONS:
            raise Untranslatable(f"a cast to {dtype}, which may wrap round")
    if dtype.kind == "f" or x.integer:
        return ex.apply("mul", 1, x)  # which is x, unless x is a truth value
    return parse("sign(x) * floor(abs(x))", {"x": x})


def _reduction(op: Op, x: Expr) -> Expr:
    """Translate an Op that repeats a scalar Op along some axes."""
    reduction = _REDUCTION_OF.get(_neutral_name(op.scalar_op))
    if reduction is None:
        raise Untranslatable(f"the reduction {type(op).__name__}")
    return _over_axes(reduction, x, op.axis)


def _over_axes(operation: str, x: Expr, axis: int | tuple[int, ...] | None) -> Expr:
    """Apply an operation on the last axis to any axes, by moving them there and merging them."""
    axes = reduced_axes(axis, x.ndim)
    kept = [i for i in range(x.ndim) if i not in axes]
    order = [*kept, *axes]
    moved = ex.transpose(x, order)
    batch = moved.shape[: len(kept)]
    merged_length = prod(moved.shape[len(kept) :])
    result = ex.over_last(operation, ex.reshape(moved, (*batch, merged_length)))
    stays_flat = axis is None and operation != "softmax"  # as np.cumsum(x) does
    if operation in REDUCTIONS or stays_flat:
        return result
    return ex.transpose(ex.reshape(result, moved.shape), np.argsort(order).tolist())


def _linear_algebra(op: Op, args: list[Expr]) -> Expr:
    """Translate a function of one matrix A, or the solution of A X = B."""
    name = op_name(op)
    if args and args[0].ndim == 2 and args[-1].ndim <= 2:
        given = dict(zip("AB", args))
        match name:
            case "Cholesky":
                return parse("cholesky(A)" if op.lower else "transpose(cholesky(A))", given)
            case "Det":
                return parse("det(A)", given)
            case "MatrixInverse":
                return parse("inverse(A)", given)
            case "Solve":
                return parse("inverse(A) @ B", given)
            case "SolveTriangular" if not op.unit_diagonal:
                ones = np.ones(args[0].shape)
                triangle = np.tril(ones) if op.lower else np.triu(ones)
                given["A"] = ex.apply("mul", args[0], ex.data(triangle))
                return parse("inverse(A) @ B", given)
    raise Untranslatable(f"the operation {name or type(op).__name__}")
