"""The record of one family's formulas, and the pieces that several of them share."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from pytensor.tensor import TensorVariable

from ppmle.algebra.arithmetic import apply, where
from ppmle.algebra.node import Node, Operand, constant
from ppmle.algebra.primitives.tails import HALF_LOG_TWO_PI

LOG_HALF = np.log(0.5)

# Below this, so many terms of the series for Mills's ratio (DLMF 7.12.1) give every digit.
MILLS_SERIES_BELOW = -15.0
_MILLS_TERMS = 12
TINY_EXPONENT = -30.0  # exp of less than this is so small that its square is lost beside 1


class Tails(NamedTuple):
    """log P(Y ≤ y) and log P(Y > y)."""

    lower: Node
    upper: Node

    def swapped(self) -> "Tails":
        """Return the tails of a decreasing function of Y."""
        return Tails(self.upper, self.lower)


@dataclass(frozen=True)
class Formulas:
    """Each function takes the Op's parameters, after the value y if it has one.

    Attributes
    ----------
    tails
        The tails for a y within the support; None to use PyMC's.
    support
        The least and the greatest value.
    density
        The log-density at any y; None to use PyMC's.
    parameters
        The graphs of other parameters, for the functions above to take in place of the Op's.
    """

    tails: Callable[..., Tails] | None = None
    support: Callable[..., tuple[Operand, Operand]] = lambda *_: (-np.inf, np.inf)
    density: Callable[..., Node] | None = None
    parameters: Callable[..., Sequence[TensorVariable]] = lambda *own: own


def non_negative(*_: Node) -> tuple[float, float]:
    return 0.0, np.inf


def log(x: Operand) -> Node:
    return apply("log", x)


def log1p(x: Operand) -> Node:
    return apply("log1p", x)


def exp(x: Operand) -> Node:
    return apply("exp", x)


def log1mexp(x: Operand) -> Node:
    return apply("log1mexp", x)


def softplus(x: Operand) -> Node:
    return apply("softplus", x)


def square(x: Operand) -> Node:
    return apply("square", x)


def by_sign(x: Node, if_negative: Operand, otherwise: Operand) -> Node:
    """Choose between two formulas for one smooth function."""
    return where(apply("seam", x), if_negative, otherwise)


def within(y: Node, lower: Operand, upper: Operand, log_density: Node) -> Node:
    """Return the log-density, or -inf outside a closed range. An infinite end is not tested."""
    if constant(lower).number != -np.inf:
        log_density = where(apply("ge", y, lower), log_density, -np.inf)
    if constant(upper).number != np.inf:
        log_density = where(apply("ge", upper, y), log_density, -np.inf)
    return log_density


def from_upper(upper: Node) -> Tails:
    """Return the tails, given an upper one that is accurate everywhere."""
    return Tails(log1mexp(upper), upper)


def from_small_tails(lower: Node, upper: Node) -> Tails:
    """Return the tails, given formulas that are each accurate where that tail is the smaller."""
    excess = lower - upper
    return Tails(by_sign(excess, lower, log1mexp(upper)), by_sign(excess, log1mexp(lower), upper))


def from_log_hazard(log_hazard: Node) -> Tails:
    """Return the tails, given the logarithm of the cumulative hazard -log P(Y > y)."""
    hazard = exp(log_hazard)
    lower = by_sign(log_hazard - TINY_EXPONENT, log_hazard - hazard / 2, log1mexp(-hazard))
    return Tails(lower, -hazard)


def log_difference(larger: Node, smaller: Node) -> Node:
    """Return log(exp(larger) - exp(smaller))."""
    return larger + log1mexp(smaller - larger)


def normal_tails(z: Node) -> Tails:
    return Tails(apply("log_ndtr", z), apply("log_ndtr", -z))


def gamma_tails(shape: Operand, x: Node) -> Tails:
    return Tails(apply("log_gammainc", shape, x), apply("log_gammaincc", shape, x))


def beta_tails(a: Operand, b: Operand, logit: Node) -> Tails:
    return Tails(apply("log_betainc", a, b, logit), apply("log_betainc", b, a, -logit))


def half_normal_tails(log_z: Node) -> Tails:
    """Return the tails of |Z| at exp(``log_z``)."""
    tails = gamma_tails(0.5, exp(2 * log_z) / 2)
    near_zero = log_z + np.log(2) - HALF_LOG_TWO_PI
    return Tails(by_sign(log_z - TINY_EXPONENT, near_zero, tails.lower), tails.upper)


def log_mills_far(x: Node) -> Node:
    """Return log(Φ(x) / φ(x)), for an x below ``MILLS_SERIES_BELOW``."""
    inverse_square = 1.0 / square(x)
    series = constant(0.0)
    for n in range(_MILLS_TERMS, 0, -1):
        series = -(2 * n - 1) * inverse_square * (1.0 + series)
    return log1p(series) - log(-x)


def _log_mills(x: Node) -> Node:
    """Return log(Φ(x) / φ(x))."""
    direct = apply("log_ndtr", x) + square(x) / 2 + HALF_LOG_TWO_PI
    return by_sign(x - MILLS_SERIES_BELOW, log_mills_far(x), direct)


def log_tilted_normal(z: Node, k: Node) -> Node:
    """Return log(exp(k² / 2 - k z) Φ(z - k)), whose two terms cancel where k is far above z."""
    far = log_mills_far(z - k) - square(z) / 2 - HALF_LOG_TWO_PI
    direct = k * (k / 2 - z) + apply("log_ndtr", z - k)
    return by_sign(z - k - MILLS_SERIES_BELOW, far, direct)


def log_normal_less_tilted(z: Node, k: Node) -> Node:
    """Return log(Φ(z) - exp(k² / 2 - k z) Φ(z - k)), for a positive k."""
    normal = apply("log_ndtr", z)
    log_ratio = by_sign(z, _log_mills(z - k) - _log_mills(z), log_tilted_normal(z, k) - normal)
    return normal + log1mexp(log_ratio)
