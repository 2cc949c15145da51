"""LDL' factors of a batch of symmetric matrices that share one sparsity pattern.

``Elimination`` is the symbolic phase, done once for a pattern, and ``Factor`` the numerical one.

Each round eliminates, all at once, a set of variables of low degree of which no two are neighbours,
much as in multiple minimum degree ordering (Liu, 1985). Independent groups then take as many rounds
as a group has dimensions, nested factors a few more, and a series the logarithm of its length. What
crossed factors leave is a dense core, which goes to LAPACK.

A matrix is an array (B, entries): the diagonal first, then each entry below it once.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import linalg, sparse

from ppmle.core.likelihood import EPS, Array
from ppmle.errors import ModelError
from ppmle.numerics.integration.rounds import DenseRound, IndexedRound, Round

# Work is counted in indexed updates: one multiplication, with its gathers and its scatter.
LARGEST_CORE = 5000  # variables; one dense matrix then takes 200 MB
_MOST_UPDATES = 30_000_000  # in one round, whose index arrays must fit in memory
_MOST_UPDATES_PER_ENTRY = 40  # the budget for all rounds grows in proportion to a large pattern
_MOST_OVERRUN = 3  # the forecast of work is rough, so the rounds may spend this many budgets
_FLOPS_PER_UPDATE = 100  # LAPACK does about this many operations in the time of one update
_ROUND_OVERHEAD = 2000  # the NumPy calls of one round take as long as this many updates
_SMALL_GROUP = 4  # groups of up to this many variables never go to the core

_TINY_PIVOT = 1e-300  # a pivot below this would overflow its multipliers
_LEAST_MODIFIED_PIVOT = 1e-3  # bounds the step along a direction that has no curvature
_RELATIVE_SHIFT = 1e-10  # of the largest entry: keeps a damped core definite despite rounding


class TooDense(ModelError):
    """The latent variables are tied together too densely for memory."""

    def __init__(self, what: str) -> None:
        super().__init__(
            f"The latent variables form a dense block too large to integrate out: {what}. Use "
            "fewer of them (a low-rank basis such as pm.gp.HSGP, say), or a form in which each "
            "observation depends on only a few."
        )


def pairs(counts: Array) -> tuple[Array, Array]:
    """For consecutive runs of these lengths, return every pair of positions i >= j in one run.

    Runs of lengths 2 and 1 give i = [0, 1, 1, 2] and j = [0, 0, 1, 2].
    """
    run_start = np.repeat(np.cumsum(counts) - counts, counts)
    positions = np.arange(len(run_start))
    partners = positions - run_start + 1
    i = np.repeat(positions, partners)
    first_pair = np.repeat(np.cumsum(partners) - partners, partners)
    j = run_start[i] + np.arange(len(i)) - first_pair
    return i, j


@dataclass(frozen=True)
class _PivotSet:
    """A round that is being considered. The first four fields are as in ``Round``.

    ``is_link`` marks the links among the entries that remain.
    """

    pivots: Array
    owner: Array
    neighbour: Array
    links: Array
    is_link: Array

    @cached_property
    def degrees(self) -> Array:
        return np.bincount(self.owner, minlength=len(self.pivots))

    @cached_property
    def distinct_neighbours(self) -> Array:
        return np.unique(self.neighbour)

    @property
    def indexed_work(self) -> float:
        return float(self.degrees @ (self.degrees + 1.0) / 2)

    @property
    def dense_work(self) -> float:
        square = len(self.distinct_neighbours) ** 2
        return len(self.pivots) * square / _FLOPS_PER_UPDATE + square

    @property
    def dense_is_quicker(self) -> bool:
        return self.dense_work < self.indexed_work

    @property
    def work(self) -> float:
        return min(self.indexed_work, self.dense_work)


class Elimination:
    """The order of elimination for a sparsity pattern, and where the fill-in is stored.

    Parameters
    ----------
    size
        The number of variables.
    rows, columns
        The entries below the diagonal, so that ``rows > columns``.

    Attributes
    ----------
    entries, stored
        The number of entries in the pattern, diagonal included; and that number with the fill-in.
    rounds
        The rounds, in order.
    core
        The variables that no round eliminates.
    core_places, core_rows, core_columns
        Where each entry of the core is stored, and its row and column within the core.
    cost, width
        For one matrix: the work to factorise it, and the elements in the largest array on the way.

    Raises
    ------
    TooDense
        If the factors would not fit in memory.
    """

    def __init__(self, size: int, rows: Array, columns: Array) -> None:
        self.size = size
        self.entries = size + len(rows)
        self.stored = self.entries
        self.rounds: list[Round] = []
        self.cost = float(size)

        # The entries below the diagonal that remain: their sorted keys, and where each is stored.
        keys = self._key(rows, columns)
        order = np.argsort(keys)
        self._keys = keys[order]
        self._places = size + order
        # Ties are broken by a fixed shuffle, so that a series loses a third of itself each round.
        self._shuffle = np.random.default_rng(0).permutation(size)

        remaining = np.ones(size, bool)
        while remaining.any():
            candidate = self._choose_pivots(remaining)
            if not self._is_worthwhile(candidate, int(remaining.sum())):
                break
            self._add_round(candidate)
            remaining[candidate.pivots] = False

        self.core = np.flatnonzero(remaining)
        if len(self.core) > LARGEST_CORE:
            raise TooDense(f"it has {len(self.core):,} values, and the limit is {LARGEST_CORE:,}")
        position_in_core = np.cumsum(remaining) - 1
        rows, columns = np.divmod(self._keys, size)
        self.core_places = np.r_[self.core, self._places]
        self.core_rows = position_in_core[np.r_[self.core, rows]]
        self.core_columns = position_in_core[np.r_[self.core, columns]]
        self.cost += len(self.core) ** 3 / _FLOPS_PER_UPDATE
        self.width = max(self.stored, len(self.core) ** 2, *(len(r.targets) for r in self.rounds))

    def _key(self, rows: Array, columns: Array) -> Array:
        return rows.astype(np.int64) * self.size + columns

    def _choose_pivots(self, remaining: Array) -> _PivotSet:
        """Choose variables of low degree, no two of them neighbours."""
        rows, columns = np.divmod(self._keys, self.size)
        degree = np.bincount(np.r_[rows, columns], minlength=self.size)
        chosen = remaining & (degree <= 2 * np.median(degree[remaining]) + 1)
        # Of any two neighbours, the one of higher degree waits for a later round.
        rank = degree * self.size + self._shuffle
        chosen[np.where(rank[rows] < rank[columns], columns, rows)] = False

        pivots = np.flatnonzero(chosen)
        is_link = chosen[rows] | chosen[columns]
        pivot = np.where(chosen[rows], rows, columns)[is_link]
        neighbour = np.where(chosen[rows], columns, rows)[is_link]
        order = np.lexsort([neighbour, pivot])
        return _PivotSet(
            pivots=pivots,
            owner=np.searchsorted(pivots, pivot[order]),
            neighbour=neighbour[order],
            links=self._places[is_link][order],
            is_link=is_link,
        )

    def _is_worthwhile(self, candidate: _PivotSet, left: int) -> bool:
        """Whether a round is better than sending all the ``left`` variables to the dense core."""
        count = len(candidate.pivots)
        work = candidate.work + len(self._keys)
        saved_in_core = (left**3 - (left - count) ** 3) / _FLOPS_PER_UPDATE
        # Small groups keep to rounds whatever their number, since a core loops over the batch.
        has_small_groups = len(self.rounds) < _SMALL_GROUP and _SMALL_GROUP * count >= left
        if work + _ROUND_OVERHEAD > saved_in_core and not has_small_groups:
            return False

        if candidate.work > _MOST_UPDATES:
            return False
        if candidate.dense_is_quicker and len(candidate.distinct_neighbours) > LARGEST_CORE:
            return False

        # Later rounds are no cheaper, so this one shows whether a small enough core is in reach.
        work_ahead = work * (left - LARGEST_CORE) / count
        budget = max(_MOST_UPDATES, _MOST_UPDATES_PER_ENTRY * self.entries)
        return work_ahead <= budget and self.cost / _MOST_OVERRUN <= budget

    def _add_round(self, candidate: _PivotSet) -> None:
        self._keys = self._keys[~candidate.is_link]
        self._places = self._places[~candidate.is_link]
        dense_size = len(candidate.pivots) * len(candidate.distinct_neighbours)
        if candidate.dense_is_quicker and dense_size < _MOST_UPDATES:
            self.rounds.append(self._dense_round(candidate))
        elif candidate.indexed_work <= _MOST_UPDATES:
            self.rounds.append(self._indexed_round(candidate))
        else:
            raise TooDense(f"eliminating it takes {candidate.indexed_work:.2g} indexed updates")
        self.cost += candidate.work

    def _dense_round(self, candidate: _PivotSet) -> DenseRound:
        neighbours = candidate.distinct_neighbours
        triangle = np.array(np.tril_indices(len(neighbours)))
        targets = self._locate(*neighbours[triangle])
        return DenseRound(
            candidate.pivots,
            candidate.owner,
            candidate.neighbour,
            candidate.links,
            targets,
            self.size,
            self.stored,
            width=len(neighbours),
            column=np.searchsorted(neighbours, candidate.neighbour),
            triangle=triangle,
        )

    def _indexed_round(self, candidate: _PivotSet) -> IndexedRound:
        left, right = pairs(candidate.degrees)
        targets = self._locate(candidate.neighbour[left], candidate.neighbour[right])
        return IndexedRound(
            candidate.pivots,
            candidate.owner,
            candidate.neighbour,
            candidate.links,
            targets,
            self.size,
            self.stored,
            left=left,
            right=right,
        )

    def _locate(self, rows: Array, columns: Array) -> Array:
        """Return where entries are stored, making room for those that fill in."""
        known = len(self._keys)
        off_diagonal = rows != columns
        wanted = self._key(rows[off_diagonal], columns[off_diagonal])
        keys, first, position = np.unique(
            np.r_[self._keys, wanted], return_index=True, return_inverse=True
        )
        is_fill = first >= known
        fill = int(is_fill.sum())
        places = np.empty(len(keys), np.intp)
        places[~is_fill] = self._places
        places[is_fill] = self.stored + np.arange(fill)
        self._keys = keys
        self._places = places
        self.stored += fill

        found = rows.copy()  # diagonal entry i is stored at i
        found[off_diagonal] = places[position[known:]]
        return found


class Factor:
    """The LDL' factors of a batch of matrices.

    Where a matrix is not positive definite, the factors are those of a modified one that is, so
    that they still give a direction of ascent.

    Parameters
    ----------
    plan
        The elimination for the matrices' pattern.
    matrices
        Their entries (B, entries).
    real
        The factors of A, if the matrices are A + iεX with ε tiny. Such a matrix carries the
        derivative X through to ``inverse``.

    Attributes
    ----------
    pivots
        The diagonal of D (B, size), whose product is the determinant. One at least is not positive
        for a matrix that had to be modified.
    """

    def __init__(self, plan: Elimination, matrices: Array, real: "Factor | None" = None) -> None:
        self.plan = plan
        self._real = real
        self.pivots = np.empty((len(matrices), plan.size))
        work = np.zeros((plan.stored, len(matrices)), matrices.dtype)
        work[: plan.entries] = matrices.T

        self._rounds: list[tuple[Round, Array, Array]] = []
        lost_in_rounding = EPS * np.abs(work[: plan.size].real) + _TINY_PIVOT
        for step in plan.rounds:
            pivots = work[step.pivots]
            links = work[step.links]
            self.pivots[:, step.pivots] = pivots.real.T
            modified = np.maximum(np.abs(pivots.real), _LEAST_MODIFIED_PIVOT)
            pivots = np.where(pivots.real > lost_in_rounding[step.pivots], pivots, modified)
            multipliers = links / pivots[step.owner]
            if len(links):
                work[: step.stored] -= step.schur_update(links, multipliers)
            self._rounds.append((step, pivots, multipliers))

        self._dtype = matrices.dtype
        entries = work[plan.core_places].T
        self._core = np.zeros((len(matrices), len(plan.core), len(plan.core)))
        self._core[:, plan.core_rows, plan.core_columns] = entries if real is None else entries.imag
        self._core[:, plan.core_columns, plan.core_rows] = entries if real is None else entries.imag
        self._core_roots = np.zeros(self._core.shape)
        if len(plan.core) and real is None:
            for member, matrix in enumerate(self._core):
                self._core_roots[member], self.pivots[member, plan.core] = _cholesky(matrix)

    def solve(self, b: Array) -> Array:
        """Return A⁻¹b for right-hand sides b (..., B, size)."""
        core = self.plan.core
        x = self._variables_first(b)
        for step, pivots, multipliers in self._rounds:
            if len(multipliers):
                at_pivots = x[step.pivots[step.owner]]
                x -= _add_up(step.onto_neighbours, multipliers[..., None] * at_pivots)
            x[step.pivots] /= pivots[..., None]
        if len(core):
            for member, root in enumerate(self._core_roots):
                x[core, member] = linalg.lapack.dpotrs(root.T, x[core, member])[0]
        return self._substitute_back(x).reshape(b.shape)

    def root_times(self, b: Array) -> Array:
        """Return Cb, where CC' = A⁻¹. For standard normal b, that is a draw with precision A."""
        core = self.plan.core
        x = self._variables_first(b)
        for step, pivots, _ in self._rounds:
            x[step.pivots] /= np.sqrt(pivots[..., None])
        if len(core):
            for member, root in enumerate(self._core_roots):
                x[core, member] = linalg.lapack.dtrtrs(root.T, x[core, member])[0]
        return self._substitute_back(x).reshape(b.shape)

    def _variables_first(self, b: Array) -> Array:
        """Return a copy of b with the shape (size, B, right-hand sides)."""
        return b.reshape(-1, b.shape[-2], self.plan.size).transpose(2, 1, 0).copy()

    def _substitute_back(self, x: Array) -> Array:
        """Solve with L' through the rounds, and put the variables last again."""
        for step, _, multipliers in reversed(self._rounds):
            if len(multipliers):
                at_neighbours = x[step.neighbour]
                x[step.pivots] -= _add_up(step.onto_pivots, multipliers[..., None] * at_neighbours)
        return x.transpose(2, 1, 0)

    @cached_property
    def _core_inverse(self) -> Array:
        """The inverse of the core; if that is A + iεX, it is S - iεSXS, with S that of A."""
        if self._real is not None:
            inverse = self._real._core_inverse
            return inverse - 1j * (inverse @ self._core @ inverse)
        inverse = np.zeros(self._core.shape)
        if len(self.plan.core):
            for member, root in enumerate(self._core_roots):
                upper = linalg.lapack.dpotri(root.T)[0]
                inverse[member] = upper + np.triu(upper, 1).T
        return inverse

    def inverse(self) -> Array:
        """Return the entries (B, entries) of the inverses that lie in the pattern.

        This is Takahashi's recurrence (Erisman and Tinney, 1975). It undoes the rounds from the
        last: if S is the inverse among a round's neighbours, the inverse is -SL at the links and
        D⁻¹ + L'SL at the pivots.
        """
        plan = self.plan
        inverse = np.zeros((plan.stored, len(self.pivots)), self._dtype)
        inverse[plan.core_places] = self._core_inverse[:, plan.core_rows, plan.core_columns].T
        for step, pivots, multipliers in reversed(self._rounds):
            inverse[step.pivots] = 1 / pivots
            if len(multipliers):
                inverse[step.links] = -step.inverse_times(inverse, multipliers)
                inverse[step.pivots] -= step.onto_pivots @ (multipliers * inverse[step.links])
        return inverse[: plan.entries].T


def _add_up(onto: sparse.csr_array, parts: Array) -> Array:
    """Multiply by a summing matrix along the first axis."""
    return (onto @ parts.reshape(len(parts), -1)).reshape(-1, *parts.shape[1:])


def _cholesky(matrix: Array) -> tuple[Array, Array]:
    """Return a lower Cholesky factor and its pivots.

    A matrix that is not positive definite has its diagonal raised until it is, and pivots of zero.
    """
    size = len(matrix)
    if not np.isfinite(matrix).all():
        return np.full(matrix.shape, np.nan), np.full(size, np.nan)
    upper, failed = linalg.lapack.dpotrf(matrix)
    if not failed:
        return upper.T, np.diag(upper) ** 2
    lowest = linalg.eigvalsh(matrix, subset_by_index=[0, 0])[0]
    shift = 2 * abs(lowest) + _RELATIVE_SHIFT * np.abs(matrix).max() + _LEAST_MODIFIED_PIVOT
    upper, _ = linalg.lapack.dpotrf(matrix + shift * np.eye(size))
    return upper.T, np.zeros(size)
