"""What a correction to the usual large-sample theory needs of a model."""

import numpy as np

from ppmle.core.likelihood import Array
from ppmle.core.model import Model
from ppmle.errors import InferenceError
from ppmle.fitting.edges import support_bounds
from ppmle.fitting.estimators import MaximumLikelihood
from ppmle.numerics.kinks import kinked_coordinates
from ppmle.numerics.optimise.maximise import maximise


def require_regular(model: Model, what: str, remedy: str) -> None:
    """Raise unless the likelihood is smooth in every parameter, and data can be expected of it."""
    likelihood = model.likelihood
    coordinates = model.coordinates
    obstacles = [
        (coordinates.integer, "is an integer"),
        (model.stepped, "moves the likelihood only in steps"),
        (support_bounds(likelihood).any((0, 1)), "sets an edge of the data's support"),
    ]
    if likelihood.nonsmooth.any() and not any(marks.any() for marks, _ in obstacles):
        obstacles.append((_kinked(model), "gives the likelihood a kink"))
    for marks, obstacle in obstacles:
        if marks.any():
            name = coordinates.names_at(np.flatnonzero(marks)[:1])
            raise InferenceError(
                f"{what} has no meaning here, as {name} {obstacle}. Hold it with fixed=, or "
                f"{remedy}."
            )
    if model.variables.potentials:
        raise InferenceError(
            f"{what} needs the distribution of the data, which the Potential "
            f"{model.variables.potentials[0]} does not give. Write it as an observed CustomDist, "
            f"or {remedy}."
        )


def _kinked(model: Model) -> Array:
    """Mark the coordinates (p,) that have a kink near the maximum."""
    found = MaximumLikelihood(model).search({}, seed=0)
    return kinked_coordinates(found.problem, maximise(found.problem, found.best.u))
