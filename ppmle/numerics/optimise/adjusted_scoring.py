"""Solves U + A = 0, for a score U and a small adjustment A, in a whole batch at once.

The steps are Fisher scoring's, I⁻¹ (U + A), as in Kosmidis and Firth (Electronic Journal of
Statistics 4, 2010). Near the root, Broyden's updates supply what the Jacobian has besides -I. The
equations need not be the gradient of anything, so a step is judged by the line integral of U + A
along it: the gain in log-likelihood, and the trapezoid rule for A.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from ppmle.core.likelihood import Array, Problem
from ppmle.numerics.batches import Batched
from ppmle.numerics.log_transform import LogTransform
from ppmle.numerics.verdict.elements import standard_errors

_MOST_ITERATIONS = 150
_LONGEST_REACH = 1.5  # of one step, on the log scale of a bounded coordinate
_BACKTRACK = 0.3  # a step that is refused shrinks by this factor
_SHORTEST = 1e-8  # of a full step: the search has stalled
_LONGEST_UPDATED = 100.0  # times the squared length of Fisher scoring's step

# Squared distances from the root, in standard errors.
_LOCAL = 1.0  # within this the Jacobian hardly changes, and a shorter distance is progress
_WITHIN_FLOOR = 1e8  # times the floor: rounding may stop a search this far out

# Far along the way to an edge or to infinity, U + A may vanish beside its standard deviation. But
# the standard errors keep changing there, and at a root they change by less than this share.
_SETTLED = 1e-2


@dataclass
class Adjusted(Batched):
    """The adjusted score at points ``u`` (B, p). It is NaN where it has no value.

    Attributes
    ----------
    value, score
        The log-likelihood (B,), and its gradient (B, p).
    information, root
        I (B, p, p), and R with RR' its inverse in the coordinates that are free.
    adjustment
        R'A (B, p).
    """

    u: Array
    value: Array
    score: Array
    information: Array
    root: Array
    adjustment: Array

    @property
    def added(self) -> Array:
        """A itself (B, p)."""
        return np.matvec(self.information @ self.root, self.adjustment)

    @property
    def residual(self) -> Array:
        """R'(U + A) (B, p): the way to the root, in standard errors."""
        return np.vecmat(self.score, self.root) + self.adjustment

    @property
    def decrement(self) -> Array:
        """Its squared length (B,)."""
        return (self.residual**2).sum(-1)


@np.errstate(all="ignore")
def find_roots(
    problem: Problem, start: Array, adjusted: Callable[[Problem, Array], Adjusted], floor: float
) -> tuple[Adjusted, Array]:
    """Search from each start (B, p), until the decrement is down to ``floor``.

    Return where each search ended, and mark those (B,) that found a root.
    """
    count, size = start.shape
    state = adjusted(problem, start.copy())
    remainder = np.zeros((count, size, size))  # the Jacobian plus I
    length = np.ones(count)
    has_settled = np.ones(count, bool)
    active = np.flatnonzero(state.decrement > floor)
    for _ in range(_MOST_ITERATIONS):
        if not active.size:
            break
        some = problem[active]
        old = state[active]
        new = adjusted(some, _next_points(some, old, remainder[active], length[active]))
        is_taken = _is_progress(old, new)
        taken = active[is_taken]
        had_remainder = remainder[active].any((1, 2))
        remainder[active] = np.where(
            is_taken[:, None, None], _updated(remainder[active], old, new), 0.0
        )
        shorter = length[active] * np.where(had_remainder, 1.0, _BACKTRACK)
        length[active] = np.where(is_taken, np.minimum(length[active] / _BACKTRACK, 1.0), shorter)
        errors = standard_errors(old.root)
        is_steady = (np.abs(standard_errors(new.root) - errors) <= _SETTLED * errors).all(-1)
        has_settled[taken] = is_steady[is_taken]
        state[taken] = new[is_taken]

        decrement = state.decrement[active]
        is_in_noise = ~is_taken & ~had_remainder & (decrement < _WITHIN_FLOOR * floor)
        active = active[(decrement > floor) & ~is_in_noise & (length[active] > _SHORTEST)]
    return state, has_settled & (state.decrement < min(_WITHIN_FLOOR * floor, _SETTLED))


def _next_points(problem: Problem, at: Adjusted, remainder: Array, length: Array) -> Array:
    """Take a share ``length`` (B,) of Broyden's step, or of Fisher scoring's if that is unsound."""
    residual = at.residual
    jacobian = np.eye(residual.shape[1]) - at.root.mT @ remainder @ at.root
    jacobian[~(np.linalg.slogdet(jacobian)[0] > 0)] = np.eye(residual.shape[1])
    updated = np.linalg.solve(jacobian, residual[..., None])[..., 0]
    is_uphill = (updated * residual).sum(-1) > 0
    is_modest = (updated**2).sum(-1) < _LONGEST_UPDATED * at.decrement
    step = np.matvec(at.root, np.where((is_uphill & is_modest)[:, None], updated, residual))

    transform = LogTransform.at(at.u, problem.lower, problem.upper)
    share = length * np.minimum(1.0, _LONGEST_REACH / transform.reach(step[:, None])[:, 0])
    return transform.move(share[:, None, None] * step[:, None])[:, 0]


def _is_progress(old: Adjusted, new: Adjusted) -> Array:
    """Mark the steps that climb; or near the root, where gains are lost in rounding, close in."""
    gain = new.value - old.value + ((old.added + new.added) * (new.u - old.u)).sum(-1) / 2
    closes_in = (old.decrement < _LOCAL) & (new.decrement < old.decrement)
    climbs = (gain > 0) & (old.decrement > _SETTLED**2) & np.isfinite(new.decrement)
    return closes_in | climbs


def _updated(remainder: Array, old: Adjusted, new: Adjusted) -> Array:
    """Return Broyden's update, in the metric of the information; zero after a long step."""
    step = new.u - old.u
    weighted = np.matvec(new.information, step)
    squared_length = (step * weighted).sum(-1)
    change = (new.score - old.score) + (new.added - old.added)
    unexplained = change + weighted - np.matvec(remainder, step)
    update = unexplained[:, :, None] * (weighted / squared_length[:, None])[:, None]
    is_usable = (squared_length < _LOCAL) & np.isfinite(update).all((1, 2))
    return np.where(is_usable[:, None, None], remainder + update, 0.0)
