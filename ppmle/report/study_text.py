"""What a printed study says: what is wrong first, then the statuses, then the estimates."""

import numpy as np
import pandas as pd
from scipy.special import ndtri

from ppmle.core.status import FAILED
from ppmle.numerics import monte_carlo as mc
from ppmle.records.study import Cell, StudyRecord
from ppmle.report import study_tables
from ppmle.report.numbers import plain
from ppmle.report.page import Block, Line, Table

_FALSE_ALARMS = 1e-5  # the chance of one in a sound study, were the statistics normal
_MOST_FAILED = 0.05
_MOST_ELEMENTS = 30


def _place(record: StudyRecord, cell: Cell) -> str:
    return f"truth {cell.truth}, " * record.several + f"n = {cell.n}"


def _disagreement(record: StudyRecord) -> str | None:
    """Describe the score that most clearly breaks the identities of a true likelihood."""
    if record.misspecified or "scores" not in record.data:
        return None
    tests = [
        (abs(z), moment, j, cell)
        for cell in record.cells()
        for j in np.flatnonzero(cell["regular"])
        for moment, z in enumerate(
            mc.bartlett_scores(cell["scores"][:, j], cell["information"][:, j])
        )
        if np.isfinite(z)
    ]
    z, moment, j, cell = max(tests, key=lambda test: test[0], default=(0.0, 0, 0, None))
    if cell is None or z < -ndtri(_FALSE_ALARMS / len(tests)):
        return None
    scores, information = cell["scores"][:, j], cell["information"][:, j]
    return (
        f"The simulator DISAGREES with the likelihood. The score of {record.layout.labels[j]} at "
        "the truth should have mean 0 and variance equal to the information, "
        f"{mc.mean(information)[0]:.4g}, but at {_place(record, cell)} it has mean "
        f"{mc.mean(scores)[0]:.4g} and variance {mc.variance(scores)[0]:.4g}: the "
        f"{('mean', 'variance')[moment]} is off by {z:.0f} Monte Carlo errors. Check that the "
        "distribution's random and logp describe the same law."
    )


def problems(record: StudyRecord) -> tuple[str, ...]:
    """Return the reasons to doubt the study itself, as opposed to the estimator that it studies."""
    found = [_disagreement(record)]
    if name := record.data.attrs["lagged"]:
        found.append(
            f"Past values of {name} are among its covariates, and were HELD FIXED while {name} was "
            "drawn, which hides the bias of a time series. Write it with pm.AR or a scan."
        )
    worst = max(record.cells(), key=lambda cell: (cell["status"] == FAILED).sum())
    if (share := (worst["status"] == FAILED).mean()) > _MOST_FAILED:
        found.append(
            f"{share:.0%} of the fits FAILED at {_place(record, worst)}, so the bias and spread "
            "describe only the rest. study.data(replicate) gives the data of any one."
        )
    return tuple(filter(None, found))


def _notes(record: StudyRecord, table: pd.DataFrame) -> list[str]:
    data, notes = record.data, []
    if (table["used"] < record.replicates).any():
        notes.append(
            "Bias, SD and RMSE are over the replicates that have a finite estimate (used). "
            "Coverage is over all: a replicate with no interval is a miss."
        )
    if (starts := int(data["starts"].max())) > 1:
        notes.append(
            f"Each replicate had up to {starts} starts. In {float(data['moved'].mean()):.1%} the "
            "best maximum was not the one reached from the truth."
        )
    if data["relabellings"].any():
        notes.append("Exchangeable parameters were given the labels nearest to the truth.")
    if 0 < data.sizes.get("profiled", 0) < record.replicates:
        notes.append(f"LR coverage is from the first {data.sizes['profiled']:,} replicates.")
    return notes


def _cell_labels(index: tuple | int) -> list[str]:
    return [str(x) for x in (index if isinstance(index, tuple) else (index,))]


def _estimates(record: StudyRecord, table: pd.DataFrame) -> Table:
    columns = {"true": "true", **({"limit": "limit"} if record.misspecified else {})}
    columns.update(bias="bias", sd="sd", rmse="rmse")
    columns.update({f"se_{kind}": "mean se" for kind in record.kinds[:1]})
    shares = {f"coverage_{kind}": "Wald" for kind in record.kinds[:1]}
    shares.update({"coverage_lr": "LR"} if "coverage_lr" in table else {})
    used = ["used"] if (table["used"] < record.replicates).any() else []
    rows = [
        [index[-1], *_cell_labels(index[:-1])]
        + [plain(row[name], 6 if name == "true" else 3) for name in columns]
        + [_share(row[name]) for name in shares]
        + [f"{row[name]:.0f}" for name in used]
        for index, row in table.iterrows()
    ]
    return Table(["", *table.index.names[:-1], *columns.values(), *shares.values(), *used], rows)


def _share(x: float) -> str:
    return "" if np.isnan(x) else f"{x:.3f}"


def _other_kinds(record: StudyRecord, table: pd.DataFrame) -> Table:
    rows = [
        [
            index[-1],
            *_cell_labels(index[:-1]),
            kind,
            plain(row["sd"], 3),
            plain(row[f"se_{kind}"], 3),
            _share(row[f"coverage_{kind}"]),
        ]
        for index, row in table.iterrows()
        for kind in record.kinds[1:]
    ]
    return Table(["", *table.index.names[:-1], "kind", "sd", "mean se", "Wald"], rows)


def study_blocks(record: StudyRecord) -> list[Block]:
    counts, size = study_tables.counts(record), record.layout.size
    table = study_tables.summary(record, range(min(size, _MOST_ELEMENTS)), 0.95)
    order = {label: j for j, label in enumerate(record.layout.labels)}
    table = table.iloc[np.argsort([order[index[-1]] for index in table.index], kind="stable")]
    origin = ", drawn from another model" * record.misspecified
    title = f"Simulation study: {record.replicates:,} replicates{origin}"
    blocks: list[Block] = [Line(f"{title}, seed {record.data.attrs['seed']}", "title")]
    blocks += [Line(problem, "alarm") for problem in problems(record)]
    if irregular := int(counts.drop(columns="ok").to_numpy().sum()):
        rows = [[*_cell_labels(index), *map(str, row)] for index, row in counts.iterrows()]
        blocks.append(Line(f"{irregular:,} of {counts.to_numpy().sum():,} fits are not regular:"))
        blocks.append(Table([*counts.index.names, *counts.columns], rows, left=()))
    else:
        blocks.append(Line("Every fit reached a regular maximum."))
    blocks.append(_estimates(record, table))
    if len(record.kinds) > 1:
        blocks.append(_other_kinds(record, table))
    kind = f" from the {record.kinds[0]} covariance" if record.kinds else ""
    error = np.sqrt(0.95 * 0.05 / record.replicates)
    notes = [
        f"Wald and LR are the coverage of 95% intervals, the first{kind}; near 0.95 their Monte "
        f"Carlo error is {error:.2g}. summary() has every figure with its error.",
        *_notes(record, table),
    ]
    if size > _MOST_ELEMENTS:
        notes.append(f"Only the first {_MOST_ELEMENTS} of {size} elements are shown.")
    return blocks + [Line(note) for note in notes]
