"""What a printed study says: what is wrong first, then the statuses, then the estimates."""

from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.special import ndtri

from ppmle.core.status import FAILED
from ppmle.numerics import monte_carlo as mc
from ppmle.records.study import Cell, StudyRecord
from ppmle.report import study_tables
from ppmle.report.numbers import formatted, plain
from ppmle.report.page import Block, Line, Table

_FALSE_ALARMS = 1e-5  # the chance of one in a sound study, were the statistics normal
_MOST_FAILED = 0.05  # with a greater share of fits missing, the rest may not be typical
_MOST_ELEMENTS = 30  # their rows fill a screen
_LEVEL = 0.95  # of the intervals whose coverage is printed
_DIGITS = 3  # of a simulated figure, whose Monte Carlo error spoils any more
_DIGITS_OF_TRUTH = 6  # it is exact


class _BartlettCheck(NamedTuple):
    """By how many Monte Carlo errors a moment of element j's score misses its expected value."""

    z: float
    moment: str
    j: int
    cell: Cell


def study_blocks(record: StudyRecord) -> list[Block]:
    """Return the report of a study."""
    table = _summary_by_element(record)
    title = f"Simulation study: {record.replicates:,} replicates"
    if record.misspecified:
        title += ", drawn from another model"
    blocks: list[Block] = [Line(f"{title}, seed {record.data.attrs['seed']}", "title")]
    blocks += [Line(problem, "alarm") for problem in problems(record)]
    blocks += _status_blocks(record)
    blocks.append(_estimate_table(record, table))
    if len(record.kinds) > 1:
        blocks.append(_other_covariances_table(record, table))
    blocks += [Line(note) for note in _notes(record, table)]
    return blocks


def problems(record: StudyRecord) -> tuple[str, ...]:
    """Return the reasons to doubt the study itself, as opposed to the estimator that it studies."""
    found = [_simulator_disagrees(record), _lags_were_fixed(record), _too_many_failed(record)]
    return tuple(problem for problem in found if problem is not None)


def _simulator_disagrees(record: StudyRecord) -> str | None:
    """Describe the score that most clearly breaks Bartlett's identities, if any does."""
    if record.misspecified or "scores" not in record.data:
        return None
    checks = _bartlett_checks(record)
    if not checks:
        return None
    worst = max(checks, key=lambda check: check.z)
    critical = -ndtri(_FALSE_ALARMS / len(checks))  # Bonferroni's
    if worst.z < critical:
        return None

    scores = worst.cell["scores"][:, worst.j]
    mean, _ = mc.mean(scores)
    variance, _ = mc.variance(scores)
    information, _ = mc.mean(worst.cell["information"][:, worst.j])
    subject = "The simulator DISAGREES with the likelihood."
    remedy = "Check that the distribution's random and logp describe the same law."
    if record.data.attrs.get("laplace"):
        subject = "The Laplace approximation is NOT EXACT here, and no replicate is corrected."
        remedy = "So this is a study of fits with quadrature=1."
    return (
        f"{subject} The score of "
        f"{record.layout.labels[worst.j]} at the truth should have mean 0 and variance equal to "
        f"the information, {information:.4g}, but at {_cell_name(record, worst.cell)} it has mean "
        f"{mean:.4g} and variance {variance:.4g}: the {worst.moment} is off by {worst.z:.0f} Monte "
        f"Carlo errors. {remedy}"
    )


def _bartlett_checks(record: StudyRecord) -> list[_BartlettCheck]:
    checks = []
    for cell in record.cells():
        for j in np.flatnonzero(cell["regular"]).tolist():
            statistics = mc.bartlett_scores(cell["scores"][:, j], cell["information"][:, j])
            for moment, z in zip(("mean", "variance"), statistics):
                if np.isfinite(z):
                    checks.append(_BartlettCheck(abs(z), moment, j, cell))
    return checks


def _lags_were_fixed(record: StudyRecord) -> str | None:
    name = record.data.attrs["lagged"]
    if not name:
        return None
    return (
        f"Past values of {name} are among its covariates, and were HELD FIXED while {name} was "
        "drawn, which hides the bias of a time series. Write it with pm.AR or a scan."
    )


def _too_many_failed(record: StudyRecord) -> str | None:
    def share_failed(cell: Cell) -> float:
        return (cell["status"] == FAILED).mean()

    worst = max(record.cells(), key=share_failed)
    share = share_failed(worst)
    if share <= _MOST_FAILED:
        return None
    return (
        f"{share:.0%} of the fits FAILED at {_cell_name(record, worst)}, so the bias and spread "
        "describe only the rest. study.data(replicate) gives the data of any one."
    )


def _cell_name(record: StudyRecord, cell: Cell) -> str:
    return f"truth {cell.truth}, n = {cell.n}" if record.several else f"n = {cell.n}"


def _summary_by_element(record: StudyRecord) -> pd.DataFrame:
    """Return the summary of the elements that are printed, with each one's rows together."""
    shown = range(min(record.layout.size, _MOST_ELEMENTS))
    table = study_tables.summary(record, shown, _LEVEL, arviz=False)
    position = {label: j for j, label in enumerate(record.layout.labels)}
    positions = [position[label] for label in table.index.get_level_values("parameter")]
    return table.iloc[np.argsort(positions, kind="stable")]


def _status_blocks(record: StudyRecord) -> list[Block]:
    counts = study_tables.counts(record)
    total = counts.to_numpy().sum()
    irregular = total - counts["ok"].sum()
    if irregular == 0:
        return [Line("Every fit reached a regular maximum.")]
    flat = counts.reset_index()
    rows = flat.astype(str).to_numpy().tolist()
    return [
        Line(f"{irregular:,} of {total:,} fits are not regular:"),
        Table(list(flat.columns), rows, left=()),
    ]


def _estimate_table(record: StudyRecord, table: pd.DataFrame) -> Table:
    """Return the main table, whose standard errors are from the first kind of covariance."""
    # For each heading, the column of the summary and its format.
    figure = f".{_DIGITS}g"
    share = f".{_DIGITS}f"
    columns = {"true": ("true", f".{_DIGITS_OF_TRUTH}g")}
    if record.misspecified:
        columns["limit"] = ("limit", figure)
    for name in ("bias", "sd", "rmse"):
        columns[name] = (name, figure)
    if record.kinds:
        columns["mean se"] = (f"se_{record.kinds[0]}", figure)
        columns["Wald"] = (f"coverage_{record.kinds[0]}", share)
    if "coverage_lr" in table:
        columns["LR"] = ("coverage_lr", share)
    if _lacks_estimates(record, table):
        columns["used"] = ("used", ".0f")

    rows = []
    for index, row in table.iterrows():
        figures = [formatted(row[name], spec) for name, spec in columns.values()]
        rows.append(_row_labels(index) + figures)
    return Table(["", *table.index.names[:-1], *columns], rows)


def _other_covariances_table(record: StudyRecord, table: pd.DataFrame) -> Table:
    rows = []
    for index, row in table.iterrows():
        sd = plain(row["sd"], _DIGITS)
        for kind in record.kinds[1:]:
            se = plain(row[f"se_{kind}"], _DIGITS)
            coverage = formatted(row[f"coverage_{kind}"], f".{_DIGITS}f")
            rows.append([*_row_labels(index), kind, sd, se, coverage])
    return Table(["", *table.index.names[:-1], "kind", "sd", "mean se", "Wald"], rows)


def _row_labels(index: tuple) -> list[str]:
    """Return the cells that begin a row of the summary: the element, then any truth, then n."""
    *cell, element = index
    return [element, *map(str, cell)]


def _lacks_estimates(record: StudyRecord, table: pd.DataFrame) -> bool:
    return bool((table["used"] < record.replicates).any())


def _notes(record: StudyRecord, table: pd.DataFrame) -> list[str]:
    data = record.data
    origin = f" from the {record.kinds[0]} covariance" if record.kinds else ""
    error = np.sqrt(_LEVEL * (1 - _LEVEL) / record.replicates)
    notes = [
        f"Wald and LR are the coverage of {_LEVEL:.0%} intervals, the first{origin}; near {_LEVEL} "
        f"their Monte Carlo error is {error:.2g}. summary() has every figure with its error."
    ]
    if _lacks_estimates(record, table):
        notes.append(
            "Bias, SD and RMSE are over the replicates that have a finite estimate (used). "
            "Coverage is over all: a replicate with no interval is a miss."
        )
    starts = int(data["starts"].max())
    if starts > 1:
        notes.append(
            f"Each replicate had up to {starts} starts. In {float(data['moved'].mean()):.1%} the "
            "best maximum was not the one reached from the truth."
        )
    if data["relabellings"].any():
        notes.append("Exchangeable parameters were given the labels nearest to the truth.")
    profiled = data.sizes.get("profiled", 0)
    if 0 < profiled < record.replicates:
        notes.append(f"LR coverage is from the first {profiled:,} replicates.")
    if record.layout.size > _MOST_ELEMENTS:
        notes.append(f"Only the first {_MOST_ELEMENTS} of {record.layout.size} elements are shown.")
    return notes
