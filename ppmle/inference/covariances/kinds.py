"""The covariance of the coordinates, by each kind of estimator.

With H the observed information and B the sum of the scores' outer products, "hessian" is H⁻¹,
"expected" the inverse of the Fisher information, "opg" B⁻¹, "sandwich" H⁻¹BH⁻¹, and "cluster" the
same with the scores first summed by group. Each is held as a root R, with RR' the covariance.
"""

from typing import Any

import numpy as np

from ppmle.core.arguments import check_choice
from ppmle.core.likelihood import Array, Problem
from ppmle.core.model import Model
from ppmle.errors import InferenceError, InputError
from ppmle.fitting.maximum import Maximum
from ppmle.inference.covariances.clusters import cluster_numbers, require_independent_rows
from ppmle.inference.covariances.information import EXACT, expected_information
from ppmle.numerics.covariances import inverse_root, opg_root, sandwich_root, whitening
from ppmle.numerics.verdict.judge import Solution

KINDS = ("hessian", "expected", "opg", "sandwich", "cluster")
_WITH_MANY_EFFECTS = (
    "With more, the hessian kind serves se(), confint() and predict(), and the sandwich and "
    "cluster kinds serve se(), and cov() or confint() of named elements."
)


def check_kind(kind: str, groups: Any) -> None:
    """Require a known kind, with ``groups`` if and only if it is "cluster"."""
    check_choice(kind, KINDS, "kind of covariance")
    if kind == "cluster" and groups is None:
        raise InputError("The cluster covariance needs groups=, with a label for each row.")
    if kind != "cluster" and groups is not None:
        raise InputError(f'groups= goes with kind="cluster", but the kind is {kind!r}.')


def covariance_roots(
    model: Model, problem: Problem, solution: Solution, kind: str, groups: Any, seed: int
) -> tuple[Array, str]:
    """Return the roots (B, p, p) for a batch, NaN where there is none; and how they were found."""
    if kind == "hessian":
        return solution.root, EXACT
    if model.priors:
        raise InferenceError(
            f"The {kind} covariance is for likelihoods. Refit without priors=True."
        )
    if kind == "expected":
        information, method = expected_information(model, solution.u, whitening(solution), seed)
        return inverse_root(solution, information), method
    require_independent_rows(model, kind)
    if kind == "opg":
        return opg_root(problem, solution), EXACT
    clusters = None if groups is None else cluster_numbers(model, groups)
    return sandwich_root(problem, solution, clusters), EXACT


def coordinate_root(maximum: Maximum, kind: str = "hessian", groups: Any = None) -> Array:
    """Return the root (p, p) for one fit, or say why it has none."""
    check_kind(kind, groups)
    if groups is not None:
        return _root_and_method(maximum, kind, groups)[0]
    if kind not in maximum.covariance_roots:
        maximum.covariance_roots[kind] = _root_and_method(maximum, kind, None)
    return maximum.covariance_roots[kind][0]


def information_method(maximum: Maximum) -> str:
    """Say how a fit's expected information was found: ``EXACT``, or by how much simulation."""
    coordinate_root(maximum, "expected")
    return maximum.covariance_roots["expected"][1]


def _root_and_method(maximum: Maximum, kind: str, groups: Any) -> tuple[Array, str]:
    solution = maximum.dense(f"This use of the {kind} covariance", _WITH_MANY_EFFECTS).solution
    roots, method = covariance_roots(
        maximum.model, maximum.problem, solution, kind, groups, maximum.seed
    )
    if np.isfinite(roots).all() or not np.isfinite(solution.root).all():
        return roots[0], method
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


def small_sample_factor(model: Model, df: int, groups: Any) -> float:
    """Return n / (n - df); for G clusters, G (n - 1) / ((G - 1) (n - df))."""
    n = model.nobs
    if n <= df:
        raise InferenceError(f"correction=True needs more observations than the {df} parameters.")
    if groups is None:
        return n / (n - df)
    clusters = len(np.unique(cluster_numbers(model, groups)))
    return clusters * (n - 1) / ((clusters - 1) * (n - df))
