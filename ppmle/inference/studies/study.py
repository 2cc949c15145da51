"""A whole study: an experiment for each truth at each sample size, run and recorded."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from hashlib import sha256
from typing import Any

import numpy as np
import xarray as xr

from ppmle.core.layout import Layout
from ppmle.core.model import Model
from ppmle.errors import InputError
from ppmle.fitting.choosing import estimator_of
from ppmle.fitting.estimands import Estimands
from ppmle.inference.studies.ratio_tests import NullTest, TruthTests, affordable_replicates
from ppmle.inference.studies.statistics import Estimates, ScoresAtTruth, StandardErrors
from ppmle.inference.studies.theory import limit_sd, score_curves
from ppmle.inference.studies.truths import read_null, read_truth
from ppmle.records.study import AXES, CELL, StudyRecord
from ppmle.replication.checkpoints import open_checkpoint
from ppmle.replication.experiment import Columns, Experiment, Statistic, study_estimands
from ppmle.replication.resources import Resources
from ppmle.replication.runner import check_room, replicate
from ppmle.replication.sources import Drawn

_COLUMNS_PER_ELEMENT = 4  # besides the standard errors: estimate, status, score and information


@dataclass(frozen=True, kw_only=True)
class StudyDesign:
    """What ``simulate`` was asked for. Its docstring explains each.

    Attributes
    ----------
    models, generators
        The model that is fitted, and the one that is drawn from, at each sample size.
    several
        Whether the truths were given as a list.
    groups
        The clusters' labels, or None, at each sample size.
    """

    models: Mapping[int, Model]
    generators: Mapping[int, Model]
    truths: Sequence[Mapping[str, Any]]
    several: bool
    replicates: int
    seed: int
    kinds: tuple[str, ...]
    groups: Mapping[int, Any]
    null: Mapping[str, Any] | None
    profiled: int | None
    starts: int | None


def run_study(
    design: StudyDesign, resources: Resources, checkpoint: Any
) -> tuple[StudyRecord, tuple[Experiment, ...]]:
    """Return the record, and the experiments: the sample sizes for each truth in turn."""
    estimands = {n: study_estimands(model) for n, model in design.models.items()}
    layout = _shared_layout(list(estimands.values()))
    elements = sum(each.layout.size for each in estimands.values())
    columns = len(design.truths) * elements * (_COLUMNS_PER_ELEMENT + len(design.kinds))
    check_room(design.replicates, columns)
    null = {}
    if design.null is not None:
        null = {layout.labels[j]: value for j, value in read_null(design.null, layout).items()}
    profiled = _profiled(design, list(estimands.values()))

    experiments = []
    sources: list[Drawn] = []
    for position, values in enumerate(design.truths):
        for n, model in design.models.items():
            key = (design.seed, position, n)
            truth = read_truth(values, model, design.generators[n], key)
            experiment = Experiment.plan(
                truth.source,
                estimator_of(model),
                _statistics(design, estimands[n], design.groups[n], profiled, null),
                key=key,
                truth=truth.u,
                limit=truth.limit,
                starts=design.starts,
            )
            experiments.append(experiment)
            sources.append(truth.source)

    misspecified = any(x.model is not each.model for x, each in zip(sources, experiments))
    settings = {
        "seed": design.seed,
        "kinds": " ".join(design.kinds),
        "null": json.dumps(null),
        "several": int(design.several),
        "misspecified": int(misspecified),
    }
    decisive = {
        **settings,
        "n": list(design.models),
        "profiled": [profiled] * len(experiments),
        "groups": [_digest(groups) for groups in design.groups.values()] * len(design.truths),
    }
    folder = open_checkpoint(checkpoint, experiments, decisive)
    results = replicate(experiments, design.replicates, resources, folder)

    cells = [_cell(*pair, layout, misspecified) for pair in zip(experiments, results)]
    settings["lagged"] = ""  # such a model is refused, but format 1 has a place for its name
    if any(map(_is_approximate, design.models.values())):
        settings["laplace"] = 1
    return StudyRecord(layout, _stacked(cells, list(design.models), settings)), tuple(experiments)


def _is_approximate(model: Model) -> bool:
    """Whether a model's likelihood is a Laplace approximation, and not the integral itself."""
    found = None if model.latent is None else model.latent.approximations()
    return found is not None and found.laplace is model.likelihood and not found.exact


def _shared_layout(estimands: Sequence[Estimands]) -> Layout:
    """Lay out the variables that have the same shape at every n."""
    first = estimands[0]
    shared = [
        name
        for name, shape in first.layout.shapes.items()
        if all(each.layout.shapes.get(name) == shape for each in estimands)
    ]
    if not set(shared) & set(first.model.variables.parameters):
        raise InputError("A study needs a free parameter that has the same shape at every n.")
    return first.model.layout(shared)


def _profiled(design: StudyDesign, estimands: Sequence[Estimands]) -> int:
    """Return how many replicates test each true element."""
    if estimands[0].model.priors:
        return 0
    if design.profiled is None:
        return min(map(affordable_replicates, estimands))
    return int(design.profiled)


def _statistics(
    design: StudyDesign, estimands: Estimands, groups: Any, profiled: int, null: dict[str, float]
) -> list[Statistic]:
    statistics: list[Statistic] = [Estimates()]
    for kind in design.kinds:
        statistics.append(StandardErrors(kind, groups if kind == "cluster" else None))
    if not estimands.model.priors:
        statistics.append(ScoresAtTruth())
    if profiled:
        statistics.append(TruthTests(profiled))
    if null:
        elements = estimands.layout.select(list(null))
        statistics.append(NullTest(elements, np.array(list(null.values()))))
    return statistics


def _digest(groups: Any) -> str:
    labels = groups.values() if isinstance(groups, Mapping) else [groups]
    return sha256(repr([np.asarray(x).tolist() for x in labels]).encode()).hexdigest()


def _axes(name: str) -> tuple[str, ...]:
    return AXES["se" if name.startswith("se_") else name]


def _cell(experiment: Experiment, columns: Columns, layout: Layout, misspecified: bool) -> Columns:
    """Add the truth and the theory to one experiment's columns, and keep only ``layout``."""
    pilot = experiment.pilot
    estimands = experiment.estimands
    columns["true"] = experiment.true_values
    columns["limit"] = estimands.values(pilot.limit[None])[0]
    columns["limit_sd"] = np.full(estimands.layout.size, np.nan)
    columns["regular"] = ~(~pilot.regular @ (pilot.to_declared != 0))
    columns["starts"] = np.array(1 + pilot.multistart.starts)
    columns["relabellings"] = np.array(len(pilot.relabellings))
    if "scores" in columns:
        columns["limit_sd"] = limit_sd(experiment, columns["scores"], misspecified=misspecified)
        columns["curves"] = score_curves(experiment)
    if estimands.layout.labels != layout.labels:
        shared = estimands.layout.select(layout.names)
        for name, column in columns.items():
            if _axes(name)[-1:] in (("element",), ("parameter",)):
                columns[name] = column[..., shared[shared < column.shape[-1]]]
    return columns


def _stacked(cells: list[Columns], sizes: list[int], settings: dict[str, Any]) -> xr.Dataset:
    """Join the cells. Each column is taken out of them as it goes, so that none is held twice."""
    arrays = {}
    for name in list(cells[0]):
        stacked = np.stack([cell.pop(name) for cell in cells])
        shape = (len(cells) // len(sizes), len(sizes), *stacked.shape[1:])
        arrays[name] = ((*CELL, *_axes(name)), stacked.reshape(shape))
    return xr.Dataset(arrays, {"n": sizes}, settings)
