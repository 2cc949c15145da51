"""Symbols and constants: the primitives with no arguments, and so with nothing to pass on."""

from collections.abc import Sequence
from typing import NoReturn

from ppmle.algebra.node import Node
from ppmle.algebra.primitives.common import every_element, no_error, unbounded, zero_jvp, zero_vjp
from ppmle.algebra.primitives.primitive import (
    ArrayPrimitive,
    Interval,
    IntervalRule,
    KernelRule,
    Switch,
    define,
)


def _leaf(name: str, *, kernel: KernelRule, interval: IntervalRule) -> None:
    define(
        ArrayPrimitive(
            name=name,
            kernel=kernel,
            absorbing_kernel=kernel,
            cost=lambda node: 0.0,
            rebuild=lambda node: node,
            jvp=zero_jvp,
            vjp=zero_vjp,
            stack=lambda node, copies: node,
            interval=interval,
            rounding=no_error,
            exact=True,
            magnifies=False,
            sparsity=every_element,
            switch=Switch.NONE,
            indices=(),
            view=False,
        )
    )


def _no_value(node: Node) -> NoReturn:
    raise ValueError(f"no value for the symbol {node.attr!r}")


def _extremes(node: Node, intervals: Sequence[Interval]) -> Interval:
    if node.attr.size == 0:
        return 0.0, 0.0
    return float(node.attr.min()), float(node.attr.max())


_leaf("symbol", kernel=_no_value, interval=unbounded)
_leaf("constant", kernel=lambda node: lambda: node.value, interval=_extremes)
