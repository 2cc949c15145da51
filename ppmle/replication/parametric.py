"""Experiments whose truth is a fit's own estimate, and the p-values that they give."""

from collections.abc import Sequence

import numpy as np

from ppmle.core.likelihood import Array
from ppmle.errors import InferenceError, InputError, ModelError
from ppmle.fitting.choosing import estimator_of
from ppmle.fitting.maximum import Maximum
from ppmle.replication.experiment import Columns, Experiment, Statistic
from ppmle.replication.resources import Resources
from ppmle.replication.runner import replicate
from ppmle.replication.sources import Drawn, Source, drawable

_TIED = 1e-10  # relative: a replicate of discrete data may equal the data, but for rounding
_MOST_LOST = 0.2  # of the replicates: with more, a p-value says more of the search than of the data


def with_rows_repeated(maximum: Maximum) -> Maximum:
    """Return the same maximum, of the model with a row for each observation."""
    return maximum.of(drawable(maximum.model))


def fitted_source(null: Maximum, fitted: Maximum) -> Drawn:
    """Return the model of ``null`` at its estimate, as a source of data for that of ``fitted``."""
    return Drawn.into(fitted.model, null.model, null.model.coordinates.to_point(null.estimate))


def refitting(
    maximum: Maximum, source: Source, statistics: Sequence[Statistic], seed: int, starts: int | None
) -> Experiment:
    """Return the experiment that fits each of the source's data sets, from the fit's estimate."""
    return Experiment.plan(
        source,
        estimator_of(maximum.model),
        statistics,
        key=(seed, 0, maximum.model.sample_size),
        truth=maximum.estimate,
        starts=starts,
    )


def drawable_maximum(maximum: Maximum, what: str) -> Maximum:
    """Return ``with_rows_repeated``, or say why ``what`` cannot be simulated."""
    try:
        return with_rows_repeated(maximum)
    except (InputError, ModelError) as error:
        raise InferenceError(f"{what} is simulated. {error}") from None


def simulate_statistic(
    maximum: Maximum,
    statistic: Statistic,
    what: str,
    *,
    count: int,
    seed: int,
    starts: int | None = None,
    resources: Resources | None = None,
) -> Columns:
    """Return a statistic's values in ``count`` data sets drawn from the fit and refitted."""
    maximum = drawable_maximum(maximum, what)
    try:
        experiment = refitting(maximum, fitted_source(maximum, maximum), [statistic], seed, starts)
    except ModelError as error:
        raise InferenceError(f"{what} is simulated. {error}") from None
    return replicate([experiment], count, resources or Resources())[0]


def simulated_p_value(observed: Array, simulated: Array) -> Array:
    """Return (1 + k) / (1 + R) down each column, where k of R replicates are at least as large.

    A replicate that was lost is NaN. It might have been extreme, so it counts against rejecting.
    """
    extreme = np.isnan(simulated) | (simulated >= observed - _TIED * np.abs(observed))
    return (1 + extreme.sum(0)) / (1 + len(simulated))


def require_most_refitted(lost: Array, what: str) -> None:
    """Refuse a p-value if too many of its replicates were lost."""
    if lost.mean() > _MOST_LOST:
        raise InferenceError(
            f"{what} is simulated, but only {(~lost).sum()} of {len(lost)} data sets drawn from "
            "the fit could be refitted. Simplify the model, or use more data."
        )
