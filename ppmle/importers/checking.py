"""Compares an imported model's density with its source's, at a few points."""

from collections.abc import Callable, Iterator, Mapping

import numpy as np
import pymc as pm
from pymc.initial_point import make_initial_point_expression

from ppmle.errors import ModelError
from ppmle.importers.arrays import evaluate
from ppmle.reader.compat import no_compiler
from ppmle.reader.point_values import traced_function

Point = Mapping[str, np.ndarray]

_ROUNDING = 1e-8  # relative to the log-density: far above the error of a sum of a million terms
_POINTS = 4
_MOST_TRIALS = 40
_FIRST_STEP = 0.5  # on the unconstrained scale
_WIDENING = 1.2  # of the step, while no point with a density has been found
_NEAR = 50.0  # in log-density; much further down, unstabilised formulas underflow


def compare_densities(
    model: pm.Model,
    source: str,
    density: Callable[[Point], float],
    tolerance: float = _ROUNDING,
    step: float = _FIRST_STEP,
) -> str | None:
    """Raise unless the two log-densities differ by a constant, on the declared scale.

    Return the reason if they cannot be compared.
    """
    points = list(_test_points(model, step))
    if len(points) < 2:
        return "its density is zero or undefined at every point that was tried."
    ours = np.array([value for _, value in points])
    theirs = np.array([density(point) for point, _ in points])
    shared = np.isfinite(theirs)
    gap = np.ptp((ours - theirs)[shared]) if shared.any() else 0.0
    if not gap <= tolerance * (1 + np.abs(ours).max()):
        raise ModelError(
            f"The imported model's log-density differs from {source}'s by {gap:.3g}, beyond a "
            "constant. This is a fault in ppmle's importer, so no model is returned."
        )
    return None if shared.all() else f"{source} rejects a point that the model accepts."


def _test_points(model: pm.Model, step: float) -> Iterator[tuple[Point, float]]:
    """Yield points near the initial one, with the log-density at each."""
    rng = np.random.default_rng(0)
    with no_compiler():
        starts = make_initial_point_expression(
            free_rvs=model.free_RVs,
            rvs_to_transforms=model.rvs_to_transforms,
            initval_strategies=model.rvs_to_initial_values,
            jitter_rvs=set(),
            return_transformed=True,
        )
    centre = [np.nan_to_num(x, posinf=0, neginf=0) for x in evaluate(starts, {})]
    density = _density(model, centre)
    _, level = density(centre)
    found = 0
    for _ in range(_MOST_TRIALS):
        moved = [x + step * rng.normal(size=x.shape) if x.dtype.kind == "f" else x for x in centre]
        point, value = density(moved)
        if np.isfinite(value) and not np.isfinite(level):
            centre, level = moved, value
        if abs(value - level) <= _NEAR + abs(level):
            yield point, value
            found += 1
        elif np.isfinite(level):
            step /= 3
        else:
            step *= _WIDENING
        if found == _POINTS:
            return


def _density(
    model: pm.Model, centre: list[np.ndarray]
) -> Callable[[list[np.ndarray]], tuple[Point, float]]:
    """Return the function from unconstrained values to declared ones and their log-density.

    It evaluates as a fit does, which is stable in the tails and quick in loops.
    """
    outputs = [model.logp(jacobian=False), *model.replace_rvs_by_values(model.free_RVs)]
    function = traced_function(outputs, {x: y.shape for x, y in zip(model.value_vars, centre)})

    def density(values: list[np.ndarray]) -> tuple[Point, float]:
        results = function(*values)
        if results is None:
            return {}, -np.inf
        value, *declared = results
        point = {rv.name: x.astype(rv.dtype) for rv, x in zip(model.free_RVs, declared)}
        return point, float(value)

    return density
