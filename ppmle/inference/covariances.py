"""The covariance estimators, chosen after fitting."""

from typing import Any

import numpy as np

from ppmle.errors import InferenceError, InputError
from ppmle.inference.fitted import Fitted
from ppmle.numerics.likelihood import Array
from ppmle.numerics.spectrum import decompose

KINDS = ("hessian", "opg")


def check_kind(kind: str, groups: Any) -> None:
    if kind not in KINDS:
        raise InputError(f"Unknown kind of covariance {kind!r}. Choose from {', '.join(KINDS)}.")


def covariance_root(fitted: Fitted, kind: str, groups: Any = None) -> Array:
    """Return R (p, k) with RR' the covariance of the coordinates."""
    root = fitted.solution.root[0]
    if kind == "hessian" or not np.isfinite(root).all():
        return root
    if fitted.objective.spec.priors:
        raise InferenceError(
            f"The {kind} covariance is for likelihoods. Refit without priors=True."
        )
    root = root[:, root.any(0)]
    scores = fitted.objective.likelihood.scores(fitted.solution.u, fitted.problem.sets)[0]
    white = np.where(root.any(1), scores, 0.0) @ root
    outer = (white.T * fitted.objective.likelihood.weights(fitted.problem.sets)[0]) @ white
    spectrum = decompose(outer[None], np.ones((1, len(outer)), bool))
    if len(white) <= len(outer) or spectrum.values.min(initial=1.0) < 1e-12:
        raise InferenceError(
            "The scores' outer product is singular: it needs more independent rows than there are "
            "parameters, and a series counts as one row. Use the hessian covariance."
        )
    return root @ spectrum.root()[0]
