"""``compare(posterior=True)`` and ``export(priors=True)``."""

import numpy as np
import pandas as pd
import pymc as pm
import pytest
from matplotlib import pyplot as plt
from scipy import stats

import ppmle
from ppmle.comparison.posteriors import judged
from ppmle.core.options import LikelihoodOptions
from ppmle.description import expressions as ex
from ppmle.engines import scipy as scipy_engine
from ppmle.engines.coordinates import Box
from ppmle.reader.model import read_model
from ppmle.records.comparison import SamplerResult
from ppmle.report.comparison_posterior import summarise_chains
from tests import hierarchies
from tests.engines import models
from tests.engines.installed import check_stan_syntax, require

COUNTS = np.array([3, 5, 4, 8])


def conjugate():
    """The posterior of rate is Gamma(23, 7), and one bound moves with another parameter."""
    with pm.Model() as model:
        rate = pm.Gamma("rate", 3, 3)
        pm.Poisson("y", rate, observed=COUNTS)
        pm.Deterministic("wait", 1 / rate)
        first = pm.Beta("first", 2, 2)
        second = pm.Uniform("second", 0, 1 - first)
        pm.Multinomial("tally", 12, [first, second, 1 - first - second], observed=[3, 4, 5])
    return model


@pytest.fixture(scope="module")
def compared():
    for name in ("numpyro", "stan"):
        require(name)
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("JAX_DISABLE_MOST_OPTIMIZATIONS", "1")
        patch.setenv("O", "0")
        # The engines' fits are tested elsewhere, and Stan's would be another program to compile.
        patch.setattr("ppmle.comparison.compare._fitted", _as_ppmle)
        return ppmle.compare(conjugate(), ["numpyro", "stan"], posterior=True, draws=400)


def _as_ppmle(description, baseline, framework, timeout):
    return type(baseline.result)(**vars(baseline.result) | {"verdict": "agrees"})


@pytest.mark.slow
@pytest.mark.parametrize("sampler", ["pymc", "numpyro", "stan"])
def test_each_sampler_finds_the_closed_form(compared, sampler):
    # With its Jacobian the prior is first (1 - first) / (1 - first), so this is Dirichlet(5, 5, 6).
    exact = {"rate": stats.gamma(23, scale=1 / 7), "first": stats.beta(5, 11)}
    exact["second"] = stats.beta(5, 11)
    result = compared.samplers[sampler]
    assert result.agrees
    for name, posterior in exact.items():
        row = result.summary.loc[name]
        assert abs(row["mean"] - posterior.mean()) < 5 * row["mcse_mean"]
        assert abs(row["sd"] - posterior.std()) < 5 * row["mcse_sd"]


@pytest.mark.slow
def test_the_table_says_how_far_the_prior_moved_the_estimate(compared):
    rate = compared.posterior_table().loc["rate"]
    assert list(rate.index) == ["MLE", "MAP", "pymc", "numpyro", "stan"]
    assert rate.loc["MLE", ["estimate", "sd"]].tolist() == pytest.approx([5, np.sqrt(5 / 4)])
    assert rate.loc["MAP", "estimate"] == pytest.approx(22 / 7)
    assert rate.loc["MAP", "shift"] == pytest.approx((22 / 7 - 5) / np.sqrt(5 / 4))
    assert "The posteriors from pymc, numpyro and stan agree." in " ".join(str(compared).split())
    assert max(map(len, str(compared).splitlines())) <= 80


@pytest.mark.slow
def test_posteriors_are_saved_and_plotted(compared, tmp_path):
    compared.save(tmp_path / "saved.nc")
    loaded = ppmle.load(tmp_path / "saved.nc")
    assert str(loaded) == str(compared)
    pd.testing.assert_frame_equal(loaded.posterior_table(), compared.posterior_table())
    figure = loaded.plot()
    labels = [label.get_text() for label in figure.axes[0].get_yticklabels()]
    plt.close(figure)
    assert labels == ["ppmle", "numpyro", "stan", "MAP", "pymc NUTS", "numpyro NUTS", "stan NUTS"]


@pytest.mark.slow
@pytest.mark.parametrize("unit", [1e-12, 1.0])
def test_posteriors_are_judged_by_their_monte_carlo_errors(unit):
    noise = np.random.default_rng(0).normal(size=(5, 4, 1000, 1))
    apart = np.arange(4.0)[:, None, None]
    draws = [noise[0] + apart, noise[1], noise[2], noise[3] + 0.3, 1.3 * noise[4]]
    results = [SamplerResult("", "", summarise_chains(unit * x, ["a"])) for x in draws]
    found = judged(dict(zip(["stuck", "first", "same", "moved", "wide"], results)))
    verdicts = [result.verdict for result in found.values()]
    assert verdicts == ["not converged", "the reference", "agrees", *["another posterior"] * 2]
    assert found["moved"].message.startswith("the mean of a")
    assert found["wide"].message.startswith("the sd of a")


@pytest.mark.slow
def test_a_fixed_parameter_is_held_in_pymcs_sampler_too():
    with pm.Model() as model:
        pm.Normal("y", pm.Normal("mu"), pm.HalfNormal("sigma", initval=3), observed=COUNTS)
    comparison = ppmle.compare(model, [], posterior=True, draws=300, fixed={"sigma": 2})
    row = comparison.samplers["pymc"].summary.loc["mu"]
    assert abs(row["mean"] - 2.5) < 5 * row["mcse_mean"]  # the prior and the data weigh the same
    assert not comparison.agrees  # since one sampler is no comparison
    assert model.rvs_to_initial_values[model["sigma"]] == 3


def tied():
    """Every kind of support, each with a prior."""
    ordered = pm.distributions.transforms.ordered
    chained = pm.distributions.transforms.Chain([pm.distributions.transforms.logodds, ordered])
    with pm.Model() as model:
        low = pm.HalfNormal("low")
        spread = pm.Exponential.dist([1.0, 2.0, 3.0])
        parts = [
            pm.Uniform("between", low, 3 * low + 1),
            pm.Dirichlet("shares", [2.0, 3.0, 4.0]),
            pm.ZeroSumNormal("contrasts", low, n_zerosum_axes=2, shape=(2, 3)),
            pm.LKJCholeskyCov("factor", n=3, eta=2.5, sd_dist=spread, compute_corr=False),
            pm.Beta("rising", 2, 3, shape=2, default_transform=chained),
        ]
        pm.Normal("y", sum((part**2).sum() for part in parts), 1.0, observed=[1.0, 2.0])
    return model


@pytest.mark.slow
def test_the_bayesian_model_has_pymcs_density_and_the_jacobians_of_its_coordinates(tmp_path):
    model = tied()
    description = read_model(model, LikelihoodOptions(priors=True, latent=[])).describer().whole()
    box = Box(description)
    plain = pm.model.transform.conditioning.remove_value_transforms(model)
    theirs = plain.compile_logp(mode="FAST_COMPILE")
    ours = scipy_engine.objective(description)
    vectors = np.random.default_rng(0).uniform(0.2, 0.8, (3, len(box.lower)))
    gaps = [ours(box.point(x)) - theirs(box.point(x)) for x in vectors]
    assert np.ptp(gaps) < 1e-6  # PyMC 5 has another constant for LKJ, and some single precision

    x = vectors[0]
    values = {part.symbol: box.point(x)[part.symbol.name] for part in box.parts}
    steps = 1e-6 * np.eye(len(x))
    for part, own, piece in zip(box.parts, box.split(np.arange(len(x))), box.split(x)):
        name = part.symbol.name
        changes = [box.point(x + h)[name] - box.point(x - h)[name] for h in steps[own.ravel()]]
        slopes = np.reshape(changes, (own.size, -1)) / 2e-6
        if name == "shares":  # whose density is that of all but the last
            slopes = slopes[:, :-1]
        stated = ex.evaluate(part.log_jacobian or ex.number(0), values | {part.free: piece}).sum()
        assert stated == pytest.approx(np.linalg.slogdet(slopes @ slopes.T)[1] / 2, abs=1e-7)
    check_stan_syntax(ppmle.export(model, "stan", priors=True, latent=[]), tmp_path)


@pytest.mark.slow
def test_deterministics_are_stans_generated_quantities(tmp_path):
    source = ppmle.export(hierarchies.sleepstudy("z"), "stan", priors=True)
    declared = source.split("generated quantities {\n")[1].split("  {\n")[0]
    assert [line.split()[-1] for line in declared.splitlines()][-3:] == ["tau;", "rho;", "b;"]
    check_stan_syntax(source, tmp_path)


def test_priors_go_out_only_when_asked_for():
    assert "exponential_lpdf(alpha | 0.25)" in ppmle.export(models.gamma(), "stan", priors=True)
    assert "exponential" not in ppmle.export(models.gamma(), "stan")


@pytest.mark.parametrize(
    ("options", "message"),
    [({"posterior": "yes"}, "True or False"), ({"posterior": True, "draws": 5}, "draws")],
)
def test_bad_settings_are_named(options, message):
    with pytest.raises(ppmle.InputError, match=message):
        ppmle.compare(models.gamma(), "scipy", **options)
