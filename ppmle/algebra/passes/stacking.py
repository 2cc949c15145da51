"""Many copies of an expression as one, with a new first axis that runs over them.

This is JAX's vmap. Unlike a batch axis, the new axis is part of the expression's shape, so it can
be summed over or indexed.
"""

from collections.abc import Mapping, Sequence

from ppmle.algebra.node import Node, walk
from ppmle.algebra.primitives.primitive import PRIMITIVES, Copies
from ppmle.algebra.views import broadcast


def stack(outputs: Sequence[Node], replacements: Mapping[Node, Node]) -> list[Node]:
    """Return the outputs with each key replaced, in turn, by each slice of its value.

    Each value has the shape (copies, *key.shape), and each result (copies, *output.shape).
    """
    count = next(iter(replacements.values())).shape[0]
    stacked = dict(replacements)
    for node in walk(outputs, replacements):
        if node not in stacked and any(arg in stacked for arg in node.args):
            copies = Copies(node, [stacked.get(arg) for arg in node.args], count)
            result = PRIMITIVES[node.op].stack(node, copies)
            stacked[node] = broadcast(result, (count, *node.shape))
    return [stacked.get(x) or broadcast(x, (count, *x.shape)) for x in outputs]
