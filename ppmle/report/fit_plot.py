"""The data against the fit, beside a Q-Q plot; or the estimates, where there is no such plot."""

from collections.abc import Mapping
from typing import Literal

import numpy as np
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.dates import AutoDateLocator, ConciseDateFormatter
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator, MaxNLocator, NullFormatter

from ppmle.core.likelihood import Array
from ppmle.report.panels import (
    ALARM,
    CUT_OFF,
    DATA,
    GUIDE,
    MODEL,
    NO_LIMITS,
    REFERENCE,
    UserAxes,
    is_cut_off,
    label_axes,
    legend_above,
    panels,
    wald_ends,
)

PlotData = Mapping[str, Array]

_MOST_ESTIMATES = 24  # their panels fill a page
_NARROW_RANGE = 300  # a log axis that spans a smaller ratio needs ticks between the powers of ten
_TALLEST_CURVE = 1.5  # relative to the tallest bar, since a density may be infinite at an edge
_HEADROOM = 1.08  # the top of a histogram's axis, relative to what it must show
_FEWEST_TO_BIN = 30  # counts in a scatter plot, which then give three bins
_ROWS_PER_BIN = 10  # at least, so that a bin's mean is steadier than a count
_MOST_BINS = 10  # enough to show a bend


def draw_fit(data: PlotData, axes: UserAxes = None) -> Figure:
    """Draw the arrays that ``plot_data`` gives, whose keys say which plot they are for.

    With ``estimates``, those are drawn with their intervals. Otherwise the left panel is a
    histogram if there are ``edges``, a series if there are ``steps``, a survival curve if there are
    ``times``, or else a scatter plot. The right one is a Q-Q plot.
    """
    if "estimates" in data:
        return _draw_estimates(data, axes)
    figure, (left, right) = panels(2, axes, (4.6, 3.8))
    if "edges" in data:
        _draw_data_histogram(left, data)
    elif "steps" in data:
        _draw_series(left, data)
    elif "times" in data:
        _draw_survival(left, data)
    else:
        _draw_observed_against_fitted(left, data)
    _draw_data_quantiles(right, data)
    return figure


def _draw_data_histogram(axes: Axes, data: PlotData) -> None:
    edges = data["edges"]
    counts = data["counts"]
    expected = data["expected"]
    widths = np.diff(edges)
    axes.bar(edges[:-1], counts, widths, align="edge", color=DATA, edgecolor="white", label="data")
    if "curve" in data:
        axes.plot(data["grid"], data["curve"], color=MODEL, label="fit")
        tallest_bar = max(counts.max(), expected.max())
        top = np.clip(np.nanmax(data["curve"]), tallest_bar, _TALLEST_CURVE * tallest_bar)
        axes.set_ylim(0, _HEADROOM * top)
    else:
        middles = (edges[1:] + edges[:-1]) / 2
        axes.plot(middles, expected, "o-", color=MODEL, markersize=4, linewidth=0.8, label="fit")
    if data["logarithmic"]:
        axes.set_xscale("log")
        _set_plain_log_ticks(axes.xaxis)
    else:
        axes.xaxis.set_major_locator(MaxNLocator(6, integer=bool(data["integer"])))
    label_axes(axes, data["name"], "count")
    legend_above(axes)


def _draw_series(axes: Axes, data: PlotData) -> None:
    steps = data["steps"]
    band = (steps, data["lower"], data["upper"])
    axes.fill_between(*band, color=MODEL, alpha=0.25, linewidth=0, label="95%, a step ahead")
    axes.plot(steps, data["observed"], ".", color=REFERENCE, markersize=2, zorder=3, label="data")
    axes.plot(steps, data["fitted"], color=MODEL, linewidth=0.8, label="median")
    if steps.dtype.kind == "M":
        locator = AutoDateLocator(maxticks=7, minticks=3)
        axes.xaxis.set(major_locator=locator, major_formatter=ConciseDateFormatter(locator))
    label_axes(axes, data.get("step_name", "step"), data["name"])
    legend_above(axes)


def _draw_survival(axes: Axes, data: PlotData) -> None:
    grid = data["grid"]
    times = np.r_[grid[0], data["times"]]
    survival = np.r_[1.0, data["survival"]]
    axes.step(times, survival, where="post", color=GUIDE, linewidth=1.2, label="Kaplan-Meier")
    style = "steps-post" if data["integer"] else "default"
    axes.plot(grid, data["curve"], color=MODEL, drawstyle=style, label="fit")
    if "lower" in data:
        band = (grid, data["lower"], data["upper"])
        step: Literal["post"] | None = "post" if data["integer"] else None
        axes.fill_between(*band, step=step, color=MODEL, alpha=0.2, linewidth=0, label="95% band")
    axes.set_ylim(0, _HEADROOM)
    label_axes(axes, data["name"], "survival probability")
    legend_above(axes)


def _draw_observed_against_fitted(axes: Axes, data: PlotData) -> None:
    fitted = data["fitted"]
    observed = data["observed"]
    axes.plot(
        fitted, observed, "o", color=DATA, markersize=4, alpha=0.8, markeredgewidth=0, label="data"
    )
    ends = [np.nanmin(fitted), np.nanmax(fitted)]
    axes.plot(ends, ends, color=MODEL, label="fit")
    if data["integer"] and len(fitted) >= _FEWEST_TO_BIN:  # a cloud of counts hides its own mean
        bins = np.array_split(np.argsort(fitted), min(len(fitted) // _ROWS_PER_BIN, _MOST_BINS))
        x = [fitted[rows].mean() for rows in bins]
        y = [observed[rows].mean() for rows in bins]
        axes.plot(x, y, "D", color=ALARM, markersize=4, label="binned means")
    label_axes(axes, "fitted mean" if data["mean"] else "fitted median", data["name"])
    legend_above(axes)


def _draw_data_quantiles(axes: Axes, data: PlotData) -> None:
    x = data["theoretical"]
    y = data["empirical"]
    axes.plot(x, y, "o", color=MODEL, markersize=3.5, alpha=0.7, markeredgewidth=0)
    ends = [np.nanmin(x), np.nanmax(x)]
    axes.plot(ends, ends, color=GUIDE, linewidth=1, zorder=1)
    if data["residual"]:
        label_axes(axes, "normal quantiles", "quantile residuals")
        return
    label_axes(axes, "fitted quantiles", data["name"])
    if data["logarithmic"] and ends[0] > 0:
        axes.set(xscale="log", yscale="log")
        _set_plain_log_ticks(axes.xaxis)
        _set_plain_log_ticks(axes.yaxis)


def _set_plain_log_ticks(axis: Axis) -> None:
    """Label a logarithmic axis with ordinary numbers, rather than with powers of ten."""
    low, high = axis.get_data_interval()
    axis.set_major_formatter("{x:g}")
    axis.set_minor_formatter(NullFormatter())
    if 0 < high < _NARROW_RANGE * low:
        axis.set_major_locator(LogLocator(subs=(1, 2, 5)))


def _draw_estimates(data: PlotData, axes: UserAxes) -> Figure:
    """Give each estimate a panel, since their scales differ; in the user's axes they share one."""
    total = len(data["labels"])
    count = min(total, _MOST_ESTIMATES)
    title = f"Estimates with 95% Wald intervals\nstatus {data['status']}"
    if count < total:
        title += f"; the first {count} of {total}"
    if np.isnan(data["errors"][:count]).any():
        title += "\nHollow where there is no standard error"
    ranges = data.get("ranges", np.tile(NO_LIMITS, (total, 1)))  # 0.1.0 saved none
    if is_cut_off(data["estimates"][:count], data["errors"][:count], ranges[:count]):
        title += f"\n{CUT_OFF}"
    size = (3.0 if count > 1 else 5.0, 1.5 if count > 3 else 2.0)

    if axes is not None:
        figure, (panel,) = panels(1, axes, size)
        for k in range(count):
            _draw_interval(panel, data["estimates"][k], data["errors"][k], ranges[k], height=-k)
        panel.set_yticks(-np.arange(count), data["labels"][:count], parse_math=False)
        panel.set_title(title, fontsize=10)
        return figure

    figure, made = panels(max(count, 1), None, size)
    for k, panel in enumerate(made[:count]):
        _draw_interval(panel, data["estimates"][k], data["errors"][k], ranges[k], height=0)
        label_axes(panel, data["labels"][k], width=30)
        panel.spines["left"].set_visible(False)
        panel.set_yticks([])
        panel.locator_params(axis="x", nbins=4)
    figure.suptitle(title, fontsize=10)
    return figure


def _draw_interval(axes: Axes, estimate: float, se: float, limits: Array, height: int) -> None:
    """Draw an estimate with its Wald interval, or hollow if it has none."""
    has_error = np.isfinite(se)
    if has_error:
        axes.plot(wald_ends(estimate, se, limits), [height, height], color=MODEL)
    axes.plot(estimate, height, "o", color=MODEL, markerfacecolor=MODEL if has_error else "white")
