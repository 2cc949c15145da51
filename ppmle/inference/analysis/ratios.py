"""The null distribution of a likelihood ratio, where the null may lie on a boundary."""

from dataclasses import dataclass

import numpy as np
from scipy.optimize import nnls
from scipy.special import chdtrc

from ppmle.core.likelihood import Array
from ppmle.core.status import UNIDENTIFIED
from ppmle.errors import InferenceError
from ppmle.inference.analysis.cutoffs import support_edges
from ppmle.inference.analysis.profiler import Profiler
from ppmle.inference.fits.fitted import Fitted
from ppmle.inference.fits.result import Fit
from ppmle.numerics.optimise.equalities import Linear
from ppmle.numerics.optimise.maximise import maximise
from ppmle.numerics.profiles import End
from ppmle.numerics.verdict.judge import solve

SIMULATE = "Use ppmle.bootstrap_lr_test."
_IRREGULAR = (
    "The hypothesis is about an integer, or about an edge that involves several parameters, so "
    f"the ratio is not chi-squared. {SIMULATE}"
)
_DROPPING = (
    "With {} at the end of its range other parameters drop out, as when a mixture loses a "
    f"component, and the ratio is nothing like chi-squared. {SIMULATE}"
)
_SAME_HEIGHT = 2e-3  # a limit at infinity is only followed so far
_CONE_DRAWS = 20_000


@dataclass(frozen=True)
class ChiSquaredMixture:
    """Weights on χ² distributions, by their degrees of freedom."""

    weights: dict[int, float]
    note: str = ""

    def pvalue(self, statistic: float) -> float:
        if statistic < 1e-7:
            return 1.0
        return float(sum(w * chdtrc(df, statistic) for df, w in self.weights.items() if df))

    def __str__(self) -> str:
        if len(self.weights) == 1:
            return f"chi-squared({min(self.weights)})"
        return " + ".join(f"{w:.3g} chi-squared({df})" for df, w in self.weights.items())


def _cone_weights(fitted: Fitted, u: Array, sides: Array) -> Array | None:
    """Return the chance that 0, 1, ... of the coordinates with a side leave their bounds.

    It is None where the information at the null is singular (Self and Liang, JASA 82, 1987).
    """
    # Just inside the bound, since at it the score of a standard deviation is zero.
    nudged = u - 1e-4 * sides * np.linalg.norm(Profiler(fitted).steps, axis=1)
    outer = fitted.problem.outer_product(nudged[None])[0]
    size = np.sqrt(np.diag(outer))
    if not (size > 0).all() or np.linalg.eigvalsh(outer := outer / size / size[:, None])[0] < 1e-6:
        return None
    bounded = np.flatnonzero(sides)
    cov = (
        np.linalg.inv(outer)[np.ix_(bounded, bounded)]
        * np.outer(sides, sides)[np.ix_(bounded, bounded)]
    )
    if len(bounded) == 2:
        neither = np.arccos(cov[0, 1] / np.sqrt(cov[0, 0] * cov[1, 1])) / (2 * np.pi)
        return np.array([neither, 0.5, 0.5 - neither])
    white = np.linalg.inv(np.linalg.cholesky(cov))
    draws = np.random.default_rng(0).standard_normal((_CONE_DRAWS, len(bounded)))
    counts = [np.count_nonzero(nnls(white, z)[0]) for z in draws]
    return np.bincount(counts, minlength=len(bounded) + 1) / _CONE_DRAWS


def _names(fitted: Fitted, sides: Array) -> str:
    return ", ".join(
        dict.fromkeys(fitted.objective.name_of(j).name for j in np.flatnonzero(sides).tolist())
    )


def _require_identified(fitted: Fitted, u: Array, sides: Array) -> None:
    """Refuse a boundary on which parameters drop out.

    A correlation that goes with its random effect's variance is harmless (Stram and Lee, 1994).
    """
    if fitted.objective.spec.latents or not sides.any():
        return
    there, here = solve(fitted.problem.fix(sides != 0, u), u[None]), fitted.solution
    if (there.causes == UNIDENTIFIED).sum() > (here.causes == UNIDENTIFIED).sum():
        raise InferenceError(_DROPPING.format(_names(fitted, sides)))


def _far_ends(fitted: Fitted, candidates: Array, least: float) -> tuple[Array, Array]:
    """Follow each candidate both ways; return the points (2C, p) and heights at the range's ends.

    The height is -inf where the profile falls well below ``least`` on the way.
    """
    profiler, axes = Profiler(fitted), np.eye(fitted.solution.u.size)[candidates]
    drops = np.full(len(candidates), profiler.top - least + 0.5)
    limits = profiler.limits([Linear(axis) for axis in axes], drops)
    return limits.u, np.where(
        np.isin(limits.end, [End.bound, End.infinite]), limits.height, -np.inf
    )


def _require_no_limit(fitted: Fitted, unbounded: Array, loglik: float) -> None:
    """Refuse a null that one coefficient reaches at infinity, where the others cease to matter."""
    if unbounded.sum() > 1 and (candidates := np.flatnonzero(unbounded & fitted.free)).size:
        reached = (
            _far_ends(fitted, candidates, loglik)[1].reshape(-1, 2).max(1) > loglik - _SAME_HEIGHT
        )
        if reached.any():
            marked = np.isin(np.arange(len(unbounded)), candidates[reached])
            raise InferenceError(_DROPPING.format(_names(fitted, marked)))


def reference(fitted: Fitted, df: int, u: Array, sides: Array, edges: int) -> ChiSquaredMixture:
    """Return the distribution for a null with ``df`` restrictions.

    ``sides`` is -1 or 1 for each coordinate that the null puts on a bound, and ``u`` is a point
    with them there. ``edges`` counts the edges of the data's support that it fixes.
    """
    note = "An edge of the data's support counts as two degrees of freedom. " * (edges > 0)
    df, count = df + edges, int(np.count_nonzero(sides))
    if not count:
        return ChiSquaredMixture({df: 1.0}, note.strip())
    note += f"The null is on the boundary of {_names(fitted, sides)}."
    if df > 1:
        _require_identified(fitted, u, sides)
    weights = _cone_weights(fitted, u, sides) if 1 < count <= df else None
    if weights is None:
        note += " The p-value may be too large." * (count > 1)
        return ChiSquaredMixture({df - 1: 0.5, df: 0.5}, note)
    return ChiSquaredMixture({df - count + k: float(w) for k, w in enumerate(weights)}, note)


def at_point(fitted: Fitted, df: int, u: Array, tested: Array) -> ChiSquaredMixture:
    """Return the distribution, given the null's estimate and the coordinates that it restricts."""
    problem, objective = fitted.problem, fitted.objective
    if (tested & (problem.fixed[0] | fitted.solution.constrained[0])).any():
        raise InferenceError(_IRREGULAR)
    hair = 1e-6 * np.linalg.norm(Profiler(fitted).steps, axis=1)
    sides = tested * (1 * (problem.upper[0] - u <= hair) - (u - problem.lower[0] <= hair))
    edges = tested & support_edges(fitted)
    sides[
        [j for j in np.flatnonzero(sides).tolist() if objective.edge(j, sides[j]) == "support"]
    ] = 0
    u = np.where(sides > 0, problem.upper[0], np.where(sides < 0, problem.lower[0], u))
    return reference(fitted, df, u, sides, min(int(edges.sum()), df))


def _bounded(fitted: Fitted) -> Array:
    likelihood = fitted.objective.likelihood
    return np.isfinite(likelihood.lower[0]) | np.isfinite(likelihood.upper[0])


def _own_coordinates(null: Fit, full: Fit) -> Array:
    """Mark the full model's coordinates that have no namesake among the null's parameters."""
    objective, layout = full.require_model("This").objective, full.record.layout
    shared = np.array(null.record.layout.labels)[null.record.roles != "fixed"]
    own = np.zeros(objective.u.size, bool)
    for name, span in objective.coordinates.spans.items():
        new = ~np.isin(layout.labels[layout.spans[name]], shared)
        own[span] = new if objective.coordinates.maps[name].direct else new.any()
    return own


def _on_bounds(fitted: Fitted, candidates: Array) -> tuple[Array, Array]:
    """Return the best points (2C, p) with each candidate on each of its bounds, and the heights."""
    problem, u = fitted.problem, fitted.solution.u
    which = np.repeat(np.eye(u.size, dtype=bool)[candidates], 2, 0)
    points = np.where(
        which, np.tile(np.vstack([problem.lower, problem.upper]), (len(candidates), 1)), u
    )
    heights, finite = np.full(len(points), -np.inf), np.flatnonzero(np.isfinite(points).all(1))
    if finite.size:
        found = maximise(problem[0 * finite].fix(which[finite], points[finite]), points[finite])
        points[finite], heights[finite] = found.u, found.value
    return points, heights


def by_search(null: Fit, full: Fit) -> ChiSquaredMixture:
    """Return the distribution where the null is a model of its own, such as a Poisson.

    It is on a boundary if taking one of the full model's other parameters to the end of its range
    gives the null's likelihood; or, where more is restricted besides, no less than that.
    """
    small, large, df = null.require_model("This"), full.require_model("This"), full.df - null.df
    own, u = _own_coordinates(null, full), large.solution.u[0].copy()
    if (
        large.problem.fixed.sum() > small.problem.fixed.sum()
        or (own & large.solution.constrained).any()
    ):
        raise InferenceError(_IRREGULAR)
    edges = max(int(support_edges(large).sum() - support_edges(small).sum()), 0)
    most = 1 if df == 1 else int(_bounded(large).sum() - _bounded(small).sum())
    most, sides = min(most, df) - edges, np.zeros(len(u), int)
    if df > 1 and own.sum() == df:
        _require_no_limit(large, own & ~_bounded(large), null.loglik)
    own &= ~support_edges(large) & ~large.problem.fixed[0] & (_bounded(large) | (df == 1))

    def take(candidates: Array, points: Array, heights: Array) -> None:
        above = heights - null.loglik
        faces = (above > -_SAME_HEIGHT) & ((df > 1) | (above < _SAME_HEIGHT))
        for k in np.flatnonzero(faces)[np.argsort(above[faces])]:
            j = candidates[k // 2]
            if not sides[j] and np.count_nonzero(sides) < most:
                u[:] = u if sides.any() else points[k]
                sides[j], u[j] = 2 * (k % 2) - 1, points[k, j]

    if most > 0 and own.any():
        take(np.flatnonzero(own), *_on_bounds(large, np.flatnonzero(own)))
    if np.count_nonzero(sides) < most and (rest := np.flatnonzero(own & (sides == 0))).size:
        _require_identified(large, u, sides)
        # The end may be at infinity, or where the density cannot be evaluated.
        take(rest, *_far_ends(large, rest, null.loglik))
    return reference(large, df, u, sides, edges)
