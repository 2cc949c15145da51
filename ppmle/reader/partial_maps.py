"""The coordinates of a variable of which some elements are given.

The free elements fall into pieces, each with a support of the usual kinds. In an ordered vector a
piece is a run between two given elements. In a simplex it shares out what they leave.
"""

from collections.abc import Iterator
from dataclasses import replace
from math import prod

import numpy as np

from ppmle.algebra import views
from ppmle.algebra.node import Node, constant
from ppmle.core.likelihood import Array
from ppmle.reader.spec import Variable
from ppmle.reader.support_maps import (
    Map,
    cholesky_floor,
    interval_map,
    ordered_map,
    simplex_map,
    traced_limits,
    zero_sum_map,
)
from ppmle.reader.terms import Known

Piece = tuple[Array, Map]  # the flat indices of some elements, in the shape that the map gives


def can_be_given_in_part(variable: Variable) -> bool:
    """Whether the other elements still have a support with coordinates."""
    support = variable.support
    return support.kind != "transform" and (support.kind != "zero_sum" or support.axes == 1)


def partial_map(variable: Variable, known: Known, given: Array) -> Map:
    """Return the map of a variable whose elements are ``given``, except where that is NaN."""
    pieces = list(_pieces(variable, known, given))
    maps = [each for _, each in pieces]
    sizes = [prod(each.shape) for each in maps]
    starts = np.cumsum([0, *sizes])
    free = np.concatenate([indices.ravel() for indices, _ in pieces])
    held = np.flatnonzero(~np.isnan(given))
    order = np.argsort(np.r_[free, held]).reshape(variable.shape)

    def forward(u: Node) -> Node:
        parts = [
            each.forward(views.take(u, start + views.positions(each.shape)))
            for start, each in zip(starts, maps)
        ]
        return views.take(views.concat([*parts, constant(given.flat[held])]), order)

    def inverse(x: Node) -> Node:
        return views.concat([each.inverse(views.take(x, indices)) for indices, each in pieces])

    elementwise = all(each.elementwise for each in maps)
    return Map(
        (sum(sizes),),
        forward,
        inverse,
        np.concatenate([np.broadcast_to(each.lower, each.shape).ravel() for each in maps]),
        np.concatenate([np.broadcast_to(each.upper, each.shape).ravel() for each in maps]),
        elementwise=elementwise,
        identity=all(each.identity for each in maps),
        elements=free if elementwise else None,
    )


def _pieces(variable: Variable, known: Known, given: Array) -> Iterator[Piece]:
    shape = variable.shape
    kind = variable.support.kind
    low, high = traced_limits(variable, known)
    if kind == "cholesky":
        low = cholesky_floor(shape)
    low = views.broadcast(low, shape)
    high = views.broadcast(high, shape)
    if kind in ("interval", "integer", "cholesky"):
        free = np.flatnonzero(np.isnan(given))
        yield free, interval_map(free.shape, views.take(low, free), views.take(high, free))
        return
    for row in views.positions(shape).reshape(-1, shape[-1]):
        values = given.flat[row]
        free = row[np.isnan(values)]
        if not free.size:
            continue
        if kind == "ordered":
            yield from _runs(row, values, views.take(low, row[0]), views.take(high, row[-1]))
        elif kind == "simplex":
            yield free, _shares_of(1 - np.nansum(values), free.size)
        else:
            yield free, _summing_to(-np.nansum(values), free.size)


def _runs(row: Array, values: Array, low: Node, high: Node) -> Iterator[Piece]:
    """Yield each run of an ordered vector's free elements, between its neighbours or its bounds."""
    held = np.flatnonzero(~np.isnan(values))
    walls = [low, *map(constant, values[held]), high]
    for k, (start, stop) in enumerate(zip([0, *(held + 1)], [*held, len(row)])):
        run = row[start:stop]
        if run.size:
            yield run, ordered_map(run.shape, walls[k], walls[k + 1])


def _shares_of(remainder: float, count: int) -> Map:
    whole = simplex_map((count,))  # whose inverse does not depend on the total
    return replace(whole, forward=lambda u: whole.forward(u) * remainder)


def _summing_to(total: float, count: int) -> Map:
    centred = zero_sum_map((count,), 1)
    return replace(
        centred,
        forward=lambda u: centred.forward(u) + total / count,
        inverse=lambda x: centred.inverse(x - total / count),
    )


def completed(variable: Variable, known: Known, given: Array, suggested: Array) -> Array:
    """Fill the NaN in ``given`` with the ``suggested`` values, moved into the support that is left.

    Every variable in ``known`` must be a constant.
    """
    if not np.isnan(given).any() or not can_be_given_in_part(variable):
        return np.where(np.isnan(given), suggested, given)
    rest = partial_map(variable, known, given)
    u = rest.inverse(constant(suggested)).value
    middle = np.select(
        [np.isfinite(rest.lower) & np.isfinite(rest.upper), np.isfinite(rest.lower)],
        [_finite(rest.lower) / 2 + _finite(rest.upper) / 2, rest.lower + 1],
        np.minimum(rest.upper - 1, 0),
    )
    is_inside = (rest.lower <= u) & (u <= rest.upper)
    return np.array(rest.forward(constant(np.where(is_inside, u, middle))).value)


def _finite(bounds: Array) -> Array:
    return np.where(np.isfinite(bounds), bounds, 0.0)
