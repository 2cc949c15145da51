"""Outcomes whose distribution a Stan program writes out: their rows, their fit and their draws."""

import numpy as np
import pytest
import statsmodels.api as sm
from scipy import special, stats

import ppmle
from ppmle.reader.drawing.simulator import Simulator
from ppmle.reader.reading import read
from tests.fitted_cases import quiet
from tests.importers.programs import imported, log_density, names

pytestmark = pytest.mark.slow

RNG = np.random.default_rng(3)
N = 50
X = RNG.normal(size=N)
COUNTS = RNG.poisson(np.exp(1 + 0.4 * X)) * (RNG.random(N) < 0.7)
AMOUNTS = RNG.exponential(2, N) * (RNG.random(N) < 0.7)
REALS = 1 + X + RNG.laplace(size=N)
POINT = {"a": 0.5, "b": 0.4, "p": 0.3}
MEANS = np.exp(0.5 + 0.4 * X)
DRAWS = 400
SURELY = 5  # standard errors of a mean of the draws


def regression(body, y, functions="", declared="array[N] int y;"):
    program = f"""functions {{ {functions} }}
    data {{ int N; vector[N] x; {declared} }}
    parameters {{ real a; real b; real<lower=0, upper=1> p; }}
    model {{ vector[N] mu = exp(a + b * x); {body} }}"""
    return imported(program, {"N": N, "x": X, "y": y})


def drawn(model):
    return Simulator(read(model)).draw(POINT, DRAWS, np.random.default_rng(0))["y"]


def assert_mean(draws, expected):
    """Compare the average over all the rows, and over those with a large covariate."""
    residuals = draws - expected
    for part in (residuals, residuals[:, X > 0]):
        assert abs(part.mean()) < SURELY * part.std() / np.sqrt(part.size)


INFLATED = {
    "masses": """for (n in 1:N)
      if (y[n] == 0) target += log_sum_exp(bernoulli_lpmf(1 | p),
                                           bernoulli_lpmf(0 | p) + poisson_lpmf(y[n] | mu[n]));
      else target += bernoulli_lpmf(0 | p) + poisson_lpmf(y[n] | mu[n]);""",
    "logarithms": """for (n in 1:N)
      if (y[n] > 0) { target += log1m(p); y[n] ~ poisson(mu[n]); }
      else target += log(p + (1 - p) * exp(-mu[n]));""",
    "function": "for (n in 1:N) y[n] ~ inflated(mu[n], p);",
}
INFLATED_FUNCTION = """real inflated_lpmf(int y, real mu, real p) {
  if (y == 0) return log_mix(p, 0, poisson_lpmf(0 | mu));
  return log1m(p) + poisson_lpmf(y | mu);
}"""


@pytest.mark.parametrize("way", INFLATED)
def test_zero_inflation(way):
    model = regression(INFLATED[way], COUNTS, INFLATED_FUNCTION)
    assert (names(model.observed_RVs), model.potentials) == (["y"], [])
    rows = np.log(0.3 * (COUNTS == 0) + 0.7 * stats.poisson.pmf(COUNTS, MEANS))
    assert log_density(model, **POINT) == pytest.approx(rows.sum())
    draws = drawn(model)
    assert_mean(draws, 0.7 * MEANS)
    assert_mean(draws == 0, 0.3 + 0.7 * np.exp(-MEANS))


def test_a_zero_inflated_fit_is_statsmodels_and_predicts_at_new_data():
    fit = quiet(regression(INFLATED["masses"], COUNTS))
    reference = sm.ZeroInflatedPoisson(COUNTS, sm.add_constant(X)).fit(
        method="newton", cov_type="HC0", disp=False
    )
    logit, a, b = reference.params
    assert (fit.nobs, fit.loglik) == (N, pytest.approx(reference.llf))
    scores = reference.model.score_obs(reference.params)
    bread = np.linalg.inv(sm.tools.numdiff.approx_hess(reference.params, reference.model.loglike))
    sandwich = bread @ scores.T @ scores @ bread
    assert float(fit.se("sandwich")["b"]) == pytest.approx(np.sqrt(sandwich[2, 2]), rel=1e-4)
    new = np.array([-1.0, 2.0])
    expected = special.expit(-logit) * np.exp(a + b * new)
    np.testing.assert_allclose(fit.predict({"x": new})["mean"], expected, 1e-5)


HURDLES = {
    "truncated": """for (n in 1:N)
      if (y[n] == 0) 1 ~ bernoulli(p); else { 0 ~ bernoulli(p); y[n] ~ poisson(mu[n]) T[1, ]; }""",
    "normalised": """for (n in 1:N) if (y[n] == 0) target += log(p);
      else target += log1m(p) + poisson_lpmf(y[n] | mu[n]) - log1m_exp(-mu[n]);""",
    "in two loops": """for (n in 1:N) (y[n] == 0) ~ bernoulli(p);
      for (n in 1:N) if (y[n] > 0) target += poisson_lpmf(y[n] | mu[n]) - poisson_lccdf(0 | mu[n]);
      """,
}


@pytest.mark.parametrize("way", HURDLES)
def test_a_hurdle_for_counts(way):
    model = regression(HURDLES[way], COUNTS)
    assert (names(model.observed_RVs), model.potentials) == (["y"], [])
    positive = 0.7 * stats.poisson.pmf(COUNTS, MEANS) / stats.poisson.sf(0, MEANS)
    rows = np.log(np.where(COUNTS == 0, 0.3, positive))
    assert log_density(model, **POINT) == pytest.approx(rows.sum())
    draws = drawn(model)
    assert_mean(draws, 0.7 * MEANS / stats.poisson.sf(0, MEANS))
    assert_mean(draws == 0, 0.3)


def test_a_hurdle_for_a_density_that_is_positive_at_zero():
    body = """for (n in 1:N) if (y[n] == 0) target += log(p);
      else target += log1m(p) + exponential_lpdf(y[n] | 1 / mu[n]);"""
    model = regression(body, AMOUNTS, declared="vector[N] y;")
    rows = np.log(np.where(AMOUNTS == 0, 0.3, 0.7 * stats.expon.pdf(AMOUNTS, scale=MEANS)))
    assert log_density(model, **POINT) == pytest.approx(rows.sum())
    assert_mean(drawn(model), 0.7 * MEANS)
    fit = quiet(model)
    assert (fit.nobs, float(fit.estimates["p"])) == (N, pytest.approx((AMOUNTS == 0).mean()))


NOT_DISTRIBUTIONS = {
    "too little mass": """for (n in 1:N) if (y[n] == 0) target += log(p);
      else target += log1m(p) + poisson_lpmf(y[n] | mu[n]);""",
    "the last value matters": """for (n in 2:N) if (y[n] == 0) target += log(p);
      else { target += log1m(p); y[n] ~ poisson(mu[n] + y[n - 1]) T[1, ]; }""",
    "large counts differ": """for (n in 1:N) if (y[n] == 0) target += log(p);
      else { target += log1m(p); y[n] ~ poisson(y[n] > 4 ? 2 * mu[n] : mu[n]) T[1, ]; }""",
}


@pytest.mark.parametrize("way", NOT_DISTRIBUTIONS)
def test_what_only_looks_like_a_hurdle_is_not_drawn_from(way):
    with pytest.raises(ppmle.ModelError, match="nothing can be drawn from a Potential"):
        drawn(regression(NOT_DISTRIBUTIONS[way], COUNTS))


def test_a_binary_likelihood_that_is_written_out():
    body = """for (n in 1:N) { real q = p * mu[n] / (1 + mu[n]);
      target += y[n] * log(q) + (1 - y[n]) * log1m(q); }"""
    y = 1 * (COUNTS > 1)
    model = regression(body, y)
    chance = 0.3 * MEANS / (1 + MEANS)
    assert log_density(model, **POINT) == pytest.approx(stats.bernoulli.logpmf(y, chance).sum())
    assert_mean(drawn(model), chance)


def test_an_outcome_that_is_only_an_index():
    body = "for (n in 1:N) { vector[3] w = [1, mu[n], p]'; target += log(w[y[n]] / sum(w)); }"
    y = 1 + COUNTS % 3
    model = regression(body, y, declared="array[N] int<lower=1, upper=3> y;")
    chances = np.c_[np.ones(N), MEANS, np.full(N, 0.3)] / (1.3 + MEANS[:, None])
    assert log_density(model, **POINT) == pytest.approx(np.log(chances[range(N), y - 1]).sum())
    assert_mean(drawn(model), chances @ [0, 1, 2])


def test_terms_that_could_be_of_either_of_two_variables_name_neither():
    program = """data { array[4] int u, v; } parameters { real<lower=0, upper=1> p; }
    model { for (n in 1:4) target += log(u[n] == v[n] ? p : 1 - p); }"""
    assert imported(program, {"u": [0, 1, 1, 0], "v": [1, 1, 1, 0]}).observed_RVs == []


def test_a_count_with_a_far_bound_is_not_taken_for_categories():
    body = "for (n in 1:N) target += y[n] * log(mu[n]) - mu[n] - lgamma(y[n] + 1);"
    model = regression(body, COUNTS, declared="array[N] int<lower=0, upper=29> y;")
    assert model.observed_RVs == []


@pytest.mark.parametrize(
    ("start", "tails"),
    [
        (-0.5, "normal_lcdf(y[n] + 0.5 | mu[n], 1 + p), normal_lcdf(y[n] - 0.5 | mu[n], 1 + p)"),
        (0, "normal_lccdf(y[n] | mu[n], 1 + p), normal_lccdf(y[n] + 1 | mu[n], 1 + p)"),
    ],
)
def test_rounded_data_are_drawn_rounded(start, tails):
    y = np.round(REALS)
    model = regression(f"for (n in 1:N) target += log_diff_exp({tails});", y)
    chances = np.diff(stats.norm.cdf([y + start, y + start + 1], MEANS, 1.3), axis=0)
    assert log_density(model, **POINT) == pytest.approx(np.log(chances).sum())
    draws = drawn(model)
    assert_mean(draws, MEANS - start - 0.5)
    assert_mean(draws <= 0, stats.norm.cdf(start + 1, MEANS, 1.3))


def test_intervals_on_no_grid_are_counted_but_not_drawn():
    tails = "normal_lcdf(y[n] + 1 | mu[n], 1 + p), normal_lcdf(y[n] | mu[n], 1 + p)"
    body = f"for (n in 1:N) target += log_diff_exp({tails});"
    model = regression(body, REALS, declared="vector[N] y;")
    assert quiet(model).nobs == N
    with pytest.raises(ppmle.ModelError, match="nothing can be drawn from a Potential"):
        drawn(model)


def test_residuals_are_the_outcome_less_its_mean():
    model = regression("y - mu ~ student_t(9, 1, p);", REALS, declared="vector[N] y;")
    expected = stats.t(9, MEANS + 1, 0.3)
    assert log_density(model, **POINT) == pytest.approx(expected.logpdf(REALS).sum())
    assert stats.kstest(expected.cdf(drawn(model)).ravel(), "uniform").pvalue > 1e-4


def test_residuals_may_read_earlier_values_but_not_later_ones():
    body = "for (t in 2:N) y[t] - mu[t] - p * y[%s] ~ normal(0, 1);"
    earlier = regression(body % "t - 1", REALS, declared="vector[N] y;")
    assert names(earlier.observed_RVs) == ["y"]
    rows = stats.norm.logpdf(REALS[1:], MEANS[1:] + 0.3 * REALS[:-1])
    assert log_density(earlier, **POINT) == pytest.approx(rows.sum())
    with pytest.raises(ppmle.ModelError, match="computed from observed values"):
        drawn(earlier)
    assert regression(body % "N + 1 - t", REALS, declared="vector[N] y;").observed_RVs == []


GENERATOR = """real wide_rng(real mu, real s) {
  real size = s * exponential_rng(1);
  if (uniform_rng(0, 1) < 0.5) return mu - size;
  return mu + size;
}"""
OWN_DENSITIES = {
    "by row": (
        "real wide_lpdf(real y, real m, real s) { return -log(2 * s) - abs(y - m) / s; }"
        + GENERATOR,
        "for (n in 1:N) y[n] ~ wide(mu[n], p);",
    ),
    "by vector": (
        """real wide_lpdf(vector y, vector m, real s) {
          return -rows(y) * log(2 * s) - sum(abs(y - m)) / s; }"""
        + GENERATOR,
        "y ~ wide(mu, p);",
    ),
    "by loop": (
        """real wide_lpdf(vector y, int N, vector m, real s) {
          real total = 0;
          for (n in 1:N) total -= log(2 * s) + abs(y[n] - m[n]) / s;
          return total; }
        array[] real wide_rng(int N, vector m, real s) { return double_exponential_rng(m, s); }""",
        "y ~ wide(N, mu, p);",
    ),
}


@pytest.mark.parametrize("way", OWN_DENSITIES)
def test_a_programs_own_density_has_rows_and_is_drawn_by_its_generator(way):
    functions, body = OWN_DENSITIES[way]
    model = regression(body, REALS, functions, "vector[N] y;")
    assert log_density(model, **POINT) == pytest.approx(
        stats.laplace.logpdf(REALS, MEANS, 0.3).sum()
    )
    uniform = stats.laplace.cdf(drawn(model), MEANS, 0.3)
    assert stats.kstest(uniform.ravel(), "uniform").pvalue > 1e-4
    assert abs(np.corrcoef(uniform[:, 0], uniform[:, 1])[0, 1]) < SURELY / np.sqrt(DRAWS)


def test_a_density_of_a_vector_and_a_design_matrix_has_a_sandwich():
    program = """
    functions { real linear_lpdf(vector y, matrix X, vector b, real s) {
      return -size(y) * log(s) - dot_self(y - X * b) / (2 * s^2); } }
    data { int N; matrix[N, 2] X; vector[N] y; }
    parameters { vector[2] b; real<lower=0> s; }
    model { y ~ linear(X, b, s); }"""
    design = sm.add_constant(X)
    fit = quiet(imported(program, {"N": N, "X": design, "y": REALS}))
    assert fit.nobs == N
    np.testing.assert_allclose(fit.se("sandwich")["b"], sm.OLS(REALS, design).fit().HC0_se, 1e-6)
    with pytest.raises(ppmle.ModelError, match="needs a function linear_rng"):
        fit.bootstrap("parametric", replicates=10)


def test_a_density_that_ties_its_elements_stays_whole_and_counts_them():
    functions = """real tied_lpdf(vector y, vector m, real s) {
      return -rows(y) * log(s) - (dot_self(y - m) + sum(y - m)^2) / (2 * s^2); }"""
    model = regression("y ~ tied(mu, 10 * p);", REALS, functions, "vector[N] y;")
    assert model.observed_RVs == []
    assert quiet(model).nobs == N


@pytest.mark.parametrize(
    ("call", "exact"),
    [
        ("frechet(1 + p, mu)", stats.invweibull(1.3, scale=MEANS)),
        ("loglogistic(mu, 1 + p)", stats.fisk(1.3, scale=MEANS)),
        ("pareto_type_2(-1, mu, 1 + p)", stats.lomax(1.3, -1, MEANS)),
    ],
)
def test_a_family_that_pymc_lacks_is_drawn(call, exact):
    model = regression(f"y ~ {call};", AMOUNTS + 1, declared="vector[N] y;")
    assert stats.kstest(exact.cdf(drawn(model)).ravel(), "uniform").pvalue > 1e-4
