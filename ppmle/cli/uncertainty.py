"""The standard errors and intervals that a command was asked for."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import ppmle
from ppmle.cli.options import DEFAULT_LEVEL
from ppmle.cli.rendering import Section
from ppmle.cli.request import ModelRequest
from ppmle.errors import InputError

if TYPE_CHECKING:
    import numpy as np
    import pandas as pd
    import pymc as pm
    import xarray as xr

# The kinds of covariance that go with a method for intervals. Wald intervals take every kind.
_KINDS_BY_METHOD = {
    "profile": ("hessian",),
    "rstar": ("hessian",),
    "bootstrap": ("hessian", "cluster"),
}

_SE_DIGITS = 4  # significant digits of an SE; the rest of its row ends at the same place
_DIGITS_WITHOUT_SE = 7  # as R prints a number
_MIN_DIGITS = 2  # a value far smaller than its SE still shows its size
_MAX_DIGITS = 17  # all that a float holds


@dataclass(frozen=True)
class UncertaintyOptions:
    """A kind of covariance, and optionally a method for intervals.

    Attributes
    ----------
    kind
        The kind of covariance, as for ``Fit.se``.
    cluster
        The column that holds each row's cluster, if ``kind`` is "cluster".
    method
        The method for intervals, as for ``Fit.confint``; None for no intervals.
    level
        Their confidence level.
    replicates
        For bootstrap intervals; None for the library's default.
    """

    kind: str
    cluster: str | None
    method: str | None
    level: float
    replicates: int | None

    @classmethod
    def checked(
        cls,
        cov: str | None,
        cluster: str | None,
        method: str | None = None,
        level: float = DEFAULT_LEVEL,
        replicates: int | None = None,
    ) -> UncertaintyOptions:
        """Return the options, once it is clear that they go together."""
        has_clusters = cluster is not None
        default_kind = "cluster" if has_clusters else "hessian"
        kind = cov or default_kind
        needs_clusters = kind == "cluster"
        if needs_clusters != has_clusters:
            raise InputError("--cov cluster and --cluster COLUMN go together.")
        if method in _KINDS_BY_METHOD and kind not in _KINDS_BY_METHOD[method]:
            raise InputError(f"A {method} interval ignores {kind} errors. Use --interval wald.")
        return cls(kind, cluster, method, level, replicates)

    def groups(self, request: ModelRequest, model: pm.Model) -> np.ndarray | None:
        """Return the cluster of each of the model's rows, or None if there are no clusters."""
        if self.cluster is None:
            return None
        return request.aligned_column(self.cluster, model)

    def describe(
        self, fit: ppmle.Fit, groups: np.ndarray | None
    ) -> tuple[dict[str, object], list[Section]]:
        """Return the keys to add to a fit's JSON, and the sections to print below it."""
        import pandas as pd

        if self.kind == "hessian" and self.method is None:
            return {}, []  # the fit prints these itself

        errors = reported_arrays(fit, fit.se(self.kind, groups))
        estimates = reported_arrays(fit, fit.estimates)
        columns = {"estimate": _flattened(estimates), f"SE ({self.kind})": _flattened(errors)}
        table = pd.DataFrame(columns, index=fit.statuses.index)
        document: dict[str, object] = {"cov": self.kind, "se": errors}
        if self.method is None:
            title = f"Standard errors from the {self.kind} covariance"
        else:
            title = f"{100 * self.level:g}% {self.method} intervals"
            intervals = self._intervals(fit, self.method, groups)
            limits = dict(zip(intervals.index, intervals.to_numpy()))
            document["intervals"] = {"method": self.method, "level": self.level, "limits": limits}
            table = table.join(intervals)
        return document, [title, table.apply(_format_row, axis=1)]

    def _intervals(self, fit: ppmle.Fit, method: str, groups: np.ndarray | None) -> pd.DataFrame:
        options: dict[str, Any] = {"groups": groups}
        if method == "wald":
            options["kind"] = self.kind
        if method == "bootstrap" and self.replicates is not None:
            options["replicates"] = self.replicates
        return fit.confint(level=self.level, method=method, **options)


def reported_arrays(fit: ppmle.Fit, dataset: xr.Dataset) -> dict[str, np.ndarray]:
    """Return the arrays of a fit's printed table, without those that have a value for each row."""
    labels = set(fit.statuses.index)

    def is_reported(name: str) -> bool:
        return name in labels or any(label.startswith(f"{name}[") for label in labels)

    return {str(name): array.values for name, array in dataset.items() if is_reported(str(name))}


def _flattened(arrays: Mapping[str, np.ndarray]) -> np.ndarray:
    import numpy as np

    return np.concatenate([array.ravel() for array in arrays.values()])


def _format_row(row: pd.Series) -> pd.Series:
    """Return an estimate, its SE and any limits, in that order, as text."""
    se = row.iloc[1]
    return row.map(lambda value: _format_number(value, se))


def _format_number(value: float, se: float) -> str:
    """Return ``value`` to the decimal place of the last digit that is shown of ``se``."""
    if math.isnan(value):
        return "-"
    if math.isinf(value) or value == 0:
        return f"{value:g}"
    if not 0 < se < math.inf:
        return f"{value:.{_DIGITS_WITHOUT_SE}g}"
    orders_above_se = math.floor(math.log10(abs(value))) - math.floor(math.log10(se))
    digits = min(max(_SE_DIGITS + orders_above_se, _MIN_DIGITS), _MAX_DIGITS)
    return f"{value:#.{digits}g}".rstrip(".")
