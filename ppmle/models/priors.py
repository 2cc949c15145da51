"""The parameters of a catalogue model: a default prior for each, or the user's own.

A default prior covers the parameter's whole natural range, since maximum likelihood keeps a
prior's support. It is wide, and centred on a rough estimate: PyMC starts at a prior's mean, so
the model needs no ``initval``, which ``pm.do``, ``pm.observe`` and ``Model.copy`` refuse.
"""

from collections.abc import Hashable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np
import pymc as pm
from numpy.typing import ArrayLike
from pymc.distributions.distribution import SymbolicRandomVariable
from pymc.distributions.shape_utils import change_dist_size
from pytensor.tensor import TensorVariable
from pytensor.tensor.random.op import RandomVariable

from ppmle.errors import InputError

Priors = Mapping[str, TensorVariable] | None
"""Priors by parameter name, each an unnamed distribution such as ``pm.HalfNormal.dist(5)``."""

_PRIOR_WIDTH = 2.5  # a default normal prior's standard deviation, in units of the rough scale
_MIN_GUESS = 1e-307  # of a positive parameter; the reciprocal of less could overflow


class ModelBuilder:
    """A model being declared. Each method adds a parameter to it and returns the variable.

    Further keywords, such as ``dims`` and ``transform``, are those of a PyMC distribution.
    """

    def __init__(self, model: pm.Model, priors: Mapping[str, TensorVariable]) -> None:
        self.model = model
        self._priors = priors

    def has_own_prior(self, name: str) -> bool:
        """Whether the user gave a parameter's prior."""
        return name in self._priors

    def real(self, name: str, guess: ArrayLike, scale: ArrayLike, **kwargs: Any) -> TensorVariable:
        """Add a real number; by default normal about ``guess``, and wide beside ``scale``."""
        mean = np.asarray(guess, float)
        sd = np.asarray(np.multiply(_PRIOR_WIDTH, scale), float)
        return self.parameter(name, pm.Normal.dist(mean, sd), **kwargs)

    def positive(self, name: str, guess: float, **kwargs: Any) -> TensorVariable:
        """Add a positive number; by default exponential with mean ``guess``, if that is usable."""
        rate = 1 / guess if _MIN_GUESS < guess < np.inf else 1.0
        return self.parameter(name, pm.Exponential.dist(np.asarray(rate, float)), **kwargs)

    def probability(self, name: str, **kwargs: Any) -> TensorVariable:
        """Add a number between 0 and 1; by default uniform."""
        return self.parameter(name, pm.Uniform.dist(0.0, 1.0), **kwargs)

    def parameter(
        self, name: str, default: TensorVariable, dims: str | tuple[str, ...] = (), **kwargs: Any
    ) -> TensorVariable:
        """Add a parameter whose prior is ``default``, unless the user gave another.

        It is an array along the dimensions ``dims``, or with none a number.
        """
        prior = self._priors.get(name, default)
        dim_names = (dims,) if isinstance(dims, str) else dims
        shape = tuple(len(self.model.coords[dim]) for dim in dim_names)
        _check_prior(name, prior, shape)
        # Resizing also copies, so one distribution can serve several parameters or models.
        batch_shape = shape[: len(shape) - prior.owner.op.ndim_supp]
        variable = change_dist_size(prior, batch_shape)
        return self.model.register_rv(variable, name, dims=dim_names or None, **kwargs)


def _check_prior(name: str, prior: TensorVariable, shape: tuple[int, ...]) -> None:
    """Refuse what is not a distribution, or does not broadcast to ``shape``."""
    node = getattr(prior, "owner", None)
    op = getattr(node, "op", None)
    if not isinstance(op, RandomVariable | SymbolicRandomVariable):
        raise InputError(
            f"The prior of {name!r} must be an unnamed PyMC distribution, such as "
            f"pm.HalfNormal.dist(5), not {prior!r}."
        )
    given = prior.type.shape  # None stands for a length that is not known yet
    broadcasts = len(given) <= len(shape) and all(length in (None, 1, *shape) for length in given)
    if not broadcasts:
        raise InputError(f"The prior of {name!r} has shape {given}, but it needs {shape}.")


@contextmanager
def declare(priors: Priors, **coords: Sequence[Hashable]) -> Iterator[ModelBuilder]:
    """Open a new model, and refuse at the end any prior that no parameter has used."""
    if priors is None:
        priors = {}
    if not isinstance(priors, Mapping):
        raise InputError(
            "priors must map parameter names to distributions, as in "
            f"{{'sigma': pm.HalfNormal.dist(5)}}, not {priors!r}."
        )
    # model=None keeps it apart from any model that the user has open.
    with pm.Model(coords=coords, model=None) as model:
        yield ModelBuilder(model, priors)
    names = [variable.name for variable in model.free_RVs]
    for name in priors:
        if name not in names:
            raise InputError(f"priors names {name!r}, but the parameters are {', '.join(names)}.")
