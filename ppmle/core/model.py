"""All that fitting and inference know of a model.

A model must give its labels, its coordinates, its likelihood and its quantities. The rest has a
default, or is an optional *ability*: to draw data, to give the distribution of each row, to
describe itself, to expose its latent variables. Asking for an ability that a model lacks raises
``InferenceError``, so no caller needs to know what kind of model it has.
"""

import hashlib
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Literal, NoReturn

import numpy as np

from ppmle.core.abilities import DataGenerator, Describer, Future, RowModel
from ppmle.core.coordinates import Coordinates
from ppmle.core.correction import Correction
from ppmle.core.effect_sampler import EffectSampler
from ppmle.core.flat_design import FlatDesign
from ppmle.core.latent import LatentVariables
from ppmle.core.layout import Layout
from ppmle.core.likelihood import Array, Likelihood, Point, Problem, Quantities, own_data
from ppmle.core.observations import Observations
from ppmle.core.options import ML, LikelihoodOptions
from ppmle.core.restricted import Restricted
from ppmle.core.score_moments import ScoreMoments
from ppmle.core.starts import StartScales
from ppmle.description.expressions import Expr
from ppmle.errors import InferenceError, InputError

# What a replicate replaces. A row's weight repeats it within its group; its copies are those of the
# whole group, each with latent values of its own.
DataField = Literal["values", "weights", "copies"]


@dataclass(frozen=True)
class Variables:
    """The names of a model's variables, by what becomes of them.

    Attributes
    ----------
    parameters
        Those that are estimated, in the order of the coordinates.
    fixed
        Those that are held, each with its value.
    deterministics
        Named functions of the others.
    latent
        Those that are summed or integrated out.
    dropped
        Those on which the likelihood does not depend.
    potentials
        The terms of the likelihood that belong to no observed variable.
    fixed_elements
        The parameters of which only some elements are held: their values, and NaN for the rest.
    derived
        Those of the ``deterministics`` that were added after the fit.
    """

    parameters: tuple[str, ...]
    fixed: Mapping[str, Array] = field(default_factory=dict)
    deterministics: tuple[str, ...] = ()
    latent: tuple[str, ...] = ()
    dropped: tuple[str, ...] = ()
    potentials: tuple[str, ...] = ()
    fixed_elements: Mapping[str, Array] = field(default_factory=dict)
    derived: tuple[str, ...] = ()


@dataclass(frozen=True)
class ProfileTarget:
    """A scalar that is a monotone function, ``outer``, of the quantity ``inner``.

    An interval for the scalar is the image of one for ``inner``, whose profile is nearer to a
    parabola and whose infinite limits are the scalar's bounds.
    """

    inner: Quantities
    outer: Callable[[Array], Array] = np.asarray


class Model(ABC):
    """A likelihood with names for its parts. It never changes, and it can be pickled."""

    # What every model gives.

    @property
    @abstractmethod
    def variables(self) -> Variables:
        """The variables' names."""

    @property
    @abstractmethod
    def observations(self) -> tuple[Observations, ...]:
        """The data."""

    @property
    @abstractmethod
    def coordinates(self) -> Coordinates:
        """What the search moves."""

    @property
    @abstractmethod
    def likelihood(self) -> Likelihood:
        """What is maximised, for the model's own data. It includes the priors, if ``priors``."""

    @abstractmethod
    def layout(self, names: Sequence[str]) -> Layout:
        """Return the labels of some variables' elements."""

    @abstractmethod
    def quantities(self, names: Sequence[str]) -> Quantities:
        """Return the elements of some variables, as functions of the coordinates."""

    @abstractmethod
    def element(self, name: str, index: int) -> Quantities:
        """Return one element of a variable, by its flat index, as a quantity of its own."""

    @abstractmethod
    def first_guess(self, start: Point) -> Array:
        """Return coordinates (p,) with the values in ``start``. They may be out of bounds.

        An element that is NaN in ``start`` is left to the model.
        """

    # What is reported.

    @property
    def estimator(self) -> str:
        """The name of the rule that gives the estimates: one of ``ESTIMATORS``."""
        return ML

    @property
    def priors(self) -> bool:
        """Whether ``likelihood`` includes the priors, so that its maximum is the MAP."""
        return False

    @property
    def options(self) -> LikelihoodOptions:
        """The options that make this likelihood from the declared model, with none left to chance.

        ``potentials`` names only those that belong to the likelihood.
        """
        weights = {
            observed.name: observed.weights_as_given()
            for observed in self.observations
            if observed.weights is not None
        }
        fixed = dict(self.variables.fixed)
        for name, held in self.variables.fixed_elements.items():
            labelled = zip(self.layout([name]).labels, held.flat)
            fixed |= {label: np.array(value) for label, value in labelled if not np.isnan(value)}
        return LikelihoodOptions(
            estimator=self.estimator,
            priors=self.priors,
            fixed=fixed,
            weights=weights or None,
            potentials=dict.fromkeys(self.variables.potentials, "likelihood"),
            latent=self.variables.latent,
        )

    @property
    def likelihood_alone(self) -> Likelihood:
        """The log-likelihood with no prior, and no constraint but the data's own."""
        return self.likelihood

    @property
    def reported(self) -> tuple[str, ...]:
        """The variables of the default tables: the parameters, the fixed ones, then the derived."""
        variables = self.variables
        return (*variables.parameters, *variables.fixed, *variables.deterministics)

    @property
    def per_row(self) -> tuple[str, ...]:
        """The Deterministics that are too long for the default tables."""
        return ()

    def is_estimand(self, name: str) -> bool:
        """Whether a Deterministic depends on the parameters, and not on the observed values."""
        return True

    def parameters_of(self, name: str) -> tuple[str, ...]:
        """Name the parameters that a Deterministic may depend on."""
        return self.variables.parameters

    def profile_target(self, name: str, index: int) -> ProfileTarget:
        """Return an element in the form in which it is best profiled."""
        return ProfileTarget(self.element(name, index))

    def gradients(self, layout: Layout, positions: Array, u: Array) -> Array:
        """Return the gradients (K, p) at ``u`` (p,) of the elements at some positions."""
        found = np.empty((len(positions), len(u)))
        for name, span in layout.spans.items():
            own = (span.start <= positions) & (positions < span.stop)
            if own.any():
                found[own] = self.element_gradients(name, positions[own] - span.start, u)
        return found

    def element_gradients(self, name: str, indices: Array, u: Array) -> Array:
        """Do the same for elements of one variable. A model with many coordinates does better."""
        return self.quantities([name]).slopes(u[None], own_data(), np.eye(len(u)))[0, indices]

    def spans_zero(self, name: str) -> Array:
        """Mark the elements whose range has zero inside it, so that a test of zero makes sense."""
        block = self.coordinates.blocks.get(name)
        marks = np.zeros(self.layout([name]).size, bool)
        if block is not None and block.identity and not block.integer:
            lower = self.likelihood.lower[0, block.span]
            upper = self.likelihood.upper[0, block.span]
            marks[block.elements] = (lower < 0) & (upper > 0)
        return marks

    def ranges(self, names: Sequence[str]) -> Array:
        """Return limits (m, 2) that the elements of some variables cannot pass."""
        return np.vstack([np.zeros((0, 2)), *map(self.range_of, names)])

    def range_of(self, name: str) -> Array:
        """Do the same for one variable. A limit that is not known is infinite."""
        block = self.coordinates.blocks.get(name)
        limits = np.tile([-np.inf, np.inf], (self.layout([name]).size, 1))
        if block is not None and block.identity:
            limits[block.elements, 0] = self.likelihood.lower[0, block.span]
            limits[block.elements, 1] = self.likelihood.upper[0, block.span]
        return limits

    def is_prior_bound(self, j: int, side: int) -> bool:
        """Whether a bound of coordinate j is the prior's choice, and so could be widened."""
        return False

    def notes(self, u: Array) -> tuple[str, ...]:
        """Return what the printed fit should say of how the likelihood was computed at ``u``."""
        return ()

    def possible_effects(self) -> list[str]:
        """Name the parameters that look like random effects, for a fit that has gone wrong."""
        return []

    @property
    def flat_design(self) -> FlatDesign | None:
        """How REML's coefficients, or latent variables with flat priors, enter the likelihood."""
        return None

    @property
    def restricted(self) -> Restricted | None:
        """The parts of ``likelihood``, if that is REML's objective."""
        return None

    # The data.

    @property
    def measure(self) -> str:
        """Whether the likelihood is a "probability" or a "density"; empty if that is not known."""
        return ""

    @property
    def nobs(self) -> float:
        """The number of observations. A variable that is one series or vector counts its length."""
        if not self.observations:
            return float(sum(rows.size for rows in self.units.values() if rows.size > 1))
        total = 0.0
        for observed in self.observations:
            counted = observed.values.size if observed.present is None else observed.present.sum()
            length = int(counted) if observed.rows == 1 else 1
            total += float(observed.frequencies.sum()) * length
        return total

    @property
    def data_size(self) -> int:
        """The number of values in one data set."""
        return sum(observed.values.size for observed in self.observations)

    @property
    def sample_size(self) -> int:
        """The n of a study: the number of cases that are present in the first observed variable."""
        first = self.observations[0]
        if first.weights is None or not first.weights.ndim:
            return len(np.atleast_1d(first.values))
        by_case = first.weights.reshape(len(first.weights), -1)
        return round(by_case.max(1).sum())

    @property
    def units(self) -> Mapping[str, Array]:
        """For each row of each term, the independent unit, or row of the scores, that it is in."""
        units = {}
        first = 0
        for observed in self.observations:
            units[observed.name] = first + np.arange(observed.rows).reshape(observed.row_shape)
            first += observed.rows
        return units

    @cached_property
    def fingerprint(self) -> str:
        """A digest of the observed values and their weights, whatever their names or order.

        Saved fits hold it, so its definition is part of the file format.
        """
        all_values = [np.zeros(0)]
        all_weights = [np.zeros(0)]
        for observed in self.observations:
            all_values.append(observed.values.ravel())
            per_draw = observed.values.size // observed.rows
            all_weights.append(np.repeat(observed.frequencies.ravel(), per_draw))
        values = np.concatenate(all_values) + 0.0  # the sum turns -0 into 0
        weights = np.concatenate(all_weights)
        present = weights > 0
        distinct, which = np.unique(values[present], return_inverse=True)
        totals = np.bincount(which, weights[present]).astype(np.float32)
        return hashlib.sha256(distinct.tobytes() + totals.tobytes()).hexdigest()

    # Help for the search.

    @property
    def start_scales(self) -> StartScales:
        """What further starts are made from."""
        return StartScales()

    def head_start(self, problem: Problem, start: Array) -> Array:
        """Return a point (p,) no lower than ``start``, from which Newton's method begins."""
        return start

    def check_start(self, u: Array, free: Array) -> None:
        """Raise if the likelihood is finite at the start only by coincidence, as 0 log 0 is."""
        return

    def refuse_infeasible(self, u: Array) -> NoReturn:
        """Raise, saying why the likelihood is zero at ``u`` and everywhere else that was tried."""
        raise InputError(
            "The likelihood is zero at every parameter value tried. Pass a start= at which it is "
            "positive."
        )

    @property
    def stepped(self) -> Array:
        """Marks the coordinates (p,) in which the likelihood is a step function."""
        return np.zeros(self.coordinates.size, bool)

    def thresholds(self, j: int) -> Array:
        """Return the values of a ``stepped`` coordinate at which the likelihood jumps."""
        return np.zeros(0)

    # Optional abilities.

    def with_fixed(self, fixed: Mapping[str, Array]) -> "Model":
        """Return the model with other values for its fixed variables.

        Those left out are freed, and so is every single element that was fixed.
        """
        _lacks("change its fixed variables")

    def with_derived(self, functions: Mapping[str, Any]) -> "Model":
        """Return the model with further Deterministics, each a function of its variables."""
        _lacks("take further quantities")

    def derived_formulas(self) -> dict[str, Expr | None]:
        """Return each of those in the neutral description; None where it has no such form."""
        return {}

    @property
    def takes_batches(self) -> bool:
        """Whether ``likelihood_of`` takes more than one data set at a time."""
        return True

    def likelihood_of(self, part: DataField, data: Mapping[str, Array]) -> Likelihood:
        """Return the likelihood of other data sets (B, ...), given by observed variable."""
        _lacks("take other data")

    def with_data(self, part: DataField, data: Mapping[str, Array]) -> "Model":
        """Return the model with the values, or the weights, of one other data set."""
        _lacks("take other data")

    def with_correction(self, correction: Correction) -> "Model":
        """Return the model with the measured error of its Laplace approximation removed."""
        _lacks("correct its integral")

    def with_size(self, n: int) -> "Model":
        """Return the model for a sample of n rows. Its data are mere stand-ins."""
        _lacks("be resized")

    def with_rows_repeated(self) -> "Model":
        """Return the same likelihood with a row for each observation, in place of frequencies."""
        if any(observed.has_frequencies for observed in self.observations):
            _lacks("repeat its weighted rows")
        return self

    def generator(self) -> DataGenerator:
        """Return the model as a source of data."""
        _lacks("draw data")

    def row_model(self) -> RowModel:
        """Return the distributions of the rows, as functions of the coordinates."""
        _lacks("give the distribution of each row")

    def future(self, name: str, u: Array, steps: int, data: Any) -> Future:
        """Return further steps of an observed variable at ``u`` (p,), given new covariates."""
        _lacks("continue a series")

    def effect_sampler(self, u: Array) -> EffectSampler:
        """Return the latent variables at ``u`` (p,) as a source of draws."""
        _lacks("draw its latent variables")

    def exact_information(self, u: Array, basis: Array) -> Array:
        """Return the expected information (B, k, k) along ``basis`` (B, p, k); NaN if not known."""
        return np.full((len(u), basis.shape[-1], basis.shape[-1]), np.nan)

    @property
    def score_moments(self) -> ScoreMoments | None:
        """The score's higher moments, if they can be had without simulation."""
        return None

    def describer(self) -> Describer:
        """Return what translates the model for other frameworks."""
        _lacks("describe itself to other frameworks")

    def declared_loglik(self) -> Callable[[Point], float] | None:
        """Return ``likelihood_alone`` as the model's own framework computes it, if cheaply."""
        return None

    @property
    def latent(self) -> LatentVariables | None:
        """The variables that are summed or integrated out, if there are any."""
        return None


def _lacks(ability: str) -> NoReturn:
    raise InferenceError(f"This needs a model that can {ability}, and this one cannot.")
