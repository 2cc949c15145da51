"""Standard errors of predicted values, by the delta method.

With random effects the variance has two parts: that of the effects given the parameters, and that
of the parameters with the effects' modes following them (Kass and Steffey, JASA 84, 1989). The
first is taken from a sparse Jacobian, so that the number of effects sets no limit.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse

from ppmle.core.abilities import PredictedRows, PredictedVariable, RowEffects
from ppmle.core.conditional import EffectChoice
from ppmle.core.likelihood import Array, Quantities
from ppmle.errors import InputError
from ppmle.fitting.maximum import Maximum, along_every_column
from ppmle.inference.covariances.kinds import coordinate_root
from ppmle.inference.covariances.sparse import errors_with_effects
from ppmle.inference.predictions.averaging import Rule, settled_rule
from ppmle.inference.predictions.rows import FittedRows, determined
from ppmle.numerics.satterthwaite import NO_SHARE

Batched = Callable[[Array], Array]  # from points (B, q) to values (B, M)

_STEP = 1e-4  # in standard errors, for central differences
_LEAST_SCALE = 1e-6  # of a coordinate's size: a step must be well above its rounding
_VALUES_AT_ONCE = 1_000_000
_MOST_SLOPES = 100_000_000  # rows × coordinates: 800 MB


@dataclass(frozen=True)
class PredictedValues:
    """M values, as functions of the coordinates of the parameters and the fitted effects.

    Attributes
    ----------
    at
        The values at a point (q,).
    along
        Their derivatives (M, k) at the estimate, along the columns of a basis (q, k).
    jacobian
        Their derivatives (M, n) there in the fitted effects.
    """

    at: Callable[[Array], Array]
    along: Callable[[Array], Array]
    jacobian: sparse.csr_array

    def averaged(self, weights: Array) -> "PredictedValues":
        """Return the weighted mean of each run of consecutive values."""
        runs = sparse.eye_array(self.jacobian.shape[0] // len(weights))
        matrix = sparse.csr_array(sparse.kron(runs, weights[None] / weights.sum(), "csr"))
        matrix.eliminate_zeros()
        return PredictedValues(
            lambda point: matrix @ self.at(point),
            lambda basis: matrix @ self.along(basis),
            matrix @ self.jacobian,
        )

    def __sub__(self, other: "PredictedValues") -> "PredictedValues":
        return PredictedValues(
            lambda point: self.at(point) - other.at(point),
            lambda basis: self.along(basis) - other.along(basis),
            self.jacobian - other.jacobian,
        )


class DeltaMethod:
    """A fit with one choice of effects, and one kind of covariance.

    Attributes
    ----------
    root
        A root (q, k) of the covariance that the parameters give their coordinates and the modes.
    sparse
        The rest of the covariance, in a fit with very many fixed effects.
    """

    def __init__(self, maximum: Maximum, effects: EffectChoice, kind: str, groups: Any) -> None:
        self.maximum = maximum
        self.fitted = FittedRows.of(maximum, effects)
        self.u = self.fitted.u[0]
        self.sparse = maximum.sparse_covariance if kind == "hessian" and groups is None else None
        root = coordinate_root(maximum, kind, groups) if self.sparse is None else self.sparse.shared
        self.root = self.fitted.root(root)
        self._has_degrees = kind == "hessian" and maximum.has_degrees

    def degrees(self, predicted: PredictedValues) -> Array:
        """Return the degrees of freedom (M,) of the values' errors.

        They are finite only for a value that REML's coefficients alone decide.
        """
        if not self._has_degrees:
            return np.full(predicted.jacobian.shape[0], np.inf)
        slopes = along_every_column(predicted.along(self.root), self.maximum.solution.root[0])
        degrees = self.maximum.degrees(slopes)
        if self.fitted.given is not None:
            of_effects = np.sqrt(self.fitted.given.variances(predicted.jacobian))
            degrees[of_effects > NO_SHARE * np.linalg.norm(slopes, axis=1)] = np.inf
        return degrees

    def estimated(self, predicted: PredictedValues) -> tuple[Array, Array, Array]:
        """Return the values, their standard errors, and which of them the data determine."""
        values = predicted.at(self.u)
        if values.size * self.root.shape[1] > _MOST_SLOPES:
            raise InputError(f"{values.size:,} rows are too many at once. Predict them in parts.")
        errors = errors_with_effects(self.sparse, predicted.along(self.root), predicted.along)
        if self.fitted.given is not None:
            errors = np.hypot(errors, np.sqrt(self.fitted.given.variances(predicted.jacobian)))
        known, errors = determined(self.maximum, self.u, predicted.at, values, errors)
        return np.where(known, values, np.nan), errors, known

    def centred(self, point: Array, effects: RowEffects | None) -> Array:
        """Extend a point (q,) by any new effects, at their medians."""
        if effects is None:
            return point
        return self._with_new(point, effects, np.zeros((1, effects.dimensions)))[0]

    def _with_new(self, point: Array, effects: RowEffects, normals: Array) -> Array:
        new = effects.new(point[: self.maximum.u.size], normals)
        return np.hstack([np.broadcast_to(point, (len(new), len(point))), new])

    # What can be predicted.

    def means(self, predicted: PredictedRows) -> PredictedValues:
        """Return the rows' means."""
        rows = predicted.rows
        return self._values(rows.means, lambda *at: rows.mean(*at)[1], predicted.effects)

    def quantities(self, quantities: Quantities, variable: PredictedVariable) -> PredictedValues:
        """Return the means of a variable's values, or of its linear predictor's."""

        def values(points: Array) -> Array:
            return quantities.value(points, np.zeros(len(points), int))

        def slopes(point: Array, basis: Array) -> Array:
            return quantities.slopes(point[None], np.zeros(1, int), basis)[0]

        return self._values(values, slopes, variable.effects)

    def probabilities(
        self, log_probability: Callable[[Array, Array], Array], y: Array, predicted: PredictedRows
    ) -> tuple[PredictedValues, PredictedValues]:
        """Return a probability for each of the values ``y`` (m,) in each row, and its logit."""
        grid = np.broadcast_to(y[:, None], (1, len(y), predicted.rows.size))

        def both_tails(points: Array) -> Array:
            log = np.minimum(log_probability(points, grid), 0.0).reshape(len(points), -1)
            return np.hstack([np.exp(log), 0.0 - np.expm1(log)])

        tails = self._averaged(both_tails, predicted.effects)

        def logit(point: Array) -> Array:
            inside, outside = np.split(np.log(tails(point)), 2)
            return inside - outside

        inside, outside = np.split(tails(self.u), 2)
        rate = (inside * outside)[:, None]
        logits = self._differenced(logit, predicted.effects, len(y))

        def along(basis: Array) -> Array:
            return np.where(rate == 0, 0.0, rate * logits.along(basis))

        def at(point: Array) -> Array:
            return np.split(tails(point), 2)[0]

        jacobian = sparse.csr_array(logits.jacobian.multiply(rate))
        jacobian.data[np.repeat(rate[:, 0], np.diff(jacobian.indptr)) == 0] = 0.0
        return PredictedValues(at, along, jacobian), logits

    def _values(
        self, values: Batched, slopes: Callable[[Array, Array], Array], effects: RowEffects | None
    ) -> PredictedValues:
        """Use the exact ``slopes`` at a point along a basis, unless there is an average to take."""
        at = self._averaged(values, effects)
        if effects is not None and effects.dimensions:
            return self._differenced(at, effects, 1)
        point = self.centred(self.u, effects)

        def along(basis: Array) -> Array:
            return slopes(point, np.pad(basis, ((0, len(point) - len(basis)), (0, 0))))

        return self._with_jacobian(at, along, effects, 1)

    def _averaged(self, values: Batched, effects: RowEffects | None) -> Callable[[Array], Array]:
        """Return the values' means over any new effects, as a function of the other coordinates."""
        if effects is None or not effects.dimensions:
            return lambda point: values(self.centred(point, effects)[None])[0]
        centre = self.centred(self.u, effects)
        width = max(len(centre), values(centre[None]).size)

        def average(rule: Rule, point: Array = self.u) -> tuple[Array, Array]:
            nodes, weights = rule
            pieces = min(1 + len(nodes) * width // _VALUES_AT_ONCE, len(nodes))
            sums = np.zeros((2, 1))
            for part in np.array_split(np.arange(len(nodes)), pieces):
                found = values(self._with_new(point, effects, nodes[part]))
                sums = sums + weights[part] @ np.array([found, np.abs(found)])
            return sums[0], sums[1]

        rule, is_usable = settled_rule(average, effects.dimensions)
        return lambda point: np.where(is_usable, average(rule, point)[0], np.nan)

    @cached_property
    def _scales(self) -> Array:
        """About a standard error for each coordinate."""
        count = self.maximum.u.size
        errors = np.linalg.norm(self.root[:count], axis=1)
        scales = np.maximum(
            np.where(errors > 0, errors, 1.0), _LEAST_SCALE * np.abs(self.u[:count])
        )
        given = self.fitted.given
        return scales if given is None else np.r_[scales, given.scales]

    def _differenced(
        self, at: Callable[[Array], Array], effects: RowEffects | None, copies: int
    ) -> PredictedValues:
        here = at(self.u)

        def along(basis: Array) -> Array:
            slopes = np.zeros((len(here), basis.shape[1]))
            for j in np.flatnonzero(basis.any(0)):
                step = _STEP / np.abs(basis[:, j] / self._scales).max()
                ahead = (at(self.u + step * basis[:, j]) - here) / step
                behind = (here - at(self.u - step * basis[:, j])) / step
                # One side may lie beyond a bound.
                central = np.where(np.isfinite(ahead), (ahead + behind) / 2, behind)
                slopes[:, j] = np.where(np.isfinite(behind), central, ahead)
            return slopes

        return self._with_jacobian(at, along, effects, copies)

    def _with_jacobian(
        self,
        at: Callable[[Array], Array],
        along: Callable[[Array], Array],
        effects: RowEffects | None,
        copies: int,
    ) -> PredictedValues:
        if effects is None:
            return PredictedValues(at, along, sparse.csr_array((len(at(self.u)), 0)))

        def along_effects(seeds: Array) -> Array:
            return along(np.pad(seeds.T, ((self.maximum.u.size, 0), (0, 0)))).T

        return PredictedValues(at, along, effects.jacobian(along_effects, copies))
