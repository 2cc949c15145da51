"""Weighted draws of the coordinates, which carry the estimate's uncertainty into a prediction.

The target is the likelihood, taken as a density that is flat in each unbounded coordinate and in
the logarithm of each scale. For a model of location and scale that makes prediction intervals
exact: in normal regression they are Student's.
"""

import numpy as np
from scipy.special import ndtri
from scipy.stats import qmc

from ppmle.core.likelihood import Array, Problem
from ppmle.numerics.log_transform import LogTransform
from ppmle.numerics.verdict.judge import Solution


@np.errstate(all="ignore")
def importance_draws(
    problem: Problem,
    solution: Solution,
    root: Array,
    edges: Array,
    ranges: tuple[Array, Array],
    count: int,
    rng: np.random.Generator,
    reweigh: bool,
) -> tuple[Array, Array]:
    """Return about ``count`` points (N, p) around one fit, and weights that add up to one.

    They are normal with the covariance RR', on the log scale of a bounded coordinate, and
    exponential inside each of the ``edges`` of the data's support. ``ranges`` are the bounds that
    hold whatever the data. With ``reweigh`` the points are spread wider, and weighted towards the
    likelihood.
    """
    u, root, edge = solution.u, root[:, root.any(0)], np.flatnonzero(edges)
    regular = root.shape[1]
    if not regular + len(edge):
        return u, np.ones(1)
    half = qmc.Sobol(regular + len(edge), rng=rng).random_base2(int(np.log2(count)) - 1)
    uniform = np.clip(np.vstack([half, 1 - half]), 1e-9, 1 - 1e-9)
    # The likelihood's tails are the heavier, by less as the data grow.
    wider = 1 + reweigh * min(4 / np.sqrt(problem.likelihood.rows), 1.0) / np.sqrt(max(regular, 1))
    z, depth = ndtri(uniform[:, :regular]), -np.log(uniform[:, regular:])
    steps = wider * z @ root.T
    steps[:, edge] = -wider * depth / problem.likelihood.gradient(u, problem.data_index)[0, edge]
    lower, upper = (np.where(edges, a, b) for a, b in zip(ranges, (problem.lower, problem.upper)))
    points = LogTransform.at(u, lower, upper).move(steps[None])[0]
    heights = problem.value(points[None])[0]
    feasible = np.isfinite(heights)
    if not feasible.any():
        return u, np.ones(1)
    weights = 1.0 * feasible
    if reweigh:
        logs = np.where(feasible, heights + (z**2).sum(-1) / 2 + depth.sum(-1), -np.inf)
        weights = np.exp(logs - logs.max())
        # Truncation keeps a few draws from deciding everything (Ionides, JCGS 17, 2008).
        for _ in range(20):
            weights = np.minimum(weights, weights.mean() * np.sqrt(len(weights)))
    kept = weights > 1e-9 * weights.max()
    return points[kept], weights[kept] / weights[kept].sum()
