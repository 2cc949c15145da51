"""Looks for conditional modes other than the one that a quadrature rule is centred on.

A rule about one peak sees nothing of another that lies beyond its outermost node, and finer rules
agree on the wrong answer. So the mode is sought again from a few starts on either side of the usual
one, and any distant peak is weighed by its own Laplace approximation.
"""

from collections.abc import Iterator

import numpy as np

from ppmle.core.likelihood import Array
from ppmle.numerics.integration.joint import Structure
from ppmle.numerics.integration.marginal import MarginalLikelihood
from ppmle.numerics.integration.modes import find_modes

_SHIFTS = (1.5, 3.5)  # of the start; a non-centred coordinate has a spread of one before the data

# In conditional standard deviations.
_SAME_PEAK = 0.1  # two searches that end this close have found the same mode
_REACH_PER_ROOT = 1.5  # a rule of n points covers about this many, times the root of n - 1


@np.errstate(all="ignore")
def missed_mass(likelihood: MarginalLikelihood, u: Array, data_index: Array) -> Array:
    """Return what a peak beyond the outermost node would add to each group's log-integral.

    Parameters
    ----------
    likelihood
        The marginal likelihood whose rule is checked.
    u, data_index
        One point (1, p), and its data set (1,).

    Returns
    -------
    Array
        For each group, log(1 + r), where r is the mass of the heaviest such peak relative to the
        first. It is zero where there is none.
    """
    joint = likelihood.joint
    structure = joint.structure
    missed = np.zeros(structure.groups)
    if joint.quadratic:
        return missed
    modes, integral = likelihood.integrate(u, data_index)
    reach = _SAME_PEAK + _REACH_PER_ROOT * np.sqrt(integral.points[0].max() - 1)
    weighted_entries = structure.copies * modes.matrix
    for shift in _shifts(structure):
        other = find_modes(joint, u, data_index, shift)
        apart = other.z - modes.z
        squares = weighted_entries * apart[:, structure.rows] * apart[:, structure.columns]
        is_beyond = structure.totals(squares) > reach**2
        added = np.logaddexp(0, other.laplace - modes.laplace)
        missed = np.fmax(missed, np.where(is_beyond, added, 0)[0])
    return missed


def _shifts(structure: Structure) -> Iterator[Array]:
    """Yield shifts (n,) that move a group's coordinates together, and in alternate directions."""
    directions = [np.ones(structure.size)]
    if structure.dimensions.max() > 1:
        directions.append(np.where(structure.slot % 2, -1.0, 1.0))
    for direction in directions:
        for size in _SHIFTS:
            yield -size * direction
            yield size * direction
