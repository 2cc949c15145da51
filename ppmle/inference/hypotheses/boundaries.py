"""The null distribution of a likelihood ratio, where the null may lie on a boundary.

It is then a mixture of χ² distributions. The weights are the chances that the projection of a
normal vector onto the parameters' cone leaves 0, 1, ... of its faces (Self and Liang,
JASA 82, 1987).
"""

from dataclasses import dataclass

import numpy as np
from scipy.special import chdtrc

from ppmle.core.likelihood import Array, own_data
from ppmle.core.status import UNIDENTIFIED
from ppmle.errors import InferenceError
from ppmle.fitting.edges import support_bounds
from ppmle.fitting.maximum import Maximum
from ppmle.inference.hypotheses.dropping_out import (
    dropped_out,
    dropping_out_note,
    submodel_dropped_out,
)
from ppmle.inference.hypotheses.nulls import Restriction
from ppmle.inference.profiles.profiler import Profiler
from ppmle.numerics.optimise.equalities import Linear
from ppmle.numerics.optimise.maximise import maximise
from ppmle.numerics.profiles import End
from ppmle.numerics.verdict.judge import solve

_IRREGULAR = (
    "The hypothesis is about an integer, or about an edge that involves several parameters, so "
    "the ratio is not chi-squared. Use ppmle.bootstrap_lr_test."
)
_DROPPING_OUT = "With {} at the end of its range other parameters drop out"

_ZERO_STATISTIC = 1e-7  # what two converged searches of one maximum may differ by
_SAME_HEIGHT = 2e-3  # in log-likelihood: a limit at infinity is only followed so far
_WELL_BELOW = 0.5  # in log-likelihood: a profile this far under the null will not come back to it
_ON_THE_BOUND = 1e-6  # in standard errors
_JUST_INSIDE = 1e-4  # in standard errors: on its bound, a standard deviation has no score
_SINGULAR = 1e-6  # an eigenvalue of the scores' correlations that counts as zero
_PINNED = 1 - 1e-9  # the share of a coordinate that the restrictions span, if they fix it
_CONE_DRAWS = 20_000  # the weights then have a standard error of 0.004 at most


class DropsOut(Exception):
    """Says which parameters drop out under the null. The ratio must then be simulated."""


@dataclass(frozen=True)
class ChiSquaredMixture:
    """Weights on χ² distributions, by their degrees of freedom."""

    weights: dict[int, float]
    note: str = ""

    def pvalue(self, statistic: float) -> float:
        """Return the chance of a statistic at least this large."""
        if statistic < _ZERO_STATISTIC:
            return 1.0
        return float(sum(w * chdtrc(df, statistic) for df, w in self.weights.items() if df))

    def __str__(self) -> str:
        if len(self.weights) == 1:
            return f"chi-squared({min(self.weights)})"
        return " + ".join(f"{w:.3g} chi-squared({df})" for df, w in self.weights.items())


def distribution_of_restriction(
    full: Maximum, restriction: Restriction, df: int
) -> ChiSquaredMixture:
    """Return the distribution for a null that is a point, or a surface, within the full model."""
    _require_none_dropped(full, dropped_out(full, restriction.u))
    profiler = Profiler(full)
    tested = _restricted_coordinates(profiler, restriction.slopes)
    if (tested & (full.enumerated | full.solution.constrained[0])).any():
        raise InferenceError(_IRREGULAR)
    u = restriction.u
    lower = full.problem.lower[0]
    upper = full.problem.upper[0]
    margin = _ON_THE_BOUND * profiler.coordinate_scales
    lower_is_support, upper_is_support = support_bounds(full.problem.likelihood)[:, 0]
    at_lower = tested & (u - lower <= margin) & ~lower_is_support
    at_upper = tested & (upper - u <= margin) & ~upper_is_support
    sides = np.select([at_lower, at_upper], [-1, 1], 0)
    u = np.select([at_lower, at_upper], [lower, upper], u)
    edges = int((tested & full.support_edges).sum())
    return _mixture(profiler, df, u, sides, min(edges, df))


def _restricted_coordinates(profiler: Profiler, slopes: Array) -> Array:
    """Mark the coordinates that restrictions with these slopes leave no freedom of their own."""
    maximum = profiler.maximum
    slopes = np.nan_to_num(slopes)
    scaled = slopes * profiler.coordinate_scales
    lengths = np.linalg.norm(scaled, axis=1, keepdims=True)
    scaled /= np.where(lengths > 0, lengths, 1.0)
    pinned = np.diag(np.linalg.pinv(scaled) @ scaled) > _PINNED
    # A restriction that no regular parameter can meet falls on the edges or the integers in it.
    rigid = slopes[~(slopes * maximum.free).any(1)]
    has_no_slope = not rigid.any(1).all()  # then only an enumerated parameter can be moving it
    return pinned | rigid.any(0) | (maximum.enumerated & (slopes.any(0) | has_no_slope))


def distribution_of_submodel(null: Maximum, full: Maximum, df: int) -> ChiSquaredMixture:
    """Return the distribution where the null is a model of its own, such as a Poisson.

    It is on a boundary if taking one of the full model's other parameters to the end of its range
    gives the null's likelihood; or, where more is restricted besides, no less than that.
    """
    extra = _extra_coordinates(null, full)
    null_height = float(null.model.likelihood_alone.value(null.u, own_data())[0])
    if df > 1:
        _require_none_dropped(full, submodel_dropped_out(full, extra, null_height))
    has_more_integers = full.enumerated.sum() > null.enumerated.sum()
    if has_more_integers or (extra & full.solution.constrained[0]).any():
        raise InferenceError(_IRREGULAR)
    profiler = Profiler(full)
    bounded = _bounded(full)
    if df > 1 and extra.sum() == df:
        _require_no_limit(profiler, extra & ~bounded, null_height)

    edges = max(int(full.support_edges.sum() - null.support_edges.sum()), 0)
    candidates = extra & ~full.support_edges & ~full.enumerated
    if df == 1:
        most_faces = 1 - edges
    else:
        most_faces = min(int(bounded.sum() - _bounded(null).sum()), df) - edges
        candidates &= bounded

    faces = _Faces(full.u[0], null_height, df, most_faces)
    if faces.wants_more and candidates.any():
        positions = np.flatnonzero(candidates)
        faces.take(positions, *_on_bounds(full, positions))
    remaining = np.flatnonzero(candidates & (faces.sides == 0))
    if faces.wants_more and remaining.size:
        _require_identified(full, faces.u, faces.sides)
        # The end may be at infinity, or where the density cannot be evaluated.
        faces.take(remaining, *_far_ends(profiler, remaining, null_height))
    return _mixture(profiler, df, faces.u, faces.sides, edges)


class _Faces:
    """The bounds on which a submodel has been found to lie: ``sides``, and a point ``u`` there."""

    def __init__(self, u: Array, null_height: float, df: int, most: int) -> None:
        self.u = u.copy()
        self.sides = np.zeros(len(u), int)
        self._null_height = null_height
        self._df = df
        self._most = most

    @property
    def wants_more(self) -> bool:
        return int(np.count_nonzero(self.sides)) < self._most

    def take(self, candidates: Array, points: Array, heights: Array) -> None:
        """Add those ends (2C, p) of the candidates' ranges that hold the null, the lowest first."""
        above = heights - self._null_height
        holds_null = above > -_SAME_HEIGHT
        if self._df == 1:
            holds_null &= above < _SAME_HEIGHT
        for end in np.flatnonzero(holds_null)[np.argsort(above[holds_null])]:
            candidate, is_upper = divmod(end, 2)
            j = candidates[candidate]
            if self.sides[j] or not self.wants_more:
                continue
            if not self.sides.any():
                self.u = points[end].copy()
            self.sides[j] = 1 if is_upper else -1
            self.u[j] = points[end, j]


def _mixture(profiler: Profiler, df: int, u: Array, sides: Array, edges: int) -> ChiSquaredMixture:
    """Return the distribution for a null with ``df`` restrictions.

    ``sides`` is -1 or 1 for each coordinate that the null puts on a bound, and ``u`` is a point
    with them there. ``edges`` counts the edges of the data's support that it fixes.
    """
    notes = ["An edge of the data's support counts as two degrees of freedom."] if edges else []
    df += edges
    faces = int(np.count_nonzero(sides))
    if not faces:
        return ChiSquaredMixture({df: 1.0}, " ".join(notes))
    notes.append(f"The null is on the boundary of {_names(profiler.maximum, sides)}.")
    if df > 1:
        _require_identified(profiler.maximum, u, sides)
    weights = _cone_weights(profiler, u, sides) if 1 < faces <= df else None
    if weights is not None:
        by_df = {df - faces + k: float(weight) for k, weight in enumerate(weights)}
        return ChiSquaredMixture(by_df, " ".join(notes))
    if faces > 1:
        notes.append("The p-value may be too large.")
    return ChiSquaredMixture({df - 1: 0.5, df: 0.5}, " ".join(notes))


def _cone_weights(profiler: Profiler, u: Array, sides: Array) -> Array | None:
    """Return the chance that 0, 1, ... of the coordinates with a side leave their bounds.

    It is None where the information at the null is singular.
    """
    from scipy.optimize import nnls  # slow to load

    inside = u - _JUST_INSIDE * sides * profiler.coordinate_scales
    outer = profiler.problem.outer_product(inside[None])[0]
    sizes = np.sqrt(np.diag(outer))
    if not (sizes > 0).all():
        return None
    correlation = outer / sizes / sizes[:, None]
    if np.linalg.eigvalsh(correlation)[0] < _SINGULAR:
        return None
    faces = np.flatnonzero(sides)
    covariance = (np.linalg.inv(correlation) * np.outer(sides, sides))[np.ix_(faces, faces)]
    if len(faces) == 2:
        angle = np.arccos(covariance[0, 1] / np.sqrt(covariance[0, 0] * covariance[1, 1]))
        neither = angle / (2 * np.pi)
        return np.array([neither, 0.5, 0.5 - neither])
    whitener = np.linalg.inv(np.linalg.cholesky(covariance))
    draws = np.random.default_rng(0).standard_normal((_CONE_DRAWS, len(faces)))
    counts = [np.count_nonzero(nnls(whitener, z)[0]) for z in draws]
    return np.bincount(counts, minlength=len(faces) + 1) / _CONE_DRAWS


def _names(maximum: Maximum, marks: Array) -> str:
    return maximum.model.coordinates.names_at(np.flatnonzero(marks).tolist())


def _require_none_dropped(full: Maximum, dropped: Array) -> None:
    if dropped.any():
        raise DropsOut(dropping_out_note(full.model, dropped))


def _require_identified(full: Maximum, u: Array, sides: Array) -> None:
    """Raise for a boundary on which parameters drop out, as when a mixture loses a component.

    A correlation that goes with its random effect's variance is harmless (Stram and Lee,
    Biometrics 50, 1994).
    """
    if full.model.variables.latent or not sides.any():
        return
    on_boundary = solve(full.problem.fix(sides != 0, u), u[None])
    if (on_boundary.causes == UNIDENTIFIED).sum() > (full.solution.causes == UNIDENTIFIED).sum():
        raise DropsOut(_DROPPING_OUT.format(_names(full, sides)))


def _require_no_limit(profiler: Profiler, unbounded: Array, null_height: float) -> None:
    """Raise for a null that one coefficient reaches at infinity, where others cease to matter."""
    full = profiler.maximum
    candidates = np.flatnonzero(unbounded & full.free)
    if unbounded.sum() < 2 or not candidates.size:
        return
    _, heights = _far_ends(profiler, candidates, null_height)
    reached = heights.reshape(-1, 2).max(1) > null_height - _SAME_HEIGHT
    if reached.any():
        names = full.model.coordinates.names_at(candidates[reached].tolist())
        raise DropsOut(_DROPPING_OUT.format(names))


def _far_ends(profiler: Profiler, candidates: Array, least: float) -> tuple[Array, Array]:
    """Follow each candidate both ways; return the points (2C, p) and heights at the range's ends.

    The height is -inf where the profile falls well below ``least`` on the way.
    """
    axes = np.eye(profiler.u.size)[candidates]
    drops = np.full(len(candidates), profiler.maximum.height - least + _WELL_BELOW)
    limits = profiler.limits([Linear(axis) for axis in axes], drops)
    at_the_end = np.isin(limits.end, [End.bound, End.infinite])
    return limits.u, np.where(at_the_end, limits.height, -np.inf)


def _on_bounds(full: Maximum, candidates: Array) -> tuple[Array, Array]:
    """Return the best points (2C, p) with each candidate on each of its bounds, and the heights."""
    problem = full.problem
    which = np.repeat(np.eye(full.u.size, dtype=bool)[candidates], 2, 0)
    bounds = np.tile(np.vstack([problem.lower, problem.upper]), (len(candidates), 1))
    points = np.where(which, bounds, full.u)
    heights = np.full(len(points), -np.inf)
    finite = np.flatnonzero(np.isfinite(points).all(1))
    if finite.size:
        batch = problem[np.zeros(len(finite), int)].fix(which[finite], points[finite])
        found = maximise(batch, points[finite])
        points[finite] = found.u
        heights[finite] = found.value
    return points, heights


def _bounded(maximum: Maximum) -> Array:
    likelihood = maximum.model.likelihood
    return np.isfinite(likelihood.lower[0]) | np.isfinite(likelihood.upper[0])


def _extra_coordinates(null: Maximum, full: Maximum) -> Array:
    """Mark the full model's coordinates that have no namesake among the null's elements."""
    shared = null.select().labels
    layout = full.reported.layout
    extra = np.zeros(full.model.coordinates.size, bool)
    for name, block in full.model.coordinates.blocks.items():
        is_new = ~np.isin(layout.labels[layout.spans[name]], shared)
        extra[block.span] = is_new.any() if block.elements is None else is_new[block.elements]
    return extra
