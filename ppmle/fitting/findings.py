"""Puts a verdict into words: which parameters, why, and what to do."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from ppmle.core.likelihood import Array
from ppmle.core.reasons import Reason
from ppmle.core.status import BOUNDARY, FAILED, NO_MAXIMUM, UNIDENTIFIED
from ppmle.core.wording import listed
from ppmle.fitting.edges import support_bounds
from ppmle.fitting.maximum import Maximum
from ppmle.records.fit import Finding

_ONE_SIDED = "Use confint() for a one-sided profile interval."

# By what sets an edge: where the estimate is, and the remedy.
_EDGES = {
    "support": (
        "on the edge of the data's support, where the likelihood drops to zero",
        _ONE_SIDED,
    ),
    "range": ("on the edge of its range", _ONE_SIDED),
    "prior": (
        "on a bound of its prior, which ppmle keeps though it ignores the prior's density",
        f"If values beyond the bound make sense, widen the prior. If not, {_ONE_SIDED.lower()}",
    ),
    "constraint": ("on an edge set by the data's support or by a constraint", _ONE_SIDED),
}

# By the reason for a failure: where the search ended, and the remedy.
_FAILURES = {
    Reason.higher_nearby: (
        "at a point that is not a maximum, and each restart found a higher one",
        "Give start= values nearer the answer, or simplify the model.",
    ),
    Reason.not_converged: (
        "at a point that is not a maximum",
        "Give start= values nearer the answer. If that does not help, look for a logp that jumps "
        "or returns NaN there, and state that limit as a bound of the prior.",
    ),
    Reason.no_height: (
        "where the likelihood is zero, or is lost in rounding error",
        "Give start= values nearer the answer, or write the logp so that no large terms cancel.",
    ),
    Reason.contradicted: (
        "at a point that the cross-check contradicts",
        "If scipy's point is higher, pass start=fit.reference.estimates. If the likelihoods "
        "differ, ppmle.compare asks other frameworks, and check=False accepts this one.",
    ),
    Reason.inexact: (
        "at the maximum of the Laplace approximation, which is too far from the exact one to "
        "correct, or whose error could not be measured",
        "Pass quadrature=1 to accept the approximation. It is poor where each random effect has "
        "few binary rows or small counts, or has long tails.",
    ),
    Reason.no_root: (
        "at a point that is no root of Firth's adjusted score. There may be none: the estimate "
        "can be infinite, or the score can lack the moments that the adjustment needs",
        'Give start= values nearer the answer, use estimator="ml", or declare the parameters on '
        "another scale, such as the reciprocal of one that runs off.",
    ),
}


def findings(maximum: Maximum) -> tuple[Finding, ...]:
    """Return what is wrong with a fit, the worst first."""
    status = maximum.solution.status[0]
    if status == FAILED:
        found = [_failure(maximum)]
    elif maximum.solution.unbounded[0]:
        found = [_unbounded(maximum)]
    else:
        found = [*_limits(maximum), *_steps(maximum), *_ridges(maximum), *_edges(maximum)]
    effects = maximum.model.possible_effects() if status > BOUNDARY else []
    if effects:
        found[0] = _suggesting_latent(found[0], effects, maximum.model.variables.latent)
    return tuple(found)


def _suggesting_latent(finding: Finding, effects: list[str], latent: Sequence[str]) -> Finding:
    every = [*latent, *effects]
    hint = f"If {listed(effects)} holds random effects, pass latent={every!r} to integrate them."
    otherwise = finding.remedy[0].lower() + finding.remedy[1:]
    return replace(finding, remedy=f"{hint} Otherwise: {otherwise}")


def _with_status(maximum: Maximum, code: int) -> tuple[str, ...]:
    """Return the labels of the parameters' elements that have this status."""
    layout = maximum.reported.layout
    size = layout.subset(maximum.model.variables.parameters).size
    return tuple(layout.labels[k] for k in np.flatnonzero(maximum.reported.codes[:size] == code))


def _blamed(maximum: Maximum, coordinates: Array, code: int) -> tuple[str, ...]:
    """Return the labels of the elements behind some coordinates, given by their positions.

    A coordinate with no element of its own stands for those of its variable that have this status.
    """
    layout = maximum.reported.layout
    positions: list[int] = []
    for j in coordinates.tolist():
        block = maximum.model.coordinates.block_at(j)
        span = layout.spans[block.name]
        if block.elements is not None:
            positions.append(span.start + int(block.elements[j - block.span.start]))
        else:
            every = range(span.start, span.stop)
            positions += [k for k in every if maximum.reported.codes[k] == code] or every
    return tuple(layout.labels[k] for k in dict.fromkeys(positions))


def _caused(maximum: Maximum, code: int) -> Array:
    """Mark the coordinates that gave rise to a status."""
    return maximum.solution.causes[0] == code


def _finding(reason: Reason, names: tuple[str, ...], text: str, remedy: str) -> Finding:
    return Finding(reason.status, names, text, remedy, reason.name)


def _failure(maximum: Maximum) -> Finding:
    names = _with_status(maximum, FAILED)
    reason = Reason(maximum.solution.reason[0])
    where, remedy = _FAILURES[reason]
    return _finding(reason, names, f"The search for {listed(names)} ended {where}.", remedy)


def _destinations(maximum: Maximum) -> list[str]:
    """Say where each coordinate that runs off is going."""
    phrases = []
    for j in np.flatnonzero(_caused(maximum, NO_MAXIMUM)).tolist():
        side = maximum.solution.direction[0, j]
        block = maximum.model.coordinates.block_at(j)
        label = listed(_blamed(maximum, np.array([j]), NO_MAXIMUM))
        bounds = maximum.problem.upper if side > 0 else maximum.problem.lower
        if not side or not block.identity:
            limit = "a limit"
        elif block.integer or np.isinf(bounds[0, j]):
            limit = f"{side * np.inf:+g}"
        else:
            limit = f"{bounds[0, j]:g}"
        phrases.append(f"{label} goes to {limit}")
    return phrases


def _unbounded(maximum: Maximum) -> Finding:
    return _finding(
        Reason.spike,
        _blamed(maximum, np.flatnonzero(_caused(maximum, NO_MAXIMUM)), NO_MAXIMUM),
        f"The likelihood rises without levelling off as {listed(_destinations(maximum))}: the "
        "model can fit some of the data exactly. No estimate or standard error has a meaning.",
        "Hold that parameter with fixed=, narrow the range of its prior, or use more data.",
    )


def _limits(maximum: Maximum) -> list[Finding]:
    destinations = _destinations(maximum)
    if not destinations:
        return []
    names = _with_status(maximum, NO_MAXIMUM)
    text = (
        f"The likelihood rises to a finite limit as {listed(destinations)}, so the value shown for "
        f"{listed(names)} is only where the search stopped. The data are separated, or a "
        "simpler model is the limit of this one."
    )
    on_bound = _blamed(maximum, np.flatnonzero(_caused(maximum, BOUNDARY)), BOUNDARY)
    settled = [name for name in _with_status(maximum, BOUNDARY) if name not in on_bound]
    if settled and not on_bound:
        text += f" There {listed(settled)} settles on an edge, and has no standard error."
    remedy = (
        'For separated data, estimator="firth" gives finite estimates. Or fit the limiting model, '
        f"or add a prior with priors=True. {_ONE_SIDED}"
    )
    return [_finding(Reason.finite_limit, names, text, remedy)]


def _on_a_step(maximum: Maximum) -> Array:
    """Mark the continuous coordinates in which the likelihood is flat between two jumps."""
    return maximum.solution.reasons[0] == Reason.step


def _steps(maximum: Maximum) -> list[Finding]:
    names = _blamed(maximum, np.flatnonzero(_on_a_step(maximum)), UNIDENTIFIED)
    if not names:
        return []
    text = (
        f"The likelihood changes only in steps as {listed(names)} passes a data value. The "
        "estimate is the middle of the best step, and all of that step fits as well."
    )
    return [_finding(Reason.step, names, text, "Make it an integer, or smooth the switch.")]


def _ridges(maximum: Maximum) -> list[Finding]:
    flat = _caused(maximum, UNIDENTIFIED)
    on_a_step = _on_a_step(maximum)
    if not (flat & ~on_a_step).any():
        return []
    stepped = _blamed(maximum, np.flatnonzero(on_a_step), UNIDENTIFIED)
    names = tuple(name for name in _with_status(maximum, UNIDENTIFIED) if name not in stepped)
    names = names or _blamed(maximum, np.flatnonzero(flat), UNIDENTIFIED)
    subject = f"a combination of {listed(names)}" if len(names) > 1 else listed(names)
    text = f"The likelihood is flat in {subject}, so other values fit as well as those shown."
    remedy = (
        "Remove a redundant term or column, hold a parameter with fixed=, or declare the "
        "combination that matters as a pm.Deterministic, which gets a standard error."
    )
    reason = Reason(maximum.solution.reasons[0, flat & ~on_a_step].max())
    return [_finding(reason, names, text, remedy)]


def _edge_kind(maximum: Maximum, j: int) -> str:
    side = maximum.solution.direction[0, j]
    if not side:
        return "constraint"
    lower, upper = support_bounds(maximum.problem.likelihood)[:, 0, j]
    if upper if side > 0 else lower:
        return "support"
    return "prior" if maximum.model.is_prior_bound(j, side) else "range"


def _edges(maximum: Maximum) -> list[Finding]:
    on_edge = np.flatnonzero(_caused(maximum, BOUNDARY))
    kinds = np.array([_edge_kind(maximum, j) for j in on_edge.tolist()], str)
    found = []
    for kind, (where, remedy) in _EDGES.items():
        names = _blamed(maximum, on_edge[kinds == kind], BOUNDARY)
        if names:
            subject = listed(names) if len(names) == 1 else f"Each of {listed(names)}"
            text = f"{subject} is {where}. Curvature gives no standard error there."
            reason = Reason.constrained if kind == "constraint" else Reason.on_bound
            found.append(_finding(reason, names, text, remedy))
    return found
