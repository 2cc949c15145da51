"""The marginal likelihood: a joint density with its latent coordinates integrated out.

At each point u, rules with more and more points are tried until two in a row agree. A plain switch
from one rule to the next would make the likelihood jump as u moves, and stall a line search. So a
rule whose gap from the one before is g has the weight

    clip(2 - 2 g / tolerance, 0, 1),

and the finer rules share what is left. The derivatives are those of the finest rule that was used.
"""

from collections import OrderedDict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, fields
from typing import NamedTuple, TypeVar

import numpy as np

from ppmle.core.likelihood import EPS, Array, Likelihood
from ppmle.numerics.batches import Batched
from ppmle.numerics.integration.elimination import Factor
from ppmle.numerics.integration.expansion import CHUNK_SIZE, Expansion
from ppmle.numerics.integration.joint import Joint
from ppmle.numerics.integration.modes import Modes, find_modes

# Two rules agree when they differ by this much for each group. The finer is then closer by far.
AGREEMENT = 1e-6
# A gap between the finest rules is an error that changes smoothly, and does not disturb a search.
# Beyond this it can make a false maximum, and counts as noise.
_SMOOTH_GAP = 1e-2
_EARLIER_GAP = 0.3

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


@dataclass
class Integral(Batched):
    """The log-integrals at a batch of points. Each field is (B,).

    Attributes
    ----------
    value
        The sum over the groups; -inf where there is no integral.
    points
        The number of points in each dimension of the finest rule that was used.
    gap
        The sum of the groups' absolute differences between that rule and the one before.
    doubt
        The gap, or a share of the one before it if that is more. Where the rules do not converge,
        two of them can agree by chance.
    """

    value: Array
    points: Array
    gap: Array
    doubt: Array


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

    Attributes
    ----------
    tolerance
        The ``Integral.gap`` above which two rules disagree.
    """

    def __init__(self, joint: Joint, rest: Likelihood, orders: Sequence[int]) -> None:
        structure = joint.structure
        self.joint = joint
        self.rest = rest
        self.orders = tuple(orders)
        self.lower = rest.lower
        self.upper = rest.upper
        self.barrier = rest.barrier
        self.nonsmooth = rest.nonsmooth | joint.nonsmooth
        self.rows = rest.rows + structure.groups
        self.tolerance = AGREEMENT * int((structure.dimensions > 0).sum())
        self._dimensions = int(structure.dimensions.max())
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

    def laplace(self) -> "MarginalLikelihood":
        """Return the same likelihood by the Laplace approximation."""
        if self.orders == (1,):
            return self
        return MarginalLikelihood(self.joint, self.rest, (1,))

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
        """Try each rule in turn, and blend them as the module's docstring says."""
        count = len(u)
        by_group = modes.laplace.copy()
        members = np.flatnonzero(np.isfinite(by_group).all(-1))
        result = Integral(np.full(count, -np.inf), np.ones(count, int), *np.zeros((2, count)))
        result.value[members] = 0.0
        weight_left = np.ones(count)
        for points in self.orders:
            previous = by_group[members]
            for chunk in self._chunks(members, points=points):
                expansion = Expansion(self.joint, u[chunk], data_index[chunk], modes[chunk], points)
                by_group[chunk] = expansion.values()
            result.points[members] = points

            weight = np.zeros(len(members))
            if points != self.orders[0]:
                gap = np.abs(by_group[members] - previous).sum(-1)
                result.doubt[members] = np.fmax(gap, _EARLIER_GAP * result.gap[members])
                result.gap[members] = gap
                # A gap of NaN, from two rules that both failed, gives no weight.
                weight = np.fmax(weight, np.clip(2 - 2 * gap / self.tolerance, 0, 1))
            if points == self.orders[-1]:
                weight = np.ones(len(members))

            weighted = weight_left[members] * weight * by_group[members].sum(-1)
            result.value[members] += np.where(weight > 0, weighted, 0.0)
            weight_left[members] *= 1 - weight
            members = members[weight_left[members] > 0]
        return result

    def _chunks(self, members: Array, directions: int = 1, points: int = 1) -> list[Array]:
        """Split ``members`` into batches whose intermediate arrays are of a good size."""
        shares = points**self._dimensions * self.joint.structure.groups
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
            for points in np.unique(integral.points[has_integral]).tolist():
                with_this_rule = np.flatnonzero(has_integral & (integral.points == points))
                for rows in self._chunks(with_this_rule, directions, points):
                    members = chunk[rows]
                    expansion = Expansion(
                        self.joint, u[members], data_index[members], modes[rows], points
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
            return [expansion.gradient(), expansion.curvature(np.eye(size)[None])]

        rest_gradient, rest_hessian = self.rest.derivatives(u, data_index)
        shapes = [(size,), (size, size)]
        gradient, hessian = self._differentiate(u, data_index, size, shapes, compute)
        return rest_gradient + gradient, rest_hessian + hessian

    def curvature(self, u: Array, data_index: Array, basis: Array) -> Array:
        size = basis.shape[-1]

        def compute(expansion: Expansion, members: Array) -> list[Array]:
            return [expansion.curvature(basis[members])]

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
        rest = self.rest.weights(data_index)
        return np.hstack([rest, np.ones((len(rest), self.joint.structure.groups))])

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
            total[chunk] += np.fmax(integral.doubt - _SMOOTH_GAP, 0.0) * (
                integral.points == self.orders[-1]
            )
        return total


def _stack_rows(records: Sequence[_Record], rows: Sequence[int]) -> _Record:
    """Make one record from one row of each of ``records``."""
    columns = {}
    for field in fields(records[0]):
        parts = [getattr(record, field.name)[row] for record, row in zip(records, rows)]
        columns[field.name] = np.stack(parts)
    return type(records[0])(**columns)
