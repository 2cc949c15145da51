"""Maximises a smooth likelihood less a penalty on a quantity that has corners.

To bring the greater of two means down, both must fall together. The penalised maximum then lies on
the corner where they are equal, and Newton's method, which sees one side at a time, stalls.

This is a bundle method. The objective is log L(u) - t(u)² / 2, with t the length of a residual. It
is modelled by a quadratic for log L and, for t, the greatest of the tangent planes at the points
that have been tried: the *cuts*. A step that fails has crossed a corner, and so adds the cut from
the other side.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from ppmle.core.likelihood import Array, Problem
from ppmle.numerics.spectrum import decompose

# From points (B, p) and their members, to the residuals (B, r) and minus their slopes (B, r, p).
Residual = Callable[[Array, Array], tuple[Array, Array]]

_ITERATIONS = 20  # and two for each coordinate, since as many sides may meet in a corner
_CONVERGED = 1e-9  # in log-likelihood: the gain that the model predicts
_FRACTIONS = np.array([1.0, 0.3, 0.1, 0.01])  # of the step, of which the best is taken
_PROGRESS = 0.999  # a step that fails must shrink the predicted gain by this factor
_DISTRUST = 0.01  # a cut is lowered by this times its squared distance, in standard errors
_FLATTEST = 1e-8  # the least eigenvalue of the scaled information, so that every step is finite
_RIDGE = 1e-4  # makes the dual problem strictly convex, and moves its solution by the square


@dataclass(frozen=True)
class _Cuts:
    """Tangent planes of t: for each of J points (B, J, p), its value and its gradient."""

    points: Array
    values: Array
    gradients: Array

    @classmethod
    def at(cls, residual: Residual, u: Array, members: Array) -> "_Cuts":
        vector, slopes = residual(u, members)
        length = np.linalg.norm(vector, axis=-1, keepdims=True)
        gradient = -np.vecmat(np.nan_to_num(vector / length), slopes)
        return cls(u[:, None], length, gradient[:, None])

    def followed_by(self, other: "_Cuts") -> "_Cuts":
        return _Cuts(
            *(np.concatenate(x, 1) for x in zip(vars(self).values(), vars(other).values()))
        )

    def of(self, members: Array) -> "_Cuts":
        return _Cuts(self.points[members], self.values[members], self.gradients[members])

    def intercepts(self, u: Array, information: Array) -> Array:
        """Return each plane's height at ``u`` (B, J), which must be the last cut's point.

        Unless t is convex a plane may pass above it. So each is put below, by its error there.
        """
        offsets = u[:, None] - self.points
        here = self.values[:, -1:]
        errors = np.abs(here - self.values - np.vecdot(self.gradients, offsets))
        distances = np.abs(np.vecdot(offsets @ information, offsets))
        return here - np.maximum(errors, _DISTRUST * distances)


@np.errstate(all="ignore")
def maximise_across_corners(
    problem: Problem, penalised: Problem, residual: Residual, start: Array
) -> tuple[Array, Array]:
    """Climb from ``start`` (B, p). Return the points, and whether each has converged.

    ``problem`` holds the likelihood alone, and ``penalised`` the objective.
    """
    u = start.copy()
    converged = np.zeros(len(u), bool)
    active = np.arange(len(u))
    cuts = _Cuts.at(residual, u, penalised.data_index)
    last_gain = np.full(len(u), np.inf)  # as predicted for a step that then failed
    for _ in range(_ITERATIONS + 2 * u.shape[1]):
        step, gain = _model_steps(problem[active], u[active], cuts)
        converged[active] = gain < _CONVERGED
        goes_on = (gain >= _CONVERGED) & (gain < _PROGRESS * last_gain[active])
        active = active[goes_on]
        if not active.size:
            break

        some = penalised[active]
        points = u[active, None] + np.r_[0.0, _FRACTIONS][:, None] * step[goes_on, None]
        points = np.clip(points, some.lower[:, None], some.upper[:, None])
        best = some.value(points).argmax(1)
        u[active] = points[np.arange(len(active)), best]
        last_gain[active] = np.where(best == 0, gain[goes_on], np.inf)
        # The shortest step that was too long has crossed the nearest corner.
        too_long = np.where(best == 0, len(_FRACTIONS), np.maximum(best - 1, 1))
        beyond = _Cuts.at(residual, points[np.arange(len(active)), too_long], some.data_index)
        here = _Cuts.at(residual, u[active], some.data_index)
        cuts = cuts.of(goes_on).followed_by(beyond).followed_by(here)
    return u, converged


def _model_steps(problem: Problem, u: Array, cuts: _Cuts) -> tuple[Array, Array]:
    """Return the steps (B, p) that maximise the model, and their gains; NaN if there is none."""
    gradient, hessian = problem.likelihood.derivatives(u, problem.data_index)
    spectrum = decompose(-hessian, ~problem.fixed)
    roots = spectrum.vectors / np.sqrt(np.maximum(np.abs(spectrum.values), _FLATTEST))[:, None]
    scores = np.vecmat(np.where(problem.fixed, 0.0, gradient), roots)
    slopes = cuts.gradients @ roots
    intercepts = cuts.intercepts(u, np.nan_to_num(hessian))
    room = np.hstack([problem.upper - u, u - problem.lower])

    steps = np.full(u.shape, np.nan)
    gains = np.full(len(u), np.nan)
    is_sound = np.isfinite(slopes).all(-1) & np.isfinite(intercepts)
    for k in np.flatnonzero(is_sound[:, -1] & np.isfinite(scores).all(-1)):
        normals = np.vstack([roots[k], -roots[k]])
        lengths = np.linalg.norm(normals, axis=1)
        bounded = np.isfinite(room[k] / lengths)
        step, gains[k] = _solve_model(
            scores[k],
            slopes[k, is_sound[k]],
            intercepts[k, is_sound[k]],
            normals[bounded] / lengths[bounded, None],
            room[k, bounded] / lengths[bounded],
        )
        steps[k] = roots[k] @ step
    return steps, gains


def _solve_model(
    score: Array, slopes: Array, intercepts: Array, normals: Array, room: Array
) -> tuple[Array, float]:
    """Return the best step z, in standard errors, and an upper bound on its gain.

    It maximises score·z - |z|² / 2 - t² / 2, subject to t ≥ intercepts + slopes z and to
    normals z ≤ room. The dual is a least-squares problem in multipliers that cannot be negative.
    """
    from scipy.optimize import nnls  # slow to load

    rows = np.vstack([slopes, normals])
    offsets = np.r_[intercepts, -room]
    is_cut = np.arange(len(rows)) < len(slopes)
    matrix = np.vstack([rows.T, is_cut, _RIDGE * np.eye(len(rows))])
    try:
        multipliers, _ = nnls(matrix, np.r_[score, 0.0, offsets / _RIDGE])
    except (RuntimeError, ValueError):  # it ran out of iterations, or a vast offset overflowed
        return np.zeros_like(score), np.nan
    step = score - multipliers @ rows
    here = intercepts[-1]
    shortfall = multipliers @ (np.where(is_cut, here, 0.0) - offsets)
    return step, (step @ step + (multipliers[is_cut].sum() - here) ** 2) / 2 + shortfall
