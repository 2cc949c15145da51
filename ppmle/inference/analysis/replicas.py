"""Data sets drawn from a fit and refitted, for the p-values and cut-offs that have no formula."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from ppmle.core.likelihood import Array, Problem
from ppmle.core.status import FAILED
from ppmle.errors import InferenceError, ModelError
from ppmle.inference.fits.fitted import Fitted
from ppmle.numerics.verdict.judge import Solution, solve
from ppmle.reader.building import build_objective
from ppmle.reader.drawing.simulator import Simulator, with_size
from ppmle.reader.rows.distribution import TracedRows
from ppmle.reader.spec import Observed
from ppmle.reader.terms import data_symbol

_MOST_ELEMENTS = 1_000_000


@dataclass(frozen=True)
class Replicas:
    """A batch of data sets, by observed variable, with their fits. Failed fits are left out."""

    data: dict[str, Array]
    problem: Problem
    solution: Solution


def _repeated(fitted: Fitted, observed: Observed, what: str) -> Observed:
    weights = observed.weights
    if weights is None or np.isin(weights, (0, 1)).all():
        return observed
    if (weights % 1).any() or TracedRows(fitted.objective, observed).size > 1:
        raise InferenceError(
            f"{what} needs a row for each observation of {observed.name}. Repeat the rows in the "
            "model, in place of weights=."
        )
    values = np.repeat(observed.values.ravel(), weights.ravel().astype(int))
    values = values.reshape(-1, *[1] * (weights.ndim - 1))
    dims = tuple(f"{observed.name}_dim_{axis}" for axis in range(values.ndim))
    return Observed(observed.name, with_size(observed.rv, values.shape), values, dims)


def unweighted(fitted: Fitted, what: str) -> Fitted:
    """Return the same fit with each row of a frequency table repeated as often as it occurs."""
    spec = fitted.objective.spec
    observed = tuple(_repeated(fitted, variable, what) for variable in spec.observed)
    if observed == spec.observed:
        return fitted
    objective = build_objective(replace(spec, observed=observed, deterministics=()))
    problem = replace(fitted.problem, likelihood=objective.likelihood)
    return Fitted(objective, problem, fitted.solution)


def replicas(fitted: Fitted, count: int, rng: np.random.Generator, what: str) -> Iterator[Replicas]:
    """Yield ``count`` replicates in batches. Enumerated parameters keep their estimates."""
    fitted = unweighted(fitted, what)
    objective, u = fitted.objective, fitted.solution.u[0]
    spec, point = objective.spec, objective.coordinates.to_point(u)
    if not objective.replaceable:
        raise InferenceError(f"{what} is simulated, but this model's data decide its shapes.")
    size = max(sum(observed.values.size for observed in spec.observed), len(u) ** 2, 1)
    step = max(1, _MOST_ELEMENTS // size)
    simulator = None
    for first in range(0, count, step):
        try:
            simulator = simulator or Simulator(spec)
            drawn = simulator.draw(point, min(step, count - first), rng)
        except ModelError as error:
            raise InferenceError(f"{what} is simulated. {error}") from None
        problem = Problem.of(objective.bind({data_symbol(o): drawn[o.name] for o in spec.observed}))
        start = np.tile(u, (len(problem), 1))
        problem = problem.fix(fitted.problem.fixed, start)
        solution = solve(problem, start)
        if (kept := (solution.status != FAILED) & ~solution.unbounded).any():
            data = {name: values[kept] for name, values in drawn.items()}
            yield Replicas(data, problem[kept], solution[kept])


def simulated_p_value(observed: Array, simulated: Array, asked: int, what: str) -> Array:
    """Return (1 + the number at least as large) / (1 + the number), down each column."""
    simulated = simulated[~np.isnan(simulated).any(-1)]
    if len(simulated) < 0.8 * asked:
        raise InferenceError(
            f"{what} is simulated, but only {len(simulated)} of {asked} data sets drawn from the "
            "fit could be refitted. Simplify the model, or use more data."
        )
    return (1 + (simulated >= observed - 1e-10 * np.abs(observed)).sum(0)) / (1 + len(simulated))
