"""Finite mixtures, whose components are ordered so that each keeps its label."""

import numpy as np
import pymc as pm
from numpy.typing import ArrayLike
from pytensor.tensor import TensorVariable

from ppmle.errors import InputError
from ppmle.models.checks import REAL, integer_argument
from ppmle.models.priors import ModelBuilder, Priors, declare
from ppmle.models.sample import Sample, read_sample


def normal_mixture(x: ArrayLike, components: int = 2, *, priors: Priors = None) -> pm.Model:
    """A mixture of normals with weights ``w``, increasing means ``mu`` and deviations ``sigma``.

    The likelihood is unbounded as a component shrinks onto one value, so the estimate is the best
    regular maximum. Ordering the means gives each component the same label in every sample.
    """
    components = integer_argument(components, "components", least=2)
    sample = read_sample(x, REAL)
    with declare(priors, component=range(components)) as builder:
        w = builder.parameter("w", pm.Dirichlet.dist(np.ones(components)), dims="component")
        mu, sigma = ordered_normals(builder, sample, "component")
        sample.observe(pm.NormalMixture, w=w, mu=mu, sigma=sigma)
    return builder.model


def ordered_normals(
    builder: ModelBuilder, sample: Sample, dim: str
) -> tuple[TensorVariable, TensorVariable]:
    """Add increasing means ``mu`` and deviations ``sigma``, with one of each along ``dim``."""
    count = len(builder.model.coords[dim])
    distinct = np.unique(sample.values)
    if len(distinct) < 2 * count:
        raise InputError(
            f"{count} {dim}s need at least {2 * count} different values, but the data have "
            f"{len(distinct)}."
        )
    # Groups of distinct values have strictly increasing means, however many values are tied.
    centres = np.array([group.mean() for group in np.array_split(distinct, count)])
    # A prior that is the same for every mean would start them level, outside the ordered region.
    start = {"initval": centres} if builder.has_own_prior("mu") else {}
    ordered = pm.distributions.transforms.ordered
    mu = builder.real("mu", centres, sample.sd, dims=dim, transform=ordered, **start)
    return mu, builder.positive("sigma", sample.sd / count, dims=dim)
