"""Distributions of one integer."""

from functools import partial

from ppmle.engines.families.row import Family

_discrete_family = partial(Family, discrete=True, lower="0")
_LOG_CHOOSE = "lgamma(n + 1) - lgamma(y + 1) - lgamma(n - y + 1)"
# Taken in the lower tail of the link, where a difference of two probabilities keeps its digits.
_ORDINAL = (
    "edges = padded(-inf, cutpoints, inf);"
    "below = pick(edges, y); above = pick(edges, y + 1); flip = eta < below;"
    "log({link}(where(flip, eta - below, above - eta))"
    " - {link}(where(flip, eta - above, below - eta)))"
)

DISCRETE = [
    Family("diracdelta", "c", logpdf="where(y == c, 0, -inf)", logcdf="where(y >= c, 0, -inf)"),
    _discrete_family(
        "bernoulli",
        "p",
        scipy="bernoulli(p)",
        numpyro="BernoulliProbs(p)",
        stan="bernoulli(p)",
        r="binom(1, p)",
        tmb="dbinom(1, p)",
        logsf="log(p) + 0 * y",
        upper="1",
    ),
    _discrete_family(
        "bernoulli_logit",
        "eta",
        numpyro="BernoulliLogits(eta)",
        stan="bernoulli_logit(eta)",
        tmb="dbinom_robust(1, eta)",
        logpdf="logistic.logcdf((2 * y - 1) * eta, 0, 1)",
        logcdf="bernoulli.logcdf(y, expit(eta))",
        upper="1",
        formula_tails=("stan",),
    ),
    _discrete_family(
        "binomial",
        "n:int p",
        scipy="binom(n, p)",
        numpyro="BinomialProbs(p, n)",
        stan="binomial(n, p)",
        r="binom(n, p)",
        tmb="dbinom(n, p)",
        logcdf="log(betainc(n - y, y + 1, 1 - p))",
        logsf="log(betainc(y + 1, n - y, p))",
        upper="n",
    ),
    _discrete_family(
        "binomial_logit",
        "n:int eta",
        numpyro="BinomialLogits(eta, n)",
        stan="binomial_logit(n, eta)",
        tmb="dbinom_robust(n, eta)",
        logpdf=_LOG_CHOOSE
        + " + y * logistic.logcdf(eta, 0, 1) + (n - y) * logistic.logsf(eta, 0, 1)",
        logcdf="binomial.logcdf(y, n, expit(eta))",
        logsf="binomial.logsf(y, n, expit(eta))",
        upper="n",
        formula_tails=("stan",),
    ),
    _discrete_family(
        "beta_binomial",
        "n:int a b",
        scipy="betabinom(n, a, b)",
        # NumPyro has one too, but XLA takes minutes to compile its gradient.
        stan="beta_binomial(n, a, b)",
        logpdf=_LOG_CHOOSE + " + lgamma(y + a) + lgamma(n - y + b) - lgamma(n + a + b)"
        " + lgamma(a + b) - lgamma(a) - lgamma(b)",
        upper="n",
    ),
    _discrete_family(
        "poisson",
        "mu",
        scipy="poisson(mu)",
        numpyro="Poisson(mu)",
        stan="poisson(mu)",
        r="pois(mu)",
        tmb="dpois(mu)",
        logcdf="log(gammaincc(y + 1, mu))",
        logsf="log(gammainc(y + 1, mu))",
    ),
    _discrete_family(
        "negative_binomial",
        "n p",
        scipy="nbinom(n, p)",
        numpyro="NegativeBinomialProbs(n, 1 - p)",
        stan="neg_binomial(n, p / (1 - p))",
        r="nbinom(size=n, prob=p)",
        tmb="dnbinom(n, p)",
        logcdf="where(y == 0, n * log(p), log(betainc(n, y + 1, p)))",
    ),
    _discrete_family(
        "negative_binomial_mean",
        "mu alpha",
        scipy="nbinom(alpha, alpha / (alpha + mu))",
        numpyro="NegativeBinomial2(mu, alpha)",
        stan="neg_binomial_2(mu, alpha)",
        r="nbinom(size=alpha, mu=mu)",
        tmb="dnbinom_robust(log(mu), 2 * log(mu) - log(alpha))",
        logcdf="negative_binomial.logcdf(y, alpha, alpha / (alpha + mu))",
    ),
    _discrete_family(
        "geometric",
        "p",
        scipy="geom(p)",
        numpyro="GeometricProbs(p, y=y - 1)",
        r="geom(p, y=y - 1)",
        logpdf="log(p) + xlogy(y - 1, 1 - p)",
        logsf="y * log1p(-p)",
        lower="1",
    ),
    _discrete_family(
        "hypergeometric",
        "good:int bad:int n:int",
        scipy="hypergeom(good + bad, good, n)",
        stan="hypergeometric(n, good, bad)",
        r="hyper(good, bad, n)",
        logpdf="lgamma(good + 1) - lgamma(y + 1) - lgamma(good - y + 1)"
        " + lgamma(bad + 1) - lgamma(n - y + 1) - lgamma(bad - n + y + 1)"
        " - lgamma(good + bad + 1) + lgamma(n + 1) + lgamma(good + bad - n + 1)",
        lower="maximum(0, n - bad)",
        upper="minimum(n, good)",
        formula_tails=("stan",),
    ),
    _discrete_family(
        "discrete_uniform",
        "low high",
        scipy="randint(low, high + 1)",
        logpdf="0 * y - log(high - low + 1)",
        logcdf="log((y - low + 1) / (high - low + 1))",
        lower="low",
        upper="high",
    ),
    _discrete_family(
        "discrete_weibull",
        "q beta",
        logpdf="start = (y + (y == 0)) ** beta * (y > 0);"
        "start * log(q) + log1mexp(((y + 1) ** beta - start) * log(q))",
        logsf="(y + 1) ** beta * log(q)",
    ),
    _discrete_family(
        "categorical",
        "p[]",
        numpyro="CategoricalProbs(p)",
        stan="categorical(p, y=y + 1)",
        logpdf="log(pick(p, y))",
        formula_tails=("stan",),
    ),
    _discrete_family(
        "ordered_logistic",
        "eta cutpoints[]",
        numpyro="OrderedLogistic(eta, cutpoints)",
        stan="ordered_logistic(eta, cutpoints, y=y + 1)",
        logpdf=_ORDINAL.format(link="expit"),
        formula_tails=("stan",),
    ),
    _discrete_family(
        "ordered_probit",
        "eta cutpoints[]",
        stan="ordered_probit(eta, cutpoints, y=y + 1)",
        logpdf=_ORDINAL.format(link="ndtr"),
        formula_tails=("stan",),
    ),
]
