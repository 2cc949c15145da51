"""Finite mixtures, whose components are ordered so that each keeps its label."""

from collections.abc import Mapping

import numpy as np
import pymc as pm
from numpy.typing import ArrayLike

from ppmle.errors import InputError
from ppmle.models.checks import REAL, integer_argument
from ppmle.models.priors import Priors, declare
from ppmle.models.sample import read_sample


def normal_mixture(x: ArrayLike, components: int = 2, *, priors: Priors = None) -> pm.Model:
    """A mixture of normals with weights ``w``, increasing means ``mu`` and deviations ``sigma``.

    The likelihood is unbounded as a component shrinks onto one value, so the estimate is the best
    regular maximum. Ordering the means gives each component the same label in every sample.
    """
    components = integer_argument(components, "components", least=2)
    sample = read_sample(x, REAL)
    distinct = np.unique(sample.values)
    if len(distinct) < 2 * components:
        raise InputError(
            f"{components} components need at least {2 * components} different values, but the "
            f"data have {len(distinct)}."
        )
    # Groups of distinct values have strictly increasing means, however many values are tied.
    centres = np.array([group.mean() for group in np.array_split(distinct, components)])
    # A prior that is the same for every mean would start them level, outside the ordered region.
    has_own_prior = isinstance(priors, Mapping) and "mu" in priors
    start = {"initval": centres} if has_own_prior else {}
    ordered = pm.distributions.transforms.ordered
    with declare(priors, component=range(components)) as builder:
        w = builder.parameter("w", pm.Dirichlet.dist(np.ones(components)), dims="component")
        mu = builder.real("mu", centres, sample.sd, dims="component", transform=ordered, **start)
        sigma = builder.positive("sigma", sample.sd / components, dims="component")
        sample.observe(pm.NormalMixture, w=w, mu=mu, sigma=sigma)
    return builder.model
