"""Translates a ``scan`` into a ``Recursion``. Its body is traced once, however many steps it has.

The body has three kinds of output, in this order:

- states, which later steps read at some lags (PyTensor's "mit-sot" and "sit-sot"). Each comes with
  a buffer that starts with its initial values and has the length of its result;
- outputs that no step reads ("nit-sot");
- values that pass from one step to the next, with no history kept ("untraced sit-sot"). Random
  generators are among these, and are traced as None.
"""

from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np
from pytensor.graph.basic import Apply, Variable

from ppmle.algebra.arithmetic import apply, truth
from ppmle.algebra.elimination import eliminate
from ppmle.algebra.loops.recursion import Recursion
from ppmle.algebra.node import Node, constant
from ppmle.algebra.reductions import every
from ppmle.algebra.views import concat, reshape, subscript, swap
from ppmle.errors import ModelError
from ppmle.reader.pytensor_ops import core_op, is_numeric, op_name
from ppmle.reader.tracing.checks import Check
from ppmle.reader.tracing.tracer import Tracer, concrete, translates

# The written-out elimination grows as the square of the size. Above this LAPACK takes each step.
_LARGEST_ELIMINATED = 10


class TracedScan:
    """A scan whose inputs have been traced, and whose body is about to be.

    Parameters
    ----------
    tracer
        That of the graph which the scan is in.
    node, inputs
        The application of the Op, and its traced inputs.
    start
        Values for all the ``states``, to begin from in place of the scan's own.

    Attributes
    ----------
    inner
        The tracer of the body.
    states
        The symbol for each lag of each state, and for each value that is passed on.
    """

    def __init__(
        self,
        tracer: Tracer,
        node: Apply,
        inputs: Sequence[Any],
        start: Sequence[Node] | None = None,
    ) -> None:
        op = node.op
        if op.info.as_while or op.info.n_mit_mot:
            raise ModelError(
                "A scan that stops on a condition, or the gradient of a scan, is refused. Give it "
                "a fixed n_steps, and hold its state with pt.switch once the condition is met."
            )
        self._op = op
        self._outer = tracer
        outer = list(inputs)
        steps = int(concrete(outer[0], node.inputs[0]))
        self.recursion = Recursion(steps)
        self.states: list[Node] = []
        self._start = None if start is None else iter(start)

        self._buffers = [*op.outer_mitsot(outer), *op.outer_sitsot(outer)]
        self._lagged: list[list[Node]] = []  # for each state, the newest value first
        past = []
        for buffer, lags in zip(
            self._buffers, [*op.info.mit_sot_in_slices, *op.info.sit_sot_in_slices]
        ):
            depth = -min(lags)
            lagged = [self._state(subscript(buffer, t)) for t in reversed(range(depth))]
            self._lagged.append(lagged)
            past += [lagged[-lag - 1] for lag in lags]
        self._passed = [
            self._state(x) if isinstance(x, Node) else None
            for x in op.outer_untraced_sit_sot(outer)
        ]
        rows = [self.recursion.row(subscript(x, np.s_[:steps])) for x in op.outer_seqs(outer)]
        values = [*rows, *past, *self._passed, *op.outer_non_seqs(outer)]
        self.inner = tracer.within(self.recursion, op.inner_inputs, _typed(op.inner_inputs, values))

    def _state(self, initial: Node) -> Node:
        self.states.append(
            self.recursion.state(initial if self._start is None else next(self._start))
        )
        return self.states[-1]

    @cached_property
    def outputs(self) -> list[Node | None]:
        """The scan's outputs. The body is traced when they are first asked for."""
        recursion = self.recursion
        outputs = self._op.inner_outputs
        results: list[Any] = [self.inner(x) if is_numeric(x) else None for x in outputs]
        count = len(self._lagged)
        unread = results[count : count + self._op.info.n_nit_sot]
        updates = {x: new for x, new in zip(self._passed, results[count + len(unread) :]) if x}
        for lagged, newest in zip(self._lagged, results):
            updates |= dict(zip(lagged, [newest, *lagged]))
        kept = [recursion.state(constant(0.0, x.shape)) for x in unread if recursion.has_clock]
        recursion.solve(updates | dict(zip(kept, unread)))

        histories = [self._history(*pair) for pair in zip(self._buffers, self._lagged)]
        if recursion.has_clock:
            histories += [subscript(recursion.history(x), np.s_[1:]) for x in kept]
        else:
            histories += recursion.over_time(unread)
            self.pass_on_checks()
        return [*histories, *(x and subscript(recursion.history(x), -1) for x in self._passed)]

    def _history(self, buffer: Node, lagged: list[Node]) -> Node:
        """Return a state's initial values and then its later ones, as far as the buffer holds."""
        histories = [self.recursion.history(x) for x in lagged]
        older = [subscript(history, 0) for history in reversed(histories[1:])]
        length = len(lagged) + self.recursion.steps
        whole = reshape(concat([*older, histories[0]]), (length, *buffer.shape[1:]))
        return whole if self._start else subscript(whole, np.s_[-buffer.shape[0] :])

    def final_states(self) -> list[Node]:
        """Return the value of each of ``states`` after the last step."""
        return [subscript(self.recursion.history(x), -1) for x in self.states]

    def pass_on_checks(self) -> None:
        """Assert in the outer graph, for every step, what has been asserted in the body."""
        for check in dict.fromkeys(self.inner.checks):
            condition = check.condition
            if check.applies.number != 1:
                met = reshape(every(truth(condition)), ())
                condition = apply("or", met, apply("not", check.applies))
            if self.recursion.varies(condition):
                (condition,) = self.recursion.beside_loop([condition])
            self._outer.checks.append(Check(condition))
        self.inner.checks.clear()


def _typed(variables: Sequence[Variable], values: Sequence[Any]) -> list[Any]:
    """A loop holds numbers, so turn those that stand for truth values back."""
    return [
        truth(x) if getattr(variable.type, "dtype", "") == "bool" else x
        for variable, x in zip(variables, values, strict=True)
    ]


@translates("Scan")
def _scan(tracer: Tracer, node: Apply, *inputs: Any) -> list[Node | None]:
    return TracedScan(tracer, node, inputs).outputs


@translates("Det", "MatrixInverse", "Solve")
def small_system(tracer: Tracer, node: Apply, a: Node, *rest: Node) -> Node | None:
    """Translate an inverse, a determinant or a solution inside a loop, so that it has a tape."""
    op = core_op(node.op)
    name = op_name(op)
    is_small = a.ndim == 2 and a.shape[0] <= _LARGEST_ELIMINATED and a.op != "constant"
    if not (tracer.loops and is_small):
        return None
    size = a.shape[0]
    if name == "Det":
        return eliminate(a, constant(np.eye(size)))[1]
    if name == "MatrixInverse":
        return eliminate(a, constant(np.eye(size)))[0]
    (b,) = rest
    if b.ndim != op.b_ndim or op.assume_a not in ("gen", "sym", "pos", "her"):
        return None
    if op.assume_a != "gen":  # only one triangle is read
        is_read = np.tri(size, dtype=bool) if op.lower else np.tri(size, dtype=bool).T
        a = apply("where", is_read, a, swap(a))
    return reshape(eliminate(a, reshape(b, (size, b.size // size)))[0], b.shape)
