"""The height of one fit's profile at given values: the highest of all its branches."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from ppmle.core.likelihood import Array, Quantities, own_data
from ppmle.inference.profiles.follower import USUAL_DROP, Follower, Span
from ppmle.inference.profiles.sets import confidence_sets
from ppmle.inference.profiles.witnesses import Witnesses
from ppmle.numerics.optimise.equalities import Equalities, maximise_constrained

_REACHED = 1e-4  # in standard errors: how near a constrained maximum must come to its values
_REACHED_RELATIVE = 1e-12
_REDUNDANT = 1e-9  # a singular value of the quantities' correlations that counts as zero
_FAR_BELOW = 30.0  # in log-likelihood: maxima that are this much lower cannot matter to a profile
_BETTER = 1e-6  # in log-likelihood: what a further start must gain, to be on another branch
_WIDE_DROPS = (USUAL_DROP, 8.0, 32.0)  # regions over which a quantity's values are looked for
_NEAREST_POINTS = 2  # from each of those regions, as starts
_MISS_WEIGHT = 8.0  # in log-likelihood: what such a start loses by a miss of one standard error


class Profiler(Follower):
    """Profiles scalar quantities of a fit, singly or together."""

    def joint_equalities(self, targets: Sequence[Quantities]) -> Equalities:
        """Return constraints on all the quantities at once, less any redundancy among them."""
        scales = np.array([self.scale(target) or np.inf for target in targets])
        slopes = np.vstack([target.slopes(self.u, own_data(), self.steps)[0] for target in targets])
        slopes = np.nan_to_num(slopes / scales[:, None], posinf=0, neginf=0)
        # A quantity that moves, but has no slope here, counts as a direction of its own.
        lengths = np.linalg.norm(slopes, axis=1, keepdims=True)
        stationary = (lengths[:, 0] < _REDUNDANT) & np.isfinite(scales)
        slopes /= np.where(lengths < _REDUNDANT, np.inf, lengths)
        directions = np.hstack([slopes, np.diag(stationary.astype(float))])
        vectors, sizes, _ = np.linalg.svd(directions, full_matrices=False)
        kept = sizes > _REDUNDANT
        metric = (vectors[:, kept] / sizes[kept]).T / scales
        centre = np.hstack([target.value(self.u, own_data()) for target in targets])
        return Equalities(np.arange(len(targets))[None], centre, metric[None])

    def discrete_profile(self, target: Quantities, drop: float) -> tuple[Array, Array]:
        """Return the values and heights of a quantity that only enumerated parameters move."""
        branches = self.branches(drop)
        branches = branches[self.is_inside(branches.height, drop)]
        on_branch = target.value(branches.u, own_data(len(branches.u)))[:, 0]
        values, which = np.unique(on_branch, return_inverse=True)
        heights = np.full(len(values), -np.inf)
        np.maximum.at(heights, which, branches.height)
        return values, heights

    def heights(self, targets: Sequence[Quantities], values: Array) -> tuple[Array, Array]:
        """Return the best point and its height at each row of ``values`` (N, T); NaN if none.

        The search starts from all that an interval was made from, so that the two agree.
        """
        witnesses = Witnesses(self)
        has_irregular_region = witnesses.irregular_coordinates().size > 0
        further = [self._nearest_surveyed(target, targets, values) for target in targets]
        if has_irregular_region or any(each.size for each in further):
            sets = confidence_sets(self, targets, np.full(len(targets), USUAL_DROP))
            for k, each in enumerate(sets):
                further.append(self._nearest_of_spans(targets[k], each.spans, values[:, k]))
        u, heights = self.best_of_starts(targets, values, np.concatenate(further, 1))

        equalities = self.joint_equalities(targets)[np.zeros(len(values), int)]
        if has_irregular_region and equalities.metric.shape[1]:
            points, found = witnesses.restarts(targets, replace(equalities, centre=values), u)
            is_promising = ~(found < heights[:, None])
            if is_promising.any():
                u, heights = self._improved(targets, values, u, heights, points, is_promising)
        return u, heights

    def heights_along(
        self, target: Quantities, values: Array, spans: Sequence[Span]
    ) -> tuple[Array, Array]:
        """Do the same for values (N,) of one quantity that lie along some of its ``spans``."""
        return self.best_of_starts(
            [target], values[:, None], self._nearest_of_spans(target, spans, values)
        )

    def best_of_starts(
        self, targets: Sequence[Quantities], values: Array, further: Array
    ) -> tuple[Array, Array]:
        """Search from each maximum, and from the ``further`` starts (N, S, p)."""
        branches = self.branches(_FAR_BELOW)
        branches = branches[self.is_inside(branches.height, _FAR_BELOW)]
        own = branches.u[~branches.is_remote]
        starts = np.broadcast_to(own, (len(values), *own.shape))
        points, found = self._constrained(targets, values, starts, np.ones(starts.shape[:2], bool))
        self.require_no_better_maximum(points, found)
        best = np.arange(len(values)), found.argmax(1)
        heights = np.where(found[best] > -np.inf, found[best], np.nan)

        others = branches.u[branches.is_remote]
        starts = np.concatenate([np.broadcast_to(others, (len(values), *others.shape)), further], 1)
        if not starts.size:
            return points[best], heights
        return self._improved(
            targets, values, points[best], heights, starts, np.ones(starts.shape[:2], bool)
        )

    def _improved(
        self,
        targets: Sequence[Quantities],
        values: Array,
        u: Array,
        heights: Array,
        starts: Array,
        wanted: Array,
    ) -> tuple[Array, Array]:
        """Return ``u`` and ``heights``, replaced where a start leads to a higher branch.

        A spike is no branch, and nor is a relabelling of the estimate's.
        """
        points, found = self._constrained(targets, values, starts, wanted)
        is_better = found > np.nan_to_num(heights, nan=-np.inf)[:, None] + _BETTER
        witnesses = Witnesses(self)
        if is_better.any() and witnesses.irregular_coordinates().size:
            better = points[is_better]
            rows = np.nonzero(is_better)[0]
            keeps_labels = self._has_values(targets, self.labelling.aligned(better), values[rows])
            is_better[is_better] = keeps_labels & witnesses.is_below_a_maximum(better)
        best = np.arange(len(values)), np.where(is_better, found, -np.inf).argmax(1)
        gains = is_better.any(1)
        return np.where(gains[:, None], points[best], u), np.where(gains, found[best], heights)

    def _constrained(
        self, targets: Sequence[Quantities], values: Array, starts: Array, wanted: Array
    ) -> tuple[Array, Array]:
        """Maximise from the ``wanted`` starts (N, S, p). A height is -inf if a value is missed."""
        rows = np.nonzero(wanted)[0]
        u = starts[wanted]
        problem = self.problem_at(u)
        equalities = self.joint_equalities(targets)[np.zeros(len(u), int)]
        if equalities.metric.shape[1]:
            u, found = maximise_constrained(problem, targets, equalities, values[rows], u)
        else:
            found = problem.value(u)
        points = starts.copy()
        points[wanted] = u
        heights = np.full(wanted.shape, -np.inf)
        is_reached = self._has_values(targets, u, values[rows]) & ~np.isnan(found)
        heights[wanted] = np.where(is_reached, found, -np.inf)
        return points, heights

    @np.errstate(all="ignore")
    def _has_values(self, targets: Sequence[Quantities], u: Array, values: Array) -> Array:
        """Mark the points (B, p) at which the quantities have the ``values`` (B, T)."""
        scales = np.array([self.scale(target) for target in targets])
        found = np.hstack([target.value(u, own_data(len(u))) for target in targets])
        allowed = _REACHED * scales + _REACHED_RELATIVE * np.abs(values)
        return (np.abs(found - values) <= allowed).all(-1)

    @np.errstate(all="ignore")
    def _nearest_surveyed(
        self, target: Quantities, targets: Sequence[Quantities], values: Array
    ) -> Array:
        """Return starts (N, S, p) at which an irregular ``target`` is near each row's values."""
        starts = [np.zeros((len(values), 0, self.u.size))]
        scales = np.array([self.scale(each) or np.inf for each in targets])
        for drop in _WIDE_DROPS[: 1 if self.survey(target).is_regular else None]:
            points = self.survey(target, drop).points
            if len(points):
                found = np.hstack([each.value(points, own_data(len(points))) for each in targets])
                misses = (((found - values[:, None]) / scales) ** 2).sum(-1)
                merits = self.problem_at(points).value(points) - _MISS_WEIGHT * misses
                starts.append(points[np.argsort(-merits, 1)[:, :_NEAREST_POINTS]])
        return np.concatenate(starts, 1)

    @np.errstate(all="ignore")
    def _nearest_of_spans(self, target: Quantities, spans: Sequence[Span], values: Array) -> Array:
        """Return starts (N, S, p): for each value, the nearest known point of each branch."""
        by_start: dict[bytes, list[Array]] = {}
        for span in spans:
            if span.scale > 0 and (span.start == self.u[0])[self.maximum.enumerated].all():
                by_start.setdefault(span.start.tobytes(), [span.start[None]]).append(span.limits.u)
        starts = [np.zeros((len(values), 0, self.u.size))]
        for parts in by_start.values():
            points = np.vstack(parts)
            misses = np.abs(target.value(points, own_data(len(points)))[:, 0] - values[:, None])
            starts.append(points[np.nan_to_num(misses, nan=np.inf).argmin(1), None])
        return np.concatenate(starts, 1)
