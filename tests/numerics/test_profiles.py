"""Seeded coverage of profile intervals: one batch of rays for many data sets."""

import numpy as np
import pymc as pm
import pytest
from scipy import stats

from ppmle.core.likelihood import Problem
from ppmle.numerics.optimise.equalities import Equalities, Linear
from ppmle.numerics.profiles import End, find_limits
from ppmle.numerics.verdict.judge import solve
from ppmle.reader.model import read_model

COUNT = 1000
RNG = np.random.default_rng(0)


def pareto_coverage(df, n=60):
    """The ratio for the minimum is n / (n - 1) times χ²(2): 0.947 for df = 2, and 0.849 for 1."""
    return stats.chi2.cdf(stats.chi2.ppf(0.95, df) * (n - 1) / n, 2)


@pytest.mark.parametrize(
    ("family", "data", "truth", "j", "df", "coverage"),
    [
        (pm.Gamma, RNG.gamma(2, 2, (COUNT, 60)), [2, 0.5], 0, 1, 0.95),
        (pm.Pareto, 5 + 5 * RNG.pareto(2, (COUNT, 60)), [2, 5], 1, 2, pareto_coverage(2)),
        (pm.Pareto, 5 + 5 * RNG.pareto(2, (COUNT, 60)), [2, 5], 1, 1, pareto_coverage(1)),
    ],
)
def test_coverage(family, data, truth, j, df, coverage):
    with pm.Model() as model:
        family("y", pm.HalfFlat("a"), pm.HalfFlat("b"), observed=data[0])
    problem = Problem.of(read_model(model).likelihood_of("values", {"y": data}))
    top = solve(problem, np.tile(np.array(truth, float), (COUNT, 1)))
    equalities = Equalities(np.zeros((COUNT, 1), int), top.u[:, [j]], np.full((COUNT, 1, 1), 5.0))
    drop = np.full(COUNT, stats.chi2.ppf(0.95, df) / 2)
    targets = [Linear(np.eye(2)[j])]
    lower, upper = (
        find_limits(
            problem,
            top.u,
            targets,
            equalities,
            np.full((COUNT, 1), side),
            np.tile(np.eye(2), (COUNT, 1, 1)),
            top.value,
            drop,
        )
        for side in (-1.0, 1.0)
    )
    assert (lower.end == End.found).all()
    assert (upper.end == (End.found if family is pm.Gamma else End.bound)).all()
    covered = (lower.values <= truth[j]) & (truth[j] <= upper.values)
    assert stats.binomtest(covered.sum(), COUNT, coverage).pvalue > 0.01
