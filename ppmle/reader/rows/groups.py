"""Supplies the group index of new rows, where their effects are at zero or new.

Every group then has one distribution, so any index will do: unless it also picks something else,
such as a covariate of the group's. That is tested in the model's own rows, by giving them all the
first row's value. The same test frees the rows from any other array that no longer matters, such as
an indicator matrix of the groups.
"""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import replace

import numpy as np
from pytensor import shared
from pytensor.graph.traversal import ancestors
from pytensor.tensor import TensorConstant, TensorVariable

from ppmle.algebra.derivatives import forward
from ppmle.algebra.node import Node, constant, symbol
from ppmle.algebra.passes.sparsity import Sparsity
from ppmle.algebra.program import evaluate
from ppmle.algebra.views import flatten
from ppmle.core.likelihood import Array
from ppmle.errors import ModelError
from ppmle.reader.pytensor_ops import distribution_arguments
from ppmle.reader.rows.effect_scope import EffectScope, FittedHierarchy, NewLatent
from ppmle.reader.rows.jacobians import sparse_jacobian
from ppmle.reader.rows.loosening import of_any_length, with_placeholders
from ppmle.reader.rows.new_data import NewData, index_arrays, new_lengths
from ppmle.reader.spec import Observed
from ppmle.reader.tracing import trace

_SAME = 1e-9  # relative to the largest value: what rounding can explain
_OFF_CENTRE = 0.5  # in z, so that an effect's scale shows
_MOST_CLASSES = 20  # a discrete latent with more values is a count, and some of them will do


def with_any_group(fitted: FittedHierarchy, new: NewData, choices: Mapping[str, str]) -> NewData:
    """Fill in the containers and the constant arrays that the prediction does not depend on."""
    if not choices or not new.is_new:
        return new
    spec = new.spec
    unfitted = [variable.rv for variable in spec.latents if variable.name in choices]
    indices = index_arrays(new.target.rv, unfitted)
    lengths = new_lengths(spec, new.values)
    if new.index is not None:
        lengths |= {rows: len(new.index) for o in spec.observed for rows in o.values.shape[:1]}

    names = {spec.data[name]: name for name in new.containers}
    constants = [x for x in ancestors([new.target.rv]) if isinstance(x, TensorConstant)]
    own = {x: trace(new.name, x, {})[0].value for x in (*names, *constants) if x.type.ndim}
    wanted = {}
    for x, value in own.items():
        is_given = names.get(x) in new.values
        length = lengths.get(len(value), len(value))
        if not is_given and len(value) not in (1, length):
            wanted[x] = length
        elif is_given and x in indices and np.ndim(np.asarray(new.values[names[x]], object)):
            wanted[x] = len(new.values[names[x]])
    if not wanted:
        return new

    test = _OwnRows(fitted, replace(new, values={}), choices)
    values = dict(new.values)
    containers = dict(spec.data)
    placeholders: dict[TensorVariable, TensorVariable] = {}
    irrelevant = [x for same in _copies(wanted, own) if test.ignores(same, own) for x in same]
    for x in irrelevant:
        name = names.get(x, f"the constant {len(placeholders)}")
        if x not in names:
            containers[name] = shared(own[x].astype(x.dtype), shape=of_any_length(x).type.shape)
            placeholders[x] = containers[name]
        values[name] = np.repeat(own[x][:1], wanted[x], 0)
    graph = with_placeholders(new.target.rv, placeholders, fitted.hierarchy.known)
    return replace(new, spec=replace(spec, data=containers), values=values).with_graph(graph)


def _copies(
    arrays: Iterable[TensorVariable], own: Mapping[TensorVariable, Array]
) -> list[list[TensorVariable]]:
    """Sort arrays by their values. Each use of one NumPy index is a constant of its own."""
    by_value = defaultdict(list)
    for x in arrays:
        by_value[x if x.name else (own[x].shape, own[x].tobytes())].append(x)
    return list(by_value.values())


class _OwnRows:
    """What the target's distribution is made of in the model's own rows."""

    def __init__(self, fitted: FittedHierarchy, new: NewData, choices: Mapping[str, str]) -> None:
        self._fitted = fitted
        self._name = new.name
        self._scope = EffectScope(fitted, new, {}, choices)
        self._graphs = [new.target.rv]
        if isinstance(new.target, Observed):
            self._graphs = distribution_arguments(new.target.rv, self._scope.known)
        self._expected = self._summary({})

    def ignores(self, arrays: list[TensorVariable], own: Mapping[TensorVariable, Array]) -> bool:
        """Whether the rows stay as they are when all have the first row's value of some arrays."""
        # What a latent's own distribution reads is not traced again here.
        latents = [variable.rv for variable in self._fitted.hierarchy.spec.latents]
        if not set(ancestors(latents)).isdisjoint(arrays):
            return False
        changed = {x: constant(np.repeat(own[x][:1], len(own[x]), 0)) for x in arrays}
        try:
            return all(map(_is_same, self._summary(changed), self._expected))
        except ModelError:
            return False

    def _summary(self, changed: Mapping[TensorVariable, Node]) -> list[Array]:
        """Return each argument at the effects' centre, and the spread that new ones give it."""
        fitted = self._fitted
        scope = self._scope
        nodes = [trace(self._name, x, {**scope.known, **changed})[0] for x in self._graphs]
        at = {fitted.u: fitted.estimate, fitted.hierarchy.z: fitted.mode}
        return [x for classes in self._classes() for x in self._summary_at(nodes, at | classes)]

    def _classes(self) -> list[dict[Node, Array]]:
        """Return some values of the discrete latents, since an array may matter only in one."""
        prior = self._scope.prior
        hierarchy = self._fitted.hierarchy
        if prior is not None:
            values = np.unique(np.linspace(prior.lower, prior.upper, _MOST_CLASSES).round(), axis=0)
            return [{prior.k: each} for each in values]
        if hierarchy.summation is not None:
            return [{hierarchy.k: each} for each in hierarchy.summation.choices[:_MOST_CLASSES]]
        return [{}]

    def _summary_at(self, nodes: list[Node], at: dict[Node, Array]) -> list[Array]:
        scope = self._scope
        for latent in scope.new:
            at[latent.z] = evaluate([latent.centre], at)[0]
        summary = evaluate(nodes, at)
        for latent in scope.new:
            summary += [_spread(flatten(x + 0.0), latent.z, at) for x in nodes]
            summary += self._density_by_row(latent, nodes, at)
        if scope.prior is not None:
            summary += self._prior_by_row(nodes, at)
        return summary

    def _density_by_row(
        self, latent: NewLatent, nodes: list[Node], at: dict[Node, Array]
    ) -> list[Array]:
        """Return the log-density, off its centre, of the coordinates that each row reads."""
        if latent.density.shape != latent.z.shape:
            return []
        density = evaluate([latent.density], at | {latent.z: at[latent.z] + _OFF_CENTRE})[0]
        return [_mean_read(x, latent.z, density.ravel()) for x in nodes]

    def _prior_by_row(self, nodes: list[Node], at: dict[Node, Array]) -> list[Array]:
        """Return the log-probability of the discrete values that each row reads."""
        prior = self._scope.prior
        assert prior is not None
        by_element = np.concatenate([x.ravel() for x in evaluate(prior.rows, at)])
        if len(by_element) != prior.k.size:
            by_element = np.arange(prior.k.size)  # no two can be shown to be alike
        return [_mean_read(x, prior.k, by_element) for x in nodes]


def _mean_read(node: Node, vector: Node, values: Array) -> Array:
    """Return, for each element of an expression, the mean of ``values`` over what it reads."""
    read = Sparsity(vector)(node).matrix()
    return (read @ values) / np.maximum(read.sum(1), 1)


def _spread(node: Node, z: Node, at: dict[Node, Array]) -> Array:
    """Return the squared length of each element's gradient in z."""
    step = symbol("step", z.shape)
    tangent = forward([node], {z: step})

    def along(seeds: Array) -> Array:
        moved = evaluate(tangent, at | {step: seeds.reshape(-1, *z.shape)})[0]
        return np.broadcast_to(moved, (len(seeds), node.size))

    return sparse_jacobian(Sparsity(z)(node), along).power(2).sum(1)


def _is_same(a: Array, b: Array) -> bool:
    size = np.abs(b[np.isfinite(b)]).max(initial=0.0)
    return a.shape == b.shape and np.allclose(a, b, _SAME, _SAME * size, equal_nan=True)
