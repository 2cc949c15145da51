"""Maximises a port by Newton's method, in the model's own parameters.

A port runs in another process, and the map to its parameters need have no inverse. So the search is
made here, and asks for all the points of one step at once.
"""

import time
from collections.abc import Callable, Sequence
from itertools import combinations

import numpy as np
from scipy import optimize

from ppmle.comparison.points import SharedPoints
from ppmle.core.likelihood import Array, Point
from ppmle.engines.engine import Outcome
from ppmle.engines.scripts import scipy_fit

MOST_COORDINATES = 40  # a step takes as many evaluations as the square of their number
_MOST_STEPS = 25  # a port of the same model needs about four
_LEAST_GAIN = 1e-7  # in log-likelihood: the last step is still taken, and about squares this
_LENGTHS = (1.0, 4.0, 2.0, 0.5, 0.25, 0.1, 0.01)  # of Newton's step, tried together
_LEAST_CURVATURE = 1e-4  # where a regular maximum has one: this limits a step along a flat axis
_H = scipy_fit.DIFFERENCE
_CLEARANCE = 1.5 * _H  # from a bound, for the centre of the differences


def fit_port(evaluate: Callable[[Sequence[Point]], Array], shared: SharedPoints) -> Outcome:
    """Return the port's maximum and standard errors, or an outcome that says why there are none."""
    began = time.perf_counter()
    box = shared.region.box
    axes = shared.region.axes
    if not 0 < len(axes) <= MOST_COORDINATES:
        return Outcome(error=f"a fit needs from 1 to {MOST_COORDINATES} continuous parameters")
    origin = box.vector(shared.region.start)

    def vector(z: Array) -> Array:
        return np.clip(origin + z @ axes, box.lower, box.upper)

    def at_vectors(vectors: Sequence[Array]) -> Array:
        return evaluate([shared.point(x) for x in vectors]) if len(vectors) else np.zeros(0)

    limits = scipy_fit.box_along(axes, origin, box.lower, box.upper)
    found = _climb(lambda zs: at_vectors([vector(z) for z in zs]), *limits)
    if found is None:
        return Outcome(error="no maximum of it was found")
    z, height = found
    with np.errstate(all="ignore"):
        se = scipy_fit.standard_errors(at_vectors, box.point, vector(z), axes, box.lower, box.upper)
    held = {name: np.full(np.shape(x), np.nan) for name, x in shared.estimates.items()}
    return Outcome(
        estimates=shared.point(vector(z)),
        se=held | se,
        loglik=height,
        optimiser="Newton",
        fit_time=time.perf_counter() - began,
    )


def _climb(
    values_at: Callable[[Array], Array], lower: Array, upper: Array
) -> tuple[Array, float] | None:
    """Return the maximum within bounds and its height, from a start at zero."""
    offsets = _offsets(len(lower))

    def centre_for(z: Array) -> Array:
        return np.clip(z, lower + _CLEARANCE, upper - _CLEARANCE)

    z = np.zeros(len(lower))
    height, *around = values_at(np.vstack([z, centre_for(z) + offsets]))
    for _ in range(_MOST_STEPS):
        if not np.isfinite(around).all():
            return None
        centre = centre_for(z)
        target = centre + _newton_step(np.array(around), lower - centre, upper - centre)
        trials = np.clip(z + np.outer(_LENGTHS, target - z), lower, upper)
        # The whole step is nearly always the best, so its differences are asked for at once.
        values = values_at(np.vstack([trials, centre_for(target) + offsets]))
        best = int(np.argmax(values[: len(trials)]))
        gain = values[best] - height
        if gain > 0:
            z = trials[best]
            height = values[best]
        if gain < _LEAST_GAIN:
            return z, float(height)
        around = list(values[len(trials) :] if best == 0 else values_at(centre_for(z) + offsets))
    return None


def _offsets(size: int) -> Array:
    """Return zero, then a step along each axis and each pair of axes, and then their opposites."""
    single = np.eye(size)
    ahead = _H * np.vstack([single, *(a + b for a, b in combinations(single, 2))])
    return np.vstack([np.zeros(size), ahead, -ahead])


def _newton_step(values: Array, lower: Array, upper: Array) -> Array:
    """Maximise, within bounds, a concave quadratic that is fitted to the values at the offsets."""
    size = len(lower)
    ahead, behind = np.split(values[1:], 2)
    gradient = (ahead - behind)[:size] / (2 * _H)
    curvatures = (2 * values[0] - ahead - behind) / _H**2
    information = np.diag(curvatures[:size])
    for (i, j), both in zip(combinations(range(size), 2), curvatures[size:]):
        information[i, j] = (both - curvatures[i] - curvatures[j]) / 2
        information[j, i] = information[i, j]
    eigenvalues, vectors = np.linalg.eigh(information)
    roots = np.sqrt(np.maximum(np.abs(eigenvalues), _LEAST_CURVATURE))
    design = roots[:, None] * vectors.T
    return optimize.lsq_linear(design, gradient @ vectors / roots, (lower, upper), "bvls").x
