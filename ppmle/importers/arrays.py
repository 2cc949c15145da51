"""NumPy and PyTensor under one set of names, so that a formula is written once for both."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pytensor
import pytensor.tensor as pt
from pytensor.tensor import TensorVariable
from scipy import linalg, special

from ppmle.reader.compat import no_compiler


class ArrayLibrary:
    """A library's functions by NumPy's and SciPy's names, with some given in their place."""

    def __init__(self, modules: Sequence[Any], **own: Any) -> None:
        self._modules = modules
        vars(self).update(own)

    def __getattr__(self, name: str) -> Any:
        for module in self._modules:
            if hasattr(module, name):
                return getattr(module, name)
        raise AttributeError(name)


NUMPY = ArrayLibrary(
    [np, special, np.linalg],
    expm=linalg.expm,
    specify_shape=lambda x, shape: x,
    softplus=lambda x: np.logaddexp(0, x),
    log1mexp=lambda x: np.log(-np.expm1(x)),
    solve_lower=lambda a, b: np.linalg.solve(np.tril(a), b),
)
TENSORS = ArrayLibrary(
    [pt, pt.special, pt.linalg],
    equal=pt.eq,
    not_equal=pt.neq,
    ndtr=lambda x: 0.5 * pt.erfc(-x / np.sqrt(2.0)),
    ndtri=lambda p: -np.sqrt(2.0) * pt.erfcinv(2.0 * p),
    solve_lower=lambda a, b: pt.linalg.solve_triangular(a, b, lower=True),
)


def as_tensor(x: Any) -> TensorVariable:
    """Return a tensor as it is, and numbers as a constant that keeps all their digits."""
    if isinstance(x, TensorVariable):
        return x
    x = np.array(x)
    return pt.constant(x, dtype=x.dtype.name)


def placeholder(name: str, rank: int, dtype: str = "float64") -> TensorVariable:
    """Return a stand-in for a variable. Its lengths are left open, so that data can be replaced."""
    return pt.tensor(name, dtype=dtype, shape=[None] * rank)


def parameter_placeholder(
    name: str, shape: tuple[int, ...], dtype: str = "float64"
) -> TensorVariable:
    """Return a stand-in with the very type of a free variable, as a scan that reads it insists."""
    return pt.tensor(name, dtype=dtype, shape=shape)


def plain_function(outputs: Sequence[TensorVariable], inputs: Sequence[Any]) -> Any:
    """Return the function that computes some graphs, with no compiler."""
    with no_compiler():
        return pytensor.function(list(inputs), list(outputs), on_unused_input="ignore")


@np.errstate(all="ignore")
def evaluate(outputs: Sequence[TensorVariable], values: Mapping[Any, Any]) -> list[np.ndarray]:
    """Compute some graphs once."""
    return plain_function(outputs, list(values))(*values.values())
