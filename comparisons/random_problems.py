"""Random small problems for ``reliability.py``, each written twice: for PyMC and for scipy.

A kind is a function of a random generator, a sample size, and the units of the response and of the
covariate. Its data are drawn near one. scipy gets them as they are, and PyMC gets them in the
units. The first parameter is the one whose interval is checked.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from brute_force import Range
from scipy import special, stats


@dataclass(frozen=True)
class Problem:
    """One data set with its model.

    Attributes
    ----------
    declare, rows
        Given the parameters, the first declares the data in PyMC, and the second returns each row's
        log-density by scipy.
    densities
        How many rows have a density in the response's unit.
    has_spikes
        Whether the likelihood is unbounded, so that the answer is its best regular maximum.
    has_interval
        Whether the first parameter has a profile that means the same under every labelling.
    """

    parameters: dict[str, Range]
    declare: Callable
    rows: Callable
    densities: int = 0
    has_spikes: bool = False
    has_interval: bool = True

    def model(self) -> pm.Model:
        with pm.Model() as model:
            self.declare(*(_variable(name, each) for name, each in self.parameters.items()))
        return model


def _variable(name: str, values: Range) -> pt.TensorVariable:
    if np.isinf(values.lower):
        return pm.Flat(name)
    if np.isinf(values.upper):
        return pm.HalfFlat(name)
    return pm.Uniform(name, values.lower * values.unit, values.upper * values.unit)


def real(unit: float = 1.0) -> Range:
    return Range(-np.inf, np.inf, unit)


def positive(unit: float = 1.0) -> Range:
    return Range(0, np.inf, unit)


KINDS: dict[str, Callable[..., Problem]] = {}


def kind(function: Callable[..., Problem]) -> Callable[..., Problem]:
    KINDS[function.__name__] = function
    return function


def log_uniform(rng, low, high):
    return np.exp(rng.uniform(np.log(low), np.log(high)))


def normal(y, mean, sd):
    return -0.5 * ((y - mean) / sd) ** 2 - np.log(sd) - 0.5 * np.log(2 * np.pi)


def poisson(y, mean):
    return special.xlogy(y, mean) - mean - special.gammaln(y + 1)


# Shape families


@kind
def gamma(rng, n, unit, _):
    y = rng.gamma(log_uniform(rng, 0.3, 20), 1, n)
    return Problem(
        {"shape": positive(), "rate": positive(1 / unit)},
        lambda shape, rate: pm.Gamma("y", shape, rate, observed=y * unit),
        lambda shape, rate: stats.gamma.logpdf(y, shape, scale=1 / rate),
        n,
    )


@kind
def cauchy(rng, n, unit, _):
    y = rng.standard_cauchy(n // 2)
    return Problem(
        {"centre": real(unit), "width": positive(unit)},
        lambda centre, width: pm.Cauchy("y", centre, width, observed=y * unit),
        lambda centre, width: stats.cauchy.logpdf(y, centre, width),
        len(y),
    )


@kind
def student_t(rng, n, unit, _):
    y = rng.standard_t(log_uniform(rng, 2, 30), n)
    return Problem(
        {"nu": positive(), "mu": real(unit), "sigma": positive(unit)},
        lambda nu, mu, sigma: pm.StudentT("y", nu=nu, mu=mu, sigma=sigma, observed=y * unit),
        lambda nu, mu, sigma: stats.t.logpdf(y, nu, mu, sigma),
        n,
        has_spikes=True,
    )


@kind
def skew_normal(rng, n, unit, _):
    y = stats.skewnorm.rvs(rng.normal(0, 3), size=n, random_state=rng)
    return Problem(
        {"alpha": real(), "mu": real(unit), "sigma": positive(unit)},
        lambda a, mu, sigma: pm.SkewNormal("y", alpha=a, mu=mu, sigma=sigma, observed=y * unit),
        lambda a, mu, sigma: (
            np.log(2) + normal(y, mu, sigma) + special.log_ndtr(a * (y - mu) / sigma)
        ),
        n,
    )


@kind
def ex_gaussian(rng, n, unit, _):
    y = rng.normal(size=n) + rng.exponential(log_uniform(rng, 0.5, 3), n)

    def rows(nu, mu, sigma):
        z = (y - mu) / sigma
        x = (sigma / nu - z) / np.sqrt(2)
        scaled = np.log(special.erfcx(x)) - z**2 / 2
        plain = np.log(special.erfc(x)) + (sigma / nu) ** 2 / 2 - z * sigma / nu
        return np.where(x > 0, scaled, plain) - np.log(2 * nu)

    return Problem(
        {"nu": positive(unit), "mu": real(unit), "sigma": positive(unit)},
        lambda nu, mu, sigma: pm.ExGaussian("y", mu=mu, sigma=sigma, nu=nu, observed=y * unit),
        rows,
        n,
    )


def negative_binomial_rows(y, alpha, mu):
    return stats.nbinom.logpmf(y, alpha, alpha / (alpha + mu))


@kind
def negative_binomial(rng, n, *_):
    alpha = log_uniform(rng, 0.5, 50)
    y = rng.poisson(log_uniform(rng, 2, 50) * rng.gamma(alpha, 1 / alpha, n))
    return Problem(
        {"alpha": positive(), "mu": positive()},
        lambda alpha, mu: pm.NegativeBinomial("y", mu=mu, alpha=alpha, observed=y),
        lambda alpha, mu: negative_binomial_rows(y, alpha, mu),
    )


@kind
def beta_binomial(rng, n, *_):
    size = log_uniform(rng, 2, 200)
    y = rng.binomial(12, rng.beta(0.4 * size, 0.6 * size, n))
    return Problem(
        {"a": positive(), "b": positive()},
        lambda a, b: pm.BetaBinomial("y", n=12, alpha=a, beta=b, observed=y),
        lambda a, b: stats.betabinom.logpmf(y, 12, a, b),
    )


@kind
def lomax(rng, n, unit, _):
    y = rng.pareto(log_uniform(rng, 1, 10), n)

    def logp(y, shape, scale):
        return pt.log(shape / scale) - (shape + 1) * pt.log1p(y / scale)

    return Problem(
        {"shape": positive(), "scale": positive(unit)},
        lambda *p: pm.CustomDist("y", *p, logp=logp, observed=y * unit),
        lambda shape, scale: stats.lomax.logpdf(y, shape, scale=scale),
        n,
    )


@kind
def generalised_gamma(rng, n, unit, _):
    y = rng.gamma(log_uniform(rng, 0.5, 5), 1, n + 10) ** (1 / log_uniform(rng, 0.7, 3))

    def logp(y, power, shape, scale):
        z = power * pt.log(y / scale)
        return pt.log(power / y) + shape * z - pt.exp(z) - pt.gammaln(shape)

    return Problem(
        {"power": positive(), "shape": positive(), "scale": positive(unit)},
        lambda *p: pm.CustomDist("y", *p, logp=logp, observed=y * unit),
        lambda power, shape, scale: stats.gengamma.logpdf(y, shape, power, scale=scale),
        len(y),
        has_interval=False,  # its lognormal limit needs a scale far outside the box
    )


@kind
def extreme_value(rng, n, unit, _):
    y = stats.genextreme.rvs(rng.uniform(-0.4, 0.3), 3, size=n + 5, random_state=rng)

    def logp(y, xi, mu, sigma):
        t = xi * (y - mu) / sigma
        log_t = pt.log1p(t) / xi
        return pt.switch(t > -1, -pt.log(sigma) - (1 + xi) * log_t - pt.exp(-log_t), -np.inf)

    return Problem(
        {"xi": Range(-0.8, 1.5), "mu": real(unit), "sigma": positive(unit)},
        lambda *p: pm.CustomDist("y", *p, logp=logp, observed=y * unit),
        lambda xi, mu, sigma: stats.genextreme.logpdf(y, -xi, mu, sigma),
        len(y),
    )


@kind
def shifted_lognormal(rng, n, unit, _):
    y = 2 + rng.lognormal(0, rng.uniform(0.3, 1), n + 5)

    def shifted(shift, median, sigma, size):
        return shift + pm.LogNormal.dist(pt.log(median), sigma, size=size)

    return Problem(
        {"shift": real(unit), "median": positive(unit), "sigma": positive()},
        lambda *p: pm.CustomDist("y", *p, dist=shifted, observed=y * unit),
        lambda shift, median, sigma: stats.lognorm.logpdf(y, sigma, shift, median),
        len(y),
        has_spikes=True,
    )


# Truncation and censoring


@kind
def truncated_normal(rng, n, unit, _):
    cut = rng.uniform(-1, 1.5)
    y = stats.truncnorm.rvs(cut, np.inf, size=n, random_state=rng)

    def rows(sigma, mu):
        z = (cut - mu) / sigma
        excess = (y - cut) / sigma
        scaled = -excess * (z + excess / 2) - np.log(special.erfcx(z / np.sqrt(2)) * sigma)
        plain = normal(y, mu, sigma) - special.log_ndtr(-z)
        return np.where(z > 0, scaled + 0.5 * np.log(2 / np.pi), plain)

    return Problem(
        {"sigma": positive(unit), "mu": real(unit)},
        lambda s, mu: pm.TruncatedNormal("y", mu=mu, sigma=s, lower=cut * unit, observed=y * unit),
        rows,
        n,
    )


@kind
def truncated_gamma(rng, n, unit, _):
    shape = log_uniform(rng, 0.5, 6)
    share = rng.uniform(0.1, 0.7)
    cut = stats.gamma.ppf(share, shape)
    y = stats.gamma.ppf(rng.uniform(share, 1, n), shape)
    return Problem(
        {"shape": positive(), "rate": positive(1 / unit)},
        lambda *p: pm.Truncated("y", pm.Gamma.dist(*p), lower=cut * unit, observed=y * unit),
        lambda a, b: stats.gamma.logpdf(y, a, scale=1 / b) - np.log(special.gammaincc(a, b * cut)),
        n,
    )


@kind
def zero_truncated_counts(rng, n, *_):
    y = rng.poisson(log_uniform(rng, 2, 8) * rng.gamma(1.5, 1 / 1.5, 20 * n))
    y = y[y > 0][:n]

    def declare(alpha, mu):
        pm.Truncated("y", pm.NegativeBinomial.dist(mu=mu, alpha=alpha), lower=1, observed=y)

    def rows(alpha, mu):
        log_zero = -alpha * np.log1p(mu / alpha)
        return negative_binomial_rows(y, alpha, mu) - np.log(-np.expm1(log_zero))

    return Problem({"alpha": positive(), "mu": positive()}, declare, rows)


def censored_times(rng, n):
    """Return Weibull times that are censored at one time, and that time."""
    times = rng.weibull(log_uniform(rng, 0.5, 4), n)
    end = np.quantile(times, rng.uniform(0.4, 0.9))
    return np.minimum(times, end), end


@kind
def censored_weibull(rng, n, unit, _):
    y, end = censored_times(rng, n)

    def declare(*p):
        pm.Censored("y", pm.Weibull.dist(*p), lower=None, upper=end * unit, observed=y * unit)

    def rows(shape, scale):
        hazard = np.log(shape / y) + shape * np.log(y / scale)
        return (y < end) * hazard - (y / scale) ** shape

    return Problem({"shape": positive(), "scale": positive(unit)}, declare, rows, (y < end).sum())


@kind
def cure_fraction(rng, n, unit, _):
    y, end = censored_times(rng, n + 10)

    def logp(t, cured, shape, scale):
        power = (t / scale) ** shape
        event = pt.log1p(-cured) + pt.log(shape / t) + shape * pt.log(t / scale) - power
        return pt.switch(y < end, event, pt.log(cured + (1 - cured) * pt.exp(-power)))

    def rows(cured, shape, scale):
        times = stats.weibull_min
        event = np.log1p(-cured) + times.logpdf(y, shape, scale=scale)
        return np.where(
            y < end, event, np.log(cured + (1 - cured) * np.exp(-((y / scale) ** shape)))
        )

    return Problem(
        {"cured": Range(0, 1), "shape": positive(), "scale": positive(unit)},
        lambda *p: pm.CustomDist("y", *p, logp=logp, observed=y * unit),
        rows,
        (y < end).sum(),
    )


@kind
def tobit(rng, n, unit, x_unit):
    x = rng.normal(size=n)
    latent = x + rng.normal(size=n)
    floor = np.quantile(latent, rng.uniform(0.2, 0.5))
    y = np.maximum(latent, floor)

    def declare(b, a, sigma):
        line = pm.Normal.dist(a + b * (x * x_unit), sigma)
        pm.Censored("y", line, lower=floor * unit, upper=None, observed=y * unit)

    def rows(b, a, sigma):
        below = special.log_ndtr((floor - a - b * x) / sigma)
        return np.where(y > floor, normal(y, a + b * x, sigma), below)

    parameters = {"b": real(unit / x_unit), "a": real(unit), "sigma": positive(unit)}
    return Problem(parameters, declare, rows, (y > floor).sum())


# Mixtures


def two_clusters(rng, n):
    return rng.normal(size=n) + rng.uniform(1.5, 5) * (rng.random(n) < rng.uniform(0.2, 0.5))


def mixed(w, first, second):
    return np.logaddexp(np.log(w) + first, np.log1p(-w) + second)


@kind
def normal_mixture_of_one_width(rng, n, unit, _):
    y = two_clusters(rng, n + 10)

    def declare(sigma, w, a, b):
        pm.NormalMixture("y", pt.stack([w, 1 - w]), pt.stack([a, b]), sigma, observed=y * unit)

    return Problem(
        {"sigma": positive(unit), "w": Range(0, 1), "a": real(unit), "b": real(unit)},
        declare,
        lambda sigma, w, a, b: mixed(w, normal(y, a, sigma), normal(y, b, sigma)),
        len(y),
    )


@kind
def normal_mixture(rng, n, unit, _):
    y = two_clusters(rng, n + 20)

    def declare(w, a, b, s, t):
        weights = pt.stack([w, 1 - w])
        pm.NormalMixture("y", weights, pt.stack([a, b]), pt.stack([s, t]), observed=y * unit)

    def rows(w, a, b, s, t):
        # Any two close values make a maximum, and no search lists them all (Hathaway, 1985).
        is_spurious = np.minimum(s / t, t / s) < 0.1
        return np.where(is_spurious, -np.inf, mixed(w, normal(y, a, s), normal(y, b, t)))

    means = {"w": Range(0, 1), "a": real(unit), "b": real(unit)}
    widths = {"s": positive(unit), "t": positive(unit)}
    return Problem(means | widths, declare, rows, len(y), has_spikes=True)


@kind
def exponential_mixture(rng, n, unit, _):
    y = rng.exponential(np.where(rng.random(n + 10) < 0.4, log_uniform(rng, 2, 20), 1))

    def declare(w, a, b):
        parts = pm.Exponential.dist(pt.stack([a, b]))
        pm.Mixture("y", pt.stack([w, 1 - w]), parts, observed=y * unit)

    return Problem(
        {"w": Range(0, 1), "a": positive(1 / unit), "b": positive(1 / unit)},
        declare,
        lambda w, a, b: mixed(w, np.log(a) - a * y, np.log(b) - b * y),
        len(y),
        has_interval=False,
    )


@kind
def zero_inflated_counts(rng, n, *_):
    y = rng.poisson(log_uniform(rng, 1.5, 8) * rng.gamma(3, 1 / 3, n + 10))
    y *= rng.random(n + 10) < rng.uniform(0.6, 1)

    def rows(psi, mu, alpha):
        return mixed(psi, negative_binomial_rows(y, alpha, mu), np.where(y == 0, 0, -np.inf))

    return Problem(
        {"psi": Range(0, 1), "mu": positive(), "alpha": positive()},
        lambda psi, mu, a: pm.ZeroInflatedNegativeBinomial("y", psi, mu=mu, alpha=a, observed=y),
        rows,
    )


# Regressions


def regression(rng, x, units, curve, truth, parameters, noise=(0.03, 0.3), **options):
    """Return a problem with normal errors about ``curve(library, x, *parameters)``."""
    unit, x_unit = units
    y = curve(np, x, *truth) + log_uniform(rng, *noise) * rng.normal(size=len(x))
    return Problem(
        parameters | {"sigma": positive(unit)},
        lambda *p: pm.Normal("y", curve(pt, x * x_unit, *p[:-1]), p[-1], observed=y * unit),
        lambda *p: normal(y, curve(np, x, *p[:-1]), p[-1]),
        len(x),
        **options,
    )


def design(rng, n, low=0.05, high=5):
    return np.sort(rng.uniform(low, high, n))


@kind
def michaelis_menten(rng, n, unit, x_unit):
    def curve(_, x, half, top):
        return top * x / (half + x)

    parameters = {"half": positive(x_unit), "top": positive(unit)}
    truth = [log_uniform(rng, 0.3, 10), 2]
    return regression(rng, design(rng, n), (unit, x_unit), curve, truth, parameters)


@kind
def decay_to_a_floor(rng, n, unit, x_unit):
    def curve(library, x, rate, height, floor):
        return floor + height * library.exp(-rate * x)

    parameters = {"rate": positive(1 / x_unit), "height": real(unit), "floor": real(unit)}
    truth = [log_uniform(rng, 0.3, 2), rng.choice([-2, 2]), rng.normal()]
    return regression(rng, design(rng, n), (unit, x_unit), curve, truth, parameters)


@kind
def two_decays(rng, n, unit, x_unit):
    def curve(library, x, a, b, fast, slow):
        return a * library.exp(-fast * x) + b * library.exp(-slow * x)

    heights = {"a": positive(unit), "b": positive(unit)}
    rates = {"fast": positive(1 / x_unit), "slow": positive(1 / x_unit)}
    truth = [2, 1, log_uniform(rng, 1.5, 4), log_uniform(rng, 0.1, 0.5)]
    x = np.linspace(0, 5, n + 4)
    units = (unit, x_unit)
    return regression(rng, x, units, curve, truth, heights | rates, (0.01, 0.1), has_interval=False)


@kind
def logistic_growth(rng, n, unit, x_unit):
    def curve(library, x, middle, rate, top):
        return top / (1 + library.exp(-rate * (x - middle)))

    parameters = {"middle": real(x_unit), "rate": positive(1 / x_unit), "top": positive(unit)}
    truth = [rng.uniform(1.5, 4), log_uniform(rng, 1, 4), 3]
    return regression(rng, design(rng, n), (unit, x_unit), curve, truth, parameters)


@kind
def dose_response(rng, n, unit, x_unit):
    def curve(_, x, half, hill, top, bottom):
        return bottom + (top - bottom) / (1 + (x / half) ** hill)

    parameters = {
        "half": positive(x_unit),
        "hill": positive(),
        "top": real(unit),
        "bottom": real(unit),
    }
    truth = [log_uniform(rng, 0.3, 3), log_uniform(rng, 0.7, 3), 3, 0.5]
    return regression(rng, np.geomspace(0.03, 30, n + 2), (unit, x_unit), curve, truth, parameters)


@kind
def power_law(rng, n, unit, x_unit):
    def curve(_, x, power, factor, offset):
        return offset + factor * (x / x.max()) ** power

    parameters = {"power": positive(), "factor": real(unit), "offset": real(unit)}
    truth = [log_uniform(rng, 0.3, 3), 3, 1]
    return regression(rng, design(rng, n), (unit, x_unit), curve, truth, parameters)


@kind
def absorption(rng, n, unit, x_unit):
    def curve(library, x, dose, uptake, loss):
        return dose * uptake / (uptake - loss) * (library.exp(-loss * x) - library.exp(-uptake * x))

    rates = {"uptake": positive(1 / x_unit), "loss": positive(1 / x_unit)}
    truth = [3, log_uniform(rng, 1, 4), log_uniform(rng, 0.1, 0.5)]
    x = np.geomspace(0.1, 12, n)
    return regression(rng, x, (unit, x_unit), curve, truth, {"dose": positive(unit)} | rates)


@kind
def peak(rng, n, unit, x_unit):
    def curve(library, x, centre, width, height, floor):
        return floor + height * library.exp(-0.5 * ((x - centre) / width) ** 2)

    place = {"centre": Range(0, 10, x_unit), "width": Range(0.1, 5, x_unit)}
    levels = {"height": real(unit), "floor": real(unit)}
    truth = [rng.uniform(1, 9), log_uniform(rng, 0.15, 0.6), rng.choice([-1.5, 1.5]), 1]
    x = np.linspace(0, 10, n + 40)
    return regression(rng, x, (unit, x_unit), curve, truth, place | levels)


@kind
def sinusoid(rng, n, unit, x_unit):
    def curve(library, x, frequency, a, b, level):
        return level + a * library.sin(frequency * x) + b * library.cos(frequency * x)

    heights = {"a": real(unit), "b": real(unit), "level": real(unit)}
    truth = [rng.uniform(1, 7), rng.normal(), 1, rng.normal()]
    parameters = {"frequency": Range(0.2, 8, 1 / x_unit)} | heights
    return regression(rng, design(rng, n + 20, 0, 10), (unit, x_unit), curve, truth, parameters)


@kind
def broken_stick(rng, n, unit, x_unit):
    def curve(library, x, knot, a, b, bend):
        return a + b * x + bend * library.maximum(x - knot, 0)

    slopes = {"a": real(unit), "b": real(unit / x_unit), "bend": real(unit / x_unit)}
    parameters = {"knot": Range(0.5, 4.5, x_unit)} | slopes
    truth = [rng.uniform(1.5, 3.5), 1, rng.normal(), rng.choice([-1, 1])]
    return regression(rng, np.linspace(0, 5, n + 10), (unit, x_unit), curve, truth, parameters)


@kind
def logistic_regression(rng, n, _, x_unit):
    x = rng.normal(size=n)
    y = rng.random(n) < special.expit(log_uniform(rng, 0.5, 6) * x)
    y[np.argsort(x)[[0, -1]]] = [False, True]  # so that there are both outcomes
    return Problem(
        {"b": real(1 / x_unit), "a": real()},
        lambda b, a: pm.Bernoulli("y", logit_p=a + b * (x * x_unit), observed=y.astype(int)),
        lambda b, a: special.log_expit(np.where(y, 1, -1) * (a + b * x)),
    )


# Series


def correlated(y, covariances):
    """Return the log-density (K, 1) of a series under each covariance (K, n, n)."""
    values, vectors = np.linalg.eigh(np.nan_to_num(covariances))
    return normal(y @ vectors, 0, np.sqrt(values)).sum(-1, keepdims=True)


@kind
def autoregression(rng, n, unit, _):
    rho = rng.uniform(-0.9, 0.98)
    y = rng.normal(size=n)
    for k in range(1, n):
        y[k] += rho * y[k - 1]

    def declare(rho, sigma):
        first = pm.Normal.dist(0, sigma / pt.sqrt(1 - rho**2))
        pm.AR("y", pt.stack([rho]), sigma, init_dist=first, ar_order=1, observed=y * unit)

    def rows(rho, sigma):
        first = normal(y[0], 0, sigma / np.sqrt(1 - rho**2))
        return np.hstack([first, normal(y[1:], rho * y[:-1], sigma)])

    return Problem({"rho": Range(-1, 1), "sigma": positive(unit)}, declare, rows, n)


@kind
def arma(rng, n, unit, _):
    n = min(n + 5, 25)
    lag = np.abs(np.subtract.outer(np.arange(n), np.arange(n)))

    def covariance(library, theta, phi, sigma):
        lagged = (1 + phi * theta) * (phi + theta) * phi ** np.maximum(lag - 1, 0)
        return (
            sigma**2
            * library.where(lag == 0, 1 + 2 * phi * theta + theta**2, lagged)
            / (1 - phi**2)
        )

    y = rng.multivariate_normal(np.zeros(n), covariance(np, *rng.uniform(-0.7, 0.7, 2), 1))
    return Problem(
        {"theta": Range(-1, 1), "phi": Range(-1, 1), "sigma": positive(unit)},
        lambda *p: pm.MvNormal("y", np.zeros(n), covariance(pt, *p), observed=y * unit),
        lambda *p: correlated(y, covariance(np, *(x[..., None] for x in p))),
        n,
    )


@kind
def gaussian_process(rng, n, unit, x_unit):
    n = min(n + 5, 25)
    x = design(rng, n)
    distance = np.abs(x[:, None] - x)

    def covariance(library, distance, noise, length, signal):
        return signal**2 * library.exp(-0.5 * (distance / length) ** 2) + noise**2 * np.eye(n)

    truth = [log_uniform(rng, 0.1, 0.5), log_uniform(rng, 0.3, 2), 1]
    y = rng.multivariate_normal(np.zeros(n), covariance(np, distance, *truth))

    def declare(*p):
        pm.MvNormal("y", np.zeros(n), covariance(pt, distance * x_unit, *p), observed=y * unit)

    return Problem(
        {"noise": positive(unit), "length": positive(x_unit), "signal": positive(unit)},
        declare,
        lambda *p: correlated(y, covariance(np, distance, *(x[..., None] for x in p))),
        n,
    )


# Mixed models


@kind
def meta_analysis(rng, n, unit, _):
    errors = rng.lognormal(0, 0.7, n // 2)
    y = rng.normal(1, np.hypot(errors, rng.uniform(0, 1.5)))

    def declare(tau, mu):
        pm.Normal("y", pm.Normal("u", mu, tau, shape=len(y)), errors * unit, observed=y * unit)

    parameters = {"tau": positive(unit), "mu": real(unit)}
    return Problem(
        parameters, declare, lambda tau, mu: normal(y, mu, np.hypot(errors, tau)), len(y)
    )


@kind
def random_intercepts(rng, n, unit, x_unit):
    n = min(n + 5, 25)
    group = np.r_[np.arange(5), rng.integers(5, size=n - 5)]
    x = rng.normal(size=n)
    y = x + rng.uniform(0, 1.5) * rng.normal(size=5)[group] + rng.normal(size=n)

    def declare(tau, sigma, a, b):
        u = pm.Normal("u", a, tau, shape=5)
        pm.Normal("y", u[group] + b * (x * x_unit), sigma, observed=y * unit)

    def rows(tau, sigma, a, b):
        # A group's mean and its deviations from that mean are independent.
        sizes = np.bincount(group)
        residuals = y - a - b * x
        means = residuals @ (np.eye(5)[group] / sizes)
        within = normal(residuals, means[:, group], sigma)
        between = normal(means, 0, np.sqrt(tau**2 + sigma**2 / sizes))
        return np.hstack([within, between - normal(0, 0, sigma / np.sqrt(sizes))])

    scales = {"tau": positive(unit), "sigma": positive(unit)}
    return Problem(scales | {"a": real(unit), "b": real(unit / x_unit)}, declare, rows, n)


def integrated(log_density, mu, tau):
    """Integrate each group's density over a normal effect, by the trapezoid rule."""
    z = np.linspace(-7, 7, 351)[:, None, None]
    weights = normal(z, 0, 1) + np.log(14 / 350)
    # Beyond this the rule is too coarse for the groups' likelihoods.
    return np.where(tau < 8, special.logsumexp(log_density(mu + tau * z) + weights, 0), -np.inf)


@kind
def poisson_groups(rng, n, *_):
    y = rng.poisson(np.exp(rng.normal(0.5, rng.uniform(0, 0.8), min(n, 12))))
    y[0] += 1  # so that there is a count
    return Problem(
        {"mu": real(), "tau": positive()},
        lambda *p: pm.Poisson("y", pt.exp(pm.Normal("u", *p, shape=len(y))), observed=y),
        lambda *p: integrated(lambda u: poisson(y, np.exp(u)), *p),
    )


@kind
def binomial_groups(rng, n, *_):
    y = rng.binomial(8, special.expit(rng.normal(0, rng.uniform(0, 1.2), min(n, 12))))

    def log_density(u):
        return np.log(special.comb(8, y)) + y * u - 8 * np.logaddexp(0, u)

    return Problem(
        {"tau": positive(), "mu": real()},
        lambda tau, mu: pm.Binomial(
            "y", 8, logit_p=pm.Normal("u", mu, tau, shape=len(y)), observed=y
        ),
        lambda tau, mu: integrated(log_density, mu, tau),
    )
