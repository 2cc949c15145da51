"""Log-densities of random matrices, on the declared scale and with their constants."""

import numpy as np
import pytensor.tensor as pt
from pytensor.tensor import TensorVariable


def _log_diagonal(x: TensorVariable) -> TensorVariable:
    return pt.log(pt.diagonal(x, axis1=-2, axis2=-1))


def _lkj_constant(eta: TensorVariable, size: TensorVariable) -> TensorVariable:
    """The log of the normalising constant, from Lewandowski, Kurowicka and Joe (2009)."""
    k = pt.arange(1, size)
    beta = eta[..., None] + (k - 1) / 2
    log_beta = 2 * pt.gammaln(beta) - pt.gammaln(2 * beta)
    return (k * ((2 * beta - 1) * np.log(2) + log_beta)).sum(-1)


def lkj_cholesky(factor: TensorVariable, eta: TensorVariable) -> TensorVariable:
    size = factor.shape[-1]
    powers = size - pt.arange(size) - 3 + 2 * eta[..., None]
    return (powers * _log_diagonal(factor))[..., 1:].sum(-1) - _lkj_constant(eta, size)


def lkj(matrix: TensorVariable, eta: TensorVariable) -> TensorVariable:
    log_determinant = 2 * _log_diagonal(pt.linalg.cholesky(matrix)).sum(-1)
    return (eta - 1) * log_determinant - _lkj_constant(eta, matrix.shape[-1])


def _wishart_part(top: TensorVariable, nu: TensorVariable, base: TensorVariable) -> TensorVariable:
    """What both Wisharts share: (ν log|B⁻¹T| - tr B⁻¹T) / 2, less the constant."""
    size = top.shape[-1]
    ratio = pt.linalg.solve_triangular(
        pt.linalg.cholesky(base), pt.linalg.cholesky(top), lower=True
    )
    log_gamma = pt.gammaln((nu[..., None] - pt.arange(size)) / 2).sum(-1)
    constant = log_gamma + size * (size - 1) / 4 * np.log(np.pi) + nu * size / 2 * np.log(2)
    return nu * _log_diagonal(ratio).sum(-1) - (ratio**2).sum((-2, -1)) / 2 - constant


def _volume(x: TensorVariable) -> TensorVariable:
    return (x.shape[-1] + 1) * _log_diagonal(pt.linalg.cholesky(x)).sum(-1)


def wishart(x: TensorVariable, nu: TensorVariable, scale: TensorVariable) -> TensorVariable:
    return _wishart_part(x, nu, scale) - _volume(x)


def inverse_wishart(x: TensorVariable, nu: TensorVariable, scale: TensorVariable) -> TensorVariable:
    return _wishart_part(scale, nu, x) - _volume(x)
