"""The limit of a change point's likelihood ratio: the larger of two χ²(2) variables.

See Hansen (Econometrica 68, 2000).
"""

import numpy as np

from ppmle.core.likelihood import Array


def change_point_cutoff(level: float) -> float:
    """Return the ratio that is exceeded with the chance 1 - ``level``."""
    return float(-2 * np.log1p(-np.sqrt(level)))


def change_point_pvalue(ratio: Array) -> Array:
    """Return the chance of a greater ratio."""
    tail = np.exp(-ratio / 2)
    return tail * (2 - tail)
