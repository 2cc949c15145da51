"""Holds a solution to a case's answer."""

import numpy as np
from numpy.testing import assert_allclose

from ppmle.core.likelihood import Problem
from ppmle.core.status import Status
from ppmle.numerics.verdict.elements import reported_point


def answer_for(case, path):
    return case.local if path == "solve" and case.local is not None else case.answer


def statuses(solution):
    return {Status.from_code(code) for code in solution.status}


def check(case, path, solution):
    """Insist that every member of the solution is the right answer."""
    answer = answer_for(case, path)
    assert statuses(solution) == {answer.status}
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
