"""The simulator, against scipy's distributions and against moments known in closed form."""

import numpy as np
import pymc as pm
import pytensor.tensor as pt
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

from ppmle import InputError, ModelError
from ppmle.reader.drawing.resizing import resized
from ppmle.reader.drawing.simulator import Simulator
from ppmle.reader.reading import read

ROWS = 20


def simulator(declare, shape=ROWS, **options):
    with pm.Model() as model:
        declare(pm.HalfFlat("a"), observed=np.ones(shape))
    return Simulator(read(model), **options)


def draw(declare, a, count=500, shape=ROWS):
    return simulator(declare, shape).draw({"a": a}, count, np.random.default_rng(0))["y"]


def above(law, lower):
    return lambda x: 1 - law.sf(x) / law.sf(lower)


LAWS = {
    "weibull": (lambda a, **k: pm.Weibull("y", a, 3, **k), stats.weibull_min(2, scale=3).cdf),
    "truncated": (
        lambda a, **k: pm.Truncated("y", pm.Gamma.dist(a, 1), lower=1.5, **k),
        above(stats.gamma(2), 1.5),
    ),
    "truncated far out": (
        lambda a, **k: pm.Truncated("y", pm.Exponential.dist(a), lower=6, **k),
        stats.expon(6, 0.5).cdf,
    ),
    "truncated symbolic": (
        lambda a, **k: pm.Truncated("y", pm.Weibull.dist(a, 3), lower=2, **k),
        above(stats.weibull_min(2, scale=3), 2),
    ),
    "mixture": (
        lambda a, **k: pm.NormalMixture("y", [0.3, 0.7], pt.stack([-a, a]), [1, 0.5], **k),
        lambda x: 0.3 * stats.norm.cdf(x, -2) + 0.7 * stats.norm.cdf(x, 2, 0.5),
    ),
    "two like draws": (
        lambda a, **k: pm.CustomDist(
            "y",
            a,
            dist=lambda a, n: pm.Normal.dist(0, a, size=n) - pm.Normal.dist(0, a, size=n),
            **k,
        ),
        stats.norm(0, np.sqrt(8)).cdf,
    ),
    "user's function": (
        lambda a, **k: pm.CustomDist(
            "y", a, random=lambda a, rng, size: rng.gumbel(a, 1, size[0]), **k
        ),
        stats.gumbel_r(2).cdf,
    ),
}


@pytest.mark.parametrize("name", LAWS)
def test_draws_follow_their_law(name):
    declare, cdf = LAWS[name]
    y = draw(declare, 2.0)
    assert y.shape == (500, ROWS)
    assert len(np.unique(y)) == y.size
    assert stats.kstest(y.ravel(), cdf).pvalue > 1e-3


def test_counts_truncated_by_rejection_and_values_censored():
    y = draw(lambda a, **k: pm.Truncated("y", pm.Poisson.dist(a), lower=1, **k), 0.7)
    assert y.min() == 1
    assert_allclose(y.mean(), 0.7 / -np.expm1(-0.7), atol=0.03)
    y = draw(lambda a, **k: pm.Censored("y", pm.Normal.dist(a), None, 2.5, **k), 2.0)
    assert_allclose((y == 2.5).mean(), stats.norm.sf(0.5), atol=0.02)


def test_a_series_has_its_autocorrelation_and_keeps_its_start():
    def declare(a, **k):
        pm.AR("y", [a], sigma=1, init_dist=pm.Normal.dist(0, 1.25), **k)

    y = draw(declare, 0.6, 4000, 12)
    lags = np.abs(np.subtract.outer(np.arange(12), np.arange(12)))
    assert_allclose(np.cov(y.T), 1.25**2 * 0.6**lags, atol=0.13)


def test_latents_are_drawn_afresh_unless_given():
    with pm.Model() as model:
        u = pm.Normal("u", 0, pm.HalfFlat("tau"), shape=2)
        pm.Normal("y", u[[0, 0, 1]], 1, observed=np.zeros(3))
    spec = read(model)
    rng = np.random.default_rng(0)
    y = Simulator(spec).draw({"tau": 2.0}, 20_000, rng)["y"]
    assert_allclose(np.cov(y.T), [[5, 4, 0], [4, 5, 0], [0, 0, 5]], atol=0.2)
    y = Simulator(spec, given=spec.latents).draw({"tau": 2.0, "u": [3, -1]}, 5000, rng)["y"]
    assert_allclose(y.mean(0), [3, 3, -1], atol=0.06)


def test_new_covariates_and_a_point_for_each_data_set():
    with pm.Model() as model:
        pm.Normal("y", pm.Flat("b") * pm.Data("x", np.ones(5)), 1e-9, observed=np.zeros(5))
    made = Simulator(read(model), {"x": [1.0, 2.0]})
    y = made.draw({"b": np.array([1.0, 10.0, 100.0])}, 3, np.random.default_rng(0))["y"]
    assert_allclose(y, [[1, 2], [10, 20], [100, 200]], atol=1e-7)
    with pytest.raises(InputError, match="rows are alike"):
        resized(read(model), 4)


@pytest.mark.parametrize("censored", [False, True])
def test_a_resized_custom_distribution_keeps_its_parameters(censored):
    def narrow(centre, size):
        return pm.Normal.dist(centre, 1e-9, size=size)

    with pm.Model() as model:
        b = pm.Normal("b")
        y = np.zeros(5)
        if censored:
            pm.Censored("y", pm.CustomDist.dist(b, dist=narrow), None, 99, observed=y)
        else:
            pm.CustomDist("y", b, dist=narrow, observed=y)
    drawn = Simulator(resized(read(model), 8)).draw({"b": 7.0}, 2, np.random.default_rng(0))
    assert_allclose(drawn["y"], np.full((2, 8), 7.0))


def test_a_seed_repeats():
    assert_array_equal(draw(LAWS["mixture"][0], 2.0), draw(LAWS["mixture"][0], 2.0))


def test_what_cannot_be_drawn_is_refused():
    with pytest.raises(ModelError, match="y cannot be drawn"):
        draw(lambda a, **k: pm.CustomDist("y", a, logp=lambda y, a: -a * y, **k), 1.0)
    with pytest.raises(ModelError, match="size argument"):
        draw(lambda a, **k: pm.CustomDist("y", a, random=lambda a, rng, size: rng.random(), **k), 1)
    with pytest.raises(InputError, match="at these values"):
        draw(lambda a, **k: pm.Bernoulli("y", a, **k), 1.5)
