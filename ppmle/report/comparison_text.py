"""A comparison of frameworks in words and tables, for both text and HTML."""

from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd

from ppmle.report.numbers import formatted, plain
from ppmle.report.page import GAP, WIDTH, Block, Line, Table

_LEGEND = (
    "Digits shared with ppmle: by the log-likelihood at the same points (density), and by the "
    "worst estimate (est) and standard error (SE). Times are in seconds."
)
# For each heading, the column of the summary and its format.
_FIGURES = {
    "log L": ("loglik", ".10g"),
    "density": ("density_digits", ".0f"),
    "est": ("estimate_digits", ".0f"),
    "SE": ("se_digits", ".0f"),
    "set-up": ("setup_time", ".1f"),
    "fit": ("fit_time", ".2f"),
}


def comparison_blocks(
    summary: pd.DataFrame,
    estimates: pd.DataFrame,
    se: pd.DataFrame,
    absent: Mapping[str, str],
    wide: bool,
) -> list[Block]:
    """Return the verdicts, their explanations and the estimates.

    Parameters
    ----------
    summary, estimates, se
        Each has a row for each engine.
    absent
        How to install each engine that is missing.
    wide
        Whether tables may be wider than printed text.
    """
    blocks: list[Block] = [_verdict_table(summary, wide)]
    for name, row in summary.iterrows():
        if row["message"]:
            blocks.append(Line(f"{name}: {row['message']}", "plain" if row["agrees"] else "alarm"))
    blocks += [Line(f"{name} is not installed: {how}") for name, how in absent.items()]
    blocks += _estimate_tables(estimates, se, wide)
    blocks.append(Line(_LEGEND))
    return blocks


def _verdict_table(summary: pd.DataFrame, wide: bool) -> Table:
    header = ["", "verdict", *_FIGURES]
    left = [0, 1]
    if wide:
        left.append(len(header))
        header.append("optimiser")
    rows = []
    for name, row in summary.iterrows():
        cells = [str(name), row["verdict"] if row["agrees"] else row["verdict"].upper()]
        for column, spec in _FIGURES.values():
            # Digits are rounded down, so as to claim none that is not shared.
            value = np.floor(row[column]) if column.endswith("_digits") else row[column]
            cells.append(formatted(value, spec))
        if wide:
            cells.append(row["optimiser"])
        rows.append(cells)
    return Table(header, rows, left)


def _estimate_tables(estimates: pd.DataFrame, se: pd.DataFrame, wide: bool) -> list[Table]:
    """Return a column for each engine, in as many tables as the width of the text needs."""
    labels = ["estimate (SE)", *estimates.columns]
    tables = []
    columns = [labels]
    for name in estimates.dropna(how="all").index:
        column = [name]
        for estimate, error in zip(estimates.loc[name], se.loc[name]):
            column.append(f"{estimate:.7g} ({plain(error, 5) or 'none'})")
        overflows = not wide and _width([*columns, column]) > WIDTH
        if overflows and len(columns) > 1:
            tables.append(_from_columns(columns))
            columns = [labels]
        columns.append(column)
    tables.append(_from_columns(columns))
    return tables


def _width(columns: Sequence[Sequence[str]]) -> int:
    return len(GAP.join(max(column, key=len) for column in columns))


def _from_columns(columns: Sequence[Sequence[str]]) -> Table:
    header, *rows = zip(*columns)
    return Table(header, rows)
