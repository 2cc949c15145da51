"""Formulas that would lose their digits if they were evaluated as they are written."""

import numpy as np
import pytensor.tensor as pt
import pytest
from numpy.testing import assert_allclose
from scipy import special, stats

from ppmle.algebra.node import symbol
from ppmle.algebra.program import evaluate
from ppmle.reader.tracing import Tracer


@pytest.mark.parametrize(
    ("graph", "at", "expected"),
    [
        (lambda x: pt.log(1 - pt.sigmoid(x)), 800, -800),
        (lambda x: pt.log(pt.exp(x) / (1 + pt.exp(x))), -800, -800),
        (lambda x: pt.log(0.5 + 0.5 * pt.erf(x / np.sqrt(2))), -50, special.log_ndtr(-50)),
        (lambda x: pt.log1mexp(pt.log1mexp(-x)), 900, -900),
        (
            lambda x: pt.log(pt.gammaincc(1 / x, 0.5**x)),
            4096,
            np.log1p(-0.5 / special.gamma(1 + 1 / 4096)),
        ),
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
