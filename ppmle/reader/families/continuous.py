"""The continuous families, by the class of PyMC's Op, in that Op's own parameters."""

import numpy as np

from ppmle.algebra.arithmetic import apply, where
from ppmle.algebra.node import Node, Operand
from ppmle.algebra.primitives.tails import HALF_LOG_TWO_PI, log_beta, log_rising_excess
from ppmle.reader.families.family import (
    LOG_HALF,
    TINY_EXPONENT,
    Formulas,
    Tails,
    beta_tails,
    by_sign,
    from_log_hazard,
    from_small_tails,
    from_upper,
    gamma_tails,
    half_normal_tails,
    log,
    log1mexp,
    log1p,
    log_normal_less_tilted,
    log_tilted_normal,
    non_negative,
    normal_tails,
    softplus,
    square,
    within,
)


def _unit_interval(*_: Node) -> tuple[float, float]:
    return 0.0, 1.0


# Student's t and its relatives


def _t_density(y: Node, nu: Node, mu: Operand, sigma: Node) -> Node:
    log_constant = log_rising_excess(nu / 2, 0.5) - HALF_LOG_TWO_PI - log(sigma)
    return log_constant - (nu + 1.0) / 2 * log1p(square((y - mu) / sigma) / nu)


def _half_t_density(y: Node, nu: Node, sigma: Node) -> Node:
    return within(y, 0.0, np.inf, _t_density(y, nu, 0.0, sigma) - LOG_HALF)


def _half_t_tails(y: Node, nu: Node | float, sigma: Node) -> Tails:
    return beta_tails(0.5, 0.5 * nu, 2 * log(y / sigma) - log(nu))


def _skew_t_logit(y: Node, a: Node, b: Node, mu: Node, sigma: Node) -> Node:
    """Jones and Faddy's skew t is a function of a Beta(a, b) variable, whose logit this is."""
    return 2 * apply("arcsinh", (y - mu) / sigma / apply("sqrt", a + b))


def _skew_t_tails(y: Node, a: Node, b: Node, mu: Node, sigma: Node) -> Tails:
    return beta_tails(a, b, _skew_t_logit(y, a, b, mu, sigma))


def _skew_t_density(y: Node, a: Node, b: Node, mu: Node, sigma: Node) -> Node:
    logit = _skew_t_logit(y, a, b, mu, sigma)
    powers = (a + 0.5) * softplus(-logit) + (b + 0.5) * softplus(logit)
    return np.log(4) - powers - log_beta(a, b) - log(a + b) / 2 - log(sigma)


def _cauchy_tails(y: Node, centre: Node, width: Node) -> Tails:
    lower, upper = (log(apply("arctan2", width, gap) / np.pi) for gap in (centre - y, y - centre))
    return from_small_tails(lower, upper)


# The normal with an exponential tilt


def _ex_gaussian_density(y: Node, mu: Node, sigma: Node, nu: Node) -> Node:
    return log_tilted_normal((y - mu) / sigma, sigma / nu) - log(nu)


def _ex_gaussian_tails(y: Node, mu: Node, sigma: Node, nu: Node) -> Tails:
    z = (y - mu) / sigma
    upper = apply("logaddexp", apply("log_ndtr", -z), log_tilted_normal(z, sigma / nu))
    return from_small_tails(log_normal_less_tilted(z, sigma / nu), upper)


def _wald_tails(y: Node, mu: Node, lam: Node, shift: Node) -> Tails:
    """F = Φ(a) + exp(2 λ / μ) Φ(-b), where a and b are √(λ / x) (x / μ ∓ 1)."""
    x = y - shift
    root = apply("sqrt", lam / x)
    a = root * (x - mu) / mu
    lower = apply("logaddexp", apply("log_ndtr", a), log_tilted_normal(a, 2 * root * x / mu))
    return from_small_tails(lower, log_normal_less_tilted(-a, 2 * root))


# The rest


def _two_sided_exponential(
    gap: Node, log_share_below: Operand, log_share_above: Operand, rates: tuple[Node, Node]
) -> Tails:
    below = from_upper(log_share_below + rates[0] * gap).swapped()
    above = from_upper(log_share_above - rates[1] * gap)
    return Tails(*(by_sign(gap, one, other) for one, other in zip(below, above)))


def _laplace_tails(y: Node, mu: Node, b: Node) -> Tails:
    return _two_sided_exponential(y - mu, LOG_HALF, LOG_HALF, (1.0 / b, 1.0 / b))


def _asymmetric_laplace_tails(y: Node, b: Node, kappa: Node, mu: Node) -> Tails:
    log_odds = 2 * log(kappa)
    rates = (b / kappa, b * kappa)
    return _two_sided_exponential(y - mu, -softplus(-log_odds), -softplus(log_odds), rates)


def _logistic_tails(y: Node, mu: Node, s: Node) -> Tails:
    return Tails(-softplus((mu - y) / s), -softplus((y - mu) / s))


def _logistic_density(y: Node, mu: Node, s: Node) -> Node:
    lower, upper = _logistic_tails(y, mu, s)
    return lower + upper - log(s)


def _kumaraswamy_tails(y: Node, a: Node, b: Node) -> Tails:
    log_power = a * log(y)
    return from_log_hazard(
        log(b) + by_sign(log_power - TINY_EXPONENT, log_power, log(-log1mexp(log_power)))
    )


def _uniform_tails(y: Node, lower: Node, upper: Node) -> Tails:
    return from_small_tails(log((y - lower) / (upper - lower)), log((upper - y) / (upper - lower)))


def _triangular_tails(y: Node, lower: Node, mode: Node, upper: Node) -> Tails:
    below = from_upper(log(square(y - lower) / ((upper - lower) * (mode - lower)))).swapped()
    above = from_upper(log(square(upper - y) / ((upper - lower) * (upper - mode))))
    return Tails(*(by_sign(y - mode, one, other) for one, other in zip(below, above)))


def _rice_density(y: Node, b: Node, sigma: Node) -> Node:
    x = y / sigma
    density = log(x / sigma) - square(x - b) / 2 + log(apply("ive", 0.0, x * b))
    return where(apply("gt", y, 0.0), density, -np.inf)


def _von_mises_density(y: Node, mu: Node, kappa: Node) -> Node:
    exponent = -2 * kappa * square(apply("sin", (y - mu) / 2))
    return within(y, -np.pi, np.pi, exponent - log(2 * np.pi * apply("ive", 0.0, kappa)))


CONTINUOUS = {
    "NormalRV": Formulas(lambda y, mu, sigma: normal_tails((y - mu) / sigma)),
    "LogNormalRV": Formulas(lambda y, mu, sigma: normal_tails((log(y) - mu) / sigma), non_negative),
    "HalfNormalRV": Formulas(
        lambda y, least, sigma: half_normal_tails(log((y - least) / sigma)),
        lambda least, sigma: (least, np.inf),
    ),
    "MoyalRV": Formulas(lambda y, mu, sigma: half_normal_tails((mu - y) / sigma / 2).swapped()),
    "ExGaussianRV": Formulas(_ex_gaussian_tails, density=_ex_gaussian_density),
    "WaldRV": Formulas(_wald_tails, lambda mu, lam, shift: (shift, np.inf)),
    "StudentTRV": Formulas(
        lambda y, nu, mu, sigma: _skew_t_tails(y, nu / 2, nu / 2, mu, sigma), density=_t_density
    ),
    "HalfStudentTRV": Formulas(_half_t_tails, non_negative, _half_t_density),
    "SkewStudentTRV": Formulas(_skew_t_tails, density=_skew_t_density),
    "CauchyRV": Formulas(_cauchy_tails),
    "HalfCauchyRV": Formulas(lambda y, width: _half_t_tails(y, 1.0, width), non_negative),
    "ExponentialRV": Formulas(lambda y, mean: from_upper(-y / mean), non_negative),
    "GammaRV": Formulas(lambda y, shape, scale: gamma_tails(shape, y / scale), non_negative),
    "InvGammaRV": Formulas(
        lambda y, shape, scale: gamma_tails(shape, scale / y).swapped(), non_negative
    ),
    "WeibullBetaRV": Formulas(
        lambda y, shape, scale: from_log_hazard(shape * (log(y) - log(scale))), non_negative
    ),
    "GumbelRV": Formulas(lambda y, mu, beta: from_log_hazard((mu - y) / beta).swapped()),
    "ParetoRV": Formulas(
        lambda y, alpha, least: from_upper(-alpha * log1p((y - least) / least)),
        lambda alpha, least: (least, np.inf),
    ),
    "LaplaceRV": Formulas(_laplace_tails),
    "AsymmetricLaplaceRV": Formulas(_asymmetric_laplace_tails),
    "LogisticRV": Formulas(_logistic_tails, density=_logistic_density),
    "BetaRV": Formulas(lambda y, a, b: beta_tails(a, b, log(y) - log1p(-y)), _unit_interval),
    "KumaraswamyRV": Formulas(_kumaraswamy_tails, _unit_interval),
    "UniformRV": Formulas(_uniform_tails, lambda lower, upper: (lower, upper)),
    "TriangularRV": Formulas(_triangular_tails, lambda lower, mode, upper: (lower, upper)),
    "RiceRV": Formulas(density=_rice_density),
    "VonMisesRV": Formulas(density=_von_mises_density),
}
