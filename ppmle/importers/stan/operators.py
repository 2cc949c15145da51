"""Stan's operators."""

from collections.abc import Callable
from typing import Any

import numpy as np

from ppmle.importers.stan.syntax import StanError
from ppmle.importers.stan.values import StanValue, as_real, compute, elementwise, move

_ARITHMETIC: dict[str, Callable[..., Any]] = {
    "+": lambda xp, a, b: a + b,
    "-": lambda xp, a, b: a - b,
    "*": lambda xp, a, b: a * b,
    ".*": lambda xp, a, b: a * b,
}
_LOGIC: dict[str, Callable[..., Any]] = {
    "<": lambda xp, a, b: a < b,
    "<=": lambda xp, a, b: a <= b,
    ">": lambda xp, a, b: a > b,
    ">=": lambda xp, a, b: a >= b,
    "==": lambda xp, a, b: xp.equal(a, b),
    "!=": lambda xp, a, b: xp.not_equal(a, b),
    "&&": lambda xp, a, b: xp.not_equal(a, 0) & xp.not_equal(b, 0),
    "||": lambda xp, a, b: xp.not_equal(a, 0) | xp.not_equal(b, 0),
}


def _quotient(xp: Any, a: Any, b: Any) -> Any:
    """Divide integers as C++ does, towards zero."""
    return xp.sign(a) * xp.sign(b) * (abs(a) // abs(b))


def binary(operator: str, a: StanValue, b: StanValue) -> StanValue:
    """Return ``a operator b``."""
    are_ints = a.kind == b.kind == "int"
    if operator == "*" and a.shape and b.shape:
        return _product(a, b)
    if operator in _ARITHMETIC:
        if a.shape and b.shape and a.kind != b.kind:
            raise StanError(f"{operator} cannot join a {a.kind} and a {b.kind}.")
        return elementwise(_ARITHMETIC[operator], [a, b], "int" if are_ints else "real")
    if operator in _LOGIC:
        if a.shape or b.shape:
            raise StanError(f"{operator} needs two scalars.")
        return elementwise(_LOGIC[operator], [a, b], "int")
    if operator in ("^", ".^"):
        return elementwise(lambda xp, x, y: x**y, [as_real(a), b], "real")
    if operator == "\\":
        return solve(a, b)
    if operator == "/" and b.kind == "matrix":
        return transpose(solve(transpose(b), transpose(a)))
    if not are_ints and operator in ("/", "./"):
        return elementwise(lambda xp, x, y: x / y, [a, b], "real")
    if not are_ints or (b.known is not None and not np.all(b.known)):
        raise StanError(f"{operator} needs two ints, of which the second is not zero.")
    if operator == "%":
        return elementwise(lambda xp, x, y: x - y * _quotient(xp, x, y), [a, b], "int")
    return elementwise(_quotient, [a, b], "int")


def transpose(x: StanValue) -> StanValue:
    if x.kind == "matrix":
        return move(lambda xp, a: xp.swapaxes(a, -1, -2), x)
    if x.kind not in ("vector", "row_vector"):
        raise StanError("only a vector or a matrix can be transposed.")
    return move(lambda xp, a: a, x, "row_vector" if x.kind == "vector" else "vector")


def solve(a: StanValue, b: StanValue, method: str = "solve") -> StanValue:
    """Return a⁻¹ b, by the library's function of that name."""
    if b.kind == "matrix":
        return compute(lambda xp, x, y: getattr(xp, method)(x, y), [a, b], "matrix")
    return compute(lambda xp, x, y: getattr(xp, method)(x, y[..., None])[..., 0], [a, b], "vector")


def _product(a: StanValue, b: StanValue) -> StanValue:
    kinds = (a.kind, b.kind)
    if a.arrays or b.arrays:
        raise StanError("arrays cannot be multiplied.")
    if kinds == ("vector", "row_vector"):
        return compute(lambda xp, x, y: x[..., :, None] * y[..., None, :], [a, b], "matrix")
    if a.kind == "vector" or b.kind == "row_vector" or a.shape[-1] != b.shape[0]:
        raise StanError(f"a {a.kind} {a.shape} cannot multiply a {b.kind} {b.shape}.")
    kind = {
        ("row_vector", "vector"): "real",
        ("row_vector", "matrix"): "row_vector",
        ("matrix", "vector"): "vector",
        ("matrix", "matrix"): "matrix",
    }[kinds]

    def formula(xp: Any, x: Any, y: Any) -> Any:
        if b.lanes is None and x.ndim <= 2:
            return xp.dot(x, y)
        if kind == "real":
            return (x * y).sum(-1)
        if kind == "vector":
            return (x * y[..., None, :]).sum(-1)
        return x @ y if kind == "matrix" else (x[..., None] * y).sum(-2)

    return compute(formula, [a, b], kind)
