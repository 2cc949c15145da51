"""The search of a marginal likelihood, with its many starts tried on a cheaper stand-in.

The stand-in for quadrature is the Laplace approximation, and where even that is dear, the model
with no random effects. A stand-in only proposes a point: the likelihood itself is then maximised
and judged. Unless that gives a regular maximum or an edge, it gets the thorough search after all.
"""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from ppmle.graph.latent.objective import MarginalObjective
from ppmle.graph.objective import Objective
from ppmle.graph.surrogate import find_map
from ppmle.graph.switches import coordinates_in
from ppmle.numerics.integration.marginal import Marginal
from ppmle.numerics.likelihood import Array, Problem
from ppmle.numerics.maximise import maximise
from ppmle.numerics.search import Search
from ppmle.numerics.status import BOUNDARY, UNIDENTIFIED
from ppmle.numerics.verdict import solve

Searcher = Callable[[Problem, Array], Search]

_DEAR = 4e6  # operations in one value: a thorough search then takes several seconds
_GROWTH, _RUNGS = 4.0, 25


@np.errstate(all="ignore")
def staged(objective: Objective, problem: Problem, start: Array, thorough: Searcher) -> Search:
    """Search from ``start`` (p,). Any other likelihood than a marginal one goes to ``thorough``."""
    likelihood = problem.likelihood
    if not isinstance(likelihood, Marginal) or problem.held.all():
        return thorough(problem, start)
    assert isinstance(objective, MarginalObjective)
    rough = replace(problem, likelihood=likelihood.laplace())
    if rough.likelihood.cost > _DEAR:
        point = find_map(rough, _from_pooled(objective, rough, start, thorough))
        found = Search(problem, solve(problem, maximise(rough, point[None], 50).u, 50))
    elif likelihood.ladder != (1,):
        found = thorough(rough, start)
        if found.others or found.best.status[0] > BOUNDARY:
            return thorough(problem, start)
        found = replace(found, problem=problem, best=solve(problem, found.best.u))
    else:
        return thorough(problem, start)
    return found if found.best.status[0] <= UNIDENTIFIED else thorough(problem, start)


def _from_pooled(
    objective: MarginalObjective, problem: Problem, start: Array, thorough: Searcher
) -> Array:
    """Fit the model with its latents at their centres, then find a size for their scales."""
    pooled = objective.pooled
    unused = ~coordinates_in([pooled.routines.total], objective.u)
    found = thorough(replace(problem, likelihood=pooled).hold(unused, start[None]), start).best
    point = found.u[0] if found.status[0] <= UNIDENTIFIED else start
    point = np.where((problem.lower < point) & (point < problem.upper), point, start)[0]
    scales = unused & ~problem.held[0] & (problem.lower[0] == 0) & np.isinf(problem.upper[0])
    heights = problem.value(np.stack([start, point])[None])[0]
    best, height = (start, point)[heights.argmax()], heights.max()
    for factor in (_GROWTH, 1 / _GROWTH) if scales.any() else ():
        for _ in range(_RUNGS):
            trial = np.where(scales, best * factor, best)
            level = problem.value(trial[None])[0]
            # A scale far too small has next to no effect, so growth goes on along the level.
            if not level > height + (1.0 if factor < 1 else -1e-6):
                break
            best, height = trial, level
    return best
