"""Tells the maxima that merely relabel a model's parameters from those that differ in substance."""

from collections.abc import Sequence

import numpy as np

from ppmle.core.likelihood import Array, Problem
from ppmle.core.model import Model
from ppmle.fitting.estimands import Estimands
from ppmle.numerics.relabelling import Relabelling, suggest_exchanges, suggest_from_ties, symmetries
from ppmle.numerics.search.refitting import MultistartPlan

_SAME_ESTIMATE = 1e-4  # relative; two climbs reach one maximum at least this closely
_TURN = 2 * np.pi


def find_relabellings(
    model: Model, problem: Problem, plan: MultistartPlan
) -> tuple[Relabelling, ...]:
    """Return the exchanges of the parameters' elements that leave one likelihood unchanged."""
    if plan.concave:
        return ()
    parameters = Estimands(model, model.variables.parameters)
    layout = parameters.layout

    def height(x: Array) -> Array:
        u = model.coordinates.locate(layout.split(x))
        within_bounds = ((problem.lower <= u) & (u <= problem.upper)).all(-1)
        same_point = np.isclose(parameters.values(u), x).all(-1)
        return np.where(within_bounds & same_point, problem.value(u[None])[0], np.nan)

    ties = parameters.values(plan.ties.reshape(-1, model.coordinates.size))
    suggested = [
        *suggest_exchanges(list(layout.shapes.values())),
        *suggest_from_ties(ties.reshape(-1, 2, layout.size)),
    ]
    return symmetries(suggested, parameters.values(plan.points), height)


def distinct_ties(model: Model, best: Array, ties: Sequence[Array]) -> list[Array]:
    """Return those of the ``ties`` (p,) that relabel neither ``best`` nor one another."""
    if not ties:
        return []
    parameters = Estimands(model, model.variables.parameters)
    spans = list(parameters.layout.spans.values())
    values = parameters.values(np.array([best, *ties]))
    kept = [0]
    for k, x in enumerate(values):
        if not any(_relabels(values[other], x, spans) for other in kept):
            kept.append(k)
    return [ties[k - 1] for k in kept[1:]]


def _relabels(first: Array, second: Array, spans: Sequence[slice]) -> bool:
    """Whether ``second`` holds the numbers of ``first`` in other places.

    A share may have become its complement, an angle may have gained half-turns or whole ones, and
    several numbers may have changed sign together, as a factor's loadings do.
    """
    sizes = np.zeros(len(first))
    for span in spans:
        sizes[span] = np.abs(first[span]).max(initial=0.0)

    def matches(forms: Array) -> Array:
        """Mark the numbers of ``second`` that are within the margin of one of the ``forms``."""
        margins = _SAME_ESTIMATE * sizes
        begun = np.searchsorted(np.sort(forms - margins), second, "right")
        ended = np.searchsorted(np.sort(forms + margins), second, "left")
        return begun > ended

    is_moved = matches(first) | matches(1 - first)
    is_flipped = matches(-first) & ~is_moved
    half_turns = 2 * (second - first) / _TURN
    is_turned = (np.abs(half_turns - half_turns.round()) < _SAME_ESTIMATE) & (
        half_turns.round() != 0
    )
    is_turned &= ~is_moved
    is_lone_flip = (is_flipped | is_turned).sum() == 1 and not is_turned.any()
    return bool((is_moved | is_flipped | is_turned).all()) and not is_lone_flip
