"""One step uphill: Newton's where the quadratic model holds, else the best of several others."""

from dataclasses import dataclass

import numpy as np

from ppmle.numerics.batches import Rows
from ppmle.numerics.chart import Chart
from ppmle.numerics.likelihood import Array, Problem
from ppmle.numerics.spectrum import SINGULAR, Spectrum, decompose

# The largest first try, and the largest step at all, on a log scale.
_REACH, _FURTHEST = 5.0, 20.0
_DAMPING = np.array([0, 1e-10, 1e-8, 1e-6, 1e-4, 3e-3, 0.05, 1, 10])
_FRACTIONS = np.array([0.5, 0.2, 0.05])
_SADDLE = np.array([-0.5, -3, 0.5, 3])
_TINY = 10.0 ** -np.arange(1, 31, 1.5)
_COSTLY = 10_000  # operations in one value, above which every other rung is left out


@dataclass
class Move(Rows):
    """The best point tried so far, its value, and the step that leads to it."""

    u: Array
    value: Array
    step: Array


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


def attempt(problem: Problem, chart: Chart, steps: Array, reach: float = _REACH) -> Move:
    """Return the best of the steps (B, K, p), each shortened to ``reach``."""
    steps = steps / np.maximum(chart.reach(steps) / reach, 1.0)[..., None]
    points = chart.move(steps)
    values = problem.value(points)
    values[~np.isfinite(values)] = -np.inf
    # A density can be all rounding error far out, so a long leap must beat the noise there.
    size = np.abs(chart.u[:, None])
    leap = (chart.reach(steps) > 2) | ((np.abs(points) > 8 * size) & (size > 0)).any(-1)
    members, trusted = np.arange(len(values)), values.copy()
    for _ in range(values.shape[1]):
        best = trusted.argmax(1)
        doubtful = np.flatnonzero(leap[members, best] & (values[members, best] > -np.inf))
        if not doubtful.size:
            break
        chosen = doubtful, best[doubtful]
        noise = problem.likelihood.noise(points[chosen], problem.sets[doubtful])
        trusted[chosen] -= 10 * np.nan_to_num(noise)
        leap[chosen] = False
    best = trusted.argmax(1)
    return Move(points[members, best], trusted[members, best], steps[members, best])


def improve(
    move: Move, members: Array, problem: Problem, chart: Chart, steps: Array, reach: float = _REACH
) -> Array:
    """Try steps for some members, keep what is better, and return the members that gained."""
    if not members.size:
        return members
    tried = attempt(problem[members], chart[members], steps, reach)
    better = tried.value > move.value[members]
    move[members[better]] = tried[better]
    return members[better]


def lengthen(move: Move, members: Array, problem: Problem, chart: Chart) -> None:
    """Double the step for as long as that gains."""
    for _ in range(4):
        members = improve(move, members, problem, chart, 2 * move.step[members, None], _FURTHEST)


def ladder(
    move: Move,
    members: Array,
    problem: Problem,
    chart: Chart,
    spectrum: Spectrum,
    gradient: Array,
    free: Array,
    value: Array,
) -> None:
    """Try damped steps, Gauss-Newton steps, and a way off a saddle."""
    if not members.size:
        return
    spectrum, slope = spectrum[members], gradient[members]
    thin = slice(None, None, 2 if problem.likelihood.cost > _COSTLY else 1)
    steps = damped(spectrum, slope, _DAMPING[thin])
    newton = steps[:, :1] / np.maximum(chart[members].reach(steps[:, :1]) / _REACH, 1.0)[..., None]
    lowest = spectrum.values[:, :1]
    saddle = spectrum.vectors[:, :, 0] * (lowest < 0) / np.sqrt(np.maximum(-lowest, 1e-6))
    options = [steps[:, 1:], newton * _FRACTIONS[thin, None], saddle[:, None] * _SADDLE[thin, None]]
    metric = problem.likelihood.metric(chart.u[members], problem.sets[members])
    if metric is not None:
        options.append(damped(decompose(metric, free[members]), slope, _DAMPING[thin]))
    improve(move, members, problem, chart, np.concatenate(options, 1))
    stuck = ~(move.value[members] > value[members])
    short = np.concatenate([steps[stuck, -1:] * _TINY[:, None], newton[stuck] * _TINY[:6, None]], 1)
    improve(move, members[stuck], problem, chart, short)
