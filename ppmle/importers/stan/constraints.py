"""The bounds of transformed parameters, which Stan enforces by rejecting the point.

Most such bounds only restate what the formula ensures. Those are found by following each
expression's range, and leave no trace in the model.
"""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
from pytensor.graph.traversal import toposort
from pytensor.tensor import TensorVariable
from scipy import special

from ppmle.importers.stan.declarations import Declaration
from ppmle.importers.stan.values import StanValue, compute, elementwise
from ppmle.reader.pytensor_ops import op_name

Range = tuple[float, float]

_ANY = (-np.inf, np.inf)
_INCREASING = {
    "Exp": np.exp,
    "Log": np.log,
    "Log1p": np.log1p,
    "Sigmoid": special.expit,
    "Tanh": np.tanh,
    "Erf": special.erf,
}
_FIXED = {
    **dict.fromkeys(["Sqrt", "Sqr", "Abs", "Softplus"], (0.0, np.inf)),
    "Softmax": (0.0, 1.0),
    "Erfc": (0.0, 2.0),
}
# The Ops whose result holds only elements of their first input.
_MOVES = ("DimShuffle", "Reshape", "SpecifyShape", "Alloc", "Cast", "Subtensor", "Subtensor1")


def range_of(numbers: np.ndarray) -> Range:
    """Return the least and the greatest number, leaving out those that are not yet assigned."""
    assigned = numbers[~np.isnan(numbers)].astype(float)
    return float(assigned.min(initial=np.inf)), float(assigned.max(initial=-np.inf))


def declared_range(declared: Declaration) -> Range:
    if declared.constraint in ("simplex", "row_stochastic_matrix", "column_stochastic_matrix"):
        return 0.0, 1.0
    lower, upper = (None if x is None else x.known for x in (declared.lower, declared.upper))
    least = 0.0 if declared.constraint == "positive_ordered" else -np.inf
    return least if lower is None else lower.min(), np.inf if upper is None else upper.max()


def violations(
    declared: Declaration, value: StanValue, ranges: Mapping[Any, Range]
) -> Iterator[StanValue]:
    """Yield whether each element breaks each of the constraints that it could break."""
    lower, upper = declared.lower, declared.upper
    if declared.constraint in ("ordered", "positive_ordered"):
        yield compute(lambda xp, x: x[..., 1:] < x[..., :-1], [value], "int")
    if lower is None and upper is None:
        return
    least, greatest = _range(value.tensor, ranges)
    if lower is not None and (lower.known is None or not least >= lower.known.max()):
        yield elementwise(lambda xp, x, bound: x < bound, [value, lower], "int")
    if upper is not None and (upper.known is None or not greatest <= upper.known.min()):
        yield elementwise(lambda xp, x, bound: x > bound, [value, upper], "int")


def greatest_value(value: StanValue, ranges: Mapping[Any, Range]) -> float:
    """Return a number that no element can exceed, or NaN."""
    return _range(value.tensor, ranges)[1]


@np.errstate(all="ignore")
def _range(tensor: TensorVariable, given: Mapping[Any, Range]) -> Range:
    ranges = dict(given)

    def of(x: Any) -> Range:
        is_numbers = isinstance(getattr(x, "data", None), np.ndarray)
        return range_of(x.data) if is_numbers else ranges.get(x, _ANY)

    for node in toposort([tensor]):
        ranges[node.outputs[0]] = _rule(node.op, [of(x) for x in node.inputs])
    return of(tensor)


def _rule(op: Any, inputs: list[Range]) -> Range:
    name = op_name(getattr(op, "scalar_op", op)) if op_name(op) == "Elemwise" else op_name(op)
    name = name.removeprefix("Advanced")
    lows, highs = np.array(inputs, float).reshape(-1, 2).T
    if name in _FIXED:
        return _FIXED[name]
    if name in _INCREASING:
        return _INCREASING[name](lows[0]), _INCREASING[name](highs[0])
    if name in _MOVES:
        return inputs[0]
    if name.startswith("IncSubtensor") and op.set_instead_of_inc:
        return lows[:2].min(), highs[:2].max()
    if name == "Add":
        return lows.sum(), highs.sum()
    if name == "Neg":
        return -highs[0], -lows[0]
    if name == "Sub":
        return lows[0] - highs[1], highs[0] - lows[1]
    if name == "Mul" and lows.min() >= 0:
        return lows.prod(), highs.prod()
    if name in ("TrueDiv", "Sum", "Dot") and lows.min() >= 0:
        return 0.0, np.inf
    if name == "Pow" and (lows[0] >= 0 or inputs[1] == (2, 2)):
        return 0.0, 1.0 if lows.min() >= 0 and highs[0] <= 1 else np.inf
    return _ANY
