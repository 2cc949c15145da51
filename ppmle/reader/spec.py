"""What a model says, read once: the role, shape and support of each variable."""

from dataclasses import dataclass, field
from typing import Any, Literal

import numpy as np
from pytensor.tensor import TensorVariable

from ppmle.core.correction import Correction
from ppmle.core.observations import Observations
from ppmle.core.options import ML

SupportKind = Literal[
    "interval",  # each element within [lower, upper]; either may be absent
    "integer",  # the same, for whole numbers
    "ordered",  # increasing along the last axis, within [lower, upper]
    "simplex",  # non-negative, summing to one along the last axis
    "zero_sum",  # summing to zero along each of the last `axes` axes
    "cholesky",  # a lower triangle, packed by rows, with a non-negative diagonal
    "transform",  # the image of a PyMC transform: correlations, or a user's own
]


@dataclass(frozen=True, eq=False)
class Support:
    """The values that a variable may take: all that is kept of a flattened prior.

    ``lower`` and ``upper`` are graphs, and may depend on other variables' ``rv``.
    """

    kind: SupportKind = "interval"
    lower: TensorVariable | None = None
    upper: TensorVariable | None = None
    axes: int = 1
    transform: Any = None


@dataclass(frozen=True, eq=False)
class Variable:
    """A named tensor. In every graph of the spec, ``rv`` stands for its declared value."""

    name: str
    rv: TensorVariable
    shape: tuple[int, ...]
    dims: tuple[str, ...]
    support: Support = field(default_factory=Support)


@dataclass(frozen=True, eq=False)
class Observed(Observations):
    """An observed variable's data, with ``rv``: its distribution, in the spec's graphs."""

    rv: TensorVariable = field(kw_only=True)
    reads_outcome: bool = field(default=False, kw_only=True)  # see marks.py

    def with_rows(
        self, rv: TensorVariable, values: np.ndarray, dims: tuple[str, ...]
    ) -> "Observed":
        """Return the variable with other rows, each of which occurs once."""
        time_axis = self.time_axis and self.time_axis + values.ndim - self.values.ndim
        return Observed(
            self.name, values, dims, event_axes=self.event_axes, time_axis=time_axis, rv=rv
        )

    @property
    def is_series(self) -> bool:
        """Whether one draw is a whole series."""
        return self.time_axis is not None and self.event_axes > 0


@dataclass(frozen=True, eq=False)
class Spec:
    """A private copy of a model's graphs and data, with the options that define its likelihood.

    Attributes
    ----------
    parameters
        The variables to estimate, in order of declaration. Fixed ones are left out.
    latents
        The variables to integrate out.
    quadrature
        The points for each latent dimension: 1 is the Laplace approximation, None a choice.
    fixed
        Variables held constant, each with its value.
    fixed_elements
        The values of each parameter that is held in part, with NaN for its free elements.
    derived
        The names of those ``deterministics`` that were added after the fit.
    potentials, penalties
        The Potentials that belong to the likelihood, and those that belong to the prior.
    nobs
        The number of observations in the ``potentials``, if an importer counted them.
    estimator
        The name of the rule that gives the estimates.
    priors
        Whether the objective includes the parameters' priors and the penalties (the MAP).
    correction
        The measured error of the Laplace approximation, if a fit found that it matters.
    data
        Copies of the ``pm.Data`` containers, by name. Nothing changes them.
    lengths
        The variable that holds the length of each dimension.
    initial
        The ``initval`` of each variable that has one, as an array or a graph.
    dropped
        The free variables on which the objective does not depend.
    """

    parameters: tuple[Variable, ...]
    observed: tuple[Observed, ...]
    latents: tuple[Variable, ...] = ()
    fixed: tuple[tuple[Variable, np.ndarray], ...] = ()
    fixed_elements: dict[str, np.ndarray] = field(default_factory=dict)
    deterministics: tuple[Variable, ...] = ()
    derived: tuple[str, ...] = ()
    potentials: tuple[Variable, ...] = ()
    penalties: tuple[Variable, ...] = ()
    nobs: int | None = None
    estimator: str = ML
    priors: bool = False
    correction: Correction | None = None
    data: dict[str, TensorVariable] = field(default_factory=dict)
    coords: dict[str, tuple[Any, ...]] = field(default_factory=dict)
    lengths: dict[str, TensorVariable] = field(default_factory=dict)
    initial: dict[str, Any] = field(default_factory=dict)
    dropped: tuple[str, ...] = ()
    quadrature: int | None = None
    design: Any = None  # a ``TableDesign``, if the model was made from a table and a formula
