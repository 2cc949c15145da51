"""Latent random walks and autoregressions, in a non-centred form that stays sparse.

A series is its path with no innovations, plus the scale times a series w whose innovations are
standard. The coordinates are the first values and w itself, not w's innovations: each observation
then reads a few of them, and a scale of zero can still be evaluated.
"""

from dataclasses import replace
from typing import Any

import numpy as np

from ppmle.algebra import views
from ppmle.algebra.node import Node, constant
from ppmle.algebra.reductions import matmul, total
from ppmle.reader.densities import trace
from ppmle.reader.latent.standard import AFFINE, Standard, normal, standardise
from ppmle.reader.observations import event_axes
from ppmle.reader.spec import Variable
from ppmle.reader.supports import natural_transform
from ppmle.reader.terms import Known


def standardise_series(
    variable: Variable, z: Node, known: Known, moving: frozenset[str]
) -> Standard | None:
    """Return a series' non-centred form, or None if the variable has none."""
    kind, inputs = type(variable.rv.owner.op).__name__, variable.rv.owner.inputs
    if kind == "RandomWalkRV" and type(inputs[1].owner.op).__name__ in AFFINE:
        make, first = _walk, inputs[0]
    elif kind == "AutoRegressiveRV":
        make, first = _autoregression, inputs[2]
    else:
        return None
    if event_axes(first) and natural_transform(first) is not None:
        return None  # its first value has fewer coordinates than elements

    def part(rv: Any, coordinates: Node) -> Standard:
        own = replace(variable, rv=rv, shape=coordinates.shape)
        return standardise(own, coordinates, known, moving)

    return make(variable, z, known, part)


def _joined(head: Standard, tail: Standard, rest: Node, axis: int) -> Standard:
    """Put the first values before the ``rest``, along the time axis."""
    shape = list(rest.shape)
    shape[axis] = head.value.shape[axis]

    def summed(x: Node, like: Node) -> Node:
        x = views.broadcast(x, like.shape)
        if x.ndim <= axis:  # the first values are one multivariate draw
            return x
        return views.reshape(total(x, [axis]), x.shape[:axis])

    first, start = (views.broadcast(x, tuple(shape)) for x in (head.value, head.start))
    return Standard(
        views.join([first, rest], axis),
        summed(head.density, head.density) + summed(tail.density, tail.density),
        summed(head.jacobian, head.density) + summed(tail.jacobian, tail.density),
        views.join([start, constant(0.0, rest.shape)], axis),
        head.guards + tail.guards,
    )


def _walk(variable: Variable, z: Node, known: Known, part: Any) -> Standard:
    first, step = variable.rv.owner.inputs[:2]
    axis = z.ndim - event_axes(variable.rv)

    def time_first(x: Node) -> Node:
        return views.transpose(x, [axis, *(k for k in range(x.ndim) if k != axis)])

    def time_back(x: Node, like: Node) -> Node:
        x = views.broadcast(x, like.shape)
        return views.transpose(x, [*range(1, axis + 1), 0, *range(axis + 1, x.ndim)])

    def restored(made: Standard, like: Node) -> Standard:
        value, start = (time_back(x, like) for x in (made.value, made.start))
        density, jacobian = (time_back(x, made.density) for x in (made.density, made.jacobian))
        return Standard(value, density, jacobian, start, made.guards)

    origin, w = (views.subscript(time_first(z), span) for span in (np.s_[:1], np.s_[1:]))
    before = views.join([constant(0.0, origin.shape), views.subscript(w, np.s_[:-1])], 0)
    head, steps = part(first, origin), part(step, w - before)
    elapsed = np.arange(w.shape[0]).reshape((-1,) + (1,) * (w.ndim - 1))
    rest = head.value + elapsed * part(step, constant(0.0, w.shape)).value + part(step, w).value
    return _joined(restored(head, origin), restored(steps, w), time_back(rest, w), axis)


def _autoregression(variable: Variable, z: Node, known: Known, part: Any) -> Standard:
    op, inputs = variable.rv.owner.op, variable.rv.owner.inputs
    order, batch = op.ar_order, z.shape[:-1]
    rho, sigma = (trace(variable.name, x, known)[0] for x in inputs[:2])
    skip = int(op.constant_term)
    lags = views.subscript(rho, np.s_[..., skip : skip + order])
    level = views.subscript(rho, np.s_[..., :1]) if skip else constant(0.0)
    head, w = (
        part(inputs[2], views.subscript(z, np.s_[..., :order])),
        views.subscript(z, np.s_[..., order:]),
    )
    padded, innovations = views.join([constant(0.0, (*batch, order)), w], -1), w
    for lag in range(order):
        earlier = views.subscript(padded, np.s_[..., order - lag - 1 : -lag - 1])
        innovations = innovations - views.subscript(lags, np.s_[..., lag : lag + 1]) * earlier
    scale = views.reshape(sigma, (*sigma.shape, 1))
    newest_first = views.subscript(views.broadcast(head.value, (*batch, order)), np.s_[..., ::-1])
    state = views.join([newest_first, views.broadcast(level, (*batch, 1))], -1)
    path = total(_responses(lags, w.shape[-1]) * views.reshape(state, (*batch, 1, order + 1)), [-1])
    tail = normal(variable, innovations, known, constant(0.0), scale)
    return _joined(head, tail, views.reshape(path, w.shape) + scale * w, len(batch))


def _responses(lags: Node, steps: int) -> Node:
    """Return each later value's slope in the last values and the constant (..., steps, order + 1).

    These are the first rows of the powers of the companion matrix, found by doubling.
    """
    *batch, order = lags.shape
    rows = views.reshape(views.join([lags, constant(1.0, (*batch, 1))], -1), (*batch, 1, order + 1))
    shift = np.eye(order + 1)[[*range(order - 1), order]]
    power = views.join([rows, constant(shift, (*batch, order, order + 1))], -2)
    while (count := rows.shape[-2]) < steps:
        needed = views.subscript(rows, np.s_[..., : min(count, steps - count), :])
        rows, power = views.join([rows, matmul(needed, power)], -2), matmul(power, power)
    return rows
