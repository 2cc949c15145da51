"""The covariance estimators, chosen after fitting."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from ppmle.core.likelihood import Array, Problem
from ppmle.errors import InferenceError, InputError
from ppmle.inference.analysis.information import EXACT, expected_information
from ppmle.inference.fits.fitted import Fitted
from ppmle.numerics.covariances import inverse_root, opg_root, sandwich_root, whitening
from ppmle.numerics.verdict.judge import Solution
from ppmle.reader.objective import Objective
from ppmle.reader.observations import event_axes, per_term, term_shape

KINDS = ("hessian", "expected", "opg", "sandwich", "cluster")


def check_kind(kind: str, groups: Any) -> None:
    if not isinstance(kind, str) or kind not in KINDS:
        raise InputError(f"Unknown kind of covariance {kind!r}. Choose from {', '.join(KINDS)}.")
    if kind == "cluster" and groups is None:
        raise InputError("The cluster covariance needs groups=, with a label for each row.")
    if kind != "cluster" and groups is not None:
        raise InputError(f'groups= goes with kind="cluster", but the kind is {kind!r}.')


def check_units(objective: Objective, kind: str) -> None:
    """Refuse a covariance from the scores where the rows are not independent units."""
    for observed in objective.spec.observed:
        if event_axes(observed.rv) and np.prod(term_shape(observed)) == 1:
            raise InferenceError(
                f"The {kind} covariance needs independent rows, but {observed.name} is one draw "
                "of a whole series or vector. Use the hessian or expected kind, or the "
                "parametric bootstrap."
            )


def clusters(objective: Objective, groups: Any) -> Array:
    """Turn the user's labels into a cluster's number for each row of the likelihood's scores."""
    spec, terms = objective.spec, {o.name: o for o in objective.spec.observed}
    names = [*terms, *(potential.name for potential in spec.potentials)]
    by_name = groups if isinstance(groups, Mapping) else dict.fromkeys(names, groups)
    if set(by_name) != set(names):
        raise InputError(f"groups must have labels for each of {names}, not {list(by_name)}.")
    labels, units = [], []
    for name in names:
        given, unit = np.asarray(by_name[name], object), objective.units[name]
        present = np.ones(unit.shape, bool)
        if name in terms:
            given = per_term(terms[name], given, "groups")
            present = present if (weights := terms[name].weights) is None else weights > 0
        if given.size != unit.size:
            raise InputError(
                f"groups has {given.size} labels, but the logp of {name} has {unit.size} rows."
            )
        labels.append(given.ravel()[present.ravel()])
        units.append(unit.ravel()[present.ravel()])
    codes, unit = pd.factorize(np.concatenate(labels))[0], np.concatenate(units)
    if (codes < 0).any():
        raise InputError("groups has a missing label. Every row must belong to a cluster.")
    if codes.max() == 0:
        raise InputError("groups has one label only, and at least two clusters are needed.")
    numbers = np.zeros(objective.likelihood.rows, int)
    numbers[unit] = codes
    if (numbers[unit] != codes).any():
        raise InputError(
            "groups puts rows that share a latent variable into different clusters. Each cluster "
            "must hold whole groups of the model."
        )
    return numbers


def covariance_roots(
    objective: Objective,
    problem: Problem,
    solution: Solution,
    kind: str,
    groups: Any = None,
    seed: int = 0,
) -> Array:
    """Return roots (B, p, p) of the coordinates' covariances; NaN for a member that has none."""
    return _roots(objective, problem, solution, kind, groups, seed)[0]


def _roots(
    objective: Objective, problem: Problem, solution: Solution, kind: str, groups: Any, seed: int
) -> tuple[Array, str]:
    check_kind(kind, groups)
    if kind == "hessian":
        return solution.root, EXACT
    if objective.spec.priors:
        raise InferenceError(
            f"The {kind} covariance is for likelihoods. Refit without priors=True."
        )
    if kind == "expected":
        white, how = expected_information(objective, solution.u, whitening(solution), seed)
        return inverse_root(solution, white), how
    check_units(objective, kind)
    if kind == "opg":
        return opg_root(problem, solution), EXACT
    numbers = None if groups is None else clusters(objective, groups)
    return sandwich_root(problem, solution, numbers), EXACT


def covariance_root(
    fitted: Fitted, kind: str, groups: Any = None, seed: int = 0
) -> tuple[Array, str]:
    """Return R (p, p) with RR' the covariance of one fit's coordinates, and how it was found."""
    solution = fitted.solution
    roots, how = _roots(fitted.objective, fitted.problem, solution, kind, groups, seed)
    if np.isfinite(roots).all() or not np.isfinite(solution.root).all():
        return roots[0], how
    if kind == "expected":
        reason = "the expected information is singular at this estimate"
    elif kind != "opg" and solution.nonsmooth[0]:
        reason = "it needs the curvature, and the likelihood has a kink at its maximum"
    else:
        reason = (
            "it needs more independent rows than there are parameters, with scores that vary in "
            "every direction. Rows that share a latent variable count as one"
        )
    raise InferenceError(
        f"This fit has no {kind} covariance: {reason}. Use the default kind, or bootstrap()."
    )


def small_sample_factor(fitted: Fitted, df: int, kind: str, groups: Any) -> float:
    """Return n / (n - df); for G clusters, G (n - 1) / ((G - 1) (n - df))."""
    n = fitted.objective.nobs
    if n <= df:
        raise InferenceError(f"correction=True needs more observations than the {df} parameters.")
    if kind != "cluster":
        return n / (n - df)
    count = len(np.unique(clusters(fitted.objective, groups)))
    return count * (n - 1) / ((count - 1) * (n - df))
