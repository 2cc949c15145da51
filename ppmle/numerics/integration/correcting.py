"""Measures how far the Laplace approximation's maximum is from the exact one, and corrects it.

The exact gradient at the estimate gives Newton's step to the exact maximum. If that is a small part
of a standard error for every parameter, the approximation stands. Otherwise the measured error is
added to it, and the sum is maximised, until the estimate settles. The error's curvature and its
value are measured last, so that standard errors and the log-likelihood are corrected too.
"""

from bisect import bisect_left
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from ppmle.core.correction import Correction
from ppmle.core.likelihood import Array, Problem
from ppmle.core.status import BOUNDARY, UNIDENTIFIED
from ppmle.numerics.integration.corrected import CorrectedLikelihood
from ppmle.numerics.integration.marginal import MarginalLikelihood
from ppmle.numerics.integration.sampling import DoesNotMix, GradientError, value_error
from ppmle.numerics.verdict.elements import standard_errors
from ppmle.numerics.verdict.judge import Solution, solve

# In standard errors. The promise is a quarter, and Newton's step may fall short by a fifth.
_ACCEPTABLE = 0.2
_SETTLED = 0.1  # the curvature is measured this near the answer, since it changes quickly
_FAR = 0.3  # a step this long will be followed by another, so a rough measurement will do
_PRECISE = 0.035  # the Monte Carlo error to aim for
_USABLE = 0.1  # and the most that keeps the promise
_DIFFERENCE_STEP = 0.5  # each way, for the curvature
_SECANT_STEP = 0.25  # a shorter move tells more of the noise than of the curvature

_SURELY = 3.0  # Monte Carlo errors, to decide early
_PROBABLY = 2.0  # and once they are small, or the draws are spent
_TRANSITIONS = (4, 8, 16, 32, 64, 128, 256)  # of each chain: when to look at the estimate
_FOR_CURVATURE = 0.25  # of the transitions that the gradient took: most of the noise cancels
_FOR_VALUE = 25  # transitions, at each point of the path
_MOST_ROUNDS = 16
_MOST_CURVED = 8  # directions in which the curvature is measured
_NO_NEW_DIRECTION = 1e-6  # the length left of a vector that the earlier directions span

# A coordinate on a bound is tested where the log-likelihood is this much lower: half an error away.
_DROP_INSIDE = 0.125
_LADDER = 2.0 ** np.arange(-40, 41)
_SHARE_OF_ROOM = 0.5  # of the way to a bound, for a point that must stay inside


class Corrected(NamedTuple):
    """A maximum within a quarter of a standard error of the exact one, and any correction to it."""

    solution: Solution
    correction: Correction | None


@dataclass(frozen=True)
class _Measurement:
    """The gradient's error at ``u``, along the columns of a ``root`` of the covariance there.

    ``step`` is Newton's for the exact likelihood, with its Monte Carlo ``noise``, each in the
    coordinates' standard errors.
    """

    u: Array
    root: Array
    slope: Array
    step: Array
    noise: Array
    transitions: int

    def farthest(self, errors: float) -> float:
        """Return the longest step, lengthened by so many Monte Carlo errors."""
        return float((np.abs(self.step) + errors * self.noise).max(initial=0.0))


@np.errstate(all="ignore")
def correct(
    problem: Problem, laplace: MarginalLikelihood, found: Solution, seed: int
) -> Corrected | None:
    """Check the maximum ``found`` of one ``problem``, whose likelihood is ``laplace``.

    Return None if the error cannot be measured, or cannot be corrected.
    """
    try:
        return _Corrector(problem, laplace, seed).run(found)
    except DoesNotMix:
        return None


@np.errstate(all="ignore")
def error_at_limit(
    problem: Problem, laplace: MarginalLikelihood, found: Solution, seed: int
) -> float:
    """Return Newton's step for the exact likelihood, in the coordinates that have settled.

    It is in standard errors: 0 if the approximation stands, and NaN if it cannot be measured.
    """
    corrector = _Corrector(problem, laplace, seed)
    try:
        here = corrector.measure(found.u[0], _columns(found.root[0]), may_stand=True)
    except DoesNotMix:
        return np.nan
    return 0.0 if here.farthest(_PROBABLY) < _ACCEPTABLE else here.farthest(0)


class _Corrector:
    """The search for the exact maximum."""

    def __init__(self, problem: Problem, laplace: MarginalLikelihood, seed: int) -> None:
        self._problem = problem
        self._laplace = laplace
        self._seed = seed

    def run(self, found: Solution) -> Corrected | None:
        solution = found
        correction = None
        for _ in range(_MOST_ROUNDS):
            here = self.measure(solution.u[0], _columns(solution.root[0]), correction is None)
            stands = correction is None and here.farthest(_PROBABLY) < _ACCEPTABLE
            has_settled = correction is not None and here.farthest(-1) < _SETTLED
            inside = self._inside_bounds(solution) if stands or has_settled else None
            if inside is None and stands:
                return Corrected(found, None)
            if inside is None and has_settled:
                return self._finish(found, here)
            correction = _updated(correction, inside or here)
            solution = self._maximise(correction)
            if solution.status[0] > UNIDENTIFIED:
                return None
        return None

    def _maximise(self, correction: Correction) -> Solution:
        corrected = CorrectedLikelihood(self._laplace, correction)
        return solve(replace(self._problem, likelihood=corrected), correction.centre[None])

    def measure(self, u: Array, root: Array, may_stand: bool) -> _Measurement:
        """Draw until it is clear what to do next. With ``may_stand``, that may be nothing."""
        moves = root.any(1)
        if not moves.any():
            nothing = np.zeros(0)
            return _Measurement(u, root, nothing, nothing, nothing, transitions=0)
        gradient = self._laplace.gradient(u[None], self._problem.data_index)[0, moves] @ root[moves]
        to_errors = (root[moves] / standard_errors(root[moves])[:, None]).T
        sampler = GradientError(self._laplace, u, root, self._seed)
        for transitions in _TRANSITIONS:
            slopes = sampler.run_to(transitions)
            if not np.isfinite(slopes).all():
                raise DoesNotMix
            steps = (gradient + slopes) @ to_errors
            noise = steps.std(0, ddof=1) / np.sqrt(len(steps))
            found = _Measurement(u, root, slopes.mean(0), steps.mean(0), noise, transitions)
            stands = may_stand and found.farthest(_SURELY) < _ACCEPTABLE
            is_far = found.farthest(0) > _FAR
            is_rough_enough = noise.max() < max(_USABLE, found.farthest(0) * _USABLE)
            if stands or (is_far and is_rough_enough) or noise.max() < _PRECISE:
                break
        return found

    def _inside_bounds(self, solution: Solution) -> _Measurement | None:
        """Return a measurement just inside the bounds, if the exact likelihood rises away from one.

        On the bound itself there is nothing to measure: a scale of zero has a slope of zero.
        """
        u = solution.u[0]
        on_bound = np.flatnonzero((solution.causes[0] == BOUNDARY) & (solution.direction[0] != 0))
        for j in on_bound:
            inward = -solution.direction[0, j] * np.eye(len(u))[j]
            step = self._step_inside(u, inward)
            if step is None:
                continue
            root = np.c_[_columns(solution.root[0]), step / np.sqrt(2 * _DROP_INSIDE)]
            inside = self.measure(u + step, root, may_stand=False)
            own = root.any(1)[:j].sum()
            if inward[j] * inside.step[own] > _PROBABLY * inside.noise[own] - _ACCEPTABLE:
                return inside
        return None

    def _step_inside(self, u: Array, inward: Array) -> Array | None:
        """Return the step that lowers the approximation by about ``_DROP_INSIDE``, if one does."""
        height = self._problem.value(u[None])[0]
        room = _SHARE_OF_ROOM * self._room(u, inward)
        lengths = _LADDER[room > _LADDER]

        def drop(length: float) -> float:
            return height - self._problem.value((u + length * inward)[None])[0]

        rung = bisect_left(lengths, _DROP_INSIDE, key=drop)
        if rung in (0, len(lengths)) or not np.isfinite(drop(lengths[rung])):
            return None
        return lengths[rung] * np.sqrt(_DROP_INSIDE / drop(lengths[rung])) * inward

    def _room(self, u: Array, direction: Array) -> float:
        """Return the multiple of a direction that reaches the nearest bound."""
        gaps = self._problem.bound(direction[None])[0] - u
        return float((gaps / direction)[direction != 0].min())

    def _finish(self, found: Solution, here: _Measurement) -> Corrected | None:
        if here.noise.max(initial=0.0) > _USABLE:
            return None
        level, level_error = value_error(self._laplace, here.u, _FOR_VALUE, self._seed)
        curvature = self._curvature(here)
        whitening = _whitening(here.root)
        correction = Correction(here.u, whitening, here.slope, curvature, level, level_error)
        solution = self._maximise(correction)
        if solution.status[0] > UNIDENTIFIED:
            return None
        errors = standard_errors(solution.root[0])
        moves = errors > 0
        if (np.abs(solution.u[0] - here.u)[moves] / errors[moves] > 2 * _FAR).any():
            return None
        moved = float((np.abs(solution.u[0] - found.u[0])[moves] / errors[moves]).max(initial=0))
        return Corrected(solution, replace(correction, moved=moved))

    def _curvature(self, here: _Measurement) -> Array:
        """Difference the slope's error along itself, then along each change found (Arnoldi)."""
        size = len(here.slope)
        transitions = max(int(_FOR_CURVATURE * here.transitions), _TRANSITIONS[1])
        directions = np.zeros((size, 0))
        changes = np.zeros((size, 0))
        following = here.slope
        for _ in range(min(size, _MOST_CURVED)):
            following = following - directions @ (directions.T @ following)
            if not np.linalg.norm(following) > _NO_NEW_DIRECTION:
                break
            direction = following / np.linalg.norm(following)
            line = here.root @ direction
            ahead, behind = (
                min(_DIFFERENCE_STEP, _SHARE_OF_ROOM * self._room(here.u, sign * line))
                for sign in (1, -1)
            )
            ends = [
                GradientError(self._laplace, here.u + length * line, here.root, self._seed)
                for length in (ahead, -behind)
            ]
            slopes = [end.run_to(transitions).mean(0) for end in ends]
            following = (slopes[0] - slopes[1]) / (ahead + behind)
            directions = np.c_[directions, direction]
            changes = np.c_[changes, following]
        return _symmetric_with(directions, changes)


def _columns(root: Array) -> Array:
    return root[:, root.any(0)]


def _whitening(root: Array) -> Array:
    """Return W (k, p) with W R = I, whatever the coordinates' units."""
    errors = standard_errors(root)
    errors = np.where(errors > 0, errors, 1.0)
    return np.linalg.pinv(root / errors[:, None]) / errors


def _symmetric_with(directions: Array, changes: Array) -> Array:
    """Return the least symmetric B that takes orthonormal ``directions`` to ``changes``."""
    among = directions.T @ changes
    spread = changes @ directions.T
    return spread + spread.T - directions @ (among + among.T) @ directions.T / 2


def _updated(earlier: Correction | None, here: _Measurement) -> Correction:
    """Return a correction about a new point, with a curvature that the move there bears out."""
    whitening = _whitening(here.root)
    size = len(here.slope)
    if earlier is None:
        return Correction(here.u, whitening, here.slope, np.zeros((size, size)))
    carry = earlier.whitening @ here.root
    curvature = carry.T @ earlier.curvature @ carry
    move = whitening @ (here.u - earlier.centre)
    length = float(np.linalg.norm(move))
    if length > _SECANT_STEP and len(earlier.slope) == size:
        unexplained = here.slope - carry.T @ earlier.slope - curvature @ move
        curvature = curvature + _symmetric_with(
            move[:, None] / length, unexplained[:, None] / length
        )
    return Correction(here.u, whitening, here.slope, curvature)
