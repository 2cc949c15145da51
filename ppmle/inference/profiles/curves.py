"""Profile likelihoods as curves."""

from itertools import chain
from typing import Any

import numpy as np

from ppmle.core.likelihood import Array, Quantities, own_data
from ppmle.core.model import ProfileTarget
from ppmle.errors import InputError
from ppmle.fitting.maximum import Maximum
from ppmle.fitting.progress import showing_progress
from ppmle.fitting.selection import Selection
from ppmle.inference.profiles.branches import Branches
from ppmle.inference.profiles.follower import SIDES, Span, outermost
from ppmle.inference.profiles.limits import intervals_and_sets
from ppmle.inference.profiles.profiler import Profiler
from ppmle.inference.profiles.sets import ConfidenceSet
from ppmle.numerics.profiles import End, ProfileLimits
from ppmle.numerics.verdict.elements import standard_errors
from ppmle.records.profiles import ProfileRecord

# The drops that set a curve's range, as shares of the cut-off's: its ends, and its shoulders.
_SHARES = np.array([1.7, 0.5, 0.2, 0.05])
_WIDTH_IF_FLAT = 3  # in standard errors: the range of a curve that never drops
_FEWEST_IN_A_PIECE = 7  # points, however narrow it is beside the whole curve
_SAME_POINT = 1e-6  # in standard errors


def single_element(maximum: Maximum, name: Any, what: str) -> Selection:
    """Return one element that has a profile, or say why ``name`` is not one."""
    chosen = maximum.select([name])
    if len(chosen.positions) != 1:
        example = f", such as {chosen.labels[0]}" if chosen.labels else ""
        raise InputError(f"{what} takes a single element{example}, and {name!r} is not one.")
    chosen.require_all(chosen.profilable, what)
    return chosen


def profile_curves(
    maximum: Maximum, chosen: Selection, level: float, values: Array | None, points: int
) -> list[ProfileRecord]:
    """Return each element's curve: at ``values``, or at about ``points`` that span its interval."""
    maximum = maximum.focused(chosen.places)
    model = maximum.model
    profiler = Profiler(maximum)
    targets = [model.profile_target(*place) for place in chosen.places]
    intervals, sets = intervals_and_sets(profiler, targets, chosen.labels, level)
    errors = standard_errors(maximum.selected_root(chosen, maximum.solution.root[0]))
    curves = []
    with showing_progress("Profiling"):
        for k, interval in enumerate(intervals.to_dict("records")):
            if values is None:
                grid, heights = _curve(profiler, targets[k], sets[k], interval["cutoff"], points)
            else:
                grid = values
                _, heights = profiler.heights([model.element(*chosen.places[k])], grid[:, None])
            record = ProfileRecord(
                name=chosen.labels[k],
                values=grid,
                loglik=heights,
                maximum=maximum.height,
                estimate=float(chosen.values[k]),
                se=float(errors[k]),
                level=level,
                **interval,
            )
            curves.append(record)
    return curves


def _curve(
    profiler: Profiler, target: ProfileTarget, accepted: ConfidenceSet, cutoff: float, points: int
) -> tuple[Array, Array]:
    """Return values on the declared scale, ascending, and the profile's height at them."""
    scale = profiler.scale(target.inner)
    if scale == 0:
        grid, heights = profiler.discrete_profile(target.inner, _SHARES[0] * cutoff)
    else:
        spans = _spans_at_shares(profiler, target.inner, accepted, cutoff)
        grid = _grid(profiler, target.inner, accepted, spans, points)
        _, heights = profiler.heights_along(target.inner, grid, spans)
    values = target.outer(grid)
    order = np.argsort(values)
    order = order[np.isfinite(values[order] + heights[order])]
    return values[order], heights[order]


def _spans_at_shares(
    profiler: Profiler, target: Quantities, accepted: ConfidenceSet, cutoff: float
) -> list[Span]:
    """Follow the branches that gave an interval to each of the drops that shape its curve."""
    u = np.array([span.start for span in accepted.spans])
    starts = Branches.remote(u, profiler.problem_at(u).value(u))
    starts.is_remote = (u != profiler.u).any(-1)
    drops = _SHARES * cutoff / 2
    inside = [starts[profiler.is_inside(starts.height, drop)] for drop in drops]
    spans = profiler.spans([target] * len(drops), inside, drops)
    return [*accepted.spans, *chain.from_iterable(spans)]


def _grid(
    profiler: Profiler, target: Quantities, accepted: ConfidenceSet, spans: list[Span], points: int
) -> Array:
    """Return values of a quantity that span its curve, and each piece of its interval."""
    limits = ProfileLimits.joined([span.limits for span in spans])
    landmarks = limits.values[limits.end <= End.bound, 0]
    centre = target.value(profiler.u, own_data())[0]

    # An estimate that has run off is no landmark: it is only where the search stopped.
    is_open = outermost(spans).end > End.bound
    has_run_off = (
        (outermost(accepted.spans).end == End.infinite).any()
        and len(np.unique(landmarks)) >= 2
        and np.abs(landmarks - centre).min() >= np.ptp(landmarks)
    )
    if not has_run_off:
        landmarks = np.r_[landmarks, centre]

    width = np.ptp(landmarks) or _WIDTH_IF_FLAT * profiler.scale(target)
    low, high = np.array([landmarks.min(), landmarks.max()]) + SIDES * width * is_open
    parts = [np.linspace(low, high, points)]
    if len(accepted.pieces) > 1:
        share = max(points // len(accepted.pieces), _FEWEST_IN_A_PIECE)
        for piece in accepted.pieces:
            first, last = np.clip(piece.values[:, 0], low, high)
            parts.append(np.linspace(first, last, share))
    # Several branches may lead to one limit.
    grid = np.sort(np.concatenate([*parts, landmarks]))
    least_scale = min(span.scale or np.inf for span in spans)
    return grid[np.diff(grid, prepend=-np.inf) > _SAME_POINT * least_scale]
