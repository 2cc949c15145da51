"""Finds the parameters that cease to matter under a null hypothesis.

A bump's position means nothing when its height is zero. The larger model then chooses the best of
many positions, and no test statistic is anything like χ² (Davies, Biometrika 74, 1987).
"""

from collections.abc import Sequence

import numpy as np

from ppmle.core.likelihood import Array, Problem, Quantities, own_data
from ppmle.core.model import Model
from ppmle.errors import InferenceError
from ppmle.fitting.maximum import Maximum
from ppmle.numerics import tolerances
from ppmle.numerics.optimise.maximise import maximise
from ppmle.numerics.profiles import initial_steps
from ppmle.numerics.spectrum import decompose

_TOWARDS_ESTIMATE = 0.1  # of the way from the null: where the parameter should matter again
_VANISHED = 1e-4  # of the curvature there, or of a standard error's worth
_SHARE_OF_RANGE = 0.2  # the step for an enumerated parameter, and the longest for any other
_MAIN_SHARE = 0.3  # of the largest element of a direction: enough to be named
_PROJECTIONS = 8  # Gauss-Newton steps onto a hypothesis
_SAME_HEIGHT = 1e-4  # in log-likelihood


@np.errstate(all="ignore")
def dropped_out(full: Maximum, null: Array) -> Array:
    """Mark the coordinates (p,) that matter at the estimate, but not at the point ``null``."""
    problem = Problem.of(full.model.likelihood)
    estimate = full.u[0]
    if not np.isfinite(problem.value(null[None])[0]):
        return np.zeros(len(null), bool)
    scales = _scales(full, problem)
    steps = _flat_directions(problem, null, scales, full.enumerated)
    if not len(steps):
        return np.zeros(len(null), bool)

    nearby = np.where(full.enumerated, null, null + _TOWARDS_ESTIMATE * (estimate - null))
    at_null, at_nearby, at_estimate = (_bends(problem, u, steps) for u in (null, nearby, estimate))
    noise = problem.likelihood.noise(null[None], problem.data_index)[0]
    is_level = at_null < tolerances.NOTHING + tolerances.WITHIN_NOISE * noise
    matters = at_estimate > tolerances.NEGLIGIBLE
    has_vanished = matters & (is_level | (at_null < _VANISHED * at_nearby))
    shares = np.abs(steps[has_vanished] / scales)
    return (shares > _MAIN_SHARE * shares.max(-1, keepdims=True, initial=0.0)).any(0)


def _scales(full: Maximum, problem: Problem) -> Array:
    """Return a step (p,) in each coordinate that matters at the estimate."""
    scales = np.linalg.norm(initial_steps(full.problem, full.solution), axis=1)
    longest = _SHARE_OF_RANGE * (problem.upper[0] - problem.lower[0])
    enumerated = np.where(np.isfinite(longest), longest, np.abs(full.u[0]) * _SHARE_OF_RANGE)
    enumerated = np.where(full.model.coordinates.integer, np.ceil(enumerated), enumerated)
    scales = np.where(full.enumerated, enumerated, np.minimum(scales, longest))
    return np.where(scales > 0, scales, 1.0)


def _flat_directions(problem: Problem, u: Array, scales: Array, enumerated: Array) -> Array:
    """Return steps (K, p) along which the likelihood has next to no curvature at ``u``."""
    hessian = np.nan_to_num(problem.likelihood.derivatives(u[None], problem.data_index)[1])
    is_flat = enumerated | (np.abs(np.diag(hessian[0])) * scales**2 < _VANISHED)
    # Or only a sum may be left, as of two amplitudes whose rates have met.
    spectrum = decompose(-hessian, ~is_flat[None])
    combinations = spectrum.vectors[0].T[np.abs(spectrum.values[0]) < _VANISHED]
    combinations /= np.abs(combinations / scales).max(-1, keepdims=True, initial=0.0)
    return np.vstack([np.diag(scales)[is_flat], combinations])


def _bends(problem: Problem, u: Array, steps: Array) -> Array:
    """Return the size of a second difference (K,) along each step, whichever way is open."""
    points = u + np.arange(-2, 3)[:, None] * steps[:, None]
    is_within = ((problem.lower <= points) & (points <= problem.upper)).all(-1)
    values = problem.value(points.reshape(1, -1, len(u))).reshape(is_within.shape)
    bends = np.abs(np.diff(np.where(is_within, values, np.nan), 2))
    return np.fmax.reduce(np.where(np.isfinite(bends), bends, np.nan), -1)


@np.errstate(all="ignore")
def submodel_dropped_out(full: Maximum, extra: Array, null_height: float) -> Array:
    """Do the same for a null that is a model of its own, whose height is known.

    It is looked for with the ``extra`` coordinates at zero: each in turn, and then together.
    """
    problem = full.problem
    can_be_zero = extra & (problem.lower[0] <= 0) & (problem.upper[0] >= 0) & ~problem.fixed[0]
    has_sign = can_be_zero & (problem.lower[0] < 0) & (problem.upper[0] > 0)
    held = np.vstack([np.diag(can_be_zero)[can_be_zero], has_sign])
    points = np.where(held, 0.0, full.u)
    found = maximise(problem[np.zeros(len(held), int)].fix(held, points), points)
    dropped = np.zeros(len(extra), bool)
    for u in found.u[np.abs(found.value - null_height) < _SAME_HEIGHT]:
        dropped |= dropped_out(full, u)
    return dropped


def without_effect(model: Model, null: Array, tested: Array) -> Array:
    """Do the same where the larger model has not been fitted; ``tested`` (r, p) are the slopes.

    A coordinate drops out if it has no curvature of its own, yet has some with one that is tested.
    """
    hessian = model.likelihood.derivatives(null[None], own_data())[1][0]
    return (np.diag(hessian) == 0) & (hessian[:, tested.any(0)] != 0).any(-1)


@np.errstate(all="ignore")
def onto_hypothesis(
    full: Maximum, targets: Sequence[Quantities], contrasts: Array, values: Array
) -> Array:
    """Return a point (p,) near the estimate at which ``contrasts @ (targets - values)`` is zero."""
    problem = Problem.of(full.model.likelihood)
    basis = np.diag(_scales(full, problem))
    u = full.u
    for _ in range(_PROJECTIONS):
        gaps = contrasts @ (np.hstack([x.value(u, own_data())[0] for x in targets]) - values)
        slopes = contrasts @ np.vstack([x.slopes(u, own_data(), basis)[0] for x in targets])
        if not gaps.any() or not np.isfinite(gaps + slopes.sum(-1)).all():
            break
        u = np.clip(u - basis @ np.linalg.lstsq(slopes, gaps)[0], problem.lower, problem.upper)
    return u[0]


def dropping_out_note(model: Model, dropped: Array) -> str:
    """Say which parameters drop out."""
    names = model.coordinates.names_at(np.flatnonzero(dropped).tolist())
    return f"Under the null the likelihood does not depend on {names}"


def require_none_dropped(model: Model, dropped: Array, what: str) -> None:
    """Refuse a test whose statistic would not be χ²."""
    if dropped.any():
        raise InferenceError(
            f"{dropping_out_note(model, dropped)}. {what} then has no meaning. Use lr_test, which "
            "simulates such a null."
        )
