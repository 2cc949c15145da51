"""The moments of a whole model's score: the sum of those of its observed variables."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from ppmle.core.likelihood import Array
from ppmle.core.score_moments import ScoreMoments
from ppmle.errors import InferenceError
from ppmle.reader.interval_censoring import interval_censored
from ppmle.reader.rows.distribution import TracedRows, known_with
from ppmle.reader.rows.expected_loglik import ExpectedLoglik, has_formula
from ppmle.reader.rows.row_model import TracedRowModel
from ppmle.reader.score_moments.integrated import IntegratedMoments


@dataclass(frozen=True)
class _Summed:
    """Independent parts, each with so many ``rows`` of the weights."""

    parts: Sequence[ScoreMoments]
    rows: Sequence[int]

    def _each(self, weights: Array) -> Iterator[tuple[ScoreMoments, Array]]:
        return zip(self.parts, np.split(weights, np.cumsum(self.rows)[:-1], 1))

    def information(self, u: Array, basis: Array, weights: Array) -> Array:
        return np.sum([part.information(u, basis, own) for part, own in self._each(weights)], 0)

    def adjustment(self, u: Array, root: Array, weights: Array) -> Array:
        return np.sum([part.adjustment(u, root, own) for part, own in self._each(weights)], 0)

    def covariances(
        self, u: Array, other: Array, basis: Array, weights: Array
    ) -> tuple[Array, Array]:
        pairs = [part.covariances(u, other, basis, own) for part, own in self._each(weights)]
        with_score, with_ratio = zip(*pairs)
        return np.sum(with_score, 0), np.sum(with_ratio, 0)


def exact_moments(scope: TracedRowModel) -> ScoreMoments | None:
    """Return the moments, or None unless every variable has a formula or an integral for them."""
    spec = scope.spec
    if spec.latents or spec.potentials or interval_censored(spec):
        return None
    parts: list[ScoreMoments] = []
    for observed in spec.observed:
        if observed.is_series or observed.conditional or observed.present is not None:
            return None
        if has_formula(observed):
            parts.append(ExpectedLoglik(observed, known_with(scope, {}), scope.u))
            continue
        try:
            parts.append(IntegratedMoments(TracedRows(scope, observed)))
        except InferenceError:  # its rows are not single numbers
            return None
    return _Summed(parts, [observed.rows for observed in spec.observed])
