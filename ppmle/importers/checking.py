"""Compares an imported model's density with its source's, at a few points."""

import warnings
from collections.abc import Callable, Iterator, Mapping

import numpy as np
import pymc as pm
import pytensor
from pymc.initial_point import make_initial_point_expression
from pymc.logprob.utils import ParameterValueError

from ppmle.errors import ModelError, warn
from ppmle.importers.arrays import evaluate
from ppmle.reader.compat import no_compiler

Point = Mapping[str, np.ndarray]

ROUNDING = 1e-8  # relative to the log-density: far above the error of a sum of a million terms
_POINTS = 4
_MOST_TRIALS = 40
_FIRST_STEP = 0.5  # on the unconstrained scale
_NEAR = 50.0  # in log-density; much further down, unstabilised formulas underflow


def compare_densities(
    model: pm.Model, source: str, density: Callable[[Point], float], tolerance: float = ROUNDING
) -> str | None:
    """Raise unless the two log-densities differ by a constant, on the declared scale.

    Return the reason if they cannot be compared.
    """
    points = list(_test_points(model))
    if len(points) < 2:
        return "its density is zero or undefined at every point that was tried."
    ours = np.array([value for _, value in points])
    theirs = np.array([density(point) for point, _ in points])
    with np.errstate(invalid="ignore"):
        gap = np.ptp(ours - theirs)
    if not gap <= tolerance * (1 + np.abs(ours).max()):
        raise ModelError(
            f"The imported model's log-density differs from {source}'s by {gap:.3g}, beyond a "
            "constant. This is a fault in ppmle's importer, so no model is returned."
        )
    return None


def _test_points(model: pm.Model) -> Iterator[tuple[Point, float]]:
    """Yield points near the initial one, with the log-density at each."""
    density = _density(model)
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
    point, level = density(centre)
    step = _FIRST_STEP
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
        if found == _POINTS:
            return


def _density(model: pm.Model) -> Callable[[list[np.ndarray]], tuple[Point, float]]:
    """Return the function from unconstrained values to declared ones and their log-density."""
    with no_compiler():
        warnings.simplefilter("ignore")
        outputs = [model.logp(jacobian=False), *model.replace_rvs_by_values(model.free_RVs)]
        function = pytensor.function(model.value_vars, outputs, on_unused_input="ignore")

    def density(values: list[np.ndarray]) -> tuple[Point, float]:
        try:
            with no_compiler(), np.errstate(all="ignore"):
                warnings.simplefilter("ignore")
                value, *declared = function(*map(np.asarray, values))
        except (ParameterValueError, np.linalg.LinAlgError):
            return {}, -np.inf
        return {rv.name: x for rv, x in zip(model.free_RVs, declared)}, float(value)

    return density
