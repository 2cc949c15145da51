"""Defines elementwise primitives, deriving most of their rules from their partial derivatives."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial

from ppmle.algebra.arithmetic import apply
from ppmle.algebra.node import Kernel, Node, Operand, constant
from ppmle.algebra.primitives.common import (
    CALL_COST,
    REAL_LINE,
    between,
    largest_size,
    no_error,
    same_element,
)
from ppmle.algebra.primitives.primitive import (
    PRIMITIVES,
    ChainRule,
    Copies,
    ElementwisePrimitive,
    Interval,
    IntervalRule,
    Monotone,
    RoundingRule,
    Slopes,
    SparsityRule,
    Switch,
    Takes,
    define,
)
from ppmle.algebra.views import broadcast

# The derivative in one argument, as a function of the result and then of all the arguments.
Partial = Callable[..., Operand]

SLOW = 10  # the cost of a function that takes about as long as this many additions

_ZERO = constant(0.0)


def elementwise(
    name: str,
    function: Kernel,
    *,
    partials: Sequence[Partial],
    interval: IntervalRule,
    monotone: Monotone | tuple[Monotone, ...],
    switch: Switch,
    cost: float = 1,
    exact: bool = False,
    open_range: Interval = REAL_LINE,
    takes: tuple[Takes, ...] | None = None,
    boolean: bool = False,
    absorbing: Kernel | None = None,
    chain: ChainRule | None = None,
    rounding: RoundingRule | None = None,
    sparsity: SparsityRule = same_element,
) -> None:
    """Define an elementwise operation.

    Parameters
    ----------
    name, function
        The operation's name, and the NumPy function that computes it.
    partials
        The derivative in each argument. Use ``flat`` for one that is zero.
    monotone
        When the function is monotone: in each argument, or one answer for them all.
    cost
        The work for one element, counted in additions.
    takes
        What each argument is converted to, if not to a number.
    absorbing
        The function with zero times anything as zero, if that differs.
    chain, rounding
        Rules to use in place of those that follow from ``partials``.
    interval, switch, exact, open_range, boolean, sparsity
        As in ``ElementwisePrimitive``.
    """
    arity = len(partials)
    define(
        ElementwisePrimitive(
            name=name,
            kernel=lambda node: function,
            absorbing_kernel=lambda node: absorbing or function,
            cost=lambda node: cost * largest_size(node) + CALL_COST,
            rebuild=_rebuild,
            stack=_stack,
            interval=interval,
            rounding=rounding or partial(_rounding, partials),
            exact=exact,
            sparsity=sparsity,
            switch=switch,
            takes=takes or (Takes.NUMBER,) * arity,
            boolean=boolean,
            chain=chain or partial(_chain, partials),
            monotone=monotone if isinstance(monotone, tuple) else (monotone,) * arity,
            open_range=open_range,
        )
    )


# Defines an elementwise operation that has no corner and no step.
smooth = partial(elementwise, switch=Switch.NONE)


def step(name: str, function: Kernel, *, interval: IntervalRule) -> None:
    """Define a function of one number that is constant between its jumps."""
    elementwise(
        name,
        function,
        partials=[flat],
        interval=interval,
        monotone=Monotone.UNKNOWN,
        switch=Switch.STEP,
    )


def predicate(name: str, function: Kernel, *takes: Takes, switch: Switch) -> None:
    """Define an operation whose results are truth values."""
    elementwise(
        name,
        function,
        partials=[flat] * len(takes),
        interval=between(0.0, 1.0),
        monotone=Monotone.UNKNOWN,
        switch=switch,
        exact=True,
        takes=takes,
        boolean=True,
        rounding=no_error,
    )


def flat(result: Node, *args: Node) -> float:
    """Return the partial derivative in an argument whose small changes have no effect."""
    return 0.0


def increasing(node: Node, intervals: Sequence[Interval]) -> Interval:
    """Bound a function that never falls as any argument rises, by its values at the ends."""
    function = PRIMITIVES[node.op].kernel(node)
    lows, highs = zip(*intervals)
    return float(function(*lows)), float(function(*highs))


def _rebuild(node: Node, *args: Node) -> Node:
    return broadcast(apply(node.op, *args), node.shape)


def _stack(node: Node, copies: Copies) -> Node:
    return apply(node.op, *(copies.aligned(k) for k in range(len(node.args))))


def _chain(partials: Sequence[Partial], node: Node, slopes: Mapping[int, Slopes]) -> Slopes:
    """Apply df/dx = Σₖ (∂f/∂aₖ)(daₖ/dx), for each array x that the arguments aₖ vary with."""
    result: Slopes = {}
    for position, inner in slopes.items():
        outer = constant(partials[position](node, *node.args))
        for x, slope in inner.items():
            result[x] = result.get(x, _ZERO) + outer * slope
    return result


def _rounding(partials: Sequence[Partial], node: Node, variances: Sequence[Node]) -> Node:
    """Apply Var f = Σₖ (∂f/∂aₖ)² Var aₖ."""
    result = _ZERO
    for derivative, variance in zip(partials, variances):
        if variance.number != 0:
            result = result + apply("square", derivative(node, *node.args)) * variance
    return result
