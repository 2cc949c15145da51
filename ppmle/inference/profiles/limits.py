"""Profile intervals: the least and the greatest value that the likelihood-ratio test accepts."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from ppmle.core.likelihood import Array, Quantities, own_data
from ppmle.core.model import ProfileTarget
from ppmle.core.wording import listed
from ppmle.errors import warn
from ppmle.fitting.progress import showing_progress
from ppmle.inference.profiles.cutoffs import cutoffs
from ppmle.inference.profiles.profiler import Profiler
from ppmle.inference.profiles.sets import ConfidenceSet, confidence_sets
from ppmle.numerics.profiles import End, ProfileLimits

_WARNINGS = {
    End.failed: "A limit of {} is NaN: the search along the profile did not converge.",
    End.higher: "A limit of {} is the end of its range: the profile leads to where the likelihood "
    "is higher, but has no maximum, and so rejects nothing.",
}


def profile_intervals(
    profiler: Profiler, targets: Sequence[ProfileTarget], labels: Sequence[str], level: float
) -> pd.DataFrame:
    """Return the limits of each target, how each was reached, the cut-off, and the pieces."""
    return intervals_and_sets(profiler, targets, labels, level)[0]


def intervals_and_sets(
    profiler: Profiler, targets: Sequence[ProfileTarget], labels: Sequence[str], level: float
) -> tuple[pd.DataFrame, list[ConfidenceSet]]:
    """Return that table, and the confidence set of each target's inner quantity."""
    inner = [target.inner for target in targets]
    cutoff = cutoffs(profiler, inner, level)
    with showing_progress("Profiling"):
        sets = confidence_sets(profiler, inner, cutoff / 2)

    rows = []
    lost: dict[End, list[str]] = {end: [] for end in _WARNINGS}
    for target, accepted, label, own_cutoff in zip(targets, sets, labels, cutoff):
        limits = ProfileLimits.joined(accepted.pieces)
        for end in lost.keys() & {limits.end[0], limits.end[-1]}:
            lost[End(end)].append(label)
        values, ends = on_declared_scale(profiler, target, limits)
        pieces = [(low, high) for low, high in values.reshape(-1, 2).tolist()]
        rows.append(
            (values[0], values[-1], End(ends[0]).name, End(ends[-1]).name, own_cutoff, pieces)
        )
    for end, names in lost.items():
        if names:
            warn(f"{_WARNINGS[end].format(listed(names))} Try a lower level, or bootstrap().")
    columns = ["lower", "upper", "lower_end", "upper_end", "cutoff", "pieces"]
    return pd.DataFrame(rows, columns=columns), sets


@np.errstate(all="ignore")
def on_declared_scale(
    profiler: Profiler, target: ProfileTarget, limits: ProfileLimits
) -> tuple[Array, Array]:
    """Return the ends of the pieces on the declared scale, ascending, and an ``End`` for each."""
    inner = limits.values[:, 0].copy()
    ends = limits.end.copy()
    for place, sign in ((0, -1.0), (-1, 1.0)):
        if ends[place] == End.higher:
            inner[place] = _end_of_range(profiler, target.inner, sign)
            ends[place] = End.bound
    values = np.array(target.outer(inner), float)
    is_decreasing = values[0] > values[-1]
    values[ends >= End.failed] = np.nan
    # The exponential of an endless range ends at zero, and the logarithm of a bounded one does not.
    ends[(ends == End.infinite) & np.isfinite(values)] = End.bound
    ends[np.isinf(values)] = End.infinite
    return (values[::-1], ends[::-1]) if is_decreasing else (values, ends)


def _end_of_range(profiler: Profiler, target: Quantities, sign: float) -> float:
    """Return a quantity with each coordinate on the bound that moves it towards ``sign``."""
    u = profiler.u
    slopes = sign * target.slopes(u, own_data(), np.eye(u.size))[:, 0]
    corner = np.select(
        [slopes > 0, slopes < 0], [profiler.problem.upper, profiler.problem.lower], u
    )
    value = target.value(corner, own_data())[0, 0]
    is_beyond = sign * (value - target.value(u, own_data())[0, 0]) > 0
    return float(value) if is_beyond else sign * np.inf
