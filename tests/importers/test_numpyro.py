"""NumPyro models: their fits against outside answers. Each import checks its own density."""

import numpy as np
import pytest
from scipy import special, stats

import ppmle
from tests.fitted_cases import quiet
from tests.importers.programs import names
from tests.importers.test_stan_roles import COUNTS, GROUP, GROUPED, N, X, Y, maximum

numpyro = pytest.importorskip("numpyro")

import jax  # noqa: E402
import jax.numpy as jnp  # noqa: E402
import numpyro.distributions as dist  # noqa: E402
from numpyro import handlers, sample  # noqa: E402
from numpyro.contrib.control_flow import scan  # noqa: E402

from ppmle.importers.numpyro import families  # noqa: E402

pytestmark = pytest.mark.slow


def regression(x, y=None):
    a = numpyro.param("a", 0.0)
    b = sample("b", dist.Normal(0, 0.1))
    sigma = numpyro.param("sigma", 1.0, constraint=dist.constraints.positive)
    numpyro.deterministic("ratio", a / b)
    with numpyro.plate("row", len(x)):
        sample("y", dist.Normal(a + b * x, sigma), obs=y)


def test_a_regression_in_single_precision_is_fitted_in_double():
    x, y = X.astype("float32"), Y.astype("float32")
    was_double = jax.config.jax_enable_x64
    model = ppmle.from_numpyro(regression, x, y=y)
    assert jax.config.jax_enable_x64 == was_double
    assert model.named_vars_to_dims["y"] == ("row",)
    fit = ppmle.fit(model)
    b, a = np.polyfit(x.astype(float), y.astype(float), 1)
    assert float(fit.estimates["ratio"]) == pytest.approx(a / b, rel=1e-8)
    np.testing.assert_allclose(fit.predict({"x": [1.0, 2.0]})["mean"], [a + b, a + 2 * b])


def grouped(group, y):
    mu, tau = sample("mu", dist.Normal()), sample("tau", dist.HalfCauchy(1))
    with numpyro.plate("group", 10):
        b = sample("b", dist.Normal(mu, tau))
    sample("y", dist.Normal(b[group], sample("s", dist.Exponential(1))), obs=y)


def test_a_hierarchy():
    def marginal(mu, tau, s):
        cov = tau**2 + s**2 * np.eye(6)
        return stats.multivariate_normal.logpdf(GROUPED.reshape(10, 6) - mu, cov=cov).sum()

    fit = ppmle.fit(ppmle.from_numpyro(grouped, GROUP, GROUPED))
    assert fit.loglik == pytest.approx(maximum(marginal, [1, 1, 1]))


def test_an_index_that_jax_would_clamp_is_refused():
    with pytest.raises(ppmle.InputError, match="count from zero"):
        ppmle.from_numpyro(grouped, GROUP + 1, GROUPED)


def test_masked_rows_are_not_counted():
    def only_rows(x, y):
        b = sample("b", dist.Normal())
        sample("y", dist.Normal(b * x).mask(~jnp.isnan(y)), obs=jnp.nan_to_num(y))

    kept = X > -0.5
    fit = quiet(ppmle.from_numpyro(only_rows, X, np.where(kept, Y, np.nan)))
    assert fit.nobs == kept.sum()
    assert float(fit.estimates["b"]) == pytest.approx(X[kept] @ Y[kept] / (X[kept] @ X[kept]))


def test_scale_weights_the_rows():
    def model(y, weights):
        mu = sample("mu", dist.Normal(0, 0.1))
        with handlers.scale(scale=weights):
            sample("y", dist.Normal(mu), obs=y)

    fit = quiet(ppmle.from_numpyro(model, Y, np.exp(X)))
    assert float(fit.estimates["mu"]) == pytest.approx(np.average(Y, weights=np.exp(X)))


def test_fractional_counts_are_not_rounded():
    def model(y):
        sample("y", dist.Poisson(sample("rate", dist.Gamma(9, 9)), validate_args=False), obs=y)

    fit = quiet(ppmle.from_numpyro(model, COUNTS + 0.4))
    assert float(fit.estimates["rate"]) == pytest.approx(COUNTS.mean() + 0.4)


def test_a_factor_beside_observations_is_asked_about():
    def model(y):
        mu = sample("mu", dist.Normal())
        numpyro.factor("ridge", -N * mu**2 / 2)
        sample("y", dist.Normal(mu), obs=y)

    imported = ppmle.from_numpyro(model, Y)
    with pytest.raises(ppmle.ModelError, match="ridge could be"):
        ppmle.fit(imported)
    fit = quiet(imported, potentials="likelihood")
    assert float(fit.estimates["mu"]) == pytest.approx(Y.mean() / 2)


def test_a_scan_of_observations():
    def model(y):
        rho = sample("rho", dist.Uniform(-1, 1))

        def step(mean, value):
            return rho * sample("y", dist.Normal(mean), obs=value), None

        scan(step, rho * y[0], y[1:])

    imported = ppmle.from_numpyro(model, Y)
    assert float(quiet(imported).estimates["rho"]) == pytest.approx(
        Y[1:] @ Y[:-1] / (Y[:-1] @ Y[:-1])
    )
    with pytest.raises(ppmle.PpmleError, match="observed values"):
        ppmle.simulate(imported, {"rho": 0.5}, replicates=5)


def test_a_latent_scan_is_integrated_out():
    def model(y):
        tau = sample("tau", dist.HalfNormal())

        def step(last, _):
            level = sample("level", dist.Normal(last, tau))
            return level, level

        _, levels = scan(step, 0.0, None, length=len(y))
        sample("y", dist.Normal(levels, 1), obs=y)

    y = np.cumsum(X[:20]) + Y[:20]
    walk = np.minimum.outer(np.arange(1, 21), np.arange(1, 21))
    truth = maximum(
        lambda tau: stats.multivariate_normal.logpdf(y, cov=tau**2 * walk + np.eye(20)), [1]
    )
    assert quiet(ppmle.from_numpyro(model, y)).loglik == pytest.approx(truth)


def test_an_enumerated_site_is_summed_out():
    def model(y):
        means = sample("means", dist.Normal(0, 9).expand([2]))
        with numpyro.plate("row", len(y)):
            z = sample(
                "z", dist.Categorical(jnp.array([0.5, 0.5])), infer={"enumerate": "parallel"}
            )
            sample("y", dist.Normal(means[z]), obs=y)

    y = X + 4 * (Y > 1)
    truth = maximum(
        lambda *m: special.logsumexp(stats.norm.logpdf(y[:, None], m), 1, 0.5).sum(), [0, 4]
    )
    assert quiet(ppmle.from_numpyro(model, y)).loglik == pytest.approx(truth)


def test_array_operations():
    def model(y):
        m = sample("m", dist.Normal().expand([3, 4]))
        moved = (
            jnp.pad(m, 1)[::-1, np.array([2, 1])]
            .at[0, 1]
            .set(m[2, 3])
            .at[np.array([1, 1])]
            .add(m[0, 0])
        )
        solved = jnp.linalg.cholesky(m @ m.T + jnp.eye(3))
        solved = jax.scipy.linalg.solve_triangular(solved, m, lower=True, trans="T")
        chosen = jax.lax.cond(m[0, 0] > 0, jnp.cumsum, jnp.cumprod, m[1])
        value = (moved * np.arange(10).reshape(5, 2)).sum() + jnp.einsum("ij,ij->i", solved, m)[1]
        sample("y", dist.Normal(value + jax.nn.softplus(chosen[2])), obs=y)

    assert names(ppmle.from_numpyro(model, 0.5).observed_RVs) == ["y"]


def test_the_named_families():
    def model():
        a = sample("a", dist.LogNormal())
        p = sample("p", dist.Beta(2, 3))
        s = sample("s", dist.Dirichlet(jnp.ones(3)))
        two = [dist.Cauchy, dist.Laplace, dist.Logistic, dist.Gumbel, dist.Gamma, dist.InverseGamma]
        two += [dist.Weibull, dist.Beta, dist.BetaProportion, dist.Kumaraswamy, dist.VonMises]
        reals = [family(p, a) for family in two]
        reals += [
            dist.StudentT(a, p, a),
            dist.Chi2(a),
            dist.Pareto(p / 2, a),
            dist.Uniform(-p, 1 + a),
        ]
        reals += [dist.TruncatedNormal(p, a, low=0.0), dist.TruncatedNormal(p, a, low=-p, high=2.0)]
        reals += [dist.MixtureSameFamily(dist.Categorical(s), dist.Normal(a * s, p))]
        counts = [dist.Bernoulli(p), dist.Binomial(4, logits=a), dist.BetaBinomial(a, p, 4)]
        counts += [
            dist.NegativeBinomial2(a, p),
            dist.GammaPoisson(a, p),
            dist.Categorical(logits=s),
        ]
        counts += [dist.NegativeBinomialLogits(a, p), dist.ZeroInflatedPoisson(p, a)]
        counts += [dist.OrderedLogistic(p, jnp.stack([-a, a]))]
        rows = [dist.Multinomial(3, s), dist.DirichletMultinomial(a * s, 3)]
        rows += [
            dist.MultivariateNormal(s, a * jnp.eye(3) + p),
            dist.MultivariateStudentT(a, s, a * jnp.eye(3)),
        ]
        given = [(reals, 0.7), (counts, 1), (rows, np.array([1, 0, 2]))]
        for group, (fns, value) in enumerate(given):
            for number, fn in enumerate(fns):
                sample(f"y{group}_{number}", fn, obs=value)

    imported = ppmle.from_numpyro(model)
    assert (len(imported.observed_RVs), imported.potentials) == (31, [])


def test_a_prior_with_no_name_keeps_its_support_and_is_ignored():
    def model(y):
        factor = sample("L", dist.LKJCholesky(2, 50.0))
        sample("y", dist.MultivariateNormal(scale_tril=factor), obs=y)

    y = stats.zscore(np.c_[X, Y])
    fit = quiet(ppmle.from_numpyro(model, y))
    assert float(fit.estimates["L"][1, 0]) == pytest.approx(np.corrcoef(X, Y)[0, 1], abs=1e-6)


def subsampled():
    with numpyro.plate("row", N, subsample_size=5) as rows:
        sample("y", dist.Normal(numpyro.param("mu", 0.0)), obs=jnp.array(Y)[rows])


def iterating():
    root = jax.lax.while_loop(lambda x: x > 1, lambda x: x / 2, sample("x", dist.Normal()))
    sample("y", dist.Normal(root), obs=1.0)


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (subsampled, "random subsample"),
        (iterating, "site y needs JAX's operation while"),
        (lambda: 1 / 0, "fails in NumPyro: ZeroDivisionError"),
        (regression, "missing a required argument"),
    ],
)
def test_what_is_refused(model, message):
    with pytest.raises(ppmle.PpmleError, match=message):
        ppmle.from_numpyro(model)


def test_a_wrong_translation_is_caught(monkeypatch):
    family, _ = families._FAMILIES["Normal"]
    monkeypatch.setitem(families._FAMILIES, "Normal", (family, "mu=loc tau=scale"))
    with pytest.raises(ppmle.ModelError, match="differs from NumPyro's"):
        ppmle.from_numpyro(regression, X, Y)
