"""The log-density of any described distribution, in terms of those of named families.

Censoring, truncation, mixtures and the like are spelt out here once, for every engine. What remains
are ``density`` nodes, each the ``logpdf``, ``logcdf`` or ``logsf`` of one row of ``families``.
"""

from collections.abc import Sequence
from functools import partial, reduce

import numpy as np

from ppmle.description import expressions as ex
from ppmle.description import records as d
from ppmle.description.expressions import Expr, Shape, Untranslatable
from ppmle.description.parsing import parse
from ppmle.engines.families import family
from ppmle.engines.printing.names import identifier

OTHER_TAIL = {"logcdf": "logsf", "logsf": "logcdf"}

# For y = op(x, a): x, and the log of |dx/dy|.
_INVERSES = {
    "add": ("y - a", "0"),
    "mul": ("y / a", "-log(abs(a))"),
    "exp": ("log(y)", "-log(y)"),
    "expit": ("logit(y)", "-log(y) - log1p(-y)"),
}


def contribution(term: d.Addend) -> Expr:
    """Return the array whose sum is a term of the objective."""
    result = term.value if term.distribution is None else _logpdf(term.distribution, term.value)
    if term.weights is None:
        return result
    weights = ex.data(np.asarray(term.weights, float), identifier(f"{term.name} weight"))
    # A row of weight zero adds nothing, even where its log-density is -inf.
    return where(ex.apply("gt", weights, 0), ex.apply("mul", weights, result), ex.number(0))


def support_edges(dist: d.Distribution | None) -> tuple[Expr | None, Expr | None]:
    """Return a lower and an upper limit that no value can pass, where they are simple to tell."""
    match dist:
        case d.Named(name, args):
            row = family(name)
            given = dict(zip(row.names[1:], args))
            low = parse(row.lower, given) if row.lower else None
            high = parse(row.upper, given) if row.upper else None
            return low, high
        case d.Truncated(base, lower, upper):
            # Only a limit that moves with the parameters takes the place of the base's own.
            low, high = support_edges(base)
            if lower is not None and lower.value is None:
                low = lower
            if upper is not None and upper.value is None:
                high = upper
            return low, high
        case d.Mapped(base, "add", Expr() as amount):
            low, high = support_edges(base)
            if low is not None:
                low = ex.apply("add", low, amount)
            if high is not None:
                high = ex.apply("add", high, amount)
            return low, high
    return None, None


def where(test: Expr, yes: Expr, no: Expr) -> Expr:
    """Choose elementwise, leaving out a branch that the data never take."""
    if test.value is not None:
        shape = ex.common_shape([test, yes, no])
        if test.value.all():
            return ex.broadcast(yes, shape)
        if not test.value.any():
            return ex.broadcast(no, shape)
    return ex.apply("where", test, yes, no)


def is_between(y: Expr, lower: Expr | None, upper: Expr | None) -> Expr:
    """Return whether lower <= y <= upper, without a comparison that the data always pass."""
    tests = []
    for comparison, limit in (("ge", lower), ("le", upper)):
        if limit is None:
            continue
        test = ex.apply(comparison, y, limit)
        if test.value is None or not test.value.all():
            tests.append(test)
    return reduce(partial(ex.apply, "and"), tests) if tests else ex.number(1)


def batch_shape(args: Sequence[Expr], ranks: Sequence[int]) -> Shape:
    """Broadcast the arguments' shapes, less the last ``ranks`` axes, which belong to one draw."""
    return np.broadcast_shapes(*(x.shape[: x.ndim - rank] for x, rank in zip(args, ranks)))


def _formula(text: str, **given: Expr) -> Expr:
    return parse(text, given)


def _logpdf(dist: d.Distribution, y: Expr) -> Expr:
    match dist:
        case d.Named():
            return _named(dist, y, "logpdf")
        case d.Censored():
            return _censored(dist, y)
        case d.Truncated(base, lower, upper):
            renormalised = ex.apply("sub", _logpdf(base, y), _log_mass(dist))
            return where(is_between(y, lower, upper), renormalised, ex.number(-np.inf))
        case d.Mixture():
            return _mixture(dist, y, "logpdf")
        case d.Hurdle(base, psi):
            # A one in place of each zero keeps the unused branch finite, and so its gradient.
            positive = _logpdf(base, where(ex.apply("eq", y, 0), ex.number(1), y))
            return _formula("where(y == 0, log1p(-psi), log(psi) + f)", y=y, psi=psi, f=positive)
        case d.Mapped(base):
            x, log_jacobian = _inverted(dist, y)
            return ex.apply("add", _logpdf(base, x), log_jacobian)
        case d.Autoregression():
            return _autoregression(dist, y)
        case d.RandomWalk():
            return _random_walk(dist, y)


def _tail(dist: d.Distribution, y: Expr, kind: str) -> Expr:
    """Return log P(Y <= y) for ``logcdf``, or log P(Y > y) for ``logsf``."""
    match dist:
        case d.Named():
            return _named(dist, y, kind)
        case d.Truncated(base, lower, upper):
            if kind == "logcdf":
                tail = d.Truncated(base, lower, y)
            else:
                tail = d.Truncated(base, ex.apply("add", y, _spacing(base)), upper)
            return ex.apply("sub", _log_mass(tail), _log_mass(dist))
        case d.Mixture():
            return _mixture(dist, y, kind)
        case d.Mapped(base, "mul", Expr() as factor):
            x, _ = _inverted(dist, y)
            rising = ex.apply("gt", factor, 0)
            return where(rising, _tail(base, x, kind), _tail(base, x, OTHER_TAIL[kind]))
        case d.Mapped(base):
            x, _ = _inverted(dist, y)
            return _tail(base, x, kind)
    raise Untranslatable(f"the tail probability of a {type(dist).__name__.lower()} distribution")


def _named(dist: d.Named, y: Expr, kind: str) -> Expr:
    """Return a ``density`` node, whose arguments are not repeated from row to row."""
    row = family(dist.family)
    given = [y, *dist.args]
    args = []
    for x, rank in zip(given, row.ranks, strict=True):
        loose = ex.unbroadcast(x)
        batch = loose.shape[: max(loose.ndim - rank, 0)]
        if rank == 2 and batch:
            raise Untranslatable(f"a {dist.family} whose matrix differs between rows")
        one_draw = x.shape[x.ndim - rank :]
        args.append(ex.broadcast(loose, batch + one_draw))
    result = ex.node("density", args, batch_shape(args, row.ranks), (dist.family, kind))
    return ex.broadcast(result, batch_shape(given, row.ranks))


def _inverted(dist: d.Mapped, y: Expr) -> tuple[Expr, Expr]:
    """Return the value of the base distribution that maps to ``y``, and the log-Jacobian."""
    given = {"y": y} if dist.amount is None else {"y": y, "a": dist.amount}
    inverse, log_jacobian = _INVERSES[dist.op]
    return parse(inverse, given), parse(log_jacobian, given)


def _censored(dist: d.Censored, y: Expr) -> Expr:
    """A value at a limit has the probability of all at or beyond it, and none can pass it."""
    result = _logpdf(dist.base, y)
    if dist.upper is not None:
        at_least = _tail(dist.base, ex.apply("sub", y, _spacing(dist.base)), "logsf")
        result = where(ex.apply("eq", y, dist.upper), at_least, result)
        result = where(ex.apply("gt", y, dist.upper), ex.number(-np.inf), result)
    if dist.lower is not None:
        at_most = _tail(dist.base, y, "logcdf")
        result = where(ex.apply("eq", y, dist.lower), at_most, result)
        result = where(ex.apply("lt", y, dist.lower), ex.number(-np.inf), result)
    return result


def _log_mass(dist: d.Truncated) -> Expr:
    """Return the log-probability that the base distribution gives to the range that is kept."""
    base = dist.base
    spacing = _spacing(base)
    if dist.lower is None:
        if dist.upper is None:
            return ex.number(0)
        return _tail_at_limit(base, dist.upper, "logcdf", if_infinite=0)
    just_below = ex.apply("sub", dist.lower, spacing)
    if dist.upper is None:
        return _tail_at_limit(base, just_below, "logsf", if_infinite=0)
    high = _tail_at_limit(base, dist.upper, "logcdf", if_infinite=0)
    low = _tail_at_limit(base, just_below, "logcdf", if_infinite=-np.inf)
    return _formula("high + log1mexp(low - high)", high=high, low=low)


def _tail_at_limit(dist: d.Distribution, limit: Expr, kind: str, *, if_infinite: float) -> Expr:
    """Return a tail probability at a limit of truncation, which some rows may lack."""
    finite = ex.number(1)
    if limit.value is not None and not np.isfinite(limit.value).any():
        return ex.number(if_infinite)
    if limit.value is not None and not np.isfinite(limit.value).all():
        # An infinite argument would spoil the gradient, so those rows borrow another's limit.
        finite = _formula("not isinf(x)", x=limit)
        borrowed = limit.value[np.isfinite(limit.value)].flat[0]
        limit = ex.data(np.where(finite.value, limit.value, borrowed))
    if _is_discrete(dist) and limit.value is not None and not limit.integer:
        floor = np.floor(limit.value).astype(int)
        limit = ex.data(floor) if floor.shape else ex.number(floor)
    return where(finite, _tail(dist, limit, kind), ex.number(if_infinite))


def _mixture(dist: d.Mixture, y: Expr, kind: str) -> Expr:
    """Return log sum_k w[k] f[k](y), where f is a density or a tail probability."""

    def log_f(component: d.Distribution, at: Expr) -> Expr:
        return _logpdf(component, at) if kind == "logpdf" else _tail(component, at, kind)

    if len(dist.components) == 1:  # the last axis of its batch runs over the components
        (stacked,) = dist.components
        at = ex.reshape(y, (*y.shape[:-1], 1, y.shape[-1])) if _is_vector(stacked) else ex.column(y)
        return _formula("logsumexp(log(w) + f)", w=dist.weights, f=log_f(stacked, at))
    terms = []
    for k, component in enumerate(dist.components):
        terms.append(_formula("log(w) + f", w=ex.last(dist.weights, k), f=log_f(component, y)))
    return reduce(partial(ex.apply, "logaddexp"), terms)


def _autoregression(dist: d.Autoregression, y: Expr) -> Expr:
    order = dist.rho.shape[-1]
    length = y.shape[-1]
    mean = ex.column(dist.constant)
    for lag in range(1, order + 1):
        coefficient = ex.column(ex.last(dist.rho, lag - 1))
        lagged = ex.last(y, slice(order - lag, length - lag))
        mean = _formula("m + r * x", m=mean, r=coefficient, x=lagged)
    start = _first_values(dist.initial, y, order)
    conditional = d.Named("normal", (mean, ex.column(dist.sigma)))
    rest = _logpdf(conditional, ex.last(y, slice(order, None)))
    return ex.apply("add", start, ex.over_last("sum", rest))


def _random_walk(dist: d.RandomWalk, y: Expr) -> Expr:
    if _is_vector(dist.step):
        raise Untranslatable("a multivariate random walk")
    increments = ex.apply("sub", ex.last(y, slice(1, None)), ex.last(y, slice(-1)))
    start = _first_values(dist.initial, y, 1)
    rest = _logpdf(dist.step, increments)
    return ex.apply("add", start, ex.over_last("sum", rest))


def _first_values(initial: d.Distribution, y: Expr, count: int) -> Expr:
    """Return the joint log-density of the first values of a series."""
    result = _logpdf(initial, ex.last(y, slice(count)))
    return result if _is_vector(initial) else ex.over_last("sum", result)


def _innermost(dist: d.Distribution) -> d.Named:
    match dist:
        case d.Named():
            return dist
        case d.Mixture():
            return _innermost(dist.components[-1])
        case d.Autoregression() | d.RandomWalk():
            raise Untranslatable("a time series inside another distribution")
    return _innermost(dist.base)


def _is_discrete(dist: d.Distribution) -> bool:
    return family(_innermost(dist).family).discrete


def _is_vector(dist: d.Distribution) -> bool:
    return family(_innermost(dist).family).vector


def _spacing(dist: d.Distribution) -> int:
    """Return the distance between neighbouring values, so that P(Y >= y) = P(Y > y - spacing)."""
    return 1 if _is_discrete(dist) else 0
