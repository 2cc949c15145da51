"""Densities of gamma and beta effects that keep their digits as the effects' spread goes to zero.

A shape that grows without limit is these families' variance of zero, so a fit often ends there. The
usual formulas are then differences of vast terms, whose rounding error is the same in every row and
adds up to a false slope. Here Stirling's formula cancels those terms beforehand, which leaves a
function of the distance d from the mode.

Each is the log-density of the coordinate z: the logarithm of the effect, or its logit.
"""

from collections.abc import Callable

from ppmle.algebra.arithmetic import apply, where
from ppmle.algebra.node import Node
from ppmle.algebra.primitives.tails import HALF_LOG_TWO_PI
from ppmle.reader.families.family import by_sign, log, log1p, softplus, square


def _log_peak(shape: Node) -> Node:
    """Return log(aᵃ exp(-a) / Γ(a)), for the shape a."""
    return 0.5 * log(shape) - HALF_LOG_TWO_PI - apply("stirling_error", 0.0, shape)


def _gamma(z: Node, shape: Node, scale: Node) -> Node:
    d = z - log(shape * scale)
    return _log_peak(shape) - shape * (apply("expm1", d) - d)


def _inverse_gamma(z: Node, shape: Node, scale: Node) -> Node:
    return _gamma(-z, shape, 1.0 / scale)


def _beta(z: Node, a: Node, b: Node) -> Node:
    """The density is its peak less a log(p / x) + b log((1 - p) / (1 - x)), for x of mean p."""
    both = a + b
    d = z - log(a / b)
    # Further than 1 from the mode nothing cancels, and the exponential of d may overflow.
    beyond = square(d) - 1.0
    d = where(apply("seam", beyond), d, 0.0)
    near = a * log1p(b / both * apply("expm1", -d)) + b * log1p(a / both * apply("expm1", d))
    far = a * (softplus(-z) - log1p(b / a)) + b * (softplus(z) - log1p(a / b))
    return _log_peak(a) + _log_peak(b) - _log_peak(both) - by_sign(beyond, near, far)


# By the name of the class of the variable's Op. Each takes z, and then the Op's parameters.
COORDINATE_DENSITIES: dict[str, Callable[..., Node]] = {
    "BetaRV": _beta,
    "GammaRV": _gamma,
    "InvGammaRV": _inverse_gamma,
}
