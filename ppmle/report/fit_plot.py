"""The data against the fit, beside a Q-Q plot; or the estimates, where there is no such plot."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator, MaxNLocator, NullFormatter
from scipy.special import ndtri

from ppmle.report.panels import ALARM, DATA, GUIDE, MODEL, label, panels

Data = Mapping[str, np.ndarray]

_MOST_ESTIMATES = 24


def draw_fit(data: Data, axes: Any = None) -> Figure:
    """Draw the arrays of ``inference.plotting.plot_data``."""
    if "estimates" in data:
        return _estimates(data, axes)
    figure, (left, right) = panels(2, axes, (4.6, 3.8))
    (_histogram if "edges" in data else _scatter)(left, data)
    _quantiles(right, data)
    return figure


def _logarithmic(axes: Axes, *which: str) -> None:
    for side in which:
        axes.set(**{f"{side}scale": "log"})
        axis = getattr(axes, f"{side}axis")
        low, high = axis.get_data_interval()
        axis.set_major_formatter("{x:g}")
        axis.set_minor_formatter(NullFormatter())
        if 0 < high < 300 * low:
            axis.set_major_locator(LogLocator(subs=(1, 2, 5)))


def _histogram(axes: Axes, data: Data) -> None:
    edges = data["edges"]
    axes.bar(
        edges[:-1],
        data["counts"],
        np.diff(edges),
        align="edge",
        color=DATA,
        edgecolor="white",
        label="data",
    )
    if "curve" in data:
        axes.plot(data["grid"], data["curve"], color=MODEL, label="fit")
        # A density may be infinite at an edge.
        tallest = max(data["counts"].max(), data["expected"].max())
        axes.set_ylim(0, 1.08 * np.clip(np.nanmax(data["curve"]), tallest, 1.5 * tallest))
    else:
        middles = (edges[1:] + edges[:-1]) / 2
        axes.plot(
            middles, data["expected"], "o-", color=MODEL, markersize=4, linewidth=0.8, label="fit"
        )
    if data["logarithmic"]:
        _logarithmic(axes, "x")
    else:
        axes.xaxis.set_major_locator(MaxNLocator(6, integer=bool(data["whole"])))
    label(axes, data["name"], "count")
    axes.legend(frameon=False)


def _scatter(axes: Axes, data: Data) -> None:
    fitted, observed = data["fitted"], data["observed"]
    axes.plot(
        fitted, observed, "o", color=DATA, markersize=4, alpha=0.8, markeredgewidth=0, label="data"
    )
    ends = [np.nanmin(fitted), np.nanmax(fitted)]
    axes.plot(ends, ends, color=MODEL, label="fit")
    if data["whole"] and len(fitted) >= 30:  # a cloud of counts hides its own mean
        bins = np.array_split(np.argsort(fitted), min(len(fitted) // 10, 10))
        means = np.array([(fitted[rows].mean(), observed[rows].mean()) for rows in bins])
        axes.plot(*means.T, "D", color=ALARM, markersize=4, label="binned means")
    label(axes, "fitted mean" if data["mean"] else "fitted median", data["name"])
    axes.legend(frameon=False)


def _quantiles(axes: Axes, data: Data) -> None:
    x, y = data["theoretical"], data["empirical"]
    axes.plot(x, y, "o", color=MODEL, markersize=3.5, alpha=0.7, markeredgewidth=0)
    ends = [np.nanmin(x), np.nanmax(x)]
    axes.plot(ends, ends, color=GUIDE, linewidth=1, zorder=1)
    if data["residual"]:
        label(axes, "normal quantiles", "quantile residuals")
    else:
        label(axes, "fitted quantiles", data["name"])
        if data["logarithmic"] and ends[0] > 0:
            _logarithmic(axes, "x", "y")


def _estimates(data: Data, axes: Any) -> Figure:
    total = len(data["labels"])
    count = min(total, _MOST_ESTIMATES)
    # Each gets a panel, since their scales differ; in the user's own axes they share one.
    figure, made = panels(max(count, 1) if axes is None else 1, axes, (3.0, 1.5))
    for k in range(count):
        panel, half = made[k % len(made)], ndtri(0.975) * data["errors"][k]
        known = np.isfinite(half)
        face = MODEL if known else "white"
        row = -k * (axes is not None)
        panel.errorbar(
            data["estimates"][k],
            row,
            xerr=half if known else None,
            fmt="o",
            color=MODEL,
            markerfacecolor=face,
        )
        if axes is None:
            label(panel, data["labels"][k], width=30)
            panel.spines["left"].set_visible(False)
            panel.set_yticks([])
            panel.locator_params(axis="x", nbins=4)
    title = f"Estimates with 95% Wald intervals\nstatus {data['status']}"
    title += f"; the first {count} of {total}" * (count < total)
    if axes is None:
        figure.suptitle(title, fontsize=10)
    else:
        made[0].set_yticks(-np.arange(count), data["labels"][:count], parse_math=False)
        made[0].set_title(title, fontsize=10)
    return figure
