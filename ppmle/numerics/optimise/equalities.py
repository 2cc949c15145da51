"""Maximisation subject to equality constraints, by the augmented Lagrangian method.

Let h(u) be the constrained quantities, measured in about standard errors: their *position*. The
inner problem, ``maximise_penalised``, is to maximise

    log L(u) - |h(u) - c|² / 2s²,

for a centre c and a width s. Wherever that ends, the point is the highest of those nearby that
share its h. So it lies exactly on the profile likelihood, and the Lagrange multiplier there is
(c - h) / s². The outer problem, ``maximise_constrained``, moves c until h has the value sought.

A penalty serves a coordinate and a nonlinear function alike, and lets each search start from any
point at which the likelihood is finite.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from ppmle.core.likelihood import EPS, Array, Likelihood, Problem, Quantities, own_data
from ppmle.numerics.batches import Batched
from ppmle.numerics.optimise.ascent import Ascent
from ppmle.numerics.optimise.cutting_planes import maximise_across_corners
from ppmle.numerics.optimise.maximise import maximise
from ppmle.numerics.spectrum import diagonal

# In standard errors: narrow enough to follow a profile that is convex, and wide enough for Newton's
# method to follow a curved valley.
PENALTY_WIDTH = 0.1

# The inner problem.
_FIRST_ITERATIONS = 20  # of Newton's method; one that needs more may be zigzagging over a corner
_FURTHER_ITERATIONS = 80
# Where other coordinates diverge, as amplitudes do when two rates meet, a search only creeps
# towards the height. It is as good as there once the decrement is this small.
_CREEPING = 1e-4
_CREEPING_NOISE = 3  # times the decrement; ten of these cover the gain that is left
_STEEPEST = 1e100  # stands for an infinite slope, and can still be squared
_DIFFERENCE = 1e-6  # in standard errors: the step for the quantities' second derivatives
_LEAST_DIFFERENCE = 1e3 * EPS  # relative to the coordinate, so that the step is not lost in it

# The outer problem.
_MOST_UPDATES = 40  # of the multipliers
_SATISFIED = 1e-6  # in standard errors, and in the log-likelihood that the violation is worth
_ROUNDING = 4 * EPS  # relative to a quantity: a violation that the arithmetic cannot remove
_GOOD_PROGRESS = 0.1  # the penalty narrows unless an update shrinks the violation by this factor
_NARROWING = 0.3
_NARROWEST = 1e-12  # in standard errors; by then the values sought are out of reach


@dataclass(frozen=True)
class Linear:
    """The one quantity ``vector @ u + offset``."""

    vector: Array
    offset: float = 0.0

    def value(self, u: Array, data_index: Array) -> Array:
        """Return the values (B, 1). A coordinate that plays no part may be infinite."""
        return np.where(self.vector != 0, u, 0.0) @ self.vector[:, None] + self.offset

    def slopes(self, u: Array, data_index: Array, basis: Array) -> Array:
        """Return the derivatives (B, 1, k) along the columns of ``basis``."""
        return np.broadcast_to(self.vector[None] @ basis, (len(u), 1, basis.shape[-1]))


@dataclass
class Equalities(Batched):
    """The k quantities that are constrained in each member of a batch.

    Attributes
    ----------
    which
        Their places (B, k) in a list of scalar quantities, the ``targets``.
    centre
        The values (B, k) at which the position is zero.
    metric
        Turns changes in them into a position in r ≤ k dimensions, in about standard errors. Its
        shape is (B, r, k).
    """

    which: Array
    centre: Array
    metric: Array

    @classmethod
    def single(cls, which: Array, centre: Array, scale: Array) -> "Equalities":
        """Constrain one quantity in each member. The arguments broadcast to the shape (B,)."""
        which, centre, scale = np.broadcast_arrays(which, centre, scale)
        return cls(which[:, None], centre[:, None].astype(float), 1 / scale[:, None, None])

    def values(self, targets: Sequence[Quantities], u: Array) -> Array:
        """Return the quantities (B, k)."""
        found = np.empty(self.which.shape)
        for target in np.unique(self.which):
            members, places = np.nonzero(self.which == target)
            found[members, places] = targets[target].value(u[members], own_data(len(members)))[:, 0]
        return found

    def position(self, targets: Sequence[Quantities], u: Array) -> Array:
        """Return the position h (B, r)."""
        return np.matvec(self.metric, self.values(targets, u) - self.centre)

    def slopes(self, targets: Sequence[Quantities], u: Array) -> Array:
        """Return the derivatives of the position (B, r, p)."""
        found = np.empty((*self.which.shape, u.shape[1]))
        identity = np.eye(u.shape[1])
        for target in np.unique(self.which):
            members, places = np.nonzero(self.which == target)
            slopes = targets[target].slopes(u[members], own_data(len(members)), identity)
            found[members, places] = slopes[:, 0]
        return self.metric @ np.nan_to_num(found, posinf=_STEEPEST, neginf=-_STEEPEST)

    def declared(self, position: Array) -> Array:
        """Return the quantities (B, k) at a position."""
        return self.centre + np.linalg.solve(self.metric, position[..., None])[..., 0]


class _ByMember(Likelihood):
    """A likelihood whose ``data_index`` numbers the members of a batch, not their data sets."""

    def __init__(self, base: Likelihood, data_index: Array) -> None:
        self.base = base
        self.data_index = data_index
        self.lower = base.lower[data_index]
        self.upper = base.upper[data_index]
        self.nonsmooth = base.nonsmooth
        self.rows = base.rows
        self.cost = base.cost
        self.barrier = None if base.barrier is None else _ByMember(base.barrier, data_index)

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


class _AugmentedLagrangian(_ByMember):
    """log L + λ·h - |h|² / 2, for the multipliers λ (B, r) and the position h.

    Up to a constant this is log L - |h - λ|² / 2.
    """

    def __init__(
        self,
        problem: Problem,
        targets: Sequence[Quantities],
        equalities: Equalities,
        multipliers: Array,
    ) -> None:
        super().__init__(problem.likelihood, problem.data_index)
        self.targets = targets
        self.equalities = equalities
        self.multipliers = multipliers
        is_nonlinear = np.array([not isinstance(target, Linear) for target in targets])
        self.is_nonlinear = is_nonlinear[equalities.which].any(-1)

    def value(self, u: Array, data_index: Array) -> Array:
        position = self.equalities[data_index].position(self.targets, u)
        added = (position * (self.multipliers[data_index] - position / 2)).sum(-1)
        total = super().value(u, data_index) + added
        return np.where(np.isnan(total), -np.inf, total)

    def residual(self, u: Array, data_index: Array) -> tuple[Array, Array]:
        """Return λ - h (B, r), which is the added terms' derivative in h, and h's own (B, r, p)."""
        equalities = self.equalities[data_index]
        residual = self.multipliers[data_index] - equalities.position(self.targets, u)
        return residual, equalities.slopes(self.targets, u)

    def gradient(self, u: Array, data_index: Array) -> Array:
        return super().gradient(u, data_index) + np.vecmat(*self.residual(u, data_index))

    def derivatives(self, u: Array, data_index: Array) -> tuple[Array, Array]:
        gradient, hessian = super().derivatives(u, data_index)
        residual, slopes = self.residual(u, data_index)
        hessian = hessian - slopes.mT @ slopes
        hessian += self._second_order(u, data_index, residual, slopes, diagonal(hessian))
        return gradient + np.vecmat(residual, slopes), hessian

    def curvature(self, u: Array, data_index: Array, basis: Array) -> Array:
        residual, slopes = self.residual(u, data_index)
        along_basis = slopes @ basis
        second_order = self._second_order(u, data_index, residual, slopes, (slopes**2).sum(1))
        added = basis.mT @ second_order @ basis - along_basis.mT @ along_basis
        return super().curvature(u, data_index, basis) + added

    def _second_order(
        self, u: Array, data_index: Array, residual: Array, slopes: Array, curvature: Array
    ) -> Array:
        """Return the position's second derivatives (B, p, p), weighted by the residual.

        They come from differences, since they set only how fast the search converges. The
        ``curvature`` in each coordinate (B, p) sets the size of its step.
        """
        size = u.shape[1]
        result = np.zeros((*u.shape, size))
        members = np.flatnonzero(self.is_nonlinear[data_index])
        if not members.size:
            return result
        at = u[members]
        data_index = data_index[members]
        error = np.fmin(1 / np.sqrt(np.abs(curvature[members])), np.maximum(np.abs(at), 1.0))
        step = np.maximum(_DIFFERENCE * error, _LEAST_DIFFERENCE * np.abs(at))
        is_nearer_upper = self.upper[data_index] - at < at - self.lower[data_index]
        step = np.where(is_nearer_upper, -step, step)

        points = (at[:, None] + step[:, :, None] * np.eye(size)).reshape(-1, size)
        moved = self.equalities[np.repeat(data_index, size)].slopes(self.targets, points)
        change = moved.reshape(len(at), size, -1, size) - slopes[members, None]
        second = np.nan_to_num(np.vecmat(residual[members, None], change) / step[:, :, None])
        result[members] = (second + second.mT) / 2
        return result

    def metric(self, u: Array, data_index: Array) -> Array | None:
        metric = self.base.metric(u, self.data_index[data_index])
        if metric is None:
            return None
        slopes = self.equalities[data_index].slopes(self.targets, u)
        return metric + slopes.mT @ slopes

    def noise(self, u: Array, data_index: Array) -> Array:
        equalities = self.equalities[data_index]
        values = equalities.values(self.targets, u)
        rounding = np.matvec(np.abs(equalities.metric), EPS * np.abs(values))
        residual = self.multipliers[data_index] - equalities.position(self.targets, u)
        return super().noise(u, data_index) + (rounding * np.abs(residual)).sum(-1)


@np.errstate(all="ignore")
def maximise_penalised(
    problem: Problem,
    targets: Sequence[Quantities],
    equalities: Equalities,
    centre: Array,
    width: Array,
    starts: Array,
) -> Ascent:
    """Maximise log L - |position - centre|² / 2 width², from the best of ``starts`` (B, K, p).

    The likelihood must be finite at each member's first start. The ``value`` returned is log L
    alone.
    """
    # Measured from the start, the added terms stay small however far away the centre is.
    first = starts[:, 0]
    metric = equalities.metric / width[:, None, None]
    local = Equalities(equalities.which, equalities.values(targets, first), metric)
    multipliers = (centre - equalities.position(targets, first)) / width[:, None]
    lagrangian = _AugmentedLagrangian(problem, targets, local, multipliers)
    members = np.arange(len(problem))
    penalised = Problem(lagrangian, members, problem.lower, problem.upper)
    best = penalised.value(starts).argmax(1) if starts.shape[1] > 1 else 0
    ascent = maximise(penalised, starts[members, best], _FIRST_ITERATIONS)

    stalled = np.flatnonzero(_is_unfinished(ascent) & lagrangian.is_nonlinear)
    if stalled.size:
        ascent.u[stalled], ascent.converged[stalled] = maximise_across_corners(
            problem[stalled], penalised[stalled], lagrangian.residual, ascent.u[stalled]
        )
    slow = np.flatnonzero(_is_unfinished(ascent))
    if slow.size:
        ascent[slow] = maximise(penalised[slow], ascent.u[slow], _FURTHER_ITERATIONS)
        creeping = _is_unfinished(ascent) & (ascent.decrement < _CREEPING)
        ascent.noise[creeping] += _CREEPING_NOISE * np.abs(ascent.decrement[creeping])
        ascent.converged |= creeping
    return replace(ascent, value=problem.value(ascent.u))


def _is_unfinished(ascent: Ascent) -> Array:
    return ~ascent.converged & np.isfinite(ascent.value)


@np.errstate(all="ignore")
def maximise_constrained(
    problem: Problem,
    targets: Sequence[Quantities],
    equalities: Equalities,
    values: Array,
    start: Array,
) -> tuple[Array, Array]:
    """Maximise with the quantities equal to ``values`` (B, k), from ``start`` (B, p).

    Return the points and their log-likelihoods, which are NaN where the values were not reached.
    """
    equalities = replace(equalities, centre=values)
    u = start.copy()
    heights = np.full(len(u), np.nan)
    centre = np.zeros(equalities.metric.shape[:2])
    last_violation = np.linalg.norm(equalities.position(targets, u), axis=-1)
    # From far away a narrow penalty would swamp the likelihood.
    width = PENALTY_WIDTH * np.maximum(last_violation / 2, 1.0)
    active = np.arange(len(u))
    for _ in range(_MOST_UPDATES):
        if not active.size:
            break
        some = equalities[active]
        found = maximise_penalised(
            problem[active], targets, some, centre[active], width[active], u[active, None]
        )
        position = some.position(targets, found.u)
        violation = np.linalg.norm(position, axis=-1)
        multipliers = (centre[active] - position) / width[active, None] ** 2

        rounding = _ROUNDING * np.matvec(np.abs(some.metric), np.abs(some.centre)).max(-1)
        steepness = np.maximum(np.linalg.norm(multipliers, axis=-1), 1.0)
        done = found.converged & ((violation - rounding) * steepness < _SATISFIED + found.noise)
        # The multipliers are minus the profile's slope, and so correct for what violation is left.
        corrected = found.value + (multipliers * position).sum(-1)
        heights[active[done]] = corrected[done]

        is_slow = violation > _GOOD_PROGRESS * last_violation[active]
        width[active[is_slow]] *= _NARROWING
        centre[active] = multipliers * width[active, None] ** 2
        last_violation[active] = violation
        u[active] = found.u
        active = active[~done & np.isfinite(found.value) & (width[active] > _NARROWEST)]
    return u, heights
