"""NumPyro's distributions and supports as PyMC's."""

from collections.abc import Callable
from functools import partial
from typing import Any

import jax
import pymc as pm
from numpyro import distributions
from numpyro.distributions import constraints

from ppmle.importers.domains import ParameterDomain
from ppmle.importers.draft import Law

# Gives the tensor of an argument, which has so many axes for each draw.
Argument = Callable[[Any, int], Any]

# PyMC's family, and for each keyword NumPyro's attribute. A colon gives its axes for each draw.
_FAMILIES = {
    "Normal": (pm.Normal, "mu=loc sigma=scale"),
    "HalfNormal": (pm.HalfNormal, "sigma=scale"),
    "Cauchy": (pm.Cauchy, "alpha=loc beta=scale"),
    "HalfCauchy": (pm.HalfCauchy, "beta=scale"),
    "StudentT": (pm.StudentT, "nu=df mu=loc sigma=scale"),
    "Laplace": (pm.Laplace, "mu=loc b=scale"),
    "Logistic": (pm.Logistic, "mu=loc s=scale"),
    "Gumbel": (pm.Gumbel, "mu=loc beta=scale"),
    "LogNormal": (pm.LogNormal, "mu=loc sigma=scale"),
    "Exponential": (pm.Exponential, "lam=rate"),
    "Gamma": (pm.Gamma, "alpha=concentration beta=rate"),
    "Chi2": (pm.ChiSquared, "nu=df"),
    "InverseGamma": (pm.InverseGamma, "alpha=concentration beta=rate"),
    "Weibull": (pm.Weibull, "alpha=concentration beta=scale"),
    "Pareto": (pm.Pareto, "alpha=alpha m=scale"),
    "Beta": (pm.Beta, "alpha=concentration1 beta=concentration0"),
    "BetaProportion": (pm.Beta, "alpha=concentration1 beta=concentration0"),
    "Kumaraswamy": (pm.Kumaraswamy, "a=concentration1 b=concentration0"),
    "Uniform": (pm.Uniform, "lower=low upper=high"),
    "VonMises": (pm.VonMises, "mu=loc kappa=concentration"),
    "BernoulliProbs": (pm.Bernoulli, "p=probs"),
    "BernoulliLogits": (pm.Bernoulli, "logit_p=logits"),
    "BinomialProbs": (pm.Binomial, "n=total_count p=probs"),
    "BinomialLogits": (pm.Binomial, "n=total_count logit_p=logits"),
    "BetaBinomial": (pm.BetaBinomial, "n=total_count alpha=concentration1 beta=concentration0"),
    "Poisson": (pm.Poisson, "mu=rate"),
    "GammaPoisson": (pm.NegativeBinomial, "mu=mean alpha=concentration"),
    "NegativeBinomial2": (pm.NegativeBinomial, "mu=mean alpha=concentration"),
    "NegativeBinomialProbs": (pm.NegativeBinomial, "mu=mean alpha=concentration"),
    "NegativeBinomialLogits": (pm.NegativeBinomial, "mu=mean alpha=concentration"),
    "DiscreteUniform": (pm.DiscreteUniform, "lower=low upper=high"),
    "CategoricalProbs": (pm.Categorical, "p=probs:1"),
    "CategoricalLogits": (pm.Categorical, "logit_p=logits:1"),
    "OrderedLogistic": (pm.Categorical, "p=probs:1"),
    "MultinomialProbs": (pm.Multinomial, "n=total_count p=probs:1"),
    "MultinomialLogits": (pm.Multinomial, "n=total_count p=probs:1"),
    "DirichletMultinomial": (pm.DirichletMultinomial, "n=total_count a=concentration:1"),
    "Dirichlet": (pm.Dirichlet, "a=concentration:1"),
    "MultivariateNormal": (pm.MvNormal, "mu=loc:1 chol=scale_tril:2"),
    "MultivariateStudentT": (pm.MvStudentT, "nu=df mu=loc:1 chol=scale_tril:2"),
}
_TRUNCATED = {
    "LeftTruncatedDistribution": {"lower": "low"},
    "RightTruncatedDistribution": {"upper": "high"},
    "TwoSidedTruncatedDistribution": {"lower": "low", "upper": "high"},
}
_ZERO_INFLATED = ("ZeroInflatedPoisson", "ZeroInflatedProbs", "ZeroInflatedLogits")
_JOINT_SUPPORTS = {
    "_Simplex": "simplex",
    "_OrderedVector": "ordered",
    "_PositiveOrderedVector": "positive_ordered",
    "_CorrCholesky": "cholesky_factor_corr",
    "_CorrMatrix": "corr_matrix",
    "_LowerCholesky": "cholesky_factor_cov",
    "_PositiveDefinite": "cov_matrix",
    "_Sphere": "unit_vector",
}


def unwrapped(fn: Any) -> tuple[Any, list[Any]]:
    """Return a distribution without its expansions and masks; and the masks, each for its rows."""
    masks = []
    wrappers = (
        distributions.ExpandedDistribution,
        distributions.Independent,
        distributions.MaskedDistribution,
    )
    while isinstance(fn, wrappers):
        if isinstance(fn, distributions.MaskedDistribution):
            masks.append((fn._mask, fn.event_dim))
        fn = fn.base_dist
    return fn, [jax.numpy.asarray(m)[(..., *[None] * (rank - fn.event_dim))] for m, rank in masks]


def named_law(fn: Any, argument: Argument) -> Law | None:
    """Return PyMC's distribution, or None if it has no name there."""
    fn, masks = unwrapped(fn)
    name = type(fn).__name__
    if masks or not type(fn).__module__.startswith("numpyro."):
        return None
    if name in _FAMILIES:
        family, text = _FAMILIES[name]
        keywords = {}
        for pair in text.split():
            keyword, _, source = pair.partition("=")
            attribute, _, rank = source.partition(":")
            keywords[keyword] = argument(getattr(fn, attribute), int(rank or 0))
        return Law(family, keywords)
    if name == "MixtureSameFamily":
        return _mixture(fn, argument)
    is_compound = name in _TRUNCATED or name in _ZERO_INFLATED
    base = named_law(fn.base_dist, argument) if is_compound else None
    if base is None:
        return None
    if name in _TRUNCATED:
        ends = {side: argument(getattr(fn, end), 0) for side, end in _TRUNCATED[name].items()}
        return Law(pm.Truncated, {"dist": base, **ends})
    if base.family not in (pm.Poisson, pm.NegativeBinomial):
        return None
    family = (
        pm.ZeroInflatedPoisson if base.family is pm.Poisson else pm.ZeroInflatedNegativeBinomial
    )
    return Law(family, {"psi": argument(1 - fn.gate, 0), **base.keywords})


def _mixture(fn: Any, argument: Argument) -> Law | None:
    def of_component(number: int, x: Any, rank: int) -> Any:
        x = jax.numpy.asarray(x)
        if x.ndim > rank:
            x = jax.numpy.take(x, min(number, x.shape[-1 - rank] - 1), axis=-1 - rank)
        return argument(x, rank)

    count = fn.mixture_size
    laws = [named_law(fn.component_distribution, partial(of_component, k)) for k in range(count)]
    if None in laws:
        return None
    return Law(pm.Mixture, {"w": argument(fn.mixing_distribution.probs, 1), "comp_dists": laws})


def read_domain(support: Any, shape: tuple[int, ...], argument: Argument) -> ParameterDomain | None:
    """Return a continuous variable's support, or the range of a discrete one; None if unknown."""
    while isinstance(support, constraints.independent):
        support = support.base_constraint
    kind = type(support).__name__
    if kind in _JOINT_SUPPORTS:
        return ParameterDomain(_JOINT_SUPPORTS[kind], shape)
    if kind == "_ZeroSum" and support.event_dim <= 2:
        return ParameterDomain(
            "sum_to_zero_vector" if support.event_dim == 1 else "sum_to_zero_matrix", shape
        )
    if kind == "_Boolean":
        return ParameterDomain("interval", shape, argument(0, 0), argument(1, 0))
    ends = [getattr(support, side, None) for side in ("lower_bound", "upper_bound")]
    if support.event_dim or (kind != "_Real" and all(end is None for end in ends)):
        return None
    lower, upper = (None if end is None else argument(end, 0) for end in ends)
    return ParameterDomain("interval", shape, lower, upper)
