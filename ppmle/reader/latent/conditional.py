"""The latent variables given the data, at one value of the parameters."""

from functools import cached_property

import numpy as np
from scipy import sparse
from scipy.special import softmax

from ppmle.algebra.derivatives import forward
from ppmle.algebra.node import Node, symbol
from ppmle.algebra.passes.hessians import colours
from ppmle.algebra.program import Program, evaluate
from ppmle.core.likelihood import Array
from ppmle.numerics.integration.elimination import Elimination, Factor, pairs
from ppmle.numerics.integration.expansion import Expansion
from ppmle.numerics.integration.marginal import MarginalLikelihood
from ppmle.reader.latent.objective import MarginalObjective

_CROWDED = 32  # coordinates in one element, beyond which a solve is quicker than their pairs
_SOLVED_AT_ONCE = 4_000_000
_FIRST = np.zeros(1, int)


class Conditionals:
    """The modes ``z`` and ``k`` at the coordinates ``u`` (p,), and functions of them.

    The discrete latents are taken given the continuous ones' modes.
    """

    def __init__(self, objective: MarginalObjective, u: Array) -> None:
        self.objective, self.hierarchy, self.u = objective, objective.hierarchy, u
        self.z = np.zeros(0)
        if isinstance(likelihood := objective.likelihood, MarginalLikelihood):
            self.joint, self.modes = likelihood.joint, likelihood.integrate(u[None], _FIRST)[0]
            self.z = np.where(np.isfinite(self.modes.laplace).all(), self.modes.z[0], np.nan)
            # The objective, by the Laplace approximation about these modes.
            self.laplace = float(
                likelihood.rest.value(u[None], _FIRST)[0] + self.modes.laplace.sum()
            )

    def values(self, z: Array | None = None) -> dict[Node, Array]:
        """Return the value of every symbol but ``k``."""
        data = self.objective.data
        own = {self.objective.u: self.u, self.hierarchy.z: self.z if z is None else z}
        return own | dict(zip(data.symbols, data[data.symbols]))

    @cached_property
    def _chances(self) -> Array:
        """The probability of each combination in each discrete element's group (K, m)."""
        summation = self.hierarchy.summation
        assert summation is not None
        return softmax(evaluate([summation.table], self.values())[0], 0)[:, summation.group]

    @cached_property
    def k(self) -> Array:
        """The most probable combination in each group."""
        if self.hierarchy.summation is None:
            return np.zeros(0)
        choices = self.hierarchy.summation.choices
        return np.take_along_axis(choices, self._chances.argmax(0)[None], 0)[0]

    def discrete_spread(self) -> tuple[Array, Array]:
        """Return each discrete element's standard deviation, and the probability of its mode."""
        assert self.hierarchy.summation is not None
        choices, chances = self.hierarchy.summation.choices, self._chances
        variance = (chances * (choices - (chances * choices).sum(0)) ** 2).sum(0)
        return np.sqrt(variance), (chances * (choices == self.k)).sum(0)

    def at_modes(self, node: Node) -> Array:
        return evaluate([node], self.values() | {self.hierarchy.k: self.k})[0]

    def _along(self, node: Node, du: Array, dz: Array) -> Array:
        """Return the derivatives (directions, size) of a flat expression."""
        u, z = self.objective.u, self.hierarchy.z
        steps = symbol("du", u.shape), symbol("dz", z.shape)
        values = self.values() | {self.hierarchy.k: self.k, steps[0]: du, steps[1]: dz}
        program = Program(forward([node], dict(zip((u, z), steps))), list(values))
        moved = program(*values.values(), absorbing=True)[0]
        return np.broadcast_to(moved, (len(dz), node.size))

    def slopes(self, node: Node, basis: Array) -> Array:
        """Return the derivatives (size, k) along ``basis`` (p, k), with the modes following."""
        expansion = Expansion(self.joint, self.u[None], _FIRST, self.modes, 1)
        return self._along(node, basis.T, expansion.following(basis[None])[1][:, 0, 0]).T

    def variances(self, node: Node) -> Array:
        """Return the conditional variances of a flat expression, from the curvature at the mode."""
        pattern, size = self.hierarchy.sparsity(node), len(self.z)
        used = pattern.used()
        together = (used.T @ used).tocsr()
        colour = colours(together)
        seeds = 1.0 * (colour == np.arange(colour.max() + 1)[:, None])
        moved, reads = self._along(node, np.zeros(len(self.u)), seeds), pattern.matrix().tocoo()
        slopes = sparse.csr_array((moved[colour[reads.col], reads.row], reads.coords), reads.shape)
        structure, matrix = self.joint.structure, self.modes.matrix
        if pattern.counts.max() > _CROWDED:
            factor, count = Factor(structure.plan, matrix), max(1, _SOLVED_AT_ONCE // size)
            blocks = (slopes[k : k + count].toarray() for k in range(0, node.size, count))
            return np.concatenate([(x * factor.solve(x[:, None])[:, 0]).sum(1) for x in blocks])
        # Widen the pattern, so that the selected inverse holds every pair that an element reads.
        left, right = pairs(np.diff(slopes.indptr))

        def keys(a: Array, b: Array) -> Array:
            high, low = np.maximum(a, b).astype(np.int64), np.minimum(a, b)
            return np.where(high == low, low, size * (1 + high) + low)

        own, wanted = keys(structure.rows, structure.columns), keys(*slopes.indices[[left, right],])
        every = np.union1d(own, wanted)
        widened = np.zeros((1, len(every)))
        widened[:, np.searchsorted(every, own)] = matrix
        inverse = Factor(
            Elimination(size, *np.divmod(every[size:] - size, size)), widened
        ).inverse()
        products = slopes.data[left] * slopes.data[right] * np.where(left == right, 1, 2)
        element = np.repeat(np.arange(node.size), np.diff(slopes.indptr))[left]
        return np.bincount(
            element, products * inverse[0, np.searchsorted(every, wanted)], node.size
        )
