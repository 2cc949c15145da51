"""The methods of a ``Fit`` that say what it expects of data."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import pandas as pd

from ppmle.core.arguments import check_count, check_level, read_numbers, read_seed
from ppmle.errors import InputError
from ppmle.fitting.outcome import FitOutcome
from ppmle.inference import intervals
from ppmle.records.fit import FitRecord, FitSnapshot

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure


class Predictions:
    """A part of ``Fit``, which sets the attributes."""

    _outcome: FitOutcome
    _record: FitRecord
    _snapshot: FitSnapshot | None

    def predict(
        self,
        data: Mapping[str, Any] | None = None,
        *,
        var_name: str | None = None,
        level: float = 0.95,
        kind: str = "hessian",
        groups: Any = None,
        seed: int | None = None,
    ) -> pd.DataFrame:
        """Predict an observed variable, or a Deterministic, for each row of new data.

        In a hierarchical model the prediction is for the groups that were fitted, and allows for
        the uncertainty of their effects.

        Parameters
        ----------
        data
            New values for ``pm.Data`` containers, by name. By default, the model's own.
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
            such interval. Rows that all have one distribution give a single row. What does not
            exist, or is not determined by the data, is NaN.
        """
        from ppmle.inference.predictions.means import predict

        check_level(level)
        maximum = self._outcome.require_maximum("A prediction")
        return predict(maximum, data, var_name, level, kind, groups, self._seed(seed))

    def quantile(
        self,
        p: Any,
        data: Mapping[str, Any] | None = None,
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

        A sample is drawn as a histogram, and a regression against its fitted values. Where the rows
        have no distribution of their own, as in a series, the estimates are drawn instead.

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

    def _seed(self, seed: int | None) -> int:
        return read_seed(seed, self._record.seed)
