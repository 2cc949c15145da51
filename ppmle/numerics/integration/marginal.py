"""The marginal likelihood: a joint density with its latent coordinates integrated out.

``refinement`` blends rules into a value. The derivatives are those of the finest rule that it used.
"""

from collections import OrderedDict
from collections.abc import Callable, Sequence
from dataclasses import fields
from math import prod
from typing import ClassVar, NamedTuple, TypeVar

import numpy as np

from ppmle.core.likelihood import EPS, Array, Likelihood
from ppmle.numerics.batches import Batched
from ppmle.numerics.integration.elimination import Factor
from ppmle.numerics.integration.expansion import CHUNK_SIZE, Expansion
from ppmle.numerics.integration.joint import Joint
from ppmle.numerics.integration.modes import Modes, find_modes
from ppmle.numerics.integration.refinement import Grid, Integral, refine

# Two rules agree when they differ by this much for each group. The finer is then closer by far.
AGREEMENT = 1e-6
# A gap between the finest rules is an error that changes smoothly, and does not disturb a search.
# Beyond this it can make a false maximum, and counts as noise.
_SMOOTH_GAP = 1e-2
# As the data pin the effects down, as when a residual scale nears zero, A grows. The Hessian in u
# then has a relative error of about EPS × A, long before the value has any. To count a share of
# that as noise ends a climb while the standard errors still have their digits.
_HESSIAN_NOISE = 0.01 * EPS
_JUST_INSIDE = 1e-12  # relative: a step from a bound that rounding does not lose
_JUST_ABOVE_ZERO = 1e-30
_COARSE_ORDERS = (5, 7)
_MOST_COARSE_DIMENSIONS = 2

# For the estimate of cost.
_NEWTON_STEPS = 20  # to find a mode, on average over the far points that a search tries
_VALUES_PER_STEP = 3  # f with its gradient and A costs about as much as this many values
_OPERATIONS_PER_UPDATE = 5  # for each indexed update, to factorise A and solve
_OPERATIONS_PER_ENTRY = 30  # for each entry of A, to assemble and copy it

# Derivatives are mostly asked for where a value has just been, so recent modes are kept.
_CACHE_SIZE = 4_000_000  # numbers
_CACHE_OVERHEAD = 100  # the Python objects for one point take as much room as this many numbers
_LEAST_CACHED = 2  # points, however large the model
_CHUNKS_OF_SHARES = 50  # the nodes' shares are one array among many, so it may be this much larger

_Record = TypeVar("_Record", bound=Batched)


class _CachedIntegral(NamedTuple):
    """One point's results, as a row of the batch that it was evaluated in."""

    modes: Modes
    integral: Integral
    row: int


class MarginalLikelihood(Likelihood):
    """The log-likelihood log ∫ exp f(u, z) dz + rest(u).

    Its independent terms are the rows of ``rest``, and then the groups of ``joint``.

    Parameters
    ----------
    joint
        The terms f that depend on a latent coordinate.
    rest
        The other terms, with the bounds and the constraints.
    orders
        The numbers of points in each dimension to try, rising. A single number is used as it is,
        and 1 is the Laplace approximation.
    copies
        How often each group occurs in each data set (data sets, groups); by default, once.
    smooth_gap
        The gap between the finest rules beyond which it counts as noise.

    Attributes
    ----------
    tolerance
        The ``Integral.gap`` above which two rules disagree.
    """

    expansion: ClassVar[type[Expansion]] = Expansion

    def __init__(
        self,
        joint: Joint,
        rest: Likelihood,
        orders: Sequence[int],
        copies: Array | None = None,
        smooth_gap: float = _SMOOTH_GAP,
    ) -> None:
        structure = joint.structure
        self.joint = joint
        self.rest = rest
        self.orders = tuple(orders)
        self.copies = copies
        self.lower = rest.lower
        self.upper = rest.upper
        self.barrier = rest.barrier
        self.nonsmooth = rest.nonsmooth | joint.nonsmooth
        self.rows = rest.rows + structure.groups
        self.tolerance = AGREEMENT * int((structure.dimensions > 0).sum())
        self._dimensions = 1 if self.orders == (1,) else int(structure.dimensions.max())
        self._smooth_gap = smooth_gap
        self._width = max(joint.width, structure.plan.width)
        self._cache: OrderedDict[tuple[bytes, int], _CachedIntegral] = OrderedDict()
        self.cost = self._cost_far_from_maximum()

    def _cost_far_from_maximum(self) -> float:
        """The cost decides how widely to search, and a far point needs every rule."""
        joint = self.joint
        plan = joint.structure.plan
        nodes = sum(points**self._dimensions for points in self.orders)
        steps = 1 if joint.quadratic else _NEWTON_STEPS
        step_cost = (
            _VALUES_PER_STEP * joint.cost
            + _OPERATIONS_PER_UPDATE * plan.cost
            + _OPERATIONS_PER_ENTRY * plan.entries
        )
        return self.rest.cost + joint.cost * nodes + step_cost * steps

    def coarse(self) -> "MarginalLikelihood":
        """Return a stand-in whose rule costs about as much as the search for the mode.

        Where a mode flattens, as in a zero-inflated model, any one rule has a false spike. Two
        rules disagree there, which counts as noise and stops a climb.
        """
        if len(self.orders) == 1 or self._dimensions > _MOST_COARSE_DIMENSIONS:
            return self.laplace()
        smooth_gap = _SMOOTH_GAP * self.joint.structure.groups
        return MarginalLikelihood(self.joint, self.rest, _COARSE_ORDERS, self.copies, smooth_gap)

    def laplace(self) -> "MarginalLikelihood":
        """Return the same likelihood by the Laplace approximation."""
        if self.orders == (1,):
            return self
        return MarginalLikelihood(self.joint, self.rest, (1,), self.copies)

    @np.errstate(all="ignore")
    def integrate(self, u: Array, data_index: Array) -> tuple[Modes, Integral]:
        """Return the modes and the integrals at ``u`` (B, p), a batch small enough to hold them."""
        keys = [(point.tobytes(), int(index)) for point, index in zip(u, data_index)]
        found = {member: self._cache[key] for member, key in enumerate(keys) if key in self._cache}
        new = [member for member in range(len(keys)) if member not in found]
        if new:
            modes = find_modes(self.joint, u[new], data_index[new])
            integral = self._refine(u[new], data_index[new], modes)
            for row, member in enumerate(new):
                found[member] = _CachedIntegral(modes, integral, row)
                self._cache[keys[member]] = found[member]
            self._trim_cache()
            if len(new) == len(keys):
                return modes, integral
        entries = [found[member] for member in range(len(keys))]
        rows = [entry.row for entry in entries]
        modes = _stack_rows([entry.modes for entry in entries], rows)
        integral = _stack_rows([entry.integral for entry in entries], rows)
        return modes, integral

    def _trim_cache(self) -> None:
        # A point has four arrays in its ``Modes``, of which A is as a rule the largest.
        numbers_per_point = _CACHE_OVERHEAD + 4 * self.joint.structure.plan.entries
        while len(self._cache) > _LEAST_CACHED + _CACHE_SIZE / numbers_per_point:
            self._cache.popitem(last=False)

    def _refine(self, u: Array, data_index: Array, modes: Modes) -> Integral:
        def rule(grid: Grid, members: Array) -> Array:
            by_group = [
                Expansion(self.joint, u[chunk], data_index[chunk], modes[chunk], grid).values()
                for chunk in self._chunks(members, nodes=prod(grid))
            ]
            return self._copies(data_index[members]) * np.concatenate(by_group)

        result = Integral.empty(len(u), self._dimensions)
        result.value[:] = -np.inf
        members = np.flatnonzero(np.isfinite(modes.laplace).all(-1))
        if self.orders == (1,):
            counted = self._copies(data_index[members]) * self._at_mode(modes)[members]
            result.value[members] = counted.sum(-1)
        elif members.size:
            result[members] = refine(rule, members, self.orders, self._dimensions, self.tolerance)
        return result

    def _at_mode(self, modes: Modes) -> Array:
        """Return each group's value (B, groups) by the rule with one node."""
        return modes.laplace

    def _curvature(self, expansion: Expansion, basis: Array) -> Array:
        return expansion.curvature(basis)

    def _copies(self, data_index: Array) -> Array:
        if self.copies is None:
            return np.ones((len(data_index), self.joint.structure.groups))
        return self.copies[data_index]

    def _chunks(self, members: Array, directions: int = 1, nodes: int = 1) -> list[Array]:
        """Split ``members`` into batches whose intermediate arrays are of a good size."""
        shares = nodes * self.joint.structure.groups
        elements_per_member = max(self._width * directions, shares / _CHUNKS_OF_SHARES)
        size = max(1, int(CHUNK_SIZE // elements_per_member))
        return [members[first : first + size] for first in range(0, len(members), size)]

    @np.errstate(all="ignore")
    def _differentiate(
        self,
        u: Array,
        data_index: Array,
        directions: int,
        shapes: Sequence[tuple[int, ...]],
        compute: Callable[[Expansion, Array], Sequence[Array]],
    ) -> list[Array]:
        """Gather ``compute(expansion, members)`` over the batch, each member with its own rule.

        The results have the ``shapes`` after their batch axis, and NaN where there is no integral.
        """
        results = [np.full((len(u), *shape), np.nan) for shape in shapes]
        if any(result.size == 0 for result in results):
            return results
        for chunk in self._chunks(np.arange(len(u))):
            modes, integral = self.integrate(u[chunk], data_index[chunk])
            has_integral = np.isfinite(integral.value)
            for points in np.unique(integral.points[has_integral], axis=0).tolist():
                with_this_rule = np.flatnonzero(has_integral & (integral.points == points).all(1))
                for rows in self._chunks(with_this_rule, directions, prod(points)):
                    members = chunk[rows]
                    own = data_index[members]
                    expansion = self.expansion(
                        self.joint, u[members], own, modes[rows], tuple(points), self._copies(own)
                    )
                    for result, part in zip(results, compute(expansion, members)):
                        result[members] = part
        return results

    def value(self, u: Array, data_index: Array) -> Array:
        total = self.rest.value(u, data_index)
        for chunk in self._chunks(np.flatnonzero(np.isfinite(total))):
            _, integral = self.integrate(u[chunk], data_index[chunk])
            total[chunk] += integral.value
        return np.where(np.isnan(total), -np.inf, total)

    def gradient(self, u: Array, data_index: Array) -> Array:
        def compute(expansion: Expansion, members: Array) -> list[Array]:
            return [expansion.gradient()]

        (gradient,) = self._differentiate(u, data_index, 1, [u.shape[1:]], compute)
        return gradient + self.rest.gradient(u, data_index)

    def derivatives(self, u: Array, data_index: Array) -> tuple[Array, Array]:
        size = u.shape[1]

        def compute(expansion: Expansion, members: Array) -> list[Array]:
            return [expansion.gradient(), self._curvature(expansion, np.eye(size)[None])]

        rest_gradient, rest_hessian = self.rest.derivatives(u, data_index)
        shapes = [(size,), (size, size)]
        gradient, hessian = self._differentiate(u, data_index, size, shapes, compute)
        is_singular = ~np.isfinite(hessian.diagonal(0, 1, 2))
        gradient = self._from_inside(u, data_index, rest_gradient + gradient, is_singular)
        return gradient, rest_hessian + hessian

    def _from_inside(self, u: Array, data_index: Array, gradient: Array, singular: Array) -> Array:
        """Take a slope on a bound as its limit from inside, where the chain rule is 0 × ∞.

        The likelihood is smooth in a variance at zero, though the effects hold its square root.
        """
        inward = 1.0 * (u <= self.lower[data_index]) - (u >= self.upper[data_index])
        step = singular * inward * np.maximum(_JUST_INSIDE * np.abs(u), _JUST_ABOVE_ZERO)
        members = np.flatnonzero(step.any(1))
        if members.size:
            inside = MarginalLikelihood.gradient(self, (u + step)[members], data_index[members])
            gradient[members] = np.where(step[members] != 0, inside, gradient[members])
        return gradient

    def curvature(self, u: Array, data_index: Array, basis: Array) -> Array:
        size = basis.shape[-1]

        def compute(expansion: Expansion, members: Array) -> list[Array]:
            return [self._curvature(expansion, basis[members])]

        (curvature,) = self._differentiate(u, data_index, size, [(size, size)], compute)
        return curvature + self.rest.curvature(u, data_index, basis)

    def scores(self, u: Array, data_index: Array) -> Array:
        size = u.shape[1]

        def compute(expansion: Expansion, members: Array) -> list[Array]:
            return [expansion.scores(np.eye(size)[None])]

        shape = (self.joint.structure.groups, size)
        (scores,) = self._differentiate(u, data_index, size, [shape], compute)
        return np.concatenate([self.rest.scores(u, data_index), scores], 1)

    def weights(self, data_index: Array) -> Array:
        rest = np.broadcast_to(self.rest.weights(data_index), (len(data_index), self.rest.rows))
        return np.hstack([rest, self._copies(data_index)])

    @np.errstate(all="ignore")
    def noise(self, u: Array, data_index: Array) -> Array:
        structure = self.joint.structure
        total = self.rest.noise(u, data_index)
        for chunk in self._chunks(np.arange(len(u))):
            modes, integral = self.integrate(u[chunk], data_index[chunk])
            # A pivot far below its diagonal entry is what a cancellation left.
            pivots = Factor(structure.plan, modes.matrix).pivots
            share_kept = pivots / modes.matrix[:, : structure.size]
            total[chunk] += self.joint.at(u[chunk], data_index[chunk]).noise(modes.z)
            total[chunk] += EPS * (np.abs(integral.value) + (1 / share_kept).sum(-1))
            total[chunk] += _HESSIAN_NOISE * np.median(modes.matrix[:, : structure.size], -1)
            total[chunk] += np.fmax(integral.doubt - self._smooth_gap, 0.0)
        return total


def _stack_rows(records: Sequence[_Record], rows: Sequence[int]) -> _Record:
    """Make one record from one row of each of ``records``."""
    columns = {}
    for field in fields(records[0]):
        parts = [getattr(record, field.name)[row] for record, row in zip(records, rows)]
        columns[field.name] = np.stack(parts)
    return type(records[0])(**columns)
