// Arrays that broadcast as NumPy's do, with the last axis fastest. TMB records each operation on
// their elements once, so the speed of this code does not matter to a fit.
typedef std::vector<int> Shape;

inline int count(const Shape &shape, int from = 0) {
  int n = 1;
  for (size_t k = from; k < shape.size(); k++) n *= shape[k];
  return n;
}

// These define a function of arrays from a formula in the elements x, y and z.
#define ONE(name, formula) \
  friend Tensor name(Tensor a) { \
    for (Type &x : a.at) x = formula; \
    return a; \
  }
#define TWO(name, formula) \
  friend Tensor name(const Tensor &a, const Tensor &b) { \
    return each(a, b, 0, [](Type x, Type y, Type) -> Type { return formula; }); \
  }
#define THREE(name, formula) \
  friend Tensor name(const Tensor &a, const Tensor &b, const Tensor &c) { \
    return each(a, b, c, [](Type x, Type y, Type z) -> Type { return formula; }); \
  }
#define TEST(name, kind, yes) TWO(name, CppAD::CondExp##kind(x, y, Type(yes), Type(1 - yes)))
// These run along the last axis, where x is the result so far and y the next element.
#define RUNNING(name, reduction, formula) \
  friend Tensor name(Tensor a) { \
    for (size_t i = 0; i < a.at.size(); i++) { \
      if (i % a.shape.back() == 0) continue; \
      Type x = a.at[i - 1], y = a.at[i]; \
      a.at[i] = formula; \
    } \
    return a; \
  } \
  friend Tensor reduction(const Tensor &a) { \
    Tensor last = take(name(a), a.shape.size() - 1, a.shape.back() - 1); \
    return reshape(last, Shape(a.shape.begin(), a.shape.end() - 1)); \
  }

template <class Type>
struct Tensor {
  Shape shape;
  std::vector<Type> at;

  Tensor(double x = 0) : at(1, Type(x)) {}

  static Tensor zeros(const Shape &shape) { return reshape(Tensor(), shape); }
  static Tensor span(int start, int stop) {
    Tensor a = zeros({stop - start});
    for (int i = start; i < stop; i++) a.at[i - start] = Type(i);
    return a;
  }
  // Take the next array from a flat vector.
  static Tensor next(const vector<Type> &flat, int &used, const Shape &shape) {
    Tensor a = zeros(shape);
    for (Type &x : a.at) x = flat(used++);
    return a;
  }
  int whole(int i = 0) const { return int(asDouble(at[i])); }

  friend Tensor reshape(Tensor a, const Shape &shape) {
    a.shape = shape;
    a.at.resize(count(shape), Type(0));
    return a;
  }
  // The array in which a step along axis k is a step of strides[k] in the elements of this one.
  Tensor strided(const Shape &to, const Shape &strides) const {
    Tensor a = zeros(to);
    for (size_t i = 0; i < a.at.size(); i++) {
      int place = 0;
      for (int k = to.size() - 1, rest = i; k >= 0; rest /= to[k--]) place += rest % to[k] * strides[k];
      a.at[i] = at[place];
    }
    return a;
  }
  friend Tensor broadcast(const Tensor &a, const Shape &to) {
    Shape strides(to.size() - a.shape.size(), 0);
    for (size_t k = 0; k < a.shape.size(); k++) strides.push_back(a.shape[k] == 1 ? 0 : count(a.shape, k + 1));
    return a.strided(to, strides);
  }
  friend Tensor transpose(const Tensor &a, const Shape &order) {
    Shape to, strides;
    for (int k : order) {
      to.push_back(a.shape[k]);
      strides.push_back(count(a.shape, k + 1));
    }
    return a.strided(to, strides);
  }
  friend Tensor take(const Tensor &a, int axis, const Tensor &positions) {
    Shape to = a.shape;
    to[axis] = positions.at.size();
    Tensor b = zeros(to);
    int run = count(to, axis + 1);
    for (size_t i = 0; i < b.at.size(); i++) {
      int line = i / run / to[axis] * a.shape[axis] + positions.whole(i / run % to[axis]);
      b.at[i] = a.at[line * run + i % run];
    }
    return b;
  }
  // Join along the last axis, into an array of this shape.
  static Tensor join(const std::vector<Tensor> &parts, const Shape &shape) {
    Tensor a = zeros(shape);
    int rows = count(shape) / shape.back(), used = 0;
    for (int row = 0; row < rows; row++) {
      for (const Tensor &part : parts) {
        int length = part.at.size() / rows;
        for (int i = 0; i < length; i++) a.at[used++] = part.at[row * length + i];
      }
    }
    return a;
  }
  Tensor row(int i) const { return reshape(take(*this, 0, i), Shape(shape.begin() + 1, shape.end())); }
  void set_row(int i, const Tensor &a) { std::copy(a.at.begin(), a.at.end(), at.begin() + i * a.at.size()); }

  static Tensor each(const Tensor &a, const Tensor &b, const Tensor &c, Type (*formula)(Type, Type, Type)) {
    Shape to(std::max(a.shape.size(), std::max(b.shape.size(), c.shape.size())), 1);
    for (const Shape &own : {a.shape, b.shape, c.shape}) {
      for (size_t k = 0; k < own.size(); k++) {
        if (own[k] != 1) to[to.size() - own.size() + k] = own[k];
      }
    }
    Tensor x = broadcast(a, to), y = broadcast(b, to), z = broadcast(c, to);
    for (size_t i = 0; i < x.at.size(); i++) x.at[i] = formula(x.at[i], y.at[i], z.at[i]);
    return x;
  }
  static Type larger(Type x, Type y) { return CppAD::CondExpGt(x, y, x, y); }

  ONE(operator-, -x)
  TWO(operator+, x + y)
  TWO(operator-, x - y)
  TWO(operator*, x * y)
  TWO(operator/, x / y)
  TEST(operator<, Lt, 1)
  TEST(operator<=, Le, 1)
  TEST(operator>, Gt, 1)
  TEST(operator>=, Ge, 1)
  TEST(operator==, Eq, 1)
  TEST(operator!=, Eq, 0)
  THREE(where, CppAD::CondExpEq(x, Type(0), z, y))
  TWO(maximum, larger(x, y))
  TWO(minimum, -larger(-x, -y))
  TWO(pow, pow(x, y))
  // By products, since the derivative of pow takes the logarithm of its base.
  friend Tensor power(const Tensor &a, int n) {
    if (n < 0) return 1.0 / power(a, -n);
    if (n == 0) return a * 0.0 + 1.0;
    Tensor half = power(a, n / 2);
    return n % 2 ? half * half * a : half * half;
  }
  ONE(exp, exp(x))
  ONE(expm1, exp(x) - Type(1))
  ONE(log, log(x))
  ONE(log1p, log(Type(1) + x))
  ONE(sqrt, sqrt(x))
  ONE(abs, larger(x, -x))
  ONE(sin, sin(x))
  ONE(cos, cos(x))
  ONE(tan, tan(x))
  ONE(sinh, sinh(x))
  ONE(cosh, cosh(x))
  ONE(tanh, tanh(x))
  ONE(asin, asin(x))
  ONE(acos, acos(x))
  ONE(atan, atan(x))
  ONE(lgamma, lgamma(x))
  ONE(expit, invlogit(x))
  ONE(logit, logit(x))
  ONE(softplus, logspace_add(Type(0), x))
  ONE(log1mexp, logspace_sub(Type(0), x))
  TWO(logaddexp, logspace_add(x, y))
  ONE(ndtr, pnorm(x))
  ONE(log_ndtr, log(pnorm(x)))
  ONE(ndtri, qnorm(x))
  TWO(gammainc, pgamma(y, x, Type(1)))
  TWO(gammaincc, Type(1) - pgamma(y, x, Type(1)))
  THREE(betainc, pbeta(z, x, y))
  RUNNING(cumsum, sum, x + y)
  RUNNING(cumprod, prod, x * y)
  RUNNING(cummax, max, larger(x, y))
  RUNNING(cummin, min, -larger(-x, -y))
  RUNNING(cumlogsumexp, logsumexp, logspace_add(x, y))
  friend Tensor softmax(const Tensor &a) {
    Shape column = a.shape;
    column.back() = 1;
    return exp(a - reshape(logsumexp(a), column));
  }
  friend Type total(const Tensor &a) { return sum(reshape(a, {count(a.shape)})).at[0]; }

  friend Tensor dot(const Tensor &a, const Tensor &b, const Shape &to) {
    Tensor c = zeros(to);
    int inner = b.shape[0], width = count(b.shape, 1);
    for (size_t i = 0; i < c.at.size(); i++) {
      for (int k = 0; k < inner; k++) c.at[i] += a.at[i / width * inner + k] * b.at[k * width + i % width];
    }
    return c;
  }
  friend Tensor cholesky(const Tensor &a) {
    int n = a.shape[0];
    Tensor root = zeros(a.shape);
    for (int i = 0; i < n; i++) {
      for (int j = 0; j <= i; j++) {
        Type rest = a.at[i * n + j];
        for (int k = 0; k < j; k++) rest -= root.at[i * n + k] * root.at[j * n + k];
        root.at[i * n + j] = i == j ? sqrt(rest) : rest / root.at[j * n + j];
      }
    }
    return root;
  }
  // Of a covariance.
  friend Tensor logdet(const Tensor &a) {
    int n = a.shape[0];
    return 2.0 * sum(log(cholesky(a).strided({n}, {n + 1})));
  }
  friend Tensor inverse(Tensor a) {
    matrix<Type> m(a.shape[0], a.shape[0]);
    for (size_t i = 0; i < a.at.size(); i++) m(i) = a.at[i];
    m = atomic::matinv(m);
    for (size_t i = 0; i < a.at.size(); i++) a.at[i] = m(i);
    return a;
  }

  // TMB's own densities.
  THREE(log_dnorm, dnorm(x, y, z, true))
  THREE(log_dgamma, dgamma(x, y, z, true))
  THREE(log_dweibull, dweibull(x, y, z, true))
  THREE(log_dlogis, dlogis(x, y, z, true))
  THREE(log_dbeta, dbeta(x, y, z, true))
  THREE(log_dbinom, dbinom(x, y, z, true))
  THREE(log_dbinom_robust, dbinom_robust(x, y, z, true))
  THREE(log_dnbinom, dnbinom(x, y, z, true))
  THREE(log_dnbinom_robust, dnbinom_robust(x, y, z, true))
  TWO(log_dpois, dpois(x, y, true))
  TWO(log_dexp, dexp(x, y, true))
  TWO(log_dt, dt(x, y, true))
};
