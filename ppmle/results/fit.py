"""The result of ``ppmle.fit``.

A method imports its own analysis, so that a plain fit does not wait for them all to load.
"""

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from os import PathLike
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
import xarray as xr

from ppmle.core.arguments import (
    DERIVED,
    VarNames,
    check_count,
    check_level,
    read_names,
    read_numbers,
)
from ppmle.core.status import Status
from ppmle.errors import InferenceError, InputError
from ppmle.fitting.derived import with_derived
from ppmle.fitting.outcome import FitOutcome
from ppmle.inference import effects, evaluation, intervals
from ppmle.inference.covariances import tables
from ppmle.records.fit import CrossCheck, Finding, FitSnapshot, SavedFit
from ppmle.replication.resources import MEMORY, Resources
from ppmle.report import page
from ppmle.report.draws import container, summarise_normal
from ppmle.report.fit_text import fit_blocks
from ppmle.results.bootstrap import Bootstrap
from ppmle.results.hypotheses import HypothesisTest, printable_test
from ppmle.results.predictions import Predictions
from ppmle.results.printing import Printable
from ppmle.results.profiles import Contour, Profile

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

_DETAILS = ["estimate", "lower", "upper", "lower_end", "upper_end", "cutoff", "pieces"]
_METHODS = ("profile", "wald", "bootstrap", "rstar")
_FEWEST_FOR_A_TEST = 19  # replicates: with fewer, no p-value can reach 0.05
_MOST_PROFILE_PANELS = 40
_PANEL_POINTS = 25
# The draws that a file holds for ArviZ: so many numbers in all, within these limits.
_SAVED_NUMBERS = 2_000_000
_SAVED_DRAWS = (100, 10_000)


def _draw_coords(draws: int) -> dict[str, Any]:
    return {"chain": [0], "draw": np.arange(draws)}


class Fit(Predictions, Printable):
    """A maximum-likelihood or MAP estimate, with its verdict."""

    def __init__(self, outcome: FitOutcome, snapshot: FitSnapshot | None = None) -> None:
        self._outcome = outcome
        self._record = outcome.record
        self._snapshot = snapshot  # stands in for the model, in a fit that was loaded without it

    # The verdict and the estimates.

    @property
    def status(self) -> Status:
        """The worst status of any element."""
        return self._record.status

    @property
    def statuses(self) -> pd.Series:
        """The status of each element."""
        record = self._record
        return pd.Series(list(map(Status.from_code, record.codes)), record.layout.labels, object)

    @property
    def problems(self) -> tuple[Finding, ...]:
        """What keeps the fit from being regular, each with its ``names`` and its ``remedy``."""
        return self._record.problems

    @property
    def reference(self) -> CrossCheck | None:
        """The scipy cross-check, or None if it was skipped."""
        return self._outcome.cross_check

    @property
    def estimates(self) -> xr.Dataset:
        """The parameters and the Deterministics, on the declared scale."""
        found = self._record.layout.dataset(self._record.values)
        maximum = self._outcome.maximum
        if maximum is not None and maximum.per_row is not None:
            found = found.assign(maximum.per_row.layout.dataset(maximum.per_row.values))
        elif self._snapshot is not None and self._snapshot.row_estimates is not None:
            found = found.assign(self._snapshot.row_estimates)
        # Marked, so that the estimates can still serve the model as a start or a truth.
        derived = [name for name in self._derived_names if name in found]
        return found.assign({name: found[name].assign_attrs({DERIVED: 1}) for name in derived})

    def derive(self, /, **functions: Callable[[Mapping[str, Any]], Any]) -> "Fit":
        """Return the same fit with further named quantities. Nothing is refitted.

        Each is then like a Deterministic of the model. One that reads a latent variable is in
        ``conditional_modes``.

        Parameters
        ----------
        **functions
            By the quantity's name, a function of ``p``, as in ``ratio=lambda p: p["a"] / p["b"]``.
            ``p`` holds a tensor for each variable, Deterministic and ``pm.Data``, for each element
            by its label, and for the quantities named before. Compute with ``pm.math`` or
            ``pytensor.tensor``.
        """
        return Fit(with_derived(self._outcome, functions))

    def maxima(self) -> pd.DataFrame:
        """Return the estimates and the height of this maximum, and of the others found."""
        record = self._record
        table = pd.DataFrame([record.values, *record.other_values], columns=record.layout.labels)
        table.insert(0, "loglik", [record.loglik, *record.other_logliks], allow_duplicates=True)
        return table

    def conditional_modes(self, var_names: VarNames = None) -> pd.DataFrame:
        """Return the most probable value of each latent element, given the data and the estimates.

        Parameters
        ----------
        var_names
            Latent variables, Deterministics that depend on them, or single elements. By default,
            all but the Deterministics with more elements than the latent variables have together.

        Returns
        -------
        DataFrame
            Indexed by ArviZ's labels. ``mode`` is found on the scale on which the variable is
            unbounded. ``sd`` comes from the curvature there, with the parameters taken as known, as
            lme4's ``condsd`` does. ``se`` adds their uncertainty by the delta method, as TMB's
            ``sdreport`` does. A discrete variable has no ``se``, but the ``probability`` of its
            mode.
        """
        return self._effects(var_names).drop(columns=effects.RANGE_COLUMNS, errors="ignore")

    def _effects(self, var_names: VarNames = None) -> pd.DataFrame:
        wanted = read_names(var_names) or ()
        if self._snapshot is not None and self._snapshot.conditional_modes is not None:
            table = self._snapshot.conditional_modes.copy()
        else:
            maximum = self._outcome.require_model("conditional_modes")
            table = effects.conditional_modes(maximum, wanted)
        return effects.rows_named(table, wanted)

    # The likelihood.

    @property
    def loglik(self) -> float:
        """The log-likelihood, with its constants and no prior or Jacobian; restricted, for REML."""
        return self._record.loglik

    @property
    def logpost(self) -> float:
        """The log-likelihood plus the log priors, with no Jacobian."""
        if self._record.logpost is None:
            raise InferenceError("logpost needs a fit with priors=True.")
        return self._record.logpost

    @property
    def nobs(self) -> int | float:
        """The number of observations, or the sum of their weights."""
        nobs = self._record.nobs
        return int(nobs) if float(nobs).is_integer() else nobs

    @property
    def df(self) -> int:
        """The number of free dimensions."""
        return self._record.df

    @property
    def aic(self) -> float:
        """2 df - 2 log L."""
        self._outcome.require_no_priors("AIC")
        self._outcome.require_unadjusted("AIC")
        return 2 * self.df - 2 * self.loglik

    @property
    def bic(self) -> float:
        """df log n - 2 log L."""
        self._outcome.require_no_priors("BIC")
        self._outcome.require_unadjusted("BIC")
        if not self.nobs:
            raise InferenceError(
                "BIC needs a number of observations, and a Potential of one value has none."
            )
        return self.df * float(np.log(self.nobs)) - 2 * self.loglik

    def loglik_at(self, point: Mapping[str, Any]) -> float:
        """Return the log-likelihood at a value for every parameter; -inf outside the support."""
        return evaluation.loglik_at(self._outcome.require_model("loglik_at").model, point)

    def score_at(self, point: Mapping[str, Any]) -> xr.Dataset:
        """Return the gradient of the log-likelihood in the declared parameters.

        For a variable whose elements are tied together, such as a simplex, it is the part of the
        gradient that respects the tie. It is NaN outside the support, and for an integer or a fixed
        element.
        """
        return evaluation.score_at(self._outcome.require_model("score_at").model, point)

    # Uncertainty.

    def se(
        self, kind: str = "hessian", groups: Any = None, *, correction: bool = False
    ) -> xr.Dataset:
        """Return standard errors, shaped like ``estimates``; NaN where one has no meaning.

        Parameters
        ----------
        kind, groups, correction
            As for ``cov``.
        """
        saved_rows = None if self._snapshot is None else self._snapshot.row_errors
        return tables.error_dataset(self._outcome, kind, groups, correction, saved_rows)

    def cov(
        self,
        kind: str = "hessian",
        groups: Any = None,
        *,
        var_names: VarNames = None,
        correction: bool = False,
    ) -> pd.DataFrame:
        """Return the covariance of the free parameters' elements, or of those in ``var_names``.

        Parameters
        ----------
        kind
            With H the observed information and B the sum of the scores' outer products:
            "hessian" is H⁻¹; "expected" the inverse of the Fisher information; "opg" B⁻¹ (BHHH);
            "sandwich" H⁻¹BH⁻¹; and "cluster" the same, with the scores first summed by group.
            Where the Fisher information has to be simulated, the result says so.
        groups
            For "cluster": a label for each row, or a dict of such arrays by observed variable.
        correction
            Multiply by n / (n - df), or for G clusters by G (n - 1) / ((G - 1) (n - df)).
        """
        return tables.covariance_table(self._outcome, var_names, kind, groups, correction)

    def se_table(self, var_names: VarNames = None, *, groups: Any = None) -> pd.DataFrame:
        """Return the estimates beside each kind of standard error; "cluster" needs ``groups``.

        A kind that this model does not have is NaN, and ``attrs["unavailable"]`` says why.
        ``information_test`` tells whether the kinds differ by more than chance.
        """
        return tables.errors_by_kind(self._outcome, var_names, groups)

    def confint(
        self,
        var_names: VarNames = None,
        *,
        level: float = 0.95,
        method: str = "profile",
        kind: str = "hessian",
        groups: Any = None,
        details: bool = False,
        **options: Any,
    ) -> pd.DataFrame:
        """Return confidence intervals, as the columns ``lower`` and ``upper``.

        An element for which the interval has no meaning gets NaN. If it was asked for by name, that
        is an error, which gives the remedy.

        Parameters
        ----------
        var_names
            Parameters, Deterministics or single elements such as ``"beta[age]"``. By default, all
            those of ``summary`` that were not fixed.
        method
            "profile" gives the least and the greatest value that the likelihood-ratio test does not
            reject. "wald" is the estimate ± z standard errors, or ± t for REML's coefficients.
            "bootstrap" is ``fit.bootstrap(kind, groups=groups, **options).confint()``.
            "rstar" corrects the profile interval for a small sample, so that each tail is right.
        kind, groups
            The covariance for Wald intervals, as for ``cov``; or the kind of bootstrap.
        details
            Add the ``estimate``; ``lower_end`` and ``upper_end``, each "found", "bound", "infinite"
            or "failed"; the ``cutoff`` for twice the drop in the log-likelihood; and ``pieces``,
            a list of (lower, upper) that has several if some values in between are rejected.
        """
        check_level(level)
        intervals.check_method(method, _METHODS, kind, groups)
        if options and method != "bootstrap":
            raise InputError(f"{next(iter(options))}= is not an option of method={method!r}.")
        self._outcome.require_success("A confidence interval")
        chosen = self._outcome.select(var_names)
        if method == "profile":
            table = intervals.likelihood_ratio_intervals(self._outcome, chosen, level)
        elif method == "wald":
            table = intervals.wald_intervals(self._outcome, chosen, level, kind, groups)
        elif method == "rstar":
            from ppmle.inference.rstar.analyses import rstar_intervals

            table = rstar_intervals(self._outcome, chosen, level)
        else:
            resampled = self.bootstrap(
                None if kind == "hessian" else kind, groups=groups, **options
            )
            limits = resampled.confint(chosen.labels, level=level)
            table = intervals.plain_intervals(*limits.to_numpy().T)
        table = table.set_axis(chosen.labels).assign(estimate=chosen.values)
        return table[_DETAILS if details else ["lower", "upper"]]

    def table(
        self,
        var_names: VarNames = None,
        *,
        level: float = 0.95,
        method: str = "wald",
        kind: str = "hessian",
        groups: Any = None,
    ) -> pd.DataFrame:
        """Return a table for a paper: each estimate with its error, its interval and a test of 0.

        Parameters
        ----------
        var_names, level, kind, groups
            As for ``confint``.
        method
            With "wald" the ``statistic`` is estimate / se. With "profile" it is the signed root of
            the likelihood-ratio statistic, so that the test agrees with the interval, and
            with "rstar" it is r*. With "bootstrap" the ``se`` too comes from the replicates.

        Returns
        -------
        DataFrame
            ``estimate``, ``se``, ``lower``, ``upper``, ``statistic``, ``df`` and the two-sided
            ``p``. ``df`` is that of the t distribution to which the statistic is referred, and is
            infinite for the normal. The last three are NaN unless 0 is inside the element's range.
        """
        from ppmle.inference import coefficients

        check_level(level)
        intervals.check_method(method, _METHODS, kind, groups)
        self._outcome.require_success("A table of estimates")
        chosen = self._outcome.select(var_names)
        if method == "wald":
            return coefficients.wald_table(self._outcome, chosen, level, kind, groups)
        if method == "profile":
            return coefficients.profile_table(self._outcome, chosen, level)
        if method == "rstar":
            return coefficients.rstar_table(self._outcome, chosen, level)
        resampled = self.bootstrap(None if kind == "hessian" else kind, groups=groups)
        limits = resampled.confint(chosen.labels, level=level)
        errors = resampled.summary()["se"].reindex(chosen.labels).to_numpy()
        return coefficients.z_table(self._outcome, chosen, errors, limits)

    def profile(
        self, name: str, *, level: float = 0.95, values: Any = None, points: int = 41
    ) -> Profile:
        """Return the profile likelihood of one element of a parameter or a Deterministic.

        Parameters
        ----------
        name
            A scalar variable, or an element such as ``"beta[age]"``.
        level
            Of the interval that comes with the curve.
        values
            Where to evaluate it. By default, at about ``points`` values that reach past the
            interval. The height is NaN at a value that the quantity cannot take.
        """
        from ppmle.inference.profiles.curves import profile_curves, single_element

        check_level(level)
        check_count(points, "points", 3)
        grid = None if values is None else read_numbers(values, "values")
        maximum = self._outcome.require_maximum("A profile")
        chosen = single_element(maximum, name, "A profile")
        (curve,) = profile_curves(maximum, chosen, level, grid, points)
        return Profile(**vars(curve))

    def contour(
        self, x: str, y: str, *, levels: Sequence[float] = (0.68, 0.95), points: int = 80
    ) -> Contour:
        """Return joint confidence regions for two elements, with all the others profiled out.

        Each region is where twice the drop in the log-likelihood is below a quantile of χ²(2); each
        edge of the data's support that the two rest on adds a degree of freedom.

        Parameters
        ----------
        levels
            The confidence level of each region.
        points
            How many points to find on each outline.
        """
        from ppmle.inference.profiles.contours import profile_contour

        check_count(points, "points", 8)
        ascending = np.sort(read_numbers(levels, "levels"))
        for level in ascending:
            check_level(level)
        maximum = self._outcome.require_maximum("A contour")
        return Contour(**vars(profile_contour(maximum, x, y, ascending, points)))

    def bootstrap(
        self,
        kind: str | None = None,
        *,
        groups: Any = None,
        replicates: int = 1999,
        seed: int | None = None,
        starts: int | None = None,
        executor: Any = None,
        checkpoint: str | PathLike[str] | None = None,
        memory: int = MEMORY,
        progress: bool = True,
    ) -> Bootstrap:
        """Refit the model to many data sets like the one observed.

        Parameters
        ----------
        kind
            "parametric" draws from the fitted model, and is the default. "case" resamples rows, and
            so does not trust the model's distribution. "cluster" resamples the clusters in
            ``groups``, and is the default when they are given.
        groups
            A label for each row, as for ``cov``.
        seed
            By default, the fit's.
        starts, executor, checkpoint, memory, progress
            As for ``ppmle.simulate``.
        """
        from ppmle.inference.bootstrap.replicates import read_kind, run_bootstrap

        kind = read_kind(kind, groups)
        check_count(replicates, "replicates", 2)
        record = run_bootstrap(
            self._outcome.require_maximum("The bootstrap"),
            kind,
            groups,
            count=replicates,
            seed=self._seed(seed),
            starts=starts,
            resources=Resources(executor, memory, progress),
            checkpoint=checkpoint,
        )
        return Bootstrap(record)

    # Checks of the model.

    def residuals(self, var_name: str | None = None, *, seed: int | None = None) -> xr.DataArray:
        """Return quantile residuals, Φ⁻¹(F(y)), which are standard normal if the model is right.

        For a count or a censored value, F is drawn uniformly across its jump (Dunn and Smyth,
        1996). A missing row gets NaN. Random effects are taken at their modes, which leaves the
        residuals a little too small.

        Parameters
        ----------
        var_name
            The observed variable, if there are several.
        """
        from ppmle.inference.predictions.residuals import quantile_residuals

        maximum = self._outcome.require_maximum("A residual")
        return quantile_residuals(maximum, var_name, self._seed(seed))

    def goodness_of_fit(
        self,
        var_name: str | None = None,
        *,
        replicates: int = 999,
        seed: int | None = None,
        starts: int | None = None,
        executor: Any = None,
    ) -> pd.DataFrame:
        """Return the Kolmogorov-Smirnov and Anderson-Darling ``statistic`` and ``pvalue``.

        Both measure how far the quantile residuals are from normal. The p-values come from
        refitting data drawn from the fit, so they allow for the estimated parameters, as tables do
        not. A replicate whose fit fails counts as extreme.

        Parameters
        ----------
        starts, executor
            As for ``ppmle.simulate``.
        """
        from ppmle.inference.predictions.goodness_of_fit import goodness_of_fit

        check_count(replicates, "replicates", _FEWEST_FOR_A_TEST)
        return goodness_of_fit(
            self._outcome.require_maximum("A goodness-of-fit test"),
            var_name,
            count=replicates,
            seed=self._seed(seed),
            starts=starts,
            resources=Resources(executor),
        )

    def information_test(
        self,
        *,
        replicates: int = 999,
        seed: int | None = None,
        starts: int | None = None,
        executor: Any = None,
    ) -> HypothesisTest:
        """Test whether the Hessian and the scores' outer product differ by more than chance.

        If the model is right they agree, and so do the kinds of standard error (White, Econometrica
        50, 1982). The p-value comes from refitting data drawn from the fit.

        Parameters
        ----------
        starts, executor
            As for ``ppmle.simulate``.
        """
        from ppmle.inference.hypotheses.information_matrix import information_test

        what = "The information-matrix test"
        check_count(replicates, "replicates", _FEWEST_FOR_A_TEST)
        self._outcome.require_no_priors(what)
        self._outcome.require_unadjusted(what)
        record = information_test(
            self._outcome.require_maximum(what),
            count=replicates,
            seed=self._seed(seed),
            starts=starts,
            resources=Resources(executor),
        )
        return printable_test(record)

    # Showing and keeping it.

    def summary(
        self, var_names: VarNames = None, *, draws: int = 10_000, seed: int | None = None
    ) -> pd.DataFrame:
        """Return each exact ``estimate`` and ``se``, beside ArviZ's summary of the draws."""
        check_count(draws, "draws", 2)
        chosen = self._outcome.select(self._record.layout.names if var_names is None else var_names)
        sample, errors = tables.marginal_draws(self._outcome, chosen, draws, self._seed(seed))
        table = summarise_normal(sample, chosen.values, errors).set_axis(chosen.labels)
        return table.assign(estimate=chosen.values, se=errors)[["estimate", "se", *table.columns]]

    def to_arviz(
        self, draws: int = 10_000, *, seed: int | None = None, effects: bool | VarNames = False
    ) -> Any:
        """Return draws from the normal approximation, as the ``posterior`` of an ArviZ container.

        They are normal on the declared scale, so their mean and SD are the estimate and its
        standard error. A fixed element keeps its value, and any other with no standard error has
        NaN draws.

        Parameters
        ----------
        effects
            True adds the variables of ``conditional_modes``, drawn jointly with the parameters; or
            name those to add. A Bambi model's group effects are always added, so that its
            ``predict`` takes the result.
        """
        from ppmle.inference.effects import joint_draws

        check_count(draws, "draws", 2)
        seed = self._seed(seed)
        maximum = self._outcome.maximum
        if effects is not False and effects is not None:
            maximum = self._outcome.require_model("A draw of the effects")
        drawn = None if maximum is None else joint_draws(maximum, effects, draws, seed)
        if drawn is None:
            return container({"posterior": self._posterior(draws, seed)})
        layout, sample = drawn
        return container({"posterior": layout.dataset(sample[None], _draw_coords(draws))})

    def plot_effects(
        self,
        var_names: VarNames = None,
        *,
        level: float = 0.95,
        axes: "Sequence[Axes] | None" = None,
    ) -> "Figure":
        """Draw each random effect with its interval, in order of size: a caterpillar plot.

        The intervals are ``mode`` ± z ``se``, from ``conditional_modes``. Each is cut off at the
        ends of its effect's range.

        Parameters
        ----------
        var_names
            As for ``conditional_modes``.
        axes
            Matplotlib axes: one for each variable, or for each term of one that has an intercept
            and slopes for every group.
        """
        from ppmle.report.effects_plot import draw_effects  # matplotlib is slow to load

        check_level(level)
        table = self._effects(var_names)
        if var_names is None:
            table = effects.without_standardised(table)
        return draw_effects(table, level, axes)

    def plot_profiles(
        self,
        var_names: VarNames = None,
        *,
        level: float = 0.95,
        axes: "Sequence[Axes] | None" = None,
    ) -> "Figure":
        """Draw each element's profile, with its cut-off and the quadratic approximation.

        Parameters
        ----------
        var_names
            As for ``confint``.
        axes
            Matplotlib axes, one for each element.
        """
        from ppmle.inference.profiles.curves import profile_curves
        from ppmle.report.profile_plot import draw_profiles  # matplotlib is slow to load

        check_level(level)
        maximum = self._outcome.require_maximum("A profile")
        asked = maximum.select(var_names)
        asked.require_some(asked.profilable, "A profile")
        labels = [label for label, usable in zip(asked.labels, asked.profilable) if usable]
        if len(labels) > _MOST_PROFILE_PANELS and axes is None:
            raise InputError(f"{len(labels)} profiles are too many for one figure. Give var_names.")
        curves = profile_curves(maximum, maximum.select(labels), level, None, _PANEL_POINTS)
        return draw_profiles(curves, axes)

    def save(self, path: str | PathLike[str]) -> None:
        """Write this fit to a netCDF file that ``ppmle.load`` and ArviZ can open."""
        from ppmle.storage import files

        record = tables.record_to_save(self._outcome)
        saved = SavedFit(record, self.reference, self._snapshot or self._take_snapshot())
        draws = int(np.clip(_SAVED_NUMBERS // max(record.layout.size, 1), *_SAVED_DRAWS))
        groups = {}
        with suppress(InferenceError):  # very many effects cannot be drawn without their model
            groups["posterior"] = self._posterior(draws, record.seed)
        files.write(path, saved, groups, record.seed)

    @property
    def _derived_names(self) -> tuple[str, ...]:
        if self._snapshot is not None:
            return tuple(self._snapshot.derived)
        return self._outcome.require_model("derive").model.variables.derived

    def _blocks(self) -> list[page.Block]:
        return fit_blocks(self._record, self.reference)

    def _posterior(self, draws: int, seed: int) -> xr.Dataset:
        layout = self._record.layout
        every = self._outcome.select(layout.names)
        sample, _ = tables.normal_draws(self._outcome, every, draws, seed)
        sample[:, every.fixed] = every.values[every.fixed]
        return layout.dataset(sample[None], _draw_coords(draws))

    def _take_snapshot(self) -> FitSnapshot:
        """Return what this fit shows that needs its model, and how to get that model back."""
        from ppmle.inference.predictions.plot_data import plot_data

        maximum = self._outcome.require_model("save")
        rows = list(maximum.model.per_row)
        modes = None
        with suppress(InferenceError):  # where there are none now, there are none to keep
            modes = self._effects()
        return FitSnapshot(
            point=maximum.point,
            options=maximum.model.options,
            row_estimates=self.estimates[rows] if rows else None,
            row_errors=self.se()[rows] if rows else None,
            plot=plot_data(self._outcome),
            conditional_modes=modes,
            derived=maximum.model.derived_formulas(),
            flat_design=maximum.model.flat_design,
        )


def outcome_of(fit: Any, what: str) -> FitOutcome:
    """Return what the analyses take, from what a user passed to ``what`` as a fit."""
    if not isinstance(fit, Fit):
        raise InputError(f"{what} takes a result of ppmle.fit, not a {type(fit).__name__}.")
    return fit._outcome
