"""The rows of a model with latent variables, for predictions.

Their coordinates are the parameters', then those of the fitted effects, then those of any new
effects. Discrete latents are summed out of each row.
"""

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property, reduce
from operator import add
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from scipy import sparse

from ppmle.algebra.arithmetic import apply
from ppmle.algebra.derivatives import forward
from ppmle.algebra.node import Node, Shape, constant, symbol
from ppmle.algebra.passes.sparsity import Sparsity
from ppmle.algebra.passes.stacking import stack
from ppmle.algebra.patterns import Pattern
from ppmle.algebra.program import evaluate
from ppmle.algebra.rebuilding import substitute
from ppmle.algebra.reductions import total
from ppmle.algebra.views import broadcast, concat, flatten, reshape, take
from ppmle.core.abilities import RowDistribution, RowEffects
from ppmle.core.conditional import EffectChoice
from ppmle.core.likelihood import Array
from ppmle.errors import InferenceError
from ppmle.reader.families.densities import Formula, density_formula
from ppmle.reader.pytensor_ops import distribution_arguments, op_name
from ppmle.reader.rows.breakpoints import find_breakpoints
from ppmle.reader.rows.discrete import DiscreteMixture
from ppmle.reader.rows.distribution import Scope
from ppmle.reader.rows.effect_choices import read_choices
from ppmle.reader.rows.effect_scope import EffectScope, FittedHierarchy
from ppmle.reader.rows.groups import with_any_group
from ppmle.reader.rows.jacobians import colouring, seeds_of, sparse_jacobian
from ppmle.reader.rows.linear_predictors import is_affine, linearised, reads
from ppmle.reader.rows.new_data import NewData, index_arrays
from ppmle.reader.rows.new_effects import NewCoordinates
from ppmle.reader.rows.row_model import RowsWithMean, TracedRowModel, checked_covariates
from ppmle.reader.spec import Observed
from ppmle.reader.terms import Known
from ppmle.reader.tracing import trace

_MOST_BREAKING = 20  # combinations of discrete values at which a density's breakpoints are found
_UNSEEN_GROUP = 'For a group that was not fitted, pass effects="new" or effects="zero".'
_GROUP_MATTERS = (
    "A valid group index is still needed where the groups differ in more than these effects, as "
    "in a covariate of their own."
)


def _joined(symbols: Sequence[Node]) -> tuple[Node, dict[Node, Node]]:
    """Return one vector for several, and each of them as a part of it."""
    whole = symbol("parameters and effects", (sum(x.size for x in symbols),))
    ends = np.cumsum([x.size for x in symbols])
    return whole, {x: take(whole, np.arange(end - x.size, end)) for x, end in zip(symbols, ends)}


def _rewritten(known: Known, parts: Mapping[Node, Node]) -> Known:
    return dict(zip(known, substitute(list(known.values()), parts)))


@dataclass(frozen=True)
class LatentRowModel(TracedRowModel):
    """The ``RowModel`` of a hierarchy. ``choices`` names the latents that are not as fitted."""

    fitted: FittedHierarchy
    choices: Mapping[str, str]

    @classmethod
    def of(cls, fitted: FittedHierarchy, effects: EffectChoice) -> "LatentRowModel":
        """Return the rows at a fit."""
        hierarchy = fitted.hierarchy
        whole, parts = _joined([fitted.u, hierarchy.z])
        choices = read_choices(hierarchy.spec, hierarchy.known, effects)
        return cls(hierarchy.spec, whole, _rewritten(hierarchy.known, parts), fitted, choices)

    def distribution(self, name: str, *, own_past: bool = False) -> RowDistribution:
        discrete = self.fitted.hierarchy.discrete
        if discrete:
            raise InferenceError(
                f"The rows depend on {discrete[0].name}, which is summed out. Write the model with "
                "pm.Mixture, or use predict() or conditional_modes()."
            )
        return super().distribution(name, own_past=own_past)

    def _read(self, name: str, data: Any) -> NewData:
        unfitted = [variable.rv for variable in self.spec.latents if variable.name in self.choices]
        new = NewData.read(self.spec, name, data, unfitted)
        return replace(new, advice=_GROUP_MATTERS if unfitted else _UNSEEN_GROUP)

    def _effects(self, new: NewData) -> "_EffectsInRows":
        choices = {**self.choices, **dict.fromkeys(self._unnamed_classes(new), "new")}
        return _EffectsInRows(self.fitted, with_any_group(self.fitted, new, choices), choices)

    def _unnamed_classes(self, new: NewData) -> list[str]:
        """Name the arrays of discrete latents of which the new rows pick no element."""
        if not new.is_new:
            return []
        given = {new.spec.data.get(name) for name in new.values}
        return [
            variable.name
            for variable in self.fitted.hierarchy.discrete
            if variable.shape and given.isdisjoint(index_arrays(new.target.rv, [variable.rv]))
        ]

    def _rows(self, new: NewData) -> tuple[RowDistribution, RowEffects | None]:
        effects = self._effects(new)
        return effects.rows, effects

    def _expression(self, new: NewData) -> tuple[Node, Node, RowEffects | None]:
        effects = self._effects(new)
        return effects.expression, effects.coordinates, effects


class _MixedRows(RowsWithMean):
    """Rows whose distributions are mixtures over discrete latents."""

    def __init__(
        self, scope: Scope, observed: Observed, data: Mapping[str, Array], mixture: DiscreteMixture
    ) -> None:
        self._mixture = mixture
        super().__init__(scope, observed, data)

    def _trace(self, formula: Formula, shape: Shape) -> Node:
        return self._mixture.log_mean(super()._trace(formula, shape))

    def _averaged(self, node: Node) -> Node:
        return self._mixture.mean(node)

    @cached_property
    def _breakpoints(self) -> tuple[list[Node], list[Node]]:
        mixture = self._mixture
        count = len(mixture.choices)
        some = np.unique(np.linspace(0, count - 1, _MOST_BREAKING).astype(int))
        values = [{mixture.k: constant(choice)} for choice in mixture.choices[some]]
        density = super()._trace(density_formula, self.shape)
        breaks, equalities = find_breakpoints(density, self.y, self.integer)
        return (
            list(dict.fromkeys(x for each in values for x in substitute(breaks, each))),
            list(dict.fromkeys(x for each in values for x in substitute(equalities, each))),
        )


class _EffectsInRows:
    """The ``RowEffects`` of one prediction, with its ``rows`` or its ``expression``."""

    def __init__(self, fitted: FittedHierarchy, new: NewData, choices: Mapping[str, str]) -> None:
        self._fitted = fitted
        self._covariates = checked_covariates(new)
        scope = EffectScope(fitted, new, self._covariates, choices)
        self.unfitted = frozenset(scope.choices)
        self._new = NewCoordinates(scope.new, fitted.u, fitted.estimate)
        self._data = new.with_graph(scope.graph)
        self._known = _rewritten(scope.known, self._new.parts)
        self._effects = [fitted.hierarchy.z, self._new.z]
        self._at = {fitted.u: fitted.estimate, fitted.hierarchy.z: fitted.mode}
        self._mixture = self._discrete_mixture(scope)
        self._sd = self._integrate_normal()
        self.coordinates, self._parts = _joined([fitted.u, *self._effects])

    @property
    def _arguments(self) -> dict[Any, Node]:
        """The target's arguments if it is observed, and otherwise itself."""
        target = self._data.target
        graphs = [target.rv]
        if isinstance(target, Observed):
            graphs = distribution_arguments(target.rv, self._known)
        return {x: trace(target.name, x, self._known)[0] for x in graphs}

    def _discrete_mixture(self, scope: EffectScope) -> DiscreteMixture | None:
        hierarchy = self._fitted.hierarchy
        k = hierarchy.k if scope.prior is None else scope.prior.k
        readers = [x for x in self._arguments.values() if reads(x, [k])] if k.size else []
        if not readers:
            return None
        if self._is_series:
            raise InferenceError(
                f"The steps of {self._data.name} depend on discrete latent variables. Use "
                "forecast() or conditional_modes()."
            )
        if scope.prior is not None:
            prior = replace(scope.prior, rows=self._new.gathered(scope.prior.rows))
            if not isinstance(self._data.target, Observed) and is_affine(readers[0], [k]):
                readers = [k]
            with suppress(ValueError):  # a row reads what all of its arguments do
                readers.append(reduce(add, readers))
            return DiscreteMixture.of_prior(prior, readers, self._at)
        assert hierarchy.summation is not None
        table = self._fitted.with_own_data([hierarchy.summation.table])[0]
        return DiscreteMixture.of(k, hierarchy.summation, table, self._at)

    @property
    def _is_series(self) -> bool:
        target = self._data.target
        return isinstance(target, Observed) and target.is_series

    def _integrate_normal(self) -> Node | None:
        """Where all is normal and linear, move the new effects' variance into that of the rows.

        Return the rows' standard deviation then, and otherwise None.
        """
        target = self._data.target
        is_normal = isinstance(target, Observed) and op_name(target.rv.owner.op) == "NormalRV"
        if not is_normal or self._mixture is not None or not self._new.is_normal:
            return None
        node = target.rv.owner
        mean, sd = (trace(target.name, x, self._known)[0] for x in node.op.dist_params(node))
        if reads(sd, self._effects) or not is_affine(mean, self._effects):
            return None
        z = self._new.z
        if not reads(mean, [z]):
            return sd
        step = symbol("step", z.shape)
        seeds = constant(seeds_of(colouring(Sparsity(z)(mean))))
        slopes = stack(forward([mean], {z: step}), {step: seeds})[0]
        sd = apply("sqrt", sd * sd + reshape(total(slopes * slopes, [0]), mean.shape))
        mean = substitute([mean], {z: constant(0.0, z.shape)})[0]
        graphs = [pt.tensor(dtype="float64", shape=x.shape) for x in (mean, sd)]
        self._known = self._known | dict(zip(graphs, (mean, sd)))
        self._data = self._data.with_graph(pm.Normal.dist(*graphs))
        return sd

    def _rows_in(self, known: Known, whole: Node, parts: Mapping[Node, Node]) -> RowsWithMean:
        target = self._data.target
        assert isinstance(target, Observed)
        scope = TracedRowModel(self._data.spec, whole, _rewritten(known, parts))
        if self._mixture is None:
            return RowsWithMean(scope, target, self._covariates)
        log_weights = substitute([self._mixture.log_weights], parts)[0]
        mixture = replace(self._mixture, log_weights=log_weights)
        return _MixedRows(scope, target, self._covariates, mixture)

    @cached_property
    def rows(self) -> RowsWithMean:
        """The distribution of an observed target."""
        return self._rows_in(self._known, self.coordinates, self._parts)

    @cached_property
    def expression(self) -> Node:
        """Any other target, in the coordinates."""
        (node,) = self._arguments.values()
        if self._mixture is not None:
            node = self._mixture.mean(node)
        return substitute([node], self._parts)[0]

    @cached_property
    def _by_row(self) -> Node:
        """An expression that reads what each row does, in the separate symbols."""
        is_observed = isinstance(self._data.target, Observed)
        node = self.rows.density if is_observed else self.expression
        return flatten(substitute([node], {self.coordinates: concat(list(self._parts))})[0])

    @cached_property
    def _fitted_pattern(self) -> Pattern:
        return Sparsity(self._fitted.hierarchy.z)(self._by_row)

    @property
    def is_read(self) -> bool:
        return self._fitted.mode.size > 0 and bool(self._fitted_pattern.counts.any())

    @cached_property
    def _colour(self) -> Array | None:
        """Which standard normal variable each new coordinate follows, if any row reads one."""
        if not self._new.z.size:
            return None
        pattern = Sparsity(self._new.z)(self._by_row)
        return colouring(pattern) if pattern.counts.any() else None

    @property
    def combinations(self) -> int:
        return 1 if self._mixture is None else len(self._mixture.choices)

    @property
    def dimensions(self) -> int:
        return 0 if self._colour is None else int(self._colour.max()) + 1

    def new(self, u: Array, normals: Array) -> Array:
        if self._colour is None:
            return np.zeros((len(normals), self._new.z.size))
        return self._new(u, normals[:, self._colour])

    def jacobian(self, along: Callable[[Array], Array], copies: int) -> sparse.csr_array:
        if not self.is_read:
            return sparse.csr_array((copies * self._by_row.size, self._fitted.mode.size))
        pattern = self._fitted_pattern
        return sparse_jacobian(pattern.reindexed(np.tile(pattern.index.ravel(), copies)), along)

    def normal_sd(self) -> Array | None:
        if self._sd is None:
            return None
        return evaluate([flatten(broadcast(self._sd, self.rows.shape))], self._at)[0]

    def linearised(self) -> RowDistribution:
        u = self._fitted.u
        centre = self.new(self._fitted.estimate, np.zeros((1, self.dimensions)))[0]
        at = self._at | {self._new.z: centre}
        step = symbol("the parameters' step", u.shape)
        effects = [z for z in self._effects if z.size]
        steps = {u: step} | {z: z - at[z] for z in effects}
        arguments = {x: node for x, node in self._arguments.items() if reads(node, effects)}
        expanded = linearised(list(arguments.values()), effects, at, steps)
        whole, parts = _joined([u, *self._effects, step])
        return self._rows_in(self._known | dict(zip(arguments, expanded)), whole, parts)
