"""The likelihood-ratio, Wald and score tests.

Each takes two fits, of which one is nested in the other, or a fit and a hypothesis about it.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from scipy.special import chdtrc

from ppmle.core.layout import Layout
from ppmle.core.likelihood import Array, Problem
from ppmle.errors import InferenceError, InputError
from ppmle.inference.analysis import nulls, ratios
from ppmle.inference.analysis.covariances import check_kind, check_units, clusters
from ppmle.inference.analysis.information import expected_information
from ppmle.inference.analysis.intervals import profilable
from ppmle.inference.analysis.profiler import Profiler
from ppmle.inference.fits.fitted import Fitted
from ppmle.inference.fits.result import Fit
from ppmle.inference.fits.selection import read_numbers
from ppmle.numerics.covariances import score_information
from ppmle.numerics.spectrum import information
from ppmle.numerics.verdict.elements import standard_errors
from ppmle.reader.objective import Objective
from ppmle.reader.targets import scalar
from ppmle.report.hypothesis_record import HypothesisTest


def _constrained(fit: Fit, hypothesis: Any, what: str) -> tuple[Array, float, Array, int]:
    """Return the null's estimate and its height, the restrictions' slopes there, and their rank."""
    fitted, (chosen, values) = fit.require_model(what), nulls.stated(fit, hypothesis)
    chosen.insist(profilable(chosen), what, every=True)
    profiler = Profiler(fitted)
    targets = [scalar(fitted.objective, node) for node in chosen.nodes(fitted.objective)]
    (u,), (height,) = profiler.heights(targets, values[None])
    if np.isnan(height):
        raise InferenceError(
            f"No point of the model was found with {', '.join(chosen.labels)} at those values. "
            "They may be out of range, at odds with each other, or ruled out by the data's support."
        )
    # A variance has no slope in its standard deviation at zero, so look a hair away from there.
    near, identity = u + 1e-9 * (fitted.solution.u - u), np.eye(len(u))
    slopes = np.vstack(
        [each.slopes(near, fitted.problem.data_index, identity)[0] for each in targets]
    )
    return u, height, slopes, profiler.joint_equalities(targets).metric.shape[1]


def _restricted(fitted: Fitted, slopes: Array) -> Array:
    """Mark the coordinates that restrictions with these slopes leave no freedom of their own."""
    slopes, held = np.nan_to_num(slopes), fitted.problem.fixed[0]
    scaled = slopes * np.linalg.norm(Profiler(fitted).steps, axis=1)
    scaled /= np.maximum(np.linalg.norm(scaled, axis=1, keepdims=True), 1e-300)
    pinned = np.diag(np.linalg.pinv(scaled) @ scaled) > 1 - 1e-9
    # A restriction that no regular parameter can meet falls on the edges or the integers in it.
    rigid = slopes[~(slopes * fitted.free).any(1)]
    return pinned | rigid.any(0) | (held & (slopes.any(0) | ~rigid.any(1).all()))


def _reference(null: Fit, full: Fit, what: str) -> ratios.ChiSquaredMixture:
    df = full.df - null.df
    if null.fitted is None or full.fitted is None:
        return ratios.ChiSquaredMixture(
            {df: 1.0}, "Without the models, a boundary cannot be detected."
        )
    try:
        found = nulls.restriction(null, full.fitted.objective, what)
    except InferenceError:  # the null has parameters of its own
        return ratios.by_search(null, full)
    slopes = _parameter_slopes(full.fitted.objective, found.u, list(found.fixed))
    return ratios.at_point(full.fitted, df, found.u, _restricted(full.fitted, slopes))


def lr_test(fit: Fit, other: Any, /) -> HypothesisTest:
    """Test by twice the gain in log-likelihood.

    The statistic is χ², with a degree of freedom for each restriction. Where the null is on a
    boundary, as a Poisson is of a negative binomial, that is detected and the mixture of χ²
    distributions is used; the result names it. That the models are nested is up to the caller.

    Parameters
    ----------
    fit, other
        Two fits of the same data, in either order. Or a fit and a hypothesis about its parameters
        or Deterministics: a dict of values by name, or names alone, which stand for zero.
    """
    nulls.check_fit(fit, what := "A likelihood-ratio test")
    if not isinstance(other, Fit):
        u, height, slopes, df = _constrained(fit, other, what)
        fitted, gain = fit.require_model(what), fit.loglik - height
        mixture = ratios.at_point(fitted, df, u, _restricted(fitted, slopes))
    else:
        null, full = nulls.ordered(fit, other, what)
        gain, df = full.loglik - null.loglik, full.df - null.df
        mixture = _reference(null, full, what)
    statistic = 2 * max(float(gain), 0.0)
    name, pvalue = "Likelihood-ratio test", mixture.pvalue(statistic)
    return HypothesisTest(name, statistic, df, pvalue, str(mixture), mixture.note)


def _chi_squared(name: str, gap: Array, root: Array) -> HypothesisTest:
    """Test that ``gap`` is zero, given a root of its covariance. Redundant rows count once."""
    errors = standard_errors(root)
    errors = np.where(errors > 0, errors, 1.0)
    turn, sizes, _ = np.linalg.svd(root / errors[:, None], full_matrices=False)
    turn, sizes, gap = turn[:, sizes > 1e-7], sizes[sizes > 1e-7], gap / errors
    if not sizes.size or np.abs(gap - turn @ (gap @ turn)).max() > 1e-4 * (1 + np.abs(gap).max()):
        raise InferenceError(
            "The covariance of what is tested is singular: the restrictions are at odds with each "
            "other, or outnumber the parameters or the clusters. Test fewer of them."
        )
    statistic, df = float(((gap @ turn / sizes) ** 2).sum()), len(sizes)
    return HypothesisTest(name, statistic, df, float(chdtrc(df, statistic)), f"chi-squared({df})")


def wald_test(
    fit: Fit, other: Any, /, *, kind: str = "hessian", groups: Any = None, matrix: Any = None
) -> HypothesisTest:
    """Test by how many standard errors the estimates are from the null.

    Parameters
    ----------
    fit, other
        As for ``lr_test``. Of two fits, the smaller must be the larger with ``fixed=``, or with
        the same labels and zero for its other parameters.
    kind, groups
        The covariance, as for ``Fit.cov``.
    matrix
        Test R (θ - θ₀) = 0, where R has a column for each element that is named.
    """
    nulls.check_fit(fit, what := "A Wald test")
    if isinstance(other, Fit):
        null, fit = nulls.ordered(fit, other, what)
        other = nulls.restriction(null, fit.require_model(what).objective, what).fixed
    chosen, values = nulls.stated(fit, other)
    gap, root = chosen.values - values, fit.covariance_root(chosen, kind, groups)
    used = np.ones(len(gap), bool)
    if matrix is not None:
        numbers = read_numbers(matrix, "matrix")
        if np.ndim(matrix) not in (1, 2) or np.shape(matrix)[-1] != len(gap):
            raise InputError(f"matrix needs a column for each of {', '.join(chosen.labels)}.")
        matrix = numbers.reshape(-1, len(gap))
        used = matrix.any(0)
    chosen.insist(np.isfinite(root).all(-1) | ~used, what, every=True)
    if matrix is not None:
        gap, root = matrix[:, used] @ gap[used], matrix[:, used] @ root[used]
    return _chi_squared(f"Wald test ({kind} covariance)", gap, root)


def score_test(
    fit: Fit, other: Any = None, /, *, kind: str = "expected", groups: Any = None
) -> HypothesisTest:
    """Test by the slope of the full model's log-likelihood at the null's estimate (Rao).

    Parameters
    ----------
    fit, other
        As for ``wald_test``. Or one fit made with ``fixed=``, to test those values without ever
        fitting the full model.
    kind, groups
        The information, as for ``Fit.cov``, at the null's estimate. The observed one ("hessian")
        need not be positive there. "sandwich" and "cluster" give the robust test.
    """
    nulls.check_fit(fit, what := "A score test")
    check_kind(kind, groups)
    if other is None or isinstance(other, Fit):
        null, full = (fit, None) if other is None else nulls.ordered(fit, other, what)
        objective = (
            nulls.released(null, what) if full is None else full.require_model(what).objective
        )
        found = nulls.restriction(null, objective, what)
        u, slopes = found.u, _parameter_slopes(objective, found.u, list(found.fixed))
    else:
        objective = fit.require_model(what).objective
        u, _, slopes, _ = _constrained(fit, other, what)
    return _score(objective, u[None], slopes, kind, groups, fit.record.seed)


def _parameter_slopes(objective: Objective, u: Array, labels: Sequence[str]) -> Array:
    parameters = objective.spec.parameters
    slopes = objective.quantities(parameters).slopes(u[None], np.zeros(1, int), np.eye(len(u)))[0]
    return slopes[Layout.of(parameters, objective.spec.coords).select(labels)]


def _score(
    objective: Objective, u: Array, slopes: Array, kind: str, groups: Any, seed: int
) -> HypothesisTest:
    """Test the step that scoring would take from ``u`` (1, p) in the restricted quantities."""
    problem, tested = Problem.of(objective.likelihood), slopes.any(0)
    moving_edges = [
        j
        for j in np.flatnonzero(tested).tolist()
        for side, bound in ((-1, problem.lower), (1, problem.upper))
        if np.isfinite(bound[0, j]) and objective.edge(j, side) == "support"
    ]
    if moving_edges or not tested.any() or (objective.integer & tested).any():
        raise InferenceError(
            "A score test has no meaning for an integer, or for a parameter that sets an edge of "
            "the data's support. Use lr_test or confint()."
        )
    gradient, hessian = problem.likelihood.derivatives(u, problem.data_index)
    free = tested | ((problem.lower < u) & (u < problem.upper) & ~objective.integer)
    spectrum = information(problem, u, hessian, free)
    sizes = np.abs(spectrum.values)
    basis = spectrum.vectors / np.sqrt(np.where(sizes > 1e-20, sizes, 1.0))[:, None]
    used = basis[0].any(0)
    outer = np.zeros(hessian.shape)
    if kind not in ("hessian", "expected"):
        check_units(objective, kind)
        numbers = None if groups is None else clusters(objective, groups)
        outer = score_information(problem, u, basis, numbers)[0]
    if kind == "expected":
        white = expected_information(objective, u, basis, seed)[0]
    else:
        white = (
            outer if kind == "opg" else -problem.likelihood.curvature(u, problem.data_index, basis)
        )
    (white, outer), basis = (x[0][np.ix_(used, used)] for x in (white, outer)), basis[0][:, used]
    score = np.where(free, gradient, 0.0)[0] @ basis
    if not np.isfinite(white + score).all() or np.linalg.eigvalsh(white)[0] < 1e-10:
        raise InferenceError(
            f"The {kind} information is not positive definite at the null, so there is no score "
            "test of this kind. Try another kind, or use lr_test."
        )
    values, vectors = np.linalg.eigh(outer if kind in ("sandwich", "cluster") else white)
    step = slopes @ basis @ np.linalg.inv(white)
    result = _chi_squared("", step @ score, step @ (vectors * np.sqrt(np.maximum(values, 0.0))))
    return replace(result, name=f"Score test ({kind} information)")
