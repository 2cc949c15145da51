"""What the catalogue holds for each problem, and the log-densities that the problems share."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy.special import gammaln, log_expit

from ppmle.core.starts import StartScales
from tests.numerics.catalogue.duals import where
from tests.numerics.catalogue.formula import Formula

REAL = (-np.inf, np.inf)
POSITIVE = (0, np.inf)
UNIT = (0, 1)
ANY = np.nan  # in an answer's point, a coordinate that the data do not determine


@dataclass(frozen=True)
class Answer:
    """The truth about a problem, from a closed form or from other software.

    Attributes
    ----------
    status
        The verdict's name.
    loglik
        The supremum: infinite for a spike, and None where there is nothing to compare.
    point
        The maximum. A coordinate that runs off is infinite, and one that is undetermined is ANY.
    shortfall
        How far below the supremum a search may stop.
    """

    status: str
    loglik: float | None = None
    point: tuple[float, ...] | None = None
    shortfall: float = 1e-7


@dataclass(frozen=True)
class Case:
    """A likelihood, a start and the right answer. ``Formula`` describes the likelihood's fields.

    Attributes
    ----------
    local
        The answer for a climb from ``start`` alone, where that leads to a lower maximum.
    integers
        The positions of the coordinates that are enumerated.
    """

    name: str
    terms: Callable
    data: dict
    bounds: list
    start: list
    answer: Answer
    local: Answer | None = None
    nonsmooth: tuple[int, ...] = ()
    slack: Callable | None = None
    integers: tuple[int, ...] = ()

    def likelihood(self, copies=1):
        """Return the likelihood for copies of the data, each with its rows in another order.

        The copies have the same answer and different rounding errors.
        """
        data = {}
        for name, column in self.data.items():
            data[name] = np.array([np.roll(column, k) for k in range(copies)], float)
        return Formula(self.terms, data, self.bounds, self.nonsmooth, self.slack)

    def start_scales(self):
        """Return numbers at the scale of the data, of the kinds that a fit passes to the search."""
        numbers = []
        for column in self.data.values():
            sizes = np.array([np.abs(column).mean(), np.std(column)])
            sizes = sizes[sizes > 0]
            numbers += [np.quantile(column, [0, 0.1, 0.3, 0.5, 0.7, 0.9, 1]), sizes, 1 / sizes]
        return StartScales(np.unique(np.concatenate(numbers)))


def xlogy(count, x):
    return where(count == 0, 0.0, count * np.log(x))


def normal(y, mean, sd):
    return -0.5 * ((y - mean) / sd) ** 2 - np.log(sd) - 0.5 * np.log(2 * np.pi)


def poisson(y, mean):
    return xlogy(y, mean) - mean - gammaln(y + 1)


def log_choose(n, k):
    return gammaln(n + 1) - gammaln(k + 1) - gammaln(n - k + 1)


def binomial(y, n, p):
    return log_choose(n, y) + xlogy(y, p) + xlogy(n - y, 1 - p)


def logistic(y, n, log_odds):
    return log_choose(n, y) + y * log_expit(log_odds) + (n - y) * log_expit(-log_odds)


def weibull(y, shape, scale):
    return np.log(shape / scale) + (shape - 1) * np.log(y / scale) - (y / scale) ** shape
