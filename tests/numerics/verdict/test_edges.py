"""A coordinate that the likelihood cannot tell from its bound is on it, whatever the last bit."""

import numpy as np
import pytest

from ppmle.core.likelihood import EPS, Problem
from ppmle.core.status import BOUNDARY, OK, UNIDENTIFIED
from ppmle.numerics.verdict.elements import reported_point
from ppmle.numerics.verdict.judge import solve
from tests.numerics.catalogue.case import POSITIVE, REAL, normal
from tests.numerics.catalogue.formula import Formula
from tests.numerics.catalogue.problems import CASES

ON_A_BOUND_OF_ZERO = [
    case for case in CASES if "of_zero" in case.name or case.name == "mean_exactly_on_its_bound"
]
COPIES = 40


def perturbed(case):
    """Return a batch whose data differ from the case's by a few units in the last place."""
    likelihood = case.likelihood(COPIES)
    y = likelihood.data["y"]
    y *= 1 + EPS * np.random.default_rng(0).integers(-4, 5, y.shape)
    return Problem.of(likelihood)


@pytest.mark.parametrize("case", ON_A_BOUND_OF_ZERO, ids=lambda case: case.name)
@pytest.mark.parametrize("start", [None, 1e-18], ids=["from_afar", "from_1e-18"])
def test_the_status_does_not_hang_on_the_last_bit(case, start):
    problem = perturbed(case)
    first = np.tile(np.array(case.start, float), (COPIES, 1))
    if start is not None:
        first[:, :] = case.answer.point
        first[:, -1] = start
    solution = solve(problem, first)
    assert (solution.status == BOUNDARY).all()
    assert (reported_point(problem, solution)[:, -1] == 0).all()
    assert not solution.root[:, -1].any()


def solve_one(terms, y, bounds, start):
    likelihood = Formula(terms, {"y": np.array([y], float)}, bounds)
    return solve(Problem.of(likelihood), np.array([start], float))


@pytest.mark.parametrize(("bounds", "side"), [(POSITIVE, -1), ((-np.inf, 0), 1)])
def test_the_point_itself_is_moved_to_the_bound(bounds, side):
    y = [-side * 1e-18]
    solution = solve_one(lambda d, mean: normal(d.y, mean, 1), y, [bounds], y)
    assert solution.u[0, 0] == 0
    assert solution.direction[0, 0] == side


def test_a_tiny_value_that_the_data_determine_is_not_zero():
    solution = solve_one(lambda d, sd: normal(d.y, 0, sd), [-1e-18, 1e-18], [POSITIVE], [1])
    assert solution.status[0] == OK
    assert solution.u[0, 0] == pytest.approx(1e-18, rel=1e-9, abs=0)


def test_a_ridge_that_ends_next_to_a_bound_is_still_a_ridge():
    bounds = [REAL, POSITIVE]
    solution = solve_one(lambda d, a, b: normal(d.y, a + b, 1), [1, 3], bounds, [2, 1e-18])
    assert solution.status[0] == UNIDENTIFIED
