"""Distributions of a vector."""

from ppmle.engines.families.row import Family

# The squared Mahalanobis distance.
_DISTANCE = "residual = y - mu; distance = sum(residual @ inverse(cov) * residual);"

MULTIVARIATE = [
    Family(
        "multivariate_normal",
        "mu[] cov[][]",
        # scipy takes one mean for all rows, and calls a covariance singular if its units differ.
        scipy="multivariate_normal(cov=covariance(cov), y=y - mu)",
        numpyro="MultivariateNormal(mu, cov)",
        stan="multi_normal(mu, cov)",
        logpdf=_DISTANCE + "-(length(y) * log(2 * pi) + logdet(cov) + distance) / 2",
        vector=True,
    ),
    Family(
        "multivariate_studentt",
        "nu mu[] cov[][]",
        scipy="multivariate_t(shape=cov, df=nu, y=y - mu)",
        numpyro="MultivariateStudentT(nu, mu, cholesky(cov))",
        stan="multi_student_t(nu, mu, cov)",
        logpdf=_DISTANCE + "lgamma((nu + length(y)) / 2) - lgamma(nu / 2)"
        " - (length(y) * log(nu * pi) + logdet(cov) + (nu + length(y)) * log1p(distance / nu)) / 2",
        vector=True,
    ),
    Family(
        "dirichlet",
        "a[]",
        numpyro="Dirichlet(a)",
        stan="dirichlet(a)",
        logpdf="lgamma(sum(a)) + sum(xlogy(a - 1, y) - lgamma(a))",
        vector=True,
    ),
    Family(
        "multinomial",
        "n:int p[]",
        scipy="multinomial(n, p)",
        numpyro="MultinomialProbs(p, n)",
        stan="multinomial(p)",
        logpdf="lgamma(n + 1) + sum(xlogy(y, p) - lgamma(y + 1))",
        discrete=True,
        vector=True,
    ),
    Family(
        "dirichlet_multinomial",
        "n:int a[]",
        scipy="dirichlet_multinomial(a, n)",
        numpyro="DirichletMultinomial(a, n)",
        stan="dirichlet_multinomial(a)",
        logpdf="lgamma(n + 1) + lgamma(sum(a)) - lgamma(n + sum(a))"
        " + sum(lgamma(y + a) - lgamma(y + 1) - lgamma(a))",
        discrete=True,
        vector=True,
    ),
    # Within the subspace in which the sums are zero, which has `rank` dimensions.
    Family(
        "zero_sum",
        "sigma rank",
        logpdf="-sum(y ** 2) / (2 * sigma ** 2) - rank * log(sigma * sqrt(2 * pi))",
        vector=True,
    ),
    # For these two, y is the diagonal of a Cholesky factor, and k counts its rows from zero.
    Family(
        "lkj",
        "eta k[]",
        logpdf="top = eta + (length(y) - 1) / 2; sum((2 * top - 2 - k) * log(y)"
        " + lgamma(top) - lgamma(top - k / 2) - k * log(pi) / 2)",
        vector=True,
    ),
    # The factor of a covariance, given its rows' lengths. The last term is the Jacobian.
    Family(
        "lkj_covariance",
        "eta k[] sd[]",
        logpdf="top = eta + (length(y) - 1) / 2; sum((2 * top - 1 - k) * log(y / sd)"
        " + lgamma(top) - lgamma(top - k / 2) - k * log(pi) / 2 - k * log(sd))",
        vector=True,
    ),
]
