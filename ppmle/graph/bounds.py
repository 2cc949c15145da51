"""Sorts constraints into bounds on single coordinates, and walls that involve several."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ppmle.algebra.arithmetic import apply, open_range
from ppmle.algebra.derivatives import slopes
from ppmle.algebra.node import Node, constant, walk
from ppmle.algebra.program import evaluate
from ppmle.algebra.rebuilding import substitute
from ppmle.algebra.views import broadcast
from ppmle.graph.guards import Guard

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


def _picked(node: Node, u: Node) -> np.ndarray | None:
    """If ``node`` only picks coordinates out of ``u``, return their positions."""
    top = node
    while top.op in _VIEWS and not (top.op == "take" and top.args[1].symbols):
        top = top.args[0]
    return (
        evaluate([node], {u: np.arange(u.size, dtype=float)})[0].astype(int) if top is u else None
    )


def _is_positive(node: Node, u: Node, lower: np.ndarray) -> bool:
    picked = _picked(node, u)
    return open_range(node)[0] >= 0 or (picked is not None and bool((lower[picked] >= 0).all()))


def slack(guard: Guard, u: Node, lower: np.ndarray) -> Node | None:
    """Return what an inequality says is not negative, less any positive factor."""
    if (sides := guard.sides) is None or not guard.condition.symbols & u.symbols:
        return None
    high, low = guard.condition.args
    while low.number == 0 and high.op in ("mul", "div") and _is_positive(high.args[1], u, lower):
        high = high.args[0]
    if high is not guard.condition.args[0]:
        shape = guard.mask.shape
        plainer = apply("ge", *(high.args if high.op == "sub" else (high, low)))
        sides = Guard(guard.name, broadcast(plainer, shape), guard.mask).sides or sides
    return sides[0] - sides[1]


def as_bound(guard: Guard, room: Node, u: Node) -> Bound | None:
    while room.op in _VIEWS[:3]:
        room = room.args[0]
    views = {
        node: p
        for node in walk([room])
        if u.symbols <= node.symbols and (p := _picked(node, u)) is not None
    }
    entries = [node for node in walk([room], views) if node in views]
    if len(entries) != 1:
        return None
    entry, slope, top = entries[0], constant(1.0), room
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
        guard, np.broadcast_to(views[entry], room.shape), broadcast(slope, room.shape), offset
    )


def sort_guards(
    guards: Sequence[Guard], u: Node, lower: np.ndarray
) -> tuple[list[Bound], list[tuple[Guard, Node]]]:
    """Return the bounds, and each other inequality with its slack."""
    bounds, walls = [], []
    for guard in guards:
        if (room := slack(guard, u, lower)) is None:
            continue
        if (bound := as_bound(guard, room, u)) is not None:
            bounds.append(bound)
        elif not never_negative(room, u, lower):
            walls.append((guard, room))
    return bounds, walls


def never_negative(node: Node, u: Node, lower: np.ndarray, depth: int = 8) -> bool:
    """Whether the coordinates' own bounds, if they are not negative, make ``node`` so."""
    if node.op == "constant":
        return bool((node.attr >= 0).all())
    if node.op in ("square", "sqrt", "abs") or _is_positive(node, u, lower):
        return True
    if depth and node.op in ("add", "mul", "div", "concat", "sum", "max"):
        return all(never_negative(arg, u, lower, depth - 1) for arg in node.args)
    if node.op == "neg" and node.args[0].op == "max" and node.args[0].args[0].op == "neg":
        node = node.args[0].args[0]  # a minimum
    elif node.op not in (*_VIEWS, "pow"):
        return False
    return depth > 0 and never_negative(node.args[0], u, lower, depth - 1)
