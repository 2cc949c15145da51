"""The result of ``compare``."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
import xarray as xr

from ppmle.core.layout import Layout
from ppmle.core.wording import listed
from ppmle.inference.files.saving import save
from ppmle.report import page
from ppmle.report.comparison_text import comparison_blocks

if TYPE_CHECKING:
    from matplotlib.figure import Figure

AGREES = "agrees"
STOPPED_EARLY = "stopped early"
HIGHER = "found a higher point"
OTHER_ERRORS = "other standard errors"
ANOTHER_DENSITY = "another density"
UNTRANSLATABLE = "cannot translate"
FAILED = "failed"
SAME = "the same"
CONSTANT = "the same up to a constant"
DIFFERENT = "different"

_COLUMNS = ["verdict", "loglik", "density_digits", "estimate_digits", "se_digits"]
_COLUMNS += ["setup_time", "fit_time", "optimiser", "agrees", "message"]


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
        The digits that its log-likelihood shares with ppmle's, at the worst of the shared points.
    estimate_digits, se_digits
        The same for the worst element. An estimate smaller than its error is judged on that scale.
    setup_time, fit_time
        Seconds to start, translate, compile and evaluate the shared points; seconds to optimise.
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
        return self.verdict in (AGREES, SAME, CONSTANT)


@dataclass(frozen=True, repr=False)
class Comparison:
    """One model in several frameworks.

    Attributes
    ----------
    baseline
        ppmle's own fit; its ``verdict`` is the fit's status.
    results
        By the name of the engine or port.
    absent
        How to install each engine that was left out for that reason.
    """

    baseline: EngineResult
    results: dict[str, EngineResult]
    absent: dict[str, str] = field(default_factory=dict)

    @property
    def agrees(self) -> bool:
        """Whether something could run the model, and all that could agree with ppmle."""
        able = [result for result in self.results.values() if result.verdict != UNTRANSLATABLE]
        return bool(able) and all(result.agrees for result in able)

    def table(self) -> pd.DataFrame:
        """Return a row for ppmle and for each engine or port, with every figure unrounded."""
        summary, estimates, se = self._frames()
        pairs = pd.concat([estimates, se.add_prefix("se(").add_suffix(")")], axis=1)
        in_turn = pairs.iloc[:, np.arange(pairs.shape[1]).reshape(2, -1).T.ravel()]
        return pd.concat([summary.iloc[:, :1], in_turn, summary.iloc[:, 1:]], axis=1)

    def plot(self, var_names: str | Iterable[str] | None = None) -> "Figure":
        """Draw each framework's estimates and 95% Wald intervals, a panel for each element."""
        from ppmle.report.comparison_plot import forest

        summary, estimates, se = self._frames()
        chosen = self._layout().select(var_names)
        return forest(estimates.iloc[:, chosen], se.iloc[:, chosen], summary["agrees"])

    def to_html(self, path: str | PathLike[str]) -> None:
        """Write a report that needs no other file."""
        from ppmle.report.comparison_html import document

        Path(path).write_text(document(self._blocks(wide=True), self.plot()), encoding="utf-8")

    save = save

    def __repr__(self) -> str:
        return page.to_text(self._blocks(wide=False))

    def _repr_html_(self) -> str:
        return page.to_html(self._blocks(wide=True))

    def _blocks(self, wide: bool) -> list[page.Block]:
        headline = page.Line(self._headline(), "title" if self.agrees else "alarm")
        return [headline, *comparison_blocks(*self._frames(), self.absent, wide)]

    def _headline(self) -> str:
        unable = [name for name, r in self.results.items() if r.verdict == UNTRANSLATABLE]
        able = [name for name in self.results if name not in unable]
        if not able:
            return "NOTHING WAS COMPARED: no engine can express this model."
        if not self.agrees:
            return f"NO AGREEMENT with {listed([n for n in able if not self.results[n].agrees])}."
        return f"ppmle agrees with {listed(able)}."

    def _layout(self) -> Layout:
        estimates = self.baseline.estimates
        coords = {str(dim): tuple(estimates[dim].values) for dim in estimates.dims}
        return Layout.of(estimates.values(), coords)

    def _frames(self) -> tuple[pd.DataFrame, pd.DataFrame, pd.DataFrame]:
        """Return the verdicts, estimates and standard errors, each with a row for each result."""
        results = [self.baseline, *self.results.values()]
        names, layout = pd.Index(["ppmle", *self.results], name="engine"), self._layout()
        summary = pd.DataFrame(
            [[getattr(r, c) for c in _COLUMNS] for r in results], names, _COLUMNS
        )
        summary.loc["ppmle", "agrees"] = True

        def frame(values: list[xr.Dataset]) -> pd.DataFrame:
            rows = [layout.flatten(x) if x else np.full(layout.size, np.nan) for x in values]
            return pd.DataFrame(rows, names, layout.labels)

        return summary, frame([r.estimates for r in results]), frame([r.se for r in results])
