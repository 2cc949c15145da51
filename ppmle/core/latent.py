"""What a model with latent variables shows of them: see ``Model.latent``.

The continuous latents have unbounded coordinates z, which fall into independent groups.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Protocol

from scipy import sparse

from ppmle.core.abilities import RowModel
from ppmle.core.likelihood import Array, Likelihood, Point
from ppmle.description.records import Description


@dataclass(frozen=True)
class Approximations:
    """Cheaper stand-ins for a marginal likelihood, on which starts can be tried.

    Attributes
    ----------
    laplace
        The Laplace approximation. It is the model's own likelihood if that uses no finer rule.
    exact
        Whether the Laplace approximation is the integral itself, the joint density being Gaussian.
    refinable
        Whether the model chooses among several rules, and so claims to give the integral itself.
    """

    laplace: Likelihood
    exact: bool
    refinable: bool


@dataclass(frozen=True)
class Effects:
    """The elements of a latent variable, or of a function of them, given the data.

    ``se`` adds the parameters' uncertainty to ``sd``. Only a discrete variable has ``probability``,
    that of its mode.
    """

    mode: Array
    sd: Array
    se: Array
    probability: Array | None = None


@dataclass(frozen=True)
class NormalApproximation:
    """The normal distribution that matches z's conditional density at its mode.

    Attributes
    ----------
    precision
        Minus the Hessian of the joint log-density in z.
    group
        The independent group that each coordinate is in, out of ``groups``.
    laplace
        The Laplace approximation to the model's objective that follows from it.
    """

    precision: sparse.csr_array
    group: Array
    groups: int
    laplace: float


class LatentConditional(Protocol):
    """The latent variables given the data, at one value of the parameters.

    Attributes
    ----------
    z
        The mode of the continuous latents' coordinates.
    """

    z: Array

    def effects(self, wanted: Sequence[str], root: Array) -> dict[str, Effects]:
        """Summarise the latents and the Deterministics that depend on them.

        Long Deterministics are left out unless ``wanted``. ``root`` (p, k) is a root of the
        parameters' covariance.
        """

    def group_effects(self, root: Array) -> dict[str, tuple[Effects, Array]]:
        """Return the effects that the model's framework needs among the draws, to predict from.

        Each comes with its derivatives (size, k) along the columns of ``root``.
        """

    def row_model(self) -> RowModel:
        """Return the rows' distributions, whose coordinates are the parameters' and then z."""

    def joint_root(self, root: Array) -> Array:
        """Return a root of the covariance of those coordinates, given one of the parameters'."""

    def normal_approximation(self) -> NormalApproximation:
        """Return the curvature at the mode."""

    def declared(self, z: Array, combination: int) -> tuple[Point, Point]:
        """Return the continuous latents' values at z, and the log Jacobians of their maps."""


class LatentVariables(Protocol):
    """A model's latent variables."""

    def approximations(self) -> Approximations | None:
        """Return the stand-ins, or None if nothing is integrated: sums are exact."""

    def without_effects(self) -> tuple[Likelihood, Array]:
        """Return the likelihood with every latent at its centre, and what it does not read (p,)."""

    def inaccuracy(self, u: Array) -> str | None:
        """Say why the integral at ``u`` (1, p) cannot be trusted, if it cannot."""

    def quadrature_gap(self, u: Array) -> float:
        """Return the difference at ``u`` (1, p) between the last two quadrature rules, if any."""

    def given_data(self, u: Array) -> LatentConditional:
        """Return the latents' distribution at the coordinates ``u`` (p,)."""

    @property
    def combinations(self) -> int:
        """The number of values that a group's discrete latents can take together; 1 if none."""

    def describe_joint(self, combination: int) -> list[Description]:
        """Describe the joint density's terms, with the continuous latents as parameters."""

    def group_totals(self, rows: Sequence[Mapping[str, Array]]) -> Array:
        """Add up the terms' rows for each combination into one log-density for each unit.

        The units are the likelihood's rows, with the groups of z last. One more entry follows, for
        the priors.
        """
