"""Latent random walks and autoregressions, in a non-centred form that stays sparse.

A series is its path with no innovations, plus the scale times a series w that starts from zero and
has standard innovations e:

    random walk       x[t] = x[0] + t × drift + scale × w[t],    e[t] = w[t] - w[t - 1]
    autoregression    x[t] = path[t] + scale × w[t],             e[t] = w[t] - Σ ρ[j] w[t - j]

The coordinates are the first values and w itself, not e. Each observation then reads only a few of
them, so the Hessian is banded, and a scale of zero can still be evaluated.
"""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
from pytensor.tensor import TensorVariable

from ppmle.algebra import views
from ppmle.algebra.node import Node, constant
from ppmle.algebra.reductions import matmul, total
from ppmle.reader.latent.standard import AFFINE, StandardForm, normal, standardise
from ppmle.reader.pytensor_ops import event_axes, op_name
from ppmle.reader.spec import Variable
from ppmle.reader.supports import natural_transform
from ppmle.reader.terms import Known
from ppmle.reader.tracing import trace

# Expresses a distribution within a series, such as that of its first value, in some coordinates.
_Standardiser = Callable[[TensorVariable, Node], StandardForm]


def standardise_series(
    variable: Variable, z: Node, known: Known, varying: frozenset[str]
) -> StandardForm | None:
    """Return a series' non-centred form, or None if the variable has none.

    The arguments are those of ``standardise``.
    """
    kind = op_name(variable.rv.owner.op)
    inputs = variable.rv.owner.inputs
    is_walk = kind == "RandomWalkRV" and op_name(inputs[1].owner.op) in AFFINE
    if not is_walk and kind != "AutoRegressiveRV":
        return None
    initial = inputs[0] if is_walk else inputs[2]
    if event_axes(initial) and natural_transform(initial) is not None:
        return None  # its first value has fewer coordinates than elements

    def standardise_part(rv: TensorVariable, coordinates: Node) -> StandardForm:
        part = replace(variable, rv=rv, shape=coordinates.shape)
        return standardise(part, coordinates, known, varying)

    if is_walk:
        return _random_walk(variable, z, standardise_part)
    return _autoregression(variable, z, known, standardise_part)


def _random_walk(variable: Variable, z: Node, standardise_part: _Standardiser) -> StandardForm:
    initial_rv, step_rv = variable.rv.owner.inputs[:2]
    time_axis = z.ndim - event_axes(variable.rv)

    # Time goes first while the parts are made, so that their parameters broadcast over it.
    def time_first(x: Node) -> Node:
        return views.transpose(x, [time_axis, *(k for k in range(x.ndim) if k != time_axis)])

    def time_back(x: Node, like: Node) -> Node:
        x = views.broadcast(x, like.shape)
        return views.transpose(x, [*range(1, time_axis + 1), 0, *range(time_axis + 1, x.ndim)])

    def with_time_back(form: StandardForm, coordinates: Node) -> StandardForm:
        return StandardForm(
            value=time_back(form.value, coordinates),
            start=time_back(form.start, coordinates),
            density=time_back(form.density, form.density),
            jacobian=time_back(form.jacobian, form.density),
            guards=form.guards,
        )

    by_time = time_first(z)
    first = views.subscript(by_time, np.s_[:1])
    w = views.subscript(by_time, np.s_[1:])
    previous = views.join([constant(0.0, first.shape), views.subscript(w, np.s_[:-1])], 0)
    initial = standardise_part(initial_rv, first)
    steps = standardise_part(step_rv, w - previous)

    # A step is affine in its coordinates. Its value at zero is the drift, and its value at w is
    # one drift more than scale × w.
    earlier_steps = np.arange(w.shape[0]).reshape((-1,) + (1,) * (w.ndim - 1))
    drift = standardise_part(step_rv, constant(0.0, w.shape)).value
    later = initial.value + earlier_steps * drift + standardise_part(step_rv, w).value
    return _whole_series(
        with_time_back(initial, first), with_time_back(steps, w), time_back(later, w), time_axis
    )


def _autoregression(
    variable: Variable, z: Node, known: Known, standardise_part: _Standardiser
) -> StandardForm:
    op = variable.rv.owner.op
    rho_graph, sigma_graph, initial_rv = variable.rv.owner.inputs[:3]
    order = op.ar_order
    batch = z.shape[:-1]
    rho = trace(variable.name, rho_graph, known)[0]
    sigma = trace(variable.name, sigma_graph, known)[0]
    if op.constant_term:
        coefficients = views.subscript(rho, np.s_[..., 1 : order + 1])
        intercept = views.subscript(rho, np.s_[..., :1])
    else:
        coefficients = views.subscript(rho, np.s_[..., :order])
        intercept = constant(0.0)

    initial = standardise_part(initial_rv, views.subscript(z, np.s_[..., :order]))
    w = views.subscript(z, np.s_[..., order:])
    padded = views.join([constant(0.0, (*batch, order)), w], -1)
    innovations = w
    for j in range(order):
        lagged = views.subscript(padded, np.s_[..., order - j - 1 : -j - 1])
        innovations = innovations - views.subscript(coefficients, np.s_[..., j : j + 1]) * lagged

    scale = views.reshape(sigma, (*sigma.shape, 1))
    first_values = views.broadcast(initial.value, (*batch, order))
    newest_first = views.subscript(first_values, np.s_[..., ::-1])
    state = views.join([newest_first, views.broadcast(intercept, (*batch, 1))], -1)
    responses = _responses(coefficients, w.shape[-1])
    path = total(responses * views.reshape(state, (*batch, 1, order + 1)), [-1])
    steps = normal(variable, innovations, known, constant(0.0), scale)
    return _whole_series(initial, steps, views.reshape(path, w.shape) + scale * w, len(batch))


def _responses(coefficients: Node, steps: int) -> Node:
    """Return each later value's slope in the first values and the intercept.

    The result (..., steps, order + 1) holds the first rows of the powers of the companion matrix.
    They are found by doubling, so that the expression grows as the logarithm of ``steps``.
    """
    *batch, order = coefficients.shape
    first_row = views.join([coefficients, constant(1.0, (*batch, 1))], -1)
    rows = views.reshape(first_row, (*batch, 1, order + 1))
    # The other rows move each value back by one lag, and keep the intercept.
    shift = np.eye(order + 1)[[*range(order - 1), order]]
    power = views.join([rows, constant(shift, (*batch, order, order + 1))], -2)
    while rows.shape[-2] < steps:
        count = rows.shape[-2]
        needed = views.subscript(rows, np.s_[..., : min(count, steps - count), :])
        rows = views.join([rows, matmul(needed, power)], -2)
        power = matmul(power, power)
    return rows


def _whole_series(
    initial: StandardForm, steps: StandardForm, later: Node, time_axis: int
) -> StandardForm:
    """Put the ``initial`` values before the ``later`` ones, whose density is that of ``steps``."""

    def over_time(x: Node, like: Node) -> Node:
        x = views.broadcast(x, like.shape)
        if x.ndim <= time_axis:  # the first values are one multivariate draw
            return x
        return views.reshape(total(x, [time_axis]), x.shape[:time_axis])

    shape = list(later.shape)
    shape[time_axis] = initial.value.shape[time_axis]
    first_values = views.broadcast(initial.value, tuple(shape))
    first_starts = views.broadcast(initial.start, tuple(shape))
    value = views.join([first_values, later], time_axis)
    density = over_time(initial.density, initial.density) + over_time(steps.density, steps.density)
    initial_jacobian = over_time(initial.jacobian, initial.density)
    jacobian = initial_jacobian + over_time(steps.jacobian, steps.density)
    start = views.join([first_starts, constant(0.0, later.shape)], time_axis)
    return StandardForm(value, density, jacobian, start, initial.guards + steps.guards)
