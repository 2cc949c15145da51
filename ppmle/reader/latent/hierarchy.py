"""Reads a spec with latent variables into the terms of a joint density.

The continuous latents become functions of one vector of unbounded coordinates z, and the discrete
ones become elements of a vector k. The densities of the data and of the latents are traced in those
symbols, and checked for what cannot be integrated. Then k is summed out, which leaves a density in
the parameters and z.
"""

from collections.abc import Sequence
from dataclasses import replace
from math import prod

import numpy as np

from ppmle.algebra import views
from ppmle.algebra.arithmetic import apply, where
from ppmle.algebra.likelihood import Term
from ppmle.algebra.node import Node, Shape, constant, symbol
from ppmle.algebra.passes.bounds import never_negative
from ppmle.algebra.passes.guards import Guard
from ppmle.algebra.passes.sparsity import Sparsity
from ppmle.algebra.rebuilding import substitute
from ppmle.core.likelihood import Array
from ppmle.errors import ModelError
from ppmle.reader import terms
from ppmle.reader.coordinates import TracedCoordinates
from ppmle.reader.latent.forms import standard_form
from ppmle.reader.latent.smoothness import Smoothness
from ppmle.reader.latent.standard import StandardForm, coordinate_shape
from ppmle.reader.latent.summation import Summation
from ppmle.reader.latent.summing import finite_range, sum_out
from ppmle.reader.pytensor_ops import distribution_arguments
from ppmle.reader.roles import used_directly
from ppmle.reader.spec import Spec, Variable
from ppmle.reader.terms import Known
from ppmle.reader.tracing import trace


def list_names(variables: Sequence[Variable]) -> str:
    """List the variables' names, for a message."""
    return ", ".join(variable.name for variable in variables)


class Hierarchy:
    """The joint density of the data and the continuous latents, with the discrete ones summed out.

    Parameters
    ----------
    spec
        The model, which has latent variables.
    coordinates
        The coordinates of its parameters.
    known
        An expression for each parameter and each piece of data.

    Attributes
    ----------
    continuous, discrete
        The latent variables of each kind.
    z, k
        The symbols for the coordinates of the first, and for the values of the second.
    places
        For each latent, by name, the positions of its elements in ``z`` or in ``k``.
    known
        The expressions that were given, with one more for each latent.
    forms
        How each continuous latent is made from ``z``, by name.
    sparsity
        Tells which elements of ``z`` an expression reads.
    summed, summation
        The terms that read ``k``, and their sum over it; None if there is no discrete latent.
    rows
        The other terms, and last that sum. Each either reads ``z`` and has its weights applied, or
        is as it would be in a plain model.

    Raises
    ------
    ModelError
        If a latent cannot be summed or integrated out.
    """

    def __init__(self, spec: Spec, coordinates: TracedCoordinates, known: Known) -> None:
        self.spec = spec
        self.known = dict(known)
        self._coordinates = coordinates
        self.discrete = [v for v in spec.latents if v.support.kind == "integer"]
        self.continuous = [v for v in spec.latents if v not in self.discrete]

        # A transform may read other latents, which need only their shapes as yet.
        stand_ins = known | {v.rv: symbol(f"declared {v.name}", v.shape) for v in spec.latents}
        shapes = {v.name: coordinate_shape(v, stand_ins) for v in self.continuous}
        self.places: dict[str, Array] = {}
        self.z = self._lay_out("z", shapes)
        self.k = self._lay_out("k", {v.name: v.shape for v in self.discrete})
        self._latent_symbols = self.z.symbols | self.k.symbols
        self.sparsity = Sparsity(self.z)
        self.forms: dict[str, StandardForm] = {}
        self._k_lower = np.full(self.k.size, np.nan)
        self._k_upper = np.full(self.k.size, np.nan)

        self._check_penalties()
        declared = self._read_terms()
        self._check_smoothness(declared)
        self._check_weights(declared)

        parts = [part for term in declared for part in self._separate(term)]
        self.summed = [term for term in parts if self.k.symbols <= term.body.symbols]
        self.rows = [term for term in parts if term not in self.summed]
        self.summation: Summation | None = None
        if self.discrete:
            listed = list_names(self.discrete)
            bodies = [term.body for term in self.summed]
            self.summation = sum_out(bodies, self.k, self._k_lower, self._k_upper, listed)
            self.rows.append(Term(f"the sum over {listed}", self.summation.rows))

    @property
    def start(self) -> Node:
        """Where the search for the mode starts, as an expression in the parameters."""
        starts: list[Node] = []
        for variable in self.continuous:
            # A latent's start may read its parents, which come before it in z.
            later = constant(np.zeros(self.z.size - sum(x.size for x in starts)))
            parents = {self.z: views.concat([*starts, later]), self.k: constant(self._k_lower)}
            start = substitute([self.forms[variable.name].start], parents)[0]
            is_finite = apply("gt", np.inf, apply("abs", start))
            start = where(is_finite, start, 0.0)
            starts.append(views.broadcast(start, self.places[variable.name].shape))
        return views.concat(starts)

    def _lay_out(self, name: str, shapes: dict[str, Shape]) -> Node:
        """Return a flat symbol with room for each variable, and record their places in it."""
        size = 0
        for variable_name, shape in shapes.items():
            self.places[variable_name] = size + views.positions(shape)
            size += prod(shape)
        return symbol(name, (size,))

    def _read_terms(self) -> list[Term]:
        """Return the terms of the observed variables, then the Potentials', then the latents'."""
        varying = self._latent_symbols | self._coordinates.symbol.symbols
        latents = []
        for variable in self.spec.latents:  # in order of declaration, so parents come first
            if variable in self.discrete:
                latents.append(self._read_discrete(variable, varying))
            else:
                latents.append(self._read_continuous(variable, varying))
        observed = [terms.observed_term(o, self.known, varying) for o in self.spec.observed]
        potentials = [terms.potential_term(p, self.known, varying) for p in self.spec.potentials]
        return observed + potentials + latents

    def _read_continuous(self, variable: Variable, varying: frozenset[str]) -> Term:
        """Record a continuous latent's expression, and return its density."""
        z = views.take(self.z, self.places[variable.name])
        form = standard_form(variable, z, self.known, varying)
        self.forms[variable.name] = form
        self.known[variable.rv] = views.broadcast(form.value, variable.shape)
        return Term(variable.name, form.density, form.guards)

    def _read_discrete(self, variable: Variable, varying: frozenset[str]) -> Term:
        """Record a discrete latent's expression and its range, and return its density."""
        place = self.places[variable.name]
        self.known[variable.rv] = views.take(self.k, place)
        term = terms.density_term(variable, self.known, varying)
        lower, upper = finite_range(variable, self.known)
        self._k_lower[place] = lower
        self._k_upper[place] = upper
        if not np.isfinite(upper - lower).all():
            raise ModelError(
                f"{variable.name} cannot be summed out, as its range is not fixed and finite. "
                "Give it limits with pm.Truncated, wide enough to hold nearly all its probability."
            )
        return term

    def _separate(self, term: Term) -> list[Term]:
        """Split a term that reads a latent into its weighted rows and its constraints.

        A constraint on the parameters alone stays a guard. Any other makes the density zero.
        """
        guards = [self._for_every_choice(guard) for guard in term.guards]
        on_latents = [guard for guard in guards if self._constrains_latents(guard)]
        if not on_latents and not term.body.symbols & self._latent_symbols:
            return [replace(term, guards=tuple(guards))]

        body = term.body
        if term.weight is not None:
            # A row of no weight may have a density of zero, and 0 × -inf is NaN.
            body = term.weight * where(apply("gt", term.weight, 0.0), body, 0.0)
        parts = [Term(term.name, body)]
        for guard in on_latents:
            if not self._always_holds(guard):
                is_broken = apply("and", guard.mask, apply("not", guard.condition))
                parts.append(Term(f"the support of {term.name}", where(is_broken, -np.inf, 0.0)))
        on_parameters = tuple(guard for guard in guards if guard not in on_latents)
        parts.append(Term(f"the parameters of {term.name}", constant(np.zeros(0)), on_parameters))
        return parts

    def _constrains_latents(self, guard: Guard) -> bool:
        return bool((guard.condition.symbols | guard.mask.symbols) & self._latent_symbols)

    def _for_every_choice(self, guard: Guard) -> Guard:
        """A parameter that a discrete latent picks must be valid whichever is picked."""
        is_picked = self.k.symbols <= guard.mask.symbols
        free_of_data = guard.condition.symbols <= self._coordinates.symbol.symbols | self.z.symbols
        if is_picked and free_of_data:
            return replace(guard, mask=constant(True, guard.mask.shape))
        return guard

    def _always_holds(self, guard: Guard) -> bool:
        test = guard.condition
        tests_sign = test.op in ("ge", "gt") and test.args[1].number == 0
        return tests_sign and self._is_never_negative(test.args[0])

    def _is_never_negative(self, node: Node) -> bool:
        return never_negative(node, self._coordinates.symbol, self._coordinates.lower)

    def _latents_in(self, node: Node) -> str:
        """Name the continuous latents that an expression reads."""
        is_read = np.zeros(self.z.size, bool)
        is_read[self.sparsity(node).used().indices] = True
        return list_names([v for v in self.continuous if is_read[self.places[v.name]].any()])

    def _check_smoothness(self, declared: Sequence[Term]) -> None:
        spec = self.spec
        smoothness = Smoothness(self.z, self._latents_in, self._is_never_negative)
        data = frozenset(name for o in spec.observed for name in self.known[o.rv].symbols)
        for term in declared:
            smoothness.check_density(term.name, term.body)
            for guard in term.guards:
                smoothness.check_guard(guard, data)

        # Switches are sought only in what the user wrote: arguments and Potentials.
        continuous = [variable.rv for variable in self.continuous]
        rvs = {o.name: o.rv for o in spec.observed} | {v.name: v.rv for v in spec.latents}
        for name, rv in rvs.items():
            every = distribution_arguments(rv, self.known)
            arguments = [x for x in every if used_directly([x], continuous)]
            smoothness.check_switches(name, [trace(name, x, self.known)[0] for x in arguments])
        for potential in spec.potentials:
            body = next(term.body for term in declared if term.name == potential.name)
            smoothness.check_switches(potential.name, [body])

    def _check_penalties(self) -> None:
        stops = [*self.known, *(variable.rv for variable in self.spec.latents)]
        for penalty in self.spec.penalties:
            inputs = used_directly([penalty.rv], stops)
            read = [variable for variable in self.spec.latents if variable.rv in inputs]
            if read:
                raise ModelError(
                    f"The Potential {penalty.name} depends on the latent {list_names(read)}, so it "
                    'cannot be part of the prior. Pass potentials="likelihood", or remove it.'
                )

    def _check_weights(self, declared: Sequence[Term]) -> None:
        """Copies of a row share its latent values, which is wrong if each row has its own."""
        for observed, term in zip(self.spec.observed, declared):
            if observed.weights is None or np.isin(observed.weights, (0, 1)).all():
                continue
            variable = self._latent_of_single_rows(term)
            if variable is not None:
                raise ModelError(
                    f"Each value of {variable.name} belongs to one row of {observed.name}, so "
                    "a weight cannot stand for further rows. Repeat the rows instead."
                )

    def _latent_of_single_rows(self, term: Term) -> Variable | None:
        """Return a latent that the term reads, but of which no two rows share an element."""
        for vector, variables in ((self.z, self.continuous), (self.k, self.discrete)):
            if not variables:
                continue
            rows_reading = Sparsity(vector)(term.body).matrix().sum(0)
            for variable in variables:
                if rows_reading[self.places[variable.name]].max() == 1:
                    return variable
        return None
