"""Firth's adjusted score, for the declared parameters.

The adjustment is A = -I b, where b is the leading term of the maximum-likelihood estimate's bias.
That depends on the parameterisation. A declared parameter g(u) has the bias G b + tr(V ∇²g) / 2,
where G is its gradient and V the covariance, so the second part is taken from A as well.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ppmle.core.likelihood import Array, Problem, Quantities, own_data
from ppmle.core.model import Model
from ppmle.core.score_moments import FirthMoments
from ppmle.numerics.curvatures import second_derivatives
from ppmle.numerics.log_transform import LogTransform
from ppmle.numerics.optimise.adjusted_scoring import Adjusted
from ppmle.numerics.spectrum import decompose, diagonal
from ppmle.numerics.verdict.elements import standard_errors

# On the scale of the information, where a quadrature has about eight digits. A link that is not
# canonical misses by far more.
_SAME_INFORMATION = 1e-6
_LINEAR = 1e-6  # in standard errors: a second derivative that is mere rounding
# The information is compared this far from a point, in the standard errors of a single row.
_OFF_THE_POINT = (0.3, -0.2)


@dataclass(frozen=True, eq=False)
class Adjuster:
    """Gives the adjusted score of any of a model's data sets."""

    model: Model
    moments: FirthMoments

    @cached_property
    def _declared(self) -> Quantities | None:
        """The parameters' elements, or None if they are the coordinates themselves."""
        model = self.model
        if all(block.identity for block in model.coordinates.blocks.values()):
            return None
        return model.quantities(model.variables.parameters)

    def __call__(self, problem: Problem, u: Array) -> Adjusted:
        """Return it at the points (B, p), with the problem's fixed coordinates taken as known."""
        count, size = u.shape
        found = Adjusted(
            u=u,
            value=problem.value(u),
            score=np.full((count, size), np.nan),
            information=np.zeros((count, size, size)),
            root=np.zeros((count, size, size)),
            adjustment=np.full((count, size), np.nan),
        )
        members = np.flatnonzero(np.isfinite(found.value))
        if members.size:
            found.information[members], found.root[members] = self._inverted(
                problem[members], u[members]
            )
        members = np.flatnonzero(np.isfinite(found.value) & np.isfinite(found.root).all((1, 2)))
        if members.size:
            some = problem[members]
            root = found.root[members]
            score = some.likelihood.gradient(u[members], some.data_index)
            found.score[members] = np.where(some.fixed, 0.0, score)
            own = self.moments.adjustment(u[members], root, _weights(some))
            found.adjustment[members] = own - self._bias_from_curvature(u[members], root)
        return found

    def _inverted(self, problem: Problem, u: Array) -> tuple[Array, Array]:
        """Return the information (B, p, p), and a root of its inverse; NaN if it has none."""
        free = ~problem.fixed

        def along(members: Array, basis: Array) -> Array:
            return self.moments.information(u[members], basis, _weights(problem[members]))

        information = along(np.arange(len(u)), np.eye(u.shape[1]) * free[:, None])
        spectrum = decompose(information, free, along)
        is_sound = spectrum.definite & np.isfinite(information).all((1, 2))
        return information, np.where(is_sound[:, None, None], spectrum.root(), np.nan)

    def _bias_from_curvature(self, u: Array, root: Array) -> Array:
        """Return the shift (B, p), along the root, that matches tr(V ∇²g) / 2 in every element."""
        if self._declared is None:
            return np.zeros(u.shape)
        slopes = np.nan_to_num(self._declared.slopes(u, own_data(len(u)), root))
        biases = diagonal(second_derivatives(self._declared, u, root)).sum(-1) / 2
        errors = standard_errors(slopes)
        errors[errors == 0] = np.inf
        return np.matvec(np.linalg.pinv(slopes / errors[..., None]), biases / errors)

    @np.errstate(all="ignore")
    def is_canonical(self, candidates: Array) -> bool:
        """Whether the declared parameters are those of an exponential family, or linear in them.

        Just then the observed information is the expected at every point. The two are compared
        around the first of the ``candidates`` (K, p) at which the information can be inverted.
        """
        likelihood = self.model.likelihood
        for candidate in candidates[:, None]:
            problem = Problem.of(likelihood, own_data())
            at = self(problem, candidate)
            if not np.isfinite(at.decrement[0]):
                continue
            size = candidate.size
            direction = np.matvec(at.root, np.cos(np.arange(size))) * np.sqrt(
                self.model.nobs / size
            )
            steps = np.multiply.outer(_OFF_THE_POINT, direction[0])
            points = LogTransform.at(candidate, problem.lower, problem.upper).move(steps[None])[0]
            near = self(Problem.of(likelihood, own_data(len(points))), points)
            if np.isfinite(near.decrement).all():
                return self._is_expected(near) and self._is_linear(near)
        return False

    def _is_expected(self, at: Adjusted) -> bool:
        observed = -self.model.likelihood.curvature(at.u, own_data(len(at.u)), at.root)
        return bool((np.abs(observed - np.eye(at.u.shape[1])) < _SAME_INFORMATION).all())

    def _is_linear(self, at: Adjusted) -> bool:
        return bool((np.abs(self._bias_from_curvature(at.u, at.root)) < _LINEAR).all())


def _weights(problem: Problem) -> Array:
    return problem.likelihood.weights(problem.data_index)
