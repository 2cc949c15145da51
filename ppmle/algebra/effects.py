"""The ``SparseForm`` of an objective: its effects are the coordinates that few rows read."""

from collections.abc import Sequence

import numpy as np
from scipy import sparse

from ppmle.algebra.derivatives import reverse
from ppmle.algebra.evaluation import Data, Routine
from ppmle.algebra.node import Node, constant, symbol
from ppmle.algebra.passes.hessians import colours, sparse_hessian, split_sum
from ppmle.algebra.passes.sparsity import Sparsity, independent_groups
from ppmle.algebra.patterns import Pattern
from ppmle.algebra.rebuilding import substitute
from ppmle.algebra.views import concat, take
from ppmle.core.likelihood import Array, own_data
from ppmle.numerics.integration.elimination import TooDense

# A coordinate that a greater share of the rows read is no effect. There can be only a few of them.
_WIDELY_READ = 0.05
# With more effects than this in one row, their Hessian is too full to gain by its zeros.
_MOST_IN_A_ROW = 24


def find_effects(
    rows: Sequence[Node], u: Node, data: Data, candidates: Array
) -> "TracedEffects | None":
    """Return the sum of ``rows`` in sparse form, with effects among the ``candidates`` (p,)."""
    try:
        sparsity = Sparsity(u)
        addends = [addend for node in rows for addend in split_sum(node, sparsity)]
        patterns = [sparsity(addend) for addend in addends]
        most_readers = _WIDELY_READ * sum(addend.size for addend in addends)
        is_effect = candidates & (sum(map(_count_readers, patterns)) <= most_readers)
        most_read = max((pattern.used() @ is_effect.astype(int)).max() for pattern in patterns)
        if not 0 < most_read <= _MOST_IN_A_ROW:
            return None
        return TracedEffects(addends, u, data, is_effect)
    except TooDense:
        return None


def _count_readers(pattern: Pattern) -> Array:
    """Return how many elements read each coordinate (p,)."""
    return np.bincount(pattern.index.ravel(), minlength=pattern.sets.shape[0]) @ pattern.sets


class TracedEffects:
    """The addends of an objective, and its derivatives in the coordinates marked ``is_effect``."""

    def __init__(self, addends: Sequence[Node], u: Node, data: Data, is_effect: Array) -> None:
        self.effects = np.flatnonzero(is_effect)
        self._data = data
        others = np.flatnonzero(~is_effect)

        # The effects get a symbol of their own while they are differentiated.
        z = symbol("effects", self.effects.shape)
        rest = symbol("other coordinates", others.shape)
        order = np.argsort(np.r_[self.effects, others])
        apart = substitute(addends, {u: take(concat([z, rest]), order)})
        sparsity = Sparsity(z)
        apart = [addend for addend in apart if z.symbols <= addend.symbols]
        patterns = [sparsity(addend) for addend in apart]
        (slope,) = reverse([(addend, constant(1.0)) for addend in apart], [z])
        _, groups, _ = independent_groups(patterns)
        self.rows, self.columns, entries = sparse_hessian(apart, slope, groups, sparsity)

        together = {z: take(u, self.effects), rest: take(u, others)}
        self._addends = Routine(u, substitute([concat(apart)], together))
        self._derivatives = Routine(u, substitute([slope, entries], together), absorbing=True)
        reads = sparse.vstack([pattern.matrix() for pattern in patterns], "csr")
        self.count = reads.shape[0]
        self.readers = np.array(reads.nonzero())
        self.colours = colours((reads.T @ reads).tocsr())

    def addends(self, u: Array) -> Array:
        """Return those addends (R,) that read an effect, at one point (p,)."""
        return self._addends(self._data, u[None], own_data())[0][0]

    def derivatives(self, u: Array) -> tuple[Array, Array]:
        """Return the effects' gradient (e,), and their Hessian's diagonal and entries (e + m,)."""
        slope, entries = self._derivatives(self._data, u[None], own_data())
        return slope[0], entries[0]
