"""The observations of a catalogue model, with their limits and their numbers of trials.

Limits and trials are read alike, as *row arguments*: each is one number for every row, or a column
with a value for each.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import pymc as pm
from numpy.typing import ArrayLike
from pytensor.tensor import TensorVariable

from ppmle.errors import InputError
from ppmle.models.checks import (
    POSITIVE_COUNT,
    Domain,
    as_numbers,
    checked_values,
    complete_rows,
    for_pymc,
    require,
)
from ppmle.models.intervals import check_ends, inner_values, require_both_ends
from ppmle.models.limits import (
    Limits,
    LimitValue,
    checked_intervals,
    checked_limits,
    observe_with_limits,
)

RowArguments = dict[str, float | pd.Series]


@dataclass(frozen=True)
class Sample:
    """Checked observations.

    Attributes
    ----------
    values
        The complete rows' values. One that is interval-censored has a value within its interval.
    rows
        Their labels in the data as given.
    limits
        Censoring and truncation limits: numbers, or arrays shaped like ``values``.
    trials
        The number of trials behind each count, where the family has one.
    censoring_is_imputed
        Whether the upper limits were made up from ``event``, and so have no place in a prediction.
    title
        The name of the column that they came from, for the axes of plots.
    """

    values: np.ndarray
    rows: pd.Index
    limits: dict[str, LimitValue]
    trials: np.integer | np.ndarray | None = None
    censoring_is_imputed: bool = False
    title: str = ""

    @property
    def mean(self) -> float:
        """The mean, with the division first so that the sum cannot overflow."""
        return float(np.sum(self.values / len(self.values)))

    @property
    def sd(self) -> float:
        """The standard deviation, as `safe_sd` gives it."""
        return safe_sd(self.values)

    def observe(self, family: type[pm.Distribution], **parameters: Any) -> None:
        """Add the observed variable ``x`` to the model being declared."""
        x = observe_with_limits(
            "x", family, parameters, self.limits, observed=for_pymc(self.values)
        )
        self.annotate(x)

    def annotate(self, observed: TensorVariable) -> None:
        """Leave on the observed variable what its graph cannot say of the data."""
        observed.tag.censoring_is_imputed = self.censoring_is_imputed
        observed.tag.rows = self.rows  # for rows_used
        observed.tag.title = self.title


def safe_sd(values: np.ndarray) -> float:
    """Return the standard deviation as a scale that is never 0, and without overflow.

    Constant values give their own size, and zeros give 1.
    """
    size = float(np.max(np.abs(values)))
    if size == 0:
        return 1.0
    relative_sd = float(np.std(values / size))
    if relative_sd == 0:
        return size
    return size * relative_sd


def read_sample(
    x: ArrayLike,
    domain: Domain,
    limits: Mapping[str, object] | None = None,
    trials: ArrayLike | None = None,
) -> Sample:
    """Check ``x``, its limits and its trials, and drop the rows where any is missing."""
    values = as_numbers(x, "x")
    arguments = read_row_arguments(values.index, limits or {}, trials)
    require_both_ends(values, arguments.get("interval_end"))
    rows = complete_rows([values, *columns_among(arguments)])
    return checked_sample(values.iloc[rows], domain, arguments, rows)


def read_row_arguments(
    index: pd.Index, limits: Mapping[str, object], trials: object
) -> RowArguments:
    """Return each limit that was given, and the trials, as a number or a column with ``index``."""
    unknown = [name for name in limits if name not in Limits.__annotations__]
    if unknown:
        known = ", ".join(Limits.__annotations__)
        raise InputError(f"Unknown argument {unknown[0]!r}. Censoring and truncation take {known}.")
    arguments: RowArguments = {}
    for name, given in {**limits, "trials": trials}.items():
        if given is None:
            continue
        if np.isscalar(given) or getattr(given, "ndim", None) == 0:
            arguments[name] = _read_number(given, name)
        else:
            arguments[name] = _read_column(given, name, index)
    return arguments


def _read_number(given: object, name: str) -> float:
    number = as_numbers([np.asarray(given).item()], name).iloc[0]
    if np.isnan(number):
        raise InputError(f"{name} must be a number, but it is NaN.")
    return number


def _read_column(given: object, name: str, index: pd.Index) -> pd.Series:
    column = as_numbers(given, name)
    if len(column) != len(index):
        raise InputError(f"{name} has {len(column)} values, but the data have {len(index)}.")
    # as_numbers calls an index "position" where the values came without one.
    both_labelled = "position" not in (column.index.name, index.name)
    if both_labelled and not column.index.equals(index):
        raise InputError(f"The index of {name} is not the data's, so their rows may not match.")
    return column.set_axis(index)


def columns_among(arguments: RowArguments) -> list[pd.Series]:
    """Return those of the arguments that have a value for each row."""
    return [value for value in arguments.values() if isinstance(value, pd.Series)]


def checked_sample(
    values: pd.Series, domain: Domain, arguments: RowArguments, rows: np.ndarray
) -> Sample:
    """Check observations against their domain, their trials and their limits.

    Parameters
    ----------
    values
        The observations in the complete rows.
    domain
        The values that the family can produce.
    arguments
        The limits and trials of every row, complete or not.
    rows
        The positions of the complete rows.
    """
    kept = {
        name: value.iloc[rows] if isinstance(value, pd.Series) else value
        for name, value in arguments.items()
    }
    intervals = _intervals(values, kept, domain) if "interval_end" in kept else {}
    if intervals:
        starts = pd.Series(intervals["interval_start"], values.index, name=values.name)
        values = inner_values(starts, np.asarray(intervals["interval_end"]), domain)
    checked = checked_values(values, domain)
    trials = None
    if "trials" in kept:
        trials = checked_trials(kept["trials"])
        require(values, checked <= trials, "at most the number of trials")
    limits = checked_limits(values, kept, domain.integer) | intervals
    return Sample(checked, values.index, limits, trials, "event" in kept, str(values.name))


def _intervals(starts: pd.Series, arguments: RowArguments, domain: Domain) -> dict[str, LimitValue]:
    ends = np.full(len(starts), arguments["interval_end"])
    check_ends(starts, ends, domain)
    if "trials" in arguments:
        require(starts, starts <= arguments["trials"], "at most the number of trials")
        ends = np.minimum(ends, np.asarray(arguments["trials"]))
    return checked_intervals(starts, ends, arguments)


def checked_trials(trials: float | pd.Series) -> np.integer | np.ndarray:
    """Return a number of trials, or a column of them, as integers."""
    if isinstance(trials, pd.Series):
        return checked_values(trials, POSITIVE_COUNT)
    return checked_values(as_numbers([trials], "trials"), POSITIVE_COUNT)[0]


def rows_used(model: pm.Model) -> pd.Index | None:
    """Return the labels of the rows that a catalogue model kept.

    Use them to line ``weights`` or ``groups`` up with a model that dropped incomplete rows:
    ``data.loc[rows_used(model), "id"]``.

    Parameters
    ----------
    model
        Any PyMC model.

    Returns
    -------
    Index or None
        Labels from the data's index, or positions if the data had none. None for a model that is
        not from the catalogue.
    """
    for variable in model.observed_RVs:
        if hasattr(variable.tag, "rows"):
            return variable.tag.rows
    return None
