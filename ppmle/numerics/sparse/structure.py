"""Which coordinates are effects, and what follows from the rows that read each."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import sparse

from ppmle.core.likelihood import Array, Likelihood, SparseForm
from ppmle.numerics.integration.elimination import Elimination
from ppmle.numerics.sparse.factors import Factors


@dataclass(frozen=True)
class Blocks:
    """Sets of effects that share no addend, so that each can be moved and judged by itself.

    Attributes
    ----------
    of_effect, of_addend
        The block of each effect (e,) and of each addend (R,); ``count`` for what is in none.
    """

    count: int
    of_effect: Array
    of_addend: Array

    def over_effects(self, values: Array) -> Array:
        """Add up a value for each effect, by block (count + 1,)."""
        return np.bincount(self.of_effect, values, self.count + 1)

    def over_addends(self, values: Array) -> Array:
        """Add up a value for each addend, by block (count + 1,)."""
        return np.bincount(self.of_addend, values, self.count + 1)


class EffectStructure:
    """One data set's likelihood with its sparse form, and the order in which to eliminate.

    Attributes
    ----------
    effects, common
        The positions of the two kinds of coordinate.
    lower, upper
        The bounds (e,) on the effects.

    Raises
    ------
    TooDense
        If the factors would not fit in memory.
    """

    def __init__(self, likelihood: Likelihood, form: SparseForm) -> None:
        self.likelihood = likelihood
        self.form = form
        self.effects = form.effects
        self.size = likelihood.lower.shape[1]
        self.common = np.setdiff1d(np.arange(self.size), form.effects)
        self.lower = likelihood.lower[0, form.effects]
        self.upper = likelihood.upper[0, form.effects]
        self.places = np.array([form.rows, form.columns], np.intp)
        self.plan = Elimination(len(form.effects), form.rows, form.columns)

    def factorise(self, entries: Array, free: Array, order: Array | None = None) -> Factors:
        """Return the factors of a matrix with the pattern of the effects' Hessian."""
        return Factors(self.plan, self.places, entries, free, order)

    def with_effects(self, u: Array, effects: Array) -> Array:
        """Return the point ``u`` (p,) with other effects (e,)."""
        moved = u.copy()
        moved[self.effects] = effects
        return moved

    @cached_property
    def singles(self) -> list[Blocks]:
        """For each colour, a block for each of its effects."""
        marks = self.form.colours == np.arange(self.form.colours.max() + 1)[:, None]
        return [self._blocks(np.where(own, np.cumsum(own) - 1, -1)) for own in marks]

    @cached_property
    def groups(self) -> Blocks:
        """The connected sets of effects."""
        from scipy.sparse.csgraph import connected_components  # slow to load

        addend, effect = self.form.readers
        size = len(self.effects)
        # To connect the effects of an addend, it is enough to link each to one of them.
        one = np.zeros(self.form.count, np.intp)
        one[addend] = effect
        links = sparse.coo_array((np.ones(len(effect), bool), (one[addend], effect)), (size, size))
        return self._blocks(connected_components(links, directed=False)[1])

    def _blocks(self, labels: Array) -> Blocks:
        count = int(labels.max()) + 1
        addend, effect = self.form.readers[:, labels[self.form.readers[1]] >= 0]
        of_addend = np.full(self.form.count, count)
        of_addend[addend] = labels[effect]
        return Blocks(count, np.where(labels < 0, count, labels), of_addend)
