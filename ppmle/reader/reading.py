"""Reads a ``pm.Model``, with the options that define its likelihood, into a ``Spec``."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
import pymc as pm
from pytensor.graph.traversal import ancestors
from pytensor.tensor import TensorVariable

from ppmle.algebra.node import symbol
from ppmle.core.arguments import check_choice
from ppmle.core.options import ESTIMATORS, ML, LikelihoodOptions
from ppmle.errors import InputError, ModelError
from ppmle.reader.bambi import CentredIntercept, centred_intercepts
from ppmle.reader.censored_draws import censored_terms
from ppmle.reader.copying import copy_graphs
from ppmle.reader.fixing import read_fixed
from ppmle.reader.marks import marked
from ppmle.reader.named_dims import lowered, plain_transform
from ppmle.reader.non_centred import non_centred_effects
from ppmle.reader.observations import marked_conditional, read_observed, with_weights
from ppmle.reader.roles import Roles, assign_roles, used_directly
from ppmle.reader.rows.designs import read_design
from ppmle.reader.spec import Observed, Spec, Support, Variable
from ppmle.reader.supports import read_support
from ppmle.reader.tracing import Tracer

_ROLES = ("likelihood", "prior")
_MOST_QUADRATURE_POINTS = 300  # the outer weights of a finer Gauss-Hermite rule underflow


def read(model: pm.Model, options: LikelihoodOptions | None = None) -> Spec:
    """Copy the model's variables, and decide the role of each."""
    options = options or LikelihoodOptions()
    _check_estimator(options)
    reader = _Reader(_pymc_model(model), list(centred_intercepts(model)))
    design = read_design(model, reader.model)
    model = reader.model
    free = [reader.free(rv) for rv in model.free_RVs]
    observed = marked_conditional([reader.observed(rv) for rv in model.observed_RVs])
    potentials, penalties = _sort_potentials(reader, options.potentials)
    penalties += reader.intercept_priors()

    declared_latent = {rv.name for rv in model.free_RVs if marked(rv, "latent")}

    def roles_with(terms: Sequence[Variable], latent: Sequence[str] | None) -> Roles:
        arguments = [x for variable in observed for x in variable.rv.owner.inputs]
        return assign_roles(
            free,
            [variable.rv for variable in observed],
            arguments + [variable.rv for variable in terms],
            [variable.rv for variable in penalties],
            imputed=reader.imputed | (declared_latent if latent is None else set()),
            latent=latent,
            priors=options.priors,
        )

    roles = roles_with(potentials, options.latent)
    unused = [v for v in free if v.name not in {*roles.needed, *reader.imputed}]
    censored = censored_terms(unused, free, roles.needed, reader.tracer)
    if censored:
        potentials += tuple(censored)
        roles = roles_with(potentials, options.latent)
    if options.latent is None:
        held = set(options.fixed) if isinstance(options.fixed, Mapping) else set()
        undecided = roles.needed - roles.latent - held
        declared = [*(v.rv for v in free), *map(reader.copy, model.observed_RVs)]
        known = {rv: reader.tracer.known[rv] for rv in declared}
        effects = non_centred_effects(free, undecided, roles.latent, observed, potentials, known)
        roles = roles_with(potentials, sorted(roles.latent | effects)) if effects else roles
    if options.weights is not None and potentials:
        raise ModelError("weights cannot be applied to a Potential. Multiply it by them instead.")
    fixed, fixed_elements = read_fixed(options.fixed, free, roles, model.coords)
    needed = [variable for variable in free if variable.name in roles.needed]
    latents = tuple(variable for variable in needed if variable.name in roles.latent)
    _check_quadrature(options.quadrature, latents)
    unknown = {v.rv for v in free if v.name not in roles.needed and v.name not in fixed}
    stops = [v.rv for v in free] + [v.rv for v in observed]

    def computable(variables: Sequence[Variable]) -> tuple[Variable, ...]:
        return tuple(v for v in variables if not used_directly([v.rv], stops) & unknown)

    if options.weights is not None:
        observed = list(with_weights(observed, options.weights))
    derived = [reader.variable(v) for v in model.deterministics if v.name not in reader.joined]
    accounted_for = reader.imputed | {term.name for term in censored}
    return Spec(
        parameters=tuple(v for v in needed if v.name not in {*roles.latent, *fixed}),
        observed=tuple(observed),
        latents=latents,
        fixed=tuple((v, fixed[v.name]) for v in free if v.name in fixed),
        fixed_elements=fixed_elements,
        deterministics=computable(derived),
        potentials=potentials,
        penalties=computable(penalties),
        nobs=next(filter(None, (marked(x, "nobs") for x in model.potentials)), None),
        estimator=options.estimator,
        priors=bool(options.priors),
        data={v.name: reader.copy(v) for v in model.data_vars},
        coords={dim: tuple(labels) for dim, labels in model.coords.items() if labels is not None},
        lengths={dim: reader.copy(length) for dim, length in model.dim_lengths.items()},
        initial=reader.initial,
        quadrature=options.quadrature,
        correction=options.correction,
        design=design,
        dropped=tuple(v.name for v in free if v.rv in unknown and v.name not in accounted_for),
    )


def _pymc_model(given: Any) -> pm.Model:
    """Return the outermost model of a ``pm.Model``, or that of a Bambi model."""
    model = given
    if not isinstance(model, pm.Model):
        model = getattr(getattr(given, "backend", None), "model", None)
    if not isinstance(model, pm.Model):
        raise InputError(
            f"Expected a pm.Model, not {type(given).__name__}. For a Bambi model, call its "
            "build() first."
        )
    if not model.root.observed_RVs and not model.root.potentials:
        raise ModelError("The model has no observed variable, so it has no likelihood.")
    return model.root


def _check_estimator(options: LikelihoodOptions) -> None:
    check_choice(options.estimator, ESTIMATORS, "estimator")
    if options.priors and options.estimator != ML:
        raise InputError(
            f"priors=True gives the MAP, which is another estimator than {options.estimator!r}. "
            "Choose one."
        )


def _check_quadrature(points: Any, latents: Sequence[Variable]) -> None:
    if points is None:
        return
    is_integer = isinstance(points, int | np.integer) and not isinstance(points, bool)
    if not (is_integer and 1 <= points <= _MOST_QUADRATURE_POINTS):
        raise InputError(
            f"quadrature must be a whole number from 1 (the Laplace approximation) to "
            f"{_MOST_QUADRATURE_POINTS}, but it is {points!r}."
        )
    if not latents:
        raise InputError(
            "quadrature was given, but the model has no latent variable. Name the random effects "
            "with latent=."
        )


class _Reader:
    """Finds the copy, the shape and the dims of each of a model's variables."""

    def __init__(self, model: pm.Model, intercepts: Sequence[CentredIntercept]) -> None:
        self.model = model
        values = [model.rvs_to_values[rv] for rv in model.observed_RVs]
        initial = {rv.name: v for rv, v in model.rvs_to_initial_values.items() if v is not None}
        graphs = [v for v in initial.values() if hasattr(v, "owner")]
        named = [*model.named_vars.values(), *model.basic_RVs]
        outputs = [*named, *values, *graphs, *model.dim_lengths.values()]
        # Bambi reports the intercept of the predictors as they were given, so that is the
        # parameter.
        self._uncentred = {x.rv: pm.Flat.dist(shape=x.shape) for x in intercepts}
        centring = copy_graphs([x.shift for x in intercepts])
        replacements = {x: centring(x) for x in ancestors([x.shift for x in intercepts])}
        replacements |= {x.rv: self._uncentred[x.rv] + centring(x.shift) for x in intercepts}
        tensors = lowered(outputs, model.basic_RVs)
        copy = copy_graphs([tensors.get(x, x) for x in outputs], replacements)
        self.copy = lambda variable: copy(tensors.get(variable, variable))
        self.initial = {
            name: self.copy(v) if hasattr(v, "owner") else np.array(v, float)
            for name, v in initial.items()
            if not isinstance(v, str)
        }
        self.tracer = Tracer({})
        # PyMC splits a variable with missing values in two, and joins them in a Deterministic.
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
        rv = self._uncentred.get(original, self.copy(original))
        name = original.name
        try:
            shape = self.tracer.shape(rv)
        except (ValueError, IndexError) as error:
            if isinstance(error, ModelError):
                raise
            raise ModelError(f"The shapes in {name} do not fit together: {error}") from None
        return Variable(name, rv, shape, self.dims(name, len(shape)), support or Support())

    def free(self, original: Any) -> Variable:
        rv = self._uncentred.get(original, self.copy(original))
        transform = None if original in self._uncentred else self.model.rvs_to_transforms[original]
        if not isinstance(original, TensorVariable):
            transform = plain_transform(original.name, transform, rv)
        variable = self.variable(original, read_support(rv, transform))
        self.tracer.known[rv] = symbol(f"free {variable.name}", variable.shape)
        return variable

    def intercept_priors(self) -> tuple[Variable, ...]:
        """Return the priors of Bambi's intercepts, which are on those of the centred predictors."""
        priors = []
        for original in self._uncentred:
            density = pm.logp(copy_graphs([original])(original), self.copy(original))
            name = f"the prior of {original.name}"
            priors.append(
                Variable(name, density, original.type.shape, self.dims(name, density.ndim))
            )
        return tuple(priors)

    def observed(self, original: Any) -> Observed:
        name = original.name
        joined = None
        if name.removesuffix("_observed") in self.joined:
            name = name.removesuffix("_observed")
            joined = self.copy(self.model[name])
        data = self.copy(self.model.rvs_to_values[original])
        rv = self.copy(original)
        ndim = rv.ndim if joined is None else joined.ndim
        observed = read_observed(name, rv, data, self.dims(name, ndim), joined, self.tracer)
        return replace(
            observed,
            reads_outcome=bool(marked(original, "reads_outcome")),
            title=getattr(original.tag, "title", ""),  # the catalogue leaves this, and the rows
            step_labels=self._step_labels(original, observed),
        )

    def _step_labels(self, original: Any, observed: Observed) -> pd.Index | None:
        if observed.time_axis is None or observed.values.ndim != 1:
            return None
        (dim,) = observed.dims
        coords = self.model.coords.get(dim)
        if coords is None:
            return getattr(original.tag, "rows", None)
        return pd.Index(coords, name=dim)


def _sort_potentials(
    reader: _Reader, roles: str | Mapping[str, str] | None
) -> tuple[tuple[Variable, ...], ...]:
    """Return the Potentials that belong to the likelihood, and those that belong to the prior."""
    model = reader.model
    names = [potential.name for potential in model.potentials]
    own = {potential.name: marked(potential, "role") for potential in model.potentials}
    if roles is None and not model.observed_RVs and "doubtful" not in own.values():
        roles = "likelihood"
    # A role that an importer found gives way only to one that is given by name.
    by_name: dict[str, Any] = {name: role for name, role in own.items() if role in _ROLES}
    by_name = (
        by_name | dict(roles)
        if isinstance(roles, Mapping)
        else dict.fromkeys(names, roles) | by_name
    )
    for name in by_name:
        if name not in names and name not in {rv.name for rv in model.free_RVs}:
            raise InputError(f"potentials names {name!r}, but the model's Potentials are {names}.")
    for role in [roles] if isinstance(roles, str) else by_name.values():
        if role is not None and role not in _ROLES:
            raise InputError(f"potentials must be 'likelihood' or 'prior', not {role!r}.")
    unsorted = [name for name in names if by_name.get(name) is None]
    if unsorted:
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
