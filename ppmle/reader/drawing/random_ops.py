"""Translates PyMC's random graphs into expressions that draw a whole batch at once.

Every draw takes the symbol ``STREAM``, whose value is a ``Stream``. A draw is its own node however
like another it looks, so the algebra never merges two of them.
"""

from collections.abc import Callable
from dataclasses import dataclass
from operator import itemgetter
from typing import Any

import numpy as np
from pytensor.graph.traversal import toposort
from pytensor.scan.op import Scan
from pytensor.tensor.random.op import RandomVariable

from ppmle.algebra.node import Node, Shape, make, symbol
from ppmle.algebra.program import Program
from ppmle.algebra.views import with_rank
from ppmle.errors import ModelError
from ppmle.reader.tracing.tracer import Tracer, concrete, is_random

Array = np.ndarray

STREAM = symbol("stream", ())


@dataclass(frozen=True)
class Stream:
    """The source of random numbers for ``count`` data sets."""

    rng: np.random.Generator
    count: int


def _categorical(rng: np.random.Generator, p: Array, size: Shape) -> Array:
    edges = np.cumsum(p, -1)
    height, index = rng.random(size) * edges[..., -1], np.zeros(size)
    for k in range(p.shape[-1] - 1):
        index += height >= edges[..., k]
    return index


def _bernoulli(rng: np.random.Generator, p: Array, size: Shape) -> Array:
    if not ((p >= 0) & (p <= 1)).all():
        raise ValueError("a probability is not between 0 and 1")
    return rng.random(size) < p


# PyTensor draws these one at a time in Python, or by a slow general route.
_QUICKER: dict[str, Callable[..., Array]] = {
    "CategoricalRV": _categorical,
    "BernoulliRV": _bernoulli,
    "MultinomialRV": lambda rng, n, p, size: rng.multinomial(n, p, size),
}


class _Draw:
    """One random variable that NumPy or SciPy can draw, with values of shape ``shape``."""

    def __init__(self, op: Any, dtypes: list[str], shape: Shape) -> None:
        self.op, self.shape = op, shape
        self.types = [float if dtype.startswith("float") else np.int64 for dtype in dtypes]
        self.size = shape[: len(shape) - op.ndim_supp]
        self.sample = _QUICKER.get(type(op).__name__, op.rng_fn)
        scalar = not op.ndim_supp and not any(op.ndims_params)
        # A user's function is called as PyMC would call it: for one data set at a time.
        self.batched = type(op).__module__.startswith("pytensor.") or (
            scalar and not hasattr(op, "_random_fn")
        )

    def at(self, rng: np.random.Generator, size: Shape | None, values: list[Array]) -> Array:
        return self.sample(rng, *map(np.asarray, values, self.types), size)

    def __call__(self, stream: Stream, *values: Array) -> Array:
        ranks = [len(self.size) + core for core in self.op.ndims_params]
        if self.batched:
            # NumPy has a quicker path for a parameter with no axes.
            plain = [
                x.reshape(()) if x.size == 1 and not core else x
                for x, core in zip(values, self.op.ndims_params)
            ]
            return np.asarray(self.at(stream.rng, (stream.count, *self.size), plain), float)
        result = np.empty((stream.count, *self.shape))
        for k in range(stream.count):
            own = [x[k] if x.ndim > rank else x for x, rank in zip(values, ranks)]
            drawn = np.asarray(self.at(stream.rng, self.size or None, own))
            if drawn.size != result[k].size:
                raise ModelError(
                    f"The function that draws {self.op.name} gave shape {drawn.shape} for "
                    f"{self.shape}. It must respect its size argument."
                )
            result[k] = drawn.reshape(self.shape)
        return result


class _Truncated:
    """Draws again each value that is outside the limits.

    Where few draws fall inside, what is left comes from the inverse cdf, if PyMC knows it. That is
    many times slower than a draw, and so is not the first choice.
    """

    def __init__(self, tracer: "Sampler", node: Any, inputs: list[Any]) -> None:
        op = node.op
        blank, moving = _stand_ins(inputs, self)
        self.args, symbols = [STREAM, *moving.values()], [STREAM, *moving]
        plain = op.base_rv_op.make_node(*node.inputs[:-2]).default_output()
        self.base = base = tracer.inner(node.inputs, blank)(plain)
        self.first = Program([base, *(with_rank(x, base.ndim) for x in blank[-2:])], symbols)
        direct = isinstance(base.attr, _Draw) and base.attr.batched
        direct = direct and not any(base.attr.op.ndims_params)
        self.parameters = Program(base.args[1:], symbols) if direct else None
        self.tries, self.inverse = op.max_n_steps, None
        if not any(isinstance(step.op, Scan) for step in toposort(op.inner_outputs)):
            inverse = tracer.inner(op.inner_inputs, blank)(op.inner_outputs[0])
            self.inverse = Program([inverse], symbols)

    def __call__(self, stream: Stream, *values: Array) -> Array:
        x, lower, upper = self.first(stream, *values)
        x, waiting = np.array(x), np.nonzero((x < lower) | (x > upper))
        given = self.parameters(stream, *values) if self.parameters else []
        for tried in range(1, self.tries):
            if not waiting[0].size:
                return x
            if self.inverse and (waiting[0].size > 0.9 * x.size or tried > 100 or not given):
                x[waiting] = self.inverse(stream, *values)[0][waiting]
                return x
            low, high, *own = (np.broadcast_to(v, x.shape)[waiting] for v in (lower, upper, *given))
            if given:
                fresh = self.base.attr.at(stream.rng, low.shape, own)
            else:
                fresh = self.first(stream, *values)[0][waiting]
            x[waiting] = fresh
            waiting = tuple(axis[(fresh < low) | (fresh > high)] for axis in waiting)
        raise ValueError(f"no value fell within the limits of truncation in {self.tries:,} tries")


def _stand_ins(values: list[Any], owner: object) -> tuple[list[Any], dict[Node, Node]]:
    """Put a symbol in place of each expression, so that an inner graph can be run on its own."""
    moving = [x for x in values if isinstance(x, Node) and x.symbols]
    new = {x: symbol(f"input {k} of {id(owner)}", x.shape) for k, x in enumerate(moving)}
    return [new.get(x, x) if isinstance(x, Node) else x for x in values], {
        blank: x for x, blank in new.items()
    }


class _Loop:
    """A scan that draws: its step is traced once, and run for the whole batch in turn."""

    def __init__(self, tracer: "Sampler", op: Any, inputs: list[Any], steps: int) -> None:
        info = op.info
        self.steps, self.taps = steps, [*info.mit_sot_in_slices, *info.sit_sot_in_slices]
        self.sequences = list(op.outer_seqs(inputs))
        self.buffers = [*op.outer_mitsot(inputs), *op.outer_sitsot(inputs)]
        carried = list(op.outer_untraced_sit_sot(inputs))
        if any(isinstance(x, Node) for x in carried):
            raise ModelError("A scan that carries an untraced array cannot be drawn from.")
        lagged = [x for x, lags in zip(self.buffers, self.taps) for _ in lags]
        rows = [
            symbol(f"row {k} of {id(self)}", x.shape[1:])
            for k, x in enumerate([*self.sequences, *lagged])
        ]
        outer, shared = _stand_ins(op.outer_non_seqs(inputs), self)
        inner = tracer.inner(op.inner_inputs, [*rows, *carried, *outer])
        self.results = [inner(x) for x in op.inner_outputs[: len(self.taps) + info.n_nit_sot]]
        self.step = Program(self.results, [STREAM, *rows, *shared])
        self.args = [STREAM, *self.sequences, *self.buffers, *shared.values()]
        lengths = [x.shape[0] for x in self.buffers] + [steps] * info.n_nit_sot
        self.shapes = [(length, *x.shape) for length, x in zip(lengths, self.results)]

    def __call__(self, stream: Stream, *values: Array) -> list[Array]:
        timed = [np.moveaxis(x, -n.ndim, 0) for x, n in zip(values, self.sequences + self.buffers)]
        sequences, shared = timed[: len(self.sequences)], values[len(timed) :]
        histories = [list(x[: -min(lags)]) for x, lags in zip(timed[len(sequences) :], self.taps)]
        histories += [[] for _ in self.results[len(histories) :]]
        for t in range(self.steps):
            past = [history[lag] for history, lags in zip(histories, self.taps) for lag in lags]
            now = self.step(stream, *(x[t] for x in sequences), *past, *shared)
            for history, value in zip(histories, now):
                history.append(value)
        outputs = [np.empty((stream.count, *shape)) for shape in self.shapes]
        for output, history in zip(outputs, histories):
            for t, value in enumerate(history[len(history) - output.shape[1] :]):
                output[:, t] = value
        return outputs


class Sampler(Tracer):
    """A tracer for which a random variable that is not known is a fresh draw."""

    def inner(self, inputs: list[Any], values: list[Any]) -> "Sampler":
        return Sampler(dict(zip(inputs, values, strict=True)), self.checks)

    @staticmethod
    def _needs(node: Any) -> list[Any]:
        return node.inputs if is_random(node) else Tracer._needs(node)

    def _translate(self, node: Any) -> Any:
        op, inputs = node.op, [self.known.get(x) for x in node.inputs]
        if not is_random(node):
            return super()._translate(node)
        if isinstance(op, RandomVariable):
            return [None, self._draw(node)]
        if isinstance(op, Scan):
            if op.info.as_while or op.info.n_mit_mot:
                raise ModelError("A scan that stops on a condition cannot be drawn from.")
            loop = _Loop(self, op, inputs, int(concrete(inputs[0], node.inputs[0])))
            whole = make("opaque", loop.args, (), loop)
            parts = [make("opaque", [whole], s, itemgetter(k)) for k, s in enumerate(loop.shapes)]
            return parts + [None] * (len(node.outputs) - len(parts))
        if not hasattr(op, "inner_outputs"):
            raise ModelError(f"ppmle cannot draw from {op}.")
        if hasattr(op, "base_rv_op"):
            cut = _Truncated(self, node, inputs)
            return [make("opaque", cut.args, cut.base.shape, cut), *[None] * len(node.outputs[1:])]
        inner = self.inner(op.inner_inputs, inputs)
        return [inner(x) if hasattr(x.type, "dtype") else None for x in op.inner_outputs]

    def _draw(self, node: Any) -> Node:
        op, shape = node.op, self.inferred_shapes(node)[1]
        assert shape is not None
        given = op.dist_params(node)
        draw = _Draw(op, [x.type.dtype for x in given], shape)
        ranks = [len(draw.size) + core for core in op.ndims_params]
        args = [with_rank(self(x), max(rank, x.type.ndim)) for x, rank in zip(given, ranks)]
        for arg, core in zip(args, op.ndims_params):
            if np.broadcast_shapes(arg.shape[: arg.ndim - core], draw.size) != draw.size:
                raise ValueError(f"a parameter has shape {arg.shape}, and the draw {shape}")
        return make("opaque", [STREAM, *args], shape, draw)
