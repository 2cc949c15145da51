"""Each row's score as a function of its value, factored by the chain rule.

A row's log-density usually depends on the coordinates u through a few parameters θ of its own, such
as a mean and a scale. Its score along a direction d is then

    Σ_j  ∂ log f(y) / ∂θ_j  ×  (∂θ_j / ∂u) d.

Only the first factors depend on y, so an expectation over y needs integrals for the few θ, however
many directions there are.
"""

from collections.abc import Callable, Iterable

import numpy as np

from ppmle.algebra.derivatives import forward, slopes
from ppmle.algebra.evaluation import direction
from ppmle.algebra.node import Node, walk
from ppmle.algebra.program import Program
from ppmle.algebra.views import broadcast, reshape
from ppmle.core.likelihood import Array

# The information needs an integral for each pair of a row's parameters, so factor only a few.
_MOST_ROW_PARAMETERS = 4


class RowScores:
    """The scores of a log-density of R rows, in the symbol ``u``, at values ``y`` of its shape.

    Where a row's density is no elementwise function of a few parameters, as in a mixture, the
    scores are not factored, but taken along each direction.
    """

    def __init__(self, density: Node, u: Node, y: Node) -> None:
        self._y = y
        along = direction(u)

        def program(nodes: Iterable[Node]) -> Program:
            flat = [reshape(broadcast(node, y.shape), (y.size,)) for node in nodes]
            return Program(flat, [u, y, along])

        partials = slopes(walk([density]), [u]).get(density, {})
        parameters = list(partials)
        is_few = 0 < len(parameters) <= _MOST_ROW_PARAMETERS
        self._jacobian: Program | None = None
        if is_few and not any(y.symbols <= parameter.symbols for parameter in parameters):
            self._jacobian = program(forward(parameters, {u: along}))
            self._factors = program(partials.values())
        else:
            self._factors = program(forward([density], {u: along}))

    def along(self, u: Array, basis: Array) -> tuple[Callable[[Array], Array], Array | None]:
        """Return the scores at points ``u`` (B, p) along the k directions in ``basis`` (B, p, k).

        Returns
        -------
        factors
            A function from K sets of values (K, B, 1, R) to the scores (q, K, B, 1, R) in a row's
            q parameters.
        jacobian
            The slopes (q, k, B, 1, R) of those parameters along the directions. It is None where
            the scores are not factored, and ``factors`` then gives the k scores themselves.
        """
        points = u[:, None]
        directions = np.moveaxis(basis, -1, 0)[:, :, None]  # (k, B, 1, p)

        def run(y: Array, *, absorbing: bool) -> list[Array]:
            values = y.reshape(y.shape[:-1] + self._y.shape)
            return self._factors(points, values, directions[:, None], absorbing=absorbing)

        def in_directions(y: Array) -> Array:
            return np.broadcast_to(run(y, absorbing=True)[0], (len(directions), *y.shape))

        def in_parameters(y: Array) -> Array:
            return np.array([np.broadcast_to(x, y.shape) for x in run(y, absorbing=False)])

        if self._jacobian is None:
            return in_directions, None
        shape = (len(directions), len(u), 1, self._y.size)
        jacobian = self._jacobian(points, None, directions, absorbing=True)
        return in_parameters, np.array([np.broadcast_to(x, shape) for x in jacobian])
