"""LDL' factors of a batch of symmetric matrices that share one sparsity pattern.

Each round eliminates, all at once, a set of variables of which no two are neighbours. Independent
groups then take as many rounds as a group has dimensions, nested factors a few more, and a series
the logarithm of its length. What crossed factors leave is a dense core, which goes to LAPACK.

A matrix is an array (B, entries): the diagonal first, then each entry below it once.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import linalg, sparse

from ppmle.core.likelihood import EPS, Array
from ppmle.errors import ModelError

LARGEST_CORE = 5000
_MOST_UPDATES = 30_000_000
# One indexed update costs as much as this many operations within LAPACK.
_INDEXED = 100
_CALLS = 2000  # and the NumPy calls of one round, as much as this many updates
_FEW = 4


class TooDense(ModelError):
    """The latent variables are tied together too densely for memory."""

    def __init__(self, what: str) -> None:
        super().__init__(
            f"The latent variables form a dense block too large to integrate out: {what}. Use "
            "fewer of them (a low-rank basis such as pm.gp.HSGP, say), or a form in which each "
            "observation depends on only a few."
        )


def adder(targets: Array, size: int) -> sparse.csr_array:
    """Return the matrix that adds each row of its operand to the row that ``targets`` names."""
    count = len(targets)
    return sparse.csc_array((np.ones(count), targets, np.arange(count + 1)), (size, count)).tocsr()


def pairs(counts: Array) -> tuple[Array, Array]:
    """For consecutive runs of these lengths, return every i >= j that share a run."""
    first = np.repeat(np.cumsum(counts) - counts, counts)
    rank = np.arange(len(first)) - first + 1
    i = np.repeat(np.arange(len(first)), rank)
    return i, first[i] + np.arange(len(i)) - np.repeat(np.cumsum(rank) - rank, rank)


@dataclass(frozen=True)
class _Round:
    """Pivots, their links to the variables that remain, and the entries that they update.

    Link l joins pivot number ``owner[l]`` to the variable ``other[l]``, and is stored at
    ``links[l]``. Links ``left[t]`` and ``right[t]`` share a pivot and update ``targets[t]``.
    """

    pivots: Array
    owner: Array
    other: Array
    links: Array
    left: Array
    right: Array
    targets: Array
    size: int
    stored: int

    @cached_property
    def onto_pivots(self) -> sparse.csr_array:
        return adder(self.owner, len(self.pivots))

    @cached_property
    def onto_others(self) -> sparse.csr_array:
        return adder(self.other, self.size)

    @cached_property
    def _products(self) -> tuple[sparse.csr_array, sparse.csr_array, sparse.csr_array]:
        onto_right = adder(self.right, len(self.links))
        onto_right.data *= (self.left != self.right)[onto_right.indices]
        return adder(self.targets, self.stored), adder(self.left, len(self.links)), onto_right

    def update(self, links: Array, multipliers: Array) -> Array:
        """Return what eliminating the pivots takes from each stored entry."""
        return self._products[0] @ (links.take(self.left, 0) * multipliers.take(self.right, 0))

    def spread(self, inverse: Array, multipliers: Array) -> Array:
        """Multiply each pivot's multipliers by the inverse among its neighbours."""
        _, onto_left, onto_right = self._products
        known = inverse.take(self.targets, 0)
        return onto_left @ (known * multipliers.take(self.right, 0)) + onto_right @ (
            known * multipliers.take(self.left, 0)
        )


@dataclass(frozen=True)
class _WideRound(_Round):
    """A round whose pivots each meet much of what remains, so that dense products are quicker.

    ``left`` and ``right`` hold each link's column and the ``targets``' places in a square array.
    """

    width: int = 0

    def _dense(self, values: Array) -> Array:
        full = np.zeros((values.shape[1], len(self.pivots), self.width), values.dtype)
        full[:, self.owner, self.left] = values.T
        return full

    def update(self, links: Array, multipliers: Array) -> Array:
        result = np.zeros((self.stored, links.shape[1]), links.dtype)
        result[self.targets] = (self._dense(links).mT @ self._dense(multipliers))[:, *self.right].T
        return result

    def spread(self, inverse: Array, multipliers: Array) -> Array:
        known = np.zeros((inverse.shape[1], self.width, self.width), inverse.dtype)
        known[:, *self.right] = known[:, *self.right[::-1]] = inverse[self.targets].T
        return (self._dense(multipliers) @ known)[:, self.owner, self.left].T


class Elimination:
    """The order of elimination for a pattern: ``rows`` > ``columns`` are its entries."""

    def __init__(self, size: int, rows: Array, columns: Array) -> None:
        self.size, self.entries = size, size + len(rows)
        self.stored, self.rounds, self.cost = self.entries, list[_Round](), float(size)
        keys = rows.astype(np.int64) * size + columns
        order = np.argsort(keys)
        self._keys, self._places = keys[order], size + order
        # Ties are broken by a fixed shuffle, so that a series loses a third of itself each round.
        self._shuffle = np.random.default_rng(0).permutation(size)
        remaining = np.ones(size, bool)
        while remaining.any() and self._eliminate(remaining):
            pass
        self.core = np.flatnonzero(remaining)
        if len(self.core) > LARGEST_CORE:
            raise TooDense(f"it has {len(self.core):,} values, and the limit is {LARGEST_CORE:,}")
        number = np.cumsum(remaining) - 1
        self.core_places = np.r_[self.core, self._places]
        self.core_rows, self.core_columns = (
            number[np.r_[self.core, x]] for x in np.divmod(self._keys, size)
        )
        self.cost += len(self.core) ** 3 / _INDEXED
        self.width = max(self.stored, len(self.core) ** 2, *(len(r.targets) for r in self.rounds))

    def _choose(self, remaining: Array, rows: Array, columns: Array) -> Array:
        """Mark variables of low degree, no two of them neighbours."""
        degree = np.bincount(np.r_[rows, columns], minlength=self.size)
        rank = degree * self.size + self._shuffle
        chosen = remaining & (degree <= 2 * np.median(degree[remaining]) + 1)
        chosen[np.where(rank[rows] < rank[columns], columns, rows)] = False
        return chosen

    def _eliminate(self, remaining: Array) -> bool:
        """Add a round, unless a dense core would be quicker or the only way."""
        rows, columns = np.divmod(self._keys, self.size)
        chosen = self._choose(remaining, rows, columns)
        pivots, left_over = np.flatnonzero(chosen), int(remaining.sum())
        cut = chosen[rows] | chosen[columns]
        own, other = np.where(chosen[rows], [rows, columns], [columns, rows])[:, cut]
        order = np.lexsort([other, own])
        owner, other, links = np.searchsorted(pivots, own[order]), other[order], self._places[cut]
        counts = np.bincount(owner, minlength=len(pivots))
        updates = float(counts @ (counts + 1.0) / 2)
        met = np.unique(other)
        wide = len(pivots) * len(met) ** 2 / _INDEXED + len(met) ** 2
        work = min(updates, wide)
        saved = (left_over**3 - (left_over - len(pivots)) ** 3) / _INDEXED
        # Small groups keep to rounds whatever their number, since a core loops over the batch.
        grouped = len(self.rounds) < _FEW and _FEW * len(pivots) >= left_over
        if work + len(self._keys) + _CALLS > saved and not grouped:
            return False
        if work > _MOST_UPDATES or (wide < updates and len(met) > LARGEST_CORE):
            return False
        # Later rounds are no cheaper, so this one shows whether a small enough core is in reach.
        ahead = (work + len(self._keys)) * (left_over - LARGEST_CORE) / len(pivots)
        if max(ahead, self.cost / 3) > max(_MOST_UPDATES, 40 * self.entries):
            return False
        self._keys, self._places = self._keys[~cut], self._places[~cut]
        head = pivots, owner, other, links[order]
        if wide < updates and len(pivots) * len(met) < _MOST_UPDATES:
            below = np.array(np.tril_indices(len(met)))
            targets, column = self._locate(*met[below]), np.searchsorted(met, other)
            made: _Round = _WideRound(
                *head, column, below, targets, self.size, self.stored, len(met)
            )
        elif updates <= _MOST_UPDATES:
            left, right = pairs(counts)
            targets = self._locate(other[left], other[right])
            made = _Round(*head, left, right, targets, self.size, self.stored)
        else:
            raise TooDense(f"eliminating it takes {updates:.2g} indexed updates")
        self.rounds.append(made)
        self.cost += work
        remaining[pivots] = False
        return True

    def _locate(self, rows: Array, columns: Array) -> Array:
        """Return where entries are stored, making room for those that fill in."""
        off = rows != columns
        wanted = rows[off].astype(np.int64) * self.size + columns[off]
        keys, first, which = np.unique(
            np.r_[self._keys, wanted], return_index=True, return_inverse=True
        )
        old = first < len(self._keys)
        places = np.empty(len(keys), np.intp)
        places[old], places[~old] = self._places, self.stored + np.arange((~old).sum())
        found = rows.copy()
        found[off] = places[which[len(self._keys) :]]
        self._keys, self._places, self.stored = keys, places, self.stored + int((~old).sum())
        return found


class Factor:
    """The factors of matrices (B, entries). A complex matrix carries a derivative of a real one.

    Where a matrix is not positive definite, the factors are those of one that is, so that they
    still give a direction of ascent; ``pivots`` (B, size) then has one that is not positive.
    """

    def __init__(self, plan: Elimination, matrices: Array) -> None:
        self.plan = plan
        work = np.zeros((plan.stored, len(matrices)), matrices.dtype)
        work[: plan.entries] = matrices.T
        self.pivots = np.empty((len(matrices), plan.size))
        least = EPS * np.abs(work[: plan.size].real) + 1e-300
        self._rounds = []
        for step in plan.rounds:
            pivots, links = work[step.pivots], work[step.links]
            self.pivots[:, step.pivots] = pivots.real.T
            mended = np.maximum(np.abs(pivots.real), 1e-3)
            pivots = np.where(pivots.real > least[step.pivots], pivots, mended)
            multipliers = links / pivots[step.owner]
            if len(links):
                work[: step.stored] -= step.update(links, multipliers)
            self._rounds.append((step, pivots, multipliers))
        core = np.zeros((len(matrices), len(plan.core), len(plan.core)), matrices.dtype)
        values = work[plan.core_places].T
        core[:, plan.core_rows, plan.core_columns] = values
        core[:, plan.core_columns, plan.core_rows] = values
        self._core, self._roots = core, np.zeros(core.shape)
        for member, matrix in enumerate(core.real if len(plan.core) else ()):
            self._roots[member], self.pivots[member, plan.core] = _cholesky(matrix)

    def solve(self, b: Array) -> Array:
        """Solve for right-hand sides (..., B, size)."""
        plan, count = self.plan, b.shape[-2]
        x = b.reshape(-1, count, plan.size).transpose(2, 1, 0).copy()

        def add(onto: sparse.csr_array, parts: Array) -> Array:
            return (onto @ parts.reshape(len(parts), x[0].size)).reshape(-1, *x.shape[1:])

        for step, _, multipliers in self._rounds:
            if len(multipliers):
                x -= add(step.onto_others, multipliers[..., None] * x[step.pivots[step.owner]])
        for member, root in enumerate(self._roots if len(plan.core) else ()):
            x[plan.core, member] = linalg.lapack.dpotrs(root.T, x[plan.core, member])[0]
        for step, pivots, multipliers in reversed(self._rounds):
            x[step.pivots] /= pivots[..., None]
            if len(multipliers):
                x[step.pivots] -= add(step.onto_pivots, multipliers[..., None] * x[step.other])
        return x.transpose(2, 1, 0).reshape(b.shape)

    @cached_property
    def _core_inverse(self) -> Array:
        """The inverse of the core; if that is A + iεD, it is S - iεSDS, with S that of A."""
        inverse = np.zeros(self._core.shape)
        for member, root in enumerate(self._roots if len(self.plan.core) else ()):
            upper = linalg.lapack.dpotri(root.T)[0]
            inverse[member] = upper + np.triu(upper, 1).T
        if np.iscomplexobj(self._core):
            return inverse - 1j * (inverse @ np.ascontiguousarray(self._core.imag) @ inverse)
        return inverse

    def inverse(self) -> Array:
        """Return the entries of the inverses that lie in the pattern, by Takahashi's recurrence."""
        plan = self.plan
        found = np.zeros((plan.stored, len(self.pivots)), self._core.dtype)
        found[plan.core_places] = self._core_inverse[:, plan.core_rows, plan.core_columns].T
        for step, pivots, multipliers in reversed(self._rounds):
            found[step.pivots] = 1 / pivots
            if len(multipliers):
                found[step.links] = -step.spread(found, multipliers)
                found[step.pivots] -= step.onto_pivots @ (multipliers * found[step.links])
        return found[: plan.entries].T


def _cholesky(matrix: Array) -> tuple[Array, Array]:
    """Return a lower factor and its pivots; if there is none, a damped matrix's and zeros."""
    if not np.isfinite(matrix).all():
        return np.full(matrix.shape, np.nan), np.full(len(matrix), np.nan)
    upper, failed = linalg.lapack.dpotrf(matrix)
    if not failed:
        return upper.T, np.diag(upper) ** 2
    lowest = linalg.eigvalsh(matrix, subset_by_index=[0, 0])[0]
    shift = 2 * abs(lowest) + 1e-10 * np.abs(matrix).max() + 1e-3
    return linalg.lapack.dpotrf(matrix + shift * np.eye(len(matrix)))[0].T, np.zeros(len(matrix))
