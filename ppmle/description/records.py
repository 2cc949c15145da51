"""What a description holds: parameters with supports, and data with their distributions.

A distribution is a ``Named`` family, or a wrapper around other distributions. The records hold no
density code: each engine supplies its own.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from ppmle.description.expressions import Expr, walk


@dataclass(frozen=True)
class Named:
    """A family by its name, with arguments in the order of PyTensor's random variable."""

    family: str
    args: tuple[Expr, ...]


@dataclass(frozen=True)
class Censored:
    """A value equal to a limit stands for any value at or beyond it. None is no limit."""

    base: "Distribution"
    lower: Expr | None
    upper: Expr | None


@dataclass(frozen=True)
class Truncated:
    """Only values between the limits, both included, can be seen. None is no limit."""

    base: "Distribution"
    lower: Expr | None
    upper: Expr | None


@dataclass(frozen=True)
class Mixture:
    """A finite mixture. The last axis of ``weights`` runs over the components.

    A single component stands for them all: the last axis of its batch runs over them.
    """

    weights: Expr
    components: tuple["Distribution", ...]


@dataclass(frozen=True)
class Hurdle:
    """Zero, or with probability ``psi`` a draw from ``base``, which is never zero."""

    base: "Distribution"
    psi: Expr


@dataclass(frozen=True)
class Mapped:
    """A function of a draw from ``base``.

    ``op`` is ``exp`` or ``expit``; or it is ``add`` or ``mul``, with ``amount`` for an operand.
    """

    base: "Distribution"
    op: str
    amount: Expr | None = None


@dataclass(frozen=True)
class Autoregression:
    """y[t] ~ Normal(constant + sum_i rho[i] y[t - 1 - i], sigma), after values from ``initial``."""

    initial: "Distribution"
    constant: Expr
    rho: Expr
    sigma: Expr


@dataclass(frozen=True)
class RandomWalk:
    """A first value from ``initial``, then independent increments from ``step``."""

    initial: "Distribution"
    step: "Distribution"


Distribution = (
    Named | Censored | Truncated | Mixture | Hurdle | Mapped | Autoregression | RandomWalk
)


def arguments(part: Any) -> Iterator[Expr]:
    """Yield the expressions in a distribution, and in any that it wraps."""
    if isinstance(part, Expr):
        yield part
    elif isinstance(part, tuple | Distribution):
        for each in part if isinstance(part, tuple) else vars(part).values():
            yield from arguments(each)


@dataclass(frozen=True)
class Parameter:
    """A symbol and its support.

    Attributes
    ----------
    symbol
        The parameter, on its declared scale.
    kind
        One of ``ppmle.reader.spec.SupportKind``, or ``correlation`` for the Cholesky factor of a
        correlation matrix.
    lower, upper
        The bounds, which may depend on other parameters. None is no bound.
    axes
        The number of trailing axes along which a ``zero_sum`` parameter sums to zero.
    fixed
        If some elements are held: their values, and NaN for the others.
    """

    symbol: Expr
    kind: str = "interval"
    lower: Expr | None = None
    upper: Expr | None = None
    axes: int = 1
    fixed: np.ndarray | None = None


@dataclass(frozen=True)
class Addend:
    """One addend of the objective: the sum of ``weights`` times the log-density of ``value``.

    With no ``distribution``, ``value`` is the log-density itself, as the user wrote it. The
    addends of a series that is described in parts each name it in ``part_of``. In a Bayesian
    model, ``is_prior`` marks those that a maximum-likelihood fit would leave out.
    """

    name: str
    value: Expr
    distribution: Distribution | None
    weights: np.ndarray | None = None
    part_of: str = ""
    is_prior: bool = False


@dataclass(frozen=True)
class Description:
    """A model's objective: the sum of ``terms``. The data are leaves of its expressions.

    Attributes
    ----------
    latent
        The names of the last ``parameters``, which are latent variables. The sum is then their
        joint density with the data, and the objective is its integral over them.
    has_priors
        Whether it is the Bayesian model, to be sampled.
    derived
        A Bayesian model's Deterministics, each a ``named`` value.
    omitted
        The names of a Bayesian model's variables that are in neither that nor ``parameters``.
    """

    parameters: tuple[Parameter, ...]
    terms: tuple[Addend, ...]
    latent: tuple[str, ...] = ()
    has_priors: bool = False
    derived: tuple[Expr, ...] = ()
    omitted: tuple[str, ...] = ()

    @property
    def objective_name(self) -> str:
        """What its objective is called."""
        return "log-posterior" if self.has_priors else "log-likelihood"

    @property
    def estimated(self) -> tuple[Parameter, ...]:
        """The parameters that are not latent."""
        return self.parameters[: len(self.parameters) - len(self.latent)]

    @property
    def has_loops(self) -> bool:
        """Whether it has a recursion or a differential equation, which plain Python runs slowly."""
        roots = [x for term in self.terms for x in (term.value, *arguments(term.distribution))]
        return any(x.op in ("loop", "ode") for x in walk(*roots))

    @property
    def transcribed(self) -> tuple[str, ...]:
        """The terms whose formula comes from the model, so that a translation cannot check it."""
        return tuple(term.name for term in self.terms if term.distribution is None)
