"""What a model with latent variables shows of them: see ``Model.latent``.

The continuous latents have unbounded coordinates z, which fall into independent groups.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Protocol

from ppmle.core.conditional import LatentConditional
from ppmle.core.likelihood import Array, Likelihood
from ppmle.description.records import Description


@dataclass(frozen=True)
class Approximations:
    """Cheaper stand-ins for a marginal likelihood, on which starts can be tried.

    Attributes
    ----------
    laplace
        The Laplace approximation. It is the model's own likelihood if that uses no finer rule.
    coarse
        A few points of quadrature, where they cost little more; else the same again.
    exact
        Whether the Laplace approximation is the integral itself, the joint density being Gaussian.
    refinable
        Whether the model chooses among several rules, and so claims to give the integral itself.
    unchecked
        Whether the model's likelihood is an approximation that the user did not ask for, and whose
        error is still to be measured.
    in_use
        Whether the model's likelihood is the Laplace approximation, and that is not exact.
    """

    laplace: Likelihood
    coarse: Likelihood
    exact: bool
    refinable: bool
    unchecked: bool
    in_use: bool


class LatentVariables(Protocol):
    """A model's latent variables."""

    def approximations(self) -> Approximations | None:
        """Return the stand-ins, or None if nothing is integrated: sums are exact."""

    def without_effects(self) -> tuple[Likelihood, Array]:
        """Return the likelihood with every latent at its centre, and what it does not read (p,)."""

    def inaccuracy(self, u: Array) -> str | None:
        """Say why the integral at ``u`` (1, p) cannot be trusted, if it cannot."""

    def cut_off(self, u: Array) -> str | None:
        """Say so, if that is because the integrand is cut off at an edge. No search mends that."""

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
