"""A small trial before a study, which settles how every replicate is to be fitted."""

from dataclasses import dataclass, replace

import numpy as np

from ppmle.core.likelihood import Array, Likelihood, Problem
from ppmle.core.status import BOUNDARY
from ppmle.errors import InputError
from ppmle.inference.fits.selection import check_count
from ppmle.inference.studies.estimator import Estimator
from ppmle.inference.studies.sources import Key, Source, data_sets, stream
from ppmle.numerics.optimise.maximise import maximise
from ppmle.numerics.pooling import Pooled
from ppmle.numerics.relabelling import Relabelling, exchanges, matches, symmetries
from ppmle.numerics.search.refitting import MultistartPlan, first_points, plan_starts
from ppmle.numerics.spectrum import diagonal
from ppmle.numerics.verdict.elements import standard_errors
from ppmle.numerics.verdict.judge import judge, solve

# The last part of a key says what its random numbers are for.
DATA, STARTS, PILOT, PILOT_STARTS = range(4)

_SURVEYED = 16
# In the trial's data; more for a wrong model, whose limit and score variance come from them alone.
_VALUES, _MORE_VALUES = 2e5, 2e6
_CURVES, _CURVE_POINTS, _CURVE_REACH, _CURVED = 20, 21, 3.0, 12


@dataclass(frozen=True)
class Pilot:
    """What the trial showed.

    Attributes
    ----------
    centre, limit
        The coordinates of the truth, and of what the estimates tend to. They differ only for data
        from another model, and the limit is NaN if there is none.
    slopes, limit_slopes
        The elements' derivatives at each (m, p).
    carry
        The map (p, k) from a gradient at the truth to one in the parameters' elements.
    information, outer
        The means of -H and of the score's outer product at the limit (p, p), over ``sets`` sets.
    edges
        The coordinates that the data set a lower or an upper bound on (2, p).
    regular
        The coordinates (p,) whose score has mean zero: not integers, and on no edge.
    scale, varies
        A typical error of each element, and whether it is not a constant, such as the diagonal
        of a correlation matrix.
    height
        The first data set's log-likelihood at the start.
    probe
        Numbers that depend on the data, the likelihood and the elements: a study's fingerprint.
    """

    centre: Array
    limit: Array
    slopes: Array
    limit_slopes: Array
    carry: Array
    information: Array
    outer: Array
    data_index: int
    edges: Array
    regular: Array
    scale: Array
    varies: Array
    multistart: MultistartPlan
    group: tuple[Relabelling, ...]
    cost: float
    height: float
    probe: Array

    @property
    def start(self) -> Array:
        return np.where(np.isnan(self.limit), self.centre, self.limit)


def _sample(estimator: Estimator, source: Source, key: Key, values: float) -> Likelihood:
    """Return the likelihood of enough data sets to hold about this many values."""
    objective = estimator.objective
    heavy = max(source.size, objective.likelihood.cost / 100, objective.u.size**2)
    count = int(np.clip(values / heavy, 2, values / 100)) if objective.replaceable else 1
    return estimator.likelihood(source.field, data_sets(source, (*key, PILOT), 0, count))


def first_height(estimator: Estimator, source: Source, key: Key, u: Array) -> float:
    """Return the log-likelihood of the trial's first data set."""
    likelihood = estimator.likelihood(source.field, data_sets(source, (*key, PILOT), 0, 1))
    return float(likelihood.value(u[None], np.zeros(1, int))[0])


@np.errstate(all="ignore")
def find_limit(estimator: Estimator, source: Source, key: Key, guess: Array) -> Array | None:
    """Return the coordinates that the estimates tend to, if there is such a point."""
    if estimator.enumerated.any():
        return None
    problem = Problem.of(Pooled(_sample(estimator, source, key, _MORE_VALUES)))
    rng = stream((*key, PILOT_STARTS))
    found = solve(problem, first_points(problem, guess, estimator.start_scales, lambda _: rng))
    return found.u[0] if found.status[0] <= BOUNDARY else None


@np.errstate(all="ignore")
def pilot(
    estimator: Estimator,
    source: Source,
    key: Key,
    centre: Array,
    starts: int | None,
    limit: Array | None = None,
) -> Pilot:
    """Run the trial. ``starts`` overrides the number of starts that it would choose."""
    if starts is not None:
        check_count(starts, "starts", 1)
    limit, size = centre if limit is None else limit, len(centre)
    likelihood = _sample(estimator, source, key, _VALUES if limit is centre else _MORE_VALUES)
    start = np.where(np.isnan(limit), centre, limit)
    everything, count = Problem.of(likelihood), estimator.parameters.size
    at = np.tile(start, (len(everything), 1))
    heights, (scores, hessians) = (
        everything.value(at),
        likelihood.derivatives(at, everything.data_index),
    )
    usable = np.isfinite(heights)

    def streams(k: int) -> np.random.Generator:
        return stream((*key, PILOT_STARTS, int(k)))

    problem = everything[:_SURVEYED].fix(estimator.enumerated, at[:_SURVEYED])
    first = first_points(problem, start, estimator.start_scales, streams)
    if not np.isfinite(problem.value(first)).any():
        raise InputError(
            "The data that are drawn have no likelihood in the model that is fitted: they lie "
            "outside its support, or are not finite."
        )
    top = maximise(problem, first)
    found = judge(problem, top)
    if starts == 1 or problem.fixed.all():
        multistart = MultistartPlan(True, 0, np.zeros((0, 2, size)), first[:1])
    else:
        multistart = plan_starts(problem, first, top, estimator.start_scales, streams)
        multistart = replace(multistart, starts=multistart.starts if starts is None else starts - 1)

    both = np.stack([centre, limit])
    slopes, limit_slopes = estimator.quantities.slopes(both, np.zeros(2, int), np.eye(size))
    edges = np.array([(x != x[0]).any(0) for x in (likelihood.lower, likelihood.upper)])
    # A single data set cannot show which bounds vary, so any that stops the fit is taken to.
    edges |= np.array([found.direction == side for side in (-1, 1)]).any(1) & (len(at) == 1)
    coordinates = estimator.objective.coordinates
    inside = (coordinates.lower < start) & (start < coordinates.upper)
    errors = standard_errors(estimator.quantities.slopes(found.u, problem.data_index, found.root))
    misses = np.abs(estimator.values(found.u) - estimator.values(centre[None]))
    scale = np.median(np.where(errors > 0, errors, np.nan_to_num(misses)), axis=0)
    nudged = first * (1 - np.linspace(0.01, 0.02, size)) + 1e-3
    near, far = estimator.values(np.stack([first[0], nudged[0]]))
    probe = [centre, far, heights[:_SURVEYED], problem.value(nudged), problem.lower, problem.upper]
    return Pilot(
        centre=centre,
        limit=limit,
        slopes=slopes,
        limit_slopes=limit_slopes,
        carry=np.linalg.pinv(np.nan_to_num(slopes[:count])),
        information=-hessians[usable].sum(0) / usable.sum(),
        outer=scores[usable].T @ scores[usable] / usable.sum(),
        data_index=int(usable.sum()),
        edges=edges,
        regular=inside & ~(edges.any(0) | found.constrained.any(0) | estimator.enumerated),
        scale=np.where(scale > 0, scale, 1.0),
        varies=(estimator.direct >= 0) | ~np.isclose(near, far, 1e-14, 0),
        multistart=multistart,
        group=() if multistart.concave else _group(estimator, problem[[0]], multistart),
        cost=likelihood.cost,
        height=float(heights[0]),
        probe=np.concatenate([x.ravel() for x in probe]),
    )


def _group(
    estimator: Estimator, problem: Problem, multistart: MultistartPlan
) -> tuple[Relabelling, ...]:
    count, size = estimator.parameters.size, multistart.points.shape[1]

    def height(x: Array) -> Array:
        u = estimator.locate(x)
        allowed = ((problem.lower <= u) & (u <= problem.upper)).all(-1)
        allowed &= np.isclose(estimator.values(u)[:, :count], x).all(-1)
        return np.where(allowed, problem.value(u[None])[0], np.nan)

    ties = estimator.values(multistart.ties.reshape(-1, size))[:, :count].reshape(-1, 2, count)
    suggested = [*exchanges(list(estimator.parameters.shapes.values())), *matches(ties)]
    return symmetries(suggested, estimator.values(multistart.points)[:, :count], height)


@np.errstate(all="ignore")
def score_curves(estimator: Estimator, source: Source, key: Key, trial: Pilot) -> Array:
    """Return the first replicates' scores as each parameter moves and the others stay true.

    The shape is (1 + curves, points, k), and the first row holds the parameter's values. Only the
    first few parameters have curves.
    """
    count = estimator.parameters.size
    result = np.full((1 + _CURVES, _CURVE_POINTS, count), np.nan)
    data_index = int(np.clip(2e6 / max(source.size, trial.cost), 1, _CURVES))
    data_index = data_index if estimator.objective.replaceable else 1
    problem = Problem.of(
        estimator.likelihood(source.field, data_sets(source, (*key, DATA), 0, data_index))
    )
    lower, upper = estimator.objective.coordinates.lower, estimator.objective.coordinates.upper
    own = 1 / np.sqrt(diagonal(trial.carry.T @ np.nan_to_num(trial.information) @ trial.carry))
    for j, line in enumerate(trial.carry.T[:_CURVED]):
        if line[estimator.enumerated].any():
            continue
        unit = np.fmin(own[j], trial.scale[j]) if trial.regular[line != 0].all() else trial.scale[j]
        room = (
            np.stack([lower - trial.centre, upper - trial.centre])[:, line != 0] / line[line != 0]
        )
        low = max(0.6 * room.min(0).max(initial=-np.inf), -_CURVE_REACH * unit)
        high = min(0.6 * room.max(0).min(initial=np.inf), _CURVE_REACH * unit)
        points = trial.centre + np.linspace(low, high, _CURVE_POINTS)[:, None] * line
        u, owners = np.tile(points, (data_index, 1)), np.repeat(problem.data_index, _CURVE_POINTS)
        slope = np.where(line != 0, problem.likelihood.gradient(u, owners), 0.0) @ line
        slope[~np.isfinite(problem.likelihood.value(u, owners))] = np.nan
        result[0, :, j] = estimator.values(points)[:, j]
        result[1 : 1 + data_index, :, j] = slope.reshape(data_index, -1)
    return result
