"""One chunk of a study: make the replicates' data, fit them, and measure each fit."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from ppmle.core.likelihood import Array, Problem
from ppmle.core.status import FAILED, OK
from ppmle.inference.analysis.covariances import covariance_roots
from ppmle.inference.studies.estimator import Estimator
from ppmle.inference.studies.piloting import DATA, STARTS, Pilot
from ppmle.inference.studies.restricting import Maxima
from ppmle.inference.studies.sources import Key, Recipe, Source, block_size, data_sets, stream
from ppmle.numerics.relabelling import align
from ppmle.numerics.search.refitting import first_points
from ppmle.numerics.verdict.elements import element_status, reported_point, standard_errors
from ppmle.numerics.verdict.judge import Solution, solve

Columns = dict[str, Array]  # each with a row for each replicate

_CHUNK_BYTES, _CHUNK_WORK, _CHUNK_SETS = 2**27, 4e9, 16_384


@dataclass(frozen=True, eq=False)
class Job(Recipe):
    """All that decides the replicates of one truth at one sample size.

    Attributes
    ----------
    profiled
        How many replicates, from the first, get a likelihood-ratio test of each true element.
    null
        The positions of some elements and values for them, which every replicate tests jointly.
    scored
        Whether to take the score and the information at the truth.
    """

    estimator: Estimator
    source: Source
    key: Key
    pilot: Pilot
    kinds: tuple[str, ...] = ()
    groups: Any = None
    profiled: int = 0
    null: tuple[Array, Array] | None = None
    scored: bool = True

    @cached_property
    def truth(self) -> Array:
        return self.estimator.values(self.pilot.centre[None])[0]

    @property
    def bytes_each(self) -> int:
        """Roughly, the memory that one replicate needs while it is fitted."""
        size, likelihood = len(self.pilot.centre), self.estimator.objective.likelihood
        by_row = bool({*self.kinds} - {"hessian"}) or bool(likelihood.nonsmooth.any())
        searches = (1 + self.pilot.multistart.starts) * (16 * size**2 + 150 * size)
        scores = 4 * likelihood.rows * size * by_row * (1 + self.pilot.multistart.starts)
        return 8 * (5 * self.source.size + searches + scores + 4 * len(self.truth) * size)

    def chunk_size(self, memory: int) -> int:
        """Return how many replicates to fit at once. It never depends on the machine."""
        estimator, pilot = self.estimator, self.pilot
        if not estimator.objective.replaceable:
            return 1
        likelihood = estimator.objective.likelihood
        effort = 1 + 10 * pilot.multistart.starts + 300 * estimator.enumerated.any()
        effort *= 10 if likelihood.barrier is not None or likelihood.nonsmooth.any() else 1
        work = (pilot.cost + 2000) * (20 + 5 * len(pilot.centre)) * effort
        count = min(min(memory, _CHUNK_BYTES) // self.bytes_each, max(_CHUNK_WORK // work, 64))
        count, block = int(np.clip(count, 1, _CHUNK_SETS)), block_size(self.source)
        return count - count % block if count > block else count

    def data(self, start: int, stop: int) -> dict[str, Array]:
        return data_sets(self.source, (*self.key, DATA), start, stop)

    @np.errstate(all="ignore")
    def run(self, start: int, stop: int) -> Columns:
        """Return the measurements of the replicates from ``start`` up to ``stop``."""
        estimator, pilot = self.estimator, self.pilot

        def streams(k: int) -> np.random.Generator:
            return stream((*self.key, STARTS, start + int(k)))

        whole = Problem.of(estimator.likelihood(self.source.field, self.data(start, stop)))
        first = first_points(whole, pilot.start, estimator.start_scales, streams)
        problem, solution, moved = estimator.solve(whole, first, pilot.multistart, streams)
        if pilot.group:
            self.relabel(problem, solution)
        columns = {
            "status": solution.status.astype(np.int8),
            "loglik": solution.value,
            "moved": moved,
        }
        columns.update(self._estimates(problem, solution))
        if self.scored:
            columns.update(self._scores(whole))

        def maxima(some: slice) -> Maxima:
            return Maxima(
                estimator, pilot, whole[some], solution[some], columns["codes"][some], streams
            )

        if self.profiled:
            columns["lr"] = maxima(slice(max(self.profiled - start, 0))).test_truth(self.truth)
        if self.null is not None:
            columns["null"] = maxima(slice(None)).test(*self.null)
        return columns

    def relabel(self, problem: Problem, solution: Solution) -> None:
        """Give each solution the labels that bring it nearest to the truth."""
        count = self.estimator.parameters.size
        found = self.estimator.values(solution.u)[:, :count]
        aligned = align(found, self.pilot.group, self.truth[:count], self.pilot.scale[:count])
        members = np.flatnonzero((aligned != found).any(-1) & (solution.status != FAILED))
        if members.size:
            u = self.estimator.locate(aligned[members])
            solution[members] = solve(problem[members], np.where(np.isnan(u), 0.0, u))

    def _estimates(self, problem: Problem, solution: Solution) -> Columns:
        estimator, quantities = self.estimator, self.estimator.quantities
        values = estimator.values(reported_point(problem, solution))
        if np.isnan(values).any():
            values = np.where(np.isnan(values), estimator.values(solution.u), values)
        values[~np.isfinite(solution.value)] = np.nan
        codes, own = element_status(problem, solution, quantities), estimator.direct >= 0
        codes[:, own] = np.maximum(codes[:, own], solution.causes[:, estimator.direct[own]])
        columns = {"estimates": values, "codes": codes.astype(np.int8)}
        for kind in self.kinds:
            seed = int(stream(self.key).integers(2**62))
            roots = covariance_roots(
                estimator.objective,
                problem,
                solution,
                kind,
                self.groups if kind == "cluster" else None,
                seed,
            )
            errors = standard_errors(quantities.slopes(solution.u, problem.data_index, roots))
            usable = (codes == OK) & (errors > 0) & np.isfinite(roots).all((1, 2))[:, None]
            columns[f"se_{kind}"] = np.where(usable, errors, np.nan)
        return columns

    def _scores(self, problem: Problem) -> Columns:
        """Return the score at the truth, and the diagonal of the observed information there."""
        pilot, likelihood = self.pilot, problem.likelihood
        at, moves = np.tile(pilot.centre, (len(problem), 1)), pilot.carry != 0
        gradient, hessian = likelihood.derivatives(at, problem.data_index)
        lost = ~np.isfinite(problem.value(at))[:, None] | (~np.isfinite(gradient) @ moves)
        lost |= self.estimator.enumerated @ moves
        scores = np.nan_to_num(gradient, posinf=0, neginf=0) @ pilot.carry
        information = -((np.nan_to_num(hessian) @ pilot.carry) * pilot.carry).sum(1)
        return {
            "scores": np.where(lost, np.nan, scores),
            "information": np.where(lost | (likelihood.nonsmooth @ moves), np.nan, information),
        }
