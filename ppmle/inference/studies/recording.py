"""Turns the columns of a study's arms into its record's arrays."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import xarray as xr

from ppmle.core.layout import Layout
from ppmle.core.options import ML
from ppmle.core.status import FAILED
from ppmle.inference.studies.arms import rule_of
from ppmle.inference.studies.theory import limit_sd, score_curves
from ppmle.records.study import AXES, ERROR_FIELDS
from ppmle.replication.experiment import Columns, Experiment
from ppmle.replication.functions import FunctionExperiment

# What an array holds for an estimator that has no such thing, where that is not NaN.
_ABSENT: dict[str, Any] = {
    "codes": np.int8(FAILED),
    "regular": False,
    "moved": False,
    "degrees": np.inf,
}


def add_theory(
    experiment: Experiment, columns: Columns, declared: Experiment, *, misspecified: bool
) -> None:
    """Add what the pilot found to an experiment's columns, and the MLE's limit theory."""
    pilot = experiment.pilot
    columns["regular"] = ~(~pilot.regular @ (pilot.to_declared != 0))
    columns["starts"] = np.array(1 + pilot.multistart.starts)
    if experiment is declared:
        columns["limit"] = experiment.estimands.values(pilot.limit[None])[0]
    if rule_of(experiment.model) == ML:
        columns["limit_sd"] = limit_sd(experiment, columns["scores"], misspecified=misspecified)
        columns["curves"] = score_curves(experiment)


def first_error(arm: FunctionExperiment, messages: np.ndarray) -> list[dict[str, Any]]:
    """Return a row of ``StudyRecord.errors``, or none if the function never raised."""
    raised = np.flatnonzero(messages != b"").tolist()
    if not raised:
        return []
    _, truth, n = arm.experiment.key
    message = messages[raised[0]].decode(errors="ignore")
    return [dict(zip(ERROR_FIELDS, (arm.name, truth, n, len(raised), raised[0], message)))]


def complete(
    columns: Columns, own: Experiment, declared: Experiment, layout: Layout, kinds: Sequence[str]
) -> None:
    """Add the truth and whatever else every study has, and keep only the elements of ``layout``."""
    count, size = columns["estimates"].shape
    for name in ("limit", "limit_sd"):
        columns.setdefault(name, np.full(size, np.nan))
    for kind in kinds:
        columns.setdefault(f"se_{kind}", np.broadcast_to(np.nan, (count, size)))
    columns.setdefault("loglik", np.broadcast_to(np.nan, count))
    columns.setdefault("starts", np.array(1))
    columns["relabellings"] = np.array(len(own.pilot.relabellings))

    names = [name for name in layout.names if name in declared.model.variables.parameters]
    _rearrange(columns, own.estimands.layout, layout, layout.subset(names).size)
    columns["true"] = declared.true_values[declared.estimands.layout.select(layout.names)]


def _rearrange(columns: Columns, own: Layout, layout: Layout, parameters: int) -> None:
    """Match the elements of ``own`` by name. The first few of ``layout`` are ``parameters``."""
    positions = np.full(layout.size, own.size)
    for name, span in layout.spans.items():
        if own.shapes.get(name) == layout.shapes[name]:
            positions[span] = own.select(name)
    wanted: dict[tuple[str, ...], np.ndarray] = {
        ("element",): positions,
        ("parameter",): positions[:parameters],
    }
    for name, column in columns.items():
        chosen = wanted.get(_axes(name)[-1:])
        if chosen is None or np.array_equal(chosen, np.arange(column.shape[-1])):
            continue
        is_present = chosen < column.shape[-1]
        taken = column[..., np.where(is_present, chosen, 0)]
        columns[name] = np.where(is_present, taken, _ABSENT.get(name, np.nan))


def stacked(cells: Sequence[Columns], shape: Mapping[str, int]) -> xr.Dataset:
    """Join the cells, of which there are ``shape`` along each axis.

    Each column is taken out of them as it goes, so that none is held twice.
    """
    arrays = {}
    for name in dict.fromkeys(name for cell in cells for name in cell):
        example = next(cell[name] for cell in cells if name in cell)
        absent = np.broadcast_to(_ABSENT.get(name, np.nan), example.shape)
        joined = np.stack([cell.pop(name, absent) for cell in cells])
        arrays[name] = ((*shape, *_axes(name)), joined.reshape(*shape.values(), *example.shape))
    return xr.Dataset(arrays)


def _axes(name: str) -> tuple[str, ...]:
    return AXES["se" if name.startswith("se_") else name]
