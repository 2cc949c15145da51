"""Expectations and quantiles of many univariate distributions at once.

An expectation needs only the density. Counts are summed outwards from the centre. A continuous
density is cut at its breaks and its centre, and each piece gets a double exponential rule (Takahasi
and Mori, 1974): the trapezoid rule in t, where a node's distance from the piece's inner end is

    x / (1 + x / length),    x = scale × exp(π/2 sinh t).

That copes with heavy tails and singular ends, and serves for a piece of finite or infinite length.
The step in t is halved until the sum settles. That the probabilities add up to one is checked, so a
result is either accurate or marked.

A quantile is found by ``invert``, a secant method that falls back on bisection.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np

from ppmle.core.likelihood import Array

# From values and their probabilities, each (K, *S), to the sum over K of their product with
# whatever is wanted. Its last axes must broadcast against S.
Summand = Callable[[Array, Array], Array]

_CHUNK_SIZE = 200_000  # the elements to aim for in one array of nodes
_LEAST_LOG_WEIGHT = -700  # below this a weight is about to underflow, and counts as zero
_ACCURATE_MASS = 1e-6  # a result is accurate if its probabilities add up to one this closely

# The double exponential rule.
_LEAST_T = -3.5  # 5e-12 scales from the inner end
_GREATEST_T = 5.5  # 1e83 scales away, for tails that fall as a low power
_STEPS = 2.0 ** -np.arange(2, 8)  # in t; each rule reuses the nodes of the one before
_PROBES = np.array([-2.5, -1.0, 0.0])  # a piece with no density at these t is outside the support
_SETTLED = 1e-4  # relative change; halving the step doubles the digits, so about 1e-8 is left
_SETTLED_AT_ZERO = 1e-15  # absolute change, for an expectation of zero
_SETTLED_MASS = 1e-9  # the step is halved until the probabilities add up to one this closely

# Locating a density. Distances are in x = arcsinh((y - centre) / scale).
_LOCATING_GRID = np.arange(-3.0, 4.0, 0.25)  # in t; coarse, since rough moments will do
_MOST_RELOCATIONS = 40  # each can narrow the scale tenfold, so this mends a very poor guess
_NO_WEIGHT_YET = -1e300  # a log-weight; finite, so that differences from it are not NaN
_LEAST_VARIANCE = 1e-2  # a peak that falls between the nodes would seem to have none
_OFF_CENTRE = 0.3  # in standard deviations; a centre nearer than this to the mean stays
_SETTLED_LOG_SCALE = 1.5  # the rule hardly minds a scale that is wrong by this much in its log

# Summing over counts.
_MOST_TERMS = 5e8  # over all the distributions; this bounds the time spent on a heavy tail
_LEAST_WIDTH = 50  # fewer distributions count as this many, so that one alone also stops in time
_SHORTEST_BLOCK = 4  # counts on each side at a time; the blocks then double
_MISSING_MASS = 1e-7  # the sum goes on while more probability than this is unaccounted for
_NEGLIGIBLE_TAIL = 1e-11  # or while the last block's mean probability, times its reach, is more

# Inverting a function.
_MOST_ITERATIONS = 400  # enough to widen a bracket by many powers of ten and then bisect it
_ON_GOAL = 1e-11  # in the function's value
_FINEST_RELATIVE = 4e-16  # a bracket between neighbouring floats
_FINEST_ABSOLUTE = 1e-30  # in scales, for a bracket that closes on zero
_OVERFLOWING = 1e300  # the goal is never reached
_SECANT_PROGRESS = 0.7  # a secant step is trusted only if the last miss shrank by this factor
_LONGEST_SECANT = 10  # in steps, while there is no bracket to limit it
_STEP_GROWTH = 4  # of the step that seeks a bracket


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
    integer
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
        """The number of nodes K to evaluate at once."""
        return max(1, _CHUNK_SIZE // self.centre.size)


@np.errstate(all="ignore")
def expectation(densities: Densities, summand: Summand) -> tuple[Array, Array]:
    """Return the expectation that ``summand`` defines, under each distribution.

    Returns
    -------
    result, accurate
        The expectations (..., *S), and whether those of each distribution can be trusted (S).
    """
    if densities.integer:
        return _sum_counts(densities, summand)
    return _integrate(densities, summand)


@np.errstate(all="ignore")
def recentred(densities: Densities) -> Densities:
    """Improve the centre and the scale of continuous densities.

    They are matched to the moments of arcsinh((y - centre) / scale). That is logarithmic far out,
    so it has moments even where y has none.
    """
    if densities.integer:
        return densities
    for _ in range(_MOST_RELOCATIONS):
        mean, sd = _arcsinh_moments(densities)
        shift = np.where(np.abs(mean) > _OFF_CENTRE * sd, mean, 0.0)
        growth = np.cosh(shift) * np.sinh(sd)
        densities = replace(
            densities,
            centre=densities.centre + densities.scale * np.sinh(shift),
            scale=densities.scale * growth,
        )
        is_settled = (np.abs(mean) < sd) & (np.abs(np.log(growth)) < _SETTLED_LOG_SCALE)
        if is_settled.all():
            break
    return densities


def _arcsinh_moments(densities: Densities) -> tuple[Array, Array]:
    """Return a rough mean and standard deviation of arcsinh((y - centre) / scale)."""
    shape = densities.centre.shape
    # The sums are relative to the largest weight so far, since a poor centre makes them all tiny.
    largest = np.full(shape, _NO_WEIGHT_YET)
    sums = np.zeros((3, *shape))
    for y, log_weight in _nodes(densities, _LOCATING_GRID):
        previous = largest
        largest = np.maximum(largest, log_weight.max(0))
        weight = np.exp(log_weight - largest)
        x = np.arcsinh((y - densities.centre) / densities.scale)
        moments = [weight.sum(0), (weight * x).sum(0), (weight * x**2).sum(0)]
        sums = sums * np.exp(previous - largest) + moments
    mean = np.nan_to_num(sums[1] / sums[0])
    mean_square = np.nan_to_num(sums[2] / sums[0], nan=1.0)
    return mean, np.sqrt(np.fmax(mean_square - mean**2, _LEAST_VARIANCE))


def _nodes(densities: Densities, t: Array) -> Iterator[tuple[Array, Array]]:
    """Yield the nodes at ``t`` in every piece, a chunk at a time, with their log-weights."""
    centre = densities.centre
    breaks = np.where(np.isfinite(densities.breaks), densities.breaks, centre)
    cuts = np.sort([centre, *breaks], 0)
    for low, high in pairwise([centre - np.inf, *cuts, centre + np.inf]):
        _, probed = _nodes_between(densities, low, high, _PROBES)
        if (probed > -np.inf).any():
            for first in range(0, len(t), densities.chunk):
                yield _nodes_between(densities, low, high, t[first : first + densities.chunk])


def _nodes_between(densities: Densities, low: Array, high: Array, t: Array) -> tuple[Array, Array]:
    """Return one piece's nodes y (K, *S), and the logarithm of the density times |dy/dt|."""
    is_above_centre = low >= densities.centre
    inner = np.where(is_above_centre, low, high)
    outer = np.where(is_above_centre, high, low)
    sign = np.where(is_above_centre, 1.0, -1.0)
    length = high - low

    t = t.reshape(-1, *[1] * low.ndim)
    x = np.minimum(densities.scale, length) * np.exp(np.pi / 2 * np.sinh(t))
    share_left = 1 / (1 + x / length)
    # A node is measured from the end that it is nearer, so that its distance keeps its digits.
    y = np.where(
        share_left < 0.5, outer - sign * length * share_left, inner + sign * x * share_left
    )
    is_interior = (y > low) & (y < high)
    y = np.where(is_interior, y, densities.centre)
    jacobian = x * share_left**2 * (np.pi / 2 * np.cosh(t))
    log_weight = densities.log_density(y) + np.log(jacobian)
    return y, np.where(is_interior & (log_weight < np.inf), log_weight, -np.inf)


def _weighted_sum(
    densities: Densities, summand: Summand, y: Array, log_weight: Array
) -> tuple[Array, Array]:
    """Return the summand's total over some nodes, and their total weight."""
    weight = np.where(log_weight > _LEAST_LOG_WEIGHT, np.exp(log_weight), 0.0)
    # The summand may be infinite at a node that has no weight.
    y = np.where(weight > 0, y, densities.centre)
    return summand(y, weight), weight.sum(0)


def _sum_atoms(densities: Densities, summand: Summand) -> tuple[Array, Array]:
    """Return the atoms' part of the expectation, and their probability."""
    # One more, which is ignored, gives the sums their shapes when there is no atom.
    atoms = np.concatenate([densities.atoms, [densities.centre + np.inf]])
    y = np.where(np.isfinite(atoms), atoms, densities.centre)
    is_repeat = np.array([(atoms[:k] == atom).any(0) for k, atom in enumerate(atoms)])
    log_weight = np.where(np.isfinite(atoms) & ~is_repeat, densities.log_density(y), -np.inf)
    return _weighted_sum(densities, summand, y, log_weight)


def _integrate(densities: Densities, summand: Summand) -> tuple[Array, Array]:
    atoms_total, atoms_mass = _sum_atoms(densities, summand)
    nodes_total = 0.0 * atoms_total
    nodes_mass = 0.0 * atoms_mass
    result = np.nan * atoms_total
    for step in _STEPS:
        t = np.arange(_LEAST_T, _GREATEST_T + step / 2, step)
        if step != _STEPS[0]:
            t = t[1::2]  # the others are in the sums already
        for y, log_weight in _nodes(densities, t):
            more_total, more_mass = _weighted_sum(densities, summand, y, log_weight)
            nodes_total = nodes_total + more_total
            nodes_mass = nodes_mass + more_mass
        previous = result
        result = nodes_total * step + atoms_total
        mass = nodes_mass * step + atoms_mass

        # An integral that is infinite never settles.
        summand_axes = tuple(range(result.ndim - mass.ndim))
        change = np.abs(result - previous).max(summand_axes)
        is_settled = change <= _SETTLED * np.abs(result).max(summand_axes) + _SETTLED_AT_ZERO
        if (is_settled & (np.abs(mass - 1) < _SETTLED_MASS)).all():
            break
    return result, is_settled & (np.abs(mass - 1) < _ACCURATE_MASS)


def _sum_counts(densities: Densities, summand: Summand) -> tuple[Array, Array]:
    centre = np.rint(densities.centre)
    y = centre[None]
    result, mass = _weighted_sum(densities, summand, y, densities.log_density(y))
    open_sides = {-1, 1}
    reach = 1  # the nearest distance from the centre that has not been summed
    while open_sides and reach * max(centre.size, _LEAST_WIDTH) < _MOST_TERMS:
        offsets = reach + np.arange(min(max(reach, _SHORTEST_BLOCK), densities.chunk))
        reach = offsets[-1] + 1
        block_mass = np.zeros(centre.shape)
        for side in sorted(open_sides):
            y = centre + side * offsets.reshape(-1, *[1] * centre.ndim)
            log_weight = densities.log_density(y)
            more_total, more_mass = _weighted_sum(densities, summand, y, log_weight)
            result = result + more_total
            mass = mass + more_mass
            block_mass = block_mass + more_mass

            has_break_ahead = (side * (densities.breaks - y[-1]) > 0).any(0)
            has_left_support = (log_weight[-1] == -np.inf) & (mass > 0) & ~has_break_ahead
            if has_left_support.all():
                open_sides.remove(side)
        tail_is_negligible = block_mass * reach < _NEGLIGIBLE_TAIL * len(offsets)
        if ((mass > 1 - _MISSING_MASS) & tail_is_negligible).all():
            break
    return result, np.abs(mass - 1) < _ACCURATE_MASS


@np.errstate(all="ignore")
def invert(
    rising: Callable[[Array], Array], goal: Array, guess: Array, scale: Array, integer: bool = False
) -> Array:
    """Return, for each element, the least y at which ``rising(y)`` reaches ``goal``.

    Parameters
    ----------
    rising
        An elementwise function that never falls. It may jump or be infinite, but the search is
        quickest where it is nearly straight.
    goal, guess, scale
        The value sought, where to start, and the size of the first step. They broadcast.
    integer
        Whether y must be an integer.

    Returns
    -------
    Array
        The values y; NaN where the function was NaN, or the search did not end.
    """
    if integer:
        guess = np.rint(guess)
        scale = np.ceil(scale)
    shape = np.broadcast_shapes(np.shape(goal), guess.shape)
    y = np.broadcast_to(guess, shape)
    step = np.broadcast_to(scale, shape)
    low = np.full(shape, -np.inf)
    high = np.full(shape, np.inf)
    last_y = np.full(shape, np.nan)
    last_miss = np.full(shape, np.nan)
    done = np.zeros(shape, bool)
    for _ in range(_MOST_ITERATIONS):
        miss = rising(y) - goal
        has_reached = miss > -_ON_GOAL
        low = np.where(~done & ~has_reached, y, low)
        high = np.where(~done & has_reached, y, high)
        high = np.where(~done & np.isnan(miss), np.nan, high)
        width = high - low

        if integer:
            # Meeting the goal is not enough: the integer below may meet it too.
            is_found = width <= 1.0
        else:
            size = np.minimum(np.abs(high), np.abs(low))
            finest = _FINEST_RELATIVE * size + _FINEST_ABSOLUTE * scale
            is_found = (np.abs(miss) < _ON_GOAL) | (width <= finest)
        done |= is_found | np.isnan(high) | (np.abs(y) > _OVERFLOWING)
        if done.all():
            break

        is_open = np.isinf(width)
        secant = y - miss * (y - last_y) / (miss - last_miss)
        is_converging = np.abs(miss) < _SECANT_PROGRESS * np.abs(last_miss)
        is_near = np.abs(secant - y) < np.where(is_open, _LONGEST_SECANT * step, np.inf)
        use_secant = (secant > low) & (secant < high) & is_converging & is_near
        outwards = np.where(has_reached, y - step, y + step)
        fallback = np.where(is_open, outwards, (low + high) / 2)
        proposal = np.where(use_secant, secant, fallback)
        if integer:
            proposal = np.clip(np.rint(proposal), low + 1, high - 1)

        last_y = y
        last_miss = miss
        y = np.where(done, y, proposal)
        step = np.where(use_secant, step, _STEP_GROWTH * step)
    return np.where(done, high, np.nan)
