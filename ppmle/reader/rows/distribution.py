"""The distribution of each row of an observed variable, as a function of the coordinates.

Everything follows from the log-density, so a user's own distribution is served like any other.
The CDF is a formula where there is one, and otherwise the integral of the density. Quantiles come
from inverting the CDF on the normal scale, where it is nearly straight.

Points ``u`` have shape (B, p). Values have shape (B, m, R): m values for each of B points and R
distinct rows. An i.i.d. sample has one distinct row.
"""

from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import replace
from functools import cached_property, partial
from itertools import product
from math import prod
from typing import Protocol

import numpy as np
from pytensor.graph.traversal import ancestors
from pytensor.tensor import TensorVariable
from scipy.special import ndtri, ndtri_exp

from ppmle.algebra.evaluation import Data, Expressions
from ppmle.algebra.node import Node, Shape, constant, symbol
from ppmle.algebra.program import Program
from ppmle.algebra.views import broadcast, reshape
from ppmle.core.likelihood import Array
from ppmle.errors import InferenceError, ModelError
from ppmle.numerics.quadrature import Densities, expectation, invert, recentred
from ppmle.reader.compat import no_compiler
from ppmle.reader.drawing.simulator import with_size
from ppmle.reader.families.densities import Formula, cdf_formula, density_formula, detach
from ppmle.reader.families.univariate import Univariate
from ppmle.reader.observations import measure
from ppmle.reader.pytensor_ops import op_name
from ppmle.reader.rows import closed_forms
from ppmle.reader.rows.breakpoints import distinct_values, find_breakpoints
from ppmle.reader.rows.scores import RowScores
from ppmle.reader.series import structure
from ppmle.reader.series.conditioning import one_step
from ppmle.reader.spec import Observed, Spec
from ppmle.reader.tracing import Tracer, trace, traced_by

RowFunction = Callable[[Array, Array], Array]  # of points (B, p) and values (..., B, m, R)

_VALUE = "value"  # the name of the symbol for a row's value

# The distributions that can give a single value of a continuous variable a probability.
_WITH_ATOMS = {"CensoredRV", "_HurdleRV", "DiracDeltaRV"}

# The search for a quantile starts with a step of this many times the data's spread.
_FIRST_STEP = 0.25
# The CDF just short of an atom is read this far below it, relative to its size: about two floats.
_BELOW_ATOM = 4e-16
# The same for an atom at zero, relative to the first step: too near to hold any probability.
_BELOW_ZERO = 1e-100


class Scope(Protocol):
    """A model's variables as expressions in some coordinates. An ``Objective`` is one."""

    @property
    def spec(self) -> Spec:
        """The model."""

    @property
    def u(self) -> Node:
        """The symbol for the coordinates."""

    @property
    def known(self) -> dict[TensorVariable, Node]:
        """The expression for each of the model's variables."""


def known_with(scope: Scope, data: Mapping[str, Array]) -> dict[TensorVariable, Node]:
    """Return expressions for the model's variables, with other values in some ``pm.Data``.

    The observed variables stand for the model's own data.
    """
    spec = scope.spec
    observed = {variable.rv: constant(variable.values) for variable in spec.observed}
    containers = {spec.data[name]: constant(value) for name, value in data.items()}
    return scope.known | observed | containers


class TracedRows:
    """The distributions of the rows of one observed variable, which must be single numbers.

    Parameters
    ----------
    scope
        The model's variables as expressions.
    observed
        The variable.
    data
        Other values for some ``pm.Data`` containers, which may change the number of rows.
    own_past
        Whether each step of a series follows the values that it is asked about, and not the data.

    Attributes
    ----------
    shape, size
        The shape of the distinct rows, and their number R.
    integer
        Whether the values are integers.
    density
        The rows' log-density, as an expression in the symbols ``u`` and ``y``.

    Raises
    ------
    InferenceError
        If the rows are not independent, or are not single numbers.
    """

    def __init__(
        self,
        scope: Scope,
        observed: Observed,
        data: Mapping[str, Array] | None = None,
        *,
        own_past: bool = False,
    ) -> None:
        _require_scalar_rows(scope, observed)
        data = data or {}
        self._own_past = own_past and observed.is_series
        self.observed = observed
        self.u = scope.u
        self.known = known_with(scope, data)
        self.integer = measure([observed]) == "probability"
        self.shape, self.density = self._distinct_rows(data)
        self.size = prod(self.shape)
        self.categories = self._count_categories()
        self.y = symbol(_VALUE, self.shape)
        self._log_density = self._as_function(self.density)

        # The data give a rough centre for each row and a spread, from which searches start.
        present = observed.values
        if observed.weights is not None:
            present = present[observed.weights > 0]
        median = np.quantile(present, 0.5, method="lower")
        self._spread = float(np.abs(present - median).mean()) or 1.0
        if self.size > 1 and not data:
            self._centre = observed.values.ravel()
        else:
            self._centre = median + np.zeros(self.size)

    def _count_categories(self) -> int:
        node = self.observed.rv.owner
        if op_name(node.op) != "CategoricalRV":
            return 0
        return trace(self.observed.name, node.op.dist_params(node)[0], self.known)[0].shape[-1]

    def _distinct_rows(self, data: Mapping[str, Array]) -> tuple[Shape, Node]:
        """Return the smallest shape that the parameters fit into, and the log-density in it."""
        own = self.observed.values.shape
        if self.observed.is_series:
            return own, self._step_density(data)
        if data:
            new_lengths = {length for value in data.values() for length in value.shape}
            choices = [{1, length} | new_lengths for length in own]
            candidates = sorted(product(*choices), key=prod)
        else:
            candidates = [(1,) * len(own), own]
        for shape in candidates:
            with suppress(ValueError, NotImplementedError):
                density = self._trace(density_formula, shape)
                if density.shape == shape:
                    return shape, density
        name = self.observed.name
        if data:
            raise ModelError(f"The new data do not fit together in {name}.")
        raise InferenceError(f"The logp of {name} does not have a value for each row.")

    def _step_density(self, data: Mapping[str, Array]) -> Node:
        name = self.observed.name
        if data:
            raise InferenceError(f"{name} is a series. Use forecast() for its further steps.")
        try:
            density = self._trace_steps(lambda steps, y: steps.log_density(y))
        except NotImplementedError as error:
            raise InferenceError(f"{name} cannot be taken step by step: it has {error}.") from None
        if density.shape != self.observed.values.shape:
            raise InferenceError(
                f"Each step of {name} is a vector, and this needs single numbers. forecast() works."
            )
        return density

    def _trace_steps(self, formula: Callable[[Univariate, Node], Node]) -> Node:
        """Trace a function of each step's distribution, given the steps before it."""
        rv = self.observed.rv
        y = symbol(_VALUE, self.observed.values.shape)
        past = y if self._own_past else self.known[rv]

        def build(tracer: Tracer) -> Node:
            return formula(one_step(rv, past, tracer, self.known), y)

        return traced_by(self.observed.name, build, self.known)[0]

    def _trace(self, formula: Formula, shape: Shape) -> Node:
        """Trace the log-density or the distribution function, for rows of this shape."""
        with no_compiler():
            detached, known = detach(self.observed.rv, self.known)
            sized = with_size(detached, shape) if shape else detached
        y = symbol(_VALUE, shape)
        return traced_by(self.observed.name, partial(formula, sized, y), known)[0]

    def _as_function(self, node: Node) -> RowFunction:
        program = Program([reshape(node, (self.size,))], [self.u, self.y])

        def run(u: Array, y: Array) -> Array:
            result = program(u[:, None], y.reshape(y.shape[:-1] + self.shape))[0]
            return np.broadcast_to(result, np.broadcast_shapes(y.shape, (len(u), 1, 1)))

        return run

    def by_distinct_row(self, values: Array) -> Array:
        """Give data sets (B, ...) the shape (B, m, R)."""
        return values.reshape(len(values), -1, self.size)

    # The density

    def log_density(self, u: Array, y: Array) -> Array:
        """Return the log-density, or log-probability, at values ``y`` (..., B, m, R)."""
        return self._log_density(u, y)

    def atoms(self, u: Array) -> Array:
        """Return the values (A, B, 1, R) of a continuous variable that have a probability."""
        candidates = self._breakpoints[1] if self._may_have_atoms else []
        return distinct_values(candidates, self.u, u, self.size)

    def densities(self, u: Array) -> Densities:
        """Return the distributions, of shape (B, 1, R), with a rough guess at where they lie."""
        breaks = distinct_values(self._breakpoints[0], self.u, u, self.size)
        centre = np.tile(self._centre, (len(u), 1, 1))
        scale = np.full(centre.shape, self._spread)
        log_density = partial(self.log_density, u)
        return Densities(log_density, breaks, self.atoms(u), self.integer, centre, scale)

    def scores(self, u: Array, basis: Array) -> tuple[Callable[[Array], Array], Array | None]:
        """Return the scores along ``basis`` (B, p, k), factored as in ``RowScores.along``."""
        return self._scores.along(u, basis)

    @cached_property
    def _scores(self) -> RowScores:
        return RowScores(self.density, self.u, self.y)

    @cached_property
    def _breakpoints(self) -> tuple[list[Node], list[Node]]:
        return find_breakpoints(self.density, self.y, self.integer)

    @cached_property
    def _may_have_atoms(self) -> bool:
        if self.integer:
            return False
        rv = self.observed.rv
        graphs = structure.every_graph(rv, self.known) if self.observed.is_series else [rv]
        own_graph = ancestors(graphs, blockers=self.known.keys() - {rv})
        return any(op_name(x.owner.op) in _WITH_ATOMS for x in own_graph if x.owner)

    @cached_property
    def mean_formula(self) -> Expressions | None:
        """The rows' means, if their family has a formula for them."""
        formula = closed_forms.mean(self.observed, self.known)
        if formula is None:
            return None
        return Expressions([self._averaged(broadcast(formula, self.shape))], self.u, Data({}))

    def _averaged(self, node: Node) -> Node:
        """Return the mean of an expression over any latents that are not coordinates."""
        return node

    # The distribution function

    @property
    def has_cdf(self) -> bool:
        """Whether the distribution function has a formula. Integrating is far dearer."""
        return self._closed_log_cdf is not None

    def log_cdf(self, u: Array, y: Array) -> Array:
        """Return log P(Y ≤ y). It is NaN where it has to be integrated, and that fails."""
        if self._closed_log_cdf is None:
            return self._integrated_log_cdf(u, y)
        return np.minimum(self._closed_log_cdf(u, y), 0.0)

    def cdf_range(self, u: Array, y: Array) -> tuple[Array, Array]:
        """Return P(Y < y) and P(Y ≤ y)."""
        upper = np.exp(self.log_cdf(u, y))
        has_mass = self.integer or (self.atoms(u) == y).any(0)
        if not np.any(has_mass):
            return upper, upper
        mass = np.exp(np.minimum(self.log_density(u, y), 0.0))
        lower = np.maximum(upper - np.where(has_mass, mass, 0.0), 0.0)
        return lower, upper

    @cached_property
    def _closed_log_cdf(self) -> RowFunction | None:
        # A TypeError is from a logcdf that takes scalars only.
        with suppress(NotImplementedError, TypeError, ValueError):
            if self.observed.is_series:
                node = self._trace_steps(lambda steps, y: steps.tails(y).lower)
            else:
                node = self._trace(cdf_formula, self.shape)
            if node.shape == self.shape:
                return self._as_function(node)
        return None

    def _integrated_log_cdf(self, u: Array, y: Array) -> Array:
        """Take the expectation of the indicator of Y ≤ y, whose jump is one more breakpoint."""
        if self._own_past:
            raise InferenceError(
                f"The steps of {self.observed.name} have no formula for their CDF."
            )
        densities = recentred(self.densities(u))
        shape = np.broadcast_shapes(densities.centre.shape, y.shape)
        if not self.integer:
            breaks = np.broadcast_to(densities.breaks, (len(densities.breaks), *shape))
            densities = replace(
                densities,
                breaks=np.concatenate([breaks, np.broadcast_to(y, (1, *shape))]),
                centre=np.broadcast_to(densities.centre, shape),
                atoms=np.broadcast_to(densities.atoms, (len(densities.atoms), *shape)),
            )
        cdf, accurate = expectation(densities, lambda x, weight: (weight * (x <= y)).sum(0))
        with np.errstate(divide="ignore"):
            return np.where(accurate, np.log(np.minimum(cdf, 1.0)), np.nan)

    # Quantiles

    def quantile(self, u: Array, p: Array, guess: Array | None = None) -> Array:
        """Return the quantiles (B, m, R) at probabilities ``p`` (m, 1)."""
        return self.inverse(u, lambda y: ndtri_exp(self.log_cdf(u, y)), p, guess)

    def inverse(
        self, u: Array, score: Callable[[Array], Array], p: Array, guess: Array | None = None
    ) -> Array:
        """Return the least values at which a CDF reaches ``p``.

        Parameters
        ----------
        u
            The points (B, p), which say where the CDF may jump.
        score
            The CDF F on the normal scale: a function from values y to Φ⁻¹(F(y)).
        p
            The probabilities (m, 1).
        guess
            Values from which to start the search.
        """
        start = np.zeros((len(u), 1, 1)) + (self._centre if guess is None else guess)
        step = np.asarray(_FIRST_STEP * self._spread)
        goal = ndtri(p)

        # The atoms are tried first, since a search would take fifty halvings to close in on a jump.
        on_atom = np.full(np.broadcast_shapes(start.shape, p.shape), np.nan)
        for atom in self.atoms(u):
            at = np.where(np.isfinite(atom), atom, start) + np.zeros(on_atom.shape)
            below = at - np.maximum(_BELOW_ATOM * np.abs(at), _BELOW_ZERO * step)
            jumps_past_goal = (score(below) < goal) & (goal <= score(at))
            on_atom = np.where(jumps_past_goal, at, on_atom)

        sought = np.isnan(on_atom)
        found = invert(lambda y: np.where(sought, score(y), goal), goal, start, step, self.integer)
        return np.where(sought, found, on_atom)


def _require_scalar_rows(scope: Scope, observed: Observed) -> None:
    if any(variable.rv not in scope.known for variable in scope.spec.latents):
        raise InferenceError(
            f"The rows of {observed.name} share latent variables, and this needs independent "
            "rows. predict() and residuals() work given the groups' effects."
        )
    if observed.event_axes and not observed.is_series:
        raise InferenceError(
            f"One draw of {observed.name} is a whole vector, and this needs rows "
            "that are single numbers. Use ppmle.simulate to draw from the fitted model."
        )
