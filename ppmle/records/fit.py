"""A fit as plain data: all that is needed to print it, summarise it or save it."""

from dataclasses import dataclass

import numpy as np

from ppmle.core.layout import Layout
from ppmle.core.status import Status


@dataclass(frozen=True)
class Finding:
    """Something that keeps a fit from being regular: what it is, and what to do about it."""

    status: Status
    names: tuple[str, ...]
    text: str
    remedy: str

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
    testable
        Whether zero is inside the element's range.
    logpost
        The log-likelihood plus the log priors, for a MAP estimate; otherwise None.
    other_values, other_logliks
        The lower maxima that other starts reached.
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
