"""Compares an imported model's density with its source's, at a few points."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence

import numpy as np
import pymc as pm
from pymc.initial_point import make_initial_point_expression

from ppmle.errors import ModelError
from ppmle.importers.arrays import evaluate
from ppmle.reader.compat import no_compiler
from ppmle.reader.point_values import traced_function

Point = Mapping[str, np.ndarray]
SourceDensities = Callable[[Sequence[Point]], Sequence[float]]
OwnDensity = Callable[[list[np.ndarray]], tuple[Point, float]]

NO_POINTS = "its density is zero or undefined at every point that was tried."

_ROUNDING = 1e-8  # relative to the log-density: far above the error of a sum of a million terms
_POINTS = 4
_MOST_TRIALS = 40
_FIRST_STEP = 0.5  # on the unconstrained scale
_CLIMBING_STEPS = 300  # which reach the bulk of a density of a few parameters
_NEAR = 50.0  # in log-density; much further down, rounding would hide a difference


class DensitiesDiffer(ModelError):
    """An imported model's log-density is not the one that its source framework gives."""


def compare_densities(
    model: pm.Model,
    source: str,
    densities: SourceDensities,
    tolerance: float = _ROUNDING,
    step: float = _FIRST_STEP,
) -> str | None:
    """Raise unless the two log-densities differ by a constant, on the declared scale.

    Return the reason if they cannot be compared.
    """
    centre = _initial_values(model)
    own = _density(model, centre)
    ours, theirs = _both(_test_points(own, centre, step), densities)
    has_solver = tolerance > _ROUNDING
    if has_solver or len(ours) < _POINTS or not np.isfinite(theirs).all():
        # Far from the mode the source may underflow, or an ODE solver give up or lose its digits.
        ours, theirs = _both(_test_points(own, _climbed(own, centre), step), densities)
    if len(ours) < 2:
        return NO_POINTS
    shared = np.isfinite(theirs)
    gap = np.ptp((ours - theirs)[shared]) if shared.any() else 0.0
    if not gap <= tolerance * (1 + np.abs(ours).max()):
        raise DensitiesDiffer(
            f"The imported model's log-density differs from {source}'s by {gap:.3g}, beyond a "
            "constant. Either the import or that evaluation is at fault, so no model is returned."
        )
    return None if shared.all() else f"{source} rejects a point that the model accepts."


def _both(trials: Iterable[tuple[Point, float]], densities: SourceDensities) -> np.ndarray:
    """Return the model's log-densities in one row, and the source's in another."""
    tried = list(trials)
    theirs = densities([point for point, _ in tried]) if tried else []
    return np.array([[value for _, value in tried], theirs], float)


def _initial_values(model: pm.Model) -> list[np.ndarray]:
    with no_compiler():
        starts = make_initial_point_expression(
            free_rvs=model.free_RVs,
            rvs_to_transforms=model.rvs_to_transforms,
            initval_strategies=model.rvs_to_initial_values,
            jitter_rvs=set(),
            return_transformed=True,
        )
    return [np.nan_to_num(x, posinf=0, neginf=0) for x in evaluate(starts, {})]


def _moved(values: list[np.ndarray], step: float, rng: np.random.Generator) -> list[np.ndarray]:
    return [x + step * rng.normal(size=x.shape) if x.dtype.kind == "f" else x for x in values]


def _climbed(density: OwnDensity, centre: list[np.ndarray]) -> list[np.ndarray]:
    """Return a point of higher density, from a random search with steps of every size."""
    rng = np.random.default_rng(0)
    level = np.nan_to_num(density(centre)[1], nan=-np.inf)
    for _ in range(_CLIMBING_STEPS):
        moved = _moved(centre, rng.lognormal(-1, 1.5), rng)
        _, value = density(moved)
        if level < value < np.inf:
            centre, level = moved, value
    return centre


def _test_points(
    density: OwnDensity, centre: list[np.ndarray], step: float
) -> Iterator[tuple[Point, float]]:
    """Yield points near a centre, with the log-density at each."""
    rng = np.random.default_rng(0)
    _, level = density(centre)
    found = 0
    for _ in range(_MOST_TRIALS if np.isfinite(level) else 0):
        point, value = density(_moved(centre, step, rng))
        if abs(value - level) <= _NEAR + abs(level):
            yield point, value
            found += 1
        else:
            step /= 3
        if found == _POINTS:
            return


def _density(model: pm.Model, centre: list[np.ndarray]) -> OwnDensity:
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
