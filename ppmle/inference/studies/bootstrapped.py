"""The result of ``Fit.bootstrap``."""

from dataclasses import dataclass
from math import ceil
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
import xarray as xr

from ppmle.core.layout import Layout
from ppmle.core.likelihood import Array
from ppmle.core.status import BOUNDARY, NO_MAXIMUM, OK, Status
from ppmle.errors import InferenceError, InputError
from ppmle.inference.fits.selection import Names, check_level, read_names
from ppmle.numerics import bootstrap as limits
from ppmle.numerics import monte_carlo as mc
from ppmle.report import page
from ppmle.report.draws import container
from ppmle.report.numbers import plain

if TYPE_CHECKING:
    from matplotlib.figure import Figure

METHODS = ("bca", "percentile", "basic")

_FEWEST_USABLE = 0.9  # of the replicates; with fewer, those left out could hold both tails


@dataclass(frozen=True, eq=False, repr=False)
class Bootstrap:
    """A fit's estimates over resampled data. The arrays run over the m elements of ``layout``.

    Attributes
    ----------
    values, codes
        Each replicate's estimates and their status codes (R, m).
    verdicts
        Each replicate's status code (R,).
    estimate, own_codes
        The same for the fit itself.
    on_support
        Marks the elements that an edge of the data's support decides.
    ranges
        The least and the greatest value that each element can have (2, m).
    omitted
        The labels of the fit's other elements: those that are constant or computed from the data.
    """

    kind: str
    seed: int
    layout: Layout
    values: Array
    codes: Array
    verdicts: Array
    estimate: Array
    own_codes: Array
    on_support: Array
    acceleration: Array
    ranges: Array
    omitted: tuple[str, ...] = ()

    @property
    def estimates(self) -> xr.Dataset:
        """The replicates' estimates; NaN where a replicate has no finite one."""
        dim = "replicate" + "_" * ("replicate" in {*self.layout.dims, *self.layout.coords})
        return self.layout.dataset(self._finite, {dim: np.arange(len(self.values))})

    @property
    def _finite(self) -> Array:
        return np.where(self.codes <= BOUNDARY, self.values, np.nan)

    @property
    def status(self) -> xr.DataArray:
        """Each replicate's status."""
        return xr.DataArray(np.array(list(map(str, Status)))[self.verdicts], dims="replicate")

    @property
    def se(self) -> xr.Dataset:
        """The standard deviation of the finite estimates; NaN where the bootstrap does not hold."""
        return self.layout.dataset(self.summary()["se"].to_numpy())

    def _refusal(self, j: int) -> str | None:
        """Say why element j has no interval."""
        if self.on_support[j] and self.kind != "parametric":
            return (
                "resampled rows never pass the edge of the data's support. Use the parametric "
                'bootstrap, or confint(method="profile")'
            )
        if self.own_codes[j] != OK and not self.on_support[j]:
            status = Status.from_code(self.own_codes[j])
            return (
                f'its status is {status}, where the bootstrap fails. Use confint(method="profile")'
            )
        if len(self._ordered(j)) < _FEWEST_USABLE * len(self.values):
            return 'too many replicates do not determine it. Use confint(method="profile")'
        return None

    def _ordered(self, j: int) -> Array:
        """Return the replicates that have a rank: one that runs off is beyond all the others."""
        values, codes = self.values[:, j], self.codes[:, j]
        beyond = np.where(values < self.estimate[j], -np.inf, np.inf)
        ranked = (codes <= BOUNDARY) | (codes == NO_MAXIMUM)
        return np.where(codes == NO_MAXIMUM, beyond, values)[ranked & ~np.isnan(values)]

    def _method(self, j: int, method: str | None) -> str:
        if self.on_support[j] and method not in (None, "basic"):
            raise InferenceError(
                f"{self.layout.labels[j]} is on an edge of the data's support. Every replicate "
                f"falls on one side of it, so a {method} interval would never cover. Use "
                'method="basic", or leave method out.'
            )
        return method or ("basic" if self.on_support[j] else "bca")

    def _limits(self, j: int, level: float, method: str | None) -> Array:
        if self._refusal(j):
            return np.full(2, np.nan)
        method, ordered = self._method(j, method), self._ordered(j)
        if method == "percentile" or (ordered == ordered[0]).all():
            found = limits.percentile(ordered, level)
        elif method == "basic":
            found = limits.basic(ordered, level, self.estimate[j])
        else:
            found = limits.bca(ordered, level, self.estimate[j], self.acceleration[j])
        return np.clip(found, *self.ranges[:, j])

    def confint(
        self, var_names: Names = None, *, level: float = 0.95, method: str | None = None
    ) -> pd.DataFrame:
        """Return ``lower`` and ``upper`` limits; NaN for an element that the bootstrap fails for.

        Parameters
        ----------
        method
            "bca", "percentile" or "basic". By default BCa, but basic at an edge of the data's
            support, where the others are refused.
        """
        check_level(level)
        if method is not None and method not in METHODS:
            raise InputError(f"Unknown method {method!r}. Choose from {', '.join(METHODS)}.")
        if len(self.values) < (fewest := ceil(2 / (1 - level) - 1 - 1e-9)):
            raise InferenceError(
                f"A {100 * level:g}% interval needs at least {fewest} replicates, "
                f"and there are {len(self.values)}."
            )
        names = read_names(var_names)
        kept = None if names is None else [name for name in names if name not in self.omitted]
        chosen = self.layout.select(kept).tolist()
        labels = [self.layout.labels[j] for j in chosen]
        if chosen and all(map(self._refusal, chosen)):
            raise InferenceError(
                f"{labels[0]} has no bootstrap interval: {self._refusal(chosen[0])}."
            )
        found = [self._limits(j, level, method) for j in chosen]
        table = pd.DataFrame(found, labels, ["lower", "upper"], float)
        if names is None:
            return table
        order = [
            [x] if x in self.omitted else [self.layout.labels[j] for j in self.layout.select(x)]
            for x in names
        ]
        return table.reindex(list(dict.fromkeys(label for part in order for label in part)))

    def summary(self) -> pd.DataFrame:
        """Return each estimate's bias and standard error, with their Monte Carlo errors.

        They are over the ``used`` replicates, in which the element has a finite estimate.
        """
        rows = []
        for j, x in enumerate(self._finite.T):
            measures = (*mc.mean(x - self.estimate[j]), *mc.root(mc.variance(x)))
            shown = np.full(4, np.nan) if self._refusal(j) else measures
            rows.append([self.estimate[j], *shown, int(np.isfinite(x).sum())])
        columns = ["estimate", "bias", "bias_mcse", "se", "se_mcse", "used"]
        return pd.DataFrame(rows, self.layout.labels, columns)

    def to_arviz(self) -> Any:
        """Return the replicates as the draws of an ArviZ ``posterior``."""
        leading = {"chain": [0], "draw": np.arange(len(self.values))}
        return container({"posterior": self.layout.dataset(self._finite[None], leading)})

    def plot(self, var_names: Names = None) -> "Figure":
        """Draw a histogram of each element's replicates."""
        from ppmle.report.study_plots import histograms  # matplotlib is slow to load

        chosen = self.layout.select(read_names(var_names))
        table = pd.DataFrame(self._finite, columns=self.layout.labels).iloc[:, chosen]
        return histograms(table, self.estimate[chosen], "Replicates, and the estimate (dashed)")

    def _blocks(self) -> list[page.Block]:
        count, rows, notes = len(self.values), [], []
        for j, (label, row) in enumerate(self.summary().iterrows()):
            ends = self._limits(j, 0.95, None) if count >= 39 else [np.nan] * 2
            errors = [plain(row["bias"], 3), plain(row["se"], 4)]
            method = "" if np.isnan(ends).all() else self._method(j, None)
            rows.append([label, plain(row["estimate"]), *errors, *map(plain, ends), method])
            if refusal := self._refusal(j):
                notes.append(page.Line(f"{label} has no interval: {refusal}.", "alarm"))
        tally = zip(Status, np.bincount(self.verdicts, minlength=len(Status)))
        return [
            page.Line(
                f"{self.kind.capitalize()} bootstrap: {count:,} replicates, seed {self.seed}",
                "title",
            ),
            page.Line("Fits: " + ", ".join(f"{n:,} {status}" for status, n in tally if n) + "."),
            page.Table(["", "estimate", "bias", "se", "2.5%", "97.5%", "method"], rows),
            *notes,
        ]

    def __repr__(self) -> str:
        return page.to_text(self._blocks())

    def _repr_html_(self) -> str:
        return page.to_html(self._blocks())
