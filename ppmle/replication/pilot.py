"""A small trial before the replicates, which settles how every one of them is to be fitted."""

from dataclasses import dataclass, replace

import numpy as np

from ppmle.core.arguments import check_count
from ppmle.core.likelihood import Array, Likelihood, Problem, own_data
from ppmle.core.model import Model
from ppmle.core.sizes import require_dense
from ppmle.core.status import BOUNDARY
from ppmle.errors import InputError
from ppmle.fitting.edges import support_bounds
from ppmle.fitting.enumeration import enumerated_coordinates
from ppmle.fitting.estimands import NO_COORDINATE, Estimands
from ppmle.fitting.labels import find_relabellings
from ppmle.numerics.optimise.maximise import maximise
from ppmle.numerics.pooling import Pooled
from ppmle.numerics.relabelling import Relabelling
from ppmle.numerics.search.refitting import MultistartPlan, first_points, plan_starts
from ppmle.numerics.verdict.elements import standard_errors
from ppmle.numerics.verdict.judge import Solution, judge, solve
from ppmle.replication.sources import Key, Purpose, Source, data_sets, stream

_FITTED = 16  # of the trial's data sets; the rest are only evaluated at the truth
_VALUES = 2e5  # in the trial's data
_VALUES_IF_MISSPECIFIED = 2e6  # the limit and the score's variance then come from them alone
_LEAST_VALUES_EACH = 100  # what a data set counts as, however small: each has an overhead
_OPERATIONS_PER_VALUE = 100  # to count a costly likelihood as that many more values
_CONSTANT = 1e-14  # relative: an element that moves less than this is constant but for rounding


@dataclass(frozen=True)
class Pilot:
    """What the trial showed. There are p coordinates and m elements, of which k are parameters'.

    Attributes
    ----------
    truth, limit
        The coordinates of the truth, and of what the estimates tend to. They differ only for data
        from another model, and the limit is NaN if there is none.
    slopes, limit_slopes
        The elements' derivatives at each (m, p).
    to_declared
        The map (p, k) from a gradient at the truth to one in the parameters' elements.
    information, score_variance
        The means of -H and of the score's outer product at the limit (p, p), over ``data_sets``.
    regular
        The coordinates (p,) whose score has mean zero: not integers, and on no edge.
    scale, varies
        A typical error of each element, and whether it is not a constant, such as the diagonal
        of a correlation matrix.
    multistart, starts_were_given
        How many starts each replicate needs, and whether that was the user's choice.
    relabellings
        The exchanges of parameters that leave the likelihood unchanged.
    cost
        Roughly, the operations in one value of one replicate's likelihood.
    height
        The first data set's log-likelihood at the start.
    fingerprint
        Numbers that depend on the data, the likelihood and the elements. A checkpoint holds them.
    """

    truth: Array
    limit: Array
    slopes: Array
    limit_slopes: Array
    to_declared: Array
    information: Array
    score_variance: Array
    data_sets: int
    regular: Array
    scale: Array
    varies: Array
    multistart: MultistartPlan
    starts_were_given: bool
    relabellings: tuple[Relabelling, ...]
    cost: float
    height: float
    fingerprint: Array

    @property
    def start(self) -> Array:
        """Where each replicate's search begins."""
        return np.where(np.isnan(self.limit), self.truth, self.limit)


def _trial_likelihood(model: Model, source: Source, key: Key, count: int) -> Likelihood:
    return model.likelihood_of(source.part, data_sets(source, (*key, Purpose.pilot), 0, count))


def _sample(model: Model, source: Source, key: Key, values: float) -> Likelihood:
    """Return the likelihood of enough data sets to hold about this many values."""
    each = max(
        source.size,
        model.likelihood.cost / _OPERATIONS_PER_VALUE,
        model.coordinates.size**2,
        _LEAST_VALUES_EACH,
    )
    count = max(int(values / each), 2) if model.takes_batches else 1
    return _trial_likelihood(model, source, key, count)


def require_refittable(model: Model) -> None:
    """Raise if the model has too many parameters to be fitted in batches."""
    remedy = "Use fewer groups, or call ppmle.fit on each data set."
    require_dense(model.coordinates.size, "Refitting simulated or resampled data", remedy)


def first_height(model: Model, source: Source, key: Key, u: Array) -> float:
    """Return the log-likelihood of the trial's first data set at ``u`` (p,)."""
    return float(_trial_likelihood(model, source, key, 1).value(u[None], own_data())[0])


@np.errstate(all="ignore")
def find_limit(model: Model, source: Source, key: Key, guess: Array) -> Array | None:
    """Return the coordinates that the estimates tend to, if there is such a point.

    They maximise the expected log-likelihood (White, Econometrica 50, 1982).
    """
    require_refittable(model)
    if enumerated_coordinates(model).any():
        return None
    problem = Problem.of(Pooled(_sample(model, source, key, _VALUES_IF_MISSPECIFIED)))
    rng = stream((*key, Purpose.pilot_starts))
    found = solve(problem, first_points(problem, guess, model.start_scales, lambda _: rng))
    return found.u[0] if found.status[0] <= BOUNDARY else None


@np.errstate(all="ignore")
def run_pilot(
    estimands: Estimands,
    source: Source,
    key: Key,
    truth: Array,
    starts: int | None,
    limit: Array | None,
) -> Pilot:
    """Run the trial.

    Parameters
    ----------
    starts
        Overrides the number of starts that the trial would choose.
    limit
        Given only if the data come from another model than the one fitted.
    """
    if starts is not None:
        check_count(starts, "starts", 1)
    model = estimands.model
    coordinates = model.coordinates
    likelihood = _sample(model, source, key, _VALUES if limit is None else _VALUES_IF_MISSPECIFIED)
    limit = truth if limit is None else limit
    start = np.where(np.isnan(limit), truth, limit)

    every = Problem.of(likelihood)
    at_start = np.tile(start, (len(every), 1))
    heights = every.value(at_start)
    scores, hessians = likelihood.derivatives(at_start, every.data_index)
    usable = np.isfinite(heights)

    enumerated = enumerated_coordinates(model)
    problem = every[:_FITTED].fix(enumerated, at_start[:_FITTED])
    first, found, multistart = _fit_a_few(model, problem, start, key, starts)

    slopes, limit_slopes = estimands.quantities.slopes(
        np.stack([truth, limit]), own_data(2), np.eye(len(truth))
    )
    parameter_slopes = slopes[: model.layout(model.variables.parameters).size]
    inside = (coordinates.lower < start) & (start < coordinates.upper)
    on_an_edge = support_bounds(likelihood).any((0, 1)) | found.constrained.any(0)

    # Any second point serves, so long as it is always the same one.
    nudged = first * (1 - np.linspace(0.01, 0.02, len(truth))) + 1e-3
    before, after = estimands.values(np.stack([first[0], nudged[0]]))
    is_coordinate = estimands.same_coordinate != NO_COORDINATE
    marks = [truth, after, heights[:_FITTED], problem.value(nudged), problem.lower, problem.upper]

    return Pilot(
        truth=truth,
        limit=limit,
        slopes=slopes,
        limit_slopes=limit_slopes,
        to_declared=np.linalg.pinv(np.nan_to_num(parameter_slopes)),
        information=-hessians[usable].sum(0) / usable.sum(),
        score_variance=scores[usable].T @ scores[usable] / usable.sum(),
        data_sets=int(usable.sum()),
        regular=inside & ~on_an_edge & ~enumerated,
        scale=_typical_errors(estimands, problem, found, truth),
        varies=is_coordinate | ~np.isclose(before, after, _CONSTANT, 0),
        multistart=multistart,
        starts_were_given=starts is not None,
        relabellings=find_relabellings(model, problem[[0]], multistart),
        cost=likelihood.cost,
        height=float(heights[0]),
        fingerprint=np.concatenate([x.ravel() for x in marks]),
    )


def _fit_a_few(
    model: Model, problem: Problem, start: Array, key: Key, starts: int | None
) -> tuple[Array, Solution, MultistartPlan]:
    """Return the first points, the fits from there, and the starts that replicates will need."""

    def streams(k: int) -> np.random.Generator:
        return stream((*key, Purpose.pilot_starts, k))

    first = first_points(problem, start, model.start_scales, streams)
    if not np.isfinite(problem.value(first)).any():
        raise InputError(
            "The data that are drawn have no likelihood in the model that is fitted: they lie "
            "outside its support, or are not finite."
        )
    top = maximise(problem, first)
    found = judge(problem, top)
    if starts == 1 or problem.fixed.all():
        return first, found, MultistartPlan(True, 0, np.zeros((0, 2, len(start))), first[:1])
    plan = plan_starts(problem, first, top, model.start_scales, streams)
    return first, found, plan if starts is None else replace(plan, starts=starts - 1)


def _typical_errors(estimands: Estimands, problem: Problem, found: Solution, truth: Array) -> Array:
    """Return each element's median standard error, or where it has none, its median miss."""
    errors = standard_errors(estimands.quantities.slopes(found.u, problem.data_index, found.root))
    misses = np.abs(estimands.values(found.u) - estimands.values(truth[None]))
    typical = np.median(np.where(errors > 0, errors, np.nan_to_num(misses)), axis=0)
    return np.where(typical > 0, typical, 1.0)
