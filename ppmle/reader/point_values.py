"""The values of some graphs at single points, from the evaluator that a fit uses."""

from collections.abc import Callable, Mapping, Sequence

import numpy as np
from pytensor.tensor import TensorVariable

from ppmle.algebra.node import Shape, symbol
from ppmle.algebra.program import Program
from ppmle.reader.drawing.random_ops import STREAM, Sampler, Stream
from ppmle.reader.tracing import Tracer


def traced_function(
    graphs: Sequence[TensorVariable], inputs: Mapping[TensorVariable, Shape]
) -> Callable[..., list[np.ndarray] | None]:
    """Return the function from the inputs' values to the graphs'.

    It gives None where a condition that they assert is broken, such as that a scale is positive.
    """
    symbols = {x: symbol(f"input {i}", shape) for i, (x, shape) in enumerate(inputs.items())}
    tracer = Tracer(symbols)
    nodes = [tracer(graph) for graph in graphs]
    every = frozenset().union(*(x.symbols for x in symbols.values()))
    conditions = [check.as_condition(every) for check in dict.fromkeys(tracer.checks)]
    program = Program([*nodes, *conditions], list(symbols.values()))

    def function(*values: np.ndarray) -> list[np.ndarray] | None:
        results = program(*(np.asarray(value, float) for value in values))
        return results[: len(nodes)] if all(x.all() for x in results[len(nodes) :]) else None

    return function


def traced_draw(
    graph: TensorVariable, inputs: Mapping[TensorVariable, Shape]
) -> Callable[..., np.ndarray]:
    """Return the function from a generator and the inputs' values to one draw of a random graph."""
    symbols = {x: symbol(f"input {i}", shape) for i, (x, shape) in enumerate(inputs.items())}
    node = Sampler(symbols)(graph)
    program = Program([node], [STREAM, *symbols.values()])

    def function(rng: np.random.Generator, *values: np.ndarray) -> np.ndarray:
        (drawn,) = program(Stream(rng, 1), *(np.asarray(value, float) for value in values))
        return np.reshape(drawn, node.shape)

    return function
