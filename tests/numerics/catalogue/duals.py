"""Second-order dual numbers: exact derivatives of a formula written with NumPy's functions."""

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin
from scipy import special

ROUNDING = np.finfo(float).eps / 4  # about the standard deviation of one relative rounding error


def _normal_hazard(x):
    """Return φ(x) / Φ(x), which keeps its digits far into the left tail."""
    return np.sqrt(2 / np.pi) / special.erfcx(-x / np.sqrt(2))


# The first and second derivatives of each function of one argument.
DERIVATIVES = {
    np.absolute: lambda x: (np.sign(x), 0.0),
    np.reciprocal: lambda x: (-1 / x**2, 2 / x**3),
    np.sqrt: lambda x: (0.5 / np.sqrt(x), -0.25 / x**1.5),
    np.exp: lambda x: (np.exp(x), np.exp(x)),
    np.log: lambda x: (1 / x, -1 / x**2),
    np.log1p: lambda x: (1 / (1 + x), -1 / (1 + x) ** 2),
    np.sin: lambda x: (np.cos(x), -np.sin(x)),
    special.gammaln: lambda x: (special.digamma(x), special.zeta(2, x)),
    special.log_expit: lambda x: (special.expit(-x), -special.expit(x) * special.expit(-x)),
    special.log_ndtr: lambda x: (_normal_hazard(x), -_normal_hazard(x) * (x + _normal_hazard(x))),
}
COMPARISONS = (np.equal, np.less, np.less_equal, np.greater, np.greater_equal)


class Dual(NDArrayOperatorsMixin):
    """An array with its derivatives in k directions, and the variance of its rounding error.

    The derivatives' axes come first, so that the rest broadcast as the value does: ``value`` and
    ``variance`` are (B, n), ``gradient`` is (k, B, n) and ``hessian`` is (k, k, B, n).
    """

    def __init__(self, value, gradient, hessian, variance):
        self.value = value
        self.gradient = gradient
        self.hessian = hessian
        self.variance = variance

    @classmethod
    def coordinates(cls, u, basis):
        """Return a dual number (B, 1) for each column of ``u`` (B, p), along a basis (B, p, k)."""
        zeros = np.zeros((basis.shape[2], basis.shape[2], 1, 1))
        return [cls(u[:, [j]], basis[:, j].T[:, :, None], zeros, 0.0) for j in range(u.shape[1])]

    def __array_ufunc__(self, ufunc, method, *arguments):
        if ufunc in COMPARISONS:
            return ufunc(*map(_value, arguments))
        if ufunc is np.negative:
            return Dual(-self.value, -self.gradient, -self.hessian, self.variance)
        if ufunc in DERIVATIVES:
            return self._chain(ufunc(self.value), *DERIVATIVES[ufunc](self.value))
        return BINARY[ufunc](*arguments)

    def _chain(self, value, first, second):
        """Apply a function, given its value and its two derivatives here."""
        hessian = first * self.hessian + second * self.gradient[:, None] * self.gradient
        variance = first**2 * self.variance + (ROUNDING * value) ** 2
        return Dual(value, first * self.gradient, hessian, variance)


def _value(x):
    return x.value if isinstance(x, Dual) else x


def _lift(x):
    return x if isinstance(x, Dual) else Dual(x, np.zeros((1, 1, 1)), 0.0, 0.0)


def _add(a, b):
    if not isinstance(a, Dual):
        a, b = b, a
    if not isinstance(b, Dual):
        value = a.value + b
        return Dual(value, a.gradient, a.hessian, a.variance + (ROUNDING * value) ** 2)
    value = a.value + b.value
    variance = a.variance + b.variance + (ROUNDING * value) ** 2
    return Dual(value, a.gradient + b.gradient, a.hessian + b.hessian, variance)


def _multiply(a, b):
    if not isinstance(a, Dual):
        a, b = b, a
    value = a.value * _value(b)
    if not isinstance(b, Dual):
        return Dual(
            value, a.gradient * b, a.hessian * b, a.variance * b**2 + (ROUNDING * value) ** 2
        )
    gradient = a.value * b.gradient + b.value * a.gradient
    cross = a.gradient[:, None] * b.gradient
    hessian = a.value * b.hessian + b.value * a.hessian + cross + cross.swapaxes(0, 1)
    variance = a.value**2 * b.variance + b.value**2 * a.variance + (ROUNDING * value) ** 2
    return Dual(value, gradient, hessian, variance)


def _divide(a, b):
    return a * np.reciprocal(b if isinstance(b, Dual) else np.asarray(b, float))


def _power(base, exponent):
    if isinstance(exponent, Dual) or exponent != 2:
        return np.exp(exponent * np.log(base))
    return base * base


def _logaddexp(a, b):
    first_is_larger = a > b
    larger = where(first_is_larger, a, b)
    smaller = where(first_is_larger, b, a)
    return larger + np.log1p(np.exp(smaller - larger))


BINARY = {
    np.add: _add,
    np.subtract: lambda a, b: a + -b,
    np.multiply: _multiply,
    np.divide: _divide,
    np.power: _power,
    np.logaddexp: _logaddexp,
}


def where(condition, a, b):
    """Choose as ``np.where`` does, between arrays or dual numbers."""
    if not isinstance(a, Dual) and not isinstance(b, Dual):
        return np.where(condition, a, b)
    pairs = zip(vars(_lift(a)).values(), vars(_lift(b)).values())
    return Dual(*(np.where(condition, x, y) for x, y in pairs))
