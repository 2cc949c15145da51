"""A study's plots. Each has a row of panels for each element, or one panel for each."""

from collections.abc import Callable, Sequence
from math import ceil
from typing import Any

import numpy as np
import pandas as pd
from matplotlib import pyplot as plt
from matplotlib.figure import Figure
from scipy import stats

from ppmle.records.study import Cell, StudyRecord
from ppmle.report.study_tables import coverages

MOST_ROWS = 8
_BLUE, _ORANGE, _INK, _GREY = "#1f6fb2", "#c2410c", "#222222", "#bbbbbb"
_MARKERS = "os^Dvx"
_QUANTILES = 400


def _grid(down: int, across: int) -> tuple[Figure, Any]:
    size = (max(0.6 + 2.7 * across, 5.5), 0.9 + (2.1 if down > 1 else 2.9) * down)
    figure, grid = plt.subplots(down, across, figsize=size, squeeze=False, layout="constrained")
    for axes in grid.flat:
        axes.spines[["top", "right"]].set_visible(False)
        axes.tick_params(labelsize=8)
        axes.locator_params(nbins=5)
    return figure, grid


def _side_by_side(count: int) -> tuple[Figure, Any]:
    down = ceil(count / 4)
    figure, grid = _grid(down, ceil(count / down))
    for axes in grid.flat[count:]:
        axes.remove()
    return figure, grid.flat[:count]


def _remark(axes: Any, text: str) -> None:
    axes.text(0.98, 0.97, text, fontsize=7, ha="right", va="top", transform=axes.transAxes)


def _bars(axes: Any, every: np.ndarray, true: float, centre: float = 0, sd: float = np.nan) -> None:
    x, remarks = every[np.isfinite(every)], []
    if x.size:
        # A few wild estimates would leave the rest in one bar.
        low, first, third, high = np.quantile(x, [0, 0.25, 0.75, 1])
        if third > first:
            low, high = (
                max(low, first - 4 * (third - first)),
                min(high, third + 4 * (third - first)),
            )
        distinct = np.unique(x[(x >= low) & (x <= high)])
        bins = np.histogram_bin_edges(distinct, int(np.clip(np.sqrt(x.size), 8, 50)))
        if 1 < len(distinct) < min(40, x.size / 4):  # a lattice: one bar for each of its points
            middles = (distinct[1:] + distinct[:-1]) / 2
            bins = np.r_[2 * distinct[0] - middles[0], middles, 2 * distinct[-1] - middles[-1]]
        heights = np.histogram(x, bins)[0]
        axes.stairs(heights / np.diff(bins) / x.size, bins, fill=True, color=_BLUE, alpha=0.55)
        if beyond := x.size - heights.sum():
            remarks.append(f"{beyond:,} off the axis")
        if np.isfinite(sd):
            at = np.linspace(min(low, centre - 3 * sd), max(high, centre + 3 * sd), 300)
            axes.plot(at, stats.norm.pdf(at, centre, sd), color=_ORANGE, linewidth=1.4)
    if x.size < every.size:
        remarks.append(f"{every.size - x.size:,} with no estimate")
    axes.axvline(true, color=_INK, linewidth=0.9, linestyle="--")
    axes.set_yticks([])
    axes.spines["left"].set_visible(False)
    _remark(axes, "\n".join(remarks))


def _histogram(axes: Any, cell: Cell, j: int) -> None:
    _bars(axes, cell.finite(j), cell["true"][j], cell["limit"][j], cell["limit_sd"][j])


def histograms(table: pd.DataFrame, marks: np.ndarray, caption: str) -> Figure:
    """Draw a histogram of each column, with a mark on each."""
    count = min(table.shape[1], 2 * MOST_ROWS)
    figure, places = _side_by_side(count)
    for axes, (label, column), mark in zip(places, table.items(), marks):
        _bars(axes, column.to_numpy(), mark)
        axes.set_title(label, fontsize=10, parse_math=False)
    note = f"\nThe first {count} of {table.shape[1]} elements" * (count < table.shape[1])
    figure.supxlabel(caption + note, fontsize=9)
    return figure


def _quantiles(axes: Any, cell: Cell, j: int) -> None:
    x = np.sort(cell.finite(j))
    x, centre, sd = x[np.isfinite(x)], cell["limit"][j], cell["limit_sd"][j]
    if x.size < 2:
        return _remark(axes, "no estimates")
    if not np.isfinite(sd):
        centre, sd = x.mean(), x.std() or 1.0
        _remark(axes, "no normal limit:\nown mean and SD")
    edge = stats.norm.ppf(0.5 / x.size)
    even = stats.norm.cdf(np.linspace(edge, -edge, _QUANTILES))
    ranks = np.unique(np.rint(even * x.size - 0.5).astype(int))
    normal = stats.norm.ppf((ranks + 0.5) / x.size)
    band = stats.norm.ppf(stats.beta.ppf([[0.025], [0.975]], ranks + 1, x.size - ranks))
    axes.fill_between(normal, *band, color=_GREY, alpha=0.6, linewidth=0)
    axes.plot(normal, normal, color=_ORANGE, linewidth=1)
    axes.plot(normal, (x[ranks] - centre) / sd, ".", color=_BLUE, markersize=3)


def _scores(axes: Any, cell: Cell, j: int) -> None:
    at, *curves = cell["curves"][:, :, j]
    if np.isnan(curves).all():
        return _remark(axes, "no score")
    axes.plot(at, np.transpose(curves), color=_BLUE, linewidth=0.7, alpha=0.6)
    axes.axhline(0, color=_INK, linewidth=0.9)
    axes.axvline(cell["true"][j], color=_INK, linewidth=0.9, linestyle="--")


PANELS: dict[str, tuple[Callable[[Any, Cell, int], None], str]] = {
    "histogram": (_histogram, "Estimates, their normal limit (curve) and the truth (dashed)"),
    "qq": (_quantiles, "Standardised estimates against normal quantiles, with a 95% band"),
    "scores": (_scores, "Scores of single replicates, as one parameter leaves the truth (dashed)"),
}


def panels(record: StudyRecord, kind: str, chosen: Sequence[int], truth: int, note: str) -> Figure:
    """Draw a panel for each element at each n."""
    cells, (draw, caption) = [c for c in record.cells() if c.truth == truth], PANELS[kind]
    figure, grid = _grid(len(chosen), len(cells)) if cells[1:] else _side_by_side(len(chosen))
    places = iter(grid.flat)
    for j in chosen:
        for cell, axes in zip(cells, places):
            draw(axes, cell, j)
            title = f"{record.layout.labels[j]}, n = {cell.n}"
            axes.set_title(title, fontsize=10, parse_math=False)
    figure.supxlabel(caption + note, fontsize=9)
    return figure


def _label(method: str) -> str:
    return "likelihood ratio" if method == "lr" else f"Wald, {method}"


def _rates(axes: Any, at: Any, rates: Any, errors: Any, k: int, **style: Any) -> None:
    options = {"marker": _MARKERS[k % len(_MARKERS)], "markersize": 4, "linewidth": 1.1, **style}
    axes.errorbar(at, rates, 1.96 * np.asarray(errors), **options)


def coverage(
    record: StudyRecord, chosen: Sequence[int], truth: int, level: float, note: str
) -> Figure:
    """Draw the coverage of each kind of interval against n."""
    cells = sorted((c for c in record.cells() if c.truth == truth), key=lambda cell: cell.n)
    figure, grid = _side_by_side(len(chosen))
    sizes = np.array([cell.n for cell in cells])
    for j, axes in zip(chosen, grid.flat):
        found = [coverages(record, cell, j, level) for cell in cells]
        for k, method in enumerate(found[0]):
            rates, errors = np.transpose([measures[method] for measures in found])
            _rates(axes, sizes * 1.03**k, rates, errors, k, label=_label(method))
        axes.axhline(level, color=_INK, linewidth=0.9, linestyle="--")
        axes.set_xscale("log")
        axes.set_xticks(sizes, map(str, sizes))
        axes.minorticks_off()
        axes.set_xlabel("n")
        axes.set_title(record.layout.labels[j], fontsize=10, parse_math=False)
    handles, labels = grid[0].get_legend_handles_labels()
    figure.legend(handles, labels, loc="outside upper center", ncols=3, frameon=False, fontsize=9)
    caption = f"Coverage of {100 * level:g}% intervals, with 95% Monte Carlo error bars"
    figure.supxlabel(caption + note, fontsize=9)
    return figure


def power(table: pd.DataFrame, alpha: float, null: str) -> Figure:
    """Draw the rate of rejection against the truth, or against n if there is only one truth."""
    figure, grid = _grid(1, 1)
    axes, table = grid[0, 0], table.reset_index()
    methods = [c for c in table.columns if c.startswith("power_") and not c.endswith("_mcse")]
    moving = [c for c in table.columns if c.startswith("true ") and table[c].nunique() > 1]
    along = moving[0] if moving else "truth" if "truth" in table else "n"
    lines = [("", table)] if along == "n" else [(f", n = {n}", t) for n, t in table.groupby("n")]
    for colour, (name, part) in enumerate(lines):
        part = part.sort_values(along)
        for k, method in enumerate(methods):
            label = _label(method.removeprefix("power_")) + name
            style = {"color": f"C{colour}", "linestyle": ("-", "--", ":", "-.")[k % 4]}
            _rates(axes, part[along], part[method], part[f"{method}_mcse"], k, label=label, **style)
    axes.axhline(alpha, color=_GREY, linewidth=0.9, zorder=0)
    axes.set(ylim=(0, 1.02), ylabel="share rejected")
    axes.set_xlabel(along, parse_math=False)
    axes.set_title(f"Tests of {null} at level {alpha:g}", fontsize=10, parse_math=False)
    figure.set_figwidth(7.5)
    figure.legend(loc="outside right center", frameon=False, fontsize=8)
    return figure
