"""Carries a verdict on the coordinates over to the quantities that are reported."""

import numpy as np

from ppmle.core.likelihood import Array, Problem, Quantities
from ppmle.core.status import BOUNDARY, FAILED, NO_MAXIMUM, OK
from ppmle.numerics.spectrum import information
from ppmle.numerics.verdict.judge import Solution


def free_coordinates(problem: Problem, solution: Solution) -> Array:
    """Mark the coordinates that a covariance is taken over; the rest are as good as known."""
    return ~problem.fixed & (solution.causes == OK)


def reported_point(problem: Problem, solution: Solution) -> Array:
    """Return the point with each edge coordinate exactly on its bound."""
    bound = np.where(solution.direction > 0, problem.upper, problem.lower)
    return np.where((solution.causes == BOUNDARY) & (solution.direction != 0), bound, solution.u)


def standard_errors(roots: Array) -> Array:
    """Return the lengths of the rows, without overflow."""
    largest = np.abs(roots).max(-1, keepdims=True, initial=0.0)
    return largest[..., 0] * np.linalg.norm(roots / np.where(largest > 0, largest, 1.0), axis=-1)


@np.errstate(all="ignore")
def element_status(problem: Problem, solution: Solution, quantities: Quantities) -> Array:
    """Return the status code of each quantity (B, m).

    A quantity is determined if it, and its standard error, are the same at every point that fits
    as well. It is on the boundary if only edge coordinates move it.
    """
    u = solution.u
    data_index = problem.data_index
    values = quantities.value(u, data_index)
    codes = np.full(values.shape, OK)
    codes[solution.unbounded] = NO_MAXIMUM
    codes[solution.status == FAILED] = FAILED
    members = np.flatnonzero(
        (solution.status != OK) & (solution.status != FAILED) & ~solution.unbounded
    )
    if not members.size:
        return codes
    problem = problem[members]
    solution = solution[members]
    values = values[members]
    u = solution.u
    data_index = problem.data_index
    free = free_coordinates(problem, solution)
    errors = standard_errors(quantities.slopes(u, data_index, solution.root * free[..., None]))
    edges = np.eye(u.shape[1]) * (solution.causes == BOUNDARY)[:, None]
    pushed = (quantities.slopes(u, data_index, edges) != 0).any(-1)
    # The slope of a square is zero at an edge of zero, so compare values as well.
    inward = u - solution.direction * (solution.causes == BOUNDARY) * 1e-3 * np.minimum(
        1.0, problem.upper - problem.lower
    )
    pushed |= quantities.value(inward, data_index) != values
    found = np.where(pushed & ~(errors > 1e-14 * np.abs(values)), BOUNDARY, OK)

    others = [
        (i, *witness)
        for i, listed in enumerate(solution.equivalent_points)
        for witness in listed or ()
    ]
    if others:
        owner, code, points = (np.array(column) for column in zip(*others))
        shift = np.abs(quantities.value(points, data_index[owner]) - values[owner])
        moved = ~(
            shift
            <= np.where(code == NO_MAXIMUM, 1e-2, 2e-4)[:, None] * errors[owner]
            + 1e-10 * np.abs(values[owner])
        )
        if (far := np.flatnonzero(code == NO_MAXIMUM)).size:
            some = problem[owner[far]]
            hessian = some.likelihood.derivatives(points[far], some.data_index)[1]
            root = information(some, points[far], hessian, free[owner[far]]).root()
            there = standard_errors(quantities.slopes(points[far], some.data_index, root))
            moved[far] |= ~(np.abs(there - errors[owner[far]]) <= 0.1 * errors[owner[far]])
        np.maximum.at(found, owner, code[:, None] * moved)
    codes[members] = found
    return codes
