"""Forecasts: the mean and the quantiles of a series' further steps, at the estimates.

Steps that are linear in normal draws are normal, and their moments are exact. Any others are
simulated.
"""

from math import prod
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import ndtri

from ppmle.core.abilities import Future
from ppmle.core.likelihood import Array
from ppmle.errors import InferenceError, InputError
from ppmle.fitting.maximum import Maximum
from ppmle.inference.predictions.rows import observed_named, row_index

MOST_VALUES = 10_000  # in one forecast
_SIMULATED_VALUES = 20_000_000  # paths × values, within the limits that follow
_MOST_PATHS = 200_000  # a 97.5% point is then within 0.006 standard deviations
_TRIALS = 8  # random paths, on which a linear formula must hold
_TRIAL_SPREAD = 3.0  # in standard deviations, so that they reach any threshold that matters
_LINEAR = 1e-8  # relative to the spread and the mean: what rounding can explain


def forecast(
    maximum: Maximum, steps: int, data: Any, var_name: str | None, level: float, seed: int
) -> pd.DataFrame:
    """Return ``mean``, ``lower`` and ``upper`` for each of the next ``steps`` steps."""
    model = maximum.model
    observed = observed_named(model, var_name, "A forecast")
    _check_size(steps)
    future = model.future(observed.name, maximum.u[0], steps, data)
    _check_size(prod(future.shape))
    rng = np.random.default_rng(seed)
    p = np.array([(1 - level) / 2, (1 + level) / 2])
    columns = _exact(future, p, rng) or _simulated(future, p, rng)

    # The steps come first, and are counted from one.
    axis = future.time_axis
    others = [k for k in range(len(future.shape)) if k != axis]
    names = ["step", *(observed.dims[k] for k in others)]
    coords = {**model.row_model().coords, "step": range(1, steps + 1)}
    index = row_index(names, [steps, *(future.shape[k] for k in others)], coords, new=False)
    flat = [np.moveaxis(column, axis, 0).ravel() for column in columns]
    return pd.DataFrame(dict(zip(["mean", "lower", "upper"], flat)), index)


def _check_size(values: int) -> None:
    if values > MOST_VALUES:
        raise InputError(f"A forecast has at most {MOST_VALUES:,} values, not {values:,}.")


def _exact(future: Future, p: Array, rng: np.random.Generator) -> list[Array] | None:
    """Return the mean and the quantiles, if the steps are linear in normal draws."""
    if future.draws_more:
        return None
    count = future.normals
    trials = _TRIAL_SPREAD * rng.standard_normal((_TRIALS, count))
    mean = future(np.zeros((1, count)), rng)[0]
    remainder = future(trials, rng) - mean
    variance = np.zeros(future.shape)
    at_once = max(1, _SIMULATED_VALUES // (count + mean.size))
    for first in range(0, count, at_once):
        units = np.eye(min(at_once, count - first), count, first)
        slopes = future(units, rng) - mean
        variance += (slopes**2).sum(0)
        remainder -= np.tensordot(trials[:, first : first + at_once], slopes, 1)
    deviation = np.sqrt(variance)
    if not (np.abs(remainder) <= _LINEAR * (deviation + np.abs(mean))).all():
        return None
    return [mean, *(mean + z * deviation for z in ndtri(p))]


def _simulated(future: Future, p: Array, rng: np.random.Generator) -> list[Array]:
    """Return the same from simulated paths, whose normal draws come in opposite pairs."""
    count = min(_SIMULATED_VALUES // max(prod(future.shape), future.normals), _MOST_PATHS)
    half = rng.standard_normal((count // 2, future.normals))
    try:
        paths = future(np.vstack([half, -half]), rng)
    except (ValueError, OverflowError) as error:
        raise InferenceError(f"The further steps cannot be drawn: {error}") from None
    return [paths.mean(0), *np.quantile(paths, p, 0, method="inverted_cdf")]
