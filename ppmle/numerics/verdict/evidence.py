"""What was measured at some points, as plain data. It holds no conclusion."""

from dataclasses import dataclass

import numpy as np

from ppmle.core.likelihood import Array
from ppmle.numerics.batches import Batched

SIDES = np.array([-1, 1])


@dataclass
class ProbeEvidence(Batched):
    """What the profile of a coordinate did, on the way down and on the way up (..., 2).

    Distances are in the coordinate's standard errors, were the others known.

    Attributes
    ----------
    room
        The distance to the bound.
    fell_at
        The distance to the first fall that was more than negligible; infinite if there was none.
    deepest
        The greatest fall, less a margin for noise.
    gain
        The greatest rise, less a margin for noise.
    level_for
        The greatest distance at which the profile had not changed at all.
    is_quadratic
        Whether it fell as the standard error said that it would.
    """

    room: Array
    fell_at: Array
    deepest: Array
    gain: Array
    level_for: Array
    is_quadratic: Array

    @classmethod
    def blank(cls, shape: tuple[int, ...]) -> "ProbeEvidence":
        """Return the evidence of probes that have not taken a step."""
        return cls(
            room=np.full(shape, np.inf),
            fell_at=np.full(shape, np.inf),
            deepest=np.zeros(shape),
            gain=np.zeros(shape),
            level_for=np.zeros(shape),
            is_quadratic=np.zeros(shape, bool),
        )


@dataclass
class Evidence(Batched):
    """The measurements at B points of p coordinates.

    Attributes
    ----------
    has_height, converged
        Whether the value (B,) is finite and not lost in noise, and whether the climb converged.
    on_bound
        The side (B, p), -1 or 1, of the bound that each coordinate cannot be told from; else 0.
    constrained
        Marks the coordinates (B, p) that are stopped by a constraint that is not a bound.
    no_curvature
        Marks a coordinate (B, p) for each direction in which the information is singular, though
        no probe found it level.
    rises_towards
        The side (B, p) towards which a climb was still going when it had to stop; else 0.
    steepness, steepness_before
        The profile's rise for each e-fold (B, p) that way: at the point, and some way back.
    probed, probes
        Which coordinates (B, p) were probed, and what was found (B, p, 2).
    effect
        |H| u² for each probed coordinate (B, p): about twice what doubling it would cost.
    """

    has_height: Array
    converged: Array
    on_bound: Array
    constrained: Array
    no_curvature: Array
    rises_towards: Array
    steepness: Array
    steepness_before: Array
    probed: Array
    probes: ProbeEvidence
    effect: Array

    @classmethod
    def regular(cls, count: int, size: int) -> "Evidence":
        """Return the evidence of converged points at which nothing is amiss so far."""
        shape = (count, size)
        return cls(
            has_height=np.ones(count, bool),
            converged=np.ones(count, bool),
            on_bound=np.zeros(shape, int),
            constrained=np.zeros(shape, bool),
            no_curvature=np.zeros(shape, bool),
            rises_towards=np.zeros(shape, int),
            steepness=np.zeros(shape),
            steepness_before=np.zeros(shape),
            probed=np.zeros(shape, bool),
            probes=ProbeEvidence.blank((*shape, 2)),
            effect=np.zeros(shape),
        )
