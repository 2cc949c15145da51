"""The design of the coefficients: whether they can be integrated out, and in what basis."""

from collections.abc import Sequence

import numpy as np

from ppmle.algebra import views
from ppmle.algebra.derivatives import forward
from ppmle.algebra.node import Node, symbol, walk
from ppmle.algebra.program import evaluate
from ppmle.algebra.rebuilding import substitute
from ppmle.core.layout import Layout
from ppmle.core.likelihood import Array
from ppmle.core.wording import listed
from ppmle.errors import ModelError
from ppmle.reader.coordinates import TracedCoordinates
from ppmle.reader.restricted.predictors import Predictor
from ppmle.reader.spec import Spec
from ppmle.reader.terms import data_values

_MOST_NUMBERS = 20_000_000  # in a design that is formed whole: 160 MB
# What is left of a column of length one, once those before it are projected out.
_DEPENDENT = 1e-10  # this is rounding error
_NEARLY_DEPENDENT = 1e-3  # X'X loses the square of this, which begins to show in a derivative


def integration_basis(
    spec: Spec, coordinates: TracedCoordinates, predictors: Sequence[Predictor], marks: Array
) -> Array | None:
    """Return a triangular T (k, k) that makes the design XT orthonormal; None if X will serve.

    Raises
    ------
    ModelError
        If the columns of X are dependent, since the integral is then infinite.
    """
    count = int(marks.sum())
    nodes = [_in_counted_rows(spec, each) for each in predictors]
    if sum(node.size for node in nodes) * count > _MOST_NUMBERS:
        return None
    design = _design(spec, views.concat(nodes), coordinates.symbol, marks)
    if not np.isfinite(design).all():
        return None  # the screening of the data names the cause
    norms = np.linalg.norm(design, axis=0)
    norms = np.where(norms > 0, norms, 1.0)
    triangle = np.zeros((count, count))
    found = np.asarray(np.linalg.qr(design / norms, "r"))
    triangle[: len(found)] = found
    left = np.abs(triangle.diagonal())
    if left.min() < _DEPENDENT:
        first = np.flatnonzero(marks)[(left < _DEPENDENT).argmax()]
        (label,) = coordinate_labels(spec, coordinates, [first])
        raise ModelError(
            f"REML needs coefficients that the data can tell apart, but the column of {label} is "
            "zero, or a combination of those before it. Leave it out, or hold it with fixed=."
        )
    if left.min() > _NEARLY_DEPENDENT:
        return None
    return np.linalg.inv(triangle) / norms[:, None]


def coordinate_labels(
    spec: Spec, coordinates: TracedCoordinates, positions: Sequence[int]
) -> list[str]:
    """Name the element of each of some coordinates, or its variable if it has no single one."""
    labels = []
    for j in positions:
        block = coordinates.block_at(j)
        if block.elements is None:
            labels.append(block.name)
        else:
            variable = next(each for each in spec.parameters if each.name == block.name)
            own = Layout.of([variable], spec.coords).labels
            labels.append(own[block.elements[j - block.span.start]])
    return labels


def coefficient_names(spec: Spec, coordinates: TracedCoordinates, marks: Array) -> str:
    """List the variables that are all coefficients, and the elements of those that are in part."""
    names = []
    for block in coordinates.blocks.values():
        own = marks[block.span]
        if own.size and own.all():
            names.append(block.name)
        elif own.any():
            names += coordinate_labels(spec, coordinates, block.span.start + np.flatnonzero(own))
    return listed(list(dict.fromkeys(names)))


def _in_counted_rows(spec: Spec, predictor: Predictor) -> Node:
    """Return a predictor without the values that are missing or have no weight, if it can be."""
    node = predictor.node
    observed = next((each for each in spec.observed if each.name == predictor.name), None)
    if observed is None or node.shape != observed.values.shape:
        return node
    counts = np.repeat(observed.frequencies.ravel(), node.size // observed.frequencies.size)
    is_counted = counts > 0
    if observed.present is not None:
        is_counted &= observed.present.ravel()
    return views.take(node, np.flatnonzero(is_counted))


def _design(spec: Spec, node: Node, u: Node, marks: Array) -> Array:
    """Return the derivatives (size, k) of a flat expression in the k marked coordinates."""
    count = int(marks.sum())
    coefficients = symbol("coefficients", (count,))
    step = symbol("coefficients step", (count,))
    (separated,) = with_coefficients([node], u, marks, coefficients)
    (slope,) = forward([separated], {coefficients: step})
    values = {x: np.ones(x.shape) for x in walk([slope]) if x.op == "symbol"}
    columns = evaluate([slope], values | data_values(spec) | {step: np.eye(count)})[0]
    return np.broadcast_to(columns, (count, node.size)).T


def with_coefficients(nodes: Sequence[Node], u: Node, marks: Array, values: Node) -> list[Node]:
    """Return the expressions with ``values`` (k,) in place of the marked coordinates."""
    others = np.flatnonzero(~marks)
    order = np.argsort(np.r_[others, np.flatnonzero(marks)])
    joined = views.concat([views.take(u, others), values])
    return substitute(nodes, {u: views.take(joined, order)})
