"""Compares a fit with scipy: the two log-likelihoods, then the optimum, then points elsewhere."""

import warnings
from collections.abc import Callable
from dataclasses import dataclass
from typing import TypeVar

import numpy as np

from ppmle.core.likelihood import Array, Point, own_data
from ppmle.core.model import Model
from ppmle.description.expressions import Untranslatable
from ppmle.errors import InferenceError, changed_settings
from ppmle.fitting.cross_check.claim import Claim
from ppmle.fitting.cross_check.elsewhere import search_from, submodels
from ppmle.fitting.cross_check.neighbourhood import Neighbourhood, Objective
from ppmle.fitting.cross_check.noise import (
    CLEARLY_HIGHER,
    NOISE_MULTIPLE,
    negligible,
    roughness,
    rounding_noise,
)
from ppmle.fitting.cross_check.subspace import MOST_DIRECTIONS, Subspace
from ppmle.fitting.cross_check.translation import Transcribed, Translation, translate
from ppmle.records.fit import CrossCheck

_Argument = TypeVar("_Argument")

_DISTANCES = (1.0, 3.0)  # in standard errors: where the likelihoods are compared, besides the top
_LARGE = 2e5  # observations times directions, beyond which scipy's search is kept short
_TOO_NOISY = 0.1  # in log-likelihood: a value with this much rounding error says nothing
_HELD_STEP = 1e-3  # relative: what stands for a standard error where there is none
_GAP_MULTIPLE = 3  # of the gap between two quadrature rules: the error that the fit admits to
_WORTH_MENTIONING = 1e-3  # in log-likelihood: how far short scipy's search may stop unremarked


@dataclass(frozen=True)
class Checked:
    """The check's record, and what it means for the fit.

    Attributes
    ----------
    contradicts
        Whether it shows the fit to be wrong. A check that could not be run does not.
    higher
        A point (p,) that is clearly higher, if there is one.
    """

    record: CrossCheck
    contradicts: bool = False
    higher: Array | None = None


def cross_check(model: Model, claim: Claim, seed: int) -> Checked:
    """Check a claim. This never raises."""
    with changed_settings(), np.errstate(all="ignore"):
        warnings.simplefilter("ignore")
        try:
            return _Checker(model, claim, np.random.default_rng(seed)).run()
        except Exception as error:  # a fault in the check must not cost the user the fit
            return _not_run(f"could not be run ({error!r})")


def _not_run(message: str) -> Checked:
    return Checked(CrossCheck(False, False, {}, np.nan, message))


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
        self._claim = claim
        self._ours = _or_minus_infinity(claim.objective, ArithmeticError, ValueError)
        self._to_point = model.coordinates.to_point
        self._rng = rng
        self._subspace = None
        count = claim.basis.shape[1]
        if count <= MOST_DIRECTIONS:
            steps = claim.basis @ np.eye(count)
        else:
            self._subspace = Subspace.drawn(claim.u, claim.basis, rng)
            gradient = claim.gradient(claim.u)
            gradient = np.where(np.isfinite(gradient), gradient, 0.0)
            steps = self._subspace.steps(claim.basis.T @ gradient)
        self._region = Neighbourhood(claim.u, steps, claim.lower, claim.upper)

    def run(self) -> Checked:
        region = self._region
        height = self._ours(region.centre)
        if not np.isfinite(height):
            return _not_run("not run: the log-likelihood is not finite")
        probes = [region.away(distance, self._ours, self._rng) for distance in _DISTANCES]

        translation, obstacle = _try_translating(self._model)
        gap = 0.0
        noise = 0.0
        if translation is not None:
            places = [region.centre, *map(region.at, probes)]
            compared = self._compare(translation, places, height)
            if compared is None:
                translation = None
                obstacle = "scipy.stats is not accurate at these values"
            else:
                gap, noise = compared

        source = "scipy.stats"
        if translation is None:
            compared = self._compare_with_declared(height)
            if compared is not None:
                source = "PyTensor"
                gap, noise = compared
                obstacle += "" if gap else "; PyTensor gives the same likelihood"

        searched = self._ours
        if translation is not None and translation.quick:
            theirs = _or_minus_infinity(translation, Exception)
            searched = lambda u: theirs(self._to_point(u))  # noqa: E731
        large = self._model.data_size * self._claim.basis.shape[1] > _LARGE
        found = region.maximise(searched, probes[-1], large=large)
        rivals = [found, *self._elsewhere(large=large)]
        higher, passed_spike = self._highest_rival(rivals, height, noise)
        if higher is None and not gap:
            rivals = self._beyond_subspace(searched, height, large=large)
            higher, _ = self._highest_rival(rivals, height, noise)
        if higher is not None:
            found = higher

        gain = self._ours(found) - height
        message = self._message(
            gap, source, gain, is_higher=higher is not None, passed_spike=passed_spike
        )
        if self._subspace is not None and not gap and higher is None:
            count = self._claim.basis.shape[1]
            message += f" (searched Newton's direction and {region.size - 1} random, of {count})"
        message += f" (optimum only: {obstacle})" if translation is None else translation.remark
        contradicts = bool(gap) or higher is not None
        record = CrossCheck(
            agrees=not contradicts,
            independent=translation is not None,
            estimates=self._to_point(found),
            loglik=searched(found),
            message=message,
        )
        return Checked(record, contradicts, higher)

    def _beyond_subspace(self, searched: Objective, height: float, *, large: bool) -> list[Array]:
        """Search along the gradient by differences, if the random directions show a slope.

        That takes a value for each direction, but never happens at a maximum.
        """
        subspace = self._subspace
        claim = self._claim
        if subspace is None:
            return []

        def within_bounds(u: Array) -> float:
            return searched(np.clip(u, claim.lower, claim.upper))

        top = np.clip(subspace.top_of_random(within_bounds), claim.lower, claim.upper)
        gain = self._ours(top) - height
        # A share of the gain that counts. It is halved so that one which just counts is seldom
        # missed by the luck of the draw.
        least = subspace.share * (CLEARLY_HIGHER + claim.shortfall) / 2
        noise = max(self._our_noise(top), claim.noise_at(top))
        if not (gain > least and gain > NOISE_MULTIPLE * noise):
            return []
        steps = subspace.steps(subspace.measured_slopes(within_bounds))
        region = Neighbourhood(claim.u, steps, claim.lower, claim.upper)
        return [region.maximise(searched, np.zeros(region.size), large=large)]

    def _elsewhere(self, *, large: bool) -> list[Array]:
        """Return plain points, and if there is reason to doubt, where scipy goes from them."""
        claim = self._claim
        plain = list(claim.starts)
        if claim.is_doubtful or not large:
            plain += list(submodels(claim.u, claim.lower, claim.upper))
        if claim.is_doubtful and not large and self._model.latent is None:
            plain += [search_from(self._ours, u, claim.lower, claim.upper) for u in claim.starts]
        return plain

    def _highest_rival(
        self, rivals: list[Array], height: float, noise: float
    ) -> tuple[Array | None, bool]:
        """Return the highest point that contradicts the claim, and whether a spike was passed."""
        gains = np.array([self._ours(u) for u in rivals]) - height - self._claim.shortfall
        passed_spike = False
        for k in np.argsort(-gains):
            if not self._is_clear(rivals[k], gains[k], noise):
                continue
            if not self._claim.leads_to_spike(rivals[k]):
                return rivals[k], passed_spike
            passed_spike = True
        return None, passed_spike

    def _compare_with_declared(self, height: float) -> tuple[float, float] | None:
        """Compare at the estimate with the model's own framework; return None if that cannot be."""
        model = self._model
        centre = self._region.centre
        try:
            declared = model.declared_loglik()
        except Exception:  # no evidence against the fit
            return None
        if declared is None:
            return None

        def with_priors(point: Point) -> float:
            u = model.coordinates.locate(point)
            return (
                declared(point)
                + self._ours(u)
                - model.likelihood_alone.value(u[None], own_data())[0]
            )

        return self._compare(with_priors, [centre], height)

    def _roughness(self, theirs: Callable[[Point], float], u: Array) -> float:
        """Return how erratically the two log-likelihoods differ along a short line from ``u``."""
        region = self._region
        direction = region.basis @ self._rng.normal(size=region.size)
        # A parameter that has run off has no standard error, and is the likeliest cause.
        is_held = ~region.basis.any(1) & ~self._model.coordinates.integer
        direction += is_held * _HELD_STEP * u

        def gap(distance: float) -> float:
            at = np.clip(u + distance * direction, region.lower, region.upper)
            return theirs(self._to_point(at)) - self._ours(at)

        return roughness(gap)

    def _integration_error(self, u: Array) -> float:
        latent = self._model.latent
        return 0.0 if latent is None else _GAP_MULTIPLE * latent.quadrature_gap(u[None])

    def _our_noise(self, u: Array) -> float:
        return rounding_noise(lambda at: self._ours(at["u"]), {"u": u}, self._rng)

    def _is_clear(self, u: Array, gain: float, noise: float) -> bool:
        """Whether the gain at ``u`` is more than rounding can explain."""
        if not gain > CLEARLY_HIGHER:
            return False
        noise = max(
            noise, self._our_noise(self._region.centre), self._claim.noise_at(u), self._our_noise(u)
        )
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
            if np.isfinite(gap) and self._model.latent is None:
                noise += self._roughness(theirs, u)
            if k == 0 and not (np.isfinite(gap) and noise < _TOO_NOISY):
                return None
            if not np.isfinite(gap):
                continue
            largest_noise = max(largest_noise, noise)
            if abs(gap) > allowed + NOISE_MULTIPLE * noise + self._integration_error(u):
                largest_gap = max(largest_gap, gap, key=abs)
        return largest_gap, largest_noise

    def _message(
        self, gap: float, source: str, gain: float, *, is_higher: bool, passed_spike: bool
    ) -> str:
        if gap:
            return f"DISAGREES: the log-likelihood from {source} differs by {gap:.3g}"
        if is_higher:
            return f"DISAGREES: scipy found a point that is higher by {gain:.3g}"
        if passed_spike:
            return "agrees; scipy found higher points only on the side of a spike"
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
