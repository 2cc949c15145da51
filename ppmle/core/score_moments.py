"""The expectations that higher-order corrections need, over data drawn from the model.

U is the score, and H its derivative. Each method takes points (B, p), directions (B, p, k) along
which the scores are measured, and the weights (B or 1, rows) of the likelihood's rows. A result is
NaN where it could not be found accurately.
"""

from typing import Protocol

from ppmle.core.likelihood import Array


class FirthMoments(Protocol):
    """What Firth's adjusted score is made from."""

    def information(self, u: Array, basis: Array, weights: Array) -> Array:
        """Return I = E[U U'] (B, k, k)."""

    def adjustment(self, u: Array, root: Array, weights: Array) -> Array:
        """Return E[tr(V (U U' + H)) U] / 2 (B, k), along a ``root`` of V, the inverse of I."""


class ScoreMoments(FirthMoments, Protocol):
    """Those, and what Skovgaard's approximation is made from."""

    def covariances(
        self, u: Array, other: Array, basis: Array, weights: Array
    ) -> tuple[Array, Array]:
        """Return the covariances of U(u) with U(other) (B, k, k) and with log L(u) / L(other)."""
