"""A hierarchical model's variables at new data, with each latent fitted, at zero or new.

A fitted latent keeps its coordinates z. One at zero has them at its centre, and a new one gets
coordinates of its own. Where the new data reach a latent's distribution, or change the number of
its values, it is expressed afresh.
"""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from math import prod

import numpy as np
from pytensor.graph.traversal import ancestors, toposort
from pytensor.tensor import TensorVariable

from ppmle.algebra import views
from ppmle.algebra.arithmetic import apply, where
from ppmle.algebra.node import Node, Shape, constant, symbol
from ppmle.algebra.rebuilding import substitute
from ppmle.core.likelihood import Array
from ppmle.errors import InputError
from ppmle.reader import terms
from ppmle.reader.drawing.simulator import with_size
from ppmle.reader.latent.forms import standard_form
from ppmle.reader.latent.hierarchy import Hierarchy
from ppmle.reader.latent.standard import StandardForm, coordinate_shape
from ppmle.reader.latent.summing import finite_range
from ppmle.reader.pytensor_ops import core_op, event_axes, op_name
from ppmle.reader.roles import used_directly
from ppmle.reader.rows.loosening import of_any_length, with_placeholders
from ppmle.reader.rows.new_data import NewData, new_lengths
from ppmle.reader.spec import Variable


@dataclass(frozen=True)
class FittedHierarchy:
    """A hierarchy in the symbol ``u``, with the value of that, of z, and of each data symbol."""

    hierarchy: Hierarchy
    u: Node
    estimate: Array
    mode: Array
    data: Mapping[Node, Array]

    def with_own_data(self, nodes: list[Node]) -> list[Node]:
        """Put the model's own data into some expressions."""
        return substitute(nodes, {x: constant(value) for x, value in self.data.items()})


@dataclass(frozen=True)
class NewLatent:
    """A continuous latent of a new group, in the symbol ``z`` for its coordinates."""

    name: str
    z: Node
    density: Node
    centre: Node


@dataclass(frozen=True)
class DiscretePrior:
    """The log-densities of the symbol ``k``, whose elements lie within the limits."""

    k: Node
    rows: list[Node]
    lower: Array
    upper: Array


class EffectScope:
    """The expressions from which the target of some new data is predicted.

    Attributes
    ----------
    graph
        The target's graph, which can take the new number of rows.
    known
        An expression for each variable and container that it reads.
    choices
        "zero" or "new" for each latent that it reads and that is not taken as fitted.
    new
        The continuous latents that are new.
    prior
        The distribution of the discrete latents, unless they are taken given the data.
    """

    def __init__(
        self,
        fitted: FittedHierarchy,
        data: NewData,
        covariates: Mapping[str, Array],
        choices: Mapping[str, str],
    ) -> None:
        spec = data.spec
        hierarchy = fitted.hierarchy
        self._fitted = fitted
        self._containers = {spec.data[name]: constant(x) for name, x in covariates.items()}
        self._lengths = new_lengths(spec, covariates)
        self._data = data
        self.known = hierarchy.known | terms.constants(hierarchy.spec) | self._containers
        self._stops = {*hierarchy.known, *self._containers}
        self._placeholders: dict[TensorVariable, TensorVariable] = {}
        self._changed = set(self._containers)
        self._z = hierarchy.z
        self.new: list[NewLatent] = []

        latents = self._latents_under(data.target.rv)
        discrete = [variable for variable in latents if variable in hierarchy.discrete]
        self.choices = {v.name: choices[v.name] for v in latents if v.name in choices}
        # The data say nothing of the class of a row that has other covariates, or other effects.
        if self.choices or any(self._reads_new_data(variable) for variable in discrete):
            self.choices |= dict.fromkeys([variable.name for variable in discrete], "new")
        shapes = {variable.name: self._shape(variable) for variable in latents}
        count = sum(prod(shapes[v.name]) for v in discrete if v.name in self.choices)
        self.prior = None
        if count:
            self.prior = DiscretePrior(symbol("new k", (count,)), [], *np.zeros((2, count)))
        self._placed = 0

        for variable in latents:  # in order of declaration, so parents come first
            if variable not in discrete:
                self._add_continuous(variable, shapes[variable.name])
            elif self.prior is not None:
                self._add_discrete(variable, shapes[variable.name], self.prior)
        self.graph = with_placeholders(data.target.rv, self._placeholders, self._stops)
        self._refuse_moved_process()

    def _latents_under(self, graph: TensorVariable) -> list[Variable]:
        """Return the latents that a graph reads, with their parents."""
        latents = self._fitted.hierarchy.spec.latents
        stops = self._stops - {graph}
        read = used_directly([graph], stops)
        for variable in reversed(latents):
            if variable.rv in read:
                read |= used_directly(variable.rv.owner.inputs, stops)
        return [variable for variable in latents if variable.rv in read]

    def _reads_new_data(self, variable: Variable) -> bool:
        return not self._containers.keys().isdisjoint(ancestors([variable.rv]))

    def _shape(self, variable: Variable) -> Shape:
        if variable.name not in self.choices:
            return variable.shape
        rows = len(variable.shape) - event_axes(variable.rv)
        resized = [self._lengths.get(length, length) for length in variable.shape[:rows]]
        return (*resized, *variable.shape[rows:])

    def _redeclared(self, variable: Variable, shape: Shape) -> Variable:
        """Return a latent in its new shape, as a function of its parents in theirs."""
        rv = with_placeholders(variable.rv, self._placeholders, self._stops)
        if shape != variable.shape:
            rv = with_size(rv, shape[: len(shape) - event_axes(variable.rv)])
        return replace(variable, rv=rv, shape=shape)

    def _record(self, variable: Variable, value: Node) -> None:
        self.known[variable.rv] = value
        if value.shape != variable.shape:
            self._placeholders[variable.rv] = of_any_length(variable.rv)
            self.known[self._placeholders[variable.rv]] = value

    def _add_discrete(self, variable: Variable, shape: Shape, prior: DiscretePrior) -> None:
        place = self._placed + views.positions(shape)
        self._placed += place.size
        declared = self._redeclared(variable, shape)
        value = views.take(prior.k, place)
        known = self.known | {declared.rv: value}
        prior.rows.append(terms.density_term(declared, known, self._fitted.u.symbols).body)
        prior.lower[place], prior.upper[place] = finite_range(declared, known)
        self._changed.add(variable.rv)
        self._record(variable, value)

    def _add_continuous(self, variable: Variable, shape: Shape) -> None:
        hierarchy = self._fitted.hierarchy
        choice = self.choices.get(variable.name, "fitted")
        place = hierarchy.places[variable.name]
        parents = used_directly(variable.rv.owner.inputs, self._stops)
        is_changed = shape != variable.shape or not self._changed.isdisjoint(parents)
        declared = self._redeclared(variable, shape) if is_changed else variable

        z = views.take(hierarchy.z, place)
        if choice != "fitted":
            own_shape = coordinate_shape(declared, self.known) if is_changed else place.shape
            z = symbol(f"new {variable.name}", own_shape)
        if is_changed:
            self._changed.add(variable.rv)
            form = self._standardised(declared, z)
        else:
            form = self._own_form(variable.name, self._with_coordinates(place, z))

        value = form.value
        centre = where(apply("gt", np.inf, apply("abs", form.start)), form.start, 0.0)
        centre = views.broadcast(centre, z.shape)
        if choice == "zero":
            value = substitute([value], {z: centre})[0]
            z = centre
        elif choice == "new":
            self.new.append(NewLatent(variable.name, z, form.density, centre))
        if not is_changed:
            self._z = self._with_coordinates(place, z)
        self._record(variable, views.broadcast(value, shape))

    def _with_coordinates(self, place: Array, z: Node) -> Node:
        """Return the hierarchy's vector z, with other expressions in some places."""
        sources = np.arange(self._z.size)
        sources[place.ravel()] = self._z.size + np.arange(place.size)
        return views.take(views.concat([self._z, z]), sources)

    def _own_form(self, name: str, z: Node) -> StandardForm:
        hierarchy = self._fitted.hierarchy
        form = hierarchy.forms[name]
        nodes = self._fitted.with_own_data([form.value, form.density, form.start])
        value, density, start = substitute(nodes, {hierarchy.z: z})
        return replace(form, value=value, density=density, start=start)

    def _standardised(self, variable: Variable, z: Node) -> StandardForm:
        varying = self._fitted.u.symbols | z.symbols
        try:
            form = standard_form(variable, z, self.known, varying)
            views.broadcast(form.value, variable.shape)
        except ValueError:
            problem = f"The new data do not fit the shape {variable.shape} of {variable.name}."
            raise self._data.mismatch(problem) from None
        return form

    def _refuse_moved_process(self) -> None:
        """The coordinates of a Gaussian process are those of its inputs, and of no others."""
        if not self._containers:
            return
        latents = self._fitted.hierarchy.continuous
        fitted = [v for v in self._latents_under(self._data.target.rv) if v in latents]
        if all(variable.name in self.choices for variable in fitted):
            return
        nodes = toposort([self._data.target.rv])
        roots = [node.inputs[0] for node in nodes if op_name(core_op(node.op)) == "Cholesky"]
        roots += [v.rv.owner.inputs[-1] for v in fitted if op_name(v.rv.owner.op) == "MvNormalRV"]
        for container in used_directly(roots, self._stops) & self._containers.keys():
            own = container.get_value(borrow=True)
            if not np.array_equal(own, self._containers[container].value):
                raise InputError(
                    f"{container.name} holds the inputs of a latent Gaussian process, which was "
                    "fitted only at those. Use pm.gp.HSGP, which extends to other inputs."
                )
