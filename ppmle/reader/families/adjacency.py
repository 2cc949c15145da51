"""The graph of an intrinsic autoregression."""

from functools import cached_property

import numpy as np
from scipy import sparse

from ppmle.core.likelihood import Array


class Adjacency:
    """Areas, and which are neighbours.

    Attributes
    ----------
    size, parts
        The numbers of areas, and of connected parts.
    part, part_sizes
        The part that each area is in, and the number of areas in each.
    pairs
        The two areas (2, m) of each pair of neighbours.
    """

    def __init__(self, matrix: Array) -> None:
        from scipy.sparse import csgraph  # slow to load

        self._graph = sparse.csr_array(matrix.reshape(matrix.shape[-2:]))
        self.size = self._graph.shape[0]
        self.parts, self.part = csgraph.connected_components(self._graph, directed=False)
        self.part_sizes = np.bincount(self.part)
        self.pairs = np.array(sparse.tril(self._graph, -1).coords)
        self._roots = np.unique(self.part, return_index=True)[1]

    @cached_property
    def log_determinant(self) -> float:
        """The logarithm of the product of the Laplacian's eigenvalues that are not zero.

        By the matrix tree theorem, each part gives its size times the determinant with one of its
        areas left out.
        """
        from scipy.sparse.csgraph import laplacian
        from scipy.sparse.linalg import splu

        kept = np.delete(np.arange(self.size), self._roots)
        pivots = splu(sparse.csc_array(laplacian(self._graph))[kept][:, kept]).U.diagonal()
        return float(np.log(np.abs(pivots)).sum() + np.log(self.part_sizes).sum())

    def spanning_forest(self) -> Array:
        """Return the child and the parent (2, size - parts) of each edge of a tree in each part."""
        from scipy.sparse.csgraph import dijkstra

        parents = dijkstra(
            self._graph, indices=self._roots, min_only=True, return_predecessors=True
        )[1]
        children = np.flatnonzero(parents >= 0)
        return np.stack([children, parents[children]])
