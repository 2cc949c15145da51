"""The discrete families, by the class of PyMC's Op, in that Op's own parameters."""

from collections.abc import Callable

import numpy as np
import pytensor.tensor as pt
from pytensor.graph.basic import equal_computations
from pytensor.tensor import TensorVariable

from ppmle.algebra.arithmetic import apply, where
from ppmle.algebra.node import Node, constant
from ppmle.algebra.primitives.tails import log_rising_excess
from ppmle.algebra.reductions import logsumexp
from ppmle.algebra.views import reshape
from ppmle.reader.families.family import (
    Formulas,
    Tails,
    beta_tails,
    from_small_tails,
    from_upper,
    gamma_tails,
    log,
    log1mexp,
    log1p,
    non_negative,
    within,
)
from ppmle.reader.pytensor_ops import op_name

_MOST_SUMMED = 5_000_000  # terms, over all the rows, in a tail that has no closed form


def _log_factorial(n: Node) -> Node:
    return apply("gammaln", n + 1.0)


def _log_choose(n: Node, k: Node) -> Node:
    return _log_factorial(n) - _log_factorial(k) - _log_factorial(n - k)


def _logit(p: Node) -> Node:
    return log(p) - log1p(-p)


def _size_and_odds(size: TensorVariable, p: TensorVariable) -> list[TensorVariable]:
    """Replace p by (1 - p) / p. PyMC makes p from a mean and a size, and it may round to 1."""
    return [size, _odds_against(p)]


def _odds_against(p: TensorVariable) -> TensorVariable:
    step = p.owner
    name = op_name(getattr(step.op, "scalar_op", step.op)) if step else ""
    if name == "DimShuffle":
        return _odds_against(step.inputs[0]).dimshuffle(step.op.new_order)
    if name == "Sigmoid":
        return pt.exp(-step.inputs[0].astype("float64"))
    if name == "TrueDiv":
        part, whole = step.inputs
        is_sum = whole.owner and op_name(getattr(whole.owner.op, "scalar_op", None)) == "Add"
        if is_sum and equal_computations(whole.owner.inputs[1:], [part]):
            return whole.owner.inputs[0].astype("float64") / part
    return (1.0 - p) / p


def _negative_binomial_density(y: Node, size: Node, odds: Node) -> Node:
    like_poisson = (
        apply("times", y, log(size * odds)) - (size + y) * log1p(odds) - _log_factorial(y)
    )
    return within(y, 0.0, np.inf, like_poisson + log_rising_excess(size, y))


def _beta_binomial_density(y: Node, n: Node, a: Node, b: Node) -> Node:
    like_binomial = _log_choose(n, y) - y * log1p(b / a) - (n - y) * log1p(a / b)
    excess = log_rising_excess(a, y) + log_rising_excess(b, n - y) - log_rising_excess(a + b, n)
    return within(y, 0.0, n, like_binomial + excess)


def _hypergeometric_support(good: Node, bad: Node, n: Node) -> tuple[Node, Node]:
    return apply("maximum", n - bad, 0.0), apply("minimum", good, n)


def _hypergeometric_density(y: Node, good: Node, bad: Node, n: Node) -> Node:
    ways = _log_choose(good, y) + _log_choose(bad, n - y) - _log_choose(good + bad, n)
    return within(y, *_hypergeometric_support(good, bad, n), ways)


def _summed_tails(density: Callable[..., Node], y: Node, most: Node, *parameters: Node) -> Tails:
    """Add up the probabilities of the values from 0 to ``most``, on each side of y."""
    shape = np.broadcast_shapes(y.shape, *(x.shape for x in parameters))
    if most.symbols or (most.value.max() + 1) * np.prod(shape) > _MOST_SUMMED:
        raise NotImplementedError("its tail would be too long a sum")
    values = constant(np.arange(most.value.max() + 1).reshape(-1, *(1,) * len(shape)))
    terms = density(values, *parameters)
    is_below = apply("ge", y, values)
    lower = logsumexp(where(is_below, terms, -np.inf), [0])
    upper = logsumexp(where(is_below, -np.inf, terms), [0])
    return from_small_tails(reshape(lower, shape), reshape(upper, shape))


def _discrete_weibull_density(y: Node, q: Node, beta: Node) -> Node:
    count = apply("maximum", y, 1.0)  # which keeps the unused branch finite
    before = where(apply("gt", y, 0.0), count**beta, 0.0)
    step = where(apply("gt", y, 0.0), before * apply("expm1", beta * log1p(1.0 / count)), 1.0)
    return within(y, 0.0, np.inf, before * log(q) + log1mexp(step * log(q)))


def _discrete_uniform_tails(y: Node, lower: Node, upper: Node) -> Tails:
    count = upper - lower + 1.0
    return from_small_tails(log((y - lower + 1.0) / count), log((upper - y) / count))


def _never_between(y: Node, value: Node) -> Tails:
    return Tails(constant(0.0), constant(-np.inf))


DISCRETE = {
    "PoissonRV": Formulas(lambda y, mu: gamma_tails(y + 1.0, mu).swapped(), non_negative),
    "BernoulliRV": Formulas(lambda y, p: Tails(log1p(-p), log(p)), lambda p: (0.0, 1.0)),
    "BinomialRV": Formulas(
        lambda y, n, p: beta_tails(y + 1.0, n - y, _logit(p)).swapped(), lambda n, p: (0.0, n)
    ),
    "NegBinomialRV": Formulas(
        lambda y, size, odds: beta_tails(size, y + 1.0, -log(odds)),
        non_negative,
        _negative_binomial_density,
        _size_and_odds,
    ),
    "BetaBinomialRV": Formulas(
        lambda y, n, a, b: _summed_tails(_beta_binomial_density, y, n, n, a, b),
        lambda n, a, b: (0.0, n),
        _beta_binomial_density,
    ),
    "HyperGeometricRV": Formulas(
        lambda y, good, bad, n: _summed_tails(_hypergeometric_density, y, n, good, bad, n),
        _hypergeometric_support,
    ),
    "GeometricRV": Formulas(lambda y, p: from_upper(y * log1p(-p)), lambda p: (1.0, np.inf)),
    "DiscreteWeibullRV": Formulas(
        lambda y, q, beta: from_upper((y + 1.0) ** beta * log(q)),
        non_negative,
        _discrete_weibull_density,
    ),
    "DiscreteUniformRV": Formulas(_discrete_uniform_tails, lambda lower, upper: (lower, upper)),
    "DiracDeltaRV": Formulas(_never_between, lambda value: (value, value)),
}
