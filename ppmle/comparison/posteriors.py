"""The posterior from each sampler, and whether they agree within their Monte Carlo errors."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd
from scipy import special

from ppmle.comparison.baseline import Baseline
from ppmle.comparison.hierarchies import region_with_latents
from ppmle.core.layout import Layout
from ppmle.core.likelihood import Array, Point
from ppmle.description.expressions import Untranslatable
from ppmle.engines.engine import Engine, PosteriorDraws, Sampling
from ppmle.engines.processes import EngineError
from ppmle.records import comparison as verdicts
from ppmle.records.comparison import PosteriorRecord, SamplerResult

# From draws (chains, draws, elements) and the elements' labels to a ``SamplerResult.summary``.
Summarise = Callable[[Array, list[str]], pd.DataFrame]

CHAINS = 4
TARGET_ACCEPT = 0.9  # above the samplers' defaults, since divergences would bias the comparison
# Beyond either of these the Monte Carlo errors themselves cannot be trusted.
_HIGHEST_R_HAT = 1.05
_LEAST_ESS = 100
# The chance that two correct samplers are said to differ. It is small, as those errors are noisy.
_FALSE_ALARM = 1e-4
_COMPARED = ("mean", "sd")


def compare_posteriors(
    mode: Baseline,
    layout: Layout,
    in_pymc: Callable[[Point], PosteriorDraws],
    engines: Mapping[str, Engine],
    summarise: Summarise,
    sampling: Sampling,
    timeout: float,
) -> PosteriorRecord:
    """Sample in PyMC, and in each engine that can.

    Parameters
    ----------
    mode
        The fit with the priors, near which the chains start.
    layout
        The parameters to report.
    in_pymc
        Samples the user's own model from a start.
    """
    region = region_with_latents(mode, sampling.seed)
    names = list(layout.split(np.zeros(layout.size)))

    def in_engine(framework: Engine) -> PosteriorDraws:
        description = mode.model.describer().whole()
        return framework.sample(description, region, names, sampling, timeout)

    runs = {"pymc": partial(in_pymc, region.start)}
    runs |= {name: partial(in_engine, x) for name, x in engines.items() if x.samples}
    results = {name: _sampled(run, names, layout, summarise) for name, run in runs.items()}
    found = mode.result.estimates
    modes = [np.ravel(found[name]) for name in names]
    estimates = layout.dataset(np.concatenate(modes))
    return PosteriorRecord(mode.result.verdict, estimates, judged(results))


def _sampled(
    run: Callable[[], PosteriorDraws], names: list[str], layout: Layout, summarise: Summarise
) -> SamplerResult:
    try:
        chains = run()
    except Untranslatable as error:
        return SamplerResult(verdicts.UNTRANSLATABLE, f"it has no translation of {error}")
    except EngineError as error:
        return SamplerResult(verdicts.FAILED, str(error))
    draws = [chains.draws[name] for name in names]
    flat = np.concatenate([x.reshape(*x.shape[:2], -1) for x in draws], axis=-1)
    summary = summarise(flat, list(layout.labels))
    return SamplerResult(verdicts.AGREES, "", summary, chains.divergences, chains.seconds)


def judged(results: Mapping[str, SamplerResult]) -> dict[str, SamplerResult]:
    """Compare each sampler that gave draws with the first whose chains have converged."""
    reference = ""
    final = {}
    for name, result in results.items():
        if result.summary.empty:
            final[name] = result
            continue
        varying = result.summary[~result.summary["is_constant"].astype(bool)]
        has_converged = (varying["r_hat"] <= _HIGHEST_R_HAT) & (varying["ess"] >= _LEAST_ESS)
        if varying.empty or not has_converged.all():
            verdict, message = verdicts.NOT_CONVERGED, _poor_mixing(varying[~has_converged])
        elif not reference:
            reference = name
            verdict, message = verdicts.REFERENCE, ""
        else:
            verdict, message = _against(varying, results[reference].summary, reference)
        if result.divergences:
            warning = (
                f"{result.divergences} of its transitions diverged, so its draws may be biased"
            )
            message = f"{message}; {warning}" if message else warning
        final[name] = replace(result, verdict=verdict, message=message)
    return final


def _poor_mixing(rows: pd.DataFrame) -> str:
    if rows.empty:
        return "its chains never moved"
    label = rows["ess"].fillna(0).idxmin()
    worst = rows.loc[label]
    return (
        f"{label} has an R-hat of {worst['r_hat']:.2f} and an ESS of {worst['ess']:.0f}; ask for "
        "more draws=, or reparameterise the model"
    )


def _against(summary: pd.DataFrame, other: pd.DataFrame, name: str) -> tuple[str, str]:
    """Test every mean and standard deviation, with Bonferroni's allowance for their number."""
    other = other.loc[summary.index]
    distances = {}
    for statistic in _COMPARED:
        error = np.hypot(summary[f"mcse_{statistic}"], other[f"mcse_{statistic}"])
        for label, z in ((summary[statistic] - other[statistic]).abs() / error).items():
            distances[f"the {statistic} of {label}"] = np.nan_to_num(z, nan=np.inf)
    worst = max(distances, key=distances.__getitem__)
    limit = -special.ndtri(_FALSE_ALARM / (2 * len(distances)))
    if distances[worst] <= limit:
        return verdicts.AGREES, ""
    said = f"{worst} is {distances[worst]:.1f} Monte Carlo errors from {name}'s"
    return verdicts.ANOTHER_POSTERIOR, said
