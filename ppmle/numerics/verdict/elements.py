"""Carries a verdict on the coordinates over to the quantities that are reported."""

import numpy as np

from ppmle.core.likelihood import Array, Problem, Quantities
from ppmle.core.reasons import Reason
from ppmle.core.status import BOUNDARY, FAILED, NO_MAXIMUM, OK
from ppmle.numerics import tolerances
from ppmle.numerics.optimise.maximise import maximise
from ppmle.numerics.spectrum import information
from ppmle.numerics.verdict.judge import Solution

# Relative to a quantity's size.
_NO_ERROR = 1e-14  # a standard error this small is rounding
_SAME_VALUE = 1e-10
_SAME_ERROR = 0.1  # of the standard error, for a quantity that has settled
_VANISHING_ERROR = 0.5  # a standard error that falls to this share on the way to a limit ends at 0
_GAP_FACTOR = 100.0  # by which a gap from a bound is widened, to see what follows it
_ITERATIONS = 20
_OFF_THE_EDGE = 1e-3  # any step would do that is within the range


def free_coordinates(problem: Problem, solution: Solution) -> Array:
    """Mark the coordinates that a covariance is taken over; the rest are as good as known."""
    return ~problem.fixed & (solution.causes == OK)


def reported_point(problem: Problem, solution: Solution) -> Array:
    """Return the point with each edge coordinate exactly on its bound."""
    on_bound = (solution.causes == BOUNDARY) & (solution.direction != 0)
    return np.where(on_bound, problem.bound(solution.direction), solution.u)


def standard_errors(roots: Array) -> Array:
    """Return the lengths of the rows, without overflow."""
    lengths = np.sqrt(np.einsum("...i,...i->...", roots, roots))
    if ((lengths > 1 / tolerances.VAST) & (lengths < tolerances.VAST)).all():
        return lengths
    largest = np.abs(roots).max(-1, keepdims=True, initial=0.0)
    return largest[..., 0] * np.linalg.norm(roots / np.where(largest > 0, largest, 1.0), axis=-1)


@np.errstate(all="ignore")
def element_status(problem: Problem, solution: Solution, quantities: Quantities) -> Array:
    """Return the status code of each quantity (B, m).

    A quantity is determined if it is the same at every point that fits as well. It is on the
    boundary if only edge coordinates move it, or if it becomes an edge in the limit.
    """
    values = quantities.value(solution.u, problem.data_index)
    codes = np.full(values.shape, OK)
    codes[solution.unbounded] = NO_MAXIMUM
    codes[solution.status == FAILED] = FAILED
    members = np.flatnonzero(solution.is_answer & (solution.status != OK))
    if members.size:
        codes[members] = _irregular(
            problem[members], solution[members], quantities, values[members]
        )
    return codes


def _irregular(
    problem: Problem, solution: Solution, quantities: Quantities, values: Array
) -> Array:
    free = free_coordinates(problem, solution)
    root = solution.root * free[..., None]
    errors = standard_errors(quantities.slopes(solution.u, problem.data_index, root))
    has_error = errors > _NO_ERROR * np.abs(values)
    codes = np.where(
        _moved_by_edges(problem, solution, quantities, values) & ~has_error, BOUNDARY, OK
    )

    codes[_become_edges(problem, solution, quantities, free, errors)] = BOUNDARY

    equivalents = [
        (member, code, point)
        for member, listed in enumerate(solution.equivalent_points)
        for code, point in listed or ()
    ]
    if not equivalents:
        return codes
    owner, code, points = map(np.array, zip(*equivalents))
    values = values[owner]
    errors = errors[owner]
    shift = np.abs(quantities.value(points, problem.data_index[owner]) - values)
    at_limit = code == NO_MAXIMUM
    allowed = (
        np.where(at_limit, tolerances.SAME_AT_LIMIT, tolerances.SAME_ON_RIDGE)[:, None] * errors
    )
    is_same = shift <= allowed + _SAME_VALUE * np.abs(values)
    found = np.where(is_same, OK, code[:, None])

    far = np.flatnonzero(at_limit)
    if far.size:
        ratio = (
            _errors_at(problem[owner[far]], points[far], free[owner[far]], quantities) / errors[far]
        )
        is_steady = (np.abs(ratio - 1) <= _SAME_ERROR) | np.isnan(ratio) & (errors[far] == 0)
        # A skew-normal's location becomes the edge of a half-normal: it settles, with no error.
        has_settled = shift[far] < tolerances.DRIFT * np.abs(values[far])
        becomes_edge = has_settled & (ratio < _VANISHING_ERROR)
        found[far] = np.select([becomes_edge, is_steady], [BOUNDARY, found[far]], NO_MAXIMUM)
    np.maximum.at(codes, owner, found)
    return codes


def _become_edges(
    problem: Problem, solution: Solution, quantities: Quantities, free: Array, errors: Array
) -> Array:
    """Mark the quantities (B, m) whose errors vanish as some coordinate closes in on its bound.

    So does an ex-Gaussian's location as its normal part shrinks: it becomes the exponential's edge.
    """
    bound = problem.bound(solution.direction)
    is_closing = (solution.reasons == Reason.on_bound) & (solution.u != bound) & np.isfinite(bound)
    members = np.flatnonzero(is_closing.any(-1) & free.any(-1))
    vanishing = np.zeros(errors.shape, bool)
    if members.size:
        further_in = np.where(is_closing, bound + _GAP_FACTOR * (solution.u - bound), solution.u)
        further_in = np.clip(further_in, problem.lower, problem.upper)[members]
        found = maximise(problem[members].fix(~free[members], further_in), further_in, _ITERATIONS)
        there = _errors_at(problem[members], found.u, free[members], quantities)
        is_as_high = found.value > solution.value[members] - tolerances.FALL
        vanishing[members] = is_as_high[:, None] & (errors[members] * np.sqrt(_GAP_FACTOR) < there)
    return vanishing


def _moved_by_edges(
    problem: Problem, solution: Solution, quantities: Quantities, values: Array
) -> Array:
    """Mark the quantities (B, m) that depend on a coordinate that is on an edge."""
    on_edge = solution.causes == BOUNDARY
    edges = np.eye(on_edge.shape[1]) * on_edge[:, None]
    has_slope = (quantities.slopes(solution.u, problem.data_index, edges) != 0).any(-1)
    # The slope of a square is zero at an edge of zero, so compare values as well.
    step = _OFF_THE_EDGE * np.minimum(1.0, problem.upper - problem.lower)
    inward = solution.u - solution.direction * on_edge * step
    return has_slope | (quantities.value(inward, problem.data_index) != values)


def _errors_at(problem: Problem, u: Array, free: Array, quantities: Quantities) -> Array:
    _, hessian = problem.likelihood.derivatives(u, problem.data_index)
    root = information(problem, u, hessian, free).root()
    return standard_errors(quantities.slopes(u, problem.data_index, root))
