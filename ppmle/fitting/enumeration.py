"""The coordinates of a model that have no gradient, and the values of them that are tried.

They are its integers, and those in which the likelihood is a step function, such as a change point.
A fit, a replicate and a profile all enumerate them through this one class.
"""

from collections.abc import Callable

import numpy as np

from ppmle.core.likelihood import Array, Problem
from ppmle.core.model import Model
from ppmle.errors import ModelError
from ppmle.numerics.search.choice import SearchResult
from ppmle.numerics.search.enumeration import (
    combinations,
    enumerate_batch,
    enumerate_maximum,
    placed,
    whole_numbers,
)
from ppmle.numerics.verdict.judge import Solution

LocalSearch = Callable[[Problem, Array], SearchResult]  # from a problem and a start (p,)


def enumerated_coordinates(model: Model) -> Array:
    """Mark the coordinates (p,) that have no gradient."""
    return model.coordinates.integer | model.stepped


class Enumeration:
    """Every combination of those coordinates within the bounds of ``problem``, a batch of one.

    Attributes
    ----------
    columns
        The coordinates' positions.
    values
        The combinations (C, len(columns)).
    """

    def __init__(self, model: Model, problem: Problem) -> None:
        self.problem = problem
        self.columns: list[int] = np.flatnonzero(enumerated_coordinates(model)).tolist()
        self.integer = model.coordinates.integer[self.columns]
        grids = {j: _grid(model, problem, j) for j in self.columns}
        self.values = combinations(problem, grids, model.coordinates.names_at(self.columns))

    def placed(self, u: Array, values: Array | None = None) -> tuple[Problem, Array]:
        """Return a batch with a member fixed at each combination, and ``u`` (p,) moved to each."""
        return placed(self.problem, self.columns, self.values if values is None else values, u)

    def best_start(self, u: Array) -> tuple[Problem, Array]:
        """Return the member that is highest at ``u``, or else a middle one, with its start."""
        batch, points = self.placed(u)
        heights = batch.value(points)
        best = heights.argmax() if heights.max() > -np.inf else len(points) // 2
        return batch[[best]], points[best]

    def search(self, start: Array, local: LocalSearch) -> SearchResult:
        """Find the best combination. ``local`` searches the other coordinates."""
        return enumerate_maximum(
            self.problem, self.columns, self.values, self.integer, start, local
        )

    def solve_each(self, problem: Problem, first: Array) -> Solution:
        """Do the same for a batch with these same combinations, from one start (B, p) for each."""
        return enumerate_batch(problem, self.columns, self.values, self.integer, first)


def _grid(model: Model, problem: Problem, j: int) -> Array:
    """Return the values of coordinate j to try."""
    lower = problem.lower[0, j]
    upper = problem.upper[0, j]
    if lower == upper:
        return np.array([lower])
    if model.coordinates.integer[j]:
        return whole_numbers(lower, upper)
    thresholds = model.thresholds(j)
    if not thresholds.size:
        raise ModelError(
            f"The likelihood changes only in steps as {model.coordinates.block_at(j).name} moves, "
            "and ppmle cannot find the steps. Compare it directly with the data, make it an "
            "integer, or smooth it."
        )
    return _step_middles(thresholds, lower, upper)


def _step_middles(thresholds: Array, lower: float, upper: float) -> Array:
    """Return a value between each pair of thresholds, and one beyond each end."""
    width = np.ptp(thresholds) or 1.0
    first = max(lower, thresholds[0] - width)
    last = min(upper, thresholds[-1] + width)
    inside = thresholds[(lower < thresholds) & (thresholds < upper)]
    cuts = np.unique(np.r_[first, inside, last])
    return (cuts[1:] + cuts[:-1]) / 2 if len(cuts) > 1 else cuts
