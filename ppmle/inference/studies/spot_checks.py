"""Refits a few replicates one at a time, as ``ppmle.fit`` would, and compares the answers."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from ppmle.core.status import BOUNDARY, OK, Status
from ppmle.inference.fits.fitting import fit_objective
from ppmle.inference.studies.replicating import Job
from ppmle.reader.building import build_objective
from ppmle.records.study import Cell
from ppmle.report import page
from ppmle.report.numbers import plain

_SAME_HEIGHT, _SAME_LIMIT = 1e-5, 1e-2


@dataclass(frozen=True, eq=False, repr=False)
class SpotCheck:
    """Some replicates fitted three ways: in the batch, by ``find_MAP`` and by scipy.

    ``table`` has each one's statuses, its three log-likelihoods, whether scipy's came from its own
    densities (``independent``), and whether they agree.
    """

    table: pd.DataFrame

    @property
    def agrees(self) -> bool:
        return bool(self.table["agrees"].all())

    def _blocks(self) -> list[page.Block]:
        table, wrong = self.table, int((~self.table["agrees"]).sum())
        verdict = f"{wrong} DISAGREE" if wrong else "all agree"
        rows = [
            [*map(str, index), row.status + f" / {row.refitted}" * (row.refitted != row.status)]
            + [plain(x, 9) for x in (row.loglik, row.find_map, row.scipy)]
            + ["yes" if row.agrees else "NO"]
            for index, row in table.iterrows()
        ]
        header = [*table.index.names, "status", "log L", "find_MAP", "scipy", "agree"]
        title = f"{len(table)} replicates refitted with find_MAP and scipy: {verdict}"
        blocks = [page.Line(title, "alarm" if wrong else "title"), page.Table(header, rows, ())]
        if (table["find_map"] > table["loglik"] + _SAME_LIMIT)[~table["agrees"]].any():
            blocks.append(page.Line("A higher maximum was missed. Simulate with more starts=."))
        return blocks  # type: ignore[return-value]

    def __repr__(self) -> str:
        return page.to_text(self._blocks())

    def _repr_html_(self) -> str:
        return page.to_html(self._blocks())


def refit_some(job: Job, cell: Cell, count: int) -> list[dict]:
    """Refit the first ``count`` replicates, and the first with each status that they lack."""
    status, estimator = cell["status"], job.estimator
    chosen = np.union1d(np.arange(min(count, len(status))), np.unique(status, return_index=True)[1])
    start, rows = estimator.objective.coordinates.to_point(job.pilot.start), []
    for k in chosen[np.isfinite(cell["loglik"][chosen])].tolist():
        data = {name: x[0] for name, x in job.data(k, k + 1).items()}
        objective = build_objective(estimator.with_data(job.source.field, data))
        fit = fit_objective(objective, start, check=True, seed=k)
        assert fit.fitted is not None
        assert fit.reference is not None
        height, ours = fit.fitted.solution.value[0], cell["loglik"][k]
        allowed = (_SAME_HEIGHT if status[k] == OK else _SAME_LIMIT) + 1e-10 * abs(ours)
        level = abs(height - ours) <= allowed or (
            status[k] > BOUNDARY and fit.fitted.solution.unbounded[0]
        )
        rows.append(
            {
                "truth": cell.truth,
                "n": cell.n,
                "replicate": k,
                "status": str(Status.from_code(status[k])),
                "refitted": str(fit.status),
                "loglik": ours,
                "find_map": height,
                "scipy": fit.reference.loglik,
                "independent": fit.reference.independent,
                "agrees": bool(level and fit.status.code == status[k] and fit.reference.agrees),
            }
        )
    return rows
