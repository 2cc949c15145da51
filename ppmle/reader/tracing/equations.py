"""Translates ``pm.ode.DifferentialEquation`` onto the algebra's own solver."""

from pytensor.graph.basic import Apply

from ppmle.algebra.loops.systems import solve_equation
from ppmle.algebra.node import Node
from ppmle.algebra.views import reshape
from ppmle.errors import ModelError
from ppmle.reader.pytensor_ops import equation_graph
from ppmle.reader.tracing import opaque
from ppmle.reader.tracing.tracer import Tracer, translates


@translates("DifferentialEquation")
def _equation(tracer: Tracer, node: Apply, y0: Node, theta: Node) -> list[Node] | None:
    op = node.op
    if (y0.size, theta.size) != (op.n_states, op.n_theta):
        raise ModelError(
            f"A DifferentialEquation has n_states={op.n_states} and n_theta={op.n_theta}, but y0 "
            f"has {y0.size} values and theta {theta.size}."
        )
    inputs, graph = equation_graph(op)

    def slope(*values: Node) -> Node:
        return reshape(Tracer(dict(zip(inputs, values)))(graph), y0.shape)

    solution = solve_equation(slope, y0, theta, [op.t0, *op.times])
    if solution is None:
        return None
    # The second output is the sensitivities, which PyMC computes if a model should read them.
    return [solution, opaque.translate(tracer, node, y0, theta)[1]]
