"""Fitting and inference need only the ``Model`` interface: here is one written without PyMC."""

from types import SimpleNamespace

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import optimize, stats

from ppmle import Fit, InferenceError, lr_test
from ppmle.core.coordinates import Coordinates, ParameterBlock
from ppmle.core.layout import Layout
from ppmle.core.likelihood import Likelihood
from ppmle.core.model import Model, Variables
from ppmle.core.observations import Observations
from ppmle.fitting.estimators import MaximumLikelihood
from ppmle.fitting.fit import fit_model
from ppmle.numerics.optimise.equalities import Linear

WAITS = np.array([0.3, 1.9, 0.7, 2.8, 0.1, 1.2, 0.9, 4.1])
N = len(WAITS)
RATE = 1 / WAITS.mean()


class ExponentialLikelihood(Likelihood):
    def __init__(self, data):
        self.data = data
        self.rows = data.shape[1]
        self.lower = np.zeros((len(data), 1))
        self.upper = np.full((len(data), 1), np.inf)
        self.nonsmooth = np.zeros(1, bool)

    @np.errstate(all="ignore")
    def value(self, u, data_index):
        total = (np.log(u) - u * self.data[data_index]).sum(1)
        return np.where(np.isnan(total), -np.inf, total)

    def scores(self, u, data_index):
        return (1 / u - self.data[data_index])[..., None]

    def gradient(self, u, data_index):
        return self.scores(u, data_index).sum(1)

    def derivatives(self, u, data_index):
        return self.gradient(u, data_index), -self.rows / u[..., None] ** 2


class RateCoordinate(Coordinates):
    def __init__(self):
        self.blocks = {"rate": ParameterBlock("rate", (), slice(0, 1))}
        self.lower = np.zeros(1)
        self.upper = np.full(1, np.inf)

    def to_point(self, u):
        return {"rate": u[..., 0]}

    def locate(self, point):
        return np.asarray(point["rate"])[..., None]


class Exponential(Model):
    """It has no optional ability."""

    variables = Variables(parameters=("rate",))
    observations = (Observations("wait", WAITS, ("case",)),)
    coordinates = RateCoordinate()
    likelihood = ExponentialLikelihood(WAITS[None])

    def layout(self, names):
        return Layout(dict.fromkeys(names, ()), dict.fromkeys(names, ()), {})

    def quantities(self, names):
        return Linear(np.ones(1))

    def element(self, name, index):
        return Linear(np.ones(1))

    def first_guess(self, start):
        return np.ones(1)


class DrawableExponential(Exponential):
    def likelihood_of(self, part, data):
        return ExponentialLikelihood(data["wait"])

    def generator(self):
        def draw(point, count, rng):
            return {"wait": rng.exponential(1 / point["rate"], (count, N))}

        return SimpleNamespace(draw=draw)


def fitted(model):
    return Fit(fit_model(MaximumLikelihood(model), {}, check=True, seed=0))


def deviance(rate):
    return 2 * N * (rate / RATE - 1 - np.log(rate / RATE))


def test_it_is_fitted_profiled_and_tested():
    fit = fitted(Exponential())
    assert fit.status == "ok"
    assert_allclose(fit.estimates["rate"], RATE)
    assert_allclose(fit.se()["rate"], RATE / np.sqrt(N))
    assert_allclose(fit.se("sandwich")["rate"], RATE**2 * WAITS.std() / np.sqrt(N))
    cutoff = stats.chi2.ppf(0.95, 1)
    ends = [optimize.brentq(lambda x: deviance(x) - cutoff, RATE, far) for far in (1e-3, 10)]
    assert_allclose(fit.confint().iloc[0], ends, 1e-6)
    assert_allclose(lr_test(fit, {"rate": 1}).statistic, deviance(1.0), 1e-6)


def test_the_cross_check_says_what_it_could_not_compare():
    reference = fitted(Exponential()).reference
    assert reference.agrees
    assert not reference.independent
    assert "cannot describe itself" in reference.message


@pytest.mark.parametrize(
    ("method", "ability"), [("bootstrap", "draw data"), ("residuals", "distribution of each row")]
)
def test_a_missing_ability_is_named(method, ability):
    with pytest.raises(InferenceError, match=ability):
        getattr(fitted(Exponential()), method)()


def test_one_that_can_draw_has_a_bootstrap():
    rates = fitted(DrawableExponential()).bootstrap(replicates=1500).estimates["rate"]
    assert stats.kstest(rates, stats.invgamma(N, scale=N * RATE).cdf).pvalue > 0.01
