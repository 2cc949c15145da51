"""A comparison of frameworks in words and tables, for both text and HTML."""

from collections.abc import Iterator, Mapping

import numpy as np
import pandas as pd

from ppmle.report.page import WIDTH, Block, Line, Table

_LEGEND = (
    "Digits shared with ppmle: by the log-likelihood at the same points (density), and by the "
    "worst estimate (est) and standard error (SE). Times are in seconds."
)
_FIGURES = {
    "log L": ("loglik", ".10g"),
    "density": ("density_digits", ".0f"),
    "est": ("estimate_digits", ".0f"),
    "SE": ("se_digits", ".0f"),
    "set-up": ("setup_time", ".1f"),
    "fit": ("fit_time", ".2f"),
}


def _figure(value: float, form: str) -> str:
    return "" if np.isnan(value) else format(np.floor(value) if form == ".0f" else value, form)


def _verdicts(summary: pd.DataFrame, wide: bool) -> Table:
    rows = [
        [
            str(name),
            row["verdict"] if row["agrees"] else row["verdict"].upper(),
            *(_figure(row[column], form) for column, form in _FIGURES.values()),
            *[row["optimiser"]] * wide,
        ]
        for name, row in summary.iterrows()
    ]
    return Table(["", "verdict", *_FIGURES, *["optimiser"] * wide], rows, (0, 1, 2 + len(_FIGURES)))


def _estimates(estimates: pd.DataFrame, se: pd.DataFrame, wide: bool) -> Iterator[Table]:
    """Yield a column for each engine, in as many tables as the width of the text needs."""
    labels = ["estimate (SE)", *estimates.columns]
    groups: list[list[list[str]]] = [[labels]]
    for name in estimates.dropna(how="all").index:
        pairs = zip(estimates.loc[name], se.loc[name])
        column = [name, *(f"{x:.7g} ({_figure(error, '.5g') or 'none'})" for x, error in pairs)]
        width = sum(max(map(len, cells)) + 2 for cells in [*groups[-1], column]) - 2
        if width > WIDTH and not wide and len(groups[-1]) > 1:
            groups.append([labels])
        groups[-1].append(column)
    for columns in groups:
        header, *rows = zip(*columns)
        yield Table(header, rows)


def comparison_blocks(
    summary: pd.DataFrame,
    estimates: pd.DataFrame,
    se: pd.DataFrame,
    absent: Mapping[str, str],
    wide: bool,
) -> list[Block]:
    """Return the verdicts, their explanations and the estimates. Each frame has a row an engine."""
    notes = [
        Line(f"{name}: {row['message']}", "plain" if row["agrees"] else "alarm")
        for name, row in summary.iterrows()
        if row["message"]
    ]
    notes += [Line(f"{name} is not installed: {how}") for name, how in absent.items()]
    return [_verdicts(summary, wide), *notes, *_estimates(estimates, se, wide), Line(_LEGEND)]
