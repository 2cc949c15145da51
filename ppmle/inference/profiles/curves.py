"""Profile likelihoods as curves."""

from typing import Any

import numpy as np

from ppmle.core.likelihood import Array, own_data
from ppmle.core.model import ProfileTarget
from ppmle.errors import InputError
from ppmle.fitting.maximum import Maximum
from ppmle.fitting.progress import showing_progress
from ppmle.fitting.selection import Selection
from ppmle.inference.profiles.limits import profile_intervals
from ppmle.inference.profiles.profiler import Profiler
from ppmle.numerics.profiles import End
from ppmle.numerics.verdict.elements import standard_errors
from ppmle.records.profiles import ProfileRecord

# The drops that set a curve's range, as shares of the cut-off's: its ends, and its shoulders.
_SHARES = np.array([1.7, 1.0, 0.5, 0.2, 0.05])
_WIDTH_IF_FLAT = 3  # in standard errors: the range of a curve that never drops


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
    model = maximum.model
    profiler = Profiler(maximum)
    targets = [model.profile_target(*place) for place in chosen.places]
    intervals = profile_intervals(profiler, targets, chosen.labels, level)
    errors = standard_errors(maximum.selected_root(chosen, maximum.solution.root[0]))
    curves = []
    with showing_progress("Profiling"):
        for k, interval in enumerate(intervals.to_dict("records")):
            if values is None:
                grid, heights = _curve(profiler, targets[k], interval["cutoff"], points)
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
    profiler: Profiler, target: ProfileTarget, cutoff: float, points: int
) -> tuple[Array, Array]:
    """Return values on the declared scale, ascending, and the profile's height at them."""
    scale = profiler.scale(target.inner)
    if scale == 0:
        grid, heights = profiler.discrete_profile(target.inner, _SHARES[0] * cutoff)
    else:
        grid, starts = _grid(profiler, target, scale, cutoff, points)
        _, heights = profiler.heights([target.inner], grid[:, None], starts)
    values = target.outer(grid)
    order = np.argsort(values)
    order = order[np.isfinite(values[order] + heights[order])]
    return values[order], heights[order]


def _grid(
    profiler: Profiler, target: ProfileTarget, scale: float, cutoff: float, points: int
) -> tuple[Array, Array]:
    """Return values of the inner quantity that span the curve, and a start near each."""
    limits = profiler.limits([target.inner] * len(_SHARES), _SHARES * cutoff / 2)
    found = limits.end <= End.bound
    landmarks = limits.values[found, 0]
    starts = limits.u[found]
    centre = target.inner.value(profiler.u, own_data())[0]

    # An estimate that has run off is no landmark: it is only where the search stopped.
    has_endless_side = (limits.end == End.infinite).reshape(-1, 2).all(0).any()
    has_run_off = (
        has_endless_side
        and len(np.unique(landmarks)) >= 2
        and np.abs(landmarks - centre).min() >= np.ptp(landmarks)
    )
    if not has_run_off:
        landmarks = np.r_[landmarks, centre]
        starts = np.vstack([starts, profiler.u])

    width = np.ptp(landmarks) or _WIDTH_IF_FLAT * scale
    low = landmarks.min() if found[0] else landmarks.min() - width
    high = landmarks.max() if found[1] else landmarks.max() + width
    grid = np.union1d(np.linspace(low, high, points), landmarks)
    return grid, starts[np.abs(grid[:, None] - landmarks).argmin(1)]
