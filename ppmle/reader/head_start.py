"""``pm.find_MAP`` on a surrogate model: one flat vector, and the likelihood as a Potential.

The vector is centred on the start and whitened by the curvature there, which is what L-BFGS-B
needs, and the Potential calls ppmle's own evaluator, so that nothing is compiled. Bounded
coordinates move on their log scale, so the vector has no bounds.

With g the gradient at the start and V Λ V' the negative Hessian, the vector z stands for the step
c V |Λ|^(-1/2) z. Here c is the length of Newton's step in standard errors, or one if that is more.
The Potential is the rise in the log-likelihood over c², so that its Hessian is near -I.
"""

from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pytensor.graph.basic import Apply, Variable
from pytensor.graph.op import Op

from ppmle.core.likelihood import Array, Problem
from ppmle.numerics.log_transform import LogTransform
from ppmle.numerics.optimise.ascent import pinned
from ppmle.numerics.spectrum import decompose, diagonal
from ppmle.reader import compat

# L-BFGS-B need only come near, since Newton's method finishes the search. It stops after this many
# evaluations,
_MOST_EVALUATIONS = 25
# or when the gradient in the whitened vector is this small.
_GRADIENT_TOLERANCE = 1e-3
# The furthest that a coordinate may move on its log scale, a factor of about 400. Nearer to a
# bound, the likelihood is so flat on that scale that a search may not come back.
_LONGEST_LOG_STEP = 6.0
# A floor on the eigenvalues, so that a flat direction gets a long step and not an infinite one.
_LEAST_CURVATURE = 1e-6


@np.errstate(all="ignore")
def find_map(problem: Problem, start: Array) -> Array:
    """Return the point (p,) that ``pm.find_MAP`` reaches from ``start``, if it is any higher.

    Otherwise return ``start``. The problem must have one data set.
    """
    gain = _Gain(problem, start)
    if not np.isfinite(gain.basis).all():
        return start
    with pm.Model(model=None) as surrogate:
        z = pm.Flat("z", shape=len(start))
        pm.Potential("likelihood", gain(z)[0])
    reached = compat.find_map(surrogate, "z", _MOST_EVALUATIONS, gtol=_GRADIENT_TOLERANCE)
    rise, _ = gain.evaluate(reached)
    return gain.point(reached)[0] if rise > 0 else start


class _Gain(Op):
    """The Op from the whitened vector z to the scaled rise in the log-likelihood and its gradient.

    Attributes
    ----------
    basis
        The step in the coordinates for each element of z, of shape (p, p).
    """

    def __init__(self, problem: Problem, start: Array) -> None:
        u = start[None]
        self._problem = problem
        self._transform = LogTransform.at(u, problem.lower, problem.upper)
        gradient, hessian = problem.likelihood.derivatives(u, problem.data_index)
        # The chain rule's second term, from the curvature of the log transform.
        diagonal(hessian)[...] += np.nan_to_num(gradient * self._transform.relative_curvature)
        spectrum = decompose(-hessian, ~pinned(problem, u, gradient), for_steps=True)
        curvatures = np.maximum(np.abs(spectrum.values), _LEAST_CURVATURE)
        whitening = (spectrum.vectors / np.sqrt(curvatures)[:, None])[0]
        # L-BFGS-B's first step has length one: make that the Newton step.
        newton_length = float(np.linalg.norm(np.nan_to_num(gradient) @ whitening))
        self._unit = max(newton_length, 1.0)
        self.basis = whitening * self._unit
        self._start_value = problem.value(u)[0]
        # PyMC may ask for the value and the gradient separately, so the last of each is kept.
        self._last: dict[bytes, tuple[float, Array]] = {}

    def point(self, z: Array) -> Array:
        """Return the coordinates (1, p) that ``z`` stands for."""
        return self._transform.move(self._step(z))[0]

    def evaluate(self, z: Array) -> tuple[float, Array]:
        """Return the scaled rise at ``z``, and its gradient."""
        problem = self._problem
        u = self.point(z)
        value = problem.value(u)[0]
        is_near = self._transform.reach(self._step(z))[0, 0] < _LONGEST_LOG_STEP
        if not (np.isfinite(value) and is_near):
            return -1.0 - z @ z, -2 * z  # below the start, and sloping back towards it
        # A step is measured at the start, so it moves u by the ratio of the transform's slopes.
        curved = self._transform.curved
        slope_here = LogTransform(u, problem.lower, problem.upper, curved).slope
        ratio = np.where(curved, slope_here / self._transform.slope, 1.0)
        gradient = (problem.likelihood.gradient(u, problem.data_index) * ratio)[0]
        scale = self._unit**2
        return (value - self._start_value) / scale, np.nan_to_num(gradient) @ self.basis / scale

    def _step(self, z: Array) -> Array:
        return (self.basis @ z)[None, None]

    # What PyTensor asks of an Op

    def make_node(self, z: Variable) -> Apply:
        return Apply(self, [z], [pt.dscalar(), z.type()])

    def perform(self, node: Apply, inputs: list[Array], storage: list[list[Any]]) -> None:
        (z,) = inputs
        key = z.tobytes()
        if key not in self._last:
            with np.errstate(all="ignore"):
                self._last = {key: self.evaluate(z)}
        rise, gradient = self._last[key]
        storage[0][0] = np.asarray(rise)
        storage[1][0] = gradient

    def pullback(
        self, inputs: list[Variable], outputs: list[Variable], cotangents: list[Variable]
    ) -> list[Variable]:
        return [cotangents[0] * outputs[1]]


compat.name_pullback(_Gain)
