"""Every problem of the catalogue, through every search path."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from ppmle.core.likelihood import Problem
from ppmle.core.status import Status
from ppmle.numerics.verdict.elements import reported_point
from tests.numerics.catalogue.paths import paths_for
from tests.numerics.catalogue.problems import CASES


def runs():
    for case in CASES:
        for path in paths_for(case):
            yield pytest.param(case, path, id=f"{case.name}-{path}")


def check(case, path, solution):
    """Insist that every member of the solution is the right answer."""
    answer = case.answer
    if path == "solve" and case.local is not None:
        answer = case.local
    assert {Status.from_code(code) for code in solution.status} == {answer.status}
    if answer.loglik is not None:
        assert (solution.unbounded == (answer.loglik == np.inf)).all()
    if answer.loglik is not None and answer.loglik < np.inf:
        assert_allclose(solution.value, answer.loglik, rtol=0, atol=answer.shortfall)
    if answer.point is None:
        return
    problem = Problem.of(case.likelihood(len(solution.u)))
    found = reported_point(problem, solution)
    for j, expected in enumerate(answer.point):
        if np.isinf(expected):
            assert (solution.direction[:, j] == np.sign(expected)).all()
        elif expected in case.bounds[j]:
            assert (found[:, j] == expected).all()
        elif not np.isnan(expected):
            assert_allclose(found[:, j], expected, rtol=10 * answer.shortfall)


@pytest.mark.parametrize(("case", "path"), list(runs()))
def test_the_answer_is_right(case, path):
    check(case, path, paths_for(case)[path](case))


def test_every_status_is_expected_somewhere():
    assert {case.answer.status for case in CASES} == set(Status)


@pytest.mark.parametrize("case", CASES, ids=lambda case: case.name)
def test_the_dual_numbers_agree_with_differences(case):
    likelihood = case.likelihood()
    size = len(case.start)
    u = np.array([case.start]) + 0.0123  # off any saddle, kink or integer
    data_index = np.zeros(size, int)
    height = likelihood.value(u, data_index[:1])[0]
    if not np.isfinite(height):
        return
    gradient, hessian = likelihood.derivatives(u, data_index[:1])
    step = 1e-6
    ahead = u + step * np.eye(size)
    behind = u - step * np.eye(size)
    rise = likelihood.value(ahead, data_index) - likelihood.value(behind, data_index)
    turn = likelihood.gradient(ahead, data_index) - likelihood.gradient(behind, data_index)
    assert_allclose(rise / (2 * step), gradient[0], 1e-5, 1e-7 * (1 + abs(height)))
    assert_allclose(turn / (2 * step), hessian[0], 1e-5, 1e-7 * (1 + np.abs(gradient).max()))
    assert_allclose(likelihood.curvature(u, data_index[:1], np.eye(size)[None]), hessian)
