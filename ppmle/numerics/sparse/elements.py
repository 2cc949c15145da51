"""Carries a verdict on very many coordinates over to the quantities that are reported."""

import numpy as np

from ppmle.core.likelihood import Array, Problem, Quantities, own_data
from ppmle.core.status import BOUNDARY, NO_MAXIMUM, OK
from ppmle.numerics import tolerances
from ppmle.numerics.verdict.judge import Solution

# Relative to a quantity's size.
_NO_ERROR = 1e-14  # a standard error this small is rounding
_SAME_VALUE = 1e-10
_OFF_THE_EDGE = 1e-3  # any step would do that is within the range


@np.errstate(all="ignore")
def sparse_element_status(
    problem: Problem, solution: Solution, quantities: Quantities, errors: Array
) -> Array:
    """Return the status codes (m,) of one answer's quantities, given their standard errors.

    A quantity is determined if it is the same at every point that fits as well. It is on the
    boundary if only edge coordinates move it.
    """

    def values_at(u: Array) -> Array:
        return quantities.value(u[None], own_data())[0]

    u = solution.u[0]
    values = values_at(u)
    on_edge = solution.causes[0] == BOUNDARY
    # Unequal steps, so that those of two coordinates do not cancel in their difference.
    steps = _OFF_THE_EDGE * np.random.default_rng(0).uniform(1, 2, len(u))
    steps *= np.minimum(1.0, problem.upper[0] - problem.lower[0])
    is_moved = values_at(u - solution.direction[0] * on_edge * steps) != values
    has_error = errors > _NO_ERROR * np.abs(values)
    codes = np.where(on_edge.any() & is_moved & ~has_error, BOUNDARY, OK)

    for code, point in solution.equivalent_points[0] or ():
        share = tolerances.SAME_AT_LIMIT if code == NO_MAXIMUM else tolerances.SAME_ON_RIDGE
        allowed = share * errors + _SAME_VALUE * np.abs(values)
        is_same = np.abs(values_at(point) - values) <= allowed
        codes = np.maximum(codes, np.where(is_same, OK, code))
    return codes
