"""Each way in which the package searches a likelihood, as a function from a case to a solution."""

import numpy as np

from ppmle.core.likelihood import Problem
from ppmle.numerics.optimise.maximise import maximise
from ppmle.numerics.search.choice import SearchResult
from ppmle.numerics.search.enumeration import combinations, enumerate_maximum, whole_numbers
from ppmle.numerics.search.multistart import search
from ppmle.numerics.search.refitting import first_points, plan_starts, refit
from ppmle.numerics.verdict.judge import solve

COPIES = 3  # the data sets in a batch


def by_solve(case, seed=0):
    """Climb from the start alone."""
    problem = Problem.of(case.likelihood(COPIES))
    return solve(problem, np.tile(np.array(case.start, float), (COPIES, 1)))


def by_search(case, seed=0):
    """Search one data set from many starts, as a fit does."""
    problem = Problem.of(case.likelihood())
    start = np.array(case.start, float)
    return search(problem, start, case.start_scales(), np.random.default_rng(seed)).best


def by_refit(case, seed=0):
    """Plan the starts and refit a batch, as a study does."""
    problem = Problem.of(case.likelihood(COPIES))
    scales = case.start_scales()

    def streams(member):
        return np.random.default_rng([seed, int(member)])

    first = first_points(problem, np.array(case.start, float), scales, streams)
    plan = plan_starts(problem, first, maximise(problem, first), scales, streams)
    return refit(problem, first, plan, scales, streams)[0]


def by_enumeration(case, seed=0):
    """Try every value of the integers, and search the other coordinates from many starts."""
    rng = np.random.default_rng(seed)
    return _enumerate(case, lambda fixed, u: search(fixed, u, case.start_scales(), rng))


def by_enumeration_and_solve(case, seed=0):
    """Try every value of the integers, and climb in the other coordinates from one start."""
    return _enumerate(case, lambda fixed, u: SearchResult(fixed, solve(fixed, u[None])))


def _enumerate(case, local):
    problem = Problem.of(case.likelihood())
    grids = {j: whole_numbers(*case.bounds[j]) for j in case.integers}
    values = combinations(problem, grids, "the integers")
    integer = np.ones(len(grids), bool)
    start = np.array(case.start, float)
    return enumerate_maximum(problem, list(grids), values, integer, start, local).best


def paths_for(case):
    """Return the paths that apply to a case, by name."""
    if case.integers:
        return {"enumeration": by_enumeration, "enumeration_and_solve": by_enumeration_and_solve}
    if case.answer.loglik == -np.inf:  # a search must be given a feasible start
        return {"solve": by_solve, "refit": by_refit}
    return {"solve": by_solve, "search": by_search, "refit": by_refit}
