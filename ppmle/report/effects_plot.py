"""The caterpillar plot: each random effect with its interval, in order of size."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from scipy.special import ndtri

from ppmle.errors import InferenceError, InputError
from ppmle.report.panels import (
    CUT_OFF,
    DATA,
    GUIDE,
    MODEL,
    UserAxes,
    label_axes,
    panels,
    set_caption,
)

_MOST_PANELS = 20
_MOST_LABELLED = 60  # rows of one panel: with more, their labels would overlap
_MOST_TERMS = 6  # along the shorter axes of a variable, for each to have a panel of its own
_LONGEST_LABEL = 24  # characters
_ROW_HEIGHT = 0.16  # inches
_LEAST_HEIGHT = 2.6
_HEIGHT_UNLABELLED = 4.5


@dataclass(frozen=True)
class _Caterpillar:
    """One panel: a name for it, and a label, a mode and an interval for each row."""

    name: str
    labels: np.ndarray
    modes: np.ndarray
    lower: np.ndarray
    upper: np.ndarray


def draw_effects(table: pd.DataFrame, level: float, axes: UserAxes = None) -> Figure:
    """Draw the rows of a table of conditional modes that have a standard error."""
    usable = table[np.isfinite(table["se"])]
    if usable.empty:
        raise InferenceError(
            "None of these effects has a standard error, and so none has an interval. For a "
            "discrete variable, conditional_modes() gives the probability of each mode."
        )
    half_widths = ndtri((1 + level) / 2) * usable["se"]
    lower = usable["mode"] - half_widths
    upper = usable["mode"] + half_widths
    least = usable.get("least", -np.inf)  # 0.1.0 saved no ranges
    greatest = usable.get("greatest", np.inf)
    shown = _caterpillars(usable.assign(lower=lower.clip(least), upper=upper.clip(upper=greatest)))
    if len(shown) > _MOST_PANELS and axes is None:
        raise InputError(f"{len(shown)} panels are too many for one figure. Give var_names.")
    height = max(_height(len(each.labels)) for each in shown)
    figure, made = panels(len(shown), axes, (4.6 if len(shown) == 1 else 3.6, height))
    for panel, each in zip(made, shown):
        _draw(panel, each)
    if axes is None:
        caption = f"Conditional modes, with {100 * level:g}% intervals"
        is_cut_off = ((lower < least) | (upper > greatest)).any()
        set_caption(figure, f"{caption}\n{CUT_OFF}" if is_cut_off else caption)
    return figure


def _height(rows: int) -> float:
    if rows > _MOST_LABELLED:
        return _HEIGHT_UNLABELLED
    return max(_LEAST_HEIGHT, 1 + _ROW_HEIGHT * rows)


def _caterpillars(table: pd.DataFrame) -> list[_Caterpillar]:
    """Give each variable a panel; or each of its terms, if it has several for every group."""
    parts = table.index.to_series().str.removesuffix("]").str.partition("[")
    found = []
    for name, rows in table.groupby(parts[0], sort=False):
        inside = parts.loc[parts[0] == name, 2]
        places = inside.str.split(", ", expand=True)
        longest = places.nunique().idxmax()
        titles = places.copy()
        titles[longest] = ":"
        is_matrix = places.shape[1] > 1 and places.notna().all(axis=None)
        if is_matrix and len(titles.drop_duplicates()) <= _MOST_TERMS:
            panel_of = titles.agg(", ".join, axis=1).map(lambda x, name=name: f"{name}[{x}]")
            labels = places[longest]
        else:
            panel_of = pd.Series(name, inside.index)
            labels = inside
        for title in panel_of.unique():
            own = (panel_of == title).to_numpy()
            columns = (labels, rows["mode"], rows["lower"], rows["upper"])
            found.append(_Caterpillar(title, *(x.to_numpy()[own] for x in columns)))
    return found


def _draw(axes: Axes, effects: _Caterpillar) -> None:
    order = np.argsort(effects.modes, kind="stable")
    modes = effects.modes[order]
    rows = np.arange(1, len(order) + 1)
    is_labelled = len(order) <= _MOST_LABELLED
    lower = effects.lower[order]
    upper = effects.upper[order]
    axes.hlines(rows, lower, upper, DATA, linewidth=1.8 if is_labelled else 0.6)
    axes.plot(modes, rows, "o", color=MODEL, markersize=4 if is_labelled else 1.5)
    if lower.min() < 0 < upper.max():
        axes.axvline(0, color=GUIDE, linewidth=0.8, zorder=0)
    if is_labelled:
        labels = [_shortened(label) for label in effects.labels[order]]
        axes.set_yticks(rows, labels, fontsize=8, parse_math=False)
        axes.set_ylim(0.3, len(order) + 0.7)
    label_axes(axes, effects.name, None if is_labelled else "rank")


def _shortened(label: str) -> str:
    return label if len(label) <= _LONGEST_LABEL else f"{label[: _LONGEST_LABEL - 1]}…"
