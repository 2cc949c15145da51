"""r* for a batch of maxima, at given values of scalar quantities.

With r the signed root of the likelihood ratio, r* = r + log(w / r) / r, and by Skovgaard
(Bernoulli 2, 1996),

    w = |q, S N| |ĵ|^½ / (|î| |N' j̃ N|^½).

S and q are the covariances of the score at the estimate with that at the restricted estimate, and
with the log-likelihood ratio. î and ĵ are the expected and the observed information at the
estimate. The columns of N span the directions that leave the quantity unchanged, and j̃ is the
observed information of the Lagrangian, which allows for a quantity that is curved.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ppmle.core.likelihood import Array, Problem, Quantities, own_data
from ppmle.core.model import Model
from ppmle.inference.rstar.covariances import ScoreCovariances
from ppmle.numerics.batches import Batched
from ppmle.numerics.curvatures import second_derivatives
from ppmle.numerics.optimise.equalities import Equalities, Linear, maximise_constrained
from ppmle.numerics.optimise.maximise import maximise
from ppmle.numerics.search.refitting import Streams
from ppmle.numerics.verdict.judge import Solution

# In standard errors. The correction is 0 / 0 at the estimate, so nearer than this it is
# interpolated between its values at this distance on either side.
_NEAR_ESTIMATE = 0.05
_STATIONARY = 1e-3  # a greater slope in a nuisance direction shows that an edge has stopped it
_HIGHER = 1e-4  # in log-likelihood: a restricted maximum above the top shows that to be local


@dataclass
class Hypotheses(Batched):
    """For each of N: a member of the batch, a quantity, its value, and a point (N, p) near it."""

    member: Array
    which: Array
    value: Array
    start: Array


class ModifiedRoot:
    """r* at regular maxima ``top``, for the scalar quantities ``targets``.

    Attributes
    ----------
    estimates, errors
        The quantities' estimates and standard errors (B, T).
    """

    def __init__(
        self,
        model: Model,
        problem: Problem,
        top: Solution,
        targets: Sequence[Quantities],
        streams: Streams,
    ) -> None:
        self._problem = problem
        self._top = top
        self._targets = targets
        self.covariances = ScoreCovariances(model, problem, top.u, top.root, streams)
        data_index = own_data(len(problem))
        self.estimates = np.hstack([target.value(top.u, data_index) for target in targets])
        self._slopes = np.hstack([each.slopes(top.u, data_index, top.root) for each in targets])
        self.errors = np.linalg.norm(self._slopes, axis=-1)

    @np.errstate(all="ignore")
    def __call__(self, tested: Hypotheses) -> tuple[Array, Array, Array]:
        """Return r* and r (N,), and the restricted maxima (N, p). NaN marks one with no meaning."""
        r, correction, u = self._terms(tested)
        place = (tested.member, tested.which)
        distance = (tested.value - self.estimates[place]) / self.errors[place]
        near = np.flatnonzero(np.abs(distance) < _NEAR_ESTIMATE)
        if near.size:
            beside = tested[np.r_[near, near]]
            place = (beside.member, beside.which)
            sides = np.repeat([-_NEAR_ESTIMATE, _NEAR_ESTIMATE], near.size)
            beside.value = self.estimates[place] + sides * self.errors[place]
            below, above = np.split(self._terms(beside)[1], 2)
            share = (1 + distance[near] / _NEAR_ESTIMATE) / 2
            correction[near] = below + share * (above - below)
        return r + correction, r, u

    def _terms(self, tested: Hypotheses) -> tuple[Array, Array, Array]:
        """Return r and log(w / r) / r (N,), and the restricted maxima."""
        problem = self._problem[tested.member]
        u, heights = self._restricted(problem, tested)
        drop = self._top.value[tested.member] - heights
        side = np.sign(self.estimates[tested.member, tested.which] - tested.value)
        r = side * np.sqrt(2 * np.maximum(drop, 0.0))
        is_inside = ((problem.lower < u) & (u < problem.upper)).all(-1)
        usable = np.flatnonzero(np.isfinite(drop) & (drop > -_HIGHER) & is_inside)
        w = np.full(len(u), np.nan)
        if usable.size:
            w[usable] = self._w(problem[usable], tested[usable], u[usable])
        return r, np.log(w / r) / r, u

    def _restricted(self, problem: Problem, tested: Hypotheses) -> tuple[Array, Array]:
        """Return the best points at which the quantities have their values, and the heights."""
        u = tested.start.copy()
        heights = np.full(len(u), np.nan)
        for which in np.unique(tested.which):
            some = np.flatnonzero(tested.which == which)
            j = coordinate_of(self._targets[which])
            if j is None:
                u[some], heights[some] = self._function_held(problem[some], tested[some])
            else:
                u[some], heights[some] = self._coordinate_held(problem[some], tested[some], j)
        return u, heights

    def _function_held(self, problem: Problem, tested: Hypotheses) -> tuple[Array, Array]:
        scale = self.errors[tested.member, tested.which]
        held = Equalities.single(tested.which, tested.value, scale)
        u, heights = maximise_constrained(problem, self._targets, held, held.centre, tested.start)
        # The point is exactly on the profile, though at a slightly different value. r and w must
        # be those of one point, since near the estimate their ratio is all that matters.
        return u, np.where(np.isnan(heights), np.nan, problem.value(u))

    def _coordinate_held(self, problem: Problem, tested: Hypotheses, j: int) -> tuple[Array, Array]:
        # The normal approximation predicts how the other coordinates follow.
        root = self._top.root[tested.member]
        covariance = np.matvec(root, root[:, j])
        shift = (tested.value - tested.start[:, j]) / covariance[:, j]
        predicted = tested.start + shift[:, None] * covariance
        starts = np.stack([predicted, tested.start], 1)
        starts[..., j] = tested.value[:, None]
        starts = np.clip(starts, problem.lower[:, None], problem.upper[:, None])
        first = starts[np.arange(len(starts)), problem.value(starts).argmax(1)]
        found = maximise(problem.fix(np.arange(first.shape[1]) == j, first), first)
        is_reached = found.converged & (found.u[:, j] == tested.value)
        return found.u, np.where(is_reached, found.value, np.nan)

    def _w(self, problem: Problem, tested: Hypotheses, u: Array) -> Array:
        """Return w (N,). All is along the root of the covariance, so that ĵ is the identity."""
        root = self._top.root[tested.member]
        slopes, curvature = self._derivatives(tested.which, u, root)
        length = np.linalg.norm(slopes, axis=-1, keepdims=True)
        normal = slopes / length
        across = normal[:, :, None] * normal[:, None]
        along = np.eye(u.shape[1]) - across

        score = np.vecmat(problem.likelihood.gradient(u, problem.data_index), root)
        multiplier = (score * normal).sum(-1, keepdims=True) / length
        hessian = problem.likelihood.curvature(u, problem.data_index, root)
        nuisance = along @ (multiplier[..., None] * curvature - hessian) @ along + across

        found = self.covariances.at(tested.member, u)
        joined = found.with_score @ along + found.with_ratio[:, :, None] * normal[:, None]
        sign, log_joined = np.linalg.slogdet(joined)
        nuisance_sign, log_nuisance = np.linalg.slogdet(nuisance)
        w = sign * np.exp(log_joined - np.linalg.slogdet(found.information)[1] - log_nuisance / 2)
        is_stationary = np.linalg.norm(np.matvec(along, score), axis=-1) < _STATIONARY
        return np.where(is_stationary & (nuisance_sign > 0), w, np.nan)

    def _derivatives(self, which: Array, u: Array, root: Array) -> tuple[Array, Array]:
        """Return the quantities' first (N, p) and second (N, p, p) derivatives along the root."""
        slopes = np.zeros(u.shape)
        curvature = np.zeros(root.shape)
        for k in np.unique(which):
            target = self._targets[k]
            some = np.flatnonzero(which == k)
            slopes[some] = target.slopes(u[some], own_data(len(some)), root[some])[:, 0]
            if not isinstance(target, Linear):
                curvature[some] = second_derivatives(target, u[some], root[some])[:, 0]
        return slopes, curvature


def coordinate_of(target: Quantities) -> int | None:
    """Return the coordinate that a quantity simply is, if there is one."""
    if not isinstance(target, Linear) or target.offset or np.count_nonzero(target.vector) != 1:
        return None
    j = int(np.flatnonzero(target.vector)[0])
    return j if target.vector[j] == 1 else None
