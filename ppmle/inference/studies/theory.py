"""What a study's replicates are drawn beside: their normal limit, and random score curves."""

import numpy as np

from ppmle.core.likelihood import Array, Problem
from ppmle.fitting.enumeration import enumerated_coordinates
from ppmle.numerics.spectrum import decompose, diagonal
from ppmle.numerics.verdict.elements import standard_errors
from ppmle.replication.experiment import Experiment

_SINGULAR = 1e-14  # an eigenvalue of the scaled information that is lost in rounding
_CURVES = 20
_CURVE_POINTS = 21
_CURVE_REACH = 3.0  # in standard errors
_SHARE_OF_ROOM = 0.6  # of the way to a bound: nearer to it, the score dwarfs the rest of the curve
_PARAMETERS_WITH_CURVES = 12  # no plot shows more
_CURVE_VALUES = 2e6  # in the data sets behind the curves


@np.errstate(all="ignore")
def limit_sd(experiment: Experiment, scores: Array, *, misspecified: bool) -> Array:
    """Return each element's SD in the normal limit: from A⁻¹, or A⁻¹BA⁻¹ for a wrong model.

    A is the mean of -H, and B the variance of the score, which stands in for A at a kink. There is
    no such limit for an element on an edge, or where A is singular. ``scores`` are the replicates'.
    """
    pilot = experiment.pilot
    regular = pilot.regular
    nonsmooth = experiment.model.likelihood.nonsmooth.any()
    no_limit = np.full(len(pilot.slopes), np.nan)
    if nonsmooth and misspecified:
        return no_limit
    variance = pilot.score_variance
    if nonsmooth and len(scores) > pilot.data_sets:
        in_coordinates = np.nan_to_num(scores) @ pilot.slopes[: scores.shape[1]]
        variance = in_coordinates.T @ in_coordinates / len(scores)
    spectrum = decompose((variance if nonsmooth else pilot.information)[None], regular[None])
    if not (spectrum.values > _SINGULAR).all():
        return no_limit
    root = spectrum.root()[0]
    carried = np.where(regular, pilot.limit_slopes, 0.0) @ root
    if misspecified:
        meat = root.T @ np.where(regular & regular[:, None], variance, 0.0) @ root
        sd = np.sqrt(((carried @ meat) * carried).sum(-1))
    else:
        sd = standard_errors(carried)
    return np.where(sd > 0, sd, np.nan)


@np.errstate(all="ignore")
def score_curves(experiment: Experiment) -> Array:
    """Return the first replicates' scores as each parameter moves and the others stay true.

    The shape is (1 + curves, points, k), and the first row holds the parameter's values. Only the
    first few parameters have curves.
    """
    model = experiment.model
    pilot = experiment.pilot
    count = 1
    if model.takes_batches:
        count = int(np.clip(_CURVE_VALUES / max(experiment.source.size, pilot.cost), 1, _CURVES))
    problem = Problem.of(model.likelihood_of(experiment.source.part, experiment.data(0, count)))
    data_index = np.repeat(problem.data_index, _CURVE_POINTS)
    information = pilot.to_declared.T @ np.nan_to_num(pilot.information) @ pilot.to_declared
    conditional_errors = 1 / np.sqrt(diagonal(information))

    curves = np.full((1 + _CURVES, _CURVE_POINTS, pilot.to_declared.shape[1]), np.nan)
    for j, direction in enumerate(pilot.to_declared.T[:_PARAMETERS_WITH_CURVES]):
        moves = direction != 0
        if (moves & enumerated_coordinates(model)).any():
            continue
        unit = pilot.scale[j]
        if pilot.regular[moves].all():
            unit = np.fmin(conditional_errors[j], unit)
        points = _line(experiment, direction, _CURVE_REACH * unit)
        u = np.tile(points, (count, 1))
        scores = np.where(moves, problem.likelihood.gradient(u, data_index), 0.0) @ direction
        scores[~np.isfinite(problem.likelihood.value(u, data_index))] = np.nan
        curves[0, :, j] = experiment.estimands.values(points)[:, j]
        curves[1 : 1 + count, :, j] = scores.reshape(count, -1)
    return curves


def _line(experiment: Experiment, direction: Array, reach: float) -> Array:
    """Return evenly spaced points through the truth, which keep clear of the bounds."""
    coordinates = experiment.model.coordinates
    truth = experiment.pilot.truth
    moves = direction != 0
    to_bounds = np.stack([coordinates.lower - truth, coordinates.upper - truth])
    room = to_bounds[:, moves] / direction[moves]
    low = max(_SHARE_OF_ROOM * room.min(0).max(initial=-np.inf), -reach)
    high = min(_SHARE_OF_ROOM * room.max(0).min(initial=np.inf), reach)
    return truth + np.linspace(low, high, _CURVE_POINTS)[:, None] * direction
