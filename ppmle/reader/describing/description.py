"""Build the neutral description of a model from its spec."""

from typing import Any

import numpy as np
from pymc.logprob.abstract import _logprob

from ppmle.description import expressions as ex
from ppmle.description.expressions import Expr, Untranslatable
from ppmle.description.records import Addend, Description, Parameter
from ppmle.reader.describing.distributions import OwnFormula, distribution
from ppmle.reader.describing.tensors import Translator
from ppmle.reader.spec import Observed, Spec, Variable

# An angle needs no bounds: the densities that take one are periodic in it.
_TRANSFORMS = {"CircularTransform": "interval", "CholeskyCorrTransform": "correlation"}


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
    terms = [_term(o.name, o.rv, translate, o.weights) for o in spec.observed]
    formulas = spec.potentials + (spec.penalties if spec.priors else ())
    terms += [Addend(v.name, translate(v.rv), None) for v in formulas]
    if spec.priors:
        terms += [_term(v.name, v.rv, translate) for v in spec.parameters]
    return Description(tuple(_parameter(v, translate) for v in spec.parameters), tuple(terms))


def describe_parameters(spec: Spec) -> Description:
    """Describe the parameters alone, which is possible even where the likelihood is not."""
    translate = _translator(spec)
    return Description(tuple(_parameter(v, translate) for v in spec.parameters), ())


def describe_prior(spec: Spec, variable: Variable) -> Description:
    """Describe the prior density of one parameter."""
    translate = _translator(spec)
    parameters = tuple(_parameter(v, translate) for v in spec.parameters)
    return Description(parameters, (_term(variable.name, variable.rv, translate),))


def _translator(spec: Spec) -> Translator:
    known = {rv: ex.data(_contents(rv), name) for name, rv in spec.data.items() if _numeric(rv)}
    known |= {v.rv: ex.symbol(v.name, v.shape) for v in spec.parameters}
    known |= {v.rv: ex.data(value, v.name) for v, value in spec.fixed}
    known |= {o.rv: ex.data(_observations(o), o.name) for o in spec.observed}
    return Translator(known, {v.rv: v.name for v in spec.deterministics})


def _observations(observed: Observed) -> np.ndarray:
    return np.asarray(observed.values, float if observed.rv.dtype.startswith("float") else int)


def _numeric(container: Any) -> bool:
    return _contents(container).dtype.kind in "biuf"


def _contents(container: Any) -> np.ndarray:
    getter = getattr(container, "get_value", None)
    return np.asarray(getter() if getter else container.data)


def _term(name: str, rv: Any, translate: Translator, weights: np.ndarray | None = None) -> Addend:
    try:
        return Addend(name, translate(rv), distribution(rv, translate), weights)
    except OwnFormula:
        # Called directly, since pm.logp would copy the graph, and with it the parameters.
        value = rv.type()
        translate.done[value] = translate(rv)
        formula = _logprob(rv.owner.op, (value,), *rv.owner.inputs)
        return Addend(name, translate(formula), None, weights)


def _parameter(variable: Variable, translate: Translator) -> Parameter:
    support = variable.support

    def bound(graph: Any) -> Expr | None:
        if graph is None:
            return None
        x = ex.loosen(translate(graph))
        return None if x.value is not None and np.isinf(x.value).all() else x

    lower, upper = bound(support.lower), bound(support.upper)
    kind = _TRANSFORMS.get(type(support.transform).__name__, support.kind)
    return Parameter(translate(variable.rv), kind, lower, upper, support.axes)
