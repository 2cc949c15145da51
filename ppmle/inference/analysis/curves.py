"""Profile likelihoods as curves, and as contours for two quantities at once."""

import warnings
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from scipy.special import chdtri

from ppmle.core.likelihood import Array, Quantities
from ppmle.errors import InferenceError, InputError, PpmleWarning
from ppmle.inference.analysis.cutoffs import support_edges
from ppmle.inference.analysis.intervals import profilable, profile_intervals
from ppmle.inference.analysis.profiler import Profiler
from ppmle.inference.fits.progress import showing_progress
from ppmle.inference.fits.selection import Names, Selection, check_count, check_level, read_numbers
from ppmle.numerics.optimise.equalities import Equalities
from ppmle.numerics.profiles import End
from ppmle.numerics.verdict.elements import standard_errors
from ppmle.reader.targets import Target, scalar, target
from ppmle.report.profile_record import Contour, Profile

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from ppmle.inference.fits.result import Fit

# The drops that set a curve's range, as shares of the cut-off's: its ends, and its shoulders.
_SHARES = np.array([1.7, 1.0, 0.5, 0.2, 0.05])
_MOST_PANELS = 40


def _single(fit: "Fit", name: Any, what: str) -> Selection:
    fit.require_maximum(what)
    chosen = fit.select([name])
    if len(chosen.positions) != 1:
        example = f", such as {chosen.labels[0]}" if chosen.labels else ""
        raise InputError(f"{what} takes a single element{example}, and {name!r} is not one.")
    chosen.insist(profilable(chosen), what)
    return chosen


def profile(
    fit: "Fit", name: str, *, level: float = 0.95, values: Any = None, points: int = 41
) -> Profile:
    """Return the profile likelihood of one element of a parameter or a Deterministic.

    Parameters
    ----------
    name
        A scalar variable, or an element such as ``"beta[age]"``.
    level
        Of the interval that comes with the curve.
    values
        Where to evaluate it. By default, at about ``points`` values that reach past the interval.
        The height is NaN at a value that the quantity cannot take.
    """
    check_level(level)
    check_count(points, "points", 3)
    chosen = _single(fit, name, "A profile")
    return _profiles(fit, chosen, level, values, points)[0]


def _profiles(
    fit: "Fit", chosen: Selection, level: float, values: Any, points: int
) -> list[Profile]:
    fitted = fit.require_model("A profile")
    given = None if values is None else read_numbers(values, "values")
    profiler, nodes = Profiler(fitted), chosen.nodes(fitted.objective)
    targets = [target(fitted.objective, node) for node in nodes]
    table = profile_intervals(fit, profiler, targets, chosen.labels, level)
    errors, found = standard_errors(fit.covariance_root(chosen)), []
    with showing_progress("Profiling"):
        for k, row in enumerate(table.to_dict("records")):
            if given is None:
                at, heights = _curve(profiler, targets[k], row["cutoff"], points)
            else:
                at = given
                heights = profiler.heights([scalar(fitted.objective, nodes[k])], at[:, None])[1]
            found.append(
                Profile(
                    name=chosen.labels[k],
                    values=at,
                    loglik=heights,
                    maximum=profiler.top,
                    estimate=float(chosen.values[k]),
                    se=float(errors[k]),
                    level=level,
                    **row,
                )
            )
    return found


def _curve(profiler: Profiler, each: Target, cutoff: float, points: int) -> tuple[Array, Array]:
    """Return values on the declared scale, ascending, and the profile's height at them."""
    u, inner, scale = profiler.fitted.solution.u, each.inner, profiler.scale(each.inner)
    if scale == 0:
        grid, heights = profiler.steps_of(inner, _SHARES[0] * cutoff)
    else:
        marks = profiler.limits([inner] * len(_SHARES), _SHARES * cutoff / 2)
        sound = marks.end <= End.bound
        known, starts = marks.values[sound, 0], marks.u[sound]
        endless = (marks.end == End.infinite).reshape(-1, 2).all(0)
        centre = inner.value(u, np.zeros(1, int))[0]
        # An estimate that has run off is no landmark: it is only where the search stopped.
        if (
            not endless.any()
            or len(np.unique(known)) < 2
            or np.abs(known - centre).min() < np.ptp(known)
        ):
            known, starts = np.r_[known, centre], np.vstack([starts, u])
        span = np.ptp(known) or 3 * scale
        low, high = (marks.end[:2] > End.bound) * span * [-1, 1] + np.r_[known.min(), known.max()]
        grid = np.union1d(np.linspace(low, high, points), known)
        nearest = np.abs(grid[:, None] - known).argmin(1)
        heights = profiler.heights([inner], grid[:, None], starts[nearest])[1]
    values = each.outer(grid)
    order = np.argsort(values)
    order = order[np.isfinite(values[order] + heights[order])]
    return values[order], heights[order]


def plot_profiles(
    fit: "Fit", var_names: Names = None, *, level: float = 0.95, axes: Any = None
) -> "Figure":
    """Draw each element's profile, with its cut-off and the quadratic approximation.

    Parameters
    ----------
    var_names
        As for ``confint``.
    axes
        Matplotlib axes, one for each element.
    """
    from ppmle.report.profile_plot import draw_profiles

    check_level(level)
    fit.require_maximum("A profile")
    chosen = fit.select(var_names)
    chosen.insist(usable := profilable(chosen), "A profile")
    if usable.sum() > _MOST_PANELS and axes is None:
        raise InputError(f"{usable.sum()} profiles are too many for one figure. Give var_names.")
    chosen = fit.select(np.array(chosen.labels)[usable].tolist())
    return draw_profiles(_profiles(fit, chosen, level, None, 25), axes)


def contour(
    fit: "Fit", x: str, y: str, *, levels: Sequence[float] = (0.68, 0.95), points: int = 80
) -> Contour:
    """Return joint confidence regions for two elements, with all the others profiled out.

    Each region is where twice the drop in the log-likelihood is below a quantile of χ²(2); each
    edge of the data's support that the two rest on adds a degree of freedom.

    Parameters
    ----------
    levels
        The confidence level of each region.
    points
        How many points to find on each outline.
    """
    check_count(points, "points", 8)
    chances = np.sort(read_numbers(levels, "levels"))
    for level in chances:
        check_level(level)
    pair = [_single(fit, name, "A contour") for name in (x, y)]
    fitted, labels = fit.require_model("A contour"), [chosen.labels[0] for chosen in pair]
    if fitted.problem.fixed.any() or fitted.solution.constrained.any():
        raise InferenceError(
            "A contour needs continuous parameters, and no edge that involves several of them. "
            "Hold such parameters with fixed=, or use profile()."
        )
    targets = [target(fitted.objective, chosen.nodes(fitted.objective)[0]) for chosen in pair]
    profiler, inner = Profiler(fitted), [each.inner for each in targets]
    equalities = profiler.joint_equalities(inner)
    if equalities.metric.shape[1] < 2:
        raise InferenceError(f"{labels[0]} and {labels[1]} determine each other. Use profile().")
    # Each edge that the pair can pin down, with no regular parameter to hide it, counts twice.
    regular = equalities.slopes(inner, fitted.solution.u)[0] @ (
        profiler.steps * fitted.free[:, None]
    )
    df = 2 + min(support_edges(fitted).sum(), 2 - np.linalg.matrix_rank(regular, 1e-6))
    cutoffs = chdtri(df, 1 - chances)
    with showing_progress("Profiling"):
        found = _outlines(profiler, inner, equalities, cutoffs, points)
    outline = np.stack([each.outer(found[..., k]) for k, each in enumerate(targets)], -1)
    root = fit.covariance_root(fit.select(labels))
    return Contour(
        names=(labels[0], labels[1]),
        estimate=np.concatenate([chosen.values for chosen in pair]),
        cov=root @ root.T,
        levels=chances,
        cutoffs=cutoffs,
        points=outline,
    )


def _outlines(
    profiler: Profiler,
    targets: Sequence[Quantities],
    equalities: Equalities,
    cutoffs: Array,
    points: int,
) -> Array:
    """Return points (levels, points, 2) around the estimate; NaN where a region is open.

    Half are on evenly spread rays, and the rest divide the longest gaps that those leave.
    """
    fitted, count, failed = profiler.fitted, len(cutoffs), False
    angles, found = np.zeros((count, 0)), np.zeros((count, 0, 2))
    new = np.tile(np.linspace(0, 2 * np.pi, points - 2 * (points // 4), endpoint=False), (count, 1))
    for _ in range(3):
        every, drops = np.zeros(new.size, int), np.repeat(cutoffs / 2, new.shape[1])
        direction = np.c_[np.cos(new.ravel()), np.sin(new.ravel())]
        problem, u = fitted.problem[every], fitted.solution.u[every]
        limits = profiler.rays(problem, u, targets, equalities[every], direction, drops)
        limits.values[limits.end > End.bound] = np.nan
        failed |= bool((limits.end >= End.failed).any())
        angles, found = (
            np.hstack([angles, new]),
            np.hstack([found, limits.values.reshape(count, -1, 2)]),
        )
        order = np.argsort(angles, 1)
        angles, found = (
            np.take_along_axis(angles, order, 1),
            np.take_along_axis(found, order[..., None], 1),
        )
        gaps = np.linalg.norm((np.roll(found, -1, 1) - found) @ equalities.metric[0].T, axis=-1)
        middles = angles + np.diff(angles, axis=1, append=2 * np.pi) / 2
        new = np.take_along_axis(middles, np.argsort(-gaps, 1)[:, : points // 4], 1)
    if failed:
        message = "Part of a contour could not be found, and is left as a gap."
        warnings.warn(message, PpmleWarning, stacklevel=3)
    return found
