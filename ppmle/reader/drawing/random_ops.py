"""Translates PyMC's random graphs into expressions that draw a whole batch at once.

A draw is an opaque node that takes the symbol ``STREAM``, whose value is a ``Stream``. Each has a
callable of its own, however like another it looks, so the algebra never merges two of them. A drawn
value has a leading axis over the data sets, and a value that they share may lack it.

The order and the sizes of the calls to the generator decide what a seed gives. Changing either
changes users' seeded results.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from pytensor.graph.basic import Apply, Variable
from pytensor.graph.traversal import toposort
from pytensor.scan.op import Scan
from pytensor.tensor.random.op import RandomVariable

from ppmle.algebra.node import Node, Shape, make, symbol
from ppmle.algebra.program import Program
from ppmle.algebra.views import broadcast, with_rank
from ppmle.core.likelihood import Array
from ppmle.errors import ModelError
from ppmle.reader.drawing.standard_draws import from_standard_draws
from ppmle.reader.pytensor_ops import is_numeric, op_name
from ppmle.reader.tracing.scans import TracedScan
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
        self.args = [sampler.stream, *originals.values()]
        sampler = Sampler({})  # it runs alone, outside any loop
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

    standardises = False  # whether even outside a loop a draw is made from a standard one

    @property
    def stream(self) -> Node:
        """The source of random numbers. Inside a loop it is a new one at each step."""
        if not self.loops:
            return STREAM
        return make("opaque", [STREAM, *(loop.clock() for loop in self.loops)], (), _first)

    def standard_normal(self, shape: Shape) -> Node:
        """Draw standard normal values."""
        return make("opaque", [STREAM], shape, partial(_standard, "standard_normal", shape))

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
            return TracedScan(self, node, inputs).outputs
        if not hasattr(op, "inner_outputs"):
            raise ModelError(f"ppmle cannot draw from {op}.")
        if hasattr(op, "base_rv_op"):
            draw = _TruncatedDraw(self, node, inputs)
            return _then_generators([make("opaque", draw.args, draw.shape, draw)], node)
        inner = self.inner(op.inner_inputs, inputs)
        return [inner(output) if is_numeric(output) else None for output in op.inner_outputs]

    def _draw(self, node: Apply) -> Node:
        op = node.op
        parameters = op.dist_params(node)
        if op.ndim_supp or is_numeric(op.size_param(node)):
            shape = self.inferred_shapes(node)[1]
        else:  # inside a scan, PyTensor may have forgotten which axes broadcast
            traced = zip(map(self, parameters), op.ndims_params)
            shape = np.broadcast_shapes(*(x.shape[: x.ndim - core] for x, core in traced))
        assert shape is not None
        draw = _Draw(op, [x.type.dtype for x in parameters], shape)
        args = [
            with_rank(self(x), max(rank, x.type.ndim)) for x, rank in zip(parameters, draw.ranks)
        ]
        for arg, core in zip(args, op.ndims_params):
            if np.broadcast_shapes(arg.shape[: arg.ndim - core], draw.size) != draw.size:
                raise ValueError(f"a parameter has shape {arg.shape}, and the draw {shape}")
        if self.loops or self.standardises:
            drawn = from_standard_draws(op_name(op), partial(self._beforehand, shape), *args)
            if drawn is not None:
                return broadcast(drawn, shape)
        return make("opaque", [self.stream, *args], shape, draw)

    def _beforehand(self, shape: Shape, method: str, *parameters: Node) -> Node | None:
        """Draw for every step before the loops begin, which can then run in compiled code.

        ``method`` is one of NumPy's generator. Return None if its parameters vary with the steps.
        """
        if any(loop.varies(x) for loop in self.loops for x in parameters):
            return None
        whole = (*(loop.steps for loop in self.loops), *shape)
        if method == "standard_normal":
            drawn = self.standard_normal(whole)
        else:
            args = [STREAM, *(with_rank(x, len(whole)) for x in parameters)]
            drawn = make("opaque", args, whole, partial(_standard, method, whole))
        for loop in self.loops:
            drawn = loop.row(drawn)
        return drawn


def _first(stream: Stream, *clocks: Array) -> Stream:
    return stream


def _standard(method: str, shape: Shape, stream: Stream, *parameters: Array) -> Array:
    return getattr(stream.rng, method)(*parameters, size=(stream.count, *shape))


def _then_generators(draws: list[Node], node: Apply) -> list[Node | None]:
    """Return all the outputs of a node whose draws are followed by its updated generators."""
    return [*draws, *[None] * (len(node.outputs) - len(draws))]
