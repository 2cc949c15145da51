"""A bootstrap's replicates, as plain data."""

from dataclasses import dataclass

import numpy as np

from ppmle.core.layout import Layout
from ppmle.core.status import BOUNDARY


@dataclass(frozen=True, eq=False)
class BootstrapRecord:
    """A fit's estimates over resampled data. The arrays run over the m elements of ``layout``.

    Attributes
    ----------
    values, codes
        Each replicate's estimates and their status codes (R, m).
    statuses
        Each replicate's status code (R,).
    estimate, own_codes
        The same for the fit itself.
    on_support
        Marks the elements that an edge of the data's support decides.
    acceleration
        BCa's constant for each.
    ranges
        The least and the greatest value that each element can have (2, m).
    omitted
        The labels of the fit's other elements: those that are constant or computed from the data.
    """

    kind: str
    seed: int
    layout: Layout
    values: np.ndarray
    codes: np.ndarray
    statuses: np.ndarray
    estimate: np.ndarray
    own_codes: np.ndarray
    on_support: np.ndarray
    acceleration: np.ndarray
    ranges: np.ndarray
    omitted: tuple[str, ...]

    @property
    def replicates(self) -> int:
        """The number of data sets."""
        return len(self.values)

    @property
    def finite(self) -> np.ndarray:
        """The estimates (R, m), with NaN where a replicate has no finite one."""
        return np.where(self.codes <= BOUNDARY, self.values, np.nan)
