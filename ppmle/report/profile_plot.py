"""Plots of profile likelihoods and of their contours."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from ppmle.report.panels import ALARM, GUIDE, MODEL, label, panels
from ppmle.report.profile_record import Contour, Profile

_TALLEST = 1.75  # in cut-offs


def draw_profiles(profiles: Sequence[Profile], axes: Any = None) -> Figure:
    """Draw a panel for each profile."""
    alone = len(profiles) == 1
    figure, made = panels(len(profiles), axes, (5.2, 3.8) if alone else (3.1, 2.6))
    for panel, profile in zip(made, profiles):
        _draw(panel, profile)
        first = axes is not None or panel.get_subplotspec().is_first_col()  # type: ignore[union-attr]
        label(panel, profile.name, "2 × drop in log L" if first else None, 50 if alone else 32)
    if axes is not None:
        made[0].legend(frameon=False, fontsize=8, loc="upper center")
    else:
        entries = {line.get_label(): line for panel in made for line in panel.lines}
        lines = [line for name, line in entries.items() if not str(name).startswith("_")]
        figure.legend(handles=lines, loc="outside upper center", ncols=3, frameon=False)
    return figure


def _draw(axes: Axes, profile: Profile) -> None:
    values, deviance, top = profile.values, profile.deviance, _TALLEST * profile.cutoff
    whole = len(values) > 0 and (values % 1 == 0).all()
    axes.plot(values, deviance, "o-" if whole else "-", color=MODEL, markersize=3, label="profile")
    if profile.se > 0 and len(values):
        grid = np.linspace(values.min(), values.max(), 200)
        parabola = ((grid - profile.estimate) / profile.se) ** 2
        axes.plot(grid, parabola, "--", color=GUIDE, linewidth=1, label="quadratic")
    cutoff = f"{100 * profile.level:g}% cut-off"
    axes.axhline(profile.cutoff, color=ALARM, linewidth=0.9, label=cutoff)
    for limit, end, side in (
        (profile.lower, profile.lower_end, 0),
        (profile.upper, profile.upper_end, 1),
    ):
        if np.isfinite(limit):
            height = top if end == "bound" else profile.cutoff
            axes.plot([limit, limit], [0, height], ":", color=ALARM, linewidth=1)
        if end != "found":
            note = {"bound": "bound", "infinite": "no limit", "failed": "not found"}[end]
            place, align = (0.92, "right") if side else (0.08, "left")
            axes.text(
                place, 0.62, note, transform=axes.transAxes, ha=align, color=ALARM, fontsize=9
            )
    axes.set_ylim(-0.02 * top, top)
    if len(values) and values.min() > 0 and values.max() > 100 * values.min() and not whole:
        axes.set_xscale("log")
    else:
        axes.locator_params(axis="x", nbins=4)


def draw_contour(contour: Contour, axes: Any = None) -> Figure:
    """Draw each region's outline and its ellipse."""
    figure, (panel,) = panels(1, axes, (5.4, 4.6))
    angle = np.linspace(0, 2 * np.pi, 200)
    shades = np.linspace(1.0, 0.45, len(contour.levels))
    for level, cutoff, points, shade in zip(
        contour.levels, contour.cutoffs, contour.points, shades
    ):
        closed = np.vstack([points, points[:1]])
        panel.plot(*closed.T, color=MODEL, alpha=shade, label=f"{100 * level:g}%")
        if np.isfinite(closed).all():
            panel.fill(*closed.T, color=MODEL, alpha=0.08, linewidth=0)
        if np.isfinite(contour.cov).all():
            sd = np.sqrt(np.diag(contour.cov))
            turn = np.arccos(np.clip(contour.cov[0, 1] / sd.prod(), -1, 1))
            ellipse = contour.estimate + np.sqrt(cutoff) * sd * np.cos(angle[:, None] - [0, turn])
            name = "quadratic" if level == contour.levels[-1] else None
            panel.plot(*ellipse.T, "--", color=GUIDE, linewidth=0.9, label=name)
    panel.plot(*contour.estimate, "+", color=ALARM, markersize=9, label="estimate")
    panel.locator_params(nbins=6)
    label(panel, *contour.names, width=50)
    panel.legend(
        frameon=False,
        fontsize=9,
        ncols=4,
        loc="lower center",
        bbox_to_anchor=(0.5, 1),
        columnspacing=1,
    )
    return figure
