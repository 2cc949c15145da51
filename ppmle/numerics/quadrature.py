"""Expectations under many univariate distributions at once, from their densities alone.

Counts are summed. A continuous density is cut at its breaks, and each piece gets a double
exponential rule (Takahasi and Mori, 1974), which copes with heavy tails and singular ends. That
the probabilities add up to one is checked, so a result is either accurate or marked.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np

from ppmle.core.likelihood import Array

# From values and their probabilities, each (K, *S), to the sum over K of their product with
# whatever is wanted. Its last axes must broadcast against S.
Summand = Callable[[Array, Array], Array]

_NEAREST, _FURTHEST = -3.5, 5.5
_STEPS = 2.0 ** -np.arange(2, 8)
_CHUNK = 200_000
_MOST_TERMS = 5e8


@dataclass(frozen=True)
class Densities:
    """Distributions in an array of shape S.

    Attributes
    ----------
    log_density
        Takes and returns arrays (K, *S).
    breaks, atoms
        The values (C, *S) at which a density may jump or peak, and those that may have a
        probability of their own. Any that is not finite is ignored.
    whole
        Whether the values are integers.
    centre, scale
        Where the probability is thought to lie. A poor guess only costs time.
    """

    log_density: Callable[[Array], Array]
    breaks: Array
    atoms: Array
    integer: bool
    centre: Array
    scale: Array

    @property
    def chunk(self) -> int:
        return max(1, _CHUNK // self.centre.size)


def _piece(densities: Densities, low: Array, high: Array, t: Array) -> tuple[Array, Array]:
    """Return nodes between two ends, spreading from the one nearer the centre, with log weights."""
    rising, length = low >= densities.centre, high - low
    near, far = np.where(rising, low, high), np.where(rising, high, low)
    sign, t = np.where(rising, 1.0, -1.0), t.reshape(-1, *[1] * low.ndim)
    x = np.minimum(densities.scale, length) * np.exp(np.pi / 2 * np.sinh(t))
    left = 1 / (1 + x / length)
    y = np.where(left < 0.5, far - sign * length * left, near + sign * x * left)
    interior = (y > low) & (y < high)
    y = np.where(interior, y, densities.centre)
    log_weight = densities.log_density(y) + np.log(x * left**2 * (np.pi / 2 * np.cosh(t)))
    return y, np.where(interior & (log_weight < np.inf), log_weight, -np.inf)


def _nodes(densities: Densities, t: Array) -> Iterator[tuple[Array, Array]]:
    centre = densities.centre
    cuts = np.sort([centre, *np.where(np.isfinite(densities.breaks), densities.breaks, centre)], 0)
    for low, high in pairwise([centre - np.inf, *cuts, centre + np.inf]):
        if (_piece(densities, low, high, np.array([-2.5, -1.0, 0.0]))[1] > -np.inf).any():
            for first in range(0, len(t), densities.chunk):
                yield _piece(densities, low, high, t[first : first + densities.chunk])


@np.errstate(all="ignore")
def located(densities: Densities) -> Densities:
    """Improve the centre and the scale, by moments on a scale that is logarithmic far out."""
    if densities.integer:
        return densities
    for _ in range(40):
        centre, scale = densities.centre, densities.scale
        top, sums = np.full(centre.shape, -1e300), np.zeros((3, *centre.shape))
        for y, log_weight in _nodes(densities, np.arange(-3.0, 4.0, 0.25)):
            before, top = top, np.maximum(top, log_weight.max(0))
            weight, x = np.exp(log_weight - top), np.arcsinh((y - centre) / scale)
            moments = [weight.sum(0), (weight * x).sum(0), (weight * x**2).sum(0)]
            sums = sums * np.exp(before - top) + moments
        mean = np.nan_to_num(sums[1] / sums[0])
        width = np.sqrt(np.fmax(np.nan_to_num(sums[2] / sums[0], nan=1.0) - mean**2, 1e-2))
        shifted = np.abs(mean) > 0.3 * width
        wider = np.cosh(mean * shifted) * np.sinh(width)
        densities = replace(
            densities, centre=centre + scale * np.sinh(mean) * shifted, scale=scale * wider
        )
        if ((np.abs(mean) < width) & (np.abs(np.log(wider)) < 1.5)).all():
            break
    return densities


def _add(densities: Densities, summand: Summand, y: Array, log_weight: Array) -> list[Array]:
    weight = np.where(log_weight > -700, np.exp(log_weight), 0.0)
    return [summand(np.where(weight > 0, y, densities.centre), weight), weight.sum(0)]


def _integral(densities: Densities, summand: Summand) -> tuple[Array, Array]:
    atoms = np.concatenate([densities.atoms, [densities.centre + np.inf]])
    points = np.where(np.isfinite(atoms), atoms, densities.centre)
    repeated = np.array([(atoms[:k] == atom).any(0) for k, atom in enumerate(atoms)])
    real = np.isfinite(atoms) & ~repeated
    lumps = _add(densities, summand, points, np.where(real, densities.log_density(points), -np.inf))
    sums, result = [0.0 * x for x in lumps], np.nan * lumps[0]
    for step in _STEPS:
        t = np.arange(_NEAREST, _FURTHEST + step / 2, step)
        for y, log_weight in _nodes(densities, t if step == _STEPS[0] else t[1::2]):
            sums = [a + b for a, b in zip(sums, _add(densities, summand, y, log_weight))]
        before, (result, mass) = result, (a * step + b for a, b in zip(sums, lumps))
        # Each halving of the step doubles the digits, unless the integral is infinite.
        leading = tuple(range(result.ndim - mass.ndim))
        steady = np.abs(result - before).max(leading) <= 1e-4 * np.abs(result).max(leading) + 1e-15
        if (steady & (np.abs(mass - 1) < 1e-9)).all():
            break
    return result, steady & (np.abs(mass - 1) < 1e-6)


def _sum(densities: Densities, summand: Summand) -> tuple[Array, Array]:
    centre = np.rint(densities.centre)
    result, mass = _add(densities, summand, centre[None], densities.log_density(centre[None]))
    reach, open_, gained = 1, {-1, 1}, np.ones(centre.shape)
    while open_ and reach * max(centre.size, 50) < _MOST_TERMS:
        offsets = reach + np.arange(min(max(reach, 4), densities.chunk))
        reach, gained = offsets[-1] + 1, np.zeros(centre.shape)
        for sign in sorted(open_):
            y = centre + sign * offsets.reshape(-1, *[1] * centre.ndim)
            log_weight = densities.log_density(y)
            more, extra = _add(densities, summand, y, log_weight)
            result, mass, gained = result + more, mass + extra, gained + extra
            passed = ~(sign * (densities.breaks - y[-1]) > 0).any(0)
            if (passed & (log_weight[-1] == -np.inf) & (mass > 0)).all():
                open_.remove(sign)
        if ((mass > 1 - 1e-7) & (gained * reach < 1e-11 * len(offsets))).all():
            break
    return result, np.abs(mass - 1) < 1e-6


@np.errstate(all="ignore")
def expectation(densities: Densities, summand: Summand) -> tuple[Array, Array]:
    """Return the expectation, and for each distribution whether it is accurate."""
    return (_sum if densities.integer else _integral)(densities, summand)


@np.errstate(all="ignore")
def invert(
    rising: Callable[[Array], Array], goal: Array, guess: Array, scale: Array, whole: bool = False
) -> Array:
    """Return, for each element, the least y at which ``rising(y)`` reaches ``goal``.

    The function may jump or be infinite. It is fastest where it is nearly straight.
    """
    shape = np.broadcast_shapes(np.shape(goal), guess.shape)
    y = np.broadcast_to(np.rint(guess) if whole else guess, shape)
    step = np.broadcast_to(np.ceil(scale) if whole else scale, shape)
    low, high, last, before = (np.full(shape, x) for x in (-np.inf, np.inf, np.nan, np.nan))
    done = np.zeros(shape, bool)
    for _ in range(400):
        miss = rising(y) - goal
        exact = ~done & (np.abs(miss) < 1e-11) & (not whole)
        above = (miss > -1e-11) | exact
        low, high = np.where(~done & ~above, y, low), np.where(~done & above, y, high)
        high = np.where(~done & np.isnan(miss), np.nan, high)
        width = high - low
        finest = 1.0 if whole else 4e-16 * np.minimum(np.abs(high), np.abs(low)) + 1e-30 * scale
        done |= exact | np.isnan(high) | (width <= finest) | (np.abs(y) > 1e300)
        if done.all():
            break
        secant = y - miss * (y - last) / (miss - before)
        useful = (secant > low) & (secant < high) & (np.abs(miss) < 0.7 * np.abs(before))
        useful &= np.abs(secant - y) < np.where(np.isinf(width), 10 * step, np.inf)
        blind = np.where(np.isinf(width), np.where(above, y - step, y + step), (low + high) / 2)
        last, before, y = y, miss, np.where(done, y, np.where(useful, secant, blind))
        y = np.clip(np.rint(y), low + 1, high - 1) if whole else y
        y, step = np.where(done, last, y), np.where(useful, step, 4 * step)
    return np.where(done, high, np.nan)
