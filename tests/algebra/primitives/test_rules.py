"""Each rule of every primitive, against what the primitive's own kernel computes.

An example applies one primitive to parts of a vector of 12 numbers. An elementwise primitive gets
one without being listed; any other must be added to ``LISTED``.
"""

from functools import cache, partial
from itertools import combinations

import numpy as np
import pytest
from numpy.testing import assert_allclose

from ppmle.algebra import views
from ppmle.algebra.arithmetic import apply, number, where
from ppmle.algebra.derivatives import forward, reverse
from ppmle.algebra.intervals import limits
from ppmle.algebra.loops.recursion import Recursion
from ppmle.algebra.loops.systems import solve_equation
from ppmle.algebra.node import constant, make, symbol
from ppmle.algebra.passes.sparsity import Sparsity
from ppmle.algebra.passes.stacking import stack
from ppmle.algebra.primitives.primitive import ELEMENTWISE, PRIMITIVES, Monotone, Switch, Takes
from ppmle.algebra.program import Program, evaluate
from ppmle.algebra.rebuilding import rebuild, substitute
from ppmle.algebra.reductions import cumsum, every, largest, logsumexp, matmul, total
from ppmle.algebra.rounding import rounding_error
from ppmle.algebra.triangles import cholesky, solve

SIZE = 12
X = symbol("x", (SIZE,))
POINTS = np.random.default_rng(0).uniform(0.15, 0.85, (6, SIZE))
POINT = POINTS[0]


def part(start, *shape):
    return views.take(X, start + views.positions(shape))


class Doubling:
    """A foreign function: twice the running sums along the last axis."""

    def __call__(self, x):
        return 2 * np.cumsum(x, -1)

    def vjp(self, node, position, weight):
        return 2.0 * cumsum(weight, -1, backwards=True)

    def core_ranks(self, position):
        return 1, 1


def recursion(*, backwards=False):
    """Two states that feed each other, and read a row and a shared number at each step."""
    steps = Recursion(3, backwards=backwards)
    state = steps.state(part(0, 2))
    shock = steps.row(part(2, 3, 2))
    steps.solve({state: apply("tanh", views.take(state, [1, 0]) * part(8) + shock * state)})
    return steps.history(state)


def decay(t, y, theta):
    return views.take(theta, 0) * apply("sin", t) - views.take(theta, 1) * y * views.take(y, [1, 0])


ROW = symbol("row", (2,))
DOUBLED = make("opaque", [ROW * part(8, 2)], (2,), Doubling())
GRID = part(0, 3, 4)
CLASSES = apply("rint", part(8, 4))  # class numbers, which make positions that vary
IS_LOW = apply("gt", 0.5, part(0, 4))
WITH_ZEROS = np.array([[1.0, 0.0, -2.0], [0.0, 3.0, 0.0]])

# Each is named for its primitive, and then for whatever sets it apart.
LISTED = {
    "symbol": X,
    "constant": constant([1.0, -2.0]),
    "reshape": views.reshape(X, (3, 4)),
    "broadcast": views.broadcast(part(0, 3, 1), (2, 3, 4)),
    "transpose": views.transpose(part(0, 2, 3, 2), [2, 0, 1]),
    "take": views.take(X, [[3, 3], [0, 7]]),
    "take a slice": part(2, 5),
    "take at varying positions": views.take(part(0, 4), CLASSES),
    "scatter": views.scatter(part(0, 4), [2, 0, 2, 5], (2, 3)),
    "scatter to distinct positions": views.scatter(part(0, 3), [4, 0, 2], (5,)),
    "scatter to varying positions": views.scatter(part(0, 4), CLASSES, (4,)),
    "concat": views.concat([part(4, 3), constant([1.0, 2.0]), part(0, 2)]),
    "sum": total(GRID, [0]),
    "inner": total(part(0, 3, 3) * part(9, 1, 3), [1]),
    "inner along a long axis": total(X * np.arange(SIZE)),
    "max": largest(GRID, [1]),
    "all": every(apply("gt", GRID, 0.3), [0]),
    "logsumexp": logsumexp(GRID, [1]),
    "cumsum": cumsum(GRID, 0),
    "cumsum backwards": cumsum(GRID, 1, backwards=True),
    "matmul": matmul(part(0, 2, 3), part(6, 3, 2)),
    "matmul by a constant on the left": matmul(constant(WITH_ZEROS), GRID),
    "matmul by a constant on the right": matmul(part(0, 2, 3, 2), constant(WITH_ZEROS)),
    "solve": solve(part(0, 3, 3) + np.eye(3), part(9, 3, 1), lower=True),
    "solve upper": solve(part(0, 2, 2, 2) + np.eye(2), part(8, 2, 2), lower=False),
    "solve large": solve(constant(np.tri(13)), views.scatter(X, range(SIZE), (13, 1)), lower=True),
    "cholesky": cholesky(part(0, 3, 3) + 2 * np.eye(3)),
    "opaque": make("opaque", [part(0, 6, 2)], (6, 2), Doubling()),
    "map": stack([DOUBLED], {ROW: part(0, 3, 2)})[0],
    "loop": recursion(),
    "loop backwards": recursion(backwards=True),
    "ode": solve_equation(decay, part(0, 2), part(2, 2), [0.0, 0.5, 2.0]).args[0],
    "arccosh": apply("arccosh", 1.0 + part(0, 4)),
    "log1mexp": apply("log1mexp", -part(0, 4)),
    "polygamma": apply("polygamma", 2.0, part(0, 4)),
    "float": number(IS_LOW),
    "mul by a constant": part(0, 2, 3) * WITH_ZEROS,
    "where by a constant": where(WITH_ZEROS > 0, part(0, 2, 3), part(6, 2, 3)),
}


def elementwise_example(name):
    args = []
    for k, kind in enumerate(ELEMENTWISE[name].takes):
        values = part(4 * k, 4)
        args.append(apply("gt", values, 0.5) if kind is Takes.TRUTH else values)
    return apply(name, *args)


EXAMPLES = {name: elementwise_example(name) for name in ELEMENTWISE if name not in LISTED} | LISTED
each_example = pytest.mark.parametrize("name", EXAMPLES)

# These rounding rules only approximate the linearised variance, to within these factors.
ROUNDING_FACTORS = {"cholesky": 2.0, "loop": 4.0}


@cache
def program(name):
    return Program([number(EXAMPLES[name])], [X])


def values(name, points):
    """Return the example at some points (..., 12), flat."""
    batch = points.shape[:-1]
    node = EXAMPLES[name]
    (found,) = program(name)(points)
    return np.broadcast_to(found, batch + node.shape).reshape(*batch, node.size)


@cache
def jacobian(name):
    steps = 1e-6 * np.eye(SIZE)
    return (values(name, POINT + steps) - values(name, POINT - steps)).T / 2e-6


def derivative(name):
    """Return what the rules should give, which is the Jacobian unless it is frozen."""
    return np.zeros_like(jacobian(name)) if name == "frozen" else jacobian(name)


def test_every_primitive_has_an_example():
    for name, node in EXAMPLES.items():
        assert node.op == name.split()[0]
    assert {node.op for node in EXAMPLES.values()} == set(PRIMITIVES)


@each_example
def test_a_batch_is_its_members_one_by_one(name):
    singly = np.array([values(name, point) for point in POINTS])
    assert np.isfinite(singly).all()
    assert_allclose(values(name, POINTS.reshape(2, 3, SIZE)).reshape(singly.shape), singly, 1e-13)
    assert_allclose(program(name)(POINT, absorbing=True)[0].ravel(), singly[0], 1e-13)


@each_example
def test_rebuilding_gives_the_same_node(name):
    node = EXAMPLES[name]
    assert rebuild(node, node.args) is node
    assert PRIMITIVES[node.op].cost(node) >= 0


@each_example
@pytest.mark.parametrize("fuse", [True, False])
def test_the_jvp_matches_differences(name, fuse):
    node = EXAMPLES[name]
    direction = symbol("direction", X.shape)
    (tangent,) = forward([node], {X: direction}, fuse=fuse)
    assert tangent.shape == node.shape
    (found,) = evaluate([tangent], {X: POINT, direction: np.eye(SIZE)})
    found = np.broadcast_to(found, (SIZE, *node.shape)).reshape(SIZE, node.size)
    assert_allclose(found.T, derivative(name), 1e-6, 1e-8)


@each_example
def test_the_vjp_matches_differences(name):
    node = EXAMPLES[name]
    weight = symbol("weight", node.shape)
    units = np.eye(node.size).reshape(node.size, *node.shape)
    (found,) = evaluate(reverse([(node, weight)], [X]), {X: POINT, weight: units})
    assert_allclose(np.broadcast_to(found, (node.size, SIZE)), derivative(name), 1e-6, 1e-8)


@each_example
def test_a_stack_holds_each_copy_whichever_arguments_are_shared(name):
    node = EXAMPLES[name]
    varying = [arg for arg in node.args if arg.symbols] or [X]
    for count in range(1, len(varying) + 1):
        for chosen in combinations(varying, count):
            each = evaluate(chosen, {X: POINTS})
            (stacked,) = stack([node], {arg: constant(x) for arg, x in zip(chosen, each)})
            assert stacked.shape == (len(POINTS), *node.shape)
            (expected,) = evaluate([node], {X: POINT} | dict(zip(chosen, each)))
            (found,) = evaluate([stacked], {X: POINT})
            assert_allclose(found, np.broadcast_to(expected, stacked.shape), 1e-13)


@each_example
@pytest.mark.parametrize("ends", [(0.15, 0.85), (0.0, 4.0), (-3.0, 2.0), (-3.0, -0.5)])
def test_the_interval_holds_every_value(name, ends):
    rng = np.random.default_rng(1)
    points = np.r_[rng.uniform(*ends, (20, SIZE)), rng.choice(ends, (20, SIZE))]
    found = values(name, points)
    found = found[~np.isnan(found)]
    low, high = limits(EXAMPLES[name], {X: ends})
    assert ((low <= found) & (found <= high)).all()
    if name in ELEMENTWISE:
        low, high = ELEMENTWISE[name].open_range
        found = found[np.isfinite(found)]
        assert ((low < found) & (found < high)).all()


@each_example
def test_the_pattern_holds_every_dependence(name):
    pattern = Sparsity(X)(EXAMPLES[name]).matrix().toarray()
    # Large moves show the dependences that have no derivative, too.
    for point, other in combinations(POINTS[:4], 2):
        moved = np.where(np.eye(SIZE, dtype=bool), other, point)
        changed = ~np.isclose(values(name, moved), values(name, point), 1e-12, 0)
        assert pattern[changed.T].all()


@each_example
def test_rounding_error_is_inherited(name):
    """Adding and subtracting a large number gives each element of x a large error of its own."""
    node = EXAMPLES[name]
    noisy = (X + 1e6) - 1e6
    errors = [rounding_error(x, X) for x in (noisy, *substitute([node], {X: noisy}))]
    given, found = evaluate(errors, {X: POINT})
    found = found.ravel() / given.mean()
    expected = np.linalg.norm(jacobian(name), axis=1)
    factor = ROUNDING_FACTORS.get(node.op, 1.001)
    assert (expected / factor <= found).all()
    assert (found <= expected * factor + 1e-4).all()


@pytest.mark.parametrize("name", ELEMENTWISE)
def test_a_monotone_function_never_turns(name):
    primitive = ELEMENTWISE[name]
    grids = {
        Monotone.ALWAYS: np.linspace(-5, 5, 101),
        Monotone.IF_POSITIVE: np.linspace(0.01, 5, 101),
    }
    for position, claim in enumerate(primitive.monotone):
        if claim in grids:
            args = [0.7] * len(primitive.takes)
            args[position] = grids[claim]
            changes = np.diff(apply(name, *args).value)
            assert (changes >= 0).all() or (changes <= 0).all()


@each_example
def test_a_step_function_has_no_derivative(name):
    if PRIMITIVES[EXAMPLES[name].op].switch in (Switch.STEP, Switch.POINT):
        assert not jacobian(name).any()


def test_nothing_is_assumed_of_a_plain_function():
    node = make("opaque", [X], X.shape, partial(np.flip, axis=-1))
    assert limits(node, {X: (0.0, 1.0)}) == (-np.inf, np.inf)
    assert Sparsity(X)(node).matrix().toarray().all()
    assert np.isinf(evaluate([rounding_error(node, X)], {X: POINT})[0]).all()
    with pytest.raises(TypeError, match="not differentiated"):
        reverse([(node, constant(1.0))], [X])
