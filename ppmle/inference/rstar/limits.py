"""Where r* reaches the normal quantiles: a secant search from each limit of the profile interval.

A position t is a quantity's distance from its estimate in standard errors, counted outwards on the
limit's own side. A large correction can put a limit at a negative t.
"""

import numpy as np

from ppmle.core.likelihood import Array
from ppmle.inference.rstar.modified_root import Hypotheses, ModifiedRoot
from ppmle.numerics.profiles import End, ProfileLimits

# In r*.
_ON_LIMIT = 1e-7
_ON_SIMULATED_LIMIT = 1e-3  # well within the Monte Carlo error

# In standard errors.
_CLOSED = 1e-6  # a bracket this narrow holds a jump, or an end of the range
_LEAST_REACH = 2.0  # of a step; further out, a step may triple the distance
_FAR = 1e3  # a value that is accepted this far away stands for an infinite limit

_BESIDE_BOUND = 0.999  # of the way to a bound that the profile accepts, where r* is asked instead
_MOST_STEPS = 60


@np.errstate(all="ignore")
def find_limits(
    modified_root: ModifiedRoot, profile: ProfileLimits, ranges: Array, quantile: float
) -> ProfileLimits:
    """Return the lower and the upper limit of each quantity in turn.

    ``profile`` has those of the profile intervals in that order, and ``ranges`` the ends of each
    quantity's range, where they are known.
    """
    count = len(profile.end)
    which = np.arange(count) // 2
    estimate = modified_root.estimates[0, which]
    unit = np.tile([-1.0, 1.0], count // 2) * modified_root.errors[0, which]
    found = profile[np.arange(count)]
    is_open = (profile.end == End.bound) | (profile.end == End.infinite)
    found.end[~is_open] = End.failed

    t = (profile.values[:, 0] - estimate) / unit
    t = np.where(is_open, np.fmin(_BESIDE_BOUND * t, _FAR), t)
    wall = (ranges - estimate) / unit
    low = np.full(count, -np.inf)
    high = wall.copy()
    last_t = np.full(count, np.nan)
    last_miss = np.full(count, np.nan)
    start = profile.u.copy()
    active = np.flatnonzero(profile.end < End.failed)
    for step in range(_MOST_STEPS):
        if not active.size:
            break
        values = estimate + t * unit
        tested = Hypotheses(np.zeros(count, int), which, values, start)[active]
        miss = np.full(count, np.nan)
        rstar, _, u = modified_root(tested)
        miss[active] = -np.sign(unit[active]) * rstar - quantile
        is_known = np.isfinite(miss)
        start[is_known] = u[np.isfinite(rstar)]

        # Where r* has no meaning, the search has gone too far from the estimate.
        is_beyond = np.where(is_known, miss > 0, t > 0)
        high = np.where(is_beyond, t, high)
        low = np.where(is_beyond, low, t)
        tolerance = _ON_SIMULATED_LIMIT if modified_root.covariances.data_sets else _ON_LIMIT
        is_active = np.isin(np.arange(count), active)
        is_found = np.abs(miss) < tolerance
        is_closed = is_active & (high - low < _CLOSED)
        endings = [
            (End.bound, is_closed & (high == wall), ranges),
            (End.infinite, (miss < 0) & (t > _FAR), unit * np.inf),
            (End.found, is_found, values),
        ]
        for end, applies, limit in endings:
            found.end[applies] = end
            found.values[applies, 0] = limit[applies]
        stays_open = is_open & ~(miss > 0) & (step == 0)
        is_done = is_found | is_closed | stays_open | (np.abs(t) > _FAR)
        active = active[~is_done[active]]

        proposal = _next_position(t, miss, last_t, last_miss, quantile)
        last_t = np.where(is_known, t, last_t)
        last_miss = np.where(is_known, miss, last_miss)
        middle = np.where(np.isfinite(low + high), (low + high) / 2, t / 2)
        t = np.where((low < proposal) & (proposal < high), proposal, middle)
    return found


def _next_position(
    t: Array, miss: Array, last_t: Array, last_miss: Array, quantile: float
) -> Array:
    """Follow the secant; or at first, and where that falls, the chord from the estimate."""
    secant = (miss - last_miss) / (t - last_t)
    slope = np.where(secant > 0, secant, quantile / np.maximum(np.abs(t), _CLOSED))
    reach = np.maximum(_LEAST_REACH, 2 * np.abs(t))
    return t + np.clip(-miss / slope, -reach, reach)
