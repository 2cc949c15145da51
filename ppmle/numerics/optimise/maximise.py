"""Local maximisation: Newton's method, and what takes over at a constraint or a kink."""

import numpy as np

from ppmle.core.likelihood import Array, Problem
from ppmle.numerics.optimise.ascent import Ascent
from ppmle.numerics.optimise.barrier import follow_central_path, is_cornered
from ppmle.numerics.optimise.newton import newton
from ppmle.numerics.optimise.nonsmooth import climb_kinks, is_at_kink

_BEFORE_HELP = 30  # Newton's iterations, where another method may have to take over


@np.errstate(all="ignore")
def maximise(problem: Problem, start: Array, iterations: int = 200) -> Ascent:
    """Find a local maximum from each start (B, p), or get as near to one as can be."""
    likelihood = problem.likelihood
    start = np.clip(start, problem.lower, problem.upper)
    if likelihood.barrier is None and not likelihood.nonsmooth.any():
        return newton(problem, start, iterations)

    ascent = newton(problem, start, min(iterations, _BEFORE_HELP))
    _pass_constraints(problem, start, ascent)
    if likelihood.nonsmooth.any():
        members = np.flatnonzero(is_at_kink(problem, ascent))
        if members.size:
            ascent[members] = climb_kinks(problem[members], ascent[members])

    members = _unfinished(ascent)
    if members.size:
        resumed = newton(problem[members], ascent.u[members], iterations)
        resumed.concave &= ascent.concave[members]
        ascent[members] = resumed
        _pass_constraints(problem, start, ascent)
    return ascent


def _unfinished(ascent: Ascent) -> Array:
    is_finished = ascent.converged | ascent.constrained.any(-1)
    return np.flatnonzero(~is_finished & np.isfinite(ascent.value))


def _pass_constraints(problem: Problem, start: Array, ascent: Ascent) -> None:
    """Go on with the climbs that a constraint has stopped, updating ``ascent``."""
    if problem.likelihood.barrier is None:
        return
    members = _unfinished(ascent)
    members = members[is_cornered(problem[members], ascent[members])]
    if members.size:
        ascent[members] = follow_central_path(problem[members], start[members], ascent[members])
