"""Posteriors beside the maximum-likelihood estimate: ArviZ's diagnostics, and the tables."""

import warnings

import numpy as np
import pandas as pd
import xarray as xr

from ppmle.core.layout import Layout
from ppmle.errors import changed_settings
from ppmle.records.comparison import EngineResult, PosteriorRecord, SamplerResult
from ppmle.report.numbers import formatted, plain
from ppmle.report.page import Block, Line, Table
from ppmle.report.panels import Z_95

MLE = "MLE"
MAP = "MAP"
_TAILS = (0.025, 0.975)
_COLUMNS = ["estimate", "sd", "lower", "upper", "shift", "mcse", "r_hat", "ess", "ess_per_second"]
# For each heading, the column of the table and its format.
_FIGURES = {
    "shift": ("shift", "+.2f"),
    "R-hat": ("r_hat", ".2f"),
    "ESS/s": ("ess_per_second", ".0f"),
}
_LEGEND = (
    "The MLE has its standard error and 95% Wald interval, and a posterior its mean, SD and "
    "equal-tailed 95% interval. A shift is from the MLE, in its standard errors: that of the MAP "
    "is how far the prior moved the parameter."
)


def summarise_chains(draws: np.ndarray, labels: list[str]) -> pd.DataFrame:
    """Return a ``SamplerResult.summary`` of draws (chains, draws, elements)."""
    import arviz as az

    pooled = draws.reshape(-1, len(labels))
    centre = pooled.mean(0)
    sd = pooled.std(0, ddof=1)
    is_constant = np.ptp(pooled, axis=0) == 0
    # Standardised, since ArviZ takes a parameter of tiny units for a constant.
    unit = np.where(is_constant, 1.0, sd)
    standard = xr.Dataset({"x": (("chain", "draw", "element"), (draws - centre) / unit)})
    with changed_settings(), np.errstate(all="ignore"):
        warnings.simplefilter("ignore")
        diagnostics = {
            "mcse_mean": unit * az.mcse(standard, method="mean")["x"].values,
            # By the delta method, since method="sd" fails in ArviZ 0.23 with recent NumPy.
            "mcse_sd": unit * az.mcse(standard**2, method="mean")["x"].values / 2,
            "r_hat": az.rhat(standard)["x"].values,
            "ess": az.ess(standard, method="bulk")["x"].values,
        }
    lower, upper = np.quantile(pooled, _TAILS, axis=0)
    moments = {"mean": centre, "sd": sd, "lower": lower, "upper": upper}
    return pd.DataFrame(moments | diagnostics | {"is_constant": is_constant}, labels, dtype=float)


def posterior_table(layout: Layout, mle: EngineResult, posterior: PosteriorRecord) -> pd.DataFrame:
    """Return a row for each element and each method."""
    labels = list(layout.labels)
    estimate = layout.flatten(mle.estimates)
    se = layout.flatten(mle.se)
    wald = {
        "estimate": estimate,
        "sd": se,
        "lower": estimate - Z_95 * se,
        "upper": estimate + Z_95 * se,
    }
    frames = {
        MLE: pd.DataFrame(wald, labels),
        MAP: pd.DataFrame({"estimate": layout.flatten(posterior.mode)}, labels),
    }
    for name, result in posterior.samplers.items():
        if not result.summary.empty:
            frame = result.summary.rename(columns={"mean": "estimate", "mcse_mean": "mcse"})
            frames[name] = frame.assign(ess_per_second=frame["ess"] / result.seconds)
    for name, frame in frames.items():
        frame["shift"] = np.nan if name == MLE else (frame["estimate"] - estimate) / se
    order = pd.MultiIndex.from_product([labels, list(frames)], names=["parameter", "method"])
    return pd.concat(frames).swaplevel().reindex(index=order, columns=_COLUMNS)


def posterior_blocks(table: pd.DataFrame, posterior: PosteriorRecord) -> list[Block]:
    """Return the verdict on each sampler, and the table."""
    header = ["NUTS", "verdict", "R-hat", "ESS", "ESS/s", "divergences", "time"]
    blocks: list[Block] = [
        Table(header, [_sampler_row(*each) for each in posterior.samplers.items()], (0, 1))
    ]
    for name, result in posterior.samplers.items():
        if result.message:
            blocks.append(Line(f"{name}: {result.message}", "plain" if result.agrees else "alarm"))
    if posterior.mode_status != "ok":
        blocks.append(Line(f"The MAP has the status {posterior.mode_status}.", "alarm"))

    rows = []
    for (label, method), row in table.iterrows():
        cells = [label if method == MLE else "", method, plain(row["estimate"], 5)]
        cells += [plain(row[column], 4) for column in ("sd", "lower", "upper")]
        rows.append(cells + [formatted(row[column], spec) for column, spec in _FIGURES.values()])
    header = ["", "", "estimate", "SE, SD", "2.5%", "97.5%", *_FIGURES]
    return [*blocks, Table(header, rows, (0, 1)), Line(_LEGEND)]


def _sampler_row(name: str, result: SamplerResult) -> list[str]:
    """Return the figures of a sampler's worst element."""
    verdict = result.verdict if result.agrees else result.verdict.upper()
    if result.summary.empty:
        return [name, verdict, *[""] * 5]
    least = result.summary["ess"].min()
    return [
        name,
        verdict,
        formatted(result.summary["r_hat"].max(), ".2f"),
        formatted(least, ".0f"),
        formatted(least / result.seconds, ".0f"),
        str(result.divergences),
        formatted(result.seconds, ".1f"),
    ]
