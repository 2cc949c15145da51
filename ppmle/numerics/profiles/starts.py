"""Where a fit's profiles start, and the size of their first steps."""

import numpy as np

from ppmle.core.likelihood import Array, Problem
from ppmle.core.status import BOUNDARY, NO_MAXIMUM, OK
from ppmle.numerics import tolerances
from ppmle.numerics.optimise.maximise import maximise
from ppmle.numerics.profiles.limits import NEGLIGIBLE_DROP
from ppmle.numerics.spectrum import decompose, diagonal
from ppmle.numerics.verdict.judge import Solution

_OFF_RIDGE = 0.1  # in log-likelihood: a drop which shows that a retreat has left the level ridge
_MOST_RETREATS = 300  # by a factor of ten each, which spans the range of a float
_RETREAT_ITERATIONS = 30  # of Newton's method; the other coordinates start near their best


@np.errstate(all="ignore")
def initial_steps(problem: Problem, solution: Solution) -> Array:
    """Return steps (p, 2p) that each change the log-likelihood of one fit by about a half.

    They are the covariance's root, and a step of its own for each coordinate that has no
    standard error. They only set the size of a search's first steps.
    """
    u = solution.u[0]
    causes = solution.causes[0]
    is_irregular = causes != OK
    step = np.zeros(len(u))
    if is_irregular.any():
        gradient, hessian = problem.likelihood.derivatives(solution.u, problem.data_index)
        step = 1 / np.fmax(np.sqrt(np.abs(diagonal(hessian)[0])), 2 * np.abs(gradient[0]))
        half_size = np.where(u == 0, 1.0, np.abs(u) / 2)
        step = np.where((step > 0) & np.isfinite(step), step, half_size)
        step = np.where(causes == BOUNDARY, step, np.minimum(step, half_size))
    step = np.where(is_irregular & ~problem.fixed[0], step, 0.0)
    return np.hstack([solution.root[0], np.diag(step)])


@np.errstate(all="ignore")
def local_steps(problem: Problem, u: Array, steps: Array) -> Array:
    """Return such steps (B, p, 2p) at other points (B, p), given those at the estimate.

    They shrink in each coordinate whose standard error is less there, but never grow: a search soon
    outgrows steps that are too short, and is lost by one that is too long.
    """
    _, hessian = problem.likelihood.derivatives(u, problem.data_index)
    spectrum = decompose(-hessian, ~problem.fixed)
    root = spectrum.vectors / np.sqrt(np.abs(spectrum.values))[:, None]
    shrinkage = np.linalg.norm(root, axis=-1) / np.linalg.norm(steps, axis=-1)
    return steps * np.where(shrinkage > 0, np.minimum(shrinkage, 1.0), 1.0)[..., None]


@np.errstate(all="ignore")
def retreat_along_ridge(problem: Problem, solution: Solution) -> Array:
    """Bring one fit's point (1, p) back from far out on a level ridge, to where it is as high.

    A search that runs off may stop at 1e20, from where no step of any one size finds the limit. So
    the coordinates that ran off come back tenfold at a time, and the others are refitted.
    """
    u = solution.u
    side = solution.direction
    ran_off = (solution.causes == NO_MAXIMUM) & (side != 0) & ~problem.fixed
    if not ran_off.any():
        return u

    # A coordinate that ran towards a bound moves away from it. One that ran towards infinity moves
    # towards its other bound, or else towards zero.
    ahead = np.where(side > 0, problem.upper, problem.lower)
    behind = np.where(side < 0, problem.upper, problem.lower)
    origin = np.select([np.isfinite(ahead), np.isfinite(behind)], [ahead, behind], 0.0)
    factor = np.where(np.isfinite(ahead), 10, 0.1)

    last_level = u
    for _ in range(_MOST_RETREATS):
        back = np.where(ran_off, origin + (u - origin) * factor, u)
        in_bounds = ((problem.lower <= back) & (back <= problem.upper)).all()
        if not in_bounds or (back == u).all():
            break
        found = maximise(problem.fix(ran_off, back), back, _RETREAT_ITERATIONS)
        u = found.u
        drop = solution.value[0] - found.value[0]
        # The way back may lead through rounding noise, so a small drop does not end it.
        on_ridge = drop < _OFF_RIDGE + tolerances.WITHIN_NOISE * found.noise[0]
        if not on_ridge:
            break
        if drop < NEGLIGIBLE_DROP:
            last_level = u
    return last_level
