"""Draws of the latent variables given the data, jointly with the parameters.

The parameters move by du, the mode of z follows them, and z is normal about that mode with the
precision A. A quantity is linearised in du and dz on the scale on which it is unbounded. So a
linear relation among effects holds in every draw, and a positive effect stays positive.
"""

from collections.abc import Sequence
from math import prod

import numpy as np

from ppmle.algebra.arithmetic import number
from ppmle.algebra.derivatives import forward
from ppmle.algebra.node import symbol, walk
from ppmle.algebra.passes.elements import peel
from ppmle.algebra.program import Program
from ppmle.core.layout import is_label_of
from ppmle.core.likelihood import Array
from ppmle.core.wording import listed
from ppmle.errors import InputError
from ppmle.reader.bambi import is_group_specific
from ppmle.reader.latent.conditional import TracedConditional

_NUMBERS_AT_ONCE = 4_000_000  # in the largest array of one batch of draws


class TracedEffectSampler(TracedConditional):
    """The ``EffectSampler`` of a PyMC model."""

    def sizes(self, wanted: Sequence[str] | None) -> dict[str, int]:
        every = {
            variable.name: prod(variable.shape) for variable in self._expressions(wanted or ())
        }
        if wanted is None:
            return every
        for name in wanted:
            if name not in every:
                is_element = any(is_label_of(name, variable) for variable in every)
                why = "is one element" if is_element else "depends on no latent variable"
                raise InputError(f"{name!r} {why}. Choose from {listed(list(every))}.")
        return {name: every[name] for name in wanted}

    def needed_to_predict(self) -> list[str]:
        variables = filter(is_group_specific, self._expressions(()))
        return [variable.name for variable in variables if not variable.name.endswith("_offset")]

    def draws(
        self, names: Sequence[str], root: Array, normals: Array, rng: np.random.Generator
    ) -> Array:
        hierarchy = self._hierarchy
        expressions = {v.name: node for v, node in self._expressions(names).items()}
        du = symbol("du", self._parameters.shape)
        dz = symbol("dz", hierarchy.z.shape)
        no_bounds = np.full(du.size, -np.inf)
        peeled = [peel(number(expressions[name]), self._parameters, no_bounds) for name in names]
        inner = [node for node, _ in peeled]
        changes = forward(inner, {self._parameters: du, hierarchy.z: dz})
        linearised = [node + change for node, change in zip(inner, changes)]
        values = self._values(self.z)
        program = Program(linearised, [*values, du, dz, hierarchy.k])

        following = self.following(root)
        largest = max(len(self.z), *(node.size for node in walk(linearised)))
        batches = np.array_split(normals, -(-len(normals) * largest // _NUMBERS_AT_ONCE))
        drawn = []
        for batch in filter(len, batches):
            count = len(batch)
            own = rng.standard_normal((count, len(self.z)))
            about_mode = self.steps(own) if own.size else own
            steps = (batch @ root.T, batch @ following.T + about_mode)
            found = program(*values.values(), *steps, self._discrete(count, rng), absorbing=True)
            parts = [
                outer(np.broadcast_to(x, (count, *node.shape))).reshape(count, -1)
                for x, (node, outer) in zip(found, peeled)
            ]
            drawn.append(np.hstack(parts))
        return np.vstack(drawn)

    def _discrete(self, count: int, rng: np.random.Generator) -> Array:
        """Draw the discrete latents, given the estimates and the continuous latents' mode."""
        summation = self._hierarchy.summation
        if summation is None:
            return np.zeros(0)
        return 1.0 * summation.draw(self._table, np.arange(self._hierarchy.k.size), rng, count)
