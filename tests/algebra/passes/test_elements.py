"""Single elements of expressions, and the monotone functions that are peeled off them."""

import numpy as np
from numpy.testing import assert_allclose

from ppmle.algebra.arithmetic import apply
from ppmle.algebra.node import constant, symbol, walk
from ppmle.algebra.passes.elements import element, peel
from ppmle.algebra.program import evaluate
from ppmle.algebra.reductions import matmul
from ppmle.algebra.views import reshape, take

U = symbol("u", (3,))
POINT = np.array([0.3, -1.2, 0.8])


def test_one_element_of_a_prediction_computes_no_other():
    design = constant(np.random.default_rng(0).normal(size=(50, 3)))
    mean = reshape(apply("exp", matmul(design, reshape(U, (3, 1)))), (50,))
    one = element(mean, 17)
    found, expected = evaluate([one, mean], {U: POINT})
    assert_allclose(found, expected[17])
    assert max(node.size for node in walk([one])) == 3


def test_a_function_that_may_turn_is_peeled_only_where_its_argument_is_positive():
    scale = take(U, 0)
    node = 1.0 / (2.0 * apply("square", scale))
    inner, outer = peel(node, U, np.zeros(3))
    assert inner is scale
    assert_allclose(outer(np.array([0.5, 2.0])), [2.0, 0.125])
    inner, _ = peel(node, U, np.full(3, -np.inf))
    assert inner is apply("square", scale)
