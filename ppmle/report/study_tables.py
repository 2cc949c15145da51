"""A study's tables: how the estimates, their intervals and the score behave.

Throughout, ``j`` is the position of an element in the study's layout. A figure that has a Monte
Carlo standard error is followed by it, in a column whose name ends in ``_mcse``.
"""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import ndtri

from ppmle.core.likelihood import Array
from ppmle.core.status import Status
from ppmle.numerics import monte_carlo as mc
from ppmle.records.study import Cell, StudyRecord
from ppmle.report.draws import summarise

_FEWEST_FOR_ARVIZ = 4  # draws; it refuses fewer


def counts(record: StudyRecord) -> pd.DataFrame:
    """Return how many fits have each status, with a row for each truth and n."""
    rows = [{"truth": c.truth, "n": c.n, **_count_statuses(c["status"])} for c in record.cells()]
    return _indexed(record, rows)


@np.errstate(all="ignore")
def summary(
    record: StudyRecord, chosen: Sequence[int], level: float, *, arviz: bool = True
) -> pd.DataFrame:
    """Return the table of ``Study.summary``, with a row for each truth, n and chosen element.

    Parameters
    ----------
    level
        Of the intervals whose coverage is measured.
    arviz
        Whether ArviZ computes the means and SDs. Otherwise pandas does, which gives the same
        figures to within rounding, and spares a printed study the time that ArviZ takes to load.
    """
    rows = []
    for cell in record.cells():
        moments = _moments(cell, chosen, arviz=arviz)
        for j in chosen:
            mean, sd = moments[j]
            irregular = _count_statuses(cell["codes"][:, j])
            del irregular[Status.ok]
            row = {
                "truth": cell.truth,
                "n": cell.n,
                "parameter": record.layout.labels[j],
                "true": cell["true"][j],
                "mean": mean,
                **_with_errors(_estimate_measures(record, cell, j, mean, sd, level)),
                **_with_errors(_score_measures(cell, j)),
                "limit": cell["limit"][j],
                "limit_sd": cell["limit_sd"][j],
                "used": int(np.isfinite(cell.finite(j)).sum()),
                **irregular,
            }
            rows.append(row)
    return _indexed(record, rows, "parameter")


def coverages(record: StudyRecord, cell: Cell, j: int, level: float) -> dict[str, mc.Measure]:
    """Return the coverage of each kind of Wald interval, and of the likelihood-ratio interval."""
    distance = np.abs(cell["estimates"][:, j] - cell["true"][j])
    critical = ndtri((1 + level) / 2)
    rates = {}
    for kind in record.kinds:
        se = cell[f"se_{kind}"][:, j]
        rates[kind] = _rate(distance <= critical * se, se)
    if "lr" in cell.arrays:
        p_of_truth = cell["lr"][:, j]
        rates["lr"] = _rate(p_of_truth >= 1 - level, p_of_truth)
    return rates


def power(record: StudyRecord, null: dict[int, float], alpha: float, *, lr: bool) -> pd.DataFrame:
    """Return how often each test rejects at level ``alpha``, with a row for each truth and n.

    Parameters
    ----------
    null
        The hypothesised value of each element, by position. A Wald test is given only for one.
    lr
        Whether the study holds the likelihood-ratio test of this hypothesis.
    """
    rows = []
    for cell in record.cells():
        rates = {}
        if len(null) == 1:
            ((j, value),) = null.items()
            for kind in record.kinds:
                z = np.abs(cell["estimates"][:, j] - value) / cell[f"se_{kind}"][:, j]
                rates[f"power_{kind}"] = _rate(z > ndtri(1 - alpha / 2), z)
        if lr:
            rates["power_lr"] = _rate(cell["null"] < alpha, cell["null"])
        true = {f"true {record.layout.labels[j]}": cell["true"][j] for j in null}
        rows.append({"truth": cell.truth, "n": cell.n, **true, **_with_errors(rates)})
    return _indexed(record, rows)


def _moments(cell: Cell, chosen: Sequence[int], *, arviz: bool) -> dict[int, tuple[float, float]]:
    """Return the mean and SD of each element's finite estimates."""
    # ArviZ takes no NaN, so elements are summarised together if they lack the same replicates.
    groups: dict[bytes, list[int]] = {}
    for j in chosen:
        groups.setdefault(np.isfinite(cell.finite(j)).tobytes(), []).append(j)

    moments = {}
    for elements in groups.values():
        used = np.isfinite(cell.finite(elements[0]))
        draws = pd.DataFrame(cell["estimates"][:, elements][used])
        if arviz and len(draws) >= _FEWEST_FOR_ARVIZ:
            table = summarise(draws)
        else:
            table = pd.DataFrame({"mean": draws.mean(), "sd": draws.std()})
        for j, mean, sd in zip(elements, table["mean"], table["sd"]):
            moments[j] = (mean, sd)
    return moments


def _estimate_measures(
    record: StudyRecord, cell: Cell, j: int, mean: float, sd: float, level: float
) -> dict[str, mc.Measure]:
    estimates = cell.finite(j)
    true = cell["true"][j]
    _, error_of_mean = mc.mean(estimates)
    _, error_of_sd = mc.root(mc.variance(estimates))
    measures = {
        "bias": (mean - true, error_of_mean),
        "sd": (sd, error_of_sd),
        "rmse": mc.root(mc.mean((estimates - true) ** 2)),
    }
    for kind in record.kinds:
        measures[f"se_{kind}"] = mc.mean(cell[f"se_{kind}"][:, j])
    for method, rate in coverages(record, cell, j, level).items():
        measures[f"coverage_{method}"] = rate
    measures["ks"] = mc.normal_distance((estimates - cell["limit"][j]) / cell["limit_sd"][j])
    return measures


def _score_measures(cell: Cell, j: int) -> dict[str, mc.Measure]:
    """Only a parameter has a score, and the parameters come first among the elements."""
    if "scores" not in cell.arrays or j >= cell["scores"].shape[1]:
        return {}
    return {
        "score_mean": mc.mean(cell["scores"][:, j]),
        "score_var": mc.variance(cell["scores"][:, j]),
        "information": mc.mean(cell["information"][:, j]),
    }


def _rate(hits: Array, measured: Array) -> mc.Measure:
    """The share of all replicates, so that one with no interval or test counts as a miss."""
    return mc.proportion(hits) if np.isfinite(measured).any() else mc.NOTHING


def _count_statuses(codes: Array) -> dict[str, int]:
    tally = np.bincount(codes, minlength=len(Status))
    return {str(status): int(count) for status, count in zip(Status, tally)}


def _with_errors(measures: Mapping[str, mc.Measure]) -> dict[str, float]:
    columns = {}
    for name, (value, error) in measures.items():
        columns[name] = value
        columns[f"{name}_mcse"] = error
    return columns


def _indexed(record: StudyRecord, rows: list[dict[str, Any]], *levels: str) -> pd.DataFrame:
    """Index rows by the truth, if the study has a list of them, by n, and by any ``levels``."""
    table = pd.DataFrame(rows)
    if record.several:
        return table.set_index(["truth", "n", *levels])
    return table.drop(columns="truth").set_index(["n", *levels])
