"""The quantities that an engine's optimiser moves, where it lacks a parameter's support.

Every support is the image of a box: an ordered vector of its increments, a simplex of the shares
that break a stick, and so on.
"""

from collections.abc import Callable, Container, Mapping, Sequence
from dataclasses import dataclass, replace
from math import isqrt, prod

import numpy as np

from ppmle.description import expressions as ex
from ppmle.description.expressions import Expr, Untranslatable
from ppmle.description.parsing import parse
from ppmle.description.records import Description, Parameter
from ppmle.engines.densities import edges

Values = Mapping[Expr, np.ndarray]


@dataclass(frozen=True)
class Coordinate:
    """How one parameter is reached.

    Attributes
    ----------
    free
        The symbol that is optimised: the parameter itself, if nothing stands between.
    kind
        ``interval``, for which ``lower`` and ``upper`` are constants, or a support that the engine
        has: ``ordered``, ``positive_ordered``, ``simplex``, ``cholesky`` or ``correlation``.
    declared
        The parameter in terms of ``free`` and of earlier parameters.
    extract
        The inverse: ``free``, given the values of all parameters.
    """

    symbol: Expr
    free: Expr
    declared: Expr
    extract: Callable[[Values], np.ndarray]
    kind: str = "interval"
    lower: Expr | None = None
    upper: Expr | None = None


def coordinates(description: Description, native: Container[str] = ()) -> list[Coordinate]:
    """Return a coordinate for each parameter, given the kinds of support that an engine has."""
    return [_coordinate(_tightened(p, description), native) for p in description.parameters]


def _tightened(parameter: Parameter, description: Description) -> Parameter:
    """Bound a parameter that is an edge of the data's support, such as Pareto's minimum.

    No general optimiser can end on a cliff, but they all can on a bound.
    """
    for term in description.terms:
        if parameter.symbol.shape or term.value.value is None:
            continue
        seen = term.value
        if term.weights is not None and not term.weights.all():
            seen = ex.data(seen.value[term.weights > 0])
        for edge, side, op in zip(edges(term.distribution), ("upper", "lower"), ("min", "max")):
            if edge is None or ex.bare(ex.loosen(edge)) is not parameter.symbol:
                continue
            limit, old = ex.over_last(op, ex.flatten(seen)), getattr(parameter, side)
            sign = 1 if op == "min" else -1
            if old is None or (old.value is not None and sign * (old.value - limit.value) > 0):
                parameter = replace(parameter, **{side: limit})  # type: ignore[arg-type]
    return parameter


def _coordinate(parameter: Parameter, native: Container[str]) -> Coordinate:
    x, lower, upper, kind = parameter.symbol, parameter.lower, parameter.upper, parameter.kind
    constant = all(bound is None or bound.value is not None for bound in (lower, upper))
    own = Coordinate(x, x, x, lambda values: values[x])
    if kind == "ordered" and upper is None and lower is not None and lower.equals(0):
        kind = "positive_ordered"
    if kind == "interval" and constant:
        return replace(own, lower=lower, upper=upper)
    unbounded = kind != "ordered" or (lower is None and upper is None)
    if kind in native and kind != "cholesky" and unbounded and x.ndim == 1:
        return replace(own, kind=kind)
    match parameter.kind:
        case "interval":
            return _between(x, lower, upper)
        case "ordered":
            return _increments(x, lower, upper)
        case "simplex":
            return _stick(x)
        case "zero_sum":
            return _all_but_last(x, parameter.axes)
        case "cholesky" if x.ndim == 1:
            return _triangle(x, "cholesky" in native)
        case "correlation" if x.ndim == 2:
            return replace(own, kind=kind) if kind in native else _partial_correlations(x)
    what = {"integer": "the integer parameter"}.get(kind, "the constraint on")
    raise Untranslatable(f"{what} {x.name}")


def _between(x: Expr, lower: Expr | None, upper: Expr | None) -> Coordinate:
    """For bounds that depend on other parameters."""
    if lower is not None and upper is not None:
        role, forward, back = "fraction", "low + (high - low) * u", "(x - low) / (high - low)"
    elif lower is not None:
        role, forward, back = "gap", "low + u", "x - low"
    else:
        role, forward, back = "gap", "high - u", "high - x"
    free = ex.symbol(f"{x.name} {role}", x.shape)
    given = {"x": x, "u": free, "low": lower or x, "high": upper or x}
    inverse = parse(back, given)
    top = ex.number(1) if role == "fraction" else None
    return Coordinate(
        x, free, parse(forward, given), lambda v: ex.evaluate(inverse, v), "interval",
        ex.number(0), top,
    )  # fmt: skip


def _increments(x: Expr, lower: Expr | None, upper: Expr | None) -> Coordinate:
    if lower is not None and upper is not None:
        forward, back = "high - (high - low) * exp(-t)", "log((high - low) / (high - x))"
    elif upper is not None:
        forward, back = "high - exp(-t)", "-log(high - x)"
    else:
        forward, back = ("t", "x") if lower is None else ("low + t", "x - low")
    free = ex.symbol(f"{x.name} increments", x.shape)
    given = {"x": x, "t": ex.over_last("cumsum", free), "low": lower or x, "high": upper or x}
    inverse = parse(back, given)
    floor = np.zeros(x.shape)
    floor[..., 0] = -np.inf if lower is None else 0

    def extract(values: Values) -> np.ndarray:
        return np.diff(ex.evaluate(inverse, values), prepend=0)

    bound = ex.data(floor, f"{x.name} floor") if lower is None else ex.number(0)
    return Coordinate(x, free, parse(forward, given), extract, lower=bound)


def _stick(x: Expr) -> Coordinate:
    free = ex.symbol(f"{x.name} shares", (*x.shape[:-1], x.shape[-1] - 1))
    one = ex.broadcast(ex.number(1), (*x.shape[:-1], 1))
    left = ex.over_last("cumprod", ex.concatenate(one, ex.apply("sub", 1, free)))

    def extract(values: Values) -> np.ndarray:
        rest = np.cumsum(values[x][..., ::-1], axis=-1)[..., :0:-1]
        return values[x][..., :-1] / np.where(rest > 0, rest, 1)

    declared = ex.apply("mul", ex.concatenate(free, one), left)
    return Coordinate(x, free, declared, extract, lower=ex.number(0), upper=ex.number(1))


def _all_but_last(x: Expr, axes: int) -> Coordinate:
    def closed(part: Expr) -> Expr:
        return ex.concatenate(part, ex.column(ex.apply("neg", ex.over_last("sum", part))))

    shape = (*x.shape[:-axes], *(n - 1 for n in x.shape[-axes:]))
    declared = free = ex.symbol(f"{x.name} free", shape)
    for axis in range(-axes, 0):
        declared = ex.on_axis(axis, closed, declared)
    return Coordinate(x, free, declared, lambda values: values[x][tuple(map(slice, shape))])


def _triangle(x: Expr, native: bool) -> Coordinate:
    n = isqrt(2 * x.shape[0])
    rows, columns = np.tril_indices(n)
    if not native:
        floor = ex.data(np.where(rows == columns, 0, -np.inf), f"{x.name} floor")
        return Coordinate(x, x, x, lambda values: values[x], lower=floor)

    def extract(values: Values) -> np.ndarray:
        matrix = np.zeros((n, n))
        matrix[rows, columns] = values[x]
        return matrix

    free = ex.symbol(f"{x.name} factor", (n, n))
    packed = ex.index(free, [ex.data(rows, "row"), ex.data(columns, "column")])
    return Coordinate(x, free, packed, extract, "cholesky")


def _partial_correlations(x: Expr) -> Coordinate:
    """Each element of a row of the factor takes a share of the length that the row has left."""
    n = x.shape[0]
    below = np.tril_indices(n, -1)
    free = ex.symbol(f"{x.name} partial", below[0].shape)
    positions = np.zeros((n, n), int)
    positions[below] = 1 + np.arange(len(below[0]))
    shares = ex.gather(ex.concatenate(ex.column(ex.number(0)), free), positions)
    used = ex.concatenate(ex.broadcast(ex.number(0), (n, 1)), ex.last(shares, slice(-1)))
    given = {"z": shares, "used": used, "eye": ex.data(np.eye(n), "identity")}

    def extract(values: Values) -> np.ndarray:
        left = np.sqrt(np.cumsum(values[x][:, ::-1] ** 2, axis=1)[:, ::-1])
        return values[x][below] / np.where(left > 0, left, 1)[below]

    declared = parse("(z + eye) * sqrt(cumprod(1 - used ** 2))", given)
    return Coordinate(x, free, declared, extract, lower=ex.number(-1), upper=ex.number(1))


class Box:
    """All parameters as one vector within bounds. Points map their names to arrays."""

    def __init__(self, description: Description) -> None:
        self.parts = coordinates(description)
        self.lower = self._bounds([part.lower for part in self.parts], -np.inf)
        self.upper = self._bounds([part.upper for part in self.parts], np.inf)

    def _bounds(self, bounds: Sequence[Expr | None], absent: float) -> np.ndarray:
        arrays = [absent if bound is None else bound.value for bound in bounds]
        shaped = [np.broadcast_to(a, part.free.shape) for a, part in zip(arrays, self.parts)]
        return np.concatenate([[], *map(np.ravel, shaped)])

    def split(self, vector: np.ndarray) -> list[np.ndarray]:
        """Return the piece of a vector that belongs to each parameter, in its shape."""
        ends = np.cumsum([prod(part.free.shape) for part in self.parts], dtype=int)
        return [a.reshape(part.free.shape) for a, part in zip(np.split(vector, ends), self.parts)]

    def point(self, vector: np.ndarray) -> dict[str, np.ndarray]:
        values: dict[Expr, np.ndarray] = {}
        for part, piece in zip(self.parts, self.split(vector)):
            values[part.symbol] = ex.evaluate(part.declared, {**values, part.free: piece})
        return {symbol.name: value for symbol, value in values.items()}

    def vector(self, point: Mapping[str, np.ndarray]) -> np.ndarray:
        flat = np.concatenate([[], *map(np.ravel, extracted(self.parts, point))])
        return np.clip(flat, self.lower, self.upper)


def extracted(parts: Sequence[Coordinate], point: Mapping[str, np.ndarray]) -> list[np.ndarray]:
    """Return the value of each coordinate at a point on the declared scale."""
    values = {part.symbol: np.asarray(point[part.symbol.name], float) for part in parts}
    return [np.asarray(part.extract(values)) for part in parts]
