"""Looks around a point for a coordinate in which it may not be a regular maximum."""

from dataclasses import dataclass

import numpy as np

from ppmle.core.likelihood import EPS, Array, Problem
from ppmle.numerics.log_transform import LogTransform
from ppmle.numerics.optimise.newton import Ascent
from ppmle.numerics.spectrum import SINGULAR, Spectrum, decompose, diagonal, information


@dataclass(frozen=True)
class Screening:
    """``pivot`` (B, p) marks each member's chief suspect, if it has one.

    ``covariance`` takes every eigenvalue by its size, so it is vast along a flat direction, and
    ``weakest`` is each coordinate's share in the flattest.
    """

    spectrum: Spectrum
    covariance: Array
    weakest: Array
    pivot: Array


def _spectrum(problem: Problem, ascent: Ascent, free: Array) -> Spectrum:
    spectrum = information(problem, ascent.u, ascent.hessian, free)
    if (members := np.flatnonzero(ascent.nonsmooth)).size:
        spectrum[members] = decompose(
            problem[members].outer_product(ascent.u[members]), free[members]
        )
        spectrum.values[members] *= spectrum.values[members] > 1e-12
    return spectrum


def _probe(problem: Problem, ascent: Ascent, covariance: Array) -> Array:
    """Step a standard error each way in each coordinate, the others following.

    Return the falls as multiples of those expected (B, 2, p); NaN where there was no room to tell.
    """
    u = ascent.u[:, None]
    size = ascent.u.shape[1]
    steps = np.nan_to_num(covariance / np.sqrt(diagonal(covariance))[..., None])
    steps = np.concatenate([-steps, steps], 1)
    room = np.where(steps > 0, problem.upper[:, None] - u, u - problem.lower[:, None])
    share = np.minimum(np.where(steps == 0, np.inf, 0.9 * room / np.abs(steps)).min(-1), 1.0)
    points = u + share[..., None] * steps
    noise = ascent.noise[:, None]
    expected = np.where(steps.any(-1), share**2 / 2, 0.0)
    useful = expected > 1e-8 + 3 * noise
    fall = np.full(share.shape, np.nan)
    members = np.nonzero(useful)[0]
    fall[useful] = ascent.value[members] - problem[members].value(points[useful])
    fall[fall == -np.inf] = np.inf
    return ((fall + noise) / expected).reshape(-1, 2, size)


def screen(
    problem: Problem, ascent: Ascent, free: Array, on_edge: Array, cleared: Array
) -> Screening:
    """Choose a suspect among the coordinates ``free`` or ``on_edge``, but not ``cleared``."""
    spectrum = _spectrum(problem, ascent, free)
    wide = spectrum.vectors / np.sqrt(np.maximum(np.abs(spectrum.values), SINGULAR))[:, None]
    covariance = wide @ wide.mT
    root = spectrum.root()
    ratio = _probe(problem, ascent, root @ root.mT)
    # Where the value has lost digits, the Hessian has lost more, and a zero may look like 1e-3.
    noisy = ascent.noise > 1e3 * EPS * (np.abs(ascent.value) + problem.likelihood.rows)
    ill_conditioned = spectrum.values.min(-1) < np.where(noisy, 0.1, 1e-6)
    untested = (np.isnan(ratio).all(1) & free).any(-1) & ill_conditioned
    ratio[np.isnan(ratio)] = 1.0
    quadratic = (np.abs(np.log(ratio)) < 1).all((1, 2)) & ~untested

    own = np.abs(diagonal(ascent.hessian))
    weakest = np.abs(spectrum.vectors[:, :, 0]) * np.sqrt(np.where(own > 0, own, 1.0))
    flat = (~spectrum.definite | (ill_conditioned & ~quadratic))[:, None]
    flat = flat & (weakest >= 0.999 * weakest.max(-1, keepdims=True))
    inflation = diagonal(covariance) * np.where(ascent.nonsmooth[:, None] | (own == 0), 1.0, own)

    size = np.minimum(
        np.abs(ascent.u), LogTransform.at(ascent.u, problem.lower, problem.upper).slope
    )
    drifting = np.abs(ascent.step) > np.maximum(1e-3 * size, 1e-12 * np.sqrt(diagonal(covariance)))
    drifting &= ~(quadratic & (ascent.decrement < 1e-14))[:, None]

    # Each reason for suspicion with its strength, from the weightiest reason down.
    reasons = [
        (flat, np.log1p(inflation)),
        (drifting | ~ascent.converged[:, None], np.abs(ascent.gradient * ascent.step)),
        (~(ratio > 0.2).all(1), -ratio.min(1)),
        (on_edge, np.zeros(free.shape)),
    ]
    pivot = np.zeros_like(free)
    members = np.arange(len(free))
    for marked, strength in reasons:
        marked = marked & ~cleared & (free | on_edge) & ~pivot.any(-1, keepdims=True)
        choice = np.where(marked, np.nan_to_num(strength), -np.inf).argmax(-1)
        pivot[members, choice] |= marked[members, choice]
    return Screening(spectrum, covariance, weakest, pivot)
