"""The operations of an expression, each defined by what NumPy does with it.

The tables group them by how they treat shapes, which is also how the engines print them.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import special

# Elementwise, with a truth value for a result.
LOGICAL: dict[str, Callable] = {
    "lt": np.less,
    "le": np.less_equal,
    "gt": np.greater,
    "ge": np.greater_equal,
    "eq": np.equal,
    "ne": np.not_equal,
    "and": np.logical_and,
    "or": np.logical_or,
    "not": np.logical_not,
    "isinf": np.isinf,
    "isnan": np.isnan,
}

# Functions of one number that NumPy, JAX, R and Stan all have.
COMMON = [
    "exp",
    "expm1",
    "log",
    "log1p",
    "log2",
    "log10",
    "sqrt",
    "abs",
    "floor",
    "sin",
    "cos",
    "tan",
    "sinh",
    "cosh",
    "tanh",
    "asin",
    "acos",
    "atan",
    "asinh",
    "acosh",
    "atanh",
]

# Every elementwise operation. The operands broadcast against each other.
ELEMENTWISE: dict[str, Callable] = {
    **LOGICAL,
    **{name: getattr(np, name) for name in COMMON},
    "add": np.add,
    "sub": np.subtract,
    "mul": np.multiply,
    "div": np.true_divide,
    "pow": np.float_power,
    "neg": np.negative,
    "where": np.where,
    "maximum": np.maximum,
    "minimum": np.minimum,
    "sign": np.sign,
    "ceil": np.ceil,
    "atan2": np.atan2,
    "expit": special.expit,
    "logit": special.logit,
    "softplus": lambda x: np.logaddexp(0, x),
    "log1mexp": lambda x: np.log(-np.expm1(x)),
    "logaddexp": np.logaddexp,
    "xlogy": special.xlogy,
    "lgamma": special.gammaln,
    "gamma": special.gamma,
    "digamma": special.digamma,
    "erf": special.erf,
    "erfc": special.erfc,
    "ndtr": special.ndtr,
    "log_ndtr": special.log_ndtr,
    "ndtri": special.ndtri,
    "gammainc": special.gammainc,
    "gammaincc": special.gammaincc,
    "betainc": special.betainc,
    "log_i0": lambda x: np.log(special.i0e(x)) + np.abs(x),
}

# These act on the last axis, and remove it.
REDUCTIONS: dict[str, Callable] = {
    "sum": np.sum,
    "prod": np.prod,
    "max": np.max,
    "min": np.min,
    "logsumexp": special.logsumexp,
}

# These act on the last axis, and keep it.
ALONG: dict[str, Callable] = {
    "cumsum": np.cumsum,
    "cumprod": np.cumprod,
    "softmax": special.softmax,
}

# Functions of one square matrix.
MATRIX: dict[str, Callable] = {
    "cholesky": np.linalg.cholesky,
    "inverse": np.linalg.inv,
    "covariance": lambda x: x,  # marks a matrix for scipy
    "det": np.linalg.det,
    "logdet": lambda x: np.linalg.slogdet(x)[1],
}

# These only move elements about.
STRUCTURAL = {"named", "index", "reshape", "transpose", "broadcast", "stack", "concatenate"}


def compute(op: str, values: list[Any], shape: tuple[int, ...], detail: Any) -> np.ndarray:
    """Apply one operation to arrays.

    Parameters
    ----------
    op
        The name of an operation in one of this module's tables, or ``dot``.
    values
        The operands.
    shape
        The shape of the result.
    detail
        The key of an ``index``, or the order of a ``transpose``.
    """
    x = values[0]
    match op:
        case "named":
            return x
        case "index":  # None in the key stands for the next array of positions
            positions = iter(values[1:])
            return x[tuple(next(positions) if part is None else part for part in detail)]
        case "reshape":
            return np.reshape(x, shape)
        case "broadcast":
            return np.broadcast_to(x, shape)
        case "transpose":
            return np.transpose(x, detail)
        case "stack":
            return np.stack(values, axis=-1)
        case "concatenate":
            return np.concatenate(values, axis=-1)
        case "dot":
            return x @ values[1]
    if op in MATRIX:
        return MATRIX[op](x)
    with np.errstate(all="ignore"):
        if op in ELEMENTWISE:
            return ELEMENTWISE[op](*values)
        if op in REDUCTIONS:
            return REDUCTIONS[op](x, axis=-1)
        return ALONG[op](x, axis=-1)
