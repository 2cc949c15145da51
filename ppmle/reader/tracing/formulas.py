"""Translations of arithmetic: elementwise Ops, reductions and products."""

from collections.abc import Callable
from functools import partial, reduce
from typing import Any

import numpy as np

from ppmle.algebra import reductions, triangles
from ppmle.algebra.arithmetic import apply, number, truth, where
from ppmle.algebra.node import Node
from ppmle.algebra.views import broadcast, reshape, swap
from ppmle.reader.tracing.tracer import Tracer, translates

_SAME_NAME = """Sub Neg Pow Sqrt Exp Expm1 Log Log1p Log1mexp Sigmoid Softplus Abs Sign Floor Ceil
    Trunc Mod Sin Cos Tan ArcSin ArcCos ArcTan ArcTan2 Sinh Cosh Tanh ArcSinh ArcCosh ArcTanh Erf
    Erfc Erfcx Erfinv Erfcinv Gamma GammaLn GammaInc GammaIncC BetaInc Ive GE GT EQ IsNan IsInf"""
_RENAMED = {
    "TrueDiv": "div",
    "Sqr": "square",
    "Switch": "where",
    "Psi": "digamma",
    "RoundHalfToEven": "rint",
}


def _variadic(op: str) -> Callable[..., Node]:
    return lambda *args: reduce(partial(apply, op), args)


def _logical(op: str) -> Callable[..., Node | None]:
    """On integers these Ops work bit by bit, which is left to the Op itself."""
    return lambda *args: apply(op, *args) if any(arg.boolean for arg in args) else None


def _bessel(order: Any, x: Node) -> Node:
    return apply("ive", order, x) * apply("exp", apply("abs", x))


def _round_away(x: Node) -> Node:
    return apply("sign", x) * apply("floor", apply("abs", x) + 0.5)


_SCALAR: dict[str, Callable[..., Node | None]] = {
    **{name: partial(apply, name.lower()) for name in _SAME_NAME.split()},
    **{name: partial(apply, op) for name, op in _RENAMED.items()},
    **{name: _variadic(name.lower()) for name in ("Add", "Maximum", "Minimum")},
    "Mul": lambda *args: _variadic("and" if all(x.boolean for x in args) else "mul")(*args),
    "AND": _logical("and"),
    "OR": _logical("or"),
    "Invert": _logical("not"),
    "LE": lambda a, b: apply("ge", b, a),
    "LT": lambda a, b: apply("gt", b, a),
    "NEQ": lambda a, b: apply("not", apply("eq", a, b)),
    "Identity": lambda x: x,
    "Second": lambda a, b: broadcast(b, np.broadcast_shapes(a.shape, b.shape)),
    "Reciprocal": lambda x: 1.0 / x,
    "IntDiv": lambda a, b: apply("floor", a / b),
    "Clip": lambda x, low, high: where(apply("gt", low, x), low, apply("minimum", high, x)),
    "Exp2": lambda x: apply("exp", np.log(2) * x),
    "Log2": lambda x: apply("log", x) / np.log(2),
    "Log10": lambda x: apply("log", x) / np.log(10),
    "RoundHalfAwayFromZero": _round_away,
    "TriGamma": lambda x: apply("polygamma", 1.0, x),
    "PolyGamma": lambda k, x: apply("polygamma", k, x) if k.number else None,
    "I0": partial(_bessel, 0.0),
    "I1": partial(_bessel, 1.0),
    "Iv": _bessel,
    "XlogX": lambda x: apply("times", x, apply("log", x)),
    "XlogY0": lambda x, y: apply("times", x, apply("log", y)),
}


@translates("Elemwise", "ScalarOp")
def _elementwise(tracer: Tracer, node: Any, *args: Node) -> Node | list[Node] | None:
    op = getattr(node.op, "scalar_op", node.op)
    name, dtype = type(op).__name__, node.outputs[0].type.dtype
    if name == "Cast":
        whole = "int" in dtype and node.inputs[0].type.dtype.startswith("float")
        result = apply("trunc", args[0]) if whole else args[0]
    elif name == "Composite":
        inner = tracer.inner(op.inputs, list(args))
        shape = np.broadcast_shapes(*(arg.shape for arg in args))
        return [broadcast(inner(output), shape) for output in op.outputs]
    elif name not in _SCALAR or (found := _SCALAR[name](*args)) is None:
        return None
    else:
        result = found
    return truth(result) if dtype == "bool" else result


def _product(x: Node, axes: Any) -> Node | None:
    """Multiply, as a sign and a sum of logarithms; constants are left exact, to the Op itself."""
    if x.op == "constant":
        return None
    negative = reductions.total(apply("gt", 0.0, x), axes)
    size = apply("exp", reductions.total(apply("log", apply("abs", x)), axes))
    return (1.0 - 2.0 * apply("mod", negative, 2.0)) * size


_REDUCTIONS: dict[str, Callable[..., Node | None]] = {
    "Sum": reductions.total,
    "Max": reductions.largest,
    "Min": reductions.smallest,
    "Prod": _product,
    "All": reductions.every,
    "Any": lambda x, axes: apply("not", reductions.every(apply("not", x), axes)),
    "LogSumExp": reductions.logsumexp,
}


def _axes(op: Any, x: Node) -> list[int]:
    chosen = range(x.ndim) if op.axis is None else np.atleast_1d(op.axis)
    return [int(axis) % x.ndim for axis in chosen]


@translates(*_REDUCTIONS)
def _reduce(tracer: Tracer, node: Any, x: Node) -> Node | None:
    axes = _axes(node.op, x)
    name = next(kind.__name__ for kind in type(node.op).__mro__ if kind.__name__ in _REDUCTIONS)
    result = _REDUCTIONS[name](x, axes)
    shape = tuple(n for axis, n in enumerate(x.shape) if axis not in axes)
    return None if result is None else reshape(result, shape)


@translates("Softmax", "LogSoftmax")
def _softmax(tracer: Tracer, node: Any, x: Node) -> Node:
    logarithm = x - reductions.logsumexp(x, _axes(node.op, x))
    return logarithm if type(node.op).__name__ == "LogSoftmax" else apply("exp", logarithm)


@translates("LogAddExp")
def _logaddexp(tracer: Tracer, node: Any, *args: Node) -> Node:
    return _variadic("logaddexp")(*args)


@translates("CumOp")
def _cumulative(tracer: Tracer, node: Any, x: Node) -> Node | None:
    if node.op.mode != "add":
        return None
    if node.op.axis is None:
        return reductions.cumsum(reshape(x, (x.size,)), 0)
    return reductions.cumsum(x, node.op.axis)


@translates("Dot", "BatchedDot", "StructuredDot")
def _dot(tracer: Tracer, node: Any, a: Node, b: Node) -> Node:
    left = reshape(a, (1, a.size)) if a.ndim == 1 else a
    right = reshape(b, (b.size, 1)) if b.ndim == 1 else b
    shape = a.shape[:-1] + (b.shape[-1:] if b.ndim > 1 else ())
    return reshape(reductions.matmul(number(left), number(right)), shape)


def _solve(op: Any, a: Node, b: Node) -> Node | None:
    name, columns = type(op).__name__, b if op.b_ndim == 2 else reshape(b, (*b.shape, 1))
    if name == "CholeskySolve":
        factor = a if op.lower else swap(a)
        x = triangles.solve(swap(factor), triangles.solve(factor, columns, lower=True), lower=False)
    elif op.unit_diagonal:
        return None
    else:
        x = triangles.solve(a, columns, lower=op.lower)
    return x if op.b_ndim == 2 else reshape(x, x.shape[:-1])


@translates("Blockwise", "Cholesky", "SolveTriangular", "CholeskySolve")
def _linear_algebra(tracer: Tracer, node: Any, *args: Node) -> Node | None:
    op = getattr(node.op, "core_op", node.op)
    name = type(op).__name__
    if name == "Dot" and node.op.signature.count(",") == 4:
        return reductions.matmul(*args)
    if name == "Cholesky":
        return triangles.cholesky(args[0]) if op.lower else swap(triangles.cholesky(swap(args[0])))
    return _solve(op, *args) if name in ("SolveTriangular", "CholeskySolve") else None
