"""Likelihoods that integrate out flat priors can be compared only if they have one design."""

import numpy as np
import pymc as pm
import pytensor.tensor as pt
import pytest
from numpy.testing import assert_allclose

import ppmle
from ppmle.core.options import LikelihoodOptions
from ppmle.reader import flat_priors
from ppmle.reader.model import read_model

RNG = np.random.default_rng(7)
GROUP = np.repeat(np.arange(10), 4)
X = RNG.normal(size=40)
NOISE = RNG.normal(size=40)
Y = 1 + X + 1.5 * RNG.normal(size=10)[GROUP] + RNG.normal(size=40)
ONES = np.ones(40)
COUNTS = RNG.poisson(3, 40)
OF_GROUP = RNG.normal(size=10)


def linear(*columns, grouped=False, rows=slice(None)):
    with pm.Model() as model:
        mean = np.column_stack([ONES, *columns])[rows] @ pm.Flat("beta", shape=1 + len(columns))
        if grouped:
            mean += pm.Normal("u", 0, pm.HalfNormal("tau"), shape=10)[GROUP[rows]]
        pm.Normal("y", mean, pm.HalfNormal("sigma"), observed=Y[rows])
    return model


def term_by_term():
    with pm.Model() as model:
        u = pm.Normal("u", 0, pm.HalfNormal("tau"), shape=10)
        mean = pm.Flat("slope") * X + u[GROUP] + pm.Flat("intercept")
        pm.StudentT("y", nu=5, mu=mean, sigma=pm.HalfNormal("sigma"), observed=Y)
    return model


def in_the_effects_mean():
    with pm.Model() as model:
        u = pm.Normal("u", pm.Flat("a") + pm.Flat("b") * OF_GROUP, pm.HalfNormal("tau"))
        pm.Normal("y", u[GROUP], pm.HalfNormal("sigma"), observed=Y)
    return model


def observing(y, family):
    with pm.Model() as model:
        eta = pm.Flat("a") + pm.Flat("b") * X
        family(eta, pm.HalfNormal("s"), observed=y)
    return model


def poisson(eta, s, **options):
    pm.Poisson("y", pt.exp(eta + s * NOISE), **options)


def negative_binomial(eta, s, **options):
    pm.NegativeBinomial("y", mu=pt.exp(eta), alpha=s, **options)


def normal(eta, s, **options):
    pm.Normal("y", eta, s, **options)


def censored(eta, s, **options):
    pm.Censored("y", pm.Normal.dist(eta, s), 0, None, **options)


def lognormal(eta, s, **options):
    pm.LogNormal("y", eta, s, **options)


def curve(function):
    with pm.Model() as model:
        pm.Normal("y", function(pm.Flat("a") * pm.Flat("b")), pm.HalfNormal("s"), observed=Y)
    return model


def level(start):
    with pm.Model() as model:
        walk = pm.GaussianRandomWalk("walk", 0, pm.HalfNormal("tau"), init_dist=start, shape=40)
        pm.Normal("y", walk, pm.HalfNormal("sigma"), observed=Y)
    return model


def latents(model):
    return [rv.name for rv in model.free_RVs if rv.name not in ("s", "tau", "sigma")]


def design(model):
    return read_model(model, LikelihoodOptions(latent=latents(model))).flat_design


def restricted(model):
    return ppmle.fit(model, latent=latents(model), check=False)


ALIKE = {
    "another random part": lambda: (linear(X), linear(X, grouped=True)),
    "the order of the columns": lambda: (linear(X, NOISE), linear(NOISE, X)),
    "the order of the rows": lambda: (linear(X), linear(X, rows=slice(None, None, -1))),
    "a centred column": lambda: (linear(X), linear(X - 1000)),
    "separate variables": lambda: (linear(X), term_by_term()),
    "a centred hierarchy": lambda: (linear(OF_GROUP[GROUP]), in_the_effects_mean()),
    "one link": lambda: (observing(COUNTS, poisson), observing(COUNTS, negative_binomial)),
    "censoring": lambda: (observing(COUNTS, normal), observing(COUNTS, censored)),
    "one curve": lambda: (curve(lambda c: c * X), curve(lambda c: c * X)),
    "a diffuse start": lambda: (linear(), level(pm.Flat.dist())),
}
UNLIKE = {
    "a further column": lambda: (linear(X), linear(X, NOISE)),
    "other units": lambda: (linear(X), linear(X / 1000)),
    "a shuffled column": lambda: (linear(X), linear(X[::-1])),
    "two balanced factors": lambda: (linear(GROUP % 2), linear(GROUP < 5)),
    "another link": lambda: (observing(COUNTS, poisson), observing(COUNTS, normal)),
    "another scale": lambda: (observing(COUNTS + 1, normal), observing(COUNTS + 1, lognormal)),
    "two curves": lambda: (curve(lambda c: c * X), curve(lambda c: c * NOISE)),
}


@pytest.mark.parametrize("case", [*ALIKE, *UNLIKE])
def test_which_designs_are_alike(case):
    one, other = map(design, (ALIKE | UNLIKE)[case]())
    assert one.is_like(other) == (case in ALIKE)


def test_a_design_that_is_too_large_to_form(monkeypatch):
    monkeypatch.setattr(flat_priors, "_MOST_NUMBERS", 10)
    columns = list(np.random.default_rng(0).normal(size=(12, 40)))
    whole = design(linear(*columns))
    assert whole.is_like(design(linear(*columns, grouped=True)))
    assert not whole.is_like(design(linear(*columns[1:], X)))


def test_a_proper_prior_has_no_such_design():
    assert design(level(pm.Normal.dist(0, 100))) is None


@pytest.mark.slow
def test_comparisons_of_fits_and_of_their_files(tmp_path):
    fits = {
        "plain": restricted(linear(X)),
        "mixed": restricted(linear(X, grouped=True)),
        "wider": restricted(linear(X, NOISE / 1000, grouped=True)),
        "ordinary": ppmle.fit(linear(X, grouped=True), check=False),
    }
    for name, fit in fits.items():
        fit.save(tmp_path / name)
    loaded = {name: ppmle.load(tmp_path / name) for name in fits}
    for first, second in [(fits, fits), (loaded, loaded), (fits, loaded)]:
        # scipy's optimiser on Harville's formula.
        assert_allclose(
            ppmle.lr_test(first["plain"], second["mixed"]).statistic, 2.36678, atol=1e-3
        )
        with pytest.raises(ppmle.InferenceError, match="different designs"):
            ppmle.ic_table(first["mixed"], second["wider"])
        with pytest.raises(ppmle.InferenceError, match="different designs"):
            ppmle.lr_test(first["plain"], second["wider"])
        with pytest.raises(ppmle.InferenceError, match="only the second integrates out beta"):
            ppmle.lr_test(first["ordinary"], second["plain"])
