"""The search of a marginal likelihood, with its many starts tried on a cheaper approximation.

Quadrature is approximated by a coarse rule, and where even Laplace's is dear, by the model with no
random effects. An approximation only proposes points: the likelihood itself is then maximised and
judged. Unless that gives a maximum with a sound integral, or on a dear likelihood a finite limit
that a second climb reaches too, the thorough search follows.
"""

from dataclasses import replace

import numpy as np

from ppmle.core.latent import Approximations, LatentVariables
from ppmle.core.likelihood import Array, Problem
from ppmle.core.model import Model
from ppmle.core.reasons import Reason
from ppmle.core.status import NO_MAXIMUM, UNIDENTIFIED
from ppmle.errors import ModelError
from ppmle.fitting.enumeration import LocalSearch
from ppmle.numerics import tolerances
from ppmle.numerics.optimise.maximise import maximise
from ppmle.numerics.search.choice import SearchResult, choose, tie_margin
from ppmle.numerics.verdict.judge import solve

_DEAR = 8e6  # operations in one value: a thorough search then takes several seconds
_DEAR_ITERATIONS = 50  # from a warm start, more would mean that it has gone wrong
_SCALE_FACTOR = 4.0
_SCALE_STEPS = 25  # each way: fifteen orders of magnitude
# The gain in log-likelihood for which the scales take another step. One that is far too small has
# next to no effect, so growth goes on along the level, and shrinking must really pay.
_GAIN_TO_GROW = -1e-6
_GAIN_TO_SHRINK = 1.0


@np.errstate(all="ignore")
def search_with_warm_start(
    model: Model, problem: Problem, start: Array, thorough: LocalSearch
) -> SearchResult:
    """Search from ``start`` (p,). A model with no integral goes straight to ``thorough``."""
    latent = model.latent
    approximations = None if latent is None else latent.approximations()
    if latent is None or approximations is None:
        return thorough(problem, start)

    if not problem.fixed.all():
        found = _from_approximation(model, latent, problem, approximations, start, thorough)
        is_maximum = found is not None and found.best.status[0] <= UNIDENTIFIED
        if found is not None and is_maximum and latent.inaccuracy(found.best.u) is None:
            return found
        is_dear = approximations.laplace.cost > _DEAR
        if found is not None and is_dear and _is_confirmed_limit(found, start):
            return replace(found, starts=found.starts + 1, reached=found.reached + 1)

    found = thorough(problem, start)
    if found.best.status[0] == NO_MAXIMUM:
        return found  # where a parameter runs off no rule settles, and the verdict says why
    inaccuracy = latent.inaccuracy(found.best.u)
    if inaccuracy is not None:
        raise ModelError(inaccuracy)
    return found


def _is_confirmed_limit(found: SearchResult, start: Array) -> bool:
    """Whether a search ended at a finite limit, and a plain climb from ``start`` does too.

    A limit may be a plateau that the proposal leapt onto, so it needs more than a maximum does.
    """
    best = found.best
    if best.reason[0] != Reason.finite_limit:
        return False
    plain = maximise(found.problem, start[None], _DEAR_ITERATIONS)
    margin = tie_margin(best.noise[0] + plain.noise[0])
    return bool(abs(plain.value[0] - best.value[0]) < min(margin, tolerances.FALL))


def _from_approximation(
    model: Model,
    latent: LatentVariables,
    problem: Problem,
    approximations: Approximations,
    start: Array,
    thorough: LocalSearch,
) -> SearchResult | None:
    """Climb from what an approximation proposes; return None if none has a clear proposal."""
    if approximations.laplace.cost > _DEAR:
        approximate = replace(problem, likelihood=approximations.laplace)
        proposal = _from_no_effects(latent, approximate, start, thorough)
        proposal = model.head_start(approximate, proposal)
        if approximations.laplace is not problem.likelihood:
            proposal = maximise(approximate, proposal[None], _DEAR_ITERATIONS).u[0]
        return SearchResult(problem, solve(problem, proposal[None], _DEAR_ITERATIONS))
    if approximations.coarse is problem.likelihood:
        return None
    found = thorough(replace(problem, likelihood=approximations.coarse), start)
    if found.best.status[0] > UNIDENTIFIED:
        return None
    cut_off = latent.cut_off(found.best.u)
    if cut_off is not None:
        raise ModelError(cut_off)
    if not (found.others or found.ties):
        return replace(found, problem=problem, best=solve(problem, found.best.u))
    rivals = np.vstack([found.best.u, *found.ties, *found.others])
    climbed = maximise(problem[np.zeros(len(rivals), int)], rivals, _DEAR_ITERATIONS)
    chosen = choose(problem, climbed, start, model.start_scales)
    beside_spike = found.beside_spike or chosen.beside_spike
    return replace(chosen, starts=found.starts, reached=found.reached, beside_spike=beside_spike)


def _from_no_effects(
    latent: LatentVariables, problem: Problem, start: Array, thorough: LocalSearch
) -> Array:
    """Fit the model with its latents at their centres, then find a size for their scales."""
    lower = problem.lower[0]
    upper = problem.upper[0]
    likelihood, unread = latent.without_effects()
    found = thorough(replace(problem, likelihood=likelihood).fix(unread, start[None]), start).best
    point = found.u[0] if found.status[0] <= UNIDENTIFIED else start
    point = np.where((lower < point) & (point < upper), point, start)
    candidates = np.stack([start, point])
    heights = problem.value(candidates[None])[0]
    best = candidates[heights.argmax()]
    height = heights.max()

    scales = unread & ~problem.fixed[0] & (lower == 0) & np.isinf(upper)
    if not scales.any():
        return best
    for factor, gain in ((_SCALE_FACTOR, _GAIN_TO_GROW), (1 / _SCALE_FACTOR, _GAIN_TO_SHRINK)):
        for _ in range(_SCALE_STEPS):
            trial = np.where(scales, best * factor, best)
            trial_height = problem.value(trial[None])[0]
            if not trial_height > height + gain:
                break
            best = trial
            height = trial_height
    return best
