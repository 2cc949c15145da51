"""All that the numerical methods know of a model.

Throughout, ``u`` has shape (B, p): a batch of points in the p coordinates. ``data_index`` has shape
(B,) and says which data set each point belongs to. The log-likelihood is maximised.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from typing import Any, Protocol

import numpy as np

Array = np.ndarray
Point = dict[str, Array]  # a value for each of some variables, by name, on the declared scale

EPS = float(np.finfo(float).eps)


def own_data(count: int = 1) -> Array:
    """Return the ``data_index`` of ``count`` points that all belong to the first data set."""
    return np.zeros(count, np.intp)


class Quantities(Protocol):
    """Functions of the coordinates: the declared parameters, say, or a prediction."""

    def value(self, u: Array, data_index: Array) -> Array:
        """Return the m values at each point, with shape (B, m)."""

    def slopes(self, u: Array, data_index: Array, basis: Array) -> Array:
        """Return the derivatives along the k columns of ``basis`` (B, p, k), as (B, m, k)."""


class SparseForm(Protocol):
    """One data set's log-likelihood, as a sum of R addends that each read few of e *effects*.

    The effects are some of the coordinates. Any addend may read any of the others.

    Attributes
    ----------
    count
        The number of addends, R. Those that read no effect may be left out.
    effects
        Their positions (e,) among the coordinates, ascending.
    rows, columns
        The places, among the effects, of the m entries of their Hessian below its diagonal.
    colours
        A number (e,) for each effect. No addend reads two effects of one colour.
    readers
        Pairs (2, N) of an addend and an effect that it reads.
    """

    count: int
    effects: Array
    rows: Array
    columns: Array
    colours: Array
    readers: Array

    def addends(self, u: Array) -> Array:
        """Return the addends (R,) at one point (p,), with no regard to the support."""

    def derivatives(self, u: Array) -> tuple[Array, Array]:
        """Return the effects' gradient (e,), and their Hessian's diagonal and entries (e + m,)."""


class Likelihood(ABC):
    """A log-likelihood for one or more data sets.

    Attributes
    ----------
    lower, upper
        Bounds on the coordinates for each data set, with shape (data sets, p). They can be
        attained, though the value there may be -inf.
    support_edges
        Marks those of the lower and of the upper bounds (2, data sets, p) that the observed values
        set, as the least of them does for a Pareto's scale. None if there are no such bounds.
    nonsmooth
        The coordinates in which the gradient may jump, with shape (p,).
    barrier
        The sum of the logarithms of the slack in each constraint that is not a bound, or None.
    rows
        The number of independent terms.
    cost
        Roughly, the number of operations in one value.
    """

    lower: Array
    upper: Array
    support_edges: Array | None = None
    nonsmooth: Array
    barrier: "Likelihood | None" = None
    rows: int = 1
    cost: float = 1.0

    @abstractmethod
    def value(self, u: Array, data_index: Array) -> Array:
        """Return the log-likelihoods (B,): -inf, never NaN, outside the support."""

    @abstractmethod
    def gradient(self, u: Array, data_index: Array) -> Array:
        """Return the gradients (B, p)."""

    @abstractmethod
    def derivatives(self, u: Array, data_index: Array) -> tuple[Array, Array]:
        """Return the gradients (B, p) and the Hessians (B, p, p)."""

    @abstractmethod
    def scores(self, u: Array, data_index: Array) -> Array:
        """Return the gradient of each independent term, unweighted, with shape (B, rows, p)."""

    def weights(self, data_index: Array) -> Array:
        """Return the frequency of each term, in a shape that broadcasts to (B, rows)."""
        return np.ones((1, self.rows))

    def curvature(self, u: Array, data_index: Array, basis: Array) -> Array:
        """Return W'HW for a basis W (B, p, p), more accurately than from H where that can be."""
        return basis.mT @ self.derivatives(u, data_index)[1] @ basis

    def hessian_times(self, u: Array, data_index: Array, basis: Array) -> tuple[Array, Array]:
        """Return the gradients (B, p), and HW (B, p, k) for a basis W (p, k)."""
        gradient, hessian = self.derivatives(u, data_index)
        return gradient, hessian @ basis

    def scores_along(self, u: Array, data_index: Array, basis: Array) -> Array:
        """Return the scores (B, rows, k) along the columns of a basis (p, k)."""
        return self.scores(u, data_index) @ basis

    def sparse_form(self, candidates: Array) -> SparseForm | None:
        """Return the form with effects: those ``candidates`` (p,) that few terms read, if any."""
        return None

    def metric(self, u: Array, data_index: Array) -> Array | None:
        """Return a positive semi-definite stand-in for -H, to steer by far from the maximum."""
        return None

    def noise(self, u: Array, data_index: Array) -> Array:
        """Return the standard deviation of the rounding error in the value (B,)."""
        return EPS * (np.abs(self.value(u, data_index)) + self.rows)


class Modified(Likelihood):
    """A log-likelihood with something added. It keeps the bounds and the rows of its ``base``."""

    def __init__(self, base: Likelihood) -> None:
        self.base = base
        self.lower = base.lower
        self.upper = base.upper
        self.nonsmooth = base.nonsmooth
        self.rows = base.rows

    def scores(self, u: Array, data_index: Array) -> Array:
        return self.base.scores(u, data_index)

    def weights(self, data_index: Array) -> Array:
        return self.base.weights(data_index)


class Penalised(Modified):
    """One log-likelihood plus ``weight`` times another: a barrier, say."""

    def __init__(self, base: Likelihood, other: Likelihood, weight: float) -> None:
        super().__init__(base)
        self.other = other
        self.weight = weight
        self.cost = base.cost + other.cost

    def value(self, u: Array, data_index: Array) -> Array:
        total = self.base.value(u, data_index) + self.weight * self.other.value(u, data_index)
        return np.where(np.isnan(total), -np.inf, total)

    def gradient(self, u: Array, data_index: Array) -> Array:
        return self.base.gradient(u, data_index) + self.weight * self.other.gradient(u, data_index)

    def derivatives(self, u: Array, data_index: Array) -> tuple[Array, Array]:
        gradient, hessian = self.base.derivatives(u, data_index)
        added_gradient, added_hessian = self.other.derivatives(u, data_index)
        return gradient + self.weight * added_gradient, hessian + self.weight * added_hessian

    def curvature(self, u: Array, data_index: Array, basis: Array) -> Array:
        added = self.other.curvature(u, data_index, basis)
        return self.base.curvature(u, data_index, basis) + self.weight * added

    def noise(self, u: Array, data_index: Array) -> Array:
        return self.base.noise(u, data_index) + self.weight * self.other.noise(u, data_index)


@dataclass(frozen=True)
class Problem:
    """A batch of maximisations: for each, a data set and bounds (B, p).

    A coordinate whose two bounds are equal is fixed at that value.
    """

    likelihood: Likelihood
    data_index: Array
    lower: Array
    upper: Array

    @classmethod
    def of(cls, likelihood: Likelihood, data_index: Any = None) -> "Problem":
        """Maximise within the likelihood's own bounds; by default, once for each data set."""
        data_index = (
            np.arange(len(likelihood.lower))
            if data_index is None
            else np.asarray(data_index, np.intp)
        )
        return cls(
            likelihood, data_index, likelihood.lower[data_index], likelihood.upper[data_index]
        )

    def __len__(self) -> int:
        return len(self.data_index)

    def __getitem__(self, members: Any) -> "Problem":
        return Problem(
            self.likelihood, self.data_index[members], self.lower[members], self.upper[members]
        )

    @property
    def fixed(self) -> Array:
        """Marks the coordinates (B, p) that cannot move."""
        return self.lower == self.upper

    def nearest_bound(self, u: Array) -> tuple[Array, Array]:
        """Return the side (-1 or 1) of each coordinate's nearer bound, and the gap to it."""
        below = u - self.lower
        above = self.upper - u
        return np.where(above < below, 1, -1), np.minimum(below, above)

    def bound(self, side: Array) -> Array:
        """Return each coordinate's upper bound where ``side`` is positive, else its lower."""
        return np.where(side > 0, self.upper, self.lower)

    def fix(self, which: Array, u: Array) -> "Problem":
        """Fix the coordinates marked by ``which`` at their values in ``u``."""
        return replace(
            self, lower=np.where(which, u, self.lower), upper=np.where(which, u, self.upper)
        )

    def value(self, u: Array) -> Array:
        """Return the value at ``u`` (B, p), or at K points for each member (B, K, p)."""
        if u.ndim == 2:
            return self.likelihood.value(u, self.data_index)
        data_index = np.repeat(self.data_index, u.shape[1])
        flat = self.likelihood.value(u.reshape(len(data_index), u.shape[-1]), data_index)
        return flat.reshape(u.shape[:2])

    def outer_product(self, u: Array) -> Array:
        """Return the weighted sum of the outer products of the scores (B, p, p)."""
        scores = self.likelihood.scores(u, self.data_index)
        return (scores * self.likelihood.weights(self.data_index)[..., None]).mT @ scores
