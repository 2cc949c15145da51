"""Numbers as text. The uncertainty sets the digits; only what is shown is rounded."""

import math

_ERROR_DIGITS = 4


def plain(x: float, digits: int = 7) -> str:
    return "" if math.isnan(x) else f"{x:.{digits}g}"


def with_error(x: float, se: float) -> tuple[str, str]:
    """Return an estimate and its standard error, both to the error's fourth digit."""
    if not (math.isfinite(x) and math.isfinite(se) and se > 0):
        return plain(x, 9 if math.isnan(se) else 7), plain(se)
    place = math.floor(math.log10(se)) - _ERROR_DIGITS + 1
    if -8 <= place <= 3 and abs(x) < 1e12:
        decimals = max(-place, 0)
        return f"{x:z.{decimals}f}", f"{se:.{decimals}f}"
    digits = math.floor(math.log10(abs(x))) - place if x else 0
    return f"{x:z.{min(max(digits, 1), 15)}e}", f"{se:.{_ERROR_DIGITS - 1}e}"


def p_value(p: float) -> str:
    return "" if math.isnan(p) else "<1e-16" if p < 1e-16 else f"{p:.2g}"
