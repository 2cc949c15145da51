"""The part of an exported scipy program that is the same for every model."""

from collections.abc import Callable
from itertools import combinations_with_replacement

import numpy as np
from scipy import optimize

TOLERANCE = 1e-13  # of the log-likelihood: about the rounding error of a sum over rows
MOST_ITERATIONS = 1000  # a guard against a search that never settles
# These two are shares of an axis, over which the log-likelihood falls by a half.
DIFFERENCE = 0.01  # short enough for a quadratic to hold, and long enough to outweigh rounding
ON_BOUND = 0.03  # any nearer to a bound, and two differences would come close to crossing it


def maximise(
    loglik: Callable, parameters: Callable, bounds: Callable, data: dict, start: dict, axes: dict
) -> dict:
    """Return the estimates, their standard errors and the log-likelihood.

    ``axes`` holds directions to search along, so that the parameters' units do not matter. Each is
    a row of every parameter's array.
    """
    shapes = {name: np.shape(value) for name, value in start.items()}
    ends = np.cumsum([np.size(value) for value in start.values()])

    def pack(arrays: dict) -> np.ndarray:
        return np.concatenate([np.broadcast_to(arrays[name], shapes[name]).flat for name in shapes])

    def unpack(x: np.ndarray) -> dict:
        pieces = zip(shapes, np.split(x, ends))
        free = {name: piece.reshape(shapes[name]) for name, piece in pieces}
        return parameters(**free, **data)

    def objective(x: np.ndarray) -> float:
        value = loglik(**unpack(x), **data)
        return value if np.isfinite(value) else -np.inf

    def objective_at(points: list) -> list:
        return [objective(x) for x in points]

    rows = np.hstack([np.reshape(axes[name], (ends[-1], -1)) for name in shapes])
    limits = bounds(**data)
    lower = pack({name: low for name, (low, _) in limits.items()})
    upper = pack({name: high for name, (_, high) in limits.items()})
    with np.errstate(all="ignore"):
        x = pack(start)
        for _ in range(2):  # the second run forgets the curvature that the first has guessed
            x = search(objective, x, rows, lower, upper)
        se = standard_errors(objective_at, unpack, x, rows, lower, upper)
    return {"estimates": unpack(x), "se": se, "loglik": objective(x), "optimiser": "SLSQP"}


def box_along(
    axes: np.ndarray, origin: np.ndarray, lower: np.ndarray, upper: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return the bounds on z in origin + z @ axes. What may meet a bound has an axis to itself."""
    least = np.full(len(axes), -np.inf)
    most = np.full(len(axes), np.inf)
    for j in np.flatnonzero(np.count_nonzero(axes, axis=0) == 1):
        (i,) = np.flatnonzero(axes[:, j])
        ends = (np.array([lower[j], upper[j]]) - origin[j]) / axes[i, j]
        least[i] = max(least[i], ends.min())
        most[i] = min(most[i], ends.max())
    return least, most


def search(
    objective: Callable, origin: np.ndarray, axes: np.ndarray, lower: np.ndarray, upper: np.ndarray
) -> np.ndarray:
    """Run SLSQP along the rows of ``axes``."""

    def point(z: np.ndarray) -> np.ndarray:
        return np.clip(origin + z @ axes, lower, upper)

    at_origin = objective(origin)
    result = optimize.minimize(
        lambda z: at_origin - objective(point(z)),
        np.zeros(len(origin)),
        method="SLSQP",
        jac="3-point",
        bounds=optimize.Bounds(*box_along(axes, origin, lower, upper)),
        options={"ftol": TOLERANCE, "maxiter": MOST_ITERATIONS},
    )
    return point(result.x) if result.fun < 0 else origin


def standard_errors(
    objective_at: Callable,
    unpack: Callable,
    x: np.ndarray,
    axes: np.ndarray,
    lower: np.ndarray,
    upper: np.ndarray,
) -> dict:
    """Invert the observed information, and carry it to the parameters by the delta method.

    ``objective_at`` takes a list of vectors, and ``unpack`` gives the parameters at one. What lies
    on a bound is fixed there, and gets NaN.
    """
    on_bound = (np.minimum(x - lower, upper - x) <= ON_BOUND * np.abs(axes)) & (axes != 0)
    steps = DIFFERENCE * axes[~on_bound.any(axis=1)]
    information = observed_information(objective_at, x, steps)
    try:
        root = np.linalg.inv(np.linalg.cholesky(information))
    except np.linalg.LinAlgError:  # not a strict maximum
        root = np.full_like(information, np.nan)

    ahead = [unpack(x + h) for h in steps]
    behind = [unpack(x - h) for h in steps]
    errors = {}
    for name, value in unpack(x).items():
        slopes = np.array([(a[name] - b[name]) / 2 for a, b in zip(ahead, behind)])
        se = np.linalg.norm(root @ slopes.reshape(len(steps), np.size(value)), axis=0)
        errors[name] = np.where(se > 0, se, np.nan).reshape(np.shape(value))
    return errors


def observed_information(objective_at: Callable, x: np.ndarray, steps: np.ndarray) -> np.ndarray:
    """Return minus the Hessian along the rows of ``steps``, from central differences."""
    pairs = list(combinations_with_replacement(range(len(steps)), 2))
    points = []
    for i, j in pairs:
        for a, b in [(1, 1), (1, -1), (-1, 1), (-1, -1)]:
            points.append(x + a * steps[i] + b * steps[j])
    corners = np.reshape(objective_at(points), (-1, 4))
    information = np.zeros((len(steps), len(steps)))
    for (i, j), (up_up, up_down, down_up, down_down) in zip(pairs, corners):
        information[i, j] = (up_down - up_up + down_up - down_down) / 4
        information[j, i] = information[i, j]
    return information
