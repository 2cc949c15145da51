"""Covariances of a fit with very many effects, formed only for the elements that are asked for.

With J their Jacobian and V the inverse of the information, the robust kinds are the sums of the
outer products of the scores along VJ'. So they take one pass over the rows for each element.
"""

from typing import Any

import numpy as np

from ppmle.core.likelihood import Array
from ppmle.core.sizes import may_be_dense
from ppmle.core.status import OK
from ppmle.errors import InferenceError
from ppmle.fitting.maximum import Maximum
from ppmle.fitting.selection import Selection
from ppmle.inference.covariances.clusters import cluster_numbers, require_independent_rows
from ppmle.numerics.covariances import unit_scores
from ppmle.numerics.sparse.covariance import Slopes, SparseCovariance
from ppmle.numerics.verdict.elements import standard_errors

ROBUST_KINDS = ("sandwich", "cluster")

# In the largest array: elements times coordinates, or times rows. That is 200 MB.
_MOST_NUMBERS = 25_000_000
_FEWEST_ELEMENTS = 50  # however many the rows, the coefficients of a regression must fit


def _most_elements(maximum: Maximum, kind: str) -> int:
    """Return how many elements can have a covariance of this kind together."""
    rows = maximum.model.likelihood.rows if kind in ROBUST_KINDS else 0
    return max(_MOST_NUMBERS // max(maximum.u.size, rows), _FEWEST_ELEMENTS)


def affordable_variables(maximum: Maximum, every: Selection, kind: str) -> tuple[str, ...]:
    """Return the variables whose errors of this kind can all be had: the shortest, if not all."""
    covariance = maximum.sparse_covariance
    spans = every.layout.spans
    if covariance is None or may_be_dense(covariance.size) or kind not in ROBUST_KINDS:
        return tuple(spans)
    lengths = {name: span.stop - span.start for name, span in spans.items()}
    names = sorted(lengths, key=lengths.__getitem__)
    totals = np.cumsum([lengths[name] for name in names])
    return tuple(names[: (totals <= _most_elements(maximum, kind)).sum()])


def sparse_root(maximum: Maximum, chosen: Selection, kind: str, groups: Any) -> Array | None:
    """Return a root of some elements' covariance; None if it must come from the dense one."""
    covariance = maximum.sparse_covariance
    if covariance is None or kind not in ("hessian", *ROBUST_KINDS):
        return None
    usable = np.flatnonzero((chosen.codes == OK) & ~chosen.fixed)
    most = _most_elements(maximum, kind)
    if len(usable) > most:
        if may_be_dense(covariance.size):
            return None
        raise InferenceError(
            f"The {kind} covariance of {len(usable):,} elements needs a dense matrix that is too "
            f"large. For this model the limit is {most:,}. Choose some with var_names=."
        )
    jacobian = maximum.model.gradients(chosen.layout, chosen.positions[usable], maximum.u[0])
    if kind == "hessian":
        carried = covariance.carried(jacobian)
    else:
        carried = _robust_root(maximum, covariance.times(jacobian.T), kind, groups)
    root = np.full((len(chosen.positions), max(carried.shape[1], 1)), np.nan)
    root[usable] = carried if carried.size else 0.0
    return root


def _robust_root(maximum: Maximum, influence: Array, kind: str, groups: Any) -> Array:
    """Return a root of the sum of the outer products of the scores along ``influence`` (p, m)."""
    model = maximum.model
    if model.priors:
        raise InferenceError(
            f"The {kind} covariance is for likelihoods. Refit without priors=True."
        )
    require_independent_rows(model, kind)
    clusters = None if groups is None else cluster_numbers(model, groups)
    scores, weights = unit_scores(maximum.problem, maximum.u, influence, clusters)
    if weights.sum() <= (maximum.free.sum() if groups is None else 1):
        raise InferenceError(
            f"This fit has no {kind} covariance: it needs more independent rows than there are "
            "parameters. Use the default kind."
        )
    return np.asarray(np.linalg.qr(scores * np.sqrt(weights)[:, None], "r")).T


def errors_with_effects(
    covariance: SparseCovariance | None, shared: Array, slopes: Slopes
) -> Array:
    """Return some quantities' standard errors, given their slopes along the ``shared`` root.

    With no ``covariance`` that root is the whole one.
    """
    errors = standard_errors(shared)
    if covariance is None:
        return errors
    return np.hypot(errors, np.sqrt(covariance.effect_variances(slopes)))
