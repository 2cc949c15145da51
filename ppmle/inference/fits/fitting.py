"""``ppmle.fit``."""

import hashlib
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pymc as pm

from ppmle.core.layout import Layout
from ppmle.core.status import BOUNDARY, OK, UNIDENTIFIED, Status
from ppmle.errors import InputError, PpmleWarning
from ppmle.inference.fits.estimation import estimate
from ppmle.inference.fits.findings import findings, notes
from ppmle.inference.fits.fitted import Fitted
from ppmle.inference.fits.integral_check import ScipyIntegral
from ppmle.inference.fits.progress import showing_progress
from ppmle.inference.fits.reference import Reference, cross_check
from ppmle.inference.fits.result import Fit
from ppmle.numerics.search.multistart import SearchResult
from ppmle.reader.building import build_objective
from ppmle.reader.latent.objective import MarginalObjective
from ppmle.reader.objective import Objective
from ppmle.reader.observations import measure
from ppmle.reader.reading import read, read_values
from ppmle.reader.spec import Spec
from ppmle.records.fit import FitRecord


def fit(
    model: pm.Model,
    *,
    priors: bool = False,
    start: Mapping[str, Any] | None = None,
    fixed: Mapping[str, Any] | None = None,
    weights: Any = None,
    potentials: str | Mapping[str, str] | None = None,
    latent: Sequence[str] | None = None,
    quadrature: int | None = None,
    check: bool = True,
    seed: int = 0,
) -> Fit:
    """Find the maximum-likelihood estimate of a PyMC model, and judge it.

    The priors' densities are ignored and their supports are kept. The model is not changed.

    Parameters
    ----------
    model
        Any ``pm.Model``, or a Bambi model that has been built.
    priors
        Maximise likelihood × prior instead, on the declared scale and with no Jacobian.
    start, fixed
        Values by variable name, on the declared scale: to start from, or to hold. Either may
        name only some of the variables.
    weights
        How many times each row occurs: one array, or a dict of them by observed variable.
    potentials
        Whether the model's Potentials belong to the "likelihood" or the "prior"; or a dict that
        says so for each.
    latent
        The complete list of variables to integrate out. By default, those whose prior depends on
        a hyperparameter.
    quadrature
        The number of adaptive Gauss-Hermite points for each latent dimension; 1 is the Laplace
        approximation. By default, as many as an accurate integral needs where the groups are
        independent and have at most three dimensions, and otherwise 1.
    check
        Whether to cross-check the result with scipy.
    seed
        Seeds the extra starts, and later the draws.

    Returns
    -------
    Fit
        Even when there is no regular maximum: its ``status`` says so, and one warning is given.
    """
    check_seed(seed)
    spec = read(
        model,
        priors=priors,
        fixed=fixed,
        weights=weights,
        potentials=potentials,
        latent=latent,
        quadrature=quadrature,
    )
    with showing_progress("Fitting"):
        result = fit_objective(
            build_objective(spec), _read_start(start, spec), check=check, seed=seed
        )
    complaints = [str(finding) for finding in result.problems]
    if result.reference is not None and not result.reference.agrees:
        complaints.append(f"The scipy cross-check: {result.reference.message}")
    if complaints:
        warnings.warn(f"Status {result.status}. {' '.join(complaints)}", PpmleWarning, stacklevel=2)
    return result


def check_seed(seed: Any) -> None:
    if not isinstance(seed, int | np.integer) or not 0 <= seed < 2**63:
        raise InputError(f"seed must be a whole number, not negative, but it is {seed!r}.")


def _read_start(start: Mapping[str, Any] | None, spec: Spec) -> dict[str, np.ndarray]:
    """Check the names. Those that an earlier fit's estimates would add are let through."""
    unused = {v.name for v in (*spec.deterministics, *spec.latents, *(v for v, _ in spec.fixed))}
    unused.update(spec.dropped)
    if start is not None and hasattr(start, "items"):
        start = {name: value for name, value in start.items() if name not in unused}
    return read_values({} if start is None else start, spec.parameters, "start")


def fit_objective(
    objective: Objective, start: Mapping[str, np.ndarray], *, check: bool, seed: int
) -> Fit:
    """Fit with no warning."""
    found = estimate(objective, start, seed)
    reference = _cross_check(objective, found, seed) if check else None
    if reference is not None and reference.better is not None:
        again = estimate(objective, objective.coordinates.to_point(reference.better), seed)
        worst = max(found.best.status[0], BOUNDARY)
        if again.best.value[0] > found.best.value[0] and again.best.status[0] <= worst:
            found = replace(again, starts=found.starts + again.starts)
            reference = _cross_check(objective, found, seed)
    fitted = Fitted(objective, found.problem, found.best)
    return Fit(_record(fitted, found, seed), reference, fitted)


def _cross_check(objective: Objective, found: SearchResult, seed: int) -> Reference:
    solution, problem = found.best, found.problem
    root = np.nan_to_num(solution.root[0]) * (solution.causes[0] == OK)[:, None]
    return cross_check(
        objective.spec,
        start=solution.u[0],
        basis=root[:, root.any(0)],
        lower=problem.lower[0],
        upper=problem.upper[0],
        to_point=objective.coordinates.to_point,
        objective=lambda u: float(problem.value(np.asarray(u, float)[None])[0]),
        regular=bool(solution.status[0] == OK),
        seed=seed,
        integral=ScipyIntegral(objective) if isinstance(objective, MarginalObjective) else None,
    )


def fingerprint(spec: Spec) -> str:
    """Return a digest of the observed values and their weights, whatever their names or order."""
    values = np.concatenate([np.zeros(0), *(o.values.ravel() for o in spec.observed)])
    counts = [
        np.ones(o.values.size)
        if o.weights is None
        else np.repeat(o.weights.ravel(), o.values.size // o.weights.size)
        for o in spec.observed
    ]
    weights = np.concatenate([np.zeros(0), *counts])
    distinct, which = np.unique(values[weights > 0] + 0.0, return_inverse=True)
    totals = np.bincount(which, weights[weights > 0]).astype(np.float32)
    return hashlib.sha256(distinct.tobytes() + totals.tobytes()).hexdigest()


def _record(fitted: Fitted, found: SearchResult, seed: int) -> FitRecord:
    objective, solution = fitted.objective, fitted.solution
    spec, reported = objective.spec, objective.reported
    layout, elements = (
        Layout.of(reported, spec.coords),
        fitted.elements(reported, objective.declared),
    )
    role = {
        v.name: "integer" if v.support.kind == "integer" else "parameter" for v in spec.parameters
    }
    role.update({variable.name: "fixed" for variable, _ in spec.fixed})
    sizes = [span.stop - span.start for span in layout.spans.values()]
    points = np.vstack([solution.u, *found.others])
    every = np.zeros(len(points), int)
    logliks = objective.plain.value(points, every)
    redundant = (solution.causes[0] == UNIDENTIFIED) & ~fitted.problem.fixed[0]
    return FitRecord(
        status=Status.from_code(solution.status[0]),
        layout=layout,
        values=elements.values,
        roles=np.repeat(np.array([role.get(v.name, "derived") for v in reported], str), sizes),
        codes=elements.codes,
        root=fitted.carry(elements, solution.root[0]),
        testable=np.concatenate([np.zeros(0, bool), *map(objective.spans_zero, reported)]),
        loglik=float(logliks[0]),
        logpost=float(solution.value[0]) if spec.priors else None,
        nobs=objective.nobs,
        df=objective.u.size - int(redundant.sum()),
        missing=sum(observed.missing for observed in spec.observed),
        problems=findings(fitted, layout, elements.values, elements.codes),
        notes=notes(fitted, found),
        starts=found.starts,
        reached=found.reached,
        other_values=objective.declared.value(points, every)[1:],
        other_logliks=logliks[1:],
        fingerprint=fingerprint(spec),
        measure=measure(spec.observed),
        seed=int(seed),
    )
