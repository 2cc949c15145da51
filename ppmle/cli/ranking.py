"""Several models of one data set, ranked by AIC and tested for goodness of fit."""

from typing import Any

import ppmle
from ppmle.cli.outcome import say
from ppmle.errors import InferenceError, InputError, PpmleError

_REPLICATES = 199
_TESTS = ("ks", "anderson_darling")


def rank(fits: dict[str, Any], replicates: int | None) -> Any:
    """Return ``ic_table`` with goodness of fit; fits that have no AIC to rank come last."""
    ranked = {}
    for name, fit in fits.items():
        try:
            ppmle.ic_table({name: fit})
            ranked[name] = fit
        except InferenceError as error:
            say("Warning", f"{name} is not ranked. {error}")
        if fit.reference is not None and not fit.reference.agrees:
            say("Warning", f"The scipy cross-check of {name}: {fit.reference.message}")
    if not ranked:
        raise InferenceError("None of the models could be fitted.")
    try:
        table = ppmle.ic_table(ranked)
    except InferenceError as error:  # each can be ranked, so it is the choice that is wrong
        raise InputError(str(error)) from error
    table = table.reindex([*table.index, *(name for name in fits if name not in ranked)])
    table["status"] = [str(fits[name].status) for name in table.index]
    table[[f"{test}{part}" for test in _TESTS for part in ("", "_pvalue")]] = float("nan")
    for name, fit in ranked.items():
        try:
            tests = fit.goodness_of_fit(replicates=replicates or _REPLICATES)
        except PpmleError as error:
            say("Note", f"{name} has no goodness of fit. {error}")
            continue
        for test in _TESTS:
            table.loc[name, [test, f"{test}_pvalue"]] = tests.loc[test].to_numpy()
    return table


def shown(table: Any) -> Any:
    """Return the columns that fit a terminal, as text."""
    columns = {
        "df": ("df", ".0f"),
        "aic": ("AIC", ".2f"),
        "delta": ("dAIC", ".2f"),
        "weight": ("Weight", ".2f"),
        "ks_pvalue": ("KS p", ".3f"),
        "anderson_darling_pvalue": ("AD p", ".3f"),
        "status": ("Status", ""),
    }
    text = {
        heading: table[name].map(f"{{:{style}}}".format, na_action="ignore").fillna("-")
        for name, (heading, style) in columns.items()
    }
    return table[[]].assign(**text)


def plot(fits: dict[str, Any]) -> Any:
    """Draw each fit in a row of its own."""
    from matplotlib.figure import Figure

    figure = Figure(figsize=(9, 3.4 * len(fits)), layout="constrained")
    rows = figure.subfigures(len(fits), squeeze=False)[:, 0]
    for row, (name, fit) in zip(rows, fits.items()):
        fit.plot(axes=row.subplots(1, 2))
        row.suptitle(name, fontweight="bold", parse_math=False)
    return figure
