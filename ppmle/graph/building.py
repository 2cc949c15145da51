"""Chooses the kind of objective that a spec needs."""

from ppmle.errors import ModelError
from ppmle.graph.objective import Objective
from ppmle.graph.spec import Spec


def build_objective(spec: Spec) -> Objective:
    if spec.latents:
        names = ", ".join(variable.name for variable in spec.latents)
        raise ModelError(f"{names} would have to be integrated out, which ppmle cannot do yet.")
    return Objective(spec)
