"""Models rewritten by hand, rightly and wrongly."""

import time

import numpy as np
import pymc as pm
import pytest
from scipy import stats

import ppmle
from ppmle import Port
from ppmle.comparison.compare import fit_baseline
from ppmle.comparison.diagnosis import Diagnosis
from ppmle.engines.porting import evaluate_stan_text
from ppmle.reader.model import read_model
from tests import cases
from tests.engines import models
from tests.engines.installed import require

Y = models.LINE


@pytest.fixture(scope="module")
def diagnose():
    """Diagnoses a function of mu and sigma in this process, which is quicker."""
    with pm.Model() as model:
        pm.Normal("y", pm.Normal("mu", 0, 100), pm.HalfNormal("sigma", 10), observed=Y)
    read = read_model(model)
    baseline = fit_baseline(read, read.describer().objective(), {}, 0)

    def run(port):
        def evaluate(points, lenient):
            with np.errstate(all="ignore"):
                return np.nan_to_num(
                    [port(**point) for point in points], nan=-np.inf, neginf=-np.inf
                )

        return Diagnosis(read, baseline, dict, evaluate, lambda x, _: evaluate(x, True)).result()

    return run


def right(mu, sigma):
    return stats.norm.logpdf(Y, mu, sigma).sum()


def test_the_same_and_a_constant(diagnose):
    assert diagnose(right).verdict == "the same"
    result = diagnose(lambda mu, sigma: -np.sum((Y - mu) ** 2) / (2 * sigma**2) - 8 * np.log(sigma))
    assert result.verdict == "the same up to a constant"
    assert result.constant == pytest.approx(4 * np.log(2 * np.pi))
    assert "n log(2 pi) / 2" in result.message


@pytest.mark.parametrize(
    ("port", "cause"),
    [
        (lambda mu, sigma: right(mu, 1 / sigma), "the reciprocal of sigma"),
        (lambda mu, sigma: right(mu, np.sqrt(sigma)), "takes the square of sigma"),
        (lambda mu, sigma: right(mu, sigma**2) + 3, "takes the square root of sigma"),
        (lambda mu, sigma: right(mu, sigma**-0.5), "a precision for a standard deviation"),
        (lambda mu, sigma: right(mu, np.exp(sigma)), "the logarithm of sigma"),
        (lambda mu, sigma: right(sigma, mu), "mu and sigma swapped"),
        (lambda mu, sigma: right(1 / sigma, mu), "swapped, and takes the reciprocal"),
        (lambda mu, sigma: right(mu, sigma) + np.log(sigma), "Jacobian of the transform of sigma"),
        (
            lambda mu, sigma: right(mu, sigma) - np.log1p(sigma**2),
            "extra term in sigma, such as a prior",
        ),
        (lambda mu, sigma: -right(mu, sigma), "the negative log-likelihood"),
        (lambda mu, sigma: right(mu, sigma) / 8, "the mean log-likelihood"),
        (lambda mu, sigma: -right(mu, np.sqrt(sigma)), "deviation), and it returns the negative"),
        (lambda mu, sigma: stats.t.logpdf(Y, 5, mu, sigma).sum(), "none of the usual slips"),
    ],
)
def test_a_slip_is_named(diagnose, port, cause):
    result = diagnose(port)
    assert result.verdict == "different"
    assert cause in result.message


def test_the_models_own_prior_is_named_and_leaves_the_likelihood_the_same(diagnose):
    result = diagnose(lambda mu, sigma: right(mu, sigma) + stats.norm.logpdf(mu, 0, 100))
    assert (result.verdict, result.agrees) == ("the same, with priors", True)
    assert "prior of mu left" in result.message


def verdicts(ports, **options):
    comparison = ppmle.compare(models.gamma(), [], ports, **options)
    return comparison, {name: (r.verdict, r.message) for name, r in comparison.results.items()}


@pytest.mark.slow
def test_python_functions_with_mappings():
    def loglik(shape, scale, values):
        from math import lgamma

        return (shape - 1) * np.log(values) - values / scale - shape * np.log(scale) - lgamma(shape)

    data = {"values": models.SERVING}
    comparison, found = verdicts(
        {
            "right": Port(loglik, {"shape": "alpha", "scale": lambda p: 1 / p["beta"]}, data),
            "wrong": Port(loglik, {"shape": "alpha", "scale": "beta"}, data),
            "incomplete": loglik,
        }
    )
    assert found["right"] == ("the same", "")
    assert "the reciprocal of scale" in found["wrong"][1]
    assert found["incomplete"][0] == "failed"
    assert "missing 3 required" in found["incomplete"][1]
    expected = cases.expected("gamma_groundbeef")
    fitted = comparison.results["right"]
    for name, estimate in expected["estimates"].items():
        assert fitted.estimates[name] == pytest.approx(estimate, rel=1e-5)
        assert fitted.se[name] == pytest.approx(expected["se"]["hessian"][name], rel=1e-3)
    assert not comparison.agrees


@pytest.mark.slow
def test_a_prior_of_its_own_is_told_from_a_slip_in_the_parameters_alone():
    def kernel(y, mu):
        return y * np.log(mu)

    with pm.Model() as model:
        pm.Poisson("y", pm.HalfNormal("mu"), observed=[3, 5, 4, 8])
    ports = {
        "prior": lambda y, mu: np.sum(kernel(y, mu) - mu) + 2 * np.log(mu) - 3 * mu,
        "slip": lambda y, mu, N: np.sum(kernel(y, mu)) - 2 * N * mu,
    }
    prior, slip = ppmle.compare(model, [], ports).results.values()
    assert (prior.verdict, prior.agrees) == ("the same, with priors", True)
    assert prior.estimates["mu"] == pytest.approx(22 / 7, rel=1e-4)  # of a Gamma(23, 7) posterior
    assert "up to 1.7 standard errors" in prior.message  # (5 - 22 / 7) / sqrt(5 / 4)
    assert (slip.verdict, slip.agrees) == ("different", False)
    assert slip.estimates["mu"] == pytest.approx(20 / 8, rel=1e-4)


@pytest.mark.slow
def test_a_port_that_hangs_is_one_row():
    _, found = verdicts({"slow": lambda alpha, beta: time.sleep(60)}, timeout=1)
    assert found["slow"] == ("failed", "no answer within the time limit of 1 s")


@pytest.mark.slow
def test_a_numpyro_model_is_compared_without_its_priors_in_double_precision():
    require("numpyro")
    import numpyro
    from numpyro import distributions as dist

    def model(x):
        shape = numpyro.sample("shape", dist.HalfNormal(10))
        numpyro.sample("x", dist.Gamma(shape, numpyro.sample("beta", dist.HalfNormal(1))), obs=x)

    comparison, found = verdicts((model, {"shape": "alpha"}))
    assert found == {"model": ("the same", "")}
    assert comparison.results["model"].density_digits > 12
    assert comparison.agrees


@pytest.mark.slow
def test_r_functions(tmp_path):
    require("r")
    file = tmp_path / "by hand.R"
    file.write_text(
        "nll <- function(par, x) -sum(dgamma(x, par[1], par[2], log = TRUE))\n"
        "scaled <- function(alpha, beta, x) dgamma(x, alpha, scale = beta, log = TRUE)\n"
    )
    _, found = verdicts(
        {
            "nll": Port(file, {"par": ["alpha", "beta"]}, function="nll", negative=True),
            "scaled": Port(file, function="scaled"),
            "unnamed": file,
        }
    )
    assert found["nll"] == ("the same", "")
    assert "the reciprocal of beta" in found["scaled"][1]
    assert found["unnamed"] == ("failed", "name one of its functions with function=: nll, scaled")


@pytest.mark.slow
def test_stan_files(tmp_path, monkeypatch):
    require("stan")
    monkeypatch.setenv("O", "0")
    file = tmp_path / "by hand.stan"
    broken = tmp_path / "broken.stan"
    file.write_text(
        "data { int N; vector[N] x; int adjust; }\n"
        "parameters { real<lower=0> a; real<lower=0> b; }\n"
        "model { x ~ gamma(a, b); target += adjust * log(b); }\n"
    )
    broken.write_text("model { target += absent; }")
    _, found = verdicts(
        {
            "right": Port(file, {"a": "alpha", "b": "beta"}, {"adjust": 0}),
            "swapped": Port(file, {"a": "beta", "b": "alpha"}, {"adjust": 0}),
            "adjusted": Port(file, {"a": "alpha", "b": "beta"}, {"adjust": 1}),
            "broken": broken,
        }
    )
    assert found["right"] == ("the same", "")  # no term of this density is free of parameters
    data = {"N": np.array(2), "x": np.array([1.0, 3.0]), "adjust": np.array(0)}
    (target,) = evaluate_stan_text(
        file.read_text(), data, [{"a": np.array(2.0), "b": np.array(0.5)}]
    )
    assert target == pytest.approx(stats.gamma.logpdf([1, 3], 2, scale=2).sum())
    assert found["swapped"][0] == "different"
    assert found["swapped"][1].startswith("it has a and b swapped; its estimates are up to")
    assert "Jacobian of the transform of beta" in found["adjusted"][1]
    assert found["broken"][0] == "failed"
    assert "absent" in found["broken"][1]


@pytest.mark.parametrize(
    ("ports", "message"),
    [
        ("absent.stan", "does not exist"),
        ("model.jl", "A port is a .stan file"),
        ([3], "A port is a .stan file"),
        ({"ppmle": abs}, "Two rows"),
        (Port(abs, {"a": "gamma"}), "mapped to 'gamma', but the model has alpha, beta"),
    ],
)
def test_a_bad_port_is_refused(ports, message):
    with pytest.raises(ppmle.InputError, match=message):
        verdicts(ports)
