"""From an objective to its best maximum: the start, any enumeration, and the search."""

from collections.abc import Mapping

import numpy as np

from ppmle.core.likelihood import Array, Problem
from ppmle.inference.fits.staging import staged
from ppmle.numerics.search.enumeration import combinations, enumerate_maximum, placed
from ppmle.numerics.search.multistart import SearchResult, search
from ppmle.numerics.search.starts import feasible, inside
from ppmle.reader.guesses import first_guess
from ppmle.reader.head_start import find_map
from ppmle.reader.objective import Objective


def estimate(objective: Objective, start: Mapping[str, Array], seed: int) -> SearchResult:
    """Find the best maximum for the objective's own data."""
    spec, likelihood = objective.spec, objective.likelihood
    objective.check_bounds()
    problem, rng = Problem.of(likelihood), np.random.default_rng(seed)
    scales = objective.start_scales()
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
    objective.screen_start(found, ~first.fixed[0])

    def thorough(problem: Problem, u: Array) -> SearchResult:
        return search(problem, u, scales, rng, find_map)

    def local(problem: Problem, u: Array) -> SearchResult:
        return staged(objective, problem, u, thorough)

    if grids:
        return enumerate_maximum(problem, columns, values, objective.integer[columns], found, local)
    return local(problem, found)
