"""Conditional modes, against the formulas for the best linear predictor."""

import numpy as np
import pymc as pm
import pytest

import ppmle
from tests import cases, hierarchies
from tests.fits import regular

Y = np.array([-2.0, -1, 1, 4, 3])


@pytest.mark.parametrize("latent", [None, ["u_z"]])
def test_shrinkage_and_its_errors(latent):
    fit = regular(hierarchies.normal_means(Y, 1, not latent), latent=latent, check=False)
    mu, tau = (float(fit.estimates[name]) for name in ("mu", "tau"))
    share = tau**2 / (1 + tau**2)
    slopes = np.c_[2 * tau / (1 + tau**2) ** 2 * (Y - mu), np.full(5, 1 - share)]
    added = np.diag(slopes @ fit.cov(var_names=["tau", "mu"]).values @ slopes.T)
    table = fit.conditional_modes("u")
    assert list(table.index) == [f"u[{k}]" for k in range(5)]
    np.testing.assert_allclose(table["mode"], mu + share * (Y - mu))
    np.testing.assert_allclose(table["sd"], np.sqrt(share))
    np.testing.assert_allclose(table["se"], np.sqrt(share + added))
    assert "u" not in fit.estimates


@pytest.mark.slow
def test_deterministics_of_crossed_effects():
    rng = np.random.default_rng(0)
    first = rng.integers(35, size=150)
    second = rng.integers(8, size=150)
    model = hierarchies.two_factors(first, second, "normal")[0]
    with model:
        pm.Deterministic("contrast", model["a"][1:] - model["a"][:-1])
        pm.Deterministic("overall", model["a"].sum())
    fit = regular(model, check=False)
    design = np.c_[np.eye(35)[first], np.eye(8)[second]] / float(fit.estimates["sigma"])
    cov = np.linalg.inv(
        design.T @ design + np.diag(np.repeat(fit.estimates["tau"].values, [35, 8]) ** -2)
    )
    rows = np.vstack([np.eye(43), np.diff(np.eye(43)[:35], axis=0), np.eye(43)[:35].sum(0)])
    np.testing.assert_allclose(fit.conditional_modes()["sd"] ** 2, np.diag(rows @ cov @ rows.T))


@pytest.mark.slow
def test_cbpp_and_a_saved_fit(tmp_path):
    fit = regular(hierarchies.cbpp(), quadrature=1, check=False)
    modes = cases.expected("glmm_cbpp")["laplace"]["conditional_modes"]["b"]
    np.testing.assert_allclose(fit.conditional_modes()["mode"], modes, 1e-6)
    fit.save(tmp_path / "fit.nc")
    assert (
        ppmle.load(tmp_path / "fit.nc")
        .conditional_modes("b[3]")
        .equals(fit.conditional_modes("b[3]"))
    )
    with pytest.raises(ppmle.InputError, match="'tau' depends on no latent"):
        fit.conditional_modes("tau")


def test_a_fit_with_no_latent():
    with pm.Model() as model:
        pm.Normal("y", pm.Flat("mu"), observed=Y)
    with pytest.raises(ppmle.InferenceError, match="no latent variable"):
        ppmle.fit(model, check=False).conditional_modes()
