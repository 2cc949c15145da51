"""Draws in ArviZ's containers, and ArviZ's summary of them, for ArviZ 0.23 and 1 alike.

ArviZ is slow to load, and brings in matplotlib, so each function imports it for itself.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr


def container(groups: Mapping[str, xr.Dataset]) -> Any:
    """Return a ``DataTree`` or an ``InferenceData``, whichever the installed ArviZ takes."""
    import arviz as az

    major_version = int(az.__version__.split(".")[0])
    if major_version >= 1:
        return xr.DataTree.from_dict(dict(groups))
    return az.InferenceData(**groups)


def summarise_normal(draws: np.ndarray, estimates: np.ndarray, errors: np.ndarray) -> pd.DataFrame:
    """Summarise draws (count, m); or for standard ones z (count,), each estimate + error × z."""
    if draws.ndim == 2:
        return summarise(pd.DataFrame(draws))
    standard = summarise(pd.DataFrame(draws)).iloc[0]
    shifts = {name: 0.0 if name == "sd" else estimates for name in standard.index}
    return pd.DataFrame({name: shift + errors * standard[name] for name, shift in shifts.items()})


def summarise(draws: pd.DataFrame, level: float = 0.95) -> pd.DataFrame:
    """Return ArviZ's mean, SD and interval for each column of independent draws.

    The interval is equal-tailed on both versions. A column with any NaN gets NaN throughout.
    """
    import arviz as az

    complete = draws.loc[:, draws.notna().all().to_numpy()]
    if complete.shape[1] == 0:
        table = pd.DataFrame(index=range(0), columns=["mean", "sd"], dtype=float)
    else:
        dataset = xr.Dataset({"x": (("chain", "draw", "element"), complete.to_numpy()[None])})
        table = az.summary(dataset, kind="stats", round_to="none")[["mean", "sd"]].astype(float)
    table.index = complete.columns
    for tail in ((1 - level) / 2, (1 + level) / 2):
        table[f"{100 * tail:.6g}%"] = complete.quantile(tail)
    return table.reindex(draws.columns)
