"""A latent ``pm.ICAR``, in a non-centred form that stays sparse.

PyMC's density has a term in the sum of all the areas, which ties every pair together. So the mean
gets a coordinate of its own, and the rest is written in a basis that sums to zero:

    x = sigma × B s + zero_sum_stdev × z.

B has a column for each edge of a spanning tree, with 1 at the child and -1 at the parent. An area
then reads only the edges that meet it. Where the graph has several parts, the differences between
their means are further coordinates, whose density is flat, as it is in PyMC.
"""

import numpy as np

from ppmle.algebra.arithmetic import apply
from ppmle.algebra.node import Node, constant
from ppmle.algebra.passes.guards import conditions
from ppmle.algebra.primitives.tails import HALF_LOG_TWO_PI
from ppmle.algebra.reductions import scalar_total
from ppmle.algebra.views import reshape, scatter, take
from ppmle.errors import ModelError
from ppmle.reader.families.adjacency import Adjacency
from ppmle.reader.latent.standard import StandardForm
from ppmle.reader.pytensor_ops import op_name
from ppmle.reader.spec import Variable
from ppmle.reader.terms import Known
from ppmle.reader.tracing import trace


def standardise_areas(variable: Variable, z: Node, known: Known) -> StandardForm | None:
    """Return the form of one ICAR field, or None if the variable is anything else."""
    rv = variable.rv
    if op_name(rv.owner.op) != "ICARRV" or z.ndim != 1:
        return None
    graphs = rv.owner.op.dist_params(rv.owner)
    matrix, sigma, mean_sd = (trace(variable.name, x, known)[0] for x in graphs)
    graph = Adjacency(matrix.value)
    sigma = reshape(sigma, ())
    mean_sd = reshape(mean_sd, ())
    if graph.parts > 1 and not sigma.symbols:
        raise ModelError(
            f"The areas of {variable.name} form {graph.parts} separate parts, whose means have no "
            "distribution, so a scale that multiplies them has no likelihood. Join each island to "
            "its nearest neighbour, or pass the scale to pm.ICAR as sigma=."
        )

    edges = graph.size - graph.parts
    children, parents = graph.spanning_forest()
    field = _differences(take(z, np.arange(edges)), children, parents, graph.size)
    mean = take(z, edges)
    value = sigma * field + mean_sd * mean
    log_sizes = np.log(graph.part_sizes).sum()  # log det B'B
    flat_jacobian = 0.0
    if graph.parts > 1:
        later = np.arange(1, graph.parts)
        totals = _differences(take(z, edges + later), later, later - 1, graph.parts)
        value = value + take(totals / graph.part_sizes, graph.part)
        flat_jacobian = (np.log(graph.size) - log_sizes) / 2

    first, second = (take(field, each) for each in graph.pairs)
    squares = scalar_total(apply("square", first - second)) + apply("square", mean)
    normaliser = (graph.log_determinant + log_sizes) / 2 - (edges + 1) * HALF_LOG_TWO_PI
    jacobian = edges * apply("log", sigma) + apply("log", mean_sd * np.sqrt(graph.size))
    return StandardForm(
        value,
        density=normaliser + flat_jacobian - 0.5 * squares,
        jacobian=jacobian + constant(log_sizes / 2 + flat_jacobian),
        guards=tuple(conditions(variable.name, apply("ge", sigma, 0.0))),
    )


def _differences(flows: Node, into: np.ndarray, out_of: np.ndarray, size: int) -> Node:
    """Return what each of ``size`` places gains from flows between them. The gains sum to zero."""
    return scatter(flows, into, (size,)) - scatter(flows, out_of, (size,))
