"""Array expressions with derivatives, evaluated in batches by NumPy.

Compiling a PyTensor graph takes far longer than most fits, so ppmle copies each log-density into
this small language instead. Shapes are concrete and every number is a float64. Any symbol may be
given with leading batch axes, which broadcast through the whole expression.

- ``node`` is the expression type.
- ``arithmetic``, ``views``, ``reductions`` and ``triangles`` build expressions, and simplify them
  as they go.
- ``loops`` builds recursions and differential equations, and runs them in compiled code.
- ``primitives`` says what each operation means, in one record for each.
- ``derivatives``, ``rebuilding``, ``intervals`` and ``rounding`` apply those records' rules to
  whole expressions, and ``passes`` holds the other analyses and rewrites.
- ``program``, ``evaluation`` and ``likelihood`` evaluate expressions.
"""

# Importing these registers their primitives and rewrites, which everything else finds by name.
from ppmle.algebra.passes import stabilise  # noqa: F401
from ppmle.algebra.primitives import (  # noqa: F401
    elementary,
    leaves,
    loop,
    mapping,
    matrices,
    ode,
    opaque,
    operators,
    rearranging,
    reducing,
    special,
    tails,
)
