"""Judges where a search ended. An optimiser's own report of success is no evidence.

A point is regular when Newton's method has converged on it quadratically, and the likelihood falls
one standard error away in every direction. Anything else only names a suspect, and a walk along
the suspect decides.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np

from ppmle.numerics.batches import Rows
from ppmle.numerics.chart import Chart
from ppmle.numerics.likelihood import EPS, Array, Problem
from ppmle.numerics.maximise import behind_walls, maximise
from ppmle.numerics.newton import Ascent, is_vast
from ppmle.numerics.spectrum import SINGULAR, Spectrum, decompose, diagonal, information
from ppmle.numerics.status import BOUNDARY, FAILED, NO_MAXIMUM, OK, UNIDENTIFIED
from ppmle.numerics.walks import walk

_RESTARTS = 3
# A scale has collapsed when the residuals are within about ten units in the last place of the
# data. The rounding noise in each row's log-density is then about this much.
_COLLAPSED = 0.03


@dataclass
class Solution(Rows):
    """Judged points.

    Attributes
    ----------
    status, causes
        The verdict's code (B,), and the code that each coordinate gave rise to (B, p).
    direction
        -1 or 1 where a coordinate is on a bound or runs off that way, else 0.
    root
        R (B, p, p) with RR' the covariance, given the coordinates that have a cause.
    witnesses
        Objects (B,): None, or a list of (code, point) for other points that fit as well.
    unbounded
        The likelihood was still rising steeply, so that no coordinate has settled.
    kinked
        The gradient jumps at the maximum, so ``root`` comes from the scores.
    walled
        The coordinates (B, p) stopped by a constraint that is not a bound.
    """

    u: Array
    value: Array
    status: Array
    causes: Array
    direction: Array
    root: Array
    witnesses: Array
    unbounded: Array
    kinked: Array
    walled: Array
    noise: Array


def solve(problem: Problem, start: Array, iterations: int = 200) -> Solution:
    """Maximise from each start, and judge the result."""
    return judge(problem, maximise(problem, start, iterations), iterations)


@np.errstate(all="ignore")
def judge(
    problem: Problem, ascent: Ascent, iterations: int = 200, restarts: int = _RESTARTS
) -> Solution:
    """Give each point its verdict, going on from any higher point that turns up."""
    count, size = ascent.u.shape
    edge, firm = _edges(problem, ascent)
    solution = Solution(
        u=ascent.u.copy(),
        value=ascent.value.copy(),
        status=np.full(count, OK),
        causes=np.where((edge != 0) | ascent.walled, BOUNDARY, OK),
        direction=edge,
        root=np.zeros((count, size, size)),
        witnesses=np.full(count, None, object),
        unbounded=collapsed(problem, ascent),
        kinked=ascent.kinked,
        walled=ascent.walled,
        noise=ascent.noise,
    )
    solution.status[~np.isfinite(ascent.value)] = FAILED
    higher = np.full((count, size), np.nan)
    active = np.flatnonzero(np.isfinite(ascent.value) & ~solution.unbounded)
    cleared = problem.held | firm | ascent.walled
    while active.size:
        part, seen, better = solution[active], cleared[active], higher[active]
        again = _examine(problem[active], ascent[active], part, seen, better, restarts > 0)
        solution[active], cleared[active], higher[active] = part, seen, better
        active = active[again]
    _conclude(problem, ascent, solution)
    if (members := np.flatnonzero(np.isfinite(higher).all(-1) & (size > 0))).size:
        further = maximise(problem[members], higher[members], iterations)
        solution[members] = judge(problem[members], further, iterations, restarts - 1)
    return solution


def _edges(problem: Problem, ascent: Ascent) -> tuple[Array, Array]:
    """Find the coordinates on a bound, or at one where the density cannot be evaluated.

    Also say which are firm: pressed against the bound, not merely lying on it.
    """
    u, slope, curvature = ascent.u, ascent.gradient, np.abs(diagonal(ascent.hessian))
    side = np.where(problem.upper - u < u - problem.lower, 1, -1)
    gap = np.minimum(u - problem.lower, problem.upper - u)
    level = np.maximum(1e-7, 100 * ascent.noise)[:, None]
    closing = (
        (side * ascent.step > 0.2 * gap)
        & (gap * np.abs(slope) < level)
        & (gap**2 * curvature < level)
    )
    closing &= ~_falls_towards(problem, ascent, closing & (gap > 0), side)
    # A parameter that fades away while another runs off is no edge; its curvature shows it.
    edge = ((gap <= 0) | (closing & ascent.converged[:, None])) & ~problem.held
    scale = np.minimum(1 / np.sqrt(curvature), np.where(u == 0, np.inf, np.abs(u)))
    pressed = side * slope > np.where(curvature > 0, 1e-4 * scale * curvature, 0.0)
    return side * edge, edge & (pressed | (side * slope == np.inf))


def _falls_towards(problem: Problem, ascent: Ascent, marked: Array, side: Array) -> Array:
    """Mark the coordinates for which the likelihood is clearly lower on the way to the bound.

    Far out towards infinity the step is noise, and may point at a bound that is nowhere near.
    """
    members, columns = np.nonzero(marked)
    bound = np.where(side > 0, problem.upper, problem.lower)[marked]
    points, shares = np.repeat(ascent.u[members, None], 5, 1), 1e-4 ** np.arange(1, 6)
    nearer = bound[:, None] + np.outer(ascent.u[marked] - bound, shares)
    points[np.arange(len(members)), :, columns] = nearer
    values, falls = problem[members].value(points), np.zeros_like(marked)
    falls[marked] = (np.isfinite(values) & (values < ascent.value[members, None] - 0.1)).any(1)
    return falls


def collapsed(problem: Problem, ascent: Ascent) -> Array:
    """Mark the searches that climbed until the arithmetic gave out."""
    stretch = Chart.at(ascent.u, problem.lower, problem.upper).stretch
    # A bound was closed in on until nothing was left, and the likelihood still rose towards it.
    spent = stretch < np.maximum(1e-100, 30 * EPS * np.abs(ascent.u))
    towards = np.where(ascent.u - problem.lower < problem.upper - ascent.u, -1, 1) * ascent.gradient
    spent &= ~(towards * stretch < 1e-3)
    noisy = ascent.noise > min(_COLLAPSED * np.sqrt(problem.likelihood.rows), 0.3)
    # Noise matters only at the top: a search that stalled on a cliff has not collapsed.
    noisy &= ascent.converged & (ascent.noise > 1e3 * EPS * np.abs(ascent.value))
    stopped = (
        noisy
        | spent.any(-1)
        | (is_vast(ascent.u, ascent.value) & ~ascent.converged)
        | (ascent.walled.any(-1) & ~ascent.converged)
    )
    return np.isfinite(ascent.value) & stopped


def _spectrum(problem: Problem, ascent: Ascent, free: Array) -> Spectrum:
    spectrum = information(problem, ascent.u, ascent.hessian, free)
    if (members := np.flatnonzero(ascent.kinked)).size:
        spectrum[members] = decompose(
            problem[members].outer_product(ascent.u[members]), free[members]
        )
        spectrum.values[members] *= spectrum.values[members] > 1e-12
    return spectrum


def _probe(problem: Problem, ascent: Ascent, covariance: Array) -> tuple[Array, Array, Array]:
    """Step a standard error each way in each coordinate, the others following.

    Return the falls as multiples of those expected (B, 2, p), with the best point and its gain.
    """
    u, size = ascent.u[:, None], ascent.u.shape[1]
    steps = np.nan_to_num(covariance / np.sqrt(diagonal(covariance))[..., None])
    steps = np.concatenate([-steps, steps], 1)
    room = np.where(steps > 0, problem.upper[:, None] - u, u - problem.lower[:, None])
    share = np.minimum(np.where(steps == 0, np.inf, 0.9 * room / np.abs(steps)).min(-1), 1.0)
    points = u + share[..., None] * steps
    noise = ascent.noise[:, None]
    expected = np.where(steps.any(-1), share**2 / 2, 0.0)
    useful = expected > 1e-8 + 3 * noise
    fall = np.full(share.shape, np.inf)
    members = np.nonzero(useful)[0]
    fall[useful] = ascent.value[members] - problem[members].value(points[useful])
    fall[fall == -np.inf] = np.inf
    best = np.arange(len(u)), fall.argmin(1)
    ratio = np.where(useful, (fall + noise) / expected, 1.0)
    return ratio.reshape(-1, 2, size), points[best], -fall[best]


def _examine(
    problem: Problem,
    ascent: Ascent,
    solution: Solution,
    cleared: Array,
    higher: Array,
    may_restart: bool,
) -> Array:
    """Look for a suspect in each member, and walk along it. Return who needs another look."""
    again = np.zeros(len(problem), bool)
    if not ascent.u.shape[1]:
        return again
    free = ~problem.held & (solution.causes == OK)
    spectrum = _spectrum(problem, ascent, free)
    solution.root = spectrum.root()
    wide = spectrum.vectors / np.sqrt(np.maximum(np.abs(spectrum.values), SINGULAR))[:, None]
    covariance = wide @ wide.mT
    ratio, _, _ = _probe(problem, ascent, solution.root @ solution.root.mT)

    # Suspicion, from the strongest evidence to the weakest.
    own = np.abs(diagonal(ascent.hessian))
    inflation = diagonal(covariance) * np.where(ascent.kinked[:, None] | (own == 0), 1.0, own)
    pace = np.abs(ascent.step) / np.minimum(
        np.abs(ascent.u), Chart.at(ascent.u, problem.lower, problem.upper).stretch
    )
    pace = np.where(np.abs(ascent.step) > 1e-12 * np.sqrt(diagonal(covariance)), pace, 0.0)
    lowest = spectrum.values.min(-1, keepdims=True)
    # Where the bounds left no room for a probe, its ratio is exactly one and shows nothing.
    untested = ((ratio == 1).all(1) & free).any(-1) & (lowest[:, 0] < 1e-6)
    quadratic = ((np.abs(np.log(ratio)) < 1).all((1, 2)) & ~untested)[:, None]
    doubtful = (lowest <= SINGULAR) | ((lowest < 1e-6) & ~quadratic)
    weakest = np.abs(spectrum.vectors[:, :, 0]) * np.sqrt(np.where(own > 0, own, 1.0))
    reasons = [
        (doubtful & (weakest >= 0.999 * weakest.max(-1, keepdims=True)), np.log1p(inflation)),
        (
            (pace > 1e-3) & ~(quadratic & (ascent.decrement < 1e-14)[:, None])
            | ~ascent.converged[:, None],
            np.abs(ascent.gradient * ascent.step),
        ),
        (~(ratio > 0.2).all(1), -ratio.min(1)),
        (solution.causes == BOUNDARY, 0.0),
    ]
    pivot = np.zeros_like(free)
    for marked, strength in reasons:
        marked = (
            marked
            & ~cleared
            & (free | (solution.causes == BOUNDARY))
            & ~pivot.any(-1, keepdims=True)
        )
        choice = np.where(marked, np.nan_to_num(strength + np.zeros(free.shape)), -np.inf).argmax(
            -1
        )
        pivot[np.arange(len(pivot)), choice] |= marked[np.arange(len(pivot)), choice]

    # With no suspect left, a singular matrix means a top that is flatter than a parabola.
    blunt = ~pivot.any(-1) & ~spectrum.definite & ascent.converged
    solution.causes[blunt, weakest[blunt].argmax(-1)] = UNIDENTIFIED
    for member in np.flatnonzero(blunt):
        _witness(solution, member, UNIDENTIFIED, ascent.u[member] + spectrum.vectors[member, :, 0])
    again[blunt] = free[blunt, weakest[blunt].argmax(-1)]

    members = np.flatnonzero(pivot.any(-1))
    if members.size:
        which, top = pivot[members], ascent[members]
        some = problem[members].hold((solution.causes > BOUNDARY)[members], top.u)
        curvature = np.where(top.kinked[:, None], 1 / diagonal(covariance[members]), own[members])
        found = walk(some, top, which, covariance[members][which], curvature[which])
        cleared |= pivot
        on_edge = solution.causes[pivot] == BOUNDARY
        solution.causes[pivot] = np.where(on_edge & (found.status == OK), BOUNDARY, found.status)
        solution.direction[pivot] = np.where(
            on_edge & (found.status == OK), solution.direction[pivot], found.direction
        )
        for member, code, ends in zip(members, found.status, found.ends):
            if code > BOUNDARY:
                _witness(solution, member, code, *ends)
        better = found.gain > 1e-6
        steep = (found.status == NO_MAXIMUM) & ~(top.decrement < 1e-3)
        restart = better & may_restart
        higher[members[restart]] = found.best[restart]
        solution.unbounded[members] = steep
        solution.status[members[better & (found.status == OK)]] = FAILED
        again[members] = ~restart & ~steep & (solution.status[members] != FAILED)
        # One coordinate that runs off explains why the search did not converge.
        again[members] &= top.converged | (found.status == OK)
    return again


def _witness(solution: Solution, member: Any, code: int, *points: Array) -> None:
    solution.witnesses[member] = (solution.witnesses[member] or []) + [(code, p) for p in points]


def _conclude(problem: Problem, ascent: Ascent, solution: Solution) -> None:
    """Set each status from its causes, and finish the special cases."""
    unexplained = solution.unbounded[:, None] & (solution.causes < NO_MAXIMUM).all(
        -1, keepdims=True
    )
    chart = Chart.at(ascent.u, problem.lower, problem.upper)
    tightest = chart.stretch <= chart.stretch.min(-1, keepdims=True, initial=np.inf)
    tightest &= chart.curved | ~chart.curved.any(-1, keepdims=True)
    culprits = unexplained & np.where(ascent.walled.any(-1, keepdims=True), ascent.walled, tightest)
    solution.causes[culprits] = NO_MAXIMUM
    solution.direction[culprits] = -np.sign(chart.bend)[culprits] * ~ascent.walled[culprits]
    solution.status = np.maximum(solution.status, solution.causes.max(-1, initial=OK))
    solution.status[~ascent.converged & (solution.status < NO_MAXIMUM)] = FAILED
    solution.root[(solution.status == FAILED) | solution.unbounded] = np.nan
    # Along a wall, the coordinates that it stops can still move together.
    members = np.flatnonzero(ascent.walled.any(-1) & (solution.status == BOUNDARY))
    if members.size:
        barrier, u = behind_walls(problem[members]), ascent.u[members]
        free = ~barrier.held & (solution.direction[members] == 0)
        spectrum = information(barrier, u, barrier.likelihood.derivatives(u, barrier.sets)[1], free)
        members, spectrum = members[spectrum.definite], spectrum[spectrum.definite]
        solution.root[members] = spectrum.root()
