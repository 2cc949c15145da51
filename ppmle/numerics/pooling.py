"""Many data sets taken as one, whose maximum is the value that their estimates tend to.

The mean log-likelihood over simulated data sets estimates the expected log-likelihood. Its maximum
is the true value if the model is right, and otherwise the pseudo-true value: the one nearest to the
truth in Kullback-Leibler divergence (White, 1982).
"""

import numpy as np

from ppmle.core.likelihood import Array, Likelihood


class Pooled(Likelihood):
    """The sum of the likelihood ``base`` over all its data sets.

    The result has one data set, in which each of the original ones counts as a row. Its bounds are
    the tightest of theirs.
    """

    def __init__(self, base: Likelihood) -> None:
        self.base = base
        self.rows = len(base.lower)
        self.nonsmooth = base.nonsmooth
        self.lower = base.lower.max(0, keepdims=True)
        self.upper = base.upper.min(0, keepdims=True)
        self.cost = base.cost * self.rows
        self.barrier = None if base.barrier is None else Pooled(base.barrier)

    def _on_every_data_set(self, u: Array) -> tuple[Array, Array]:
        """Pair each point with each data set, as one batch for ``base``."""
        return np.repeat(u, self.rows, 0), np.tile(np.arange(self.rows), len(u))

    def _by_data_set(self, x: Array) -> Array:
        """Reshape the results for such a batch to (B, data sets, ...)."""
        return x.reshape(len(x) // self.rows, self.rows, *x.shape[1:])

    def _total(self, x: Array) -> Array:
        return self._by_data_set(x).sum(1)

    def value(self, u: Array, data_index: Array) -> Array:
        total = self._total(self.base.value(*self._on_every_data_set(u)))
        return np.where(np.isnan(total), -np.inf, total)

    def gradient(self, u: Array, data_index: Array) -> Array:
        return self.scores(u, data_index).sum(1)

    def derivatives(self, u: Array, data_index: Array) -> tuple[Array, Array]:
        gradient, hessian = self.base.derivatives(*self._on_every_data_set(u))
        return self._total(gradient), self._total(hessian)

    def curvature(self, u: Array, data_index: Array, basis: Array) -> Array:
        bases = np.repeat(basis, self.rows, 0)
        return self._total(self.base.curvature(*self._on_every_data_set(u), bases))

    def scores(self, u: Array, data_index: Array) -> Array:
        return self._by_data_set(self.base.gradient(*self._on_every_data_set(u)))

    def noise(self, u: Array, data_index: Array) -> Array:
        return self._total(self.base.noise(*self._on_every_data_set(u)))
