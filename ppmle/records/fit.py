"""A fit as plain data: all that is needed to print it, summarise it or save it."""

from dataclasses import dataclass, field

import numpy as np
import pandas as pd
import xarray as xr

from ppmle.core.flat_design import FlatDesign
from ppmle.core.layout import Layout
from ppmle.core.likelihood import Point
from ppmle.core.options import ML, LikelihoodOptions
from ppmle.core.status import Status
from ppmle.description.expressions import Expr

_MOST_DERIVED = 16  # elements in a printed or a drawn fit: any more would bury the parameters


@dataclass(frozen=True)
class Finding:
    """Something that keeps a fit from being regular: what it is, and what to do about it.

    ``reason`` names the rule that gave the status. It is empty in a fit that 0.1.0 saved.
    """

    status: Status
    names: tuple[str, ...]
    text: str
    remedy: str
    reason: str = ""

    def __str__(self) -> str:
        return f"{self.text} {self.remedy}"


@dataclass(frozen=True, eq=False)
class FitRecord:
    """The arrays have one entry, or one row, for each element of ``layout``.

    Attributes
    ----------
    roles
        "parameter", "integer", "fixed" or "derived".
    codes
        Each element's status code.
    root
        R with RR' the default covariance; a row is NaN where there is no standard error.
    errors
        The default standard errors of a fit with very many effects; otherwise None. The elements
        that read an effect may then have NaN in ``root``: their covariance needs the model.
    degrees
        Satterthwaite's degrees of freedom, for a linear Gaussian model's REML fit; otherwise None.
        They are infinite for an element that is not a function of the coefficients alone.
    testable
        Whether zero is inside the element's range.
    logpost
        The log-likelihood plus the log priors, for a MAP estimate; otherwise None.
    other_values, other_logliks
        The other maxima that were found, from the highest down.
    fingerprint
        A digest of the observed data, which tells whether two fits can be compared.
    measure
        Whether the likelihood is a "probability" or a "density"; empty if mixed or not known.
    """

    status: Status
    layout: Layout
    values: np.ndarray
    roles: np.ndarray
    codes: np.ndarray
    root: np.ndarray
    testable: np.ndarray
    loglik: float
    logpost: float | None
    nobs: float
    df: int
    missing: int
    problems: tuple[Finding, ...]
    notes: tuple[str, ...]
    starts: int
    reached: int
    other_values: np.ndarray
    other_logliks: np.ndarray
    fingerprint: str
    measure: str
    seed: int
    errors: np.ndarray | None = None
    degrees: np.ndarray | None = None
    estimator: str = ML

    @property
    def long_deterministics(self) -> list[str]:
        """Those that find no room in an overview of the fit. The shortest are given it first."""
        sizes = {
            name: span.stop - span.start
            for name, span in self.layout.spans.items()
            if (self.roles[span] == "derived").any()
        }
        shortest_first = sorted(sizes, key=sizes.__getitem__)
        so_far = dict(zip(shortest_first, np.cumsum(sorted(sizes.values()))))
        return [name for name in sizes if so_far[name] > _MOST_DERIVED]

    @property
    def in_overview(self) -> np.ndarray:
        """Marks the elements of every other variable."""
        marks = np.ones(len(self.values), bool)
        for name in self.long_deterministics:
            marks[self.layout.spans[name]] = False
        return marks


@dataclass(frozen=True)
class CrossCheck:
    """The result of repeating a fit with scipy.

    Attributes
    ----------
    agrees
        Whether the two log-likelihoods are equal where they were compared, and scipy found no
        point clearly higher than a regular maximum.
    independent
        Whether the likelihood came from ``scipy.stats``. If not, only the optimum was checked.
    estimates, loglik
        Where scipy's search ended, and its objective there (with the priors, for a MAP).
    message
        One line on the above.
    """

    agrees: bool
    independent: bool
    estimates: Point
    loglik: float
    message: str


@dataclass(frozen=True, eq=False)
class FitSnapshot:
    """What a saved fit keeps in place of its model.

    Attributes
    ----------
    point, options
        The estimate, and how the likelihood was made: enough to rebuild the fit from the model.
    row_estimates, row_errors
        The Deterministics that are too long for the record.
    plot, conditional_modes
        What the methods of those names show.
    derived
        The formula of each quantity that was added after the fit; None if it has none to save.
    flat_design
        That of a fit that integrates out variables with flat priors.
    """

    point: Point
    options: LikelihoodOptions
    row_estimates: xr.Dataset | None = None
    row_errors: xr.Dataset | None = None
    plot: dict[str, np.ndarray] | None = None
    conditional_modes: pd.DataFrame | None = None
    derived: dict[str, Expr | None] = field(default_factory=dict)
    flat_design: FlatDesign | None = None


@dataclass(frozen=True, eq=False)
class SavedFit:
    """All that a fit's file holds."""

    record: FitRecord
    cross_check: CrossCheck | None
    snapshot: FitSnapshot
