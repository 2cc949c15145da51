"""Chooses the quadrature rule at each point: more and more nodes, until two rules in a row agree.

A plain switch from one rule to the next would make the likelihood jump as u moves, and stall a line
search. So a rule whose gap from the one before is g has the weight

    clip(2 - 2 g / tolerance, 0, 1),

and the finer rules share what is left.

In three dimensions a fine grid is dear, and often only one dimension needs it. So each is first
refined alone, with few points in the others. The grid that this suggests stands if it agrees with
the one that is a step coarser in every dimension.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import product

import numpy as np

from ppmle.core.likelihood import Array
from ppmle.numerics.batches import Batched

Grid = tuple[int, ...]  # the number of points in each dimension
Rule = Callable[[Grid, Array], Array]  # the groups' log-integrals (M, groups) for some members (M,)

_EARLIER_GAP = 0.3
_UNEVEN_FROM = 3  # dimensions; with fewer, trying each alone costs more than it saves
_FEW_POINTS = 3  # the fewest that see how one dimension's spread changes another's integral


@dataclass
class Integral(Batched):
    """The log-integrals at a batch of points.

    Attributes
    ----------
    value
        The sum over the groups (B,); -inf where there is no integral.
    points
        The finest grid that was used (B, dimensions).
    gap
        The sum of the groups' absolute differences between that rule and the one before (B,).
    doubt
        Where no rules agreed: the gap, or a share of the one before it if that is more, since two
        can come close by chance. Elsewhere it is zero.
    """

    value: Array
    points: Array
    gap: Array
    doubt: Array

    @classmethod
    def empty(cls, count: int, dimensions: int) -> "Integral":
        """Return integrals of zero, to add to."""
        return cls(np.zeros(count), np.ones((count, dimensions), int), *np.zeros((2, count)))


def refine(
    rule: Rule, members: Array, orders: Sequence[int], dimensions: int, tolerance: float
) -> Integral:
    """Integrate for some members of a batch, with ``orders`` as the numbers of points to try."""
    even = [(points,) * dimensions for points in orders]
    if dimensions < _UNEVEN_FROM or len(orders) == 1:
        return _ladder(rule, members, even, tolerance)[0]

    result, weight = _uneven(rule, members, (_FEW_POINTS, *orders), dimensions, tolerance)
    rows = np.flatnonzero(weight < 1)
    if rows.size:
        rest = _ladder(rule, members[rows], even, tolerance)[0]
        rest.value = result.value[rows] + (1 - weight[rows]) * rest.value
        result[rows] = rest
    return result


def _agreement(gap: Array, tolerance: Array | float) -> Array:
    """Return a rule's weight. A gap of NaN, from two rules that both failed, gives none."""
    return np.fmax(0.0, np.clip(2 - 2 * gap / tolerance, 0, 1))


def _ladder(
    rule: Rule, members: Array, grids: Sequence[Grid], tolerance: float
) -> tuple[Integral, Array]:
    """Try each grid in turn. Return the blend, and each grid's weight in it (M, grids)."""
    result = Integral.empty(len(members), len(grids[0]))
    weights = np.zeros((len(members), len(grids)))
    weight_left = np.ones(len(members))
    rows = np.arange(len(members))
    previous = None
    for rung, grid in enumerate(grids):
        by_group = rule(grid, members[rows])
        result.points[rows] = grid
        weight = np.zeros(len(rows))
        if previous is not None:
            gap = np.abs(by_group - previous).sum(-1)
            if grid == grids[-1]:
                result.doubt[rows] = np.fmax(gap, _EARLIER_GAP * result.gap[rows])
            result.gap[rows] = gap
            weight = _agreement(gap, tolerance)
        if grid == grids[-1]:
            weight = np.ones(len(rows))

        weights[rows, rung] = weight_left[rows] * weight
        result.value[rows] += np.where(weight > 0, weights[rows, rung] * by_group.sum(-1), 0.0)
        weight_left[rows] *= 1 - weight
        goes_on = weight_left[rows] > 0
        rows = rows[goes_on]
        previous = by_group[goes_on]
        if not rows.size:
            break
    return result, weights


def _uneven(
    rule: Rule, members: Array, orders: Sequence[int], dimensions: int, tolerance: float
) -> tuple[Integral, Array]:
    """Return the weighted sum over the grids that each dimension asks for, and its weight (M,)."""
    wanted = []
    allowed = np.full(len(members), tolerance)
    for axis in range(dimensions):
        grids = [tuple(n if k == axis else orders[0] for k in range(dimensions)) for n in orders]
        alone, weights = _ladder(rule, members, grids, tolerance)
        wanted.append(weights)
        # What the finest rule leaves in one dimension, no finer rule in the others would mend.
        allowed += np.where(weights[:, -1] > 0, 4 * weights[:, -1] * alone.gap, 0.0)

    result = Integral.empty(len(members), dimensions)
    refused = np.zeros(len(members))
    for rungs in product(*(np.flatnonzero(weights.any(0)).tolist() for weights in wanted)):
        share = np.prod([weights[:, rung] for weights, rung in zip(wanted, rungs)], 0)
        rows = np.flatnonzero(share)
        if not rows.size:
            continue
        grid = tuple(orders[rung] for rung in rungs)
        by_group = rule(grid, members[rows])
        coarser = rule(tuple(orders[rung - 1] for rung in rungs), members[rows])
        gap = np.abs(by_group - coarser).sum(-1)
        weight = _agreement(gap, allowed[rows])
        result.value[rows] += np.where(weight > 0, share[rows] * weight * by_group.sum(-1), 0.0)
        refused[rows] += share[rows] * (1 - weight)
        result.points[rows] = grid
        result.gap[rows] = gap
        result.doubt[rows] = gap if max(grid) == orders[-1] else 0.0
    return result, 1 - refused
