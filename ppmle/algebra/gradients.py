"""The gradients of single elements of an expression, in reverse mode: one pass for each."""

import numpy as np

from ppmle.algebra.derivatives import reverse
from ppmle.algebra.evaluation import Data
from ppmle.algebra.node import Node, symbol
from ppmle.algebra.program import Program
from ppmle.core.likelihood import Array

_NUMBERS_AT_ONCE = 4_000_000  # in the weights of one batch of passes


def element_gradients(node: Node, indices: Array, u: Node, data: Data, point: Array) -> Array:
    """Return the gradients (K, p) at ``point`` (p,) of the elements with these flat ``indices``."""
    weight = symbol("weight of an element", node.shape)
    program = Program(reverse([(node + 0.0, weight)], [u]), [u, weight, *data.symbols])
    gradients = np.empty((len(indices), u.size))
    length = max(_NUMBERS_AT_ONCE // max(node.size, 1), 1)
    for first in range(0, len(indices), length):
        some = slice(first, first + length)
        weights = (indices[some, None] == np.arange(node.size)).reshape(-1, *node.shape)
        arguments = (point, weights.astype(float), *data[data.symbols])
        (gradients[some],) = program(*arguments, absorbing=True)
    return gradients
