"""Traced graphs against PyTensor's own values, and their derivatives against differences."""

import numpy as np
import pytensor
import pytensor.tensor as pt
import pytest
from numpy.testing import assert_allclose
from scipy import special, stats

from ppmle.algebra.arithmetic import apply
from ppmle.algebra.derivatives import forward, gradient
from ppmle.algebra.node import symbol
from ppmle.algebra.program import evaluate
from ppmle.algebra.reductions import scalar_total
from ppmle.reader.compat import no_compiler
from ppmle.reader.tracing import Tracer

POINTS = np.random.default_rng(0).uniform(0.15, 0.85, (3, 6))
MATRIX = np.random.default_rng(1).normal(size=(4, 6))
UNARY = """exp expm1 log log1p log2 log10 sqrt square sigmoid softplus abs sin cos tan arcsin arccos
    arctan sinh cosh tanh arcsinh arctanh erf erfc erfcx erfinv erfcinv gamma gammaln psi i0 i1 j0
    reciprocal"""


def spd(x):
    return pt.outer(x[:3], x[:3]) + pt.diag(x[3:])


def recursion(x):
    def step(shock, older, newer):
        return pt.tanh(x[0] * newer - x[1] * older + shock)

    taps = [{"initial": x[:2], "taps": [-2, -1]}]
    return pytensor.scan(step, sequences=[x], outputs_info=taps, return_updates=False)


GRAPHS = {
    **{name: getattr(pt, name) for name in UNARY.split()},
    "power": lambda x: x[:3] ** x[3:] + x[0] ** -2 + 2.0 ** x[1],
    "arctan2": lambda x: pt.arctan2(x[:3], x[3:]) + pt.arccosh(1 + x[:3]),
    "branches": lambda x: pt.switch(
        x > 0.5, pt.log(x - 0.5), pt.clip(x, 0.3, 0.4) * pt.maximum(x, x[0] / 2)
    ),
    "gammainc": lambda x: pt.log(pt.gammainc(5 * x[:3], x[3:])) + pt.gammaincc(x[0], 4 * x[3:]),
    "betainc": lambda x: pt.betainc(3 * x[:2], 2 * x[2:4], x[4:]),
    "tails": lambda x: (
        pt.log1mexp(pt.log(pt.sigmoid(9 * x)))
        + pt.log(1 - pt.exp(-x))
        + pt.log(0.5 + 0.5 * pt.erf(x))
    ),
    "logistic": lambda x: pt.log(1 / (1 + pt.exp(-x))) + pt.exp(x) / (1 + pt.exp(x)),
    "reductions": lambda x: (
        x.max() * x.min() + (x - 0.5).prod() + x.reshape((2, 3)).sum(0) * x.mean()
    ),
    "softmax": lambda x: pt.log(pt.special.softmax(x.reshape((2, 3)), axis=1)).T + pt.logsumexp(x),
    "cumsum": lambda x: pt.cumsum(x.reshape((3, 2)), axis=0) ** 2 + pt.cumprod(x)[-1],
    "dot": lambda x: pt.tanh(MATRIX @ x) + x @ x + (x.reshape((2, 3)) @ x.reshape((3, 2))).ravel(),
    "indexing": lambda x: x[[0, 0, 5]] * x[::-2] + x.reshape((2, 3))[[1, 0, 1], [2, 2, 0]],
    "mask": lambda x: x[np.arange(6) % 2 == 0] ** 3,
    "writing": lambda x: pt.set_subtensor(pt.inc_subtensor(x[[1, 1]], x[2:4] ** 2)[4:], x[0]) ** 2,
    "moving index": lambda x: x.reshape((2, 3))[:, (3 * x[:4]).astype("int64") - 1] ** 2,
    "joining": lambda x: pt.concatenate([pt.stack([x[0], 1.0]), pt.repeat(x[1:3], 2)]) ** 2,
    "cholesky": lambda x: pt.linalg.solve_triangular(pt.linalg.cholesky(spd(x)), x[:3], lower=True),
    "solve": lambda x: (
        pt.linalg.solve(spd(x), x[3:]) + pt.linalg.det(spd(x)) * pt.linalg.inv(spd(x))[0]
    ),
    "large solve": lambda x: pt.linalg.cho_solve(
        (
            pt.linalg.cholesky(pt.eye(18) + pt.outer(pt.tile(x, 3), pt.tile(x, 3)), lower=False),
            False,
        ),
        pt.tile(x, (2, 3)),
        b_ndim=1,
    ),
    "scan": recursion,
}


@pytest.mark.parametrize("name", GRAPHS)
def test_values_and_two_derivatives(name):
    x = pt.tensor("x", shape=(6,))
    u = symbol("u", (6,))
    v = symbol("v", (6,))
    with no_compiler():
        graph = GRAPHS[name](x)
        theirs = pytensor.function([x], graph)
        expected = [theirs(point) for point in POINTS]
    node = Tracer({x: u})(graph)
    assert_allclose(evaluate([node], {u: POINTS})[0], expected, 1e-10)

    total = scalar_total(apply("sin", node))
    slope = gradient(total, u)
    along = {u: POINTS, v: np.eye(6)[:, None]}

    def differenced(output):
        ahead, behind = (evaluate([output], {u: POINTS + h * along[v]})[0] for h in (1e-6, -1e-6))
        return (ahead - behind) / 2e-6

    assert_allclose(evaluate([slope], along)[0].T, differenced(total), 1e-5, 1e-6)
    for fuse in (True, False):
        first, second = evaluate(forward([total, slope], {u: v}, fuse=fuse), along)
        assert_allclose(first, differenced(total), 1e-5, 1e-6)
        assert_allclose(second, differenced(slope), 1e-4, 1e-3 if "inc" in name else 1e-5)


@pytest.mark.parametrize(
    ("graph", "at", "expected"),
    [
        (lambda x: pt.log(1 - pt.sigmoid(x)), 800, -800),
        (lambda x: pt.log(pt.exp(x) / (1 + pt.exp(x))), -800, -800),
        (lambda x: pt.log(0.5 + 0.5 * pt.erf(x / np.sqrt(2))), -50, special.log_ndtr(-50)),
        (lambda x: pt.log1mexp(pt.log1mexp(-x)), 900, -900),
        (lambda x: pt.log1mexp(pt.log(pt.gammainc(2, x))), 900, np.log(901) - 900),
        (
            lambda x: pt.log(pt.gammainc(200, x)),
            1,
            special.logsumexp(stats.poisson(1).logpmf(range(200, 230))),
        ),
    ],
)
def test_far_tails_keep_their_digits(graph, at, expected):
    x = pt.dscalar()
    u = symbol("u", ())
    assert_allclose(evaluate([Tracer({x: u})(graph(x))], {u: float(at)})[0], expected, 1e-12)
