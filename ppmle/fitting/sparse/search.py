"""Finds a model's effects, and searches with them concentrated out."""

from dataclasses import replace

import numpy as np

from ppmle.core.likelihood import Array, Problem
from ppmle.core.model import Model
from ppmle.core.sizes import may_be_dense, require_dense
from ppmle.core.status import FAILED
from ppmle.errors import ModelError
from ppmle.fitting.declared import on_declared_scale
from ppmle.fitting.enumeration import enumerated_coordinates
from ppmle.fitting.sparse.focus import FocusedModel, scales_at
from ppmle.numerics.integration.elimination import LARGEST_CORE, TooDense
from ppmle.numerics.search.choice import SearchResult
from ppmle.numerics.search.multistart import search
from ppmle.numerics.search.starts import inside
from ppmle.numerics.sparse.concentrated import Concentrated
from ppmle.numerics.sparse.exploring import higher_effects
from ppmle.numerics.sparse.judging import Undecided
from ppmle.numerics.sparse.retreats import back_from_plateaus
from ppmle.numerics.sparse.solution import SparseSolution, joined, on_spike, unsettled
from ppmle.numerics.sparse.structure import EffectStructure
from ppmle.numerics.verdict.judge import Solution, solve

# With fewer effects than this, the dense search takes no more than a second or two.
FEWEST_EFFECTS = 300
# A shorter variable is cheap to take as common, and then has the fuller verdict.
_SHORTEST_VARIABLE = 31
# Each common coordinate takes a pass over the rows at every step, and two climbs for its verdict.
_MOST_COMMON = 500
_ROUNDS = 30  # of looking for higher maxima in the effects: each finds far fewer than the last


class _NotSparse(Exception):
    """Says why a model's effects cannot be concentrated out, and what might be done about it."""


def sparse_structure(model: Model) -> EffectStructure | None:
    """Return the model's structure, or None if it is for the dense search.

    Raises
    ------
    ModelError
        If it has too many parameters for that.
    """
    size = model.coordinates.size
    if size < FEWEST_EFFECTS:
        return None
    try:
        return _structure(model)
    except _NotSparse as why:
        require_dense(size, "This model", str(why), ModelError)
        return None


def _structure(model: Model) -> EffectStructure:
    likelihood = model.likelihood
    if model.latent is not None or enumerated_coordinates(model).any():
        raise _NotSparse(
            "More are possible only with no latent variable, integer or change point. Hold those "
            "with fixed=, or make the many effects latent too."
        )
    candidates = np.zeros(model.coordinates.size, bool)
    for block in model.coordinates.blocks.values():
        length = block.span.stop - block.span.start
        candidates[block.span] = block.identity and length >= _SHORTEST_VARIABLE
    if (candidates & likelihood.nonsmooth).any():
        raise _NotSparse("More are possible only where the likelihood has no kinks. Smooth them.")

    form = likelihood.sparse_form(candidates) if candidates.any() else None
    effects = 0 if form is None else len(form.effects)
    if form is None or effects < FEWEST_EFFECTS or len(candidates) - effects > _MOST_COMMON:
        raise _NotSparse(
            f"More are possible if all but {_MOST_COMMON} are effects that an index picks, as in "
            "alpha[group], with a few in each row. Write them so, with no tie among them such as "
            "a sum of zero."
        )
    try:
        return EffectStructure(likelihood, form)
    except TooDense:
        raise _NotSparse(
            f"Its factors are so crossed that more than {LARGEST_CORE:,} effects stay tied "
            "together once the others are eliminated. Merge levels of the smaller factor."
        ) from None


def search_concentrated(
    model: Model, structure: EffectStructure, start: Array, rng: np.random.Generator
) -> SearchResult | None:
    """Search from a feasible ``start`` (p,). Return None if the dense search should try instead."""
    problem = Problem.of(model.likelihood)
    common = structure.common
    likelihood = Concentrated(structure, common, start)
    first = likelihood.climb(start[common])
    if first.spiking.any():
        return SearchResult(problem, on_spike(structure, first))

    scales = scales_at(model.start_scales, common)
    found = search(Problem.of(likelihood), start[common], scales, rng, model.head_start)
    found = replace(
        found,
        problem=problem,
        best=_judged(model, likelihood, found.best),
        ties=tuple(likelihood.climb(c).u for c in found.ties),
        others=tuple(likelihood.climb(c).u for c in found.others),
    )
    found = _among_maxima_of_effects(model, structure, found)
    return None if found.best.status[0] == FAILED and may_be_dense(structure.size) else found


def _among_maxima_of_effects(
    model: Model, structure: EffectStructure, found: SearchResult
) -> SearchResult:
    """Give each effect its highest maximum and refit the rest, for as long as that gains."""
    remark = ""
    for _ in range(_ROUNDS):
        if not found.best.is_answer[0]:
            break
        u = found.best.u[0]
        returned = back_from_plateaus(structure, u, _origin(model))
        higher = higher_effects(structure, u) if returned is None else returned
        if higher is None:
            break
        best = solve_concentrated(model, structure, higher)
        if best.unbounded[0]:
            return replace(found, beside_spike=True)
        if not best.height[0] > found.best.height[0]:
            break
        if returned is None:
            names = model.coordinates.names_at(structure.effects.tolist())
            remark = f"Some of {names} have several maxima. Each has the highest that was found."
        best.parts = replace(best.parts, remark=best.parts.remark or remark)
        found = SearchResult(found.problem, best)
    return found


def _origin(model: Model) -> Array:
    """Return a point (p,) that owes nothing to the data, or to the user's start."""
    return inside(Problem.of(model.likelihood), model.first_guess({}))


def solve_concentrated(model: Model, structure: EffectStructure, u: Array) -> SparseSolution:
    """Climb from one point (p,), and judge the result."""
    likelihood = Concentrated(structure, structure.common, u)
    return _judged(model, likelihood, solve(Problem.of(likelihood), u[None, structure.common]))


def _judged(model: Model, likelihood: Concentrated, common: Solution) -> SparseSolution:
    u = likelihood.climb(common.u[0]).u
    common = on_declared_scale(FocusedModel(model, likelihood, u), Problem.of(likelihood), common)
    try:
        return joined(likelihood, common, _origin(model))
    except Undecided as why:
        structure = likelihood.structure
        names = model.coordinates.names_at(structure.effects.tolist())
        remark = f"The effects in {names} {why}."
        return unsettled(structure, u, remark)
