"""The forest plot of a comparison."""

from math import ceil
from textwrap import fill

import numpy as np
import pandas as pd
from matplotlib import pyplot as plt
from matplotlib.figure import Figure
from scipy.special import ndtri

MOST_PANELS = 24
_BASELINE, _AGREES, _DIFFERS = "#222222", "#1f6fb2", "#c2410c"


def forest(estimates: pd.DataFrame, se: pd.DataFrame, agrees: pd.Series) -> Figure:
    """Draw a panel for each element, since their scales differ, and in it a line for each engine.

    The first row is the baseline. Of many elements, those that differ most from it are drawn.
    """
    estimates = estimates.dropna(how="all")
    se, total = se.loc[estimates.index], estimates.shape[1]
    distance = ((estimates - estimates.iloc[0]).abs() / se.iloc[0]).max().fillna(np.inf)
    shown = np.sort(np.argsort(-distance.to_numpy(), kind="stable")[:MOST_PANELS])
    across = min(len(shown), 3 if len(shown) != 4 else 2)
    down = ceil(len(shown) / across)
    size = (1.2 + 2.7 * max(across, 1.5), 0.5 + down * (0.75 + 0.24 * len(estimates)))
    figure, grid = plt.subplots(down, across, figsize=size, sharey=True, squeeze=False)
    figure.set_layout_engine("constrained", wspace=0.08, hspace=0.08)
    for axes, column in zip(grid.flat, shown):
        values, errors = estimates.iloc[:, column], se.iloc[:, column]
        axes.axvline(values.iloc[0], color="#bbbbbb", linewidth=0.8, zorder=0)
        for row, name in enumerate(estimates.index):
            colour = _BASELINE if row == 0 else _AGREES if agrees[name] else _DIFFERS
            known = np.isfinite(errors[name])
            axes.errorbar(
                values[name],
                row,
                xerr=ndtri(0.975) * errors[name] if known else None,
                color=colour,
                marker="o" if agrees[name] else "D",
                markersize=5,
                markerfacecolor=colour if known else "white",
            )
        if errors.isna().all():  # or the axis would magnify differences in the last digits
            margin = max(0.05 * abs(values.iloc[0]), np.ptp(values), 1e-3 * (values.iloc[0] == 0))
            axes.set_xlim(values.min() - margin, values.max() + margin)
        # The user's names are text, even where they hold dollar signs.
        axes.set_title(fill(estimates.columns[column], 30), fontsize=10, parse_math=False)
        axes.set_yticks(range(len(estimates)), estimates.index, parse_math=False)
        axes.set_ylim(len(estimates) - 0.4, -0.6)
        axes.locator_params(axis="x", nbins=4)
        axes.tick_params(labelsize=9, left=False)
        axes.spines[["top", "right", "left"]].set_visible(False)
    for axes in grid.flat[len(shown) :]:
        axes.set_visible(False)
    caption = "Estimates with 95% Wald intervals"
    caption += "; hollow where there is no standard error" * bool(se.isna().any(axis=None))
    caption += f"\nThe {MOST_PANELS} of {total} elements that differ most" * (total > MOST_PANELS)
    figure.supxlabel(caption, fontsize=9)
    return figure
