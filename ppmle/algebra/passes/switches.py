"""Finds the coordinates that choose between branches, and so may make kinks or steps."""

import numpy as np

from ppmle.algebra.node import Node, walk
from ppmle.algebra.program import evaluate

_CORNERS = frozenset({"abs", "maximum", "minimum", "max", "mod"})
_STEPS = frozenset({"ge", "gt", "sign", "floor", "ceil", "trunc", "rint"})


def coordinates_in(nodes: list[Node], u: Node, stop: frozenset[str] = frozenset()) -> np.ndarray:
    """Mark the coordinates that the nodes read, other than through the operations in ``stop``."""
    used = np.zeros(u.size, bool)
    every = walk(nodes)
    picks = {n for n in every if n.op == "take" and n.args[0] is u and not n.args[1].symbols}
    for node in walk(nodes, picks | {n for n in every if n.op in stop}):
        if node in picks:
            used[evaluate([node.args[1]], {})[0].astype(int)] = True
        used |= node is u
    return used


def _switches(total: Node, u: Node, kinds: frozenset[str]) -> list[Node]:
    return [node for node in walk([total]) if node.op in kinds and u.symbols <= node.symbols]


def nonsmooth_coordinates(total: Node, u: Node) -> np.ndarray:
    """Mark the coordinates in a switch that can differ from row to row."""
    switches = _switches(total, u, _CORNERS | _STEPS)
    return coordinates_in([n for n in switches if n.size > 1 or n.op in _CORNERS], u)


def stepped_coordinates(total: Node, u: Node) -> np.ndarray:
    """Mark the coordinates that only choose branches, so that their gradient is always zero."""
    return coordinates_in([total], u) & ~coordinates_in([total], u, _STEPS | {"eq"})


def comparisons(total: Node, u: Node) -> list[Node]:
    return _switches(total, u, _STEPS)
