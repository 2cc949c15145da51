"""A scalar expression as a quantity that can be profiled or held."""

import numpy as np

from ppmle.algebra.derivatives import gradient
from ppmle.algebra.evaluation import Data, Expressions
from ppmle.algebra.node import Node
from ppmle.algebra.passes.switches import stepped_coordinates
from ppmle.algebra.program import evaluate
from ppmle.core.likelihood import Quantities
from ppmle.numerics.optimise.equalities import Linear


def scalar_quantity(node: Node, u: Node, data: Data) -> Quantities:
    """Return ``node`` as a function of ``u``, in the cheaper form if it is linear."""
    slope = gradient(node, u)
    reads_data = bool(node.symbols - u.symbols)
    if slope.symbols or reads_data or stepped_coordinates(node, u).any():
        return Expressions([node], u, data)
    offset = evaluate([node], {u: np.zeros(u.size)})[0]
    return Linear(np.array(slope.value), float(offset))
