"""Copies PyTensor graphs into the expressions of ``ppmle.algebra``."""

from ppmle.graph.tracing import control, formulas, indexing  # noqa: F401  (they register Ops)
from ppmle.graph.tracing.tracer import Tracer, VaryingShape

__all__ = ["Tracer", "VaryingShape"]
