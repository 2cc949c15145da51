"""Where a traced likelihood jumps: the bounds that its terms set, and the steps of its switches."""

from collections.abc import Iterable

import numpy as np

from ppmle.algebra.likelihood import TermLikelihood
from ppmle.algebra.node import constant
from ppmle.algebra.passes.bounds import Bound, as_bound
from ppmle.algebra.passes.guards import Guard
from ppmle.algebra.passes.switches import step_nodes
from ppmle.core.likelihood import Array


def _bounds_of_terms(likelihood: TermLikelihood) -> list[Bound]:
    """Return the bounds that come from the data's distributions, and not from a prior."""
    formula = likelihood.formula
    own = {guard for term in formula.terms for guard in term.guards}
    return [bound for bound in formula.bounds if bound.guard in own]


def _binding(likelihood: TermLikelihood, bounds: Iterable[Bound]) -> Array:
    """Mark the lower and the upper limits (2, data sets, p) that one of ``bounds`` sets."""
    data = likelihood.data
    limits = np.stack([likelihood.lower, likelihood.upper])
    marks = np.zeros(limits.shape, bool)
    for bound in bounds:
        own = bound.limits(data.each(bound.slope), data.each(bound.offset), limits.shape[-1])
        marks |= np.stack(own) == limits
    return marks & np.isfinite(limits)


def set_by_terms(likelihood: TermLikelihood) -> Array:
    """Mark the limits (2, data sets, p) that the data's distributions set."""
    return _binding(likelihood, _bounds_of_terms(likelihood))


def set_by_data(likelihood: TermLikelihood, data_symbols: frozenset[str] | None) -> Array | None:
    """Mark the limits that the observed values set, or return None if no bound reads them.

    Where those values are no symbols, they show as a bound that differs from row to row.
    """
    bounds = _bounds_of_terms(likelihood)
    if data_symbols is None:
        bounds = [bound for bound in bounds if bound.offset.number is None]
    else:
        bounds = [bound for bound in bounds if bound.offset.symbols & data_symbols]
    return _binding(likelihood, bounds) if bounds else None


def thresholds(likelihood: TermLikelihood, j: int) -> Array:
    """Return the values of coordinate j, ascending, at which a comparison changes its result."""
    u = likelihood.formula.u
    found = [np.zeros(0)]
    for comparison in step_nodes(likelihood.compiled.total, u):
        if comparison.op not in ("ge", "gt"):
            continue
        difference = comparison.args[0] - comparison.args[1]
        bound = as_bound(Guard("", comparison, constant(True)), difference, u)
        if bound is not None:
            slope = likelihood.data.each(bound.slope)[0]
            offset = likelihood.data.each(bound.offset)[0]
            found.append((-offset / slope)[bound.coordinates.ravel() == j])
    return np.unique(np.concatenate(found))
