"""``pm.find_MAP`` on a surrogate model: one flat vector, and the likelihood as a Potential.

The vector is centred on the start and whitened by the curvature there, which is what L-BFGS-B
needs, and the Potential calls ppmle's own evaluator, so that nothing is compiled.
"""

from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pytensor.graph.basic import Apply
from pytensor.graph.op import Op

from ppmle.core.likelihood import Array, Problem
from ppmle.numerics.log_transform import LogTransform
from ppmle.numerics.optimise.newton import pinned
from ppmle.numerics.spectrum import decompose, diagonal
from ppmle.reader import compat

_EVALUATIONS = 25
_REACH = 6.0


class _Gain(Op):
    """The rise in the log-likelihood from the start, and its gradient."""

    def __init__(self, problem: Problem, start: Array) -> None:
        self.problem, u = problem, start[None]
        self.log_transform = LogTransform.at(u, problem.lower, problem.upper)
        gradient, hessian = problem.likelihood.derivatives(u, problem.data_index)
        diagonal(hessian)[...] += np.nan_to_num(gradient * self.log_transform.relative_curvature)
        spectrum = decompose(-hessian, ~pinned(problem, u, gradient))
        basis = (spectrum.vectors / np.sqrt(np.maximum(np.abs(spectrum.values), 1e-6))[:, None])[0]
        # L-BFGS-B's first step has length one: make that the Newton step.
        self.unit = max(float(np.linalg.norm(np.nan_to_num(gradient) @ basis)), 1.0)
        self.basis, self.level = basis * self.unit, problem.value(u)[0]
        self._last: tuple[bytes, float, Array] | None = None

    def point(self, z: Array) -> Array:
        return self.log_transform.move((self.basis @ z)[None, None])[0]

    def evaluate(self, z: Array) -> tuple[float, Array]:
        u, problem = self.point(z), self.problem
        value = problem.value(u)[0]
        if (
            np.isfinite(value)
            and self.log_transform.reach((self.basis @ z)[None, None])[0, 0] < _REACH
        ):
            ratio = (
                LogTransform(u, problem.lower, problem.upper, self.log_transform.curved).slope
                / self.log_transform.slope
            )
            slope = problem.likelihood.gradient(u, problem.data_index) * np.where(
                self.log_transform.curved, ratio, 1.0
            )
            return (value - self.level) / self.unit**2, np.nan_to_num(
                slope[0]
            ) @ self.basis / self.unit**2
        return -1.0 - z @ z, -2 * z  # below the start, and sloping back towards it

    def make_node(self, z: Any) -> Apply:
        return Apply(self, [z], [pt.dscalar(), z.type()])

    def perform(self, node: Any, inputs: list[Array], storage: list[list[Any]]) -> None:
        key = inputs[0].tobytes()
        if self._last is None or self._last[0] != key:
            with np.errstate(all="ignore"):
                self._last = key, *self.evaluate(inputs[0])
        storage[0][0], storage[1][0] = np.asarray(self._last[1]), self._last[2]

    def pullback(self, inputs: list[Any], outputs: list[Any], cotangents: list[Any]) -> list[Any]:
        return [cotangents[0] * outputs[1]]


compat.name_pullback(_Gain)


@np.errstate(all="ignore")
def find_map(problem: Problem, start: Array) -> Array:
    """Return the point that ``pm.find_MAP`` reaches from ``start``, if it is any higher."""
    gain = _Gain(problem, start)
    if not np.isfinite(gain.basis).all():
        return start
    with pm.Model(model=None) as surrogate:
        z = pm.Flat("z", shape=len(start))
        pm.Potential("likelihood", gain(z)[0])
    reached = compat.find_map(surrogate, "z", _EVALUATIONS, gtol=1e-3)
    return gain.point(reached)[0] if gain.evaluate(reached)[0] > 0 else start
