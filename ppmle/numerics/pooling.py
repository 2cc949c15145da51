"""Many data sets taken as one, whose maximum is the value that their estimates tend to."""

import numpy as np

from ppmle.core.likelihood import Array, Likelihood


class Pooled(Likelihood):
    """The sum of a likelihood over all its data sets, each of which counts as one row."""

    def __init__(self, base: Likelihood) -> None:
        self.base, self.rows, self.nonsmooth = base, len(base.lower), base.nonsmooth
        self.lower, self.upper = base.lower.max(0, keepdims=True), base.upper.min(0, keepdims=True)
        self.cost = base.cost * self.rows
        self.barrier = None if base.barrier is None else Pooled(base.barrier)

    def _each(self, u: Array) -> tuple[Array, Array]:
        return np.repeat(u, self.rows, 0), np.tile(np.arange(self.rows), len(u))

    def _split(self, x: Array) -> Array:
        return x.reshape(len(x) // self.rows, self.rows, *x.shape[1:])

    def value(self, u: Array, data_index: Array) -> Array:
        total = self._split(self.base.value(*self._each(u))).sum(1)
        return np.where(np.isnan(total), -np.inf, total)

    def gradient(self, u: Array, data_index: Array) -> Array:
        return self.scores(u, data_index).sum(1)

    def derivatives(self, u: Array, data_index: Array) -> tuple[Array, Array]:
        gradient, hessian = self.base.derivatives(*self._each(u))
        return self._split(gradient).sum(1), self._split(hessian).sum(1)

    def curvature(self, u: Array, data_index: Array, basis: Array) -> Array:
        turned = self.base.curvature(*self._each(u), np.repeat(basis, self.rows, 0))
        return self._split(turned).sum(1)

    def scores(self, u: Array, data_index: Array) -> Array:
        return self._split(self.base.gradient(*self._each(u)))

    def noise(self, u: Array, data_index: Array) -> Array:
        return self._split(self.base.noise(*self._each(u))).sum(1)
