"""The methods of a ``Fit`` that say what it expects of data."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import pandas as pd

from ppmle.core.arguments import check_count, check_level, read_numbers, read_seed
from ppmle.core.conditional import EFFECT_CHOICES
from ppmle.errors import InputError
from ppmle.fitting.outcome import FitOutcome
from ppmle.inference import intervals
from ppmle.records.fit import FitRecord, FitSnapshot

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

    from ppmle.inference.predictions.delta import DeltaMethod


class Predictions:
    """A part of ``Fit``, which sets the attributes."""

    _outcome: FitOutcome
    _record: FitRecord
    _snapshot: FitSnapshot | None

    def predict(
        self,
        data: Mapping[str, Any] | pd.DataFrame | None = None,
        effects: str | Mapping[str, str] = "fitted",
        *,
        var_name: str | None = None,
        level: float = 0.95,
        kind: str = "hessian",
        groups: Any = None,
        seed: int | None = None,
    ) -> pd.DataFrame:
        """Predict an observed variable, or a Deterministic, for each row of new data.

        Parameters
        ----------
        data
            New values for ``pm.Data`` containers, by name, or a DataFrame whose columns name them.
            For a catalogue regression or a Bambi model, a DataFrame with the formula's columns. By
            default, the model's own rows.
        effects
            In a hierarchical model: "fitted" for the groups that were fitted, allowing for the
            uncertainty of their effects; "zero" for a group whose effects are at their centre; or
            "new" for the average over a new group's effects. The last two need no group in
            ``data``. A dict gives a choice for some latent variables, and leaves the rest fitted.
        var_name
            The observed variable, if there are several; or a Deterministic.
        kind, groups
            The covariance, as for ``cov``.

        Returns
        -------
        DataFrame
            The ``mean`` and its ``se``; ``mean_lower`` and ``mean_upper``, a confidence interval
            for it, which stays within its range; and ``lower`` and ``upper``, an interval for a new
            observation, which allows for the uncertainty of the estimates. A Deterministic has no
            such interval. Each category k adds its probability ``p[k]``, with ``se[k]``,
            ``lower[k]`` and ``upper[k]``. Rows that all have one distribution give a single row,
            unless they came as a table. What does not exist, or is not determined by the data, is
            NaN.
        """
        from ppmle.inference.predictions.means import predict

        check_level(level)
        delta = self._delta_method("A prediction", effects, kind, groups)
        # Weighting draws by the likelihood would undo a covariance that does not trust the model.
        reweigh = kind in ("hessian", "expected")
        return predict(delta, data, var_name, level, reweigh=reweigh, seed=self._seed(seed))

    def contrast(
        self,
        data_a: Mapping[str, Any] | pd.DataFrame | None,
        data_b: Mapping[str, Any] | pd.DataFrame | None,
        effects: str | Mapping[str, str] = "fitted",
        *,
        var_name: str | None = None,
        level: float = 0.95,
        kind: str = "hessian",
        groups: Any = None,
    ) -> pd.DataFrame:
        """Return the average over rows of mean(a) - mean(b), with a Wald interval.

        Parameters
        ----------
        data_a, data_b
            As ``data`` for ``predict``. They have the same number of rows, or one has a single row.
        effects, var_name, kind, groups
            As for ``predict``.

        Returns
        -------
        DataFrame
            One row, with ``estimate``, ``se``, ``lower`` and ``upper``. A categorical response has
            one for each category's probability.
        """
        from ppmle.inference.predictions.contrasts import contrast

        check_level(level)
        delta = self._delta_method("A contrast", effects, kind, groups)
        return contrast(delta, data_a, data_b, var_name, level)

    def cdf(
        self,
        y: Any,
        data: Mapping[str, Any] | pd.DataFrame | None = None,
        effects: str | Mapping[str, str] = "fitted",
        *,
        var_name: str | None = None,
        level: float = 0.95,
        kind: str = "hessian",
        groups: Any = None,
    ) -> pd.DataFrame:
        """Return P(Y ≤ y): ``estimate``, ``se``, and ``lower`` and ``upper`` from the logit scale.

        It is that of the variable before any censoring, so one minus it is the survival curve.

        Parameters
        ----------
        y
            One value or several.
        data, effects, var_name, kind, groups
            As for ``predict``. Where there are several rows, the index is (y, row).
        """
        from ppmle.inference.predictions.probabilities import cdf_table

        check_level(level)
        values = read_numbers(y, "y")
        delta = self._delta_method("A distribution function", effects, kind, groups)
        return cdf_table(delta, values, data, var_name, level)

    def quantile(
        self,
        p: Any,
        data: Mapping[str, Any] | pd.DataFrame | None = None,
        *,
        var_name: str | None = None,
        level: float = 0.95,
        method: str = "profile",
        kind: str = "hessian",
        groups: Any = None,
    ) -> pd.DataFrame:
        """Return the fitted distribution's quantiles: ``estimate``, ``se``, ``lower``, ``upper``.

        The return level for T periods is the quantile at p = 1 - 1 / T.

        Parameters
        ----------
        p
            One probability or several.
        data, var_name
            As for ``predict``. Where the rows differ, the index is (p, row).
        method, kind, groups
            "profile" or "wald", as for ``confint``. A count's quantile has no standard error, and
            its interval always inverts a Wald band for the distribution function.
        """
        from ppmle.inference.predictions.quantiles import quantile_table

        check_level(level)
        intervals.check_method(method, ("profile", "wald"), kind, groups)
        probabilities = read_numbers(p, "p")
        if not ((probabilities > 0) & (probabilities < 1)).all():
            raise InputError(f"p must lie between 0 and 1, but it is {p!r}.")
        maximum = self._outcome.require_maximum("A quantile")
        return quantile_table(
            maximum,
            probabilities,
            data,
            var_name,
            level=level,
            method=method,
            kind=kind,
            groups=groups,
        )

    def forecast(
        self,
        steps: int,
        data: Mapping[str, Any] | None = None,
        *,
        var_name: str | None = None,
        level: float = 0.95,
        seed: int | None = None,
    ) -> pd.DataFrame:
        """Return the ``mean``, ``lower`` and ``upper`` of each further step of a series.

        The series may be observed, or latent. As in R's ``predict`` for ``arima``, the parameters
        are held at their estimates. The result is exact if the further steps are normal, and
        simulated otherwise.

        Parameters
        ----------
        steps
            The number of further steps.
        data
            For each ``pm.Data`` that has a row for each step, its rows at the further steps.
        var_name
            The observed variable, if there are several.
        """
        from ppmle.inference.predictions.forecasts import forecast

        check_count(steps, "steps", 1)
        check_level(level)
        maximum = self._outcome.require_maximum("A forecast")
        return forecast(maximum, steps, data, var_name, level, self._seed(seed))

    def plot(
        self, var_name: str | None = None, *, axes: "Sequence[Axes] | None" = None
    ) -> "Figure":
        """Draw the data against the fit, beside a Q-Q plot.

        A sample is drawn as a histogram, and a regression against its fitted values. Censored data
        are drawn as the Kaplan-Meier estimate, under the mean of the rows' fitted survival curves.
        Where the rows have no distribution of their own, the estimates are drawn instead.

        Parameters
        ----------
        var_name
            The observed variable; by default, the first.
        axes
            Two matplotlib axes to draw in.
        """
        from ppmle.inference.predictions.plot_data import plot_data
        from ppmle.report.fit_plot import draw_fit  # matplotlib is slow to load

        if var_name is None and self._snapshot is not None and self._snapshot.plot is not None:
            return draw_fit(self._snapshot.plot, axes)
        return draw_fit(plot_data(self._outcome, var_name), axes)

    def _delta_method(self, what: str, effects: Any, kind: str, groups: Any) -> "DeltaMethod":
        from ppmle.inference.predictions.delta import DeltaMethod

        for choice in effects.values() if isinstance(effects, Mapping) else [effects]:
            if not isinstance(choice, str) or choice not in EFFECT_CHOICES:
                raise InputError(
                    f"effects must be one of {list(EFFECT_CHOICES)}, or a dict from latent "
                    f"variables to those, but it is {effects!r}."
                )
        return DeltaMethod(self._outcome.require_maximum(what), effects, kind, groups)

    def _seed(self, seed: int | None) -> int:
        return read_seed(seed, self._record.seed)
