"""From evidence to a verdict, by tables of rules. Nothing here evaluates a likelihood."""

from dataclasses import dataclass

import numpy as np

from ppmle.core.likelihood import Array
from ppmle.core.reasons import STATUS_CODES, Reason
from ppmle.numerics import tolerances
from ppmle.numerics.batches import Batched
from ppmle.numerics.verdict.evidence import SIDES, Evidence, ProbeEvidence

# A spike is as steep at every scale, while the approach to a finite limit flattens. One that keeps
# this share of its steepness over the last step is not flattening.
_UNDIMINISHED = 0.7
_LONG_BESIDE_GAP = 10  # times the gap from a bound: a fading effect would have shown by then


@dataclass
class Verdict(Batched):
    """The verdicts on B points of p coordinates.

    Attributes
    ----------
    reason, reasons
        The ``Reason`` for each point (B,), and the one that each coordinate gave rise to (B, p).
    direction
        -1 or 1 where a coordinate (B, p) is on a bound or runs off that way, else 0.
    """

    reason: Array
    reasons: Array
    direction: Array

    @property
    def status(self) -> Array:
        """The status code of each point (B,)."""
        return STATUS_CODES[self.reason]

    @property
    def causes(self) -> Array:
        """The status code that each coordinate gave rise to (B, p)."""
        return STATUS_CODES[self.reasons]

    @property
    def unbounded(self) -> Array:
        """Marks the points (B,) on the side of a spike, where no coordinate has settled."""
        return self.reason == Reason.spike


def classify(evidence: Evidence) -> Verdict:
    """Give each coordinate, and then each point, the reason of the first rule that it meets."""
    reasons = np.full(evidence.probed.shape, Reason.regular)
    direction = np.zeros(evidence.probed.shape, int)
    for reason, applies, side in reversed(_coordinate_rules(evidence)):
        reasons[applies] = reason
        direction = np.where(applies, side, direction)

    worst = reasons.max(-1, initial=Reason.regular)
    gain = np.where(reasons <= Reason.on_bound, evidence.probes.gain.max(-1), 0.0)
    point_rules = [
        (Reason.spike, worst == Reason.spike),
        (Reason.no_height, ~evidence.has_height),
        (Reason.higher_nearby, (gain > tolerances.NEGLIGIBLE).any(-1)),
        (Reason.finite_limit, worst == Reason.finite_limit),  # so the climb could not converge
        (Reason.not_converged, ~evidence.converged),
    ]
    for reason, applies in reversed(point_rules):
        worst = np.where(applies, reason, worst)
    return Verdict(worst, reasons, direction)


def _coordinate_rules(evidence: Evidence) -> list[tuple[Reason, Array, Array | int]]:
    """Return each rule's reason, where it applies (B, p), and the direction that it gives."""
    shapes = np.full(evidence.probed.shape, Reason.regular)
    open_side = np.zeros(evidence.probed.shape, int)
    if evidence.probed.any():
        converged = evidence.converged[np.nonzero(evidence.probed)[0]]
        shapes[evidence.probed], open_side[evidence.probed] = _profile_shapes(
            evidence.probes[evidence.probed], evidence.effect[evidence.probed], converged
        )
    return [
        (Reason.spike, is_spike(evidence), evidence.rises_towards),
        (Reason.flat_top, evidence.no_curvature, 0),
        (Reason.on_bound, shapes == Reason.on_bound, open_side),
        (Reason.ridge, shapes == Reason.ridge, 0),
        (Reason.finite_limit, shapes == Reason.finite_limit, open_side),
        (Reason.constrained, evidence.constrained, evidence.on_bound),
        (Reason.on_bound, evidence.on_bound != 0, evidence.on_bound),
    ]


def is_spike(evidence: Evidence) -> Array:
    """Mark the coordinates (B, p) along which the likelihood grows without limit."""
    # Amid noise, a steepness is believed only if it was much the same a step before.
    is_steady = evidence.steepness_before >= _UNDIMINISHED * evidence.steepness
    is_measured = evidence.has_height[:, None] | np.isinf(evidence.steepness) | is_steady
    is_steep = is_measured & (evidence.steepness > tolerances.STEEP)
    return is_steep & (evidence.steepness >= _UNDIMINISHED * evidence.steepness_before)


def _profile_shapes(probes: ProbeEvidence, effect: Array, converged: Array) -> tuple[Array, Array]:
    """Return the reason that each of K probes gives, and the side on which it never fell."""
    is_rising = probes.gain.max(-1) > tolerances.NOTHING
    is_quadratic = probes.is_quadratic.any(-1)
    is_at_rest = converged & ~is_rising

    # On the way to infinity, a fall that never grows is the error of the climb in the others.
    is_endless = np.isinf(probes.room)
    fell = np.isfinite(probes.fell_at) & ((probes.deepest > tolerances.SHALLOW) | ~is_endless)
    # A side with too little room to fall in says nothing.
    needed = np.where(is_quadratic, tolerances.BESIDE_BOUND, tolerances.ON_BOUND) * is_at_rest
    is_open = ~fell & (probes.room > needed[:, None])
    # Nor does one on which the probe was lost at once, beside a top that the other side bore out.
    was_lost = is_endless & (probes.level_for < tolerances.RIDGE)
    is_open &= ~(was_lost & (is_quadratic & is_at_rest)[:, None])

    # So far towards a limit that the coordinate has no effect left, all is level but the way back.
    has_faded = is_open.any(-1) & fell.any(-1) & ~(effect > tolerances.FALL)
    open_room = np.where(is_open, probes.room, np.inf).min(-1)
    is_adjacent = open_room < tolerances.DRIFT * probes.fell_at.min(-1)
    ends_on_bound = has_faded & np.isfinite(open_room) & (is_rising | is_adjacent)

    fades_at_infinity = has_faded & (is_open & is_endless).any(-1)
    has_plateau = (probes.level_for > tolerances.RIDGE).any(-1) & ~is_quadratic
    # Where a ridge ends on a bound, a standard error is too vast to measure it by.
    is_end_of_ridge = probes.level_for.max(-1) > _LONG_BESIDE_GAP * open_room
    is_level = (has_plateau & ~fades_at_infinity) | is_end_of_ridge | is_open.all(-1)

    reasons = np.select(
        [ends_on_bound, is_level & ~is_rising, is_open.any(-1)],
        [Reason.on_bound, Reason.ridge, Reason.finite_limit],
        Reason.regular,
    )
    higher_side = SIDES[probes.gain.argmax(-1)]
    return reasons, np.where(is_open.all(-1), higher_side, is_open @ SIDES)
