"""The cross-check: the same fit with scipy's densities, another algorithm and another start."""

import warnings
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import optimize

from ppmle.description.expressions import Untranslatable
from ppmle.engines import scipy as scipy_engine
from ppmle.inference.fits.integral_check import ScipyIntegral
from ppmle.reader.describing.description import describe
from ppmle.reader.spec import Spec

Point = dict[str, np.ndarray]
Objective = Callable[[np.ndarray], float]

_REACH = 10.0  # standard errors; farther off lie other maxima, such as a mixture's spikes
CLEARLY_HIGHER = 1e-4  # the gain from moving 0.014 standard errors
_LARGE = 2e5  # observations times directions, beyond which gradients take half the evaluations


@dataclass(frozen=True)
class Reference:
    """The result of the cross-check.

    Attributes
    ----------
    agrees
        Whether the two log-likelihoods are equal where they were compared, and scipy found no
        point clearly higher than a regular maximum.
    independent
        Whether the likelihood came from ``scipy.stats``. If not, only the optimum was checked.
    estimates, loglik
        Where scipy's search ended, and its objective there (with the priors, for a MAP).
    message
        One line on the above.
    better
        The coordinates of a clearly higher point that scipy found, if any.
    """

    agrees: bool
    independent: bool
    estimates: dict[str, np.ndarray]
    loglik: float
    message: str
    better: np.ndarray | None = None


def cross_check(
    spec: Spec,
    *,
    start: np.ndarray,
    basis: np.ndarray,
    lower: np.ndarray,
    upper: np.ndarray,
    to_point: Callable[[np.ndarray], Point],
    objective: Objective,
    regular: bool,
    seed: int,
    integral: ScipyIntegral | None = None,
) -> Reference:
    """Check a fit against scipy. This never raises.

    Parameters
    ----------
    start
        The optimum to check, as coordinates of shape (p,).
    basis
        Shape (p, k): steps of about one standard error in the directions worth searching.
    lower, upper
        Bounds on the coordinates.
    to_point, objective
        The parameters on the declared scale, and the fit's own objective, at given coordinates.
    regular
        Whether the fit claims a regular maximum. If not, a higher point is no contradiction.
    integral
        scipy's route to the likelihood, if the model has latent variables.
    """
    with warnings.catch_warnings(), np.errstate(all="ignore"):
        warnings.simplefilter("ignore")
        try:
            region = _Region(np.asarray(start, float), np.asarray(basis, float), lower, upper)
            rng = np.random.default_rng(seed)
            return _check(spec, region, to_point, _total(objective), regular, rng, integral)
        except Exception as error:  # a fault in the check must not cost the user the fit
            return Reference(False, False, {}, np.nan, f"could not be run ({error!r})")


def _total(function: Callable, faults: Any = (ArithmeticError, ValueError)) -> Callable:
    """Make a log-likelihood that is -inf wherever it cannot be computed."""

    def total(at: object) -> float:
        try:
            value = float(function(at))
        except faults:  # as when scipy refuses a covariance
            return -np.inf
        return value if np.isfinite(value) else -np.inf

    return total


class _Region:
    """The neighbourhood of the optimum, in standard errors z."""

    def __init__(
        self, centre: np.ndarray, basis: np.ndarray, lower: np.ndarray, upper: np.ndarray
    ) -> None:
        self.centre, self.lower, self.upper = centre, lower, upper
        self.basis = basis[:, np.isfinite(basis).all(axis=0) & basis.any(axis=0)]
        self.size = self.basis.shape[1]

    def at(self, z: np.ndarray) -> np.ndarray:
        return np.clip(self.centre + self.basis @ z, self.lower, self.upper)

    def walls(self) -> list[optimize.LinearConstraint]:
        """Return those bounds on the coordinates that a search could reach."""
        length = np.linalg.norm(self.basis, axis=1)
        low, high = (self.lower - self.centre) / length, (self.upper - self.centre) / length
        near = (length > 0) & (np.minimum(-low, high) < _REACH * np.sqrt(self.size))
        rows = self.basis[near] / length[near, None]
        return [optimize.LinearConstraint(rows, low[near], high[near])] if near.any() else []

    def away(self, distance: float, objective: Objective, rng: np.random.Generator) -> np.ndarray:
        """Return a random z at up to ``distance`` where the objective is not absurdly low."""
        floor = objective(self.centre) - 10 * distance**2
        z = rng.normal(size=(self.size,))
        z *= distance / np.linalg.norm(z)
        for _ in range(12):
            for trial in (z, -z):
                if objective(self.at(trial)) > floor:
                    return trial
            z = z / 2
        return 0 * z


def _check(
    spec: Spec,
    region: _Region,
    to_point: Callable[[np.ndarray], Point],
    ours: Objective,
    regular: bool,
    rng: np.random.Generator,
    integral: ScipyIntegral | None,
) -> Reference:
    height = ours(region.centre)
    if not np.isfinite(height):
        return Reference(False, False, {}, np.nan, "not run: the log-likelihood is not finite")
    rows = sum(observed.values.size for observed in spec.observed)
    probes = [region.away(distance, ours, rng) for distance in (1.0, 3.0)]
    theirs, why_not = _translated(spec, integral)
    gap, noise = 0.0, 0.0
    if theirs is not None:
        places = [region.centre, *map(region.at, probes)]
        allowed = negligible(height, rows)
        gap, noise = _largest_gap(ours, theirs, to_point, places, allowed, rng)
        if np.isnan(gap):
            theirs, why_not, gap = None, "scipy.stats is not accurate at these values", 0.0

    def searched(u: np.ndarray) -> float:
        # scipy's integrals are too slow to search with, and have just been compared with ours.
        return ours(u) if theirs is None or integral else theirs(to_point(u))

    found = region.at(_search(searched, region, probes[-1], rows * region.size > _LARGE))
    gain = ours(found) - height
    higher = gain > CLEARLY_HIGHER and gain > CLEARLY_HIGHER + 10 * max(
        noise, rounding_noise(lambda at: ours(at["u"]), {"u": region.centre}, rng)
    )
    if gap:
        message = f"DISAGREES: the log-likelihood from scipy.stats differs by {gap:.3g}"
    elif higher and regular:
        message = f"DISAGREES: scipy found a point that is higher by {gain:.3g}"
    elif higher:
        message = f"agrees on the likelihood, which rises a further {gain:.3g} nearby"
    elif gain < -10 * CLEARLY_HIGHER:
        message = f"agrees; scipy's search stopped {-gain:.2g} lower"
    else:
        message = "agrees"
    if theirs is None:
        message = message.replace(" on the likelihood, which", ", though the likelihood")
        message += f" (optimum only: {why_not})"
    elif integral:
        message += integral.remark
    agrees = not gap and not (higher and regular)
    better = found if higher else None
    return Reference(agrees, theirs is not None, to_point(found), searched(found), message, better)


def _translated(
    spec: Spec, integral: ScipyIntegral | None = None
) -> tuple[Callable[[Point], float] | None, str]:
    """Return the objective in scipy's terms, or why there is none."""
    try:
        if integral:
            return _total(integral.translate(), Exception), ""
        description = describe(spec)
        if description.transcribed:
            return None, f"{description.transcribed[0]} has its own formula"
        return _total(scipy_engine.objective(description), Exception), ""
    except Untranslatable as error:
        return None, f"scipy lacks {error}"
    except Exception as error:  # a gap in the translation is no evidence against the fit
        return None, f"the translation failed with {type(error).__name__}"


def _largest_gap(
    ours: Objective,
    theirs: Callable[[Point], float],
    to_point: Callable[[np.ndarray], Point],
    places: list[np.ndarray],
    allowed: float,
    rng: np.random.Generator,
) -> tuple[float, float]:
    """Return the largest difference that rounding cannot explain, and the rounding noise.

    The difference is NaN if scipy's value underflows or is lost in noise at the first place.
    """
    largest, loudest = 0.0, 0.0
    for u in places:
        point = to_point(u)
        gap = theirs(point) - ours(u)
        if abs(gap) <= allowed:
            continue
        noise = rounding_noise(theirs, point, rng) + rounding_noise(
            lambda at: ours(at["u"]), {"u": u}, rng
        )
        if u is places[0] and not (np.isfinite(gap) and noise < 0.1):
            return np.nan, 0.0
        if np.isfinite(gap):
            loudest = max(loudest, noise)
            largest = max(largest, gap if abs(gap) > allowed + 10 * noise else 0.0, key=abs)
    return largest, loudest


def negligible(loglik: float, rows: int) -> float:
    """Return a difference too small to count. PyMC 5 holds some constants in single precision."""
    return 1e-7 * max(abs(loglik), rows, 10)


def rounding_noise(
    function: Callable[[Point], float], point: Point, rng: np.random.Generator
) -> float:
    """Return how far a function moves when its arguments change in their last few bits."""
    centre = function(point)
    changes = [0.0]
    for _ in range(6):
        nudged = {
            name: x * (1 + np.finfo(float).eps * rng.integers(-8, 9, np.shape(x)))
            for name, x in point.items()
        }
        changes.append(abs(function(nudged) - centre))
    return max(change for change in changes if np.isfinite(change))


def _search(function: Objective, region: _Region, z: np.ndarray, large: bool) -> np.ndarray:
    """Maximise by sequential quadratic programming, with differences for gradients."""
    if not region.size:
        return z
    height = function(region.centre)
    step = 1e-4 if large else 1e-3
    seen: dict[bytes, tuple[float, np.ndarray]] = {}

    def loss(z: np.ndarray) -> float:
        return height - function(region.at(z))

    def remembered(z: np.ndarray) -> float:
        if z.tobytes() not in seen:
            seen[z.tobytes()] = (loss(z), z.copy())
        return min(seen[z.tobytes()][0], 1e12)  # the line search cannot interpolate infinity

    def gradient(z: np.ndarray) -> np.ndarray:
        here, slopes = remembered(z), np.zeros(len(z))
        for i, h in enumerate(step * np.eye(len(z))):
            sides = [loss(z + h) - here]
            if not large or np.isinf(sides[0]):
                sides.append(here - loss(z - h))
            slopes[i] = np.mean([side for side in sides if np.isfinite(side)] or [0]) / step
        return slopes

    optimize.minimize(
        remembered,
        z,
        jac=gradient,
        method="SLSQP",
        bounds=[(-_REACH, _REACH)] * region.size,
        constraints=region.walls(),
        options={"ftol": 1e-6 if large else 1e-11, "maxiter": 12 if large else 30},
    )
    return min(seen.values(), key=lambda entry: entry[0])[1]
