"""Sorts constraints into bounds on single coordinates, and inequalities that involve several.

The slack of an inequality is the expression that it says is not negative.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ppmle.algebra.arithmetic import apply
from ppmle.algebra.derivatives import slopes
from ppmle.algebra.intervals import limits
from ppmle.algebra.node import Node, constant, walk
from ppmle.algebra.passes.guards import Guard
from ppmle.algebra.primitives.primitive import Interval, is_view
from ppmle.algebra.program import evaluate
from ppmle.algebra.rebuilding import substitute
from ppmle.algebra.views import broadcast
from ppmle.core.likelihood import Array


@dataclass(frozen=True)
class Bound:
    """A guard which says that no element of ``slope × u[coordinates] + offset`` is negative.

    The slope and the offset may depend on the data.
    """

    guard: Guard
    coordinates: Array
    slope: Node
    offset: Node

    def limits(self, slope: Array, offset: Array, size: int) -> tuple[Array, Array]:
        """Return the lower and upper bounds (data sets, ``size``) on the coordinates.

        ``slope`` and ``offset`` are the values of those expressions (data sets, elements).
        """
        with np.errstate(all="ignore"):
            limit = -offset / slope + 0.0  # adding zero turns -0 into 0
        lower = np.full((len(limit), size), -np.inf)
        upper = np.full((len(limit), size), np.inf)
        places = (np.arange(len(limit))[:, None], self.coordinates.ravel())
        np.fmax.at(lower, places, np.where(slope > 0, limit, -np.inf))
        np.fmin.at(upper, places, np.where(slope < 0, limit, np.inf))
        return lower, upper


def sort_guards(
    guards: Sequence[Guard], u: Node, lower: Array, upper: Array
) -> tuple[list[Bound], list[tuple[Guard, Node]]]:
    """Return the bounds, and each other inequality with its slack.

    An inequality that the bounds ``lower`` and ``upper`` (p,) already ensure is left out.
    """
    bounds = []
    inequalities = []
    for guard in guards:
        slack = _slack(guard, u, lower)
        if slack is None:
            continue
        bound = as_bound(guard, slack, u)
        if bound is not None:
            bounds.append(bound)
        elif not never_negative(slack, u, lower, upper):
            inequalities.append((guard, slack))
    return bounds, inequalities


def _slack(guard: Guard, u: Node, lower: Array) -> Node | None:
    """Return a guard's slack, less any positive factor; None unless it is an inequality in u."""
    sides = guard.sides
    if sides is None or not guard.condition.symbols & u.symbols:
        return None
    stated, low = guard.condition.args
    high = stated
    while low.number == 0 and high.op in ("mul", "div") and never_negative(high.args[1], u, lower):
        high = high.args[0]
    if high is not stated:
        plainer = apply("ge", *high.args) if high.op == "sub" else apply("ge", high, low)
        sides = Guard(guard.name, broadcast(plainer, guard.mask.shape), guard.mask).sides or sides
    larger, smaller = sides
    return larger - smaller


def as_bound(guard: Guard, slack: Node, u: Node) -> Bound | None:
    """Return the guard as a bound, if each element of its slack is linear in one coordinate."""
    while slack.op in ("reshape", "broadcast", "transpose"):
        slack = slack.args[0]
    picks = _picks(slack, u)
    if len(picks) != 1:
        return None
    ((pick, coordinates),) = picks.items()
    slope = _chained_slope(slack, pick)
    if slope is None or slope.symbols & u.symbols:
        return None
    (offset,) = substitute([slack], {pick: constant(0.0, pick.shape)})
    coordinates = np.broadcast_to(coordinates, slack.shape)
    return Bound(guard, coordinates, broadcast(slope, slack.shape), offset)


def _chained_slope(node: Node, source: Node) -> Node | None:
    """Return the derivative in ``source``, if one chain of elementwise steps leads from it."""
    local = slopes(walk([node], [source]), [source], fuse=False)
    slope = constant(1.0)
    while node is not source:
        if len(local.get(node, ())) != 1:
            return None
        ((node, factor),) = local[node].items()
        slope = slope * factor
    return slope


def never_negative(node: Node, u: Node, lower: Array, upper: Array | None = None) -> bool:
    """Whether the coordinates' own bounds (p,) are known to keep ``node`` from being negative."""
    if upper is None:
        upper = np.full_like(lower, np.inf)
    low, _ = range_within(node, u, lower, upper)
    return low >= 0


def range_within(node: Node, u: Node, lower: Array, upper: Array) -> Interval:
    """Return limits on every element of ``node``, given the coordinates' bounds (p,)."""
    known = {
        pick: (lower[coordinates].min(initial=np.inf), upper[coordinates].max(initial=-np.inf))
        for pick, coordinates in _picks(node, u).items()
    }
    return limits(node, known)


def _picks(node: Node, u: Node) -> dict[Node, Array]:
    """Return the outermost parts of ``node`` that only pick coordinates, with their positions."""
    picks = {u}
    for part in walk([node]):
        if is_view(part) and part.args[0] in picks and not any(x.symbols for x in part.args[1:]):
            picks.add(part)
    outermost = [part for part in walk([node], picks) if part in picks]
    found = evaluate(outermost, {u: np.arange(u.size, dtype=float)})
    return {part: positions.astype(int) for part, positions in zip(outermost, found)}
