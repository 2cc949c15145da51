"""Whether a likelihood that may have kinks has any near its maximum.

A formula can hold a clip or a switch that never comes into play. So the gradient is followed along
a line through the maximum, and any change in it that the Hessian does not explain is a jump.
"""

import numpy as np

from ppmle.core.likelihood import Array, Problem
from ppmle.numerics.log_transform import LogTransform
from ppmle.numerics.optimise.ascent import Ascent
from ppmle.numerics.spectrum import diagonal

_DISTANCES = np.linspace(-3.0, 3.0, 121)  # in standard errors: as far as intervals reach
# Of the gradient, in standard errors. One row's kink among a million would pass unnoticed.
_LEAST_JUMP = 1e-3
_TRAPEZOID_ERROR = 0.02  # relative to the change over one step, where the curvature varies fast


@np.errstate(all="ignore")
def kinked_coordinates(problem: Problem, top: Ascent) -> Array:
    """Mark the coordinates (p,) in which the gradient jumps at or near ``top``, a batch of one."""
    suspects = problem.likelihood.nonsmooth
    if top.nonsmooth[0]:
        return suspects
    errors = 1 / np.sqrt(np.abs(diagonal(top.hessian)[0]))
    transform = LogTransform.at(top.u, problem.lower, problem.upper)
    kinked = np.zeros(len(suspects), bool)
    for j in np.flatnonzero(suspects & np.isfinite(errors)):
        steps = np.zeros((1, len(_DISTANCES), len(suspects)))
        steps[0, :, j] = _DISTANCES * min(errors[j], transform.slope[0, j])
        points = transform.move(steps)[0]
        points = points[np.isfinite(problem.value(points[None])[0])]
        data_index = np.repeat(problem.data_index, len(points))
        gradients, hessians = problem.likelihood.derivatives(points, data_index)
        curvatures = hessians[:, j, j]
        explained = (curvatures[1:] + curvatures[:-1]) / 2 * np.diff(points[:, j])
        jumps = np.abs(np.diff(gradients[:, j]) - explained)
        kinked[j] = (jumps > _LEAST_JUMP / errors[j] + _TRAPEZOID_ERROR * np.abs(explained)).any()
    return kinked
