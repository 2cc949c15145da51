"""The density of multivariate rows that are partly missing.

Any part of a normal or Student t vector has the same family, with its part of the mean and of the
matrix. So each row's density is that of the values that it has.
"""

from collections.abc import Callable, Iterator

import numpy as np
import pymc as pm
import pytensor.tensor as pt

from ppmle.algebra.node import Node, constant
from ppmle.algebra.views import broadcast, positions, scatter, take
from ppmle.core.likelihood import Array
from ppmle.reader.families.densities import log_density
from ppmle.reader.pytensor_ops import op_name
from ppmle.reader.spec import Observed
from ppmle.reader.tracing import Check, trace

# From the last of a family's parameters, which are its mean and its matrix, and any before them.
FAMILIES: dict[str, Callable[..., pt.TensorVariable]] = {
    "MvNormalRV": lambda mean, matrix: pm.MvNormal.dist(mean, cov=matrix),
    "MvStudentTRV": lambda nu, mean, matrix: pm.MvStudentT.dist(nu, mu=mean, scale=matrix),
}
# Each pattern of gaps that is traced apart costs time. The rarer ones go together, by their length.
_MOST_PATTERNS = 8


def density_with_gaps(
    observed: Observed, known: dict[pt.TensorVariable, Node]
) -> tuple[Node, list[Check]]:
    """Do as ``log_density``, leaving out the values that are not ``present``."""
    assert observed.present is not None
    rv = observed.rv
    shape = observed.row_shape
    size = observed.values.shape[-1]
    traced = [trace(observed.name, x, known) for x in rv.owner.op.dist_params(rv.owner)]
    *others, mean, matrix = (node for node, _ in traced)
    checks = [check for _, own in traced for check in own]
    # Each row's own matrix, which is the same for all unless it has a batch axis.
    matrix_of_row = np.broadcast_to(positions(matrix.shape[:-2]), shape).ravel()

    total = constant(0.0, shape)
    for rows, columns in _blocks(observed.present.reshape(-1, size)):
        cells = size * rows[:, None] + columns
        own = matrix_of_row[rows, None, None] if matrix.size > size**2 else 0
        entries = size * (size * own + columns[..., :, None]) + columns[..., None, :]
        arguments = [take(broadcast(x, shape), rows) for x in others]
        arguments += [take(broadcast(mean, observed.values.shape), cells), take(matrix, entries)]
        given = {pt.tensor(dtype="float64", shape=x.shape): x for x in arguments}
        part = FAMILIES[op_name(rv.owner.op)](*given)
        density, own_checks = log_density(observed.name, part, take(known[rv], cells), given)
        total = total + scatter(density, rows, shape)
        checks += own_checks
    return total, checks


def _blocks(present: Array) -> Iterator[tuple[Array, Array]]:
    """Yield rows (r,) that have k values each, and where those are: (k,) if alike, else (r, k)."""
    patterns, which, counts = np.unique(present, axis=0, return_inverse=True, return_counts=True)
    commonest = np.argsort(-counts, kind="stable")[:_MOST_PATTERNS]
    for k in commonest:
        yield np.flatnonzero(which == k), np.flatnonzero(patterns[k])
    lengths = np.where(np.isin(which, commonest), 0, present.sum(1))
    for length in np.unique(lengths[lengths > 0]):
        rows = np.flatnonzero(lengths == length)
        yield rows, np.nonzero(present[rows])[1].reshape(len(rows), length)
