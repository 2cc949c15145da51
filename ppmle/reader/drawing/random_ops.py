"""Translates PyMC's random graphs into expressions that draw a whole batch at once.

A draw is an opaque node that takes the symbol ``STREAM``, whose value is a ``Stream``. Each has a
callable of its own, however like another it looks, so the algebra never merges two of them. A drawn
value has a leading axis over the data sets, and a value that they share may lack it.

The order and the sizes of the calls to the generator decide what a seed gives. Changing either
changes users' seeded results.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from operator import itemgetter
from typing import Any

import numpy as np
from pytensor.graph.basic import Apply, Variable
from pytensor.graph.traversal import toposort
from pytensor.scan.op import Scan
from pytensor.tensor.random.op import RandomVariable

from ppmle.algebra.node import Node, Shape, make, symbol
from ppmle.algebra.program import Program
from ppmle.algebra.views import with_rank
from ppmle.core.likelihood import Array
from ppmle.errors import ModelError
from ppmle.reader.pytensor_ops import is_numeric, op_name
from ppmle.reader.tracing.tracer import Tracer, is_random

STREAM = symbol("stream", ())

# Rejection gives way to the inverse CDF when it is making too little progress: when more than this
# share of the values is still outside the limits,
_MOST_REJECTED_SHARE = 0.9
# or when some still are after this many rounds.
_MOST_REJECTION_ROUNDS = 100


@dataclass(frozen=True)
class Stream:
    """The source of random numbers for ``count`` data sets."""

    rng: np.random.Generator
    count: int


def _categorical(rng: np.random.Generator, p: Array, size: Shape) -> Array:
    """Draw by inversion: count the cumulative probabilities that a uniform draw reaches."""
    cumulative = np.cumsum(p, -1)
    uniform = rng.random(size) * cumulative[..., -1]
    category = np.zeros(size)
    for k in range(p.shape[-1] - 1):
        category += uniform >= cumulative[..., k]
    return category


def _bernoulli(rng: np.random.Generator, p: Array, size: Shape) -> Array:
    if not ((p >= 0) & (p <= 1)).all():
        raise ValueError("a probability is not between 0 and 1")
    return rng.random(size) < p


def _multinomial(rng: np.random.Generator, n: Array, p: Array, size: Shape) -> Array:
    return rng.multinomial(n, p, size)


# PyTensor draws these one at a time in Python, or by a slow general route.
_QUICKER: dict[str, Callable[..., Array]] = {
    "CategoricalRV": _categorical,
    "BernoulliRV": _bernoulli,
    "MultinomialRV": _multinomial,
}


class _Draw:
    """Draws one random variable, by NumPy, SciPy or the user's function.

    Attributes
    ----------
    shape
        The shape of the variable in one data set.
    size
        The same without the axes of one multivariate draw.
    ranks
        The number of axes that each parameter has in one data set.
    batched
        Whether one call can draw for every data set.
    """

    def __init__(self, op: RandomVariable, dtypes: Sequence[str], shape: Shape) -> None:
        self.op = op
        self.shape = shape
        self.size = shape[: len(shape) - op.ndim_supp]
        self.ranks = [len(self.size) + core for core in op.ndims_params]
        self._types = [float if dtype.startswith("float") else np.int64 for dtype in dtypes]
        self._function = _QUICKER.get(op_name(op), op.rng_fn)
        is_pytensors = type(op).__module__.startswith("pytensor.")
        is_elementwise = not op.ndim_supp and not any(op.ndims_params)
        # A user's function is called as PyMC would call it: for one data set at a time.
        is_users = hasattr(op, "_random_fn")
        self.batched = is_pytensors or (is_elementwise and not is_users)

    def __call__(self, stream: Stream, *parameters: Array) -> Array:
        if self.batched:
            return self._all_at_once(stream, parameters)
        return self._one_by_one(stream, parameters)

    def sample(
        self, rng: np.random.Generator, size: Shape | None, parameters: Sequence[Array]
    ) -> Array:
        """Call the function that draws, with each parameter in the type that it expects."""
        return self._function(rng, *map(np.asarray, parameters, self._types), size)

    def _all_at_once(self, stream: Stream, parameters: Sequence[Array]) -> Array:
        # NumPy has a quicker path for a parameter with no axes.
        squeezed = [
            x.reshape(()) if x.size == 1 and not core else x
            for x, core in zip(parameters, self.op.ndims_params)
        ]
        return np.asarray(self.sample(stream.rng, (stream.count, *self.size), squeezed), float)

    def _one_by_one(self, stream: Stream, parameters: Sequence[Array]) -> Array:
        result = np.empty((stream.count, *self.shape))
        for k in range(stream.count):
            own = [x[k] if x.ndim > rank else x for x, rank in zip(parameters, self.ranks)]
            drawn = np.asarray(self.sample(stream.rng, self.size or None, own))
            if drawn.size != result[k].size:
                raise ModelError(
                    f"The function that draws {self.op.name} gave shape {drawn.shape} for "
                    f"{self.shape}. It must respect its size argument."
                )
            result[k] = drawn.reshape(self.shape)
        return result


class _TruncatedDraw:
    """Draws a ``pm.Truncated`` by rejection: each value outside the limits is drawn again.

    Where few draws fall inside, what is left comes from the inverse CDF, if PyMC knows it. That is
    many times slower than a draw, and so is not the first choice.

    Attributes
    ----------
    args
        The expressions whose values a call takes.
    shape
        The shape of the variable in one data set.
    """

    def __init__(self, sampler: "Sampler", node: Apply, inputs: Sequence[Any]) -> None:
        op = node.op
        inputs, originals = _with_placeholders(inputs, self)
        symbols = [STREAM, *originals]
        self.args = [STREAM, *originals.values()]
        self._most_rounds = op.max_n_steps

        # The node's inputs are those of the base distribution, and then the two limits.
        base_rv = op.base_rv_op.make_node(*node.inputs[:-2]).default_output()
        base = sampler.inner(node.inputs, inputs)(base_rv)
        limits = [with_rank(limit, base.ndim) for limit in inputs[-2:]]
        self.shape = base.shape
        self._base_and_limits = Program([base, *limits], symbols)

        # If the base is one draw with scalar parameters, single elements can be drawn again.
        self._base_draw = base.attr
        self._base_parameters: Program | None = None
        is_batched_draw = isinstance(base.attr, _Draw) and base.attr.batched
        if is_batched_draw and not any(base.attr.op.ndims_params):
            self._base_parameters = Program(base.args[1:], symbols)

        # PyMC's own graph is the inverse CDF if it has one, and otherwise a scan that rejects.
        self._by_inversion: Program | None = None
        if not any(isinstance(step.op, Scan) for step in toposort(op.inner_outputs)):
            inverted = sampler.inner(op.inner_inputs, inputs)(op.inner_outputs[0])
            self._by_inversion = Program([inverted], symbols)

    def __call__(self, stream: Stream, *values: Array) -> Array:
        drawn, lower, upper = self._base_and_limits(stream, *values)
        result = np.array(drawn)
        rejected = np.nonzero((result < lower) | (result > upper))
        parameters = self._base_parameters(stream, *values) if self._base_parameters else []

        def at_rejected(array: Array) -> Array:
            return np.broadcast_to(array, result.shape)[rejected]

        for rounds in range(1, self._most_rounds):
            count = rejected[0].size
            if not count:
                return result
            stalled = count > _MOST_REJECTED_SHARE * result.size or rounds > _MOST_REJECTION_ROUNDS
            if self._by_inversion and (stalled or not parameters):
                result[rejected] = self._by_inversion(stream, *values)[0][rejected]
                return result
            if parameters:
                own = [at_rejected(parameter) for parameter in parameters]
                fresh = self._base_draw.sample(stream.rng, (count,), own)
            else:
                fresh = self._base_and_limits(stream, *values)[0][rejected]
            result[rejected] = fresh
            outside = (fresh < at_rejected(lower)) | (fresh > at_rejected(upper))
            rejected = tuple(axis[outside] for axis in rejected)
        raise ValueError(
            f"no value fell within the limits of truncation in {self._most_rounds:,} tries"
        )


class _ScanDraw:
    """Draws a ``scan``: its step is traced once, and run for the whole batch at each time.

    ``ppmle.reader.tracing.control`` explains the kinds of input and output that a scan has.

    Attributes
    ----------
    args
        The expressions whose values a call takes.
    shapes
        The shape of each result in one data set: the states, and then the other outputs.
    """

    def __init__(self, sampler: "Sampler", op: Scan, inputs: list[Any], steps: int) -> None:
        self._steps = steps
        self._sequences = list(op.outer_seqs(inputs))
        self._buffers = [*op.outer_mitsot(inputs), *op.outer_sitsot(inputs)]
        self._state_lags = [*op.info.mit_sot_in_slices, *op.info.sit_sot_in_slices]
        generators = list(op.outer_untraced_sit_sot(inputs))
        if any(isinstance(x, Node) for x in generators):
            raise ModelError("A scan that carries an untraced array cannot be drawn from.")

        # The step reads one row of each sequence, and one of each state for each of its lags.
        lagged = [buffer for buffer, lags in zip(self._buffers, self._state_lags) for _ in lags]
        rows = [
            symbol(f"row {k} of {id(self)}", x.shape[1:])
            for k, x in enumerate([*self._sequences, *lagged])
        ]
        invariants, originals = _with_placeholders(op.outer_non_seqs(inputs), self)
        inner = sampler.inner(op.inner_inputs, [*rows, *generators, *invariants])
        lengths = [buffer.shape[0] for buffer in self._buffers] + [steps] * op.info.n_nit_sot
        results = [inner(output) for output in op.inner_outputs[: len(lengths)]]
        self._step = Program(results, [STREAM, *rows, *originals])
        self.args = [STREAM, *self._sequences, *self._buffers, *originals.values()]
        self.shapes = [(length, *result.shape) for length, result in zip(lengths, results)]

    def __call__(self, stream: Stream, *values: Array) -> list[Array]:
        # Time goes first, ahead of the axis over data sets where a value has one.
        timed = self._sequences + self._buffers
        time_first = [np.moveaxis(value, -x.ndim, 0) for value, x in zip(values, timed)]
        sequences = time_first[: len(self._sequences)]
        buffers = time_first[len(self._sequences) :]
        invariants = values[len(timed) :]

        states = [list(buffer[: -min(lags)]) for buffer, lags in zip(buffers, self._state_lags)]
        histories = states + [[] for _ in self.shapes[len(states) :]]
        for t in range(self._steps):
            current = [sequence[t] for sequence in sequences]
            past = [state[lag] for state, lags in zip(states, self._state_lags) for lag in lags]
            for history, value in zip(histories, self._step(stream, *current, *past, *invariants)):
                history.append(value)

        outputs = []
        for shape, history in zip(self.shapes, histories):
            output = np.empty((stream.count, *shape))
            for t, value in enumerate(history[len(history) - shape[0] :]):
                output[:, t] = value
            outputs.append(output)
        return outputs


def _with_placeholders(values: Sequence[Any], owner: object) -> tuple[list[Any], dict[Node, Node]]:
    """Put a symbol in place of each expression that varies, so that an inner graph can run alone.

    Returns
    -------
    replaced
        ``values``, with the symbols in their places.
    originals
        The expression that each symbol stands for.
    """
    varying = [x for x in values if isinstance(x, Node) and x.symbols]
    symbols = {x: symbol(f"input {k} of {id(owner)}", x.shape) for k, x in enumerate(varying)}
    replaced = [symbols.get(x, x) if isinstance(x, Node) else x for x in values]
    originals = {placeholder: x for x, placeholder in symbols.items()}
    return replaced, originals


class Sampler(Tracer):
    """A tracer for which a random variable that is not known is a fresh draw.

    The generators that PyTensor threads through its graph are not used, so each output that is an
    updated generator is traced as None.
    """

    def _operands(self, node: Apply) -> list[Variable]:
        if is_random(node):
            return node.inputs
        return super()._operands(node)

    def _translate(self, node: Apply) -> Any:
        if not is_random(node):
            return super()._translate(node)
        op = node.op
        inputs = [self.known[x] for x in node.inputs]
        if isinstance(op, RandomVariable):
            return [None, self._draw(node)]
        if isinstance(op, Scan):
            return _then_generators(self._draw_scan(node, inputs), node)
        if not hasattr(op, "inner_outputs"):
            raise ModelError(f"ppmle cannot draw from {op}.")
        if hasattr(op, "base_rv_op"):
            draw = _TruncatedDraw(self, node, inputs)
            return _then_generators([make("opaque", draw.args, draw.shape, draw)], node)
        inner = self.inner(op.inner_inputs, inputs)
        return [inner(output) if is_numeric(output) else None for output in op.inner_outputs]

    def _draw(self, node: Apply) -> Node:
        op = node.op
        shape = self.inferred_shapes(node)[1]
        assert shape is not None
        parameters = op.dist_params(node)
        draw = _Draw(op, [x.type.dtype for x in parameters], shape)
        args = [
            with_rank(self(x), max(rank, x.type.ndim)) for x, rank in zip(parameters, draw.ranks)
        ]
        for arg, core in zip(args, op.ndims_params):
            if np.broadcast_shapes(arg.shape[: arg.ndim - core], draw.size) != draw.size:
                raise ValueError(f"a parameter has shape {arg.shape}, and the draw {shape}")
        return make("opaque", [STREAM, *args], shape, draw)

    def _draw_scan(self, node: Apply, inputs: list[Any]) -> list[Node]:
        if node.op.info.as_while or node.op.info.n_mit_mot:
            raise ModelError("A scan that stops on a condition cannot be drawn from.")
        draw = _ScanDraw(self, node.op, inputs, self.integer(node.inputs[0]))
        # One node runs the loop, and its value is a list from which each result is picked.
        results = make("opaque", draw.args, (), draw)
        return [
            make("opaque", [results], shape, itemgetter(k)) for k, shape in enumerate(draw.shapes)
        ]


def _then_generators(draws: list[Node], node: Apply) -> list[Node | None]:
    """Return all the outputs of a node whose draws are followed by its updated generators."""
    return [*draws, *[None] * (len(node.outputs) - len(draws))]
