"""Patterns, stacked copies and sparse Hessians, against an expression's dense derivatives."""

import numpy as np
import pytest

from ppmle.algebra import views
from ppmle.algebra.arithmetic import apply, where
from ppmle.algebra.derivatives import forward, gradient
from ppmle.algebra.node import constant, symbol, walk
from ppmle.algebra.passes.hessians import sparse_hessian
from ppmle.algebra.passes.sparsity import Sparsity, independent_groups
from ppmle.algebra.passes.stacking import stack
from ppmle.algebra.program import evaluate
from ppmle.algebra.reductions import cumsum, logsumexp, matmul, total

RNG = np.random.default_rng(0)
Z = symbol("z", (48,))
STEP = symbol("step", (48,))
GRID = views.reshape(Z, (16, 3))
FIRST = RNG.integers(30, size=200)
SECOND = RNG.integers(30, 48, size=200)
SPARSE = RNG.normal(size=(20, 48)) * (RNG.random((20, 48)) < 0.06)
LATER = views.subscript(Z, np.s_[1:])
EARLIER = views.subscript(Z, np.s_[:-1])
HOME, AWAY = np.indices((24, 24)).reshape(2, -1)  # each level meets every one, itself included
MIXED = matmul(views.reshape(Z, (24, 2)), constant(np.array([[1.0, 0.4], [-0.3, 2.0]])))
MATCHES = views.take(Z, HOME) - 0.5 * views.take(Z, AWAY)
CONTRASTS = np.eye(48)[HOME] - 0.5 * np.eye(48)[AWAY]


def curved(x):
    return apply("sin", x)


EXPRESSIONS = {
    "crossed": curved(views.take(Z, FIRST) + views.take(Z, SECOND)),
    "blocks": logsumexp(matmul(GRID, constant(RNG.normal(size=(3, 3)))), [1]),
    "transposed": curved(total(views.swap(GRID) * RNG.normal(size=(3, 16)), [0])),
    "indicators": curved(matmul(constant(SPARSE), views.reshape(Z, (48, 1)))),
    "chosen": curved(where(np.arange(47) % 2 == 0, LATER, EARLIER)),
    "series": total(curved(LATER - EARLIER)) - 2.0 * total(apply("square", Z)),
    "scattered": curved(views.scatter(Z, np.arange(48) // 8, (6,))),
    "cumulative": curved(cumsum(Z, 0)),
    "joined": curved(views.concat([total(Z), views.take(Z, FIRST)])),
    "bordered": curved(views.subscript(Z, np.s_[8:]) + total(views.subscript(Z, np.s_[:8]))),
    "paired": curved(MATCHES),
    "paired products": curved(views.take(curved(Z), HOME) * views.take(Z, AWAY)),
    "paired blocks": curved(views.take(MIXED, 2 * HOME) + views.take(curved(MIXED), 2 * AWAY + 1)),
    "paired and repeated": curved(views.take(MATCHES, np.arange(700) % len(HOME))),
    "paired by a design": curved(matmul(constant(CONTRASTS), views.reshape(Z, (48, 1)))),
}
POINT = RNG.normal(size=48)


def jacobian(node):
    moved = evaluate(forward([node], {Z: STEP}), {Z: POINT, STEP: np.eye(48)})[0]
    return moved.reshape(48, -1).T


@pytest.mark.parametrize("name", EXPRESSIONS)
def test_the_pattern_holds_every_dependence(name):
    found = Sparsity(Z)(EXPRESSIONS[name]).matrix().toarray()
    truth = jacobian(EXPRESSIONS[name]) != 0
    assert found[truth].all()
    if name != "cumulative":  # whose rule overstates
        assert (found == truth).all()


@pytest.mark.parametrize("name", EXPRESSIONS)
def test_the_sparse_hessian_is_the_dense_one(name):
    node = EXPRESSIONS[name]
    sparsity = Sparsity(Z)
    slope = gradient(node, Z)
    _, group, _ = independent_groups([sparsity(node)])
    rows, columns, entries = sparse_hessian([node], slope, group, sparsity)
    values = evaluate([entries], {Z: POINT})[0]
    found = np.diag(values[:48])
    found[rows, columns] = found[columns, rows] = values[48:]
    np.testing.assert_allclose(found, jacobian(slope), atol=1e-11)
    if name == "series":
        assert len(rows) == 47


@pytest.mark.parametrize("by_design", [False, True])
def test_the_hessian_of_paired_comparisons_does_not_grow_with_the_levels(by_design):
    def count_nodes(levels):
        z = symbol("z", (levels,))
        home, away = np.triu_indices(levels, 1)
        difference = views.take(z, home) - views.take(z, away)
        if by_design:
            design = np.eye(levels)[home] - np.eye(levels)[away]
            difference = matmul(constant(design), views.reshape(z, (levels, 1)))
        rows = [curved(difference), apply("square", z)]
        slope = gradient(rows[0], z) + gradient(rows[1], z)
        _, _, entries = sparse_hessian(rows, slope, np.zeros(levels, int), Sparsity(z))
        return len(walk([entries]))

    assert max(count_nodes(15), count_nodes(120)) < 30  # a colour for each level takes thousands


@pytest.mark.parametrize("name", EXPRESSIONS)
def test_a_stack_holds_each_copy(name):
    node = EXPRESSIONS[name]
    points = np.random.default_rng(1).normal(size=(3, 48))
    many = symbol("many", points.shape)
    found = evaluate(stack([node], {Z: many}), {many: points})[0]
    np.testing.assert_allclose(found, evaluate([node], {Z: points})[0], atol=1e-12)


def test_a_class_chosen_by_the_data_stays_within_its_row():
    classes = apply("minimum", symbol("data", (16,)), 2.0)
    pattern = Sparsity(Z)(views.take(GRID, 3.0 * np.arange(16) + classes))
    count, group, (rows,) = independent_groups([pattern])
    assert count == 16
    assert (group.reshape(16, 3) == rows[:, None]).all()
