"""Likelihood-ratio tests whose null distribution is simulated."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from ppmle.core.likelihood import Array
from ppmle.core.status import FAILED
from ppmle.errors import InferenceError, ModelError
from ppmle.fitting.choosing import estimator_of
from ppmle.fitting.maximum import Maximum
from ppmle.inference.profiles.ratios import RatioAtTruth
from ppmle.numerics.monte_carlo import proportion
from ppmle.replication.checkpoints import open_checkpoint
from ppmle.replication.experiment import Experiment
from ppmle.replication.parametric import drawable_maximum, fitted_source, refitting
from ppmle.replication.resources import Resources
from ppmle.replication.runner import check_room, replicate
from ppmle.replication.sources import Drawn

Ratios = Callable[[int], Array]  # simulates so many statistics; NaN for each whose fit failed

_TIED = 1e-6  # in the statistic: a replicate on the boundary has zero, to this accuracy
_MOST_FAILED = 0.5  # of the replicates
# A test that was not asked to simulate stops early once its p-value is plainly large.
_FIRST_COUNT = 199
_FULL_COUNT = 999
_PLAINLY_LARGE = 0.2


@dataclass(frozen=True)
class SimulatedPValue:
    """(k + 1) / (R + 1), where k of R replicates are at least as extreme as the data."""

    pvalue: float
    count: int
    note: str


def simulated_pvalue(statistic: float, ratios: Ratios, count: int, what: str) -> SimulatedPValue:
    """Refer ``statistic`` to ``count`` simulated ones."""
    simulated = ratios(count)
    failed = np.isnan(simulated)
    if failed.mean() > _MOST_FAILED:
        raise InferenceError(f"{what} has no answer: {failed.sum():,} of {count:,} fits failed.")
    # A replicate that failed might have been extreme, so it counts against rejecting.
    extreme = failed | (np.maximum(simulated, 0.0) >= statistic - _TIED)
    note = f"The Monte Carlo error of p is {proportion(extreme)[1]:.2g}."
    if failed.any():
        note += f" {failed.sum():,} replicates failed, and count as extreme."
    return SimulatedPValue(float((extreme.sum() + 1) / (count + 1)), count, note)


def sequential_pvalue(statistic: float, ratios: Ratios, what: str) -> SimulatedPValue:
    """Do the same with as many replicates as the p-value needs."""
    first = simulated_pvalue(statistic, ratios, _FIRST_COUNT, what)
    if first.pvalue > _PLAINLY_LARGE:
        return first
    return simulated_pvalue(statistic, ratios, _FULL_COUNT, what)


def ratios_of_two_fits(
    null: Maximum,
    full: Maximum,
    what: str,
    *,
    seed: int,
    starts: int | None = None,
    resources: Resources | None = None,
    checkpoint: Any = None,
) -> Ratios:
    """Plan to fit both models to data sets that are drawn from the smaller."""
    maxima = [drawable_maximum(maximum, what) for maximum in (null, full)]
    try:
        sources = [fitted_source(maxima[0], maximum) for maximum in maxima]
        experiments = [refitting(x, source, [], seed, starts) for x, source in zip(maxima, sources)]
    except ModelError as error:
        raise InferenceError(f"{what} is simulated. {error}") from None

    def ratios(count: int) -> Array:
        check_room(count, 3 * len(experiments))
        folder = open_checkpoint(checkpoint, experiments, {"seed": seed})
        small, large = replicate(experiments, count, resources or Resources(), folder)
        failed = (small["status"] == FAILED) | (large["status"] == FAILED)
        with np.errstate(invalid="ignore"):
            return np.where(failed, np.nan, 2 * (large["loglik"] - small["loglik"]))

    return ratios


def ratios_of_hypothesis(full: Maximum, null: Array, statistic: RatioAtTruth, what: str) -> Ratios:
    """Plan to fit one model, freely and under a hypothesis, to data drawn at the point ``null``."""
    model = drawable_maximum(full, what).model
    try:
        source = Drawn.into(model, model, model.coordinates.to_point(null))
        key = (full.seed, 0, model.sample_size)
        experiment = Experiment.plan(source, estimator_of(model), [statistic], key=key, truth=null)
    except ModelError as error:
        raise InferenceError(f"{what} is simulated. {error}") from None
    return lambda count: replicate([experiment], count, Resources())[0]["ratio"]
