"""Which vectors with a fixed prior are taken for random effects, which are not, and which ask."""

import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt
import pytest

import ppmle
from ppmle.core.options import LikelihoodOptions
from ppmle.reader.reading import read

N = 24
GROUP = np.arange(N) // 4
OTHER = np.arange(N) % 4
X = np.cos(np.arange(N))
DESIGN = np.cos(np.outer(np.arange(N), [1, 2, 3]))
RING = np.roll(np.eye(N, dtype=int), 1, 0) + np.roll(np.eye(N, dtype=int), -1, 0)


def z(shape=6, name="z", sigma=1):
    return pm.Normal(name, 0, sigma, shape=shape)


def tau(shape=(), name="tau"):
    return pm.HalfNormal(name, shape=shape)


def chol(n=2):
    return pm.LKJCholeskyCov("L", n=n, eta=1, sd_dist=pm.HalfNormal.dist())[0]


def kernel():
    return tau() ** 2 * pm.gp.cov.Matern52(1, tau(name="ell"))


def slopes(effects):
    return effects[GROUP, 0] + effects[GROUP, 1] * X


def shared_scale():
    scale = tau()
    return scale * z()[GROUP] + scale * z(4, "w")[OTHER]


def correlated_by_hand():
    rho, first, second = pm.Uniform("rho", -1, 1), z(), z(name="w")
    slope = tau(name="omega") * (rho * first + pt.sqrt(1 - rho**2) * second)
    return (tau() * first)[GROUP] + slope[GROUP] * X


def bym():
    rho = pm.Beta("rho", 1, 1)
    return tau() * (pt.sqrt(1 - rho) * z(N) + pt.sqrt(rho / 0.7) * pm.ICAR("w", RING))


def autoregression():
    shared = [pm.Uniform("phi", -1, 1), tau()]

    def step(shock, last, phi, scale):
        return phi * last + scale * shock

    return pytensor.scan(step, z(N), pt.zeros(()), shared, return_updates=False)


def variance_partition():
    total, shares = tau(), pm.Dirichlet("shares", np.ones(2))
    return total * pt.sqrt(shares[0]) * z()[GROUP], total * pt.sqrt(shares[1])


def scaled_by_the_noise(deviations):
    sigma = tau()
    return sigma * deviations, sigma


def true_covariate():
    true = pm.Normal("z", 5, 2, shape=N)
    pm.Normal("seen", true, 0.5, observed=X)
    return pt.exp(pm.Normal("b") * true)


def two_uses():
    strength = z()
    return strength[GROUP] + pm.Normal("b") * strength[OTHER]


EFFECTS = {
    "scale and then index": (lambda: (pm.Flat("mu") + tau() * z())[GROUP], "z"),
    "index and then scale": (lambda: z()[GROUP] * X * tau(), "z"),
    "log scale": (lambda: pt.exp(pm.Normal("log_tau")) * z()[GROUP], "z"),
    "precision": (lambda: z()[GROUP] / pt.sqrt(tau()), "z"),
    "scale for each stratum": (lambda: tau(2)[GROUP // 3] * z()[GROUP], "z"),
    "scale with a covariate": (lambda: (pt.exp(pm.Flat("g") * X[:6]) * z())[GROUP], "z"),
    "not standard": (lambda: tau() * z(sigma=5)[GROUP], "z"),
    "Student": (lambda: tau() * pm.StudentT("z", 4, shape=6)[GROUP], "z"),
    "zero sum": (lambda: tau() * pm.ZeroSumNormal("z", shape=6)[GROUP], "z"),
    "ridge": (lambda: tau() * (DESIGN @ z(3)), "z"),
    "Cholesky factor": (lambda: slopes((chol() @ z((2, 6))).T), "z"),
    "Cholesky factor, summed": (lambda: slopes((chol() * z((6, 2))[:, None]).sum(-1)), "z"),
    "Cholesky factor, indexed": (lambda: slopes(z((6, 2))[np.arange(N) % 6] @ chol().T), "z"),
    "correlated by hand": (correlated_by_hand, "z w"),
    "shared scale": (shared_scale, "z w"),
    "nested": (lambda: pm.Normal("u", tau() * z(2)[np.arange(6) % 2], 1)[GROUP], "z u"),
    "Gaussian process": (
        lambda: pm.gp.Latent(cov_func=kernel()).prior("f", X[:, None]),
        "f_rotated_",
    ),
    "HSGP": (
        lambda: pm.gp.HSGP([8], c=2, cov_func=kernel()).prior("f", X[:, None]),
        "f_hsgp_coeffs",
    ),
    "BYM": (bym, "z w"),
    "random walk": (lambda: pt.concatenate([[0.0], z(N - 1)]).cumsum() * tau(), "z"),
    "autoregression": (autoregression, "z"),
    "variance partition": (variance_partition, "z"),
    "factor scores": (lambda: (z((8, 2)) @ z((2, 3), "loadings")).ravel(), "z"),
    "abilities": (lambda: tau(4)[OTHER] * (z()[GROUP] - z(4, "difficulty")[OTHER]), "z"),
    "regression beside them": (lambda: DESIGN @ z(3, "beta") + tau() * z()[GROUP], "z"),
}

PARAMETERS = {
    "coefficients": lambda: DESIGN @ z(3),
    "fixed effects": lambda: pm.Normal("mu") + z()[GROUP] + z(4, "w")[OTHER] * X,
    "amplitudes": lambda: z()[GROUP] * pt.exp(-tau() * X),
    "sum of exponentials": lambda: pt.exp(-tau() * np.outer(X, [1, 2, 3])) @ z(3),
    "standardised coefficients": lambda: scaled_by_the_noise(DESIGN @ z(3)),
    "whole predictor over a scale": lambda: (pm.Normal("cut") - DESIGN @ z(3)) / tau(),
    "predictor with an offset": lambda: tau() * (DESIGN @ z(3) + X),
    "neural network": lambda: pt.tanh(DESIGN @ z((3, 4))) @ z(4, "w"),
    "selection": lambda: DESIGN @ (pm.Bernoulli("k", 0.5, shape=3) * z(3)),
    "shares of a trend": lambda: pm.Dirichlet("shares", np.ones(4))[OTHER] * z()[GROUP],
    "also used as it is": two_uses,
    "wide prior": lambda: pm.Normal("a") * z(sigma=10)[GROUP],
    "flat prior": lambda: tau() * pm.Flat("z", shape=6)[GROUP],
    "a mean for each row": lambda: z(N),
}

DOUBTFUL = {
    "true covariate": true_covariate,
    "scaled by the noise": lambda: scaled_by_the_noise(z()[GROUP]),
    "two factors in one bracket": lambda: tau() * (z(4)[OTHER] + z(name="w")[GROUP]),
}


def model_of(build):
    with pm.Model() as model:
        built = build()
        mean, sigma = built if isinstance(built, tuple) else (built, 1)
        pm.Normal("y", mean, sigma, observed=np.sin(np.arange(N)))
    return model


def latent_names(model, **options):
    return {v.name for v in read(model, LikelihoodOptions(**options)).latents}


@pytest.mark.parametrize("name", EFFECTS)
def test_effects_are_latent(name):
    build, expected = EFFECTS[name]
    found = {each.rstrip("_") for each in latent_names(model_of(build))}
    assert found == {each.rstrip("_") for each in expected.split()}


@pytest.mark.parametrize("name", PARAMETERS)
def test_coefficients_and_fixed_effects_are_not(name):
    assert not latent_names(model_of(PARAMETERS[name]))


@pytest.mark.parametrize("name", DOUBTFUL)
def test_a_doubt_shows_both_choices(name):
    model = model_of(DOUBTFUL[name])
    with pytest.raises(
        ppmle.ModelError, match=r"latent=\[.*'z'\] to integrate.*latent=\[[^z]*\] to"
    ):
        ppmle.fit(model)
    assert latent_names(model, latent=["z"]) == {"z"}
    assert not latent_names(model, latent=[])


def test_factor_scores_with_a_loading_of_one_ask():
    with pm.Model() as model:
        loadings = pt.concatenate([[1.0], pm.Normal("loadings", shape=2)])
        pm.Normal("y", z(N)[:, None] * loadings, tau(), observed=DESIGN)
    with pytest.raises(ppmle.ModelError, match="z has a value for each row of y"):
        ppmle.fit(model)


def test_a_fixed_scale_leaves_the_effects_latent_and_fixed_effects_are_not():
    model = model_of(EFFECTS["index and then scale"][0])
    assert latent_names(model, fixed={"tau": 0}) == {"z"}
    assert not latent_names(model, fixed={"z": np.ones(6)})


@pytest.mark.parametrize("is_identified", [False, True])
def test_abilities_that_nothing_multiplies_ask_unless_they_are_identified(is_identified):
    with pm.Model() as model:
        items = pt.concatenate([[0.0], z(3, "b")]) if is_identified else z(4, "b")
        pm.Bernoulli("y", logit_p=z()[GROUP] - items[OTHER], observed=1 * (X > 0))
    if is_identified:
        assert not latent_names(model)
    else:
        with pytest.raises(ppmle.ModelError, match="z has a standard prior, and is added to b"):
            ppmle.fit(model)
