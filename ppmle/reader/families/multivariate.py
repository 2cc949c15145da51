"""The multivariate densities that PyMC gets wrong, or gives in a form with no derivatives."""

from functools import reduce

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pytensor.tensor import TensorVariable

from ppmle.algebra.node import Node
from ppmle.algebra.primitives.tails import HALF_LOG_TWO_PI
from ppmle.algebra.views import reshape
from ppmle.reader.families.adjacency import Adjacency
from ppmle.reader.families.family import log
from ppmle.reader.families.kronecker import kronecker_log_density
from ppmle.reader.families.univariate import derived_by_pymc
from ppmle.reader.pytensor_ops import op_name
from ppmle.reader.tracing import Tracer

CORRECTED = ("ICARRV",)  # those whose value differs from PyMC's
_LARGEST_DENSE = 500  # the length of a vector whose covariance is written out


def multivariate_log_density(rv: TensorVariable, y: Node, tracer: Tracer) -> Node:
    """Return the log-density of a variable whose draws are vectors, matrices or series."""
    name = op_name(rv.owner.op)
    if name == "KroneckerNormalRV":
        if y.shape[-1] > _LARGEST_DENSE:
            mu, sigma, *factors = map(tracer, rv.owner.inputs[2:])
            return kronecker_log_density(y - mu, sigma * sigma, factors)
        rv = _kronecker_as_dense(rv, y.shape[-1])
    density = derived_by_pymc(pm.logp, rv, y, tracer)
    if name == "ICARRV":
        adjacency, sigma, _ = map(tracer, rv.owner.op.dist_params(rv.owner))
        return density + _icar_constant(adjacency.value, reshape(sigma, density.shape))
    return density


def _kronecker_as_dense(rv: TensorVariable, size: int) -> TensorVariable:
    """PyMC's density goes through eigenvectors, which have no derivative at a repeated value."""
    _rng, _size, mu, sigma, *factors = rv.owner.inputs
    covariance = reduce(pt.linalg.kron, factors) + sigma**2 * np.eye(size)
    return pm.MvNormal.dist(mu * np.ones(size), cov=covariance)


def _icar_constant(adjacency: np.ndarray, sigma: Node) -> Node:
    """Return what PyMC's ICAR density lacks, to integrate to one.

    The differences are normal with the precision L / σ², for the graph's Laplacian L.
    """
    graph = Adjacency(adjacency)
    # PyMC's own term is a density of the sum, which is √size times the length along the constants.
    constant = (graph.log_determinant + np.log(graph.size)) / 2
    return constant - (graph.size - graph.parts) * (log(sigma) + HALF_LOG_TWO_PI)
