"""The sum of a term over its rows, arranged so that as little as possible is done for each row.

Many log-densities are sums of products f(parameters) × g(data). Each g is then summed once for a
data set, and a search never touches the rows again: these are the sufficient statistics, found
from the graph. Whatever does not separate is left as it was.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ppmle.algebra.arithmetic import apply, where
from ppmle.algebra.node import Node, constant, make
from ppmle.algebra.passes.factors import with_known_factors
from ppmle.algebra.passes.logarithms import SignTest, cheapened, is_data
from ppmle.algebra.reductions import largest, scalar_total, total
from ppmle.algebra.triangles import solve
from ppmle.algebra.views import broadcast, reshape, scatter, unbroadcast, with_rank
from ppmle.core.likelihood import Array

# A density separates near its top, and an unrolled series is too deep to search by recursion.
_DEEPEST = 40
# Counting the uses of a table's entries pays only with at least this many rows for each entry.
_ROWS_PER_ENTRY = 2

_ZERO = constant(0.0)
_ONE = constant(1.0)


def weighted_sum(x: Node, weight: Node, positive: SignTest) -> Node:
    """Return the sum of ``weight`` × ``x``, which have an element for each row.

    ``positive`` says whether an expression in the parameters is known never to be negative.
    """
    rows = _WeightedRows(weight, constant(True, weight.shape))
    summed, rest = _separate(cheapened(with_known_factors(x, positive), positive), rows, _DEEPEST)
    return summed + _sum_by_parts(rest, weight, _DEEPEST)


@dataclass(frozen=True)
class _WeightedRows:
    """The rows that count, and their weights. Whatever the others hold, even NaN, is left out."""

    weight: Node
    mask: Node

    def total(self, x: Node) -> Node:
        """Return the weighted sum of ``x``."""
        return scalar_total(self.weight * where(self.mask, x, 0.0))

    def count(self) -> Node:
        """Return the sum of the weights."""
        return self.total(_ONE)

    def within(self, condition: Node) -> "_WeightedRows":
        """Return those of the rows that meet a condition."""
        return _WeightedRows(self.weight, apply("and", self.mask, condition))

    def scaled(self, summed: Node, factor: Node) -> Node:
        """Multiply a sum, which stays zero if it has no rows, whatever the factor."""
        return summed * factor if self.mask.number == 1 else apply("times", summed, factor)


class _Separated(NamedTuple):
    """A scalar that is summed already, and what is left to add up row by row."""

    summed: Node
    rest: Node = _ZERO


class _Affine(NamedTuple):
    """An array as ``slope × standardised + level``, where the slope and the level are scalars.

    ``standardised`` is data with mean 0 and largest size 1. Centred so, a sum of squares keeps its
    digits however far the data lie from zero.
    """

    slope: Node
    standardised: Node
    level: Node


def _separate(x: Node, rows: _WeightedRows, depth: int) -> _Separated:
    """Sum as much of ``x`` as separates into functions of the parameters and of the data."""
    core = unbroadcast(x)
    if is_data(core):
        return _Separated(rows.total(core))
    if core.size == 1:
        return _Separated(rows.scaled(rows.count(), reshape(core, ())))
    if depth and core.op in _RULES:
        separated = _RULES[core.op](core, rows, depth - 1)
        if separated is not None:
            return separated
    return _Separated(_ZERO, x)


def _linear(x: Node, rows: _WeightedRows, depth: int) -> _Separated:
    # The data and a location may nearly cancel, so they are not summed apart.
    affine = _as_affine(x, rows) if any(arg.op == "symbol" for arg in x.args) else None
    if affine is not None:
        varying = rows.total(affine.standardised) * affine.slope
        return _Separated(varying + rows.scaled(rows.count(), affine.level))
    summed, rest = zip(*(_separate(arg, rows, depth) for arg in x.args))
    return _Separated(apply(x.op, *summed), apply(x.op, *rest))


def _product(x: Node, rows: _WeightedRows, depth: int) -> _Separated | None:
    """Take a scalar factor or divisor outside the sum."""
    left, right = x.args
    factor_is_right = right.size == 1 or x.op == "div"
    factor = right if factor_is_right else left
    if factor.size > 1:
        return None
    summed, rest = _separate(left if factor_is_right else right, rows, depth)
    if summed.number == 0:
        return None

    scalar = reshape(factor, ())
    if x.op == "times" and factor_is_right:
        summed = apply("times", summed, scalar)
    elif x.op == "times":
        summed = where(rows.count(), apply("times", scalar, summed), 0.0)
    elif rows.mask.number == 1:
        summed = apply(x.op, summed, scalar)
    else:
        summed = rows.scaled(summed, 1.0 / scalar if x.op == "div" else scalar)

    if rest.number == 0:
        return _Separated(summed)
    if factor_is_right:
        return _Separated(summed, apply(x.op, rest, factor))
    return _Separated(summed, apply(x.op, factor, rest))


def _square(x: Node, rows: _WeightedRows, depth: int) -> _Separated | None:
    """Expand Σ (a d + b)² as a² Σ d² + 2 a b Σ d + n b²."""
    if x.args[0].op == "solve":
        return _whitened_squares(x.args[0], rows)
    affine = _as_affine(x.args[0], rows)
    if affine is None:
        return None
    slope, standardised, level = affine
    spread = rows.scaled(rows.total(apply("square", standardised)), apply("square", slope))
    # Σ d is only rounding error, but it makes the expansion exact.
    cross = rows.scaled(2.0 * rows.total(standardised), slope * level)
    return _Separated(spread + cross + rows.scaled(rows.count(), apply("square", level)))


def _whitened_squares(x: Node, rows: _WeightedRows) -> _Separated | None:
    """Expand Σ |A⁻¹ (y - m)|², for vectors y of data that share a triangle A and a centre m.

    It is |A⁻¹ R|² + n |A⁻¹ (ȳ - m)|², where R R' is the scatter matrix of the data about ȳ.
    """
    triangle, sides = x.args
    size = triangle.shape[-1]
    count = x.size // size
    is_one_system = triangle.size == size**2 and x.shape[-1] == 1 and x.shape == rows.weight.shape
    if not is_one_system or count <= size:
        return None
    parts = _data_and_centre(sides, size)
    weight = _one_for_each_vector(where(rows.mask, rows.weight, 0.0))
    mask = _one_for_each_vector(rows.mask)
    if parts is None or weight is None or mask is None:
        return None
    data, centre = parts

    def summed(vectors: Node) -> Node:
        return total(weight * where(mask, vectors, 0.0), [0])

    def whitened(columns: Node) -> Node:
        matrix = reshape(triangle, (size, size))
        return solve(matrix, reshape(columns, (size, columns.size // size)), lower=x.attr)

    number = scalar_total(weight)
    mean = summed(data / _one_if_zero(number))
    mean = mean + summed(data - mean) / _one_if_zero(number)
    deviations = apply("sqrt", weight) * where(mask, data - mean, 0.0)
    root = make("opaque", [deviations], (size, size), _scatter_root)
    offset = whitened(mean - centre)
    spread = scalar_total(apply("square", whitened(root)))
    # Σ (y - ȳ) is only rounding error, but it makes the expansion exact.
    cross = 2.0 * scalar_total(whitened(summed(data - mean)) * offset)
    result = spread + cross + number * scalar_total(apply("square", offset))
    return _Separated(result if rows.mask.number == 1 else where(number, result, 0.0))


def _data_and_centre(sides: Node, size: int) -> tuple[Node, Node] | None:
    """Write vectors as data (count, size) less one centre (1, size), up to their sign."""
    shape = (sides.size // size, size)
    if is_data(sides):
        return reshape(sides, shape), constant(0.0, (1, size))
    if sides.op in ("reshape", "neg"):
        return _data_and_centre(sides.args[0], size)
    if sides.op not in ("add", "sub") or sides.shape[-1] != size:
        return None
    centre, data = sorted(sides.args, key=is_data)
    is_shared = centre.size == 1 or centre.size == centre.shape[-1]
    if not (is_shared and is_data(data) and data.size == sides.size):
        return None
    centre = broadcast(reshape(centre, (1, centre.size)), (1, size))
    return reshape(data, shape), centre if sides.op == "sub" else -centre


def _one_for_each_vector(x: Node) -> Node | None:
    """Return an array (..., size, 1) as (count, 1), if it is constant along each vector."""
    core = with_rank(unbroadcast(x), x.ndim)
    if core.shape[-2] != 1:
        return None
    return reshape(broadcast(core, (*x.shape[:-2], 1, 1)), (x.size // x.shape[-2], 1))


def _scatter_root(deviations: Array) -> Array:
    """Return R with R R' = D'D, without forming that: it may be singular, or nearly so."""
    return np.asarray(np.linalg.qr(deviations, mode="r")).mT


def _choice(x: Node, rows: _WeightedRows, depth: int) -> _Separated | None:
    """Sum the branches of a ``where`` apart."""
    condition, a, b = x.args
    if is_data(condition):
        first = _separate(a, rows.within(condition), depth)
        second = _separate(b, rows.within(apply("not", condition)), depth)
        return _Separated(first.summed + second.summed, where(condition, first.rest, second.rest))
    if condition.size == 1:
        first = _separate(a, rows, depth)
        second = _separate(b, rows, depth)
        # With rows left to visit there is little to gain, and large sums may cancel badly.
        if first.rest.number != 0 or second.rest.number != 0:
            return None
        return _Separated(where(reshape(condition, ()), first.summed, second.summed))
    if condition.op == "and":  # of a test of the parameters and a test of the data
        outer, inner = sorted(condition.args, key=lambda test: test.size)
        if outer.size == 1 and is_data(inner):
            nested = _separate(where(outer, where(inner, a, b), b), rows, depth)
            return nested if nested.rest.number == 0 else None
    return None


def _lookup(x: Node, rows: _WeightedRows, depth: int) -> _Separated | None:
    """Count how often each entry of a small table is used."""
    table, index = x.args
    if not is_data(index) or table.size * _ROWS_PER_ENTRY > x.size or x.shape != rows.weight.shape:
        return None
    counts = scatter(where(rows.mask, rows.weight, 0.0), index, table.shape)
    return _Separated(scalar_total(apply("times", counts, table)))


def _reshaped(x: Node, rows: _WeightedRows, depth: int) -> _Separated | None:
    if x.shape != rows.weight.shape:
        return None
    (inner,) = x.args
    inner_rows = _WeightedRows(reshape(rows.weight, inner.shape), reshape(rows.mask, inner.shape))
    summed, rest = _separate(inner, inner_rows, depth)
    return _Separated(summed, reshape(broadcast(rest, inner.shape), x.shape))


def _summed_within_rows(x: Node, rows: _WeightedRows, depth: int) -> _Separated | None:
    if x.shape != rows.weight.shape:
        return None
    (inner,) = x.args
    weight = broadcast(rows.weight, inner.shape)
    summed, rest = _separate(inner, _WeightedRows(weight, broadcast(rows.mask, inner.shape)), depth)
    return _Separated(summed, total(broadcast(rest, inner.shape), x.attr))


_RULES: dict[str, Callable[[Node, _WeightedRows, int], _Separated | None]] = {
    "add": _linear,
    "sub": _linear,
    "neg": _linear,
    "mul": _product,
    "div": _product,
    "times": _product,
    "square": _square,
    "where": _choice,
    "take": _lookup,
    "reshape": _reshaped,
    "sum": _summed_within_rows,
}


def _as_affine(x: Node, rows: _WeightedRows) -> _Affine | None:
    """Write ``x`` as an affine function of one array of data, if it is one."""
    if is_data(x):
        return _standardise(x, rows)
    arrays = [k for k, arg in enumerate(x.args) if arg.size > 1]
    if x.op not in ("add", "sub", "neg", "mul", "div") or len(arrays) != 1:
        return None
    (position,) = arrays
    if x.op == "div" and position != 0:
        return None
    inner = _as_affine(x.args[position], rows)
    if inner is None:
        return None
    level_args = [inner.level if arg.size > 1 else reshape(arg, ()) for arg in x.args]
    # A shift changes only the level, and a factor changes the slope as well.
    slope_args = [_ZERO, _ZERO] if x.op in ("add", "sub") else level_args.copy()
    slope_args[position] = inner.slope
    return _Affine(apply(x.op, *slope_args), inner.standardised, apply(x.op, *level_args))


def _standardise(data: Node, rows: _WeightedRows) -> _Affine:
    count = _one_if_zero(rows.count())
    mean = rows.total(data / count)
    mean = mean + rows.total(data - mean) / count  # exact, where the data are all equal
    deviations = where(rows.mask, data - mean, 0.0)
    size = reshape(largest(apply("abs", deviations)), ())
    return _Affine(size, deviations / _one_if_zero(size), mean)


def _one_if_zero(divisor: Node) -> Node:
    return where(apply("gt", divisor, 0.0), divisor, 1.0)


def _sum_by_parts(x: Node, weight: Node, depth: int) -> Node:
    """Sum each part that ``x`` adds up on its own, with any scalar factor outside the sum."""
    core = unbroadcast(x)
    if depth and core.size > 1:
        args = core.args
        if core.op in ("add", "sub", "neg"):
            return apply(core.op, *(_sum_by_parts(arg, weight, depth - 1) for arg in args))
        if core.op == "reshape" and core.shape == weight.shape:
            return _sum_by_parts(args[0], reshape(weight, args[0].shape), depth - 1)
        if core.op == "sum" and core.shape == weight.shape:
            return _sum_by_parts(args[0], broadcast(weight, args[0].shape), depth - 1)
        if core.op in ("mul", "div", "times") and args[1].size == 1:
            return apply(core.op, _sum_by_parts(args[0], weight, depth - 1), reshape(args[1], ()))
        if core.op in ("mul", "times") and args[0].size == 1:
            return apply(core.op, reshape(args[0], ()), _sum_by_parts(args[1], weight, depth - 1))
    return scalar_total(weight * x)
