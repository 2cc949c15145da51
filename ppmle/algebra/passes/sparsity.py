"""Which elements of a vector each element of an expression can depend on, whatever the data.

Sets of indices are carried forward through the expression, by each primitive's ``sparsity`` rule.
"""

from collections.abc import Sequence
from functools import reduce

import numpy as np
from scipy import sparse

from ppmle.algebra.node import Node, walk
from ppmle.algebra.patterns import Pattern
from ppmle.algebra.primitives.primitive import PRIMITIVES
from ppmle.core.likelihood import Array


class Sparsity:
    """Finds the patterns of expressions in the symbol ``z``, and remembers them."""

    def __init__(self, z: Node) -> None:
        self.z = z
        self._found = {z: Pattern.identity(z.shape)}

    def __call__(self, output: Node) -> Pattern:
        """Return the pattern of ``output``, whose index has the shape of ``output``."""
        for node in walk([output], self._found):
            if node not in self._found and self.z.symbols <= node.symbols:
                self._found[node] = self._from_arguments(node)
        if output in self._found:
            return self._found[output]
        return self._found[self.z].reindexed(np.zeros(output.shape, np.intp))

    def _from_arguments(self, node: Node) -> Pattern:
        rule = PRIMITIVES[node.op].sparsity
        parts = [rule(node, k, self._found[x]) for k, x in enumerate(node.args) if x in self._found]
        return reduce(Pattern.union, parts).broadcast(node.shape)


def independent_groups(patterns: Sequence[Pattern]) -> tuple[int, Array, list[Array]]:
    """Split the elements of z into groups, so that no row depends on more than one.

    Parameters
    ----------
    patterns
        The patterns of some arrays, whose elements are the rows.

    Returns
    -------
    count : int
        The number of groups. A row that depends on no element is a group of its own.
    groups : ndarray
        The group of each element of z.
    row_groups : list of ndarray
        The group of each row, in the shape of each array.
    """
    from scipy.sparse.csgraph import connected_components  # slow to load

    size = patterns[0].sets.shape[1]
    used = sparse.vstack([pattern.used() for pattern in patterns], "csr")
    # To connect a set, it is enough to link each member to the first.
    firsts = used.indices[np.repeat(used.indptr[:-1], np.diff(used.indptr))]
    links = sparse.coo_array((used.data, (firsts, used.indices)), (size, size))
    count, groups = connected_components(links, directed=False)
    row_groups = []
    for pattern in patterns:
        members = np.r_[pattern.sets.indices, 0]  # the extra one is read by empty sets at the end
        first_member = members[pattern.sets.indptr[pattern.index]]
        found = np.array(groups[first_member], np.intp)
        alone = pattern.counts == 0
        found[alone] = count + np.arange(alone.sum())
        count += int(alone.sum())
        row_groups.append(found)
    return count, groups.astype(np.intp), row_groups
