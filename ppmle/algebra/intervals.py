"""Limits on the elements of an expression, by interval arithmetic.

One interval holds all the elements of an array. The limits are safe, but often far from tight.
"""

from collections.abc import Mapping

import numpy as np

from ppmle.algebra.node import Node, walk
from ppmle.algebra.primitives.primitive import PRIMITIVES, Interval


def limits(node: Node, known: Mapping[Node, Interval]) -> Interval:
    """Return numbers that every element of ``node`` lies between, given those for some nodes."""
    found = dict(known)
    with np.errstate(all="ignore"):
        for part in walk([node], known):
            if part not in found:
                found[part] = _interval(part, [found[arg] for arg in part.args])
    return found[node]


def _interval(node: Node, intervals: list[Interval]) -> Interval:
    if node.boolean:
        return 0.0, 1.0
    ends = PRIMITIVES[node.op].interval(node, intervals)
    if np.isnan(ends).any():  # as from inf - inf
        return -np.inf, np.inf
    return ends
