"""Draws a model's observed variables at given values of its parameters, a batch at a time."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from pymc.distributions.custom import CustomSymbolicDistRV
from pymc.distributions.shape_utils import change_dist_size
from pytensor.graph.replace import graph_replace
from pytensor.graph.traversal import ancestors, graph_inputs, toposort

from ppmle.algebra.node import constant, symbol
from ppmle.algebra.program import Program
from ppmle.errors import InputError, ModelError, PpmleError
from ppmle.reader.drawing.random_ops import STREAM, Sampler, Stream
from ppmle.reader.observations import term_shape
from ppmle.reader.spec import Observed, Spec, Variable

Array = np.ndarray

_LAGS = 8


class Simulator:
    """The model as a generator of data. Nothing is compiled, and threads may share one.

    Parameters
    ----------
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
        self._inputs = {
            v.name: symbol(f"given {v.name}", v.shape) for v in (*spec.parameters, *given)
        }
        known = {variable.rv: constant(value) for variable, value in spec.fixed}
        known.update({v.rv: self._inputs[v.name] for v in (*spec.parameters, *given)})
        replaced, lengths = _new_data(spec, data or {})
        sampler, nodes = Sampler({**known, **replaced}), {}
        wanted: list[Observed | Variable] = [*spec.observed, *also]
        for variable in wanted:
            try:
                if isinstance(variable, Observed) and lengths:
                    sampler.known[variable.rv] = sampler(_stretched(variable, lengths, replaced))
                nodes[variable.name] = sampler(variable.rv)
            except (ValueError, IndexError, AssertionError) as error:
                if isinstance(error, PpmleError):
                    raise
                kind = InputError if data else ModelError
                raise kind(f"The shapes in {variable.name} do not fit together: {error}") from None
        self.shapes = {name: node.shape for name, node in nodes.items()}
        self._program = Program(list(nodes.values()), [STREAM, *self._inputs.values()])

    def draw(
        self, point: Mapping[str, Any], count: int, rng: np.random.Generator
    ) -> dict[str, Array]:
        """Return ``count`` independent data sets, by name, as floats of shape (count, ...).

        ``point`` has a value for every parameter, on the declared scale. A value with a leading
        axis of length ``count`` gives each data set its own. Rows that are missing in the model's
        own data are drawn like any other, and weights play no part.
        """
        values = [np.asarray(point[name], float) for name in self._inputs]
        names = ", ".join(self.shapes)
        try:
            results = self._program(Stream(rng, count), *values)
        except NotImplementedError as error:
            raise ModelError(f"{names} cannot be drawn from: {error}") from None
        except (ValueError, OverflowError) as error:
            if isinstance(error, ModelError):
                raise
            raise InputError(f"{names} cannot be drawn at these values: {error}") from None
        return {
            name: np.broadcast_to(np.asarray(x, float), (count, *shape))
            for (name, shape), x in zip(self.shapes.items(), results)
        }


def _new_data(spec: Spec, data: Mapping[str, Any]) -> tuple[dict[Any, Any], dict[int, int]]:
    """Return the containers' new values, and the new length for each length that has changed."""
    replaced, lengths = {}, dict[int, int]()
    for name, value in data.items():
        if name not in spec.data:
            raise InputError(f"The model has no pm.Data named {name!r}; it has {list(spec.data)}.")
        old, new = Sampler({})(spec.data[name]), np.array(value, float)
        if new.ndim != old.ndim:
            raise InputError(f"{name} needs {old.ndim} axes, but its new value has {new.ndim}.")
        replaced[spec.data[name]] = constant(new)
        for before, after in zip(old.shape, new.shape):
            if before != after and lengths.setdefault(before, after) != after:
                raise InputError(f"{name} has length {after}, and other data {lengths[before]}.")
    for observed in spec.observed:
        for dim, length in zip(observed.dims, observed.values.shape):
            if length in lengths and dim in spec.lengths:
                replaced[spec.lengths[dim]] = constant(lengths[length])
    return replaced, lengths


def _stretched(observed: Observed, lengths: Mapping[int, int], replaced: Mapping[Any, Any]) -> Any:
    """Return the variable with as many rows as the new data that it depends on."""
    old = term_shape(observed)
    new = tuple(lengths.get(length, length) for length in old)
    if new == old or replaced.keys().isdisjoint(ancestors([observed.rv])):
        return observed.rv
    return with_size(observed.rv, new)


def with_size(rv: Any, size: tuple[int, ...]) -> Any:
    """Return a random variable with another size, and the same parents.

    PyMC resizes a symbolic ``CustomDist`` with the parameters that it was declared with. Those
    belong to the user's model and not to our copy of it, so they are put back.
    """
    before = {type(n.op): n for n in toposort([rv]) if isinstance(n.op, CustomSymbolicDistRV)}
    sized = change_dist_size(rv, size)
    strangers = {
        new: old
        for node in toposort([sized])
        if type(node.op) in before
        for new, old in zip(node.inputs[1:], before[type(node.op)].inputs[1:])
        if new is not old and hasattr(new.type, "dtype")
    }
    return graph_replace(sized, strangers, strict=False) if strangers else sized


def lagged_covariate(spec: Spec) -> str | None:
    """Name an observed series whose own past is among its covariates, which no draw changes."""
    for observed in spec.observed:
        y = observed.values
        if y.ndim != 1 or len(y) < 2 * _LAGS or np.allclose(np.diff(y, 2), 0):
            continue
        for root in graph_inputs(observed.rv.owner.inputs):
            x = root.data if hasattr(root, "data") else getattr(root, "get_value", tuple)()
            if not isinstance(x, np.ndarray) or x.ndim not in (1, 2) or len(x) < len(y):
                continue
            x = x.reshape(len(x), -1)[: len(y)].T
            x = x[(x != y).any(1)]  # the data themselves, in a container, may set the shape
            if any((x[:, lag:] == y[:-lag]).all(1).any() for lag in range(1, _LAGS)):
                return observed.name
    return None
