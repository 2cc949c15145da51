"""Gathers the evidence on where a climb ended. An optimiser's own report of success is none.

A point is regular when Newton's method has converged on it quadratically, and the likelihood falls
one standard error away in every direction. Anything else only names a suspect, whose profile is
then probed. Each coordinate that proves irregular is set aside, and the rest are screened again.
"""

from dataclasses import dataclass

import numpy as np

from ppmle.core.likelihood import Array, Problem
from ppmle.core.reasons import Reason
from ppmle.core.status import BOUNDARY, FAILED, NO_MAXIMUM, OK, UNIDENTIFIED
from ppmle.numerics import tolerances
from ppmle.numerics.optimise.ascent import Ascent
from ppmle.numerics.optimise.barrier import with_barrier
from ppmle.numerics.optimise.maximise import maximise
from ppmle.numerics.optimise.precision import has_height
from ppmle.numerics.spectrum import diagonal, information
from ppmle.numerics.verdict.edges import find_edges, snap_to_bounds
from ppmle.numerics.verdict.evidence import SIDES, Evidence
from ppmle.numerics.verdict.probes import Probe, probe_profile
from ppmle.numerics.verdict.rules import Verdict, classify, is_spike
from ppmle.numerics.verdict.runaways import (
    Runaways,
    broke_barrier,
    find_runaways,
    is_exhausted,
    pull_back,
)
from ppmle.numerics.verdict.screening import Screening, screen

_RESTARTS = 3


@dataclass
class Solution(Verdict):
    """Points (B, p) with their verdicts.

    Attributes
    ----------
    value, noise, nonsmooth, constrained
        As in ``Ascent``. At a kink, ``root`` comes from the scores.
    root
        R (B, p, p) with RR' the covariance, given the coordinates that are not regular.
    equivalent_points
        Objects (B,): None, or a list of (status code, point) for other points that fit as well.
    """

    u: Array
    value: Array
    noise: Array
    nonsmooth: Array
    constrained: Array
    root: Array
    equivalent_points: Array

    @property
    def height(self) -> Array:
        """The value less a margin for its noise; -inf where that means nothing."""
        height = self.value - tolerances.WITHIN_NOISE * self.noise
        return np.where(self.reason == Reason.no_height, -np.inf, height)

    @property
    def is_answer(self) -> Array:
        """Marks the points (B,) that are maxima, or as high as a finite limit."""
        return self.reason <= Reason.finite_limit


def solve(problem: Problem, start: Array, iterations: int = 200) -> Solution:
    """Maximise from each start, and judge the result."""
    return judge(problem, maximise(problem, start, iterations), iterations)


@np.errstate(all="ignore")
def judge(
    problem: Problem, ascent: Ascent, iterations: int = 200, restarts: int = _RESTARTS
) -> Solution:
    """Give each point its verdict, going on from any higher point that turns up."""
    examination = _Examination(problem, ascent, may_restart=restarts > 0)
    solution = examination.run()

    # Noise ends a climb and a probe alike, so that a spike or an error would pass for a limit.
    is_unproven = (solution.reason == Reason.finite_limit) & (solution.noise > tolerances.FALL)
    members = np.flatnonzero(is_unproven & ~examination.has_higher)
    if members.size:
        column = solution.reasons[members].argmax(-1)
        runaways = Runaways.towards(problem[members], column, solution.direction[members, column])
        again = _Examination(problem[members], examination.ascent[members], may_restart=False)
        again.pull_back(np.arange(len(members)), runaways)
        solution[members] = again.run()

    members = np.flatnonzero(examination.has_higher)
    if members.size:
        further = maximise(problem[members], examination.higher[members], iterations)
        solution[members] = judge(problem[members], further, iterations, restarts - 1)
    return solution


class _Examination:
    """The evidence on one batch of points, as it is gathered.

    Attributes
    ----------
    has_higher, higher
        The members (B,) that should climb again, and the points (B, p) to do so from.
    """

    def __init__(self, problem: Problem, ascent: Ascent, *, may_restart: bool) -> None:
        count, size = ascent.u.shape
        self.problem = problem
        self.ascent = ascent
        self.may_restart = may_restart
        self.evidence = Evidence.regular(count, size)
        self.root = np.zeros((count, size, size))
        self.equivalent_points = np.full(count, None, object)
        self.has_higher = np.zeros(count, bool)
        self.higher = np.zeros((count, size))

    def run(self) -> Solution:
        problem = self.problem
        evidence = self.evidence
        self._pull_back_runaways()
        self.ascent = ascent = snap_to_bounds(problem, self.ascent)
        evidence.has_height = has_height(problem, ascent.value, ascent.noise)
        evidence.converged = ascent.converged
        evidence.constrained = ascent.constrained
        evidence.on_bound, is_pressed = find_edges(problem, ascent)

        is_settled = problem.fixed | is_pressed | ascent.constrained
        active = np.flatnonzero(evidence.has_height & ~is_spike(evidence).any(-1))
        while active.size and ascent.u.shape[1]:
            active = self._examine(active, ~is_settled[active] & ~evidence.probed[active])
        return self._solution()

    def _pull_back_runaways(self) -> None:
        """Replace each point at which the arithmetic gave out by a sound one."""
        exhausted = is_exhausted(self.problem, self.ascent)
        if not exhausted.any():
            return
        is_infinite = broke_barrier(self.ascent) & exhausted[:, None]
        self.evidence.steepness[is_infinite] = np.inf
        members = np.flatnonzero(exhausted & ~is_infinite.any(-1) & ~self.problem.fixed.all(-1))
        if members.size:
            self.pull_back(members, find_runaways(self.problem[members], self.ascent[members]))

    def pull_back(self, members: Array, runaways: Runaways) -> None:
        """Bring some members back along their runaway coordinates, to where they are sound."""
        self.ascent = self.ascent[np.arange(len(self.problem))]  # a copy
        held = pull_back(self.problem[members], self.ascent[members], runaways)
        self.ascent[members] = held
        self._measure_steepness(members, runaways, held)

    def _measure_steepness(self, members: Array, runaways: Runaways, held: Ascent) -> None:
        steepness, before = runaways.steepness_and_before(self.problem[members], held)
        chosen = (members, runaways.column)
        self.evidence.rises_towards[chosen] = np.sign(runaways.outward(held.u))
        self.evidence.steepness[chosen] = steepness
        self.evidence.steepness_before[chosen] = np.nan_to_num(before)

    def _examine(self, active: Array, unprobed: Array) -> Array:
        """Screen some members, and probe a suspect in each. Return those that need another look."""
        everyone = len(active) == len(self.problem)
        problem = self.problem if everyone else self.problem[active]
        ascent = self.ascent if everyone else self.ascent[active]
        evidence = self.evidence if everyone else self.evidence[active]
        causes = classify(evidence).causes
        free = ~problem.fixed & (causes == OK)
        eligible = unprobed & (causes <= BOUNDARY)
        seen = screen(problem, ascent, free, eligible, evidence.rises_towards != 0)
        self.root[active] = seen.spectrum.root()
        has_suspect = seen.suspect.any(-1)

        # With no suspect left, a singular matrix means a top that is flatter than a parabola.
        flat = np.flatnonzero(~has_suspect & ~seen.spectrum.definite & ascent.converged)
        flat = flat[free[flat, seen.flattest[flat]]]
        self.evidence.no_curvature[active[flat], seen.flattest[flat]] = True
        for k in flat:
            along = ascent.u[k] + seen.spectrum.vectors[k, :, 0]
            self._add_equivalent(active[k], UNIDENTIFIED, [along])

        some = np.flatnonzero(has_suspect)
        if not some.size:
            return active[flat]
        held = problem[some].fix(causes[some] > BOUNDARY, ascent.u[some])
        probe = self._probe(active[some], held, seen, some)
        again = self._follow_up(active[some], seen.suspect[some].argmax(-1), probe)
        return np.sort(np.r_[active[flat], again])

    def _probe(self, members: Array, problem: Problem, seen: Screening, places: Array) -> Probe:
        """Probe the members' suspects, which are at ``places`` in the screening."""
        top = self.ascent[members]
        suspect = seen.suspect[places]
        covariance = seen.covariance[places][suspect]
        curvature = np.abs(diagonal(top.hessian))[suspect]
        curvature = np.where(top.nonsmooth, 1 / covariance[suspect], curvature)
        probe = probe_profile(problem, top, suspect, covariance, curvature)
        chosen = (members, suspect.argmax(-1))
        self.evidence.probed[chosen] = True
        self.evidence.probes[chosen] = probe.evidence
        self.evidence.effect[chosen] = curvature * top.u[suspect] ** 2
        return probe

    def _follow_up(self, members: Array, column: Array, probe: Probe) -> Array:
        """Act on what the probes found. Return the members that need another look."""
        verdict = classify(self.evidence[members])
        each = np.arange(len(members))
        cause = verdict.causes[each, column]
        direction = verdict.direction[each, column]
        for k in np.flatnonzero(cause > BOUNDARY):
            # The way back from a limit is level too at first, but only the way on shows what
            # settles.
            self._add_equivalent(members[k], cause[k], probe.furthest[k, SIDES * direction[k] >= 0])

        # A runaway has been further already, and is sent there again only for a real gain.
        is_old_ground = self.evidence.rises_towards[members, column, None] == SIDES
        gain = probe.evidence.gain
        gain = np.where(is_old_ground & (gain < tolerances.FALL), 0.0, gain)
        restarts = (gain.max(-1) > tolerances.NEGLIGIBLE) & self.may_restart
        self.has_higher[members] = restarts
        self.higher[members] = probe.highest[each, gain.argmax(-1)]

        converged = self.ascent.converged[members]
        is_climbing = ~restarts & ~converged & (cause == NO_MAXIMUM) & ~is_old_ground.any(-1)
        if is_climbing.any():
            problem = self.problem[members[is_climbing]]
            runaways = Runaways.towards(problem, column[is_climbing], direction[is_climbing])
            held = runaways.held(problem, self.ascent.u[members[is_climbing]], back=False)
            self._measure_steepness(members[is_climbing], runaways, held)

        # One irregular coordinate explains why a climb did not converge.
        is_explained = ~converged & (cause != OK)
        return members[~restarts & ~is_explained & (verdict.reason != Reason.higher_nearby)]

    def _add_equivalent(self, member: int, code: int, points: Array | list[Array]) -> None:
        known = self.equivalent_points[member] or []
        self.equivalent_points[member] = known + [(code, point) for point in points]

    def _solution(self) -> Solution:
        ascent = self.ascent
        verdict = classify(self.evidence)
        self.root[(verdict.status == FAILED) | verdict.unbounded] = np.nan
        members = np.flatnonzero(ascent.constrained.any(-1) & (verdict.status == BOUNDARY))
        if members.size:
            self._move_along_constraints(members, verdict.direction[members])
        return Solution(
            reason=verdict.reason,
            reasons=verdict.reasons,
            direction=verdict.direction,
            u=ascent.u.copy(),
            value=ascent.value.copy(),
            noise=ascent.noise.copy(),
            nonsmooth=ascent.nonsmooth.copy(),
            constrained=ascent.constrained.copy(),
            root=self.root,
            equivalent_points=self.equivalent_points,
        )

    def _move_along_constraints(self, members: Array, direction: Array) -> None:
        """Let the covariance show that coordinates which a constraint stops can move together."""
        barrier = with_barrier(self.problem[members])
        u = self.ascent.u[members]
        _, hessian = barrier.likelihood.derivatives(u, barrier.data_index)
        spectrum = information(barrier, u, hessian, ~barrier.fixed & (direction == 0))
        self.root[members[spectrum.definite]] = spectrum[spectrum.definite].root()
