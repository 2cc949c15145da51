"""A study's plots. Each has a row of panels for each element, or one panel for each.

Throughout, ``j`` is the position of an element in the study's layout.
"""

from collections.abc import Callable, Sequence
from itertools import cycle, product
from math import ceil
from typing import Any

import numpy as np
import pandas as pd
from matplotlib import pyplot as plt
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from numpy.typing import ArrayLike
from scipy import stats

from ppmle.core.likelihood import Array
from ppmle.records.study import Cell, StudyRecord
from ppmle.report.panels import ALARM, ESTIMATES, FAINT, REFERENCE, set_caption, set_title
from ppmle.report.study_tables import coverages

MOST_ROWS = 8  # of panels, which then fill a page
_MOST_ACROSS = 4  # any more panels, and a notebook shrinks the text too far
_MOST_HISTOGRAMS = 2 * MOST_ROWS

_FENCE = 4  # interquartile ranges past a quartile: wilder estimates would leave the rest in one bar
_FEWEST_BARS = 8  # fewer show no shape
_MOST_BARS = 50  # more are too thin to see
# Estimates are taken to lie on a lattice if they have few distinct values, each seen many times.
_MOST_LATTICE_POINTS = 40
_FEWEST_REPEATS = 4
_CURVE_REACH = 3  # standard deviations, which hold nearly all of a normal curve
_CURVE_POINTS = 300  # enough to look smooth
_MOST_QUANTILES = 400  # more points would only hide one another
_STAGGER = 1.03  # the ratio by which each method's n is shifted, to keep error bars apart

_MARKERS = "os^Dvx"
_LINE_STYLES = ("-", "--", ":", "-.")
_REFERENCE_LINE: dict[str, Any] = {"color": REFERENCE, "linewidth": 0.9, "linestyle": "--"}


def draw_cells(
    record: StudyRecord, kind: str, chosen: Sequence[int], truth: int, note: str
) -> Figure:
    """Draw a panel for each element at each n.

    Parameters
    ----------
    kind
        "histogram", "qq" or "scores".
    chosen, truth
        The positions of the elements, and of the truth.
    note
        Added to the caption.
    """
    draw, caption = _KINDS[kind]
    cells = [cell for cell in record.cells() if cell.truth == truth]
    if len(cells) > 1:
        figure, places = _grid(len(chosen), len(cells))
    else:
        figure, places = _side_by_side(len(chosen))
    for (j, cell), axes in zip(product(chosen, cells), places):
        draw(axes, cell, j)
        set_title(axes, f"{record.layout.labels[j]}, n = {cell.n}")
    set_caption(figure, caption + note)
    return figure


def draw_histograms(table: pd.DataFrame, marks: Array, caption: str) -> Figure:
    """Draw a histogram of each column, with a dashed line at its element of ``marks``."""
    total = table.shape[1]
    count = min(total, _MOST_HISTOGRAMS)
    figure, places = _side_by_side(count)
    for axes, (label, column), mark in zip(places, table.items(), marks):
        _draw_replicates(axes, column.to_numpy(), mark)
        set_title(axes, str(label))
    if count < total:
        caption += f"\nThe first {count} of {total} elements"
    set_caption(figure, caption)
    return figure


def draw_coverage(
    record: StudyRecord, chosen: Sequence[int], truth: int, level: float, note: str
) -> Figure:
    """Draw the coverage of each kind of interval against n. The arguments are as for ``panels``."""
    cells = [cell for cell in record.cells() if cell.truth == truth]
    cells.sort(key=lambda cell: cell.n)
    sizes = np.array([cell.n for cell in cells])
    figure, places = _side_by_side(len(chosen))
    for j, axes in zip(chosen, places):
        by_size = [coverages(record, cell, j, level) for cell in cells]
        for k, method in enumerate(by_size[0]):
            rates, errors = np.transpose([measures[method] for measures in by_size])
            _draw_rates(axes, sizes * _STAGGER**k, rates, errors, k, label=_method_name(method))
        axes.axhline(level, **_REFERENCE_LINE)
        axes.set_xscale("log")
        axes.set_xticks(sizes, map(str, sizes))
        axes.minorticks_off()
        axes.set_xlabel("n")
        set_title(axes, record.layout.labels[j])
    handles, labels = places[0].get_legend_handles_labels()
    figure.legend(handles, labels, loc="outside upper center", ncols=3, frameon=False, fontsize=9)
    caption = f"Coverage of {100 * level:g}% intervals, with 95% Monte Carlo error bars"
    set_caption(figure, caption + note)
    return figure


def draw_power(table: pd.DataFrame, alpha: float, null: str) -> Figure:
    """Draw the rate of rejection against the truth, or against n if there is only one truth.

    ``table`` is from ``study_tables.power``, and ``null`` is the hypothesis in words.
    """
    table = table.reset_index()
    methods = [c for c in table.columns if c.startswith("power_") and not c.endswith("_mcse")]
    along = _power_abscissa(table)
    curves = {"": table}
    if along != "n":
        curves = {f", n = {n}": rows for n, rows in table.groupby("n")}

    figure, (axes,) = _grid(1, 1)
    for colour, (suffix, rows) in enumerate(curves.items()):
        rows = rows.sort_values(along)
        for k, (method, line_style) in enumerate(zip(methods, cycle(_LINE_STYLES))):
            label = _method_name(method.removeprefix("power_")) + suffix
            style = {"label": label, "color": f"C{colour}", "linestyle": line_style}
            _draw_rates(axes, rows[along], rows[method], rows[f"{method}_mcse"], k, **style)
    axes.axhline(alpha, color=FAINT, linewidth=0.9, zorder=0)
    axes.set(ylim=(0, 1.02), ylabel="share rejected")
    axes.set_xlabel(along, parse_math=False)
    set_title(axes, f"Tests of {null} at level {alpha:g}")
    figure.set_figwidth(7.5)
    figure.legend(loc="outside right center", frameon=False, fontsize=8)
    return figure


def _power_abscissa(table: pd.DataFrame) -> str:
    """Return the first tested element that varies, or else the truth's number, or else n."""
    for column in table.columns:
        if column.startswith("true ") and table[column].nunique() > 1:
            return column
    return "truth" if "truth" in table else "n"


def _method_name(method: str) -> str:
    return "likelihood ratio" if method == "lr" else f"Wald, {method}"


def _draw_rates(
    axes: Axes, x: ArrayLike, rates: ArrayLike, errors: ArrayLike, k: int, **style: Any
) -> None:
    """Draw the k-th method's rates, with 95% Monte Carlo error bars."""
    marker = _MARKERS[k % len(_MARKERS)]
    half_widths = 1.96 * np.asarray(errors)
    axes.errorbar(x, rates, half_widths, marker=marker, markersize=4, linewidth=1.1, **style)


def _grid(down: int, across: int) -> tuple[Figure, list[Axes]]:
    """Return a new figure and its panels, row by row."""
    row_height = 2.1 if down > 1 else 2.9
    size = (max(0.6 + 2.7 * across, 5.5), 0.9 + row_height * down)
    figure, grid = plt.subplots(down, across, figsize=size, squeeze=False, layout="constrained")
    for axes in grid.flat:
        axes.spines[["top", "right"]].set_visible(False)
        axes.tick_params(labelsize=8)
        axes.locator_params(nbins=5)
    return figure, list(grid.flat)


def _side_by_side(count: int) -> tuple[Figure, list[Axes]]:
    """Return a new figure with ``count`` panels, in as few rows as will hold them."""
    down = ceil(count / _MOST_ACROSS)
    figure, places = _grid(down, ceil(count / down))
    for spare in places[count:]:
        spare.remove()
    return figure, places[:count]


def _remark(axes: Axes, text: str) -> None:
    """Write small text in a panel's upper right corner."""
    axes.text(0.98, 0.97, text, fontsize=7, ha="right", va="top", transform=axes.transAxes)


def _draw_replicates(
    axes: Axes, estimates: Array, mark: float, centre: float = 0, sd: float = np.nan
) -> None:
    """Draw a histogram, a dashed line at ``mark``, and a normal curve if ``sd`` is finite."""
    x = estimates[np.isfinite(estimates)]
    remarks = []
    if x.size:
        low, high = _range_without_outliers(x)
        edges = _bin_edges(x, low, high)
        counts, _ = np.histogram(x, edges)
        axes.stairs(counts / np.diff(edges) / x.size, edges, fill=True, color=ESTIMATES, alpha=0.55)
        outliers = x.size - counts.sum()
        if outliers:
            remarks.append(f"{outliers:,} off the axis")
        if np.isfinite(sd):
            reach = _CURVE_REACH * sd
            grid = np.linspace(min(low, centre - reach), max(high, centre + reach), _CURVE_POINTS)
            axes.plot(grid, stats.norm.pdf(grid, centre, sd), color=ALARM, linewidth=1.4)
    if x.size < estimates.size:
        remarks.append(f"{estimates.size - x.size:,} with no estimate")
    axes.axvline(mark, **_REFERENCE_LINE)
    axes.set_yticks([])
    axes.spines["left"].set_visible(False)
    _remark(axes, "\n".join(remarks))


def _range_without_outliers(x: Array) -> tuple[float, float]:
    least, lower_quartile, upper_quartile, greatest = np.quantile(x, [0, 0.25, 0.75, 1])
    if lower_quartile == upper_quartile:
        return least, greatest
    reach = _FENCE * (upper_quartile - lower_quartile)
    return max(least, lower_quartile - reach), min(greatest, upper_quartile + reach)


def _bin_edges(x: Array, low: float, high: float) -> Array:
    """Return equal bins for the values in a range, or one for each point of a lattice."""
    distinct = np.unique(x[(x >= low) & (x <= high)])
    is_lattice = 1 < len(distinct) < min(_MOST_LATTICE_POINTS, x.size / _FEWEST_REPEATS)
    if is_lattice:
        middles = (distinct[1:] + distinct[:-1]) / 2
        return np.r_[2 * distinct[0] - middles[0], middles, 2 * distinct[-1] - middles[-1]]
    bars = int(np.clip(np.sqrt(x.size), _FEWEST_BARS, _MOST_BARS))
    return np.histogram_bin_edges(distinct, bars)


def _draw_estimate_histogram(axes: Axes, cell: Cell, j: int) -> None:
    _draw_replicates(axes, cell.finite(j), cell["true"][j], cell["limit"][j], cell["limit_sd"][j])


def _draw_estimate_quantiles(axes: Axes, cell: Cell, j: int) -> None:
    """Draw a normal Q-Q plot.

    The band is pointwise: the k-th smallest of n uniform values is Beta(k, n + 1 - k).
    """
    estimates = cell.finite(j)
    x = np.sort(estimates[np.isfinite(estimates)])
    if x.size < 2:
        _remark(axes, "no estimates")
        return
    centre = cell["limit"][j]
    sd = cell["limit_sd"][j]
    if not np.isfinite(sd):
        centre = x.mean()
        sd = x.std() or 1.0
        _remark(axes, "no normal limit:\nown mean and SD")

    # Ranks that are evenly spaced on the normal scale keep every point in the tails.
    lowest = stats.norm.ppf(0.5 / x.size)
    probabilities = stats.norm.cdf(np.linspace(lowest, -lowest, _MOST_QUANTILES))
    ranks = np.unique(np.rint(probabilities * x.size - 0.5).astype(int))
    normal = stats.norm.ppf((ranks + 0.5) / x.size)
    below, above = stats.norm.ppf(stats.beta.ppf([[0.025], [0.975]], ranks + 1, x.size - ranks))
    axes.fill_between(normal, below, above, color=FAINT, alpha=0.6, linewidth=0)
    axes.plot(normal, normal, color=ALARM, linewidth=1)
    axes.plot(normal, (x[ranks] - centre) / sd, ".", color=ESTIMATES, markersize=3)


def _draw_score_curves(axes: Axes, cell: Cell, j: int) -> None:
    values, *curves = cell["curves"][:, :, j]
    if np.isnan(curves).all():
        _remark(axes, "no score")
        return
    axes.plot(values, np.transpose(curves), color=ESTIMATES, linewidth=0.7, alpha=0.6)
    axes.axhline(0, color=REFERENCE, linewidth=0.9)
    axes.axvline(cell["true"][j], **_REFERENCE_LINE)


# For each kind of plot that ``panels`` draws: what draws one panel, and the caption.
_KINDS: dict[str, tuple[Callable[[Axes, Cell, int], None], str]] = {
    "histogram": (
        _draw_estimate_histogram,
        "Estimates, their normal limit (curve) and the truth (dashed)",
    ),
    "qq": (
        _draw_estimate_quantiles,
        "Standardised estimates against normal quantiles, with a 95% band",
    ),
    "scores": (
        _draw_score_curves,
        "Scores of single replicates, as one parameter leaves the truth (dashed)",
    ),
}
