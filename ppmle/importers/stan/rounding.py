"""Data that were rounded to whole numbers, whose probability is a difference of two tails.

Intervals of one unit, all on one grid, show how any other value would have been recorded, and so
can be simulated. Other intervals do not.
"""

from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pytensor.graph.basic import equal_computations
from pytensor.tensor import TensorVariable

from ppmle.importers.arrays import placeholder
from ppmle.importers.stan.densities import DensityRows, Form
from ppmle.importers.stan.families import StanFamily
from ppmle.importers.stan.values import compute
from ppmle.reader.point_values import traced_draw

_ON_GRID = 1e-9  # of a unit: an end such as y - 0.3 is off the grid only by rounding
_FEWEST_INTERVALS = 3  # one or two adjacent ones do not show that there is a grid


@dataclass(frozen=True)
class _Rounded:
    """The whole number y for which a draw lies between y + start and y + start + 1."""

    base: Form
    kind: str
    start: float

    def log_mass(self, y: TensorVariable, *arguments: TensorVariable) -> TensorVariable:
        tail = pm.logcdf if self.kind == "lcdf" else pm.logccdf
        ends = [y + np.float64(self.start), y + np.float64(self.start + 1)]
        low, high = (tail(self.base.law(iter(arguments)).distribution(), end) for end in ends)
        less, more = (low, high) if self.kind == "lcdf" else (high, low)
        return more + pt.log1mexp(less - more)

    def draw(self, *arguments: np.ndarray, rng: np.random.Generator, size: Any) -> np.ndarray:
        like = np.zeros(() if size is None else size)
        rows = [(like + x).ravel() for x in arguments]
        exact = _drawing(self.base, len(rows), like.size)(rng, *rows)
        return np.floor(exact - self.start).astype("int64").reshape(like.shape)


@lru_cache(maxsize=16)
def _drawing(base: Form, arguments: int, count: int) -> Any:
    blanks = [placeholder("", 1) for _ in range(arguments)]
    return traced_draw(base.law(iter(blanks)).distribution(), dict.fromkeys(blanks, (count,)))


def rounded(more: DensityRows, less: DensityRows) -> DensityRows | None:
    """Return the rows of log(e^more - e^less), if those are tails at the ends of such intervals."""
    family = more.form.family
    is_pair = more.kind == less.kind != "lpdf" and more.form == less.form
    is_once = (more.weights == 1).all() and np.array_equal(more.weights, less.weights)
    graphs = [[x.tensor for x in rows.arguments] for rows in (more, less)]
    if not (is_pair and is_once and family.support and graphs[0] and equal_computations(*graphs)):
        return None
    low, high = (rows.variate for rows in ((less, more) if more.kind == "lcdf" else (more, less)))
    if low.known is None or high.known is None or not low.reads:
        return None
    start = float(low.known[0] - np.ceil(low.known[0]))
    whole = np.round(low.known - start)
    ends = np.array([low.known, high.known - 1])
    if not np.allclose(ends, whole + start, rtol=0, atol=_ON_GRID):
        return None
    if len(np.unique(whole)) < _FEWEST_INTERVALS:
        return None
    grid = _Rounded(more.form, more.kind, start)
    own = StanFamily(None, family.ranks, None, formula=grid.log_mass, random=grid.draw)
    variate = compute(lambda xp, x: xp.round(x - start), [low], "int")
    return replace(more, form=Form(own), kind="lpdf", variate=variate)
