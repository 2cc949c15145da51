"""Bambi writes a group-specific term in non-centred form, and only its name gives it away."""

from collections.abc import Sequence

from ppmle.reader.roles import reached
from ppmle.reader.spec import Variable


def group_specific(free: Sequence[Variable]) -> list[str] | None:
    """Name the latents of a model that has a term such as ``1|herd_offset``; else return None."""
    offsets = [v for v in free if "|" in v.name and v.name.endswith("_offset") and v.shape]
    if not offsets:
        return None
    every = [variable.rv for variable in free]
    return [v.name for v in free if v in offsets or reached(v.rv.owner.inputs, every)]
