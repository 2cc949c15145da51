"""What a model may be able to do besides giving its likelihood: see ``Model``."""

from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np
import pandas as pd
from scipy import sparse

from ppmle.core.likelihood import Array, Point, Quantities
from ppmle.description.records import Description


class DataGenerator(Protocol):
    """Draws a model's observed variables. Threads may share one."""

    def draw(self, point: Point, count: int, rng: np.random.Generator) -> dict[str, Array]:
        """Return ``count`` independent data sets (count, ...), by observed variable."""


class RowDistribution(Protocol):
    """The distributions of an observed variable's rows, each of which is a single number.

    Values ``y`` have shape (B, m, R): B points ``u``, m values for each, and R distinct rows. R is
    one for a sample whose rows are alike.

    Attributes
    ----------
    shape, size
        Of the distinct rows.
    integer
        Whether the values are whole numbers.
    categories
        The number of categories that the values are codes for, or 0 if they are no codes.
    """

    shape: tuple[int, ...]
    size: int
    integer: bool
    categories: int

    @property
    def has_cdf(self) -> bool:
        """Whether the distribution function has a formula. Integrating is far dearer."""

    def by_distinct_row(self, values: Array) -> Array:
        """Give data sets (B, ...) the shape (B, m, R)."""

    def log_density(self, u: Array, y: Array) -> Array:
        """Return log f(y)."""

    def log_cdf(self, u: Array, y: Array) -> Array:
        """Return log P(Y ≤ y)."""

    def cdf_range(self, u: Array, y: Array) -> tuple[Array, Array]:
        """Return P(Y < y) and P(Y ≤ y)."""

    def atoms(self, u: Array) -> Array:
        """Return the values (A, B, 1, R) of a continuous variable that have a probability."""

    def quantile(self, u: Array, p: Array, guess: Array | None = None) -> Array:
        """Return the quantiles at probabilities ``p`` (m, 1)."""

    def inverse(
        self, u: Array, score: Callable[[Array], Array], p: Array, guess: Array | None = None
    ) -> Array:
        """Return the least values at which ``score``, a CDF on the normal scale, reaches ``p``."""

    def mean(self, u: Array, basis: Array) -> tuple[Array, Array, Array]:
        """Return the means (R,) at one point (p,), their slopes (R, k) and their ranges (2, R)."""

    def means(self, u: Array) -> Array:
        """Return the means (B, R)."""

    def censoring(self, u: Array) -> Array | None:
        """Return the limits (2, R) at one point (p,), if the variable is censored."""


class RowEffects(Protocol):
    """The latent variables in a prediction.

    Its coordinates are the parameters', those of the fitted effects, and then those of any new.
    """

    @property
    def unfitted(self) -> frozenset[str]:
        """The names of the latents that are not taken as fitted."""

    @property
    def dimensions(self) -> int:
        """The number of standard normal variables that make up one row's new effects."""

    @property
    def combinations(self) -> int:
        """The number of values of the discrete latents that each row is summed over."""

    @property
    def is_read(self) -> bool:
        """Whether any row reads a fitted effect."""

    def new(self, u: Array, normals: Array) -> Array:
        """Return the new effects' coordinates (N, ·) for ``normals`` (N, dimensions) at ``u``."""

    def jacobian(self, along: Callable[[Array], Array], copies: int) -> sparse.csr_array:
        """Return the Jacobian in the fitted effects of ``copies`` values for each row.

        ``along`` gives the values' derivatives (c, copies × R) in some directions (c, n).
        """

    def normal_sd(self) -> Array | None:
        """Return each row's spread about its mean, if the rows and their effects are normal."""

    def linearised(self) -> RowDistribution:
        """Return the rows with their linear predictors expanded to first order about the estimate.

        The parameters' steps from the estimate are further coordinates, after the others.
        """


@dataclass(frozen=True)
class PredictedRows:
    """An observed variable at new data.

    Attributes
    ----------
    index
        The labels of the rows, if the data were a table.
    categories
        The names of the categories that the values are codes for.
    is_one_trial
        Whether the variable counts categories, and ``rows`` is for one of its trials.
    """

    rows: RowDistribution
    dims: tuple[str, ...]
    index: pd.Index | None
    categories: tuple[Hashable, ...]
    is_one_trial: bool
    effects: RowEffects | None


@dataclass(frozen=True)
class PredictedVariable:
    """A parameter or a Deterministic at new data.

    ``values`` is the monotone function ``inverse_link`` of ``linear_predictor``, on whose scale an
    estimate is nearer to normal. ``inverse_link`` maps (B, size) to (B, size).
    """

    shape: tuple[int, ...]
    dims: tuple[str, ...]
    values: Quantities
    linear_predictor: Quantities
    inverse_link: Callable[[Array], Array]
    index: pd.Index | None
    effects: RowEffects | None


class RowModel(Protocol):
    """What predictions are made from. ``data`` holds new covariates, as a user gave them."""

    @property
    def coords(self) -> Mapping[str, Sequence[Any]]:
        """The labels along each of the model's dims."""

    def distribution(self, name: str, *, own_past: bool = False) -> RowDistribution:
        """Return the distribution of an observed variable, as it was observed.

        Each step of a series is given the data before it; or with ``own_past``, the earlier of the
        values that it is asked about.
        """

    def prediction(self, name: str, data: Any, *, uncensored: bool = False) -> PredictedRows:
        """Return the distribution of further values: with no censoring that was only made up.

        If ``uncensored``, they have none at all.
        """

    def variable(self, name: str, data: Any, lower: Array) -> PredictedVariable:
        """Return a parameter or a Deterministic, given the parameters' lower bounds."""


class Future(Protocol):
    """The further steps of a series, as a function of independent standard normal draws."""

    @property
    def shape(self) -> tuple[int, ...]:
        """That of one path."""

    @property
    def time_axis(self) -> int:
        """The axis of a path along which the steps lie."""

    @property
    def normals(self) -> int:
        """The number of those draws in one path."""

    @property
    def draws_more(self) -> bool:
        """Whether a path needs other random numbers too."""

    def __call__(self, normals: Array, rng: np.random.Generator) -> Array:
        """Return a path for each row of ``normals``."""


class Describer(Protocol):
    """Gives the neutral description. What has no neutral form raises ``Untranslatable``."""

    def objective(self) -> Description:
        """Describe the likelihood, with the priors if the model includes them."""

    def whole(self) -> Description:
        """Describe the model for another framework, with any latent variables as unknowns."""

    def joint_density(self) -> Callable[[Point], float]:
        """Return the model's own log-density of the data and the latents, to check that against."""

    def parameters(self) -> Description:
        """Describe the parameters alone, which is possible even where the likelihood is not."""

    def prior(self, name: str) -> Description:
        """Describe the prior density of one parameter."""

    def inputs(self) -> dict[str, Array]:
        """Return the covariates, the fixed values and the observed ones, by name, for a port."""
