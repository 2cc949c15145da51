"""Each continuous latent variable as a function of unbounded coordinates.

A family with a location and a scale is written in its non-centred form, location + scale × z, so
that a scale of zero can be evaluated and the two forms of a model become one. Any other family
keeps its own density, on the scale of its PyMC transform.
"""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pymc.distributions.distribution import support_point

from ppmle.algebra import views
from ppmle.algebra.arithmetic import apply
from ppmle.algebra.node import Node, Shape, constant, symbol
from ppmle.algebra.passes.guards import Guard, conditions, lift
from ppmle.algebra.rebuilding import substitute
from ppmle.algebra.reductions import matmul, total
from ppmle.errors import ModelError
from ppmle.reader.densities import log_density, trace
from ppmle.reader.latent.roots import covariance_root
from ppmle.reader.observations import event_axes
from ppmle.reader.spec import Variable
from ppmle.reader.supports import natural_transform
from ppmle.reader.terms import Known

_NORMAL = -np.log(2 * np.pi) / 2


@dataclass(frozen=True)
class Standard:
    """A latent's declared ``value``, and the log-``density`` of its coordinates, by rows.

    ``jacobian`` is that density less the declared one. ``start`` is where to look for the mode.
    """

    value: Node
    density: Node
    jacobian: Node
    start: Node = field(default_factory=lambda: constant(0.0))
    guards: tuple[Guard, ...] = ()


def coordinate_shape(variable: Variable, known: Known) -> Shape:
    """Return the shape of a latent's coordinates, or refuse one that cannot be integrated."""
    rv, support, transform = variable.rv, variable.support, natural_transform(variable.rv)
    bounded = support.lower is not None or support.upper is not None
    if type(rv.owner.op).__name__ == "PartialObservedRV":
        reason = "it is the missing part of a multivariate observation. Drop the incomplete rows"
    elif getattr(transform, "name", None) == "circular":
        reason = "it is an angle. Use a normal variable, and wrap it"
    elif support.kind == "ordered" or (
        transform is None and (bounded or support.kind != "interval")
    ):
        reason = (
            "its transform cuts its distribution short, so that its density does not sum to one. "
            "Use pm.Truncated, or no transform"
        )
    elif transform is None:
        return variable.shape
    else:
        return _transformed(variable, "forward", symbol("any", variable.shape), known).shape
    raise ModelError(f"{variable.name} cannot be integrated out: {reason}, or pass latent=[].")


def standardise(variable: Variable, z: Node, known: Known, moving: frozenset[str]) -> Standard:
    """Express a latent in the coordinates ``z``, given expressions for its parents."""
    op = variable.rv.owner.op
    form = _FORMS.get(type(op).__name__) if type(op).__module__.startswith(_HOMES) else None
    if form is None:
        return _as_declared(variable, z, known, moving)
    traced = [trace(variable.name, x, known) for x in op.dist_params(variable.rv.owner)]
    made = form(variable, z, known, *(node for node, _ in traced))
    checks = [g for _, listed in traced for c in listed for g in conditions(variable.name, c)]
    density, guards = lift(variable.name, made.density, constant(True), moving)
    return Standard(made.value, density, made.jacobian, guards=(*made.guards, *guards, *checks))


def _transformed(variable: Variable, method: str, x: Node, known: Known) -> Node:
    rv, transform = variable.rv, natural_transform(variable.rv)
    blank = rv.type()
    if method != "forward":
        blank = transform.forward(blank, *rv.owner.inputs).type()
    graph = getattr(transform, method)(blank, *rv.owner.inputs)
    return trace(variable.name, graph, {**known, blank: x})[0]


def _as_declared(variable: Variable, z: Node, known: Known, moving: frozenset[str]) -> Standard:
    name, rv, plain = variable.name, variable.rv, natural_transform(variable.rv) is None
    value = (
        z
        if plain
        else views.broadcast(_transformed(variable, "backward", z, known), variable.shape)
    )
    own = symbol(f"declared {name}", variable.shape)
    density, checks = log_density(name, rv, own, known)
    density, guards = lift(name, density, constant(True), moving | own.symbols)
    guards += [guard for check in checks for guard in conditions(name, check)]
    others = tuple(guard for guard in guards if not own.symbols <= guard.condition.symbols)
    if plain and len(others) < len(guards):
        raise ModelError(
            f"{name} cannot be integrated out: its density has an edge that no transform states. "
            "Declare an unbounded variable, and map it into the range."
        )
    density = substitute([density], {own: value})[0]
    jacobian = constant(0.0) if plain else _transformed(variable, "log_jac_det", z, known)
    if jacobian.ndim > density.ndim:
        jacobian = views.reshape(total(jacobian, range(density.ndim, jacobian.ndim)), density.shape)
    start = constant(0.0)
    with suppress(NotImplementedError, ModelError):
        typical = views.broadcast(trace(name, support_point(rv), known)[0], variable.shape)
        start = typical if plain else _transformed(variable, "forward", typical, known)
    return Standard(value, density + jacobian, jacobian, start, others)


def _not_negative(variable: Variable, scale: Node) -> tuple[Guard, ...]:
    return tuple(conditions(variable.name, apply("ge", views.unbroadcast(scale), 0.0)))


def _normal_density(z: Node) -> Node:
    return _NORMAL - 0.5 * apply("square", z)


def normal(variable: Variable, z: Node, known: Known, location: Node, scale: Node) -> Standard:
    jacobian = views.broadcast(apply("log", scale), z.shape)
    guards = _not_negative(variable, scale)
    return Standard(location + scale * z, _normal_density(z), jacobian, guards=guards)


def _linked(link: str, *args: Any) -> Standard:
    """Make the exponential or the inverse logit of a normal variable."""
    base = normal(*args)
    value = apply(link, base.value)
    slope = apply("log", value) + (apply("log", 1.0 - value) if link == "sigmoid" else 0.0)
    return Standard(value, base.density, base.jacobian + slope, guards=base.guards)


def _shifted(
    family: Callable[..., Any], variable: Variable, z: Node, known: Known, *parameters: Node
) -> Standard:
    """Make a family whose last two parameters are its location and its scale."""
    base = normal(variable, z, known, *parameters[-2:])
    shapes = variable.rv.owner.op.dist_params(variable.rv.owner)[:-2]
    density, checks = log_density(variable.name, family(*shapes), z, known)
    guards = (*base.guards, *(g for c in checks for g in conditions(variable.name, c)))
    return Standard(base.value, density, base.jacobian, guards=guards)


def _half_normal(
    variable: Variable, z: Node, known: Known, location: Node, scale: Node
) -> Standard:
    base = normal(variable, apply("exp", z), known, location, scale)
    return Standard(base.value, base.density + z + np.log(2), base.jacobian + z, guards=base.guards)


def _over_event(variable: Variable, x: Node) -> Node:
    rows = x.ndim - event_axes(variable.rv)
    return views.reshape(total(x, range(rows, x.ndim)), x.shape[:rows])


def _zero_sum(variable: Variable, z: Node, known: Known, scale: Node, *_: Node) -> Standard:
    base = normal(variable, z, known, constant(0.0), scale)
    return Standard(
        _transformed(variable, "backward", base.value, known),
        _over_event(variable, base.density),
        _over_event(variable, base.jacobian),
        guards=base.guards,
    )


def _multivariate(variable: Variable, z: Node, known: Known, mean: Node, cov: Node) -> Standard:
    root, size = covariance_root(cov), z.shape[-1]
    if root.size == size**2:
        root = views.reshape(root, (size, size))
        moved = matmul(views.reshape(z, (z.size // size, size)), views.swap(root))
    else:
        moved = matmul(root, views.reshape(z, (*z.shape, 1)))
    blank = pt.tensor(dtype="float64", shape=root.shape)
    logdet = trace(variable.name, pt.linalg.slogdet(blank)[1], {blank: root})[0]
    density = _over_event(variable, _normal_density(z))
    value = mean + views.reshape(moved, z.shape)
    return Standard(value, density, views.broadcast(logdet, density.shape))


# The families whose value is an affine function of their coordinates.
AFFINE = ("NormalRV", "StudentTRV", "LogisticRV", "GumbelRV", "CauchyRV", "MvNormalRV")
_HOMES = ("pymc.", "pytensor.")
_FORMS: dict[str, Callable[..., Standard]] = {
    "NormalRV": normal,
    "LogNormalRV": partial(_linked, "exp"),
    "LogitNormal": partial(_linked, "sigmoid"),
    "HalfNormalRV": _half_normal,
    "StudentTRV": partial(_shifted, lambda nu: pm.StudentT.dist(nu, mu=0.0, sigma=1.0)),
    "LogisticRV": partial(_shifted, lambda: pm.Logistic.dist(0.0, 1.0)),
    "GumbelRV": partial(_shifted, lambda: pm.Gumbel.dist(0.0, 1.0)),
    "CauchyRV": partial(_shifted, lambda: pm.Cauchy.dist(0.0, 1.0)),
    "ZeroSumNormalRV": _zero_sum,
    "MvNormalRV": _multivariate,
}
