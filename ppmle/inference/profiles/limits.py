"""Profile intervals: the values that the likelihood-ratio test does not reject."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from ppmle.core.likelihood import Array, own_data
from ppmle.core.model import ProfileTarget
from ppmle.core.wording import listed
from ppmle.errors import warn
from ppmle.fitting.progress import showing_progress
from ppmle.inference.profiles.cutoffs import cutoffs
from ppmle.inference.profiles.profiler import Profiler
from ppmle.numerics.profiles import End

_WHY_LOST = {
    End.failed: "the search along the profile did not converge",
    End.higher: "the profile leads to where the likelihood is higher, but has no maximum",
}


def profile_intervals(
    profiler: Profiler, targets: Sequence[ProfileTarget], labels: Sequence[str], level: float
) -> pd.DataFrame:
    """Return the limits of each target, how each was reached, and the cut-off."""
    inner = [target.inner for target in targets]
    cutoff = cutoffs(profiler, inner, level)
    with showing_progress("Profiling"):
        limits = profiler.limits(inner, cutoff / 2)
    values = limits.values.reshape(-1, 2)
    ends = limits.end.reshape(-1, 2)
    for k, target in enumerate(targets):
        values[k] = target.outer(values[k])
        estimate = target.outer(target.inner.value(profiler.u, own_data())[0])
        low, high = np.where(np.isnan(values[k]), estimate, values[k])
        if low > high:  # the outer function is decreasing
            values[k] = values[k, ::-1].copy()
            ends[k] = ends[k, ::-1].copy()
    # The exponential of an endless range ends at zero, and the logarithm of a bounded one does not.
    ends[(ends == End.infinite) & np.isfinite(values)] = End.bound
    ends[np.isinf(values)] = End.infinite
    _warn_of_lost_limits(labels, ends)
    names = np.array([end.name for end in End])[np.minimum(ends, End.failed)]
    table = pd.DataFrame(values, columns=["lower", "upper"])
    return table.assign(lower_end=names[:, 0], upper_end=names[:, 1], cutoff=cutoff)


def _warn_of_lost_limits(labels: Sequence[str], ends: Array) -> None:
    for end, why in _WHY_LOST.items():
        lost = [label for label, pair in zip(labels, ends) if end in pair]
        if lost:
            warn(f"A limit of {listed(lost)} is NaN: {why}. Try a lower level, or bootstrap().")
