"""Runs a NumPyro model: on numbers, and on JAX's tracers to learn what its sites depend on."""

import inspect
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import jax
import numpy as np
from numpyro import handlers
from numpyro.infer import init_to_feasible
from numpyro.infer.util import log_density

from ppmle.errors import InputError, ModelError, PpmleError

Sites = Mapping[str, Mapping[str, Any]]


class NumpyroCall:
    """A model with its arguments. ``data`` are those of them that are arrays of numbers."""

    def __init__(self, model: Callable[..., Any], args: Sequence[Any], kwargs: Any) -> None:
        try:
            self._bound = inspect.signature(model).bind(*args, **kwargs)
        except (TypeError, ValueError) as error:
            raise InputError(f"Expected a NumPyro model and its arguments: {error}.") from None
        self._model = model
        arguments = self._bound.arguments
        arguments |= {name: jax.tree.map(_widened, x) for name, x in arguments.items()}
        self.data = {
            name: np.asarray(x)
            for name, x in arguments.items()
            if isinstance(x, np.ndarray | jax.Array) and x.ndim and x.dtype.kind in "fi"
        }

    def _with(self, data: Mapping[str, Any]) -> Callable[[], Any]:
        bound = inspect.BoundArguments(self._bound.signature, self._bound.arguments | dict(data))
        return lambda: handlers.seed(self._model, 0)(*bound.args, **bound.kwargs)

    def first_run(self) -> Sites:
        """Return the sites at some point of the support."""
        try:
            feasible = handlers.substitute(self._with({}), substitute_fn=init_to_feasible)
            return handlers.trace(feasible).get_trace()
        except PpmleError:
            raise
        except Exception as error:
            cause = next(iter(str(error).splitlines()), "")
            raise ModelError(
                f"The model fails in NumPyro: {type(error).__name__}: {cause}"
            ) from error

    def sites(self, point: Mapping[str, Any], data: Mapping[str, Any]) -> Sites:
        """Return the sites at these latent values, with some of the data replaced."""
        return handlers.trace(handlers.substitute(self._with(data), data=point)).get_trace()

    def log_density(self, point: Mapping[str, Any]) -> float:
        values = {name: jax.numpy.asarray(x) for name, x in point.items()}
        return float(log_density(self._with({}), (), {}, values)[0])


def _widened(x: Any) -> Any:
    """Return an array in double precision, and anything else as it is."""
    if not hasattr(x, "__array__") or not hasattr(x, "shape"):
        return x
    numbers = np.asarray(x)
    dtype = {"f": "float64", "i": "int64", "u": "int64"}.get(numbers.dtype.kind)
    if dtype is None:
        return x
    return jax.numpy.asarray(numbers, dtype) if isinstance(x, jax.Array) else numbers.astype(dtype)
