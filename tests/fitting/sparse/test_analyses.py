"""The analyses of a fit with many effects give what those of the dense fit do."""

import pickle

import numpy as np
import pymc as pm
import pytensor.tensor as pt
import pytest
from numpy.testing import assert_allclose
from pandas.testing import assert_frame_equal

import ppmle
from tests.fitting.sparse.panels import (
    GROUPS,
    as_if_large,
    elements,
    panel,
    quiet_fit,
    sparse_fit,
)

pytestmark = pytest.mark.slow

NAMES = ["beta", "alpha[1]", "gap"]


@pytest.fixture(scope="module", params=[("normal",), ("poisson", "contrasts")], ids=str)
def fits(request):
    data = panel(*request.param)
    with data.model as model:
        alpha = model["alpha"]
        pm.Deterministic("gap", pt.exp(alpha[1] - alpha[5]))
        pm.Deterministic("steps", alpha[1:] - alpha[:-1])
        pm.Deterministic("by_row", alpha[model["group"]] + model["beta"] * model["x"])
    return data, sparse_fit(model), quiet_fit(model)


def same(monkeypatch, fits, analysis, rtol=1e-5):
    """Require one answer from both fits, with no dense matrix allowed to the sparse one."""
    _, sparse, dense = fits
    expected = np.array(analysis(dense), float)
    with monkeypatch.context() as patch:
        as_if_large(patch)
        assert_allclose(np.array(analysis(sparse), float), expected, rtol=rtol, atol=1e-8)
    assert np.isfinite(expected).any()


@pytest.mark.parametrize("kind", ["hessian", "sandwich", "cluster"])
def test_covariances(monkeypatch, fits, kind):
    groups = np.arange(len(fits[0].y)) % 25 if kind == "cluster" else None
    same(monkeypatch, fits, lambda fit: fit.cov(kind, groups, var_names=NAMES, correction=True))
    same(monkeypatch, fits, lambda fit: fit.confint(NAMES, method="wald", kind=kind, groups=groups))
    for name in ("alpha", "steps", "by_row"):
        same(monkeypatch, fits, lambda fit, name=name: fit.se(kind, groups)[name])


def test_profiles(monkeypatch, fits):
    same(monkeypatch, fits, lambda fit: fit.confint(NAMES))
    same(monkeypatch, fits, lambda fit: fit.profile("alpha[1]", values=[-1.0, 0.5]).loglik)
    same(monkeypatch, fits, lambda fit: fit.profile("gap", points=3).se)
    same(monkeypatch, fits, lambda fit: fit.contour("beta", "alpha[1]", points=8).cov)


def test_an_effect_that_runs_off_has_a_one_sided_interval():
    data = panel("poisson")
    label = f"alpha[{np.bincount(data.group, data.y).argmin()}]"
    ours = sparse_fit(data.model).confint(label)
    assert ours.loc[label, "lower"] == -np.inf
    assert_allclose(ours, quiet_fit(data.model).confint(label), atol=1e-5)


@pytest.mark.parametrize("test", [ppmle.lr_test, ppmle.wald_test])
def test_tests(monkeypatch, fits, test):
    same(monkeypatch, fits, lambda fit: test(fit, {"beta": 0.4, "alpha[1]": 0}).pvalue)
    null = sparse_fit(fits[0].model, fixed={"beta": 0.4})
    same(monkeypatch, fits, lambda fit: test(fit, null).pvalue)


def test_a_null_on_a_boundary_is_found(monkeypatch):
    data = panel("negative binomial")
    with pm.Model() as poisson:
        mu = pm.Flat("alpha", shape=GROUPS)[data.group] + pm.Flat("beta") * data.x
        pm.Poisson("y", pt.exp(mu), observed=data.y)
    expected = ppmle.lr_test(ppmle.fit(data.model), ppmle.fit(poisson))
    as_if_large(monkeypatch)
    found = ppmle.lr_test(ppmle.fit(data.model), ppmle.fit(poisson))
    assert "boundary" in str(found)
    assert_allclose(found.pvalue, expected.pvalue, rtol=1e-6)


def test_a_test_of_all_the_effects(monkeypatch):
    data = panel("normal", groups=120)
    with pm.Model() as pooled:
        pm.Normal(
            "y", pm.Flat("a") + pm.Flat("beta") * data.x, pm.HalfFlat("sigma"), observed=data.y
        )
    squares = [
        np.linalg.lstsq(x, data.y)[1][0] for x in (np.c_[data.x, 0 * data.x + 1], data.design)
    ]
    as_if_large(monkeypatch)
    found = ppmle.lr_test(ppmle.fit(data.model), ppmle.fit(pooled))
    assert found.df == 119
    assert_allclose(found.statistic, len(data.y) * np.log(squares[0] / squares[1]))
    assert "many rows" in " ".join(str(found).split())


def test_predictions(monkeypatch, fits):
    columns = ["mean", "se", "mean_lower", "mean_upper"]
    is_settled = (fits[2].predict()["se"] > 0).to_numpy()
    same(monkeypatch, fits, lambda fit: fit.predict()[columns][is_settled])
    same(monkeypatch, fits, lambda fit: fit.predict(var_name="steps"))
    same(monkeypatch, fits, lambda fit: fit.predict(var_name="by_row"))


def test_a_prediction_interval_allows_for_the_effect():
    fit = sparse_fit(panel("normal").model, fixed={"sigma": 1.0})
    table = fit.predict({"group": np.arange(GROUPS), "x": np.ones(GROUPS)})
    widths = (table["upper"] - table["lower"]) / (2 * 1.959964 * np.hypot(1, table["se"]))
    # Leaving the effect out would give 0.92, and 128 pairs of draws err by about 0.01 in each row.
    assert_allclose(widths, 1, atol=0.04)
    assert_allclose(widths.mean(), 1, atol=0.01)


def test_draws_have_the_covariance(fits):
    _, sparse, dense = fits
    posterior = sparse.to_arviz(20_000)["posterior"]
    draws = [posterior["beta"][0], posterior["alpha"][0, :, 1], posterior["gap"][0]]
    covariance = dense.cov(var_names=NAMES).to_numpy()
    errors = np.sqrt(np.diag(covariance))
    assert_allclose((np.cov(draws) - covariance) / np.outer(errors, errors), 0, atol=0.05)


def test_what_needs_every_coordinate_works_up_to_the_limit(monkeypatch, fits):
    _, _, dense = fits
    sparse = sparse_fit(fits[0].model)
    with monkeypatch.context() as patch:
        as_if_large(patch)
        for refused in (
            lambda: sparse.se("opg"),
            lambda: sparse.cov(),
            lambda: sparse.quantile(0.5),
            lambda: sparse.bootstrap(replicates=2),
            lambda: ppmle.score_test(sparse, "beta"),
            lambda: ppmle.wald_test(sparse, "alpha"),
        ):
            with pytest.raises(ppmle.InferenceError, match="dense"):
                refused()
    assert_allclose(sparse.se("expected")["alpha"], dense.se("expected")["alpha"], rtol=1e-5)
    assert_allclose(sparse.cov(), dense.cov(), rtol=1e-5, atol=1e-9)


def test_saving_and_pickling(monkeypatch, fits, tmp_path):
    data, sparse, _ = fits
    sparse.save(tmp_path / "small.nc")
    assert_allclose(ppmle.load(tmp_path / "small.nc").cov(), sparse.cov(), atol=1e-12)

    as_if_large(monkeypatch)
    sparse.save(tmp_path / "large.nc")
    alone = ppmle.load(tmp_path / "large.nc")
    alone.save(tmp_path / "again.nc")
    assert str(ppmle.load(tmp_path / "again.nc")) == str(sparse)
    assert_frame_equal(elements(alone), elements(sparse))
    assert_frame_equal(alone.cov(var_names="beta"), sparse.cov(var_names="beta"))
    with pytest.raises(ppmle.InferenceError, match="needs the model"):
        alone.cov(var_names=NAMES)
    for restored in (
        ppmle.load(tmp_path / "large.nc", data.model),
        pickle.loads(pickle.dumps(sparse)),
    ):
        assert_allclose(restored.cov(var_names=NAMES), sparse.cov(var_names=NAMES), rtol=1e-6)
        assert_allclose(restored.confint("beta"), sparse.confint("beta"), rtol=1e-6)
