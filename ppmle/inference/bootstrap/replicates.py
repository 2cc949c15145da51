"""Runs a bootstrap: draws or resamples data like those observed, and refits each set."""

from typing import Any

import numpy as np

from ppmle.core.arguments import check_choice
from ppmle.core.likelihood import Array
from ppmle.errors import InferenceError, InputError
from ppmle.fitting.edges import decided_by_support
from ppmle.fitting.estimands import NO_COORDINATE
from ppmle.fitting.maximum import Maximum
from ppmle.inference.bootstrap import resampling
from ppmle.inference.studies.statistics import Estimates, ScoresAtTruth
from ppmle.numerics.bootstrap import acceleration
from ppmle.records.bootstrap import BootstrapRecord
from ppmle.replication.checkpoints import open_checkpoint
from ppmle.replication.experiment import Columns, Experiment
from ppmle.replication.parametric import fitted_source, refitting, with_rows_repeated
from ppmle.replication.resources import Resources
from ppmle.replication.runner import check_room, replicate
from ppmle.replication.sources import Resampled

_KINDS = ("parametric", "case", "cluster")
_COLUMNS_PER_ELEMENT = 4  # estimate, status, score and information


def read_kind(kind: str | None, groups: Any) -> str:
    """Return the kind of bootstrap, which by default depends on whether there are clusters."""
    kind = kind or ("parametric" if groups is None else "cluster")
    check_choice(kind, _KINDS, "kind of bootstrap")
    if (kind == "cluster") != (groups is not None):
        raise InputError('groups= and kind="cluster" go together, with a label for each row.')
    return kind


def run_bootstrap(
    maximum: Maximum,
    kind: str,
    groups: Any,
    *,
    count: int,
    seed: int,
    starts: int | None,
    resources: Resources,
    checkpoint: Any,
) -> BootstrapRecord:
    """Return ``count`` replicates of the fit's estimates."""
    if kind == "parametric":
        experiment = _parametric(maximum, seed, starts)
    else:
        model = resampling.with_weights_on_every_row(maximum.model)
        source = (
            resampling.by_case(model) if kind == "case" else resampling.by_cluster(model, groups)
        )
        experiment = refitting(maximum.of(model), source, [Estimates()], seed, starts)
    check_room(count, _COLUMNS_PER_ELEMENT * experiment.estimands.layout.size)
    folder = open_checkpoint(checkpoint, [experiment], {"seed": seed, "kind": kind})
    columns = replicate([experiment], count, resources, folder)[0]

    reported = maximum.reported
    layout = experiment.estimands.layout
    own = reported.layout.select(layout.names)
    slopes = experiment.pilot.slopes
    on_support = decided_by_support(maximum.problem, maximum.solution, slopes, reported.codes[own])
    return BootstrapRecord(
        kind=kind,
        seed=seed,
        layout=layout,
        values=columns["estimates"],
        codes=columns["codes"],
        statuses=columns["status"],
        estimate=reported.values[own],
        own_codes=reported.codes[own],
        on_support=on_support[0],
        acceleration=_acceleration(maximum, experiment, columns),
        ranges=_ranges(experiment),
        omitted=tuple(np.delete(reported.layout.labels, own).tolist()),
    )


def _parametric(maximum: Maximum, seed: int, starts: int | None) -> Experiment:
    try:
        maximum = with_rows_repeated(maximum)
    except InputError as error:
        raise InferenceError(f'{error} Or resample them, with kind="case".') from None
    source = fitted_source(maximum, maximum)
    return refitting(maximum, source, [Estimates(), ScoresAtTruth()], seed, starts)


def _ranges(experiment: Experiment) -> Array:
    """Return the least and the greatest value (2, m) of each element, where those are known."""
    coordinates = experiment.model.coordinates
    positions = experiment.estimands.same_coordinate
    bounds = np.array([coordinates.lower[positions], coordinates.upper[positions]])
    return np.where(positions == NO_COORDINATE, [[-np.inf], [np.inf]], bounds)


def _acceleration(maximum: Maximum, experiment: Experiment, columns: Columns) -> Array:
    """Return BCa's acceleration for each element: a sixth of the skewness of its influence.

    The influence of a score s on an element with slopes J is J H⁻¹ s (Efron, JASA 82, 1987).
    """
    root = np.nan_to_num(maximum.solution.root[0])
    slopes = np.nan_to_num(experiment.pilot.slopes)
    influence = (root * maximum.free[:, None]) @ (slopes @ root).T
    if isinstance(experiment.source, Resampled):
        scores, weights = resampling.unit_scores(experiment.source, experiment.model, maximum.u)
        scores = np.where(maximum.free, scores, 0.0)
    else:
        # The skewness is that of one whole data set's score, which the replicates are a sample of.
        declared = np.nan_to_num(columns["scores"])
        scores = declared @ slopes[: declared.shape[1]]
        scores = scores - scores.mean(0)
        weights = np.full(len(scores), 1 / len(scores))
    return np.nan_to_num(acceleration(scores @ influence, weights))
