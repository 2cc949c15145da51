"""What the plots of a fit share: their axes, their colours and their handling of names."""

import textwrap
from math import ceil, sqrt
from typing import Any

import numpy as np
from matplotlib import pyplot as plt
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from ppmle.errors import InputError

DATA, MODEL, GUIDE, ALARM = "#9db4c9", "#1f5f9e", "#777777", "#c2410c"


def panels(count: int, axes: Any, size: tuple[float, float]) -> tuple[Figure, list[Axes]]:
    """Return the user's axes, or a new grid with panels of this size, and their figure."""
    if axes is not None:
        given = list(np.ravel(axes))
        if len(given) < count or not all(isinstance(x, Axes) for x in given):
            raise InputError(f"This plot needs {count} matplotlib axes to draw in.")
        return given[0].figure.figure, given[:count]
    across = count if count <= 3 else min(ceil(sqrt(count)), 5)
    down = ceil(count / across)
    figure = plt.figure(figsize=(size[0] * across, size[1] * down), layout="constrained")
    made = [figure.add_subplot(down, across, k + 1) for k in range(count)]
    for each in made:
        each.spines[["top", "right"]].set_visible(False)
    return figure, made


def name(text: Any, width: int = 40) -> dict[str, Any]:
    """Return the settings of a label with the user's text: wrapped, and never as mathematics."""
    return {
        "text": textwrap.fill(str(text), width, max_lines=3, placeholder="…"),
        "parse_math": False,
    }


def label(axes: Axes, x: Any = None, y: Any = None, width: int = 40) -> None:
    for axis, text in ((axes.xaxis, x), (axes.yaxis, y)):
        if text is not None:
            axis.label.set(**name(text, width))
