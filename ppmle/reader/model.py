"""A PyMC model as a ``Model``: its log-density traced into expressions, and every ability.

What only some models or some analyses need is imported on use, to keep a first fit quick.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from math import prod
from typing import TYPE_CHECKING, Any, NoReturn, cast

import numpy as np
import pymc as pm
from pytensor.graph.traversal import ancestors

from ppmle.algebra.evaluation import Data, Expressions
from ppmle.algebra.gradients import element_gradients
from ppmle.algebra.likelihood import Formula, TermLikelihood
from ppmle.algebra.node import Node, constant
from ppmle.algebra.passes.bounds import range_within
from ppmle.algebra.passes.elements import element, peel
from ppmle.algebra.passes.switches import stepped_coordinates
from ppmle.core.abilities import DataGenerator, Describer, Future, RowModel
from ppmle.core.correction import Correction
from ppmle.core.effect_sampler import EffectSampler
from ppmle.core.flat_design import FlatDesign
from ppmle.core.layout import Layout
from ppmle.core.likelihood import Array, Likelihood, Point, Problem, Quantities
from ppmle.core.model import DataField, Model, ProfileTarget, Variables
from ppmle.core.observations import Observations
from ppmle.core.options import REML, LikelihoodOptions
from ppmle.core.restricted import Restricted
from ppmle.core.score_moments import ScoreMoments
from ppmle.core.starts import StartScales
from ppmle.description.expressions import Expr
from ppmle.errors import InferenceError, ModelError
from ppmle.reader import edges, guesses, pricing, scales, screening, terms
from ppmle.reader.coordinates import TracedCoordinates
from ppmle.reader.describing.describer import SpecDescriber
from ppmle.reader.drawing.frequencies import with_rows_repeated
from ppmle.reader.drawing.resizing import resized
from ppmle.reader.head_start import find_map
from ppmle.reader.interval_censoring import (
    digest_of_intervals,
    interval_censored,
    require_drawable,
    uncensored,
)
from ppmle.reader.observations import measure
from ppmle.reader.pickling import pack, unpack
from ppmle.reader.pytensor_ops import op_names
from ppmle.reader.reading import read
from ppmle.reader.roles import scaled_vectors
from ppmle.reader.scalars import scalar_quantity
from ppmle.reader.spec import Spec, Variable
from ppmle.reader.supports import is_argument
from ppmle.reader.tracing import VaryingShape, trace

if TYPE_CHECKING:
    from ppmle.reader.latent.joint_terms import JointTerms
    from ppmle.reader.latent.variables import TracedLatents
    from ppmle.reader.restricted.terms import RestrictedTerms

_LONGEST_REPORTED = 200  # elements in one Deterministic; a longer one would swamp the tables
# PyTensor's plain Python mode may loop over the elements. These many values, and these many of our
# own operations, take it about a second.
_MOST_EVALUATED = 20_000
_DEAREST_EVALUATED = 2e6
_FEW_ROWS = 3  # so short a Deterministic may have the data's length by chance


def read_model(model: pm.Model, options: LikelihoodOptions | None = None) -> "PyMCModel":
    """Return a user's model, which is copied and never changed, as a ``Model``."""
    return PyMCModel(read(model, options))


@dataclass(frozen=True)
class _Traced:
    """A model's log-density as expressions.

    Attributes
    ----------
    known
        An expression in the coordinates and the data for each of the model's variables.
    formula
        The objective, less the terms in ``joint`` that read a continuous latent.
    symbolic_data
        Whether the observed values are symbols. They cannot be where they decide a shape.
    """

    known: terms.Known
    formula: Formula
    joint: "JointTerms | None"
    symbolic_data: bool


class PyMCModel(Model):
    """A spec, traced on first use. A model that only serves to draw data is never traced."""

    def __init__(self, spec: Spec) -> None:
        self.spec = spec
        self._scalars: dict[Node, Quantities] = {}

    def __reduce__(self) -> tuple[Any, ...]:
        return _unpickled, (pack(self.spec),)

    # Labels and data.

    @cached_property
    def variables(self) -> Variables:
        spec = self.spec
        return Variables(
            parameters=_names(spec.parameters),
            fixed={variable.name: value for variable, value in spec.fixed},
            deterministics=_names(spec.deterministics),
            latent=_names(spec.latents),
            dropped=spec.dropped,
            potentials=_names(spec.potentials),
            fixed_elements=spec.fixed_elements,
            derived=spec.derived,
        )

    @cached_property
    def _by_name(self) -> dict[str, Variable]:
        spec = self.spec
        fixed = [variable for variable, _ in spec.fixed]
        every = (*spec.parameters, *fixed, *spec.deterministics, *spec.latents)
        return {variable.name: variable for variable in every}

    def layout(self, names: Sequence[str]) -> Layout:
        return Layout.of([self._by_name[name] for name in names], self.spec.coords)

    @property
    def observations(self) -> tuple[Observations, ...]:
        return self.spec.observed

    @property
    def estimator(self) -> str:
        return self.spec.estimator

    @property
    def priors(self) -> bool:
        return self.spec.priors

    @property
    def options(self) -> LikelihoodOptions:
        return replace(
            super().options, quadrature=self.spec.quadrature, correction=self.spec.correction
        )

    @property
    def measure(self) -> str:
        return measure(self.spec.observed)

    @property
    def nobs(self) -> float:
        if self.spec.nobs is None or self.spec.observed:
            return super().nobs
        return float(self.spec.nobs)

    @cached_property
    def fingerprint(self) -> str:
        """Interval-censored data are told apart by their ends too."""
        digest = super().fingerprint
        for observed in interval_censored(self.spec):
            digest += digest_of_intervals(observed)
        return digest

    @cached_property
    def units(self) -> dict[str, Array]:
        from ppmle.reader.latent.joint_terms import row_units

        traced = self._traced
        if traced.joint is None:
            return row_units(traced.formula)
        every = traced.joint.units(traced.formula)
        own = [observed.name for observed in self.spec.observed] + list(self.variables.potentials)
        return {name: every[name] for name in own}

    # The likelihood.

    @cached_property
    def coordinates(self) -> TracedCoordinates:
        spec = self.spec
        return TracedCoordinates(spec.parameters, terms.constants(spec), spec.fixed_elements)

    @cached_property
    def _data(self) -> Data:
        return Data(terms.data_values(self.spec))

    @cached_property
    def _traced(self) -> _Traced:
        try:
            return self._trace(symbolic_data=True)
        except VaryingShape:
            return self._trace(symbolic_data=False)

    def _trace(self, *, symbolic_data: bool) -> _Traced:
        spec = self.spec
        coordinates = self.coordinates
        u = coordinates.symbol
        known = terms.constants(spec)
        known.update({v.rv: coordinates.values[v.name] for v in spec.parameters})
        if symbolic_data:
            known.update({o.rv: terms.data_symbol(o) for o in spec.observed})

        if spec.latents:
            from ppmle.reader.latent.joint_terms import JointTerms

            joint = JointTerms(spec, coordinates, known)
            rows = joint.outside
        else:
            joint = None
            rows = [terms.observed_term(each, known, u.symbols) for each in spec.observed]
            rows += [terms.potential_term(each, known, u.symbols) for each in spec.potentials]

        if spec.priors:
            priors = [terms.prior_term(spec, each, known, u.symbols) for each in spec.parameters]
            priors += [terms.potential_term(each, known, u.symbols) for each in spec.penalties]
            formula = Formula(u, rows, coordinates.lower, coordinates.upper, extras=priors)
        else:
            guards = terms.prior_guards(spec, known, u.symbols)
            formula = Formula(u, rows, coordinates.lower, coordinates.upper, guards=guards)
        return _Traced(known, formula, joint, symbolic_data)

    def _likelihood(self, formula: Formula, data: Data) -> Likelihood:
        joint = self._traced.joint
        outside = TermLikelihood(formula, data)
        likelihood = outside if joint is None else joint.integrated(outside, data)
        if self._restricted_terms is not None:
            likelihood = self._restricted_terms.likelihood(likelihood, data)
        likelihood.cost += self._price
        likelihood.support_edges = edges.set_by_data(outside, self._data_symbols)
        return likelihood

    @cached_property
    def _restricted_terms(self) -> "RestrictedTerms | None":
        if self.spec.estimator != REML:
            return None
        from ppmle.reader.restricted.terms import RestrictedTerms

        traced = self._traced
        return RestrictedTerms(
            self.spec, self.coordinates, traced.known, traced.formula, traced.joint, self.nobs
        )

    @property
    def restricted(self) -> Restricted | None:
        return None if self._restricted_terms is None else cast(Restricted, self.likelihood)

    @cached_property
    def _price(self) -> float:
        return pricing.price(self._inspectable, lambda: self.first_guess({}))

    @property
    def _data_symbols(self) -> frozenset[str] | None:
        """The names of the observed values' symbols, or None if those values are constants."""
        if not self._traced.symbolic_data:
            return None
        return frozenset(name for o in self.spec.observed for name in terms.data_symbol(o).symbols)

    @cached_property
    def likelihood(self) -> Likelihood:
        likelihood = self._likelihood(self._traced.formula, self._data)
        screening.screen_data(self.spec, self._inspectable)
        return likelihood

    @cached_property
    def likelihood_alone(self) -> Likelihood:
        formula = self._traced.formula
        own_guards = sum(len(term.guards) for term in formula.terms)
        if not formula.extras and len(formula.guards) == own_guards:
            return self.likelihood
        alone = Formula(formula.u, formula.terms, formula.lower, formula.upper)
        return self._likelihood(alone, self._data)

    @cached_property
    def _inspectable(self) -> TermLikelihood:
        """The density as one formula, whose rows and guards can be looked at."""
        traced = self._traced
        if traced.joint is None:
            return TermLikelihood(traced.formula, self._data)
        return TermLikelihood(traced.joint.off_centre(traced.formula), self._data)

    @cached_property
    def latent(self) -> "TracedLatents | None":
        traced = self._traced
        if traced.joint is None:
            return None
        from ppmle.reader.latent.variables import TracedLatents

        return TracedLatents(
            traced.joint, traced.formula, self._data, self.likelihood, self.restricted
        )

    def notes(self, u: Array) -> tuple[str, ...]:
        said = () if self.latent is None else self.latent.notes(u)
        return said if self._restricted_terms is None else (*said, self._restricted_terms.note)

    def is_prior_bound(self, j: int, side: int) -> bool:
        variable = self._by_name[self.coordinates.block_at(j).name]
        support = variable.support
        limit = support.upper if side > 0 else support.lower
        if support.kind != "interval" or not is_argument(limit, variable.rv):
            return False
        outside = TermLikelihood(self._traced.formula, self._data)
        return not edges.set_by_terms(outside)[int(side > 0), 0, j]

    def possible_effects(self) -> list[str]:
        return scaled_vectors(self.spec)

    @cached_property
    def flat_design(self) -> FlatDesign | None:
        from ppmle.reader.flat_priors import flat_design

        if self._restricted_terms is None:
            return flat_design(self.spec)
        return flat_design(self.spec, (self.coordinates, self._restricted_terms.coefficients))

    # Quantities.

    def _expression(self, name: str) -> Node:
        return trace(name, self._by_name[name].rv, self._traced.known)[0]

    def quantities(self, names: Sequence[str]) -> Quantities:
        nodes = [self._expression(name) for name in names]
        return Expressions(nodes, self.coordinates.symbol, self._data)

    def _scalar(self, node: Node) -> Quantities:
        """Equal elements, such as those of a symmetric matrix, come back as one object."""
        if node not in self._scalars:
            self._scalars[node] = scalar_quantity(node, self.coordinates.symbol, self._data)
        return self._scalars[node]

    def element(self, name: str, index: int) -> Quantities:
        return self._scalar(element(self._expression(name), index))

    def element_gradients(self, name: str, indices: Array, u: Array) -> Array:
        symbol = self.coordinates.symbol
        return element_gradients(self._expression(name), indices, symbol, self._data, u)

    def profile_target(self, name: str, index: int) -> ProfileTarget:
        node = element(self._expression(name), index)
        inner, outer = peel(node, self.coordinates.symbol, self.likelihood.lower[0])
        return ProfileTarget(self._scalar(inner), outer)

    def is_estimand(self, name: str) -> bool:
        return self._expression(name).symbols == self.coordinates.symbol.symbols

    def parameters_of(self, name: str) -> tuple[str, ...]:
        parameters = self.spec.parameters
        read = set(ancestors([self._by_name[name].rv], blockers=[v.rv for v in parameters]))
        return _names([variable for variable in parameters if variable.rv in read])

    def spans_zero(self, name: str) -> Array:
        block = self.coordinates.blocks.get(name)
        if block is not None and block.identity:
            return super().spans_zero(name)
        node = self._expression(name)
        if not node.symbols or self._by_name[name].support.kind in ("simplex", "integer"):
            return np.zeros(node.size, bool)
        least, greatest = self.range_of(name).T
        return (least < 0) & (greatest > 0)

    def range_of(self, name: str) -> Array:
        block = self.coordinates.blocks.get(name)
        if block is not None and block.identity:
            return super().range_of(name)
        node = self._expression(name)
        if self._by_name[name].support.kind == "simplex":
            return np.tile([0.0, 1.0], (node.size, 1))
        if self._is_correlation(name):
            return np.tile([-1.0, 1.0], (node.size, 1))
        bounds = (self.likelihood.lower[0], self.likelihood.upper[0])
        return np.tile(range_within(node, self.coordinates.symbol, *bounds), (node.size, 1))

    def _is_correlation(self, name: str) -> bool:
        """Whether a variable is an ``LKJCorr``, or the correlations of an ``LKJCholeskyCov``."""
        declared = self._by_name.get(name.removesuffix("_corr"), self._by_name[name])
        is_of_covariance = declared.name != name and declared.support.kind == "cholesky"
        return is_of_covariance or "LKJCorrRV" in op_names(declared.rv.owner.op)

    @cached_property
    def _derived(self) -> list[Variable]:
        """The Deterministics that have an estimate: those that draw no random numbers."""
        self.likelihood  # noqa: B018 - a fault in the model itself must not be passed over below
        derived = []
        for variable in self.spec.deterministics:
            try:
                self._expression(variable.name)
            except ModelError:
                continue
            derived.append(variable)
        return derived

    @cached_property
    def per_row(self) -> tuple[str, ...]:
        longest = max(_LONGEST_REPORTED, 2 * self.coordinates.size)
        return _names(
            [v for v in self._derived if _follows_rows(v, self.spec) or prod(v.shape) > longest]
        )

    @cached_property
    def reported(self) -> tuple[str, ...]:
        derived = [name for name in _names(self._derived) if name not in self.per_row]
        return (*self.variables.parameters, *self.variables.fixed, *derived)

    # Help for the search.

    def first_guess(self, start: Point) -> Array:
        return guesses.first_guess(self.spec, self.coordinates, start)

    @cached_property
    def start_scales(self) -> StartScales:
        return scales.start_scales(self.spec.observed, self._inspectable)

    def head_start(self, problem: Problem, start: Array) -> Array:
        return find_map(problem, start)

    def check_start(self, u: Array, free: Array) -> None:
        screening.screen_start(self.spec, self._inspectable, u, free)

    def refuse_infeasible(self, u: Array) -> NoReturn:
        screening.refuse_infeasible(self.spec, self._inspectable, u)

    @cached_property
    def stepped(self) -> Array:
        return stepped_coordinates(self._inspectable.compiled.total, self.coordinates.symbol)

    def thresholds(self, j: int) -> Array:
        return edges.thresholds(self._inspectable, j)

    # Abilities.

    def with_fixed(self, fixed: Mapping[str, Array]) -> "PyMCModel":
        spec = self.spec
        if spec.correction is not None:
            raise InferenceError(
                "The error of the Laplace approximation was measured with those values held, so "
                "they cannot be freed. Fit both models, and use lr_test."
            )
        kept = tuple((v, fixed[v.name]) for v, _ in spec.fixed if v.name in fixed)
        freed = [variable for variable, _ in spec.fixed if variable.name not in fixed]
        parameters = [*spec.parameters, *freed]
        if freed:
            # A bound may use another variable, which must come first, and has fewer ancestors.
            parameters.sort(key=lambda variable: len(list(ancestors([variable.rv]))))
        return PyMCModel(replace(spec, parameters=tuple(parameters), fixed=kept, fixed_elements={}))

    def with_derived(
        self, functions: Mapping[str, Any], dims: Mapping[str, tuple[str, ...]] | None = None
    ) -> "PyMCModel":
        from ppmle.reader.deriving import with_derived

        return PyMCModel(with_derived(self.spec, functions, dims or {}))

    def derived_formulas(self) -> dict[str, Expr | None]:
        from ppmle.reader.formulas import formula_of

        return {name: formula_of(self.spec, name) for name in self.spec.derived}

    @property
    def takes_batches(self) -> bool:
        return self._traced.symbolic_data

    def likelihood_of(self, part: DataField, data: Mapping[str, Array]) -> Likelihood:
        if part == "copies":
            return self._resampled(data)
        if not self.takes_batches:
            return self.with_data(part, {name: x[0] for name, x in data.items()}).likelihood
        symbol = terms.data_symbol if part == "values" else terms.weight_symbol
        replaced = {symbol(observed): data[observed.name] for observed in self.spec.observed}
        return self._likelihood(self._traced.formula, Data(terms.data_values(self.spec) | replaced))

    def _resampled(self, by_row: Mapping[str, Array]) -> Likelihood:
        traced = self._traced
        assert traced.joint is not None
        if self._restricted_terms is not None:
            raise InferenceError(
                "REML's coefficients tie the groups together, so that groups cannot be resampled. "
                'Use the parametric bootstrap, or refit with estimator="ml".'
            )
        count = len(next(iter(by_row.values())))
        copies = np.zeros((count, self.likelihood.rows))
        for name, own in by_row.items():
            units = self.units[name].reshape(own[0].size, -1)  # a series has one for each step
            np.maximum.at(copies.T, units, own.reshape(count, -1, 1).transpose(1, 2, 0))
        return traced.joint.resampled(traced.formula, terms.data_values(self.spec), copies)

    def with_data(self, part: DataField, data: Mapping[str, Array]) -> "PyMCModel":
        if part == "values":
            observed = [replace(o, values=data[o.name]) for o in self.spec.observed]
        else:
            observed = [replace(o, weights=data[o.name]) for o in self.spec.observed]
        return PyMCModel(replace(self.spec, observed=tuple(observed)))

    def with_correction(self, correction: Correction) -> "PyMCModel":
        return PyMCModel(replace(self.spec, correction=correction))

    def with_size(self, n: int) -> "PyMCModel":
        require_drawable(self.spec)
        return PyMCModel(resized(self.spec, n))

    def with_rows_repeated(self) -> "PyMCModel":
        if not any(observed.has_frequencies for observed in self.observations):
            return self
        require_drawable(self.spec)
        return PyMCModel(with_rows_repeated(self.spec))

    def generator(self) -> DataGenerator:
        return self._generator

    @cached_property
    def _generator(self) -> DataGenerator:
        from ppmle.reader.drawing.simulator import Simulator

        require_drawable(self.spec)
        return Simulator(self.spec)

    def row_model(self) -> RowModel:
        from ppmle.reader.interval_rows import UncensoredRowModel
        from ppmle.reader.rows.row_model import TracedRowModel

        kind = UncensoredRowModel if interval_censored(self.spec) else TracedRowModel
        return kind(uncensored(self.spec), self.coordinates.symbol, self._traced.known)

    def future(self, name: str, u: Array, steps: int, data: Any) -> Future:
        from ppmle.reader.rows.new_data import read_covariates
        from ppmle.reader.series.forecasting import Forecaster

        spec = self.spec
        point = self.coordinates.to_point(u)
        known = terms.constants(spec) | {v.rv: constant(point[v.name]) for v in spec.parameters}
        observed = next(each for each in spec.observed if each.name == name)
        covariates = read_covariates(spec, data)
        if self.latent is None:
            return Forecaster(spec, known, steps, covariates).paths(observed)
        given = self.latent.given_data(u)
        paths = Forecaster(spec, known | given.latents(), steps, covariates).paths(observed)
        return replace(paths, node=given.drawn(paths.node))

    def effect_sampler(self, u: Array) -> EffectSampler:
        from ppmle.numerics.integration.marginal import MarginalLikelihood
        from ppmle.reader.effect_draws import TracedEffectSampler

        joint = self._traced.joint
        if joint is None:
            return super().effect_sampler(u)
        ordinary = self.likelihood if self.restricted is None else self.restricted.unrestricted
        marginal = ordinary if isinstance(ordinary, MarginalLikelihood) else None
        return TracedEffectSampler(joint, marginal, self._data, u)

    def exact_information(self, u: Array, basis: Array) -> Array:
        from ppmle.reader.latent.information import linear_mixed_information
        from ppmle.reader.rows.row_model import TracedRowModel

        traced = self._traced
        if interval_censored(self.spec):
            return super().exact_information(u, basis)
        if traced.joint is not None:
            return linear_mixed_information(self, traced.joint, u, basis)
        rows = TracedRowModel(self.spec, self.coordinates.symbol, traced.known)
        return rows.information(u, basis)

    @cached_property
    def score_moments(self) -> ScoreMoments | None:
        from ppmle.reader.rows.row_model import TracedRowModel
        from ppmle.reader.score_moments.summed import exact_moments

        if self.likelihood.rows != sum(observed.rows for observed in self.observations):
            return None
        return exact_moments(TracedRowModel(self.spec, self.coordinates.symbol, self._traced.known))

    def declared_loglik(self) -> Callable[[Point], float] | None:
        from ppmle.reader.evaluating import pytensor_loglik

        if self.restricted is not None:
            return None
        is_cheap = self.data_size <= _MOST_EVALUATED and self.likelihood.cost <= _DEAREST_EVALUATED
        return pytensor_loglik(self.spec) if is_cheap and not self.spec.latents else None

    def describer(self) -> Describer:
        return SpecDescriber(self.spec)


def _unpickled(packed: bytes) -> PyMCModel:
    return PyMCModel(unpack(packed))


def _names(variables: Sequence[Variable]) -> tuple[str, ...]:
    return tuple(variable.name for variable in variables)


def _follows_rows(variable: Variable, spec: Spec) -> bool:
    """Whether a Deterministic has an axis that runs along the rows of the data."""
    row_dims = {dim for observed in spec.observed for dim in observed.dims[:1]}
    row_counts = {length for observed in spec.observed for length in observed.values.shape[:1]}
    row_counts |= {len(observed.kept) for observed in spec.observed if observed.kept is not None}
    parameter_dims = {dim for parameter in spec.parameters for dim in parameter.dims}
    for dim, length in zip(variable.dims, variable.shape):
        if dim in row_dims:
            return True
        if length in row_counts and length > _FEW_ROWS and dim not in parameter_dims:
            return True
    return False
