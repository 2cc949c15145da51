"""The error of the Laplace approximation, and of its gradient, by Monte Carlo.

Both are means over the distribution of z given the data. That is sampled by Hamiltonian Monte
Carlo, with the normal approximation's part of the motion solved exactly (Shahbaba et al., 2014,
"Split Hamiltonian Monte Carlo"). Importance sampling would not do: its weights degenerate once
there are many effects.

**The gradient** is the mean of ∂f/∂u, by Fisher's identity. That alone is far too noisy. But the
mean of g·∂f/∂z + div g is zero for any field g(z), by Stein's identity, and

    g = dm - A⁻¹ dA (z - m) / 2,

which is how the normal approximation moves with u, cancels all the noise that a normal density
would have. What is left is the approximation's own gradient, plus the mean of

    ∂f/∂u (z) - ∂f/∂u (m) + g·∂f/∂z.

**The value** is found by path sampling (Gelman and Meng, 1998). Let r be f less its quadratic
approximation. The error is the integral, over t from 0 to 1, of the mean of r under the density
that has t r in the place of r.
"""

from dataclasses import dataclass

import numpy as np
from scipy.special import roots_legendre

from ppmle.core.likelihood import Array, own_data
from ppmle.numerics.integration.expansion import Expansion
from ppmle.numerics.integration.marginal import MarginalLikelihood

# The chains run side by side, and their spread gives the error whatever their autocorrelation.
_CHAINS = (12, 64)  # the fewest and the most
_ELEMENTS_AT_ONCE = 30_000  # in one evaluation of all the chains: more would leave the cache
_WARM_UP = 5  # transitions with enough steps, before any is counted
# The angle of a trajectory. A quarter turn gives an independent draw from the normal approximation,
# and a density with wider tails needs more.
_ANGLES = (0.5 * np.pi, 1.5 * np.pi)
_STEPS = (4, 6, 10, 16, 25, 40, 64)  # in a trajectory: tried in turn
_ENOUGH_ACCEPTED = 0.7
# Far out in a long tail, r cancels the normal part of the force. To solve that part exactly then
# does harm, so a group this small, which does not need it, takes plain leapfrog steps.
_MOST_FOR_LEAPFROG = 30
_BURN_IN = 0.2  # the share of the transitions left out besides, since long tails fill slowly
_PATH_POINTS = 6  # of a Gauss-Legendre rule in an angle: the mean of r changes fastest at the ends


class DoesNotMix(Exception):
    """The chains could not be made to move, so nothing can be measured."""


@dataclass(frozen=True)
class _State:
    """Each chain's z - m, and what was found there, as (chains, 1, ·).

    That is r for each group, the gradient of f, and the gradient of r times A⁻¹.
    """

    offset: Array
    remainder: Array
    gradient: Array
    force: Array


class _Chains:
    """Markov chains for the density with ``power`` times r. Each group moves on its own."""

    def __init__(self, laplace: Expansion, power: float, rng: np.random.Generator) -> None:
        self._laplace = laplace
        self._structure = laplace.structure
        self._power = power
        self._rng = rng
        self.count = int(np.clip(_ELEMENTS_AT_ONCE // laplace.joint.width, *_CHAINS))
        self.state = self._at(np.zeros((self.count, *laplace.modes.z.shape)))
        self._steps = next((steps for steps in _STEPS if self._warms_up(steps)), 0)
        if not self._steps:
            raise DoesNotMix

    def advance(self) -> _State:
        """Make one transition."""
        self._transition(self._steps)
        return self.state

    def _warms_up(self, steps: int) -> bool:
        chances = []
        for _ in range(_WARM_UP):
            chances.append(self._transition(steps))
            if np.mean(chances) < _ENOUGH_ACCEPTED:
                return False
        return True

    def _half_square(self, x: Array) -> Array:
        """Return x'Ax / 2 for each group."""
        structure = self._structure
        products = x[..., structure.rows] * x[..., structure.columns]
        return structure.totals(structure.copies * self._laplace.modes.matrix * products) / 2

    def _pull(self, offset: Array) -> tuple[Array, Array, Array]:
        """Return f, its gradient, and the gradient of r times A⁻¹."""
        values, gradient = self._laplace.density.slope(self._laplace.modes.z + offset)
        return values, gradient, self._laplace.factor.solve(gradient) + offset

    def _state(self, offset: Array, values: Array, gradient: Array, force: Array) -> _State:
        remainder = values - self._laplace.modes.values + self._half_square(offset)
        return _State(offset, remainder, gradient, force)

    def _at(self, offset: Array) -> _State:
        return self._state(offset, *self._pull(offset))

    def _energy(self, state: _State, velocity: Array) -> Array:
        normal = self._half_square(state.offset) + self._half_square(velocity)
        return normal - self._power * state.remainder

    def _drift(self, offset: Array, velocity: Array, time: Array) -> tuple[Array, Array]:
        """Move under the normal approximation's force alone."""
        if self._structure.dimensions.max() > _MOST_FOR_LEAPFROG:
            cos, sin = np.cos(time), np.sin(time)
            return cos * offset + sin * velocity, cos * velocity - sin * offset
        midway = velocity - time / 2 * offset
        moved = offset + time * midway
        return moved, midway - time / 2 * moved

    def _transition(self, steps: int) -> float:
        """Drift, between kicks from r, and return the mean chance that the move is accepted."""
        before = self.state
        offset = before.offset
        force = before.force
        velocity = self._laplace.factor.root_times(self._rng.normal(size=offset.shape))
        energy = self._energy(before, velocity)
        time = self._rng.uniform(*_ANGLES, (self.count, 1, 1)) / steps
        for _ in range(steps):
            offset, velocity = self._drift(offset, velocity + self._power * time / 2 * force, time)
            values, gradient, force = self._pull(offset)
            velocity = velocity + self._power * time / 2 * force
        after = self._state(offset, values, gradient, force)

        saved = energy - self._energy(after, velocity)
        chance = np.where(np.isnan(saved), 0.0, np.exp(np.minimum(saved, 0.0)))
        accepted = self._rng.random(chance.shape) < chance
        moves = accepted[..., self._structure.group]
        self.state = _State(
            np.where(moves, after.offset, before.offset),
            np.where(accepted, after.remainder, before.remainder),
            np.where(moves, after.gradient, before.gradient),
            np.where(moves, after.force, before.force),
        )
        return float(chance[..., self._structure.group].mean())


def _expansion_at(likelihood: MarginalLikelihood, u: Array) -> Expansion:
    modes, integral = likelihood.integrate(u[None], own_data())
    if not np.isfinite(integral.value[0]):
        raise DoesNotMix
    return Expansion(likelihood.joint, u[None], own_data(), modes, 1)


class GradientError:
    """Measures the exact gradient less the approximation's, at ``u`` (p,) along ``basis`` (p, k).

    Two measurements with one ``seed`` have much the same noise, so their difference has little.
    """

    def __init__(self, likelihood: MarginalLikelihood, u: Array, basis: Array, seed: int) -> None:
        self._laplace = _expansion_at(likelihood, u)
        self._basis = basis
        self._tangents = self._laplace.mode_tangents(basis[None])
        self._at_mode = self._in_u(np.zeros((1, *self._laplace.modes.z.shape)))
        self._chains = _Chains(self._laplace, 1.0, np.random.default_rng(seed))
        self._draws: list[Array] = []

    def run_to(self, transitions: int) -> Array:
        """Return each chain's estimate (chains, k) after so many transitions."""
        while len(self._draws) < transitions:
            self._draws.append(self._terms(self._chains.advance()))
        return _mean_after_burn_in(self._draws)

    def _in_u(self, offset: Array) -> Array:
        """Return ∂f/∂u along the basis. A coordinate that stays still may have no derivative."""
        modes = self._laplace.modes
        by_u, _ = self._laplace.density.gradients(modes.z + offset, np.ones(modes.values.shape))
        moves = self._basis.any(1)
        return by_u[:, 0, moves] @ self._basis[moves]

    def _terms(self, state: _State) -> Array:
        structure = self._laplace.structure
        offset = state.offset[:, 0]
        solved = state.force[:, 0] - offset  # A⁻¹ ∂f/∂z
        products = solved[:, structure.rows] * offset[:, structure.columns]
        products += solved[:, structure.columns] * offset[:, structure.rows]
        through_mode = state.gradient[:, 0] @ self._tangents.d_mode[:, 0, 0].T
        through_matrix = (structure.copies * products) @ self._tangents.d_matrix[:, 0].T / 4
        return self._in_u(state.offset) - self._at_mode + through_mode - through_matrix


def value_error(
    likelihood: MarginalLikelihood, u: Array, transitions: int, seed: int
) -> tuple[float, float]:
    """Return the exact log-integral at ``u`` (p,) less the approximation, with a standard error."""
    laplace = _expansion_at(likelihood, u)
    rng = np.random.default_rng(seed)
    nodes, weights = roots_legendre(_PATH_POINTS)
    by_chain = np.zeros(1)
    for angle, weight in zip((nodes + 1) * np.pi / 4, weights * np.pi / 4):
        chains = _Chains(laplace, np.sin(angle) ** 2, rng)
        remainders = [chains.advance().remainder.sum((1, 2)) for _ in range(transitions)]
        by_chain = by_chain + np.sin(2 * angle) * weight * _mean_after_burn_in(remainders)
    return float(by_chain.mean()), float(by_chain.std(ddof=1) / np.sqrt(len(by_chain)))


def _mean_after_burn_in(draws: list[Array]) -> Array:
    return np.mean(draws[int(_BURN_IN * len(draws)) :], 0)
