"""The names of the elementwise operations, for ``ppmle.reader.targets``."""

from ppmle.algebra.primitives.primitive import ELEMENTWISE

__all__ = ["ELEMENTWISE"]
