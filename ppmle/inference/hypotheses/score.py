"""Rao's score test: the slope of the full model's log-likelihood at the null's estimate.

It is computed as the Wald test of the step that Fisher scoring would take from there, which with
the sandwich gives the robust test too (Boos, The American Statistician 46, 1992).
"""

from typing import Any

import numpy as np

from ppmle.core.likelihood import Array, Problem
from ppmle.core.model import Model
from ppmle.core.options import REML
from ppmle.core.sizes import require_dense
from ppmle.errors import InferenceError, InputError
from ppmle.fitting.edges import support_bounds
from ppmle.fitting.outcome import FitOutcome
from ppmle.inference.covariances.clusters import cluster_numbers, require_independent_rows
from ppmle.inference.covariances.information import expected_information
from ppmle.inference.covariances.kinds import check_kind
from ppmle.inference.hypotheses.comparable import null_and_full, require_testable
from ppmle.inference.hypotheses.dropping_out import (
    dropped_out,
    require_none_dropped,
    without_effect,
)
from ppmle.inference.hypotheses.nulls import Restriction, embedded, stated_restriction
from ppmle.inference.hypotheses.wald import quadratic_form_test
from ppmle.numerics.covariances import score_information
from ppmle.numerics.spectrum import information
from ppmle.records.hypotheses import HypothesisRecord

_NO_CURVATURE = 1e-20  # an eigenvalue of the scaled Hessian too small to whiten by
_SINGULAR = 1e-10  # an eigenvalue of the whitened information that counts as zero
_REMEDY = "Use lr_test or wald_test."


def score_test(fit: FitOutcome, other: Any, kind: str, groups: Any) -> HypothesisRecord:
    """Test a stated hypothesis, the smaller of two fits, or the values that a fit has fixed."""
    what = "A score test"
    require_testable(fit, what)
    if fit.record.estimator == REML:
        raise InferenceError(f"{what} is for maximum likelihood, and not for REML. {_REMEDY}")
    fit.require_unadjusted(what)
    check_kind(kind, groups)
    for each in (fit, other):
        if isinstance(each, FitOutcome) and each.maximum is not None:
            require_dense(each.maximum.u.size, what, _REMEDY)
    if other is None:
        model = fit.require_model(what).model
        if not model.variables.fixed and not model.variables.fixed_elements:
            raise InputError(f"{what} needs a hypothesis, a second fit, or a fit made with fixed=.")
        model = model.with_fixed({})
        require_dense(model.coordinates.size, what, _REMEDY)
        restriction, _ = embedded(fit, model, what)
        require_none_dropped(model, without_effect(model, restriction.u, restriction.slopes), what)
        return _test_step(model, restriction, kind, groups, fit.record.seed)

    if isinstance(other, FitOutcome):
        null, fit = null_and_full(fit, other, what)
        restriction, _ = embedded(null, fit.require_model(what).model, what)
    else:
        restriction = stated_restriction(fit, other, what)
    full = fit.require_model(what)
    require_none_dropped(full.model, dropped_out(full, restriction.u), what)
    return _test_step(full.model, restriction, kind, groups, fit.record.seed)


def _test_step(
    model: Model, restriction: Restriction, kind: str, groups: Any, seed: int
) -> HypothesisRecord:
    problem = Problem.of(model.likelihood)
    u = restriction.u[None]
    tested = restriction.slopes.any(0)
    integer = model.coordinates.integer
    sets_an_edge = support_bounds(model.likelihood).any((0, 1))
    if not tested.any() or (tested & (integer | sets_an_edge)).any():
        raise InferenceError(
            "A score test has no meaning for an integer, or for a parameter that sets an edge of "
            "the data's support. Use lr_test or confint()."
        )

    gradient, hessian = problem.likelihood.derivatives(u, problem.data_index)
    free = tested | ((problem.lower < u) & (u < problem.upper) & ~integer)
    spectrum = information(problem, u, hessian, free)
    sizes = np.abs(spectrum.values)
    basis = spectrum.vectors / np.sqrt(np.where(sizes > _NO_CURVATURE, sizes, 1.0))[:, None]
    used = basis[0].any(0)
    bread, meat = (
        matrix[np.ix_(used, used)] for matrix in _matrices(model, u, basis, kind, groups, seed)
    )
    score = np.where(free, gradient, 0.0)[0] @ basis[0][:, used]
    if not np.isfinite(bread + score).all() or np.linalg.eigvalsh(bread)[0] < _SINGULAR:
        raise InferenceError(
            f"The {kind} information is not positive definite at the null, so there is no score "
            "test of this kind. Try another kind, or use lr_test."
        )

    step = restriction.slopes @ basis[0][:, used] @ np.linalg.inv(bread)
    values, vectors = np.linalg.eigh(meat)
    score_root = vectors * np.sqrt(np.maximum(values, 0.0))
    return quadratic_form_test(f"Score test ({kind} information)", step @ score, step @ score_root)


def _matrices(
    model: Model, u: Array, basis: Array, kind: str, groups: Any, seed: int
) -> tuple[Array, Array]:
    """Return the information and the score's variance along ``basis``, at ``u`` (1, p)."""
    problem = Problem.of(model.likelihood)
    if kind == "expected":
        expected = expected_information(model, u, basis, seed)[0][0]
        return expected, expected
    observed = -problem.likelihood.curvature(u, problem.data_index, basis)[0]
    if kind == "hessian":
        return observed, observed
    require_independent_rows(model, kind)
    clusters = None if groups is None else cluster_numbers(model, groups)
    outer = score_information(problem, u, basis, clusters)[0][0]
    return (outer, outer) if kind == "opg" else (observed, outer)
