"""What is data, what is prior and what is latent in an imported Stan program, and its fit."""

import warnings

import numpy as np
import pymc as pm
import pytest
from scipy import optimize, special, stats
from statsmodels.miscmodels.ordinal_model import OrderedModel

import ppmle
from ppmle.reader.point_values import traced_function
from tests import cases, hierarchies
from tests.fitted_cases import MODELS, fitted, quiet
from tests.importers.programs import imported, log_density, names

RNG = np.random.default_rng(1)
N = 60
X = RNG.normal(size=N)
Y = 1 + 0.5 * X + RNG.normal(size=N)
COUNTS = RNG.poisson(3, N) * (RNG.random(N) < 0.7)
GROUP = np.repeat(np.arange(10), 6)
GROUPED = Y + 1.5 * RNG.normal(size=10)[GROUP]
HEAD = "data { int N; vector[N] y; } parameters { real mu; real<lower=0> sigma; }"
slow = pytest.mark.slow


def maximum(log_likelihood, start):
    found = optimize.minimize(lambda p: -log_likelihood(*p), start, method="Nelder-Mead", tol=1e-10)
    return -found.fun


def sample(body, y=Y, head=HEAD, **more):
    return imported(f"{head} model {{ {body} }}", {"N": len(y), "y": y, **more})


@slow
def test_a_regression_ignores_its_priors_and_predicts_at_new_data():
    model = imported(
        """
        data { int N; vector[N] x; vector[N] y; }
        transformed data { vector[N] centred = x - mean(x); }
        parameters { real a; real b; real<lower=0> sigma; }
        model {
          a ~ normal(0, 0.1); b ~ cauchy(0, 0.1);
          target += student_t_lpdf(sigma | 3, 0, 1) - student_t_lccdf(0 | 3, 0, 1);
          for (n in 1:N) y[n] ~ normal(a + b * centred[n], sigma);
        }""",
        {"N": N, "x": X, "y": Y},
    )
    assert [rv.owner.op.name for rv in model.free_RVs] == ["normal", "cauchy", "halfstudentt"]
    fit = ppmle.fit(model)
    line = np.polyfit(X, Y, 1)
    assert float(fit.estimates["b"]) == pytest.approx(line[0])
    assert fit.nobs == N
    new = np.array([5.0, 6.0, 7.0])
    np.testing.assert_allclose(fit.predict({"x": new})["mean"], np.polyval(line, new))


TOBIT = {
    "constant": "for (n in 1:N) if (y[n] > 0) y[n] ~ normal(mu, sigma);"
    "else target += normal_lcdf(0 | mu, sigma);",
    "own value": "for (n in 1:N)"
    "target += y[n] > 0 ? normal_lpdf(y[n] | mu, sigma) : normal_lcdf(y[n] | mu, sigma);",
    "indicator": "for (n in 1:N) target += (y[n] > 0) * normal_lpdf(y[n] | mu, sigma)"
    "+ (y[n] <= 0) * normal_lcdf(y[n] | mu, sigma);",
}


def tobit_maximum():
    return maximum(
        lambda m, s: np.where(Y > 0, stats.norm.logpdf(Y, m, s), stats.norm.logcdf(0, m, s)).sum(),
        [1, 1],
    )


@slow
@pytest.mark.parametrize("way", TOBIT)
def test_censored_rows_are_rows_of_the_outcome(way):
    model = sample(TOBIT[way], np.maximum(Y, 0))
    assert (names(model.observed_RVs), model.potentials) == (["y"], [])
    fit = ppmle.fit(model)
    assert fit.loglik == pytest.approx(tobit_maximum())
    assert fit.nobs == N
    draws = pm.draw(
        pm.do(model, {"mu": 0.0, "sigma": 1.0})["y"], 20, random_seed=0, mode="FAST_COMPILE"
    )
    assert (draws == 0).mean() == pytest.approx(0.5, abs=0.06)


@slow
def test_censored_rows_may_be_counted_or_imputed():
    seen, hidden = Y[Y > 0], int((Y <= 0).sum())
    data = "data { int N; vector[N] y; int M; real L; } parameters { real mu; real<lower=0> sigma;"
    body = "y ~ normal(mu, sigma); target += M * normal_lcdf(L | mu, sigma);"
    counted = quiet(sample(body, seen, data + "}", M=hidden, L=0))
    assert (counted.nobs, counted.loglik) == (N, pytest.approx(tobit_maximum()))
    body = "y ~ normal(mu, sigma); z ~ normal(mu, sigma);"
    imputed = quiet(sample(body, seen, data + "vector<upper=L>[M] z; }", M=hidden, L=0))
    assert imputed.loglik == pytest.approx(tobit_maximum())


@slow
def test_right_censored_survival_times_match_the_catalogue():
    table = cases.data("weibull_censored_lung")
    covariates = table.drop(columns=["time", "event"]).to_numpy(float)
    model = imported(
        """
        data { int N; int K; matrix[N, K] X; vector[N] time; array[N] int event; }
        parameters { real a; vector[K] b; real<lower=0> shape; }
        model {
          for (n in 1:N) {
            real scale = exp(a + X[n] * b);
            if (event[n]) time[n] ~ weibull(shape, scale);
            else target += weibull_lccdf(time[n] | shape, scale);
          }
        }""",
        {"N": len(table), "K": covariates.shape[1], "X": covariates, **table},
    )
    fit, reference = ppmle.fit(model), fitted("weibull_censored_lung")
    assert (fit.nobs, fit.loglik) == (len(table), pytest.approx(reference.loglik))
    np.testing.assert_allclose(fit.se("sandwich")["b"], reference.se("sandwich")["beta"][1:], 1e-4)


@slow
def test_a_censored_count_exceeds_its_bound():
    head = "data { int N; array[N] int y; } parameters { real<lower=0> mu; }"
    body = "for (n in 1:N) if (y[n] < 4) y[n] ~ poisson(mu); else target += poisson_lccdf(3 | mu);"
    model = sample(body, COUNTS, head)
    rows = np.where(COUNTS < 4, stats.poisson.logpmf(COUNTS, 2), stats.poisson.logsf(3, 2))
    assert log_density(model, mu=2) == pytest.approx(rows.sum())
    assert model.potentials == []


@slow
@pytest.mark.parametrize(
    "body",
    [
        "y ~ normal(mu, sigma) T[0, ];",
        "for (n in 1:N) y[n] ~ normal(mu, sigma) T[0, ];",
        "for (n in 1:N) target += normal_lpdf(y[n] | mu, sigma) - normal_lccdf(0 | mu, sigma);",
        "y ~ normal(mu, sigma); target += -N * normal_lccdf(0 | mu, sigma);",
    ],
)
def test_truncation(body):
    y = Y[Y > 0]
    model = sample(body, y)
    assert (names(model.observed_RVs), model.potentials) == (["y"], [])
    truth = maximum(lambda m, s: stats.truncnorm.logpdf(y, -m / s, np.inf, m, s).sum(), [1, 1])
    assert ppmle.fit(model).loglik == pytest.approx(truth)


@slow
def test_ordinal_data():
    grade = np.digitize(Y, [0.3, 1, 2]) + 1
    model = imported(
        """
        data { int N; vector[N] x; array[N] int<lower=1, upper=4> y; }
        parameters { real b; ordered[3] cuts; }
        model { cuts ~ normal(0, 5); for (n in 1:N) y[n] ~ ordered_logistic(b * x[n], cuts); }""",
        {"N": N, "x": X, "y": grade},
    )
    reference = OrderedModel(grade, X, distr="logit").fit(method="newton", disp=False)
    assert ppmle.fit(model).loglik == pytest.approx(reference.llf)


@slow
@pytest.mark.parametrize(
    "row",
    [
        "target += log_mix(w[1],normal_lpdf(y[n] | mu[1], s[1]), normal_lpdf(y[n] | mu[2], s[2]));",
        "l = log(w); for (k in 1:2) l[k] += normal_lpdf(y[n] | mu[k], s[k]);"
        "target += log_sum_exp(l);",
        "for (k in 1:2) l[k] = normal_lpdf(y[n] | mu[k], s[k]);target += log_sum_exp(log(w) + l);",
    ],
)
def test_mixtures(row):
    head = "data { int N; vector[N] y; }"
    head += "parameters { simplex[2] w; ordered[2] mu; vector<lower=0>[2] s; }"
    y = cases.data("mixture_faithful")["waiting"]
    model = sample(f"vector[2] l; for (n in 1:N) {{ {row} }}", y, head)
    assert (names(model.observed_RVs), model.potentials) == (["y"], [])
    rows = special.logsumexp(stats.norm.logpdf(y, [[55], [80]], [[5], [6]]), 0, [[0.4], [0.6]])
    assert log_density(model, w=[0.4, 0.6], mu=[55, 80], s=[5, 6]) == pytest.approx(rows.sum())


@slow
def test_a_users_density_is_an_observed_variable():
    functions = """functions {
      real wide_lpdf(real y, real m, real s) { return -log(2 * s) - abs(y - m) / s; }
    }"""
    fit = quiet(sample("for (n in 1:N) y[n] ~ wide(mu, sigma);", head=functions + HEAD))
    assert fit.nobs == N
    assert fit.loglik == pytest.approx(stats.laplace.logpdf(Y, *stats.laplace.fit(Y)).sum())


@slow
def test_rows_that_the_outcome_selects_are_not_taken_for_its_distribution():
    head = (
        "data { int N; array[N] int y; } parameters { real<lower=0> mu; real<lower=0, upper=1> p; }"
    )
    body = """for (n in 1:N)
      if (y[n] == 0) target += log_sum_exp(log(p), log1m(p) + poisson_lpmf(0 | mu));
      else { target += log1m(p); y[n] ~ poisson(mu); }"""
    fit = quiet(sample(body, COUNTS, head))
    reference = quiet(ppmle.models.zero_inflated_poisson(COUNTS))
    assert (fit.nobs, fit.loglik) == (N, pytest.approx(reference.loglik))


@slow
def test_a_survival_function_that_is_written_out_is_a_row():
    times = np.minimum(np.exp(Y), 5)
    body = "for (n in 1:N) if (g[n]) y[n] ~ exponential(sigma); else target += -sigma * y[n];"
    head = "data { int N; vector[N] y; array[N] int g; } parameters { real<lower=0> sigma; }"
    fit = quiet(sample(body, times, head, g=times < 5))
    assert fit.nobs == N
    assert float(fit.estimates["sigma"]) == pytest.approx((times < 5).sum() / times.sum())


@slow
def test_a_skew_normal_that_is_written_out_is_not_taken_for_censoring():
    body = "target += normal_lpdf(y | mu, sigma) + normal_lcdf(y | mu, sigma / 3);"
    fit = quiet(sample(body))
    truth = maximum(lambda m, s: stats.skewnorm.logpdf(Y, 3, m, s).sum(), [0, 1])
    assert (fit.nobs, fit.loglik + N * np.log(2)) == (N, pytest.approx(truth))


@slow
def test_every_row_is_counted_when_only_some_have_a_name():
    body = """y[1:20] ~ normal(mu, sigma);
    for (n in 21:N)
      target += log_diff_exp(normal_lcdf(y[n] + 1 | mu, sigma), normal_lcdf(y[n] | mu, sigma));"""
    assert quiet(sample(body)).nobs == N


HIERARCHIES = {
    "centred": ("vector[10] b;", "b ~ normal(mu, tau); y ~ normal(b[g], s);"),
    "non-centred": ("vector[10] b;", "b ~ std_normal(); y ~ normal(mu + tau * b[g], s);"),
    "affine": (
        "vector<offset=mu, multiplier=tau>[10] b;",
        "for (j in 1:10) b[j] ~ normal(mu, tau); y ~ normal(b[g], s);",
    ),
    "unnamed": (
        "vector[10] b;",
        "b[1] ~ normal(mu, tau); target += multi_normal_lpdf(b[2:] | rep_vector(mu, 9), "
        "tau^2 * identity_matrix(9)); y ~ normal(b[g], s);",
    ),
}
GROUPS = "data { int N; vector[N] y; array[N] int g; } parameters { real mu; real<lower=0> tau, s;"


@slow
@pytest.mark.parametrize("way", HIERARCHIES)
def test_random_effects_are_integrated_out(way):
    effects, body = HIERARCHIES[way]
    model = sample(f"tau ~ cauchy(0, 1); {body}", GROUPED, f"{GROUPS} {effects} }}", g=GROUP + 1)

    def marginal(mu, tau, s):
        cov = tau**2 + s**2 * np.eye(6)
        return stats.multivariate_normal.logpdf(GROUPED.reshape(10, 6) - mu, cov=cov).sum()

    assert quiet(model).loglik == pytest.approx(maximum(marginal, [1, 1, 1]))


@pytest.mark.parametrize(
    "term",
    [
        "target += -0.5 * dot_self(b - mu) / tau^2 - 10 * log(tau);",
        "(b - mu) / tau ~ std_normal();",
        "exp(b) ~ lognormal(mu, tau);",
    ],
)
def test_a_term_that_could_be_either_is_asked_about(term):
    model = sample(f"{term} y ~ normal(b[g], s);", GROUPED, GROUPS + "vector[10] b; }", g=GROUP + 1)
    with pytest.raises(ppmle.ModelError, match="line_1 could be part of the likelihood or"):
        ppmle.fit(model)


@slow
def test_a_likelihood_that_is_written_out_and_a_prior_that_has_no_name():
    body = "log(sigma) ~ normal(3, 0.1);"
    body += "target += -N * log(sigma) - dot_self(y - mu) / (2 * sigma^2);"
    assert float(quiet(sample(body)).estimates["sigma"]) == pytest.approx(Y.std())


@slow
def test_a_priors_jacobian_goes_with_it():
    body = "log(sigma) ~ normal(3, 0.1); target += -log(sigma); y ~ normal(mu, sigma);"
    assert float(quiet(sample(body)).estimates["sigma"]) == pytest.approx(Y.std())


@slow
def test_the_users_role_settles_only_what_is_in_doubt():
    body = "log(sigma) ~ normal(3, 0.1);\n y ~ normal(mu, sigma);\n target += log(sigma);"
    fit = quiet(sample(body), potentials="likelihood")
    assert float(fit.estimates["sigma"]) == pytest.approx(Y.std(ddof=1))


@slow
def test_an_outcome_that_is_its_own_predictor_is_not_simulated():
    model = sample("for (t in 2:N) y[t] ~ normal(mu * y[t - 1], sigma);", np.sign(Y))
    with pytest.raises(ppmle.PpmleError, match="computed from observed values"):
        ppmle.simulate(model, {"mu": 0.5, "sigma": 1}, replicates=5)


@slow
def test_a_bound_cuts_a_prior_without_renormalising_it():
    head = "parameters { real m; real<lower=1, upper=4> x;"
    head += "real<lower=m> z; real<lower=m, upper=9> u; }"
    model = imported(head + "model { x ~ normal(m, 1); }")
    for m in (0.0, 2.0):
        assert log_density(model, m=m, x=2, z=5, u=5) == pytest.approx(stats.norm.logpdf(2, m))


JOINT = {
    "cholesky_factor_corr[3]": lambda x: x[np.tril_indices(3, -1)],
    "corr_matrix[3]": lambda x: x[np.tril_indices(3, -1)],
    "cov_matrix[3]": lambda x: x[np.tril_indices(3)],
    "cholesky_factor_cov[3, 2]": lambda x: x[np.tril_indices(3, 0, 2)],
    "column_stochastic_matrix[3, 2]": lambda x: x[:2].ravel(),
    "unit_vector[3]": lambda x: x,
}


@slow
@pytest.mark.parametrize("kind", JOINT)
def test_a_constrained_type_has_the_jacobian_of_its_free_elements(kind):
    model = imported(f"parameters {{ {kind} x; }} model {{ to_vector(x) ~ normal(1, 2); }}")
    shape = model.initial_point()[model.value_vars[0].name].shape
    graphs = [*model.replace_rvs_by_values([model["x"]]), model.logp() - model.logp(jacobian=False)]
    function = traced_function(graphs, {model.value_vars[0]: shape})
    u = np.random.default_rng(2).normal(size=shape)
    slopes = optimize.approx_fprime(u.ravel(), lambda v: JOINT[kind](function(v.reshape(shape))[0]))
    assert function(u)[1] == pytest.approx(np.linalg.slogdet(slopes.T @ slopes)[1] / 2, abs=1e-5)


@slow
@pytest.mark.parametrize(
    ("kind", "holds"),
    [
        ("sum_to_zero_vector[3]", lambda x: np.allclose(x.sum(-1), 0)),
        ("sum_to_zero_matrix[3, 3]", lambda x: np.allclose([x.sum(-1), x.sum(-2)], 0)),
        ("row_stochastic_matrix[2, 3]", lambda x: np.allclose(x.sum(-1), 1)),
        ("positive_ordered[3]", lambda x: (np.diff(x, prepend=0) > 0).all()),
    ],
)
def test_arrays_of_the_other_constrained_types(kind, holds):
    body = "for (v in x) to_vector(v) ~ normal(1, 2);"
    model = imported(f"parameters {{ array[2] {kind} x; }} model {{ {body} }}")
    shape = model.initial_point()[model.value_vars[0].name].shape
    function = traced_function(
        model.replace_rvs_by_values([model["x"]]), {model.value_vars[0]: shape}
    )
    assert holds(function(np.random.default_rng(2).normal(size=shape))[0])


@slow
def test_a_covariance_matrix_is_estimated():
    y = np.c_[X, Y]
    head = "data { int N; array[N] vector[2] y; } parameters { vector[2] mu; cov_matrix[2] S; }"
    fit = quiet(sample("S ~ inv_wishart(9, identity_matrix(2)); y ~ multi_normal(mu, S);", y, head))
    np.testing.assert_allclose(fit.estimates["S"], np.cov(y.T, ddof=0), 1e-6)
    assert fit.df == 5


@slow
@pytest.mark.filterwarnings("ignore")
def test_pymc_samples_the_posterior():
    head = "data { int N; vector[N] y; } parameters { real<lower=-3> mu; }"
    with sample("y ~ normal(mu, 1);", head=head):
        draws = pm.sample(300, tune=200, chains=1, random_seed=0, progressbar=False)
    assert float(draws.posterior["mu"].mean()) == pytest.approx(Y.mean(), abs=0.05)


@slow
@pytest.mark.parametrize("case", MODELS)
def test_a_reference_case_survives_its_export(case, tmp_path):
    path = tmp_path / "model.stan"
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Status boundary")
        ppmle.export(MODELS[case](cases.data(case)), "stan", path, priors=True)
    fit = quiet(imported(path, f"{path}.json"))
    assert fit.loglik == pytest.approx(fitted(case).loglik)
    assert fit.nobs == fitted(case).nobs


@slow
def test_the_priors_of_an_export_are_priors_even_with_no_family_in_stan(tmp_path):
    path = tmp_path / "model.stan"
    ppmle.export(hierarchies.sleepstudy("lkj"), "stan", path, priors=True)
    fit = quiet(imported(path, f"{path}.json"))
    assert fit.loglik == pytest.approx(cases.expected("lmm_sleepstudy")["loglik"])


def test_what_is_gathered_in_lprior_is_a_prior():
    body = "real lprior = -100 * square(mu); lprior += log(sigma); y ~ normal(mu, sigma);"
    fit = quiet(sample(body + "target += lprior;"))
    assert float(fit.estimates["mu"]) == pytest.approx(Y.mean())
    assert float(fit.estimates["sigma"]) == pytest.approx(Y.std())


def test_a_size_that_is_found_from_the_data_does_not_put_them_in_a_prior():
    body = """vector[10] all; all[1:max(g) - 1] = b; all[max(g)] = -sum(b);
    all ~ normal(0, 0.1); y ~ normal(mu + all[g], s);"""
    head = "data { int N; vector[N] y; array[N] int g; }"
    head += "parameters { real mu; real<lower=0> s; vector[9] b; }"
    means = GROUPED.reshape(10, 6).mean(1)
    fit = quiet(sample(body, GROUPED, head, g=GROUP + 1))
    np.testing.assert_allclose(fit.estimates["b"], means[:9] - means.mean(), atol=1e-6)


@slow
def test_a_hidden_markov_model_counts_its_data_and_estimates_its_first_state():
    head = "data { int N; vector[N] y; } parameters { real<lower=0, upper=1> first; }"
    body = """array[N] vector[2] l;
    for (j in 1:2) l[1, j] = normal_lpdf(y[1] | j, 1) + bernoulli_lpmf(j - 1 | first);
    for (t in 2:N - 1) for (j in 1:2)
      l[t, j] = normal_lpdf(y[t] | j, 1) + log_mix(0.9, l[t - 1, j], l[t - 1, 3 - j]);
    target += log_sum_exp(l[N - 1]);"""
    emitted = stats.norm.pdf(Y[:-1, None], [1, 2])
    later = np.ones(2)
    for each in emitted[:0:-1]:
        later = np.array([[0.9, 0.1], [0.1, 0.9]]) @ (each * later)
    fit = quiet(sample(body, head=head))
    assert fit.nobs == N - 1
    assert fit.loglik == pytest.approx(np.log(emitted[0] * later).max())


@pytest.mark.parametrize(
    "body",
    [
        "target += -N * log(sigma) - dot_self(y - mu) / (2 * sigma^2);",
        "y[1] - mu ~ normal(0, sigma); for (t in 2:N) y[t] - mu ~ normal(0, sigma);",
    ],
)
def test_observations_outside_a_loop_are_counted(body):
    assert quiet(sample(body)).nobs == N


def test_the_probability_of_a_written_count_is_likelihood():
    head = "data { int N; array[N] int y; } parameters { real<lower=0, upper=1> p; }"
    fit = quiet(sample("y ~ bernoulli(p); 7 ~ binomial(10, p);", [1, 0, 0, 0], head))
    assert float(fit.estimates["p"]) == pytest.approx(8 / 14)


def test_a_pass_that_skips_a_missing_value_is_no_observation():
    body = (
        "for (n in 1:N) if (y[n] != -99) target += -log(sigma) - square((y[n] - mu) / sigma) / 2;"
    )
    assert quiet(sample(body, np.where(X > 0, Y, -99))).nobs == (X > 0).sum()


@pytest.mark.parametrize("kind", ["ordered", "positive_ordered"])
def test_an_ordered_vector_starts_where_its_prior_is(kind):
    model = imported(f"parameters {{ {kind}[3] x; }} model {{ x ~ normal(700, 200); }}")
    start = model.rvs_to_initial_values[model["x"]]
    assert (np.diff(start) > 0).all()
    assert (np.abs(start - 700) < 3 * 200).all()
