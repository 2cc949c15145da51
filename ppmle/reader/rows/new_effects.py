"""The coordinates of a new group's effects, as functions of standard normal variables.

A prediction needs the distribution of one row at a time. So coordinates that no row reads together
can share one variable, and a model of a thousand groups is averaged over in as many dimensions as
one row has effects. A coordinate that is not itself standard normal is the quantile of its own
density at that variable's probability.
"""

from collections.abc import Sequence

import numpy as np
from scipy.special import ndtri

from ppmle.algebra.derivatives import reverse
from ppmle.algebra.node import Node, constant, symbol
from ppmle.algebra.passes.sparsity import Sparsity
from ppmle.algebra.program import Program, evaluate
from ppmle.algebra.rebuilding import substitute
from ppmle.algebra.views import flatten, positions, take
from ppmle.core.likelihood import Array
from ppmle.errors import InferenceError
from ppmle.reader.rows.effect_scope import NewLatent

# A density is tabulated at these distances from its centre, which grow geometrically from 1e-4 to
# 1e6. That suits any scale between, and gives quantiles to about five digits.
_DISTANCES = 1e-4 * np.sinh(np.linspace(-24, 24, 6001))
_PROBES = np.array([-1.0, 0.3, 1.5])  # densities that agree at these distances are the same
_TABULATED_AT_ONCE = 2_000_000
_ROUNDING = 1e-12  # of a standard normal's score, -z


class NewCoordinates:
    """The coordinates of some new latents, in one vector ``z``, given the parameters ``u``."""

    def __init__(self, latents: Sequence[NewLatent], u: Node, estimate: Array) -> None:
        self._u = u
        self.z = symbol("new z", (sum(latent.z.size for latent in latents),))
        self.parts: dict[Node, Node] = {}
        self._others: list[tuple[Array, _Tabulated]] = []
        first = 0
        for latent in latents:
            place = first + positions(latent.z.shape)
            first += place.size
            self.parts[latent.z] = take(self.z, place)
            if not _is_standard_normal(latent, u, estimate):
                self._others.append((place.ravel(), _Tabulated(latent, u)))

    @property
    def is_normal(self) -> bool:
        """Whether every coordinate is standard normal."""
        return not self._others

    def gathered(self, nodes: Sequence[Node]) -> list[Node]:
        """Write expressions in the latents' own symbols in terms of ``z``."""
        return substitute(nodes, self.parts)

    def __call__(self, u: Array, normals: Array) -> Array:
        """Return the coordinates (N, size) that have the probabilities of ``normals`` (N, size)."""
        z = normals.copy()
        for place, tabulated in self._others:
            z[:, place] = tabulated.quantiles(u, normals[:, place])
        return z


def _is_standard_normal(latent: NewLatent, u: Node, estimate: Array) -> bool:
    if not latent.density.symbols <= latent.z.symbols | u.symbols:
        return False
    z = np.cos(1.0 + positions(latent.z.shape))  # any values that differ will do
    score = reverse([(latent.density, constant(1.0))], [latent.z])
    is_free_of_parameters = not u.symbols <= score[0].symbols
    found = evaluate(score, {latent.z: z, u: estimate})[0]
    return is_free_of_parameters and np.allclose(found, -z, 0, _ROUNDING)


class _Tabulated:
    """The quantiles of independent coordinates, each from a table of its own density."""

    def __init__(self, latent: NewLatent, u: Node) -> None:
        density = latent.density
        reads_others = not (density.symbols | latent.centre.symbols) <= latent.z.symbols | u.symbols
        is_elementwise = density.shape == latent.z.shape
        if reads_others or not is_elementwise or Sparsity(latent.z)(density).counts.max() > 1:
            raise InferenceError(
                f"The values of {latent.name} depend on each other, or on other effects, so they "
                "cannot be averaged over for a new group. Say what to do with each effect, as in "
                f'effects={{"{latent.name}": "zero"}}. For a series, use forecast().'
            )
        distance = symbol("distance", ())
        at_distance = substitute([density], {latent.z: latent.centre + distance})[0]
        self._size = latent.z.size
        self._centre = Program([flatten(latent.centre)], [u])
        self._density = Program([flatten(at_distance)], [u, distance])

    def quantiles(self, u: Array, normals: Array) -> Array:
        probed = self._density(u, _PROBES)[0]
        _, examples, kind = np.unique(probed, axis=1, return_index=True, return_inverse=True)
        pieces = np.array_split(_DISTANCES, 1 + len(_DISTANCES) * self._size // _TABULATED_AT_ONCE)
        table = np.vstack([self._density(u, some)[0][:, examples] for some in pieces])
        distances = np.empty(normals.shape)
        for k, log_density in enumerate(table.T):
            scores = _normal_scores(log_density)
            inside = np.isfinite(scores)
            members = kind.ravel() == k
            distances[:, members] = np.interp(
                normals[:, members], scores[inside], _DISTANCES[inside]
            )
        return self._centre(u)[0] + distances


def _normal_scores(log_density: Array) -> Array:
    """Return Φ⁻¹(F) at the tabulated distances, from the smaller tail."""
    log_density = np.where(log_density < np.inf, log_density, -np.inf)
    density = np.exp(log_density - log_density.max())
    masses = (density[1:] + density[:-1]) * np.diff(_DISTANCES)
    masses /= masses.sum()
    below = np.r_[0.0, masses.cumsum()]
    above = np.r_[masses[::-1].cumsum()[::-1], 0.0]
    return np.where(below < above, ndtri(below), -ndtri(above))
