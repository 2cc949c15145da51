"""The search of a marginal likelihood, with its many starts tried on a cheaper stand-in.

The stand-in for quadrature is the Laplace approximation, and where even that is dear, the model
with no random effects. A stand-in only proposes a point: the likelihood itself is then maximised
and judged. Unless that gives a maximum with a sound integral, the thorough search follows.
"""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from ppmle.algebra.passes.switches import coordinates_in
from ppmle.core.likelihood import Array, Problem
from ppmle.core.status import NO_MAXIMUM, UNIDENTIFIED
from ppmle.errors import ModelError
from ppmle.numerics.integration.marginal import MarginalLikelihood
from ppmle.numerics.optimise.maximise import maximise
from ppmle.numerics.search.multistart import SearchResult
from ppmle.numerics.verdict.judge import solve
from ppmle.reader.head_start import find_map
from ppmle.reader.latent.hierarchy import names
from ppmle.reader.latent.objective import MarginalObjective
from ppmle.reader.objective import Objective

Searcher = Callable[[Problem, Array], SearchResult]

_DEAR = 8e6  # operations in one value: a thorough search then takes several seconds
_GROWTH, _RUNGS = 4.0, 25


@np.errstate(all="ignore")
def staged(
    objective: Objective, problem: Problem, start: Array, thorough: Searcher
) -> SearchResult:
    """Search from ``start`` (p,). Any other likelihood than a marginal one goes to ``thorough``."""
    likelihood = problem.likelihood
    if not isinstance(objective, MarginalObjective) or not isinstance(
        likelihood, MarginalLikelihood
    ):
        return thorough(problem, start)
    rough = replace(problem, likelihood=likelihood.laplace())
    found = None if problem.fixed.all() else _shortcut(objective, problem, rough, start, thorough)
    if found is None or found.best.status[0] > UNIDENTIFIED or objective.doubt(found.best.u):
        found = thorough(problem, start)
        # Where a parameter runs off no rule settles, and the verdict already says why.
        if found.best.status[0] != NO_MAXIMUM and (doubt := objective.doubt(found.best.u)):
            latents = names(objective.hierarchy.continuous)
            raise ModelError(f"{latents} cannot be integrated out: {doubt}.")
    return found


def _shortcut(
    objective: MarginalObjective, problem: Problem, rough: Problem, start: Array, thorough: Searcher
) -> SearchResult | None:
    """Climb from what a stand-in proposes; return None if none has a clear proposal."""
    if rough.likelihood.cost > _DEAR:
        point = find_map(rough, _from_pooled(objective, rough, start, thorough))
        return SearchResult(problem, solve(problem, maximise(rough, point[None], 50).u, 50))
    if rough.likelihood is problem.likelihood:
        return None
    found = thorough(rough, start)
    if found.others or found.best.status[0] > UNIDENTIFIED:
        return None
    return replace(found, problem=problem, best=solve(problem, found.best.u))


def _from_pooled(
    objective: MarginalObjective, problem: Problem, start: Array, thorough: Searcher
) -> Array:
    """Fit the model with its latents at their centres, then find a size for their scales."""
    pooled = objective.pooled
    unused = ~coordinates_in([pooled.routines.total], objective.u)
    found = thorough(replace(problem, likelihood=pooled).fix(unused, start[None]), start).best
    point = found.u[0] if found.status[0] <= UNIDENTIFIED else start
    point = np.where((problem.lower < point) & (point < problem.upper), point, start)[0]
    scales = unused & ~problem.fixed[0] & (problem.lower[0] == 0) & np.isinf(problem.upper[0])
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
