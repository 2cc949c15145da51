"""Maximisation with some functions of the coordinates tied to an anchor by a spring.

Wherever the spring comes to rest, the point is the highest of all that share its values of those
functions: it lies exactly on their profile. So one mechanism serves a coordinate and a nonlinear
function alike, and every search may start from a point that is known to be feasible.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from ppmle.core.likelihood import EPS, Array, Likelihood, Problem, Quantities
from ppmle.numerics.batches import Batched
from ppmle.numerics.optimise.maximise import maximise
from ppmle.numerics.optimise.newton import Ascent
from ppmle.numerics.spectrum import diagonal

# The spring's slack, in units of distance: stiff enough to follow a convex profile, and soft
# enough for Newton's method to follow a curved valley.
SLACK = 0.1
_ITERATIONS = 100


@dataclass(frozen=True)
class Linear:
    """The one quantity ``vector @ u + offset``."""

    vector: Array
    offset: float = 0.0

    def value(self, u: Array, data_index: Array) -> Array:
        return np.where(self.vector != 0, u, 0.0) @ self.vector[:, None] + self.offset

    def slopes(self, u: Array, data_index: Array, basis: Array) -> Array:
        return np.broadcast_to(self.vector[None] @ basis, (len(u), 1, basis.shape[-1]))


@dataclass
class Equalities(Batched):
    """The k quantities that each member watches, measured from ``centre`` (B, k).

    ``which`` (B, k) holds their positions in a list of scalar quantities, and ``metric`` (B, r, k)
    turns their changes into a position in r ≤ k dimensions, in about standard errors.
    """

    which: Array
    centre: Array
    metric: Array

    def values(self, targets: Sequence[Quantities], u: Array) -> Array:
        found = np.empty(self.which.shape)
        for target in np.unique(self.which):
            members, places = np.nonzero(self.which == target)
            found[members, places] = targets[target].value(u[members], 0 * members)[:, 0]
        return found

    def position(self, targets: Sequence[Quantities], u: Array) -> Array:
        return np.matvec(self.metric, self.values(targets, u) - self.centre)

    def slopes(self, targets: Sequence[Quantities], u: Array) -> Array:
        """Return the derivatives of the position (B, r, p)."""
        found = np.empty((*self.which.shape, u.shape[1]))
        identity = np.eye(u.shape[1])
        for target in np.unique(self.which):
            members, places = np.nonzero(self.which == target)
            found[members, places] = targets[target].slopes(u[members], 0 * members, identity)[:, 0]
        return self.metric @ np.nan_to_num(found, posinf=1e100, neginf=-1e100)

    def declared(self, position: Array) -> Array:
        """Undo ``position``."""
        return self.centre + np.linalg.solve(self.metric, position[..., None])[..., 0]


class _Members(Likelihood):
    """A likelihood in which each member of a batch has a data set of its own."""

    def __init__(self, base: Likelihood, data_index: Array) -> None:
        self.base = base
        self.data_index = data_index
        self.lower = base.lower[data_index]
        self.upper = base.upper[data_index]
        self.nonsmooth = base.nonsmooth
        self.rows = base.rows
        self.cost = base.cost
        self.barrier = None if base.barrier is None else _Members(base.barrier, data_index)

    def value(self, u: Array, data_index: Array) -> Array:
        return self.base.value(u, self.data_index[data_index])

    def gradient(self, u: Array, data_index: Array) -> Array:
        return self.base.gradient(u, self.data_index[data_index])

    def derivatives(self, u: Array, data_index: Array) -> tuple[Array, Array]:
        return self.base.derivatives(u, self.data_index[data_index])

    def curvature(self, u: Array, data_index: Array, basis: Array) -> Array:
        return self.base.curvature(u, self.data_index[data_index], basis)

    def scores(self, u: Array, data_index: Array) -> Array:
        return self.base.scores(u, self.data_index[data_index])

    def weights(self, data_index: Array) -> Array:
        return self.base.weights(self.data_index[data_index])

    def noise(self, u: Array, data_index: Array) -> Array:
        return self.base.noise(u, self.data_index[data_index])


class _Tethered(_Members):
    """The likelihood plus h·pull - |h|²/2, where h is the gauge's position."""

    def __init__(
        self, problem: Problem, targets: Sequence[Quantities], equalities: Equalities, pull: Array
    ) -> None:
        super().__init__(problem.likelihood, problem.data_index)
        self.targets = targets
        self.equalities = equalities
        self.pull = pull
        bent = np.array([not isinstance(target, Linear) for target in targets])
        self.bent = bent[equalities.which].any(-1)

    def value(self, u: Array, data_index: Array) -> Array:
        h = self.equalities[data_index].position(self.targets, u)
        total = super().value(u, data_index) + (h * (self.pull[data_index] - h / 2)).sum(-1)
        return np.where(np.isnan(total), -np.inf, total)

    def _force(self, u: Array, data_index: Array) -> tuple[Array, Array]:
        equalities = self.equalities[data_index]
        return self.pull[data_index] - equalities.position(self.targets, u), equalities.slopes(
            self.targets, u
        )

    def gradient(self, u: Array, data_index: Array) -> Array:
        return super().gradient(u, data_index) + np.vecmat(*self._force(u, data_index))

    def _bending(
        self, u: Array, data_index: Array, force: Array, slopes: Array, own: Array
    ) -> Array:
        """Return the force times the quantities' second derivatives.

        They come from differences, since they set only how fast the search converges.
        """
        size = u.shape[1]
        result = np.zeros((*u.shape, u.shape[1]))
        members = np.flatnonzero(self.bent[data_index])
        if members.size:
            at = u[members]
            data_index = data_index[members]
            below = at - self.lower[data_index]
            above = self.upper[data_index] - at
            scale = np.fmin(1 / np.sqrt(np.abs(own[members])), np.maximum(np.abs(at), 1.0))
            step = np.maximum(1e-6 * scale, 1e3 * EPS * np.abs(at)) * np.where(above < below, -1, 1)
            points = (at[:, None] + step[:, :, None] * np.eye(size)).reshape(-1, size)
            moved = self.equalities[np.repeat(data_index, size)].slopes(self.targets, points)
            change = moved.reshape(len(at), size, -1, size) - slopes[members, None]
            second = np.nan_to_num(np.vecmat(force[members, None], change) / step[:, :, None])
            result[members] = (second + second.mT) / 2
        return result

    def derivatives(self, u: Array, data_index: Array) -> tuple[Array, Array]:
        (gradient, hessian) = super().derivatives(u, data_index)
        (force, slopes) = self._force(u, data_index)
        hessian = hessian - slopes.mT @ slopes
        bending = self._bending(u, data_index, force, slopes, diagonal(hessian))
        return gradient + np.vecmat(force, slopes), hessian + bending

    def curvature(self, u: Array, data_index: Array, basis: Array) -> Array:
        force, slopes = self._force(u, data_index)
        turned = slopes @ basis
        bending = self._bending(u, data_index, force, slopes, (slopes**2).sum(1))
        return (
            super().curvature(u, data_index, basis)
            - turned.mT @ turned
            + basis.mT @ bending @ basis
        )

    def metric(self, u: Array, data_index: Array) -> Array | None:
        metric = self.base.metric(u, self.data_index[data_index])
        slopes = self._force(u, data_index)[1]
        return None if metric is None else metric + slopes.mT @ slopes

    def noise(self, u: Array, data_index: Array) -> Array:
        equalities = self.equalities[data_index]
        rounding = np.matvec(
            np.abs(equalities.metric), EPS * np.abs(equalities.values(self.targets, u))
        )
        force = self.pull[data_index] - equalities.position(self.targets, u)
        return super().noise(u, data_index) + (rounding * np.abs(force)).sum(-1)


def maximise_penalised(
    problem: Problem,
    targets: Sequence[Quantities],
    equalities: Equalities,
    anchor: Array,
    slack: Array,
    starts: Array,
) -> Ascent:
    """Maximise log L - |position - anchor|² / 2 slack², from the best of ``starts`` (B, K, p).

    The first of each member's starts must be feasible. The ``value`` returned is log L alone.
    """
    # Measured from the start, the spring's energy stays small however far away the anchor is.
    local = Equalities(
        equalities.which,
        equalities.values(targets, starts[:, 0]),
        equalities.metric / slack[:, None, None],
    )
    pull = (anchor - equalities.position(targets, starts[:, 0])) / slack[:, None]
    members = np.arange(len(problem))
    tied = Problem(_Tethered(problem, targets, local, pull), members, problem.lower, problem.upper)
    best = tied.value(starts).argmax(1) if starts.shape[1] > 1 else 0
    ascent = maximise(tied, starts[members, best], _ITERATIONS)
    return replace(ascent, value=problem.value(ascent.u))


@np.errstate(all="ignore")
def maximise_constrained(
    problem: Problem,
    targets: Sequence[Quantities],
    equalities: Equalities,
    values: Array,
    start: Array,
) -> tuple[Array, Array]:
    """Maximise with the quantities equal to ``values`` (B, k): the method of multipliers.

    Return the points and their log-likelihoods, which are NaN where the values were not reached.
    """
    equalities = replace(equalities, centre=values)
    u = start.copy()
    heights = np.full(len(u), np.nan)
    anchor = np.zeros(equalities.metric.shape[:2])
    gap = np.linalg.norm(equalities.position(targets, u), axis=-1)
    slack = SLACK * np.maximum(gap / 2, 1.0)
    active = np.arange(len(u))
    for _ in range(40):
        if not active.size:
            break
        some = equalities[active]
        s = slack[active]
        found = maximise_penalised(
            problem[active], targets, some, anchor[active], s, u[active, None]
        )
        miss = some.position(targets, found.u)
        force = (anchor[active] - miss) / s[:, None] ** 2
        left = np.linalg.norm(miss, axis=-1)
        rounding = 4 * EPS * np.matvec(np.abs(some.metric), np.abs(some.centre)).max(-1)
        close = (left - rounding) * np.maximum(np.linalg.norm(force, axis=-1), 1.0) < 1e-6
        done = close & found.converged
        heights[active[done]] = (found.value + (force * miss).sum(-1))[done]
        slack[active] *= np.where(left > gap[active] / 10, 0.3, 1.0)
        u[active], gap[active], anchor[active] = found.u, left, force * slack[active, None] ** 2
        active = active[~done & np.isfinite(found.value) & (slack[active] > 1e-12)]
    return u, heights
