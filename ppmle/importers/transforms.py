"""Transforms onto the constrained sets that PyMC has none for, in any number of batch axes.

Each Jacobian is that of the free elements of the declared value, which is Stan's convention.
"""

from typing import Any

import numpy as np
import pytensor.tensor as pt
from pymc.distributions import transforms
from pymc.logprob.transforms import Transform
from pytensor.tensor import TensorVariable


def _filled(x: TensorVariable, shape: tuple[int, int], places: Any) -> TensorVariable:
    """Return matrices with these values in these places, and zeros elsewhere."""
    source = np.zeros(shape, int)
    source[places] = 1 + np.arange(len(places[0]))
    return pt.concatenate([pt.zeros((*tuple(x.shape)[:-1], 1)), x], axis=-1)[..., source]


def _diagonal_of(x: TensorVariable, size: int) -> TensorVariable:
    return x[..., np.arange(size), np.arange(size)]


class CovarianceFactor(Transform):
    """A lower trapezoid with a positive diagonal, from its elements with the diagonal's logs."""

    name = "cholesky_cov"
    ndim_supp = 2

    def __init__(self, rows: int, columns: int) -> None:
        self.shape = (rows, columns)
        self.places = np.tril_indices(rows, 0, columns)
        self.on_diagonal = self.places[0] == self.places[1]

    def forward(self, value: TensorVariable, *inputs: Any) -> TensorVariable:
        x = value[..., self.places[0], self.places[1]]
        return pt.where(self.on_diagonal, pt.log(pt.where(self.on_diagonal, x, 1.0)), x)

    def backward(self, value: TensorVariable, *inputs: Any) -> TensorVariable:
        x = pt.where(self.on_diagonal, pt.exp(value * self.on_diagonal), value)
        return _filled(x, self.shape, self.places)

    def log_jac_det(self, value: TensorVariable, *inputs: Any) -> TensorVariable:
        return (value * self.on_diagonal).sum(-1)


class CorrelationFactor(Transform):
    """A lower triangle whose rows have length one, from each row divided by its last element.

    Row i has i free elements, and its Jacobian is Lᵢᵢ to the power i + 2.
    """

    name = "cholesky_corr"
    ndim_supp = 2

    def __init__(self, size: int) -> None:
        self.shape = (size, size)
        self.places = np.tril_indices(size, -1)

    def forward(self, value: TensorVariable, *inputs: Any) -> TensorVariable:
        rows, columns = self.places
        return value[..., rows, columns] / value[..., rows, rows]

    def backward(self, value: TensorVariable, *inputs: Any) -> TensorVariable:
        x = _filled(value, self.shape, self.places) + np.eye(self.shape[0])
        return x / pt.sqrt((x**2).sum(-1, keepdims=True))

    def log_jac_det(self, value: TensorVariable, *inputs: Any) -> TensorVariable:
        size = self.shape[0]
        return (pt.log(_diagonal_of(self.backward(value), size)) * (np.arange(size) + 2)).sum(-1)


class FactorSquared(Transform):
    """A covariance or a correlation matrix, L Lᵀ, from the coordinates of its factor."""

    name = "definite"
    ndim_supp = 2

    def __init__(self, factor: CovarianceFactor | CorrelationFactor) -> None:
        self.factor = factor

    def forward(self, value: TensorVariable, *inputs: Any) -> TensorVariable:
        return self.factor.forward(pt.linalg.cholesky(value))

    def backward(self, value: TensorVariable, *inputs: Any) -> TensorVariable:
        factor = self.factor.backward(value)
        return factor @ factor.mT

    def log_jac_det(self, value: TensorVariable, *inputs: Any) -> TensorVariable:
        size = self.factor.shape[0]
        log_diagonal = pt.log(_diagonal_of(self.factor.backward(value), size))
        own = (log_diagonal * np.arange(size - 1, -1, -1)).sum(-1)
        if isinstance(self.factor, CovarianceFactor):
            own = own + (log_diagonal + np.log(2)).sum(-1)
        return own + self.factor.log_jac_det(value)


class Stereographic(Transform):
    """A vector of length one, from its projection from the pole (0, ..., 0, -1)."""

    name = "sphere"
    ndim_supp = 1

    def forward(self, value: TensorVariable, *inputs: Any) -> TensorVariable:
        return value[..., :-1] / (1 + value[..., -1:])

    def backward(self, value: TensorVariable, *inputs: Any) -> TensorVariable:
        square = (value**2).sum(-1, keepdims=True)
        return pt.concatenate([2 * value, 1 - square], axis=-1) / (1 + square)

    def log_jac_det(self, value: TensorVariable, *inputs: Any) -> TensorVariable:
        return value.shape[-1] * (np.log(2) - pt.log1p((value**2).sum(-1)))


class SimplexColumns(Transform):
    """A matrix each of whose columns sums to one."""

    name = "simplex_columns"
    ndim_supp = 2

    def forward(self, value: TensorVariable, *inputs: Any) -> TensorVariable:
        return transforms.simplex.forward(value.mT)

    def backward(self, value: TensorVariable, *inputs: Any) -> TensorVariable:
        return transforms.simplex.backward(value).mT

    def log_jac_det(self, value: TensorVariable, *inputs: Any) -> TensorVariable:
        return transforms.simplex.log_jac_det(value).sum(-1)
