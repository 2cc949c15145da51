"""The marginal likelihood: a wrapper that integrates a joint density's latent coordinates out."""

from collections import OrderedDict
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ppmle.core.likelihood import EPS, Array, Likelihood
from ppmle.numerics.batches import Batched
from ppmle.numerics.integration.elimination import Factor
from ppmle.numerics.integration.expansion import PIECE, Expansion
from ppmle.numerics.integration.joint import Joint
from ppmle.numerics.integration.modes import Modes, find_modes

# Two rules agree when they differ by this much for each group. The finer is then closer by far.
AGREEMENT = 1e-6
_STEPS = 20  # in the search for a mode, on average over the far points that a search tries
_REMEMBERED = 4_000_000  # numbers; derivatives are mostly asked for where a value has just been


@dataclass
class Integral(Batched):
    """The log-integral, with the finest rule's ``points`` and its ``gap`` from the one before."""

    value: Array
    points: Array
    gap: Array


class MarginalLikelihood(Likelihood):
    """The log-integral of ``joint``, plus the ``rest``: the terms with no latent, and the bounds.

    Parameters
    ----------
    ladder
        The numbers of points for each dimension, rising. Each point u climbs it until two rules
        agree. A single number is used as it is, and 1 is the Laplace approximation.
    """

    def __init__(self, joint: Joint, rest: Likelihood, ladder: Sequence[int]) -> None:
        self.joint, self.rest, self.ladder = joint, rest, tuple(ladder)
        self.lower, self.upper, self.barrier = rest.lower, rest.upper, rest.barrier
        self.nonsmooth, self.rows = (
            rest.nonsmooth | joint.nonsmooth,
            rest.rows + joint.structure.groups,
        )
        structure = joint.structure
        self._dimensions = int(structure.dimensions.max())
        # The cost decides how widely to search, and a far point climbs the whole ladder.
        nodes = sum(points**self._dimensions for points in self.ladder)
        step = 3 * joint.cost + 5 * structure.plan.cost + 30 * structure.plan.entries
        self.cost = rest.cost + joint.cost * nodes + step * (1 if joint.quadratic else _STEPS)
        self.tolerance = AGREEMENT * int((structure.dimensions > 0).sum())
        self._width = max(joint.width, structure.plan.width)
        self._memory: OrderedDict[tuple[bytes, int], tuple[Modes, Integral, int]] = OrderedDict()

    def laplace(self) -> "MarginalLikelihood":
        """Return the same likelihood by the Laplace approximation."""
        return self if self.ladder == (1,) else MarginalLikelihood(self.joint, self.rest, (1,))

    def _pieces(self, members: Array, columns: int = 1, points: int = 1) -> list[Array]:
        shares = points**self._dimensions * self.joint.structure.groups / 50
        size = max(1, int(PIECE // max(self._width * columns, shares)))
        return [members[first : first + size] for first in range(0, len(members), size)]

    @np.errstate(all="ignore")
    def integrate(self, u: Array, data_index: Array) -> tuple[Modes, Integral]:
        """Return the modes and the integrals for a batch small enough to hold them."""
        keys = [(point.tobytes(), int(member)) for point, member in zip(u, data_index)]
        found = [self._memory.get(key) for key in keys]
        if new := [k for k, entry in enumerate(found) if entry is None]:
            modes = find_modes(self.joint, u[new], data_index[new])
            integral = self._climb(u[new], data_index[new], modes)
            for row, k in enumerate(new):
                found[k] = self._memory[keys[k]] = modes, integral, row
            while len(self._memory) > 2 + _REMEMBERED / (100 + 4 * modes.matrix.shape[1]):
                self._memory.popitem(last=False)
            if len(new) == len(keys):
                return modes, integral
        return _gathered(found, 0), _gathered(found, 1)

    def _climb(self, u: Array, data_index: Array, modes: Modes) -> Integral:
        """Refine until two rules agree. Rules that nearly do are blended, so nothing jumps."""
        groups = modes.laplace.copy()
        members = np.flatnonzero(np.isfinite(groups).all(-1))
        result = Integral(np.full(len(u), -np.inf), np.ones(len(u), int), np.zeros(len(u)))
        result.value[members], unsettled = 0.0, np.ones(len(u))
        for points in self.ladder:
            before = groups[members]
            for some in self._pieces(members, points=points):
                groups[some] = Expansion(
                    self.joint, u[some], data_index[some], modes[some], points
                ).values()
            result.points[members] = points
            share = np.full(len(members), float(points == self.ladder[-1]))
            if points != self.ladder[0]:
                result.gap[members] = gap = np.abs(groups[members] - before).sum(-1)
                share = np.fmax(share, np.clip(2 - 2 * gap / self.tolerance, 0, 1))
            totals = groups[members].sum(-1)
            result.value[members] += np.where(share > 0, unsettled[members] * share * totals, 0.0)
            unsettled[members] *= 1 - share
            members = members[unsettled[members] > 0]
        return result

    def value(self, u: Array, data_index: Array) -> Array:
        total = self.rest.value(u, data_index)
        for some in self._pieces(np.flatnonzero(np.isfinite(total))):
            total[some] += self.integrate(u[some], data_index[some])[1].value
        return np.where(np.isnan(total), -np.inf, total)

    @np.errstate(all="ignore")
    def _each(
        self,
        u: Array,
        data_index: Array,
        columns: int,
        shapes: Sequence[tuple[int, ...]],
        compute: Callable[[Expansion, Array], Sequence[Array]],
    ) -> list[Array]:
        """Gather what ``compute(expansion, members)`` returns; NaN where there is no integral."""
        results = [np.full((len(u), *shape), np.nan) for shape in shapes]
        for piece in self._pieces(np.arange(len(u))) if all(r.size for r in results) else ():
            modes, integral = self.integrate(u[piece], data_index[piece])
            points = np.where(np.isfinite(integral.value), integral.points, 0)
            for count in np.unique(points[points > 0]).tolist():
                for rows in self._pieces(np.flatnonzero(points == count), columns, count):
                    some = piece[rows]
                    expansion = Expansion(self.joint, u[some], data_index[some], modes[rows], count)
                    for result, part in zip(results, compute(expansion, some)):
                        result[some] = part
        return results

    def gradient(self, u: Array, data_index: Array) -> Array:
        own = self._each(u, data_index, 1, [u.shape[1:]], lambda e, _: [e.gradient()])[0]
        return own + self.rest.gradient(u, data_index)

    def derivatives(self, u: Array, data_index: Array) -> tuple[Array, Array]:
        size = u.shape[1]
        gradient, hessian = self.rest.derivatives(u, data_index)
        own = self._each(
            u,
            data_index,
            size,
            [(size,), (size, size)],
            lambda e, _: [e.gradient(), e.curvature(np.eye(size)[None])],
        )
        return gradient + own[0], hessian + own[1]

    def curvature(self, u: Array, data_index: Array, basis: Array) -> Array:
        size = basis.shape[-1]
        own = self._each(
            u, data_index, size, [(size, size)], lambda e, some: [e.curvature(basis[some])]
        )
        return own[0] + self.rest.curvature(u, data_index, basis)

    def scores(self, u: Array, data_index: Array) -> Array:
        """Return the scores of the rest's rows, then those of the independent groups."""
        size = u.shape[1]
        shape = self.joint.structure.groups, size
        own = self._each(u, data_index, size, [shape], lambda e, _: [e.scores(np.eye(size)[None])])
        return np.concatenate([self.rest.scores(u, data_index), own[0]], 1)

    def weights(self, data_index: Array) -> Array:
        rest = self.rest.weights(data_index)
        return np.hstack([rest, np.ones((len(rest), self.joint.structure.groups))])

    @np.errstate(all="ignore")
    def noise(self, u: Array, data_index: Array) -> Array:
        total, structure = self.rest.noise(u, data_index), self.joint.structure
        for some in self._pieces(np.arange(len(u))):
            modes, integral = self.integrate(u[some], data_index[some])
            # A pivot far below its diagonal entry is what a cancellation left.
            kept = Factor(structure.plan, modes.matrix).pivots / modes.matrix[:, : structure.size]
            total[some] += self.joint.at(u[some], data_index[some]).noise(modes.z)
            total[some] += EPS * (np.abs(integral.value) + (1 / kept).sum(-1))
        return total


def _gathered(entries: Sequence[Any], position: int) -> Any:
    """Make one record from the remembered rows of others."""
    first = entries[0][position]
    columns = {
        name: np.stack([getattr(entry[position], name)[entry[2]] for entry in entries])
        for name in vars(first)
    }
    return type(first)(**columns)
