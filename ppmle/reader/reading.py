"""Reads a ``pm.Model``, with the options that define its likelihood, into a ``Spec``."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pymc as pm

from ppmle.algebra.node import symbol
from ppmle.errors import InputError, ModelError
from ppmle.reader.copying import copy_graphs
from ppmle.reader.latent.bambi_terms import group_specific
from ppmle.reader.observations import read_observed, with_weights
from ppmle.reader.roles import assign_roles, reached
from ppmle.reader.spec import Observed, Spec, Support, Variable
from ppmle.reader.supports import read_support
from ppmle.reader.tracing import Tracer

_ROLES = ("likelihood", "prior")


def read(
    model: pm.Model,
    *,
    priors: bool = False,
    fixed: Mapping[str, Any] | None = None,
    weights: Any = None,
    potentials: str | Mapping[str, str] | None = None,
    latent: Sequence[str] | None = None,
    quadrature: int | None = None,
) -> Spec:
    """Copy and classify the model's variables. The arguments are those of ``ppmle.fit``."""
    if not isinstance(model, pm.Model):
        built = getattr(getattr(model, "backend", None), "model", None)  # a Bambi model's
        if not isinstance(built, pm.Model):
            raise InputError(
                f"Expected a pm.Model, not {type(model).__name__}. For a Bambi model, call its "
                "build() first."
            )
        model = built
    model = model.root
    if not model.observed_RVs and not model.potentials:
        raise ModelError("The model has no observed variable, so it has no likelihood.")
    reader = _Reader(model)
    free = [reader.free(rv) for rv in model.free_RVs]
    observed = [reader.observed(rv) for rv in model.observed_RVs]
    terms, penalties = _sort_potentials(reader, potentials)
    if weights is not None and terms:
        raise ModelError("weights cannot be applied to a Potential. Multiply it by them instead.")
    roles = assign_roles(
        free,
        [variable.rv for variable in observed],
        [x for variable in observed for x in variable.rv.owner.inputs] + [v.rv for v in terms],
        [variable.rv for variable in penalties],
        imputed=reader.imputed,
        latent=group_specific(free) if latent is None else latent,
        priors=priors,
    )
    held = _read_fixed(fixed or {}, free, roles.latent)
    needed = [variable for variable in free if variable.name in roles.needed]
    unknown = {v.rv for v in free if v.name not in roles.needed and v.name not in held}
    stops = [v.rv for v in free] + [v.rv for v in observed]

    def computable(variables: Sequence[Variable]) -> tuple[Variable, ...]:
        return tuple(v for v in variables if not reached([v.rv], stops) & unknown)

    derived = [reader.variable(v) for v in model.deterministics if v.name not in reader.joined]
    return Spec(
        parameters=tuple(v for v in needed if v.name not in {*roles.latent, *held}),
        observed=tuple(observed) if weights is None else with_weights(observed, weights),
        latents=tuple(v for v in needed if v.name in roles.latent),
        fixed=tuple((v, held[v.name]) for v in free if v.name in held),
        deterministics=computable(derived),
        potentials=terms,
        penalties=computable(penalties),
        priors=bool(priors),
        data={v.name: reader.copy(v) for v in model.data_vars},
        coords={dim: tuple(labels) for dim, labels in model.coords.items() if labels is not None},
        lengths={dim: reader.copy(length) for dim, length in model.dim_lengths.items()},
        initial=reader.initial,
        quadrature=quadrature,
        dropped=tuple(v.name for v in free if v.rv in unknown and v.name not in reader.imputed),
    )


class _Reader:
    """Finds the copy, the shape and the dims of each of a model's variables."""

    def __init__(self, model: pm.Model) -> None:
        self.model = model
        values = [model.rvs_to_values[rv] for rv in model.observed_RVs]
        initial = {rv.name: v for rv, v in model.rvs_to_initial_values.items() if v is not None}
        graphs = [v for v in initial.values() if hasattr(v, "owner")]
        named = [*model.named_vars.values(), *model.basic_RVs]
        self.copy = copy_graphs([*named, *values, *graphs, *model.dim_lengths.values()])
        self.initial = {
            name: self.copy(v) if hasattr(v, "owner") else np.array(v, float)
            for name, v in initial.items()
            if not isinstance(v, str)
        }
        self.tracer = Tracer({})
        stems = [rv.name.removesuffix("_observed") for rv in model.observed_RVs]
        self.joined = {s for s in stems if {s, f"{s}_unobserved"} <= model.named_vars.keys()}
        self.joined &= {v.name for v in model.deterministics}
        self.imputed = {f"{stem}_unobserved" for stem in self.joined}
        for rv, value in zip(model.observed_RVs, values):
            self.tracer.known[self.copy(rv)] = self.tracer(self.copy(value))

    def dims(self, name: str, ndim: int) -> tuple[str, ...]:
        given = self.model.named_vars_to_dims.get(name) or (None,) * ndim
        return tuple(dim or f"{name}_dim_{axis}" for axis, dim in enumerate(given))

    def variable(self, original: Any, support: Support | None = None) -> Variable:
        rv, name = self.copy(original), original.name
        try:
            shape = self.tracer.shape(rv)
        except (ValueError, IndexError) as error:
            if isinstance(error, ModelError):
                raise
            raise ModelError(f"The shapes in {name} do not fit together: {error}") from None
        return Variable(name, rv, shape, self.dims(name, len(shape)), support or Support())

    def free(self, original: Any) -> Variable:
        rv = self.copy(original)
        variable = self.variable(original, read_support(rv, self.model.rvs_to_transforms[original]))
        self.tracer.known[rv] = symbol(f"free {variable.name}", variable.shape)
        return variable

    def observed(self, original: Any) -> Observed:
        name, joined = original.name, None
        if name.removesuffix("_observed") in self.joined:
            name = name.removesuffix("_observed")
            joined = self.copy(self.model[name])
        data, rv = self.copy(self.model.rvs_to_values[original]), self.copy(original)
        ndim = rv.ndim if joined is None else joined.ndim
        return read_observed(name, rv, data, self.dims(name, ndim), joined, self.tracer)


def _sort_potentials(
    reader: _Reader, roles: str | Mapping[str, str] | None
) -> tuple[tuple[Variable, ...], ...]:
    """Return the Potentials that belong to the likelihood, and those that belong to the prior."""
    model = reader.model
    names = [potential.name for potential in model.potentials]
    if roles is None and not model.observed_RVs:
        roles = "likelihood"
    by_name = roles if isinstance(roles, Mapping) else dict.fromkeys(names, roles)
    for name in by_name.keys() - set(names):
        raise InputError(f"potentials names {name!r}, but the model's Potentials are {names}.")
    for role in [roles] if isinstance(roles, str) else by_name.values():
        if role is not None and role not in _ROLES:
            raise InputError(f"potentials must be 'likelihood' or 'prior', not {role!r}.")
    if unsorted := [name for name in names if by_name.get(name) is None]:
        raise ModelError(
            f"The Potential {unsorted[0]} could be part of the likelihood or a penalty. Pass "
            'potentials="likelihood" or potentials="prior", or a dict with a role for each.'
        )
    if not model.observed_RVs and "likelihood" not in by_name.values():
        raise ModelError("The model has no observed variable, so it has no likelihood.")
    return tuple(
        tuple(reader.variable(p) for p in model.potentials if by_name[p.name] == role)
        for role in _ROLES
    )


def read_values(
    given: Mapping[str, Any], variables: Sequence[Variable], what: str
) -> dict[str, np.ndarray]:
    """Check that ``given`` maps names of ``variables`` to finite values of their shapes."""
    if not hasattr(given, "items"):
        raise InputError(
            f"{what} must map variable names to values, not be {type(given).__name__}."
        )
    by_name, values = {variable.name: variable for variable in variables}, {}
    for key, value in given.items():
        name = key if isinstance(key, str) else getattr(key, "name", key)
        if name not in by_name:
            raise InputError(f"{what} names {name!r}, but the parameters are {', '.join(by_name)}.")
        shape = by_name[name].shape
        try:
            values[name] = np.broadcast_to(np.asarray(value, float), shape).copy()
        except (TypeError, ValueError):
            raise InputError(f"{what}[{name!r}] must be numbers, of shape {shape}.") from None
        if not np.isfinite(values[name]).all():
            raise InputError(f"{what}[{name!r}] must be finite.")
    return values


def _read_fixed(
    fixed: Mapping[str, Any], free: Sequence[Variable], latent: set[str]
) -> dict[str, np.ndarray]:
    held = read_values(fixed, free, "fixed")
    for name in held.keys() & latent:
        raise InputError(f"{name} is latent, so it cannot be fixed. Leave it out of latent=.")
    return held
