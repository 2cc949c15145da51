"""The part of an exported scipy program that is the same for every model."""

import json
from collections.abc import Callable
from itertools import combinations_with_replacement
from pathlib import Path

import numpy as np
from scipy import optimize


def load(path: Path) -> dict:
    """Read the data, and for each parameter a start and a typical step."""
    groups = json.loads(path.read_text(encoding="utf-8"))
    return {key: {n: np.array(x)[()] for n, x in group.items()} for key, group in groups.items()}


def maximise(
    loglik: Callable, parameters: Callable, bounds: Callable, data: dict, start: dict, step: dict
) -> dict:
    """Return the estimates, their standard errors and the log-likelihood."""

    def pack(parts: dict) -> np.ndarray:
        return np.concatenate([np.broadcast_to(parts[n], np.shape(start[n])).flat for n in start])

    def unpack(x: np.ndarray) -> dict:
        pieces = np.split(x, np.cumsum([np.size(value) for value in start.values()]))
        return parameters(
            **{n: a.reshape(np.shape(start[n])) for n, a in zip(start, pieces)}, **data
        )

    def objective(x: np.ndarray) -> float:
        value = loglik(**unpack(x), **data)
        return value if np.isfinite(value) else -np.inf

    x, scale = pack(start), pack(step)
    lower, upper = (pack({n: pair[i] for n, pair in bounds(**data).items()}) for i in (0, 1))

    def search(origin: np.ndarray) -> np.ndarray:
        def place(z: np.ndarray) -> np.ndarray:
            return np.clip(origin + scale * z, lower, upper)

        height = objective(origin)
        found = optimize.minimize(
            lambda z: height - objective(place(z)),
            np.zeros(len(origin)),
            method="SLSQP",
            jac="3-point",
            bounds=optimize.Bounds((lower - origin) / scale, (upper - origin) / scale),
            options={"ftol": 1e-13, "maxiter": 1000},
        )
        return place(found.x) if found.fun < 0 else origin

    with np.errstate(all="ignore"):
        x = search(search(x))  # the second run forgets the curvature that the first has guessed
        se = standard_errors(lambda xs: [*map(objective, xs)], unpack, x, scale, lower, upper)
    return {"estimates": unpack(x), "se": se, "loglik": objective(x), "optimiser": "SLSQP"}


def standard_errors(
    objective_at: Callable,
    unpack: Callable,
    x: np.ndarray,
    scale: np.ndarray,
    lower: np.ndarray,
    upper: np.ndarray,
) -> dict:
    """Invert a Hessian of central differences. What lies on a bound is held there, and gets NaN."""
    inside = np.minimum(x - lower, upper - x) > 0.03 * scale
    steps = np.diag(0.01 * scale)[inside]
    pairs = list(combinations_with_replacement(range(len(steps)), 2))
    corners = [(1, 1), (1, -1), (-1, 1), (-1, -1)]
    points = [x + a * steps[i] + b * steps[j] for i, j in pairs for a, b in corners]
    information = np.zeros((len(steps), len(steps)))
    for (i, j), values in zip(pairs, np.reshape(objective_at(points), (-1, 4))):
        information[i, j] = information[j, i] = (values[1] - values[0] + values[2] - values[3]) / 4
    try:
        root = np.linalg.inv(np.linalg.cholesky(information))
    except np.linalg.LinAlgError:  # not a strict maximum
        root = np.full_like(information, np.nan)
    ahead, behind = [unpack(x + h) for h in steps], [unpack(x - h) for h in steps]
    errors = {}
    for name, value in unpack(x).items():
        slopes = np.array([(a[name] - b[name]) / 2 for a, b in zip(ahead, behind)])
        se = np.linalg.norm(root @ slopes.reshape(len(steps), np.size(value)), axis=0)
        errors[name] = np.where(se > 0, se, np.nan).reshape(np.shape(value))
    return errors
