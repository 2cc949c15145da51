"""Foretells where a nearly quadratic profile has its limit, from gradients alone.

At a limit of the position h, the likelihood has the height sought and its gradient is g = -λ a, for
the slopes a of h. Venzon and Moolgavkar (1988) solve those equations by Newton's method. Here the
covariance Σ at the start stands for the inverse information all the way, so that no Hessian is
taken. With s the height less the height sought, each iteration moves by

    Σ (g + λ a),  where  λ² = (g'Σg + 2 s) / a'Σa.

That converges quickly only if the curvature hardly changes between the start and the limit. A
forecast is given up if it does not, or if the way there is unlike a parabola and may hold something
that a search must not leap over. One that stands is only a start for the search, which confirms it
with the exact Hessian.
"""

from collections.abc import Sequence

import numpy as np

from ppmle.core.likelihood import Array, Problem, Quantities
from ppmle.numerics.optimise.ascent import pinned
from ppmle.numerics.optimise.equalities import Equalities

# Squared lengths of a move, in standard errors.
_SETTLED = 1e-15  # the search's own first iteration then finds nothing left to do
_NEAR = 1e-8  # if rounding stops the moves from shrinking here, the forecast is good all the same
_CONTRACTION = 0.3  # each move must be shorter than the last by this factor
_MOST_ITERATIONS = 32  # by then moves that shrink so have settled

_SHARES_OF_WAY = np.array([0.25, 0.5, 0.75])
_LIKE_PARABOLA = 2.0  # the falls there are within this factor of a parabola's


def forecast_limits(
    problem: Problem,
    start: Array,
    targets: Sequence[Quantities],
    equalities: Equalities,
    sign: Array,
    steps: Array,
    height: Array,
) -> tuple[Array, Array]:
    """Return the points (B, p) at which profiles of one quantity each fall to ``height`` (B,).

    Also return the rate λ (B,) at which each falls there as the position moves towards ``sign``
    (B,). It is NaN where there is no forecast. The other arguments are those of ``find_limits``.
    """
    u = start.copy()
    rates = np.full(len(u), np.nan)
    last = np.full(len(u), np.inf)
    active = np.arange(len(u))
    for _ in range(_MOST_ITERATIONS):
        if not active.size:
            break
        some = problem[active]
        here = u[active]
        root = steps[0] if len(steps) == 1 else steps[active]
        gradient = some.likelihood.gradient(here, some.data_index)
        gradient = _times(np.where(pinned(some, here, gradient), 0.0, gradient), root)
        slopes = sign[active, None] * equalities[active].slopes(targets, here)[:, 0]
        slopes = _times(slopes, root)
        surplus = some.value(here) - height[active]
        rate = np.sqrt((np.vecdot(gradient, gradient) + 2 * surplus) / np.vecdot(slopes, slopes))
        move = gradient + rate[:, None] * slopes
        length = np.vecdot(move, move)

        u[active] = here + _times(move, root.mT)
        is_within = ((some.lower <= u[active]) & (u[active] <= some.upper)).all(-1)
        goes_on = is_within & (length < _CONTRACTION * last[active]) & (length > _SETTLED)
        rates[active] = np.where(is_within & (length < _NEAR), rate, np.nan)
        last[active] = length
        active = active[goes_on]
    known = np.flatnonzero(np.isfinite(rates))
    if known.size:
        is_plain = _falls_like_parabola(problem[known], start[known], u[known], height[known])
        rates[known[~is_plain]] = np.nan
    return u, rates


def _falls_like_parabola(problem: Problem, start: Array, end: Array, height: Array) -> Array:
    """Mark the lines (B,) that fall to ``height`` at their ``end`` as if from a parabola's top."""
    top = problem.value(start)[:, None]
    between = problem.value(start[:, None] + _SHARES_OF_WAY[:, None] * (end - start)[:, None])
    ratios = (top - between) / (top - height[:, None]) / _SHARES_OF_WAY**2
    return (np.abs(np.log(ratios)) < np.log(_LIKE_PARABOLA)).all(-1)


def _times(vectors: Array, matrices: Array) -> Array:
    """Multiply each vector (B, m) by its own matrix, or all by one in a single product."""
    return vectors @ matrices if matrices.ndim == 2 else np.vecmat(vectors, matrices)
