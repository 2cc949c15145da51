"""Builds the neutral description of a model from its spec."""

from dataclasses import replace

import numpy as np
from pymc.logprob.abstract import _logprob
from pytensor.tensor import TensorVariable

from ppmle.algebra.node import symbol
from ppmle.core.likelihood import Array
from ppmle.description import expressions as ex
from ppmle.description.expressions import Untranslatable
from ppmle.description.records import Addend, Description, Parameter
from ppmle.reader.describing.distributions import OwnFormula, distribution
from ppmle.reader.describing.gaps import terms_with_gaps
from ppmle.reader.describing.intervals import interval_terms
from ppmle.reader.describing.priors import tied_terms
from ppmle.reader.describing.series import series_parts
from ppmle.reader.describing.tensors import Translator
from ppmle.reader.interval_censoring import is_interval_censored
from ppmle.reader.pytensor_ops import has_own_logp, op_name
from ppmle.reader.series.structure import is_series
from ppmle.reader.spec import Spec, Variable
from ppmle.reader.terms import constants
from ppmle.reader.tracing import Tracer

# The kind of support that each of these PyMC transforms stands for.
_SUPPORT_OF_TRANSFORM = {
    "CircularTransform": "interval",  # with no bounds: the densities of an angle are periodic
    "CholeskyCorrTransform": "correlation",
}
_FLAT = ("FlatRV", "HalfFlatRV")  # these say no more than their supports do


def describe(spec: Spec) -> Description:
    """Describe the objective of ``spec``: the likelihood, and the priors if it includes them.

    Raises
    ------
    Untranslatable
        Naming the first part of the model that has no neutral form.
    """
    if spec.latents:
        names = ", ".join(variable.name for variable in spec.latents)
        raise Untranslatable(f"the integral over the latent {names}")
    translate = _translator(spec)
    terms = _likelihood_terms(spec, translate)
    if spec.priors:
        terms += [_potential_term(penalty, translate) for penalty in spec.penalties]
        for variable in spec.parameters:
            terms += _prior_terms(spec, variable, translate)
    return Description(_parameters(spec, translate), tuple(terms))


def describe_whole(spec: Spec) -> Description:
    """Describe the model for another framework, with its latent variables as further unknowns.

    If the spec includes the priors, so does this, and the Deterministics too.
    """
    for variable in spec.latents:
        if variable.support.kind == "integer":
            raise Untranslatable(f"the sum over the discrete latent {variable.name}")
    joint = replace(spec, parameters=(*spec.parameters, *spec.latents), latents=())
    translate = _translator(joint)
    terms = _likelihood_terms(joint, translate)
    for variable in joint.parameters if spec.priors else spec.latents:
        if op_name(variable.rv.owner.op) not in _FLAT:
            own = tied_terms(variable, translate) or _prior_terms(joint, variable, translate)
            terms += own if variable in spec.latents else _as_priors(own)
    latent = tuple(variable.name for variable in spec.latents)
    parameters = _parameters(joint, translate)
    if not spec.priors:
        return Description(parameters, tuple(terms), latent)

    terms += _as_priors([_potential_term(penalty, translate) for penalty in spec.penalties])
    derived = []
    omitted = list(spec.dropped)
    for variable in spec.deterministics:
        try:
            x = translate(variable.rv)
        except Untranslatable:
            omitted.append(variable.name)
            continue
        is_named = x.op == "named" and x.name == variable.name
        derived.append(x if is_named else ex.named(x, variable.name))
    return Description(parameters, tuple(terms), latent, True, tuple(derived), tuple(omitted))


def _as_priors(terms: list[Addend]) -> list[Addend]:
    return [replace(term, is_prior=True) for term in terms]


def _likelihood_terms(spec: Spec, translate: Translator) -> list[Addend]:
    terms = []
    for observed in spec.observed:
        if is_interval_censored(observed.rv):
            terms += interval_terms(observed, translate)
        elif observed.present is not None:
            terms += terms_with_gaps(observed, translate)
        else:
            terms += _variable_terms(spec, observed.name, observed.rv, translate, observed.weights)
    return terms + [_potential_term(potential, translate) for potential in spec.potentials]


def describe_parameters(spec: Spec) -> Description:
    """Describe the parameters alone, which is possible even where the likelihood is not."""
    return Description(_parameters(spec, _translator(spec)), ())


def describe_prior(spec: Spec, variable: Variable) -> Description:
    """Describe the prior density of one parameter."""
    translate = _translator(spec)
    parameters = _parameters(spec, translate)
    prior = _prior_terms(spec, variable, translate)
    return Description(parameters, tuple(prior))


def _translator(spec: Spec) -> Translator:
    """Return a translator in which the parameters are symbols, and all else is named data."""
    known = {}
    for name, container in spec.data.items():
        contents = _contents(container)
        if contents.dtype.kind in "biuf":  # numbers, and not labels
            known[container] = ex.data(contents, name)
    for variable in spec.parameters:
        known[variable.rv] = ex.symbol(variable.name, variable.shape)
    for variable, value in spec.fixed:
        known[variable.rv] = ex.data(value, variable.name)
    for observed in spec.observed:
        dtype = float if observed.rv.dtype.startswith("float") else int
        known[observed.rv] = ex.data(np.asarray(observed.values, dtype), observed.name)
    return Translator(known, {variable.rv: variable.name for variable in spec.deterministics})


def _contents(container: TensorVariable) -> Array:
    """Return the values in a ``pm.Data``, which may be a shared variable or a constant."""
    if hasattr(container, "get_value"):
        return np.asarray(container.get_value())
    return np.asarray(container.data)


def _prior_terms(spec: Spec, variable: Variable, translate: Translator) -> list[Addend]:
    """Describe a free variable's density, less the fixed elements' where it has one for each."""
    held = spec.fixed_elements.get(variable.name)
    is_by_element = not getattr(variable.rv.owner.op, "ndim_supp", 0)
    weights = 1.0 * np.isnan(held) if held is not None and is_by_element else None
    return _variable_terms(spec, variable.name, variable.rv, translate, weights)


def _variable_terms(
    spec: Spec, name: str, rv: TensorVariable, translate: Translator, weights: Array | None = None
) -> list[Addend]:
    """Describe a variable's density: a series that has no record of its own, in parts."""
    every = [*spec.parameters, *spec.latents]
    shapes = {v.rv: symbol(v.name, v.shape) for v in every} | constants(spec)
    has_a_record = op_name(rv.owner.op) in ("AutoRegressiveRV", "RandomWalkRV")
    if has_a_record or has_own_logp(rv) or not is_series(rv, shapes):
        return [_density_term(name, rv, translate, weights)]
    if weights is not None:
        raise Untranslatable("weights on whole series")
    *first, last = series_parts(rv, translate, Tracer(shapes))
    starts = [Addend(f"{name} start {k + 1}", *part, part_of=name) for k, part in enumerate(first)]
    return [*starts, Addend(name, *last, part_of=name)]


def _density_term(
    name: str, rv: TensorVariable, translate: Translator, weights: Array | None = None
) -> Addend:
    """Describe the density of a variable by its family, or else by the user's own formula."""
    try:
        return Addend(name, translate(rv), distribution(rv, translate), weights)
    except OwnFormula:
        value = rv.type()
        translate.done[value] = translate(rv)
        # Called directly, since pm.logp would copy the graph, and with it the parameters.
        formula = _logprob(rv.owner.op, (value,), *rv.owner.inputs)
        return Addend(name, translate(formula), None, weights)


def _potential_term(potential: Variable, translate: Translator) -> Addend:
    return Addend(potential.name, translate(potential.rv), None)


def _parameters(spec: Spec, translate: Translator) -> tuple[Parameter, ...]:
    parameters = []
    for variable in spec.parameters:
        support = variable.support
        lower = translate.limit(support.lower)
        upper = translate.limit(support.upper)
        kind = _SUPPORT_OF_TRANSFORM.get(type(support.transform).__name__, support.kind)
        held = spec.fixed_elements.get(variable.name)
        parameters.append(Parameter(translate(variable.rv), kind, lower, upper, support.axes, held))
    return tuple(parameters)
