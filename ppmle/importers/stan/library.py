"""Stan's built-in functions, other than densities and solvers."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from math import prod
from typing import Any

import numpy as np

from ppmle.importers.stan.indexing import index, span
from ppmle.importers.stan.operators import binary, solve, transpose
from ppmle.importers.stan.syntax import StanError
from ppmle.importers.stan.values import (
    RANKS,
    NeedsOrder,
    StanValue,
    as_real,
    check_size,
    compute,
    elementwise,
    in_step,
    literal,
    move,
)

Formula = Callable[..., Any]

_SAME_NAME = "exp log log2 log10 log1p expm1 sqrt square sin cos tan sinh cosh tanh floor ceil"
_RENAMED = {
    **{name: name for name in [*_SAME_NAME.split(), "trunc", "erf", "erfc", "logit", "digamma"]},
    **{f"a{name}": f"arc{name}" for name in ["sin", "cos", "tan", "sinh", "cosh", "tanh", "tan2"]},
    "fabs": "abs",
    "inv_logit": "expit",
    "log1p_exp": "softplus",
    "log1m_exp": "log1mexp",
    "lgamma": "gammaln",
    "tgamma": "gamma",
    "Phi": "ndtr",
    "inv_Phi": "ndtri",
    "std_normal_qf": "ndtri",
    "fmax": "maximum",
    "fmin": "minimum",
    "gamma_p": "gammainc",
    "gamma_q": "gammaincc",
    "inc_beta": "betainc",
    "lbeta": "betaln",
    "pow": "power",
}
_ELEMENTWISE: dict[str, Formula] = {
    "inv": lambda xp, x: 1 / x,
    "inv_sqrt": lambda xp, x: 1 / xp.sqrt(x),
    "inv_square": lambda xp, x: 1 / x**2,
    "cbrt": lambda xp, x: xp.sign(x) * abs(x) ** (1 / 3),
    "exp2": lambda xp, x: 2.0**x,
    "round": lambda xp, x: xp.sign(x) * xp.floor(abs(x) + 0.5),
    "step": lambda xp, x: x >= 0,
    "log1m": lambda xp, x: xp.log1p(-x),
    "log_inv_logit": lambda xp, x: -xp.softplus(-x),
    "log1m_inv_logit": lambda xp, x: -xp.softplus(x),
    "inv_cloglog": lambda xp, x: -xp.expm1(-xp.exp(x)),
    "Phi_approx": lambda xp, x: xp.expit(0.07056 * x**3 + 1.5976 * x),
    "hypot": lambda xp, x, y: xp.sqrt(x**2 + y**2),
    "fdim": lambda xp, x, y: xp.maximum(x - y, 0.0),
    "fmod": lambda xp, x, y: x - y * xp.trunc(x / y),
    "fma": lambda xp, x, y, z: x * y + z,
    "lmultiply": lambda xp, x, y: x * xp.log(xp.where(xp.equal(x, 0), 1.0, y)),
    "log_diff_exp": lambda xp, x, y: x + xp.log1mexp(y - x),
    "lchoose": lambda xp, n, k: xp.gammaln(n + 1) - xp.gammaln(k + 1) - xp.gammaln(n - k + 1),
    "log_rising_factorial": lambda xp, x, n: xp.gammaln(x + n) - xp.gammaln(x),
    "log_falling_factorial": lambda xp, x, n: xp.gammaln(x + 1) - xp.gammaln(x - n + 1),
    "log_modified_bessel_first_kind": lambda xp, v, x: xp.log(xp.ive(v, x)) + x,
}
_ELEMENTWISE["multiply_log"] = _ELEMENTWISE["lmultiply"]
_ELEMENTWISE["binomial_coefficient_log"] = _ELEMENTWISE["lchoose"]
_TO_INT: dict[str, Formula] = {
    "is_nan": lambda xp, x: xp.isnan(x),
    "is_inf": lambda xp, x: xp.isinf(x),
    "int_step": lambda xp, x: x > 0,
    "to_int": lambda xp, x: xp.trunc(x),
    "choose": lambda xp, n, k: xp.round(xp.exp(_ELEMENTWISE["lchoose"](xp, n, k))),
}
_CONSTANTS = {
    "pi": np.pi,
    "e": np.e,
    "sqrt2": np.sqrt(2),
    "log2": np.log(2),
    "log10": np.log(10),
    "not_a_number": np.nan,
    "positive_infinity": np.inf,
    "negative_infinity": -np.inf,
    "machine_precision": np.finfo(float).eps,
}
_REDUCTIONS: dict[str, Formula] = {
    "sum": lambda xp, x, axes: x.sum(axes),
    "prod": lambda xp, x, axes: x.prod(axes),
    "mean": lambda xp, x, axes: x.mean(axes),
    "min": lambda xp, x, axes: x.min(axes),
    "max": lambda xp, x, axes: x.max(axes),
    "variance": lambda xp, x, axes: x.var(axes, ddof=1),
    "sd": lambda xp, x, axes: xp.sqrt(x.var(axes, ddof=1)),
    "dot_self": lambda xp, x, axes: (x**2).sum(axes),
    "norm1": lambda xp, x, axes: abs(x).sum(axes),
    "norm2": lambda xp, x, axes: xp.sqrt((x**2).sum(axes)),
    "log_sum_exp": lambda xp, x, axes: xp.logsumexp(x, axis=axes),
}
_OF_TWO = {"min": "minimum", "max": "maximum", "log_sum_exp": "logaddexp"}


def _diagonal(xp: Any, x: Any) -> Any:
    return xp.diagonal(x, axis1=-2, axis2=-1)


# Functions of whole containers, each with the kind of its result; None for its first argument's.
_OF_CONTAINERS: dict[str, tuple[str | None, Formula]] = {
    "softmax": (None, lambda xp, x: xp.softmax(x, axis=-1)),
    "log_softmax": (None, lambda xp, x: xp.log_softmax(x, axis=-1)),
    "cumulative_sum": (None, lambda xp, x: xp.cumsum(x, axis=-1)),
    "sort_asc": (None, lambda xp, x: xp.sort(x, axis=-1)),
    "sort_desc": (None, lambda xp, x: -xp.sort(-x, axis=-1)),
    "sort_indices_asc": ("int", lambda xp, x: xp.argsort(x, axis=-1) + 1),
    "sort_indices_desc": ("int", lambda xp, x: xp.argsort(-x, axis=-1) + 1),
    "dot_product": ("real", lambda xp, x, y: (x * y).sum(-1)),
    "squared_distance": ("real", lambda xp, x, y: ((x - y) ** 2).sum(-1)),
    "distance": ("real", lambda xp, x, y: xp.sqrt(((x - y) ** 2).sum(-1))),
    "rows_dot_product": ("vector", lambda xp, x, y: (x * y).sum(-1)),
    "columns_dot_product": ("row_vector", lambda xp, x, y: (x * y).sum(-2)),
    "rows_dot_self": ("vector", lambda xp, x: (x**2).sum(-1)),
    "columns_dot_self": ("row_vector", lambda xp, x: (x**2).sum(-2)),
    "diagonal": ("vector", _diagonal),
    "trace": ("real", lambda xp, x: _diagonal(xp, x).sum(-1)),
    "diag_matrix": ("matrix", lambda xp, x: x[..., None] * xp.eye(x.shape[-1])),
    "diag_pre_multiply": ("matrix", lambda xp, d, x: d[..., :, None] * x),
    "diag_post_multiply": ("matrix", lambda xp, x, d: x * d[..., None, :]),
    "quad_form_diag": ("matrix", lambda xp, x, d: d[..., :, None] * x * d[..., None, :]),
    "cholesky_decompose": ("matrix", lambda xp, x: xp.cholesky(x)),
    "inverse": ("matrix", lambda xp, x: xp.inv(x)),
    "inverse_spd": ("matrix", lambda xp, x: xp.inv(x)),
    "determinant": ("real", lambda xp, x: xp.det(x)),
    "log_determinant": ("real", lambda xp, x: xp.slogdet(x)[1]),
    "log_determinant_spd": ("real", lambda xp, x: xp.slogdet(x)[1]),
    "eigenvalues_sym": ("vector", lambda xp, x: xp.eigh(x)[0]),
    "eigenvectors_sym": ("matrix", lambda xp, x: xp.eigh(x)[1]),
    "matrix_exp": ("matrix", lambda xp, x: xp.expm(x)),
}
_ROW_AXES = {"vector": (slice(None), None), "row_vector": (None, slice(None))}


def _named(name: str) -> Formula:
    return lambda xp, *arrays: getattr(xp, name)(*arrays)


def _reduce(name: str, x: StanValue) -> StanValue:
    if not x.shape:
        raise StanError(f"{name} needs a container.")
    axes = tuple(range(-len(x.shape), 0))
    kind = "int" if x.kind == "int" and name in ("sum", "prod", "min", "max") else "real"
    result = compute(lambda xp, a: _REDUCTIONS[name](xp, a, axes), [x], kind)
    if result.known is not None and result.lanes is None:
        # A summary of the data, such as the mean that centres them, must not move with new data.
        return replace(result, graph=None)
    return result


def _reshaped(x: StanValue, shape: Sequence[int], kind: str, by_columns: bool = False) -> StanValue:
    if prod(shape) != prod(x.shape):
        raise StanError(f"{prod(x.shape)} elements cannot take the size {tuple(shape)}.")
    if x.shape == tuple(shape) and not by_columns:
        return move(lambda xp, a: a, x, kind)
    lanes = x.full_shape[: -len(x.shape)]
    if by_columns:
        return transpose(_reshaped(x, shape[::-1], kind))
    return move(lambda xp, a: a.reshape((*lanes, *shape)), x, kind)


def _flat(kind: str | None, x: StanValue) -> StanValue:
    """Return the elements in a line: a matrix's by columns, and an array's by rows."""
    x = transpose(x) if x.kind == "matrix" else x
    return _reshaped(x, [prod(x.shape)], kind or ("int" if x.kind == "int" else "real"))


def _to_matrix(x: StanValue, *sizes: StanValue) -> StanValue:
    if sizes:
        rows, columns, *order = (size.size() for size in sizes)
        return _reshaped(_flat(None, x), (rows, columns), "matrix", by_columns=order != [0])
    key = _ROW_AXES[x.kind] if len(x.shape) == 1 else ()
    return move(lambda xp, a: a[(..., *key)], x, "matrix")


def _repeated(kind: str | None, x: StanValue, *sizes: StanValue) -> StanValue:
    counts = tuple(size.size() for size in sizes)
    lanes = () if x.lanes is None else (x.lanes,)
    shape = (*lanes, *counts, *x.shape)
    check_size(shape)
    if kind == "matrix" and x.kind == "vector":
        return transpose(_repeated(kind, transpose(x), *sizes))
    key = (*[slice(None)] * len(lanes), *[None] * len(counts))
    return move(lambda xp, a: xp.broadcast_to(a[key], shape), x, kind)


def stack(values: Sequence[StanValue], kind: str | None = None) -> StanValue:
    """Return values of one shape along a new first axis."""
    if not values or len({value.shape for value in values}) > 1:
        raise StanError("the elements must have one size, and there must be some.")
    kind = kind or next((value.kind for value in values if value.kind != "int"), "int")
    axis = -1 - len(values[0].shape)
    stacked = compute(lambda xp, *a: xp.stack(a, axis), in_step(values), kind, moves=len(values))
    return replace(stacked, parts={k: x for k, x in enumerate(values) if x.addends})


def _joined(a: StanValue, b: StanValue, axis: int, kind: str) -> StanValue:
    return compute(lambda xp, *x: xp.concatenate(x, axis), in_step([a, b]), kind, moves=2)


def _append(line: str, axis: int, a: StanValue, b: StanValue) -> StanValue:
    if {a.kind, b.kind} <= {line, "real", "int"}:
        a, b = (x if x.shape else stack([x], line) for x in (a, b))
        return _joined(a, b, -1, line)
    return _joined(_to_matrix(a), _to_matrix(b), axis, "matrix")


def _run(first: StanValue, count: StanValue) -> StanValue:
    """Return so many indices from the first. Their number is known even where the first is not."""
    offsets = span(literal(0), binary("-", count, literal(1)))
    return binary("+", first, offsets)


def _extent(x: StanValue, axis: int) -> StanValue:
    shapes = {"vector": (x.shape[-1], 1), "row_vector": (1, x.shape[-1])}
    return literal(shapes.get(x.kind, x.shape[-2:])[axis])


def _kernel(shape: Formula, *arguments: StanValue) -> StanValue:
    """Return a stationary covariance, whose ``shape`` is a function of the squared distance."""
    *inputs, scale, length = arguments
    if any(value.lanes is not None for value in arguments):
        raise NeedsOrder

    def formula(xp: Any, a: Any, b: Any, sigma: Any, rho: Any) -> Any:
        squares = ((a[:, None] - b[None, :]) / rho) ** 2
        return sigma**2 * shape(xp, squares.sum(-1) if a.ndim > 1 else squares)

    check_size([inputs[0].shape[0], *inputs[-1].shape])
    return compute(formula, [inputs[0], inputs[-1], scale, length], "matrix")


def _matern(order: int, xp: Any, squares: Any) -> Any:
    """The Matérn correlation of smoothness order / 2, with a finite slope at no distance."""
    is_apart = squares > 0
    r = xp.where(is_apart, xp.sqrt(order * xp.where(is_apart, squares, 1.0)), 0.0)
    return {1: 1.0, 3: 1 + r, 5: 1 + r + r**2 / 3}[order] * xp.exp(-r)


def _add_diag(x: StanValue, d: StanValue) -> StanValue:
    d = d if d.shape else stack([d], "vector")
    return compute(
        lambda xp, a, b: a + b[..., None] * np.eye(x.shape[0], x.shape[1]), [x, d], "matrix"
    )


def _spaced(kind: str, count: StanValue, low: StanValue, high: StanValue) -> StanValue:
    check_size([count.size()])
    return literal(np.linspace(low.uniform("an end"), high.uniform("an end"), count.size()), kind)


def _outer_square(x: StanValue) -> StanValue:
    return binary("*", x, transpose(x))


def _lower(x: StanValue) -> StanValue:
    return compute(lambda xp, a: a * np.tri(x.shape[0], x.shape[1]), [x], "matrix")


def _quadratic(a: StanValue, b: StanValue) -> StanValue:
    return binary("*", binary("*", transpose(b), a), b)


def _identity(count: StanValue) -> StanValue:
    check_size([count.size()] * 2)
    return literal(np.eye(count.size()), "matrix")


def _tail(x: StanValue, count: StanValue) -> StanValue:
    return index(x, _run(binary("-", literal(x.shape[0] + 1), count), count))


_OTHERS: dict[str, Callable[..., StanValue]] = {
    "abs": lambda x: elementwise(lambda xp, a: abs(a), [x], x.kind),
    "size": lambda x: literal(x.shape[0] if x.arrays else prod(x.shape)),
    "num_elements": lambda x: literal(prod(x.shape)),
    "dims": lambda x: literal(np.array(x.shape, int)),
    "rows": lambda x: _extent(x, 0),
    "cols": lambda x: _extent(x, 1),
    "transpose": transpose,
    "to_vector": partial(_flat, "vector"),
    "to_row_vector": partial(_flat, "row_vector"),
    "to_array_1d": partial(_flat, None),
    "to_array_2d": lambda x: move(lambda xp, a: a, x, "real"),
    "to_matrix": _to_matrix,
    "rep_array": partial(_repeated, None),
    "rep_vector": partial(_repeated, "vector"),
    "rep_row_vector": partial(_repeated, "row_vector"),
    "rep_matrix": partial(_repeated, "matrix"),
    "append_row": partial(_append, "vector", -2),
    "append_col": partial(_append, "row_vector", -1),
    "append_array": lambda a, b: _joined(
        a, b, -len(a.shape), b.kind if a.kind == "int" else a.kind
    ),
    "head": lambda x, n: index(x, _run(literal(1), n)),
    "tail": _tail,
    "segment": lambda x, first, n: index(x, _run(first, n)),
    "reverse": lambda x: index(x, literal(np.arange(x.shape[0], 0, -1))),
    "row": lambda x, i: index(x, i),
    "col": lambda x, j: index(x, None, j),
    "sub_col": lambda x, i, j, n: index(x, _run(i, n), j),
    "sub_row": lambda x, i, j, n: index(x, i, _run(j, n)),
    "block": lambda x, i, j, m, n: index(x, _run(i, m), _run(j, n)),
    "add_diag": _add_diag,
    "identity_matrix": _identity,
    "tcrossprod": _outer_square,
    "crossprod": lambda x: _outer_square(transpose(x)),
    "multiply_lower_tri_self_transpose": lambda x: _outer_square(_lower(x)),
    "quad_form": _quadratic,
    "quad_form_sym": _quadratic,
    "mdivide_left": solve,
    "mdivide_left_spd": solve,
    "mdivide_left_tri_low": partial(solve, method="solve_lower"),
    "mdivide_right": partial(binary, "/"),
    "mdivide_right_spd": partial(binary, "/"),
    "mdivide_right_tri_low": lambda b, a: binary("/", b, _lower(a)),
    "gp_exp_quad_cov": partial(_kernel, lambda xp, squares: xp.exp(-squares / 2)),
    "gp_exponential_cov": partial(_kernel, partial(_matern, 1)),
    "gp_matern32_cov": partial(_kernel, partial(_matern, 3)),
    "gp_matern52_cov": partial(_kernel, partial(_matern, 5)),
}
_OTHERS["cov_exp_quad"] = _OTHERS["gp_exp_quad_cov"]
for _name in ("vector", "row_vector", "array", "int_array"):
    _kind = {"array": "real", "int_array": "int"}.get(_name, _name)
    _OTHERS[f"linspaced_{_name}"] = partial(_spaced, _kind)
    _OTHERS[f"zeros_{_name}"] = partial(_repeated, _kind, literal(0))
    _OTHERS[f"ones_{_name}"] = partial(_repeated, _kind, literal(1))


def call_builtin(name: str, arguments: Sequence[StanValue]) -> StanValue:
    """Return the value of one of Stan's functions."""
    try:
        return _dispatch(name, arguments)
    except (TypeError, IndexError, KeyError, ValueError):
        raise StanError(f"{name} is not supported with these arguments.") from None


def _dispatch(name: str, arguments: Sequence[StanValue]) -> StanValue:
    if not arguments and name in _CONSTANTS:
        return literal(_CONSTANTS[name])
    if name in _OF_TWO and len(arguments) == 2:
        are_ints = name != "log_sum_exp" and all(x.kind == "int" for x in arguments)
        return elementwise(_named(_OF_TWO[name]), arguments, "int" if are_ints else "real")
    if name in _REDUCTIONS:
        return _reduce(name, *arguments)
    if name in _TO_INT:
        return elementwise(_TO_INT[name], arguments, "int")
    if name in _RENAMED or name in _ELEMENTWISE:
        formula = _ELEMENTWISE.get(name) or _named(_RENAMED[name])
        return elementwise(formula, [as_real(x) for x in arguments], "real")
    if name in _OF_CONTAINERS:
        kind, formula = _OF_CONTAINERS[name]
        if name.startswith(("rows_", "columns_")) and RANKS[arguments[0].kind] == 1:
            arguments = [_to_matrix(x) for x in arguments]
        return compute(formula, arguments, kind or arguments[0].kind)
    if name in _OTHERS:
        return _OTHERS[name](*arguments)
    raise StanError(f"the function {name} is not defined, or not supported.")
