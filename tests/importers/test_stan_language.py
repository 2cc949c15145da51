"""Stan's language: each program's density, against a formula in NumPy and against Stan's own."""

import numpy as np
import pytest
from scipy import integrate, special, stats

from ppmle.importers.stan.families import FAMILIES
from tests.importers.programs import imported, log_density, names

RNG = np.random.default_rng(0)
N = 20
X = RNG.normal(size=(N, 2))
Y = RNG.normal(size=N)
GROUP = np.repeat([1, 2, 3, 4], [3, 7, 3, 7])
DATA = {"N": N, "X": X, "y": Y, "g": GROUP, "count": RNG.poisson(2, N)}
A, B = 0.3, np.array([0.5, -0.8])
HEAD = """
data { int N; matrix[N, 2] X; vector[N] y; array[N] int g; array[N] int count; }
parameters { real a; vector[2] b; }
"""
normal = stats.norm.logpdf


def program(body, functions=""):
    return f"functions {{ {functions} }} {HEAD} model {{ {body} }}"


def smoothed():
    level = np.zeros(N)
    for t in range(1, N):
        level[t] = A * level[t - 1] + B[0] * Y[t - 1]
    return normal(Y, level).sum()


def filtered():
    transition = np.log([[0.8, 0.2], [0.3, 0.7]])
    alpha = normal(Y[0], B)
    for y in Y[1:]:
        alpha = special.logsumexp(alpha[:, None] + transition, 0) + normal(y, B)
    return special.logsumexp(alpha)


LINEAR = normal(Y, A + X @ B).sum()
BODIES = {
    "vectorised": ("y ~ normal(a + X * b, 1);", LINEAR),
    "loop": ("for (n in 1:N) y[n] ~ normal(a + X[n] * b, 1);", LINEAR),
    "glm": ("y ~ normal_id_glm(X, a, b, 1);", LINEAR),
    "outer temporary": (
        "real m;for (n in 1:N) { m = a; for (k in 1:2) m += X[n][k] * b[k]; y[n] ~ normal(m, 1); }",
        LINEAR,
    ),
    "accumulated": (
        "real lp = 0; for (n in 1:N) lp = lp + normal_lpdf(y[n] | a + X[n] * b, 1); target += lp;",
        LINEAR,
    ),
    "stored": (
        "vector[N] l; for (n in 1:N) l[n] = normal_lpdf(y[n] | a + X[n] * b, 1); target += sum(l);",
        LINEAR,
    ),
    "while": (
        "int n = 0; while (1) { n += 1; if (n > 3) break; y[n] ~ normal(a, 1); }",
        normal(Y[:3], A).sum(),
    ),
    "continue": (
        "for (n in 1:N) { if (g[n] == 2) continue; y[n] ~ normal(a, 1); }",
        normal(Y[GROUP != 2], A).sum(),
    ),
    "each": ("for (v in y) v ~ normal(a, 1);", normal(Y, A).sum()),
    "short circuit": (
        "for (n in 1:N) if (n > 1 && g[n - 1] == g[n]) y[n] ~ normal(a, 1);",
        normal(Y[1:][np.diff(GROUP) == 0], A).sum(),
    ),
    "ragged": (
        """array[4] int size_of = {3, 7, 3, 7}; array[4] int from = {1, 4, 11, 14};
        for (j in 1:4) segment(y, from[j], size_of[j]) ~ normal(a * j, 1);""",
        normal(Y, A * GROUP).sum(),
    ),
    "scattered sums": (
        "vector[4] s = zeros_vector(4);for (n in 1:N) s[g[n]] += a * y[n]; target += -dot_self(s);",
        -(np.bincount(GROUP, A * Y) ** 2).sum(),
    ),
    "last pass wins": (
        "vector[4] s; for (n in 1:N) s[g[n]] = a * y[n]; target += sum(s);",
        A * Y[[2, 9, 12, 19]].sum(),
    ),
    "read ahead": (
        "vector[N] v = a * y; for (n in 1:(N - 1)) v[n] = v[n + 1]; target += sum(v);",
        A * (Y[1:].sum() + Y[-1]),
    ),
    "conditional temporary": (
        "real m = 0; for (n in 1:6) { if (g[n] == 1) m = a * n; y[n] ~ normal(m, 1); }",
        normal(Y[:6], A * np.minimum(np.arange(1, 7), 3)).sum(),
    ),
    "branch on a parameter": (
        "for (n in 1:N) { real m; if (X[n, 1] > a) m = b[1]; else m = b[2]; y[n] ~ normal(m, 1); }",
        normal(Y, np.where(X[:, 0] > A, *B)).sum(),
    ),
    "recursion in an array": (
        """vector[N] m; m[1] = 0; for (t in 2:N) m[t] = a * m[t - 1] + b[1] * y[t - 1];
        y ~ normal(m, 1);""",
        smoothed(),
    ),
    "recursion in a scalar": (
        "real m = 0; for (t in 1:N) { y[t] ~ normal(m, 1); m = a * m + b[1] * y[t]; }",
        smoothed(),
    ),
    "forward algorithm": (
        """matrix[2, 2] P = log([[0.8, 0.2], [0.3, 0.7]]); array[N] vector[2] f; vector[2] acc;
        for (k in 1:2) f[1, k] = normal_lpdf(y[1] | b[k], 1);
        for (t in 2:N) for (k in 1:2) {
          for (j in 1:2) acc[j] = f[t - 1, j] + P[j, k];
          f[t, k] = log_sum_exp(acc) + normal_lpdf(y[t] | b[k], 1);
        }
        target += log_sum_exp(f[N]);""",
        filtered(),
    ),
    "precedence": (
        "target += -a^2 + 7 %/% 2 * a - -7 % 4 * a + (a > 0 ? 2^-1 : 3) * a + 2^3^2 * a;",
        -(A**2) + 3 * A + 3 * A + 0.5 * A + 512 * A,
    ),
    "column-major order": (
        "target += a * to_vector(X)[2] + a * to_matrix(y, 4, 5)[1, 2] + a * X[2:3, {2, 1}][1, 1];",
        A * (X[1, 0] + Y[4] + X[1, 1]),
    ),
    "gaussian process": (
        "matrix[N, N] K = gp_exp_quad_cov(to_array_1d(X[, 1]), 2, exp(a));"
        "y ~ multi_normal(rep_vector(0, N), add_diag(K, 1));",
        stats.multivariate_normal.logpdf(
            Y, cov=4 * np.exp(-(((X[:, :1] - X[:, 0]) / np.exp(A)) ** 2) / 2) + np.eye(N)
        ),
    ),
}
SLOW = ("forward algorithm", "recursion in an array", "recursion in a scalar")


@pytest.mark.parametrize(
    "name", [pytest.param(name, marks=[pytest.mark.slow] * (name in SLOW)) for name in BODIES]
)
def test_statements(name):
    body, expected = BODIES[name]
    assert log_density(imported(program(body), DATA), a=A, b=B) == pytest.approx(expected)


def test_functions_may_recurse_overload_and_return_early():
    functions = """
    real power(real x, int n) { if (n == 0) return 1; return x * power(x, n - 1); }
    real twice(real x) { return 2 * x; }
    real twice(vector x) { return 2 * sum(x); }
    real hinge(real x) { if (x < 0) return 0; return x; }
    void add_lp(vector y, real m) { y ~ normal(m, 1); }
    """
    body = "add_lp(y, power(a, 3) + twice(a) + twice(b) + hinge(b[1]) + hinge(b[2]));"
    model = imported(program(body, functions), DATA)
    mean = A**3 + 2 * A + 2 * B.sum() + B[0]
    assert log_density(model, a=A, b=B) == pytest.approx(normal(Y, mean).sum())
    assert names(model.observed_RVs) == ["y"]


@pytest.mark.slow
def test_a_recursion_may_read_vectors_of_one_element():
    source = """data { int N; vector[N] y; } parameters { vector[1] a; vector[2] b; }
    model { real m = 0; for (t in 1:N) { y[t] ~ normal(m, 1); m = a[1] * m + sum(b[1:1]) * y[t]; } }
    """
    assert log_density(imported(source, DATA), a=[A], b=B) == pytest.approx(smoothed())


def test_reject_is_a_density_of_zero():
    model = imported(program('if (a > 2) reject("a = ", a); y ~ normal(a, 1);'), DATA)
    assert log_density(model, a=A, b=B) == pytest.approx(normal(Y, A).sum())
    assert log_density(model, a=2.5, b=B) == -np.inf


def test_a_transformed_parameter_is_held_to_its_bounds_only_if_it_could_break_them():
    blocks = "transformed parameters { real<lower=0> s = exp(a); real<upper=4> m = b[1]; }"
    model = imported(f"{HEAD} {blocks} model {{ y ~ normal(m, s); }}", DATA)
    assert names(model.deterministics) == ["s", "m"]
    assert len(model.potentials) == 1
    assert log_density(model, a=A, b=[5, 0]) == -np.inf


@pytest.mark.slow
def test_an_ode():
    source = """
    functions { vector grow(real t, vector x, real r, real k) { return r * x .* (1 - x / k); } }
    data { array[5] real times; vector[5] y; }
    parameters { real<lower=0> r; real<lower=0> first; }
    model {
      array[5] vector[1] x = ode_rk45(grow, [first]', 0, times, r, 10.0);
      y ~ normal(x[, 1], 1);
    }"""
    times = np.arange(1.0, 6)
    path = integrate.odeint(lambda x, t: 0.7 * x * (1 - x / 10), 2, [0, *times], rtol=1e-11)
    model = imported(source, {"times": times, "y": times})
    assert log_density(model, r=0.7, first=2) == pytest.approx(normal(times, path[1:, 0]).sum())


# For each family, a variate and the arguments, in terms of a > 0, 0 < p < 1 and a simplex s.
SIGMA = "[[1 + a, p], [p, 2]]"
FACTOR = "[[a, 0], [p, 2]]"
CALLS = {
    **dict.fromkeys(["normal", "cauchy", "double_exponential", "logistic", "gumbel"], "0.7 | p, a"),
    **dict.fromkeys(["lognormal", "gamma", "inv_gamma", "weibull", "beta"], "0.7 | p, a"),
    **dict.fromkeys(["scaled_inv_chi_square", "frechet", "loglogistic"], "0.7 | p, a"),
    **dict.fromkeys(["beta_proportion", "von_mises"], "0.7 | p, a"),
    **dict.fromkeys(["exponential", "chi_square", "inv_chi_square", "rayleigh"], "0.7 | a"),
    **dict.fromkeys(["student_t", "skew_normal", "exp_mod_normal"], "1.7 | a, 2 * p, 1 + a"),
    **dict.fromkeys(["bernoulli", "bernoulli_logit", "poisson", "poisson_log"], "1 | p"),
    **dict.fromkeys(["binomial", "binomial_logit"], "2 | 5, p"),
    **dict.fromkeys(["neg_binomial", "neg_binomial_2", "neg_binomial_2_log"], "3 | p, a"),
    **dict.fromkeys(["categorical", "categorical_logit"], "2 | s"),
    **dict.fromkeys(["ordered_logistic", "ordered_probit"], "2 | p, [-a, a]'"),
    **dict.fromkeys(["multinomial", "multinomial_logit", "dirichlet_multinomial"], "{1, 0, 4} | s"),
    **dict.fromkeys(["multi_normal", "multi_normal_prec"], f"[1, 2]' | [p, a]', {SIGMA}"),
    **dict.fromkeys(["wishart", "inv_wishart"], f"{SIGMA} | 2 + a, [[2, -p], [-p, 1]]"),
    "std_normal": "a |",
    "uniform": "0.7 | -p, 1 + a",
    "pareto": "1.7 | p, a",
    "pareto_type_2": "1.7 | p, a, 2 * a",
    "skew_double_exponential": "0.7 | a, 1 + a, p",
    "beta_binomial": "2 | 5, p, a",
    "discrete_range": "2 | 1, 5",
    "hypergeometric": "2 | 4, 5, 6",
    "dirichlet": "s | [a, p, 2]'",
    "multi_normal_cholesky": f"[1, 2]' | [p, a]', {FACTOR}",
    "multi_student_t": f"[1, 2]' | a, [p, a]', {SIGMA}",
    "multi_student_t_cholesky": f"[1, 2]' | a, [p, a]', {FACTOR}",
    "lkj_corr": "[[1, p, 0], [p, 1, 0], [0, 0, 1]] | a",
    "lkj_corr_cholesky": "[[1, 0, 0], [p, sqrt(1 - p^2), 0], [0, 0.6, 0.8]] | a",
}
FREE = "parameters { real<lower=0> a; real<lower=0, upper=1> p; simplex[3] s; }"


@pytest.mark.slow
@pytest.mark.parametrize("family", FAMILIES)
def test_every_family_is_stans(family):
    pytest.importorskip("stanli")
    suffix = "lpmf" if FAMILIES[family].support is None else "lpdf"
    # The product turns an error in a constant into one that the check can see.
    model = imported(f"{FREE} model {{ target += (1 + a) * {family}_{suffix}({CALLS[family]}); }}")
    assert len(model.potentials) == 1


EXPRESSIONS = [
    "lgamma(a) + tgamma(p) + digamma(a) + lbeta(a, p) + lchoose(5 + a, p) + erf(a) + erfc(p)",
    "Phi(a) + inv_Phi(p) + Phi_approx(a) + inv_cloglog(p) + logit(p) + log1m(p) + log1m_exp(-a)",
    "log_inv_logit(a) + log1m_inv_logit(a) + log1p_exp(p) + log_diff_exp(1 + a, p) + cbrt(a)",
    "inv(a) + inv_sqrt(a) + inv_square(p) + hypot(a, p) + fdim(a, p) + fmod(5 * a, 1.3) + exp2(p)",
    "gamma_p(a, p) + gamma_q(a, 2) + lmultiply(a, p) + atan2(a, p) + round(a)",
    "log_rising_factorial(a, 3) + log_falling_factorial(4 + a, 2) + choose(5, 2) * a + pi() * p",
    "sd(s) + variance(s) + prod(s) + min(s) + fmax(a, p) + sort_desc(s)[1]",
    "softmax(s)[2] + log_softmax(s)[1] + cumulative_sum(s)[2] + reverse(s)[1] + tail(s, 2)[1]",
    f"log_determinant({SIGMA}) + inverse({SIGMA})[1, 2]",
    f"({SIGMA} \\ [a, p]')[1] + ([a, p] / {FACTOR})[1] + mdivide_left_tri_low({SIGMA}, [a, p]')[2]",
    f"quad_form({SIGMA}, [a, p]') + quad_form_diag({SIGMA}, [a, p]')[1, 2]",
    f"crossprod({FACTOR})[1, 2] + append_row(a, s)[2]",
    f"eigenvalues_sym({SIGMA})[1] + cholesky_decompose({SIGMA})[2, 1] + matrix_exp({FACTOR})[2, 1]",
    "rep_matrix(s, 2)[2, 1] + rep_matrix(s', 2)[1, 3] + append_col(s, 2 * s)[3, 2]",
    "block(s * s', 2, 1, 2, 2)[1, 2] + rows_dot_self(s * s')[2]",
    "gp_matern32_cov({0.1, 1}, a, p)[1, 2] + gp_matern52_cov({0.1, 1}, a, p)[1, 2]",
    "gp_exponential_cov({0.1, 1}, a, p)[1, 2] + gp_exp_quad_cov({s, 2 * s}, a, p)[1, 2]",
    "normal_lcdf(a | p, 2) + gamma_lccdf(2 | a, p) + poisson_lccdf(2 | a) + weibull_cdf(2 | a, p)",
    "categorical_logit_glm_lpmf({1, 3} | [[1], [2]], s, [[a, p, 0]])",
    "ordered_logistic_glm_lpmf({1, 3} | [[1], [2]], [a]', [-p, p]')",
    "neg_binomial_2_log_glm_lpmf({1, 3} | [[1], [2]], p, [p]', a)",
    "binomial_logit_glm_lpmf({1, 3} | {4, 4}, [[1], [2]], p, [a]')",
    "poisson_log_glm_lpmf({1, 3} | [[1], [2]], [p, a]', [p]')",
]


@pytest.mark.slow
@pytest.mark.parametrize("expression", EXPRESSIONS, ids=lambda text: text.split("(")[0])
def test_functions_are_stans(expression):
    pytest.importorskip("stanli")
    assert len(imported(f"{FREE} model {{ target += {expression}; }}").potentials) == 1


@pytest.mark.filterwarnings("ignore:The import was not checked")
def test_functions_that_stanli_lacks():
    body = """target += inc_beta(2, 3, a) + determinant(X[1:2] + a) + sub_row(X * a, 3, 2, 1)[1]
        + log_mix([a, 1 - a]', b) + norm1(b) + norm2(b) + trace(a * X[1:2]);"""
    expected = special.betainc(2, 3, A) + np.linalg.det(X[:2] + A) + X[2, 1] * A
    expected += special.logsumexp(B, b=[A, 1 - A]) + 1.3 + np.hypot(*B) + A * np.trace(X)
    assert log_density(imported(program(body), DATA), a=A, b=B) == pytest.approx(expected)
