"""What a model knows, before any search, of where its coordinates may lie."""

from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np

from ppmle.core.likelihood import Array


@dataclass(frozen=True)
class Grid:
    """The values to scan of a coordinate whose maximum may be too narrow to climb to from afar.

    Attributes
    ----------
    coordinate, values
        Its position, and the values in ascending order.
    width_powers
        For the position of a peak: the power (p,) of the peak's width that each coordinate goes
        with. That is 1 for a standard deviation, -2 for a precision, and 0 for a height.
    has_aliases
        For a frequency: values beyond the grid may give the very same curve at the data.
    """

    coordinate: int
    values: Array
    width_powers: Array | None = None
    has_aliases: bool = False


@dataclass(frozen=True)
class StartScales:
    """Numbers in the data's own units, from which starts are made.

    Attributes
    ----------
    common
        Numbers that any coordinate might be near: the data's quantiles, spreads and so on.
    sizes
        The order of magnitude (p,) of each coordinate, if that is known.
    locations
        For each coordinate that is subtracted from some data, the quantiles of those data.
    """

    common: Array = field(default_factory=lambda: np.zeros(0))
    sizes: Array | None = None
    locations: Mapping[int, Array] = field(default_factory=dict)
    grids: tuple[Grid, ...] = ()
