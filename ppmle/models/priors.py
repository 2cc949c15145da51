"""The parameters of a catalogue model: a default prior for each, or the user's own.

A default prior covers the parameter's whole natural range, since maximum likelihood keeps a
prior's support. It is wide, and centred on a rough estimate: PyMC starts at a prior's mean, so
the model needs no ``initval``, which ``pm.do``, ``pm.observe`` and ``Model.copy`` refuse.
"""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import numpy as np
import pymc as pm
from pymc.distributions.distribution import SymbolicRandomVariable
from pymc.distributions.shape_utils import change_dist_size
from pytensor.tensor import TensorVariable
from pytensor.tensor.random.op import RandomVariable

from ppmle.errors import InputError

Priors = Mapping[str, TensorVariable] | None
"""Priors by parameter name, each an unnamed distribution such as ``pm.HalfNormal.dist(5)``."""


class Declaration:
    """A model being declared. Each method adds a parameter to it and returns the variable."""

    def __init__(self, model: pm.Model, priors: Mapping[str, TensorVariable]) -> None:
        self.model = model
        self._priors = priors

    def real(self, name: str, guess: Any, scale: Any, **kwargs: Any) -> TensorVariable:
        """Any real number; by default Normal(guess, 2.5 scale)."""
        default = pm.Normal.dist(np.asarray(guess, float), np.asarray(2.5 * scale, float))
        return self.parameter(name, default, **kwargs)

    def positive(self, name: str, guess: float, **kwargs: Any) -> TensorVariable:
        """A positive number; by default exponential with mean ``guess``."""
        rate = 1 / guess if 1e-307 < guess < np.inf else 1.0
        return self.parameter(name, pm.Exponential.dist(np.asarray(rate, float)), **kwargs)

    def probability(self, name: str, **kwargs: Any) -> TensorVariable:
        """A number between 0 and 1; by default uniform."""
        return self.parameter(name, pm.Uniform.dist(0.0, 1.0), **kwargs)

    def parameter(
        self, name: str, default: TensorVariable, dims: str | None = None, **kwargs: Any
    ) -> TensorVariable:
        """A parameter whose prior is ``default``, unless the user gave another."""
        prior = self._priors.get(name, default)
        op = getattr(getattr(prior, "owner", None), "op", None)
        if not isinstance(op, RandomVariable | SymbolicRandomVariable):
            raise InputError(
                f"The prior of {name!r} must be an unnamed PyMC distribution, such as "
                f"pm.HalfNormal.dist(5), not {prior!r}."
            )
        shape = (len(self.model.coords[dims]),) if dims else ()
        given = prior.type.shape
        if len(given) > len(shape) or any(n not in (None, 1, *shape) for n in given):
            raise InputError(f"The prior of {name!r} has shape {given}, but it needs {shape}.")
        # Resizing also copies, so one distribution can serve several parameters or models.
        copy = change_dist_size(prior, shape[: len(shape) - op.ndim_supp])
        return self.model.register_rv(copy, name, dims=dims and (dims,), **kwargs)


@contextmanager
def declare(priors: Priors, **coords: Any) -> Iterator[Declaration]:
    """Open a new model, and refuse at the end any prior that no parameter has used."""
    if not isinstance(priors, Mapping | None):
        raise InputError(
            "priors must map parameter names to distributions, as in "
            f"{{'sigma': pm.HalfNormal.dist(5)}}, not {priors!r}."
        )
    with pm.Model(coords=coords, model=None) as model:
        yield Declaration(model, priors or {})
    names = [variable.name for variable in model.free_RVs]
    for name in priors or {}:
        if name not in names:
            raise InputError(f"priors names {name!r}, but the parameters are {', '.join(names)}.")
