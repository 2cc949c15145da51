"""Compares a fit with scipy: first the two log-likelihoods, then the optimum."""

import warnings
from collections.abc import Callable
from dataclasses import dataclass
from typing import TypeVar

import numpy as np

from ppmle.core.likelihood import Array, Point
from ppmle.core.model import Model
from ppmle.core.status import OK
from ppmle.description.expressions import Untranslatable
from ppmle.errors import InferenceError
from ppmle.fitting.cross_check.neighbourhood import Neighbourhood, Objective
from ppmle.fitting.cross_check.noise import (
    CLEARLY_HIGHER,
    NOISE_MULTIPLE,
    negligible,
    rounding_noise,
)
from ppmle.fitting.cross_check.translation import Transcribed, Translation, translate
from ppmle.numerics.search.choice import SearchResult
from ppmle.records.fit import CrossCheck

_Argument = TypeVar("_Argument")

_DISTANCES = (1.0, 3.0)  # in standard errors: where the likelihoods are compared, besides the top
_LARGE = 2e5  # observations times directions, beyond which scipy's search is kept short
_TOO_NOISY = 0.1  # in log-likelihood: a value with this much rounding error says nothing
_WORTH_MENTIONING = 1e-3  # in log-likelihood: how far short scipy's search may stop unremarked


@dataclass(frozen=True)
class Claim:
    """What a fit says, for scipy to check.

    Attributes
    ----------
    u, lower, upper
        The optimum (p,), and the bounds on the coordinates.
    basis
        Steps (p, k) of about one standard error, in the directions worth searching.
    objective
        The fit's own objective.
    regular
        Whether this is claimed as a regular maximum. If not, a higher point is no contradiction.
    """

    u: Array
    basis: Array
    lower: Array
    upper: Array
    objective: Objective
    regular: bool

    @classmethod
    def of(cls, search: SearchResult) -> "Claim":
        """Return the claim that a search's best point makes."""
        problem = search.problem
        solution = search.best
        root = np.nan_to_num(solution.root[0]) * (solution.causes[0] == OK)[:, None]
        return cls(
            solution.u[0],
            root[:, root.any(0)],
            problem.lower[0],
            problem.upper[0],
            objective=lambda u: float(problem.value(u[None])[0]),
            regular=bool(solution.status[0] == OK),
        )


def cross_check(model: Model, claim: Claim, seed: int) -> tuple[CrossCheck, Array | None]:
    """Return the check's result, and any clearly higher point (p,). This never raises."""
    with warnings.catch_warnings(), np.errstate(all="ignore"):
        warnings.simplefilter("ignore")
        try:
            return _Checker(model, claim, np.random.default_rng(seed)).run()
        except Exception as error:  # a fault in the check must not cost the user the fit
            return CrossCheck(False, False, {}, np.nan, f"could not be run ({error!r})"), None


def _or_minus_infinity(
    function: Callable[[_Argument], float], *faults: type[Exception]
) -> Callable[[_Argument], float]:
    """Return a log-likelihood that is -inf wherever it cannot be computed."""

    def total(at: _Argument) -> float:
        try:
            value = float(function(at))
        except faults:  # as when scipy refuses a covariance
            return -np.inf
        return value if np.isfinite(value) else -np.inf

    return total


class _Checker:
    """One run of the check."""

    def __init__(self, model: Model, claim: Claim, rng: np.random.Generator) -> None:
        self._model = model
        self._regular = claim.regular
        self._ours = _or_minus_infinity(claim.objective, ArithmeticError, ValueError)
        self._region = Neighbourhood(claim.u, claim.basis, claim.lower, claim.upper)
        self._to_point = model.coordinates.to_point
        self._rng = rng

    def run(self) -> tuple[CrossCheck, Array | None]:
        region = self._region
        height = self._ours(region.centre)
        if not np.isfinite(height):
            message = "not run: the log-likelihood is not finite"
            return CrossCheck(False, False, {}, np.nan, message), None
        probes = [region.away(distance, self._ours, self._rng) for distance in _DISTANCES]

        translation, obstacle = _try_translating(self._model)
        gap = noise = 0.0
        if translation is not None:
            places = [region.centre, *map(region.at, probes)]
            compared = self._compare(translation, places, height)
            if compared is None:
                translation = None
                obstacle = "scipy.stats is not accurate at these values"
            else:
                gap, noise = compared

        searched = self._ours
        if translation is not None and translation.quick:
            theirs = _or_minus_infinity(translation, Exception)
            searched = lambda u: theirs(self._to_point(u))  # noqa: E731
        large = self._model.data_size * region.size > _LARGE
        found = region.maximise(searched, probes[-1], large=large)
        gain = self._ours(found) - height
        higher = self._is_clear(gain, noise)

        message = self._message(gap, gain, higher, independent=translation is not None)
        message += f" (optimum only: {obstacle})" if translation is None else translation.remark
        record = CrossCheck(
            agrees=not gap and not (higher and self._regular),
            independent=translation is not None,
            estimates=self._to_point(found),
            loglik=searched(found),
            message=message,
        )
        return record, found if higher else None

    def _our_noise(self, u: Array) -> float:
        return rounding_noise(lambda at: self._ours(at["u"]), {"u": u}, self._rng)

    def _is_clear(self, gain: float, noise: float) -> bool:
        """Whether a gain is more than rounding can explain."""
        if not gain > CLEARLY_HIGHER:
            return False
        noise = max(noise, self._our_noise(self._region.centre))
        return gain > CLEARLY_HIGHER + NOISE_MULTIPLE * noise

    def _compare(
        self, translation: Callable[[Point], float], places: list[Array], height: float
    ) -> tuple[float, float] | None:
        """Return the largest difference that rounding cannot explain, and the rounding noise.

        Return None if scipy's value underflows, or is lost in noise, at the first place.
        """
        theirs = _or_minus_infinity(translation, Exception)
        allowed = negligible(height, self._model.data_size)
        largest_gap = 0.0
        largest_noise = 0.0
        for k, u in enumerate(places):
            point = self._to_point(u)
            gap = theirs(point) - self._ours(u)
            if abs(gap) <= allowed:
                continue
            noise = rounding_noise(theirs, point, self._rng) + self._our_noise(u)
            if k == 0 and not (np.isfinite(gap) and noise < _TOO_NOISY):
                return None
            if not np.isfinite(gap):
                continue
            largest_noise = max(largest_noise, noise)
            if abs(gap) > allowed + NOISE_MULTIPLE * noise:
                largest_gap = max(largest_gap, gap, key=abs)
        return largest_gap, largest_noise

    def _message(self, gap: float, gain: float, higher: bool, *, independent: bool) -> str:
        if gap:
            return f"DISAGREES: the log-likelihood from scipy.stats differs by {gap:.3g}"
        if higher and self._regular:
            return f"DISAGREES: scipy found a point that is higher by {gain:.3g}"
        if higher and independent:
            return f"agrees on the likelihood, which rises a further {gain:.3g} nearby"
        if higher:
            return f"agrees, though the likelihood rises a further {gain:.3g} nearby"
        if gain < -_WORTH_MENTIONING:
            return f"agrees; scipy's search stopped {-gain:.2g} lower"
        return "agrees"


def _try_translating(model: Model) -> tuple[Translation | None, str]:
    """Return the objective in scipy's terms, or why there is none."""
    try:
        return translate(model), ""
    except Untranslatable as error:
        return None, f"scipy lacks {error}"
    except Transcribed as error:
        return None, f"{error} has its own formula"
    except InferenceError:
        return None, "the model cannot describe itself"
    except Exception as error:  # a gap in the translation is no evidence against the fit
        return None, f"the translation failed with {type(error).__name__}"
