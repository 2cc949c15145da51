"""The table of rules, on evidence that is written down and not measured."""

import numpy as np
import pytest

from ppmle.core.reasons import Reason
from ppmle.numerics.verdict.evidence import Evidence
from ppmle.numerics.verdict.rules import classify

NEVER = np.inf
PARABOLA = dict(fell_at=[1, 1], deepest=[0.5, 0.5], is_quadratic=[True, True])
LEVEL_BOTH_WAYS = dict(level_for=[100, 100])
RISES_UPWARDS = dict(fell_at=[1, NEVER], deepest=[0.5, 0], gain=[0, 1e-8])
RISES_TO_A_BOUND = dict(RISES_UPWARDS, room=[np.inf, 0.5])
END_OF_A_RIDGE = dict(
    room=[5e-5, np.inf], fell_at=[NEVER, 0.03], deepest=[0, 3], level_for=[5e-5, 7e-3]
)
LOST_ON_ONE_SIDE = dict(fell_at=[0.3, NEVER], deepest=[0.04, 0], is_quadratic=[True, False])
HIGHER_BEYOND_A_DIP = dict(PARABOLA, gain=[0, 2])


def evidence(probe=None, **measured):
    """Return the evidence on one point of one coordinate."""
    found = Evidence.regular(1, 1)
    for name, value in measured.items():
        getattr(found, name)[:] = value
    if probe is not None:
        found.probed[:] = True
        for name, sides in probe.items():
            getattr(found.probes, name)[:] = sides
    return found


@pytest.mark.parametrize(
    ("found", "reason", "direction"),
    [
        (evidence(), Reason.regular, 0),
        (evidence(PARABOLA), Reason.regular, 0),
        (evidence(LOST_ON_ONE_SIDE), Reason.regular, 0),
        (evidence(on_bound=-1), Reason.on_bound, -1),
        (evidence(RISES_TO_A_BOUND), Reason.on_bound, 1),
        (evidence(constrained=True), Reason.constrained, 0),
        (evidence(no_curvature=True), Reason.flat_top, 0),
        (evidence(LEVEL_BOTH_WAYS), Reason.ridge, 0),
        (evidence(END_OF_A_RIDGE), Reason.ridge, 0),
        (evidence(RISES_UPWARDS), Reason.finite_limit, 1),
        (evidence(RISES_UPWARDS, converged=False), Reason.finite_limit, 1),
        (evidence(steepness=1, steepness_before=1, rises_towards=-1), Reason.spike, -1),
        (evidence(steepness=9e16, has_height=False), Reason.no_height, 0),
        (evidence(steepness=np.inf, has_height=False), Reason.spike, 0),
        (evidence(RISES_UPWARDS, steepness=0.1, steepness_before=1), Reason.finite_limit, 1),
        (evidence(HIGHER_BEYOND_A_DIP), Reason.higher_nearby, 0),
        (evidence(converged=False), Reason.not_converged, 0),
        (evidence(has_height=False, on_bound=1), Reason.no_height, 1),
    ],
)
def test_the_reason(found, reason, direction):
    verdict = classify(found)
    assert Reason(verdict.reason[0]) == reason
    assert verdict.direction[0, 0] == direction


def test_a_point_has_the_worst_reason_of_its_coordinates():
    found = Evidence.regular(1, 3)
    found.on_bound[0, 0] = 1
    found.no_curvature[0, 1] = True
    verdict = classify(found)
    assert verdict.reasons.tolist() == [[Reason.on_bound, Reason.flat_top, Reason.regular]]
    assert verdict.reason.tolist() == [Reason.flat_top]
