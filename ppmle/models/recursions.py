"""Series that are filtered, each written as one step's distribution given the steps before it.

In that form the likelihood is exact, and the same graph draws the series and forecasts it.
"""

import warnings
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt
from numpy.typing import ArrayLike
from pymc.distributions.dist_math import check_parameters
from pymc.pytensorf import collect_default_updates
from pytensor.tensor import TensorVariable

from ppmle.errors import InputError
from ppmle.models.checks import integer_argument
from ppmle.models.mixtures import ordered_normals
from ppmle.models.priors import ModelBuilder, Priors, declare
from ppmle.models.sample import Sample, safe_sd
from ppmle.models.series import read_series

MAX_ARMA_ORDER = 14  # the stationary covariance solves for the square of this many unknowns
MAX_STATES = 10  # each further state adds as many parameters again
_COEFFICIENT_SCALE = 0.2  # gives each coefficient a prior with a standard deviation of 1/2
_TYPICAL_DEGREES_OF_FREEDOM = 8.0

# From the states and the parameters, the draw and then the next states.
Step = Callable[..., Sequence[TensorVariable]]


def arma(x: ArrayLike, p: int = 1, q: int = 1, *, priors: Priors = None) -> pm.Model:
    """Stationary ARMA(p, q) with mean ``mu``, coefficients ``phi`` and ``theta``, noise ``sigma``.

    x[t] - mu = sum_i phi[i] (x[t-i] - mu) + e[t] + sum_j theta[j] e[t-j], where e is normal with
    deviation sigma. The likelihood is the exact one, by a Kalman filter, as in R's ``arima``. The
    moving average is invertible, since each has a twin that is not and fits as well.
    """
    p = integer_argument(p, "p", least=0, most=MAX_ARMA_ORDER)
    q = integer_argument(q, "q", least=0, most=MAX_ARMA_ORDER - 1)
    sample = read_series(x, p + q + 2, f"ARMA({p}, {q})")
    size = max(p, q + 1, 2)

    def step(a: Any, P: Any, mu: Any, sigma: Any, phi: Any, noise: Any) -> list[TensorVariable]:
        # The state's first element is the series, and the noise has been scaled to variance one.
        y = pm.Normal.dist(mu + a[0], sigma * pt.sqrt(P[0, 0]))
        gain = P[:, 0] / P[0, 0]
        filtered = a + gain * (y - mu - a[0])
        following = phi * filtered[0] + pt.concatenate([filtered[1:], np.zeros(1)])
        left = (P - pt.outer(gain, P[0]))[1:, 1:]
        return [y, following, pt.set_subtensor(pt.zeros_like(P)[:-1, :-1], left) + noise]

    lags = {"ar_lag": range(1, p + 1), "ma_lag": range(1, q + 1)}
    with declare(priors, **{dim: labels for dim, labels in lags.items() if labels}) as builder:
        mu = builder.real("mu", sample.mean, sample.sd)
        phi = _lag_coefficients(builder, "phi", p, "ar_lag")
        theta = _lag_coefficients(builder, "theta", q, "ma_lag")
        sigma = builder.positive("sigma", sample.sd)
        conditions = [*_inside_unit_circle(phi, p), *_inside_unit_circle(-theta, q)]
        if conditions:
            sigma = check_parameters(sigma, *conditions, msg="stationary and invertible")
        padded = pt.concatenate([phi, np.zeros(size - p)])
        loadings = pt.concatenate([np.ones(1), theta, np.zeros(size - q - 1)])
        noise = pt.outer(loadings, loadings)
        initial = [pt.zeros(size), _stationary_covariance(padded, noise, size)]
        _observe(sample, step, initial, [mu, sigma, padded, noise])
    return builder.model


def _lag_coefficients(builder: ModelBuilder, name: str, order: int, dim: str) -> TensorVariable:
    if order == 0:
        return pt.zeros(0)
    if order == 1:
        return builder.parameter(name, pm.Uniform.dist(-1.0, 1.0), dims=dim)
    return builder.real(name, 0.0, _COEFFICIENT_SCALE, dims=dim)


def _inside_unit_circle(coefficients: TensorVariable, order: int) -> list[TensorVariable]:
    """Return the conditions that an autoregression is stationary, beyond a single one's bounds.

    They are that each partial autocorrelation lies between -1 and 1. Those come from running the
    Durbin-Levinson recursion backwards.
    """
    conditions = []
    for k in range(order if order > 1 else 0, 0, -1):
        last = coefficients[k - 1]
        conditions.append(last**2 <= 1)
        earlier = coefficients[: k - 1]
        coefficients = (earlier + last * earlier[::-1]) / (1 - last**2)
    return conditions


def _stationary_covariance(phi: TensorVariable, noise: TensorVariable, size: int) -> TensorVariable:
    """Solve P = T P T' + noise, for the transition T that has ``phi`` as its first column."""
    transition = phi[:, None] * np.eye(size)[0] + np.eye(size, k=1)
    pairs = transition[:, None, :, None] * transition[None, :, None, :]
    equations = np.eye(size**2) - pairs.reshape((size**2, size**2))
    return (pt.linalg.inv(equations) @ noise.ravel()).reshape((size, size))


def garch(
    x: ArrayLike, *, asymmetric: bool = False, student_t: bool = False, priors: Priors = None
) -> pm.Model:
    """GARCH(1, 1) returns with mean ``mu``, and a variance by ``omega``, ``alpha`` and ``beta``.

    With e = x - mu, the variance is h[t] = omega + alpha e[t-1]^2 + beta h[t-1], and it is
    stationary. Before the first step, e^2 and h are taken to be the sample variance.

    With ``asymmetric``, a negative e adds ``gamma`` e^2 too, as in the GJR model. With
    ``student_t``, e is a t variable with ``nu`` degrees of freedom and variance h.
    """
    for name, choice in {"asymmetric": asymmetric, "student_t": student_t}.items():
        if choice not in (True, False):
            raise InputError(f"{name} must be True or False, or 1 or 0, but it is {choice!r}.")
    sample = read_series(x, 5 + asymmetric + student_t, "GARCH")

    def step(h: Any, mu: Any, omega: Any, alpha: Any, beta: Any, *further: Any) -> list[Any]:
        if student_t:
            nu = further[-1]
            y = pm.StudentT.dist(nu, mu=mu, sigma=pt.sqrt(h * ((nu - 2) / nu)))
        else:
            y = pm.Normal.dist(mu, pt.sqrt(h))
        news = omega + alpha * (y - mu) ** 2
        if asymmetric:
            news += further[0] * pt.minimum(y - mu, 0) ** 2
        return [y, news + beta * h]

    variance = sample.sd**2
    with declare(priors) as builder:
        mu = builder.real("mu", sample.mean, sample.sd)
        omega = builder.positive("omega", variance / 4)
        alpha = builder.probability("alpha")
        further = []
        of_news = alpha
        if asymmetric:
            further.append(builder.parameter("gamma", pm.Uniform.dist(-alpha, 2 * (1 - alpha))))
            of_news = alpha + further[0] / 2
        beta = builder.parameter("beta", pm.Uniform.dist(0.0, 1 - of_news))
        if student_t:
            prior = pm.Pareto.dist(1 / (1 - 2 / _TYPICAL_DEGREES_OF_FREEDOM), 2.0)
            further.append(builder.parameter("nu", prior))
        first = omega + (of_news + beta) * variance
        _observe(sample, step, [first], [mu, omega, alpha, beta, *further])
    return builder.model


def local_level(x: ArrayLike, *, priors: Priors = None) -> pm.Model:
    """A random walk with steps of deviation ``sigma_level``, seen through noise ``sigma_obs``.

    Nothing is assumed of the first level, so the likelihood is that of the later values given the
    first, and ``x`` holds those. The Deterministic ``level`` is the level given all the data.
    """
    whole = read_series(x, 4, "A local level")
    sample = Sample(whole.values[1:], whole.rows[1:], {}, title=whole.title)
    first = np.float64(whole.values[0])

    def updated(y: Any, level: Any, P: Any, noise: Any, drift: Any) -> list[TensorVariable]:
        """From the level's mean and variance given the earlier values, to those given y too."""
        gain = (P + drift) / (P + drift + noise)
        return [level + gain * (y - level), gain * noise]

    def step(level: Any, P: Any, noise: Any, drift: Any) -> list[TensorVariable]:
        y = pm.Normal.dist(level, pt.sqrt(P + drift + noise))
        return [y, *updated(y, level, P, noise, drift)]

    def smoothed(level: Any, P: Any, later: Any, drift: Any) -> TensorVariable:
        return level + P / (P + drift) * (later - level)

    with declare(priors) as builder:
        guess = safe_sd(np.diff(whole.values)) / np.sqrt(3)
        noise = builder.positive("sigma_obs", guess) ** 2
        drift = builder.positive("sigma_level", guess) ** 2
        initial = [pt.as_tensor(first), noise]
        y = _observe(sample, step, initial, [noise, drift])
        levels, variances = _scan(updated, [y], initial, [noise, drift])
        reversed_rows = [levels[-2::-1], variances[-2::-1]]
        earlier = _scan(smoothed, reversed_rows, [levels[-1]], [drift])
        pm.Deterministic("level", pt.concatenate([earlier[::-1], levels[-1:]]))
    return builder.model


def hidden_markov(x: ArrayLike, states: int = 2, *, priors: Priors = None) -> pm.Model:
    """Normal values with increasing means ``mu`` and deviations ``sigma``, chosen by a chain.

    ``transition[i, j]`` is the probability that state j follows state i, and the chain starts in
    its stationary distribution. The Deterministic ``state_probability`` has each state's
    probability at each step, given all the data. As in a mixture, the likelihood is unbounded as a
    state shrinks onto one value, so the estimate is the best regular maximum.
    """
    states = integer_argument(states, "states", least=2, most=MAX_STATES)
    sample = read_series(x, states * (states + 1), f"A chain of {states} states")

    def weighted(y: Any, predicted: Any, mu: Any, sigma: Any) -> TensorVariable:
        """Return a multiple of each state's probability given y, safe from underflow."""
        return predicted * pt.special.softmax(
            -(((y - mu) / sigma) ** 2) / 2 - pt.log(sigma), axis=0
        )

    def step(predicted: Any, mu: Any, sigma: Any, transition: Any) -> list[TensorVariable]:
        y = pm.NormalMixture.dist(predicted, mu, sigma)
        following = weighted(y, predicted, mu, sigma) @ transition
        return [y, following / following.sum()]

    def forward(y: Any, predicted: Any, mu: Any, sigma: Any, transition: Any) -> list[Any]:
        now = weighted(y, predicted, mu, sigma)
        return [now / now.sum() @ transition, now / now.sum()]

    def backward(now: Any, predicted: Any, later: Any, transition: Any) -> TensorVariable:
        return now * (transition @ pt.switch(predicted > 0, later / predicted, 0.0))

    with declare(priors, state=range(states), next_state=range(states)) as builder:
        rows = pm.Dirichlet.dist(np.ones(states))
        transition = builder.parameter("transition", rows, dims=("state", "next_state"))
        mu, sigma = ordered_normals(builder, sample, "state")
        stationary = pt.linalg.inv(np.eye(states) - transition + 1.0).sum(0)
        parameters = [mu, sigma, transition]
        y = _observe(sample, step, [stationary], parameters)
        predicted, now = _scan(forward, [y], [stationary, None], parameters)
        earlier = _scan(backward, [now[-2::-1], predicted[-2::-1]], [now[-1]], [transition])
        probabilities = pt.concatenate([earlier[::-1], now[-1:]])
        pm.Deterministic("state_probability", probabilities, dims=(None, "state"))
    return builder.model


def _scan(step: Callable[..., Any], rows: list[Any], initial: list[Any], shared: list[Any]) -> Any:
    return pytensor.scan(step, rows, initial, shared, return_updates=False)


def _observe(
    sample: Sample, step: Step, initial: list[TensorVariable], parameters: list[TensorVariable]
) -> TensorVariable:
    """Add the observed series ``x``, each value of which is drawn by ``step``."""

    def with_updates(*args: TensorVariable) -> tuple[Any, ...]:
        results = step(*args)
        return results, collect_default_updates([results[0]], inputs=args)

    def series(*args: TensorVariable) -> TensorVariable:
        *given, _size = args
        steps = len(sample.values)
        outputs_info = [None, *given[: len(initial)]]
        with warnings.catch_warnings():
            # A mixture keeps its generators to itself, so they can only be returned as updates.
            warnings.simplefilter("ignore", DeprecationWarning)
            outputs, _ = pytensor.scan(with_updates, [], outputs_info, given[len(initial) :], steps)
        return outputs[0]

    x = pm.CustomDist("x", *initial, *parameters, dist=series, observed=sample.values)
    sample.annotate(x)
    return x
