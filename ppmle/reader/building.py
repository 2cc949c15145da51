"""Chooses the kind of objective that a spec needs."""

import numpy as np

from ppmle.errors import InputError
from ppmle.reader.latent.objective import MOST_POINTS, MarginalObjective
from ppmle.reader.objective import Objective
from ppmle.reader.spec import Spec


def build_objective(spec: Spec) -> Objective:
    """Return the spec's likelihood, with any latent variables integrated out."""
    points = spec.quadrature
    whole = isinstance(points, int | np.integer) and not isinstance(points, bool)
    if points is not None and not (whole and 1 <= points <= MOST_POINTS):
        raise InputError(
            f"quadrature must be a whole number from 1 (the Laplace approximation) to "
            f"{MOST_POINTS}, but it is {points!r}."
        )
    if points is not None and not spec.latents:
        raise InputError(
            "quadrature was given, but the model has no latent variable. Name the random effects "
            "with latent=."
        )
    return MarginalObjective(spec) if spec.latents else Objective(spec)
