"""Verdicts on an engine's answer: first its density, then its optimum, then its errors."""

from dataclasses import replace

import numpy as np
import xarray as xr

from ppmle.engines.engine import Outcome
from ppmle.inference.fits.reference import CLEARLY_HIGHER, negligible, rounding_noise
from ppmle.inference.frameworks import comparison as verdicts
from ppmle.inference.frameworks.comparison import EngineResult
from ppmle.inference.frameworks.surroundings import Point, Surroundings

_SE_TOLERANCE = 0.02


def digits(theirs: np.ndarray, ours: np.ndarray, floor: np.ndarray | float = 0.0) -> float:
    """Return the decimal digits that the worst pair shares, among those where ours is finite."""
    known = np.isfinite(ours)
    if not known.any():
        return np.nan
    with np.errstate(all="ignore"):
        error = np.where(theirs == ours, 0, np.abs(theirs - ours) / np.fmax(np.abs(ours), floor))
        return float(np.clip(-np.log10(np.nan_to_num(error[known], nan=1).max()), 0, 16))


class Judge:
    """Holds ppmle's answer, and its log-likelihood at the shared points.

    Attributes
    ----------
    heights
        That log-likelihood.
    noise, tolerance
        How far rounding moves it, and the largest difference that does not count.
    """

    def __init__(
        self, baseline: EngineResult, around: Surroundings, rows: int, nonsmooth: bool
    ) -> None:
        self.baseline, self.around, self.rows, self._kinked = baseline, around, rows, nonsmooth
        self.heights = np.array([around.loglik(point) for point in around.points])
        rng = np.random.default_rng(0)
        self.noise = max(rounding_noise(around.loglik, point, rng) for point in around.points[:3])
        self.tolerance = negligible(np.abs(self.heights).max(), rows) + 10 * self.noise

    def engine(self, outcome: Outcome) -> EngineResult:
        if outcome.densities is None:
            return EngineResult(verdicts.FAILED, outcome.error)
        result = EngineResult(
            verdicts.FAILED,
            f"the same density, but the fit failed: {outcome.error}",
            density_digits=digits(outcome.densities, self.heights, 1.0),
        )
        if outcome.estimates:
            result = self._with_figures(result, outcome)
        gaps = outcome.densities - self.heights
        if np.abs(gaps).max() > self.tolerance:
            return replace(result, verdict=verdicts.ANOTHER_DENSITY, message=self._how(gaps))
        if outcome.estimates:
            verdict, message = self._optimum(outcome, result)
            return replace(result, verdict=verdict, message=message)
        return result

    def _how(self, gaps: np.ndarray) -> str:
        if not np.isfinite(gaps).all():
            return f"it has no value at {np.isinf(gaps).sum()} of the {len(gaps)} shared points"
        if np.ptp(gaps) <= self.tolerance:
            return f"its log-likelihood differs by the constant {gaps.mean():.10g}"
        return f"its log-likelihood differs by up to {np.abs(gaps).max():.3g} at the shared points"

    def _with_figures(self, result: EngineResult, outcome: Outcome) -> EngineResult:
        ours = self.baseline
        estimates, se = (_like(ours.estimates, x) for x in (outcome.estimates, outcome.se))
        start = _flat(_like(ours.estimates, dict(self.around.search.start)))
        spread = np.where(
            np.isnan(_flat(ours.se)), abs(start - _flat(ours.estimates)) / 2, _flat(ours.se)
        )
        return replace(
            result,
            estimates=estimates,
            se=se,
            loglik=outcome.loglik,
            estimate_digits=digits(_flat(estimates), _flat(ours.estimates), spread),
            se_digits=digits(_flat(se), _flat(ours.se)) if np.isfinite(_flat(se)).any() else np.nan,
            optimiser=outcome.optimiser,
            setup_time=outcome.setup_time,
            fit_time=outcome.fit_time,
        )

    def _optimum(self, outcome: Outcome, result: EngineResult) -> tuple[str, str]:
        """Judge an optimum by ppmle's log-likelihood there, which small differences cannot sway."""
        status, there = self.baseline.verdict, self.around.loglik(outcome.estimates)
        if np.isinf(there) and abs(outcome.loglik - self.baseline.loglik) <= self.tolerance:
            there = self.baseline.loglik  # a rounding error beyond an edge of the support
        gain, margin = there - self.baseline.loglik, CLEARLY_HIGHER + 10 * self.noise
        if status == "no_maximum":
            return verdicts.AGREES, "the same density, which has no maximum to compare"
        if gain > margin:
            return verdicts.HIGHER, f"by {gain:.3g}; refit with its estimates as start="
        if np.isinf(gain):
            return verdicts.STOPPED_EARLY, "the same density, but it ended outside the support"
        if gain < -margin:
            return verdicts.STOPPED_EARLY, f"the same density, but it ended {-gain:.3g} lower"
        if status == "unidentified":
            return verdicts.AGREES, "the same height; the estimates are not unique"
        if self._kinked:
            return verdicts.AGREES, "the maximum is at a kink, where its Hessian has no meaning"
        if np.isnan(result.se_digits) and np.isfinite(_flat(self.baseline.se)).any():
            return verdicts.AGREES, "it gives no standard errors here"
        if result.se_digits < -np.log10(_SE_TOLERANCE):
            message = "the same density and optimum, but another Hessian"
            return (
                verdicts.OTHER_ERRORS,
                f"{message}; differences lose digits if it is near singular",
            )
        return verdicts.AGREES, ""


def _like(template: xr.Dataset, values: Point) -> xr.Dataset:
    return template.copy(data={name: values[str(name)] for name in template})


def _flat(values: xr.Dataset) -> np.ndarray:
    return np.concatenate([np.ravel(array) for array in values.values()])
