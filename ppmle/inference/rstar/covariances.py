"""The covariances that stand in for r*'s derivatives in the sample space.

They are taken over data drawn at the estimate û, between its score and what is found at a
restricted estimate ũ. Where they have no formula and no integral they are simulated, as in Pierce
and Bellio (International Statistical Review 85, 2017).
"""

from dataclasses import dataclass

import numpy as np

from ppmle.core.likelihood import Array, Likelihood, Problem
from ppmle.core.model import Model
from ppmle.errors import InferenceError, InputError, ModelError
from ppmle.numerics.batches import Batched
from ppmle.numerics.search.refitting import Streams

# The scores at ũ are in effect regressed on those at û, which they follow closely. So these many
# data sets leave an error in r* of about 0.01, and less as the data grow.
_MOST_DATA_SETS = 2000
_FEWEST_DATA_SETS = 200
_DATA_SETS_PER_COORDINATE = 10
_OPERATIONS = 4e7  # in one value of all the data sets, unless that would leave too few
_MOST_VALUES = 100_000_000  # in all the data sets, which then take 800 MB


@dataclass
class Covariances(Batched):
    """Those of U(û) with itself, with U(ũ) (each B, p, p), and with log L(û) / L(ũ) (B, p)."""

    information: Array
    with_score: Array
    with_ratio: Array


@dataclass(frozen=True)
class _Simulated:
    """Data sets drawn at one member's estimate, with their log-likelihoods and scores there."""

    member: int
    likelihood: Likelihood
    values: Array
    scores: Array


class ScoreCovariances:
    """Finds them for a batch of estimates ``u`` (B, p), along the columns of ``root``."""

    def __init__(
        self, model: Model, problem: Problem, u: Array, root: Array, streams: Streams
    ) -> None:
        self._model = model
        self._problem = problem
        self._u = u
        self._root = root
        self._streams = streams
        self._sample: _Simulated | None = None
        self.data_sets = 0  # how many were simulated for an estimate; none if all were exact

    def at(self, members: Array, restricted: Array) -> Covariances:
        """Return them for some members (N,), each with a restricted estimate (N, p)."""
        count, size = restricted.shape
        found = Covariances(
            np.full((count, size, size), np.nan),
            np.full((count, size, size), np.nan),
            np.full((count, size), np.nan),
        )
        moments = self._model.score_moments
        if moments is not None:
            u = self._u[members]
            root = self._root[members]
            weights = self._problem.likelihood.weights(self._problem.data_index[members])
            found = Covariances(
                moments.information(u, root, weights),
                *moments.covariances(u, restricted, root, weights),
            )
        unknown = np.flatnonzero(~np.isfinite(found.information).all((1, 2)))
        for k in unknown[np.argsort(members[unknown], kind="stable")]:
            found[k] = self._simulated(members[k], restricted[k])
        return found

    def _simulated(self, member: int, restricted: Array) -> Covariances:
        if self._sample is None or self._sample.member != member:
            likelihood = self._drawn(member)
            at_estimate = self._measured(likelihood, member, self._u[member])
            self._sample = _Simulated(member, likelihood, *at_estimate)
        sample = self._sample
        values, scores = self._measured(sample.likelihood, member, restricted)
        centred = (sample.scores - sample.scores.mean(0)).T / len(values)
        return Covariances(
            centred @ sample.scores, centred @ scores, centred @ (sample.values - values)
        )

    def _measured(self, likelihood: Likelihood, member: int, u: Array) -> tuple[Array, Array]:
        """Return each data set's log-likelihood at ``u`` (p,), and its score along the root."""
        data_index = np.arange(len(likelihood.lower))
        points = np.tile(u, (len(data_index), 1))
        gradients = likelihood.gradient(points, data_index)
        return likelihood.value(points, data_index), gradients @ self._root[member]

    def _drawn(self, member: int) -> Likelihood:
        try:
            model = self._model.with_rows_repeated()
            self.data_sets = _affordable_data_sets(model)
            point = model.coordinates.to_point(self._u[member])
            data = model.generator().draw(point, self.data_sets, self._streams(member))
        except (InputError, ModelError) as error:
            raise InferenceError(
                f'r* must be simulated for this model. {error} Or use method="profile".'
            ) from None
        return model.likelihood_of("values", data)


def _affordable_data_sets(model: Model) -> int:
    if not model.takes_batches:
        raise ModelError("But its data decide its shapes, so cannot be replaced.")
    fewest = max(_FEWEST_DATA_SETS, _DATA_SETS_PER_COORDINATE * model.coordinates.size)
    count = max(fewest, int(min(_OPERATIONS / model.likelihood.cost, _MOST_DATA_SETS)))
    if fewest * model.data_size > _MOST_VALUES:
        raise ModelError(f"But {fewest:,} data sets would have over {_MOST_VALUES:,} values.")
    return min(count, _MOST_VALUES // model.data_size)
