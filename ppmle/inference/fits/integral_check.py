"""The marginal likelihood by another route, for the cross-check.

The densities are ``scipy.stats``'s, of the latent variables as they were declared. Small groups are
integrated by the trapezoid rule, for which ppmle's modes only place the grid. Otherwise the check
is of the Laplace approximation: differences of scipy's densities test the mode and the curvature,
and SuperLU gives the determinant.
"""

from collections.abc import Callable
from dataclasses import replace
from functools import cache, cached_property

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import splu
from scipy.special import logsumexp

from ppmle.algebra.program import Program
from ppmle.core.likelihood import Array
from ppmle.description.expressions import Untranslatable
from ppmle.engines.engine import Point
from ppmle.engines.scipy_rows import term_rows
from ppmle.numerics.integration.rules import GaussHermite
from ppmle.reader.describing.description import describe, describe_prior
from ppmle.reader.latent.conditional import Conditionals
from ppmle.reader.latent.objective import MarginalObjective

# The rows that one integral may evaluate, where each call of scipy.stats counts as many rows.
_BUDGET, _CALL = 7e6, 8000
_SPACINGS = (1.4, 0.7, 0.35, 0.175, 0.0875)  # in conditional standard deviations
_NEGLIGIBLE = -24.0
_STEP = 0.01
_MOST_COMBINATIONS = 64
_FIRST = np.zeros(1, int)


class ScipyIntegral:
    """Called with a point, gives the objective there. ``remark`` says what was left unchecked."""

    def __init__(self, objective: MarginalObjective) -> None:
        self.objective, self.hierarchy, self.remark = objective, objective.hierarchy, ""

    def translate(self) -> "ScipyIntegral":
        """Get ready to be called, or raise ``Untranslatable``."""
        spec, summation = self.objective.spec, self.hierarchy.summation
        self._choices = np.zeros((1, 0)) if summation is None else summation.choices
        rows = sum(observed.values.size for observed in spec.observed)
        self._allowed = 1e-8 * max(rows, 100)
        self._evaluations = int(_BUDGET / (rows + _CALL) / len(self._choices))
        if len(self._choices) > _MOST_COMBINATIONS:
            raise Untranslatable("a quick way to sum over so many combinations")
        self._terms = [self._translated(k) for k in self._choices]
        return self

    def _translated(self, k: Array) -> list[Callable[[Point], dict[str, Array]]]:
        """Translate the joint density, with the discrete latents held at ``k``."""
        spec, hierarchy = self.objective.spec, self.hierarchy
        held = [(v, np.asarray(k[hierarchy.places[v.name]], int)) for v in hierarchy.discrete]
        joint = replace(
            spec,
            parameters=(*spec.parameters, *hierarchy.continuous),
            fixed=(*spec.fixed, *held),
            latents=(),
            priors=False,
        )
        own = [*spec.latents, *(spec.parameters if spec.priors else ())]
        descriptions = [describe(joint), *(describe_prior(joint, variable) for variable in own)]
        formulas = [name for description in descriptions for name in description.transcribed]
        for name in formulas + [v.name for v in spec.penalties if spec.priors]:
            raise Untranslatable(f"the formula of {name}")
        return [term_rows(description) for description in descriptions]

    @cached_property
    def _latents(self) -> Program:
        hierarchy = self.hierarchy
        values = [hierarchy.known[variable.rv] for variable in hierarchy.continuous]
        jacobians = [standard.jacobian for standard in hierarchy.standards.values()]
        inputs = [hierarchy.k, self.objective.u, hierarchy.z, *self.objective.data.symbols]
        return Program(values + jacobians, inputs)

    def _rows(self, point: Point, given: Conditionals, z: Array, choice: int) -> dict[str, Array]:
        names = list(self.hierarchy.standards)
        found = self._latents(self._choices[choice], *given.values(z).values())
        point = {**point, **dict(zip(names, found))}
        rows = {name: x for term in self._terms[choice] for name, x in term(point).items()}
        return rows | {name: rows[name] + x for name, x in zip(names, found[len(names) :])}

    def _groups(self, point: Point, given: Conditionals, z: Array) -> Array:
        """Return the log-density of each independent group; last, that of the priors."""
        hierarchy, units = self.hierarchy, self.objective.all_units
        each = [self._rows(point, given, z, k) for k in range(len(self._choices))]
        rows = each[0]
        if (summation := hierarchy.summation) is not None:
            own = {term.name: unit for term, unit in zip(hierarchy.summed, summation.units)}
            summed = [name for name in rows if name in own]
            table = [
                _totals({n: x[n] for n in summed}, own, summation.table.shape[1]) for x in each
            ]
            sums = logsumexp(np.where(summation.spare | np.isnan(table), -np.inf, table), 0)
            rows = {n: x for n, x in rows.items() if n not in own} | {hierarchy.rows[-1].name: sums}
        priors = sum(x.sum() for name, x in rows.items() if name not in units)
        rows = {name: x for name, x in rows.items() if name in units}
        return np.r_[_totals(rows, units, self.objective.likelihood.rows), priors]

    def __call__(self, point: Point) -> float:
        likelihood, u = self.objective.likelihood, self.objective.coordinates.locate({**point})
        inside, side = u, 1.0 * (u <= likelihood.lower[0]) - (u >= likelihood.upper[0])
        if side.any():
            # A scale of zero has no density in scipy, so the comparison is made just inside.
            curvature = np.abs(np.diag(likelihood.derivatives(u[None], _FIRST)[1][0]))
            step = np.where(np.isfinite(curvature) & (curvature > 0), 0.03 / curvature**0.5, 1e-3)
            room = (likelihood.upper[0] - likelihood.lower[0]) / 10
            inside = u + side * np.minimum(np.maximum(step, 1e-3 * np.abs(u)), room)
        return float(likelihood.value(u[None], _FIRST)[0] + self._gap(inside))

    def _gap(self, u: Array) -> float:
        """Return scipy's value less ppmle's."""
        objective, given = self.objective, Conditionals(self.objective, u)
        point, ours = objective.coordinates.to_point(u), objective.likelihood.value(u[None], _FIRST)

        def groups(z: Array) -> Array:
            return self._groups(point, given, z)

        centre = groups(given.z)
        if objective.joint is None or not np.isfinite(centre).all():
            return float(centre.sum() - ours[0])
        affordable = len(objective.ladder) > 1 and not self.remark
        if affordable and (value := self._trapezoid(given, groups, centre)) is not None:
            return value - float(ours[0])
        if objective.ladder != (1,):
            self.remark = " (checked up to the Laplace approximation)"
        return _laplace(given, groups, centre) - given.laplace

    def _trapezoid(
        self, given: Conditionals, groups: Callable[[Array], Array], centre: Array
    ) -> float | None:
        """Halve the spacing until the sum settles; return None if that takes too long.

        The grid is even in t, where x = 3 sinh(t / 3) reaches far into any tail. It grows outwards
        from the mode for as long as some group has weight.
        """
        structure = given.joint.structure
        size = int(structure.dimensions.max())
        root = GaussHermite(structure, given.modes.matrix, 1).root[0]
        moves, own = root[structure.group, structure.slot], slice(-structure.groups - 1, -1)
        real = np.arange(size) < structure.dimensions[:, None]

        @cache
        def height(t: tuple[float, ...]) -> Array:
            x = 3 * np.sinh(np.array(t) / 3)
            spare = ~real @ ((x**2 + np.log(2 * np.pi)) / 2)  # a smaller group's other dimensions
            found = (groups(given.z + moves @ x) - centre)[own] - spare
            return (
                np.where(np.isnan(found), -np.inf, found) + np.log(np.cosh(np.array(t) / 3)).sum()
            )

        before = np.full(structure.groups, np.inf)
        for spacing in _SPACINGS:
            waiting, seen, total = [(0,) * size], {(0,) * size}, np.zeros(structure.groups)
            while waiting:
                if height.cache_info().currsize > self._evaluations:
                    return None
                node = waiting.pop()
                total += np.exp(logs := height(tuple(spacing * k for k in node)))
                if logs.max() > _NEGLIGIBLE:
                    beside = {tuple(node + s * e) for e in np.eye(size, dtype=int) for s in (-1, 1)}
                    waiting += sorted(beside - seen)
                    seen |= beside
            now = np.log(total * spacing**size)
            # Halving the spacing about squares the error.
            if (np.abs(now - before) ** 1.75).sum() < self._allowed:
                return float(centre.sum() + now.sum() + np.log(root.diagonal(0, 1, 2)).sum())
            before = now
        return None


def _totals(rows: dict[str, Array], units: dict[str, Array], count: int) -> Array:
    total = np.zeros(count)
    for name, x in rows.items():
        total += np.bincount(
            units[name].ravel(), np.broadcast_to(x, units[name].shape).ravel(), count
        )
    return total


def _laplace(given: Conditionals, groups: Callable[[Array], Array], centre: Array) -> float:
    """Return the Laplace approximation, plus any error that scipy finds along a random line."""
    structure, entries = given.joint.structure, given.modes.matrix[0]
    size = structure.size
    half = sparse.csr_array((entries * structure.copies / 2, (structure.rows, structure.columns)))
    matrix = half + half.T
    order = np.argsort(np.diff(matrix.indptr), kind="stable")
    factors = splu(matrix[order][:, order].tocsc(), "NATURAL", diag_pivot_thresh=0)
    line = np.random.default_rng(0).choice([-1.0, 1.0], size) / np.sqrt(entries[:size])
    step = 1.0 if given.joint.quadratic else _STEP
    rises = [(groups(given.z + k * step * line) - centre).sum() for k in (-2, -1, 1, 2)]
    slope = np.dot(rises, [1, -8, 8, -1]) / (12 * step)
    curvature = np.dot(rises, [1, -16, -16, 1]) / (12 * step**2)
    error = abs(slope) + abs(curvature - line @ matrix @ line) / 2
    logdet = np.log(factors.U.diagonal()).sum()
    return float(centre.sum() + (size * np.log(2 * np.pi) - logdet) / 2 + error)
