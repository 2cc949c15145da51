"""Decides which free variables are parameters, which are latent and which do not matter.

A *hyperparameter* is a free variable that reaches the data only through other variables' densities.
A variable is *latent*, and is integrated out, when its density depends on a hyperparameter. Any
other free variable that the objective depends on is a parameter. A prior whose bounds alone depend
on another variable does not make a hierarchy, since bounds are kept when a prior is flattened. Nor
does that of one ordered vector: cutpoints are not draws from a population.
"""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

from pytensor.tensor import TensorVariable

from ppmle.errors import InputError, ModelError
from ppmle.reader.pytensor_ops import SHAPE_OPS, op_name
from ppmle.reader.spec import Variable
from ppmle.reader.supports import limits, natural_transform


@dataclass(frozen=True)
class Roles:
    """The names of the free variables that the objective depends on, and of the latent ones."""

    needed: set[str]
    latent: set[str]


def used_directly(
    graphs: Iterable[TensorVariable | None], variables: Iterable[TensorVariable]
) -> set[TensorVariable]:
    """Return those of ``variables`` whose values the graphs use directly, not just their shapes.

    A use is direct if it passes through no other of ``variables``.
    """
    stops = set(variables)
    found = set()
    seen = set()
    stack = [graph for graph in graphs if graph is not None]
    while stack:
        top = stack.pop()
        if top in stops:
            found.add(top)
        elif top not in seen and top.owner is not None:
            seen.add(top)
            if op_name(top.owner.op) not in SHAPE_OPS:
                stack.extend(top.owner.inputs)
    return found


def assign_roles(
    free: Sequence[Variable],
    observed: Sequence[TensorVariable],
    likelihood: Sequence[TensorVariable],
    penalties: Sequence[TensorVariable],
    *,
    imputed: set[str],
    latent: Sequence[str] | None,
    priors: bool,
) -> Roles:
    """Give each free variable its role.

    Parameters
    ----------
    free, observed
        The model's free and observed variables.
    likelihood, penalties
        The graphs that each of these parts of the objective reads.
    imputed
        The names of the variables that PyMC made for missing values.
    latent
        The variables that the user names as latent, or None to apply this module's rule.
    priors
        Whether the objective includes the priors and the penalties.

    Raises
    ------
    ModelError
        If the rule cannot decide, or imputed values would be maximised over.
    """
    names = {variable.rv: variable.name for variable in free}

    def used_by(graphs: Iterable[TensorVariable | None]) -> set[str]:
        return {names[rv] for rv in used_directly(graphs, [*names, *observed]) if rv in names}

    in_likelihood = used_by(likelihood)
    if latent is None:
        density_parents = {v.name: used_by(_density_inputs(v)) for v in free}
        latents = _infer_latents(in_likelihood, density_parents, imputed)
    else:
        latents = _named_latents(latent, [variable.name for variable in free])
        maximised_imputations = (imputed & in_likelihood) - latents
        if maximised_imputations:
            raise ModelError(
                f"{min(maximised_imputations)} holds imputed values that the data depend on, and "
                "maximising over them would bias the estimates. Add it to latent=, or drop those "
                "rows."
            )

    # A variable needs all its parents if its density counts, and otherwise those in its bounds.
    needs = {}
    for variable in free:
        if priors or variable.name in latents:
            needs[variable.name] = used_by(variable.rv.owner.inputs)
        else:
            needs[variable.name] = used_by([variable.support.lower, variable.support.upper])
    in_objective = in_likelihood | used_by(penalties) if priors else in_likelihood
    needed = _closure(in_objective, needs)
    return Roles(needed, latents & needed)


def _closure(names: set[str], parents: Mapping[str, set[str]]) -> set[str]:
    """Return the names with all their ancestors."""
    found: set[str] = set()
    waiting = list(names)
    while waiting:
        name = waiting.pop()
        if name not in found:
            found.add(name)
            waiting.extend(parents[name])
    return found


def _density_inputs(variable: Variable) -> list[TensorVariable]:
    """Return the inputs through which a variable's prior could make a hierarchy."""
    if variable.support.kind == "ordered" and len(variable.shape) == 1:
        return []
    rv = variable.rv
    bounds = limits(natural_transform(rv), rv) or ()
    return [x for x in rv.owner.inputs if not any(x is bound for bound in bounds)]


def _infer_latents(
    in_likelihood: set[str], density_parents: Mapping[str, set[str]], imputed: set[str]
) -> set[str]:
    """Return the variables that reach the data, and are imputed or have a free parent."""
    reach_data = _closure(in_likelihood, density_parents)
    latents = {name for name in reach_data if density_parents[name] or name in imputed}
    for name in sorted(latents - imputed):
        if density_parents[name] <= in_likelihood:  # none of its parents is a hyperparameter
            parent = min(density_parents[name])
            raise ModelError(
                f"The prior of {name} depends on {parent}, which also enters the likelihood "
                f"directly, so {name} could be a parameter or a random effect. Pass latent=[] to "
                f"estimate it, or latent={sorted(latents)!r} to integrate it out."
            )
    return latents


def _named_latents(latent: Sequence[str], free: list[str]) -> set[str]:
    """Check the user's ``latent=``, which may also be one name, or a list of variables."""
    given = [latent] if isinstance(latent, str) else [getattr(v, "name", v) for v in latent]
    for name in given:
        if name not in free:
            raise InputError(
                f"latent names {name!r}, but the free variables are {', '.join(free)}."
            )
    return set(given)
