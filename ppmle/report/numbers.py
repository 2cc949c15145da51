"""Numbers as text. The uncertainty sets the digits; only what is shown is rounded."""

import math

_DIGITS = 7  # significant, as R prints them
_DIGITS_WITHOUT_ERROR = 9  # such an estimate is often on a bound, and then it is exact
_ERROR_DIGITS = 4  # significant, enough to check a standard error against other software's
_MOST_DECIMALS = 15  # of a mantissa: a double holds no more
_LEAST_P = 1e-16  # about the spacing of doubles near 1, below which 1 - p is 1

# Fixed notation is used while it is no longer than scientific notation, or not by much.
_FIXED_PLACES = range(-8, 4)  # the powers of ten at which the error's last digit may stand
_LARGEST_FIXED = 1e12


def formatted(x: float, spec: str) -> str:
    """Return ``format(x, spec)``, or "" for NaN, so that a table's cell is left blank."""
    return "" if math.isnan(x) else format(x, spec)


def plain(x: float, digits: int = _DIGITS) -> str:
    """Return a number to so many significant digits, or "" for NaN."""
    return formatted(x, f".{digits}g")


def with_error(x: float, se: float) -> tuple[str, str]:
    """Return an estimate and its standard error, both to the error's fourth digit."""
    if math.isnan(se):
        return plain(x, _DIGITS_WITHOUT_ERROR), ""
    if not (math.isfinite(x) and 0 < se < math.inf):
        return plain(x), plain(se)

    last_place = _exponent(se) - _ERROR_DIGITS + 1
    if last_place in _FIXED_PLACES and abs(x) < _LARGEST_FIXED:
        decimals = max(-last_place, 0)
        return f"{x:z.{decimals}f}", f"{se:.{decimals}f}"
    wanted = _exponent(x) - last_place if x else 0
    decimals = min(max(wanted, 1), _MOST_DECIMALS)
    return f"{x:z.{decimals}e}", f"{se:.{_ERROR_DIGITS - 1}e}"


def p_value(p: float) -> str:
    """Return a p-value to two digits, or "" for NaN."""
    return f"<{_LEAST_P:g}" if p < _LEAST_P else plain(p, 2)


def _exponent(x: float) -> int:
    """Return the power of ten at which a number's first digit stands."""
    return math.floor(math.log10(abs(x)))
