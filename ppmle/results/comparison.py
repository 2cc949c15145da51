"""The result of ``ppmle.compare``."""

from os import PathLike
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
import xarray as xr

from ppmle.core.arguments import VarNames, read_names
from ppmle.core.layout import Layout
from ppmle.core.wording import listed
from ppmle.core.writing import write_whole
from ppmle.errors import InferenceError
from ppmle.records.comparison import AGREES, ComparisonRecord, EngineResult, SamplerResult
from ppmle.report import page
from ppmle.report.comparison_text import comparison_blocks
from ppmle.storage import files

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_COLUMNS = [
    "verdict",
    "loglik",
    "density_digits",
    "estimate_digits",
    "se_digits",
    "setup_time",
    "fit_time",
    "optimiser",
    "agrees",
    "message",
]


class Comparison:
    """One model in several frameworks."""

    def __init__(self, record: ComparisonRecord) -> None:
        self._record = record

    @property
    def baseline(self) -> EngineResult:
        """ppmle's own fit; its ``verdict`` is the fit's status."""
        return self._record.baseline

    @property
    def results(self) -> dict[str, EngineResult]:
        """The others, by the name of the engine or port."""
        return self._record.results

    @property
    def samplers(self) -> dict[str, SamplerResult]:
        """Each framework's NUTS, by name. It is empty unless ``posterior=True`` was passed."""
        posterior = self._record.posterior
        return {} if posterior is None else posterior.samplers

    @property
    def absent(self) -> dict[str, str]:
        """How to install each engine that was left out for that reason."""
        return self._record.absent

    @property
    def agrees(self) -> bool:
        """Whether something could run the model, and all that could agree, samplers included."""
        return self._record.agrees

    def table(self) -> pd.DataFrame:
        """Return a row for ppmle and for each engine or port, with every figure unrounded."""
        summary, estimates, errors = self._frames()
        both = pd.concat([estimates, errors.add_prefix("se(").add_suffix(")")], axis=1)
        alternating = both.iloc[:, np.arange(both.shape[1]).reshape(2, -1).T.ravel()]
        return pd.concat([summary.iloc[:, :1], alternating, summary.iloc[:, 1:]], axis=1)

    def posterior_table(self) -> pd.DataFrame:
        """Return the MLE, the MAP and each NUTS posterior, a row for each parameter and method.

        Returns
        -------
        DataFrame
            ``estimate``, ``sd``, ``lower`` and ``upper`` are the MLE with its standard error and
            95% Wald interval, or a posterior's mean, SD and equal-tailed 95% interval. ``shift`` is
            the distance from the MLE in its standard errors: for the MAP, how far the prior moved
            the parameter. ``mcse``, ``r_hat``, ``ess`` and ``ess_per_second`` are ArviZ's.

        Raises
        ------
        InferenceError
            Unless ``posterior=True`` was passed to ``compare``.
        """
        from ppmle.report.comparison_posterior import posterior_table

        if self._record.posterior is None:
            raise InferenceError("Nothing was sampled. Use ppmle.compare(model, posterior=True).")
        return posterior_table(self._layout(), self.baseline, self._record.posterior)

    def plot(self, var_names: VarNames = None) -> "Figure":
        """Draw each framework's estimates and 95% Wald intervals, a panel for each element.

        With ``posterior=True``, the MAP and each posterior are drawn below them.
        """
        from ppmle.report.comparison_plot import draw_forest  # matplotlib is slow to load

        summary, estimates, errors = self._frames()
        chosen = self._layout().select(read_names(var_names))
        ranges = self._record.ranges
        return draw_forest(
            estimates.iloc[:, chosen],
            errors.iloc[:, chosen],
            None if ranges is None else ranges[chosen],
            summary["agrees"],
            self.posterior_table() if self.samplers else None,
            {name: result.agrees for name, result in self.samplers.items()},
        )

    def to_html(self, path: str | PathLike[str]) -> None:
        """Write a report that needs no other file."""
        from ppmle.report.comparison_html import document  # matplotlib is slow to load

        write_whole(path, document(self._blocks(wide=True), self.plot()).encode())

    def save(self, path: str | PathLike[str]) -> None:
        """Write this comparison to a netCDF file that ``ppmle.load`` can open."""
        files.write(path, self._record, {"estimates": self.baseline.estimates}, seed=None)

    def __repr__(self) -> str:
        return page.to_text(self._blocks(wide=False))

    def _repr_html_(self) -> str:
        return page.to_html(self._blocks(wide=True))

    def _blocks(self, *, wide: bool) -> list[page.Block]:
        headline = page.Line(self._headline(), "title" if self.agrees else "alarm")
        blocks = [headline, *comparison_blocks(*self._frames(), self.absent, wide)]
        if self._record.posterior is not None:
            from ppmle.report.comparison_posterior import posterior_blocks

            blocks += posterior_blocks(self.posterior_table(), self._record.posterior)
        return blocks

    def _headline(self) -> str:
        compared = self._record.compared
        if not compared:
            return "NOTHING WAS COMPARED: no engine can express this model."
        if self.agrees:
            return self._agreement()
        dissenting = [name for name, agrees in compared.items() if not agrees]
        return f"NO AGREEMENT with {listed(dissenting)}."

    def _agreement(self) -> str:
        agreeing = {name: result for name, result in self.results.items() if result.agrees}
        # An engine agrees without estimates only where it cannot integrate out latent variables.
        joint = [name for name, x in agreeing.items() if x.verdict == AGREES and not x.estimates]
        fitted = [name for name in agreeing if name not in joint]
        sampled = [name for name, result in self.samplers.items() if result.agrees]
        sentences = [f"ppmle agrees with {listed(fitted)}."] if fitted else []
        if joint:
            sentences.append(f"Only the joint density was checked in {listed(joint)}; it agrees.")
        if len(sampled) > 1:
            sentences.append(f"The posteriors from {listed(sampled)} agree.")
        return " ".join(sentences)

    def _layout(self) -> Layout:
        estimates = self.baseline.estimates
        coords = {str(dim): tuple(estimates[dim].values) for dim in estimates.dims}
        return Layout.of(estimates.values(), coords)

    def _frames(self) -> tuple[pd.DataFrame, pd.DataFrame, pd.DataFrame]:
        """Return the verdicts, estimates and standard errors, each with a row for each result."""
        results = [self.baseline, *self.results.values()]
        names = pd.Index(["ppmle", *self.results], name="engine")
        layout = self._layout()
        figures = [[getattr(result, column) for column in _COLUMNS] for result in results]
        summary = pd.DataFrame(figures, names, _COLUMNS)
        summary.loc["ppmle", "agrees"] = True

        def frame(values: list[xr.Dataset]) -> pd.DataFrame:
            rows = [layout.flatten(x) if x else np.full(layout.size, np.nan) for x in values]
            return pd.DataFrame(rows, names, layout.labels)

        return summary, frame([x.estimates for x in results]), frame([x.se for x in results])
