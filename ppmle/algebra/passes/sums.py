"""The sum of a term over its rows, arranged so that as little as possible is done for each row.

Many log-densities are sums of products f(parameters) × g(data). Each g is then summed once for a
data set, and a search never touches the rows again: these are the sufficient statistics, found
from the graph. Whatever does not separate is left as it was.
"""

from dataclasses import dataclass

from ppmle.algebra.arithmetic import apply, where
from ppmle.algebra.node import Node, constant
from ppmle.algebra.passes.logarithms import Positive, cheapened, is_data
from ppmle.algebra.reductions import largest, scalar_total, total
from ppmle.algebra.views import broadcast, reshape, scatter, unbroadcast

_DEEPEST = 40
_ZERO, _ONE = constant(0.0), constant(1.0)

Split = tuple[Node, Node]  # a sum that is done, and what is left to add up row by row


def weighted_sum(x: Node, weight: Node, positive: Positive = lambda node: False) -> Node:
    """Return the sum of ``weight`` × ``x``.

    ``positive`` says whether an expression in the parameters is known never to be negative.
    """
    rows = _Rows(weight, constant(True, weight.shape))
    done, rest = _split(cheapened(x, positive), rows, _DEEPEST)
    return done + _by_parts(rest, weight, _DEEPEST)


@dataclass(frozen=True)
class _Rows:
    """The rows that count, and their weights. Whatever the others hold, even NaN, is left out."""

    weight: Node
    mask: Node

    def total(self, x: Node) -> Node:
        return scalar_total(self.weight * where(self.mask, x, 0.0))

    def within(self, condition: Node) -> "_Rows":
        return _Rows(self.weight, apply("and", self.mask, condition))

    def scaled(self, done: Node, factor: Node) -> Node:
        """Multiply a sum, which stays zero if it has no rows, whatever the factor."""
        return done * factor if self.mask.number == 1 else apply("times", done, factor)


def _split(x: Node, rows: _Rows, depth: int) -> Split:
    core = unbroadcast(x)
    if is_data(core):
        return rows.total(core), _ZERO
    if core.size == 1:
        return rows.scaled(rows.total(_ONE), reshape(core, ())), _ZERO
    rule = _RULES.get(core.op) if depth else None
    return (rule and rule(core, rows, depth - 1)) or (_ZERO, x)


def _linear(x: Node, rows: _Rows, depth: int) -> Split:
    if any(arg.op == "symbol" for arg in x.args) and (line := _line(x, rows)) is not None:
        slope, centred, level = line
        moments = rows.total(centred), rows.total(_ONE)
        return moments[0] * slope + rows.scaled(moments[1], level), _ZERO
    done, rest = zip(*(_split(arg, rows, depth) for arg in x.args))
    return apply(x.op, *done), apply(x.op, *rest)


def _product(x: Node, rows: _Rows, depth: int) -> Split | None:
    place = 1 if x.args[1].size == 1 or x.op == "div" else 0
    if (factor := x.args[place]).size > 1:
        return None
    number, (done, rest) = reshape(factor, ()), _split(x.args[1 - place], rows, depth)
    if done.number == 0:
        return None
    if x.op == "times":
        done = apply("times", done, number) if place else apply("times", number, done)
        done = done if place else where(rows.total(_ONE), done, 0.0)
    elif rows.mask.number == 1:
        done = apply(x.op, done, number)
    else:
        done = rows.scaled(done, 1.0 / number if x.op == "div" else number)
    args = (rest, factor) if place else (factor, rest)
    return done, _ZERO if rest.number == 0 else apply(x.op, *args)


def _line(x: Node, rows: _Rows) -> tuple[Node, Node, Node] | None:
    """Write ``x`` as a d + b, where a and b are scalars, and d is data with mean 0 and size 1.

    Centred so, a sum of squares keeps its digits however far the data lie from zero.
    """
    if is_data(x):
        count = rows.total(_ONE)
        count = where(apply("gt", count, 0.0), count, 1.0)
        centre = rows.total(x / count)
        centre = centre + rows.total(x - centre) / count  # exact, where the data are all equal
        gaps = where(rows.mask, x - centre, 0.0)
        size = reshape(largest(apply("abs", gaps)), ())
        return size, gaps / where(apply("gt", size, 0.0), size, 1.0), centre
    long = [k for k, arg in enumerate(x.args) if arg.size > 1]
    if x.op not in ("add", "sub", "neg", "mul", "div") or len(long) != 1:
        return None
    if (x.op == "div" and long != [0]) or (line := _line(x.args[long[0]], rows)) is None:
        return None

    def at(part: Node, other: Node | None = None) -> Node:
        args = (reshape(arg, ()) if other is None else other for arg in x.args if arg.size == 1)
        return apply(x.op, *(part if arg.size > 1 else next(args) for arg in x.args))

    return at(line[0], _ZERO if x.op in ("add", "sub") else None), line[1], at(line[2])


def _square(x: Node, rows: _Rows, depth: int) -> Split | None:
    if (line := _line(x.args[0], rows)) is None:
        return None
    slope, centred, level = line
    spread = rows.scaled(rows.total(apply("square", centred)), apply("square", slope))
    # The data's own sum is rounding error, but it makes the whole exact.
    cross = rows.scaled(2.0 * rows.total(centred), slope * level)
    return spread + cross + rows.scaled(rows.total(_ONE), apply("square", level)), _ZERO


def _choice(x: Node, rows: _Rows, depth: int) -> Split | None:
    condition, a, b = x.args
    if is_data(condition):
        sides = rows.within(condition), rows.within(apply("not", condition))
        done, rest = zip(*(_split(arm, side, depth) for arm, side in zip((a, b), sides)))
        return done[0] + done[1], where(condition, *rest)
    if condition.size == 1:
        done, rest = zip(*(_split(arm, rows, depth) for arm in (a, b)))
        # With rows left to visit there is little to gain, and large sums may cancel badly.
        whole = all(left.number == 0 for left in rest)
        return (where(reshape(condition, ()), *done), _ZERO) if whole else None
    if condition.op == "and":  # of a test of the parameters and a test of the data
        outer, inner = sorted(condition.args, key=lambda test: test.size)
        if outer.size == 1 and is_data(inner):
            nested = _split(where(outer, where(inner, a, b), b), rows, depth)
            return nested if nested[1].number == 0 else None
    return None


def _lookup(x: Node, rows: _Rows, depth: int) -> Split | None:
    """Count how often each entry of a small table is used."""
    table, index = x.args
    if not is_data(index) or table.size * 2 > x.size or x.shape != rows.weight.shape:
        return None
    counts = scatter(where(rows.mask, rows.weight, 0.0), index, table.shape)
    return scalar_total(apply("times", counts, table)), _ZERO


def _reshaped(x: Node, rows: _Rows, depth: int) -> Split | None:
    if x.shape != rows.weight.shape:
        return None
    inner, move = x.args[0], reshape if x.op == "reshape" else broadcast
    done, rest = _split(
        inner, _Rows(*(move(y, inner.shape) for y in (rows.weight, rows.mask))), depth
    )
    rest = broadcast(rest, inner.shape)
    return done, reshape(rest, x.shape) if x.op == "reshape" else total(rest, x.attr)


_RULES = {
    **dict.fromkeys(["add", "sub", "neg"], _linear),
    **dict.fromkeys(["mul", "div", "times"], _product),
    **dict.fromkeys(["reshape", "sum"], _reshaped),
    "square": _square,
    "where": _choice,
    "take": _lookup,
}


def _by_parts(x: Node, weight: Node, depth: int) -> Node:
    """Sum each part that ``x`` adds up on its own, with any scalar factor outside the sum."""
    core = unbroadcast(x)
    if depth and core.size > 1:
        args = core.args
        if core.op in ("add", "sub", "neg"):
            return apply(core.op, *(_by_parts(arg, weight, depth - 1) for arg in args))
        if core.op == "reshape" and core.shape == weight.shape:
            return _by_parts(args[0], reshape(weight, args[0].shape), depth - 1)
        if core.op == "sum" and core.shape == weight.shape:
            return _by_parts(args[0], broadcast(weight, args[0].shape), depth - 1)
        if core.op in ("mul", "div", "times") and args[1].size == 1:
            return apply(core.op, _by_parts(args[0], weight, depth - 1), reshape(args[1], ()))
        if core.op in ("mul", "times") and args[0].size == 1:
            return apply(core.op, reshape(args[0], ()), _by_parts(args[1], weight, depth - 1))
    return scalar_total(weight * x)
