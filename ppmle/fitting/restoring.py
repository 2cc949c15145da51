"""Rebuilds the maximum of a saved fit from its model, and refuses any other model."""

import numpy as np

from ppmle.core.likelihood import Point, Problem
from ppmle.core.model import Model
from ppmle.core.status import BOUNDARY
from ppmle.errors import InputError
from ppmle.fitting.choosing import estimator_of
from ppmle.fitting.enumeration import enumerated_coordinates
from ppmle.fitting.maximum import Maximum
from ppmle.fitting.outcome import recorded_elements
from ppmle.fitting.sparse.maximum import maximum_at
from ppmle.fitting.sparse.search import solve_concentrated, sparse_structure
from ppmle.records.fit import FitRecord

# How closely the model must give the saved height: what another processor or library may change.
_SAME_HEIGHT = 1e-6  # in log-likelihood
_SAME_HEIGHT_RELATIVE = 1e-9
_SAME_HEIGHT_NOISE = 30  # times the rounding noise
_STILL_CLIMBING = 1e-4  # in log-likelihood: a gain that shows the point to be no maximum here


def restore_maximum(record: FitRecord, point: Point, model: Model) -> Maximum:
    """Return the maximum at the saved ``point``."""
    if model.coordinates.shapes != {name: value.shape for name, value in point.items()}:
        raise InputError(f"The saved fit's parameters are {list(point)}, not the model's.")
    if model.fingerprint != record.fingerprint:
        raise InputError("The model's observed data are not those of the saved fit.")

    u = model.coordinates.from_point(point)[None]
    problem = Problem.of(model.likelihood).fix(enumerated_coordinates(model), u)
    structure = None if record.errors is None else sparse_structure(model)
    saved = record.loglik if record.logpost is None else record.logpost
    within = np.clip(u, problem.lower, problem.upper)
    height = problem.value(within)[0]
    if structure is None:
        settled = estimator_of(model).settle(problem, u)
        problem = settled.problem
        solution = settled.solution
    else:
        solution = solve_concentrated(model, structure, u[0])
    allowed = (
        _SAME_HEIGHT + _SAME_HEIGHT_RELATIVE * abs(saved) + _SAME_HEIGHT_NOISE * solution.noise[0]
    )
    gain = solution.value[0] - problem.value(within)[0]
    climbed = record.status.code <= BOUNDARY and gain > _STILL_CLIMBING
    if climbed or not abs(height - saved) <= allowed:
        raise InputError(
            f"This is not the model of the saved fit: its maximum was {saved:.6f}, where this "
            f"model has {height:.6f}, or has no maximum."
        )
    if model.reported != record.layout.names:
        names = list(record.layout.names)
        raise InputError(f"The saved fit's variables are {names}, in this order.")
    others = [model.coordinates.locate(record.layout.split(row)) for row in record.other_values]
    points = np.reshape(others, (len(others), u.shape[1]))
    return maximum_at(model, problem, solution, points, record.seed, recorded_elements(record))
