"""Refits a few replicates one at a time, as ``ppmle.fit`` would, and compares the answers."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from ppmle.core.status import BOUNDARY, OK, Status
from ppmle.errors import InferenceError
from ppmle.fitting.choosing import estimator_of
from ppmle.fitting.fit import fit_model
from ppmle.inference.studies.arms import Arm
from ppmle.records.study import CELL, Cell, StudyRecord
from ppmle.replication.experiment import Experiment

# How closely the two searches' log-likelihoods must agree.
SAME_LIMIT = 1e-2  # each stops somewhere on the way to a limit
_SAME_MAXIMUM = 1e-5
_SAME_RELATIVE = 1e-10


def spot_check(record: StudyRecord, arms: Sequence[Arm], count: int) -> pd.DataFrame:
    """Refit the first ``count`` replicates of each experiment, and the first of each status."""
    rows = []
    for experiment, cell in zip(arms, record.cells()):
        if not isinstance(experiment, Experiment):
            continue
        status = cell["status"]
        _, first_of_each = np.unique(status, return_index=True)
        chosen = np.union1d(np.arange(min(count, len(status))), first_of_each)
        chosen = chosen[np.isfinite(cell["loglik"][chosen])]
        rows += [_refitted(experiment, cell, replicate) for replicate in chosen.tolist()]
    if not rows:
        raise InferenceError("This study has no fits of ppmle's own to check.")
    table = pd.DataFrame(rows).set_index([*record.levels, "replicate"])
    return table.drop(columns=list(CELL), errors="ignore")


def _refitted(experiment: Experiment, cell: Cell, replicate: int) -> dict[str, Any]:
    data = {name: x[0] for name, x in experiment.data(replicate, replicate + 1).items()}
    model = experiment.model.with_data(experiment.source.part, data)
    start = experiment.model.coordinates.to_point(experiment.pilot.start)
    fit = fit_model(estimator_of(model), start, check=True, seed=replicate, correct=False)
    maximum = fit.require_model("A check")
    assert fit.cross_check is not None

    status = cell["status"][replicate]
    loglik = cell["loglik"][replicate]
    allowed = (_SAME_MAXIMUM if status == OK else SAME_LIMIT) + _SAME_RELATIVE * abs(loglik)
    has_no_height = status > BOUNDARY and maximum.solution.unbounded[0]
    same_height = has_no_height or abs(maximum.height - loglik) <= allowed
    return {
        **cell.place,
        "replicate": replicate,
        "status": str(Status.from_code(status)),
        "refitted": str(fit.record.status),
        "loglik": loglik,
        "find_map": maximum.height,
        "scipy": fit.cross_check.loglik,
        "independent": fit.cross_check.independent,
        "agrees": bool(same_height and fit.record.status.code == status and fit.cross_check.agrees),
    }
