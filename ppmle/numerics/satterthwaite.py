"""The covariance of a linear Gaussian model's REML estimates, and Satterthwaite's approximation.

The coefficients have the covariance C(θ) = (X'V⁻¹X)⁻¹, which takes the variance parameters θ as
known. The estimated variance v = c'Cc of a contrast is then treated as a multiple of χ², with

    ν = 2 v² / Var(v)

degrees of freedom, where Var(v) comes from θ's covariance by the delta method (Giesbrecht and
Burns, Biometrics 41, 1985). That is what lmerTest does. Here the derivatives of C are exact.
"""

from dataclasses import dataclass

import numpy as np

from ppmle.core.likelihood import Array
from ppmle.core.restricted import Restricted

# A share of a quantity's standard error that counts as none. Differenced slopes err by less.
NO_SHARE = 1e-5
_SAME_DEGREES = 1e-8  # relative: what rounding leaves between those of a balanced design
_FINITE_MEAN = 2.0  # an F distribution has a mean only with more degrees of freedom than this


def separated_root(root: Array, coefficients: Array) -> Array:
    """Return block-diagonal roots (B, p, p): of θ's covariance, and of β's given θ.

    ``root`` is that of their joint covariance. A column of the result belongs to the block of the
    coordinate with the same position.
    """
    order = np.argsort(coefficients, kind="stable")
    is_usable = np.isfinite(root).all((1, 2))
    rows = root[is_usable][:, order]
    # A coordinate with no error gets a direction of its own, so that it takes none from the others.
    is_held = ~rows.any(-1)
    padded = np.concatenate([rows, is_held[..., None] * np.eye(len(order))], -1)
    triangle = np.asarray(np.linalg.qr(padded.mT, "r")).mT
    same_block = coefficients[order, None] == coefficients[order]
    is_kept = same_block & ~is_held[:, None] & ~is_held[..., None]
    back = np.argsort(order)
    separated = root.copy()
    separated[is_usable] = np.where(is_kept, triangle, 0.0)[:, back[:, None], back]
    return separated


@dataclass(frozen=True)
class Satterthwaite:
    """How the coefficients' precision changes with the variance parameters, for a batch of fits.

    A quantity is given by its slopes along the columns of the separated root, so that the sum of
    their squares is its variance.

    Attributes
    ----------
    coefficients
        Marks the coefficients (p,), of which there are b.
    changes
        W'(dC⁻¹)W (B, p - b, b, b), along each of θ's columns of the root, where W holds β's.
    """

    coefficients: Array
    changes: Array

    @classmethod
    @np.errstate(all="ignore")
    def at(
        cls, restricted: Restricted, u: Array, data_index: Array, root: Array
    ) -> "Satterthwaite":
        """Measure at the points ``u`` (B, p), given an objective whose peak is quadratic in β.

        Its mixed second derivatives are then linear in β, so one difference gives their slope.
        """
        peak = restricted.peak
        coefficients = restricted.coefficients
        count, size = u.shape
        own = int(coefficients.sum())
        if own == size:
            return cls(coefficients, np.zeros((count, 0, own, own)))
        root = np.nan_to_num(root)
        steps = np.concatenate([np.zeros((count, 1, size)), root[..., coefficients].mT], 1)
        points = (u[:, None] + steps).reshape(-1, size)
        bases = np.repeat(root[..., ~coefficients], 1 + own, 0)
        _, products = peak.hessian_times(points, np.repeat(data_index, 1 + own), bases)
        mixed = products[:, coefficients].reshape(count, 1 + own, own, -1)
        differences = (mixed[:, :1] - mixed[:, 1:]).transpose(0, 3, 1, 2)
        whitening = root[:, coefficients][..., coefficients]
        return cls(coefficients, differences @ whitening[:, None])

    @np.errstate(all="ignore")
    def degrees(self, slopes: Array) -> Array:
        """Return ν (B, m) for quantities with these slopes (B, m, p).

        It is infinite for one that the variance parameters move, or that has no standard error.
        """
        unit = slopes / np.linalg.norm(slopes, axis=-1, keepdims=True)
        is_contrast = np.linalg.norm(unit[..., ~self.coefficients], axis=-1) < NO_SHARE
        own = unit[..., self.coefficients]
        relative_variance = np.zeros(slopes.shape[:2])
        for change in self.changes.swapaxes(0, 1):
            relative_variance += ((own @ change) * own).sum(-1) ** 2
        return np.where(is_contrast & (relative_variance > 0), 2 / relative_variance, np.inf)


@np.errstate(all="ignore")
def pooled_degrees(degrees: Array) -> Array:
    """Return the denominator's degrees of freedom for the mean square of independent t's (..., q).

    They give the F distribution that has the same mean (Fai and Cornelius, Journal of Statistical
    Computation and Simulation 54, 1996).
    """
    least = degrees.min(-1)
    are_same = degrees.max(-1) <= least * (1 + _SAME_DEGREES)
    pooled = 2 + 1 / (1 / (degrees - 2)).mean(-1)
    return np.select([are_same, least <= _FINITE_MEAN], [least, _FINITE_MEAN], pooled)


@np.errstate(all="ignore")
def ratio_of_t(t: Array, degrees: Array) -> Array:
    """Return twice the drop in the objective at which a contrast has this t statistic.

    In a regression, or a balanced design, the drop is exactly ν log(1 + t² / ν) / 2.
    """
    return np.where(np.isinf(degrees), t**2, degrees * np.log1p(t**2 / degrees))


@np.errstate(all="ignore")
def t_of_ratio(ratio: Array, degrees: Array) -> Array:
    """Return the size of the t statistic, given twice the drop: the inverse of ``ratio_of_t``."""
    return np.sqrt(np.where(np.isinf(degrees), ratio, degrees * np.expm1(ratio / degrees)))
