"""The standard errors and intervals that a command was asked for."""

import math
from dataclasses import dataclass
from typing import Any

from ppmle.cli.problem import Task
from ppmle.errors import InputError


@dataclass(frozen=True)
class Uncertainty:
    """A kind of covariance, and optionally a method for intervals."""

    kind: str
    cluster: str | None
    method: str | None
    level: float
    replicates: int | None

    @classmethod
    def of(
        cls,
        cov: str | None,
        cluster: str | None,
        method: str | None = None,
        level: float = 0.95,
        replicates: int | None = None,
    ) -> "Uncertainty":
        """Check that the options go together."""
        kind = cov or ("hessian" if cluster is None else "cluster")
        if (kind == "cluster") != (cluster is not None):
            raise InputError("--cov cluster and --cluster COLUMN go together.")
        allowed = {"profile": ["hessian"], "bootstrap": ["hessian", "cluster"]}
        if kind not in allowed.get(method or "", [kind]):
            raise InputError(f"A {method} interval ignores {kind} errors. Use --interval wald.")
        return cls(kind, cluster, method, level, replicates)

    def groups(self, problem: Task, model: Any) -> Any:
        """Return each row's cluster, or None."""
        return None if self.cluster is None else problem.beside(model, self.cluster)

    def describe(self, fit: Any, groups: Any) -> tuple[dict[str, Any], list[Any]]:
        """Return what to add to a fit's JSON, and to its printed form."""
        if self.kind == "hessian" and self.method is None:
            return {}, []
        import numpy as np
        import pandas as pd

        errors = by_name(fit, fit.se(self.kind, groups))
        columns = {"estimate": by_name(fit, fit.estimates), f"SE ({self.kind})": errors}
        table = pd.DataFrame(
            {k: np.concatenate([np.ravel(x) for x in v.values()]) for k, v in columns.items()},
            fit.statuses.index,
        )
        document: dict[str, Any] = {"cov": self.kind, "se": errors}
        title = f"Standard errors from the {self.kind} covariance"
        if self.method is not None:
            limits = self._intervals(fit, groups)
            pairs = dict(zip(limits.index, limits.to_numpy()))
            document["intervals"] = {"method": self.method, "level": self.level, "limits": pairs}
            table = table.join(limits)
            title = f"{100 * self.level:g}% {self.method} intervals"
        return document, [title, table.apply(_rounded, axis=1)]

    def _intervals(self, fit: Any, groups: Any) -> Any:
        options: dict[str, Any] = {"groups": groups}
        if self.method == "wald":
            options["kind"] = self.kind
        if self.method == "bootstrap" and self.replicates is not None:
            options["replicates"] = self.replicates
        return fit.confint(level=self.level, method=self.method, **options)


def _rounded(row: Any) -> Any:
    """Return an estimate, its SE and its limits as text, to the SE's fourth digit."""
    error = row.iloc[1]

    def text(value: float) -> str:
        if not math.isfinite(value) or value == 0:
            return "-" if math.isnan(value) else f"{value:g}"
        if not 0 < error < math.inf:
            return f"{value:.7g}"
        extra = math.floor(math.log10(abs(value))) - math.floor(math.log10(error))
        return f"{value:#.{min(max(4 + extra, 2), 17)}g}".rstrip(".")

    return row.map(text)


def by_name(fit: Any, dataset: Any) -> dict[str, Any]:
    """Return the arrays of a fit's printed table, without those that have a value for each row."""
    labels = set(fit.statuses.index)
    return {
        name: values.values
        for name, values in dataset.items()
        if name in labels or any(label.startswith(f"{name}[") for label in labels)
    }
