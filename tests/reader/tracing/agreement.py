"""Holds an expression to another's values, and its first two derivatives to differences."""

import numpy as np
import pytensor
from numpy.testing import assert_allclose

from ppmle.algebra.arithmetic import apply
from ppmle.algebra.derivatives import forward, gradient
from ppmle.algebra.node import symbol
from ppmle.algebra.program import evaluate
from ppmle.algebra.reductions import scalar_total
from ppmle.reader.compat import no_compiler

POINTS = np.random.default_rng(0).uniform(0.15, 0.85, (3, 6))
U = symbol("u", (6,))
STEP = 1e-5


def pytensor_values(x, graph):
    """Evaluate a graph of the vector ``x`` at each of the points."""
    with no_compiler():
        function = pytensor.function([x], graph, on_unused_input="ignore")
        return np.array([function(point) for point in POINTS], float)


def values(node):
    return np.broadcast_to(evaluate([node], {U: POINTS})[0], (len(POINTS), *node.shape))


def assert_derivatives(node):
    """Compare the reverse and both forward modes with fourth-order differences."""
    v = symbol("v", (6,))
    total = scalar_total(apply("arctan", node))
    slope = gradient(total, U)
    along = {U: POINTS, v: np.eye(6)[:, None]}

    def assert_close(found, output):
        def at(times):
            return evaluate([output], {U: POINTS + times * STEP * along[v]})[0]

        expected = (8 * (at(1) - at(-1)) - (at(2) - at(-2))) / (12 * STEP)
        assert np.isfinite(expected).all()
        assert_allclose(*np.broadcast_arrays(found, expected), 1e-5, 1e-5)

    assert_close(np.broadcast_to(evaluate([slope], along)[0], POINTS.shape).T, total)
    for fuse in (True, False):
        first, second = evaluate(forward([total, slope], {U: v}, fuse=fuse), along)
        assert_close(first, total)
        assert_close(second, slope)
