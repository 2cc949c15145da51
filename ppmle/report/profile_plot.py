"""Plots of profile likelihoods and of their contours."""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from ppmle.records.profiles import ContourRecord, ProfileRecord
from ppmle.report.panels import ALARM, GUIDE, MODEL, UserAxes, label_axes, legend_above, panels

_TALLEST = 1.75  # in cut-offs
_LOG_SCALE_FROM = 100  # the ratio of a positive curve's ends
_CURVE_POINTS = 200
_END_NOTES = {"bound": "bound", "infinite": "no limit", "failed": "not found"}


def draw_profiles(profiles: Sequence[ProfileRecord], axes: UserAxes = None) -> Figure:
    """Draw a panel for each profile."""
    alone = len(profiles) == 1
    figure, made = panels(len(profiles), axes, (5.2, 3.8) if alone else (3.1, 2.6))
    for panel, profile in zip(made, profiles):
        _draw_profile(panel, profile)
        place = panel.get_subplotspec()
        is_leftmost = axes is not None or place is None or place.is_first_col()
        y_label = "2 × drop in log L" if is_leftmost else None
        label_axes(panel, profile.name, y_label, 50 if alone else 32)
    if axes is not None:
        made[0].legend(frameon=False, fontsize=8, loc="upper center")
    else:
        entries = {line.get_label(): line for panel in made for line in panel.lines}
        lines = [line for name, line in entries.items() if not str(name).startswith("_")]
        figure.legend(handles=lines, loc="outside upper center", ncols=3, frameon=False)
    return figure


def _draw_profile(axes: Axes, profile: ProfileRecord) -> None:
    values = profile.values
    integer = len(values) > 0 and (values % 1 == 0).all()
    style = "o-" if integer else "-"
    axes.plot(values, profile.deviance, style, color=MODEL, markersize=3, label="profile")
    is_wide = len(values) > 0 and 0 < _LOG_SCALE_FROM * values.min() < values.max()
    is_logarithmic = is_wide and not integer
    if profile.se > 0 and len(values):
        spaced = np.geomspace if is_logarithmic else np.linspace
        grid = spaced(values.min(), values.max(), _CURVE_POINTS)
        parabola = ((grid - profile.estimate) / profile.se) ** 2
        axes.plot(grid, parabola, "--", color=GUIDE, linewidth=1, label="quadratic")
    name = f"{100 * profile.level:g}% cut-off"
    axes.axhline(profile.cutoff, color=ALARM, linewidth=0.9, label=name)
    _mark_limit(axes, profile.lower, profile.lower_end, profile.cutoff, "left")
    _mark_limit(axes, profile.upper, profile.upper_end, profile.cutoff, "right")
    for (_, before), (after, _) in pairwise(profile.pieces):
        axes.axvspan(before, after, color=ALARM, alpha=0.08, linewidth=0)
    top = _TALLEST * profile.cutoff
    axes.set_ylim(-0.02 * top, top)
    if is_logarithmic:
        axes.set_xscale("log")
    else:
        axes.locator_params(axis="x", nbins=4)


def _mark_limit(axes: Axes, limit: float, end: str, cutoff: float, side: str) -> None:
    if np.isfinite(limit):
        height = _TALLEST * cutoff if end == "bound" else cutoff
        axes.plot([limit, limit], [0, height], ":", color=ALARM, linewidth=1)
    if end in _END_NOTES:
        x = 0.08 if side == "left" else 0.92
        note = _END_NOTES[end]
        axes.text(x, 0.62, note, transform=axes.transAxes, ha=side, color=ALARM, fontsize=9)


def draw_contour(contour: ContourRecord, axes: UserAxes = None) -> Figure:
    """Draw each region's outline and its ellipse."""
    figure, (panel,) = panels(1, axes, (5.4, 4.6))
    shades = np.linspace(1.0, 0.45, len(contour.levels))
    for k, level in enumerate(contour.levels):
        closed = np.vstack([contour.points[k], contour.points[k, :1]])
        panel.plot(*closed.T, color=MODEL, alpha=shades[k], label=f"{100 * level:g}%")
        if np.isfinite(closed).all():
            panel.fill(*closed.T, color=MODEL, alpha=0.08, linewidth=0)
        if np.isfinite(contour.cov).all():
            name = "quadratic" if level == contour.levels[-1] else None
            ellipse = _ellipse(contour, contour.cutoffs[k])
            panel.plot(*ellipse.T, "--", color=GUIDE, linewidth=0.9, label=name)
    panel.plot(*contour.estimate, "+", color=ALARM, markersize=9, label="estimate")
    panel.locator_params(nbins=6)
    label_axes(panel, *contour.names, width=50)
    legend_above(panel)
    return figure


def _ellipse(contour: ContourRecord, cutoff: float) -> np.ndarray:
    """Return points (N, 2) on the quadratic approximation's outline: two cosines, out of phase.

    Those that are outside either quantity's range are NaN, and so are not drawn.
    """
    errors = np.sqrt(np.diag(contour.cov))
    phase = np.arccos(np.clip(contour.cov[0, 1] / errors.prod(), -1, 1))
    angles = np.linspace(0, 2 * np.pi, _CURVE_POINTS)
    points = contour.estimate + np.sqrt(cutoff) * errors * np.cos(angles[:, None] - [0, phase])
    least, greatest = contour.ranges.T
    return np.where((least <= points) & (points <= greatest), points, np.nan)
