"""The limits of a whole expression."""

import numpy as np

from ppmle.algebra.arithmetic import apply
from ppmle.algebra.intervals import limits
from ppmle.algebra.node import symbol
from ppmle.algebra.program import evaluate


def test_limits_hold_every_value():
    u = symbol("u", (50,))
    node = (1.0 - u) * apply("sigmoid", u) - apply("exp", -u)
    low, high = limits(node, {u: (0.0, 2.0)})
    values = evaluate([node], {u: np.linspace(0, 2, 50)})[0]
    assert -2 < low <= values.min() <= values.max() <= high < 1
