"""The one test of whether a maximum rests on an edge of the data's support.

There the density jumps, as a Pareto's does at the least value. The estimate then converges at the
rate n, not √n, and neither its curvature nor the usual χ² limit says anything of it.
"""

import numpy as np

from ppmle.core.likelihood import Array, Likelihood, Problem
from ppmle.core.status import BOUNDARY
from ppmle.numerics.verdict.judge import Solution


def support_bounds(likelihood: Likelihood) -> Array:
    """Mark the lower and the upper bounds (2, data sets, p) that are edges of the support."""
    if likelihood.support_edges is None:
        return np.zeros((2, *likelihood.lower.shape), bool)
    return likelihood.support_edges


def on_support_edge(problem: Problem, solution: Solution) -> Array:
    """Mark the continuous coordinates (B, p) that rest on such a bound."""
    lower, upper = support_bounds(problem.likelihood)[:, problem.data_index]
    against_edge = (lower & (solution.direction < 0)) | (upper & (solution.direction > 0))
    return against_edge & (solution.causes == BOUNDARY) & ~problem.fixed


def decided_by_support(problem: Problem, solution: Solution, slopes: Array, codes: Array) -> Array:
    """Mark the elements (B, m) that such a bound, or a constraint on several coordinates, decides.

    ``slopes`` (m, p) are the elements' derivatives, and ``codes`` their statuses.
    """
    stopped = on_support_edge(problem, solution) | solution.constrained
    return (stopped @ (slopes != 0).T) & (codes == BOUNDARY)
