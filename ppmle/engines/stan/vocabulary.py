"""Stan's names for functions, and the words that it reserves."""

from ppmle.description.operations import COMMON

# The elementwise functions that also take a whole vector or matrix.
VECTORISED_FUNCTIONS = {
    **{name: name for name in [*COMMON, "ceil", "logit", "lgamma", "digamma", "erf", "erfc"]},
    "expit": "inv_logit",
    "softplus": "log1p_exp",
    "log1mexp": "log1m_exp",
    "gamma": "tgamma",
    "ndtr": "Phi",
    "ndtri": "inv_Phi",
}

# All elementwise functions, each as a name or as a template of its arguments.
FUNCTIONS = {
    **VECTORISED_FUNCTIONS,
    "maximum": "fmax",
    "minimum": "fmin",
    "atan2": "atan2",
    "where": "",  # printed as the operator ?:
    "not": "!({0})",
    "isinf": "is_inf",
    "isnan": "is_nan",
    "logaddexp": "log_sum_exp",
    "xlogy": "lmultiply",
    "gammainc": "gamma_p",
    "gammaincc": "gamma_q",
    "betainc": "inc_beta",
    "log_ndtr": "normal_lcdf({0} | 0, 1)",
    "log_i0": "log_modified_bessel_first_kind(0, abs({0}))",
}

# The functions of a whole vector or matrix whose names differ from those in a description.
RENAMED = {
    "logsumexp": "log_sum_exp",
    "cumsum": "cumulative_sum",
    "cumprod": "cumulative_product",
    "cholesky": "cholesky_decompose",
    "det": "determinant",
    "logdet": "log_determinant",
}

# Stan lacks this, so a program that mentions it defines it.
CUMULATIVE_PRODUCT = """vector cumulative_product(vector x) {
  vector[rows(x)] products = x;
  for (i in 2:rows(x)) {
    products[i] = products[i - 1] * x[i];
  }
  return products;
}"""

DENSITY_SUFFIXES = {"logpdf": "lpdf", "logcdf": "lcdf", "logsf": "lccdf"}

KEYWORDS = [
    "cumulative_product",
    "for",
    "in",
    "while",
    "repeat",
    "until",
    "if",
    "then",
    "else",
    "true",
    "false",
    "target",
    "functions",
    "model",
    "data",
    "parameters",
    "quantities",
    "transformed",
    "generated",
    "int",
    "real",
    "complex",
    "vector",
    "row_vector",
    "matrix",
    "complex_vector",
    "complex_row_vector",
    "complex_matrix",
    "simplex",
    "unit_vector",
    "sum_to_zero_vector",
    "sum_to_zero_matrix",
    "ordered",
    "positive_ordered",
    "cholesky_factor_corr",
    "cholesky_factor_cov",
    "corr_matrix",
    "cov_matrix",
    "column_stochastic_matrix",
    "row_stochastic_matrix",
    "array",
    "tuple",
    "lower",
    "upper",
    "offset",
    "multiplier",
    "void",
    "return",
    "break",
    "continue",
    "print",
    "reject",
    "fatal_error",
    "profile",
    "get_lp",
    "increment_log_prob",
    "jacobian",
    "var",
    "fvar",
    "struct",
    "typedef",
    "export",
    "auto",
    "extern",
    "static",
    "STAN_MAJOR",
    "STAN_MINOR",
    "STAN_PATCH",
    "STAN_MATH_MAJOR",
    "STAN_MATH_MINOR",
    "STAN_MATH_PATCH",
]
