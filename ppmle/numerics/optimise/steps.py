"""One step uphill: Newton's where the quadratic model holds, else the best of several others.

A batch of trial points costs little more than one, so there is no trust region to adapt. Each
iteration that needs it tries a whole range of dampings at once.
"""

from dataclasses import dataclass

import numpy as np

from ppmle.core.likelihood import Array, Problem
from ppmle.numerics import tolerances
from ppmle.numerics.batches import Batched
from ppmle.numerics.log_transform import LogTransform
from ppmle.numerics.optimise.precision import rounding_noise
from ppmle.numerics.spectrum import Spectrum, decompose

# Lengths on a log scale.
FIRST_REACH = 5.0  # of a first try
_LONGEST_REACH = 20.0  # of any step
_LEAP = 2.0  # a step that lands where nothing is known of the noise
_LEAP_RATIO = 8.0  # the same for a coordinate with no bound, as a multiple of its size

_SMALL_GAIN = 1e-3  # in log-likelihood: one that might be all noise
_AS_PREDICTED = 0.1  # relative: a gain that near to the prediction is no accident of rounding

# What is tried when Newton's step fails.
_DAMPINGS = np.array([0, 1e-10, 1e-8, 1e-6, 1e-4, 3e-3, 0.05, 1, 10])
_FRACTIONS = np.array([0.5, 0.2, 0.05])  # of Newton's step
_OFF_SADDLE = np.array([-0.5, -3, 0.5, 3])  # along the upward curve, in its own standard errors
_LEAST_UPWARD_CURVATURE = 1e-6  # so that those steps are not endless
_BACKTRACKS = 10.0 ** -np.arange(1, 31, 1.5)  # of the most damped step, if nothing else has gained
_NEWTON_BACKTRACKS = _BACKTRACKS[:6]
_SADDLE_BACKTRACKS = np.outer([-1, 1], [0.1, 0.02, 4e-3, 8e-4]).ravel()
_DOUBLINGS = 4
_COSTLY = 10_000  # operations in one value, above which only every other one of those is tried

# A slope and a curvature this small, on a unit diagonal, are both rounding error.
_NO_SLOPE = 1e-13
_NO_CURVATURE = 1e-14


@dataclass
class QuadraticModel(Batched):
    """The likelihood around some points, in the ``free`` coordinates and on their log scales."""

    transform: LogTransform
    spectrum: Spectrum
    gradient: Array
    free: Array


@dataclass
class Move(Batched):
    """The best point tried so far, and the step that leads to it from a value of ``origin``.

    ``height`` is its value less a margin for noise, where that is in doubt.
    """

    u: Array
    value: Array
    height: Array
    step: Array
    origin: Array

    @property
    def gain(self) -> Array:
        return self.height - self.origin


def damped(spectrum: Spectrum, gradient: Array, dampings: Array) -> Array:
    """Return a Levenberg-Marquardt step for each damping (B, K, p), taking curvature by size."""
    slopes = (gradient[:, None] @ spectrum.vectors)[:, 0]
    sizes = np.abs(spectrum.values)
    slopes[(sizes < _NO_CURVATURE) & (np.abs(slopes) < _NO_SLOPE)] = 0.0
    curvatures = np.maximum(sizes, tolerances.SINGULAR)[:, None] + dampings[:, None]
    return slopes[:, None] / curvatures @ spectrum.vectors.mT


def attempt(
    problem: Problem,
    transform: LogTransform,
    steps: Array,
    origin: Array,
    reach: float = FIRST_REACH,
    predicted: Array | None = None,
) -> Move:
    """Return the best of the steps (B, K, p) from points whose values are ``origin``."""
    lengths = transform.reach(steps)
    steps = _shortened(steps, lengths, reach)
    points = transform.move(steps)
    values = problem.value(points)
    values[~np.isfinite(values)] = -np.inf

    # A density can be all rounding error far out. So a leap must beat the noise where it lands,
    # and so must a fair step that gains little.
    u = transform.u[:, None]
    change = np.where(u != 0, np.abs((points - u) / u), 0.0).max(-1, initial=0.0)
    gain = values - origin[:, None]
    is_leap = (lengths > _LEAP) | (change > _LEAP_RATIO)
    gains_little = (change > tolerances.DRIFT) & (gain < _SMALL_GAIN)
    doubtful = (gain > 0) & (is_leap | gains_little)
    if predicted is not None:
        doubtful &= ~(np.abs(gain / predicted[:, None] - 1) < _AS_PREDICTED)

    members = np.arange(len(values))
    heights = values.copy()
    while True:
        best = heights.argmax(1)
        asked = np.flatnonzero(doubtful[members, best])
        if not asked.size:
            break
        chosen = (asked, best[asked])
        noise = rounding_noise(problem[asked], points[chosen], values[chosen])
        heights[chosen] -= tolerances.WITHIN_NOISE * noise
        doubtful[chosen] = False
    chosen = (members, best)
    return Move(points[chosen], values[chosen], heights[chosen], steps[chosen], origin)


def _shortened(steps: Array, lengths: Array, reach: float) -> Array:
    return steps / np.maximum(lengths / reach, 1.0)[..., None]


def _improve(
    move: Move,
    members: Array,
    problem: Problem,
    transform: LogTransform,
    steps: Array,
    reach: float = FIRST_REACH,
    least_gain: float = 0.0,
) -> Array:
    """Try steps for some members, keep what is better, and return the members that gained."""
    if not members.size:
        return members
    tried = attempt(problem[members], transform[members], steps, move.origin[members], reach)
    better = tried.height > move.height[members] + least_gain
    move[members[better]] = tried[better]
    return members[better]


def lengthen(move: Move, members: Array, problem: Problem, transform: LogTransform) -> None:
    """Double the step while that gains. Negligible gains would lead far towards a limit."""
    for _ in range(_DOUBLINGS):
        if not members.size:
            break
        doubled = 2 * move.step[members, None]
        members = _improve(
            move, members, problem, transform, doubled, _LONGEST_REACH, tolerances.NEGLIGIBLE
        )


def try_damping(move: Move, members: Array, problem: Problem, model: QuadraticModel) -> None:
    """Try damped steps, Gauss-Newton steps, and a way off a saddle."""
    if not members.size:
        return
    transform = model.transform
    own = model[members]
    some = slice(None, None, 2 if problem.likelihood.cost > _COSTLY else 1)
    steps = damped(own.spectrum, own.gradient, _DAMPINGS[some])
    newton = _shortened(steps[:, :1], own.transform.reach(steps[:, :1]), FIRST_REACH)
    upward = -own.spectrum.values[:, :1]
    off_saddle = own.spectrum.vectors[:, :, 0] / np.sqrt(
        np.maximum(upward, _LEAST_UPWARD_CURVATURE)
    )
    off_saddle *= upward > 0
    options = [
        steps[:, 1:],
        newton * _FRACTIONS[some, None],
        off_saddle[:, None] * _OFF_SADDLE[some, None],
    ]
    metric = problem.likelihood.metric(own.transform.u, problem.data_index[members])
    if metric is not None:
        spectrum = decompose(metric, own.free, for_steps=True)
        options.append(damped(spectrum, own.gradient, _DAMPINGS[some]))
    _improve(move, members, problem, transform, np.concatenate(options, 1))

    stuck = ~(move.gain[members] > 0)
    short = [
        steps[stuck, -1:] * _BACKTRACKS[:, None],
        newton[stuck] * _NEWTON_BACKTRACKS[:, None],
        off_saddle[stuck, None] * _SADDLE_BACKTRACKS[:, None],
    ]
    _improve(move, members[stuck], problem, transform, np.concatenate(short, 1))
