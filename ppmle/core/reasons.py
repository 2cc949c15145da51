"""Why a point has its status."""

from enum import IntEnum

import numpy as np

from ppmle.core.status import Status


class Reason(IntEnum):
    """The rule that decided a verdict, from best to worst."""

    regular = 0  # the likelihood falls in every direction
    on_bound = 1  # at an end of the coordinate's range
    constrained = 2  # stopped by a constraint on several coordinates
    flat_top = 3  # the likelihood falls, but with no curvature
    ridge = 4  # it is level along a curve
    step = 5  # it is level between two jumps
    finite_limit = 6  # it rises to a height that is never reached
    spike = 7  # it rises without limit
    higher_nearby = 8  # the climb kept ending beside a higher point
    not_converged = 9  # the climb ended on a slope
    no_height = 10  # the likelihood is zero there, or lost in rounding
    contradicted = 11  # the cross-check has another likelihood, or a higher point
    inexact = 12  # the Laplace approximation is too far out, and could not be corrected
    no_root = 13  # Firth's adjusted score has none that could be found

    @property
    def status(self) -> Status:
        """The status that this reason gives."""
        return Status.from_code(STATUS_CODES[self])


_FIRST_REASONS = [
    Reason.regular,
    Reason.on_bound,
    Reason.flat_top,
    Reason.finite_limit,
    Reason.higher_nearby,
]
STATUS_CODES = np.searchsorted(_FIRST_REASONS, list(Reason), "right") - 1  # indexed by reason
