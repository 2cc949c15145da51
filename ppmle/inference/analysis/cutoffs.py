"""How far twice the log-likelihood may drop within a profile interval."""

from collections.abc import Sequence

import numpy as np
from scipy.special import chdtri

from ppmle.algebra.likelihood import TermLikelihood
from ppmle.algebra.passes.switches import stepped_coordinates
from ppmle.core.likelihood import Array, Quantities
from ppmle.core.status import BOUNDARY
from ppmle.errors import InferenceError
from ppmle.inference.analysis.replicas import replicas
from ppmle.inference.fits.fitted import Fitted
from ppmle.numerics.optimise.equalities import Equalities, maximise_constrained

# Below this share of a standard error, what an edge adds to the uncertainty can be ignored.
MINOR = 0.5
_REPLICATES = 999


def support_edges(fitted: Fitted) -> Array:
    """Mark the coordinates that rest on an edge of the data's support, where the density jumps."""
    solution = fitted.solution
    on_edge = (solution.causes[0] == BOUNDARY) & ~fitted.problem.fixed[0]
    return np.array(
        [
            bool(edge and side and fitted.objective.edge(j, side) == "support")
            for j, (edge, side) in enumerate(zip(on_edge, solution.direction[0]))
        ],
        bool,
    )


def _change_points(fitted: Fitted) -> Array:
    held, likelihood = fitted.problem.fixed[0], fitted.objective.likelihood
    if not held.any() or not isinstance(likelihood, TermLikelihood):
        return np.zeros(len(held), bool)
    return held & stepped_coordinates(likelihood.routines.total, fitted.objective.u)


def _moved_by(fitted: Fitted, target: Quantities, marked: Array) -> bool:
    u, data_index = fitted.solution.u, fitted.problem.data_index
    return bool(
        marked.any() and (target.value(u + marked, data_index) != target.value(u, data_index)).any()
    )


def cutoffs(
    fitted: Fitted, targets: Sequence[Quantities], steps: Array, level: float, seed: int
) -> Array:
    """Return the cut-off for each quantity; ``steps`` are as from ``numerics.profiles.spread``.

    It is χ²(1) as a rule. A quantity that only support edges move converges faster than any other:
    for one edge the ratio tends to χ²(2). It is simulated for several edges, and where an edge
    matters beside regular parameters. For a change point the
    ratio tends to the larger of two χ²(2) variables (Hansen, Econometrica 68, 2000).
    """
    found = np.full(len(targets), chdtri(1, 1 - level))
    solution, data_index = fitted.solution, fitted.problem.data_index
    edges, constrained, jumps = (
        support_edges(fitted),
        solution.constrained[0],
        _change_points(fitted),
    )
    if not (edges | constrained | jumps).any():
        return found
    for k, target in enumerate(targets):
        slopes = np.nan_to_num(target.slopes(solution.u, data_index, np.eye(len(edges)))[0, 0])
        moving, scale = (slopes != 0) & (edges | constrained), float(np.linalg.norm(slopes @ steps))
        # An edge's standard deviation is twice the step that costs a half.
        regular, edge = (np.linalg.norm((slopes * x) @ steps) for x in (fitted.free, 2 * moving))
        if regular > 0 and edge < MINOR * regular:
            continue
        if moving.sum() == 1 and not constrained.any() and regular < 1e-6 * edge:
            found[k] = chdtri(2, 1 - level)
        elif moving.any():
            found[k] = max(found[k], _simulated(fitted, target, scale, level, seed))
        elif _moved_by(fitted, target, jumps):
            found[k] = -2 * np.log1p(-np.sqrt(level))
    return found


def _simulated(fitted: Fitted, target: Quantities, scale: float, level: float, seed: int) -> float:
    """Return a quantile of the likelihood ratio for the true value, in data drawn from the fit."""
    count, ratios = max(_REPLICATES, int(20 / (1 - level))), []
    truth = target.value(fitted.solution.u, fitted.problem.data_index)
    what = "The cut-off for a quantity that an edge moves"
    for batch in replicas(fitted, count, np.random.default_rng(seed), what):
        size = len(batch.problem)
        values = np.tile(truth, (size, 1))
        equalities = Equalities(np.zeros((size, 1), int), values, np.full((size, 1, 1), 1 / scale))
        start = np.tile(fitted.solution.u, (size, 1))
        heights = maximise_constrained(batch.problem, [target], equalities, values, start)[1]
        ratios.append(2 * (batch.solution.value - heights))
    every = np.concatenate(ratios)
    if np.isfinite(every).sum() < 0.9 * count:
        raise InferenceError(f"{what} is simulated, and too many refits failed. Use bootstrap().")
    return float(np.nanquantile(every, level, method="weibull"))
