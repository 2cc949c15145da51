"""Everything that a search needs of a model: its coordinates, its likelihood and its quantities."""

from collections.abc import Sequence
from functools import cached_property
from typing import Literal, NoReturn

import numpy as np

from ppmle.algebra.evaluation import Data, Expressions
from ppmle.algebra.likelihood import Formula, TermLikelihood
from ppmle.algebra.node import Node, constant
from ppmle.algebra.passes.bounds import as_bound, never_negative
from ppmle.algebra.passes.guards import Guard
from ppmle.algebra.passes.switches import comparisons, stepped_coordinates
from ppmle.algebra.views import positions
from ppmle.core.likelihood import Array, Likelihood
from ppmle.errors import InputError, ModelError
from ppmle.numerics.search.enumeration import whole_numbers
from ppmle.reader import guesses, screening, terms
from ppmle.reader.coordinates import Coordinates
from ppmle.reader.densities import trace
from ppmle.reader.observations import term_shape
from ppmle.reader.spec import Spec, Variable
from ppmle.reader.tracing import VaryingShape

Edge = Literal["support", "range", "prior"]

_LARGEST_TABLED = 200


class Objective:
    """A spec made ready to evaluate.

    Attributes
    ----------
    likelihood
        What is maximised, for the spec's own data: with the priors, if the spec asks for them.
    known
        An expression in the coordinates and the data for each of the model's variables.
    tabled, per_row
        The variables in the default tables, and the Deterministics too long for them.
    replaceable
        Whether ``bind`` can swap the data. It cannot where their values decide a shape.
    """

    def __init__(self, spec: Spec) -> None:
        self.spec = spec
        self.coordinates = Coordinates(spec.parameters, terms.constants(spec))
        self.u = self.coordinates.symbol
        self.data = Data(terms.data_values(spec))
        try:
            self.replaceable, self.formula = True, self._formula(symbolic=True)
        except VaryingShape:
            self.replaceable, self.formula = False, self._formula(symbolic=False)
        self.likelihood = self._likelihood(self.formula, self.data)
        screening.screen_data(spec, self.direct)
        derived = [v for v in spec.deterministics if self._is_numeric(v)]
        self.per_row = tuple(v for v in derived if self._is_per_row(v))
        fixed = [variable for variable, _ in spec.fixed]
        self.reported = (*spec.parameters, *fixed, *(v for v in derived if v not in self.per_row))

    def _formula(self, *, symbolic: bool) -> Formula:
        spec, moving = self.spec, self.u.symbols
        self.known = known = terms.constants(spec)
        known.update({v.rv: self.coordinates.values[v.name] for v in spec.parameters})
        if symbolic:
            known.update({o.rv: terms.data_symbol(o) for o in spec.observed})
        rows = self._terms(known)
        bounds = self.coordinates.lower, self.coordinates.upper
        if not spec.priors:
            return Formula(self.u, rows, *bounds, guards=terms.prior_guards(spec, known, moving))
        priors = [terms.density_term(variable, known, moving) for variable in spec.parameters]
        priors += [terms.potential_term(penalty, known, moving) for penalty in spec.penalties]
        return Formula(self.u, rows, *bounds, extras=priors)

    def _terms(self, known: terms.Known) -> list[terms.Term]:
        spec, moving = self.spec, self.u.symbols
        rows = [terms.observed_term(observed, known, moving) for observed in spec.observed]
        return rows + [terms.potential_term(each, known, moving) for each in spec.potentials]

    def _likelihood(self, formula: Formula, data: Data) -> Likelihood:
        return TermLikelihood(formula, data)

    @cached_property
    def direct(self) -> TermLikelihood:
        """The likelihood as one formula, whose rows and guards can be inspected."""
        return TermLikelihood(self.formula, self.data)

    @property
    def notes(self) -> tuple[str, ...]:
        """What the printed fit should say of the likelihood."""
        return ()

    def remarks(self, u: Array) -> tuple[str, ...]:
        """Return the ``notes``, with whatever can be said only at the solution ``u`` (1, p)."""
        return self.notes

    @cached_property
    def units(self) -> dict[str, Array]:
        """For each row of each term, the independent row of the scores that it belongs to."""
        return self._own_units()

    def _own_units(self) -> dict[str, Array]:
        found, first = {}, 0
        for term in self.formula.terms:
            found[term.name], first = first + positions(term.body.shape), first + term.body.size
        return found

    def bind(self, values: dict[Node, Array]) -> Likelihood:
        """Return the likelihood with other values for some data symbols, batched or not."""
        return self._likelihood(self.formula, Data({**terms.data_values(self.spec), **values}))

    @cached_property
    def plain(self) -> Likelihood:
        """The log-likelihood alone: no prior, and no constraint but the data's own."""
        formula = self.formula
        if not formula.extras and len(formula.guards) == sum(len(t.guards) for t in formula.terms):
            return self.likelihood
        return self._likelihood(
            Formula(self.u, formula.terms, formula.lower, formula.upper), self.data
        )

    def expression(self, variable: Variable) -> Node:
        """Return a parameter or a Deterministic as an expression in the coordinates."""
        return trace(variable.name, variable.rv, self.known)[0]

    def quantities(self, variables: Sequence[Variable]) -> Expressions:
        return Expressions([self.expression(v) for v in variables], self.u, self.data)

    @cached_property
    def declared(self) -> Expressions:
        """The elements of the ``reported`` variables."""
        return self.quantities(self.reported)

    def _is_numeric(self, variable: Variable) -> bool:
        try:
            self.expression(variable)
        except ModelError:  # it draws random numbers, so it has no estimate
            return False
        return True

    def _is_per_row(self, variable: Variable) -> bool:
        lengths = {n for o in self.spec.observed for n in o.values.shape[:1]}
        lengths |= {len(o.kept) for o in self.spec.observed if o.kept is not None}
        rows = {dim for o in self.spec.observed for dim in o.dims[:1]}
        others = {dim for v in self.spec.parameters for dim in v.dims}
        along = any(
            d in rows or (n in lengths and n > 3 and d not in others)
            for d, n in zip(variable.dims, variable.shape)
        )
        return along or int(np.prod(variable.shape)) > max(_LARGEST_TABLED, 2 * self.u.size)

    @property
    def nobs(self) -> float:
        """The number of observations. A variable that is one series or vector counts its length."""
        if not self.spec.observed:
            return float(sum(rows.size for rows in self.units.values() if rows.size > 1))
        counts = []
        for observed in self.spec.observed:
            rows = int(np.prod(term_shape(observed)))
            weight = rows if observed.weights is None else observed.weights.sum()
            counts.append(weight * (observed.values.size if rows == 1 else 1))
        return float(sum(counts))

    def name_of(self, j: int) -> Variable:
        """Return the variable that coordinate j belongs to."""
        return next(v for v in self.spec.parameters if j < self.coordinates.spans[v.name].stop)

    def edge(self, j: int, side: int) -> Edge:
        """Say what sets the bound on one side of coordinate j: the data, family or prior."""
        likelihood, upper = self.likelihood, int(side > 0)
        limit = (likelihood.upper if upper else likelihood.lower)[0, j]
        own = {guard for term in self.formula.terms for guard in term.guards}
        setting = [
            bound
            for bound in self.formula.bounds
            if bound.guard in own
            and bound.limits(
                self.data.each(bound.slope), self.data.each(bound.offset), self.u.size
            )[upper][0, j]
            == limit
        ]
        if any(bound.offset.symbols for bound in setting):
            return "support"
        return "range" if setting or self.name_of(j).support.kind != "interval" else "prior"

    def spans_zero(self, variable: Variable) -> Array:
        """Mark the elements whose range has zero inside it, so that a test of zero makes sense."""
        lower, upper = self.likelihood.lower[0], self.likelihood.upper[0]
        node, kind = self.expression(variable), variable.support.kind
        if (
            variable in self.spec.parameters
            and kind in ("interval", "cholesky")
            and node.op in ("take", "symbol", "reshape")
        ):
            span = self.coordinates.spans[variable.name]
            return (lower[span] < 0) & (upper[span] > 0)
        inside = kind not in ("simplex", "integer") and not never_negative(node, self.u, lower)
        return np.full(node.size, inside and bool(node.symbols))

    def grids(self, likelihood: Likelihood | None = None, member: int = 0) -> dict[int, Array]:
        """Return the values to try for each coordinate that has no gradient."""
        likelihood = likelihood or self.likelihood
        lower, upper = likelihood.lower[member], likelihood.upper[member]
        stepped = stepped_coordinates(self.direct.routines.total, self.u)
        return {
            j: whole_numbers(lower[j], upper[j]) if whole else self._steps(j, lower[j], upper[j])
            for j, whole in enumerate(self.integer)
            if whole or stepped[j]
        }

    @cached_property
    def integer(self) -> Array:
        """Marks the coordinates that are integers."""
        return np.array(
            [self.name_of(j).support.kind == "integer" for j in range(self.u.size)], bool
        )

    def _steps(self, j: int, lower: float, upper: float) -> Array:
        """Return a value between each pair of the thresholds at which the likelihood jumps."""
        name, cuts = self.name_of(j).name, []
        for node in comparisons(self.direct.routines.total, self.u):
            room = node.args[0] - node.args[1] if node.op in ("ge", "gt") else None
            bound = room and as_bound(Guard(name, node, constant(True)), room, self.u)
            if bound:
                slope, offset = (self.data.each(x)[0] for x in (bound.slope, bound.offset))
                cuts.append((-offset / slope)[bound.coordinates.ravel() == j])
        places = np.unique(np.concatenate([*cuts, []]))
        if not places.size:
            raise ModelError(
                f"The likelihood changes only in steps as {name} moves, and ppmle cannot find the "
                "steps. Compare it directly with the data, make it an integer, or smooth it."
            )
        spare = np.ptp(places) or 1.0
        ends = max(lower, places[0] - spare), min(upper, places[-1] + spare)
        places = np.unique(np.r_[ends, places[(lower < places) & (places < upper)]])
        return (places[1:] + places[:-1]) / 2 if len(places) > 1 else places

    def start_scales(self) -> Array:
        """Return numbers that a parameter may well be near."""
        return guesses.start_scales(self.spec, self.direct.routines.total)

    def screen_start(self, u: Array, movable: Array) -> None:
        screening.screen_start(self.spec, self.direct, u, movable)

    def refuse_infeasible(self, u: Array) -> NoReturn:
        screening.refuse_infeasible(self.spec, self.direct, u)

    def check_bounds(self) -> None:
        """Raise if the data and the prior leave some coordinate no value at all."""
        lower, upper = self.likelihood.lower[0], self.likelihood.upper[0]
        for j in np.flatnonzero(~(lower <= upper)).tolist():
            raise InputError(
                f"The data are outside the support whatever {self.name_of(j).name} is: it would "
                f"have to be at least {lower[j]:g} and at most {upper[j]:g}. Check the data and "
                "the range of its prior."
            )

    def declared_scores(self, likelihood: Likelihood, u: Array, data_index: Array) -> Array:
        """Return the gradient in the parameters' declared elements (B, m), of least length."""
        gradient = likelihood.gradient(u, data_index)
        slopes = self._parameters.slopes(u, data_index, np.eye(u.shape[1]))
        usable = np.isfinite(likelihood.value(u, data_index)) & np.isfinite(slopes).all((1, 2))
        scores = np.full(slopes.shape[:2], np.nan)
        if slopes.shape[1] == u.shape[1] and (slopes == np.eye(u.shape[1])).all():
            scores[usable] = gradient[usable]
        else:
            scores[usable] = (
                np.nan_to_num(gradient[usable, None]) @ np.linalg.pinv(slopes[usable])
            )[:, 0]
        scores[:, slopes[0][:, self.integer].any(1)] = np.nan
        return scores

    @cached_property
    def _parameters(self) -> Expressions:
        return self.quantities(self.spec.parameters)
