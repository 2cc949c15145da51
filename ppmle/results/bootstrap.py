"""The result of ``Fit.bootstrap``."""

from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
import xarray as xr

from ppmle.core.arguments import VarNames, check_level, read_names
from ppmle.core.status import status_names
from ppmle.inference.bootstrap import intervals
from ppmle.records.bootstrap import BootstrapRecord
from ppmle.report import page
from ppmle.report.analysis_text import bootstrap_blocks
from ppmle.report.draws import container
from ppmle.results.printing import Printable

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_PRINTED_LEVEL = 0.95


class Bootstrap(Printable):
    """A fit's estimates over data that were drawn from it, or resampled."""

    def __init__(self, record: BootstrapRecord) -> None:
        self._record = record

    @property
    def estimates(self) -> xr.Dataset:
        """The replicates' estimates; NaN where a replicate has no finite one."""
        record = self._record
        is_taken = "replicate" in {*record.layout.names, *record.layout.coords}
        dim = "replicate_" if is_taken else "replicate"
        return record.layout.dataset(record.finite, {dim: np.arange(record.replicates)})

    @property
    def status(self) -> xr.DataArray:
        """Each replicate's status."""
        return xr.DataArray(status_names(self._record.statuses), dims="replicate")

    @property
    def se(self) -> xr.Dataset:
        """The standard deviation of the finite estimates; NaN where the bootstrap does not hold."""
        return self._record.layout.dataset(self.summary()["se"].to_numpy())

    def confint(
        self, var_names: VarNames = None, *, level: float = 0.95, method: str | None = None
    ) -> pd.DataFrame:
        """Return ``lower`` and ``upper`` limits; NaN for an element that the bootstrap fails for.

        Parameters
        ----------
        method
            "bca", "percentile" or "basic". By default BCa, but basic at an edge of the data's
            support, where the others are refused.
        """
        check_level(level)
        return intervals.interval_table(self._record, read_names(var_names), level, method)

    def summary(self) -> pd.DataFrame:
        """Return each estimate's bias and standard error, with their Monte Carlo errors.

        They are over the ``used`` replicates, in which the element has a finite estimate.
        """
        return intervals.summary_table(self._record)

    def to_arviz(self) -> Any:
        """Return the replicates as the draws of an ArviZ ``posterior``."""
        record = self._record
        leading = {"chain": [0], "draw": np.arange(record.replicates)}
        return container({"posterior": record.layout.dataset(record.finite[None], leading)})

    def plot(self, var_names: VarNames = None) -> "Figure":
        """Draw a histogram of each element's replicates."""
        from ppmle.report.study_plots import draw_histograms  # matplotlib is slow to load

        record = self._record
        chosen = record.layout.select(read_names(var_names))
        table = pd.DataFrame(record.finite, columns=record.layout.labels).iloc[:, chosen]
        return draw_histograms(
            table, record.estimate[chosen], "Replicates, and the estimate (dashed)"
        )

    def _blocks(self) -> list[page.Block]:
        return bootstrap_blocks(self._record, intervals.overview(self._record, _PRINTED_LEVEL))
