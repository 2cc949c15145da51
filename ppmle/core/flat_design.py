"""What fixes the height of a restricted likelihood, apart from the data.

Integrating coefficients out under a flat prior, as REML does, leaves a factor |X'X|^(-1/2) in their
design X, whose size depends on the columns' units. Two such likelihoods can be compared only if
their designs span the same space and have the same determinant (Harville, Biometrika 61, 1974).
"""

from dataclasses import dataclass

import numpy as np

from ppmle.core.likelihood import Array

# The invariants are of order one, and those of an ill-conditioned design lose digits to rounding.
_SAME_INVARIANT = 1e-6


@dataclass(frozen=True, eq=False)
class FlatDesign:
    """The design of the flat-prior latent variables, as far as it matters to a comparison.

    Attributes
    ----------
    names
        The variables. They play no part in the comparison.
    rank
        The number of independent columns.
    link
        Names the scale that the linear predictor is on.
    invariants
        log |X'X|, and some figures of the projection on X. None of them changes with the order of
        the rows or of the columns, or when a column is centred.
    """

    names: tuple[str, ...]
    rank: int
    link: str
    invariants: Array

    def is_like(self, other: "FlatDesign") -> bool:
        """Whether the likelihoods that the two give are on one scale."""
        if (self.rank, self.link) != (other.rank, other.link):
            return False
        if self.invariants.shape != other.invariants.shape:
            return False
        return bool((np.abs(self.invariants - other.invariants) < _SAME_INVARIANT).all())
