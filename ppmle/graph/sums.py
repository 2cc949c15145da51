"""The sum of a term over its rows, arranged so that as little as possible is done for each row."""

from ppmle.algebra.arithmetic import apply
from ppmle.algebra.node import Node
from ppmle.algebra.reductions import scalar_total
from ppmle.algebra.views import broadcast, reshape, unbroadcast

_DEEPEST = 40


def weighted_sum(x: Node, weight: Node, depth: int = _DEEPEST) -> Node:
    """Return the sum of ``weight`` × ``x``, taken separately over the parts that ``x`` adds up.

    A part that depends on the data alone, but for one factor, is then summed once for each data
    set: for many families that leaves only the sufficient statistics.
    """
    core = unbroadcast(x)
    if depth and core.size > 1:
        args = core.args
        if core.op in ("add", "sub", "neg"):
            return apply(core.op, *(weighted_sum(arg, weight, depth - 1) for arg in args))
        if core.op == "reshape" and core.shape == weight.shape:
            return weighted_sum(args[0], reshape(weight, args[0].shape), depth - 1)
        if core.op == "sum" and core.shape == weight.shape:
            return weighted_sum(args[0], broadcast(weight, args[0].shape), depth - 1)
        if core.op in ("mul", "div", "times") and args[1].size == 1:
            return apply(core.op, weighted_sum(args[0], weight, depth - 1), reshape(args[1], ()))
        if core.op in ("mul", "times") and args[0].size == 1:
            return apply(core.op, reshape(args[0], ()), weighted_sum(args[1], weight, depth - 1))
    return scalar_total(weight * x)
