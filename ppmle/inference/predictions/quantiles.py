"""Quantiles of the fitted distribution, with confidence intervals: return levels, say.

A quantile y solves Φ⁻¹(F(y; u)) = Φ⁻¹(p), so its slopes in u follow by implicit differentiation.
"""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import ndtri, ndtri_exp

from ppmle.core.abilities import RowDistribution
from ppmle.core.likelihood import Array, Problem, own_data
from ppmle.core.model import ProfileTarget
from ppmle.errors import InputError
from ppmle.fitting.maximum import Maximum
from ppmle.inference.covariances.kinds import coordinate_root
from ppmle.inference.predictions.rows import determined, labelled, observed_named, require_numbers
from ppmle.inference.profiles.limits import profile_intervals
from ppmle.inference.profiles.profiler import Profiler
from ppmle.numerics.verdict.elements import standard_errors

_MOST_PROFILED = 100  # each profile inverts the distribution function at every step
_STEP = 1e-4  # of a standard error, or of the room to a bound: for central differences


@dataclass(frozen=True)
class _Quantiles:
    """The quantiles at ``p`` (m, 1) of the ``chosen`` rows, as functions of the coordinates.

    ``scales`` holds about a standard error for each coordinate.
    """

    rows: RowDistribution
    problem: Problem
    scales: Array
    p: Array
    guess: Array
    chosen: slice

    def value(self, u: Array, data_index: Array) -> Array:
        return self.rows.quantile(u, self.p, self.guess)[..., self.chosen].reshape(len(u), -1)

    @np.errstate(all="ignore")
    def slopes(self, u: Array, data_index: Array, basis: Array) -> Array:
        y = self.rows.quantile(u, self.p, self.guess)
        # The slope of Φ⁻¹(F(y)) in y is f(y) / φ(z).
        rate = np.exp(self.rows.log_density(u, y) + ndtri(self.p) ** 2 / 2) * np.sqrt(2 * np.pi)
        slopes = -self.score_slopes(u, y, basis) / rate[:, None]
        on_atom = (self.rows.atoms(u) == y).any(0)
        slopes = np.where(on_atom[:, None], 0.0, slopes)
        return slopes[..., self.chosen].reshape(*slopes.shape[:2], -1).mT

    @np.errstate(all="ignore")
    def score_slopes(self, u: Array, y: Array, basis: Array) -> Array:
        """Return the slopes (B, k, m, R) of Φ⁻¹(F(y)), by differences, as F may be an integral."""
        if not basis.size:
            return np.zeros((len(u), 1, *y.shape[1:]))
        directions = np.broadcast_to(basis, (len(u), *basis.shape[-2:])).mT
        step = self._steps(u, directions)

        def scores(sign: int) -> Array:
            # Past an edge that the data set, the distribution is still defined.
            points = (u[:, None] + sign * step * directions).reshape(-1, u.shape[1])
            log_cdf = self.rows.log_cdf(points, np.repeat(y, directions.shape[1], 0))
            return ndtri_exp(log_cdf).reshape(*directions.shape[:2], *y.shape[1:])

        here = ndtri_exp(self.rows.log_cdf(u, y))[:, None]
        backward = (here - scores(-1)) / step[..., None]
        forward = (scores(1) - here) / step[..., None]
        central = np.where(np.isfinite(forward), (forward + backward) / 2, backward)
        return np.where(np.isfinite(backward), central, forward)

    def _steps(self, u: Array, directions: Array) -> Array:
        """Return a step (B, k, 1) along each direction that is small, and stays within bounds."""
        in_errors = np.where(directions == 0, 0.0, np.abs(directions) / self.scales)
        length = in_errors.max(-1, keepdims=True)
        to_bound = np.minimum(u - self.problem.lower, self.problem.upper - u)[:, None]
        room = np.where((to_bound > 0) & (directions != 0), to_bound / np.abs(directions), np.inf)
        one_error = 1 / np.where(length > 0, length, 1.0)
        return _STEP * np.minimum(one_error, room.min(-1, keepdims=True))

    def single(self, i: int, row: int) -> "_Quantiles":
        """Return the quantile at the i-th probability, of one row."""
        return replace(self, p=self.p[[i]], guess=self.guess[:, [i]], chosen=slice(row, row + 1))

    def count_limit(self, u: Array, root: Array, z: float) -> Array:
        """Return where a Wald band for the distribution function, z errors away, reaches p."""

        def band(y: Array) -> Array:
            errors = np.linalg.norm(self.score_slopes(u, y, root), axis=1)
            return ndtri_exp(self.rows.log_cdf(u, y)) + z * np.nan_to_num(errors, posinf=0)

        return self.rows.inverse(u, band, self.p, self.guess).ravel()


def quantile_table(
    maximum: Maximum,
    p: Array,
    data: Any,
    var_name: str | None,
    *,
    level: float,
    method: str,
    kind: str,
    groups: Any,
) -> pd.DataFrame:
    """Return the quantiles at ``p`` (m,), with their standard errors and their limits."""
    observed = observed_named(maximum.model, var_name, "A quantile")
    row_model = maximum.model.row_model()
    predicted = row_model.prediction(observed.name, data)
    require_numbers(predicted, "A quantile")
    rows = predicted.rows
    u = maximum.u
    root = coordinate_root(maximum, kind, groups)[None]
    profiler = Profiler(maximum)
    found = rows.quantile(u, p[:, None])
    quantiles = _Quantiles(
        rows, maximum.problem, profiler.coordinate_scales, p[:, None], found, slice(None)
    )
    by = pd.Index(p, name="p")
    distinct = replace(predicted, index=predicted.index if rows.size > 1 else None)
    index = labelled({}, distinct, row_model, new=data is not None, by=by).index

    def values_at(point: Array) -> Array:
        return quantiles.value(point[None], own_data())[0]

    values = found.ravel()
    errors = np.full(found.size, np.nan)
    if not rows.integer:
        errors = standard_errors(quantiles.slopes(u, own_data(), root)[0])
    known, errors = determined(maximum, u[0], values_at, values, errors)

    z = ndtri((1 + level) / 2)
    if rows.integer:
        lower = quantiles.count_limit(u, root, z)
        upper = quantiles.count_limit(u, root, -z)
    elif method == "wald":
        lower = values - z * errors
        upper = values + z * errors
    else:
        lower, upper = _profiled(profiler, quantiles, index, level)
    columns = {"estimate": values, "se": errors, "lower": lower, "upper": upper}
    columns = {name: np.where(known, x, np.nan) for name, x in columns.items()}
    return labelled(columns, predicted, row_model, new=data is not None, by=by)


def _profiled(profiler: Profiler, quantiles: _Quantiles, index: pd.Index, level: float) -> Array:
    """Return the lower and the upper profile limits (2, m R)."""
    if len(index) > _MOST_PROFILED:
        raise InputError(
            f'{len(index):,} quantiles are too many to profile. Use method="wald", or fewer rows.'
        )
    places = np.ndindex(quantiles.guess.shape[1:])
    targets = [ProfileTarget(quantiles.single(i, row)) for i, row in places]
    labels = [f"the quantile at {key}" for key in index]
    return profile_intervals(profiler, targets, labels, level)[["lower", "upper"]].to_numpy().T
