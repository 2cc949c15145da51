"""Loops against the same steps written out, and against higher precision."""

import os
import subprocess
import sys

import mpmath
import numpy as np
import pytest
from numpy.testing import assert_allclose

from ppmle.algebra import views
from ppmle.algebra.arithmetic import apply
from ppmle.algebra.derivatives import forward, gradient
from ppmle.algebra.loops.recursion import Recursion
from ppmle.algebra.node import constant, symbol, walk
from ppmle.algebra.passes.sparsity import Sparsity
from ppmle.algebra.passes.switches import nonsmooth_coordinates, stepped_coordinates
from ppmle.algebra.program import evaluate
from ppmle.algebra.reductions import logsumexp, scalar_total
from ppmle.algebra.rounding import rounding_error

U = symbol("u", (3,))
A, B, C = (views.take(U, k) for k in range(3))
POINTS = np.array([[0.3, 0.6, 0.8], [0.5, 0.2, 0.4]])
DATA = np.random.default_rng(0).normal(size=(7, 2))


def inner_loop(state, row):
    steps = Recursion(3)
    x = steps.state(state)
    steps.solve({x: apply("sin", B * x + row)})
    return views.subscript(steps.history(x), -1)


STEPS = {
    "linear": lambda state, row: A * state + B * row,
    "mixing": lambda state, row: logsumexp(state * B + row) * A - C * views.take(state, [1, 0]),
    "with no tape": lambda state, row: apply("digamma", 2.0 + state * state) * B + C * row,
    "nested": inner_loop,
    "with a loop of the rows alone": lambda state, row: C * state + inner_loop(row * A, row),
    "with no feedback": lambda state, row: A * row,
}


def looped(step, data=DATA, *, backwards=False):
    steps = Recursion(len(data), backwards=backwards)
    state = steps.state(views.broadcast(A * C, data.shape[1:]))
    steps.solve({state: step(state, steps.row(constant(data)))})
    return steps.history(state)


def written_out(step, *, backwards):
    order = slice(None, None, -1 if backwards else 1)
    states = [views.broadcast(A * C, (2,))]
    for row in DATA[order]:
        states.append(step(states[-1], constant(row)))
    return views.reshape(views.concat(states[order]), (len(states), 2))


def derivatives(history):
    """Return the value, the gradient, and two further derivatives along fixed directions."""
    total = scalar_total(apply("cos", history * np.linspace(0, 1, 16).reshape(8, 2)))
    first = gradient(total, U)
    (second,) = forward([first], {U: constant([1.0, -2.0, 0.5])})
    third = gradient(second * np.array([0.3, 1.0, -1.0]), U)
    return np.column_stack(evaluate([total, first, second, third], {U: POINTS}))


@pytest.mark.parametrize("backwards", [False, True])
@pytest.mark.parametrize("name", STEPS)
def test_three_derivatives_match_those_of_the_steps_written_out(name, backwards):
    found = derivatives(looped(STEPS[name], backwards=backwards))
    assert_allclose(found, derivatives(written_out(STEPS[name], backwards=backwards)), 1e-9, 1e-12)


def test_the_expression_does_not_grow_with_the_steps():
    def size(steps):
        data = np.random.default_rng(0).normal(size=(steps, 2))
        return len(walk([gradient(looped(STEPS["mixing"], data), U)]))

    assert size(50_000) == size(50)


def test_a_state_with_no_feedback_needs_no_loop():
    assert all(node.op != "loop" for node in walk([looped(STEPS["with no feedback"])]))


def test_series_that_never_meet_stay_apart():
    z = symbol("z", (4,))
    steps = Recursion(5)
    state = steps.state(constant(np.ones(4)))
    steps.solve({state: apply("tanh", state * z)})
    pattern = Sparsity(z)(steps.history(state)).matrix().toarray()
    assert np.array_equal(pattern[-4:], np.eye(4, dtype=bool))


def test_switches_are_seen_inside_a_loop():
    cornered = scalar_total(looped(lambda state, row: B * apply("abs", state) + row))
    assert nonsmooth_coordinates(cornered, U)[1]
    regimes = scalar_total(looped(lambda x, row: apply("where", apply("gt", x, B), A, C) * x + row))
    assert stepped_coordinates(regimes, U).tolist() == [False, True, False]
    assert not nonsmooth_coordinates(scalar_total(looped(STEPS["mixing"])), U).any()


@pytest.mark.parametrize(("rate", "steps"), [(2.8, 2000), (3.9, 40)])
def test_the_rounding_estimate_follows_a_stable_map_and_a_chaotic_one(rate, steps):
    recursion = Recursion(steps)
    x = recursion.state(A)
    recursion.solve({x: B * x - B * x * x})
    history = recursion.history(x)
    starts = np.linspace(0.2, 0.4, 9)
    points = np.c_[starts, rate + 0 * starts, starts]
    found, estimated = evaluate([history, rounding_error(history, U)], {U: points})
    errors = []
    with mpmath.workdps(60):
        for start, last in zip(starts, found[:, -1]):
            exact = mpmath.mpf(start)
            for _ in range(steps):
                exact = mpmath.mpf(rate) * exact * (1 - exact)
            errors.append(float(abs(exact - last)))
    assert 1 / 30 < np.median(errors / estimated[:, -1]) < 30


PROGRAM = """
import sys
import numpy as np, pymc as pm, ppmle
y = np.random.default_rng(0).normal(size=60)
ppmle.fit(ppmle.models.ar(y, 2))
assert "ppmle.algebra.loops.compiling" not in sys.modules
print(ppmle.fit(ppmle.models.local_level(y.cumsum() + y[::-1])).status)
"""


@pytest.mark.slow
def test_a_cache_that_cannot_be_written_does_no_harm_and_a_fit_with_no_loop_needs_none(tmp_path):
    # Not even the superuser can make a folder inside a file.
    (tmp_path / "file").touch()
    settings = {
        "NUMBA_CACHE_DIR": str(tmp_path / "file" / "cache"),
        "NUMBA_CACHE_LOCATOR_CLASSES": "UserProvidedCacheLocator",
    }
    command = [sys.executable, "-c", PROGRAM]
    done = subprocess.run(command, env=os.environ | settings, capture_output=True, text=True)
    assert done.stdout.strip() == "ok", done.stderr
