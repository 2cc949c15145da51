"""Rewrites an expression so that each of its indices reads a copy of a vector that is its own.

``a[i] - a[j]`` becomes ``a₁[i] - a₂[j]``, whose sparsity is that of two crossed factors.
"""

import numpy as np

from ppmle.algebra.node import Node, symbol, walk
from ppmle.algebra.rebuilding import substitute
from ppmle.algebra.views import take

# Indices of indices go a few deep in a hierarchy. Many more are the steps of an unrolled series.
_MOST_INDICES = 100


def separate_indices(x: Node, z: Node, most: int) -> tuple[Node, Node] | None:
    """Return ``x`` in a new symbol, and that symbol: so many copies of ``z``, end to end.

    There is a copy for each chain of indices that leads from ``x`` to ``z``. The result is None if
    that makes more than ``most``.
    """
    gathers = [node for node in walk([x]) if node.op == "take" and z.symbols <= node.symbols]
    if len(gathers) > _MOST_INDICES:
        return None
    stops = {z, *gathers}
    beneath: dict[Node, list[Node]] = {}
    chains = {z: 1}
    for node in [*gathers, x]:
        beneath[node] = [found for found in walk(node.args, stops) if found in stops]
        chains.setdefault(node, sum(chains[found] for found in beneath[node]))
    if chains[x] > most:
        return None
    copies = symbol("copies of coordinates", (chains[x] * z.size,))

    def separated(node: Node, first: int) -> Node:
        """Return the node in the copies from number ``first`` on."""
        if node is z:
            return take(copies, first * z.size + np.arange(z.size))
        replacements = {}
        for found in beneath[node]:
            replacements[found] = separated(found, first)
            first += chains[found]
        return substitute([node], replacements)[0]

    return separated(x, 0), copies
