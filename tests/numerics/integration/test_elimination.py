"""The sparse factorisation, against dense linear algebra."""

import numpy as np
import pytest

from ppmle.numerics.integration.elimination import Elimination, Factor, TooDense

RNG = np.random.default_rng(0)
ROWS = np.arange(400)
# For each pattern: the number of variables, and the two ends of each link between them.
LINKS = {
    "diagonal": (5, ROWS[:0], ROWS[:0]),
    "pairs": (40, ROWS[:20], 20 + ROWS[:20]),
    "series": (300, ROWS[:299], ROWS[1:300]),
    "nested": (110, ROWS[:100], 100 + ROWS[:100] // 10),
    "sparsely crossed": (260, RNG.integers(200, size=400), RNG.integers(200, 260, size=400)),
    "fully crossed": (190, *np.array(list(np.ndindex(150, 40))).T + np.array([[0], [150]])),
    "dense": (40, *np.tril_indices(40, -1)),
    "irregular": (120, *RNG.integers(120, size=(2, 300))),
}


def matrices(name, count=2):
    """Return the plan, positive definite matrices with its pattern, and their entries' places."""
    size, first, second = LINKS[name]
    pattern = np.zeros((size, size), bool)
    pattern[first, second] = True
    below = np.tril(pattern | pattern.T, -1)
    rows, columns = np.nonzero(below)
    full = np.where(below, np.random.default_rng(1).normal(size=(count, size, size)), 0.0)
    full = full + full.mT
    # A dominant diagonal makes a matrix positive definite.
    full += (np.abs(full).sum(-1, keepdims=True) + 0.1) * np.eye(size)
    places = np.r_[np.arange(size), rows], np.r_[np.arange(size), columns]
    return Elimination(size, rows, columns), full, places


@pytest.mark.parametrize("name", LINKS)
def test_determinant_solution_and_inverse(name):
    plan, full, places = matrices(name)
    factor = Factor(plan, full[:, *places])
    b = np.random.default_rng(2).normal(size=(3, 2, plan.size))
    assert np.log(factor.pivots).sum(1) == pytest.approx(np.linalg.slogdet(full)[1], rel=1e-12)
    solution = np.linalg.solve(full, b[..., None])[..., 0]
    np.testing.assert_allclose(factor.solve(b), solution, rtol=1e-7)
    np.testing.assert_allclose(factor.inverse(), np.linalg.inv(full)[:, *places], atol=1e-12)


@pytest.mark.parametrize("name", LINKS)
def test_a_complex_step_differentiates_the_inverse(name):
    plan, (matrix, change), places = matrices(name)
    real = Factor(plan, matrix[None, *places])
    stepped = Factor(plan, (matrix + 1e-40j * change)[None, *places], real).inverse()[0]
    inverse = np.linalg.inv(matrix)
    derivative = -(inverse @ change @ inverse)
    np.testing.assert_allclose(stepped.imag / 1e-40, derivative[places], rtol=1e-6)


@pytest.mark.parametrize("name", ["series", "dense"])
def test_an_indefinite_matrix_is_marked_and_still_points_uphill(name):
    plan, full, places = matrices(name)
    full[0, 3, 3] = -1.0
    factor = Factor(plan, full[:, *places])
    gradient = np.ones((2, plan.size))
    assert (factor.pivots > 0).all(1).tolist() == [False, True]
    assert (factor.solve(gradient).sum(1) > 0).all()


def series_plan(length):
    return Elimination(length, np.arange(1, length), np.arange(length - 1))


def test_the_work_for_a_series_grows_linearly():
    short = series_plan(5000)
    long = series_plan(50_000)
    assert long.cost < 12 * short.cost
    assert len(long.rounds) < 30


def test_a_hopeless_crossing_is_refused_before_it_fills_in():
    first, second = np.unique(np.random.default_rng(0).integers(15_000, size=(2, 150_000)), axis=1)
    with pytest.raises(TooDense, match="the limit is 5,000"):
        Elimination(30_000, 15_000 + first, second)


def test_a_core_too_large_is_refused(monkeypatch):
    monkeypatch.setattr("ppmle.numerics.integration.elimination.LARGEST_CORE", 30)
    with pytest.raises(TooDense, match="it has 40 values"):
        Elimination(40, *np.tril_indices(40, -1))


@pytest.mark.parametrize("name", LINKS)
def test_the_root_of_the_inverse(name):
    plan, (matrix, _), places = matrices(name)
    root = Factor(plan, matrix[None, *places]).root_times(np.eye(len(matrix))[:, None])[:, 0].T
    np.testing.assert_allclose(root @ root.T @ matrix, np.eye(len(matrix)), atol=1e-9)
