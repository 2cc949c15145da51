"""A whole study: each estimator at each truth and each sample size, run and recorded."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from hashlib import sha256
from itertools import cycle
from typing import Any

import numpy as np

from ppmle.core.layout import Layout
from ppmle.core.model import Model
from ppmle.errors import InputError
from ppmle.fitting.estimands import Estimands
from ppmle.inference.studies.arms import (
    Arm,
    Measurements,
    Rule,
    experiment_of,
    plan_fits,
    rule_name,
)
from ppmle.inference.studies.ratio_tests import affordable_replicates
from ppmle.inference.studies.recording import add_theory, complete, first_error, stacked
from ppmle.inference.studies.truths import Truth, read_null, read_truth
from ppmle.records.study import StudyRecord
from ppmle.replication.checkpoints import Checkpoint
from ppmle.replication.experiment import Columns, Experiment, study_estimands
from ppmle.replication.function_identity import Identity, identify
from ppmle.replication.functions import ERROR_BYTES, FunctionExperiment
from ppmle.replication.resources import Resources
from ppmle.replication.runner import check_room, replicate

_COLUMNS_PER_ELEMENT = 4  # besides the standard errors: estimate, status, score and information


@dataclass(frozen=True, kw_only=True)
class StudyDesign:
    """What ``simulate`` was asked for. Its docstring explains each.

    Attributes
    ----------
    models, generators
        The model whose parameters are estimated, and the one that is drawn from, at each size.
    estimators
        By the user's names for them; None for a study of ``models`` alone.
    several
        Whether the truths were given as a list.
    groups
        The clusters' labels, or None, at each sample size.
    """

    models: Mapping[int, Model]
    generators: Mapping[int, Model]
    estimators: Mapping[str, Rule] | None
    truths: Sequence[Mapping[str, Any]]
    several: bool
    replicates: int
    seed: int
    kinds: tuple[str, ...]
    groups: Mapping[int, Any]
    null: Mapping[str, Any] | None
    profiled: int | None
    rstar: bool
    starts: int | None

    @property
    def rules(self) -> Mapping[str, Rule]:
        """The estimators, of which there is always at least one."""
        return self.estimators or {"": self.models}


def run_study(
    design: StudyDesign, resources: Resources, checkpoint: Any
) -> tuple[StudyRecord, tuple[Arm, ...]]:
    """Return the record, and the arms in the order of its cells."""
    estimands = [study_estimands(model) for model in design.models.values()]
    layout = _shared_layout(estimands)
    check_room(design.replicates, _numbers_each(design, estimands))
    measurements = _measurements(design, estimands, layout)
    declared = _plan_declared(design, measurements)
    misspecified = any(cell.truth.source.model is not cell.experiment.model for cell in declared)
    arms = [
        _plan_arm(name, rule, cell, measurements, design.starts)
        for name, rule in design.rules.items()
        for cell in declared
    ]

    settings: dict[str, Any] = {
        "seed": design.seed,
        "kinds": " ".join(design.kinds),
        "null": json.dumps(measurements.null),
        "several": int(design.several),
        "misspecified": int(misspecified),
    }
    if design.estimators is not None:
        names = {name: rule_name(rule) for name, rule in design.estimators.items()}
        settings["estimators"] = json.dumps(names)
    folder = None
    if checkpoint is not None:
        folder = _open_checkpoint(checkpoint, design, measurements, arms, settings)
    results = replicate(arms, design.replicates, resources, folder)

    settings["lagged"] = ""  # such a model is refused, but format 1 has a place for its name
    if any(map(_uses_laplace, design.models.values())):
        settings["laplace"] = 1
    return _record(design, layout, declared, arms, results, settings), tuple(arms)


@dataclass(frozen=True)
class _Declared:
    """One truth at one sample size, and the experiment of the model as it was declared."""

    n: int
    truth: Truth
    experiment: Experiment


def _plan_declared(design: StudyDesign, measurements: Measurements) -> list[_Declared]:
    """Return the sample sizes for each truth in turn."""
    cells = []
    for position, values in enumerate(design.truths):
        for n, model in design.models.items():
            key = (design.seed, position, n)
            truth = read_truth(values, model, design.generators[n], key)
            statistics = measurements.statistics(model, n)
            experiment = plan_fits(model, model, truth, statistics, key, design.starts)
            cells.append(_Declared(n, truth, experiment))
    return cells


def _plan_arm(
    name: str, rule: Rule, cell: _Declared, measurements: Measurements, starts: int | None
) -> Arm:
    """Every arm has the cell's source and its key, and so its data sets."""
    declared = cell.experiment
    if callable(rule):
        return FunctionExperiment(name, rule, declared)
    model = rule[cell.n]
    if model is declared.model:
        return declared
    statistics = measurements.statistics(model, cell.n)
    return plan_fits(model, declared.model, cell.truth, statistics, declared.key, starts)


def _uses_laplace(model: Model) -> bool:
    found = None if model.latent is None else model.latent.approximations()
    return found is not None and found.in_use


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


def _numbers_each(design: StudyDesign, estimands: Sequence[Estimands]) -> int:
    """Return roughly how many numbers the results hold for each replicate."""
    elements = sum(each.layout.size for each in estimands)
    measured = len(design.rules) * elements * (_COLUMNS_PER_ELEMENT + len(design.kinds))
    messages = sum(map(callable, design.rules.values())) * len(estimands) * ERROR_BYTES // 8
    return len(design.truths) * (measured + messages)


def _measurements(
    design: StudyDesign, estimands: Sequence[Estimands], layout: Layout
) -> Measurements:
    null = {}
    if design.null is not None:
        null = {layout.labels[j]: value for j, value in read_null(design.null, layout).items()}
    if estimands[0].model.priors:
        profiled = 0
    elif design.profiled is None:
        profiled = min(map(affordable_replicates, estimands))
    else:
        profiled = int(design.profiled)
    return Measurements(
        kinds=design.kinds, groups=design.groups, null=null, profiled=profiled, rstar=design.rstar
    )


def _open_checkpoint(
    path: Any,
    design: StudyDesign,
    measurements: Measurements,
    arms: Sequence[Arm],
    settings: Mapping[str, Any],
) -> Checkpoint:
    functions: dict[str, Identity] = {}
    for arm in arms:
        if isinstance(arm, FunctionExperiment) and arm.name not in functions:
            functions[arm.name] = identify(arm)
    truths = len(design.truths)
    decisive = {
        "estimators": None,
        **settings,
        "n": list(design.models),
        "profiled": [measurements.profiled] * len(design.models) * truths,
        "groups": [_digest(groups) for groups in design.groups.values()] * truths,
        "rstar": design.rstar or None,  # as a folder that lacks the key has it
    }
    return Checkpoint(path, list(map(experiment_of, arms)), decisive, functions)


def _digest(groups: Any) -> str:
    labels = groups.values() if isinstance(groups, Mapping) else [groups]
    return sha256(repr([np.asarray(x).tolist() for x in labels]).encode()).hexdigest()


def _record(
    design: StudyDesign,
    layout: Layout,
    declared: Sequence[_Declared],
    arms: Sequence[Arm],
    results: Sequence[Columns],
    settings: dict[str, Any],
) -> StudyRecord:
    errors = []
    for arm, columns, cell in zip(arms, results, cycle(declared)):
        if isinstance(arm, FunctionExperiment):
            errors += first_error(arm, columns.pop("error"))
            columns[f"se_{design.kinds[0]}"] = columns.pop("se")
        else:
            add_theory(arm, columns, cell.experiment, misspecified=bool(settings["misspecified"]))
        complete(columns, experiment_of(arm), cell.experiment, layout, design.kinds)
    if errors:
        settings["errors"] = json.dumps(errors)

    shape = {"truth": len(design.truths), "n": len(design.models)}
    if design.estimators is not None:
        shape = {"estimator": len(design.estimators), **shape}
    data = stacked(results, shape).assign_coords(n=list(design.models))
    return StudyRecord(layout, data.assign_attrs(settings))
