"""Array expressions with derivatives, evaluated in batches by NumPy.

Compiling a PyTensor graph takes far longer than most fits, so ppmle copies each log-density into
this small language instead. Shapes are concrete and every number is a float64. Any symbol may be
given with leading batch axes, which broadcast through the whole expression.
"""

from ppmle.algebra.passes import stabilise as _stabilise  # noqa: F401  (registers its rules)
