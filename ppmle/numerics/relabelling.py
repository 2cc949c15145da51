"""Finds the ways to relabel parameters that leave a likelihood unchanged, and undoes them.

A mixture's components can change places, and a factor its sign. Estimates from different data sets
can be compared only once each has been given the labels that bring it nearest to the truth.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from math import prod

import numpy as np

from ppmle.core.likelihood import Array

_MOST = 720  # kept at once; a larger group is reached by applying these in turn
_MOST_COMPONENTS, _MOST_TIES = 12, 200


@dataclass(frozen=True)
class Relabelling:
    """The map from x to ``offset + sign * x[order]``."""

    order: tuple[int, ...]
    sign: tuple[float, ...]
    offset: tuple[float, ...]

    @classmethod
    def of(
        cls, order: Array, sign: Array | float = 1.0, offset: Array | float = 0.0
    ) -> "Relabelling":
        return cls(*(tuple(x.tolist()) for x in np.broadcast_arrays(order, sign, offset)))

    def __call__(self, x: Array) -> Array:
        return np.add(self.offset, np.multiply(self.sign, x[..., self.order]))

    def after(self, other: "Relabelling") -> "Relabelling":
        order, sign = (np.take(x, self.order) for x in (other.order, other.sign))
        return Relabelling.of(order, sign * self.sign, self(np.array(other.offset)))


def exchanges(shapes: Sequence[tuple[int, ...]]) -> Iterator[Relabelling]:
    """Suggest exchanging two neighbours along every axis of one length."""
    starts = np.cumsum([0, *map(prod, shapes)])
    for length in sorted({n for shape in shapes for n in shape if n <= _MOST_COMPONENTS}):
        for k in range(length - 1):
            swap = np.r_[:k, k + 1, k, k + 2 : length]
            parts = [
                (start + np.arange(prod(shape)).reshape(shape))[
                    np.ix_(*(swap if n == length else np.arange(n) for n in shape))
                ].ravel()
                for start, shape in zip(starts, shapes)
            ]
            yield Relabelling.of(np.concatenate(parts))


def matches(ties: Array) -> Iterator[Relabelling]:
    """Suggest what turns the first of each pair of tied maxima (T, 2, k) into the second."""
    for x, y in ties[:_MOST_TIES]:
        forms = np.stack([x, -x, 1 - x])
        close = np.isclose(y[:, None, None], forms, rtol=1e-5, atol=0).reshape(len(x), -1)
        if close.any(-1).all():
            form, order = np.divmod(close.argmax(-1), len(x))
            yield Relabelling.of(order, np.where(form > 0, -1.0, 1.0), 1.0 * (form == 2))


def symmetries(
    suggested: Sequence[Relabelling], points: Array, height: Callable[[Array], Array]
) -> tuple[Relabelling, ...]:
    """Return the group made by those suggestions that keep the ``height`` of all ``points``."""
    if not len(points):
        return ()
    level = height(points)
    kept = [
        g for g in dict.fromkeys(suggested) if np.allclose(height(g(points)), level, 1e-9, 1e-9)
    ]
    group, seen = list(kept), set(kept)
    for member in group:
        fresh = [g for g in dict.fromkeys(member.after(step) for step in kept) if g not in seen]
        if len(group) < _MOST:
            group += fresh
            seen.update(fresh)
    return tuple(group)


def align(x: Array, group: Sequence[Relabelling], truth: Array, scale: Array) -> Array:
    """Relabel each row of ``x`` so as to be nearest to ``truth``, in units of ``scale``."""
    # Exchangeable elements share one scale, or a vague component would attract every other.
    scale = np.sqrt(np.mean([scale[list(g.order)] ** 2 for g in group], axis=0))
    x, changed = x.copy(), True
    distance = (((x - truth) / scale) ** 2).sum(-1)
    while changed:
        before, changed = x.copy(), False
        for relabel in group:
            other = relabel(before)
            gap = (((other - truth) / scale) ** 2).sum(-1)
            nearer = gap < distance * (1 - 1e-9)
            x[nearer], distance[nearer] = other[nearer], gap[nearer]
            changed |= len(group) >= _MOST and bool(nearer.any())
    return x
