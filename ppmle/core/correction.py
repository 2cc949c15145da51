"""What the Laplace approximation lacks of the exact likelihood, near an estimate."""

from dataclasses import dataclass

import numpy as np

from ppmle.core.likelihood import Array

_REACH = 5.0  # in standard errors: beyond this the measured curvature says nothing, and fades
# The least height at which the correction levels off, in standard errors' worth of its slope.
_STRAIGHT_FOR = 3.0


@dataclass(frozen=True, eq=False)
class Correction:
    """A smooth function of the coordinates, with a given value, slope and curvature at a centre.

    In x = W (u - centre), which is in standard errors, it is

        level + s tanh(q / s),    q = g·x + x'Bx / 2 / (1 + (|x| / reach)⁴).

    So it is bounded, and cannot make a parameter run off. As a rule s is the size of the level.
    The correction then tends to zero where the effects' scales do, as the true error does.

    Attributes
    ----------
    centre, whitening
        The point (p,), and W (k, p).
    slope, curvature
        g (k,) and B (k, k).
    level, level_error
        The value at the centre, and its Monte Carlo standard error.
    moved
        The farthest that it moved any estimate, in standard errors.
    """

    centre: Array
    whitening: Array
    slope: Array
    curvature: Array
    level: float = 0.0
    level_error: float = 0.0
    moved: float = 0.0

    @property
    def _height(self) -> float:
        """s. A slope g moves an estimate by g, over which the correction changes by g²."""
        size = float(np.linalg.norm(self.slope))
        return max(abs(self.level), _STRAIGHT_FOR * size + size**2, 1.0)

    def derivatives(self, u: Array) -> tuple[Array, Array, Array]:
        """Return the value (B,), the gradient (B, p) and the Hessian (B, p, p)."""
        x = (u - self.centre) @ self.whitening.T
        bent = x @ self.curvature
        quadratic = (x * bent).sum(1) / 2
        fade, d_fade, dd_fade = _fading(x)
        q = x @ self.slope + quadratic * fade
        d_q = self.slope + bent * fade[:, None] + quadratic[:, None] * d_fade
        dd_q = self.curvature * fade[:, None, None] + quadratic[:, None, None] * dd_fade
        dd_q += _outer(bent, d_fade) + _outer(d_fade, bent)

        height = self._height
        tanh = np.tanh(q / height)
        gradient = (1 - tanh**2)[:, None] * d_q
        hessian = (1 - tanh**2)[:, None, None] * dd_q
        hessian -= (2 * tanh / height)[:, None, None] * _outer(gradient, d_q)
        whitening = self.whitening
        return self.level + height * tanh, gradient @ whitening, whitening.T @ hessian @ whitening


def _fading(x: Array) -> tuple[Array, Array, Array]:
    """Return 1 / (1 + (|x| / reach)⁴), with its gradient and its Hessian."""
    squared = (x**2).sum(1) / _REACH**2
    fade = 1 / (1 + squared**2)
    common = -4 * fade**2 / _REACH**2
    across = (common * squared)[:, None, None] * np.eye(x.shape[1])
    along = common * 2 * (1 - 4 * (1 - fade)) / _REACH**2
    return fade, (common * squared)[:, None] * x, across + along[:, None, None] * _outer(x, x)


def _outer(a: Array, b: Array) -> Array:
    return a[:, :, None] * b[:, None, :]
