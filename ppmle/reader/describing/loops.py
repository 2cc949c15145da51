"""A ``scan`` and a ``DifferentialEquation`` as neutral expressions."""

from collections.abc import Callable, Mapping, Sequence
from typing import Protocol

import numpy as np
from pytensor.graph.basic import Apply, Variable

from ppmle.description import expressions as ex
from ppmle.description.expressions import Expr, Untranslatable
from ppmle.description.loops import Equation, Loop
from ppmle.reader.pytensor_ops import equation_graph, initial_values, is_numeric


class Translating(Protocol):
    """A ``Translator``."""

    done: dict[Variable, Expr]

    def __call__(self, root: Variable) -> Expr: ...

    def inner(self, known: Mapping[Variable, Expr]) -> "Translating": ...


def _rows(x: Expr, part: int | slice) -> Expr:
    return ex.index(x, [part, *[slice(None)] * (x.ndim - 1)])


def _like(x: Expr, name: str, shape: tuple[int, ...]) -> Expr:
    return Expr("symbol", shape=shape, name=name, integer=x.integer)


class DescribedScan:
    """A scan whose inputs have been translated.

    Attributes
    ----------
    inner
        The translator of its body.
    """

    def __init__(self, node: Apply, translate: Translating) -> None:
        op = node.op
        if op.info.as_while or op.info.n_mit_mot:
            raise Untranslatable("a scan that stops on a condition")
        self._op = op
        self._steps = int(translate(node.inputs[0]).value)
        self._states: dict[Expr, Expr] = {}
        self._rows: dict[Expr, Expr] = {}
        self._shared: dict[Expr, Expr] = {}

        sequences = [self.row(translate(x), x.name) for x in op.outer_seqs(node.inputs)]
        buffers = [*op.outer_mitsot(node.inputs), *op.outer_sitsot(node.inputs)]
        self._initial = [translate(initial_values(buffer)) for buffer in buffers]
        self._lagged = []  # for each state, the newest value first
        past = []
        all_lags = [*op.info.mit_sot_in_slices, *op.info.sit_sot_in_slices]
        for buffer, initial, lags in zip(buffers, self._initial, all_lags):
            first = [_rows(initial, t) for t in reversed(range(-min(lags)))]
            self._lagged.append([self._state(x, buffer) for x in first])
            past += [self._lagged[-1][-lag - 1] for lag in lags]
        passed = op.outer_untraced_sit_sot(node.inputs)
        if any(map(is_numeric, passed)):
            raise Untranslatable("a scan that passes on an array with no history")
        shared = [
            self._whole(translate(x), x.name) if is_numeric(x) else None
            for x in op.outer_non_seqs(node.inputs)
        ]
        values = [*sequences, *past, *[None] * len(passed), *shared]
        self.inner = translate.inner({x: y for x, y in zip(op.inner_inputs, values) if y})

    def row(self, sequence: Expr, name: str | None) -> Expr:
        """Return the symbol for the current row of a sequence."""
        row = _like(sequence, f"{name or sequence.name or 'row'} t", sequence.shape[1:])
        self._rows[row] = sequence
        return row

    def _state(self, initial: Expr, buffer: Variable) -> Expr:
        is_integer = not buffer.type.dtype.startswith("float")
        state = Expr("symbol", shape=initial.shape, name="state", integer=is_integer)
        self._states[state] = initial
        return state

    def _whole(self, x: Expr, name: str | None) -> Expr:
        if x.value is not None or x.op == "symbol":
            return x
        symbol = _like(x, name or "shared", x.shape)
        self._shared[symbol] = x
        return symbol

    def over_time(self, recorded: Sequence[Expr]) -> list[Expr]:
        """Return expressions of the body at all the steps, along a new first axis."""
        updates = []
        for lagged, output in zip(self._lagged, self._op.inner_outputs):
            updates += [ex.broadcast(self.inner(output), lagged[0].shape), *lagged[:-1]]
        symbols = (tuple(self._states), tuple(self._rows), tuple(self._shared))
        loop = Loop(self._steps, *symbols, tuple(updates), tuple(recorded))
        return loop.results([*self._states.values(), *self._rows.values(), *self._shared.values()])

    def outputs(self) -> list[Expr]:
        """Return the scan's numeric outputs. Those of the states begin with the initial values."""
        results = self.over_time([self.inner(x) for x in self._op.inner_outputs if is_numeric(x)])
        states = [ex.on_axis(0, ex.concatenate, *pair) for pair in zip(self._initial, results)]
        return states + results[len(states) :]


def _solution(node: Apply, translate: Translating) -> list[Expr]:
    op = node.op
    inputs, graph = equation_graph(op)
    symbols = [ex.symbol(x.name, x.type.shape) for x in inputs]
    t, y, theta = symbols
    # Most solvers want times that rise strictly, so the others are put in those terms.
    direction = -1 if op.times[-1] < op.t0 else 1
    forward = direction * np.array([op.t0, *op.times], float)
    times, order = np.unique(forward, return_inverse=True)
    known = dict(zip(inputs, [ex.apply("mul", direction, t), y, theta]))
    slope = ex.reshape(translate.inner(known)(graph), (op.n_states,))
    equation = Equation(t, y, theta, ex.apply("mul", direction, slope), ex.data(times, "times"))
    y0, values = map(translate, node.inputs)
    solution = equation.solution(y0, values)
    if np.array_equal(times, forward):
        return [solution]
    with_start = ex.on_axis(0, ex.concatenate, ex.reshape(y0, (1, op.n_states)), solution)
    return [ex.index(with_start, [ex.data(order[1:]), slice(None)])]


# Each gives the first outputs of an Op, and translates for itself the inputs that it needs.
LOOPS: dict[str, Callable[[Apply, Translating], list[Expr]]] = {
    "Scan": lambda node, translate: DescribedScan(node, translate).outputs(),
    "DifferentialEquation": _solution,
}
