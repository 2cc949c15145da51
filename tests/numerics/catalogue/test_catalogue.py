"""Every problem of the catalogue, through every search path."""

from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose

from ppmle.core.likelihood import EPS
from ppmle.core.status import Status
from tests.numerics.catalogue.checking import answer_for, check, statuses
from tests.numerics.catalogue.paths import paths_for
from tests.numerics.catalogue.problems import CASES


def runs():
    for case in CASES:
        for path in paths_for(case):
            yield pytest.param(case, path, id=f"{case.name}-{path}")


@pytest.mark.parametrize(("case", "path"), list(runs()))
def test_the_answer_is_right(case, path):
    check(case, path, paths_for(case)[path](case))


def perturbed(case, seed):
    """Return the case with each measurement changed by up to three units in its last place."""
    rng = np.random.default_rng(seed)
    data = {}
    for name, column in case.data.items():
        column = np.asarray(column, float)
        is_count = (column == np.round(column)).all()
        ulps = 0 if is_count else rng.integers(-3, 4, column.shape)
        data[name] = column * (1 + EPS * ulps)
    return replace(case, data=data)


@pytest.mark.slow
@pytest.mark.parametrize(("case", "path"), list(runs()))
def test_no_verdict_hangs_on_the_last_bit(case, path):
    for seed in range(1, 4):
        solution = paths_for(case)[path](perturbed(case, seed), seed)
        assert statuses(solution) == {answer_for(case, path).status}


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
