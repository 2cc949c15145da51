"""How far twice the log-likelihood may drop within a profile interval.

It is a quantile of χ²(1) as a rule. A quantity that only edges of the support move converges faster
than any other: for one edge the ratio tends to χ²(2). It is simulated for several edges, and where
an edge matters beside regular parameters. A change point has a distribution of its own. For
REML's coefficients in a linear Gaussian model, it is the drop that Satterthwaite's t stands for.
"""

from collections.abc import Sequence

import numpy as np
from scipy.special import chdtri

from ppmle.core.likelihood import Array, Quantities, own_data
from ppmle.errors import InferenceError
from ppmle.inference.profiles.profiler import Profiler
from ppmle.inference.profiles.ratios import RatioAtTruth
from ppmle.numerics.change_points import change_point_cutoff
from ppmle.numerics.optimise.equalities import Equalities
from ppmle.numerics.satterthwaite import ratio_of_t
from ppmle.numerics.student import t_quantile
from ppmle.replication.parametric import simulate_statistic

# Below this share of a standard error, what an edge adds to the uncertainty can be ignored.
MINOR_EDGE = 0.5

_ONLY_THE_EDGE = 1e-6  # the regular parameters' share of the error, below which it is rounding
_FEWEST_REPLICATES = 999
_IN_THE_TAIL = 20  # replicates expected beyond the cut-off, however high the level


def cutoffs(profiler: Profiler, targets: Sequence[Quantities], level: float) -> Array:
    """Return the cut-off for each quantity."""
    maximum = profiler.maximum
    change_points = maximum.enumerated & maximum.model.stepped
    constrained = maximum.solution.constrained[0]
    on_edge = maximum.support_edges | constrained
    found = np.full(len(targets), chdtri(1, 1 - level))
    if maximum.has_degrees:
        root = np.nan_to_num(maximum.solution.root[0])
        slopes = np.vstack([each.slopes(profiler.u, own_data(), root)[0] for each in targets])
        degrees = maximum.degrees(slopes)
        found = ratio_of_t(t_quantile((1 + level) / 2, degrees), degrees)
    if not (on_edge | change_points).any():
        return found

    for k, target in enumerate(targets):
        slopes = np.nan_to_num(target.slopes(profiler.u, own_data(), np.eye(len(on_edge)))[0, 0])
        edges = on_edge & (slopes != 0)
        regular_error = np.linalg.norm((slopes * maximum.free) @ profiler.steps)
        # An edge's standard deviation is twice the step that costs a half.
        edge_error = 2 * np.linalg.norm((slopes * edges) @ profiler.steps)
        if regular_error > 0 and edge_error < MINOR_EDGE * regular_error:
            continue
        is_one_bound = edges.sum() == 1 and not constrained.any()
        if is_one_bound and regular_error < _ONLY_THE_EDGE * edge_error:
            found[k] = chdtri(2, 1 - level)
        elif edges.any():
            scale = float(np.linalg.norm(slopes @ profiler.steps))
            found[k] = max(found[k], _simulated(profiler, target, scale, level))
        elif _is_moved_by(target, profiler.u, change_points):
            found[k] = change_point_cutoff(level)
    return found


def _is_moved_by(target: Quantities, u: Array, coordinates: Array) -> bool:
    shifted = np.where(coordinates, u + 1, u)
    return bool((target.value(shifted, own_data()) != target.value(u, own_data())).any())


def _simulated(profiler: Profiler, target: Quantities, scale: float, level: float) -> float:
    """Return a quantile of the likelihood ratio for the true value, in data drawn from the fit."""
    maximum = profiler.maximum
    what = "The cut-off for a quantity that an edge moves"
    count = max(_FEWEST_REPLICATES, int(_IN_THE_TAIL / (1 - level)))
    statistic = RatioAtTruth(
        [target], Equalities.single(np.zeros(1, int), np.zeros(1), np.array([scale]))
    )
    ratios = simulate_statistic(maximum, statistic, what, count=count, seed=maximum.seed)["ratio"]
    with np.errstate(invalid="ignore"):
        cutoff = np.quantile(
            np.nan_to_num(ratios, nan=np.inf, posinf=np.inf), level, method="weibull"
        )
    if not np.isfinite(cutoff):
        raise InferenceError(f"{what} is simulated, and too many refits failed. Use bootstrap().")
    return float(cutoff)
