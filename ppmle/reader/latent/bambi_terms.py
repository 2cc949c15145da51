"""Recognises the random effects of a Bambi model.

Bambi writes a group-specific term in non-centred form, and only its name gives it away.
"""

from collections.abc import Sequence

from ppmle.reader.roles import used_directly
from ppmle.reader.spec import Variable


def group_specific(free: Sequence[Variable]) -> list[str] | None:
    """Name the latents of a model that has a term such as ``1|herd_offset``; else return None.

    They are the offsets, and any variable whose distribution depends on another free variable.
    """
    offsets = [variable for variable in free if _is_offset(variable)]
    if not offsets:
        return None
    free_rvs = [variable.rv for variable in free]
    return [
        variable.name
        for variable in free
        if variable in offsets or used_directly(variable.rv.owner.inputs, free_rvs)
    ]


def _is_offset(variable: Variable) -> bool:
    return "|" in variable.name and variable.name.endswith("_offset") and bool(variable.shape)
