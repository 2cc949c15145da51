"""What cannot be integrated is refused by name."""

import numpy as np
import pymc as pm
import pytensor.tensor as pt
import pytest

import ppmle
from tests import hierarchies

Y = np.array([0.4, 1.2, 2.5, 0.9])


def normal(t, size=4):
    """Declare the effects b, with the scale t."""
    return pm.Normal("b", 0, t, shape=size)


def chain(t):
    """Declare a Markov chain of 20 binary states, which ties them all into one group."""
    states = [pm.Bernoulli("b", t / (1 + t))]
    for k in range(19):
        states.append(pm.Bernoulli(f"b{k}", 0.2 + 0.6 * states[-1]))
    return pt.stack(states).reshape((5, 4)).sum(0) + pt.stack(states).prod()


ORDERED = pm.distributions.transforms.ordered
# For each phrase of a refusal, the mean of a model that earns it.
MEANS = {
    "has a corner": lambda t: pm.Laplace("b", 0, t, shape=4),
    "jumps as it passes": lambda t: pt.switch(normal(t) > 0, 1, -1),
    "has a jump": lambda t: pt.floor(normal(t)),
    "does not sum to one": lambda t: pm.Normal("b", 0, t, shape=4, transform=ORDERED),
    "is an angle": lambda t: pt.sin(pm.VonMises("b", 0, t, shape=4)),
    "not fixed and finite": lambda t: pm.Poisson("b", t, shape=4),
    "combinations": chain,
    "dense block": lambda t: pt.tanh(normal(t, 50_000)).reshape((4, -1)).sum(1),
}


@pytest.mark.parametrize("reason", MEANS)
def test_the_variable_and_the_reason_are_named(reason):
    with pm.Model() as model:
        pm.Normal("y", MEANS[reason](pm.HalfNormal("t")), observed=Y)
    with pytest.raises(ppmle.ModelError, match=f"^b.* cannot be .*{reason}"):
        ppmle.fit(model, latent=[rv.name for rv in model.free_RVs[1:]])


def test_a_support_that_moves_with_the_effect():
    with pm.Model() as model:
        pm.Uniform("y", 0, pt.exp(normal(pm.HalfNormal("t"))), observed=Y)
    with pytest.raises(ppmle.ModelError, match=r"b cannot .* edge of the support of y"):
        ppmle.fit(model)


def test_a_penalty_on_the_effects():
    with hierarchies.normal_means(Y, 1) as model:
        pm.Potential("soft", -(model["u"].sum() ** 2))
    with pytest.raises(ppmle.ModelError, match="soft depends on the latent u"):
        ppmle.fit(model, potentials="prior")


def test_weights_on_rows_that_each_have_their_own_effect():
    with pytest.raises(ppmle.ModelError, match="Repeat the rows"):
        ppmle.fit(hierarchies.normal_means(Y, 1), weights=[1, 2, 1, 3])


@pytest.mark.parametrize("points", [0, 2.5, True, "laplace", 1000])
def test_a_bad_number_of_points(points):
    with pytest.raises(ppmle.InputError, match="quadrature must be a whole number"):
        ppmle.fit(hierarchies.normal_means(Y, 1), quadrature=points)


def test_quadrature_needs_latents_in_small_groups():
    with pytest.raises(ppmle.InputError, match="no latent variable"):
        ppmle.fit(hierarchies.cbpp(centred=False), latent=[], quadrature=5)
    rows = np.arange(60)
    with pytest.raises(ppmle.InputError, match="one group has 17 values"):
        ppmle.fit(hierarchies.two_factors(rows % 10, rows % 7, "binary")[0], quadrature=5)


def test_data_outside_the_support_are_named():
    with pm.Model() as model:
        pm.Poisson("y", pt.exp(normal(pm.HalfNormal("t"))), observed=[1, 0, -2, 3])
    with pytest.raises(ppmle.InputError, match=r"y\[2\] = -2"):
        ppmle.fit(model)


def latent_classes(as_mixture):
    """Groups in two classes, as one mixture effect or as a class's mean plus a normal effect."""
    rng = np.random.default_rng(0)
    group = np.arange(300) // 10
    mu = np.array([0.0, 3.0])
    effects = rng.normal(size=30) + mu[np.arange(30) % 2]
    y = effects[group] + 0.1 * rng.normal(size=300)
    with pm.Model() as model:
        t = pm.HalfNormal("t")
        if as_mixture:
            effect = pm.NormalMixture("b", [0.5, 0.5], mu, t, shape=30)
        else:
            effect = pt.as_tensor(mu)[pm.Bernoulli("k", 0.5, shape=30)] + normal(t, 30)
        pm.Normal("y", effect[group], 0.1, observed=y)
    return model


@pytest.mark.slow
def test_peaks_far_apart_and_their_remedy():
    with pytest.raises(ppmle.ModelError, match=r"^b cannot .* several peaks"):
        ppmle.fit(latent_classes(as_mixture=False), latent=["k", "b"])
    assert ppmle.fit(latent_classes(as_mixture=True)).status == "ok"
