"""Quantiles of the fitted distribution, with confidence intervals: return levels, say."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from scipy.special import ndtri, ndtri_exp

from ppmle.core.likelihood import Array, Problem
from ppmle.errors import InputError
from ppmle.inference.analysis.intervals import check_method, profile_intervals
from ppmle.inference.analysis.profiler import Profiler
from ppmle.inference.fits.selection import check_level, read_numbers
from ppmle.inference.predictions.new_rows import marginal_at, row_index, screen
from ppmle.numerics.verdict.elements import standard_errors
from ppmle.reader.rows.distribution import TracedRows
from ppmle.reader.targets import Target

if TYPE_CHECKING:
    from ppmle.inference.fits.result import Fit

_MOST_PROFILED = 100


@dataclass(frozen=True)
class _Quantiles:
    """The quantiles at ``p`` (m, 1) of some of the rows, as functions of the coordinates.

    ``scale`` holds about a standard error for each coordinate.
    """

    marginal: TracedRows
    problem: Problem
    scale: Array
    p: Array
    guess: Array
    rows: slice

    def value(self, u: Array, data_index: Array) -> Array:
        return self.marginal.quantile(u, self.p, self.guess)[..., self.rows].reshape(len(u), -1)

    @np.errstate(all="ignore")
    def score_slopes(self, u: Array, y: Array, basis: Array) -> Array:
        """Return the slopes (B, k, m, R) of Φ⁻¹(F(y)), by differences, as F may be an integral."""
        if not basis.size:
            return np.zeros((len(u), 1, *y.shape[1:]))
        along = np.broadcast_to(basis, (len(u), *basis.shape[-2:])).mT
        size = np.where(along == 0, 0.0, np.abs(along) / self.scale).max(-1, keepdims=True)
        room = np.minimum(u - self.problem.lower, self.problem.upper - u)[:, None]
        room = np.where((room > 0) & (along != 0), room / np.abs(along), np.inf).min(
            -1, keepdims=True
        )
        step = 1e-4 * np.minimum(1 / np.where(size > 0, size, 1.0), room)
        scores = []
        for sign in (-1, 1):  # past an edge that the data set, the distribution is still defined
            points = (u[:, None] + sign * step * along).reshape(-1, u.shape[1])
            found = self.marginal.log_cdf(points, np.repeat(y, along.shape[1], 0))
            scores.append(ndtri_exp(found).reshape(*along.shape[:2], *y.shape[1:]))
        here, step = ndtri_exp(self.marginal.log_cdf(u, y))[:, None], step[..., None]
        behind, ahead = (here - scores[0]) / step, (scores[1] - here) / step
        both = np.where(np.isfinite(ahead), (ahead + behind) / 2, behind)
        return np.where(np.isfinite(behind), both, ahead)

    @np.errstate(all="ignore")
    def slopes(self, u: Array, data_index: Array, basis: Array) -> Array:
        y, z = self.marginal.quantile(u, self.p, self.guess), ndtri(self.p)
        rate = np.exp(self.marginal.log_density(u, y) + z**2 / 2) * np.sqrt(2 * np.pi)
        slopes = -self.score_slopes(u, y, basis) / rate[:, None]
        slopes = np.where((self.marginal.atoms(u) == y).any(0)[:, None], 0.0, slopes)
        return slopes[..., self.rows].reshape(*slopes.shape[:2], -1).mT


def quantile(
    fit: "Fit",
    p: Any,
    data: Mapping[str, Any] | None = None,
    *,
    var_name: str | None = None,
    level: float = 0.95,
    method: str = "profile",
    kind: str = "hessian",
    groups: Any = None,
) -> pd.DataFrame:
    """Return quantiles of the fitted distribution: ``estimate``, ``se``, ``lower`` and ``upper``.

    The return level for T periods is the quantile at p = 1 - 1 / T.

    Parameters
    ----------
    p
        One probability or several.
    data, var_name
        As for ``predict``. Where the rows differ, the index is (p, row).
    method, kind, groups
        "profile" or "wald", as for ``confint``. A count's quantile has no standard error, and
        its interval always inverts a Wald band for the distribution function.
    """
    check_level(level)
    check_method(method, ("profile", "wald"), kind, groups)
    chances = read_numbers(p, "p")[:, None]
    if not ((chances > 0) & (chances < 1)).all():
        raise InputError(f"p must lie between 0 and 1, but it is {p!r}.")
    fit.require_maximum(what := "A quantile")
    fitted = fit.require_model(what)
    marginal = marginal_at(fitted.objective, var_name, data, what)
    u, problem, profiler = fitted.solution.u, fitted.problem, Profiler(fitted)
    root, z = fit.coordinate_root(kind, groups)[0][None], ndtri((1 + level) / 2)
    found, scale = marginal.quantile(u, chances), np.linalg.norm(profiler.steps, axis=1)
    every = _Quantiles(marginal, problem, scale, chances, found, slice(None))
    index = pd.Index(chances[:, 0], name="p")
    if marginal.size > 1:
        rows = row_index(
            marginal.observed, marginal.shape, fitted.objective.spec, new=data is not None
        )
        index = pd.MultiIndex.from_frame(index.to_frame().merge(rows.to_frame(), how="cross"))
    values, errors = found.ravel(), np.full(found.size, np.nan)
    if not marginal.integer:
        errors = standard_errors(every.slopes(u, problem.data_index, root)[0])
    known, errors = screen(
        fitted, u[0], lambda x: every.value(x[None], problem.data_index)[0], values, errors
    )
    if marginal.integer:
        limits = np.array([_count_limit(every, u, root, side * z) for side in (1, -1)])
    elif method == "wald":
        limits = values + np.outer([-z, z], errors)
    elif found.size > _MOST_PROFILED:
        raise InputError(
            f'{found.size:,} quantiles are too many to profile. Use method="wald", or fewer rows.'
        )
    else:
        targets = [
            Target(
                _Quantiles(marginal, problem, scale, chances[[i]], found[:, [i]], slice(j, j + 1))
            )
            for i, j in np.ndindex(found.shape[1:])
        ]
        labels = [f"the quantile at {key}" for key in index]
        limits = profile_intervals(fit, profiler, targets, labels, level)[
            ["lower", "upper"]
        ].values.T
    columns = {"estimate": values, "se": errors, "lower": limits[0], "upper": limits[1]}
    table = pd.DataFrame(columns, index)
    table.iloc[~known] = np.nan
    return table


def _count_limit(quantiles: _Quantiles, u: Array, root: Array, z: float) -> Array:
    marginal = quantiles.marginal

    def band(y: Array) -> Array:
        spread = np.linalg.norm(quantiles.score_slopes(u, y, root), axis=1)
        return ndtri_exp(marginal.log_cdf(u, y)) + z * np.nan_to_num(spread, posinf=0)

    return marginal.inverse(u, band, quantiles.p, quantiles.guess).ravel()
