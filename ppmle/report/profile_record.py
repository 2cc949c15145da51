"""Profile likelihoods as plain data."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from ppmle.report import numbers

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure


@dataclass(frozen=True, eq=False, repr=False)
class Profile:
    """The highest log-likelihood at each value of one quantity, and the interval that follows.

    Attributes
    ----------
    values, loglik
        The curve. For a MAP estimate, ``loglik`` includes the priors.
    maximum
        Its height at the estimate.
    lower, upper
        Where twice the drop from the maximum is ``cutoff``.
    lower_end, upper_end
        "found"; "bound", where the quantity can go no further; "infinite"; or "failed".
    """

    name: str
    values: np.ndarray
    loglik: np.ndarray
    maximum: float
    estimate: float
    se: float
    level: float
    cutoff: float
    lower: float
    upper: float
    lower_end: str
    upper_end: str

    @property
    def deviance(self) -> np.ndarray:
        """Twice the drop from the maximum: the likelihood-ratio statistic at each value."""
        return 2 * np.maximum(self.maximum - self.loglik, 0.0)

    def table(self) -> pd.DataFrame:
        """Return the curve."""
        return pd.DataFrame(
            {"value": self.values, "loglik": self.loglik, "deviance": self.deviance}
        )

    def plot(self, ax: "Axes | None" = None) -> "Figure":
        """Draw the curve, with its cut-off and the quadratic approximation."""
        from ppmle.report.profile_plot import draw_profiles

        return draw_profiles([self], ax)

    def __repr__(self) -> str:
        lower, upper = (numbers.plain(x) or "NaN" for x in (self.lower, self.upper))
        return (
            f"Profile of {self.name}: estimate {numbers.plain(self.estimate)}\n"
            f"{100 * self.level:g}% interval from {lower} ({self.lower_end}) to {upper} "
            f"({self.upper_end}); cut-off {self.cutoff:.4g}"
        )


@dataclass(frozen=True, eq=False, repr=False)
class Contour:
    """Joint confidence regions for two quantities.

    Attributes
    ----------
    points
        The outlines, with shape (levels, points, 2); NaN where a region is open.
    cov
        The covariance of the two estimates, for the quadratic approximation.
    """

    names: tuple[str, str]
    estimate: np.ndarray
    cov: np.ndarray
    levels: np.ndarray
    cutoffs: np.ndarray
    points: np.ndarray

    def plot(self, ax: "Axes | None" = None) -> "Figure":
        """Draw the outlines, with the quadratic approximation's ellipses."""
        from ppmle.report.profile_plot import draw_contour

        return draw_contour(self, ax)

    def __repr__(self) -> str:
        levels = ", ".join(f"{100 * level:g}%" for level in self.levels)
        return f"Profile contours of {self.names[0]} and {self.names[1]}, at {levels}"
