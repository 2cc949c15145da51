"""Draws a model's observed variables at given values of its parameters, a batch at a time."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from pymc.distributions.custom import CustomSymbolicDistRV
from pymc.distributions.shape_utils import change_dist_size
from pytensor.graph.replace import graph_replace
from pytensor.graph.traversal import ancestors, toposort
from pytensor.tensor import TensorVariable

from ppmle.algebra.node import Node, Shape, constant, symbol
from ppmle.algebra.program import Program
from ppmle.core.likelihood import Array
from ppmle.errors import InputError, ModelError, PpmleError
from ppmle.reader.drawing.lags import refuse_lagged_covariates
from ppmle.reader.drawing.random_ops import STREAM, Sampler, Stream
from ppmle.reader.pytensor_ops import is_numeric
from ppmle.reader.spec import Observed, Spec, Variable


class Simulator:
    """The model as a generator of data. Nothing is compiled, and threads may share one.

    Parameters
    ----------
    spec
        The model.
    data
        Other values for some ``pm.Data`` containers. Where one changes length, so do the observed
        variables that had that length.
    given
        Latent variables whose values come with the point. The others are drawn afresh.
    also
        Latent variables or Deterministics to return beside the observed variables.

    Attributes
    ----------
    shapes
        The shape of one draw of each variable that is returned.
    """

    def __init__(
        self,
        spec: Spec,
        data: Mapping[str, Any] | None = None,
        *,
        given: Sequence[Variable] = (),
        also: Sequence[Variable] = (),
    ) -> None:
        if spec.potentials:
            raise ModelError(
                f"The Potential {spec.potentials[0].name} is part of the likelihood, and nothing "
                "can be drawn from a Potential. Write it as an observed CustomDist with a random=."
            )
        refuse_lagged_covariates(spec)
        known = {variable.rv: constant(value) for variable, value in spec.fixed}
        self._inputs: dict[str, Node] = {}
        for variable in (*spec.parameters, *given):
            self._inputs[variable.name] = symbol(f"given {variable.name}", variable.shape)
            known[variable.rv] = self._inputs[variable.name]
        replaced, new_lengths = _new_data(spec, data or {})
        sampler = Sampler(known | replaced)

        draws: dict[str, Node] = {}
        wanted: list[Observed | Variable] = [*spec.observed, *also]
        for each in wanted:
            try:
                if isinstance(each, Observed) and new_lengths:
                    sampler.known[each.rv] = sampler(_sized_for_data(each, new_lengths, replaced))
                draws[each.name] = sampler(each.rv)
            except PpmleError:
                raise
            except (ValueError, IndexError, AssertionError) as error:
                kind = InputError if data else ModelError
                raise kind(f"The shapes in {each.name} do not fit together: {error}") from None
        self.shapes = {name: draw.shape for name, draw in draws.items()}
        self._program = Program(list(draws.values()), [STREAM, *self._inputs.values()])

    def draw(
        self, point: Mapping[str, Any], count: int, rng: np.random.Generator
    ) -> dict[str, Array]:
        """Draw independent data sets.

        Rows that are missing in the model's own data are drawn like any other, and weights play no
        part.

        Parameters
        ----------
        point
            A value for every parameter, on the declared scale. A value with a leading axis of
            length ``count`` gives each data set its own.
        count
            The number of data sets.
        rng
            The source of random numbers.

        Returns
        -------
        dict of arrays
            The draws of each variable by name, as read-only floats of shape (count, ...).
        """
        values = [np.asarray(point[name], float) for name in self._inputs]
        names = ", ".join(self.shapes)
        try:
            results = self._program(Stream(rng, count), *values)
        except NotImplementedError as error:
            raise ModelError(f"{names} cannot be drawn from: {error}") from None
        except ModelError:
            raise
        except (ValueError, OverflowError) as error:
            raise InputError(f"{names} cannot be drawn at these values: {error}") from None
        return {
            name: np.broadcast_to(np.asarray(x, float), (count, *shape))
            for (name, shape), x in zip(self.shapes.items(), results)
        }


def _new_data(
    spec: Spec, data: Mapping[str, Any]
) -> tuple[dict[TensorVariable, Node], dict[int, int]]:
    """Check new values for ``pm.Data`` containers, and see which lengths they change.

    Returns
    -------
    replaced
        The new value of each container, and of the length of each dimension that changes with them.
    new_lengths
        The new length for each old one that has changed.
    """
    replaced = {}
    new_lengths: dict[int, int] = {}
    for name, value in data.items():
        if name not in spec.data:
            raise InputError(f"The model has no pm.Data named {name!r}; it has {list(spec.data)}.")
        container = spec.data[name]
        old = Sampler({})(container)
        new = np.array(value, float)
        if new.ndim != old.ndim:
            raise InputError(f"{name} needs {old.ndim} axes, but its new value has {new.ndim}.")
        replaced[container] = constant(new)
        for before, after in zip(old.shape, new.shape):
            if before == after:
                continue
            agreed = new_lengths.setdefault(before, after)
            if agreed != after:
                raise InputError(f"{name} has length {after}, and other data {agreed}.")
    for observed in spec.observed:
        for dim, length in zip(observed.dims, observed.values.shape):
            if length in new_lengths and dim in spec.lengths:
                replaced[spec.lengths[dim]] = constant(new_lengths[length])
    return replaced, new_lengths


def _sized_for_data(
    observed: Observed, new_lengths: Mapping[int, int], replaced: Mapping[TensorVariable, Node]
) -> TensorVariable:
    """Return the variable with as many rows as the new data that it depends on."""
    old = observed.row_shape
    new = tuple(new_lengths.get(length, length) for length in old)
    if new == old or replaced.keys().isdisjoint(ancestors([observed.rv])):
        return observed.rv
    return with_size(observed.rv, new)


def with_size(rv: TensorVariable, size: Shape) -> TensorVariable:
    """Return a random variable with another size, and the same parents.

    PyMC resizes a symbolic ``CustomDist`` with the parameters that it was declared with. Those
    belong to the user's model and not to our copy of it, so they are put back.
    """
    # Each CustomDist has a class of its own, by which its resized node can be recognised.
    originals = {
        type(node.op): node for node in toposort([rv]) if isinstance(node.op, CustomSymbolicDistRV)
    }
    resized = change_dist_size(rv, size)
    restored = {}
    for node in toposort([resized]):
        original = originals.get(type(node.op))
        if original is None:
            continue
        for new, old in zip(node.inputs[1:], original.inputs[1:]):  # the first is the size
            if new is not old and is_numeric(new):
                restored[new] = old
    if not restored:
        return resized
    return graph_replace(resized, restored, strict=False)
