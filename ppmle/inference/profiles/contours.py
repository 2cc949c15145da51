"""Joint confidence regions for two quantities, with all the other parameters profiled out."""

from collections.abc import Sequence

import numpy as np
from scipy.special import chdtri

from ppmle.core.likelihood import Array, Quantities
from ppmle.errors import InferenceError, warn
from ppmle.fitting.maximum import Maximum
from ppmle.fitting.progress import showing_progress
from ppmle.inference.profiles.curves import single_element
from ppmle.inference.profiles.profiler import Profiler
from ppmle.numerics.optimise.equalities import Equalities
from ppmle.numerics.profiles import End
from ppmle.records.profiles import ContourRecord

_NO_SLOPE = 1e-6  # in standard errors: a direction that the regular parameters do not move


def profile_contour(maximum: Maximum, x: str, y: str, levels: Array, points: int) -> ContourRecord:
    """Return the outline of the region at each of the ``levels``, which must ascend."""
    pair = [single_element(maximum, name, "A contour") for name in (x, y)]
    first, second = (chosen.labels[0] for chosen in pair)
    if maximum.enumerated.any() or maximum.solution.constrained.any():
        raise InferenceError(
            "A contour needs continuous parameters, and no edge that involves several of them. "
            "Hold such parameters with fixed=, or use profile()."
        )
    places = [chosen.places[0] for chosen in pair]
    ranges = np.array([maximum.model.range_of(name)[index] for name, index in places])
    maximum = maximum.focused(places)
    targets = [maximum.model.profile_target(*place) for place in places]
    inner = [target.inner for target in targets]
    profiler = Profiler(maximum)
    equalities = profiler.joint_equalities(inner)
    if equalities.metric.shape[1] < 2:
        raise InferenceError(f"{first} and {second} determine each other. Use profile().")

    # Each edge that the pair can pin down, with no regular parameter to hide it, counts twice.
    regular = equalities.slopes(inner, maximum.u)[0] @ (profiler.steps * maximum.free[:, None])
    unexplained = 2 - np.linalg.matrix_rank(regular, _NO_SLOPE)
    cutoffs = chdtri(2 + min(maximum.support_edges.sum(), unexplained), 1 - levels)

    with showing_progress("Profiling"):
        outlines = _outlines(profiler, inner, equalities, cutoffs, points)
    root = maximum.selected_root(maximum.select([first, second]), maximum.solution.root[0])
    return ContourRecord(
        names=(first, second),
        estimate=np.concatenate([chosen.values for chosen in pair]),
        cov=root @ root.T,
        levels=levels,
        cutoffs=cutoffs,
        points=np.stack([each.outer(outlines[..., k]) for k, each in enumerate(targets)], -1),
        ranges=ranges,
    )


def _outlines(
    profiler: Profiler,
    targets: Sequence[Quantities],
    equalities: Equalities,
    cutoffs: Array,
    points: int,
) -> Array:
    """Return points (levels, points, 2) around the estimate; NaN where a region is open.

    Half are in evenly spread directions. Two more rounds divide the longest gaps that are left.
    """
    levels = len(cutoffs)
    quarter = points // 4
    angles = np.zeros((levels, 0))
    outlines = np.zeros((levels, 0, 2))
    new = np.tile(np.linspace(0, 2 * np.pi, points - 2 * quarter, endpoint=False), (levels, 1))
    has_failed = False
    for _ in range(3):
        copies = np.zeros(new.size, int)
        limits = profiler.follow(
            profiler.u[copies],
            targets,
            equalities[copies],
            direction=np.c_[np.cos(new.ravel()), np.sin(new.ravel())],
            drops=np.repeat(cutoffs / 2, new.shape[1]),
            steps=profiler.steps[None][copies],
        )
        limits.values[limits.end > End.bound] = np.nan
        has_failed |= bool((limits.end >= End.failed).any())

        angles = np.hstack([angles, new])
        outlines = np.hstack([outlines, limits.values.reshape(levels, -1, 2)])
        order = np.argsort(angles, 1)
        angles = np.take_along_axis(angles, order, 1)
        outlines = np.take_along_axis(outlines, order[..., None], 1)

        chords = np.roll(outlines, -1, 1) - outlines
        lengths = np.linalg.norm(chords @ equalities.metric[0].T, axis=-1)
        middles = angles + np.diff(angles, axis=1, append=2 * np.pi) / 2
        new = np.take_along_axis(middles, np.argsort(-lengths, 1)[:, :quarter], 1)
    if has_failed:
        warn("Part of a contour could not be found, and is left as a gap.")
    return outlines
