"""Builds differential equations, and the equations of their sensitivities.

For y' = f(t, y, x) and y(t0) = g(x), the derivative of y in any elements of x solves the equation
that is f's total derivative in them. Derivatives commute, so each set of elements is solved once.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import combinations_with_replacement

import numpy as np

from ppmle.algebra.derivatives import forward
from ppmle.algebra.loops.body import placeholder
from ppmle.algebra.loops.recursion import fresh_symbol
from ppmle.algebra.loops.tape import Tape, write_tape
from ppmle.algebra.node import Node, constant, make, symbol, walk
from ppmle.algebra.passes.sparsity import Sparsity
from ppmle.algebra.passes.stacking import stack
from ppmle.algebra.primitives.primitive import PRIMITIVES, Switch
from ppmle.algebra.program import Program, hoisted
from ppmle.algebra.rebuilding import substitute
from ppmle.algebra.views import concat, positions, reshape, swap, take
from ppmle.core.likelihood import Array

# The tolerance of the solver's error estimate, which on a smooth problem leaves 10 digits or more.
_TOLERANCE = 1e-8
# At a jump or a corner the estimate is no longer pessimistic, and differences need the digits.
_TOLERANCE_WITH_SWITCHES = 1e-11

Elements = tuple[int, ...]  # the elements of x in which a block is a derivative, in rising order


@dataclass(frozen=True)
class System:
    """An initial-value problem in placeholders, and how it is to be solved.

    Attributes
    ----------
    t, y, x
        The placeholders for the time, the state (n,) and the parameters (m,).
    slope, initial
        The expressions f and g (n,).
    times
        The initial time, and then those at which the solution is wanted.
    order
        The highest order of derivatives that is solved for too.
    """

    t: Node
    y: Node
    x: Node
    slope: Node
    initial: Node
    times: tuple[float, ...]
    tolerance: float = _TOLERANCE
    order: int = 0

    @cached_property
    def blocks(self) -> list[Elements]:
        """The derivatives that are solved for, beginning with the solution itself."""
        elements = range(self.x.size)
        orders = range(self.order + 1)
        return [block for k in orders for block in combinations_with_replacement(elements, k)]

    @cached_property
    def switches(self) -> list[Node]:
        """The operations that give the slope a jump or a corner."""
        breaking = (Switch.STEP, Switch.CORNER)
        return [node for node in walk([self.slope]) if PRIMITIVES[node.op].switch in breaking]

    @cached_property
    def moves_a_switch(self) -> Array:
        """Marks the elements of x (m,) in which the equations of the next order do not hold.

        They miss what a jump adds as it moves. A corner is a jump in the first derivative.
        """
        jumps = [x for x in self.switches if self.order or PRIMITIVES[x.op].switch is Switch.STEP]
        if any(self.y.symbols <= jump.symbols for jump in jumps):
            return np.ones(self.x.size, bool)
        is_read = np.zeros(self.x.size, bool)
        for jump in jumps:
            is_read[Sparsity(self.x)(jump).used().indices] = True
        return is_read

    def solution(self, x: Node) -> Node:
        """Return the node (times, blocks, n) that solves the system at the parameters ``x``."""
        return make("ode", [x], (len(self.times) - 1, len(self.blocks), self.y.size), self)

    def euler_step(self, x: Node, t: Node, length: Node) -> Node:
        """Return the state after one step of Euler's method, with the slope at the time ``t``."""
        (start,) = substitute([self.initial], {self.x: x})
        (slope,) = substitute([self.slope], {self.t: t, self.y: start, self.x: x})
        return start + length * slope

    def _derivatives(self, expression: Node, states: dict[Elements, Node]) -> list[Node]:
        """Return an expression's total derivative for each block, given the blocks' symbols."""
        found: dict[Elements, Node] = {(): expression}
        units = np.eye(self.x.size)
        for block in self.blocks[1:]:
            *earlier, j = block
            lower = found[tuple(earlier)]
            read = [each for each, state in states.items() if state.symbols <= lower.symbols]
            moves = {states[each]: states[tuple(sorted((*each, j)))] for each in read}
            found[block] = forward([lower], moves | {self.x: constant(units[j])}, fuse=False)[0]
        return list(found.values())

    @cached_property
    def tape(self) -> Tape | None:
        """The slopes of all the blocks, and the Jacobian in y; None if they have no tape."""
        states = {block: symbol(f"block {block}", self.y.shape) for block in self.blocks}
        states[()] = self.y
        direction = fresh_symbol(self.y.shape)
        along = forward([self.slope], {self.y: direction}, fuse=False)
        (columns,) = stack(along, {direction: constant(np.eye(self.y.size))})
        outputs = [*self._derivatives(self.slope, states), swap(columns)]
        return write_tape(outputs, [self.t, *states.values(), self.x])

    @cached_property
    def _start(self) -> Program:
        return Program([concat(self._derivatives(self.initial, {}))], [self.x])

    def __call__(self, x: Array) -> Array:
        """Solve for a batch of parameters (..., m). From where the solver fails, all is NaN."""
        from ppmle.algebra.loops import radau

        tape = self.tape
        assert tape is not None
        n = self.y.size
        size = n * len(self.blocks)
        parameters = np.array(x, float).reshape(-1, self.x.size)
        initial = np.empty((len(parameters), size))
        initial[:] = self._start(parameters, absorbing=True)[0]
        result = np.full((len(parameters), len(self.times) - 1, size), np.nan)
        lanes = radau.STAGES + 1
        radau.solve(
            tape.instructions(absorbing=True),
            tape.outputs,
            tape.registers(),
            np.array(self.times),
            self.tolerance,
            initial,
            parameters,
            result,
            np.zeros((n, n)),
            np.zeros((3, size)),
            np.zeros((3, size, lanes)),
            np.zeros((3, n, 2 * n), complex),
            np.zeros((3, n + 1), complex),
        )
        return result.reshape(*np.shape(x)[:-1], len(self.times) - 1, len(self.blocks), n)


def solve_equation(
    slope: Callable[[Node, Node, Node], Node], y0: Node, theta: Node, times: Sequence[float]
) -> Node | None:
    """Return the solution (times - 1, n) of y' = slope(t, y, theta), from y0 at the first time.

    Return None if the slope has an operation that the solver cannot run.
    """
    t = fresh_symbol(())
    y = fresh_symbol(y0.shape)
    elements = [take(vector, k) for vector in (y0, theta) for k in range(vector.size)]
    varying = {x: fresh_symbol(()) for x in elements if x.symbols}
    held = [varying.get(x, x) for x in elements]
    initial = held[: y0.size]
    expression = slope(t, y, concat(held[y0.size :]))

    # The parameters are the given elements, or else the functions of them that the slope reads.
    given = [x for x in walk([expression, *initial]) if x in set(varying.values())]
    functions = hoisted([expression, *initial], t.symbols | y.symbols)
    for parts in sorted([given, functions], key=lambda parts: sum(x.size for x in parts)):
        system = _in_placeholders(t, y, parts, expression, concat(initial), times)
        if system.switches:
            system = replace(system, tolerance=_TOLERANCE_WITH_SWITCHES)
        if _can_be_differentiated(system):
            x = concat([part + 0.0 for part in parts] or [constant(0.0)])
            (x,) = substitute([x], {inside: outside for outside, inside in varying.items()})
            return reshape(system.solution(x), (len(times) - 1, y0.size))
    return None


def _in_placeholders(
    t: Node, y: Node, parts: list[Node], slope: Node, initial: Node, times: Sequence[float]
) -> System:
    """Return the system whose parameters are the elements of ``parts``."""
    x = placeholder(2, (max(sum(part.size for part in parts), 1),))
    inside = {t: placeholder(0, ()), y: placeholder(1, y.shape)}
    first = 0
    for part in parts:
        inside[part] = take(x, first + positions(part.shape))
        first += part.size
    slope, initial = substitute([slope, initial], inside)
    return System(inside[t], inside[y], x, slope, initial, tuple(map(float, times)))


def _can_be_differentiated(system: System) -> bool:
    """Whether the slope has a tape, and so has its second derivative along any direction."""
    moves = {z: fresh_symbol(z.shape) for z in (system.y, system.x)}
    second = forward(forward([system.slope], moves), moves)
    inputs = [system.t, *moves, *moves.values()]
    return system.tape is not None and write_tape(second, inputs) is not None
