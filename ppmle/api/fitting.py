"""``ppmle.fit``."""

from collections.abc import Mapping, Sequence
from typing import Any

import pymc as pm

from ppmle.core.arguments import read_seed
from ppmle.core.options import ML, LikelihoodOptions
from ppmle.fitting.choosing import estimator_of
from ppmle.fitting.fit import fit_and_warn, read_start
from ppmle.reader.model import read_model
from ppmle.results.fit import Fit


def fit(
    model: pm.Model,
    *,
    estimator: str = ML,
    priors: bool = False,
    start: Mapping[str, Any] | None = None,
    fixed: Mapping[str, Any] | None = None,
    weights: Any = None,
    potentials: str | Mapping[str, str] | None = None,
    latent: Sequence[str] | None = None,
    quadrature: int | None = None,
    check: bool = True,
    seed: int = 0,
) -> Fit:
    """Find the maximum-likelihood estimate of a PyMC model, and judge it.

    The priors' densities are ignored and their supports are kept. The model is not changed.

    Parameters
    ----------
    model
        Any ``pm.Model``, or a Bambi model that has been built.
    estimator
        "ml" is maximum likelihood. "reml" is restricted maximum likelihood, for a mixed model or a
        linear regression. "firth" removes the leading term of the bias, and is finite even where
        the data are separated.
    priors
        Maximise likelihood × prior instead, on the declared scale and with no Jacobian.
    start, fixed
        Values by variable name, on the declared scale: to start from, or to hold. Either may
        name only some of the variables, or single elements by label, as in ``{"beta[age]": 0}``.
    weights
        How many times each row occurs: one array, or a dict of them by observed variable.
    potentials
        Whether the model's Potentials belong to the "likelihood" or the "prior"; or a dict that
        says so for each.
    latent
        The complete list of variables to integrate out. By default, those whose prior depends on
        a hyperparameter, and non-centred effects such as the z of ``tau * z``.
    quadrature
        The number of adaptive Gauss-Hermite points for each latent dimension; 1 is the Laplace
        approximation. By default, as many as an accurate integral needs where the groups are
        independent and have at most three dimensions. Otherwise the Laplace approximation is
        used, and its error is measured, and removed if it matters.
    check
        Whether to cross-check the result with scipy.
    seed
        Seeds the extra starts, that measurement, and later the draws.

    Returns
    -------
    Fit
        Even when there is no regular maximum: its ``status`` says so, and one warning is given.
    """
    seed = read_seed(seed)
    options = LikelihoodOptions(
        estimator=estimator,
        priors=priors,
        fixed=fixed,
        weights=weights,
        potentials=potentials,
        latent=latent,
        quadrature=quadrature,
    )
    read = read_model(model, options)
    return Fit(fit_and_warn(estimator_of(read), read_start(start, read), check=check, seed=seed))
