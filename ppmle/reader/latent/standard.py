"""Each continuous latent variable as a function x(z) of unbounded coordinates.

A family with a location and a scale is written in its non-centred form, location + scale × z
(Papaspiliopoulos, Roberts and Sköld, 2007). A scale of zero can then be evaluated, and the two
ways to declare such a model become one. Any other family keeps its own density, on the scale of its
PyMC transform. Either way the coordinates have the log-density

    log p(x(z)) + log |det dx/dz|,

so the integral over z is the integral over x.
"""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from functools import partial

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pymc.distributions.distribution import support_point
from pytensor.graph.basic import Apply
from pytensor.tensor import TensorVariable

from ppmle.algebra import views
from ppmle.algebra.arithmetic import apply
from ppmle.algebra.node import Node, Shape, constant, symbol
from ppmle.algebra.passes.guards import Guard, conditions, extract_guards
from ppmle.algebra.rebuilding import substitute
from ppmle.algebra.reductions import matmul, total
from ppmle.errors import ModelError
from ppmle.reader.families.densities import log_density
from ppmle.reader.families.wrappers import function_of_draw
from ppmle.reader.latent.large_shapes import COORDINATE_DENSITIES
from ppmle.reader.latent.roots import covariance_root
from ppmle.reader.pytensor_ops import event_axes, op_name
from ppmle.reader.spec import Variable
from ppmle.reader.supports import natural_transform
from ppmle.reader.terms import Known
from ppmle.reader.tracing import Check, trace

_LOG_NORMAL_CONSTANT = -np.log(2 * np.pi) / 2


@dataclass(frozen=True)
class StandardForm:
    """A latent variable in terms of its coordinates.

    Attributes
    ----------
    value
        The variable as it was declared, x(z).
    density
        The log-density of the coordinates, by rows.
    jacobian
        That density less the declared one: log |det dx/dz|.
    start
        The coordinates from which to search for the mode.
    guards
        The conditions that the distribution's parameters must meet.
    """

    value: Node
    density: Node
    jacobian: Node
    start: Node = field(default_factory=lambda: constant(0.0))
    guards: tuple[Guard, ...] = ()


def coordinate_shape(variable: Variable, known: Known) -> Shape:
    """Return the shape of a latent's coordinates, or refuse one that cannot be integrated."""
    reason = _why_not_integrable(variable)
    if reason is not None:
        raise ModelError(f"{variable.name} cannot be integrated out: {reason}, or pass latent=[].")
    if natural_transform(variable.rv) is None:
        return variable.shape
    return _transformed(variable, "forward", symbol("any", variable.shape), known).shape


def _why_not_integrable(variable: Variable) -> str | None:
    """Return the reason with its remedy, or None if there is nothing against the variable."""
    support = variable.support
    transform = natural_transform(variable.rv)
    if op_name(variable.rv.owner.op) == "PartialObservedRV":
        return (
            "it is the missing part of a multivariate observation that other data depend on. Write "
            "that as one variable given another, or drop the incomplete rows"
        )
    if getattr(transform, "name", None) == "circular":
        return "it is an angle. Use a normal variable, and wrap it"
    is_bounded = support.lower is not None or support.upper is not None
    is_restricted = is_bounded or support.kind != "interval"
    if support.kind == "ordered" or (transform is None and is_restricted):
        return (
            "its transform cuts its distribution short, so that its density does not sum to one. "
            "Use pm.Truncated, or no transform"
        )
    return None


def standardise(variable: Variable, z: Node, known: Known, varying: frozenset[str]) -> StandardForm:
    """Express a latent variable in unbounded coordinates.

    Parameters
    ----------
    variable
        The latent variable.
    z
        Its coordinates, with the shape that ``coordinate_shape`` gives.
    known
        Expressions for its parents.
    varying
        The names of the symbols that are not data: the parameters' and the latents'.
    """
    family, node = _family(variable.rv)
    if family not in _FORMS:
        return _as_declared(variable, z, known, varying)

    parameters = []
    checks: list[Check] = []
    for graph in node.op.dist_params(node):
        parameter, its_checks = trace(variable.name, graph, known)
        parameters.append(parameter)
        checks += its_checks
    form = _FORMS[family](variable, z, known, *parameters)
    asserted = _guards(variable, checks)
    density, lifted = extract_guards(variable.name, form.density, constant(True), varying)
    guards = (*form.guards, *lifted, *asserted)
    return StandardForm(form.value, density, form.jacobian, guards=guards)


def _family(rv: TensorVariable) -> tuple[str, Apply]:
    """Return a variable's key in ``_FORMS``, and the draw that has its parameters."""
    name = op_name(rv.owner.op)
    if name == "CustomSymbolicDistRV":  # as PyMC's own LogitNormal is
        function, draw = function_of_draw(rv)
        if draw is not None and (function, op_name(draw.owner.op)) == ("Sigmoid", "NormalRV"):
            return "LogitNormal", draw.owner
    return name, rv.owner


def _guards(variable: Variable, checks: Iterable[Check]) -> tuple[Guard, ...]:
    required = [check.as_condition(check.condition.symbols) for check in checks]
    return tuple(guard for each in required for guard in conditions(variable.name, each))


def _transformed(variable: Variable, method: str, x: Node, known: Known) -> Node:
    """Apply a method of the variable's PyMC transform: forward, backward or log_jac_det."""
    rv = variable.rv
    transform = natural_transform(rv)
    placeholder = rv.type()
    if method != "forward":
        placeholder = transform.forward(placeholder, *rv.owner.inputs).type()
    graph = getattr(transform, method)(placeholder, *rv.owner.inputs)
    return trace(variable.name, graph, {**known, placeholder: x})[0]


def _as_declared(
    variable: Variable, z: Node, known: Known, varying: frozenset[str]
) -> StandardForm:
    """Keep the variable's own density, on the scale of its transform if it has one."""
    name = variable.name
    has_transform = natural_transform(variable.rv) is not None
    value = z
    if has_transform:
        value = views.broadcast(_transformed(variable, "backward", z, known), variable.shape)

    # With a symbol for the value, the guards on it can be told from those on the parameters. The
    # first kind are dropped, since the transform keeps the value within its support.
    declared = symbol(f"declared {name}", variable.shape)
    density, checks = log_density(name, variable.rv, declared, known)
    density, guards = extract_guards(name, density, constant(True), varying | declared.symbols)
    guards += _guards(variable, checks)
    on_parameters = tuple(g for g in guards if not declared.symbols <= g.condition.symbols)
    has_edge = len(on_parameters) < len(guards)
    if has_edge and not has_transform:
        raise ModelError(
            f"{name} cannot be integrated out: its density has an edge that no transform states. "
            "Declare an unbounded variable, and map it into the range."
        )
    density = substitute([density], {declared: value})[0]

    jacobian = _transformed(variable, "log_jac_det", z, known) if has_transform else constant(0.0)
    if jacobian.ndim > density.ndim:
        jacobian = views.reshape(total(jacobian, range(density.ndim, jacobian.ndim)), density.shape)
    start = _typical_coordinates(variable, known)
    density = _without_cancellation(variable, z, known) or density + jacobian
    return StandardForm(value, density, jacobian, start, on_parameters)


def _without_cancellation(variable: Variable, z: Node, known: Known) -> Node | None:
    """Return the coordinates' density by the family's own formula, if it has one."""
    node = variable.rv.owner
    formula = COORDINATE_DENSITIES.get(op_name(node.op))
    if formula is None:
        return None
    parameters = [trace(variable.name, graph, known)[0] for graph in node.op.dist_params(node)]
    return formula(z, *parameters)


def _typical_coordinates(variable: Variable, known: Known) -> Node:
    """Return the coordinates of PyMC's support point, or zero if it has none that can be read."""
    try:
        typical = trace(variable.name, support_point(variable.rv), known)[0]
        typical = views.broadcast(typical, variable.shape)
        if natural_transform(variable.rv) is None:
            return typical
        return _transformed(variable, "forward", typical, known)
    except (NotImplementedError, ModelError):
        return constant(0.0)


# The non-centred forms. Each takes the variable, its coordinates, the known expressions, and then
# the distribution's parameters in PyMC's order.


def normal(variable: Variable, z: Node, known: Known, location: Node, scale: Node) -> StandardForm:
    """Return the form location + scale × z, with z standard normal."""
    jacobian = views.broadcast(apply("log", scale), z.shape)
    guards = _guards(variable, [Check(apply("ge", views.unbroadcast(scale), 0.0))])
    return StandardForm(location + scale * z, _normal_density(z), jacobian, guards=guards)


def _log_normal(
    variable: Variable, z: Node, known: Known, location: Node, scale: Node
) -> StandardForm:
    base = normal(variable, z, known, location, scale)
    value = apply("exp", base.value)
    log_slope = apply("log", value)
    return StandardForm(value, base.density, base.jacobian + log_slope, guards=base.guards)


def _logit_normal(
    variable: Variable, z: Node, known: Known, location: Node, scale: Node
) -> StandardForm:
    base = normal(variable, z, known, location, scale)
    value = apply("sigmoid", base.value)
    log_slope = apply("log", value) + apply("log", 1.0 - value)
    return StandardForm(value, base.density, base.jacobian + log_slope, guards=base.guards)


def _half_normal(
    variable: Variable, z: Node, known: Known, location: Node, scale: Node
) -> StandardForm:
    """Return the form location + scale × exp(z)."""
    base = normal(variable, apply("exp", z), known, location, scale)
    density = base.density + z + np.log(2)
    return StandardForm(base.value, density, base.jacobian + z, guards=base.guards)


def _location_scale(
    standard_member: Callable[..., pt.TensorVariable],
    variable: Variable,
    z: Node,
    known: Known,
    *parameters: Node,
) -> StandardForm:
    """Return the form of a family whose last two parameters are its location and its scale.

    ``standard_member`` makes the distribution of z from the other parameters.
    """
    location, scale = parameters[-2:]
    base = normal(variable, z, known, location, scale)
    node = variable.rv.owner
    shape_parameters = node.op.dist_params(node)[:-2]
    density, checks = log_density(variable.name, standard_member(*shape_parameters), z, known)
    guards = base.guards + _guards(variable, checks)
    return StandardForm(base.value, density, base.jacobian, guards=guards)


def _zero_sum_normal(
    variable: Variable, z: Node, known: Known, scale: Node, *_: Node
) -> StandardForm:
    """PyMC's transform is an isometry, so the coordinates are independent normal variables."""
    base = normal(variable, z, known, constant(0.0), scale)
    return StandardForm(
        _transformed(variable, "backward", base.value, known),
        _sum_over_event(variable, base.density),
        _sum_over_event(variable, base.jacobian),
        guards=base.guards,
    )


def _multivariate_normal(
    variable: Variable, z: Node, known: Known, mean: Node, cov: Node
) -> StandardForm:
    """Return the form mean + Lz, where LL' is the covariance."""
    size = z.shape[-1]
    root = covariance_root(cov)
    if root.size == size**2:  # every row shares the root, so one product serves them all
        root = views.reshape(root, (size, size))
        deviation = matmul(views.reshape(z, (z.size // size, size)), views.swap(root))
    else:
        deviation = matmul(root, views.reshape(z, (*z.shape, 1)))
    placeholder = pt.tensor(dtype="float64", shape=root.shape)
    logdet = trace(variable.name, pt.linalg.slogdet(placeholder)[1], {placeholder: root})[0]
    density = _sum_over_event(variable, _normal_density(z))
    value = mean + views.reshape(deviation, z.shape)
    return StandardForm(value, density, views.broadcast(logdet, density.shape))


def _normal_density(z: Node) -> Node:
    return _LOG_NORMAL_CONSTANT - 0.5 * apply("square", z)


def _sum_over_event(variable: Variable, x: Node) -> Node:
    """Sum over the last axes, which make up one draw of a multivariate variable."""
    row_axes = x.ndim - event_axes(variable.rv)
    return views.reshape(total(x, range(row_axes, x.ndim)), x.shape[:row_axes])


# The families whose value is an affine function of their coordinates.
AFFINE = ("NormalRV", "StudentTRV", "LogisticRV", "GumbelRV", "CauchyRV", "MvNormalRV")

# By the name of the class of the variable's Op, where it has one of its own.
_FORMS: dict[str, Callable[..., StandardForm]] = {
    "NormalRV": normal,
    "LogNormalRV": _log_normal,
    "LogitNormal": _logit_normal,
    "HalfNormalRV": _half_normal,
    "StudentTRV": partial(_location_scale, lambda nu: pm.StudentT.dist(nu, mu=0.0, sigma=1.0)),
    "LogisticRV": partial(_location_scale, lambda: pm.Logistic.dist(0.0, 1.0)),
    "GumbelRV": partial(_location_scale, lambda: pm.Gumbel.dist(0.0, 1.0)),
    "CauchyRV": partial(_location_scale, lambda: pm.Cauchy.dist(0.0, 1.0)),
    "ZeroSumNormalRV": _zero_sum_normal,
    "MvNormalRV": _multivariate_normal,
}
