"""What a model that was read for REML shows of its objective: see ``Model.restricted``."""

from typing import Protocol

from ppmle.core.likelihood import Array, Likelihood


class Restricted(Protocol):
    """The parts of an objective whose maximum over the coefficients is the restricted likelihood.

    Attributes
    ----------
    coefficients
        Marks the coordinates (p,) that are integrated out. The rest are the *variance parameters*.
    is_gaussian
        Whether the model is linear and Gaussian, so that every integral is exact.
    unrestricted
        The ordinary likelihood; with random effects, by the Laplace approximation.
    peak
        The joint density of the data and any random effects, at the effects' mode. The objective
        differs from it by a function of the variance parameters alone.
    """

    coefficients: Array
    is_gaussian: bool
    unrestricted: Likelihood
    peak: Likelihood
