"""One whole fit: the search, the cross-check, and the record of both."""

from dataclasses import replace
from typing import Any

import numpy as np

from ppmle.core.arguments import read_elements
from ppmle.core.likelihood import Point, own_data
from ppmle.core.model import Model
from ppmle.core.reasons import Reason
from ppmle.core.status import FAILED, UNIDENTIFIED, Status
from ppmle.errors import warn
from ppmle.fitting.cross_check.check import cross_check
from ppmle.fitting.cross_check.claim import Claim
from ppmle.fitting.estimands import Estimands
from ppmle.fitting.estimators import Estimator
from ppmle.fitting.findings import findings
from ppmle.fitting.labels import distinct_ties
from ppmle.fitting.laplace import corrected_search
from ppmle.fitting.maximum import Maximum
from ppmle.fitting.notes import notes
from ppmle.fitting.outcome import FitOutcome
from ppmle.fitting.progress import showing_progress
from ppmle.fitting.sparse.maximum import maximum_at
from ppmle.numerics.search.choice import SearchResult
from ppmle.numerics.sparse.solution import SparseSolution
from ppmle.numerics.verdict.judge import Solution
from ppmle.records.fit import CrossCheck, FitRecord

_RESTARTS = 3  # from higher points that the cross-check finds
_NOT_THE_ADJUSTMENT = "this checks the plain likelihood, not the adjustment"


def read_start(start: Any, model: Model) -> Point:
    """Check the user's start, which has NaN for the elements of a variable that it leaves out.

    The names that an earlier fit's estimates add are passed over.
    """
    if start is None:
        return {}
    variables = model.variables
    others = (*variables.deterministics, *variables.latent, *variables.fixed, *variables.dropped)
    return read_elements(start, model.layout(variables.parameters), "start", ignored=others)


def fit_model(
    estimator: Estimator, start: Point, *, check: bool, seed: int, correct: bool = True
) -> FitOutcome:
    """Fit the estimator's model to its own data. This gives no warning.

    With ``correct``, the error of a Laplace approximation is measured, and removed if it matters.
    """
    search = estimator.checked.search(start, seed)
    checked = None
    if check:
        search, checked = _cross_checked(estimator.checked, search, start, seed)
    if search.best.reason[0] != Reason.contradicted:
        search = estimator.finish(search, start)
    if checked is not None and estimator.checked is not estimator:
        checked = replace(checked, message=f"{checked.message}; {_NOT_THE_ADJUSTMENT}")
    model = estimator.model
    if correct:
        model, search = corrected_search(model, search, seed)
    if checked is not None and model is not estimator.model:
        checked = replace(checked, message=f"{checked.message} (before the correction)")
    best = search.best.u[0]
    listed = [*distinct_ties(model, best, search.ties), *search.others]
    others = np.reshape(listed, (len(listed), len(best)))
    maximum = maximum_at(model, search.problem, search.best, others, seed)
    return FitOutcome(_record(maximum, search), checked, maximum)


def fit_and_warn(estimator: Estimator, start: Point, *, check: bool, seed: int) -> FitOutcome:
    """Fit as a user would have it: with progress shown, and one warning if anything is wrong."""
    with showing_progress("Fitting", estimator.model.likelihood_alone):
        outcome = fit_model(estimator, start, check=check, seed=seed)
    complaints = [str(finding) for finding in outcome.record.problems]
    if outcome.cross_check is not None and not outcome.cross_check.agrees:
        complaints.append(f"The scipy cross-check: {outcome.cross_check.message}")
    if complaints:
        warn(f"Status {outcome.record.status}. {' '.join(complaints)}")
    return outcome


def _cross_checked(
    estimator: Estimator, search: SearchResult, start: Point, seed: int
) -> tuple[SearchResult, CrossCheck]:
    """Check a search with scipy, going on from any higher point. What stays contradicted fails."""
    model = estimator.model
    checked = cross_check(model, _claim(model, search, start), seed)
    for _ in range(_RESTARTS):
        if checked.higher is None:
            break
        again = estimator.search(model.coordinates.to_point(checked.higher), seed)
        if not (again.best.is_answer[0] and again.best.value[0] > search.best.value[0]):
            break
        search = replace(again, starts=search.starts + again.starts)
        checked = cross_check(model, _claim(model, search, start), seed)
    if checked.contradicts and search.best.status[0] != FAILED:
        search = replace(search, best=_contradicted(search.best))
    return search, checked.record


def _claim(model: Model, search: SearchResult, start: Point) -> Claim:
    """Return what a search claims. With very many effects, its root is never formed."""
    best = search.best
    if not isinstance(best, SparseSolution):
        return Claim.of(model, search, start)
    covariance = best.parts.covariance
    root = np.zeros((best.u.size, 0)) if covariance is None else covariance.root_operator()
    claim = Claim.of(model, replace(search, best=best.with_root([root])), start)
    return replace(claim, leads_to_spike=lambda _: bool(best.unbounded[0]))


def _contradicted(solution: Solution) -> Solution:
    if isinstance(solution, SparseSolution):
        return solution.failed(Reason.contradicted)
    return replace(solution, reason=np.array([Reason.contradicted]))


def _record(maximum: Maximum, search: SearchResult) -> FitRecord:
    model = maximum.model
    solution = maximum.solution
    reported = maximum.reported
    maxima = np.vstack([solution.u, maximum.others])
    logliks = model.likelihood_alone.value(maxima, own_data(len(maxima)))
    redundant = (solution.causes[0] == UNIDENTIFIED) & ~maximum.enumerated
    root, errors = maximum.recorded_covariance()
    return FitRecord(
        status=Status.from_code(solution.status[0]),
        layout=reported.layout,
        values=reported.values,
        roles=Estimands(model, model.reported).roles,
        codes=reported.codes,
        root=root,
        errors=errors,
        degrees=maximum.element_degrees(),
        testable=np.concatenate([np.zeros(0, bool), *map(model.spans_zero, model.reported)]),
        loglik=float(logliks[0]),
        logpost=maximum.height if model.priors else None,
        nobs=model.nobs,
        df=model.coordinates.size - int(redundant.sum()),
        missing=sum(observed.missing for observed in model.observations),
        problems=findings(maximum),
        notes=notes(maximum, search),
        starts=search.starts,
        reached=search.reached,
        other_values=maximum.reported_at(maxima)[1:],
        other_logliks=logliks[1:],
        fingerprint=model.fingerprint,
        measure=model.measure,
        seed=maximum.seed,
        estimator=model.estimator,
    )
