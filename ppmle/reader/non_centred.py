"""Finds random effects that are written in non-centred form, such as the z of ``mu + tau * z``.

Their prior has no free parameter, so nothing in it marks them. What does is the likelihood: with
the prior flattened, z and whatever multiplies it could not be told apart (see ``products``). So a
vector is taken for latent only where it would be unidentified as a parameter.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from math import prod

import numpy as np

from ppmle.algebra.node import Node, symbol
from ppmle.errors import ModelError
from ppmle.reader.products import Names, ProductGraph, Uses
from ppmle.reader.pytensor_ops import distribution_arguments, op_name
from ppmle.reader.roles import used_directly
from ppmle.reader.spec import Observed, Spec, Variable
from ppmle.reader.terms import Known, constants
from ppmle.reader.tracing import trace

_IMPROPER = ("FlatRV", "HalfFlatRV")
# The families whose last two parameters are a location and a scale.
_LOCATION_SCALE = ("NormalRV", "StudentTRV", "LogisticRV", "CauchyRV", "LaplaceRV", "GumbelRV")
# Joint distributions, which are declared for effects and seldom for coefficients.
_JOINT = (
    "AutoRegressiveRV",
    "CARRV",
    "ICARRV",
    "KroneckerNormalRV",
    "MatrixNormalRV",
    "MvNormalRV",
    "MvStudentTRV",
    "PrecisionMvNormalRV",
    "RandomWalkRV",
    "ZeroSumNormalRV",
)
_FEW_ROWS = 4  # so short a vector may have the data's length by chance


@dataclass(frozen=True)
class _Vector:
    """A vector with a fixed prior: centred on zero perhaps, and perhaps with a scale of one too."""

    variable: Variable
    symbol: Node
    is_centred: bool
    is_standard: bool


def non_centred_effects(
    free: Sequence[Variable],
    undecided: set[str],
    latent: set[str],
    observed: Sequence[Observed],
    potentials: Sequence[Variable],
    known: Known,
) -> set[str]:
    """Name the non-centred effects among the ``undecided`` variables.

    Parameters
    ----------
    free
        All the free variables.
    latent
        Those that are latent already. Their distributions count as the data's do.
    observed, potentials
        The terms of the likelihood.
    known
        A symbol for each free variable, and a constant for each observed one.

    Raises
    ------
    ModelError
        If a vector could as well be parameters as random effects.
    """
    others = [v.rv for v in free]
    vectors = [_read_vector(v, known, others) for v in free if v.name in undecided]
    candidates = [vector for vector in vectors if vector is not None]
    if not candidates or len(free) == 1:
        return set()
    densities: list[Observed | Variable] = [*observed, *(v for v in free if v.name in latent)]
    try:
        arguments = {v.name: _arguments(v, known) for v in densities}
        arguments |= {v.name: [trace(v.name, v.rv, known)[0]] for v in potentials}
    except ModelError:
        return set()  # the likelihood is traced later, and the fault is reported from there

    finder = _Finder({known[v.rv].attr: v for v in free}, arguments, candidates)
    found = {vector.variable.name for vector in candidates if finder.is_effect(vector)}
    for vector in candidates:
        name = vector.variable.name
        doubt = None if name in found else finder.doubt(vector, observed)
        if doubt is not None:
            known_latent = [v.name for v in free if v.name in found | latent]
            raise ModelError(
                f"{name} {doubt}, so it could hold random effects or parameters. Pass "
                f"latent={[*known_latent, name]!r} to integrate it out over its prior, or "
                f"latent={known_latent!r} to estimate each of its values."
            )
    return found


def scaled_vectors(spec: Spec) -> list[str]:
    """Name the vector parameters that can undo a change in a shorter one that multiplies them.

    Whatever their priors, these look like the z of a non-centred hierarchy, or its local scales.
    """
    free = (*spec.parameters, *spec.latents)
    known = constants(spec) | {v.rv: symbol(f"free {v.name}", v.shape) for v in free}
    try:
        arguments = {v.name: _arguments(v, known) for v in spec.observed}
    except ModelError:
        return []
    finder = _Finder({known[v.rv].attr: v for v in free}, arguments, [])
    vectors = [v for v in spec.parameters if v.support.kind in ("interval", "zero_sum")]
    return [v.name for v in vectors if finder.is_ever_scaled(known[v.rv])]


def _arguments(variable: Variable | Observed, known: Known) -> list[Node]:
    graphs = distribution_arguments(variable.rv, known)
    return [trace(variable.name, graph, known)[0] for graph in graphs]


def _read_vector(variable: Variable, known: Known, free: Sequence[object]) -> _Vector | None:
    """Describe a continuous vector whose prior is proper and fixed; return None for any other."""
    rv = variable.rv
    family = op_name(rv.owner.op)
    is_continuous_vector = prod(variable.shape) > 1 and variable.support.kind != "integer"
    if not is_continuous_vector or family in _IMPROPER or used_directly(rv.owner.inputs, free):
        return None
    is_unbounded = variable.support.kind in ("interval", "zero_sum") and (
        variable.support.lower is None and variable.support.upper is None
    )
    is_centred = is_unbounded and family in _JOINT
    is_standard = is_centred
    if is_unbounded and family in _LOCATION_SCALE:
        graphs = rv.owner.op.dist_params(rv.owner)[-2:]
        location, scale = (trace(variable.name, x, known)[0].number for x in graphs)
        is_centred = location == 0
        is_standard = is_centred and scale is not None and bool(np.isclose(scale, 1))
    return _Vector(variable, known[rv], is_centred, is_standard)


class _Finder:
    """The rules, for the free variables by their symbols' names and each density's arguments."""

    def __init__(
        self,
        free: Mapping[str, Variable],
        arguments: Mapping[str, Sequence[Node]],
        vectors: Sequence[_Vector],
    ) -> None:
        self._free = free
        self._arguments = arguments
        kinds = {name: variable.support.kind for name, variable in free.items()}
        self._graph = ProductGraph(
            [x for own in arguments.values() for x in own],
            continuous=frozenset(name for name, kind in kinds.items() if kind != "integer"),
            simplexes=frozenset(name for name, kind in kinds.items() if kind == "simplex"),
        )
        self._uses = {v.symbol: self._graph.uses(v.symbol) for v in vectors if v.is_centred}
        absorbing = [
            product.node
            for vector, uses in self._uses.items()
            for product, partners in zip(uses.products, self._partners(vector, uses))
            if partners
        ]
        self._unscaled = self._graph.unscaled(set(absorbing))

    def _size(self, name: str) -> int:
        return prod(self._free[name].shape)

    def _has_scale(self, names: Names) -> bool:
        supports = [self._free[name].support for name in names]
        return any(each.lower is not None or each.kind == "cholesky" for each in supports)

    def _partners(self, vector: Node, uses: Uses) -> list[Names]:
        """Return, for each product, the shorter variables whose changes the vector can undo."""
        unscalable = sum(product.size for product in uses.products if not product.scales)
        partners = []
        for product in uses.products:
            undoes_anything = max(product.size, unscalable) <= vector.size
            names = product.others if undoes_anything else product.scales
            partners.append(frozenset(x for x in names if self._size(x) < vector.size))
        return partners

    def is_ever_scaled(self, vector: Node) -> bool:
        """Whether the symbol ``vector`` can undo a change in some product that it is in."""
        return any(self._partners(vector, self._graph.uses(vector)))

    def _is_always_scaled(self, vector: _Vector) -> bool:
        uses = self._uses.get(vector.symbol)
        if uses is None or uses.escapes or not uses.products:
            return False
        return all(self._partners(vector.symbol, uses))

    def is_effect(self, vector: _Vector) -> bool:
        """Whether every use of a vector is scaled by variables that have no other effect."""
        if not self._is_always_scaled(vector):
            return False
        uses = self._uses[vector.symbol]
        for product, partners in zip(uses.products, self._partners(vector.symbol, uses)):
            path = product.path
            hyperparameters = partners - self._unscaled
            if not hyperparameters:
                return False
            # A scale that multiplies a whole linear predictor does not make its terms random.
            is_longest = all(self._size(x) <= vector.symbol.size for x in path.addends)
            if path.addends and (path.through_design or not is_longest):
                return False
            is_plainly_scaled = self._has_scale(hyperparameters) and not path.through_design
            if not (vector.is_standard or is_plainly_scaled):
                return False
        return True

    def doubt(self, vector: _Vector, observed: Sequence[Observed]) -> str | None:
        """Say what makes a vector that is not surely an effect look like one, if anything does."""
        if vector.is_standard and self._is_always_scaled(vector):
            uses = self._uses[vector.symbol]
            scales = frozenset().union(*self._partners(vector.symbol, uses))
            is_coefficient = any(product.path.through_design for product in uses.products)
            if self._has_scale(scales) and not is_coefficient:
                return f"has a standard prior, and is scaled by {self._free[min(scales)].name}"
        if vector.is_standard and any(map(_holds_responses, observed)):
            sizes = {name: self._size(name) for name in self._graph.addends(vector.symbol)}
            items = [name for name, size in sizes.items() if size > 1]
            if items and max(sizes.values()) < vector.symbol.size:
                item = self._free[min(items)].name
                return f"has a standard prior, and is added to {item} as abilities are"
        for variable in observed:
            if not _has_one_for_each_case(vector, variable):
                continue
            if not any(vector.symbol.symbols <= x.symbols for x in self._arguments[variable.name]):
                continue
            for name in sorted(self._graph.multipliers(vector.symbol)):
                if self._size(name) < vector.symbol.size:
                    return (
                        f"has a value for each row of {variable.name}, with a fixed prior, and "
                        f"{self._free[name].name} multiplies it"
                    )
        return None


def _has_one_for_each_case(vector: _Vector, observed: Observed) -> bool:
    """Whether a vector has a value for each datum, or a standard one for each row of a table."""
    values = observed.values
    cases = values.size if observed.kept is None else observed.kept.size
    shape = vector.variable.shape
    if cases > _FEW_ROWS and cases in (prod(shape), *shape):
        return True
    is_tall_table = values.ndim > 1 and len(values) > max(_FEW_ROWS, values[0].size)
    return vector.is_standard and is_tall_table and len(values) in shape


def _holds_responses(observed: Observed) -> bool:
    """Whether the data are yes or no, or a choice among categories."""
    return op_name(observed.rv.owner.op) in ("BernoulliRV", "CategoricalRV")
