"""A study's plots. Each has a row of panels for each element, or one panel for each.

Throughout, ``j`` is the position of an element in the study's layout.
"""

from collections.abc import Callable, Sequence
from itertools import product
from math import ceil
from typing import Any

import numpy as np
import pandas as pd
from matplotlib import pyplot as plt
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from numpy.typing import ArrayLike
from scipy import stats

from ppmle.core.likelihood import Array
from ppmle.core.options import ML
from ppmle.records.study import Cell, StudyRecord
from ppmle.report.panels import ALARM, ESTIMATES, FAINT, GUIDE, REFERENCE, set_caption, set_title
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
_LINE_HEIGHT = 0.075  # of a remark, as a share of its panel
_LEGEND_INCHES = 1.7  # the width of one entry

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
    groups = [cells for cells in record.side_by_side() if cells[0].truth == truth]
    overlaid = bool(record.estimators) and kind in _OVERLAYS
    if len(groups) > 1:
        figure, places = _grid(len(chosen), len(groups))
    else:
        figure, places = _side_by_side(len(chosen))
    for (j, cells), axes in zip(product(chosen, groups), places):
        if overlaid:
            overlay, caption = _OVERLAYS[kind]
            overlay(axes, cells, j)
        else:
            draw(axes, _of_the_mle(record, cells), j)
        set_title(axes, f"{record.layout.labels[j]}, n = {cells[0].n}")
    if overlaid:
        _add_legend(figure, _estimator_keys(record))
    set_caption(figure, caption + note)
    return figure


def _of_the_mle(record: StudyRecord, cells: Sequence[Cell]) -> Cell:
    """Return the MLE's cell, or the only one."""
    rules = list(record.estimators.values())
    return cells[rules.index(ML) if rules else 0]


def _colour(position: int) -> str:
    return f"C{position}"


def _estimator_keys(record: StudyRecord) -> list[tuple[str, Artist]]:
    return [(name, Line2D([], [], color=_colour(e))) for e, name in enumerate(record.estimators)]


def _add_legend(figure: Figure, keys: Sequence[tuple[str, Artist]]) -> None:
    """Put a legend above the panels. Its labels are set afterwards, since they are the user's."""
    labels, handles = zip(*keys)
    columns = min(len(labels), int(figure.get_figwidth() / _LEGEND_INCHES))
    legend = figure.legend(
        handles,
        [""] * len(labels),
        loc="outside upper center",
        ncols=columns,
        frameon=False,
        fontsize=9,
    )
    for text, label in zip(legend.get_texts(), labels):
        text.set(text=label, parse_math=False)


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
    groups = [cells for cells in record.side_by_side() if cells[0].truth == truth]
    groups.sort(key=lambda cells: cells[0].n)
    sizes = np.array([cells[0].n for cells in groups])
    methods = list(coverages(record, groups[0][0], 0, level))
    figure, places = _side_by_side(len(chosen))
    for j, axes in zip(chosen, places):
        drawn = 0
        for e, cells in enumerate(zip(*groups)):
            by_size = [coverages(record, cell, j, level) for cell in cells]
            for k, method in enumerate(methods):
                rates, errors = np.transpose([measures[method] for measures in by_size])
                style: dict[str, Any] = {"label": _method_name(method)}
                if record.estimators:
                    if np.isnan(rates).all():
                        continue
                    style = {"color": _colour(e), "linestyle": _method_style(k)["linestyle"]}
                _draw_rates(axes, sizes * _STAGGER**drawn, rates, errors, k, **style)
                drawn += 1
        axes.axhline(level, **_REFERENCE_LINE)
        axes.set_xscale("log")
        axes.set_xticks(sizes, map(str, sizes))
        axes.minorticks_off()
        axes.set_xlabel("n")
        set_title(axes, record.layout.labels[j])
    if record.estimators:
        _add_legend(figure, _estimator_keys(record) + _method_keys(methods))
    else:
        handles, labels = places[0].get_legend_handles_labels()
        _add_legend(figure, list(zip(labels, handles)))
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
    if "estimator" in table:
        curves = {f", {name}": rows for name, rows in table.groupby("estimator", sort=False)}
    if along != "n":
        curves = {
            f"{suffix}, n = {n}": rows
            for suffix, own in curves.items()
            for n, rows in own.groupby("n")
        }

    figure, (axes,) = _grid(1, 1)
    for colour, (suffix, rows) in enumerate(curves.items()):
        rows = rows.sort_values(along)
        for k, method in enumerate(methods):
            if "estimator" in table and rows[method].isna().all():
                continue
            line_style = _method_style(k)["linestyle"]
            label = _method_name(method.removeprefix("power_")) + suffix
            style = {"label": label, "color": f"C{colour}", "linestyle": line_style}
            _draw_rates(axes, rows[along], rows[method], rows[f"{method}_mcse"], k, **style)
    axes.axhline(alpha, color=FAINT, linewidth=0.9, zorder=0)
    axes.set(ylim=(0, 1.02), ylabel="share rejected")
    axes.set_xlabel(along, parse_math=False)
    set_title(axes, f"Tests of {null} at level {alpha:g}")
    figure.set_figwidth(7.5)
    legend = figure.legend(loc="outside right center", frameon=False, fontsize=8)
    for text in legend.get_texts():
        text.set_parse_math(False)
    return figure


def _power_abscissa(table: pd.DataFrame) -> str:
    """Return the first tested element that varies, or else the truth's number, or else n."""
    for column in table.columns:
        if column.startswith("true ") and table[column].nunique() > 1:
            return column
    return "truth" if "truth" in table else "n"


def _method_name(method: str) -> str:
    return {"lr": "likelihood ratio", "rstar": "r*"}.get(method, f"Wald, {method}")


def _method_style(k: int) -> dict[str, Any]:
    return {"marker": _MARKERS[k % len(_MARKERS)], "linestyle": _LINE_STYLES[k % len(_LINE_STYLES)]}


def _method_keys(methods: Sequence[str]) -> list[tuple[str, Artist]]:
    return [
        (_method_name(method), Line2D([], [], color=GUIDE, markersize=4, **_method_style(k)))
        for k, method in enumerate(methods)
    ]


def _draw_rates(
    axes: Axes, x: ArrayLike, rates: ArrayLike, errors: ArrayLike, k: int, **style: Any
) -> None:
    """Draw the k-th method's rates, with 95% Monte Carlo error bars that stay between 0 and 1."""
    marker = _MARKERS[k % len(_MARKERS)]
    half_widths = 1.96 * np.asarray(errors)
    shares = np.asarray(rates)
    reach = np.minimum(half_widths, [shares, 1 - shares])
    axes.errorbar(x, rates, reach, marker=marker, markersize=4, linewidth=1.1, **style)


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
    axes.text(
        0.98,
        0.97,
        text,
        fontsize=7,
        ha="right",
        va="top",
        transform=axes.transAxes,
        parse_math=False,
    )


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


def _bin_edges(x: Array, low: float, high: float, samples: int = 1) -> Array:
    """Return equal bins for some pooled samples in a range, or one for each point of a lattice."""
    distinct = np.unique(x[(x >= low) & (x <= high)])
    is_lattice = 1 < len(distinct) < min(_MOST_LATTICE_POINTS, x.size / _FEWEST_REPEATS)
    if is_lattice:
        middles = (distinct[1:] + distinct[:-1]) / 2
        return np.r_[2 * distinct[0] - middles[0], middles, 2 * distinct[-1] - middles[-1]]
    bars = int(np.clip(np.sqrt(x.size / samples), _FEWEST_BARS, _MOST_BARS))
    return np.histogram_bin_edges(distinct, bars)


def _draw_estimate_histogram(axes: Axes, cell: Cell, j: int) -> None:
    _draw_replicates(axes, cell.finite(j), cell["true"][j], cell["limit"][j], cell["limit_sd"][j])


def _finite_estimates(cell: Cell, j: int) -> Array:
    estimates = cell.finite(j)
    return np.sort(estimates[np.isfinite(estimates)])


def _overlay_histograms(axes: Axes, cells: Sequence[Cell], j: int) -> None:
    """Draw each estimator's histogram as an outline, on the same bins.

    Its area is the share of all the replicates that it shows.
    """
    samples = [_finite_estimates(cell, j) for cell in cells]
    replicates = len(cells[0]["status"])
    ranges = [_range_without_outliers(x) for x in samples if x.size]
    remarks = []
    if ranges:
        low, high = np.min(ranges), np.max(ranges)
        edges = _bin_edges(np.concatenate(samples), low, high, len(ranges))
        for e, (cell, x) in enumerate(zip(cells, samples)):
            if not x.size:
                remarks.append(f"{cell.estimator}: no estimates")
                continue
            counts, _ = np.histogram(x, edges)
            heights = counts / np.diff(edges) / replicates
            axes.stairs(heights, edges, fill=True, color=_colour(e), alpha=0.12)
            axes.stairs(heights, edges, color=_colour(e), linewidth=1.2)
            if counts.sum() < x.size:
                remarks.append(f"{cell.estimator}: {x.size - counts.sum():,} off the axis")
            if x.size < replicates:
                remarks.append(f"{cell.estimator}: {replicates - x.size:,} with no estimate")
    headroom = min(_LINE_HEIGHT * len(remarks), 0.5)
    axes.set_ylim(0, axes.get_ylim()[1] / (1 - headroom))
    axes.axvline(cells[0]["true"][j], ymax=1 - headroom, **_REFERENCE_LINE)
    axes.set_yticks([])
    axes.spines["left"].set_visible(False)
    _remark(axes, "\n".join(remarks))


def _draw_estimate_quantiles(axes: Axes, cell: Cell, j: int) -> None:
    _draw_quantiles(axes, [cell], j, [ESTIMATES], ALARM)


def _overlay_quantiles(axes: Axes, cells: Sequence[Cell], j: int) -> None:
    _draw_quantiles(axes, cells, j, list(map(_colour, range(len(cells)))), REFERENCE)


def _draw_quantiles(
    axes: Axes, cells: Sequence[Cell], j: int, colours: Sequence[str], line_colour: str
) -> None:
    """Draw a normal Q-Q plot, with every estimator on one scale.

    The band is pointwise: the k-th smallest of n uniform values is Beta(k, n + 1 - k).
    """
    samples = [_finite_estimates(cell, j) for cell in cells]
    largest = max(samples, key=len)
    if largest.size < 2:
        _remark(axes, "no estimates")
        return
    limits = [(cell["limit"][j], cell["limit_sd"][j]) for cell in cells]
    limits = [(centre, sd) for centre, sd in limits if np.isfinite(sd)]
    if limits:
        centre, sd = limits[0]
    else:
        pooled = np.concatenate(samples)
        centre = pooled.mean()
        sd = pooled.std() or 1.0
        _remark(axes, f"no normal limit:\n{'pooled' if len(cells) > 1 else 'own'} mean and SD")

    ranks, normal = _normal_scores(largest.size)
    uniform = stats.beta.ppf([[0.025], [0.975]], ranks + 1, largest.size - ranks)
    below, above = stats.norm.ppf(uniform)
    axes.fill_between(normal, below, above, color=FAINT, alpha=0.6, linewidth=0)
    axes.plot(normal, normal, color=line_colour, linewidth=1)
    for x, colour in zip(samples, colours):
        if x.size:
            ranks, normal = _normal_scores(x.size)
            axes.plot(normal, (x[ranks] - centre) / sd, ".", color=colour, markersize=3)


def _normal_scores(count: int) -> tuple[Array, Array]:
    """Return ranks that are evenly spaced on the normal scale, and so keep all of the tails."""
    lowest = stats.norm.ppf(0.5 / count)
    probabilities = stats.norm.cdf(np.linspace(lowest, -lowest, _MOST_QUANTILES))
    ranks = np.unique(np.rint(probabilities * count - 0.5).astype(int))
    return ranks, stats.norm.ppf((ranks + 0.5) / count)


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

# The same for several estimators. The scores are those of the MLE alone.
_OVERLAYS: dict[str, tuple[Callable[[Axes, Sequence[Cell], int], None], str]] = {
    "histogram": (_overlay_histograms, "Estimates from the same data sets, and the truth (dashed)"),
    "qq": (
        _overlay_quantiles,
        "Estimates, all standardised alike, against normal quantiles",
    ),
}
