"""The solver of differential equations, against closed forms and SciPy."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import integrate, linalg, special

from ppmle.algebra.arithmetic import apply, where
from ppmle.algebra.derivatives import forward, gradient
from ppmle.algebra.loops.systems import solve_equation
from ppmle.algebra.node import constant, symbol
from ppmle.algebra.program import evaluate
from ppmle.algebra.reductions import matmul, scalar_total
from ppmle.algebra.rounding import rounding_error
from ppmle.algebra.views import concat, flatten, reshape, take

U = symbol("u", (3,))


def elements(x):
    return [take(x, k) for k in range(x.size)]


def solved(slope, y0, times, point):
    """Return the solution at ``point``, and its estimated error."""
    node = solve_equation(slope, constant(y0), U, times)
    return evaluate([node, rounding_error(node, U)], {U: point})


@pytest.mark.parametrize("times", [[0, 0.3, 0.3, 2, 9], [0, 0, 5], [1, 0.5, -2]])
def test_the_logistic_equation_and_three_of_its_derivatives(times):
    y0, rate, capacity = elements(U)

    def slope(t, y, theta):
        return take(theta, 0) * y * (1.0 - y / take(theta, 1))

    found = flatten(solve_equation(slope, concat([y0]), concat([rate, capacity]), times))
    elapsed = np.subtract(times[1:], times[0])
    exact = capacity / (1.0 + (capacity / y0 - 1.0) * apply("exp", -rate * elapsed))

    def derivatives(path):
        first = gradient(scalar_total(apply("log", path)), U)
        (second,) = forward([first], {U: constant([1.0, -2.0, 0.5])})
        nodes = [path, first, second, gradient(second, U)]
        return np.hstack(evaluate(nodes, {U: [[0.2, 1.1, 7.0], [9.0, 0.4, 30.0]]}))

    assert_allclose(derivatives(found), derivatives(exact), 1e-8, 1e-9)


@pytest.mark.parametrize("units", [[1, 1, 1], [1e9, 1, 1e-3]])
def test_a_stiff_linear_system_in_any_units(units):
    matrix = np.array([[-1e7, 2.0, 0.0], [1e7, -3.0, 0.1], [0.0, 1.0, -0.2]])
    times = [0, 1e-7, 1e-3, 1, 30]
    exact = [linalg.expm(matrix * t)[:, 0] for t in times[1:]]
    scaled = constant(np.outer(units, np.divide(1, units)) * matrix)

    def slope(t, y, theta):
        return take(theta, 0) * flatten(matmul(scaled, reshape(y, (3, 1))))

    found, _ = solved(slope, [units[0], 0, 0], times, np.ones(3))
    assert_allclose(found / units, exact, 1e-7)


def robertson(y, k):
    flows = [k[0] * y[0], k[1] * y[1] * y[1], k[2] * y[1] * y[2]]
    return [flows[2] - flows[0], flows[0] - flows[1] - flows[2], flows[1]]


def van_der_pol(y, k):
    return [y[1], k[0] * (1.0 - y[0] * y[0]) * y[1] - y[0]]


@pytest.mark.parametrize(
    ("equation", "y0", "rates", "times"),
    [
        (robertson, [1.0, 0.0, 0.0], [0.04, 3e7, 1e4], [0, 0.4, 40, 4e3, 4e5]),
        (van_der_pol, [2.0, 0.0], [1e3, 0.0, 0.0], [0, 500, 1000, 2000]),
    ],
)
def test_the_classic_stiff_systems_match_scipy(equation, y0, rates, times):
    found, error = solved(
        lambda t, y, k: concat(equation(elements(y), elements(k))), y0, times, rates
    )
    peer = integrate.odeint(
        lambda y, t: equation(y, rates), y0, times, rtol=1e-13, atol=1e-20, mxstep=10**6
    )
    assert_allclose(found, peer[1:], 1e-7)
    assert (error < 1e-7 * np.abs(found)).all()


def test_a_long_chain_that_starts_empty():
    def slope(t, y, theta):
        return take(theta, 0) * (concat([constant(0.0), take(y, np.arange(11))]) - y)

    times = np.array([0, 1, 5, 20.0])
    found, _ = solved(slope, np.eye(12)[0], times, [1.5, 0, 0])
    mean = 1.5 * times[1:, None]
    assert_allclose(
        found, np.exp(-mean) * mean ** np.arange(12) / special.factorial(range(12)), 1e-7
    )


@pytest.mark.parametrize("moves", [False, True])
def test_an_infusion_that_begins_later_has_the_right_slopes(moves):
    """The equations of the sensitivities would miss all of the slope in the time of the jump."""
    times = np.array([0, 1, 3, 4.5, 9.0])
    dose, rate, lag = elements(U)
    lag = lag if moves else constant(1.7)

    def slope(t, y, theta):
        return where(apply("gt", t, take(theta, 2)), take(theta, 0), 0.0) - take(theta, 1) * y

    found = flatten(solve_equation(slope, constant([0.0]), concat([dose, rate, lag]), times))
    exact = -dose / rate * apply("expm1", -rate * apply("maximum", times[1:] - lag, 0.0))
    ours, theirs = (evaluate([x, gradient(x, U)], {U: [2.0, 0.4, 1.7]}) for x in (found, exact))
    assert_allclose(ours[0], theirs[0], 1e-8)
    assert_allclose(ours[1], theirs[1], 1e-6)


def test_a_solution_that_blows_up_is_nan_from_there_on_and_spoils_no_other():
    found, _ = solved(
        lambda t, y, k: take(k, 0) * y * y, [1.0], [0, 0.5, 2], [[1, 0, 0], [-1, 0, 0]]
    )
    assert_allclose(found[..., 0], [[2, np.nan], [2 / 3, 1 / 3]], 1e-9)


def test_the_solvers_own_error_is_counted():
    def slope(t, y, theta):
        return (
            take(theta, 0) * take(y, [1, 0]) * np.array([1.0, -1.0]) * apply("abs", apply("cos", t))
        )

    times = np.pi * np.arange(9)
    found, estimated = solved(slope, [0.0, 1.0], times, [1.3, 0, 0])
    angles = 2.6 * np.arange(1, 9)
    error = np.abs(found - np.c_[np.sin(angles), np.cos(angles)])
    assert error.max() < 30 * estimated.max() < 1e-6


def test_a_special_function_of_the_parameters_is_computed_outside_and_of_the_state_is_not():
    def slope(t, y, theta):
        return -apply("gammaln", take(theta, 0)) * y

    assert_allclose(solved(slope, [1.0], [0, 1], [4.0, 0, 0])[0], 1 / 6, 1e-10)
    assert solve_equation(lambda t, y, k: apply("digamma", y), constant([1.0]), U, [0, 1]) is None
