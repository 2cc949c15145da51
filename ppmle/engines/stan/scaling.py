"""The coordinates in which Stan's optimisers are run.

They take no scales, and stop by tests that depend on the units. So for a fit the program has one
parameter z, and the unbounded form of the box is origin + axes z, for which it is given data.
"""

from collections.abc import Sequence
from math import prod

import numpy as np

from ppmle.core.likelihood import Array
from ppmle.description import expressions as ex
from ppmle.description.expressions import Expr
from ppmle.engines.coordinates import Coordinate
from ppmle.engines.engine import SearchRegion
from ppmle.engines.unbounded import bounded, unbounded

_LONGEST_LOG_STEP = 1.0  # a start very near a bound would make a step of the logarithm vast


class Scaling:
    """The map from z to the coordinates. Its data start as the identity, which loses no digits.

    Attributes
    ----------
    values
        Each coordinate's free symbol in terms of z.
    """

    def __init__(self, parts: Sequence[Coordinate]) -> None:
        sizes = [prod(part.free.shape) for part in parts]
        self.z = ex.symbol("z", (sum(sizes),))
        self.origin = ex.data(np.zeros(sum(sizes)), "origin")
        self.axes = ex.data(np.eye(sum(sizes)), "axes")
        moved = ex.apply("add", self.origin, ex.dot(self.axes, self.z))
        everything = ex.named(moved, "unbounded")
        self.values: dict[Expr, Expr] = {}
        for part, size, end in zip(parts, sizes, np.cumsum(sizes).tolist()):
            piece = ex.last(everything, slice(end - size, end) if part.free.shape else end - 1)
            self.values[part.free] = bounded(part, ex.reshape(piece, part.free.shape)).value


def origin_and_axes(search: SearchRegion) -> tuple[Array, Array]:
    """Return the data for which z is zero at the start, and has units of about a standard error."""
    box = search.box
    origin, slopes = unbounded(box.vector(search.start), box.lower, box.upper)
    is_bounded = np.isfinite(box.lower) | np.isfinite(box.upper)
    steepest = _LONGEST_LOG_STEP / np.linalg.norm(search.axes, axis=0)
    slopes = np.where(is_bounded, np.clip(slopes, -steepest, steepest), slopes)
    return origin, (search.axes * slopes).T
