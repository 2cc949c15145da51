"""Stan's distributions as PyMC's."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from inspect import signature
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pytensor.tensor import TensorVariable

from ppmle.importers import matrix_densities
from ppmle.importers.draft import Law

REAL = (-np.inf, np.inf)
POSITIVE = (0.0, np.inf)
UNIT = (0.0, 1.0)


@dataclass(frozen=True, eq=False)
class StanFamily:
    """A distribution.

    Attributes
    ----------
    law
        Makes PyMC's distribution from Stan's arguments. None if there is only a ``formula``, of the
        variate and then the arguments.
    ranks
        The number of axes in one draw, and then in each argument.
    support
        The ends of a continuous variate's range, as far as they are fixed. None for a count.
    first
        The number by which Stan calls the category that PyMC calls zero.
    random
        Draws from a ``formula``, as ``pm.CustomDist`` asks, if that can be done.
    """

    law: Callable[..., Law] | None
    ranks: tuple[int, ...]
    support: tuple[float, float] | None = REAL
    first: int = 0
    formula: Callable[..., TensorVariable] | None = None
    random: Callable[..., np.ndarray] | None = None


def _scalar(law: Callable[..., Law], support: Any = REAL) -> StanFamily:
    return StanFamily(law, (0,) * (1 + len(signature(law).parameters)), support)


def _direct(family: Any, keywords: str, support: Any = REAL, ranks: Any = None) -> StanFamily:
    """Describe a family whose arguments are these keywords of PyMC's."""
    names = keywords.split()
    ranks = ranks or (0,) * (1 + len(names))
    return StanFamily(lambda *given: Law(family, dict(zip(names, given))), ranks, support)


def _law(family: Any, **keywords: Any) -> Law:
    return Law(family, keywords)


def _categories(law: Callable[..., Law], *ranks: int) -> StanFamily:
    return StanFamily(law, (0, *ranks), None, first=1)


@cache
def categories_from(first: int) -> StanFamily:
    """Return the family of the whole numbers from ``first`` on, given their log-probabilities."""
    return StanFamily(lambda logs: _law(pm.Categorical, logit_p=logs), (0, 1), None, first)


def _ordinal(family: Any) -> StanFamily:
    return _categories(lambda eta, cuts: _law(family, eta=eta, cutpoints=cuts), 0, 1)


def _scaled_inverse_chi_square(nu: TensorVariable, s: Any = None) -> Law:
    return _law(pm.InverseGamma, alpha=nu / 2, beta=0.5 if s is None else nu * s**2 / 2)


def _formula(
    formula: Callable[..., TensorVariable], *ranks: int, support: Any = REAL, random: Any = None
) -> StanFamily:
    return StanFamily(None, ranks, support, formula=formula, random=random)


def _draw_frechet(alpha: Any, sigma: Any, rng: np.random.Generator, size: Any) -> np.ndarray:
    return sigma / rng.weibull(alpha, size)


def _draw_pareto_type_2(
    mu: Any, scale: Any, alpha: Any, rng: np.random.Generator, size: Any
) -> np.ndarray:
    return mu + scale * rng.pareto(alpha, size)


def _draw_loglogistic(alpha: Any, beta: Any, rng: np.random.Generator, size: Any) -> np.ndarray:
    return np.exp(rng.logistic(np.log(alpha), 1 / beta, size))


def _frechet(y: Any, alpha: Any, sigma: Any) -> TensorVariable:
    return pt.log(alpha / y) - alpha * pt.log(y / sigma) - (y / sigma) ** -alpha


def _pareto_type_2(y: Any, mu: Any, scale: Any, alpha: Any) -> TensorVariable:
    density = pt.log(alpha / scale) - (alpha + 1) * pt.log1p((y - mu) / scale)
    return pt.where(y >= mu, density, -np.inf)


def _loglogistic(y: Any, alpha: Any, beta: Any) -> TensorVariable:
    z = beta * pt.log(y / alpha)
    return pt.log(beta / y) + z - 2 * pt.softplus(z)


FAMILIES: dict[str, StanFamily] = {
    "normal": _direct(pm.Normal, "mu sigma"),
    "std_normal": _scalar(lambda: _law(pm.Normal, mu=0.0, sigma=1.0)),
    "student_t": _direct(pm.StudentT, "nu mu sigma"),
    "cauchy": _direct(pm.Cauchy, "alpha beta"),
    "double_exponential": _direct(pm.Laplace, "mu b"),
    "logistic": _direct(pm.Logistic, "mu s"),
    "gumbel": _direct(pm.Gumbel, "mu beta"),
    "skew_normal": _direct(pm.SkewNormal, "mu sigma alpha"),
    "exp_mod_normal": _scalar(lambda m, s, rate: _law(pm.ExGaussian, mu=m, sigma=s, nu=1 / rate)),
    "skew_double_exponential": _scalar(
        lambda m, s, q: _law(pm.AsymmetricLaplace, mu=m, q=q, b=2 * pt.sqrt(q * (1 - q)) / s)
    ),
    "von_mises": _scalar(lambda m, k: _law(pm.VonMises, mu=m, kappa=k), (-np.pi, np.pi)),
    "uniform": _direct(pm.Uniform, "lower upper"),
    "lognormal": _direct(pm.LogNormal, "mu sigma", POSITIVE),
    "exponential": _direct(pm.Exponential, "lam", POSITIVE),
    "gamma": _direct(pm.Gamma, "alpha beta", POSITIVE),
    "inv_gamma": _direct(pm.InverseGamma, "alpha beta", POSITIVE),
    "weibull": _direct(pm.Weibull, "alpha beta", POSITIVE),
    "chi_square": _direct(pm.ChiSquared, "nu", POSITIVE),
    "inv_chi_square": _scalar(lambda nu: _scaled_inverse_chi_square(nu), POSITIVE),
    "scaled_inv_chi_square": _scalar(_scaled_inverse_chi_square, POSITIVE),
    "rayleigh": _scalar(lambda s: _law(pm.Weibull, alpha=2.0, beta=s * np.sqrt(2)), POSITIVE),
    "pareto": _direct(pm.Pareto, "m alpha", POSITIVE),
    "pareto_type_2": _formula(_pareto_type_2, 0, 0, 0, 0, random=_draw_pareto_type_2),
    "frechet": _formula(_frechet, 0, 0, 0, support=POSITIVE, random=_draw_frechet),
    "loglogistic": _formula(_loglogistic, 0, 0, 0, support=POSITIVE, random=_draw_loglogistic),
    "beta": _direct(pm.Beta, "alpha beta", UNIT),
    "beta_proportion": _scalar(lambda m, k: _law(pm.Beta, alpha=m * k, beta=(1 - m) * k), UNIT),
    "bernoulli": _direct(pm.Bernoulli, "p", None),
    "bernoulli_logit": _direct(pm.Bernoulli, "logit_p", None),
    "binomial": _direct(pm.Binomial, "n p", None),
    "binomial_logit": _direct(pm.Binomial, "n logit_p", None),
    "beta_binomial": _direct(pm.BetaBinomial, "n alpha beta", None),
    "poisson": _direct(pm.Poisson, "mu", None),
    "poisson_log": _scalar(lambda eta: _law(pm.Poisson, mu=pt.exp(eta)), None),
    "neg_binomial": _scalar(lambda a, b: _law(pm.NegativeBinomial, mu=a / b, alpha=a), None),
    "neg_binomial_2": _direct(pm.NegativeBinomial, "mu alpha", None),
    "neg_binomial_2_log": _scalar(
        lambda eta, phi: _law(pm.NegativeBinomial, mu=pt.exp(eta), alpha=phi), None
    ),
    "discrete_range": _direct(pm.DiscreteUniform, "lower upper", None),
    "hypergeometric": _scalar(lambda n, a, b: _law(pm.HyperGeometric, N=a + b, k=a, n=n), None),
    "categorical": _categories(lambda p: _law(pm.Categorical, p=p), 1),
    "categorical_logit": _categories(lambda eta: _law(pm.Categorical, logit_p=eta), 1),
    "ordered_logistic": _ordinal(pm.OrderedLogistic),
    "ordered_probit": _ordinal(pm.OrderedProbit),
    # These three are given each row's total as a further first argument.
    "multinomial": _direct(pm.Multinomial, "n p", None, (1, 0, 1)),
    "multinomial_logit": StanFamily(
        lambda n, eta: _law(pm.Multinomial, n=n, p=pt.special.softmax(eta, axis=-1)),
        (1, 0, 1),
        None,
    ),
    "dirichlet_multinomial": _direct(pm.DirichletMultinomial, "n a", None, (1, 0, 1)),
    "dirichlet": _direct(pm.Dirichlet, "a", UNIT, (1, 1)),
    "multi_normal": _direct(pm.MvNormal, "mu cov", REAL, (1, 1, 2)),
    "multi_normal_prec": _direct(pm.MvNormal, "mu tau", REAL, (1, 1, 2)),
    "multi_normal_cholesky": _direct(pm.MvNormal, "mu chol", REAL, (1, 1, 2)),
    "multi_student_t": _direct(pm.MvStudentT, "nu mu scale", REAL, (1, 0, 1, 2)),
    "multi_student_t_cholesky": _direct(pm.MvStudentT, "nu mu chol", REAL, (1, 0, 1, 2)),
    "lkj_corr": _formula(matrix_densities.lkj, 2, 0),
    "lkj_corr_cholesky": _formula(matrix_densities.lkj_cholesky, 2, 0),
    "wishart": _formula(matrix_densities.wishart, 2, 0, 2),
    "inv_wishart": _formula(matrix_densities.inverse_wishart, 2, 0, 2),
}

# A certain zero, as a count and as a real number.
ZERO_COUNT = _scalar(lambda: _law(pm.DiracDelta, c=np.int64(0)), None)
ZERO_REAL = _scalar(lambda: _law(pm.DiracDelta, c=np.float64(0)))

# The family of each generalised linear model, which takes the linear predictor first.
GLM_FAMILIES = {
    "normal_id_glm": "normal",
    "bernoulli_logit_glm": "bernoulli_logit",
    "binomial_logit_glm": "binomial_logit",
    "poisson_log_glm": "poisson_log",
    "neg_binomial_2_log_glm": "neg_binomial_2_log",
    "categorical_logit_glm": "categorical_logit",
    "ordered_logistic_glm": "ordered_logistic",
}
