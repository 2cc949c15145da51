"""Copies PyTensor graphs into the expressions of ``ppmle.algebra``."""

from ppmle.reader.tracing import (
    control,  # noqa: F401  (they register Ops)
    formulas,  # noqa: F401  (they register Ops)
    indexing,  # noqa: F401  (they register Ops)
)
from ppmle.reader.tracing.tracer import Tracer, VaryingShape

__all__ = ["Tracer", "VaryingShape"]
