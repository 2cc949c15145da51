"""Reads ``effects=``: which latent variables a prediction takes as fitted, at zero or as new.

One word applies to the effects of groups. A latent that all the rows share, such as the weights of
a smooth, belongs to a new group as much as to an old one. It stays as fitted, unless the model has
nothing else that the word could mean.
"""

from collections.abc import Mapping
from typing import Any

from scipy import sparse
from scipy.sparse.csgraph import connected_components

from ppmle.algebra.node import symbol
from ppmle.algebra.passes.sparsity import Sparsity
from ppmle.core.conditional import EFFECT_CHOICES
from ppmle.errors import InputError, ModelError
from ppmle.reader.bambi import is_group_specific
from ppmle.reader.pytensor_ops import distribution_arguments
from ppmle.reader.roles import used_directly
from ppmle.reader.spec import Spec, Variable
from ppmle.reader.terms import Known
from ppmle.reader.tracing import trace


def read_choices(spec: Spec, known: Known, effects: Any) -> dict[str, str]:
    """Return "zero" or "new" for each latent, by name, that is not taken as fitted."""
    if isinstance(effects, Mapping):
        chosen = {v.name: x for name, x in effects.items() for v in _latents_behind(spec, name)}
        return {name: choice for name, choice in chosen.items() if choice != "fitted"}
    assert effects in EFFECT_CHOICES
    if effects == "fitted":
        return {}
    return {variable.name: effects for variable in _group_effects(spec, known) or spec.latents}


def _latents_behind(spec: Spec, name: str) -> list[Variable]:
    """Return the latent of this name, or those that a Deterministic of this name is made from."""
    graphs = [each.rv for each in (*spec.latents, *spec.deterministics) if each.name == name]
    used = used_directly(graphs, [variable.rv for variable in spec.latents])
    if not used:
        names = [variable.name for variable in spec.latents]
        raise InputError(
            f"effects names {name!r}, which is neither one of the latent variables {names} nor a "
            "Deterministic of them."
        )
    return [variable for variable in spec.latents if variable.rv in used]


def _group_effects(spec: Spec, known: Known) -> list[Variable]:
    marked = [variable for variable in spec.latents if is_group_specific(variable)]
    if marked or len(spec.latents) == 1:
        return marked
    return [variable for variable in spec.latents if _falls_into_groups(variable, spec, known)]


def _falls_into_groups(latent: Variable, spec: Spec, known: Known) -> bool:
    """Whether a latent's elements form several sets, of which no row of any density reads two."""
    declared = symbol(f"declared {latent.name}", latent.shape)
    others = {v.rv: symbol(f"declared {v.name}", v.shape) for v in spec.latents}
    readers = [x for each in (*spec.observed, *spec.latents) for x in _arguments(each, known)]
    readers += [potential.rv for potential in spec.potentials]
    sparsity = Sparsity(declared)
    try:
        patterns = [sparsity(trace(latent.name, x, known | others)[0]) for x in readers]
    except ModelError:  # the pattern is too dense to hold
        return False
    used = sparse.vstack([pattern.used() for pattern in patterns], "csr")
    links = sparse.block_array([[None, used], [used.T, None]])
    component = connected_components(links, directed=False)[1][used.shape[0] :]
    return len(set(component[used.indices])) > 1


def _arguments(variable: Any, known: Known) -> list[Any]:
    return distribution_arguments(variable.rv, known)
