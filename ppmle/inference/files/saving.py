"""The ``save`` method that every kind of result has."""

from os import PathLike
from typing import Any


def save(self: Any, path: str | PathLike[str]) -> None:
    """Write this result to a netCDF file that ``ppmle.load`` and ArviZ can open."""
    from ppmle.inference.files import storage  # which imports every kind of result

    storage.save(self, path)
