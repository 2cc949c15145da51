"""Each tolerance has a problem that needs it: right with its value, and wrong with a gross one."""

import numpy as np
import pymc as pm
import pytest

from ppmle.core.likelihood import Problem
from ppmle.core.options import LikelihoodOptions
from ppmle.core.reasons import Reason
from ppmle.core.status import BOUNDARY, OK, UNIDENTIFIED
from ppmle.numerics import tolerances
from ppmle.numerics.optimise.ascent import Ascent
from ppmle.numerics.optimise.equalities import Linear
from ppmle.numerics.optimise.maximise import maximise
from ppmle.numerics.verdict.edges import find_edges
from ppmle.numerics.verdict.elements import element_status
from ppmle.numerics.verdict.evidence import Evidence
from ppmle.numerics.verdict.judge import solve
from ppmle.numerics.verdict.rules import classify
from ppmle.reader.model import read_model
from tests.numerics.catalogue.checking import check
from tests.numerics.catalogue.paths import paths_for
from tests.numerics.catalogue.problems import CASES

BY_NAME = {case.name: case for case in CASES}


def problem_and_start(name):
    case = BY_NAME[name]
    return Problem.of(case.likelihood()), np.array([case.start], float)


def solves(name, path="solve"):
    case = BY_NAME[name]
    return lambda: check(case, path, paths_for(case)[path](case))


def gives_coordinates(name, expected):
    def run():
        problem, start = problem_and_start(name)
        solution = solve(problem, start)
        for j, code in expected.items():
            assert element_status(problem, solution, Linear(np.eye(start.size)[j])) == code

    return run


def one_climb_leaves_a_saddle():
    problem, start = problem_and_start("start_on_a_saddle")
    assert maximise(problem, start).value > problem.value(start) + 1


def a_mean_between_two_floats_converges():
    with pm.Model() as model:
        pm.Normal("y", pm.Flat("mu"), 1, observed=[2.0**44, 2.0**44, 2.0**44 + 1])
    problem = Problem.of(read_model(model, LikelihoodOptions()).likelihood)
    assert maximise(problem, np.array([[2.0**44]])).converged


def a_slope_of_rounding_size_presses_nothing():
    problem, _ = problem_and_start("ridge_that_ends_at_bounds")
    ascent = Ascent.starting(np.array([[0.0, 2.0, 1.0]]), np.zeros(1))
    ascent.gradient[:] = -1e-15
    ascent.hessian[:] = -8.0
    _, is_pressed = find_edges(problem, ascent)
    assert not is_pressed.any()


def a_parabola_beside_a_bound_is_regular():
    evidence = Evidence.regular(1, 1)
    evidence.probed[:] = True
    evidence.effect[:] = 1.0
    evidence.probes.room[:] = [1e-3, np.inf]
    evidence.probes.fell_at[:] = [np.inf, 1.0]
    evidence.probes.deepest[:] = [0.0, 0.5]
    evidence.probes.is_quadratic[:] = [False, True]
    assert classify(evidence).reason == Reason.regular


NEEDED_BY = {
    "NOTHING": (1.0, solves("saturation_curve_that_is_a_line")),
    "LEVEL": (1e-1, solves("student_t_that_is_normal")),
    "NEGLIGIBLE": (1.0, solves("sd_between_studies_that_is_small")),
    "SHALLOW": (10.0, solves("mean_exactly_on_its_bound")),
    "FALL": (0.0, solves("median_of_an_odd_number")),
    "STEEP": (1e3, solves("constant_data")),
    "WITHIN_NOISE": (1e15, solves("binomial_that_is_poisson", "enumeration_and_solve")),
    "BEYOND_NOISE": (0.0, a_mean_between_two_floats_converges),
    "NOISE_PER_ROW": (0.0, solves("normal_in_tiny_units")),
    "MOST_NOISE": (0.0, solves("normal_in_tiny_units")),
    "ON_BOUND": (0.0, solves("sd_of_zero_with_a_slope_of_rounding_size")),
    "PRESSED": (0.0, a_slope_of_rounding_size_presses_nothing),
    "BESIDE_BOUND": (0.0, a_parabola_beside_a_bound_is_regular),
    "RIDGE": (1e4, solves("ridge_that_ends_at_bounds")),
    "SAME_ON_RIDGE": (
        np.inf,
        gives_coordinates("only_a_sum_is_determined", {0: UNIDENTIFIED, 1: UNIDENTIFIED}),
    ),
    "SAME_AT_LIMIT": (0.0, gives_coordinates("skew_normal_that_is_half_normal", {1: OK})),
    "DRIFT": (0.0, gives_coordinates("skew_normal_that_is_half_normal", {0: BOUNDARY})),
    "SADDLE": (np.inf, one_climb_leaves_a_saddle),
    "SINGULAR": (1e-5, solves("quadratic_in_calendar_year")),
    "VAST": (1e6, solves("exponential_rate_of_1e_minus_12")),
}


def test_every_tolerance_is_listed():
    assert set(NEEDED_BY) == {name for name in vars(tolerances) if name.isupper()}


@pytest.mark.parametrize("name", NEEDED_BY)
def test_a_problem_needs_it(name, monkeypatch):
    gross, run = NEEDED_BY[name]
    run()
    monkeypatch.setattr(tolerances, name, gross)
    with pytest.raises(AssertionError):
        run()
