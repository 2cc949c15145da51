"""The densities of variables whose elements are tied: sums of zero, and Cholesky factors."""

from math import isqrt, prod

import numpy as np

from ppmle.description import expressions as ex
from ppmle.description.expressions import Expr
from ppmle.description.parsing import parse
from ppmle.description.records import Addend, Named
from ppmle.reader.describing.distributions import distribution
from ppmle.reader.describing.tensors import Translator
from ppmle.reader.pytensor_ops import op_name
from ppmle.reader.spec import Variable


def tied_terms(variable: Variable, translate: Translator) -> list[Addend]:
    """Describe the density of such a variable, or return no terms if it is another kind."""
    node = variable.rv.owner
    name = variable.name
    x = translate(variable.rv)
    match op_name(node.op):
        case "ZeroSumNormalRV":
            *_, sigma, _shape = node.inputs
            return [_zero_sum(name, x, translate(sigma), node.op.ndim_supp)]
        case "LKJCorrRV" if x.ndim == 2:
            rows = np.arange(x.shape[0])
            diagonal = ex.gather(x, rows * (len(rows) + 1))
            eta = translate(node.inputs[-1])
            return [Addend(name, diagonal, Named("lkj", (eta, _row_numbers(len(rows)))))]
        case "_LKJCholeskyCovRV" if x.ndim == 1:
            *_, eta, sd_dist = node.inputs
            diagonal, sd = _diagonal_and_lengths(x)
            shape = Named("lkj_covariance", (translate(eta), _row_numbers(sd.shape[0]), sd))
            scales = distribution(sd_dist, translate)
            return [Addend(name, diagonal, shape), Addend(f"{name} sd", sd, scales)]
    return []


def _zero_sum(name: str, x: Expr, sigma: Expr, axes: int) -> Addend:
    batch = x.shape[:-axes]
    tied = x.shape[-axes:]
    rank = ex.number(prod(n - 1 for n in tied))
    scale = ex.reshape(sigma, sigma.shape[:-axes])
    return Addend(name, ex.reshape(x, (*batch, prod(tied))), Named("zero_sum", (scale, rank)))


def _row_numbers(count: int) -> Expr:
    return ex.data(np.arange(count, dtype=float), "row number")


def _diagonal_and_lengths(packed: Expr) -> tuple[Expr, Expr]:
    """Return the diagonal of a triangle that is packed by rows, and the length of each row."""
    side = isqrt(2 * packed.shape[0])
    rows, columns = np.tril_indices(side)
    members = ex.data(1.0 * (np.arange(side)[:, None] == rows), "row members")
    lengths = parse("sqrt(members @ x ** 2)", {"members": members, "x": packed})
    return ex.gather(packed, np.flatnonzero(rows == columns)), lengths
