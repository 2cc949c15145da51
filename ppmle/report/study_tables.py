"""A study's tables: how the estimates, their intervals and the score behave.

Throughout, ``j`` is the position of an element in the study's layout. A figure that has a Monte
Carlo standard error is followed by it, in a column whose name ends in ``_mcse``.
"""

from collections.abc import Mapping, Sequence
from itertools import product
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy.special import ndtri

from ppmle.core.likelihood import Array
from ppmle.core.status import Status
from ppmle.numerics import monte_carlo as mc
from ppmle.numerics.student import t_quantile
from ppmle.records.study import CELL, ERROR_FIELDS, Cell, StudyRecord
from ppmle.report.draws import summarise

_FEWEST_FOR_ARVIZ = 4  # draws; it refuses fewer


def counts(record: StudyRecord) -> pd.DataFrame:
    """Return how many fits have each status, with a row for each truth and n."""
    rows = [{**c.place, **_count_statuses(c["status"])} for c in record.cells()]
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
                **cell.place,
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


class Intervals(NamedTuple):
    """Marks the replicates that have an interval, and those whose interval covers the truth."""

    exist: Array
    cover: Array


def intervals(record: StudyRecord, cell: Cell, j: int, level: float) -> dict[str, Intervals]:
    """Return each kind of Wald interval, and those from the likelihood ratio and from r*."""
    distance = np.abs(cell["estimates"][:, j] - cell["true"][j])
    critical = ndtri((1 + level) / 2)
    found = {}
    for kind in record.kinds:
        se = cell[f"se_{kind}"][:, j]
        found[kind] = Intervals(np.isfinite(se), distance <= _critical(cell, j, kind, level) * se)
    if "lr" in cell.arrays:
        p_of_truth = cell["lr"][:, j]
        found["lr"] = Intervals(~np.isnan(p_of_truth), p_of_truth >= 1 - level)
    if "rstar" in cell.arrays:
        root = cell["rstar"][:, j]
        found["rstar"] = Intervals(~np.isnan(root), np.abs(root) <= critical)
    return found


def _critical(cell: Cell, j: int, kind: str, level: float) -> Array:
    """Return how many standard errors a Wald interval reaches, as it does in ``confint``."""
    if kind == "hessian" and "degrees" in cell.arrays:
        return t_quantile((1 + level) / 2, cell["degrees"][:, j])
    return ndtri((1 + level) / 2)


def coverages(record: StudyRecord, cell: Cell, j: int, level: float) -> dict[str, mc.Measure]:
    """Return the coverage of each of the ``intervals``. A replicate with none counts as a miss."""
    return {
        method: mc.proportion(cover) if exist.any() else mc.NOTHING
        for method, (exist, cover) in intervals(record, cell, j, level).items()
    }


def coverage(
    record: StudyRecord, chosen: Sequence[int], level: float, *, tails: bool
) -> pd.DataFrame:
    """Return the table of ``Study.coverage``, with a row for each cell, element and method."""
    rows = []
    for cell, j in product(record.cells(), chosen):
        for method, (exist, cover) in intervals(record, cell, j, level).items():
            outcomes = {"coverage": cover}
            if tails:
                is_above = _lies_above(cell, j, method)[: len(cover)]
                outcomes["too_low"] = exist & ~cover & ~is_above
                outcomes["too_high"] = exist & ~cover & is_above
                outcomes["no_interval"] = ~exist
            rates = {
                name: mc.proportion(hits) if exist.any() else mc.NOTHING
                for name, hits in outcomes.items()
            }
            place = {**cell.place, "parameter": record.layout.labels[j], "method": method}
            rows.append({**place, **_with_errors(rates), "replicates": len(cover)})
    return _indexed(record, rows, "parameter", "method")


def _lies_above(cell: Cell, j: int, method: str) -> Array:
    """Mark the intervals that lie above the truth, if they miss it.

    One from r* need not hold the estimate. Every other does, or reaches towards an infinite one.
    """
    if method == "rstar":
        return cell["rstar"][:, j] > 0
    return cell["estimates"][:, j] > cell["true"][j]


@np.errstate(all="ignore")
def differences(
    record: StudyRecord, chosen: Sequence[int], baseline: str, level: float
) -> pd.DataFrame:
    """Return the table of ``Study.differences``, with a row for each other cell and element."""
    cells = list(record.cells())
    baselines = {(cell.truth, cell.n): cell for cell in cells if cell.estimator == baseline}
    rows = []
    for cell, j in product(cells, chosen):
        if cell.estimator != baseline:
            measured = _paired(record, cell, baselines[cell.truth, cell.n], j, level)
            rows.append({**cell.place, "parameter": record.layout.labels[j], **measured})
    return _indexed(record, rows, "parameter")


def _paired(record: StudyRecord, cell: Cell, baseline: Cell, j: int, level: float) -> dict:
    """Return one element's differences, over the replicates in which both have an estimate."""
    miss = cell.finite(j) - cell["true"][j]
    baseline_miss = baseline.finite(j) - cell["true"][j]
    has_own = np.isfinite(miss)
    has_baseline = np.isfinite(baseline_miss)
    paired = has_own & has_baseline
    measures = {
        "bias": mc.mean((miss - baseline_miss)[paired]),
        "rmse": mc.root_difference(miss[paired] ** 2, baseline_miss[paired] ** 2),
    }
    others = intervals(record, baseline, j, level)
    for method, own in intervals(record, cell, j, level).items():
        other = others[method]
        gain = own.cover.astype(float) - other.cover.astype(float)
        both_have_it = own.exist.any() and other.exist.any()
        measure = mc.mean(gain[paired[: len(gain)]]) if both_have_it else mc.NOTHING
        measures[f"coverage_{method}"] = measure
    return {
        **_with_errors(measures),
        "pairs": int(paired.sum()),
        "only_estimator": int((has_own & ~paired).sum()),
        "only_baseline": int((has_baseline & ~paired).sum()),
    }


def errors(record: StudyRecord) -> pd.DataFrame:
    """Return a row for each cell in which a function raised."""
    return _indexed(record, pd.DataFrame(record.errors, columns=list(ERROR_FIELDS)))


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
                rates[f"power_{kind}"] = _rate(z > _critical(cell, j, kind, 1 - alpha), z)
        if lr:
            rates["power_lr"] = _rate(cell["null"] < alpha, cell["null"])
        true = {f"true {record.layout.labels[j]}": cell["true"][j] for j in null}
        rows.append({**cell.place, **true, **_with_errors(rates)})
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


def _indexed(
    record: StudyRecord, rows: list[dict[str, Any]] | pd.DataFrame, *levels: str
) -> pd.DataFrame:
    """Index rows by the axes of the study's cells, and by any further ``levels``."""
    hidden = [dim for dim in CELL if dim not in record.levels]
    table = pd.DataFrame(rows).drop(columns=hidden).set_index([*record.levels, *levels])
    names = table.index.names
    if len(names) > 1 and ("estimator" in names or "method" in names):
        # pandas warns at a look-up by several levels, unless their labels are in the rows' order.
        codes, labels = zip(*(pd.factorize(table.index.get_level_values(x)) for x in names))
        table.index = pd.MultiIndex(labels, codes, names=names)
    return table
