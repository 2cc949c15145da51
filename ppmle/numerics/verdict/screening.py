"""Looks around a point for a coordinate in which it may not be a regular maximum.

The screen is cheap, and only names a *suspect*. A probe of that coordinate's profile decides.
"""

from dataclasses import dataclass

import numpy as np

from ppmle.core.likelihood import Array, Problem
from ppmle.numerics import tolerances
from ppmle.numerics.optimise.ascent import Ascent
from ppmle.numerics.optimise.newton import EXACT
from ppmle.numerics.optimise.precision import lost_digits
from ppmle.numerics.spectrum import Spectrum, decompose, diagonal, information

# Eigenvalues on a unit diagonal.
_NO_SCORE = 1e-12  # the outer product of the scores is not recomputed, so it has fewer digits
_ILL_CONDITIONED = 1e-6
_ILL_CONDITIONED_IF_NOISY = 0.1  # where the value has lost digits, the Hessian has lost more

# Falls, as multiples of a parabola's. Only too small a one is suspect in itself: a regular
# nonlinear regression can fall by millions.
_TOO_LITTLE = 0.2
QUADRATIC_WITHIN = np.e

_SHARE_OF_ROOM = 0.9  # a trial step stays this far within the bounds
_LEAST_FALL = 1e-8  # in log-likelihood: a trial step that should lose less shows nothing
_LEAST_FALL_IN_NOISE = 3
_TIED_SHARE = 0.999
_ROUNDING_STEP = 1e-12  # in standard errors


@dataclass(frozen=True)
class Screening:
    """What the screen saw at B points.

    Attributes
    ----------
    spectrum
        The information in the free coordinates.
    covariance
        Its inverse (B, p, p) with every eigenvalue taken by its size: vast along a flat direction.
    flattest
        The coordinate (B,) with the largest share in the flattest direction.
    suspect
        Marks the chief suspect (B, p) of each point that has one.
    """

    spectrum: Spectrum
    covariance: Array
    flattest: Array
    suspect: Array


def screen(
    problem: Problem, ascent: Ascent, free: Array, eligible: Array, ran_away: Array
) -> Screening:
    """Choose a suspect among the ``eligible`` coordinates (B, p), which are free or on a bound."""
    spectrum = _information(problem, ascent, free)
    covariance = spectrum.covariance_by_size()
    variance = diagonal(covariance)
    curvature = np.abs(diagonal(ascent.hessian))

    falls = _falls_one_error_away(problem, ascent, spectrum)
    is_noisy = lost_digits(problem, ascent.value, ascent.noise)
    least = np.where(is_noisy, _ILL_CONDITIONED_IF_NOISY, _ILL_CONDITIONED)
    is_ill_conditioned = spectrum.lowest < least
    is_untested = (np.isnan(falls).all(1) & free).any(-1) & is_ill_conditioned
    falls[np.isnan(falls)] = 1.0
    is_parabola = np.abs(np.log(falls)) < np.log(QUADRATIC_WITHIN)
    is_quadratic = is_parabola.all((1, 2)) & ~is_untested

    shares = np.abs(spectrum.vectors[:, :, 0]) * np.sqrt(np.where(curvature > 0, curvature, 1.0))
    may_be_flat = ~spectrum.definite | (is_ill_conditioned & ~is_quadratic)
    is_flattest = may_be_flat[:, None] & (shares >= _TIED_SHARE * shares.max(-1, keepdims=True))
    no_scale = ascent.nonsmooth[:, None] | (curvature == 0)
    inflation = variance * np.where(no_scale, 1.0, curvature)

    is_exact = is_quadratic & (ascent.decrement < EXACT)
    is_rounding = np.abs(ascent.step) <= _ROUNDING_STEP * np.sqrt(variance)
    is_moving = is_drifting(problem, ascent) & ~is_rounding & ~is_exact[:, None]

    # Far along the way to a limit the curvature is rounding, and a step of one error is absurd.
    has_faded = (curvature * ascent.u**2 < tolerances.NEGLIGIBLE) & ~is_parabola.all(1)

    # Each ground for suspicion with its strength, from the weightiest down.
    grounds = [
        (ran_away, 0.0),
        (is_flattest, np.log1p(inflation)),
        (is_moving | ~ascent.converged[:, None], np.abs(ascent.gradient * ascent.step)),
        (~(falls > _TOO_LITTLE).all(1), -falls.min(1)),
        (has_faded, 0.0),
        (~free, 0.0),
    ]
    suspect = np.zeros_like(free)
    members = np.arange(len(free))
    for marked, strength in grounds:
        marked = marked & eligible & ~suspect.any(-1, keepdims=True)
        choice = np.where(marked, np.nan_to_num(strength), -np.inf).argmax(-1)
        suspect[members, choice] |= marked[members, choice]
    return Screening(spectrum, covariance, shares.argmax(-1), suspect)


def is_drifting(problem: Problem, ascent: Ascent) -> Array:
    """Mark the coordinates (B, p) that the next step would still change, as near a limit."""
    _, gap = problem.nearest_bound(ascent.u)
    size = np.minimum(np.abs(ascent.u), np.where(gap > 0, gap, np.inf))
    return np.abs(ascent.step) > tolerances.DRIFT * size


def _information(problem: Problem, ascent: Ascent, free: Array) -> Spectrum:
    """Decompose the observed information; at a kink, the scores' outer product."""
    spectrum = information(problem, ascent.u, ascent.hessian, free)
    members = np.flatnonzero(ascent.nonsmooth)
    if members.size:
        scores = decompose(problem[members].outer_product(ascent.u[members]), free[members])
        scores.values[scores.values <= _NO_SCORE] = 0.0
        spectrum[members] = scores
    return spectrum


def _falls_one_error_away(problem: Problem, ascent: Ascent, spectrum: Spectrum) -> Array:
    """Step a standard error each way in each coordinate, with the others following.

    Return the falls as multiples of a parabola's (B, 2, p); NaN where there was no room to tell.
    """
    u = ascent.u[:, None]
    root = spectrum.root()
    covariance = root @ root.mT
    steps = np.nan_to_num(covariance / np.sqrt(diagonal(covariance))[..., None])
    steps = np.concatenate([-steps, steps], 1)
    room = np.where(steps > 0, problem.upper[:, None] - u, u - problem.lower[:, None])
    allowed = np.where(steps == 0, np.inf, _SHARE_OF_ROOM * room / np.abs(steps))
    length = np.minimum(allowed.min(-1), 1.0)
    points = u + length[..., None] * steps

    noise = ascent.noise[:, None]
    expected = np.where(steps.any(-1), length**2 / 2, 0.0)
    useful = expected > _LEAST_FALL + _LEAST_FALL_IN_NOISE * noise
    members = np.nonzero(useful)[0]
    falls = np.full(length.shape, np.nan)
    falls[useful] = ascent.value[members] - problem[members].value(points[useful])
    falls[falls == -np.inf] = np.inf  # an infinite density is an error, not a rise
    return ((falls + noise) / expected).reshape(-1, 2, ascent.u.shape[1])
