// A generalised linear mixed model for TMB: eta = X beta + Z Lambda(theta) u, u standard normal.
#include <TMB.hpp>

template <class Type>
Type objective_function<Type>::operator()() {
  DATA_STRING(family);
  DATA_VECTOR(y);
  DATA_VECTOR(trials);
  DATA_MATRIX(X);
  DATA_SPARSE_MATRIX(Z);
  DATA_IMATRIX(entries);  // of Lambda: row, column, and which element of theta
  PARAMETER_VECTOR(beta);
  PARAMETER_VECTOR(theta);
  PARAMETER(sigma);
  PARAMETER_VECTOR(u);

  vector<Type> b(u.size());
  b.setZero();
  for (int k = 0; k < entries.rows(); k++) b(entries(k, 0)) += theta(entries(k, 2)) * u(entries(k, 1));
  vector<Type> eta = X * beta;
  eta += Z * b;

  Type loglik = dnorm(u, Type(0), Type(1), true).sum();
  for (int i = 0; i < y.size(); i++) {
    if (family == "gaussian") loglik += dnorm(y(i), eta(i), sigma, true);
    if (family == "binomial") loglik += dbinom_robust(y(i), trials(i), eta(i), true);
    if (family == "poisson") loglik += dpois(y(i), exp(eta(i)), true);
  }
  return -loglik;
}
