"""Reads a spec with latent variables into the terms of a joint density."""

from collections.abc import Sequence
from dataclasses import replace
from math import prod
from typing import Any

import numpy as np

from ppmle.algebra import views
from ppmle.algebra.arithmetic import apply, where
from ppmle.algebra.likelihood import Term
from ppmle.algebra.node import Node, constant, symbol
from ppmle.algebra.passes.bounds import never_negative
from ppmle.algebra.passes.guards import Guard
from ppmle.algebra.passes.sparsity import Sparsity
from ppmle.algebra.rebuilding import substitute
from ppmle.errors import ModelError
from ppmle.reader import terms
from ppmle.reader.coordinates import Coordinates
from ppmle.reader.densities import trace
from ppmle.reader.latent.series import standardise_series
from ppmle.reader.latent.smoothness import Smoothness
from ppmle.reader.latent.standard import Standard, coordinate_shape, standardise
from ppmle.reader.latent.summing import Summation, finite_range, sum_out
from ppmle.reader.roles import reached
from ppmle.reader.spec import Spec, Variable
from ppmle.reader.terms import Known

Array = np.ndarray


def names(variables: Sequence[Variable]) -> str:
    return ", ".join(variable.name for variable in variables)


class Hierarchy:
    """The joint density, with the discrete latent variables ``k`` already summed out.

    Attributes
    ----------
    z, k
        The coordinates of the continuous latents, and the values of the discrete ones.
    known
        The expressions that were given, with one for each latent.
    standards
        How each continuous latent is made from ``z``.
    parts
        Every term before the sum, weighted: the data's, the latents' own and the constraints'.
    rows
        The terms after it. Each either reads ``z``, or is as it would be in a plain model.
    """

    def __init__(self, spec: Spec, coordinates: Coordinates, known: Known) -> None:
        self.spec, self.known, self._coordinates = spec, dict(known), coordinates
        self.discrete = [v for v in spec.latents if v.support.kind == "integer"]
        self.continuous = [v for v in spec.latents if v not in self.discrete]
        blank = known | {v.rv: symbol(f"declared {v.name}", v.shape) for v in spec.latents}
        self.places: dict[str, Array] = {}
        self.z = self._lay_out("z", {v.name: coordinate_shape(v, blank) for v in self.continuous})
        self.k = self._lay_out("k", {v.name: v.shape for v in self.discrete})
        self._hidden = self.z.symbols | self.k.symbols
        self.sparsity = Sparsity(self.z)
        self.standards: dict[str, Standard] = {}
        self._lower, self._upper = np.full((2, self.k.size), np.nan)
        self._check_penalties()
        stated = self._read(self._hidden | coordinates.symbol.symbols)
        self._check_smoothness(stated)
        self._check_weights(stated)
        self.parts = [part for term in stated for part in self._separate(term)]
        self.summed = [term for term in self.parts if self.k.symbols <= term.body.symbols]
        self.rows = [term for term in self.parts if term not in self.summed]
        self.summation: Summation | None = None
        if self.discrete:
            bodies = [term.body for term in self.summed]
            self.summation = sum_out(bodies, self.k, self._lower, self._upper, names(self.discrete))
            self.rows.append(Term(f"the sum over {names(self.discrete)}", self.summation.rows))

    def _lay_out(self, name: str, shapes: dict[str, tuple[int, ...]]) -> Node:
        size = 0
        for key, shape in shapes.items():
            self.places[key], size = size + views.positions(shape), size + prod(shape)
        return symbol(name, (size,))

    def _read(self, moving: frozenset[str]) -> list[Term]:
        spec, known, own = self.spec, self.known, []
        for variable in spec.latents:  # in order of declaration, so parents come first
            place = self.places[variable.name]
            if variable in self.discrete:
                known[variable.rv] = views.take(self.k, place)
                own.append(self._discrete_term(variable, moving))
                continue
            arguments = variable, views.take(self.z, place), known, moving
            made = standardise_series(*arguments) or standardise(*arguments)
            self.standards[variable.name] = made
            known[variable.rv] = views.broadcast(made.value, variable.shape)
            own.append(Term(variable.name, made.density, made.guards))
        observed = [terms.observed_term(o, known, moving) for o in spec.observed]
        return observed + [terms.potential_term(p, known, moving) for p in spec.potentials] + own

    def _discrete_term(self, variable: Variable, moving: frozenset[str]) -> Term:
        term, place = terms.density_term(variable, self.known, moving), self.places[variable.name]
        lower, upper = finite_range(variable, self.known)
        self._lower[place], self._upper[place] = lower, upper
        if not np.isfinite(upper - lower).all():
            raise ModelError(
                f"{variable.name} cannot be summed out, as its range is not fixed and finite. "
                "Give it limits with pm.Truncated, wide enough to hold nearly all its probability."
            )
        return term

    def _is_positive(self, node: Node) -> bool:
        return never_negative(node, self._coordinates.symbol, self._coordinates.lower)

    def _separate(self, term: Term) -> list[Term]:
        """Split a term that reads a latent into its weighted rows and its constraints.

        A constraint on the parameters alone stays a guard. Any other makes the density zero.
        """
        guards = [self._unmasked(guard) for guard in term.guards]
        inner = [g for g in guards if (g.condition.symbols | g.mask.symbols) & self._hidden]
        if not inner and not term.body.symbols & self._hidden:
            return [replace(term, guards=tuple(guards))]
        body = term.body
        if term.weight is not None:
            body = term.weight * where(apply("gt", term.weight, 0.0), body, 0.0)
        outer = tuple(guard for guard in guards if guard not in inner)
        limits = [
            Term(f"the support of {term.name}", where(_broken(guard), -np.inf, 0.0))
            for guard in inner
            if not self._always_holds(guard)
        ]
        conditions = Term(f"the parameters of {term.name}", constant(np.zeros(0)), outer)
        return [Term(term.name, body), *limits, conditions]

    def _unmasked(self, guard: Guard) -> Guard:
        """A parameter that a discrete latent picks must be valid whichever is picked."""
        free_of_data = guard.condition.symbols <= self._coordinates.symbol.symbols | self.z.symbols
        if self.k.symbols <= guard.mask.symbols and free_of_data:
            return replace(guard, mask=constant(True, guard.mask.shape))
        return guard

    def _always_holds(self, guard: Guard) -> bool:
        test = guard.condition
        return (
            test.op in ("ge", "gt") and test.args[1].number == 0 and self._is_positive(test.args[0])
        )

    @property
    def start(self) -> Node:
        """Where the search for the mode starts, as an expression in the parameters."""
        found: list[Node] = []
        for variable in self.continuous:
            rest = constant(np.zeros(self.z.size - sum(x.size for x in found)))
            before = {self.z: views.concat([*found, rest]), self.k: constant(self._lower)}
            start = substitute([self.standards[variable.name].start], before)[0]
            start = where(apply("gt", np.inf, apply("abs", start)), start, 0.0)
            found.append(views.broadcast(start, self.places[variable.name].shape))
        return views.concat(found)

    def _naming(self, node: Node) -> str:
        read = np.zeros(self.z.size, bool)
        read[self.sparsity(node).used().indices] = True
        return names([v for v in self.continuous if read[self.places[v.name]].any()])

    def _check_smoothness(self, stated: Sequence[Term]) -> None:
        smoothness = Smoothness(self.z, self._naming, self._is_positive)
        data = frozenset(s for o in self.spec.observed for s in self.known[o.rv].symbols)
        for term in stated:
            smoothness.check_density(term.name, term.body)
            for guard in term.guards:
                smoothness.check_guard(guard, data)
        continuous = [v.rv for v in self.continuous]
        rvs = {o.name: o.rv for o in self.spec.observed} | {v.name: v.rv for v in self.spec.latents}
        for name, rv in rvs.items():
            graphs = [x for x in _arguments(rv, self.known) if reached([x], continuous)]
            smoothness.check_switches(name, [trace(name, x, self.known)[0] for x in graphs])
        for potential in self.spec.potentials:
            body = next(term.body for term in stated if term.name == potential.name)
            smoothness.check_switches(potential.name, [body])

    def _check_penalties(self) -> None:
        stops = [*self.known, *(v.rv for v in self.spec.latents)]
        for penalty in self.spec.penalties:
            if read := [v for v in self.spec.latents if v.rv in reached([penalty.rv], stops)]:
                raise ModelError(
                    f"The Potential {penalty.name} depends on the latent {names(read)}, so it "
                    'cannot be part of the prior. Pass potentials="likelihood", or remove it.'
                )

    def _check_weights(self, stated: Sequence[Term]) -> None:
        """Copies of a row share its latent values, which is wrong if each row has its own."""
        for observed, term in zip(self.spec.observed, stated):
            if observed.weights is None or np.isin(observed.weights, (0, 1)).all():
                continue
            for vector, variables in ((self.z, self.continuous), (self.k, self.discrete)):
                uses = Sparsity(vector)(term.body).matrix().sum(0) if variables else np.zeros(0)
                for variable in (v for v in variables if uses[self.places[v.name]].max() == 1):
                    raise ModelError(
                        f"Each value of {variable.name} belongs to one row of {observed.name}, so "
                        "a weight cannot stand for further rows. Repeat the rows instead."
                    )


def _broken(guard: Guard) -> Node:
    return apply("and", guard.mask, apply("not", guard.condition))


def _arguments(rv: Any, known: Known) -> list[Any]:
    """List the graphs of a distribution's parameters, and of those of any that it wraps."""
    found = []
    for x in rv.owner.inputs:
        if x not in known and x.owner is not None and hasattr(x.owner.op, "ndim_supp"):
            found += _arguments(x, known)
        elif hasattr(x.type, "dtype"):
            found.append(x)
    return found
