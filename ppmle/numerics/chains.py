"""The distribution of a Markov chain given its log-potentials, by plain loops over its steps.

The potentials have shape (m, K, S): for each of m steps, the value that leaves the chain's memory,
and then the S = K^w states that it can be in afterwards. A state is the last w values, as the
digits of a number with the newest last. The chain starts in state 0. See Rabiner, Proceedings of
the IEEE 77, 1989.
"""

from functools import cached_property

import numpy as np

from ppmle.core.likelihood import Array


class MarkovChain:
    """The forward and backward recursions over ``potentials``."""

    def __init__(self, potentials: Array) -> None:
        self._potentials = potentials
        _, self._values, states = potentials.shape
        # The state before each step, for each entry of its potentials.
        self._before = np.arange(self._values * states).reshape(-1, states) // self._values

    def _forward(self, combine: np.ufunc) -> Array:
        """Return the log-weight (m + 1, S) of the paths to each state: their sum or the best."""
        weights = np.full((len(self._potentials) + 1, self._potentials.shape[2]), -np.inf)
        weights[0, 0] = 0.0
        for t, step in enumerate(self._potentials):
            weights[t + 1] = combine.reduce(weights[t, self._before] + step)
        return weights

    @cached_property
    def _filtered(self) -> Array:
        return self._forward(np.logaddexp)

    @property
    def log_increments(self) -> Array:
        """What each step adds to the logarithm of the sum over all paths (m,)."""
        return np.diff(np.logaddexp.reduce(self._filtered, 1))

    def marginals(self) -> Array:
        """Return the probability (m, K) of each value at each step."""
        later = np.zeros(self._filtered.shape)
        for t in reversed(range(len(self._potentials))):
            by_state_before = (self._potentials[t] + later[t + 1]).reshape(-1, self._values)
            later[t] = np.logaddexp.reduce(by_state_before, 1)
        states = np.exp(self._filtered + later - later[0, 0])[1:]
        return states.reshape(len(states), -1, self._values).sum(1)

    def mode(self) -> Array:
        """Return the most probable path (m,), by Viterbi's algorithm."""
        return self._backwards(self._forward(np.maximum), 1, 0, None)[0]

    def draw(self, rng: np.random.Generator, count: int, first: int) -> Array:
        """Draw paths (count, m - first) from step ``first`` on."""
        return self._backwards(self._filtered, count, first, rng)

    def _backwards(
        self, weights: Array, count: int, first: int, rng: np.random.Generator | None
    ) -> Array:
        """Choose each state given the next: at random, or with no generator the likeliest."""

        def choose(logs: Array) -> Array:
            return (logs if rng is None else logs + rng.gumbel(size=logs.shape)).argmax(1)

        steps = len(self._potentials)
        paths = np.empty((count, steps - first), int)
        state = choose(np.tile(weights[-1], (count, 1)))
        for t in reversed(range(first, steps)):
            paths[:, t - first] = state % self._values
            options = weights[t, self._before] + self._potentials[t]
            state = self._before[choose(options.T[state]), state]
        return paths
