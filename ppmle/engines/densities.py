"""The log-density of any described distribution, in terms of those of named families.

Censoring, truncation, mixtures and the like are spelt out here once, for every engine.
"""

from functools import reduce

import numpy as np

from ppmle.description import expressions as ex
from ppmle.description import records as d
from ppmle.description.expressions import Expr, Untranslatable
from ppmle.description.parsing import parse
from ppmle.engines.families import family
from ppmle.engines.naming import identifier

_OTHER_TAIL = {"logcdf": "logsf", "logsf": "logcdf"}
# For y = op(x, a): x, and the log of |dx/dy|.
_INVERSES = {
    "add": ("y - a", "0"),
    "mul": ("y / a", "-log(abs(a))"),
    "exp": ("log(y)", "-log(y)"),
    "expit": ("logit(y)", "-log(y) - log1p(-y)"),
}


def _formula(text: str, **given: Expr) -> Expr:
    return parse(text, given)


def where(test: Expr, yes: Expr, no: Expr) -> Expr:
    """Choose elementwise, leaving out a branch that the data never take."""
    if test.value is not None and (test.value.all() or not test.value.any()):
        return ex.broadcast(yes if test.value.all() else no, ex.common_shape([test, yes, no]))
    return ex.apply("where", test, yes, no)


def contribution(term: d.Addend) -> Expr:
    """Return the array whose sum is a term of the objective."""
    result = term.value if term.distribution is None else density(term.distribution, term.value)
    if term.weights is None:
        return result
    weights = ex.data(np.asarray(term.weights, float), identifier(f"{term.name} weight"))
    return where(ex.apply("gt", weights, 0), ex.apply("mul", weights, result), ex.number(0))


def density(dist: d.Distribution, y: Expr) -> Expr:
    match dist:
        case d.Named():
            return _named(dist, y, "logpdf")
        case d.Censored(base, lower, upper):
            result = density(base, y)
            if upper is not None:
                result = _at_limit(y, upper, "gt", _at_least(base, y), result)
            if lower is not None:
                result = _at_limit(y, lower, "lt", tail(base, y, "logcdf"), result)
            return result
        case d.Truncated(base, lower, upper):
            return within(y, lower, upper, ex.apply("sub", density(base, y), _mass(dist)))
        case d.Mixture():
            return _mix(dist, y, "logpdf")
        case d.Hurdle(base, psi):
            # The stand-in keeps the branch that is not taken finite, and so its gradient.
            positive = density(base, where(ex.apply("eq", y, 0), ex.number(1), y))
            return _formula("where(y == 0, log1p(-psi), log(psi) + f)", y=y, psi=psi, f=positive)
        case d.Mapped(base, op, amount):
            x, slope = (_formula(text, y=y, a=amount or y) for text in _INVERSES[op])
            return ex.apply("add", density(base, x), slope)
        case d.Autoregression(initial, constant, rho, sigma):
            order, steps = rho.shape[-1], y.shape[-1]
            mean = ex.column(constant)
            for lag in range(order):
                earlier = ex.last(y, slice(order - 1 - lag, steps - 1 - lag))
                mean = _formula("m + r * x", m=mean, r=ex.column(ex.last(rho, lag)), x=earlier)
            return _series(initial, d.Named("normal", (mean, ex.column(sigma))), y, order, y)
        case d.RandomWalk(initial, step):
            if _is_vector(step):
                raise Untranslatable("a multivariate random walk")
            change = ex.apply("sub", ex.last(y, slice(1, None)), ex.last(y, slice(-1)))
            return _series(initial, step, y, 1, change)


def tail(dist: d.Distribution, y: Expr, kind: str) -> Expr:
    """Return log P(Y <= y) for ``logcdf``, or log P(Y > y) for ``logsf``."""
    match dist:
        case d.Named():
            return _named(dist, y, kind)
        case d.Truncated(base, lower, upper) if kind == "logcdf":
            return ex.apply("sub", _mass(d.Truncated(base, lower, y)), _mass(dist))
        case d.Truncated(base, lower, upper):
            above = ex.apply("add", y, _is_discrete(base))
            return ex.apply("sub", _mass(d.Truncated(base, above, upper)), _mass(dist))
        case d.Mixture():
            return _mix(dist, y, kind)
        case d.Mapped(base, op, amount):
            x = _formula(_INVERSES[op][0], y=y, a=amount or y)
            if op != "mul":
                return tail(base, x, kind)
            rising = ex.apply("gt", amount or y, 0)
            return where(rising, tail(base, x, kind), tail(base, x, _OTHER_TAIL[kind]))
    raise Untranslatable(f"the tail probability of a {type(dist).__name__.lower()} distribution")


def edges(dist: d.Distribution | None) -> tuple[Expr | None, Expr | None]:
    """Return limits that no value can pass, where they are simple to tell."""
    match dist:
        case d.Named(name, args):
            row = family(name)
            given = dict(zip(row.names[1:], args))
            low, high = (parse(text, given) if text else None for text in (row.lower, row.upper))
            return low, high
        case d.Truncated(base, lower, upper):
            inner = edges(base)
            fixed = [x is None or x.value is not None for x in (lower, upper)]
            return inner[0] if fixed[0] else lower, inner[1] if fixed[1] else upper
        case d.Mapped(base, "add", Expr() as amount):
            low, high = (x and ex.apply("add", x, amount) for x in edges(base))
            return low, high
    return None, None


def inside(y: Expr, lower: Expr | None, upper: Expr | None) -> Expr:
    """Return whether lower <= y <= upper, without a comparison that the data always pass."""
    tests = [ex.apply(op, y, x) for op, x in (("ge", lower), ("le", upper)) if x is not None]
    tests = [test for test in tests if test.value is None or not test.value.all()]
    return reduce(lambda a, b: ex.apply("and", a, b), tests) if tests else ex.number(1)


def within(y: Expr, lower: Expr | None, upper: Expr | None, result: Expr) -> Expr:
    return where(inside(y, lower, upper), result, ex.number(-np.inf))


def _named(dist: d.Named, y: Expr, kind: str) -> Expr:
    row = family(dist.family)
    args, batches = [], []
    for x, rank in zip([y, *dist.args], row.ranks, strict=True):
        core = x.shape[x.ndim - rank :]
        batches.append(x.shape[: x.ndim - rank])
        loose = ex.loosen(x)
        batch = loose.shape[: max(loose.ndim - rank, 0)]
        if rank == 2 and batch:
            raise Untranslatable(f"a {dist.family} whose matrix differs between rows")
        args.append(ex.broadcast(loose, batch + core))
    shape = np.broadcast_shapes(*(x.shape[: x.ndim - r] for x, r in zip(args, row.ranks)))
    result = ex.node("density", args, shape, (dist.family, kind))
    return ex.broadcast(result, np.broadcast_shapes(*batches))


def _at_limit(y: Expr, limit: Expr, beyond: str, mass: Expr, elsewhere: Expr) -> Expr:
    result = where(ex.apply("eq", y, limit), mass, elsewhere)
    return where(ex.apply(beyond, y, limit), ex.number(-np.inf), result)


def _at_least(dist: d.Distribution, y: Expr) -> Expr:
    return tail(dist, ex.apply("sub", y, _is_discrete(dist)), "logsf")


def _mass(dist: d.Truncated) -> Expr:
    """Return the log-probability that the base distribution gives to the range that is kept."""
    base, lower, upper = dist.base, dist.lower, dist.upper
    whole = _is_discrete(base)

    def limited(limit: Expr, kind: str, otherwise: float) -> Expr:
        if limit.value is None or np.isfinite(limit.value).all():
            finite, safe = ex.number(1), limit
        else:  # some rows have no limit, and an infinite argument would spoil the gradient
            finite = _formula("not isinf(x)", x=limit)
            stand_in = limit.value[np.isfinite(limit.value)].flat[0]
            safe = ex.data(np.where(finite.value, limit.value, stand_in))
        if whole and safe.value is not None and not safe.whole:
            floor = np.floor(safe.value).astype(int)
            safe = ex.data(floor) if floor.shape else ex.number(floor)
        return where(finite, tail(base, safe, kind), ex.number(otherwise))

    below = lower and ex.apply("sub", lower, whole)
    if upper is None:
        return limited(below, "logsf", 0) if below else ex.number(0)
    if below is None:
        return limited(upper, "logcdf", 0)
    high, low = limited(upper, "logcdf", 0), limited(below, "logcdf", -np.inf)
    return _formula("high + log1mexp(low - high)", high=high, low=low)


def _mix(dist: d.Mixture, y: Expr, kind: str) -> Expr:
    def part(component: d.Distribution, at: Expr) -> Expr:
        return density(component, at) if kind == "logpdf" else tail(component, at, kind)

    weights, (first, *others) = dist.weights, dist.components
    if not others:
        at = ex.reshape(y, (*y.shape[:-1], 1, y.shape[-1])) if _is_vector(first) else ex.column(y)
        return _formula("logsumexp(log(w) + f)", w=weights, f=part(first, at))
    terms = [
        _formula("log(w) + f", w=ex.last(weights, k), f=part(component, y))
        for k, component in enumerate(dist.components)
    ]
    return reduce(lambda a, b: ex.apply("logaddexp", a, b), terms)


def _series(initial: d.Distribution, later: d.Distribution, y: Expr, skip: int, x: Expr) -> Expr:
    """Add the density of the first values of ``y`` to that of the last values of ``x``."""
    start = density(initial, ex.last(y, slice(skip)))
    start = start if _is_vector(initial) else ex.over_last("sum", start)
    rest = density(later, ex.last(x, slice(x.shape[-1] - y.shape[-1] + skip, None)))
    return ex.apply("add", start, ex.over_last("sum", rest))


def _core(dist: d.Distribution) -> d.Named:
    match dist:
        case d.Named():
            return dist
        case d.Mixture():
            return _core(dist.components[-1])
        case d.Autoregression() | d.RandomWalk():
            raise Untranslatable("a time series inside another distribution")
    return _core(dist.base)


def _is_discrete(dist: d.Distribution) -> bool:
    return family(_core(dist).family).discrete


def _is_vector(dist: d.Distribution) -> bool:
    return family(_core(dist).family).vector
