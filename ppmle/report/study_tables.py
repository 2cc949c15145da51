"""A study's tables: how the estimates, their intervals and the score behave."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from scipy.special import ndtri

from ppmle.core.status import BOUNDARY, Status
from ppmle.numerics import monte_carlo as mc
from ppmle.records.study import Cell, StudyRecord
from ppmle.report.draws import summarise


def _indexed(record: StudyRecord, rows: list[dict], *more: str) -> pd.DataFrame:
    table = pd.DataFrame(rows)
    if not record.several:
        table = table.drop(columns="truth")
    return table.set_index([*["truth"] * record.several, "n", *more])


def _with_errors(measures: dict[str, mc.Measure]) -> dict[str, float]:
    return {
        name + suffix: number
        for name, measure in measures.items()
        for suffix, number in zip(("", "_mcse"), measure)
    }


def _moments(cell: Cell, chosen: Sequence[int]) -> dict[int, tuple[float, float]]:
    """Return ArviZ's mean and SD of each element's estimates."""
    together: dict[bytes, list[int]] = {}
    for j in chosen:
        together.setdefault(np.isfinite(cell.finite(j)).tobytes(), []).append(j)
    found: dict[int, tuple[float, float]] = {}
    for mask, elements in together.items():
        draws = pd.DataFrame(cell["estimates"][:, elements][np.frombuffer(mask, bool)])
        if len(draws) > 3:  # ArviZ refuses fewer
            with np.errstate(all="ignore"):
                found.update(zip(elements, summarise(draws)[["mean", "sd"]].to_numpy()))
        else:
            found.update(zip(elements, zip(draws.mean(), draws.std())))
    return found


def _rate(hits: np.ndarray, measured: np.ndarray) -> mc.Measure:
    """The share of all replicates, so that one with no interval or test counts as a miss."""
    return mc.share(hits) if np.isfinite(measured).any() else mc.NOTHING


def coverages(record: StudyRecord, cell: Cell, j: int, level: float) -> dict[str, mc.Measure]:
    """Return the coverage of each kind of Wald interval, and of the likelihood-ratio interval."""
    miss, found = np.abs(cell["estimates"][:, j] - cell["true"][j]), {}
    for kind in record.kinds:
        errors = cell[f"se_{kind}"][:, j]
        found[kind] = _rate(miss <= ndtri((1 + level) / 2) * errors, errors)
    if "lr" in cell.arrays:
        found["lr"] = _rate(cell["lr"][:, j] >= 1 - level, cell["lr"][:, j])
    return found


@np.errstate(all="ignore")
def summary(record: StudyRecord, chosen: Sequence[int], level: float) -> pd.DataFrame:
    """See ``Study.summary``."""
    rows = []
    for cell in record.cells():
        moments = _moments(cell, chosen)
        for j in chosen:
            x, true, (mean, sd) = cell.finite(j), cell["true"][j], moments[j]
            used = int(np.isfinite(x).sum())
            measures = {
                "bias": (mean - true, mc.mean(x)[1]),
                "sd": (sd, mc.root(mc.variance(x))[1]),
                "rmse": mc.root(mc.mean((x - true) ** 2)),
                **{f"se_{kind}": mc.mean(cell[f"se_{kind}"][:, j]) for kind in record.kinds},
                **{f"coverage_{k}": v for k, v in coverages(record, cell, j, level).items()},
                "ks": mc.normal_distance((x - cell["limit"][j]) / cell["limit_sd"][j]),
            }
            if "scores" in cell.arrays and j < cell["scores"].shape[1]:
                measures["score_mean"] = mc.mean(cell["scores"][:, j])
                measures["score_var"] = mc.variance(cell["scores"][:, j])
                measures["information"] = mc.mean(cell["information"][:, j])
            row = {"truth": cell.truth, "n": cell.n, "parameter": record.layout.labels[j]}
            row.update({"true": true, "mean": mean, **_with_errors(measures)})
            row.update(limit=cell["limit"][j], limit_sd=cell["limit_sd"][j], used=used)
            rows.append({**row, **dict(list(_tally(cell["codes"][:, j]).items())[BOUNDARY:])})
    return _indexed(record, rows, "parameter")


def _tally(codes: np.ndarray) -> dict[str, int]:
    return dict(zip(map(str, Status), np.bincount(codes, minlength=len(Status)).tolist()))


def counts(record: StudyRecord) -> pd.DataFrame:
    """See ``Study.counts``."""
    rows = [{"truth": c.truth, "n": c.n, **_tally(c["status"])} for c in record.cells()]
    return _indexed(record, rows)


def power(record: StudyRecord, null: dict[int, float], alpha: float, *, lr: bool) -> pd.DataFrame:
    """See ``Study.power``. A Wald test is given only for a single element."""
    rows = []
    for cell in record.cells():
        row = {f"true {record.layout.labels[j]}": cell["true"][j] for j in null}
        rates = {}
        for kind in record.kinds if len(null) == 1 else ():
            ((j, value),) = null.items()
            z = np.abs(cell["estimates"][:, j] - value) / cell[f"se_{kind}"][:, j]
            rates[f"power_{kind}"] = _rate(z > ndtri(1 - alpha / 2), z)
        if lr:
            rates["power_lr"] = _rate(cell["null"] < alpha, cell["null"])
        rows.append({"truth": cell.truth, "n": cell.n, **row, **_with_errors(rates)})
    return _indexed(record, rows)
