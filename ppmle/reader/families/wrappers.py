"""The distributions that PyMC builds from others: truncated, censored, mixed or with a hurdle."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial, reduce

import numpy as np
import pymc as pm
from pytensor.graph.traversal import toposort
from pytensor.tensor import TensorVariable

from ppmle.algebra.arithmetic import apply, where
from ppmle.algebra.node import Node
from ppmle.algebra.reductions import logsumexp, total
from ppmle.algebra.views import reshape, subscript
from ppmle.reader.families.family import (
    MILLS_SERIES_BELOW,
    Tails,
    by_sign,
    from_small_tails,
    log,
    log1mexp,
    log_mills_far,
    within,
)
from ppmle.reader.families.univariate import Plain, Univariate
from ppmle.reader.pytensor_ops import event_axes, has_own_logp, inline, op_name, op_names
from ppmle.reader.tracing import Tracer
from ppmle.reader.tracing.tracer import is_random

_SUMS_TO_ONE = 1e-5  # as PyMC asks of a mixture's weights


def _log_of_positive(y: Node) -> Node:
    return where(apply("gt", y, 0.0), log(y), -np.inf)


_INVERSES = {
    "Exp": _log_of_positive,
    "Sigmoid": lambda y: _log_of_positive(y) - _log_of_positive(1.0 - y),
}


def univariate(rv: TensorVariable, tracer: Tracer) -> Univariate:
    """Return the distribution of a random variable whose draws are single numbers."""
    op = rv.owner.op
    inputs = rv.owner.inputs
    match op_name(op):
        case "CensoredRV":
            base, lower, upper = inputs
            return _CensoredUnivariate(univariate(base, tracer), *_limits(lower, upper, tracer))
        case "TruncatedRV":
            *base_inputs, lower, upper = inputs
            base = op.base_rv_op.make_node(*base_inputs).default_output()
            return _TruncatedUnivariate(univariate(base, tracer), *_limits(lower, upper, tracer))
        case "TruncatedNormalRV":
            _rng, _size, mu, sigma, lower, upper = inputs
            normal = Plain(pm.Normal.dist(mu, sigma), tracer)
            limits = _limits(lower, upper, tracer)
            return _TruncatedNormal(normal, *limits, tracer(mu), tracer(sigma))
        case "MixtureRV" | "_HurdleRV" as name:
            _rng, weights, *components = inputs
            kind = _MixtureUnivariate if name == "MixtureRV" else _HurdleUnivariate
            return kind(tracer(weights), [univariate(x, tracer) for x in components], tracer)
        case _ if "CustomSymbolicDistRV" in op_names(op):
            return _custom(rv, tracer)
    return Plain(rv, tracer)


def _custom(rv: TensorVariable, tracer: Tracer) -> Univariate:
    """Look inside a ``CustomDist`` that is a draw, or an increasing function of one."""
    function, draw = function_of_draw(rv)
    if draw is None:
        return Plain(rv, tracer)
    base = univariate(draw, tracer)
    if not function:
        return base
    if base.spacing:
        return Plain(rv, tracer)
    return _Increasing(Plain(rv, tracer), base, _INVERSES[function])


def function_of_draw(custom: TensorVariable) -> tuple[str, TensorVariable | None]:
    """Return the one draw that defines a ``CustomDist``, after the name of any function of it.

    There is none if it has a ``logp`` of its own, or the function is not among ``_INVERSES``.
    """
    inner = inline(custom)
    if has_own_logp(custom) or inner.owner is None:
        return "", None
    if _is_one_draw(inner, custom):
        return "", inner
    function = op_name(getattr(inner.owner.op, "scalar_op", None))
    if function in _INVERSES and _is_one_draw(inner.owner.inputs[0], custom):
        return function, inner.owner.inputs[0]
    return "", None


def _is_one_draw(x: TensorVariable, custom: TensorVariable) -> bool:
    """Whether ``x`` is drawn inside ``custom``, and nothing else that it depends on is."""
    drawn = [step for step in toposort([x], blockers=custom.owner.inputs) if is_random(step)]
    return drawn == [x.owner] and not event_axes(x)


@dataclass
class _Increasing(Univariate):
    """An increasing function of a continuous variable, whose density PyMC derives."""

    whole: Plain
    base: Univariate
    inverse: Callable[[Node], Node]
    spacing = 0.0
    is_corrected = False

    def log_density(self, y: Node) -> Node:
        return self.whole.log_density(y)

    def tails(self, y: Node) -> Tails:
        return self.base.tails(self.inverse(y))


def _limits(lower: TensorVariable, upper: TensorVariable, tracer: Tracer) -> tuple[Node, Node]:
    low = tracer(lower)
    high = tracer(upper)
    if low.number != -np.inf and high.number != np.inf:
        tracer.require(apply("ge", high, low), "lower <= upper")
    return low, high


@dataclass
class _Limited(Univariate):
    base: Univariate
    lower: Node
    upper: Node

    def __post_init__(self) -> None:
        self.spacing = self.base.spacing

    def _cut(self, y: Node, tails: Tails) -> Tails:
        """Return ``tails`` within the limits, and certainty beyond them."""
        is_below = apply("gt", self.lower, y)
        is_above = apply("ge", y, self.upper)
        return Tails(
            where(is_below, -np.inf, where(is_above, 0.0, tails.lower)),
            where(is_above, -np.inf, where(is_below, 0.0, tails.upper)),
        )


class _TruncatedUnivariate(_Limited):
    def log_density(self, y: Node) -> Node:
        renormalised = self.base.log_density(y) - self.base.log_mass(self.lower, self.upper)
        return within(y, self.lower, self.upper, renormalised)

    def tails(self, y: Node) -> Tails:
        mass = self.base.log_mass(self.lower, self.upper)
        lower = self.base.log_mass(self.lower, y) - mass
        upper = self.base.log_mass(y + self.spacing, self.upper) - mass
        return self._cut(y, from_small_tails(lower, upper))


@dataclass
class _TruncatedNormal(_TruncatedUnivariate):
    """As its mean moves far beyond a limit, it tends to an exponential, and vast terms cancel."""

    mu: Node
    sigma: Node

    def log_density(self, y: Node) -> Node:
        density = super().log_density(y)
        for near, far, sign in ((self.lower, self.upper, 1.0), (self.upper, self.lower, -1.0)):
            if near.number != -sign * np.inf:
                seam = near + sign * MILLS_SERIES_BELOW * self.sigma
                beyond = sign * (self.mu - seam)
                mu = by_sign(beyond, self.mu, seam)  # which keeps the unused formula finite
                in_tail = within(y, self.lower, self.upper, self._in_tail(y, mu, near, far, sign))
                density = by_sign(beyond, in_tail, density)
        return density

    def _in_tail(self, y: Node, mu: Node, near: Node, far: Node, sign: float) -> Node:
        """Measure the density and the mass from the density at the ``near`` limit."""

        def fall(x: Node) -> Node:
            return (x - near) / self.sigma * (((x + near) / 2 - mu) / self.sigma)

        def log_tail(x: Node) -> Node:
            return log_mills_far(sign * (mu - x) / self.sigma)

        mass = log_tail(near)
        if far.number != sign * np.inf:
            kept = log1mexp(log_tail(far) - fall(far) - mass)
            mass = mass + where(apply("eq", far, sign * np.inf), 0.0, kept)
        return -fall(y) - mass - log(self.sigma)


class _CensoredUnivariate(_Limited):
    def log_density(self, y: Node) -> Node:
        result = self.base.log_density(y)
        if self.upper.number != np.inf:
            at_least = self.base.tails(y - self.spacing).upper
            result = where(
                apply("eq", y, self.upper), at_least, within(y, -np.inf, self.upper, result)
            )
        if self.lower.number != -np.inf:
            at_most = self.base.tails(y).lower
            result = where(
                apply("eq", y, self.lower), at_most, within(y, self.lower, np.inf, result)
            )
        return result

    def tails(self, y: Node) -> Tails:
        return self._cut(y, self.base.tails(y))


class _MixtureUnivariate(Univariate):
    """A single component has a last axis that runs over the classes."""

    def __init__(self, weights: Node, components: list[Univariate], tracer: Tracer) -> None:
        self.weights = weights
        self.components = components
        self.tracer = tracer
        self.spacing = min(component.spacing for component in components)
        self.is_corrected = any(component.is_corrected for component in components)

    def _weight(self, k: int) -> Node:
        return subscript(self.weights, np.s_[..., k])

    def _for_components(self, y: Node) -> Node:
        return reshape(y, (*y.shape, 1)) if len(self.components) == 1 else y

    def _mixed(self, logs: list[Node]) -> Node:
        """Return log Σ w exp(logs)."""
        if len(logs) > 1:
            terms = [log(self._weight(k)) + each for k, each in enumerate(logs)]
            return reduce(partial(apply, "logaddexp"), terms)
        terms_by_class = log(self.weights) + logs[0]
        return reshape(
            logsumexp(terms_by_class, [terms_by_class.ndim - 1]), terms_by_class.shape[:-1]
        )

    def _require_weights(self) -> None:
        weights = self.weights
        excess = apply("abs", total(weights, [weights.ndim - 1]) - 1.0)
        rule = "0 <= weights <= 1, sum(weights) == 1"
        for condition in (
            apply("ge", weights, 0.0),
            apply("ge", 1.0, weights),
            apply("ge", _SUMS_TO_ONE, excess),
        ):
            self.tracer.require(condition, rule)

    def log_density(self, y: Node) -> Node:
        self._require_weights()
        return self._mixed([each.log_density(self._for_components(y)) for each in self.components])

    def tails(self, y: Node) -> Tails:
        lowers, uppers = zip(*(each.tails(self._for_components(y)) for each in self.components))
        return from_small_tails(self._mixed(list(lowers)), self._mixed(list(uppers)))


class _HurdleUnivariate(_MixtureUnivariate):
    """Zero with the first weight, and otherwise the second component, which is never zero."""

    def log_density(self, y: Node) -> Node:
        self._require_weights()
        is_zero = apply("eq", y, 0.0)
        # A one in place of each zero keeps the unused branch finite.
        positive = self.components[1].log_density(where(is_zero, 1.0, y))
        return where(is_zero, log(self._weight(0)), log(self._weight(1)) + positive)
