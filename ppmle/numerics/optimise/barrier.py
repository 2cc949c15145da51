"""Maxima on constraints that are not bounds, by a logarithmic barrier.

The log-likelihood plus w times the logarithm of each constraint's slack is maximised for ever
smaller weights w. Its maxima form the *central path*, which leads to the constrained maximum.
"""

from dataclasses import replace

import numpy as np

from ppmle.core.likelihood import Array, Penalised, Problem
from ppmle.numerics import tolerances
from ppmle.numerics.optimise.ascent import Ascent
from ppmle.numerics.optimise.newton import newton
from ppmle.numerics.optimise.precision import lost_digits
from ppmle.numerics.spectrum import diagonal

# The last weight is about the log-likelihood that is lost for each active constraint.
_WEIGHTS = 10.0 ** -np.arange(1, 12, 2)
_LEAST_RATIO = 3  # between the first weight and the next
_ITERATIONS = 90  # for each weight
_SLIVER = 1e-3  # of Newton's step: if even this much crosses a constraint, the climb is cornered
_BACK_TO_START = (1.0, 0.1, 1e-3)  # shares of the way; the last that is feasible begins the path
_NO_SLACK = 1e-3  # noise in log-likelihood, which shows that a slack is down to rounding error
_FADING = 0.1  # a barrier whose curvature shrinks this much from weight to weight is inactive


def with_barrier(problem: Problem, weight: float = _WEIGHTS[-1]) -> Problem:
    """Return the problem with a logarithmic barrier on its constraints."""
    likelihood = problem.likelihood
    assert likelihood.barrier is not None
    return replace(problem, likelihood=Penalised(likelihood, likelihood.barrier, weight))


def is_cornered(problem: Problem, ascent: Ascent) -> Array:
    """Mark the climbs (B,) that a constraint has stopped."""
    ahead = np.clip(ascent.u + _SLIVER * ascent.step, problem.lower, problem.upper)
    return with_barrier(problem).value(ahead) == -np.inf


def follow_central_path(problem: Problem, start: Array, stalled: Ascent) -> Ascent:
    """Go on from cornered climbs, and hold the coordinates that the constraints then stop.

    A result that is constrained but has not converged could not be kept off its constraint by any
    barrier: the likelihood is infinite there.
    """
    u = stalled.u
    for share in _BACK_TO_START:
        inside = stalled.u + share * (start - stalled.u)
        is_feasible = np.isfinite(with_barrier(problem).value(inside))
        u = np.where(is_feasible[:, None], inside, u)
    u, constrained, has_converged = _central_path(problem, u)

    ascent = newton(problem.fix(constrained, u), u)
    ascent.constrained = constrained
    ascent.concave &= stalled.concave
    is_constrained = constrained.any(-1)
    ascent.converged &= has_converged | ~is_constrained
    is_lower = ~(ascent.value > stalled.value - tolerances.NEGLIGIBLE)
    in_vain = is_lower & ~ascent.converged & ~is_constrained
    ascent[in_vain] = stalled[in_vain]
    return ascent


def _central_path(problem: Problem, u: Array) -> tuple[Array, Array, Array]:
    """Return the path's ends, the coordinates that are constrained, and whether it converged."""
    log_slack = problem.likelihood.barrier
    assert log_slack is not None
    first = min(2 * _WEIGHTS[0], 1 / log_slack.rows)
    weights = [first, *_WEIGHTS[first > _LEAST_RATIO * _WEIGHTS]]
    trend = np.zeros_like(u)
    stiffness = np.zeros_like(u)
    stiffness_before = np.zeros_like(u)
    has_converged = np.zeros(len(u), bool)
    has_no_slack = np.zeros(len(u), bool)
    active = np.arange(len(u))
    for before, weight in zip([np.inf, *weights], weights):
        if not active.size:
            break
        penalised = with_barrier(problem[active], weight)
        last = u[active]
        # The path is nearly a line in the weight, which gives each maximum a very good start.
        ahead = last + np.nan_to_num(trend[active] * (weight - before))
        ahead = np.clip(ahead, penalised.lower, penalised.upper)
        is_better = penalised.value(ahead) > penalised.value(last)
        guess = np.where(is_better[:, None], ahead, last)
        path = newton(penalised, guess, _ITERATIONS, straight=True)
        u[active] = path.u
        trend[active] = (path.u - last) / (weight - before)

        _, hessian = log_slack.derivatives(path.u, penalised.data_index)
        stiffness_before[active] = stiffness[active]
        stiffness[active] = weight * np.abs(diagonal(hessian))
        is_noisy = (path.noise > _NO_SLACK) & lost_digits(penalised, path.value, path.noise)
        has_no_slack[active] = is_noisy
        has_converged[active] = path.converged & ~is_noisy
        is_blurred = log_slack.noise(path.u, penalised.data_index) > tolerances.SHALLOW
        active = active[has_converged[active] & ~(is_blurred & (weight < first))]

    # An active constraint stiffens as its barrier fades; any other fades with it.
    is_active = ~(stiffness <= _FADING * stiffness_before)
    constrained = is_active & ~problem.fixed & (has_converged | has_no_slack)[:, None]
    return u, constrained, has_converged
