"""The results of ``Fit.profile`` and ``Fit.contour``."""

from typing import TYPE_CHECKING

import pandas as pd

from ppmle.records.profiles import ContourRecord, ProfileRecord
from ppmle.report.analysis_text import contour_text, profile_text

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure


class Profile(ProfileRecord):
    """The profile likelihood of one quantity, and the interval that follows from it."""

    def table(self) -> pd.DataFrame:
        """Return the curve."""
        return pd.DataFrame(
            {"value": self.values, "loglik": self.loglik, "deviance": self.deviance}
        )

    def plot(self, ax: "Axes | None" = None) -> "Figure":
        """Draw the curve, with its cut-off and the quadratic approximation."""
        from ppmle.report.profile_plot import draw_profiles  # matplotlib is slow to load

        return draw_profiles([self], ax)

    def __repr__(self) -> str:
        return profile_text(self)


class Contour(ContourRecord):
    """Joint confidence regions for two quantities."""

    def plot(self, ax: "Axes | None" = None) -> "Figure":
        """Draw the outlines, with the quadratic approximation's ellipses."""
        from ppmle.report.profile_plot import draw_contour  # matplotlib is slow to load

        return draw_contour(self, ax)

    def __repr__(self) -> str:
        return contour_text(self)
