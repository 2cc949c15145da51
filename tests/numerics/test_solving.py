"""The batched search and its verdicts, on likelihoods written by hand."""

import numpy as np
from numpy.testing import assert_allclose
from scipy.special import xlog1py, xlogy

from ppmle.core.likelihood import Likelihood, Problem
from ppmle.core.status import Status
from ppmle.numerics.verdict.judge import solve


class Binomials(Likelihood):
    """Successes of 20, in a probability and in a log-odds."""

    nonsmooth = np.zeros(2, bool)

    def __init__(self, counts):
        self.counts = np.array(counts, float)
        self.lower, self.upper = (np.tile(x, (len(counts), 1)) for x in ([0, -np.inf], [1, np.inf]))

    def value(self, u, data_index):
        (a, b) = self.counts[data_index].T
        (p, x) = u.T
        return (
            xlogy(a, p)
            + xlog1py(20 - a, -p)
            - b * np.logaddexp(0, -x)
            - (20 - b) * np.logaddexp(0, x)
        )

    def derivatives(self, u, data_index):
        (a, b) = self.counts[data_index].T
        (p, x) = u.T
        up = np.where(a > 0, 1 / p, 0)
        down = np.where(a < 20, 1 / (1 - p), 0)
        q = 1 / (1 + np.exp(-x))
        r = 1 / (1 + np.exp(x))
        slope = np.c_[a * up - (20 - a) * down, b * r - (20 - b) * q]
        return slope, -np.c_[a * up**2 + (20 - a) * down**2, 20 * q * r][:, None] * np.eye(2)

    def gradient(self, u, data_index):
        return self.derivatives(u, data_index)[0]

    def scores(self, u, data_index):
        return self.gradient(u, data_index)[:, None]


COUNTS = [[5, 10], [0, 4], [20, 19], [7, 20], [0, 0]]


def test_each_member_of_a_batch_gets_its_own_verdict():
    solution = solve(Problem.of(Binomials(COUNTS)), np.tile([0.5, 0.0], (5, 1)))
    statuses = list(map(Status.from_code, solution.status))
    assert statuses == ["ok", "boundary", "boundary", "no_maximum", "no_maximum"]
    assert solution.direction.tolist() == [[0, 0], [-1, 0], [1, 0], [0, 1], [-1, -1]]
    assert_allclose(solution.u[:, 0], [0.25, 0, 1, 0.35, 0], 1e-10)
    assert_allclose(solution.u[:3, 1], np.log([1, 1 / 4, 19]), 1e-10, 1e-12)
    assert_allclose(
        solution.root[0] @ solution.root[0].T, np.diag([0.25 * 0.75 / 20, 0.2]), 1e-6, 1e-12
    )


def test_a_member_does_not_depend_on_its_batch():
    likelihood = Binomials(COUNTS)
    start = np.tile([0.9, -3.0], (5, 1))
    together = solve(Problem.of(likelihood), start)
    for k in range(5):
        assert_allclose(solve(Problem.of(likelihood, [k]), start[:1]).u[0], together.u[k], 1e-12)


def test_a_held_coordinate_stays_and_has_no_variance():
    start = np.array([[0.6, 1.0]])
    solution = solve(Problem.of(Binomials([[5, 10]])).fix(np.array([True, False]), start), start)
    assert_allclose(solution.u[0], [0.6, 0], atol=1e-12)
    assert solution.status[0] == Status.ok.code
    assert not solution.root[0, 0].any()
