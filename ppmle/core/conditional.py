"""A model's latent variables given the data, at one value of the parameters."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from math import inf
from typing import Protocol

from scipy import sparse

from ppmle.core.abilities import RowModel
from ppmle.core.likelihood import Array, Point

EFFECT_CHOICES = ("fitted", "zero", "new")
EffectChoice = str | Mapping[str, str]  # one of those for the groups' effects, or some by name


@dataclass(frozen=True)
class Effects:
    """The elements of a latent variable, or of a function of them, given the data.

    ``se`` adds the parameters' uncertainty to ``sd``. Only a discrete variable has ``probability``,
    that of its mode. ``least`` and ``greatest`` are limits that no element can pass.
    """

    mode: Array
    sd: Array
    se: Array
    probability: Array | None = None
    least: float = -inf
    greatest: float = inf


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

    def row_model(self, effects: EffectChoice = "fitted") -> RowModel:
        """Return the rows' distributions, whose coordinates are the parameters' and then z."""

    def following(self, basis: Array) -> Array:
        """Return the mode's derivatives (n, k) along the columns of ``basis`` (p, k)."""

    def variances(self, jacobian: sparse.csr_array) -> Array:
        """Return the variances of quantities with this Jacobian in z, given the parameters."""

    def steps(self, normals: Array) -> Array:
        """Turn standard normal draws (N, n) into z's steps from its mode, given the parameters."""

    @property
    def scales(self) -> Array:
        """The standard deviation of each coordinate of z, given the others."""

    def normal_approximation(self) -> NormalApproximation:
        """Return the curvature at the mode."""

    def declared(self, z: Array, combination: int) -> tuple[Point, Point]:
        """Return the continuous latents' values at z, and the log Jacobians of their maps."""
