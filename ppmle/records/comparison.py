"""One model in several frameworks, as plain data."""

from dataclasses import dataclass, field

import numpy as np
import pandas as pd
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
WITH_PRIORS = "the same, with priors"
DIFFERENT = "different"
# Those on a sampler, which may also agree, fail or be unable to translate.
REFERENCE = "the reference"
NOT_CONVERGED = "not converged"
ANOTHER_POSTERIOR = "another posterior"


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
        return self.verdict in (AGREES, SAME, CONSTANT, WITH_PRIORS)


@dataclass(frozen=True)
class SamplerResult:
    """What one framework's NUTS gave.

    Attributes
    ----------
    verdict, message
        One of the phrases above, and its explanation.
    summary
        A row for each element, or none if there are no draws. The columns are ``mean``, ``sd``,
        ``lower`` and ``upper`` (the equal-tailed 95% interval), ``mcse_mean``, ``mcse_sd``,
        ``r_hat``, ``ess`` (in the bulk), and ``is_constant``, which is 1 if it never varied.
    seconds
        To tune and to draw.
    """

    verdict: str
    message: str = ""
    summary: pd.DataFrame = field(default_factory=pd.DataFrame)
    divergences: int = 0
    seconds: float = np.nan

    @property
    def agrees(self) -> bool:
        """Whether its chains converged, and to the same posterior as the reference's."""
        return self.verdict in (AGREES, REFERENCE)


@dataclass(frozen=True)
class PosteriorRecord:
    """ppmle's MAP estimate with its status, and each sampler's result."""

    mode_status: str
    mode: xr.Dataset
    samplers: dict[str, SamplerResult]


@dataclass(frozen=True)
class ComparisonRecord:
    """ppmle's own fit, each engine's or port's result, and how to install the absent engines.

    ``ranges`` holds the limits (m, 2) of the parameters' elements. It is None if 0.1.0 saved this.
    """

    baseline: EngineResult
    results: dict[str, EngineResult]
    absent: dict[str, str] = field(default_factory=dict)
    posterior: PosteriorRecord | None = None
    ranges: np.ndarray | None = None

    @property
    def compared(self) -> dict[str, bool]:
        """Whether each agrees, of those that were held against ppmle or against another sampler."""
        results: dict[str, EngineResult | SamplerResult] = dict(self.results)
        if self.posterior is not None:
            results |= {f"{name}'s NUTS": x for name, x in self.posterior.samplers.items()}
        passed_over = (UNTRANSLATABLE, REFERENCE)
        return {name: x.agrees for name, x in results.items() if x.verdict not in passed_over}

    @property
    def agrees(self) -> bool:
        """Whether something could run the model, and all that could agree."""
        return bool(self.compared) and all(self.compared.values())
