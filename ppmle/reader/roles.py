"""Decides which free variables are parameters, which are latent and which do not matter."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import permutations
from math import prod
from typing import Any

from pytensor.graph.traversal import ancestors

from ppmle.errors import InputError, ModelError
from ppmle.reader.spec import Spec, Variable
from ppmle.reader.supports import limits, natural_transform


@dataclass(frozen=True)
class Roles:
    """The names of the variables that the objective depends on, and of the latent ones."""

    needed: set[str]
    latent: set[str]


def reached(graphs: Iterable[Any], variables: Iterable[Any]) -> set[Any]:
    """Return those of ``variables`` whose values the graphs use directly, not just their shapes."""
    stops, found, seen = set(variables), set(), set()
    stack = [graph for graph in graphs if graph is not None]
    while stack:
        top = stack.pop()
        if top in stops:
            found.add(top)
        elif top not in seen and top.owner is not None:
            seen.add(top)
            if type(top.owner.op).__name__ not in ("Shape", "Shape_i"):
                stack.extend(top.owner.inputs)
    return found


def assign_roles(
    free: Sequence[Variable],
    observed: Sequence[Any],
    likelihood: Sequence[Any],
    penalties: Sequence[Any],
    *,
    imputed: set[str],
    latent: Sequence[str] | None,
    priors: bool,
) -> Roles:
    """Apply the rule: a variable is latent when its density depends on a hyperparameter.

    A hyperparameter is a free variable that reaches the data only through such densities.
    ``likelihood`` and ``penalties`` are the graphs that each part of the objective reads.
    """
    names = {variable.rv: variable.name for variable in free}

    def used(graphs: Iterable[Any]) -> set[str]:
        return {names[rv] for rv in reached(graphs, [*names, *observed]) if rv in names}

    parents = {v.name: used(v.rv.owner.inputs) for v in free}
    bounding = {v.name: used([v.support.lower, v.support.upper]) for v in free}
    shaping = {v.name: used(_density_inputs(v.rv)) for v in free}
    direct = used(likelihood)
    if latent is None:
        hidden = _infer_latents(direct, shaping, imputed)
    else:
        hidden = _named_latents(latent, list(parents))
        if biased := sorted(imputed & direct - hidden):
            raise ModelError(
                f"{biased[0]} holds imputed values that the data depend on, and maximising over "
                "them would bias the estimates. Add it to latent=, or drop those rows."
            )
    needed = direct | (used(penalties) if priors else set())
    while True:
        more = set().union(*(parents[n] if priors or n in hidden else bounding[n] for n in needed))
        if more <= needed:
            return Roles(needed, hidden & needed)
        needed = needed | more


def _density_inputs(rv: Any) -> list[Any]:
    bounds = limits(natural_transform(rv), rv) or ()
    return [x for x in rv.owner.inputs if not any(x is bound for bound in bounds)]


def _infer_latents(direct: set[str], shaping: dict[str, set[str]], imputed: set[str]) -> set[str]:
    hidden: set[str] = set()
    waiting = sorted(direct)
    while waiting:
        name = waiting.pop()
        if name not in hidden and (shaping[name] or name in imputed):
            hidden.add(name)
            waiting.extend(sorted(shaping[name]))
    for name in sorted(hidden - imputed):
        if shaping[name] <= direct:
            parent = min(shaping[name])
            raise ModelError(
                f"The prior of {name} depends on {parent}, which also enters the likelihood "
                f"directly, so {name} could be a parameter or a random effect. Pass latent=[] to "
                f"estimate it, or latent={sorted(hidden)!r} to integrate it out."
            )
    return hidden


def _named_latents(latent: Sequence[str], free: list[str]) -> set[str]:
    given = [latent] if isinstance(latent, str) else [getattr(v, "name", v) for v in latent]
    for name in given:
        if name not in free:
            raise InputError(
                f"latent names {name!r}, but the free variables are {', '.join(free)}."
            )
    return set(given)


def scaled_vectors(spec: Spec) -> list[str]:
    """Name the vector parameters that look like the z of a non-centred hierarchy.

    Such a vector has no bounds, and is multiplied by something made from a bounded parameter.
    """
    by_rv = {variable.rv: variable for variable in spec.parameters}
    graphs = [x for observed in spec.observed for x in observed.rv.owner.inputs]
    found: set[str] = set()
    for product in ancestors(graphs, list(by_rv)):
        op = product.owner.op if product.owner and product not in by_rv else None
        core = getattr(op, "scalar_op", getattr(op, "core_op", op))
        if type(core).__name__ in ("Mul", "Dot"):
            factors = [[by_rv[rv] for rv in reached([x], by_rv)] for x in product.owner.inputs]
            for own, other in permutations(factors, 2):
                if len(own) == 1 and any(map(_is_scale, other)) and not _is_scale(own[0]):
                    found.update(v.name for v in own if prod(v.shape) > 1)
    return [variable.name for variable in spec.parameters if variable.name in found]


def _is_scale(variable: Variable) -> bool:
    support = variable.support
    return (
        support.lower is not None or support.kind in ("cholesky", "simplex") or not variable.shape
    )
