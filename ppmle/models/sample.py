"""The observations of a catalogue model, with whatever comes with each row."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import pymc as pm

from ppmle.errors import InputError
from ppmle.models.checks import POSITIVE_COUNT, Domain, as_numbers, complete_rows, require, within
from ppmle.models.limits import Limits, observe, resolve


@dataclass(frozen=True)
class Sample:
    """Checked observations.

    Attributes
    ----------
    values
        The complete rows' values.
    rows
        Their labels in the data as given.
    limits
        Censoring and truncation limits: numbers, or arrays shaped like ``values``.
    trials
        The number of trials behind each count, where the family has one.
    """

    values: np.ndarray
    rows: pd.Index
    limits: dict[str, Any]
    trials: Any = None

    @property
    def mean(self) -> float:
        return float(np.sum(self.values / len(self.values)))

    @property
    def sd(self) -> float:
        return spread(self.values)

    def observe(self, family: Any, **parameters: Any) -> None:
        """Add the observed variable ``x`` to the model being declared."""
        x = observe("x", family, parameters, self.limits, observed=self.values)
        x.tag.rows = self.rows


def spread(values: np.ndarray) -> float:
    """Return the standard deviation without overflow; for constant values, their size or 1."""
    size = float(np.max(np.abs(values))) or 1.0
    return size * (float(np.std(values / size)) or 1.0)


def read_sample(x: Any, domain: Domain, limits: Mapping[str, Any], trials: Any = None) -> Sample:
    """Check ``x``, its limits and its trials, and drop the rows where any is missing."""
    values = as_numbers(x, "x")
    extras = read_extras(values, limits, trials)
    rows = complete_rows([values, *per_row(extras)])
    return take(values.iloc[rows], rows, domain, extras)


def read_extras(like: pd.Series, limits: Mapping[str, Any], trials: Any) -> dict[str, Any]:
    """Return each argument that was given as a number, or as a column lined up with ``like``."""
    for name in limits.keys() - Limits.__annotations__.keys():
        known = ", ".join(Limits.__annotations__)
        raise InputError(f"Unknown argument {name!r}. Censoring and truncation take {known}.")
    extras: dict[str, Any] = {}
    for name, given in {**limits, "trials": trials}.items():
        if given is None:
            continue
        if np.isscalar(given) or getattr(given, "ndim", None) == 0:
            extras[name] = as_numbers([np.asarray(given).item()], name).iloc[0]
            if np.isnan(extras[name]):
                raise InputError(f"{name} must be a number, but it is NaN.")
            continue
        column = as_numbers(given, name)
        if len(column) != len(like):
            raise InputError(f"{name} has {len(column)} values, but the data have {len(like)}.")
        labelled = "position" not in (column.index.name, like.index.name)
        if labelled and not column.index.equals(like.index):
            raise InputError(f"The index of {name} is not the data's, so their rows may not match.")
        extras[name] = column.set_axis(like.index)
    return extras


def per_row(extras: Mapping[str, Any]) -> Sequence[pd.Series]:
    """Return those of ``extras`` that have a value for each row."""
    return [extra for extra in extras.values() if isinstance(extra, pd.Series)]


def take(values: pd.Series, rows: np.ndarray, domain: Domain, extras: Mapping[str, Any]) -> Sample:
    """Check the complete rows' ``values`` against ``domain`` and the same rows of ``extras``."""
    kept = {
        name: extra.iloc[rows] if isinstance(extra, pd.Series) else extra
        for name, extra in extras.items()
    }
    checked = within(values, domain)
    trials = None
    if "trials" in kept:
        trials = count_trials(kept["trials"])
        require(values, checked <= trials, "at most the number of trials")
    return Sample(checked, values.index, resolve(values, kept, domain.whole), trials)


def count_trials(trials: Any) -> Any:
    """Return a number of trials, or a column of them, as integers."""
    if isinstance(trials, pd.Series):
        return within(trials, POSITIVE_COUNT)
    return within(as_numbers([trials], "trials"), POSITIVE_COUNT)[0]


def rows_used(model: pm.Model) -> pd.Index | None:
    """Return the labels of the rows that a catalogue model kept; None for another model.

    Data without an index are labelled by position. Use the labels to line ``weights`` or
    ``groups`` up with a model that dropped incomplete rows: ``data.loc[rows_used(model), "id"]``.
    """
    tags = (variable.tag for variable in model.observed_RVs)
    return next((tag.rows for tag in tags if hasattr(tag, "rows")), None)
