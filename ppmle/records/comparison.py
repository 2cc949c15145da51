"""One model in several frameworks, as plain data."""

from dataclasses import dataclass, field

import numpy as np
import xarray as xr

# The verdicts on an engine.
AGREES = "agrees"
STOPPED_EARLY = "stopped early"
HIGHER = "found a higher point"
OTHER_ERRORS = "other standard errors"
ANOTHER_DENSITY = "another density"
UNTRANSLATABLE = "cannot translate"
FAILED = "failed"
# Those on a port.
SAME = "the same"
CONSTANT = "the same up to a constant"
DIFFERENT = "different"


@dataclass(frozen=True)
class EngineResult:
    """What one engine or port gave. A figure that it did not give is NaN, or an empty data set.

    Attributes
    ----------
    verdict, message
        One of the phrases above, and its explanation.
    constant
        What it adds to the log-likelihood, where that is the only difference.
    density_digits
        The digits that its log-likelihood shares with ppmle's, at the worst of the test points.
    estimate_digits, se_digits
        The same for the worst element. An estimate smaller than its error is judged on that scale.
    setup_time, fit_time
        Seconds to start, translate, compile and evaluate the test points; seconds to optimise.
    """

    verdict: str
    message: str = ""
    estimates: xr.Dataset = field(default_factory=xr.Dataset)
    se: xr.Dataset = field(default_factory=xr.Dataset)
    loglik: float = np.nan
    constant: float = np.nan
    density_digits: float = np.nan
    estimate_digits: float = np.nan
    se_digits: float = np.nan
    optimiser: str = ""
    setup_time: float = np.nan
    fit_time: float = np.nan

    @property
    def agrees(self) -> bool:
        """Whether it has ppmle's likelihood, and if it was fitted, ppmle's answer."""
        return self.verdict in (AGREES, SAME, CONSTANT)


@dataclass(frozen=True)
class ComparisonRecord:
    """ppmle's own fit, each engine's or port's result, and how to install the absent engines."""

    baseline: EngineResult
    results: dict[str, EngineResult]
    absent: dict[str, str] = field(default_factory=dict)

    @property
    def compared(self) -> dict[str, EngineResult]:
        """The results of those that could express the model."""
        return {name: x for name, x in self.results.items() if x.verdict != UNTRANSLATABLE}

    @property
    def agrees(self) -> bool:
        """Whether something could run the model, and all that could agree with ppmle."""
        return bool(self.compared) and all(result.agrees for result in self.compared.values())
