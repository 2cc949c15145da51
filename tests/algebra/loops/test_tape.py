"""A tape computes what NumPy does, whatever the operation."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from ppmle.algebra import views
from ppmle.algebra.arithmetic import apply, number
from ppmle.algebra.elimination import eliminate
from ppmle.algebra.loops.body import Body
from ppmle.algebra.loops.instructions import Instruction
from ppmle.algebra.loops.tape import write_tape
from ppmle.algebra.node import constant, make, symbol
from ppmle.algebra.primitives.primitive import ELEMENTWISE, Takes
from ppmle.algebra.program import Program, evaluate
from tests.algebra.primitives.test_rules import EXAMPLES, POINTS, X

TAPED = [name for name, node in EXAMPLES.items() if write_tape([node], [X]) is not None]
AWKWARD = [0.0, 1.0, -1.0, 0.5, -2.5, 3.0, 800.0, -800.0, np.inf, -np.inf]


def by_tape(node, x, points, *, absorbing=False):
    """Run an expression as the one step of a loop."""
    state = symbol("state", (node.size,))
    body = Body(views.flatten(number(node)), (state, x), (False, False))
    assert body.tape is not None
    loop = make("loop", [constant(0.0, state.shape), x], (2, node.size), body)
    return Program([loop], [x])(points, absorbing=absorbing)[0][:, 1]


def test_only_special_functions_and_foreign_code_lack_a_tape():
    lacking = {EXAMPLES[name].op for name in EXAMPLES.keys() - set(TAPED)}
    assert lacking - set(ELEMENTWISE) == {"opaque", "map", "loop", "ode"}
    assert not lacking & set(Instruction.__members__)


@pytest.mark.parametrize("name", TAPED)
def test_a_tape_matches_the_kernel(name):
    node = EXAMPLES[name]
    (expected,) = evaluate([views.flatten(number(node))], {X: POINTS})
    assert_allclose(by_tape(node, X, POINTS), np.broadcast_to(expected, (6, node.size)), 1e-13)


@pytest.mark.parametrize("absorbing", [False, True])
@pytest.mark.parametrize("name", [name for name in TAPED if name in ELEMENTWISE])
def test_a_tape_matches_the_kernel_at_zeros_and_infinities(name, absorbing):
    pair = symbol("pair", (2,))
    kinds = ELEMENTWISE[name].takes
    values = [views.take(pair, k % 2) for k in range(len(kinds))]
    node = apply(
        name, *(x if kind is Takes.NUMBER else apply("gt", x, 0) for x, kind in zip(values, kinds))
    )
    points = np.array([(a, b) for a in AWKWARD for b in AWKWARD])
    if name in ("mod", "gammaln"):  # the C library and NumPy differ at infinities, and so may we
        points = points[np.isfinite(points).all(1)]
    (expected,) = Program([number(node)], [pair])(points, absorbing=absorbing)
    assert_allclose(by_tape(node, pair, points, absorbing=absorbing)[:, 0], expected, 1e-13)


def test_zeros_and_ones_cost_no_instruction():
    x = symbol("x", (50, 1))
    shifted = make("matmul", [constant(np.eye(50, k=1)), x], x.shape)
    assert len(write_tape([shifted], [x]).code) == 0


def test_elimination_matches_lapack_even_with_a_zero_pivot():
    a = symbol("a", (4, 4))
    matrices = np.random.default_rng(0).normal(size=(20, 4, 4))
    matrices[:, 0, 0] = 0.0
    inverse, determinant = evaluate(eliminate(a, constant(np.eye(4))), {a: matrices})
    assert_allclose(inverse, np.linalg.inv(matrices), 1e-9, 1e-12)
    assert_allclose(determinant, np.linalg.det(matrices), 1e-10)
