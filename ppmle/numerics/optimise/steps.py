"""One step uphill: Newton's where the quadratic model holds, else the best of several others."""

from dataclasses import dataclass

import numpy as np

from ppmle.core.likelihood import Array, Problem
from ppmle.numerics.batches import Batched
from ppmle.numerics.log_transform import LogTransform
from ppmle.numerics.spectrum import SINGULAR, Spectrum, decompose

# The largest first try, and the largest step at all, on a log scale.
_REACH = 5.0
_FURTHEST = 20.0
_DAMPING = np.array([0, 1e-10, 1e-8, 1e-6, 1e-4, 3e-3, 0.05, 1, 10])
_FRACTIONS = np.array([0.5, 0.2, 0.05])
_SADDLE = np.array([-0.5, -3, 0.5, 3])
_TINY = 10.0 ** -np.arange(1, 31, 1.5)
_COSTLY = 10_000  # operations in one value, above which every other rung is left out


@dataclass
class Move(Batched):
    """The best point tried so far, and the step that leads to it from a point at ``level``.

    ``height`` is its value less a margin for noise, where that is in doubt.
    """

    u: Array
    value: Array
    height: Array
    step: Array
    level: Array

    @property
    def gain(self) -> Array:
        return self.height - self.level


def damped(spectrum: Spectrum, gradient: Array, damping: Array) -> Array:
    """Return a Levenberg-Marquardt step for each damping (B, K, p), taking curvature by size."""
    along = (gradient[:, None] @ spectrum.vectors)[:, 0]
    size = np.abs(spectrum.values)
    # Where slope and curvature are both rounding error, their ratio is no direction.
    along = np.where((size < 1e-14) & (np.abs(along) < 1e-13), 0.0, along)
    return (
        along[:, None]
        / (np.maximum(size, SINGULAR)[:, None] + damping[:, None])
        @ spectrum.vectors.mT
    )


def attempt(
    problem: Problem,
    log_transform: LogTransform,
    steps: Array,
    level: Array,
    reach: float = _REACH,
    expected: Array | None = None,
) -> Move:
    """Return the best of the steps (B, K, p) from a point whose value is ``level``.

    A gain that is just as ``expected`` is beyond doubt.
    """
    lengths = log_transform.reach(steps)
    steps = steps / np.maximum(lengths / reach, 1.0)[..., None]
    points = log_transform.move(steps)
    values = problem.value(points)
    values[~np.isfinite(values)] = -np.inf
    # A density can be all rounding error far out. So a leap must beat the noise where it lands,
    # and so must a fair step that gains little.
    size = np.abs(log_transform.u[:, None])
    change = np.where(size > 0, np.abs(points - log_transform.u[:, None]) / size, 0.0).max(
        -1, initial=0.0
    )
    gain = values - level[:, None]
    doubtful = (gain > 0) & ((lengths > 2) | (change > 8) | ((change > 1e-3) & (gain < 1e-3)))
    if expected is not None:
        doubtful &= ~(np.abs(gain / expected[:, None] - 1) < 0.1)
    members = np.arange(len(values))
    heights = values.copy()
    while (asked := np.flatnonzero(doubtful[members, best := heights.argmax(1)])).size:
        chosen = asked, best[asked]
        noise = problem.likelihood.noise(points[chosen], problem.data_index[asked])
        heights[chosen] -= 10 * np.nan_to_num(noise)
        doubtful[chosen] = False
    chosen = members, best
    return Move(points[chosen], values[chosen], heights[chosen], steps[chosen], level)


def improve(
    move: Move,
    members: Array,
    problem: Problem,
    log_transform: LogTransform,
    steps: Array,
    reach: float = _REACH,
) -> Array:
    """Try steps for some members, keep what is better, and return the members that gained."""
    if not members.size:
        return members
    tried = attempt(problem[members], log_transform[members], steps, move.level[members], reach)
    better = tried.height > move.height[members]
    move[members[better]] = tried[better]
    return members[better]


def lengthen(move: Move, members: Array, problem: Problem, log_transform: LogTransform) -> None:
    """Double the step for as long as that gains."""
    for _ in range(4):
        if not members.size:
            break
        members = improve(
            move, members, problem, log_transform, 2 * move.step[members, None], _FURTHEST
        )


def ladder(
    move: Move,
    members: Array,
    problem: Problem,
    log_transform: LogTransform,
    spectrum: Spectrum,
    gradient: Array,
    free: Array,
) -> None:
    """Try damped steps, Gauss-Newton steps, and a way off a saddle."""
    if not members.size:
        return
    spectrum = spectrum[members]
    slope = gradient[members]
    thin = slice(None, None, 2 if problem.likelihood.cost > _COSTLY else 1)
    steps = damped(spectrum, slope, _DAMPING[thin])
    newton = (
        steps[:, :1]
        / np.maximum(log_transform[members].reach(steps[:, :1]) / _REACH, 1.0)[..., None]
    )
    lowest = spectrum.values[:, :1]
    saddle = spectrum.vectors[:, :, 0] * (lowest < 0) / np.sqrt(np.maximum(-lowest, 1e-6))
    options = [steps[:, 1:], newton * _FRACTIONS[thin, None], saddle[:, None] * _SADDLE[thin, None]]
    metric = problem.likelihood.metric(log_transform.u[members], problem.data_index[members])
    if metric is not None:
        options.append(damped(decompose(metric, free[members]), slope, _DAMPING[thin]))
    improve(move, members, problem, log_transform, np.concatenate(options, 1))
    stuck = ~(move.gain[members] > 0)
    short = np.concatenate([steps[stuck, -1:] * _TINY[:, None], newton[stuck] * _TINY[:6, None]], 1)
    improve(move, members[stuck], problem, log_transform, short)
