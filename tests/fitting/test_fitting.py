"""The options and the result of ``fit``, and what it says to bad input."""

import io
import sys
from html.parser import HTMLParser

import arviz as az
import numpy as np
import pymc as pm
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import ppmle
from ppmle.fitting import progress
from ppmle.numerics.optimise import steps
from ppmle.reader import compat
from tests.fits import flat, irregular, regular

Y = np.array([2.1, 3.4, 1.9, 5.6, 4.4, 3.0])


def normal(y=Y, name="mu"):
    with pm.Model() as model:
        pm.Normal("y", pm.Normal(name, 0, 2), pm.HalfNormal("sigma", 3), observed=y)
    return model


@pytest.fixture(scope="module")
def fit():
    return regular(normal())


def test_the_figures_of_a_fit(fit):
    loglik = stats.norm(Y.mean(), Y.std()).logpdf(Y).sum()
    assert_allclose(
        [fit.loglik, fit.aic, fit.bic], [loglik, 4 - 2 * loglik, 2 * np.log(6) - 2 * loglik], 1e-12
    )
    assert (fit.nobs, fit.df, fit.problems) == (6, 2, ())


def test_the_likelihood_and_score_anywhere(fit):
    point = {"mu": 1, "sigma": 2}
    assert_allclose(fit.loglik_at(point), stats.norm(1, 2).logpdf(Y).sum(), 1e-13)
    expected = [(Y - 1).sum() / 4, ((Y - 1) ** 2).sum() / 8 - 3]
    assert_allclose(flat(fit.score_at(point), "mu", "sigma"), expected, 1e-13)
    assert fit.loglik_at({"mu": 1, "sigma": -2}) == -np.inf
    with pytest.raises(ppmle.InputError, match="needs a value for sigma"):
        fit.loglik_at({"mu": 1})


def test_the_map_has_no_jacobian():
    with pm.Model() as model:
        pm.Poisson("y", pm.Gamma("rate", 3, 2), observed=[4, 6, 2])
    fit = regular(model, priors=True)
    mode = 14 / 5
    loglik = stats.poisson(mode).logpmf([4, 6, 2]).sum()
    assert_allclose([fit.estimates["rate"], fit.se()["rate"]], [mode, mode / np.sqrt(14)], 1e-10)
    assert_allclose(
        [fit.loglik, fit.logpost], [loglik, loglik + stats.gamma(3, scale=0.5).logpdf(mode)], 1e-12
    )
    assert_allclose(fit.score_at(fit.estimates)["rate"], 12 / mode - 3, 1e-10)
    for refused in (lambda: fit.aic, lambda: fit.bic, lambda: fit.se("opg")):
        with pytest.raises(ppmle.InferenceError, match="priors=True"):
            refused()


def test_fixed_values():
    fit = regular(normal(), fixed={"mu": 3})
    assert_allclose(flat(fit.estimates, "mu", "sigma"), [3, np.sqrt(np.mean((Y - 3) ** 2))], 1e-10)
    assert (fit.df, list(fit.cov())) == (1, ["sigma"])
    every = regular(normal(), fixed={"mu": 3, "sigma": 2})
    assert_allclose(every.loglik, stats.norm(3, 2).logpdf(Y).sum(), 1e-13)
    assert "df 0" in str(every)


def test_find_map_is_run_and_the_model_is_untouched(monkeypatch):
    calls = []
    original = pm.find_MAP
    model = normal()
    monkeypatch.setattr(pm, "find_MAP", lambda *a, **k: calls.append(k) or original(*a, **k))
    before = model.str_repr(), dict(model.rvs_to_transforms)
    with model:
        regular(model)
    assert len(calls) == 1
    assert (model.str_repr(), dict(model.rvs_to_transforms)) == before


def test_the_printed_fit(fit):
    lines = str(fit).splitlines()
    assert lines[0] == "Maximum likelihood: ok (a regular maximum)"
    assert [line.split() for line in lines[2:5]] == [
        ["estimate", "SE", "z", "p"],
        ["mu", "3.4000", "0.5255", "6.47", "9.8e-11"],
        ["sigma", "1.2871", "0.3716"],
    ]
    assert lines[6].startswith("-2 log L 20.056")
    assert lines[-1].startswith("scipy cross-check: agrees")


def test_a_bad_fit_prints_its_verdict_within_80_columns():
    name = "a very long name " * 6
    fit = irregular(normal([1.0, 1.0], name), "no_maximum")
    assert str(fit).startswith("Maximum likelihood: NO_MAXIMUM")
    assert "Remedy:" in str(fit)
    assert max(map(len, str(fit).splitlines())) <= 80
    assert fit.summary().drop(columns="estimate").isna().all(axis=None)


def test_html_says_the_same_and_keeps_names_as_text():
    class Text(HTMLParser):
        def handle_data(self, data):
            words.extend(data.split())

    words = []
    fit = regular(normal(name="<script>&"), check=False)
    Text().feed(fit._repr_html_())
    assert words == str(fit).split()


def test_arviz_sees_the_estimates_and_their_errors(fit):
    table = az.summary(fit.to_arviz(), kind="stats", round_to="none").astype(float)
    summary = fit.summary()
    assert_allclose(table[["mean", "sd"]], summary[["mean", "sd"]], 1e-12)
    assert_allclose(summary["estimate"], [Y.mean(), Y.std()], 1e-10)
    assert_allclose(summary["sd"], summary["se"], 0.03)
    assert_allclose(summary["97.5%"], summary["estimate"] + 1.96 * summary["se"], 0.01)
    assert summary.equals(fit.summary())


def observing(family, y, **known):
    with pm.Model() as model:
        family(
            "y",
            pm.HalfFlat("a"),
            **{k: v() if callable(v) else v for k, v in known.items()},
            observed=y,
        )
    return model


def with_covariate(x, y=Y):
    with pm.Model() as model:
        pm.Normal("y", pm.Flat("b") * x, 1, observed=y)
    return model


def unobserved():
    with pm.Model() as model:
        pm.Normal("mu")
    return model


def simulated():
    with pm.Model() as model:
        pm.CustomDist("y", pm.Flat("mu"), random=lambda mu, rng, size: mu, observed=Y)
    return model


@pytest.mark.filterwarnings("ignore::pymc.exceptions.ImputationWarning")
@pytest.mark.parametrize(
    ("model", "options", "message"),
    [
        (lambda: Y, {}, "Expected a pm.Model"),
        (unobserved, {}, "no observed variable"),
        (simulated, {}, "y has no log-density"),
        (lambda: normal(np.zeros(0)), {}, "data of y are empty"),
        (lambda: normal(np.full(3, np.nan)), {}, "all missing"),
        (lambda: normal([1, np.inf]), {}, r"infinite value, at position \[1\]"),
        (
            lambda: observing(pm.Exponential, [1, -2, -3]),
            {},
            r"y\[1\] = -2 \(and 1 more\) is outside",
        ),
        (lambda: observing(pm.Poisson, [1, 2, -1]), {}, r"y\[2\] = -1 is outside"),
        (lambda: observing(pm.Gamma, [1, 0, 2], beta=1), {}, r"y\[1\] = 0 is"),
        (lambda: observing(pm.LogNormal, [1, 0, 2]), {}, r"y\[1\] = 0 is"),
        (lambda: observing(pm.Pareto, [1, 3], m=2), {}, r"y\[0\] = 1 is outside"),
        (
            lambda: observing(pm.Pareto, [1, 3], m=lambda: pm.Uniform("m", 2, 5)),
            {},
            "whatever m is",
        ),
        (lambda: with_covariate(np.where(Y > 5, np.nan, Y)), {}, "covariate of y is NaN in row 3"),
        (normal, {"start": {"nu": 1}}, "start names 'nu', but the parameters are mu, sigma"),
        (normal, {"start": {"sigma": -1}}, r"start\['sigma'\] is outside"),
        (normal, {"start": {"mu": [1, 2]}}, r"shape \(\)"),
        (normal, {"start": [1, 2]}, "must map variable names"),
        (normal, {"fixed": {"nu": 1}}, "fixed names 'nu'"),
        (normal, {"fixed": {"mu": np.nan}}, "must be finite"),
        (normal, {"fixed": {"sigma": -1}}, "sigma > 0"),
        (lambda: ppmle.models.gamma(Y), {"fixed": {"alpha": -1}}, "Check fixed="),
        (normal, {"weights": [1, 2]}, "one value for each observation of y"),
        (normal, {"weights": -Y}, "not negative"),
        (normal, {"weights": 0 * Y}, "Every weight is zero"),
        (normal, {"latent": ["z"]}, "latent names 'z'"),
        (normal, {"potentials": "penalty"}, "'likelihood' or 'prior'"),
        (normal, {"seed": -1}, "seed must be"),
    ],
)
def test_bad_input_names_its_cause(model, options, message):
    with pytest.raises(ppmle.PpmleError, match=message):
        ppmle.fit(model(), **options)


@pytest.mark.parametrize("during", ["find_MAP", "Newton"])
def test_ctrl_c_stops_a_fit(during, monkeypatch):
    def interrupt(*args, **kwargs):
        raise KeyboardInterrupt

    if during == "Newton":
        monkeypatch.setattr(steps, "attempt", interrupt)
    else:
        monkeypatch.setattr("ppmle.reader.head_start._Gain.point", interrupt)
        monkeypatch.setattr(
            compat,
            "find_map",
            lambda *a, _f=compat.find_map, **k: _f(*a, **k) + pytest.fail("went on"),
        )
    with pytest.raises(KeyboardInterrupt):
        ppmle.fit(normal())


def test_a_long_fit_shows_progress_and_a_short_one_does_not(monkeypatch):
    monkeypatch.setattr(sys, "stderr", io.StringIO())
    monkeypatch.setattr(progress, "_QUIET_SECONDS", np.inf)
    regular(normal(), check=False)
    assert sys.stderr.getvalue() == ""
    monkeypatch.setattr(progress, "_QUIET_SECONDS", 0)
    regular(normal(), check=False)
    assert "Fitting: iteration" in sys.stderr.getvalue()
