"""A distribution of single numbers, as functions from a value's expression to others."""

import warnings
from abc import ABC, abstractmethod
from collections.abc import Callable

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pytensor.tensor import TensorVariable

from ppmle.algebra.arithmetic import apply, where
from ppmle.algebra.node import Node, constant
from ppmle.algebra.views import broadcast
from ppmle.reader.compat import no_compiler
from ppmle.reader.families.continuous import CONTINUOUS
from ppmle.reader.families.discrete import DISCRETE
from ppmle.reader.families.family import Formulas, Tails, by_sign, from_small_tails, log_difference
from ppmle.reader.pytensor_ops import op_name
from ppmle.reader.tracing import Tracer

_FAMILIES = CONTINUOUS | DISCRETE


class Univariate(ABC):
    """Its parameters' conditions go to the ``checks`` of the tracer that it was made with.

    Attributes
    ----------
    spacing
        1 if the values are integers and otherwise 0, so that P(Y ≥ y) is P(Y > y - spacing).
    is_corrected
        Whether its density is written here, at least in part, and is not simply PyMC's.
    """

    spacing: float
    is_corrected = True

    @abstractmethod
    def log_density(self, y: Node) -> Node:
        """Return the log-density, or the log-probability."""

    @abstractmethod
    def tails(self, y: Node) -> Tails:
        """Return both tails, or raise ``NotImplementedError``."""

    def log_mass(self, lower: Node, upper: Node) -> Node:
        """Return log P(lower ≤ Y ≤ upper). Either limit may be infinite."""
        if lower.number == -np.inf:
            return constant(0.0) if upper.number == np.inf else self.tails(upper).lower
        low = self.tails(lower - self.spacing)
        if upper.number == np.inf:
            return low.upper
        high = self.tails(upper)
        # Subtract the tails on the side where both are small.
        return by_sign(
            low.lower - low.upper,
            log_difference(high.lower, low.lower),
            log_difference(low.upper, high.upper),
        )


def derived_by_pymc(
    function: Callable[..., TensorVariable], rv: TensorVariable, y: Node, tracer: Tracer
) -> Node:
    """Trace ``pm.logp``, or one of its siblings, at the value ``y``."""
    if y.shape == tracer.shape(rv):
        value = rv.type()
    else:
        value = pt.tensor(dtype=rv.dtype, shape=[1 if n == 1 else None for n in y.shape])
    tracer.known[value] = y
    with no_compiler():
        warnings.simplefilter("ignore", UserWarning)  # of random variables used only for shapes
        graph = function(rv, value)
    return tracer(graph)


class Plain(Univariate):
    """A distribution that wraps no other: one of the families, or whatever PyMC can derive."""

    def __init__(self, rv: TensorVariable, tracer: Tracer) -> None:
        self.rv = rv
        self.tracer = tracer
        name = op_name(rv.owner.op)
        self.family = _FAMILIES.get(name, Formulas())
        self.spacing = float(not rv.dtype.startswith("float"))
        self.is_corrected = self.family.density is not None
        self._has_atoms = name in DISCRETE

    def _parameters(self) -> list[Node]:
        own = self.rv.owner.op.dist_params(self.rv.owner)
        return [self.tracer(x) for x in self.family.parameters(*own)]

    def log_density(self, y: Node) -> Node:
        theirs = derived_by_pymc(pm.logp, self.rv, y, self.tracer)  # which also has the checks
        if self.family.density is None:
            return theirs
        return broadcast(self.family.density(y, *self._parameters()), theirs.shape)

    def tails(self, y: Node) -> Tails:
        if self.family.tails is None:
            return self._derived_tails(y)
        parameters = self._parameters()
        least, greatest = self.family.support(*parameters)
        inside = self.family.tails(apply("floor", y) if self.spacing else y, *parameters)
        is_below = apply("gt" if self._has_atoms else "ge", least, y)
        is_above = apply("ge", y, greatest)
        return Tails(
            where(is_below, -np.inf, where(is_above, 0.0, inside.lower)),
            where(is_above, -np.inf, where(is_below, 0.0, inside.upper)),
        )

    def _derived_tails(self, y: Node) -> Tails:
        y = broadcast(y, np.broadcast_shapes(y.shape, self.tracer.shape(self.rv)))
        lower, upper = (
            derived_by_pymc(f, self.rv, y, self.tracer) for f in (pm.logcdf, pm.logccdf)
        )
        lower, upper = from_small_tails(lower, upper)
        is_below = apply("eq", y, -np.inf)
        is_above = apply("eq", y, np.inf)
        return Tails(
            where(is_below, -np.inf, where(is_above, 0.0, lower)),
            where(is_above, -np.inf, where(is_below, 0.0, upper)),
        )
