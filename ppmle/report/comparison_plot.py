"""The forest plot of a comparison."""

from collections.abc import Mapping
from math import ceil
from textwrap import fill

import numpy as np
import pandas as pd
from matplotlib import pyplot as plt
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from ppmle.report.comparison_posterior import MAP, MLE
from ppmle.report.panels import (
    ALARM,
    CUT_OFF,
    ESTIMATES,
    FAINT,
    NO_LIMITS,
    REFERENCE,
    is_cut_off,
    set_caption,
    set_title,
    wald_ends,
)

_POSTERIOR = "#2e7d5b"  # the colour of whatever includes the prior
_MOST_PANELS = 24  # eight rows of three fill a page
_TITLE_WIDTH = 30  # the characters that fit above a panel
# The least margin of an axis that has no intervals to set its scale.
_RELATIVE_MARGIN = 0.05
_MARGIN_AT_ZERO = 1e-3


def draw_forest(
    estimates: pd.DataFrame,
    se: pd.DataFrame,
    ranges: np.ndarray | None,
    agrees: pd.Series,
    posteriors: pd.DataFrame | None,
    samplers_agree: Mapping[str, bool],
) -> Figure:
    """Draw a panel for each element, since their scales differ, and in it a line for each engine.

    Parameters
    ----------
    estimates, se
        A row for each engine, and a column for each element. The first row is the baseline. Of many
        elements, those that differ most from it are drawn.
    ranges
        The limits (m, 2) of each element, if they are known.
    agrees
        Whether each engine agrees with the baseline.
    posteriors, samplers_agree
        The table of the posteriors if there are any, and whether each sampler agrees.
    """
    estimates = estimates.dropna(how="all")
    se = se.loc[estimates.index]
    if ranges is None:
        ranges = np.tile(NO_LIMITS, (estimates.shape[1], 1))
    shown = _most_different(estimates, se)
    below = 0 if posteriors is None else len(posteriors.loc[estimates.columns[0]]) - 1
    figure, panels = _forest_grid(len(shown), engines=len(estimates) + below)
    for axes, column in zip(panels, shown):
        _draw_element(axes, estimates.iloc[:, column], se.iloc[:, column], ranges[column], agrees)
        if posteriors is not None:
            rows = posteriors.loc[estimates.columns[column]].drop(MLE)
            _add_posteriors(axes, rows, samplers_agree, list(estimates.index))

    caption = "Estimates with 95% Wald intervals"
    if se.isna().any(axis=None):
        caption += "; hollow where there is no standard error"
    if is_cut_off(estimates.to_numpy()[:, shown], se.to_numpy()[:, shown], ranges[shown]):
        caption += f"\n{CUT_OFF}"
    if posteriors is not None:
        caption += "\nBelow the line: the MAP, and posterior means with 95% intervals"
    total = estimates.shape[1]
    if len(shown) < total:
        caption += f"\nThe {len(shown)} of {total} elements that differ most"
    set_caption(figure, caption)
    return figure


def _most_different(estimates: pd.DataFrame, se: pd.DataFrame) -> np.ndarray:
    """Return the columns to draw, in their own order."""
    in_errors = (estimates - estimates.iloc[0]).abs() / se.iloc[0]
    distance = in_errors.max().fillna(np.inf).to_numpy()
    furthest_first = np.argsort(-distance, kind="stable")
    return np.sort(furthest_first[:_MOST_PANELS])


def _forest_grid(count: int, engines: int) -> tuple[Figure, list[Axes]]:
    across = 2 if count == 4 else min(count, 3)
    down = ceil(count / across)
    width = 1.2 + 2.7 * max(across, 1.5)
    height = 0.5 + down * (0.75 + 0.24 * engines)
    figure, grid = plt.subplots(down, across, figsize=(width, height), sharey=True, squeeze=False)
    figure.set_layout_engine("constrained", wspace=0.08, hspace=0.08)
    for spare in grid.flat[count:]:
        spare.set_visible(False)
    return figure, list(grid.flat[:count])


def _draw_element(
    axes: Axes, values: pd.Series, errors: pd.Series, limits: np.ndarray, agrees: pd.Series
) -> None:
    baseline = values.iloc[0]
    axes.axvline(baseline, color=FAINT, linewidth=0.8, zorder=0)
    for row, name in enumerate(values.index):
        if row == 0:
            colour = REFERENCE
        elif agrees[name]:
            colour = ESTIMATES
        else:
            colour = ALARM
        has_error = np.isfinite(errors[name])
        if has_error:
            axes.plot(wald_ends(values[name], errors[name], limits), [row, row], color=colour)
        axes.plot(
            values[name],
            row,
            color=colour,
            marker="o" if agrees[name] else "D",
            markersize=5,
            markerfacecolor=colour if has_error else "white",
        )
    if errors.isna().all():  # or the axis would magnify differences in the last digits
        least = _MARGIN_AT_ZERO if baseline == 0 else _RELATIVE_MARGIN * abs(baseline)
        margin = max(least, np.ptp(values))
        axes.set_xlim(values.min() - margin, values.max() + margin)
    set_title(axes, fill(str(values.name), _TITLE_WIDTH))
    axes.set_yticks(range(len(values)), values.index, parse_math=False)
    axes.set_ylim(len(values) - 0.4, -0.6)  # the baseline at the top
    axes.locator_params(axis="x", nbins=4)
    axes.tick_params(labelsize=9, left=False)
    axes.spines[["top", "right", "left"]].set_visible(False)


def _add_posteriors(
    axes: Axes, rows: pd.DataFrame, agrees: Mapping[str, bool], above: list[str]
) -> None:
    """Draw the MAP and each posterior below the engines that are named in ``above``."""
    axes.set_autoscalex_on(True)
    axes.axhline(len(above) - 0.5, color=FAINT, linewidth=0.6, linestyle=":")
    for place, (name, row) in enumerate(rows.iterrows(), start=len(above)):
        colour = _POSTERIOR if agrees.get(name, True) else ALARM
        axes.plot([row["lower"], row["upper"]], [place, place], color=colour)
        marker = "^" if name == MAP else "s"
        axes.plot(row["estimate"], place, marker=marker, markersize=5, color=colour)
    labels = [*above, *(name if name == MAP else f"{name} NUTS" for name in rows.index)]
    axes.set_yticks(range(len(labels)), labels, parse_math=False)
    axes.set_ylim(len(labels) - 0.4, -0.6)
