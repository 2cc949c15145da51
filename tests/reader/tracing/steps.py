"""One use of every Op that is translated, on two 2 × 3 tensors of numbers between 0.1 and 0.9."""

from functools import partial

import numpy as np
import pytensor
import pytensor.scalar as ps
import pytensor.tensor as pt
from pytensor.compile.builders import OpFromGraph
from pytensor.raise_op import Assert
from pytensor.tensor.xlogx import xlogx, xlogy0

MATRIX = np.random.default_rng(1).normal(size=(4, 6))
UNARY = """neg sqrt square reciprocal exp exp2 expm1 log log2 log10 log1p sigmoid softplus sin cos
    tan arcsin arccos arctan sinh cosh tanh arcsinh arctanh erf erfc erfcx erfinv erfcinv gamma
    gammaln psi i0 i1 j0 identity"""
STEPPED = "abs sign floor ceil trunc round_half_to_even round_half_away_from_zero"
BINARY = "add sub mul true_div pow arctan2 maximum minimum logaddexp second"
COMPARISONS = "lt le gt ge eq neq"
REDUCTIONS = "sum prod max min mean var logsumexp"


def positive_definite(a, b):
    return a.T @ a + pt.diag(b[0])


def factor(a, b, **options):
    return pt.linalg.cholesky(positive_definite(a, b), **options)


def recursion(a, b):
    def step(shock, older, newer):
        return pt.tanh(b[0, 0] * newer - b[0, 1] * older + shock)

    taps = [{"initial": b[1, :2], "taps": [-2, -1]}]
    return pytensor.scan(step, sequences=[a.ravel()], outputs_info=taps, return_updates=False)


def systems(a, b):
    def step(row, matrix):
        solved = pt.linalg.solve(matrix, row) + pt.linalg.solve(matrix, row, assume_a="pos")
        return pt.linalg.inv(matrix) + pt.outer(solved, solved) / pt.linalg.det(matrix) + pt.eye(3)

    start = [positive_definite(a, b) + pt.eye(3)]
    return pytensor.scan(step, sequences=[a], outputs_info=start, return_updates=False)


def composite(a, b):
    x = ps.float64()
    y = ps.float64()
    return pt.elemwise.Elemwise(ps.Composite([x, y], [ps.exp(x) * y]))(a, b)


def inner_graph(a, b):
    x = a.type()
    y = b.type()
    return OpFromGraph([x, y], [x * y.sum()])(a, b)


def large_solve(a, b):
    column = pt.tile(a.ravel(), 3)
    upper = pt.linalg.cholesky(pt.eye(18) + pt.outer(column, column), lower=False)
    return pt.linalg.cho_solve((upper, False), pt.tile(b.ravel(), (2, 3)), b_ndim=1)


def by_name(names, use):
    return {name: partial(use, getattr(pt, name)) for name in names.split()}


STEPS = {
    **by_name(UNARY, lambda op, a, b: op(a)),
    **by_name(STEPPED, lambda op, a, b: op(7 * a - 3.3) * b),
    **by_name(BINARY, lambda op, a, b: op(a, b[0] + 0.01)),
    **by_name(COMPARISONS, lambda op, a, b: pt.switch(op(a, b + 0.01), a, b**2)),
    **by_name(REDUCTIONS, lambda op, a, b: op(a - 0.45, axis=0) + op(b) * op(a, axis=-1)[0]),
    "least": lambda a, b: pt.math.Min(axis=(1,))(a),
    "arccosh": lambda a, b: pt.arccosh(1 + a),
    "log1mexp": lambda a, b: pt.log1mexp(-a),
    "mod": lambda a, b: (7 * a - 3.3) % (b + 0.013) + (7 * a - 3.3) // (b + 0.013),
    "clip": lambda a, b: pt.clip(a, 0.31, b + 0.33),
    "logic": lambda a, b: (
        a * (((a > 0.51) & (b < 0.61)) | ~(a > 0.31)) + pt.xor(a > 0.41, b > 0.41)
    ),
    "any": lambda a, b: a * (a > 0.71).any(axis=0) + b * (b > 0.21).all(),
    "non-finite": lambda a, b: (
        a * pt.isnan(pt.sqrt(a - 0.51)) + b * pt.isinf(1 / pt.floor(2.1 * b))
    ),
    "cast": lambda a, b: (70 * a - 30.13).astype("int8") * b / 10,
    "xlogy": lambda a, b: xlogx(a) + xlogy0(a, b),
    "polygamma": lambda a, b: pt.polygamma(2, 1 + a) + pt.tri_gamma(1 + b),
    "bessel": lambda a, b: pt.iv(1.5, a) + pt.ive(0.5, b),
    "gammainc": lambda a, b: pt.log(pt.gammainc(5 * a, b)) + pt.gammaincc(a, 4 * b),
    "betainc": lambda a, b: pt.betainc(3 * a[0], 2 * a[1], b),
    "tails": lambda a, b: (
        pt.log1mexp(pt.log(pt.sigmoid(9 * a)))
        + pt.log(1 - pt.exp(-b))
        + pt.log(0.5 + 0.5 * pt.erf(a))
    ),
    "logistic": lambda a, b: pt.log(1 / (1 + pt.exp(-a))) + pt.exp(b) / (1 + pt.exp(b)),
    "composite": composite,
    "scalar": lambda a, b: pt.tensor_from_scalar(ps.exp(pt.scalar_from_tensor(a[0, 1]))) * b,
    "long product": lambda a, b: pt.tile((0.9 + a / 5) * pt.sign(b - 0.51), (7, 1)).prod(),
    "softmax": lambda a, b: pt.special.softmax(a, axis=1) + pt.special.log_softmax(b, axis=0),
    "cumulative": lambda a, b: pt.cumsum(a, axis=1) + pt.cumprod(b, axis=0) + pt.cumsum(a)[-2],
    "dot": lambda a, b: MATRIX @ a.ravel() + pt.dot(a[0], b[1]) + pt.dot(a, b.T).ravel(),
    "batched dot": lambda a, b: a[:, :, None] @ b[:, None, :],
    "slices": lambda a, b: a[::-1, 1:] * b[-1, :2] + a[0, -1],
    "indices": lambda a, b: a.ravel()[[0, 0, 5]] * b[[1, 0, 1], [2, 2, 0]] + a[:, [2, 2, 1]],
    "mask": lambda a, b: a[np.eye(2, 3) == 0],
    "moving index": lambda a, b: a[:, (2.9 * b[0]).astype("int64") - 1],
    "set": lambda a, b: a[:, 1:].set(b[0, :2]) * a[[1, 0], [0, 2]].set(b[0, 0]),
    "increment": lambda a, b: a[0].inc(b[1]) * a[[1, 1]].inc(b**2),
    "join": lambda a, b: pt.concatenate([pt.stack([a[0, 0], 1.0]), pt.repeat(b[1], 2)]),
    "split": lambda a, b: pt.split(a, [1, 2], n_splits=2, axis=1)[1] * pt.diagonal(b, 1),
    "fill": lambda a, b: pt.broadcast_to(a[0], (2, 2, 3)) * pt.empty((2, 3))[:].set(b),
    "shape": lambda a, b: (
        pt.specify_shape(a[: pytensor.shared(2)], (2, 3)).reshape((-1, 2)).T * b.shape[1]
    ),
    "sort": lambda a, b: pt.sort(a + np.arange(3) / 101, axis=1) * b,
    "assert": lambda a, b: Assert("positive")(a, (b > 0).all()),
    "inner graph": inner_graph,
    "ifelse": lambda a, b: pytensor.ifelse(a[0, 0] > 0.51, pt.exp(a), a * b),
    "scan": recursion,
    "scan of small systems": systems,
    "cholesky": lambda a, b: factor(a, b) + factor(b, a, lower=False),
    "triangular": lambda a, b: pt.linalg.solve_triangular(factor(a, b), b.T, lower=True),
    "solve": lambda a, b: pt.linalg.solve(positive_definite(a, b), b[1]),
    "inverse": lambda a, b: (
        pt.linalg.det(positive_definite(a, b)) * pt.linalg.inv(positive_definite(a, b))
    ),
    "large solve": large_solve,
}
