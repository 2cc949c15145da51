"""The quantities that a framework's optimiser moves, where it lacks a parameter's support.

Every support is the image of a box: an ordered vector of its increments, a simplex of the shares
that break a stick, and so on. The box is closed, so an optimiser that takes bounds can end on an
edge of the support. A maximum does not depend on its coordinates, so only a sampler or an
integral needs their Jacobians.
"""

from collections.abc import Callable, Container, Mapping, Sequence
from dataclasses import dataclass, replace
from math import isqrt, prod

import numpy as np

from ppmle.core.likelihood import Array, Point
from ppmle.description import expressions as ex
from ppmle.description.expressions import Expr, Untranslatable
from ppmle.description.parsing import parse
from ppmle.description.records import Addend, Description, Parameter
from ppmle.engines.densities import support_edges

Values = Mapping[Expr, Array]  # of the parameters, by their symbols


@dataclass(frozen=True)
class Coordinate:
    """How one parameter is reached.

    Attributes
    ----------
    symbol
        The parameter.
    free
        The symbol that is optimised: the parameter itself, if nothing stands between.
    declared
        The parameter in terms of ``free`` and of earlier parameters.
    inverse
        Gives the value of ``free`` from the values of all parameters.
    kind
        The support of ``free``: ``interval``, or one that the framework has, which may be
        ``ordered``, ``positive_ordered``, ``simplex``, ``cholesky`` or ``correlation``.
    lower, upper
        The constant bounds of an ``interval``, where it has them.
    log_jacobian
        An array whose sum is the log Jacobian of ``declared``, unless that is zero.
    """

    symbol: Expr
    free: Expr
    declared: Expr
    inverse: Callable[[Values], Array]
    kind: str = "interval"
    lower: Expr | None = None
    upper: Expr | None = None
    log_jacobian: Expr | None = None

    @property
    def is_transformed(self) -> bool:
        """Whether the parameter is computed from what is optimised."""
        return self.free is not self.symbol

    @property
    def limits(self) -> tuple[Array, Array]:
        """The lower and the upper bound on each element of ``free``, which may be infinite."""
        lower = -np.inf if self.lower is None else self.lower.value
        upper = np.inf if self.upper is None else self.upper.value
        return np.broadcast_to(lower, self.free.shape), np.broadcast_to(upper, self.free.shape)


def coordinates(description: Description, native: Container[str] = ()) -> list[Coordinate]:
    """Return a coordinate for each parameter, given the kinds of support that a framework has."""
    bounded = [_bounded_by_data(p, description.terms) for p in description.parameters]
    return [_coordinate(parameter, native) for parameter in bounded]


def free_values(parts: Sequence[Coordinate], point: Point) -> list[Array]:
    """Return the value of each coordinate at a point on the declared scale."""
    values = {part.symbol: np.asarray(point[part.symbol.name], float) for part in parts}
    return [np.asarray(part.inverse(values)) for part in parts]


class Box:
    """All parameters as one vector within bounds, using no framework's own supports.

    Attributes
    ----------
    parts
        The coordinate of each parameter.
    lower, upper
        The bounds on the vector, which may be infinite.
    """

    def __init__(self, description: Description) -> None:
        self.parts = coordinates(description)
        self.lower = _joined([part.limits[0] for part in self.parts])
        self.upper = _joined([part.limits[1] for part in self.parts])

    def split(self, vector: Array) -> list[Array]:
        """Return the piece of a vector (..., p) that belongs to each parameter, in its shape."""
        shapes = [part.free.shape for part in self.parts]
        ends = np.cumsum([prod(shape) for shape in shapes], dtype=int)
        pieces = zip(np.split(vector, ends, axis=-1), shapes)
        return [piece.reshape(vector.shape[:-1] + shape) for piece, shape in pieces]

    def point(self, vector: Array) -> Point:
        """Return the parameters, on the declared scale, at a vector in the box."""
        values: dict[Expr, Array] = {}
        for part, piece in zip(self.parts, self.split(vector)):
            values[part.symbol] = ex.evaluate(part.declared, {**values, part.free: piece})
        return {symbol.name: value for symbol, value in values.items()}

    def vector(self, point: Point) -> Array:
        """Invert ``point``, moving the result into the box if it lies outside."""
        return np.clip(_joined(free_values(self.parts, point)), self.lower, self.upper)


def _joined(arrays: Sequence[Array]) -> Array:
    """Return the elements of any number of arrays, perhaps none, as one vector of floats."""
    return np.concatenate([np.empty(0), *map(np.ravel, arrays)])


def _bounded_by_data(parameter: Parameter, terms: Sequence[Addend]) -> Parameter:
    """Bound a parameter that is an edge of the data's support, such as Pareto's minimum.

    No general optimiser can end where the objective drops to -inf, but they all can on a bound.
    """
    if parameter.symbol.shape:
        return parameter

    def is_parameter(edge: Expr | None) -> bool:
        return edge is not None and ex.bare(ex.unbroadcast(edge)) is parameter.symbol

    lower = parameter.lower
    upper = parameter.upper
    for term in terms:
        if term.value.value is None:
            continue
        lower_edge, upper_edge = support_edges(term.distribution)
        if is_parameter(lower_edge):
            least = ex.over_last("min", _counted_values(term))
            if upper is None or (upper.value is not None and least.value < upper.value):
                upper = least
        if is_parameter(upper_edge):
            greatest = ex.over_last("max", _counted_values(term))
            if lower is None or (lower.value is not None and greatest.value > lower.value):
                lower = greatest
    return replace(parameter, lower=lower, upper=upper)


def _counted_values(term: Addend) -> Expr:
    """Return a term's data as a vector, without those whose weight is zero."""
    if term.weights is None or term.weights.all():
        return ex.flatten(term.value)
    return ex.flatten(ex.data(term.value.value[term.weights > 0]))


def _coordinate(parameter: Parameter, native: Container[str]) -> Coordinate:
    x = parameter.symbol
    lower = parameter.lower
    upper = parameter.upper
    if parameter.fixed is not None:
        return _free_elements(parameter, parameter.fixed)
    kind = _constrained_type(parameter)
    if kind in native:
        return _untransformed(x, kind=kind)
    match parameter.kind:
        case "interval" if _is_constant(lower) and _is_constant(upper):
            return _untransformed(x, lower=lower, upper=upper)
        case "interval":
            return _between_parameters(x, lower, upper)
        case "ordered":
            return _increments(x, lower, upper)
        case "simplex":
            return _stick_breaking(x)
        case "zero_sum":
            return _all_but_last(x, parameter.axes)
        case "cholesky" if x.ndim == 1:
            return _square_factor(x) if "cholesky" in native else _packed_factor(x)
        case "correlation" if x.ndim == 2:
            return _partial_correlations(x)
        case "integer":
            raise Untranslatable(f"the integer parameter {x.name}")
    raise Untranslatable(f"the constraint on {x.name}")


def _constrained_type(parameter: Parameter) -> str:
    """Return the kind of support that would hold the parameter as it stands, or "" if none."""
    ndim = parameter.symbol.ndim
    match parameter.kind:
        case "simplex" if ndim == 1:
            return "simplex"
        case "correlation" if ndim in (1, 2):
            return "correlation"
        case "ordered" if ndim == 1 and parameter.upper is None:
            if parameter.lower is None:
                return "ordered"
            if parameter.lower.equals(0):
                return "positive_ordered"
    return ""


def _is_constant(bound: Expr | None) -> bool:
    return bound is None or bound.value is not None


def _untransformed(
    x: Expr, kind: str = "interval", lower: Expr | None = None, upper: Expr | None = None
) -> Coordinate:
    return Coordinate(x, x, x, lambda values: values[x], kind, lower, upper)


def _free_elements(parameter: Parameter, held: Array) -> Coordinate:
    """For a parameter with constant bounds, of which some elements are fixed: the others."""
    x = parameter.symbol
    whole = _coordinate(replace(parameter, fixed=None), ())
    if whole.is_transformed:
        raise Untranslatable(f"the constraint on {x.name}, of which some elements are fixed")
    is_free = np.isnan(held).ravel()
    free = ex.symbol(f"{x.name} free", (int(is_free.sum()),))
    both = ex.concatenate(free, ex.data(held.ravel()[~is_free], f"{x.name} fixed"))
    order = np.argsort(np.r_[np.flatnonzero(is_free), np.flatnonzero(~is_free)])

    def of_free(bound: Expr | None, name: str) -> Expr | None:
        if bound is None or not bound.shape:
            return bound
        return ex.data(np.broadcast_to(bound.value, x.shape).ravel()[is_free], f"{x.name} {name}")

    return Coordinate(
        symbol=x,
        free=free,
        declared=ex.gather(both, order.reshape(x.shape)),
        inverse=lambda values: values[x].ravel()[is_free],
        lower=of_free(whole.lower, "floor"),
        upper=of_free(whole.upper, "ceiling"),
    )


def _between_parameters(x: Expr, lower: Expr | None, upper: Expr | None) -> Coordinate:
    """For bounds that move: the fraction of the way between two, or the gap from one."""
    bounds = _named_bounds(lower, upper)
    if lower is not None and upper is not None:
        forward = "low + (high - low) * u"
        back = "(x - low) / (high - low)"
    elif lower is not None:
        forward = "low + u"
        back = "x - low"
    else:
        forward = "high - u"
        back = "high - x"
    two_sided = len(bounds) == 2
    free = ex.symbol(f"{x.name} fraction" if two_sided else f"{x.name} gap", x.shape)
    inverse = parse(back, {"x": x, **bounds})
    width = ex.broadcast(parse("log(high - low)", bounds), x.shape) if two_sided else None
    return Coordinate(
        symbol=x,
        free=free,
        declared=parse(forward, {"u": free, **bounds}),
        inverse=lambda values: ex.evaluate(inverse, values),
        lower=ex.number(0),
        upper=ex.number(1) if two_sided else None,
        log_jacobian=width,
    )


def _increments(x: Expr, lower: Expr | None, upper: Expr | None) -> Coordinate:
    """For an ordered vector: a rising function of t, the running sum of non-negative steps."""
    bounds = _named_bounds(lower, upper)
    if lower is not None and upper is not None:
        forward = "high - (high - low) * exp(-t)"
        back = "log((high - low) / (high - x))"
    elif upper is not None:
        forward = "high - exp(-t)"
        back = "-log(high - x)"
    elif lower is not None:
        forward = "low + t"
        back = "x - low"
    else:
        forward = "t"
        back = "x"
    free = ex.symbol(f"{x.name} increments", x.shape)
    declared = parse(forward, {"t": ex.over_last("cumsum", free), **bounds})
    running_sum = parse(back, {"x": x, **bounds})

    def inverse(values: Values) -> Array:
        return np.diff(ex.evaluate(running_sum, values), prepend=0)

    slopes = None if upper is None else parse("log(high - x)", {"x": x, **bounds})
    least = ex.number(0)
    if lower is None:
        floor = np.zeros(x.shape)
        floor[..., 0] = -np.inf  # the first step is from zero, and may go either way
        least = ex.data(floor, f"{x.name} floor")
    return Coordinate(x, free, declared, inverse, lower=least, log_jacobian=slopes)


def _named_bounds(lower: Expr | None, upper: Expr | None) -> dict[str, Expr]:
    bounds = {"low": lower, "high": upper}
    return {name: bound for name, bound in bounds.items() if bound is not None}


def _stick_breaking(x: Expr) -> Coordinate:
    """For a simplex: x[k] = u[k] * prod(1 - u[:k]), and the last element takes what is left."""
    *batch, length = x.shape
    free = ex.symbol(f"{x.name} shares", (*batch, length - 1))
    one = ex.broadcast(ex.number(1), (*batch, 1))
    remaining = ex.over_last("cumprod", ex.concatenate(one, ex.apply("sub", 1, free)))
    declared = ex.apply("mul", ex.concatenate(free, one), remaining)

    def inverse(values: Values) -> Array:
        left = _sums_to_end(values[x])[..., :-1]
        return values[x][..., :-1] / np.where(left > 0, left, 1)

    slopes = ex.apply("log", ex.last(remaining, slice(-1)))
    return Coordinate(x, free, declared, inverse, "interval", ex.number(0), ex.number(1), slopes)


def _all_but_last(x: Expr, axes: int) -> Coordinate:
    """For sums of zero along the last ``axes`` axes: the last element cancels the others."""

    def completed(part: Expr) -> Expr:
        last = ex.apply("neg", ex.over_last("sum", part))
        return ex.concatenate(part, ex.column(last))

    shape = (*x.shape[:-axes], *(n - 1 for n in x.shape[-axes:]))
    free = ex.symbol(f"{x.name} free", shape)
    declared = free
    for axis in range(-axes, 0):
        declared = ex.on_axis(axis, completed, declared)
    kept = tuple(slice(n) for n in shape)
    # Each line of n - 1 free elements spans a volume of sqrt(n) in its subspace.
    volume = sum(prod(shape) / (n - 1) * np.log(n) / 2 for n in x.shape[-axes:] if n > 1)
    return Coordinate(
        x, free, declared, lambda values: values[x][kept], log_jacobian=ex.number(volume)
    )


def _packed_factor(x: Expr) -> Coordinate:
    """For a Cholesky factor packed by rows: itself, with a diagonal that is not negative."""
    rows, columns = np.tril_indices(_side(x))
    floor = np.where(rows == columns, 0, -np.inf)
    return _untransformed(x, lower=ex.data(floor, f"{x.name} floor"))


def _square_factor(x: Expr) -> Coordinate:
    """For a Cholesky factor packed by rows: the framework's own triangular matrix."""
    n = _side(x)
    rows, columns = np.tril_indices(n)
    free = ex.symbol(f"{x.name} factor", (n, n))
    declared = ex.index(free, [ex.data(rows, "row"), ex.data(columns, "column")])

    def inverse(values: Values) -> Array:
        matrix = np.zeros((n, n))
        matrix[rows, columns] = values[x]
        return matrix

    return Coordinate(x, free, declared, inverse, kind="cholesky")


def _side(packed: Expr) -> int:
    """Return n, given the n (n + 1) / 2 elements of a triangle."""
    return isqrt(2 * packed.shape[0])


def _partial_correlations(x: Expr) -> Coordinate:
    """For a correlation matrix's Cholesky factor, whose rows have length one.

    Each element takes a share z, between -1 and 1, of the length that its row has left. These are
    the partial correlations of Lewandowski, Kurowicka and Joe (2009).
    """
    n = x.shape[0]
    below = np.tril_indices(n, -1)
    count = len(below[0])
    free = ex.symbol(f"{x.name} partial", (count,))

    # Position 0 holds a zero, which fills the diagonal and all above it.
    positions = np.zeros((n, n), int)
    positions[below] = 1 + np.arange(count)
    shares = ex.gather(ex.concatenate(ex.column(ex.number(0)), free), positions)
    earlier = ex.concatenate(ex.broadcast(ex.number(0), (n, 1)), ex.last(shares, slice(-1)))
    given = {"z": shares, "earlier": earlier, "eye": ex.data(np.eye(n), "identity")}
    declared = parse("(z + eye) * sqrt(cumprod(1 - earlier ** 2))", given)

    def inverse(values: Values) -> Array:
        left = np.sqrt(_sums_to_end(values[x] ** 2))
        return values[x][below] / np.where(left > 0, left, 1)[below]

    left = parse("log(cumprod(1 - earlier ** 2)) / 2", given)
    slopes = ex.gather(left, np.ravel_multi_index(below, (n, n)))
    return Coordinate(x, free, declared, inverse, "interval", ex.number(-1), ex.number(1), slopes)


def _sums_to_end(x: Array) -> Array:
    """Return the sum of each element and those after it, along the last axis."""
    return np.cumsum(x[..., ::-1], axis=-1)[..., ::-1]
