"""Firth's moments by simulation, for independent rows that have no formula and no integral.

Every point uses the same random numbers, so the result is a function of the point alone.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from ppmle.core.likelihood import Array, Likelihood
from ppmle.core.model import Model
from ppmle.errors import InferenceError, ModelError

# The adjustment's Monte Carlo error, in standard errors, is about p / √(the rows drawn in all).
_ROWS_DRAWN = 200_000
_FEWEST_DATA_SETS = 20
_ROWS_AT_ONCE = 50_000
_STEP = 1e-4  # in standard errors, for the second derivatives
_SEED = 0


@dataclass(frozen=True)
class SimulatedMoments:
    """``FirthMoments``, as averages over data sets drawn from the model."""

    model: Model

    @property
    def data_sets(self) -> int:
        """How many are drawn at each point."""
        return max(_ROWS_DRAWN // self.model.likelihood.rows, _FEWEST_DATA_SETS)

    def _drawn(self, u: Array) -> Iterator[Likelihood]:
        """Yield the likelihoods of all the data sets drawn at ``u`` (p,), a batch at a time."""
        model = self.model
        rng = np.random.default_rng(_SEED)
        size = max(_ROWS_AT_ONCE // model.likelihood.rows, 1) if model.takes_batches else 1
        for first in range(0, self.data_sets, size):
            count = min(size, self.data_sets - first)
            try:
                data = model.generator().draw(model.coordinates.to_point(u), count, rng)
            except ModelError as error:
                raise InferenceError(f"Firth's adjustment must be simulated. {error}") from None
            yield model.likelihood_of("values", data)

    def information(self, u: Array, basis: Array, weights: Array) -> Array:
        weights = np.broadcast_to(weights, (len(u), weights.shape[1]))
        found = np.zeros((len(u), basis.shape[-1], basis.shape[-1]))
        for k, point in enumerate(u):
            for drawn in self._drawn(point):
                scores = _scores(drawn, point, basis[k])
                found[k] += np.einsum("dri,r,drj->ij", scores, weights[k], scores, optimize=True)
        return found / self.data_sets

    def adjustment(self, u: Array, root: Array, weights: Array) -> Array:
        weights = np.broadcast_to(weights, (len(u), weights.shape[1]))
        found = np.zeros((len(u), root.shape[-1]))
        for k, point in enumerate(u):
            for drawn in self._drawn(point):
                scores = _scores(drawn, point, root[k])
                trace = (scores**2).sum(-1)
                for j, column in enumerate(root[k].T):
                    ahead = _scores(drawn, point + _STEP * column, column[:, None])
                    trace += (ahead[..., 0] - scores[..., j]) / _STEP
                found[k] += np.einsum("dr,dri->i", trace * weights[k], scores)
        return found / (2 * self.data_sets)


def _scores(drawn: Likelihood, u: Array, basis: Array) -> Array:
    """Return the scores (data sets, rows, k) at one point."""
    count = len(drawn.lower)
    return drawn.scores_along(np.tile(u, (count, 1)), np.arange(count), basis)
