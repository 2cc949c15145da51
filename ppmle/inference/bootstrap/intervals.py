"""Bootstrap intervals and standard errors, for those elements for which the bootstrap holds."""

from math import ceil

import numpy as np
import pandas as pd

from ppmle.core.arguments import check_choice
from ppmle.core.likelihood import Array
from ppmle.core.status import BOUNDARY, NO_MAXIMUM, OK, Status
from ppmle.errors import InferenceError
from ppmle.numerics import bootstrap, monte_carlo
from ppmle.records.bootstrap import BootstrapRecord

_METHODS = ("bca", "percentile", "basic")
_FEWEST_RANKED = 0.9  # of the replicates; with fewer, those left out could hold both tails
_ROUNDING = 1e-9  # 2 / (1 - 0.95) comes out a little above 40


def fewest_replicates(level: float) -> int:
    """Return how many replicates put one in each tail."""
    return ceil(2 / (1 - level) - 1 - _ROUNDING)


def _ranked(record: BootstrapRecord, j: int) -> Array:
    """Return the replicates that have a rank: one that runs off is beyond all the others."""
    values = record.values[:, j]
    codes = record.codes[:, j]
    runs_off = codes == NO_MAXIMUM
    beyond = np.where(values < record.estimate[j], -np.inf, np.inf)
    has_rank = ((codes <= BOUNDARY) | runs_off) & ~np.isnan(values)
    return np.where(runs_off, beyond, values)[has_rank]


def refusal(record: BootstrapRecord, j: int) -> str | None:
    """Say why element j has no interval, if it has none."""
    if record.on_support[j] and record.kind != "parametric":
        return (
            "resampled rows never pass the edge of the data's support. Use the parametric "
            'bootstrap, or confint(method="profile")'
        )
    if record.own_codes[j] != OK and not record.on_support[j]:
        status = Status.from_code(record.own_codes[j])
        return f'its status is {status}, where the bootstrap fails. Use confint(method="profile")'
    if len(_ranked(record, j)) < _FEWEST_RANKED * record.replicates:
        return 'too many replicates do not determine it. Use confint(method="profile")'
    return None


def method_for(record: BootstrapRecord, j: int, asked: str | None) -> str:
    """Return the method for element j: BCa by default, but basic on an edge of the support."""
    if not record.on_support[j]:
        return asked or "bca"
    if asked not in (None, "basic"):
        raise InferenceError(
            f"{record.layout.labels[j]} is on an edge of the data's support. Every replicate "
            f"falls on one side of it, so a {asked} interval would never cover. Use "
            'method="basic", or leave method out.'
        )
    return "basic"


def limits(record: BootstrapRecord, j: int, level: float, method: str | None) -> Array:
    """Return element j's lower and upper limits, or NaN."""
    if refusal(record, j):
        return np.full(2, np.nan)
    method = method_for(record, j, method)
    ranked = _ranked(record, j)
    if method == "percentile" or (ranked == ranked[0]).all():
        found = bootstrap.percentile(ranked, level)
    elif method == "basic":
        found = bootstrap.basic(ranked, level, record.estimate[j])
    else:
        found = bootstrap.bca(ranked, level, record.estimate[j], record.acceleration[j])
    return np.clip(found, *record.ranges[:, j])


def interval_table(
    record: BootstrapRecord, names: tuple[str, ...] | None, level: float, method: str | None
) -> pd.DataFrame:
    """Return ``lower`` and ``upper`` for some variables or elements; by default, for all."""
    if method is not None:
        check_choice(method, _METHODS, "method")
    if record.replicates < fewest_replicates(level):
        raise InferenceError(
            f"A {100 * level:g}% interval needs at least {fewest_replicates(level)} replicates, "
            f"and there are {record.replicates}."
        )
    layout = record.layout
    wanted: dict[str, int | None] = {}  # by label; an omitted element has no position
    for name in layout.names if names is None else names:
        if name in record.omitted:
            wanted[name] = None
        else:
            wanted |= {layout.labels[j]: j for j in layout.select([name]).tolist()}
    chosen = {label: j for label, j in wanted.items() if j is not None}
    refusals = {label: refusal(record, j) for label, j in chosen.items()}
    if refusals and all(refusals.values()):
        label, reason = next(iter(refusals.items()))
        raise InferenceError(f"{label} has no bootstrap interval: {reason}.")
    rows = [limits(record, j, level, method) for j in chosen.values()]
    return pd.DataFrame(rows, list(chosen), ["lower", "upper"], float).reindex(list(wanted))


def summary_table(record: BootstrapRecord) -> pd.DataFrame:
    """Return each estimate's bias and standard error, with their Monte Carlo errors."""
    rows = []
    for j, estimates in enumerate(record.finite.T):
        bias = monte_carlo.mean(estimates - record.estimate[j])
        error = monte_carlo.root(monte_carlo.variance(estimates))
        measures = [np.nan] * 4 if refusal(record, j) else [*bias, *error]
        rows.append([record.estimate[j], *measures, int(np.isfinite(estimates).sum())])
    columns = ["estimate", "bias", "bias_mcse", "se", "se_mcse", "used"]
    return pd.DataFrame(rows, record.layout.labels, columns)


def overview(record: BootstrapRecord, level: float) -> pd.DataFrame:
    """Return the summary with each default interval, its ``method``, and any ``refusal``."""
    table = summary_table(record)
    elements = range(record.layout.size)
    found = np.full((record.layout.size, 2), np.nan)
    if record.replicates >= fewest_replicates(level):
        found[:] = [limits(record, j, level, None) for j in elements]
    methods = ["" if np.isnan(found[j]).all() else method_for(record, j, None) for j in elements]
    refusals = [refusal(record, j) or "" for j in elements]
    return table.assign(lower=found[:, 0], upper=found[:, 1], method=methods, refusal=refusals)
