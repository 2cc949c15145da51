"""Sorts constraints into bounds on single coordinates, and walls that involve several."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ppmle.algebra.arithmetic import apply
from ppmle.algebra.derivatives import slopes
from ppmle.algebra.intervals import limits
from ppmle.algebra.node import Node, constant, walk
from ppmle.algebra.passes.guards import Guard
from ppmle.algebra.program import evaluate
from ppmle.algebra.rebuilding import substitute
from ppmle.algebra.views import broadcast

_VIEWS = ("reshape", "broadcast", "transpose", "take")


@dataclass(frozen=True)
class Bound:
    """For each element, ``slope × u[coordinates] + offset`` must not be negative."""

    guard: Guard
    coordinates: np.ndarray
    slope: Node
    offset: Node

    def limits(
        self, slope: np.ndarray, offset: np.ndarray, size: int
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return the bounds (data sets, p), given values with shape (data sets, elements)."""
        with np.errstate(all="ignore"):
            limit = -offset / slope + 0.0
        lower, upper = np.full((len(limit), size), -np.inf), np.full((len(limit), size), np.inf)
        where = (np.arange(len(limit))[:, None], self.coordinates.ravel())
        np.fmax.at(lower, where, np.where(slope > 0, limit, -np.inf))
        np.fmin.at(upper, where, np.where(slope < 0, limit, np.inf))
        return lower, upper


def _picks(node: Node, u: Node) -> dict[Node, np.ndarray]:
    """Return the outermost parts of ``node`` that only pick coordinates, with their positions."""
    plain = {u}
    for part in walk([node]):
        if part.op in _VIEWS and part.args[0] in plain and part.symbols == u.symbols:
            plain.update([] if part.op == "take" and part.args[1].symbols else [part])
    outermost = [part for part in walk([node], plain) if part in plain]
    found = evaluate(outermost, {u: np.arange(u.size, dtype=float)})
    return {part: positions.astype(int) for part, positions in zip(outermost, found)}


def slack(guard: Guard, u: Node, lower: np.ndarray) -> Node | None:
    """Return what an inequality says is not negative, less any positive factor."""
    if (sides := guard.sides) is None or not guard.condition.symbols & u.symbols:
        return None
    high, low = guard.condition.args
    while low.number == 0 and high.op in ("mul", "div") and never_negative(high.args[1], u, lower):
        high = high.args[0]
    if high is not guard.condition.args[0]:
        shape = guard.mask.shape
        plainer = apply("ge", *(high.args if high.op == "sub" else (high, low)))
        sides = Guard(guard.name, broadcast(plainer, shape), guard.mask).sides or sides
    return sides[0] - sides[1]


def as_bound(guard: Guard, room: Node, u: Node) -> Bound | None:
    while room.op in _VIEWS[:3]:
        room = room.args[0]
    picks = _picks(room, u)
    if len(picks) != 1:
        return None
    (entry,), slope, top = picks, constant(1.0), room
    local = slopes(walk([room], [entry]), [entry], fuse=False)
    while top is not entry:  # a chain of elementwise steps, each with a slope that is not moving
        if len(local.get(top, ())) != 1:
            return None
        ((top, factor),) = local[top].items()
        slope = slope * factor
    if slope.symbols & u.symbols:
        return None
    offset = substitute([room], {entry: constant(0.0, entry.shape)})[0]
    return Bound(
        guard, np.broadcast_to(picks[entry], room.shape), broadcast(slope, room.shape), offset
    )


def sort_guards(
    guards: Sequence[Guard], u: Node, lower: np.ndarray, upper: np.ndarray
) -> tuple[list[Bound], list[tuple[Guard, Node]]]:
    """Return the bounds, and each other inequality with its slack."""
    bounds, walls = [], []
    for guard in guards:
        if (room := slack(guard, u, lower)) is None:
            continue
        if (bound := as_bound(guard, room, u)) is not None:
            bounds.append(bound)
        elif not never_negative(room, u, lower, upper):
            walls.append((guard, room))
    return bounds, walls


def never_negative(node: Node, u: Node, lower: np.ndarray, upper: np.ndarray | None = None) -> bool:
    """Whether the coordinates' own bounds keep ``node`` from being negative."""
    upper = np.full_like(lower, np.inf) if upper is None else upper
    picks = _picks(node, u)
    known = {
        n: (lower[p].min(initial=np.inf), upper[p].max(initial=-np.inf)) for n, p in picks.items()
    }
    return limits(node, known)[0] >= 0
