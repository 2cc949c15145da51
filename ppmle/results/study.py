"""The result of ``ppmle.simulate``.

The spot check, the plots and the storage are imported on use: they take longer to load than a small
study takes to run.
"""

import json
from collections.abc import Mapping
from functools import cached_property
from numbers import Real
from os import PathLike
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
import xarray as xr

from ppmle.core.arguments import VarNames, check_choice, check_count, check_level, read_names
from ppmle.core.options import FIRTH
from ppmle.core.status import BOUNDARY, status_names
from ppmle.errors import InferenceError, InputError
from ppmle.inference.studies.arms import Arm, experiment_of
from ppmle.inference.studies.truths import read_null
from ppmle.records.study import StudyRecord
from ppmle.replication.functions import as_observed
from ppmle.report import page, study_tables, study_text
from ppmle.report.analysis_text import spot_check_blocks
from ppmle.report.draws import container
from ppmle.results.printing import Printable

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_PLOTS = ("histogram", "qq", "scores", "coverage", "power")


class SpotCheck(Printable):
    """Some replicates fitted three ways: in the batch, by ``find_MAP`` and by scipy.

    Attributes
    ----------
    table
        Each one's statuses, its three log-likelihoods, whether scipy's came from its own densities
        (``independent``), and whether they agree.
    """

    def __init__(self, table: pd.DataFrame, *, adjusted: bool = False) -> None:
        self.table = table
        self._adjusted = adjusted

    @property
    def agrees(self) -> bool:
        """Whether they all do."""
        return bool(self.table["agrees"].all())

    def _blocks(self) -> list[page.Block]:
        from ppmle.inference.studies.spot_checks import SAME_LIMIT

        wrong = self.table[~self.table["agrees"]]
        missed = (wrong["find_map"] > wrong["loglik"] + SAME_LIMIT).any()
        blocks = spot_check_blocks(self.table, missed_maximum=bool(missed))
        if self._adjusted:
            note = "For Firth's estimator, scipy checks the plain maximum and not the adjustment."
            blocks.append(page.Line(note))
        return blocks


class Study(Printable):
    """How an estimator behaves over repeated samples.

    The arrays have dims (n, replicate, ...), after ``truth`` if a list of truths was given. With
    ``estimators=``, the dim ``estimator`` comes first, as does that level of each table's index.
    What an estimator does not have, such as a function's log-likelihood, is NaN.
    """

    def __init__(self, record: StudyRecord, arms: tuple[Arm, ...] | None = None) -> None:
        self._record = record
        self._arms = arms  # one for each of the record's cells; a loaded study has none

    @cached_property
    def truth(self) -> xr.Dataset:
        """The values that the estimates are compared with."""
        truth = self._record.labelled("true")
        if not self._record.estimators:
            return truth
        estimator, *_ = self._record.leading()
        return truth.isel({estimator: 0}, drop=True)

    @cached_property
    def estimates(self) -> xr.Dataset:
        """Where each fit ended. That is an estimate only if its status is ok or boundary."""
        return self._record.labelled("estimates")

    @cached_property
    def se(self) -> xr.Dataset:
        """The standard errors of the first kind asked for; NaN where one has no meaning.

        A function's own standard errors count as of that kind.
        """
        return self.se_of(self._record.kinds[0])

    def se_of(self, kind: str) -> xr.Dataset:
        """Return the standard errors of one of the kinds asked for."""
        if kind not in self._record.kinds:
            raise InputError(f"This study has the kinds {self._record.kinds}, and not {kind!r}.")
        return self._record.labelled(f"se_{kind}")

    @cached_property
    def scores(self) -> xr.Dataset:
        """The gradient of each replicate's log-likelihood, at the truth."""
        self._require_scores()
        return self._record.labelled("scores")

    @cached_property
    def status(self) -> xr.DataArray:
        """Each replicate's status, as text that equals the members of ``ppmle.Status``."""
        return self._by_replicate("status", status_names(self._record.array("status")))

    @cached_property
    def loglik(self) -> xr.DataArray:
        """Each replicate's maximum; with the priors, in a study of the MAP."""
        return self._by_replicate("loglik", self._record.array("loglik").copy())

    @cached_property
    def problems(self) -> tuple[str, ...]:
        """Reasons to doubt the study itself: a simulator that disagrees, or many failed fits."""
        return study_text.problems(self._record)

    @cached_property
    def errors(self) -> pd.DataFrame:
        """Where a function ``raised``: how often, the first such ``replicate``, its ``message``."""
        return study_tables.errors(self._record)

    def counts(self) -> pd.DataFrame:
        """Return the number of replicates with each status."""
        return study_tables.counts(self._record)

    def summary(self, var_names: VarNames = None, *, level: float = 0.95) -> pd.DataFrame:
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
        return study_tables.summary(self._record, self._chosen(var_names), level)

    def coverage(
        self, var_names: VarNames = None, *, level: float = 0.95, tails: bool = False
    ) -> pd.DataFrame:
        """Return the coverage of intervals, with a row for each n, element and method.

        The methods are the kinds of Wald interval, "lr" and "rstar". Each rate is a share of
        ``replicates``, and is NaN for a method that never gave an interval.

        Parameters
        ----------
        tails
            Whether to divide the misses into ``too_low``, where the whole interval lies below the
            truth, ``too_high`` and ``no_interval``.
        """
        check_level(level)
        return study_tables.coverage(self._record, self._chosen(var_names), level, tails=tails)

    def differences(
        self, var_names: VarNames = None, *, baseline: str | None = None, level: float = 0.95
    ) -> pd.DataFrame:
        """Return each estimator's figures less those of ``baseline``, by default the first.

        The estimators saw the same data sets, so a difference's Monte Carlo error, ``x_mcse``, is
        often far smaller than those of the two figures.

        Returns
        -------
        DataFrame
            ``bias``, ``rmse`` and ``coverage_<method>`` are over the ``pairs``: the replicates in
            which both have a finite estimate. ``only_estimator`` and ``only_baseline`` count those
            in which just one has. They are left out, and are seldom typical.
        """
        check_level(level)
        names = list(self._record.estimators)
        if len(names) < 2:
            raise InferenceError("Differences need two estimators. Give estimators= to simulate.")
        baseline = names[0] if baseline is None else baseline
        check_choice(baseline, names, "estimator")
        return study_tables.differences(self._record, self._chosen(var_names), baseline, level)

    def power(self, null: Mapping[str, Any] | None = None, *, alpha: float = 0.05) -> pd.DataFrame:
        """Return how often two-sided tests at level ``alpha`` reject ``null``, by truth and n.

        Wald tests of any one element need no more fitting. The likelihood-ratio test is there for
        the ``null`` that was given to ``simulate``, which is the default.
        """
        if not (isinstance(alpha, Real) and 0 < alpha < 1):
            raise InputError(f"alpha must lie between 0 and 1, but it is {alpha!r}.")
        values, was_tested = self._null(null)
        return study_tables.power(self._record, values, alpha, lr=was_tested)

    def to_arviz(self) -> Any:
        """Return the estimates as the draws of an ArviZ ``posterior``, NaN where there is none.

        ``sample_stats`` has each replicate's status code, its maximum and its scores.
        """
        return container(self._arviz_groups())

    def plot(
        self,
        kind: str = "histogram",
        var_names: VarNames = None,
        *,
        truth: int = 0,
        level: float = 0.95,
        null: Mapping[str, Any] | None = None,
    ) -> "Figure":
        """Draw the study, with any several estimators overlaid.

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

        record = self._record
        check_choice(kind, _PLOTS, "kind of plot")
        check_level(level)
        self._check_truth(truth)
        if kind == "power":
            values, _ = self._null(null)
            text = ", ".join(f"{record.layout.labels[j]} = {x:g}" for j, x in values.items())
            return study_plots.draw_power(self.power(null, alpha=1 - level), 1 - level, text)
        chosen = record.layout.select(read_names(var_names))
        if kind == "scores":
            self._require_scores()
            chosen = chosen[chosen < record.data.sizes["parameter"]]
            if not chosen.size:
                raise InputError("Only a parameter has a score, and var_names names none.")
        shown = chosen[: study_plots.MOST_ROWS].tolist()
        note = ""
        if len(shown) < len(chosen):
            note = f"\nThe first {len(shown)} of {len(chosen)} elements"
        if kind == "coverage":
            return study_plots.draw_coverage(record, shown, truth, level, note)
        return study_plots.draw_cells(record, kind, shown, truth, note)

    def data(
        self, replicate: int, n: int | None = None, *, truth: int = 0
    ) -> dict[str, np.ndarray]:
        """Return one replicate's observed values, drawn again from its seed.

        In a study with ``estimators=`` they are as a function is given them: NaN where missing.
        """
        sizes = self._record.data["n"].values.tolist()
        if n is None and len(sizes) > 1:
            raise InputError("This study has several sample sizes. Say which, with n=.")
        if n is not None and n not in sizes:
            raise InputError(f"This study has n = {sizes}, and not {n!r}.")
        check_count(replicate, "replicate", 0)
        if replicate >= self._record.replicates:
            raise InputError(f"replicate must be below {self._record.replicates}.")
        self._check_truth(truth)
        position = truth * len(sizes) + (0 if n is None else sizes.index(n))
        experiment = experiment_of(self._require_arms("data")[position])
        drawn = {name: x[0] for name, x in experiment.data(replicate, replicate + 1).items()}
        return as_observed(experiment.model, drawn) if self._record.estimators else drawn

    def check(self, replicates: int = 2) -> SpotCheck:
        """Refit the first few replicates at each n, and one of each status, as ``fit`` would.

        That is ``pm.find_MAP``, the wide search and the scipy cross-check, none of which the batch
        goes through. A user's function is not checked.
        """
        from ppmle.inference.studies.spot_checks import spot_check

        check_count(replicates, "replicates", 1)
        table = spot_check(self._record, self._require_arms("check"), replicates)
        return SpotCheck(table, adjusted=FIRTH in self._record.estimators.values())

    def save(self, path: str | PathLike[str]) -> None:
        """Write this study to a netCDF file that ``ppmle.load`` and ArviZ can open."""
        from ppmle.storage import files

        files.write(path, self._record, self._arviz_groups(), self._record.data.attrs["seed"])

    def _blocks(self) -> list[page.Block]:
        return study_text.study_blocks(self._record)

    def _chosen(self, var_names: VarNames) -> list[int]:
        chosen = self._record.layout.select(read_names(var_names)).tolist()
        if not chosen:
            raise InputError("var_names names nothing.")
        return chosen

    def _by_replicate(self, name: str, values: np.ndarray) -> xr.DataArray:
        coords = self._record.leading("replicate")
        return xr.DataArray(values, coords, list(coords), name)

    def _arviz_groups(self) -> dict[str, xr.Dataset]:
        record = self._record
        finite = np.where(record.array("codes") <= BOUNDARY, record.array("estimates"), np.nan)
        status = self._by_replicate("status", record.array("status"))
        stats = xr.Dataset({"status": status, "loglik": self.loglik})
        if "scores" in record.data:
            stats = stats.assign({f"score_{name}": x for name, x in self.scores.items()})

        def as_draws(group: xr.Dataset) -> xr.Dataset:
            group = group.rename({status.dims[-1]: "draw"}).expand_dims(chain=[0])
            return group.transpose("chain", "draw", ...)

        posterior = record.labelled("estimates", finite)
        return {"posterior": as_draws(posterior), "sample_stats": as_draws(stats)}

    def _null(self, null: Mapping[str, Any] | None) -> tuple[dict[int, float], bool]:
        """Return the null's values by position, and whether the replicates tested just those."""
        layout = self._record.layout
        tested = json.loads(self._record.data.attrs["null"])
        if null is None and not tested:
            raise InputError('Give the hypothesis to test, such as null={"beta": 0}.')
        values = read_null(tested if null is None else null, layout)
        was_tested = bool(tested) and values == read_null(tested, layout)
        if len(values) > 1 and not was_tested:
            raise InferenceError("To test several elements at once, give null= to simulate.")
        return values, was_tested

    def _check_truth(self, truth: int) -> None:
        truths = self._record.data.sizes["truth"]
        check_count(truth, "truth", 0)
        if truth >= truths:
            raise InputError(f"truth is a position in the list of truths, so below {truths}.")

    def _require_scores(self) -> None:
        if "scores" in self._record.data:
            return
        if self._record.estimators:
            raise InferenceError('The scores belong to the MLE. Name "ml" among the estimators.')
        raise InferenceError("A study of the MAP has no scores. Simulate without priors=True.")

    def _require_arms(self, what: str) -> tuple[Arm, ...]:
        if self._arms is None:
            raise InferenceError(f"{what} needs the model, which a loaded study does not have.")
        return self._arms
