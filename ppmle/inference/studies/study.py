"""The result of ``ppmle.simulate``."""

import json
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from numbers import Real
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
import xarray as xr

from ppmle.core.status import BOUNDARY, Status
from ppmle.errors import InferenceError, InputError
from ppmle.inference.files.saving import save
from ppmle.inference.fits.selection import Names, check_count, check_level, read_names
from ppmle.inference.studies.replicating import Job
from ppmle.inference.studies.spot_checks import SpotCheck, refit_some
from ppmle.inference.studies.truths import read_null
from ppmle.records.study import StudyRecord
from ppmle.report import page, study_tables, study_text
from ppmle.report.draws import container

if TYPE_CHECKING:
    from matplotlib.figure import Figure

PLOTS = ("histogram", "qq", "scores", "coverage", "power")


@dataclass(frozen=True, eq=False, repr=False)
class Study:
    """How an estimator behaves over repeated samples.

    The arrays have dims (n, replicate, ...), after ``truth`` if a list of truths was given.
    """

    record: StudyRecord
    live: tuple[Job, ...] | None = None  # one for each truth and n; a loaded study has none

    @cached_property
    def truth(self) -> xr.Dataset:
        """The values that the estimates are compared with."""
        return self.record.labelled("true")

    @cached_property
    def estimates(self) -> xr.Dataset:
        """Where each fit ended. That is an estimate only if its status is ok or boundary."""
        return self.record.labelled("estimates")

    @cached_property
    def se(self) -> xr.Dataset:
        """The standard errors of the first kind asked for; NaN where one has no meaning."""
        return self.se_of(self.record.kinds[0])

    def se_of(self, kind: str) -> xr.Dataset:
        """Return the standard errors of one of the kinds asked for."""
        if kind not in self.record.kinds:
            raise InputError(f"This study has the kinds {self.record.kinds}, and not {kind!r}.")
        return self.record.labelled(f"se_{kind}")

    @cached_property
    def scores(self) -> xr.Dataset:
        """The gradient of each replicate's log-likelihood, at the truth."""
        self._require_scores()
        return self.record.labelled("scores")

    def _require_scores(self) -> None:
        if "scores" not in self.record.data:
            raise InferenceError("A study of the MAP has no scores. Simulate without priors=True.")

    def _each(self, name: str, values: np.ndarray) -> xr.DataArray:
        coords = self.record.leading("replicate")
        return xr.DataArray(values, coords, list(coords), name)

    @cached_property
    def status(self) -> xr.DataArray:
        """Each replicate's status, as text that equals the members of ``ppmle.Status``."""
        return self._each("status", np.array(list(map(str, Status)))[self.record.array("status")])

    @cached_property
    def loglik(self) -> xr.DataArray:
        """Each replicate's maximum; with the priors, in a study of the MAP."""
        return self._each("loglik", self.record.array("loglik").copy())

    @cached_property
    def problems(self) -> tuple[str, ...]:
        """Reasons to doubt the study itself: a simulator that disagrees, or many failed fits."""
        return study_text.problems(self.record)

    def counts(self) -> pd.DataFrame:
        """Return the number of replicates with each status."""
        return study_tables.counts(self.record)

    def summary(self, var_names: Names = None, *, level: float = 0.95) -> pd.DataFrame:
        """Return a row for each n and element. Each ``x_mcse`` is the Monte Carlo error of ``x``.

        Returns
        -------
        DataFrame
            ``mean``, ``bias``, ``sd`` and ``rmse`` are over the ``used`` replicates: those in which
            the element is ok or on a boundary. ``se_<kind>`` is the mean standard error.
            ``coverage_<kind>`` (Wald) and ``coverage_lr`` count a replicate with no interval as a
            miss. ``ks`` is Kolmogorov's distance from the normal limit, whose mean and SD are
            ``limit`` and ``limit_sd``. ``score_mean`` should be 0, and ``score_var`` should be
            ``information``. The last columns count the element's irregular replicates.
        """
        check_level(level)
        return study_tables.summary(
            self.record, self.record.layout.select(read_names(var_names)).tolist(), level
        )

    def _null(self, null: Mapping[str, Any] | None) -> tuple[dict[int, float], bool]:
        stored = json.loads(self.record.data.attrs["null"])
        if null is None and not stored:
            raise InputError('Give the hypothesis to test, such as null={"beta": 0}.')
        values = read_null(stored if null is None else null, self.record.layout)
        exact = bool(stored) and values == read_null(stored, self.record.layout)
        if len(values) > 1 and not exact:
            raise InferenceError("To test several elements at once, give null= to simulate.")
        return values, exact

    def power(self, null: Mapping[str, Any] | None = None, *, alpha: float = 0.05) -> pd.DataFrame:
        """Return how often two-sided tests at level ``alpha`` reject ``null``, by truth and n.

        Wald tests of any one element need no more fitting. The likelihood-ratio test is there for
        the ``null`` that was given to ``simulate``, which is the default.
        """
        if not (isinstance(alpha, Real) and 0 < alpha < 1):
            raise InputError(f"alpha must lie between 0 and 1, but it is {alpha!r}.")
        values, exact = self._null(null)
        return study_tables.power(self.record, values, alpha, lr=exact)

    def to_arviz(self) -> Any:
        """Return the estimates as the draws of an ArviZ ``posterior``, NaN where there is none.

        ``sample_stats`` has each replicate's status code, its maximum and its scores.
        """
        record = self.record
        kept = np.where(record.array("codes") <= BOUNDARY, record.array("estimates"), np.nan)
        status = self._each("status", record.array("status"))
        stats = xr.Dataset({"status": status, "loglik": self.loglik})
        if "scores" in record.data:
            stats = stats.assign({f"score_{name}": x for name, x in self.scores.items()})
        groups = {"posterior": record.labelled("estimates", kept), "sample_stats": stats}
        return container(
            {
                name: group.rename({status.dims[-1]: "draw"})
                .expand_dims(chain=[0])
                .transpose("chain", "draw", ...)
                for name, group in groups.items()
            }
        )

    def plot(
        self,
        kind: str = "histogram",
        var_names: Names = None,
        *,
        truth: int = 0,
        level: float = 0.95,
        null: Mapping[str, Any] | None = None,
    ) -> "Figure":
        """Draw the study.

        Parameters
        ----------
        kind
            "histogram" or "qq" for the estimates against their normal limit, "scores" for random
            score curves, "coverage" for coverage against n, or "power".
        truth
            Which of several truths to draw. A power curve has them all.
        level, null
            The level of the intervals, or one less that of the tests; and what they test.
        """
        from ppmle.report import study_plots  # matplotlib is slow to load

        record, labels = self.record, self.record.layout.labels
        if kind not in PLOTS:
            raise InputError(f"Unknown kind of plot {kind!r}. Choose from {', '.join(PLOTS)}.")
        check_level(level)
        self._position(truth, None)
        if kind == "power":
            text = ", ".join(f"{labels[j]} = {x:g}" for j, x in self._null(null)[0].items())
            return study_plots.power(self.power(null, alpha=1 - level), 1 - level, text)
        chosen = record.layout.select(read_names(var_names))
        if kind == "scores":
            self._require_scores()
            if not (chosen := chosen[chosen < record.data.sizes["parameter"]]).size:
                raise InputError("Only a parameter has a score, and var_names names none.")
        shown = chosen[: study_plots.MOST_ROWS].tolist()
        note = f"\nThe first {len(shown)} of {len(chosen)} elements" * (len(shown) < len(chosen))
        if kind == "coverage":
            return study_plots.coverage(record, shown, truth, level, note)
        return study_plots.panels(record, kind, shown, truth, note)

    def _position(self, truth: int, n: int | None) -> int:
        sizes, truths = self.record.data["n"].values.tolist(), self.record.data.sizes["truth"]
        check_count(truth, "truth", 0)
        if truth >= truths:
            raise InputError(f"truth is a position in the list of truths, so below {truths}.")
        if n is not None and n not in sizes:
            raise InputError(f"This study has n = {sizes}, and not {n!r}.")
        return truth * len(sizes) + (0 if n is None else sizes.index(n))

    def _jobs(self, what: str) -> tuple[Job, ...]:
        if self.live is None:
            raise InferenceError(f"{what} needs the model, which a loaded study does not have.")
        return self.live

    def data(
        self, replicate: int, n: int | None = None, *, truth: int = 0
    ) -> dict[str, np.ndarray]:
        """Return one replicate's observed values, drawn again from its seed."""
        if n is None and self.record.data.sizes["n"] > 1:
            raise InputError("This study has several sample sizes. Say which, with n=.")
        check_count(replicate, "replicate", 0)
        if replicate >= self.record.replicates:
            raise InputError(f"replicate must be below {self.record.replicates}.")
        job = self._jobs("data")[self._position(truth, n)]
        return {name: x[0] for name, x in job.data(replicate, replicate + 1).items()}

    def check(self, replicates: int = 2) -> SpotCheck:
        """Refit the first few replicates at each n, and one of each status, as ``fit`` would.

        That is ``pm.find_MAP``, the wide search and the scipy cross-check, none of which the batch
        goes through.
        """
        check_count(replicates, "replicates", 1)
        pairs = zip(self._jobs("check"), self.record.cells())
        table = pd.DataFrame(
            [row for job, cell in pairs for row in refit_some(job, cell, replicates)]
        )
        table = table.set_index(["truth", "n", "replicate"])
        return SpotCheck(table if self.record.several else table.droplevel("truth"))

    save = save

    def __repr__(self) -> str:
        return page.to_text(study_text.study_blocks(self.record))

    def _repr_html_(self) -> str:
        return page.to_html(study_text.study_blocks(self.record))
