"""Translations of arithmetic: elementwise Ops, reductions, products and triangular systems.

A translation that returns None leaves its Op to ``opaque``, which runs the Op itself.
"""

from collections.abc import Callable
from functools import partial, reduce
from math import prod

import numpy as np
from pytensor.graph.basic import Apply
from pytensor.graph.op import Op

from ppmle.algebra import reductions, triangles
from ppmle.algebra.arithmetic import apply, number, where
from ppmle.algebra.node import Node
from ppmle.algebra.views import broadcast, join, reshape, subscript, swap, transpose
from ppmle.reader import compat
from ppmle.reader.pytensor_ops import core_op, op_name, op_names, reduced_axes
from ppmle.reader.tracing.scans import small_system
from ppmle.reader.tracing.tracer import Tracer, translates

_FEW_FACTORS = 32

# Elementwise Ops

# The scalar Ops whose name in lower case is that of an operation in the algebra.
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


def _fold(op: str, *args: Node) -> Node:
    """Apply a binary operation to any number of operands, from the left."""
    return reduce(partial(apply, op), args)


def _multiply(*args: Node) -> Node:
    if all(arg.boolean for arg in args):
        return _fold("and", *args)
    return _fold("mul", *args)


def _logical(op: str, *args: Node) -> Node | None:
    if not any(arg.boolean for arg in args):
        return None  # on integers these Ops work bit by bit
    return apply(op, *args)


def _bessel(order: Node | float, x: Node) -> Node:
    """Return the modified Bessel function I(order, x), from its exponentially scaled form."""
    return apply("ive", order, x) * apply("exp", apply("abs", x))


def _polygamma(order: Node, x: Node) -> Node | None:
    if not order.number:  # the algebra's takes one known order, above zero
        return None
    return apply("polygamma", order, x)


def _round_half_away(x: Node) -> Node:
    return apply("sign", x) * apply("floor", apply("abs", x) + 0.5)


_SCALAR_OPS: dict[str, Callable[..., Node | None]] = {
    **{name: partial(apply, name.lower()) for name in _SAME_NAME.split()},
    **{name: partial(apply, op) for name, op in _RENAMED.items()},
    "Add": partial(_fold, "add"),
    "Maximum": partial(_fold, "maximum"),
    "Minimum": partial(_fold, "minimum"),
    "Mul": _multiply,
    "AND": partial(_logical, "and"),
    "OR": partial(_logical, "or"),
    "Invert": partial(_logical, "not"),
    "LE": lambda a, b: apply("ge", b, a),
    "LT": lambda a, b: apply("gt", b, a),
    "NEQ": lambda a, b: apply("not", apply("eq", a, b)),
    "Identity": lambda x: x,
    "Second": lambda a, b: broadcast(b, np.broadcast_shapes(a.shape, b.shape)),
    "Reciprocal": lambda x: 1.0 / x,
    "IntDiv": lambda a, b: apply("rint", (a - apply("mod", a, b)) / b),
    "Clip": lambda x, low, high: where(apply("gt", low, x), low, apply("minimum", high, x)),
    "Exp2": lambda x: apply("exp", np.log(2) * x),
    "Log2": lambda x: apply("log", x) / np.log(2),
    "Log10": lambda x: apply("log", x) / np.log(10),
    "RoundHalfAwayFromZero": _round_half_away,
    "TriGamma": lambda x: apply("polygamma", 1.0, x),
    "PolyGamma": _polygamma,
    "I0": partial(_bessel, 0.0),
    "I1": partial(_bessel, 1.0),
    "Iv": _bessel,
    "XlogX": lambda x: apply("times", x, apply("log", x)),
    "XlogY0": lambda x, y: apply("times", x, apply("log", y)),
}


@translates("Elemwise", "ScalarOp")
def _elementwise(tracer: Tracer, node: Apply, *args: Node) -> Node | list[Node] | None:
    op = getattr(node.op, "scalar_op", node.op)
    name = op_name(op)
    if name == "Composite":
        inner = tracer.inner(op.inputs, args)
        shape = np.broadcast_shapes(*(arg.shape for arg in args))
        return [broadcast(inner(output), shape) for output in op.outputs]
    result: Node | None = None
    if name == "Cast":
        result = _cast(node, args[0])
    elif name == "Sub":
        result = _ordered_logistic(tracer, node)
    if result is None and name in _SCALAR_OPS:
        result = _SCALAR_OPS[name](*args)
    return result


def _cast(node: Apply, x: Node) -> Node:
    """The algebra holds every number as a float, so a cast can only drop a fraction, or wrap.

    PyMC itself casts counts to 32 bits, where nobody means them to wrap.
    """
    source = np.dtype(node.inputs[0].type.dtype)
    target = np.dtype(node.outputs[0].type.dtype)
    if target.kind not in "iu":
        return x
    if source.kind == "f":
        x = apply("trunc", x)
    if target.itemsize < np.dtype("int32").itemsize and not np.can_cast(source, target):
        least = float(np.iinfo(target).min)
        return apply("mod", x - least, 256.0**target.itemsize) + least
    return x


def _ordered_logistic(tracer: Tracer, node: Apply) -> Node | None:
    """Recognise the differences of (0, sigmoid(x), 1), which cancel where two are near 1."""
    parts = [x.owner for x in node.inputs]
    if not all(part and op_name(part.op) == "Subtensor" for part in parts):
        return None
    joined = parts[0].inputs[0]
    if parts[1].inputs[0] is not joined or not joined.owner or op_name(joined.owner.op) != "Join":
        return None
    pieces = [tracer(x) for x in compat.join_axis(joined.owner)[1]]
    if [piece.number for piece in pieces] != [0, None, 1] or pieces[1].op != "sigmoid":
        return None
    whole = tracer(joined)
    expected = [subscript(whole, np.s_[..., 1:]), subscript(whole, np.s_[..., :-1])]
    if [tracer(x) for x in node.inputs] != expected or whole.shape[-1] != pieces[1].shape[-1] + 2:
        return None
    (x,) = pieces[1].args
    low = subscript(x, np.s_[..., :-1])
    high = subscript(x, np.s_[..., 1:])
    middle = apply("sigmoid", high) * apply("sigmoid", -low) * -apply("expm1", low - high)
    first = apply("sigmoid", subscript(x, np.s_[..., :1]))
    last = apply("sigmoid", -subscript(x, np.s_[..., -1:]))
    return join([first, middle, last], -1)


@translates("LogAddExp")
def _logaddexp(tracer: Tracer, node: Apply, *args: Node) -> Node:
    return _fold("logaddexp", *args)


# Reductions


def _product(x: Node, axes: list[int]) -> Node | None:
    """Multiply a few factors in turn; and many, which might underflow, by adding logarithms."""
    if x.op == "constant":
        return None  # the Op's own product is exact
    count = prod(x.shape[axis] for axis in axes)
    if 0 < count <= _FEW_FACTORS:
        others = [axis for axis in range(x.ndim) if axis not in axes]
        factors = reshape(transpose(x, axes + others), (count, x.size // count))
        return _fold("mul", *(subscript(factors, k) for k in range(count)))
    negatives = reductions.total(apply("gt", 0.0, x), axes)
    magnitude = apply("exp", reductions.total(apply("log", apply("abs", x)), axes))
    sign = 1.0 - 2.0 * apply("mod", negatives, 2.0)
    return sign * magnitude


# Each keeps the reduced axes, with a length of one.
_REDUCTIONS: dict[str, Callable[..., Node | None]] = {
    "Sum": reductions.total,
    "Max": reductions.largest,
    "Min": reductions.smallest,
    "Prod": _product,
    "All": reductions.every,
    "Any": lambda x, axes: apply("not", reductions.every(apply("not", x), axes)),
    "LogSumExp": reductions.logsumexp,
}


@translates(*_REDUCTIONS)
def _reduce(tracer: Tracer, node: Apply, x: Node) -> Node | None:
    axes = reduced_axes(node.op.axis, x.ndim)
    name = next(name for name in op_names(node.op) if name in _REDUCTIONS)
    result = _REDUCTIONS[name](x, axes)
    if result is None:
        return None
    return reshape(result, tuple(n for axis, n in enumerate(x.shape) if axis not in axes))


@translates("LogSoftmax")
def _log_softmax(tracer: Tracer, node: Apply, x: Node) -> Node:
    return x - reductions.logsumexp(x, reduced_axes(node.op.axis, x.ndim))


@translates("Softmax")
def _softmax(tracer: Tracer, node: Apply, x: Node) -> Node:
    return apply("exp", _log_softmax(tracer, node, x))


@translates("CumOp")
def _cumulative(tracer: Tracer, node: Apply, x: Node) -> Node | None:
    if node.op.mode != "add":
        return None
    if node.op.axis is None:
        return reductions.cumsum(reshape(x, (x.size,)), 0)
    return reductions.cumsum(x, node.op.axis)


# Linear algebra


@translates("Dot", "BatchedDot", "StructuredDot")
def _dot(tracer: Tracer, node: Apply, a: Node, b: Node) -> Node:
    left = reshape(a, (1, a.size)) if a.ndim == 1 else a
    right = reshape(b, (b.size, 1)) if b.ndim == 1 else b
    columns = b.shape[-1:] if b.ndim > 1 else ()
    return reshape(reductions.matmul(number(left), number(right)), a.shape[:-1] + columns)


@translates("Blockwise", "Cholesky", "SolveTriangular", "CholeskySolve")
def _linear_algebra(tracer: Tracer, node: Apply, *args: Node) -> Node | None:
    op = core_op(node.op)
    match op_name(op):
        case "Dot" if node.op.signature.count(",") == 4:  # (m,k),(k,n)->(m,n)
            return reductions.matmul(*args)
        case "Cholesky" if op.lower:
            return triangles.cholesky(args[0])
        case "Cholesky":
            return swap(triangles.cholesky(swap(args[0])))
        case "CholeskySolve":
            return _solve(_solve_with_cholesky, op, *args)
        case "SolveTriangular" if not op.unit_diagonal:
            return _solve(triangles.solve, op, *args)
        case "Det" | "MatrixInverse" | "Solve":
            return small_system(tracer, node, *args)
    return None


def _solve(solver: Callable[..., Node], op: Op, triangle: Node, b: Node) -> Node:
    """Apply a solver for matrices to a right-hand side that may be a vector."""
    if op.b_ndim == 2:
        return solver(triangle, b, lower=op.lower)
    x = solver(triangle, reshape(b, (*b.shape, 1)), lower=op.lower)
    return reshape(x, x.shape[:-1])


def _solve_with_cholesky(triangle: Node, b: Node, *, lower: bool) -> Node:
    """Solve L L' x = b, given L or, if not ``lower``, its transpose."""
    factor = triangle if lower else swap(triangle)
    return triangles.solve(swap(factor), triangles.solve(factor, b, lower=True), lower=False)
