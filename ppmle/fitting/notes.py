"""What a reader should know even of a regular fit."""

import numpy as np

from ppmle.core.likelihood import Array
from ppmle.core.options import FIRTH
from ppmle.core.status import BOUNDARY
from ppmle.core.wording import listed
from ppmle.fitting.maximum import Maximum
from ppmle.numerics import tolerances
from ppmle.numerics.search.choice import SearchResult, tie_margin
from ppmle.numerics.sparse.solution import SparseSolution

_MOST_TIES_SHOWN = 3


def notes(maximum: Maximum, search: SearchResult) -> tuple[str, ...]:
    """Return the sentences that follow a printed fit's table."""
    model_notes = (*maximum.model.notes(maximum.u), *_model_notes(maximum))
    return (*model_notes, *_search_notes(maximum, search))


def _model_notes(maximum: Maximum) -> list[str]:
    model = maximum.model
    said = []
    missing = sum(observed.missing for observed in model.observations)
    if missing:
        said.append(f"{missing:,} missing value{' was' if missing == 1 else 's were'} left out.")
    if model.variables.dropped:
        dropped = listed(model.variables.dropped)
        said.append(f"Not estimated, as the likelihood does not depend on it: {dropped}.")
    integers = [name for name, block in model.coordinates.blocks.items() if block.integer]
    if integers:
        said.append(
            f"{listed(integers)}: found by enumeration, and taken as known in the standard errors."
        )
    if model.estimator == FIRTH and maximum.exists:
        said.append(_firth_note(maximum))
    if maximum.solution.nonsmooth[0]:
        said.append(
            "The likelihood has a kink at its maximum, so standard errors come from the scores."
        )
    return said


def _firth_note(maximum: Maximum) -> str:
    if maximum.is_penalised:
        return f"It maximises the Jeffreys-penalised log-likelihood, {maximum.height:z.3f}."
    note = "Standard errors are from the expected information."
    if maximum.model.score_moments is None:
        return f"{note} That and the adjustment are simulated, to about 0.01 standard errors."
    return note


def _search_notes(maximum: Maximum, search: SearchResult) -> list[str]:
    said = []
    if isinstance(search.best, SparseSolution) and search.best.parts.remark:
        said.append(search.best.parts.remark)
    if search.laplace_error != 0:
        said.append(_laplace_note(search.laplace_error))
    if search.starts > 1:
        goal = "maximum" if search.best.status[0] <= BOUNDARY else "height"
        said.append(f"{search.reached} of {search.starts} starts reached this {goal}.")
    if len(maximum.others):
        drops = maximum.height - maximum.problem.value(maximum.others[None])[0]
        is_tied = drops < tie_margin(maximum.solution.noise[0])
        said += [_tie(maximum, u) for u in maximum.others[is_tied][:_MOST_TIES_SHOWN]]
        if not is_tied.all():
            amounts = listed([f"{drop:.3g}" for drop in drops[~is_tied]])
            said.append(f"Other maxima are lower by {amounts} in log-likelihood: see maxima().")
    if search.beside_spike:
        said.append(
            "The likelihood is higher elsewhere, but has no maximum there: as when a mixture's "
            "component shrinks onto one value. This is the best regular maximum found."
        )
    return said


def _laplace_note(error: float) -> str:
    if np.isnan(error):
        return "The error of the Laplace approximation could not be measured at this limit."
    return (
        "The error of the Laplace approximation is not removed at a limit. By Monte Carlo, it puts "
        f"the other estimates out by roughly {error:.1f} standard errors, and it may be the cause "
        "of the limit. Fit the limiting model, in which it is checked."
    )


def _tie(maximum: Maximum, u: Array) -> str:
    """Describe an equally high maximum by the parameters that differ there."""
    reported = maximum.reported
    size = reported.layout.subset(maximum.model.variables.parameters).size
    there = maximum.reported_at(u[None])[0, :size]
    differs = ~np.isclose(there, reported.values[:size], tolerances.DRIFT, 0)
    values = [f"{reported.layout.labels[k]} = {there[k]:.4g}" for k in np.flatnonzero(differs)]
    return f"Another maximum is equally high, with {listed(values)}: see maxima()."
