"""The likelihood of a few coordinates, with all the other effects at their best.

With c the coordinates that are kept, e the rest, and H the Hessian of the whole likelihood, the
best e follows c at the rate E = -Hₑₑ⁻¹Hₑ꜀. So along the columns of W = [I; E] the whole likelihood
gives everything: the gradient is W'g, the Hessian is the Schur complement W'HW, and the scores are
the efficient ones (Murphy and van der Vaart, JASA 95, 2000).
"""

from dataclasses import dataclass

import numpy as np

from ppmle.core.likelihood import Array, Likelihood, own_data
from ppmle.numerics.log_transform import LogTransform
from ppmle.numerics.sparse.climbing import Climb, Climber, Slope
from ppmle.numerics.sparse.structure import EffectStructure

# A coordinate's curvature, as a share of what it would be with the effects held.
_CANCELLED = 1e-4  # a difference has lost too many digits, so W'HW is computed as it stands
_ABSORBED = 1e-20  # all that is left is the square of the rounding error in W

_REACH = 2.0  # e-folds: how far a bounded effect is carried on the word of its rate
_EXACTLY = 1e-14  # relative: entries that differ by less have the same factors
_REMEMBERED = 64  # climbs, to answer from or to start from
_REMEMBERED_SLOPES = 4  # each of which is as large as k climbs
_VALUES_PER_CLIMB = 30  # about the work of one, in values of the whole likelihood


@dataclass(frozen=True)
class _Derivatives:
    """W (p, k), the gradient (k,) and the Hessian (k, k) along it, and |H꜀꜀|'s diagonal (k,)."""

    following: Array
    gradient: Array
    hessian: Array
    held_curvature: Array


class Concentrated(Likelihood):
    """The likelihood of the coordinates at ``kept``, which include all the common ones.

    Each climb in the effects begins from the nearest one so far, or from ``start`` (p,). So an
    instance serves one search or one analysis at a time.
    """

    def __init__(self, structure: EffectStructure, kept: Array, start: Array) -> None:
        whole = structure.likelihood
        self.structure = structure
        self.kept = kept
        self.lower = whole.lower[:, kept]
        self.upper = whole.upper[:, kept]
        self.nonsmooth = whole.nonsmooth[kept]
        self.rows = whole.rows
        self.cost = whole.cost * _VALUES_PER_CLIMB
        if whole.support_edges is not None:
            self.support_edges = whole.support_edges[..., kept]
        self._whole = whole
        self._axes = (np.arange(structure.size)[:, None] == kept).astype(float)
        self._climber = Climber(structure, ~np.isin(structure.effects, kept))
        self._start = start
        self._climbs: dict[bytes, Climb] = {}
        self._derivatives: dict[bytes, _Derivatives] = {}
        self._highest: tuple[Climb, _Derivatives] | None = None

    @np.errstate(all="ignore")
    def climb(self, c: Array) -> Climb:
        """Return the best effects for one point (k,)."""
        key = c.tobytes()
        found = self._climbs.pop(key, None)
        if found is None:
            starts = self._starts(c)
            values = self._whole.value(starts, own_data(len(starts)))
            values[~np.isfinite(values)] = -np.inf
            best = starts[values.argmax()]
            if values.max() == -np.inf:
                return Climb(best, -np.inf, np.inf, np.zeros(len(self.structure.effects), bool))
            found = self._climber.climb(best)
        self._climbs[key] = found
        if len(self._climbs) > _REMEMBERED:
            del self._climbs[next(iter(self._climbs))]
        return found

    def _starts(self, c: Array) -> Array:
        """Return points (S, p) with the effects of earlier climbs, and with those carried on."""
        starts = [self._start]
        if self._climbs:
            known = np.array([climb.u[self.kept] for climb in self._climbs.values()])
            spread = np.abs(known - c).mean(0)
            distances = np.nan_to_num(np.abs(known - c) / spread).sum(-1)
            starts.append(list(self._climbs.values())[distances.argmin()].u)
        if self._highest is not None:
            climb, derivatives = self._highest
            starts[0] = climb.u
            known = np.array(starts)
            steps = (c - known[:, self.kept]) @ derivatives.following.T
            transform = LogTransform.at(known, self._whole.lower, self._whole.upper)
            longest = _REACH * transform.slope
            starts += list(transform.move(np.clip(steps, -longest, longest)[:, None])[:, 0])
        points = np.array(starts)
        points[:, self.kept] = c
        return points

    @np.errstate(all="ignore")
    def _differentiate(self, c: Array) -> _Derivatives:
        key = c.tobytes()
        if key in self._derivatives:
            return self._derivatives[key]
        climb = self.climb(c)
        found = self._derivatives_at(climb.u)
        self._derivatives[key] = found
        if len(self._derivatives) > _REMEMBERED_SLOPES:
            del self._derivatives[next(iter(self._derivatives))]
        is_sound = np.isfinite(climb.value + climb.decrement) and not climb.spiking.any()
        if is_sound and (self._highest is None or climb.value > self._highest[0].value):
            self._highest = (climb, found)
        return found

    def _derivatives_at(self, u: Array) -> _Derivatives:
        effects = self.structure.effects
        slope = Slope.at(self.structure, u, self._climber.movable)
        (gradient,), (products,) = self._whole.hessian_times(u[None], own_data(), self._axes)
        cross = np.where(slope.free[:, None], np.nan_to_num(products[effects]), 0.0)
        rates = self._climber.factors(slope, _EXACTLY).solve(cross)
        following = self._axes.copy()
        following[effects] += rates
        gradient = gradient[self.kept] + slope.gradient @ rates
        held = products[self.kept]
        hessian = held + cross.T @ rates

        sizes = np.abs(np.diag(held))
        if (np.abs(np.diag(hessian)) < _CANCELLED * sizes).any():
            hessian = self._whole.curvature(u[None], own_data(), following[None])[0]
            # As an intercept is by a full set of effects. On a unit diagonal, what rounding leaves
            # of its curvature would pass for the real thing.
            is_absorbed = np.abs(np.diag(hessian)) < _ABSORBED * sizes
            hessian[is_absorbed] = 0.0
            hessian[:, is_absorbed] = 0.0
            gradient[is_absorbed] = 0.0
        return _Derivatives(following, gradient, (hessian + hessian.T) / 2, sizes)

    def following(self, c: Array) -> Array:
        """Return W (p, k): how every coordinate moves with those that are kept, at one point."""
        return self._differentiate(c).following

    def held_errors(self, c: Array) -> Array:
        """Return each kept coordinate's standard error (k,), were all the others known."""
        return 1 / np.sqrt(self._differentiate(c).held_curvature)

    def value(self, u: Array, data_index: Array) -> Array:
        return np.array([self.climb(c).value for c in u], float)

    def gradient(self, u: Array, data_index: Array) -> Array:
        return self.derivatives(u, data_index)[0]

    def derivatives(self, u: Array, data_index: Array) -> tuple[Array, Array]:
        gradients = np.empty(u.shape)
        hessians = np.empty((*u.shape, u.shape[1]))
        for member, c in enumerate(u):
            found = self._differentiate(c)
            gradients[member] = found.gradient
            hessians[member] = found.hessian
        return gradients, hessians

    def curvature(self, u: Array, data_index: Array, basis: Array) -> Array:
        curvatures = np.empty((len(u), basis.shape[-1], basis.shape[-1]))
        for member, c in enumerate(u):
            found = self._differentiate(c)
            directions = found.following * found.hessian.any(0) @ basis[member]
            point = self.climb(c).u[None]
            curvatures[member] = self._whole.curvature(point, own_data(), directions[None])[0]
        return curvatures

    def scores(self, u: Array, data_index: Array) -> Array:
        scores = np.empty((len(u), self.rows, u.shape[1]))
        for member, c in enumerate(u):
            point = self.climb(c).u[None]
            scores[member] = self._whole.scores_along(point, own_data(), self.following(c))[0]
        return scores

    def weights(self, data_index: Array) -> Array:
        return self._whole.weights(data_index)

    def noise(self, u: Array, data_index: Array) -> Array:
        """What a climb in the effects has left to gain counts as noise too."""
        climbs = [self.climb(c) for c in u]
        points = np.reshape([climb.u for climb in climbs], (len(u), self.structure.size))
        return self._whole.noise(points, data_index) + [climb.decrement for climb in climbs]
