"""Gathers the jobs' measurements into a study's record."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import xarray as xr

from ppmle.core.layout import Layout
from ppmle.core.likelihood import Array
from ppmle.errors import InputError
from ppmle.inference.studies.estimator import Estimator
from ppmle.inference.studies.piloting import score_curves
from ppmle.inference.studies.replicating import Columns, Job
from ppmle.numerics.spectrum import decompose
from ppmle.numerics.verdict.elements import standard_errors
from ppmle.records.study import AXES, CELL, StudyRecord


def shared_layout(estimators: Sequence[Estimator]) -> Layout:
    """Lay out the variables that have the same shape at every n."""
    first = estimators[0]
    kept = [
        v
        for v in first.variables
        if all(e.layout.shapes.get(v.name) == v.shape for e in estimators)
    ]
    if not any(variable in first.spec.parameters for variable in kept):
        raise InputError("A study needs a free parameter that has the same shape at every n.")
    return Layout.of(kept, first.spec.coords)


@np.errstate(all="ignore")
def _limit_sd(job: Job, columns: Columns, misspecified: bool) -> Array:
    """Return each element's SD in the normal limit: from A⁻¹, or A⁻¹BA⁻¹ for a wrong model.

    A is the mean of -H, and B the variance of the score, which stands in for A at a kink. There is
    no such limit for an element on an edge, or where A is singular.
    """
    pilot, estimator = job.pilot, job.estimator
    free, nonsmooth = pilot.regular, estimator.objective.likelihood.nonsmooth.any()
    nothing = np.full(len(pilot.slopes), np.nan)
    if not job.scored or (nonsmooth and misspecified):
        return nothing
    outer = pilot.outer
    if nonsmooth and len(columns["scores"]) > pilot.data_index:
        scores = np.nan_to_num(columns["scores"]) @ pilot.slopes[: estimator.parameters.size]
        outer = scores.T @ scores / len(scores)
    spectrum = decompose((outer if nonsmooth else pilot.information)[None], free[None])
    if not (spectrum.values > 1e-14).all():
        return nothing
    root = spectrum.root()[0]
    carried = np.where(free, pilot.limit_slopes, 0.0) @ root
    sd = standard_errors(carried)
    if misspecified:
        middle = root.T @ np.where(free & free[:, None], outer, 0.0) @ root
        sd = np.sqrt(((carried @ middle) * carried).sum(-1))
    return np.where(sd > 0, sd, np.nan)


def record(
    jobs: Sequence[Job],
    results: list[Columns],
    layout: Layout,
    sizes: Sequence[int],
    settings: Mapping[str, Any],
) -> StudyRecord:
    """Label the results. The jobs run through ``sizes`` for each truth in turn."""
    for job, columns in zip(jobs, results):
        estimator, pilot = job.estimator, job.pilot
        columns.update(
            true=job.truth,
            limit=estimator.values(pilot.limit[None])[0],
            limit_sd=_limit_sd(job, columns, settings["misspecified"]),
            regular=~(~pilot.regular @ (pilot.carry != 0)),
            starts=np.array(1 + pilot.multistart.starts),
            relabellings=np.array(len(pilot.group)),
        )
        if job.scored:
            columns["curves"] = score_curves(estimator, job.source, job.key, pilot)
        if estimator.layout.labels != layout.labels:
            places = estimator.layout.select(list(layout.shapes))
            for name, x in columns.items():
                if _axes(name)[-1:] in (("element",), ("parameter",)):
                    columns[name] = x[..., places[places < x.shape[-1]]]
    arrays = {}
    for name in list(results[0]):
        stacked = np.stack([columns.pop(name) for columns in results])
        shape = (len(jobs) // len(sizes), len(sizes), *stacked.shape[1:])
        arrays[name] = ((*CELL, *_axes(name)), stacked.reshape(shape))
    return StudyRecord(layout, xr.Dataset(arrays, {"n": list(sizes)}, dict(settings)))


def _axes(name: str) -> tuple[str, ...]:
    return AXES["se" if name.startswith("se_") else name]
