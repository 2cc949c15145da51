"""What a printed study says: what is wrong first, then the statuses, then the estimates."""

from itertools import product
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy.special import ndtri

from ppmle.core.status import FAILED
from ppmle.numerics import monte_carlo as mc
from ppmle.records.study import FUNCTION, Cell, StudyRecord
from ppmle.report import study_tables
from ppmle.report.numbers import formatted, plain
from ppmle.report.page import Block, Line, Table

_FALSE_ALARMS = 1e-5  # the chance of one in a sound study, were the statistics normal
_MOST_FAILED = 0.05  # with a greater share of fits missing, the rest may not be typical
_MOST_ELEMENTS = 30  # their rows fill a screen
_LEVEL = 0.95  # of the intervals whose coverage is printed
_DIGITS = 3  # of a simulated figure, whose Monte Carlo error spoils any more
_DIGITS_OF_TRUTH = 6  # it is exact
_FIGURE = f".{_DIGITS}g"
_CHANGE = f"+.{_DIGITS}g"
_ERROR = ".2g"
_SHARE = f".{_DIGITS}f"
_METHODS = {"lr": "LR", "rstar": "r*"}  # the headings of the intervals other than Wald's

_Formats = dict[str, tuple[str, str]]  # for each heading, a table's column and its format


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
    if record.estimators:
        table = table[table["used"].gt(0) | ~_is_functions(record, table)]
    alarms = problems(record)
    blocks += [Line(problem, "alarm") for problem in alarms]
    blocks += _status_blocks(record)
    for error in _first_errors(record).values():
        if not any(error in alarm for alarm in alarms):
            blocks.append(Line(error))
    if record.estimators:
        blocks.append(_side_by_side(record, table, _figure_columns(record, table)))
    else:
        blocks.append(_estimate_table(record, table))
    if len(record.kinds) > 1:
        blocks.append(_other_covariances_table(record, table))
    if len(record.estimators) > 1:
        blocks += _difference_blocks(record)
    if "rstar" in record.data:
        blocks += _tail_blocks(record)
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
    whose = "" if worst.estimator is None else f" by {worst.estimator}"
    problem = (
        f"{share:.0%} of the fits{whose} FAILED at {_cell_name(record, worst)}, so the bias and "
        "spread describe only the rest. study.data(replicate) gives the data of any one."
    )
    error = _first_errors(record).get(worst.estimator)
    return problem if error is None else f"{problem} {error}"


def _first_errors(record: StudyRecord) -> dict[str | None, str]:
    """Say, for each function that raised, how often it did and what its first exception was."""
    by_name: dict[str, list[dict[str, Any]]] = {}
    for error in record.errors:
        by_name.setdefault(error["estimator"], []).append(error)
    sentences: dict[str | None, str] = {}
    for name, errors in by_name.items():
        first = errors[0]
        where = _cell_name(record, Cell(name, first["truth"], first["n"], {}))
        sentences[name] = (
            f"{name} raised an exception in {sum(x['raised'] for x in errors):,} of the "
            f"replicates. The first was replicate {first['replicate']} at {where}: "
            f"{first['message']}"
        )
    return sentences


def _cell_name(record: StudyRecord, cell: Cell) -> str:
    return f"truth {cell.truth}, n = {cell.n}" if record.several else f"n = {cell.n}"


def _shown(record: StudyRecord) -> range:
    return range(min(record.layout.size, _MOST_ELEMENTS))


def _summary_by_element(record: StudyRecord) -> pd.DataFrame:
    """Return the summary of the elements that are printed, with each one's rows together."""
    table = study_tables.summary(record, _shown(record), _LEVEL, arviz=False)
    position = {label: j for j, label in enumerate(record.layout.labels)}
    positions = [position[label] for label in table.index.get_level_values("parameter")]
    return table.iloc[np.argsort(positions, kind="stable")]


def _is_functions(record: StudyRecord, table: pd.DataFrame) -> np.ndarray:
    """Mark the rows of functions, which need not estimate every element."""
    functions = [name for name, rule in record.estimators.items() if rule == FUNCTION]
    return table.index.isin(functions, "estimator")


def _status_blocks(record: StudyRecord) -> list[Block]:
    counts = study_tables.counts(record)
    total = counts.to_numpy().sum()
    irregular = total - counts["ok"].sum()
    if irregular == 0 and record.estimators:
        return [Line("Every estimator gave a regular estimate for every data set.")]
    if irregular == 0:
        return [Line("Every fit reached a regular maximum.")]
    if record.estimators:
        counts = counts[counts["ok"] < record.replicates]
    flat = counts.reset_index()
    rows = flat.astype(str).to_numpy().tolist()
    return [
        Line(f"{irregular:,} of {total:,} fits are not regular:"),
        Table(list(flat.columns), rows, left=(0,) if record.estimators else ()),
    ]


def _figure_columns(record: StudyRecord, table: pd.DataFrame) -> _Formats:
    """Return the main figures, whose standard errors are from the first kind of covariance."""
    columns = {name: (name, _FIGURE) for name in ("bias", "sd", "rmse")}
    if record.kinds:
        columns["mean se"] = (f"se_{record.kinds[0]}", _FIGURE)
        columns["Wald"] = (f"coverage_{record.kinds[0]}", _SHARE)
    for method, heading in _METHODS.items():
        if f"coverage_{method}" in table:
            columns[heading] = (f"coverage_{method}", _SHARE)
    if _lacks_estimates(record, table):
        columns["used"] = ("used", ".0f")
    return columns


def _estimate_table(record: StudyRecord, table: pd.DataFrame) -> Table:
    columns = {"true": ("true", f".{_DIGITS_OF_TRUTH}g")}
    if record.misspecified:
        columns["limit"] = ("limit", _FIGURE)
    columns |= _figure_columns(record, table)
    if "used" in columns and len(list(record.cells())) == 1:
        # There is then seldom room for n, which the table of statuses has just given.
        rows = [[index[-1], *_figures(row, columns)] for index, row in table.iterrows()]
        return Table(["", *columns], rows)
    rows = [_row_labels(index) + _figures(row, columns) for index, row in table.iterrows()]
    return Table(["", *table.index.names[:-1], *columns], rows)


def _figures(row: pd.Series, columns: _Formats) -> list[str]:
    return [formatted(row[name], spec) for name, spec in columns.values()]


def _side_by_side(record: StudyRecord, table: pd.DataFrame, columns: _Formats) -> Table:
    """Return a heading for each element in each cell, and under it a row for each estimator.

    The index of ``table`` is a summary's. One further level may tell an estimator's rows apart.
    """
    depth = len(record.levels) + 1
    rows_at: dict[tuple, list[list[str]]] = {}
    for index, row in table.iterrows():
        keys = list(index[:depth])
        names = [keys.pop(0)] if record.estimators else []
        figures = _figures(row, columns)
        if any(figures):
            name = " ".join([*names, *index[depth:]])
            rows_at.setdefault(tuple(keys), []).append([f"  {name}", *figures])

    rows = []
    for j, cells in product(_shown(record), record.side_by_side()):
        label = record.layout.labels[j]
        cell = cells[0]
        key = (cell.truth, cell.n, label) if record.several else (cell.n, label)
        if key not in rows_at:
            continue
        heading = f"{label} = {cell['true'][j]:.{_DIGITS_OF_TRUTH}g}, {_cell_name(record, cell)}"
        limits = [each["limit"][j] for each in cells if np.isfinite(each["limit"][j])]
        if record.misspecified and limits:
            heading += f" (the MLE tends to {limits[0]:{_FIGURE}})"
        rows += [[heading, *[""] * len(columns)], *rows_at[key]]
    return Table(["", *columns], rows)


def _other_covariances_table(record: StudyRecord, table: pd.DataFrame) -> Table:
    if record.estimators:
        parts = {
            kind: table[["sd", f"se_{kind}", f"coverage_{kind}"]].set_axis(
                ["sd", "se", "rate"], axis=1
            )
            for kind in record.kinds[1:]
        }
        by_kind = pd.concat(parts).dropna(subset="se")
        by_kind = by_kind.reorder_levels([*range(1, by_kind.index.nlevels), 0])
        columns = {"sd": ("sd", _FIGURE), "mean se": ("se", _FIGURE), "Wald": ("rate", _SHARE)}
        return _side_by_side(record, by_kind, columns)
    rows = []
    for index, row in table.iterrows():
        sd = plain(row["sd"], _DIGITS)
        for kind in record.kinds[1:]:
            se = plain(row[f"se_{kind}"], _DIGITS)
            coverage = formatted(row[f"coverage_{kind}"], _SHARE)
            rows.append([*_row_labels(index), kind, sd, se, coverage])
    return Table(["", *table.index.names[:-1], "kind", "sd", "mean se", "Wald"], rows)


def _difference_blocks(record: StudyRecord) -> list[Block]:
    baseline = next(iter(record.estimators))
    table = study_tables.differences(record, _shown(record), baseline, _LEVEL)
    table = table[table["pairs"] > 0]
    if table.empty:
        return [Line(f"No other estimator has an estimate where {baseline} has one.")]
    wald = f"coverage_{record.kinds[0]}"
    columns = {
        "bias": ("bias", _CHANGE),
        "(bias)": ("bias_mcse", _ERROR),
        "rmse": ("rmse", _CHANGE),
        "(rmse)": ("rmse_mcse", _ERROR),
        "Wald": (wald, "+" + _SHARE),
        "(Wald)": (f"{wald}_mcse", _SHARE),
    }
    text = f"Each less {baseline}, on the same data sets, with its Monte Carlo error (mcse)"
    if (table["pairs"] < record.replicates).any():
        columns["pairs"] = ("pairs", ".0f")
        text += ". Only the pairs in which both have a finite estimate count"
    made = _side_by_side(record, table, columns)
    header = ["mcse" if heading.startswith("(") else heading for heading in made.header]
    return [Line(f"{text}:"), Table(header, made.rows)]


def _tail_blocks(record: StudyRecord) -> list[Block]:
    table = study_tables.coverage(record, _shown(record), _LEVEL, tails=True)
    names = {record.kinds[0]: "Wald", **_METHODS}
    table = table[table.index.isin(list(names), "method")].rename(names, level="method")
    columns = {
        "too low": ("too_low", _SHARE),
        "too high": ("too_high", _SHARE),
        "none": ("no_interval", _SHARE),
    }
    text = f"Intervals that miss the truth; {(1 - _LEVEL) / 2:g} should on each side:"
    return [Line(text), _side_by_side(record, table, columns)]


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
    if FUNCTION in record.estimators.values():
        origin += " or a function's own standard errors"
    methods = "Wald, LR and r*" if "rstar" in data else "Wald and LR"
    notes = [
        f"{methods} are the coverage of {_LEVEL:.0%} intervals, the first{origin}; near {_LEVEL} "
        f"their Monte Carlo error is {error:.2g}. summary() has every figure with its error."
    ]
    if _lacks_estimates(record, table):
        notes.append(
            "Bias, SD and RMSE are over the replicates that have a finite estimate (used). "
            "Coverage is over all: a replicate with no interval is a miss."
        )
    if _lacks_estimates(record, table) and len(record.estimators) > 1:
        caution = (
            "The replicates with no estimate are seldom typical, so leaving them out can flatter "
            "an estimator."
        )
        if table["no_maximum"].any():
            caution += " One that can be infinite has no finite bias or RMSE at all."
        notes.append(caution)
    starts = int(data["starts"].max())
    if starts > 1:
        fitted = [x for x in record.cells() if record.estimators.get(x.estimator or "") != FUNCTION]
        moved = np.mean([cell["moved"] for cell in fitted])
        notes.append(
            f"Each replicate had up to {starts} starts. In {moved:.1%} the "
            "best maximum was not the one reached from the truth."
        )
    if data["relabellings"].any():
        notes.append("Exchangeable parameters were given the labels nearest to the truth.")
    profiled = data.sizes.get("profiled", 0)
    if 0 < profiled < record.replicates:
        which = "LR and r*" if "rstar" in data else "LR"
        notes.append(f"{which} coverage is from the first {profiled:,} replicates.")
    if record.layout.size > _MOST_ELEMENTS:
        notes.append(f"Only the first {_MOST_ELEMENTS} of {record.layout.size} elements are shown.")
    return notes
