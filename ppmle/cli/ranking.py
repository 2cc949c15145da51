"""Several models of one data set, ranked by AIC and tested for goodness of fit."""

from __future__ import annotations

import math
from collections.abc import Mapping
from typing import TYPE_CHECKING

import ppmle
from ppmle.cli.messages import say
from ppmle.errors import InferenceError, InputError, PpmleError

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.figure import Figure

_DEFAULT_REPLICATES = 199  # p-values in steps of 0.005, at a cost that suits several models
_TESTS = ("ks", "anderson_darling")

# The columns that fit a terminal, each with its heading and its format.
_DISPLAYED = {
    "df": ("df", "{:.0f}"),
    "aic": ("AIC", "{:.2f}"),
    "delta": ("dAIC", "{:.2f}"),
    "weight": ("Weight", "{:.2f}"),
    "ks_pvalue": ("KS p", "{:.3f}"),
    "anderson_darling_pvalue": ("AD p", "{:.3f}"),
    "status": ("Status", "{}"),
}
_PLOT_WIDTH = 9  # inches, for two panels side by side
_PLOT_ROW_HEIGHT = 3.4  # inches, for the panels and the model's name


def rank(fits: Mapping[str, ppmle.Fit], replicates: int | None) -> pd.DataFrame:
    """Rank fits of the same data by AIC.

    Parameters
    ----------
    fits
        By the name of the model.
    replicates
        Simulated data sets behind each p-value; None for the default.

    Returns
    -------
    DataFrame
        ``ppmle.ic_table``, with each fit's status and the statistic and p-value of each test of
        goodness of fit. The best fit comes first, and those that have no AIC come last.
    """
    rankable = _rankable(fits)
    if not rankable:
        raise InferenceError("None of the models could be fitted.")
    try:
        table = ppmle.ic_table(rankable)
    except InferenceError as error:  # each can be ranked, so it is the choice that is wrong
        raise InputError(str(error)) from error
    unranked = [name for name in fits if name not in rankable]
    table = table.reindex([*table.index, *unranked])
    table["status"] = [str(fits[name].status) for name in table.index]
    _add_goodness_of_fit(table, rankable, replicates or _DEFAULT_REPLICATES)
    return table


def _rankable(fits: Mapping[str, ppmle.Fit]) -> dict[str, ppmle.Fit]:
    """Return the fits that have an AIC; warn of the others, and of cross-checks that disagree."""
    rankable = {}
    for name, fit in fits.items():
        try:
            ppmle.ic_table({name: fit})
        except InferenceError as error:
            say("Warning", f"{name} is not ranked. {error}")
        else:
            rankable[name] = fit
        if fit.reference is not None and not fit.reference.agrees:
            say("Warning", f"The scipy cross-check of {name}: {fit.reference.message}")
    return rankable


def _add_goodness_of_fit(
    table: pd.DataFrame, fits: Mapping[str, ppmle.Fit], replicates: int
) -> None:
    """Add a statistic and a p-value for each test, which stay NaN where a model has none."""
    for test in _TESTS:
        table[[test, f"{test}_pvalue"]] = math.nan
    for name, fit in fits.items():
        try:
            results = fit.goodness_of_fit(replicates=replicates)
        except PpmleError as error:
            say("Note", f"{name} has no goodness of fit. {error}")
            continue
        for test in _TESTS:
            table.loc[name, [test, f"{test}_pvalue"]] = results.loc[test].to_numpy()


def for_display(table: pd.DataFrame) -> pd.DataFrame:
    """Return the main columns of a ranking as text, with a dash for what is missing."""
    import pandas as pd

    text = pd.DataFrame(index=table.index)
    for name, (heading, template) in _DISPLAYED.items():
        text[heading] = table[name].map(template.format, na_action="ignore").fillna("-")
    return text


def plot(fits: Mapping[str, ppmle.Fit]) -> Figure:
    """Draw each fit in a row of its own."""
    from matplotlib.figure import Figure

    figure = Figure(figsize=(_PLOT_WIDTH, _PLOT_ROW_HEIGHT * len(fits)), layout="constrained")
    rows = figure.subfigures(len(fits), squeeze=False)[:, 0]
    for row, (name, fit) in zip(rows, fits.items()):
        fit.plot(axes=row.subplots(1, 2))
        row.suptitle(name, fontweight="bold", parse_math=False)
    return figure
