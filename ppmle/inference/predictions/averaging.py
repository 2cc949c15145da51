"""Averages over standard normal variables, with a rule that is refined until the result settles."""

from collections.abc import Callable, Iterator
from functools import reduce

import numpy as np
from scipy.special import ndtri, roots_hermitenorm

from ppmle.core.likelihood import Array

Rule = tuple[Array, Array]  # nodes (N, d) and weights (N,)

_ORDERS = (3, 5, 8, 12, 18, 27, 40, 64, 100, 160)  # of Gauss-Hermite rules, in each dimension
_MOST_NODES = 21_000
_MOST_GRID_DIMENSIONS = 4  # in more, a grid that is fine enough has too many nodes
_DRAWS = (2048, 8192)  # which take its place
_MOST_SOBOL_DIMENSIONS = 256  # in more, Sobol points take long to make and are no better
_LEAST_TAIL = 1e-9  # keeps a uniform draw away from 0 and 1
_NEGLIGIBLE_WEIGHT = 1e-40  # relative: a node so far out could only overflow
# Changes from one rule to the next, relative to a value's size.
_SETTLED = 1e-6
_USABLE = 0.02  # a mean that moves by more between the finest rules may not exist
_NEAR_ZERO = 1e-6  # of the mean of absolute values: a smaller mean is judged by that size


def normal_draws(count: int, dimensions: int, rng: np.random.Generator) -> Array:
    """Return antithetic draws (N, dimensions), whose covariance is exact if they are enough."""
    from scipy.stats import qmc  # slow to load

    power = int(np.log2(count)) - 1
    if 0 < dimensions <= _MOST_SOBOL_DIMENSIONS:
        uniform = qmc.Sobol(dimensions, rng=rng).random_base2(power)
        half = ndtri(np.clip(uniform, _LEAST_TAIL, 1 - _LEAST_TAIL))
    else:
        half = rng.standard_normal((2**power, dimensions))
    if 0 < 2 * dimensions <= len(half):
        half = np.linalg.solve(np.linalg.cholesky(half.T @ half / len(half)), half.T).T
    return np.vstack([half, -half])


def _rules(dimensions: int) -> Iterator[Rule]:
    if dimensions > _MOST_GRID_DIMENSIONS:
        rng = np.random.default_rng(0)  # a mean must not depend on a seed
        for count in _DRAWS:
            yield normal_draws(count, dimensions, rng), np.full(count, 1 / count)
        return
    for order in _ORDERS:
        if order**dimensions > _MOST_NODES:
            return
        nodes, weights = roots_hermitenorm(order)
        grid = np.stack(np.meshgrid(*[nodes] * dimensions), -1).reshape(-1, dimensions)
        products = reduce(np.multiply.outer, [weights] * dimensions).ravel()
        kept = products > _NEGLIGIBLE_WEIGHT * products.max()
        yield grid[kept], products[kept] / products.sum()


def settled_rule(
    average: Callable[[Rule], tuple[Array, Array]], dimensions: int
) -> tuple[Rule, Array]:
    """Return the first rule that agrees with the one before it, or else the finest.

    ``average`` gives the means of some values under a rule, and the means of their sizes. The
    second result marks the means that can be trusted.
    """
    previous: Array | float = np.nan
    for number, rule in enumerate(_rules(dimensions)):
        means, sizes = average(rule)
        change = np.abs(means - previous)
        size = np.maximum(np.abs(means), _NEAR_ZERO * sizes)
        if number and not (change > _SETTLED * size).any():
            break
        previous = means
    return rule, np.isfinite(means) & (change <= _USABLE * sizes)
