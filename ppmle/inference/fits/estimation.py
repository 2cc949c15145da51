"""From an objective to its best maximum: the start, any enumeration, and the search."""

from collections.abc import Mapping

import numpy as np

from ppmle.graph.guesses import first_guess
from ppmle.graph.objective import Objective
from ppmle.graph.surrogate import find_map
from ppmle.inference.fits.staging import staged
from ppmle.numerics.enumeration import combinations, enumerate_maximum, placed
from ppmle.numerics.likelihood import Array, Problem
from ppmle.numerics.search import Search, search
from ppmle.numerics.starts import feasible, inside


def estimate(objective: Objective, start: Mapping[str, Array], seed: int) -> Search:
    """Find the best maximum for the objective's own data."""
    spec, likelihood = objective.spec, objective.likelihood
    objective.check_bounds()
    problem, rng = Problem.of(likelihood), np.random.default_rng(seed)
    scales = objective.hints()
    guess = first_guess(spec, objective.coordinates, start)
    u, first = inside(problem, guess), problem
    if grids := objective.grids():
        names = ", ".join(dict.fromkeys(objective.name_of(j).name for j in grids))
        columns, values = list(grids), combinations(problem, grids, names)
        batch, points = placed(problem, columns, values, u)
        heights = batch.value(points)
        best = heights.argmax() if heights.max() > -np.inf else len(points) // 2
        u, first = points[best], batch[[best]]
    if (found := feasible(first, u, scales, rng)) is None:
        objective.refuse_infeasible(u)
    objective.screen_start(found, ~first.held[0])

    def thorough(problem: Problem, u: Array) -> Search:
        return search(problem, u, scales, rng, find_map)

    def local(problem: Problem, u: Array) -> Search:
        return staged(objective, problem, u, thorough)

    if grids:
        return enumerate_maximum(problem, columns, values, objective.whole[columns], found, local)
    return local(problem, found)
