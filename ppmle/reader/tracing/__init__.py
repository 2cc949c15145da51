"""Translates PyTensor graphs into the expressions of ``ppmle.algebra``, which the fit evaluates.

``tracer`` traverses a graph, and looks up each Op in a registry. ``formulas``, ``indexing``,
``control``, ``scans`` and ``equations`` fill that registry as they are imported, and ``opaque``
serves any Op that they leave.
"""

from ppmle.reader.tracing import control, equations, formulas, indexing, scans  # noqa: F401
from ppmle.reader.tracing.checks import Check
from ppmle.reader.tracing.graphs import trace, traced_by
from ppmle.reader.tracing.tracer import Tracer, VaryingShape

__all__ = ["Check", "Tracer", "VaryingShape", "trace", "traced_by"]
