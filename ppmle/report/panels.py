"""What the plots share: their axes, their colours and their handling of the user's names.

A name is text even where it holds dollar signs, so it is always drawn with ``parse_math=False``.
"""

import textwrap
from collections.abc import Sequence
from math import ceil, sqrt

import numpy as np
from matplotlib import pyplot as plt
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from numpy.typing import ArrayLike
from scipy.special import ndtri

from ppmle.errors import InputError

UserAxes = Axes | Sequence[Axes] | np.ndarray | None

DATA = "#9db4c9"  # observations
MODEL = "#1f5f9e"  # what a fit says of them
ESTIMATES = "#1f6fb2"  # from replicates, or from other frameworks
ALARM = "#c2410c"  # what the eye should go to first
REFERENCE = "#222222"  # the truth, or the baseline
GUIDE = "#777777"
FAINT = "#bbbbbb"

Z_95 = ndtri(0.975)  # the half-width of a 95% Wald interval, in standard errors

NO_LIMITS = (-np.inf, np.inf)
CUT_OFF = "Intervals are cut off at the ends of the range"

_MOST_IN_ONE_ROW = 3  # any more panels, and a squarer grid suits a page better
_MOST_ACROSS = 5  # any more, and a notebook shrinks the text too far
_MOST_LINES = 3  # of a label, which would otherwise squeeze its panel away


def panels(count: int, axes: UserAxes, size: tuple[float, float]) -> tuple[Figure, list[Axes]]:
    """Return a figure and ``count`` axes in it: the user's, or else a new grid.

    ``size`` is the width and height of each new panel, in inches.
    """
    if axes is not None:
        given = list(np.asarray(axes).flat)
        if len(given) < count or not all(isinstance(x, Axes) for x in given):
            raise InputError(f"This plot needs {count} matplotlib axes to draw in.")
        return given[0].figure.figure, given[:count]  # the axes may be in a subfigure

    across = count if count <= _MOST_IN_ONE_ROW else min(ceil(sqrt(count)), _MOST_ACROSS)
    down = ceil(count / across)
    width, height = size
    figure = plt.figure(figsize=(width * across, height * down), layout="constrained")
    made = [figure.add_subplot(down, across, k + 1) for k in range(count)]
    for panel in made:
        panel.spines[["top", "right"]].set_visible(False)
    return figure, made


def wald_ends(estimate: float, se: float, limits: ArrayLike) -> np.ndarray:
    """Return the two ends of a 95% Wald interval, cut off at the ``limits`` of what it is for."""
    least, greatest = np.asarray(limits)
    return np.clip([estimate - Z_95 * se, estimate + Z_95 * se], least, greatest)


def is_cut_off(estimates: ArrayLike, errors: ArrayLike, ranges: np.ndarray) -> bool:
    """Say whether any of some 95% Wald intervals (..., m) passes its element's range (m, 2)."""
    room = np.minimum(estimates - ranges[:, 0], ranges[:, 1] - estimates)
    return bool((Z_95 * np.asarray(errors) > room).any())


def label_axes(axes: Axes, x: object = None, y: object = None, width: int = 40) -> None:
    """Label either axis or both with the user's text, wrapped at ``width`` characters."""
    for axis, text in ((axes.xaxis, x), (axes.yaxis, y)):
        if text is not None:
            wrapped = textwrap.fill(str(text), width, max_lines=_MOST_LINES, placeholder="…")
            axis.label.set(text=wrapped, parse_math=False)


def legend_above(axes: Axes) -> None:
    """Put a panel's legend above it, where it hides no data and cannot be taken for any."""
    axes.legend(
        frameon=False,
        fontsize=9,
        ncols=4,
        columnspacing=1,
        handletextpad=0.5,
        loc="lower center",
        bbox_to_anchor=(0.5, 1),
    )


def set_title(axes: Axes, text: str) -> None:
    """Put the user's text above a panel."""
    axes.set_title(text, fontsize=10, parse_math=False)


def set_caption(figure: Figure, text: str) -> None:
    """Put a line or two of explanation below all the panels."""
    figure.supxlabel(text, fontsize=9)
