"""Looks for other conditional modes than the one that a rule is centred on."""

import numpy as np

from ppmle.core.likelihood import Array
from ppmle.numerics.integration.marginal import MarginalLikelihood
from ppmle.numerics.integration.modes import find_modes

_SHIFTS = (1.5, 3.5)  # a non-centred coordinate has a spread of one before the data


@np.errstate(all="ignore")
def missed_mass(likelihood: MarginalLikelihood, u: Array, data_index: Array) -> Array:
    """Return, for each group, what a peak beyond the outermost node would add to its log-integral.

    ``u`` (1, p) is one point. The mode is sought again from a few starts either side of the usual.
    """
    joint, structure = likelihood.joint, likelihood.joint.structure
    missed = np.zeros(structure.groups)
    if joint.quadratic:
        return missed
    modes, integral = likelihood.integrate(u, data_index)
    reach = 0.1 + 1.5 * np.sqrt(integral.points[0] - 1)
    lines = [np.ones(structure.size)]
    if structure.dimensions.max() > 1:
        lines.append(np.where(structure.slot % 2, -1.0, 1.0))
    for shift in [sign * size * x for x in lines for size in _SHIFTS for sign in (-1, 1)]:
        other = find_modes(joint, u, data_index, shift)
        step = other.z - modes.z
        squares = (
            structure.copies * modes.matrix * step[:, structure.rows] * step[:, structure.columns]
        )
        beyond = structure.totals(squares) > reach**2
        missed = np.fmax(
            missed, np.where(beyond, np.logaddexp(0, other.laplace - modes.laplace), 0)[0]
        )
    return missed
