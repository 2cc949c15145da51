"""The local maxima from which a fit's profiles are followed.

A profile likelihood is the highest of several *branches*: one through each local maximum, and one
for each value of the parameters that are enumerated.
"""

from dataclasses import dataclass

import numpy as np

from ppmle.core.likelihood import Array, Problem
from ppmle.fitting.enumeration import Enumeration
from ppmle.fitting.maximum import Maximum
from ppmle.numerics import tolerances
from ppmle.numerics.batches import Batched
from ppmle.numerics.profiles import End
from ppmle.numerics.search.enumeration import climb_each

_REFINEMENTS = 8  # of a gap between sampled integers, each into this many parts
_PARTS = 50


@dataclass
class Branches(Batched):
    """Points (B, p) from which to follow profiles.

    Attributes
    ----------
    height
        The log-likelihood at each.
    end
        What it means for an interval to stop there, if no continuous parameter moves its quantity.
    is_remote
        Marks the points at which the estimate's standard errors may not hold.
    """

    u: Array
    height: Array
    end: Array
    is_remote: Array

    @classmethod
    def remote(cls, u: Array, height: Array) -> "Branches":
        """Make branches through points other than the estimate."""
        return cls(u, height, np.full(len(u), End.bound), np.ones(len(u), bool))


def enumerated_branches(maximum: Maximum, u: Array, drop: float) -> Branches:
    """Return a maximum for each value of the enumerated parameters, from the start ``u`` (p,).

    An endless range is only sampled, most finely where the height has fallen by ``drop``.
    """
    enumeration = Enumeration(maximum.model, Problem.of(maximum.model.likelihood))
    columns = enumeration.columns
    is_one_integer = len(columns) == 1 and enumeration.integer[0]
    values = np.vstack([u[columns], enumeration.values])
    for _ in range(_REFINEMENTS):
        values = np.unique(values, axis=0)
        points, heights = climb_each(enumeration.problem, columns, values, u)
        inside = heights >= maximum.height - drop - tolerances.LEVEL
        gaps = np.flatnonzero(np.diff(inside) & (np.diff(values[:, 0]) > 1))
        if not (is_one_integer and gaps.size):
            break
        between = np.linspace(values[gaps], values[gaps + 1], _PARTS).round()
        values = np.vstack([values, between.reshape(-1, 1)])
    ends = _ends_of_ranges(points[:, columns], enumeration)
    return Branches(points, heights, ends, np.zeros(len(heights), bool))


def _ends_of_ranges(values: Array, enumeration: Enumeration) -> Array:
    """Say of each combination whether it is the last that was tried, and so what lies beyond."""
    problem = enumeration.problem
    ends = np.full(len(values), End.found)
    for last, bounds in ((values.min(0), problem.lower), (values.max(0), problem.upper)):
        beyond = np.where(np.isinf(bounds[0, enumeration.columns]), End.infinite, End.bound)
        ends = np.maximum(ends, np.where(values == last, beyond, End.found).max(1))
    return ends
