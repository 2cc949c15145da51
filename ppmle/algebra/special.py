"""Elementwise functions that NumPy and SciPy lack, or lose in the tails."""

import numpy as np
from scipy import special

Array = np.ndarray

# Below this a tail probability is about to underflow, so its logarithm is summed directly.
_FAR_TAIL = 1e-280
_TERMS = 30


def sigmoid(x: Array) -> Array:
    return 1.0 / (1.0 + np.exp(-x))


def softplus(x: Array) -> Array:
    small = np.exp(-np.abs(x))
    # A logarithm, corrected for the rounding of 1 + small, is as accurate as log1p and quicker.
    whole = 1.0 + small
    return np.maximum(x, 0.0) + (np.log(whole) - ((whole - 1.0) - small) / whole)


def log1mexp(x: Array) -> Array:
    """Return log(1 - exp(x)), by whichever route is accurate (Mächler, 2012)."""
    return np.where(x < -np.log(2), np.log1p(-np.exp(x)), np.log(-np.expm1(x)))


def times(a: Array, b: Array) -> Array:
    """Return a b, which is zero wherever a is, even if b is infinite."""
    product = np.multiply(a, b)
    if np.size(a) < np.size(product) and np.all(a):
        return product
    return np.where(a == 0, 0.0, product) if np.isnan(product).any() else product


def absorbing_product(a: Array, b: Array) -> Array:
    return np.where((a == 0) | (b == 0), 0.0, a * b)


def absorbing_quotient(a: Array, b: Array) -> Array:
    return np.where(a == 0, 0.0, a / b)


def log_gammainc(a: Array, x: Array) -> Array:
    """Return log P(a, x), the lower regularised incomplete gamma function."""
    p = special.gammainc(a, x)
    result = np.array(np.log(p))
    far = (p < _FAR_TAIL) & (x > 0)
    if far.any():
        a, x = (np.broadcast_to(v, far.shape)[far] for v in (a, x))
        series = special.hyp1f1(1, a + 1, x)
        result[far] = a * np.log(x) - x - special.gammaln(a + 1) + np.log(series)
    return result


def log_gammaincc(a: Array, x: Array) -> Array:
    """Return log Q(a, x); far out, by Legendre's continued fraction (DLMF 8.9.2)."""
    q = special.gammaincc(a, x)
    result = np.array(np.log(q))
    far = (q < _FAR_TAIL) & np.isfinite(x) & (x > a + 1)
    if far.any():
        a, x = (np.broadcast_to(v, far.shape)[far] for v in (a, x))
        tail = np.zeros_like(x)
        for k in range(_TERMS, 0, -1):
            tail = k * (a - k) / (x + 2 * k + 1 - a + tail)
        result[far] = a * np.log(x) - x - special.gammaln(a) - np.log(x + 1 - a + tail)
    return result


def log_erfc(x: Array) -> Array:
    return np.log(2.0) + special.log_ndtr(-np.sqrt(2.0) * x)


def polygamma(order: Array, x: Array) -> Array:
    """Return a derivative of the digamma function, of order one or more."""
    return (-1.0) ** (order + 1) * special.gamma(order + 1) * special.zeta(order + 1, x)
